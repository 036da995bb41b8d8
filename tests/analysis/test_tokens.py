import sys
import unicodedata
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import Stemmer
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from streamidx.analysis import rewriting
from streamidx.analysis.analyzer import Analyzer
from tests.analysis.reference import any_texts, folded, rows, standard_tokens, texts

fuzz = settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
SYNONYMS = {"ab": "x y", "a b": "AB2", "a b z": "猫", "北京": "capital"}
ANALYZERS = [
    Analyzer(),
    Analyzer("jieba", rules=1),
    Analyzer("sklearn", strip_accents=True, ngram_range=(2, 3)),
    Analyzer("english", ngram_range=(1, 2), strip_accents=True),
    Analyzer("jieba", min_length=3),
    Analyzer("char", min_length=1),
    Analyzer(synonyms=SYNONYMS, stop_words=["zz", "京"], stemmer="german"),
]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("My dog ate my homework.", "my dog ate my homework"),
        ("A dolphin, don't os.path snake_case 42 (read", "dolphin don t os path snake case 42 read"),
        ("", ""),
        ("我爱北京", "我 我爱 爱 爱北 北 北京 京"),
        ("猫，狗 iPhone手机", "猫 狗 iphone 手 手机 机"),
        ("ｶﾞｽ", "ガ ガス ス"),
        ("\u1112\u1161\u11ab국", "한 한국 국"),
        ("ที่นี่ ๑๒", "ที่ ที่นี่ นี่ ๑๒"),
        ("दिन दान", "दिन दान"),
        ("re\u0301sume\u0301 RÉSUMÉ", "résumé résumé"),
        ("İSTANBUL I\u0307STANBUL", "istanbul istanbul"),
        ("Straße ΟΔΟΣ οδος ﬁne ＡＢＣ", "strasse οδοσ οδοσ fine abc"),
        ("co\u00adoperate \ufeffstart", "cooperate start"),
        ("ab\ud800cd\0ef😀gh", "ab cd ef gh"),
    ],
)
def test_standard_cases(both_modes, text, tokens):
    assert Analyzer()(text) == tokens.split()


@pytest.mark.parametrize("options", [{}, {"strip_accents": "unicode"}])
def test_sklearn_on_all_of_unicode(compiled, options):
    # Unassigned and private characters are all alike, so a sample stands for them in the second run.
    characters = [
        chr(code)
        for code in range(sys.maxunicode + 1)
        if not options or code % 101 == 0 or unicodedata.category(chr(code)) not in ("Cn", "Co")
    ]
    text = " a".join(characters)
    expected = TfidfVectorizer(**options).build_analyzer()(text)
    assert Analyzer("sklearn", strip_accents=bool(options))(text) == expected


def test_the_first_rules_fold_every_character_as_unicode_does(compiled):
    characters = [c for c in map(chr, range(0x30000)) if unicodedata.decomposition(c) or c.casefold() != c]
    analyzer, text = Analyzer(min_length=1, rules=1), " ".join(characters)
    tokens = analyzer(text)
    assert tokens == analyzer(unicodedata.normalize("NFKD", text))
    assert tokens == analyzer(unicodedata.normalize("NFKC", text).casefold())
    assert all(unicodedata.is_normalized("NFKC", token) for token in tokens)
    assert [token for token, _, _ in analyzer.spans(text)] == tokens


@fuzz
@given(st.text(st.characters(max_codepoint=127), max_size=60))
def test_the_first_rules_equal_sklearn_on_ascii(both_modes, text):
    assert Analyzer(rules=1)(text) == TfidfVectorizer().build_analyzer()(text)


@fuzz
@given(any_texts, st.sampled_from([(1, 1), (1, 3), (2, 2)]))
def test_sklearn_in_context(both_modes, text, ngram_range):
    expected = TfidfVectorizer(ngram_range=ngram_range).build_analyzer()(text)
    assert Analyzer("sklearn", ngram_range=ngram_range)(text) == expected


