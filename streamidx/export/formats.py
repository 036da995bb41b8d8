"""One snapshot of an index in forms that other programs read."""

import gzip
import os
import sqlite3
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import numpy as np
import orjson

from streamidx import vectors
from streamidx.errors import InputError
from streamidx.export.spreadsheet import csv_lines, header_with_fields
from streamidx.scoring.weighting import Weighting
from streamidx.search import scoring
from streamidx.segments.reader import Reader
from streamidx.segments.readers import Readers
from streamidx.store import documents
from streamidx.store.atomic_write import atomic_write
from streamidx.store.connection import application_id

# Marks a database of exported tables, which the next export may replace.
TABLES_ID = int.from_bytes(b"sidt")
# A NumPy array pads every string to the longest. Past this size, it may not be mostly padding.
MOST_PADDED_BYTES = 256 << 20
_DOCUMENT_COLUMNS = ("id", "text", "metadata", "label", "added")

# Both kinds of writer run inside the reader's snapshot.
Lines = Callable[[Reader], Iterator[str]]


class Format(NamedTuple):
    """Documents are written as `lines` of text, and weights by `write` to a path."""

    suffixes: tuple[str, ...]
    lines: Lines | None = None
    write: Callable[[Reader, Weighting, str], None] | None = None


def export(
    readers: Readers, path: str | os.PathLike[str], format: str | None, weighting: Weighting | None
) -> int:
    with atomic_write(path, readers.database.path) as scratch:
        name = os.fspath(path)
        chosen = _chosen(readers, _format_of(name) if format is None else format, weighting)
        if application_id(name) not in (None, TABLES_ID):
            raise InputError(f"{name} is an index or another database, which export never replaces")
        with readers.open(check_tokeniser=chosen.write is not None) as reader:
            if chosen.write:
                chosen.write(reader, reader.chosen(weighting), scratch)
            elif chosen.lines:
                _write_lines(chosen.lines(reader), scratch, name.lower().endswith(".gz"))
            return documents.count(reader.connection)


def export_lines(readers: Readers, format: str) -> Generator[str, None, None]:
    """The lines of a text format, for a stream."""
    lines = _chosen(readers, format, None).lines
    if lines is None:
        raise InputError(f"the {format} format needs a file: name one")
    with readers.open(check_tokeniser=False) as reader:
        yield from lines(reader)


def _format_of(name: str) -> str:
    for format, (suffixes, _, _) in FORMATS.items():
        if name.lower().endswith(suffixes):
            return format
    endings = ", ".join(format.suffixes[0] for format in FORMATS.values())
    raise InputError(
        f"cannot tell a format from the name {name}: end it in one of {endings}, or give the format"
    )


def _chosen(readers: Readers, format: str, weighting: Weighting | None) -> Format:
    if format not in list(FORMATS):
        raise InputError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    if FORMATS[format].lines:
        readers.settings.need_text("exporting documents")
        if weighting is not None:
            raise InputError(f"a weighting applies to the npz and sqlite formats; {format} holds no weights")
    return FORMATS[format]


def _write_lines(lines: Iterator[str], path: str, gzipped: bool) -> None:
    with gzip.open(path, "wb", compresslevel=6) if gzipped else open(path, "wb") as file:
        file.writelines(map(str.encode, lines))


def _json_lines(reader: Reader) -> Iterator[str]:
    for document in documents.scan(reader.connection):
        yield orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE).decode()


def _csv_lines(reader: Reader) -> Iterator[str]:
    """A column for each metadata field, as in the files that `add` reads."""
    own = ["id", "text", "label", "added"]
    fields = list(
        {field: None for document in documents.scan(reader.connection) for field in document.metadata}
    )
    rows = (
        [document.id, document.text, document.label, document.added, *map(document.metadata.get, fields)]
        for document in documents.scan(reader.connection)
    )
    return csv_lines(header_with_fields(own, fields), rows)


def _write_matrix(reader: Reader, weighting: Weighting, path: str) -> None:
    from scipy.sparse import save_npz

    matrix = vectors.matrix(reader, weighting)
    with open(path, "wb") as file:
        save_npz(file, matrix.X, compressed=False)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, strings in (("ids", matrix.ids), ("terms", matrix.terms)):
            padded = 4 * len(strings) * max(map(len, strings), default=0)
            if padded > max(MOST_PADDED_BYTES, 64 * sum(map(len, strings))):
                name, array = f"{name}_json", np.array(orjson.dumps(strings))
            else:
                array = np.array(strings, str)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _write_tables(reader: Reader, weighting: Weighting, path: str) -> None:
    from sqlite_utils import Database

    with _new_database(path) as connection:
        database = Database(connection, execute_plugins=False)
        database.create_table("documents", dict.fromkeys(_DOCUMENT_COLUMNS, str), pk="id")
        database.create_table("terms", {"term": str, "df": int, "idf": float}, pk="term")
        weights = database.create_table(
            "weights",
            {"document": str, "term": str, "count": int, "weight": float},
            foreign_keys=[("document", "documents", "id"), ("term", "terms", "term")],
        )
        # A row for every posting is too many for `insert_all`, which looks at each value.
        with database.atomic():
            connection.executemany("INSERT INTO documents VALUES (?, ?, ?, ?, ?)", _document_rows(reader))
            connection.executemany("INSERT INTO terms VALUES (?, ?, ?)", _term_rows(reader, weighting))
            for rows in _weight_rows(reader, weighting):
                connection.executemany("INSERT INTO weights VALUES (?, ?, ?, ?)", rows)
        weights.create_index(["document"])
        weights.create_index(["term"])


@contextmanager
def _new_database(path: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path)) as connection:
            # Nobody sees this file until it is whole and synced.
            connection.executescript(
                f"PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA application_id = {TABLES_ID}"
            )
            yield connection
    except sqlite3.OperationalError as error:
        # The snapshot would blame the index for it.
        raise OSError(str(error)) from error


def _document_rows(reader: Reader) -> Iterator[tuple[str | None, ...]]:
    for document in documents.scan(reader.connection):
        added = document.added.isoformat() if document.added else None
        yield document.id, document.text, orjson.dumps(document.metadata).decode(), document.label, added


def _term_rows(reader: Reader, weighting: Weighting) -> Iterator[tuple[str, int, float]]:
    ids, terms = vectors.sorted_vocabulary(reader, Weighting())
    return zip(
        terms,
        reader.df(ids).tolist(),
        scoring.weights(reader, weighting).of(reader, ids).tolist(),
        strict=True,
    )


def _weight_rows(reader: Reader, weighting: Weighting) -> Iterator[Iterator[tuple[str, str, int, float]]]:
    ids, terms = vectors.sorted_vocabulary(reader, Weighting())
    spelt = np.empty(len(reader.all_df()), object)
    spelt[ids] = terms
    for numbers, entries in vectors.term_counts(reader):
        yield zip(
            np.array(reader.ids(numbers), object).repeat(np.diff(entries.starts)).tolist(),
            spelt[entries.terms].tolist(),
            entries.counts.tolist(),
            vectors.values(reader, entries, weighting).tolist(),
            strict=True,
        )


FORMATS = {
    "jsonl": Format((".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz"), lines=_json_lines),
    "csv": Format((".csv", ".csv.gz"), lines=_csv_lines),
    "npz": Format((".npz",), write=_write_matrix),
    "sqlite": Format((".db", ".sqlite", ".sqlite3"), write=_write_tables),
}
