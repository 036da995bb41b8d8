import csv
import gzip
import io
import json
import math
import random
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from streamidx import InputError
from streamidx.ingest.batches import SourceBatch
from streamidx.ingest.databases import public_url
from streamidx.ingest.folders import Home
from streamidx.ingest.loading import batches_of
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import csv_records, decoding, json_records
from streamidx.ingest.readers.cells import typed
from streamidx.ingest.readers.fields import Columns, Fields, one_by_one
from streamidx.ingest.reading import Input, find_inputs, read_documents, read_rows

CLEAN = [("007", "café, hot", {"year": 2020}, "drink"), ("8", 'say "hi"', {"year": 2019}, None)]
CSV = 'id,text,year,label\n007,"café, hot",2020,drink\n8,"say ""hi""",2019,\n'
RECORDS = [{"id": id, "text": text, **metadata, "label": label} for id, text, metadata, label in CLEAN]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)

pytestmark = pytest.mark.usefixtures("in_scratch")


def saved(name, content):
    if content is not None:
        with open(name, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
    return name


def read(name, content=None, **options):
    found = read_documents([saved(name, content)], ReadOptions(**options))
    return [(document.id, document.text, document.metadata, document.label) for document in found]


def outcomes(name, content, query=None, **options):
    """By place, each row's text or its error."""
    (input,) = find_inputs([saved(name, content)], Home(), print, query)
    rows = one_by_one(read_rows(input, ReadOptions(**options)))
    return {place: row if isinstance(row, InputError) else row[0] for place, row in rows}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("A.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.csv", CSV.replace("\n", "\r")),
        ("a.csv", CSV.replace(",", ";").replace("café;", "café,")),
        ("a.csv", CSV.replace(",", "\t").replace("café\t", "café,")),
        ("a.csv", CSV.replace("id,text,year,label", " ID , Text ,year, LABEL")),
        ("a.csv", "Sales, all of them\n\n" + CSV.replace("\n", "\n,,,\n\n")),
        ("a.csv", "sep=,\n" + CSV.replace("\n", ",,\n")),
        ("a.csv", CSV.replace("\n8", "\nid,text,year,label\n8").replace("drink", " drink ")),
        ("a.tsv", 'id\ttext\tyear\tlabel\n007\tcafé, hot\t2020\tdrink\n8\tsay "hi"\t2019\n'),
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)),
        ("a.jsonl", JSONL),
        ("a.ndjson", "\ufeff" + JSONL.replace("\n", "\r\n\r\n\ufeff")),
        ("a.jsonl", JSONL.replace('"text"', '"TEXT"').replace('"8"', "8.0").rstrip()),
        ("a.jsonl.gz", gzip.compress(JSONL.encode(), mtime=0)),
        ("a.jsonl", json.dumps(RECORDS)),
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.json", JSONL),
        ("a.json", "\n".join(json.dumps(record, indent=1) for record in RECORDS)),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_a_table_reads_the_same_however_it_was_saved(name, content):
    assert read(name, content) == CLEAN


def test_cells_equal_those_written_by_the_csv_module():
    rng = random.Random(1)
    for separator in ",;\t|":
        texts = ["x" + "".join(rng.choices('a "\n\r,;\t|é\u2028', k=rng.randrange(12))) for _ in range(200)]
        texts.append("long " * 100_000)
        table = io.StringIO()
        csv.writer(table, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
        assert [row[1] for row in read("a.csv", table.getvalue())] == texts


def test_a_large_json_file_is_streamed_to_the_same_records(monkeypatch):
    records = [{"text": 'é\\"\n' * n, "deep": {"n": [n, -1.5e-7, True, None]}} for n in range(40)]
    monkeypatch.setattr(json_records, "STREAMED_FROM", 50)
    monkeypatch.setattr(decoding, "BLOCK", 7)
    for content in (json.dumps(records, indent=1), "".join(json.dumps(r, indent=1) for r in records)):
        assert [{"text": text, **metadata} for _, text, metadata, _ in read("a.json", content)] == records
    assert read("a.json", json.dumps([{"text": "x" * 50, "n": 10**30}]))[0][2] == {"n": str(10**30)}


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_nan_from_python_is_left_out(name):
    record = {"text": "NaN", "a": math.nan, "b": [1, math.inf], "c": {"d": -math.inf, "e": 1}}
    content = json.dumps(record if name == "a.jsonl" else [record])
    assert read(name, content) == [(None, "NaN", {"b": [1, None], "c": {"e": 1}}, None)]


def test_whole_numbers_from_a_data_frame_are_the_same_ids_and_labels():
    assert read("a.csv", "id,text,label\n1.0,a,0.0\n,b,\n") == [("1", "a", {}, "0"), (None, "b", {}, None)]
    assert [row[0] for row in read("a.csv", "id,text\n1.0,a\n1.1,b\n")] == ["1.0", "1.1"]


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [("a.csv", "id,text\n1,a\n1,b\n", 3), ("a.jsonl", '{"id":1,"text":"a"}\n{"id":1,"text":"b"}', 2)],
)
def test_a_row_that_replaces_another_is_named(name, content, place):
    with pytest.warns(UserWarning, match=f"line {place}: an earlier row has the id '1'"):
        read(name, content)


