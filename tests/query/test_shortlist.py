"""A one-shot search gives what scikit-learn gives, without reading the whole index into a replica."""

import numpy as np
import pytest

from streamidx import Index, Weighting
from streamidx.engine import writer
from streamidx.engine.replica import Replica
from streamidx.query import shortlist
from tests.oracle import WEIGHTINGS, Fit, assert_top, zipf_texts

RNG = np.random.default_rng(5)
# Words of one length that share their first eight bytes all land in one bucket.
TEXTS = [*zipf_texts(RNG, 900, 3000), *zipf_texts(RNG, 200, prefix="colliding"), *["w1 w9"] * 100, ""]
QUERIES = ["w1 w9", "w0", "absent", "", "colliding17 colliding2 w3", *zipf_texts(RNG, 4, 3000)]


@pytest.fixture(scope="module")
def index():
    with pytest.MonkeyPatch.context() as patch, Index(":memory:") as opened:
        patch.setattr(writer, "SEGMENT_BYTES", 10_000)
        opened.add_many({"id": id, "text": text} for id, text in enumerate(TEXTS))
        opened.delete(*range(0, len(TEXTS), 7))
        opened.reader.searches_once = True
        yield opened


@pytest.mark.parametrize("large", [0, 10**9])
@pytest.mark.parametrize("weighting", WEIGHTINGS[:7], ids=repr)
def test_one_shot_results_are_exact(index, weighting, large, monkeypatch):
    monkeypatch.setattr(shortlist, "_LARGE", large)
    monkeypatch.setattr(shortlist, "_ENTRIES_PER_THREAD", 1)
    if weighting in WEIGHTINGS[:4]:
        monkeypatch.delattr(Replica, "catch_up")
    fit = Fit({str(id): text for id, text in enumerate(TEXTS) if id % 7}, weighting)
    for query in QUERIES:
        assert_top(index.search(query, 4, offset=1, weighting=weighting), fit.scores(query), 4, 1)


@pytest.mark.parametrize("texts", [[], [""], ["red"]])
def test_nothing_to_find(texts):
    with Index(":memory:", weighting=Weighting(idf="classic")) as index:
        index.add_many(texts)
        index.reader.searches_once = True
        assert index.search("red") == []
