import random
import tracemalloc

import pytest

from streamidx import Analyzer
from streamidx.analysis import snippets
from streamidx.analysis.snippets import WIDTH, Highlighter
from tests.analysis.test_indexed import ANALYZERS, some_texts

FILLER = "lorem ipsum dolor "


def highlighter(analyzer, words, *phrases):
    return Highlighter(analyzer, dict.fromkeys(analyzer(words), 1.0), list(map(analyzer.phrase, phrases)))


def marked(snippet):
    return [snippet.text[start:end] for start, end in snippet.matches]


def covered(spans):
    return {at for *_, start, end in spans for at in range(start, end)}


@pytest.mark.parametrize("analyzer", ANALYZERS, ids=repr)
def test_placed_tokens_are_the_indexed_ones(analyzer):
    for text in some_texts(30, 14, seed=4):
        placed = analyzer.placed(analyzer.folding([text]))
        assert placed.stream.tobytes() == analyzer.indexed([text]).tobytes()
        assert (len(placed.starts), placed.length) == ((placed.stream == 0xFF).sum(), len(text))


@pytest.mark.parametrize("analyzer", ANALYZERS, ids=repr)
def test_matches_are_the_spans_of_the_terms_wherever_the_text_is_cut(analyzer, compiled, monkeypatch):
    monkeypatch.setattr(snippets, "_PIECE", 97)
    text = "ﬁ… e\u0301 ".join(some_texts(100, 14, seed=5))
    terms = set(analyzer("red fox x 北京 be"))
    expected = covered(span for span in analyzer.spans(text) if span[0] in terms)
    found = Highlighter(analyzer, dict.fromkeys(terms, 1.0))
    assert covered(found.matches(text)) == expected != set()
    passage, matches, start = found.snippet(text)
    assert text.startswith(passage, start)
    assert (
        {start + at for at in covered(matches)} == expected & set(range(start, start + len(passage))) != set()
    )


@pytest.mark.parametrize("piece", [150, 10_000])
def test_the_passage_has_the_heaviest_terms_that_fit(piece, both_modes, monkeypatch):
    monkeypatch.setattr(snippets, "_PIECE", piece)
    monkeypatch.setattr(snippets, "_THOROUGH", 0)
    rng, analyzer = random.Random(6), Analyzer()
    weights = {"red": 1, "fox": 2, "den": 4, "owl": 8}
    for _ in range(10):
        text = " ".join(rng.choices([*weights, "reddened", "foxhole"], [1, 1, 1, 1, 40, 40], k=300))
        spans = [span for span in analyzer.spans(text) if span[0] in weights]
        within = [
            {term for term, a, b in spans if start <= a and b <= start + WIDTH} for _, start, _ in spans
        ]
        shown = set(marked(Highlighter(analyzer, weights).snippet(text)))
        assert sum(map(weights.get, shown)) == max(sum(map(weights.get, terms)) for terms in within)


def test_of_equal_passages_the_one_with_more_matches_wins(compiled):
    text = "fox " + FILLER * 1000 + "fox fox " + FILLER * 1000
    assert marked(highlighter(Analyzer(), "fox").snippet(text)) == ["fox", "fox"]


@pytest.mark.parametrize("repeats", [20, 7000])
@pytest.mark.parametrize(
    ("analyzer", "loose", "phrase", "written"),
    [
        (Analyzer("english"), "America banks America banks", "bank of america", "Banks of, America"),
        (Analyzer(), "hat in cat hat", "cat in a hat", "cat in a hat"),
        (Analyzer(ngram_range=(1, 2)), "fox red fox red", "red a fox", "Red a fox"),
        (Analyzer("char", ngram_range=(3, 5)), "fox, fox red", "red fox", "red fox"),
        (Analyzer(), "京大，北京，大学", "北京大学", "北京大学"),
        (Analyzer("jieba"), "北京，爱", "爱北京", "爱北京"),
    ],
)
def test_a_phrase_is_preferred_and_marked_whole(analyzer, loose, phrase, written, repeats, compiled):
    text = f"{loose} {FILLER * repeats}({written}) {FILLER * 20}"
    assert marked(highlighter(analyzer, phrase, phrase).snippet(text)) == [written]
    assert [text[a:b] for a, b in highlighter(analyzer, "", phrase).matches(text)] == [written]


def test_more_matches_than_tokens(both_modes):
    assert highlighter(Analyzer(), "ha", "ha ha", "ha ha ha").matches("ha ha ha ha, no") == [(0, 11)]


def test_a_cut_through_a_word_makes_no_match(compiled):
    assert highlighter(Analyzer(), "fox c").matches("foxfox c++ " * 20_000) == []


@pytest.mark.parametrize("text", ["", "\ud800", FILLER, FILLER * 1000])
@pytest.mark.parametrize("weights", [{}, {"fox": 1.0}, {"lorem": 0.0}])
def test_without_a_match_the_text_begins_the_snippet(text, weights):
    passage, matches, start = Highlighter(Analyzer(), weights, [[]]).snippet(text)
    assert (matches, start) == ([], 0) and text.startswith(passage) and len(passage) >= min(len(text), 180)


@pytest.mark.parametrize(("name", "filler"), [("standard", "狐狸很长"), ("english", "foxhole ")])
def test_memory_does_not_follow_the_text(name, filler, compiled):
    found = highlighter(Analyzer(name), "fox 狸狐")
    text = filler * 500_000 + " fox"
    found.snippet(text[-20_000:])
    tracemalloc.start()
    try:
        snippet, (_, peak) = found.snippet(text), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert marked(snippet)[-1] == "fox" and peak < 2_000_000