@pytest.mark.parametrize(
    ("cell", "separator", "value"),
    [
        *[
            (cell, ",", cell)
            for cell in ("007", "+4420", "12e5", "1234567890123456", "NaN", "10.100.200.123")
        ],
        ("-3", ",", -3),
        ("−3", ",", -3),
        ("(1,234.50)", ",", -1234.5),
        ("19,99-", ";", -19.99),
        ("2020-", ",", "2020-"),
        ("1.5E+03", ",", 1500.0),
        ("1,234.25", ",", 1234.25),
        ("1,234", ",", 1234),
        ("1.234", ",", 1.234),
        ("1,5", ";", 1.5),
        ("0,125", ";", 0.125),
        ("1.234,25", ";", 1234.25),
        ("1.234", ";", "1.234"),
        ("1,234", "\t", "1,234"),
        ("２０２０", ",", 2020),
        ("TRUE", ",", True),
        (" ", ",", None),
    ],
)
def test_only_plain_numbers_become_numbers(cell, separator, value):
    assert (typed(cell, separator), type(typed(cell, separator))) == (value, type(value))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a\t0,5\nb\t12.000", "line 3: 12.000 may be thousands"),
        ("a\t5\nb\t(12)", r"line 3: \(12\) may be a negative"),
        ("a\t5\n\t5", "line 3: the row has no text"),
    ],
)
def test_a_doubtful_cell_is_named(rows, message):
    with pytest.warns(UserWarning, match=message):
        assert len(read("a.tsv", "text\tn\n" + rows)) == 2


def test_a_missing_column_lists_those_found_and_data_never_passes_for_a_header():
    with pytest.raises(InputError, match=r"a.csv: no column 'text' \(found: 'kind', 'body'\).*--text"):
        read("a.csv", "kind;body\ntext;hello\nimage;cat\n")
    with pytest.raises(InputError, match=r"no column 'key'.*--id"):
        read("a.csv", CSV, id="key")
    with pytest.raises(InputError, match="more than one column"):
        read("a.csv", "text,text\na,b\n")
    with pytest.raises(InputError, match="no record has the field 'kind'"):
        read("a.jsonl", JSONL, label="kind")


def test_named_fields():
    found = read(
        "a.csv", "Key,Subject,Body,id\nk,Hi,there,5\n", text=("subject", "body"), id="key", id_prefix="m-"
    )
    assert found == [("m-k", "Hi\n\nthere", {"id": 5}, None)]


def test_labels_are_trimmed_and_composed():
    lines = [json.dumps({"text": "x", "label": label}) for label in (" cafe\u0301\xa0", 1, 1.0, True, "")]
    assert [row[3] for row in read("a.jsonl", "\n".join(lines))] == ["café", "1", "1", "true", None]


def test_bad_rows_spoil_only_themselves():
    found = outcomes("a.csv", 'id,text\n1,"two\nlines"\n2,a,b\n3,"x"y\n4,fine\n5,"open\n6,gone\n')
    assert (found[2], found[6]) == ("two\nlines", "fine")
    assert "3 cells" in str(found[4]) and "not closed" in str(found[5]) and "up to line 8" in str(found[7])

    lines = [b'{"text": "a\xe2\x80\xa8b"}', b"{", b"[1]", b'{"text": "\xff"}', b'{"text": "\\ud800"}']
    found = outcomes("a.jsonl", b"\n".join([*lines, b"[" * 100_000, b'"ok"']))
    assert [place for place, row in found.items() if isinstance(row, InputError)] == [2, 3, 4, 5, 6]
    assert (found[1], found[7]) == ("a\u2028b", "ok")


def test_lines_taken_in_runs_give_what_they_give_one_by_one():
    rng, in_columns = random.Random(2), 0
    values = ["a", " b ", "", 0, 2.0, 2.5, True, None, [1], {"k": 1}]
    for _ in range(400):
        names = ["text", *rng.sample(["ID", "label", "metadata", "added", "year"], rng.randrange(6))]
        lines = [json.dumps({name: rng.choice([*values, *"xyz" * 3]) for name in names}) for _ in range(6)]
        options = ReadOptions(id_prefix=rng.choice(["", "p"]), id=rng.choice([None, None, "text"]))
        options, results = replace(options, default_label=rng.choice([None, "folder"])), []
        for parse in (json_records.json_runs, json_records.json_lines):
            rows, batch = list(Fields(options).rows(parse(lines, 5, options))), SourceBatch("")
            in_columns += isinstance(rows[0][1], Columns)
            batch.fill(iter(rows))
            results.append((vars(batch.documents), batch.places, batch.bad))
        assert results[0] == results[1]
    assert in_columns > 200


