import random

import pytest

from streamidx.analysis.analyzer import Analyzer


@pytest.mark.parametrize(
    ("name", "text", "phrase", "expected"),
    [
        ("standard", "The RED, fox", "red fox", True),
        ("standard", "fox red", "red fox", False),
        ("standard", "bored foxes", "red fox", False),
        ("standard", "red a fox", "red fox", False),
        ("standard", "vitamin D", "vitamin c", False),
        ("standard", "!", "?", False),
        ("standard", "我爱北京天安门", "北京天安门", True),
        ("standard", "北京，天安门", "北京天安门", False),
        ("standard", "北，京", "北京", False),
        ("english", "two banks of America", "bank of america", True),
        ("english", "a bank in America", "bank of america", False),
        ("english", "To be, or not to be", "not to be", True),
        ("english", "human beings", "human be", False),
        ("char", "a red fox", "red fox", True),
        ("char", "red foxes", "red fox", False),
        ("jieba", "我爱北京天安门", "北京", True),
        ("jieba", "我爱北京天安门", "爱北京", True),
        ("jieba", "他在研究生命起源", "在研究生", True),
        ("jieba", "北京我爱", "爱北京", False),
    ],
)
def test_has_phrase(name, text, phrase, expected):
    assert Analyzer(name).has_phrase(text, phrase) is expected


def test_a_phrase_matches_through_synonyms():
    analyzer = Analyzer(synonyms={"new york": "nyc"})
    assert analyzer.has_phrase("the New York subway", "NYC subway")


@pytest.mark.parametrize(
    ("analyzer", "words", "others"),
    [
        (Analyzer(), ["Fox", "fox!", "猫", "北京"], ["", "a", "don't", "red fox", "天安门", "北 京"]),
        (Analyzer("english"), ["running"], ["the", "the fox"]),
        (Analyzer("jieba"), ["天安门"], ["我爱北京"]),
        (Analyzer("char", ngram_range=(3, 5)), ["fox", "北京"], ["foxes"]),
        (Analyzer(ngram_range=(2, 2)), [], ["fox"]),
    ],
)
def test_is_word(analyzer, words, others):
    assert [phrase for phrase in words + others if analyzer.is_word(phrase)] == words


@pytest.mark.parametrize(
    "analyzer",
    [
        Analyzer(),
        Analyzer("english", ngram_range=(1, 2)),
        Analyzer("english", synonyms={"red fox": "vulpes", "the": "cat", "京大": "kyodai"}),
        Analyzer("jieba", stop_words=["大"]),
        Analyzer("char"),
    ],
    ids=repr,
)
def test_a_text_has_a_word_just_if_it_has_all_of_its_terms(analyzer):
    pieces = ["red ", "fox ", "cat ", "cats ", "the ", "be ", "beings ", "x ", "北", "京", "大", "学", "，"]
    choose = random.Random(1).choices
    texts = ["".join(choose(pieces, k=12)) for _ in range(25)]
    tokens = [set(analyzer(text)) for text in texts]
    matches = 0
    for word in filter(analyzer.is_word, {"".join(choose(pieces, k=1 + n % 3)) for n in range(75)}):
        for text, has in zip(texts, tokens, strict=True):
            matches += (is_there := analyzer.has_phrase(text, word))
            assert is_there == (set(analyzer(word)) <= has), (text, word)
    assert matches > 50
