import copy
import json
import os
import pickle
import subprocess
import sys

import pytest

from streamidx.analysis import stop_words
from streamidx.analysis.analyzer import Analyzer
from streamidx.errors import InputError, StreamidxError

FULL = Analyzer(
    "english",
    ngram_range=(1, 2),
    stop_words=["the"],
    stemmer="french",
    synonyms={"auto": ["car", "motor car"]},
    strip_accents=True,
    min_length=3,
)


@pytest.mark.parametrize(
    "analyzer", [FULL, Analyzer(rules=1), *map(Analyzer, ["standard", "sklearn", "english", "jieba", "char"])]
)
def test_copies_are_equal(analyzer):
    text = "The motor car était là 北京"
    saved = json.loads(json.dumps(analyzer.to_dict()))
    for twin in Analyzer.from_dict(saved), pickle.loads(pickle.dumps(analyzer)), copy.deepcopy(analyzer):
        assert (twin, hash(twin), twin(text)) == (analyzer, hash(analyzer), analyzer(text))
    assert eval(repr(analyzer)) == analyzer


def test_equal_by_settings():
    assert Analyzer.of("char") == Analyzer("char", ngram_range=[2, 3]) != Analyzer("char", ngram_range=(3, 4))
    assert Analyzer(stop_words=["b", "a"]) == Analyzer(stop_words={"a", "b"}) != Analyzer()
    assert Analyzer(synonyms={"auto": ["car"]}) == Analyzer(synonyms={"car": "auto"})
    assert Analyzer.of(FULL) is FULL


def test_repr_is_short_and_tells_long_lists_apart():
    assert repr(Analyzer("english")) == "Analyzer('english')"
    first, second = (repr(Analyzer(stop_words=[f"{w}{n}" for n in range(500)])) for w in "ab")
    assert first != second
    assert len(first) < 80


def test_immutable():
    with pytest.raises(AttributeError):
        FULL.min_length = 1
    FULL.synonyms.clear()
    assert FULL.synonyms == {"car": "auto", "motor car": "auto"}


def test_saved_stop_words_outlast_an_edit_to_the_list(monkeypatch):
    saved = Analyzer("english").to_dict()
    monkeypatch.setattr(stop_words, "_CLASSES", {"edited": "fox"})
    assert Analyzer("english")("the fox") == ["the"]
    assert Analyzer.from_dict(saved)("the fox") == ["fox"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "klingon"}, "unknown analyzer 'klingon'.*standard"),
        ({"name": ["standard"]}, "unknown analyzer"),
        *[
            ({"ngram_range": bad}, "ngram_range")
            for bad in [2, "12", (0, 1), (2, 1), (1, 17), (1.0, 2), (1,)]
        ],
        *[({"stop_words": bad}, "stop_words") for bad in ["the", b"the", 3, [3], ["\ud800"]]],
        *[({"stemmer": bad}, "unknown stemmer.*french") for bad in ["klingon", True]],
        *[({"synonyms": bad}, "synonyms") for bad in [["a"], {"a": 1}, {1: "a"}, {"a": ""}, {"a": "b\0"}]],
        ({"synonyms": {"++": "plus"}}, "holds no word"),
        ({"synonyms": {"Car": "auto", "car": "wagon"}}, "both 'auto' and 'wagon'"),
        ({"synonyms": {"car": "auto", "auto": "vehicle"}}, "both 'vehicle' and 'auto'"),
        ({"strip_accents": "ascii"}, "strip_accents"),
        *[({"min_length": bad}, "min_length") for bad in [0, True, 1.5, 10**30]],
        ({"colour": "red"}, "settings are"),
        *[({"rules": bad}, "rules") for bad in [0, 3, "2"]],
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(InputError, match=message):
        Analyzer.from_dict(options)


def test_text_must_be_a_string():
    with pytest.raises(InputError, match="not bytes"):
        Analyzer()(b"text")


def test_fingerprint_names_only_what_applies():
    assert set(Analyzer().fingerprint()) == {"unicode"}
    assert set(Analyzer("english").fingerprint()) == {"unicode", "stemmer"}
    assert set(Analyzer("jieba").fingerprint()) == {"unicode", "rjieba"}


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.feature_extraction.text", None)
    with pytest.raises(StreamidxError, match="'sklearn' extra"):
        Analyzer("sklearn", stop_words="english")


def test_a_short_query_loads_no_heavy_library():
    script = """if True:
        import sys
        from streamidx.analysis.analyzer import Analyzer
        Analyzer().count(["red fox \\u5317\\u4eac"])
        print({"numba", "Stemmer", "rjieba", "sklearn"} & set(sys.modules))"""
    environment = os.environ | {"STREAMIDX_KERNELS": "auto"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b"set()"
