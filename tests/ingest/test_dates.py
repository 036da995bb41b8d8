import json
import random
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import pytest

from streamidx import Index, InputError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.fields import Notice, one_by_one
from streamidx.ingest.reading import read_documents
from streamidx.ingest.sources.lines import stream_rows
from tests.cli.running import run

pytestmark = [pytest.mark.filterwarnings("error::UserWarning"), pytest.mark.usefixtures("in_scratch")]


def table(values, name="seen", suffix="csv"):
    path, records = Path(f"a.{suffix}"), [{"text": "x", name: value} for value in values]
    if suffix == "csv":
        path.write_text(f"text,{name}\n" + "".join(f'x,"{value}"\n' for value in values), "utf-8")
    elif suffix == "jsonl":
        path.write_text("\n".join(map(json.dumps, records)))
    elif suffix == "json":
        path.write_text(json.dumps(records))
    elif suffix == "parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    else:
        import openpyxl

        book = openpyxl.Workbook()
        for row in [("text", name), *(("x", value) for value in values)]:
            book.active.append(row)
        book.save(path)
    return path


def column(values, name="seen", suffix="csv", **options):
    documents = read_documents([table(values, name, suffix)], ReadOptions(**options))
    return [document.metadata.get(name) for document in documents]


@pytest.mark.parametrize(
    "pattern",
    [
        *["%d %b %Y", "%Y/%m/%d", "%d.%m.%Y", "%m.%d.%Y", "%d/%m/%Y", "%m/%d/%y", "%d-%m-%Y", "%Y.%m.%d"],
        *["%B %d, %Y", "%A, %B %d, %Y", "%d-%b-%y", "%d%b%Y", "%Y年%m月%d日", "%Y-%b-%d"],
        *["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%a %b %d %H:%M:%S %Y", "%Y/%m/%d %H:%M:%S"],
        *["%a, %d %b %Y %H:%M:%S %z", "%d/%b/%Y:%H:%M:%S %z", "%a %b %d %H:%M:%S %z %Y"],
        *["%Y-%m-%d %H:%M:%S %z", "%b %d, %Y at %I:%M:%S%p %Z"],
    ],
)
def test_what_strftime_writes_is_read_back(pattern):
    rng = random.Random(pattern)
    zone = timezone(timedelta(minutes=-210)) if "%z" in pattern.lower() else None
    moments = [datetime(1990, 1, 1, tzinfo=zone) + timedelta(0, rng.randrange(10**9)) for _ in range(60)]
    expected = [(moment if "%M" in pattern else moment.date()).isoformat() for moment in moments]
    assert column([moment.strftime(pattern) for moment in moments]) == expected


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "parquet", "xlsx"])
def test_every_table_format_and_mixed_spellings(suffix):
    spelt = ["n/a", "2024-03-01", "1st March 2024", "01.03.2024", "1. März 2024", "1 de marzo de 2024"]
    assert column(spelt, suffix=suffix) == ["n/a", *["2024-03-01"] * 5]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_date_far_down_settles_the_order(suffix):
    assert set(column(["01/03/2024"] * 12_000 + ["01/13/2024"], suffix=suffix)) == {
        "2024-01-03",
        "2024-01-13",
    }


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("version", ["2024.03.01", "2024.04.12"]),
        ("appVersion", ["10.11.2019"]),
        ("sort_code", ["12-03-45", "20-11-19"]),
        ("title", ["1 March 2024"]),
        ("firmware", ["1.2.2024", "1.2.3", "2.0.1"]),
        ("share", ["1/2", "3/4", "10/12", "1/2/3"]),
        ("phone", ["01-02-3456", "555-12-2024"]),
        ("note", ["due 1 Mar 2024", "Mar 2024", "10.0.0.1", "1 box 2024"]),
        ("date", ["2024-03-01 10:00:00", "2024-03-01T10:00:00Z"]),
    ],
)
def test_nothing_else_is_rewritten(name, values):
    assert column(values, name, "jsonl") == values


@pytest.mark.parametrize(
    ("values", "stored", "message"),
    [
        (["05/05/2024", "01/03/2024"], ["2024-05-05", "01/03/2024"], "line 3: '01/03/2024'"),
        (
            ["13/1/2024", "1/13/2024", "1/2/2024"],
            ["2024-01-13", "2024-01-13", "1/2/2024"],
            "line 4.*both ways",
        ),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"], "line 2: '1.2.10'"),
        (["1 Mar 2024", "2 Mar 2024", "31 Feb 2024"], ["2024-03-01", "2024-03-02", "31 Feb 2024"], "line 4"),
    ],
)
def test_a_doubtful_date_stays_as_typed_and_is_named(values, stored, message):
    with pytest.warns(UserWarning, match=f"a.csv, {message}.*--date-format"):
        assert column(values) == stored


def test_date_format():
    assert column(["01/03/2024", "2/3/24 9:05"], date_format="%m/%d/%Y") == [
        "2024-01-03",
        "2024-02-03T09:05:00",
    ]
    assert column(["20240301"], date_format="%Y%m%d") == ["2024-03-01"]
    assert column(["202411"], date_format="%Y%m%d") == [202411]
    serial = (date(2024, 3, 1) - date(1899, 12, 30)).days
    with pytest.warns(UserWarning, match="--date-format excel"):
        assert column([serial], "date") == [serial]
    assert column([serial, serial + 0.5], "date", date_format="excel") == [
        "2024-03-01",
        "2024-03-01T12:00:00",
    ]
    assert column([serial], "salary", date_format="excel") == [serial]
    with pytest.raises(InputError, match="such as %d/%m/%Y"):
        ReadOptions(date_format="DD/MM/YYYY")


def test_add_names_the_doubt_and_the_option_mends_the_rows():
    table(["01/03/2024"])
    assert "a.csv, line 2: '01/03/2024' in 'seen'" in run("add", "x.db", "a.csv").stderr
    run("add", "x.db", "a.csv", "--date-format", "%d/%m/%Y", "--prune")
    with Index("x.db") as index:
        assert [document.metadata for document in index.documents()] == [{"seen": "2024-03-01"}]


def test_nested_dates_are_rewritten_but_not_an_export_or_the_text():
    day = "1 Mar 2024"
    records = [
        {"text": day, "id": day, "user": {"born": day}},
        {"text": "", "added": 1, "metadata": {"on": day}},
    ]
    Path("a.json").write_text(json.dumps(records))
    first, second = read_documents(["a.json"])
    assert (first.text, first.id, first.metadata) == (day, day, {"user": {"born": "2024-03-01"}})
    assert second.metadata == {"on": day}


def test_a_stream_remembers_the_order_and_doubts_once():
    learnt, seen = None, []
    for number, day in enumerate(["01/03/2024", "02/03/2024", "13/03/2024", "01/04/2024"], 1):
        rows, learnt = stream_rows([json.dumps({"text": "x", "on": day})], number, "a", learnt, ReadOptions())
        seen += [place if isinstance(row, Notice) else row[2]["on"] for place, row in one_by_one(rows)]
    assert seen == ["01/03/2024", 1, "02/03/2024", "2024-03-13", "2024-04-01"]