def test_a_fault_that_fills_a_batch_prunes_nothing():
    rows = [(1, ("fine", "a", None, None)), (2, InputError("a bad row")), (None, InputError("cut short"))]
    *_, last = batches_of(Input("a.csv", "a.csv"), iter(rows), None, seen_before=True, most=2)
    assert last.failed and last.present is None


def test_a_quote_in_unquoted_tsv_swallows_no_rows():
    found = outcomes("a.tsv", 'id\ttext\n1\t"so he said\n2\tplain\n3\t"a" b\n4\tlast\n')
    assert found == {2: '"so he said', 3: "plain", 4: '"a" b', 5: "last"}
    with pytest.warns(UserWarning, match="line 2: a quote"):
        found = read("a.tsv", 'id\ttext\n1\t"Wait\n2\tplain\n3\t20"\n4\t"two\nlines"\n')
    assert [row[1] for row in found] == ['"Wait', "plain", '20"', "two\nlines"]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "txt", "html"])
def test_another_encoding_is_named_and_never_garbled(encoding, suffix):
    texts = ["café", "été", "naïve"] if encoding == "cp1252" else ["北京", "天安门"]
    lines = [json.dumps({"text": text}, ensure_ascii=False) for text in texts]
    content = {"csv": "\n".join(["text", *texts]), "jsonl": "\n".join(lines), "json": f"[{','.join(lines)}]"}
    raw = content.get(suffix, " ".join(texts)).encode(encoding)
    assert all("--encoding" in str(row) for row in outcomes(f"a.{suffix}", raw).values())
    assert " ".join(outcomes(f"a.{suffix}", raw, encoding=encoding).values()) == " ".join(texts)
    for marked in ("utf-8", "utf-16-le", "utf-16-be"):
        raw = ("\ufeff" + content.get(suffix, " ".join(texts))).encode(marked)
        assert " ".join(outcomes(f"a.{suffix}", raw, encoding=encoding).values()) == " ".join(texts)


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "txt", "html", "eml"])
def test_a_gzip_that_expands_into_one_endless_line_is_refused(suffix, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_RECORD", 1 << 20)
    monkeypatch.setattr(json_records, "STREAMED_FROM", 1 << 19)
    start = {"json": b'["', "csv": b"text\n"}.get(suffix, b"")
    endless = gzip.compress(start) + gzip.compress(b"a" * (1 << 22)) * 2500
    assert "limit of 64 MB" in str(outcomes(f"a.{suffix}.gz", endless)[None])


def test_a_quote_left_open_before_endless_lines_is_refused(monkeypatch):
    monkeypatch.setattr(csv_records, "_MOST_LINES", 100)
    with pytest.raises(InputError, match=r"row at line 3 .* quote left open"):
        read("a.csv", 'text\nfine\n"' + "a\n" * 200)


def test_damaged_files_are_named():
    for name in ("a.xlsx", "a.parquet", "a.pdf", "a.docx"):
        assert str(outcomes(name, "this is something else")[None]).startswith("the file is damaged")
    with pytest.raises(InputError, match=r"a\.pdf: the file is damaged"):
        read("a.pdf")
    with pytest.raises(InputError, match="damaged"):
        read("a.jsonl.gz", gzip.compress(JSONL.encode())[:-12])
    with pytest.raises(InputError, match="ends too soon"):
        read("a.json", json.dumps(RECORDS)[:-1])


def test_a_missing_library_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    assert 'pip install ".[pdf]"' in str(outcomes("a.pdf", "%PDF")[None])


def test_a_fault_of_ours_is_not_blamed_on_the_file(monkeypatch):
    monkeypatch.setattr(csv_records, "CellReader", None)
    message = str(outcomes("a.csv", CSV)[None])
    assert "a fault in streamidx" in message and "damaged" not in message


def test_a_query(tmp_path):
    with closing(sqlite3.connect("app.db")) as connection:
        connection.executescript("CREATE TABLE t (id, body); INSERT INTO t VALUES (1, '50% :off'), (2, 'no')")
    query = "SELECT id, body AS text FROM t WHERE body LIKE '%:off'"
    assert outcomes("sqlite:///app.db", None, query) == {"row 1": "50% :off"}
    assert "no such table" in str(outcomes("sqlite:///app.db", None, "SELECT * FROM u")[None])
    assert "unable to open" in str(outcomes("sqlite:///typo.db", None, query)[None])
    assert not (tmp_path / "typo.db").exists()


def test_a_url_is_shown_without_its_password():
    assert public_url("postgresql+psycopg://me:secret@db:5/app?password=secret") == "postgresql://db:5/app"
    for url in (
        "postgresql://me:sec@ret@db/app",
        "postgresql://me:sec@ret/x@db/app",
        "postgresql://me:secret/x",
    ):
        with pytest.raises(InputError) as caught:
            public_url(url)
        assert "ret" not in str(caught.value)
