"""Files of queries, and of judgements of which documents answer them."""

import io
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import zip_longest
from typing import Any

from streamidx.errors import InputError
from streamidx.ingest.databases import is_url
from streamidx.ingest.folders import Home
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import tables
from streamidx.ingest.readers.cells import typed
from streamidx.ingest.readers.csv_records import split_rows
from streamidx.ingest.readers.fields import Notice, Place, Records, folded, listing, one_by_one
from streamidx.ingest.readers.formats import FORMATS, format_of_name, format_of_stream
from streamidx.ingest.reading import find_inputs, read_rows, where
from streamidx.records import Document
from streamidx.segments.batch import checked_name

# What people call each column, likeliest first, without letter case or punctuation.
Names = dict[str, str]
_QUERY = {"id": "queryid qid topicid id topic num number", "text": "text query question querytext title"}
_STANDING_QUERY = _QUERY | {"id": "name " + _QUERY["id"]}
_JUDGEMENT = {
    "query": "queryid qid query topicid topic q",
    "document": "docid corpusid documentid docno document doc did pid passageid id",
    "grade": "grade score relevance rel label rating judgement judgment relevant",
}
_SEPARATORS = "\t,;|"
_SPACES = " "
_HINT = "; `search` takes --text FIELD"


def read_queries(
    path: str, encoding: str = "utf-8", index_path: str | None = None, columns: Names = _QUERY
) -> dict[str, str]:
    """Texts by id, from JSON, a table, or a query to a line. Queries without ids count from 1."""
    file = _File(path, encoding, index_path)
    queries: dict[str, str] = {}
    records = list(file.json() if file.is_json else _query_rows(file))
    for place, record in records:
        with file.at(place):
            for id, text in _queries_in(record, columns, alone=len(records) == 1):
                id = id.strip() if isinstance(id, str) else id
                id = _name("the query's id", len(queries) + 1 if id in (None, "") else id)
                if not isinstance(text, str):
                    raise InputError(f"a query must be a string, not {type(text).__name__}")
                _keep(queries, id, text)
    if not queries:
        raise InputError(f"{file.name} has no queries")
    return queries


def read_standing_queries(path: str, encoding: str, index_path: str) -> dict[str, str]:
    """Queries by name. A blank one is most likely a slip, and would match every arrival."""
    queries = read_queries(path, encoding, index_path, _STANDING_QUERY)
    for name, text in queries.items():
        if not text.strip():
            raise InputError(f"{path}: the query named {name!r} is empty; write * to follow everything")
    return queries


def is_text_file(path: str) -> bool:
    """Whether it is for `read_queries`, and not a folder, a database, a workbook or a document."""
    is_text = format_of_name(path) in (None, "text", "json", "jsonl", "csv", "tsv")
    return is_text and not is_url(path) and not os.path.isdir(path)


def queries_of(documents: Iterable[Document]) -> dict[str, str]:
    """Texts by id. Documents without ids count from 1."""
    queries: dict[str, str] = {}
    for number, document in enumerate(documents, 1):
        _keep(queries, document.id or str(number), document.text or "")
    return queries


def _keep(queries: dict[str, str], id: str, text: str) -> None:
    if queries.setdefault(id, text) != text:
        raise InputError(f"an earlier query has the id {id!r} too")


def read_judgements(
    path: str, encoding: str = "utf-8", index_path: str | None = None
) -> dict[str, dict[str, float]]:
    """Grades by query and document, from JSON, a table or TREC's qrels. With no grades, each pair has 1."""
    file = _File(path, encoding, index_path)
    judgements: dict[str, dict[str, float]] = {}
    for place, record in file.json() if file.is_json else _judgement_rows(file):
        with file.at(place):
            for query, document, given in _judgements_in(record):
                query, document = _name("the query's id", query), _name("the document's id", document)
                if (grade := _grade(given)) is None:
                    raise InputError(f"the grade {str(given)[:40]!r} is not a number")
                if judgements.setdefault(query, {}).setdefault(document, grade) != grade:
                    raise InputError(f"document {document!r} has another grade for query {query!r} above")
    if not judgements:
        raise InputError(f"{file.name} has no judgements")
    return judgements


