"""Columns against a plain reading of the same metadata."""

import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import orjson
import pytest

from streamidx.arrays import I64, U8
from streamidx.errors import CorruptionError
from streamidx.kernels import kernel
from streamidx.segments import columns, values
from streamidx.segments.cache import FIRST_NOTE, NOTED, PageCache, Pages, no_misses
from streamidx.segments.column_search import documents_of, values_between
from streamidx.segments.layout import pack
from streamidx.store.pages import PAGE

SCALARS = [
    *(None, True, False, 0, -0.0, 1, 1.0, -1, -1.5, 10, 100, 0.01, 1e300, -1e-300, 2**63 - 1, 2**64 - 1),
    *("", "a", "a\0", "a\0b", 'q"\\/\b\f\n\r\t\x1f', "é", "😀", "}],{", "12", " 012.50 ", "-1e3", "1e", "."),
    *("2024-03-15", "2024-03-15T09:30:00Z", "2024-03-15T18:30:00+09:00", "2024-02-30", "2024-03"),
]
NAMES = ["a", "b", "a.b", "", ".", "a\0", '"', "é", "_label"]


def random_value(rng, depth=0):
    draw = rng.random()
    if draw < 0.15 and depth < 6:
        return [random_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    if draw < 0.4 and depth < 6:
        return random_object(rng, depth + 1)
    return rng.choice(SCALARS)


def random_object(rng, depth=0):
    return {rng.choice(NAMES): random_value(rng, depth) for _ in range(rng.randrange(4))}


def random_documents(rng, count):
    return [
        (random_object(rng), rng.choice([None, "x", "y", "é"]), rng.randrange(-2, 3)) for _ in range(count)
    ]


def built(documents):
    return columns.build(
        [orjson.dumps(metadata).decode() for metadata, _, _ in documents],
        [label for _, label, _ in documents],
        np.array([added for _, _, added in documents], np.int64),
    )


def members(metadata, path=()):
    for key, value in metadata.items():
        if not path or "." not in key:
            yield ".".join((*path, key)), value
            if isinstance(value, dict) and "." not in key and len(path) < 3:
                yield from members(value, (*path, key))


def typed(value):
    if isinstance(value, list | dict):
        yield values.CONSTANT, "[]"
    elif value is None or isinstance(value, bool):
        yield values.CONSTANT, str(value)
    elif not isinstance(value, str):
        yield values.NUMBER, value
    elif value == "2024-03-15":
        yield values.DAY, value
    elif value.startswith("2024-03-15T"):
        yield values.INSTANT, "2024-03-15T09:30:00Z"
    else:
        yield values.TEXT, value
        if value in ("12", " 012.50 ", "-1e3"):
            yield values.NUMERAL, float(value)


def listed(found):
    """Each (type, name, value) with its documents. Checks that all is in order."""
    fields = columns.pieces(found.fields, found.field_bounds)
    keys = columns.pieces(found.values, found.value_bounds)
    assert fields == sorted(set(fields))
    result = {}
    for field, first, last in zip(fields, found.field_values, found.field_values[1:], strict=False):
        assert keys[first:last] == sorted(set(keys[first:last])) != []
        if field[0] == values.SEVERAL:
            continue
        for i in range(first, last):
            value = values.value_of(field[0], keys[i])
            value = str(value) if field[0] == values.CONSTANT else value
            documents = found.documents[found.value_documents[i] : found.value_documents[i + 1]]
            result[field[0], field[1:].decode(), value] = documents.tolist()
    return result


@pytest.mark.parametrize("seed", range(40))
def test_columns_hold_every_value_with_its_documents(seed):
    rng = random.Random(seed)
    documents = random_documents(rng, rng.choice([0, 1, 2, 30]))
    expected = {}
    for number, (metadata, label, added) in enumerate(documents):
        instant = (datetime(1970, 1, 1) + timedelta(microseconds=added)).isoformat() + "Z"
        keys = {(values.ADDED, "", instant)} | ({(values.LABEL, "", label)} if label else set())
        for name, value in members(metadata):
            for item in value if isinstance(value, list) and value else [value]:
                keys |= {(type, name, item) for type, item in typed(item)}
        for key in keys:
            expected.setdefault(key, []).append(number)
    found = built(documents)
    assert listed(found) == expected
    assert tuple(array.dtype for array in found) == columns.TYPES
    names, places = columns.labels(found, len(documents))
    assert [names[place] if place >= 0 else None for place in places] == [label for _, label, _ in documents]


@pytest.mark.parametrize("seed", range(20))
def test_merging_equals_building_the_kept_documents(seed):
    rng = random.Random(seed)
    parts = [random_documents(rng, rng.randrange(12)) for _ in range(rng.randint(1, 4))]
    kept, numbers = [], []
    for part in parts:
        numbers.append(np.full(len(part), -1, np.int32))
        for i, document in enumerate(part):
            if rng.random() < seed / 19:
                numbers[-1][i] = len(kept)
                kept.append(document)
    merged = columns.merge([built(part) for part in parts], numbers)
    assert [array.tolist() for array in merged] == [array.tolist() for array in built(kept)]


@pytest.mark.parametrize(
    "array", [name for name in columns.Columns._fields if name not in ("fields", "values")]
)
def test_malformed_columns_are_not_merged(array):
    part = built([({"a": 1, "b": "x"}, None, 0), ({"a": 2}, None, 0)])
    getattr(part, array)[1] = 60_000
    with pytest.raises(CorruptionError):
        columns.checked(part, 2)


def test_dense_metadata_finds_room():
    found = built([({"k" * 300: {str(i): list(range(10)) for i in range(50)}}, None, 0)])
    assert len(found.documents) == 1 + 1 + 50 * 11


def test_number_keys_are_ordered_as_the_numbers_and_give_them_back():
    rng = random.Random(0)
    numbers = [0, 5e-324, 1.7976931348623157e308, 2**63 - 1, 2**63 - 2, 1, 1.5, 1.05, 10, 101]
    numbers += [round(rng.uniform(0, 200), rng.randrange(4)) * 10.0 ** rng.randint(-3, 3) for _ in range(500)]
    numbers += [-number for number in numbers]
    assert sorted(numbers, key=values.number_key) == sorted(numbers, key=lambda n: Decimal(repr(n)))
    assert [values.value_of(values.NUMBER, values.number_key(n)) for n in numbers] == numbers


def test_times_are_read_as_the_standard_library_reads_them():
    rng = random.Random(0)
    for _ in range(500):
        zone = timezone(
            timedelta(minutes=rng.randint(-1439, 1439), seconds=rng.choice([0, 0, 28])) % timedelta(hours=23)
        )
        zone = rng.choice([None, UTC, zone, timezone(-zone.utcoffset(None))])
        moment = datetime(2, 1, 1, tzinfo=zone) + timedelta(microseconds=rng.randrange(315 * 10**15))
        text = moment.isoformat(rng.choice("T "), rng.choice(["minutes", "seconds", "milliseconds", "auto"]))
        if "T" in text and rng.random() < 0.3:
            text = text.replace("-", "", 2).replace(":", "")
        read = datetime.fromisoformat(text)
        since = read.replace(tzinfo=read.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
        assert values.text_key(text) == (values.INSTANT, values.time_key(since // timedelta(microseconds=1)))
        days = (moment.date() - date(1970, 1, 1)).days
        assert values.text_key(str(moment.date())) == (values.DAY, values.time_key(days * 86_400 * 10**6))


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-15t09:30z",
        "2024-03-15 09:30:00 UTC",
        "2024-03-15 10:30:00 +0100",
        "2024-03-15T10:30:00,000000000+01",
    ],
)
def test_other_spellings_of_one_instant(text):
    assert values.value_of(*values.text_key(text)) == "2024-03-15T09:30:00Z"


def test_nanoseconds_are_kept():
    texts = ["2024-03-15T09:30:00.123456Z", "2024-03-15T09:30:00.123456001Z", "2024-03-15T09:30:00.1234567Z"]
    keys = [values.text_key(text) for text in texts]
    assert keys == sorted(keys)
    assert [values.value_of(*key) for key in keys] == texts


@pytest.mark.parametrize(
    "text",
    [
        *("20240315", "2023-02-29", "2024-13-01", "0000-01-01", "2024-0315", "2024-03x15", "2024"),
        *(
            f"2024-03-15{rest}"
            for rest in ("T", "T25:00", "T09:60", " 12", " notes", "T09:30+", "T09:30Zulu")
        ),
    ],
)
def test_what_is_not_a_time_is_text(text):
    assert values.text_key(text) == (values.TEXT, text.encode())


@kernel
def _between(pages: Pages, layout: I64, keys: U8, low: int, high: int) -> tuple[int, int]:
    _, first, end, _ = values_between(pages, layout, keys, 0, low, high, len(keys))
    return documents_of(pages, layout, first, end) if first < end else (0, 0)


def between(cache, layout, stored, field, low, high):
    """The documents, and the rounds of misses that it took to find them."""
    keys = np.frombuffer(field + low + high, np.uint8)
    for rounds in range(30):
        pages = cache.pages(no_misses())
        at, count = _between(pages, np.array(layout), keys, len(field), len(field + low))
        if not pages.misses[NOTED]:
            return pages.u16[at : at + count].tolist(), rounds
        for first, last in pages.misses[FIRST_NOTE:][: 2 * pages.misses[NOTED]].reshape(-1, 2).tolist():
            data = stored[(first - 1) * PAGE : (last - 1) * PAGE]
            place = cache.reserve(last - first, len(data))
            cache.fill(place, [data])
            cache.publish([first, place, len(data)])
    raise AssertionError("the misses do not end")


@pytest.mark.parametrize("count", [1, 40, 9000])
def test_ranges_are_found_through_the_cache(count):
    rng = random.Random(count)
    texts = [f"{rng.randrange(10 * count):x}-word" for _ in range(count)]
    layout, stored = pack(built([({"t": text}, None, 0) for text in texts]), 1)
    field, warm = values.field_key(values.TEXT, "t"), PageCache(1 << 22)
    for _ in range(20):
        low, other = rng.choice(texts)[: rng.choice([2, 20])], rng.choice(texts)
        for high in (low + "\0", other, "z"):
            expected = [d for _, d in sorted((text, d) for d, text in enumerate(texts) if low <= text < high)]
            for cache in (warm, PageCache(1 << 20)):
                found, rounds = between(cache, layout, stored, field, low.encode(), high.encode())
                assert found == expected
                assert rounds <= 12
    assert between(warm, layout, stored, values.field_key(values.TEXT, "u"), b"", b"\xff")[0] == []
