"""What must stay bounded, however long an index runs."""

import numpy as np
import pytest

from streamidx import Index, InputError, kernels
from streamidx.segments import cache, merge_policy, segment


def test_merges_stop_at_a_size_of_metadata(tiny_sizes, monkeypatch):
    monkeypatch.setattr(merge_policy, "MOST_COLUMN_BYTES", 50_000)
    rng = np.random.default_rng(0)
    with Index(":memory:") as index:
        for _ in range(60):
            index.add("short", metadata={"raw": rng.bytes(2000).hex()})
        index.compact()
        with index.readers.open() as reader:
            records = reader.snapshot.segments
        assert 25_000 < (records[:, -1] - records[:, segment.COLUMNS]).max() <= 50_000


def test_a_pass_over_rows_that_each_overflow_the_cache_takes_room_for_few(path, monkeypatch):
    monkeypatch.setattr(kernels, "mode", "compiled")
    monkeypatch.setattr(merge_policy, "MOST_ROW_BYTES", 40_000)
    with Index(path) as index:
        index.add_many(["one two " * 20_000] * 24, batch_size=1)
    capacities, create = [], cache.PageCache.__init__
    monkeypatch.setattr(
        cache.PageCache, "__init__", lambda self, size: capacities.append(size) or create(self, size)
    )
    with Index(path) as index:
        index.readers.cache.most_bytes = 30_000
        assert index.find('"two one"').total == 24
    assert max(capacities) <= 8 * 40_000


def test_a_weight_that_would_overflow_a_bound_is_refused(index):
    index.add("some text", id="found", metadata={"title": "hello"})
    assert [hit.id for hit in index.find("hello", weights={"title": 1e6}).hits] == ["found"]
    with pytest.raises(InputError, match="from 0 to 1,000,000"):
        index.find("hello", weights={"title": 1e39})


def test_terms_that_outlive_a_moving_window_leave_few_runs(tiny_sizes):
    with Index(":memory:") as index:
        for step in range(60):
            index.add_many({"id": f"{step}-{n}", "text": f"a{step}x{n}"} for n in range(20))
            index.delete(*(f"{step - 3}-{n}" for n in range(1, 20)))
        index.verify()
        assert [hit.id for hit in index.search("a7x0 a7x1")] == ["7-0"]
        with index.readers.open() as reader:
            assert len(reader.snapshot.manifest.dictionary) < 20