class _File:
    """All lines of a file, which may be gzipped or standard input."""

    def __init__(self, path: str, encoding: str, index_path: str | None) -> None:
        self.format = format_of_name(path)
        inputs = find_inputs([path], Home(index_path), lambda name, error: None)
        if len(inputs) != 1 or inputs[0].scanned or (self.format and FORMATS[self.format].binary):
            raise InputError(f"{path}: expected one text file, such as JSON Lines, CSV or TSV")
        self.name = inputs[0].name if path == "-" else path
        self.lines: list[str] = []
        rows = read_rows(inputs[0], ReadOptions(encoding=encoding, format="lines"))
        for number, row in self._checked(one_by_one(rows)):
            self.lines += ["\n"] * (number - 1 - len(self.lines)) + [row[0] + "\n"]
        filled = [number for number, line in enumerate(self.lines, 1) if not line.isspace()]
        self.top = self.lines[: max(filled[: tables.TOP_ROWS], default=0)]
        # An array is often saved as JSON Lines.
        if self.format is None or (self.format == "jsonl" and "".join(self.top).lstrip().startswith("[")):
            self.format = "json" if self.format else format_of_stream("".join(self.top))
        self.is_json = self.format in ("json", "jsonl")

    def error(self, place: Place, error: InputError | str) -> InputError:
        return (InputError if isinstance(error, str) else type(error))(f"{where(self.name, place)}: {error}")

    @contextmanager
    def at(self, place: Place) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.error(place, error) from None

    def _checked(self, records: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
        for place, record in records:
            if isinstance(record, InputError):
                raise self.error(place, record)
            yield place, record

    def json(self) -> Records:
        read: Any = FORMATS[self.format or "json"].records
        file = io.BufferedReader(io.BytesIO("".join(self.lines).encode()))
        with self.at(None):
            return self._checked(list(one_by_one(read(file, ReadOptions()))))

    def rows(self, separator: str, first: int = 1) -> Iterator[tuple[int, list[str]]]:
        return self._checked(_split(self.lines[first - 1 :], separator, first))

    def top_rows(self, separator: str) -> dict[int, list[str]]:
        """By line. One that cannot be split has no cells."""
        return {n: cells if isinstance(cells, list) else [] for n, cells in _split(self.top, separator, 1)}

    def under_header(self, names: Names, needed: set[str], separators: str) -> Records | None:
        """Records, if some row has the needed names and only a narrower title stands above it."""
        for separator in separators:
            widest = 0
            for number, cells in self.top_rows(separator).items():
                if len(cells) > widest and needed <= _columns(cells, names).keys():
                    return self._records(cells, self.rows(separator, number))
                widest = max(widest, len(cells))
        return None

    def _records(self, header: list[str], rows: Iterable[tuple[int, list[str]]]) -> Records:
        for number, cells in rows:
            if len(cells) > len(header):
                raise self.error(number, f"the row has {len(cells)} cells and the header {len(header)}")
            if cells != header:
                yield number, dict(zip_longest(header, cells, fillvalue=""))


def _split(lines: list[str], separator: str, first: int) -> Iterator[tuple[int, Any]]:
    """The rows that are not empty, each a list of cells or an error."""
    by_spaces = enumerate(map(str.split, lines), first)
    for number, cells in by_spaces if separator == _SPACES else split_rows(iter(lines), separator, first):
        if not isinstance(cells, InputError):
            cells = [cell.strip() for cell in cells[: tables.width(cells)]]
        if cells and not isinstance(cells, Notice):
            yield number, cells


def _columns(given: Iterable[str], names: Names) -> dict[str, str]:
    """For each role, the field that has it."""
    spelt = {re.sub(r"[\W_]", "", folded(field[:100])): field for field in given}
    return {
        role: spelt[name]
        for role, choices in names.items()
        for name in choices.split()[::-1]
        if name in spelt
    }


def _query_rows(file: _File) -> Records:
    is_table = file.format in ("csv", "tsv")
    if records := file.under_header(_QUERY, {"id", "text"}, _SEPARATORS):
        return records
    # One word alone is a query, unless the file is named as a table.
    widest_first = sorted(_SEPARATORS, key=lambda s: -len(next(iter(file.top_rows(s).values()), ())))
    for role in ("text", "id") if is_table else ():
        if records := file.under_header(_QUERY, {role}, "".join(widest_first)):
            return records
    for separator in _SEPARATORS if is_table else "\t":
        rows = file.top_rows(separator).values()
        # A comma after several words is part of a query; a tab is not.
        paired = sum(len(cells) > 1 and (separator == "\t" or " " not in cells[0]) for cells in rows)
        if 2 * paired > len(rows) or (paired and is_table and separator == "\t"):
            return _pairs(file, separator)
    return ((number, line.strip()) for number, line in enumerate(file.lines, 1) if not line.isspace())


def _pairs(file: _File, separator: str) -> Records:
    for number, cells in file.rows(separator):
        if len(cells) != 2 or " " in cells[0]:
            expected = f"expected an id, {separator!r} and a query"
            raise file.error(number, f"{expected}; other columns need a header{_HINT}")
        yield number, {"id": cells[0], "text": cells[1]}


def _queries_in(record: Any, columns: Names, alone: bool) -> Iterable[tuple[Any, Any]]:
    """An object that is `alone` in its file may map ids to texts."""
    if not isinstance(record, dict):
        return [(None, record)]
    fields = _columns(record, columns)
    if "text" in fields:
        return [(record[fields["id"]] if "id" in fields else None, record[fields["text"]])]
    if fields or not alone:
        raise InputError(f"no field 'text' or 'query' (found: {listing(record)}){_HINT}")
    return record.items()


def _judgement_rows(file: _File) -> Records:
    separators = _SEPARATORS + _SPACES
    if records := file.under_header(_JUDGEMENT, {"query", "document"}, separators):
        return records

    def fit(separator: str) -> tuple[int, int]:
        rows = file.top_rows(separator).values()
        graded = sum(len(cells) in (3, 4) and _grade(cells[-1]) is not None for cells in rows)
        return graded, sum(len(cells) == 2 for cells in rows)

    return _by_position(file, max(separators, key=fit))


def _by_position(file: _File, separator: str) -> Records:
    width = 0
    for number, cells in file.rows(separator):
        if not width and len(cells) == 3 and not any(map(str.isdigit, "".join(cells))):
            width = 3  # a header in other words
        elif len(cells) != (width := width or len(cells)) or not 2 <= width <= 4:
            wanted = f"{width} cells as above" if len(cells) != width else "a query, a document and a grade"
            raise file.error(number, f"expected {wanted}, not {listing(cells[:6])}")
        else:
            # TREC's second column is unused.
            query, document, grade = (cells[0], *cells[2:]) if width == 4 else (*cells, 1)[:3]
            yield number, {"query": query, "document": document, "grade": grade}


def _judgements_in(record: Any) -> Iterable[tuple[Any, Any, Any]]:
    if not isinstance(record, dict):
        raise InputError(f"expected a JSON object, not {type(record).__name__}")
    if all(isinstance(grades, dict) for grades in record.values()):
        return [(query, id, grade) for query, grades in record.items() for id, grade in grades.items()]
    fields = _columns(record, _JUDGEMENT)
    spare = record.keys() - fields.values()
    if not {"query", "document"} <= fields.keys() or (spare and "grade" not in fields):
        raise InputError(f"expected the fields query_id, doc_id and grade (found: {listing(record)})")
    return [(record[fields["query"]], record[fields["document"]], record.get(fields.get("grade"), 1))]


def _name(what: str, value: Any) -> str:
    return checked_name(what, int(value) if isinstance(value, float) and value.is_integer() else value)


def _grade(value: Any) -> float | None:
    if isinstance(value, str):
        value = typed(value)
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(grade := float(value)):
            return grade
    return None
