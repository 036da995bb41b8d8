"""Filters against a plain evaluation of each document, and their rules for times."""

import random
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from streamidx import Index
from streamidx.errors import InputError, LimitError
from streamidx.search import filters

PLAIN = [None, True, False, 0, 1, 1.0, -1.5, 2, 10, 2**62, 2**62 + 1, "", "a", "a\0", "b", "é", "2", " 10.0"]
TIMES = ["2024-03-14", "2024-03-15", "2024-03-16", "2024-03-15T00:00", "2024-03-15T23:59:59.999999Z"]
TIMES += ["2024-03-15T09:30Z", "2024-03-15 18:30+09:00", "2024-03-14T23:00-05:00", "1969-12-31T12:00Z"]
FIELDS = {"n": PLAIN, "list": PLAIN, "a": PLAIN, "a.b": PLAIN, "t": TIMES, "times": TIMES}
NAMES = ["1", "10", "2", "x", "2024-03-15", None]


def random_metadata(rng):
    metadata = {}
    for field in rng.sample(list(FIELDS), rng.randrange(4)):
        values = rng.choices(FIELDS[field], k=rng.randrange(4))
        if field == "a":
            metadata[field] = {"b": rng.choice(PLAIN)}
        else:
            metadata[field] = values if field in ("list", "times") else rng.choice(FIELDS[field])
    return metadata


def random_filter(rng, depth=0):
    if depth < 3 and rng.random() < 0.35:
        return {
            rng.choice(["$and", "$or"]): [random_filter(rng, depth + 1) for _ in range(rng.randint(1, 3))]
        }
    field = rng.choice([*FIELDS, "_id", "_label", "absent"])
    values = FIELDS.get(field, NAMES)
    bounds = [value for value in values if value is not None and not isinstance(value, bool)]
    if values is NAMES and field == "absent":
        bounds.remove("2024-03-15")
    tests = {name: rng.choice(bounds) for name in filters.ORDERINGS}
    tests |= {name: rng.choice([*values, None]) for name in ("$eq", "$ne")}
    tests |= {name: rng.choices([*values, None], k=rng.randrange(5)) for name in ("$in", "$nin")}
    if values is PLAIN:
        tests["$number"] = {name: rng.choice([0, 2, 10.0]) for name in rng.sample(filters.ORDERINGS, 2)}
    return {field: dict(rng.sample(list(tests.items()), rng.randint(1, 2)))}


def period(text):
    start = datetime.fromisoformat(text)
    start = start.replace(tzinfo=start.tzinfo or UTC)
    return start, start + (timedelta(days=1) if len(text) == 10 else timedelta(microseconds=1))


def order(item, operand, are_times):
    """-1, 0 or 1, or None if they do not compare."""
    if are_times and item and operand:
        (start, end), (other_start, other_end) = period(item), period(operand)
        return (start >= other_end) - (end <= other_start)
    if {type(item), type(operand)} <= {int, float} or type(item) is type(operand) is str:
        return (item > operand) - (item < operand)
    return 0 if item is operand else None


def passes(where, document):
    ((field, tests),) = where.items()
    if field.startswith("$"):
        return (all if field == "$and" else any)(passes(part, document) for part in tests)
    members = [document[field]] if field in document else []
    if field == "a.b" and "a" in document:
        members.append(document["a"]["b"])
    items = [item for member in members for item in (member if isinstance(member, list) else [member])]
    signs = {"$gt": {1}, "$gte": {0, 1}, "$lt": {-1}, "$lte": {-1, 0}, "$eq": {0}}

    def holds(name, operand):
        if name in ("$ne", "$nin"):
            return not holds("$eq" if name == "$ne" else "$in", operand)
        if name == "$in":
            return any(holds("$eq", value) for value in operand)
        if name == "$number":
            numbers = [item for item in items if type(item) in (int, float)]
            for item in items:
                with suppress(ValueError):
                    numbers += [float(item)] if isinstance(item, str) else []
            return any(all(order(n, b, False) in signs[s] for s, b in operand.items()) for n in numbers)
        found = any(order(item, operand, FIELDS.get(field) is TIMES) in signs[name] for item in items)
        return found or (operand is None and not members)

    return all(holds(*test) for test in tests.items())


def found(index, where):
    return {hit.id for hit in index.search("word", 1000, where=where, include=())}


@pytest.mark.parametrize("seed", range(4))
def test_filters_pass_what_a_plain_evaluation_passes(seed, monkeypatch):
    monkeypatch.setattr(filters, "_MOST_SEARCHES", [1, 500][seed % 2])
    rng, live = random.Random(seed), {}
    with Index(":memory:") as index:
        for _ in range(6):
            batch = [
                {"text": "word", "id": str(id), "metadata": random_metadata(rng), "label": rng.choice(NAMES)}
                for id in rng.sample(range(60), rng.choice([1, 15]))
            ]
            index.add_many(batch)
            live |= {d["id"]: d["metadata"] | {"_id": d["id"], "_label": d["label"]} for d in batch}
            for _ in range(40):
                where = random_filter(rng)
                expected = {id for id, document in live.items() if passes(where, document)}
                assert found(index, where) == expected, where
            assert index.delete_where(where, dry_run=True) == index.delete_where(where) == len(expected)
            live = {id: document for id, document in live.items() if id not in expected}
            assert {document.id for document in index.documents()} == live.keys()


