from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from tests.ingest import samples
from tests.ingest.samples import document, read

pytestmark = pytest.mark.usefixtures("in_scratch")


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return book


def test_a_table_under_a_title_and_away_from_the_corner():
    rows = [
        [],
        [None, "A title"],
        [],
        [None, "Id", "Text", "day"],
        [None, 7, "a_x000D_b", datetime(2020, 1, 31)],
    ]
    book = workbook(
        Notes=[["Read me first"]], Rows=[*rows, [], [None, 8.0, 42, datetime(2020, 1, 31, 9)], [None, 9]]
    )
    book["Rows"]["B5"].number_format = "000"
    book.properties.title = "Stock"
    book.save("a.xlsx")
    rows, messages = read("a.xlsx")
    assert rows[:2] == [
        ("a\rb", "007", {"day": "2020-01-31"}, None),
        ("42", "8", {"day": "2020-01-31T09:00:00"}, None),
    ]
    assert messages[0].startswith("sheet Rows, row 8: the row has no text")
    assert messages[1] == "sheet Notes: it has no column 'text'"
    assert document("a.xlsx", whole_files=True)[1] == {"title": "Stock"}


def test_strict_binary_and_open_document_workbooks():
    rows = [["id", "text"], ["k", "red 狐"]]
    workbook(S=rows)
    strict = {
        name: part.replace(
            b"schemas.openxmlformats.org/spreadsheetml/2006", b"purl.oclc.org/ooxml/spreadsheetml"
        )
        for name, part in samples.unzipped(Path("a.xlsx").read_bytes()).items()
    }
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    grid = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    ods = samples.open_document("spreadsheet", f'<table:table table:name="S">{grid}</table:table>')
    for name, data in {"b.xlsx": samples.zipped(strict), "b.xls": samples.xls(rows), "b.ods": ods}.items():
        assert read(name, data) == ([("red 狐", "k", None, None)], [])


def test_no_row_is_lost_to_an_id_that_is_an_error_or_another_sheets():
    workbook(
        Jan=[["id", "text"], [1, "a"], ["#N/A", "b"], ["#N/A", "c"]], Feb=[["id", "text"], [1, "d"], [2, "e"]]
    )
    rows, (error, renamed) = read("a.xlsx")
    assert [row[:2] for row in rows] == [("a", "1"), ("b", None), ("c", None), ("d", "Feb!1"), ("e", "2")]
    assert "sheet Jan, row 3" in error and "sheet Feb, row 2" in renamed


def test_a_formula_with_no_saved_value_is_named():
    workbook(S=[["text", "n"], ["a", "=1+1"], ['="b"']])
    rows, messages = read("a.xlsx")
    assert [row[0] for row in rows] == ["a"]
    assert "row 3: the formula in 'A3' has no saved value" in messages[0] and "'S!B2'" in messages[1]
    assert "'S!B2', 'S!A3'" in read("a.xlsx", whole_files=True)[1][0]


def test_a_workbook_without_cells_is_an_error():
    workbook(S=[])
    assert read("a.xlsx") == ([], ["None: the workbook has no cells"])


def test_parquet_values_are_as_written():
    nanoseconds = 1_709_285_400 * 10**9
    columns = {
        "id": [1, 2],
        "Text": ["a", "b"],
        "day": [date(2020, 1, 2), None],
        "n": pyarrow.array([float("nan"), 0.7], "float32"),
        "price": [Decimal("1.50"), Decimal(2)],
        "tags": [["x"], []],
        "map": pyarrow.array(
            [[("k", [0.1])], None], pyarrow.map_(pyarrow.string(), pyarrow.list_(pyarrow.float32()))
        ),
        "part": [None, {"n": 1}],
        "at": pyarrow.array([nanoseconds + 1, nanoseconds], pyarrow.timestamp("ns", "Asia/Tokyo")),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), "a.parquet")
    first, second = read("a.parquet")[0]
    at = "2024-03-01T18:30:00{}+09:00".format
    assert first[2] == {
        "day": "2020-01-02",
        "price": 1.5,
        "tags": ["x"],
        "map": {"k": [0.1]},
        "at": at(".000000001"),
    }
    assert second == ("b", "2", {"n": 0.7, "price": 2, "tags": [], "part": {"n": 1}, "at": at("")}, None)


def test_parquet_keeps_the_columns_that_it_is_partitioned_by():
    table = pyarrow.table({"text": ["a", "b"], "label": ["junk/mail", None], "year": [2020, 2021]})
    pyarrow.parquet.write_to_dataset(table, "set", ["label", "year"])
    rows = sorted(row for path in Path("set").rglob("*.parquet") for row in read(str(path))[0])
    assert rows == [("a", None, {"year": 2020}, "junk/mail"), ("b", None, {"year": 2021}, None)]
