"""Each limit from both sides, odd queries and filters, and a long stream, under caps on memory and time."""

import random
import re
import resource
from contextlib import suppress
from pathlib import Path

import pytest

from bench.scenarios import window
from streamidx import InputError, kernels
from streamidx.errors import LimitError
from streamidx.records import MAX_ID_BYTES, MAX_METADATA_BYTES, MAX_METADATA_DEPTH, MAX_TEXT_BYTES
from tests.faults.children import in_child


@pytest.fixture
def capped(index, monkeypatch):
    """Runs work in a child that may map so many more megabytes, and use a minute of processor time."""
    monkeypatch.setattr(kernels, "mode", "compiled")
    index.add("red föx", id="warm")
    index.search("red")
    index.delete("warm")

    def run(work, megabytes):
        def child():
            mapped = 1024 * int(re.findall(r"VmSize:\s*(\d+)", Path("/proc/self/status").read_text())[0])
            resource.setrlimit(resource.RLIMIT_AS, (mapped + (megabytes << 20),) * 2)
            resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
            return work()

        return in_child(child)

    return run


def nested(levels):
    return {"a": nested(levels - 1)} if levels else 1


def padded(size):
    return {"a": "x" * (size - len('{"a":""}'))}


@pytest.mark.parametrize(
    ("name", "most", "too_much", "limit"),
    [
        ("id", "x" * MAX_ID_BYTES, "x" * (MAX_ID_BYTES + 1), "4,096 bytes"),
        ("id", "é" * (MAX_ID_BYTES // 2), "é" * (MAX_ID_BYTES // 2) + "x", "4,096 bytes"),
        ("label", "x" * MAX_ID_BYTES, "x" * (MAX_ID_BYTES + 1), "4,096 bytes"),
        ("metadata", padded(MAX_METADATA_BYTES), padded(MAX_METADATA_BYTES + 1), "1 MB"),
        ("metadata", nested(MAX_METADATA_DEPTH), nested(MAX_METADATA_DEPTH + 1), "32 levels"),
        ("metadata", {}, nested(500), "32 levels"),
    ],
    ids=lambda value: str(value)[:8],
)
def test_a_field_at_its_limit_is_kept_and_past_it_refused(index, capped, name, most, too_much, limit):
    def work():
        with pytest.raises(LimitError, match=limit):
            index.add("red", **{name: too_much})
        index.add("red", **{name: most})

    capped(work, 100)
    assert [getattr(document, name) for document in index.documents()] == [most]


@pytest.mark.parametrize(("unit", "count"), [("ab ", MAX_TEXT_BYTES // 3), ("a", 1)])
def test_a_text_at_its_limit_has_no_cap_on_a_terms_count_or_length(index, capped, unit, count):
    def work():
        text = (unit * (MAX_TEXT_BYTES // len(unit))).ljust(MAX_TEXT_BYTES)
        with pytest.raises(LimitError, match="64 MB"):
            index.add(text[:-1] + "é")
        return list(index.counts(index.add(text)).values())

    assert capped(work, 1500) == [count]


def test_a_query_of_100_000_words(index, capped):
    words = [f"w{n}" for n in range(100_000)]

    def work():
        index.add_many([" ".join(words), *words[:1000]])
        return [hit.score for hit in index.search(" ".join(words), 2, include=())]

    best, second = capped(work, 600)
    assert best == pytest.approx(1, abs=1e-9)
    assert 0 < second < 0.01


def test_any_filter_gives_hits_or_an_input_error(index):
    index.add("red", metadata={"a": 1, "b": ["x", None, {"c": 2.5}]}, label="x")
    keys = [
        "a",
        "b",
        "",
        "_id",
        "_label",
        "_added",
        "$and",
        "$or",
        "$eq",
        "$ne",
        "$gt",
        "$in",
        "$nin",
        "$",
        1,
    ]
    atoms = [1, -(2**63), 2**64, 1e308, float("nan"), True, None, "x", "\0", "\ud800", "'\"", b"x", {1}]
    rng, answered = random.Random(0), 0

    def value(depth):
        if depth == 0 or (kind := rng.random()) < 0.4:
            return rng.choice(atoms)
        return mapping(depth - 1) if kind < 0.8 else [value(depth - 1) for _ in range(rng.randrange(3))]

    def mapping(depth):
        return {rng.choice(keys): value(depth) for _ in range(rng.choice((1, 1, 2)))}

    for _ in range(1000):
        with suppress(InputError):
            assert len(index.search("red", where=mapping(4))) <= 1
            answered += 1
    assert 20 < answered < 900


def test_replacing_one_large_document_again_and_again_stays_level(index, capped):
    def work():
        sizes = []
        for version in range(120):
            index.add(" ".join(f"v{version}w{n}" for n in range(5000)), id="large")
            assert index.search(f"v{version}w7", include=())[0].id == "large"
            sizes.append((index.stats().bytes, window.resident_bytes()))
        return max(size for size, _ in sizes[:40]), sizes[-1][0], sizes[-1][1] - sizes[60][1]

    early, last, growth = capped(work, 300)
    assert (last <= 1.25 * early, growth < 20 << 20) == (True, True)


def test_a_window_levels_off_without_compaction(path, monkeypatch):
    monkeypatch.setattr(kernels, "mode", "compiled")
    periods = window.stream(path, 40_000, 4000, 500)
    for figure in ("file", "segments"):
        assert periods[-1][figure] <= 1.25 * periods[1][figure]
