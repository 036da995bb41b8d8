"""Excel and OpenDocument workbooks, by calamine."""

import io
import re
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from itertools import chain, islice
from typing import IO, Any

from streamidx.errors import InputError, LimitError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding, office_margins, tables
from streamidx.ingest.readers.cells import CellReader
from streamidx.ingest.readers.content import Content, damaged, needs_password
from streamidx.ingest.readers.fields import Notice, Records, Skipped, layout_of, listing

# A formula with no value after it. One whose value is the empty string has the type "str".
_UNSAVED_FORMULA = re.compile(rb'<f(?<!t="str"><f)\b[^<>]*+(?:(?<=/)>|>[^<]*+</f>)(?:<v ?/>|<v></v>)?</c>')
_ZERO_PADDED = re.compile(rb'formatCode="00+"')
_RECALCULATE = "no saved value: open the file in a spreadsheet program and save it"


class _Workbook:
    """`unsaved` has, by sheet and row, the cells with a formula that was never worked out."""

    def __init__(self, file: IO[bytes]) -> None:
        import python_calamine

        data = decoding.whole_file(file)
        self.unsaved: dict[tuple[str, int], list[str]] = {}
        self._padded: dict[tuple[str, int], dict[int, str]] = {}
        package = office_margins.open_package(data) if data.startswith(office_margins.ZIP) else None
        try:
            self.book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        except python_calamine.PasswordError:
            raise needs_password() from None
        except python_calamine.CalamineError as error:
            if data.startswith(office_margins.COMPOUND_FILE):
                office_margins.separate(data)  # It tells an encrypted file from a damaged one.
            raise damaged(error) from None
        if package and any(_needs_a_closer_look(name, package) for name in package.namelist()):
            self._look_closer(data)

    def _look_closer(self, data: bytes) -> None:
        """calamine gives neither formulas nor number formats. openpyxl does, and is ten times slower."""
        import openpyxl

        # It warns of styles and extensions that it would not write back.
        warnings.filterwarnings("ignore", module="openpyxl")
        saved, written = (
            openpyxl.load_workbook(io.BytesIO(data), True, data_only=flag) for flag in (True, False)
        )
        for sheet, formulas in zip(saved.worksheets, written.worksheets, strict=True):
            # Some programs state a sheet's size wrongly, which would cut its rows off.
            sheet.reset_dimensions()
            formulas.reset_dimensions()
            for cell, source in zip(chain.from_iterable(sheet), chain.from_iterable(formulas), strict=True):
                if source.data_type == "f" and cell.value is None and cell.data_type != "str":
                    self.unsaved.setdefault((sheet.title, source.row), []).append(source.coordinate)
                elif type(cell.value) is int and re.fullmatch("00+", cell.number_format):
                    shown = str(cell.value).zfill(len(cell.number_format))
                    self._padded.setdefault((sheet.title, cell.row), {})[cell.column - 1] = shown

    def rows(self, title: str) -> Iterator[list[Any]]:
        """From row 1 and column A, with None for an empty cell."""
        import python_calamine

        try:
            sheet = self.book.get_sheet_by_name(title, load_merged_cells=False)
        except python_calamine.CalamineError as error:
            if "limit exceeded" in str(error):
                raise LimitError(
                    f"sheet {title} spans too many cells; is one filled far from the rest?"
                ) from None
            raise damaged(error) from None
        if sheet.start is None:
            return
        margin, number = [None] * sheet.start[1], 0
        for number, cells in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
            row = margin + [_shown(cell) for cell in cells]
            for column, shown in self._padded.get((title, number), {}).items():
                row[column] = shown
            yield row
        # calamine does not count the last rows if they have nothing but such formulas.
        last = max((row for name, row in self.unsaved if name == title), default=0)
        yield from [[]] * (last - number)


def _needs_a_closer_look(name: str, package: Any) -> bool:
    if name.startswith("xl/worksheets/") and name.endswith(".xml"):
        return _UNSAVED_FORMULA.search(package.read(name)) is not None
    return name == "xl/styles.xml" and _ZERO_PADDED.search(package.read(name)) is not None


def _shown(cell: Any) -> Any:
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 1e18 else cell
    if type(cell) is datetime:
        # A workbook has no type for a day.
        return cell.date() if cell.time() == time() else cell
    return getattr(cell, "value", cell)  # An error's is its name, such as #N/A.


def read_workbook(file: IO[bytes], options: ReadOptions) -> Records:
    """Every sheet that has the text column."""
    workbook = _Workbook(file)
    headless: dict[str, tables.Cells] = {}
    earlier_ids: set[str] = set()
    found = False
    for title in workbook.book.sheet_names:
        rows = workbook.rows(title)
        top = list(islice(rows, tables.TOP_ROWS))
        if (start := tables.find_header(top, options)) is not None:
            found = True
            table = tables.Table(top[start], options, reader := CellReader("", top))
            numbered = enumerate(chain(top[start + 1 :], rows), start + 2)
            for number, record in reader.reporting(
                _sheet_records(workbook, title, table, numbered, earlier_ids)
            ):
                yield f"sheet {title}, row {number}", record
        elif tables.width(header := tables.likely_header(top)) or any(map(tables.width, rows)):
            headless[title] = header
    if not found:
        if not headless:
            raise InputError("the workbook has no cells")
        names = [str(cell) for header in headless.values() for cell in header if cell is not None]
        layout_of(names, options, table=True)
        raise InputError("cannot tell the header from the rows above it: remove those")
    for title in headless:
        yield f"sheet {title}", Skipped(f"it has no column {options.text[0]!r}")
    yield from ((None, Notice(notice)) for notice in _unsaved_notices(workbook))


def _sheet_records(
    workbook: _Workbook,
    title: str,
    table: tables.Table,
    rows: Iterator[tuple[int, Any]],
    earlier_ids: set[str],
) -> Iterator[tuple[int, Any]]:
    own_ids, renamed = set(), False

    def worked_out() -> Iterator[tuple[int, Any]]:
        for number, cells in rows:
            if (title, number) in workbook.unsaved and not table.has_text(cells):
                formulas = listing(workbook.unsaved.pop((title, number)))
                cells = InputError(f"the formula in {formulas} has {_RECALCULATE}")
            yield number, cells

    for number, record in table.records(worked_out()):
        if isinstance(record, dict) and table.id and (id := record[table.id]):
            own_ids.add(id)
            # Sheets often count from 1 each.
            if id in earlier_ids:
                record[table.id] = f"{title}!{id}"
                if not renamed:
                    yield (
                        number,
                        Notice(f"an earlier sheet has the id {id!r}, so such rows get ids like {title}!{id}"),
                    )
                renamed = True
        yield number, record
    earlier_ids |= own_ids


def _unsaved_notices(workbook: _Workbook) -> list[str]:
    cells = [f"{title}!{cell}" for (title, _), cells in workbook.unsaved.items() for cell in cells]
    return [f"the formula in {listing(cells)} has {_RECALCULATE}"] if cells else []


def read_whole_workbook(file: IO[bytes], options: ReadOptions) -> Content:
    workbook = _Workbook(file)
    properties = workbook.book.workbook_properties
    content = Content(title=properties.title)
    for title in workbook.book.sheet_names:
        lines = filter(None, map(tables.as_line, workbook.rows(title)))
        for number, line in enumerate(lines):
            content.add(line, "\n", heading=None if number else title)
    if not content.text:
        raise InputError(next(iter(_unsaved_notices(workbook)), "the workbook has no cells"))
    content.notices += _unsaved_notices(workbook)
    return content
