import random
from collections import Counter

import pytest

from streamidx import Analyzer, InputError
from streamidx.analysis.counts import NOT_A_TERM

MARK = chr(NOT_A_TERM)
ANALYZERS = [
    Analyzer(),
    Analyzer(rules=1),
    Analyzer(min_length=1, stop_words=["a", "X"]),
    Analyzer(min_length=3, stop_words=["a"]),
    Analyzer(min_length=1, stop_words=["a", "é", "the"]),
    Analyzer("sklearn"),
    Analyzer("sklearn", ngram_range=(2, 3)),
    Analyzer("english"),
    Analyzer("english", ngram_range=(1, 2)),
    Analyzer("english", synonyms={"red fox": "vulpes", "the": "cat", "京大": "kyodai"}),
    Analyzer("jieba", stop_words=["大"]),
    Analyzer("jieba", ngram_range=(1, 2)),
    Analyzer("char"),
    Analyzer("char", ngram_range=(1, 1)),
]
PIECES = [
    "red ",
    "fox ",
    "cats ",
    "the ",
    "be ",
    "beings ",
    "x ",
    "a",
    "a ",
    "é ",
    "'s ",
    "++",
    *"#北京大学，\0\1",
]


def token_lists(stream):
    texts = stream.tobytes().split(b"\xfe")
    assert texts.pop() == b""
    return [[token.decode() for token in text.split(b"\xff")[:-1]] for text in texts]


def some_texts(count, longest, seed):
    choose = random.Random(seed).choices
    return ["".join(choose(PIECES, k=n % (longest + 1))) for n in range(count)]


@pytest.mark.parametrize("analyzer", ANALYZERS, ids=repr)
def test_the_unmarked_tokens_are_the_terms(analyzer, both_modes):
    texts = some_texts(60, 14, seed=1)
    stream = analyzer.indexed(texts)
    assert stream.flags.writeable and stream.all()
    for text, tokens in zip(texts, token_lists(stream), strict=True):
        assert Counter(token for token in tokens if token[0] != MARK) == Counter(analyzer(text))
    assert len(analyzer.indexed([])) == 0


@pytest.mark.parametrize("analyzer", ANALYZERS, ids=repr)
def test_a_phrase_is_a_run_of_indexed_tokens(analyzer):
    texts = some_texts(40, 19, seed=2)
    stored = token_lists(analyzer.indexed(texts))
    matches = 0
    for phrase in set(some_texts(80, 3, seed=3)):
        wanted = analyzer.phrase(phrase)
        for text, tokens in zip(texts, stored, strict=True):
            found = bool(wanted) and any(tokens[at : at + len(wanted)] == wanted for at in range(len(tokens)))
            assert found == analyzer.has_phrase(text, phrase), (text, phrase)
            matches += found
    assert matches > 50


def test_words_that_are_not_terms_keep_their_places(both_modes):
    analyzer = Analyzer(min_length=1, stop_words=["a"])
    assert token_lists(analyzer.indexed(["A b aa a"])) == [[MARK + "a", "b", "aa", MARK + "a"]]
    assert Analyzer(min_length=3).phrase("où x fox é") == [MARK + "où", MARK + "x", "fox", MARK + "é"]


@pytest.mark.parametrize("concept", ["\1x", "\2x", "x\1"])
def test_a_concept_cannot_pass_for_a_marked_token(concept):
    with pytest.raises(InputError, match="control character"):
        Analyzer("char", synonyms={"word": concept})
