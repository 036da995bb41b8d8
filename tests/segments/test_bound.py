"""Streams that strain the norm bound, and proof that these tests notice when it is unsafe."""

import numpy as np
import pytest

from streamidx import Index, Weighting, kernels
from streamidx.search import searcher
from streamidx.search.options import Options
from streamidx.segments import merge_policy, norms, term_writer
from tests.oracle import WEIGHTINGS, Fit, assert_top, bm25_scores, zipf_texts


def rare_term_turns_up_everywhere(rng):
    yield zipf_texts(rng, 1500) + [f"rare rare rare {text}" for text in zipf_texts(rng, 150, longest=5)], 0
    for count in (30, 100, 400, 1500):
        yield [f"rare {text}" for text in zipf_texts(rng, count)], 0


def most_of_the_corpus_is_deleted(rng):
    yield zipf_texts(rng, 3000, prefix="x") + zipf_texts(rng, 300), 0
    for count in (40, 1000, 1500, 460, 200):
        yield [], count


def topic_changes(rng):
    yield zipf_texts(rng, 1500), 0
    for _ in range(4):
        reversed_ranks = [[f"w{299 - int(word[1:])}" for word in t.split()] for t in zipf_texts(rng, 400)]
        yield list(map(" ".join, reversed_ranks)), 300


def thousands_are_identical(rng):
    yield zipf_texts(rng, 300), 0
    yield ["w1 w7 w200"] * 1500 + ["w200 w7 w1"] * 1500, 0
    yield zipf_texts(rng, 50), 400


def counts_pass_65535(rng):
    yield [*zipf_texts(rng, 600), "w5 " * 255 + "w9 " * 254], 0
    yield ["w3 " * 70_000 + "w4 " * 300 + "w250", *zipf_texts(rng, 50)], 0


STREAMS = [
    rare_term_turns_up_everywhere,
    most_of_the_corpus_is_deleted,
    topic_changes,
    thousands_are_identical,
    counts_pass_65535,
]


@pytest.fixture(autouse=True)
def norms_are_measured_once(monkeypatch):
    """With no new measurement to fall back on, the anchors alone must keep the results right."""
    monkeypatch.setattr(kernels, "mode", "compiled")
    monkeypatch.setattr(term_writer, "_REMEASURED", 0)
    monkeypatch.setattr(merge_policy, "MOST_DELETED", 0.95)


def follow(stream, weighting, queries=25):
    rng, live = np.random.default_rng(1), {}
    with Index(":memory:", weighting=weighting) as index:
        for step, (texts, expired) in enumerate(stream(rng)):
            new = {f"{step}-{number}": text for number, text in enumerate(texts)}
            index.add_many({"id": id, "text": text} for id, text in new.items())
            live = dict(list((live | new).items())[expired:])
            index.expire(keep_last=len(live))
            asked = ["w1 w7 w200", "w3 w4", "rare w2", *zipf_texts(rng, queries, longest=6)]
            if weighting is None:
                for query in asked[:4]:
                    assert_top(index.search(query, 5, scoring="bm25"), bm25_scores(live, query), 5)
            else:
                fit = Fit(live, weighting)
                for query, hits in zip(asked, index.search_many(asked, 5, include=()), strict=True):
                    assert_top(hits, fit.scores(query), 5)


@pytest.mark.parametrize("weighting", [Weighting(), WEIGHTINGS[4], WEIGHTINGS[6], None], ids=repr)
@pytest.mark.parametrize("stream", STREAMS)
def test_results_stay_exact(stream, weighting):
    follow(stream, weighting)


def test_interpreted_kernels_give_the_same(monkeypatch):
    monkeypatch.setattr(kernels, "mode", "interpreted")
    follow(rare_term_turns_up_everywhere, Weighting(), queries=3)
    follow(counts_pass_65535, Weighting(tf="log"), queries=3)


@pytest.mark.parametrize("stream", [rare_term_turns_up_everywhere, topic_changes])
def test_it_fails_when_anchors_are_not_lowered(monkeypatch, stream):
    monkeypatch.setattr(norms, "lowered", lambda *arguments: [])
    with pytest.raises(AssertionError):
        follow(stream, Weighting())


def test_it_fails_when_a_change_of_n_is_ignored(monkeypatch):
    monkeypatch.setattr(term_writer, "_MARGIN", (1, 100))
    monkeypatch.setattr(norms, "least_weights", lambda fewest, most, df: Weighting().curve(3300)(df))
    with pytest.raises(AssertionError):
        follow(most_of_the_corpus_is_deleted, Weighting())


def test_a_read_of_an_older_commit_may_start_from_a_newer_ones_bounds():
    """The best document has been deleted since, and with it a term whose weight had fallen."""
    weighting, live = Weighting(tf="log"), {"best": "rare common"}
    live |= {f"a{n}": f"common other{n % 20}" for n in range(200)} | {f"b{n}": f"z{n}" for n in range(200)}
    with Index(":memory:") as index:
        index.add_many({"id": id, "text": text} for id, text in live.items())
        index.search("common", weighting=weighting)
        later = {f"c{n}": "rare" for n in range(190)}
        index.add_many({"id": id, "text": text} for id, text in later.items())
        with index.readers.open() as older:
            index.delete("best", *later)
            index.search("common", weighting=weighting)
            hits = searcher.search(older, "common", Options(1, weighting=weighting))
        assert_top(hits, Fit(live | later, weighting).scores("common"), 1)
