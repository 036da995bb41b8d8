"""From a record's fields to a document's text, id, metadata and label."""

import unicodedata
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

from streamidx.errors import InputError
from streamidx.ingest.options import ReadOptions
from streamidx.wording import first_few

# A line or row number, words such as "sheet Notes, row 4", or None for a file as a whole.
Place = int | str | None
# The arguments of Batch.append: text, id, metadata, label.
Row = tuple[Any, Any, dict[str, Any] | None, Any]
# What a reader yields. An error in place of a record spoils that record only.
Records = Iterator[tuple[Place, Any]]
Rows = Iterator[tuple[Place, "Row | Columns | Passages | InputError"]]

_MOST_LAYOUTS = 1000
_MOST_IDS = 1_000_000
_REPEATS_SHOWN = 5


class Run(NamedTuple):
    """The records of consecutive lines, which a reader may yield in place of one, for speed."""

    first: int
    records: list[Any]


class Columns(NamedTuple):
    """The rows of a Run: an iterable for each part of a Row, to be consumed once."""

    places: range
    parts: tuple[Iterable[Any], ...]


class Passages(NamedTuple):
    """All the rows of one document. They commit together, and take the place of any others that it had."""

    id: str | None
    rows: list[Row]


def one_by_one(rows: Records | Rows) -> Records:
    """Records or rows, with each Run, Columns or Passages spelt out."""
    for place, row in rows:
        if isinstance(row, Columns):
            yield from zip(row.places, zip(*row.parts, strict=False), strict=True)
        elif isinstance(row, Run):
            yield from enumerate(row.records, row.first)
        elif isinstance(row, Passages):
            yield from zip(repeat(place), row.rows)
        else:
            yield place, row


class Skipped(InputError):
    """Something that holds no documents was passed over. It is reported, and is no failure."""


class Notice(Skipped):
    """Something was read, but perhaps not as the user meant. Its message is a whole sentence."""


class Exported(dict[str, Any]):
    """Metadata that comes from an index, and goes into another just as it is."""


class NoTextField(InputError):
    """The fields of a record or a table do not include the text's."""


class Layout(NamedTuple):
    """The fields that hold the text, the id and the label, spelt as in the file."""

    text: list[str]
    id: str | None
    label: str | None


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def listing(names: Iterable[Any]) -> str:
    return first_few([repr(str(name)[:40]) for name in names], 30) or "none"


def named(wanted: str, names: Collection[str]) -> list[str]:
    """The names that are spelt so, or failing that, spelt so in another letter case."""
    return [name for name in names if name == wanted] or [n for n in names if folded(n) == folded(wanted)]


def layout_of(names: Iterable[str], options: ReadOptions, *, table: bool = False) -> Layout:
    """Find the fields in any letter case. A table must have each one named; a JSON record may lack some."""
    names = list(names)
    noun = "column" if table else "field"

    def find(wanted: str, option: str, required: bool) -> str | None:
        found = named(wanted, names)
        if len(found) > 1:
            raise InputError(f"more than one {noun} is named {wanted!r}: {listing(found)}")
        if required and not found:
            raise (NoTextField if option == "--text" else InputError)(
                f"no {noun} {wanted!r} (found: {listing(names)}); name the right one with {option}"
            )
        return found[0] if found else None

    text = [name for wanted in options.text if (name := find(wanted, "--text", table)) is not None]
    if not text:
        find(options.text[0], "--text", True)
    if options.keep_fields:
        return Layout(text, None, None)
    id = find(options.id or "id", "--id", options.id is not None)
    label = find(options.label or "label", "--label", table and options.label is not None)
    return Layout(text, id, label)


def clean_label(label: Any) -> Any:
    if isinstance(label, str):
        return unicodedata.normalize("NFC", label.strip()) or None
    return str(label).lower() if isinstance(label, bool) else _whole(label)