def filled(index, **values):
    index.add_many({"text": "word", "id": id, "metadata": {"ts": value}} for id, value in values.items())
    return index


def test_pythons_times_are_stored_as_iso_text_and_taken_as_bounds(index):
    tokyo = datetime(2027, 1, 2, 18, tzinfo=timezone(timedelta(hours=9)))
    filled(index, tokyo=tokyo, naive=datetime(2027, 1, 2, 10, 30), day=[date(2027, 1, 1)])
    filled(index, pandas=pd.Timestamp("2027-01-03T00:00:00.000000001Z"), numpy=np.datetime64("2027-01-04"))
    assert [document.metadata["ts"] for document in index.documents()] == [
        *("2027-01-02T18:00:00+09:00", "2027-01-02T10:30:00", ["2027-01-01"]),
        *("2027-01-03T00:00:00.000000001+00:00", "2027-01-04T00:00:00"),
    ]
    assert found(index, {"ts": {"$lt": datetime(2027, 1, 2, 10, tzinfo=UTC)}}) == {"tokyo", "day"}
    assert found(index, {"ts": date(2027, 1, 2)}) == {"tokyo", "naive"}
    assert found(index, {"ts": {"$gt": np.datetime64("2027-01-03T00:00", "ns")}}) == {"pandas", "numpy"}
    assert len(found(index, {"_added": {"$lte": datetime.now(UTC).date()}})) == 5
    for call in (lambda: filled(index, missing=pd.NaT), lambda: found(index, {"ts": pd.NaT})):
        with pytest.raises(InputError, match="NaT"):
            call()


@pytest.mark.parametrize(
    ("stored", "test", "cause"),
    [
        ("2024-03-15T09:30Z", {"$lt": "7d"}, "holds times such as '2024-03-15T09:30:00Z'"),
        ("2024-03-15", {"$gte": "2024-03"}, "compared with '2024-03'"),
        ("2024-03-15", {"$gt": 0}, "holds times"),
        ("2024-03-15", {"$number": {"$gt": 2020}}, "compared with 2020"),
        ("15 Mar 2024", {"$gt": "2024-01-01"}, "such as '15 Mar 2024' and no ISO 8601 time"),
        (1710495000, {"$lt": date(2030, 1, 1)}, "such as 1710495000"),
    ],
)
def test_times_are_never_ordered_against_anything_else(index, stored, test, cause):
    filled(index, odd=stored, **dict.fromkeys("abcdefgh"))
    with index.transaction():
        with pytest.raises(InputError, match=cause):
            index.delete_where({"ts": test})
        assert index.delete("odd") == 1
    assert (found(index, {"ts": test}), len(index)) == (set(), 8)


def test_expire_by_a_field_spares_what_has_no_time_or_a_later_one(index):
    now = datetime.now(UTC)
    old, edge = now - timedelta(days=9), (now - timedelta(days=7, seconds=-60)).date()
    filled(index, old=old, day=old.date(), edge=edge, new=now, both=[old, now], none=None, text="unknown")
    assert index.expire(timedelta(days=7)) == index.expire(timedelta(days=7), by="absent") == 0
    assert index.expire(timedelta(days=7), 4, by="ts", dry_run=True) == 3
    assert index.expire(timedelta(days=7), by="ts", dry_run=True) == 2
    assert index.expire(timedelta(days=7), by="ts") == 2
    assert index.expire(timedelta.max, by="ts") == index.expire(edge, by="ts") == 0
    assert [document.id for document in index.documents()] == ["edge", "new", "both", "none", "text"]
    with pytest.raises(InputError, match="by needs older_than"):
        index.expire(keep_last=1, by="ts")


def test_metadata_whose_paths_would_swamp_the_columns_is_refused(index):
    with pytest.raises(LimitError, match="nested paths"):
        index.add("word", metadata={"k" * 100_000: dict.fromkeys(map(str, range(10_000)))})


def test_the_limits_on_conditions_and_depth_from_both_sides(index):
    filled(index, one=1)
    nested = {"ts": 1}
    for _ in range(7):
        nested = {"$or": [nested]}
    assert found(index, nested) == found(index, {"$or": [{"ts": n} for n in range(200)]}) == {"one"}
    for where in ({"$or": [nested]}, {"$or": [{"ts": n} for n in range(201)]}):
        with pytest.raises(LimitError):
            found(index, where)


@pytest.mark.parametrize("others", [[{"n": 8}, {"n": 9}], [{"n": [8, 9]}, {}], [{"n": "x"}, {"n": 9}]])
def test_a_range_that_most_pass_leaves_out_those_without_a_value(index, others):
    rows = [*({"n": n} for n in range(8)), *others]
    index.add_many({"id": id, "text": "word", "metadata": row} for id, row in enumerate(rows))

    def passing(where):
        return sorted(int(hit.id) for hit in index.search("word", 20, where=where))

    numbers = [id for id, row in enumerate(rows) if row.get("n", "x") != "x"]
    assert passing({"n": {"$gte": 2}}) == numbers[2:]
    assert passing({"$or": [{"n": 0}, {"n": {"$gte": 2}}]}) == [0, *numbers[2:]]
    index.delete(8)
    assert passing({"n": {"$gte": 2}}) == [id for id in numbers[2:] if id != 8]
