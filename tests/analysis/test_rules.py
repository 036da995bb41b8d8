"""What the second version of the token rules changes, and that an index with the first is left alone."""

import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamidx import Analyzer, Index, InputError
from streamidx.segments.settings import OpenOptions, Settings
from tests.analysis.reference import first_rules_tokens, standard_tokens, texts
from tests.analysis.test_tokens import fuzz

NAMES = ["standard", "english", "jieba", "char"]
# As release 0.1.0 saved its default analyzer.
SAVED = {
    "name": "standard",
    "ngram_range": [1, 1],
    "stop_words": [],
    "stemmer": None,
    "synonyms": {},
    "strip_accents": False,
    "min_length": 2,
}


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("A type 2 B cell, à la Я", "type 2 b cell à la я"),
        ("C, C++, C#, g++ F# C♯ Ｃ＋＋", "c c++ c# g++ f# c# c++"),
        ("C++17 C#.NET (A#) 学C++", "c++ 17 c# net a# 学 c++"),
        ("Notepad++ count++;", "notepad notepad++ count count++"),
        ("x+y 1++ ++i #b issue#12 5# c+", "x y 1 i b issue 12 5 c"),
        ("_Middlemarch_ __init__ parse_total x＿y", "middlemarch init parse total x y"),
        (
            "Brightwash™ Care℠ Acme®x Revenue¹² costᵃ tax⁽³⁾ ⁴Note",
            "brightwash care acme x revenue cost tax note",
        ),
        ("Revenue① step❷ 1½ №5", "revenue 1 step ❷ 1 1 2 no 5"),
        ("CO₂ 5㎏ 1º 1ˢᵗ", "co2 5kg 1o 1st"),
    ],
)
def test_words(both_modes, text, tokens):
    assert Analyzer()(text) == Analyzer("jieba", stop_words=["a"])(text) == tokens.split()


def test_no_raised_symbol_or_digit_sticks_to_a_word(compiled):
    raised = [
        c for c in map(chr, range(sys.maxunicode)) if unicodedata.decomposition(c).startswith("<super>")
    ]
    marks = [c for c in raised if not c.isalpha()]
    assert Analyzer()("".join(f"word{mark}" for mark in marks)) == ["word"] * len(marks) != []


def test_english_drops_a_letter_only_after_an_apostrophe(both_modes):
    english = Analyzer("english")
    assert english("John's dog’s DON'T, I'm, she'd") == ["john", "dog"]
    assert english("T cells, vitamin D, size 'M', O'Day, l'sᚠ") == [
        *["t", "cell", "vitamin", "d", "size", "m", "o", "day", "l", "sᚠ"]
    ]


@fuzz
@given(st.text("aCx1_+# é北", max_size=30), st.integers(1, 4))
def test_signs_follow_the_plain_rules(both_modes, text, min_length):
    assert Analyzer(min_length=min_length)(text) == standard_tokens(text, min_length)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("query", "wrong", "right"),
    [
        ("hepatitis C", "hepatitis B", "hepatitis C"),
        ("vitamin D", "vitamin K", "vitamin D"),
        ("type 2 diabetes", "type 1 diabetes", "type 2 diabetes"),
        ("2.4.1", "release 2.4.7", "release 2.4.1"),
        ("10.0.0.5", "host 10.0.0.7", "host 10.0.0.5"),
        ("C++", "learn C#", "learn C++"),
        ("C#", "learn C", "learn C#"),
        ("K. Smith", "J. Smith", "K. Smith"),
        ("H&M", "Zara", "H&M"),
        ("invoice", "total", "parse_invoice_total"),
        ("revenue", "costs", "Revenue¹"),
    ],
)
def test_the_right_text_comes_first(name, query, wrong, right):
    with Index(":memory:", analyzer=name) as index:
        index.add(wrong)
        index.add(right)
        first, *others = index.search(query)
    assert first.text == right and all(hit.score < first.score - 0.01 for hit in others)


@fuzz
@given(texts | st.text("aCx1_+#' ", max_size=30), st.integers(1, 3), st.sampled_from([[], ["a", "'x"]]))
def test_saved_settings_without_a_version_give_the_first_tokens(both_modes, text, min_length, stop_words):
    analyzer = Analyzer.from_dict(SAVED | {"min_length": min_length, "stop_words": stop_words})
    assert analyzer(text) == [
        token for token in first_rules_tokens(text, min_length) if token not in stop_words
    ]


def opened(saved, analyzer):
    defaults = OpenOptions(None, None, None).for_new_file().to_dict()
    settings = Settings.from_dict(defaults | {"analyzer": saved}, "old.db")
    OpenOptions(analyzer, None, None).check(settings, "old.db")
    return settings.analyzer


@pytest.mark.parametrize("name", [*NAMES, "sklearn"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ngram_range": (1, 2)},
        {"ngram_range": (3, 5)},
        {"stop_words": "english"},
        {"stop_words": []},
        {"min_length": 1},
        {"min_length": 2},
    ],
    ids=str,
)
def test_the_options_that_made_an_older_file_open_it(name, options):
    first = Analyzer(name, rules=1, **options)
    saved = {key: value for key, value in first.to_dict().items() if key != "rules"}
    assert opened(saved, Analyzer(name, **options)) == first


def test_an_older_file_opens_by_name_and_keeps_its_tokens():
    assert opened(SAVED, "standard")("a C++ snake_case™") == ["snake_casetm"]


@pytest.mark.parametrize(
    ("saved", "asked"),
    [
        (SAVED, "english"),
        (SAVED, Analyzer(min_length=3)),
        (SAVED, Analyzer(stop_words="english")),
        (SAVED | {"strip_accents": True}, "standard"),
        (Analyzer().to_dict(), Analyzer(rules=1)),
        (Analyzer(min_length=2).to_dict(), "standard"),
    ],
)
def test_another_analyzer_is_refused_with_the_way_to_change(saved, asked):
    with pytest.raises(InputError, match=r"old\.db was created with.*reindex"):
        opened(saved, asked)
