import gzip

import pytest

from streamidx import InputError
from streamidx.ingest.judgements import read_judgements, read_queries, read_standing_queries

QUERIES = {"1": "red fox, quick", "2": "北京"}
GRADES = {"1": {"007": 2, "d,2": 0}, "2": {"007": 1}}


@pytest.fixture(params=["plain", "from Windows", "gzip"])
def saved(request, tmp_path):
    def save(name, text):
        if request.param == "from Windows":
            text = "\ufeff" + text.replace("\n", "\r\n")
        path = tmp_path / (name + ".gz" * (request.param == "gzip"))
        path.write_bytes(gzip.compress(text.encode()) if request.param == "gzip" else text.encode())
        return str(path)

    return save


def test_queries_as_people_have_them(saved):
    for name, text in [
        ("q.jsonl", '{"id": 1, "text": "red fox, quick"}\n\n{"id": "2", "text": "北京"}'),
        ("beir", '{"_id": "1", "text": "red fox, quick", "metadata": {}}\n{"_id": "2", "text": "北京"}\n'),
        ("q.json", '[{"QID": 1, "Query": "red fox, quick"},\n {"QID": 2, "Query": "北京"}]'),
        ("q.json", '{\n "1": "red fox, quick",\n "2": "北京"\n}'),
        ("q.json", '["red fox, quick", "北京"]'),
        ("q.tsv", "1\tred fox, quick\n2\t北京\n"),
        ("q.txt", "1\tred fox, quick\n\n2\t北京\n"),
        ("q.tsv", "Query ID\tnote\tQuestion\n1\t\tred fox, quick\n2\tx\t北京\n"),
        ("q.csv", 'text,id\n"red fox, quick",1\n,\n北京,2\n'),
        ("q.csv", "Our queries;\n;\nid;text\n1;red fox, quick\n2;北京\n"),
        ("q.csv", '1,"red fox, quick"\n2,北京\n'),
        ("q.csv", 'query\n"red fox, quick"\n北京\n'),
        ("q.txt", "red fox, quick\n\n北京\n"),
    ]:
        assert read_queries(saved(name, text)) == QUERIES, text


def test_a_quote_or_a_columns_name_can_be_a_query(saved):
    assert read_queries(saved("q.tsv", 'a\t"red" fox\nb\t"open\nc\towl\n')) == {
        "a": '"red" fox', "b": '"open', "c": "owl",
    }  # fmt: skip
    assert read_queries(saved("q.txt", "query\ntext\n")) == {"1": "query", "2": "text"}


def test_judgements_as_people_have_them(saved):
    for name, text in [
        ("qrels.tsv", "1\t007\t2\n1\td,2\t0\n\n2\t007\t1\n2\t007\t1\n"),
        ("qrels.tsv", "query-id\tcorpus-id\tscore\n1\t007\t2\n1\td,2\t0\n2\t007\t1\n"),
        ("qrels.tsv", "Frage\tDokument\tNote\n1\t007\t2\n1\td,2\t0\n2\t007\t1\n"),
        ("qrels.txt", "1 0 007 2\n1  0  d,2  0\n2 Q0 007 1\n"),
        ("qrels", "1\t0\t007\t2\n1\t0\td,2\t0\n2 0\t007 1\n"),
        ("qrels.csv", 'Judgements\n\nRelevance,Doc ID,Query ID\n2,007,1\n0,"d,2",1\n1.0,007,2\n'),
        ("qrels.csv", "1;007;2,0\n1;d,2;0,0\n2;007;1,0\n"),
        ("qrels.json", '{"1": {"007": 2, "d,2": 0}, "2": {"007": 1}}'),
        ("qrels.jsonl", "".join(
            f'{{"query_id": {query}, "doc_id": "{id}", "relevance": {grade}}}\n'
            for query, grades in GRADES.items() for id, grade in grades.items()
        )),
    ]:  # fmt: skip
        assert read_judgements(saved(name, text)) == GRADES, text


def test_pairs_without_grades_are_relevant(saved):
    for text in ("1\ta\n1\tb\n", "qid,docid\n1,a\n1,b\n"):
        assert read_judgements(saved("qrels.txt", text)) == {"1": {"a": 1, "b": 1}}


@pytest.mark.parametrize(
    ("read", "name", "text", "message"),
    [
        (read_queries, "q.tsv", "1\ta\n\n1\tb\n", "line 3: an earlier query"),
        (read_queries, "q.tsv", "1\ta\n2\tb\n3 c\n", "line 3: expected an id"),
        (read_queries, "q.csv", "id,text\n1,a,b\n", "line 2: the row has 3 cells"),
        (read_queries, "q.jsonl", '{"id": 1, "body": "a"}', "line 1: no field 'text'"),
        (read_queries, "q.jsonl", '{"body": "a"}\n{"body": "b"}', "line 1: no field 'text'"),
        (read_queries, "q.jsonl", '{"text": "a"}\n{"text": ', "line 2: not valid JSON"),
        (read_queries, "q.jsonl", '{"text": null}', "line 1: a query must be a string"),
        (read_queries, "q.tsv", "red fox\t1\n", "line 1: expected an id"),
        (read_queries, "q.csv", "id\nq1\nq2\n", "line 2: no field 'text'"),
        (read_queries, "q.txt", "\n", "has no queries"),
        (read_judgements, "j.csv", "qid,docid,grade\n", "has no judgements"),
        (read_queries, "q.xlsx", "", "one text file"),
        (read_judgements, "j.tsv", "1\ta\t1\n1\ta\t2\n", "line 2: document 'a' has another grade"),
        (read_judgements, "j.tsv", "1\ta\t1\n1\tb\tnan\n", "line 2: the grade 'nan'"),
        (read_judgements, "j.tsv", "1\ta\t1\n1\tb\t1\n1\tc\n", "line 3: expected 3 cells"),
        (read_judgements, "j.csv", "qid,docid,grade\n1,a,\n", "line 2: the grade ''"),
        (read_judgements, "j.csv", "qid,docid,stars\n1,a,0\n", "found: 'qid', 'docid', 'stars'"),
        (
            read_judgements,
            "run.txt",
            "1 Q0 a 1 0.5 run\n",
            "line 1: expected a query, a document and a grade",
        ),
    ],
)
def test_a_bad_file_is_refused_at_its_line(tmp_path, read, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read(str(tmp_path / name))


def test_another_encoding_must_be_named(tmp_path):
    (tmp_path / "q.txt").write_text("北京\n", encoding="gbk")
    with pytest.raises(InputError, match="--encoding"):
        read_queries(str(tmp_path / "q.txt"))
    assert read_queries(str(tmp_path / "q.txt"), "gbk") == {"1": "北京"}


def test_standing_queries(tmp_path):
    def read(name, text):
        (tmp_path / name).write_text(text)
        return read_standing_queries(str(tmp_path / name), "utf-8", str(tmp_path / "index.db"))

    assert read("a.csv", "name,query\n,oil\nall,*\n") == {"1": "oil", "all": "*"}
    assert read("a.jsonl", '[\n {"name": " crude ", "query": "oil"}\n]') == {"crude": "oil"}
    with pytest.raises(InputError, match="named 'later' is empty"):
        read("b.csv", "name,query\ncrude,oil\nlater\n")
