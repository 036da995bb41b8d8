"""Random histories on two handles of one file, against scikit-learn."""

import sqlite3
import tempfile
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from streamidx import Index
from streamidx.segments import layout, postings
from streamidx.segments.loader import Loader
from streamidx.segments.segment_writer import SegmentWriter
from streamidx.segments.term_writer import TermWriter
from streamidx.store.pages import PAGE
from tests.oracle import WEIGHTINGS, Fit, assert_top, bm25_scores, zipf_texts

ids = st.integers(0, 500).map(str)
texts = st.lists(st.integers(0, 39).map("w{}".format), max_size=8).map(" ".join)
phrases = st.lists(st.integers(0, 4).map("w{}".format), min_size=1, max_size=2).map(" ".join)
handles = st.integers(0, 1)
seeds = st.integers(0, 1000)


def has(text, phrase):
    return f" {phrase} " in f" {text} "


class History(RuleBasedStateMachine):
    @initialize(weighting=st.sampled_from(WEIGHTINGS), store_text=st.booleans(), seed=seeds)
    def create(self, weighting, store_text, seed):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "index.db")
        self.handles = [Index(self.path, weighting=weighting, store_text=store_text), Index(self.path)]
        self.weighting, self.store_text, self.live = weighting, store_text, {}
        self.add_many(0, seed, 80 + 450 * (seed % 2), None)

    def teardown(self):
        if hasattr(self, "handles"):
            self.handles[0].verify()
            for index in self.handles:
                index.close()
            self.folder.cleanup()

    def arrive(self, id, text):
        if self.live.get(id) != text:
            self.live.pop(id, None)
            self.live[id] = text
        return {"id": id, "text": text, "metadata": {"n": int(id)}}

    @rule(handle=handles, id=ids, text=texts)
    def add(self, handle, id, text):
        self.handles[handle].add(**self.arrive(id, text))

    @rule(handle=handles, seed=seeds, count=st.integers(1, 120), batch_size=st.sampled_from([None, 7, 40]))
    def add_many(self, handle, seed, count, batch_size):
        rng = np.random.default_rng(seed)
        records = [self.arrive(str(rng.integers(500)), text) for text in zipf_texts(rng, count, 40, 12)]
        assert self.handles[handle].add_many(records, batch_size=batch_size) == count

    @rule(handle=handles, seed=seeds)
    def add_passing_words(self, handle, seed):
        """They replace the last such words, whose ids are then free for others."""
        records = [
            self.arrive(str(n), f"w{n} " + " ".join(f"p{seed}x{n}y{i}" for i in range(9))) for n in range(9)
        ]
        self.handles[handle].add_many(records, batch_size=3)

    @rule(handle=handles, id=ids, title=texts)
    def update(self, handle, id, title):
        if id in self.live:
            self.handles[handle].update(id, metadata={"title": title})
            self.handles[handle].update(id, metadata={"title": None})

    @rule(handle=handles, doomed=st.lists(ids, max_size=30))
    def delete(self, handle, doomed):
        removed = sum(self.live.pop(id, None) is not None for id in doomed)
        assert self.handles[handle].delete(*doomed) == removed

    @rule(handle=handles, keep=st.integers(0, 100))
    def expire(self, handle, keep):
        doomed = list(self.live)[: max(0, len(self.live) - keep)]
        assert self.handles[handle].expire(keep_last=keep) == len(doomed)
        self.live = {id: text for id, text in self.live.items() if id not in doomed}

    @rule(handle=handles, steps=st.lists(st.tuples(ids, st.none() | texts), max_size=8), fails=st.booleans())
    def transaction(self, handle, steps, fails):
        index, before = self.handles[handle], dict(self.live)
        with suppress(ZeroDivisionError), index.transaction():
            for id, text in steps:
                self.delete(handle, [id]) if text is None else self.add(handle, id, text)
                assert (id in index) == (text is not None)
            if fails:
                self.live = before
                raise ZeroDivisionError

    @rule(handle=handles)
    def reopen(self, handle):
        self.handles[handle].close()
        self.handles[handle] = Index(self.path)

    @rule(handle=handles)
    def compact(self, handle):
        self.handles[handle].compact()

    @rule(handle=handles, seed=seeds, k=st.integers(1, 12), other=st.sampled_from([None] * 8 + WEIGHTINGS))
    def search(self, handle, seed, k, other):
        fit = Fit(self.live, other or self.weighting)
        for query in zipf_texts(np.random.default_rng(seed), 3, 40, 6):
            assert_top(self.handles[handle].search(query, k, weighting=other), fit.scores(query), k)

    @rule(handle=handles, query=texts, k=st.integers(1, 5), least=st.sampled_from([0, 250, 490]))
    def search_bm25_with_a_filter(self, handle, query, k, least):
        hits = self.handles[handle].search(query, k, scoring="bm25", where={"n": {"$gte": least}})
        assert_top(hits, {id: s for id, s in bm25_scores(self.live, query).items() if int(id) >= least}, k)

    @rule(handle=handles, query=texts, require=phrases, exclude=phrases, k=st.integers(1, 5))
    def search_with_phrases(self, handle, query, require, exclude, k):
        if self.store_text:
            hits = self.handles[handle].search(query, k, require=require, exclude=exclude)
            kept = {id for id, text in self.live.items() if has(text, require) and not has(text, exclude)}
            scores = Fit(self.live, self.weighting).scores(query)
            assert_top(hits, {id: score for id, score in scores.items() if id in kept}, k)

    @rule(handle=handles)
    def read_everything(self, handle):
        fit, index = Fit(self.live, self.weighting), self.handles[handle]
        X, found_ids, terms = index.matrix()
        assert (found_ids, terms, len(index)) == (fit.ids, fit.terms, len(self.live))
        np.testing.assert_allclose(X.toarray(), fit.X.toarray(), atol=1e-9)
        words = [set(text.split()) for text in self.live.values()]
        with closing(sqlite3.connect(self.path)) as plain:
            df = dict(plain.execute("SELECT term, df FROM terms"))
        assert df == {term: sum(term in row for row in words) for term in set().union(*words)}


def test_every_history_equals_a_fresh_fit(tiny_sizes, monkeypatch):
    crossed = Counter()

    def watch(owner, name, boundary, counts=lambda *arguments: True):
        real = getattr(owner, name)

        def watched(*arguments, **options):
            result = real(*arguments, **options)
            crossed[boundary] += bool(counts(result, *arguments))
            return result

        monkeypatch.setattr(owner, name, watched)

    watch(SegmentWriter, "_rewrite", "merges", lambda _, writer, places, *rest: len(places) > 1)
    watch(TermWriter, "fold", "folds")
    watch(TermWriter, "finish", "logged changes", lambda _, writer: len(writer._manifest.log) > 1)
    watch(TermWriter, "new_ids", "reused ids", lambda ids, writer, count: writer._manifest.free_ids)
    watch(TermWriter, "_lower_norms", "lowered norms", lambda _, writer, falls: len(falls.terms))
    watch(postings, "invert", "dense columns", lambda result, *rest: (result[0].directory[1::2] & 1).any())
    watch(layout, "pack", "arrays of several pages", lambda result, *rest: len(result[1]) > PAGE)
    watch(Loader, "_make_room", "evictions")
    quick = settings(
        max_examples=25,
        stateful_step_count=40,
        deadline=None,
        derandomize=True,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(History, settings=quick)
    assert len(crossed) == 8 and min(crossed.values()) >= 5, crossed
