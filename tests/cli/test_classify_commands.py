import csv
import json
from pathlib import Path

import pytest

from streamidx import Index, Weighting
from streamidx.records import METHODS
from tests.cli.running import error, printed, run

MAIL = """\
id,text,label
1,win a free prize now,spam
2,"free prize waiting, claim now", spam
3,lunch at noon today,ham
4,are you free for lunch,ham
5,see you at noon,ham
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("mail.csv", MAIL)
    run("add", "mail.db", "mail.csv")


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")


@pytest.mark.parametrize("method", METHODS)
def test_one_text_gets_what_python_gets(method):
    with Index("mail.db") as index:
        result = index.classify("claim a prize at noon", method=method, weighting=Weighting(tf="log"))
    flags = ("--method", method, "--tf", "log", "--terms", 2)
    assert printed("classify", "mail.db", "-", *flags, input="claim a prize at noon") == {
        "label": result.label,
        "scores": result.scores,
        "terms": [list(pair) for pair in result.terms[:2]],
        "guessed": False,
    }


def test_a_person_sees_the_label_first_and_is_told_of_a_guess():
    result = run("classify", "mail.db", "a prize")
    assert result.stdout.startswith("spam\n") and "\nprize " in result.stdout and not result.stderr
    assert "guess" in run("classify", "mail.db", "").stderr


def test_a_whole_file_to_a_file_keeps_its_columns():
    write("new.csv", "Body,Score,label\n=claim the prize,7,\nlunch?,8,ham\n???,9,\n")
    write("more.jsonl", '{"body": "see you", "id": 1, "late": true}\n')
    flags = ("--file", "new.csv", "--file", "more.jsonl", "--text", "body")
    result = run("classify", "mail.db", *flags, "-o", "out.CSV", "--terms", 1)
    assert not result.stdout and "4 documents in out.CSV; 1 guessed" in result.stderr
    header, *rows = csv.reader(Path("out.CSV").read_text().splitlines())
    assert header == ["id", "label", "score", "guessed", "terms", "given", "text", "metadata.Score", "late"]
    assert [row[:2] + row[3:] for row in rows] == [
        ["", "spam", "false", "prize", "", "'=claim the prize", "7", ""],
        ["", "ham", "false", "lunch", "ham", "lunch?", "8", ""],
        ["", "ham", "true", "", "", "???", "9", ""],
        ["1", "ham", "false", "you", "", "see you", "", "true"],
    ]
    run("classify", "mail.db", *flags, "-o", "out.jsonl")
    records = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert records == printed("classify", "mail.db", *flags)
    assert [record["score"] for record in records] == [float(row[2]) for row in rows]
    assert "ham (guessed)" in run("classify", "mail.db", *flags).stdout


def test_a_bad_row_leaves_the_old_output():
    write("new.jsonl", '{"text": "prize"}\n{"text": null}\n')
    write("out.csv", "old")
    assert "new.jsonl, line 2" in error("classify", "mail.db", "--file", "new.jsonl", "-o", "out.csv")
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either a TEXT or --file"),
        (["prize", "--file", "mail.csv"], "either a TEXT or --file"),
        (["mail.csv"], "put --file before it"),
        (["--file", "mail.csv", "-o", "mail.csv"], "also being read"),
        (["--file", "mail.csv", "-o", "mail.db", "--csv"], "is a database"),
        (["--file", "mail.csv", "-o", "out.xlsx"], ".csv, .jsonl or .json"),
    ],
)
def test_mistakes(arguments, message):
    assert message in error("classify", "mail.db", *arguments)
    assert Path("mail.csv").read_text() == MAIL


def test_no_labels_is_an_error_and_one_label_is_pointed_out():
    run("delete", "mail.db", 1, 2)
    assert "none to tell it from" in run("classify", "mail.db", "lunch").stderr
    run("delete", "mail.db", 3, 4, 5)
    for command in (["classify", "mail.db", "lunch"], ["class-terms", "mail.db"], ["evaluate", "mail.db"]):
        assert "has a label" in error(*command)


def test_class_terms():
    with Index("mail.db") as index:
        terms = {label: index.class_terms(label, 2, scheme="ctfidf") for label in ("ham", "spam")}
    rows = [{"label": label, "term": t, "weight": w} for label in terms for t, w in terms[label]]
    assert printed("class-terms", "mail.db", "-k", 2, "--scheme", "ctfidf") == rows
    assert run("class-terms", "mail.db", "spam", "-k", 2).stdout.split()[::2] == ["term", "now", "prize"]
    assert "'ham', 'spam'" in error("class-terms", "mail.db", "Spam")


def test_labels_from_files_are_trimmed_and_normalised_and_stay_text():
    labels = ["caf\u00e9", " cafe\u0301\u3000", "\x1b[2J"]
    write("odd.jsonl", "".join(json.dumps({"text": "espresso", "label": label}) + "\n" for label in labels))
    run("add", "odd.db", "odd.jsonl")
    assert set(printed("classify", "odd.db", "espresso")["scores"]) == {"caf\u00e9", "\x1b[2J"}
    for command in (
        ["classify", "odd.db", "espresso"],
        ["class-terms", "odd.db", "--scheme", "tfidf"],
        ["evaluate", "odd.db", "odd.jsonl"],
    ):
        result = run(*command)
        assert "\x1b" not in result.stdout + result.stderr and "\\u001b[2J" in result.stdout + result.stderr


def test_evaluate_on_a_file_points_out_what_skews_it():
    write("test.csv", "text,label\nprize,spam\nnoon,spam\nsee you at noon,ham\nclaim,Spam\nlunch,\n")
    records = printed("evaluate", "mail.db", "test.csv")
    assert [record["method"] for record in records] == list(METHODS)
    assert records[0]["confusion"] == {"Spam": {"spam": 1}, "ham": {"ham": 1}, "spam": {"ham": 1, "spam": 1}}
    assert (records[0]["accuracy"], records[0]["macro_f1"]) == pytest.approx((0.5, (0 + 2 / 3 + 1 / 2) / 3))
    result = run("evaluate", "mail.db", "test.csv", "--method", "knn")
    assert result.stdout.splitlines()[-1].split() == ["spam", "0", "1", "1", "0.5000", "0.5000", "0.5000"]
    for remark in ("1 document without a label", "1 of 4 texts", "'Spam' differs from the index's 'spam'"):
        assert remark in result.stderr
    write("bare.csv", "text\nprize\n")
    assert "--label" in error("evaluate", "mail.db", "bare.csv")


def test_evaluate_cross_validates_and_changes_nothing():
    (record,) = printed("evaluate", "mail.db", "--method", "complement")
    assert (record["documents"], record["labels"]["spam"]["recall"]) == (5, 1)
    assert printed("stats", "mail.db")["documents"] == 5
    run("add", "bare.db", "mail.csv", "--no-text")
    assert "store_text=False" in error("evaluate", "bare.db")
    assert "flatters" not in run("evaluate", "bare.db", "mail.csv").stderr


def test_many_labels_get_their_commonest_mistakes_in_place_of_a_matrix():
    write("many.csv", "text,label\n" + "".join(f"word{n},c{n}\n" for n in range(30)))
    write("test.csv", "text,label\nword1,c2\n" + "".join(f"word{n} too,c{n}\n" for n in range(30)))
    run("add", "many.db", "many.csv")
    assert run("evaluate", "many.db", "test.csv").stdout.splitlines()[-1].split() == ["c2", "c1", "1"]


@pytest.mark.parametrize("command", ["classify mail.db --file", "evaluate mail.db"])
def test_a_readers_warning_is_one_safe_line(command):
    write("odd\u202e.csv", "text,label,n\nprize,spam,1\n,ham,2\n")
    assert "odd\\u202e.csv, line 3: the row has no text" in run(*command.split(), "odd\u202e.csv").stderr