def test_sklearn_takes_its_own_stop_words():
    text = "The fire system of a thin mill was found by us"
    expected = TfidfVectorizer(stop_words="english", ngram_range=(1, 2)).build_analyzer()(text)
    assert Analyzer("sklearn", stop_words="english", ngram_range=(1, 2))(text) == expected


@fuzz
@given(texts, st.integers(1, 4))
def test_standard_equals_the_plain_rules(both_modes, text, min_length):
    assert Analyzer(min_length=min_length)(text) == standard_tokens(text, min_length)


@fuzz
@given(texts, st.sampled_from([(3, 5), (1, 2), (4, 4), (6, 9)]))
def test_char_equals_char_wb_on_the_same_words(both_modes, text, ngram_range):
    oracle = TfidfVectorizer(analyzer="char_wb", ngram_range=ngram_range, lowercase=False).build_analyzer()
    assert Analyzer("char", ngram_range=ngram_range)(text) == oracle(" ".join(standard_tokens(text, 1, ())))


@settings(fuzz, max_examples=30)
@given(st.lists(any_texts, max_size=4))
def test_counts_and_spans_agree_with_tokens(both_modes, batch):
    for analyzer in ANALYZERS:
        tokens = [analyzer(text) for text in batch]
        assert all(token and "\0" not in token for row in tokens for token in row)
        assert rows(analyzer.count(batch * 4)) == [Counter(row) for row in tokens] * 4
        for text, row in zip(batch, tokens, strict=True):
            spans = analyzer.spans(text)
            assert [token for token, _, _ in spans] == row
            assert all(0 <= start < end <= len(text) for _, start, end in spans)


@settings(fuzz, max_examples=200)
@given(texts)
def test_a_span_holds_its_token_and_no_spare_character(text):
    text = text.replace("ำ", "")  # It folds to a mark and a letter, so it is in two tokens.
    for token, start, end in Analyzer().spans(text):
        assert token in folded(text[start:end].replace("♯", "#"))
        assert token not in folded(text[start + 1 : end])


@pytest.mark.parametrize(
    ("analyzer", "text", "expected"),
    [
        (Analyzer("english"), "The ﬁsh… Running!", [("fish", "ﬁsh"), ("run", "Running")]),
        (
            Analyzer(),
            "ß½ Cafe\u0301\u200d ok",
            [("ss", "ß"), ("1", "½"), ("2", "½"), ("café", "Cafe\u0301"), ("ok", "ok")],
        ),
        (Analyzer(strip_accents=True), "😀 cafe\u0301.", [("cafe", "cafe\u0301")]),
        (Analyzer(), "…ｶﾞ北", [("ガ", "ｶﾞ"), ("ガ北", "ｶﾞ北"), ("北", "北")]),
        (Analyzer(), "ㅎㅏ ㅠ", [("하", "ㅎㅏ"), ("\u1172", "ㅠ")]),
        (Analyzer("sklearn"), "İİ ab", [("ab", "ab")]),
        (Analyzer("jieba"), "…我爱北京", [("我", "我"), ("爱", "爱"), ("北京", "北京")]),
        (Analyzer("english", ngram_range=(2, 2)), "Cats of Rome", [("cat rome", "Cats of Rome")]),
        (Analyzer("char", ngram_range=(4, 4)), "(Cat)", [(" cat", "Cat"), ("cat ", "Cat")]),
        (Analyzer(synonyms={"new york": "nyc"}), "in New-York", [("in", "in"), ("nyc", "New-York")]),
    ],
)
def test_spans(analyzer, text, expected):
    assert [(token, text[start:end]) for token, start, end in analyzer.spans(text)] == expected


def test_spans_of_a_repeated_character():
    assert [span[1:] for span in Analyzer().spans("好好好")] == [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3)]


def test_english():
    assert Analyzer("english")("The dogs weren't running to their owners") == ["dog", "run", "owner"]
    assert Analyzer("english", stop_words=[])("the dogs") == ["the", "dog"]