class Fields:
    """Turns records into rows. The search for fields is done once for each set of names."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._default_label = clean_label(options.default_label)
        self._layouts: dict[tuple[str, ...], Layout] = {}
        self._saw_label = False

    @property
    def lacks_label(self) -> bool:
        """Whether there were records, and none had the label's field."""
        return bool(self._layouts) and not self._saw_label

    def rows(self, records: Records) -> Rows:
        for place, record in records:
            if type(record) is not Run:
                yield place, self._row(record)
            elif not self._options.keep_fields and (columns := self._columns(record)):
                yield place, columns
            else:
                yield from enumerate(map(self._row, record.records), record.first)

    def _row(self, record: Any) -> Row | InputError:
        if type(record) is not dict:
            return (record, None, None, self._default_label) if isinstance(record, str) else _refusal(record)
        try:
            texts, id_field, label_field = self._layouts.get(tuple(record)) or self._learn(record)
            if self._options.keep_fields:
                return _joined(dict(record), texts) or "", None, record, None
            id = None if id_field is None else self._id(record[id_field])
            label = self._default_label if label_field is None else self._label(record[label_field], record)
            text = record.pop(texts[0]) if len(texts) == 1 else _joined(record, texts)
        except InputError as error:
            return error
        if text is None:
            return InputError(f"{texts[0]!r} is null")
        record.pop(id_field, None)
        record.pop(label_field, None)
        return text, id, (_unwrapped(record) if "metadata" in record else record) or None, label

    def _columns(self, run: Run) -> Columns | None:
        """What `_row` would give, without a turn of Python for each record; None unless all are alike."""
        records = run.records
        if set(map(type, records)) != {dict} or len(shapes := set(map(tuple, records))) > 1:
            return None
        try:
            layout = self._layouts.get(names := shapes.pop()) or self._learn(records[0])
        except InputError:
            return None
        if len(layout.text) > 1 or None in (texts := list(map(itemgetter(layout.text[0]), records))):
            return None
        ids: Iterable[Any] = repeat(None)
        labels: Iterable[Any] = repeat(self._default_label)
        metadata: Iterable[Any] = repeat(None)
        if layout.id is not None:
            ids = list(map(itemgetter(layout.id), records))
            if self._options.id_prefix or "" in ids or float in set(map(type, ids)):
                ids = list(map(self._id, ids))
        if layout.label is not None:
            labels = list(map(self._label, map(itemgetter(layout.label), records), records))
        taken = {layout.text[0], layout.id, layout.label}.intersection(names)
        if len(taken) < len(names):
            for name in taken:
                deque(map(dict.pop, records, repeat(name)), 0)
            metadata = list(map(_unwrapped, records)) if "metadata" in records[0] else records
        return Columns(range(run.first, run.first + len(records)), (texts, ids, metadata, labels))

    def _id(self, id: Any) -> Any:
        id, prefix = _whole(id), self._options.id_prefix
        return None if id == "" else f"{prefix}{id}" if prefix and type(id) in (str, int) else id

    def _label(self, label: Any, record: dict[str, Any]) -> Any:
        # An export's labels are those of an index already.
        label = label if "added" in record and "metadata" in record else clean_label(label)
        return self._default_label if label is None else label

    def _learn(self, record: dict[str, Any]) -> Layout:
        if len(self._layouts) >= _MOST_LAYOUTS:
            self._layouts.clear()
        layout = self._layouts[tuple(record)] = layout_of(record, self._options)
        self._saw_label |= layout.label is not None
        return layout


def report_repeated_ids(rows: Rows) -> Rows:
    """The rows, and then notices of those that have replaced an earlier one."""
    seen: set[Any] = set()
    repeats: list[tuple[Place, Any]] = []

    def note(places: Iterable[Place], ids: list[Any]) -> None:
        # An id that cannot be hashed is refused later.
        with suppress(TypeError):
            if len(seen) + len(repeats) >= _MOST_IDS:
                return
            if seen.isdisjoint(ids) and len(set(ids)) == len(ids):
                return seen.update(ids)
            for place, id in zip(places, ids, strict=True):
                if id in seen and id is not None:
                    repeats.append((place, id))
                seen.add(id)

    for place, row in rows:
        if type(row) is tuple and row[1] is not None:
            note([place], [row[1]])
        elif type(row) is Columns and type(ids := row.parts[1]) is list:
            note(row.places, ids)
        yield place, row
    for number, (place, id) in enumerate(repeats[:_REPEATS_SHOWN], 1):
        more = len(repeats) - number if number == _REPEATS_SHOWN else 0
        notice = f"an earlier row has the id {str(id)[:60]!r} too, and this one replaces it"
        yield place, Notice(notice + f"; the same goes for {more:,} more" * bool(more))


def _refusal(record: Any) -> InputError:
    if isinstance(record, InputError):
        return record
    kind = "null" if record is None else type(record).__name__
    return InputError(f"expected a JSON object or string, not {kind}")


def _joined(record: dict[str, Any], names: list[str]) -> str | None:
    parts = {name: part for name in names if (part := record.pop(name, None)) is not None}
    for name, part in parts.items():
        if not isinstance(part, str):
            raise InputError(f"{name!r} must be a string, not {type(part).__name__}")
    return "\n\n".join(filter(None, parts.values())) if parts else None


def _whole(value: Any) -> Any:
    # Data frames write the integers of a column with gaps as 1.0, 2.0, ...
    return int(value) if type(value) is float and value.is_integer() and abs(value) < 2**53 else value


def _unwrapped(record: dict[str, Any]) -> dict[str, Any]:
    """An object named `metadata` is the metadata itself, as in an export. The index sets `added` anew."""
    inner = record["metadata"]
    if inner is not None and type(inner) is not dict:
        return record
    del record["metadata"]
    exported = record.pop("added", None) is not None
    return (Exported if exported else dict)(record | (inner or {}))