def test_stop_words_are_folded_and_checked_before_stemming():
    analyzer = Analyzer(stop_words=["Über", "的", "haus"], stemmer="german")
    assert analyzer("ÜBER Haus Häuser 的") == ["haus"]


def test_a_word_that_stems_to_nothing_is_kept():
    assert Analyzer(stemmer="porter", min_length=1)("s") == ["s"]


def test_strip_accents_keeps_marks_that_are_spelling():
    analyzer = Analyzer(strip_accents=True)
    assert analyzer("Crème bru\u0302lée άλφα שָׁלוֹם") == ["creme", "brulee", "αλφα", "שלום"]
    assert analyzer("हिन्दी が 한") == ["हिन्दी", "が", "한"]


def test_jieba():
    tokens = Analyzer("jieba")("我爱北京天安门, a猫和Ｄogs かな")
    assert " ".join(tokens) == "我 爱 北京 天安门 a 猫 和 dogs か かな な"


@pytest.mark.parametrize(
    ("name", "synonyms", "text", "tokens"),
    [
        ("standard", {"Car": "auto"}, "car AUTO cars x", ["auto", "auto", "cars", "x"]),
        ("english", {"vehicle": ["car", "van"]}, "cars van vehicles", ["vehicle"] * 3),
        ("english", {"US": "usa", "u.s.": "usa", "it": "tech"}, "IT in the U.S.", ["tech", "usa"]),
        ("standard", {"vitamin c": "vitc"}, "vitamin C, vitamin D", ["vitc", "vitamin", "d"]),
        ("standard", {"aa bb": "x", "aa bb cc dd": "y"}, "aa bb cc aa bb cc dd aa", ["x", "cc", "y", "aa"]),
        ("standard", {"电脑": "计算机"}, "电脑，计算机", ["计算机"] * 2),
        ("jieba", {"电脑": "计算机"}, "我的电脑", ["我", "的", "计算机"]),
    ],
)
def test_synonyms(both_modes, name, synonyms, text, tokens):
    assert Analyzer(name, synonyms=synonyms)(text) == tokens


def test_a_compound_does_not_reach_into_the_next_text(both_modes):
    counts = Analyzer(synonyms={"new york": "nyc"}).count(["new", "york new", "", "york"])
    assert rows(counts) == [{"new": 1}, {"york": 1, "new": 1}, {}, {"york": 1}]


def test_a_distinct_word_is_stemmed_once(monkeypatch):
    analyzer, stemmed = Analyzer("english"), []

    class Recording:
        def __init__(self, *_):
            self.stemWord = lambda word: stemmed.append(word) or word

    monkeypatch.setattr(Stemmer, "Stemmer", Recording)
    analyzer.count(["cats chase dogs"] * 100)
    analyzer.count(["dogs chase birds"] * 100)
    assert stemmed == ["cats", "chase", "dogs", "birds"]


def test_threads_share_an_analyzer_that_keeps_forgetting(compiled, monkeypatch):
    monkeypatch.setattr(rewriting, "_BYTES_REMEMBERED", 30_000)
    analyzer, stemmer = Analyzer("english"), Stemmer.Stemmer("english")
    batches = [[f"{chr(0x100 + job)}{n * job % 997}walking" for n in range(1500)] for job in range(24)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(analyzer, map(" ".join, batches)))
    assert found == [stemmer.stemWords([word.casefold() for word in words]) for words in batches]


def test_no_cap_on_a_count_or_a_length(compiled):
    long = "é" * 300_000
    for name in ("standard", "english"):
        assert rows(Analyzer(name).count([f"{long} {'ab ' * 70_000}{long}"])) == [{long: 2, "ab": 70_000}]


def test_text_that_grows_when_folded(both_modes):
    assert Analyzer()("\ufdfa " * 200 + "end") == [*standard_tokens("\ufdfa") * 200, "end"]


def test_a_long_run_of_marks_is_put_in_order(compiled):
    assert Analyzer()("x" + "\u0301\u0323" * 100_000) == ["x" + "\u0323" * 100_000 + "\u0301" * 100_000]
