import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from streamidx import Analyzer, Index
from streamidx.cli import main
from streamidx.ingest import loading
from tests.cli.running import error, printed, run


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, "utf-8")


def stored(db="x.db"):
    with Index(db) as index:
        index.verify()
        return list(index.documents())


def tally(*arguments, **options):
    counts = printed("add", "x.db", *arguments, **options)
    return counts["added"], counts["replaced"], counts["unchanged"]


def failing(*arguments):
    result = CliRunner().invoke(main, ["add", "x.db", *arguments], catch_exceptions=False)
    assert result.exit_code == 1
    return result


@pytest.mark.parametrize("flags", [(), ("--no-text",)])
def test_adding_twice_changes_nothing_from_any_folder(monkeypatch, flags):
    write("data/a.csv", "id,text\n1,red fox\n,twin\n,twin\n")
    write("data/b.jsonl", '{"text": "twin"}\n')
    write("data/c.txt", "owl")
    assert tally("data", "data/c.txt", *flags) == (5, 0, 0)
    before = stored()
    monkeypatch.chdir("data")
    assert run("add", "../x.db", "c.txt", "b.jsonl", "./a.csv").stdout == "0 added, 0 replaced, 5 unchanged\n"
    assert stored("../x.db") == before


def test_twins_in_different_commits_stay_two(monkeypatch):
    monkeypatch.setitem(loading.batches_of.__kwdefaults__, "most", 2)
    monkeypatch.setattr(loading, "BULK_DOCUMENTS", 2)
    write("a.jsonl", '"twin"\n\n' * 5)
    assert (tally("a.jsonl"), tally("a.jsonl")) == ((5, 0, 0), (0, 0, 5))


def test_a_new_export_under_the_old_name_overwrites_nothing_until_pruned():
    write("a.csv", "text\njanuary\nboth\n")
    tally("a.csv")
    write("a.csv", "text\nfebruary\nboth\n")
    assert "no longer has 1 row" in run("add", "x.db", "a.csv").stderr
    assert [document.text for document in stored()] == ["january", "both", "february"]
    assert printed("add", "x.db", "a.csv", "--prune")["removed"] == 1
    assert [document.text for document in stored()] == ["both", "february"]


def test_an_id_from_another_file_is_refused():
    write("a.csv", "id,text\n1,from a\n2,same\n")
    write("b.csv", "id,text\n1,from b\n2,same\n3,only b\n")
    message = failing("a.csv", "b.csv").stderr
    assert all(part in message for part in ("b.csv, line 2", "came from a.csv", "--replace", "--id-prefix"))
    assert [document.text for document in stored()] == ["from a", "same", "only b"]
    assert tally("b.csv", "--id-prefix", "b-") == (3, 0, 0)
    assert tally("b.csv", "--replace") == (0, 1, 2)
    assert "came from b.csv" in failing("a.csv").stderr


def test_bad_rows_are_named_and_listed_and_the_rest_is_committed():
    write("a.jsonl", '{"text": "one"}\n' + "\x1b[2J\n" * 30 + '{"text": "two"}\n')
    for _ in range(2):
        result = failing("a.jsonl")
        assert "a.jsonl, line 2: not valid JSON" in result.stderr and "\x1b" not in result.stderr
        assert "left out 30 bad rows" in result.stderr and result.stderr.count("\n") == 21
        assert [reject["place"] for reject in printed("rejects", "x.db")] == [
            f"line {n}" for n in range(2, 32)
        ]
    assert len(stored()) == 2
    run("rejects", "x.db", "--clear")
    assert run("rejects", "x.db").stdout == ""


def test_a_folder_scan_reports_what_it_skips():
    write("a.txt", "kept")
    write("README", "kept")
    write(".git/config", "hidden")
    write("~$a.docx", "lock")
    write("photo.jpg", "\xff\0\0")
    write("other.db-lock", "")
    Path("loop").symlink_to(".")
    Path("secret.txt").symlink_to(".git/config")
    run("add", "x.db", ".")
    notices = run("add", "x.db", ".").stderr
    assert [document.id for document in stored()] == ["README", "a.txt"]
    for reason in (
        "(hidden): .git",
        "(temporary): ~$a.docx",
        "(binary): photo.jpg",
        "index): x.db",
        "link): loop, secret.txt",
    ):
        assert reason in notices
    assert "the index itself" in error("add", "x.db", "x.db")


def test_a_mistake_in_the_arguments_creates_no_index():
    write("a.txt", "text")
    assert "typo.csv: No such file" in error("add", "x.db", "a.txt", "typo.csv")
    assert "unknown encoding" in error("add", "x.db", "a.txt", "--encoding", "base64")
    assert "--query" in error("add", "x.db", "sqlite:///app.db")
    assert not Path("x.db").exists()


def test_standard_input():
    assert tally("-", input='{"id": 1, "text": "json"}\n') == (1, 0, 0)
    assert tally("-", input='[{"id": 1, "text": "array"}]') == (0, 1, 0)
    assert tally("-", input="[info] plain\n\nplain\n") == (2, 0, 0)
    assert tally("-", "--format", "csv", input="text\nplain\n") == (1, 0, 0)
    assert [document.text for document in stored()] == ["array", "[info] plain", "plain", "plain"]


def test_two_pipes_are_both_read():
    pipes = [os.pipe() for _ in range(2)]
    for _, end in pipes:
        os.write(end, b"line\n")
        os.close(end)
    assert tally(*(f"/dev/fd/{end}" for end, _ in pipes)) == (2, 0, 0)
    for end, _ in pipes:
        os.close(end)


def test_a_filter_works_on_a_csv_column():
    write("a.csv", "id;text;year\n007;dog;2021\n8;dog;999\n")
    run("add", "x.db", "a.csv")
    assert [hit["id"] for hit in printed("search", "x.db", "dog", "--where", "year>=2020")] == ["007"]


def test_labels_from_folders_and_a_warning_about_their_case():
    write("mail/spam/1.txt", "win")
    write("more/Spam/2.txt", "win")
    write("mail/ham/3.csv", "text,label\nhello,\nbuy,ads\n")
    run("add", "x.db", "mail", "--label-from-folder")
    assert "'Spam', 'spam'" in run("add", "x.db", "more", "--label-from-folder").stderr
    assert [document.label for document in stored()] == ["ham", "ads", "spam", "Spam"]


def test_an_export_reads_back_to_an_equal_index():
    awkward = {"text": "t", "ID": 5, "label": None, "added": 1, "metadata": {"a": [1.5]}}
    with Index("old.db") as index:
        index.add("red\r\nfox\u2028\0", id="007", metadata=awkward, label=" cafe\u0301")
        index.add("")
    run("export", "old.db", "all.jsonl")
    run("add", "x.db", "all.jsonl")
    old, new = ([(d.id, d.text, d.metadata, d.label) for d in stored(db)] for db in ("old.db", "x.db"))
    assert old == new


def test_an_index_moved_with_its_files_still_knows_them():
    write("here/a.jsonl", '"one"\n')
    run("add", "here/x.db", "here/a.jsonl")
    shutil.move("here", "there")
    assert printed("add", "there/x.db", "there/a.jsonl")["unchanged"] == 1


def test_a_new_index_takes_its_settings():
    write("a.txt", "Häuser")
    run("add", "x.db", "a.txt", "--analyzer", json.dumps({"stemmer": "german"}), "--tf", "log")
    assert [hit["id"] for hit in printed("search", "x.db", "Haus")] == ["a.txt"]
    assert printed("stats", "x.db")["weighting"]["tf"] == "log"
    assert "--analyzer" in error("add", "y.db", "a.txt", "--analyzer", '{"colour": 1}')


def test_whole_files_need_no_common_field():
    import openpyxl
    import pyarrow.parquet

    write("in/a.csv", "id,name\n1,Ada\n")
    write("in/b.csv", "id,text\n1,Bo\n")
    write("in/c.json", json.dumps({"city": "北京", "more": [{"n": 7}, None]}))
    book = openpyxl.Workbook()
    book.active.append(["Acme", None, 12])
    book.create_sheet().append(["Globex"])
    book.save("in/d.xlsx")
    pyarrow.parquet.write_table(pyarrow.table({"town": ["Oslo"]}), "in/e.parquet")
    assert "or give --whole-files" in failing("in").stderr
    run("add", "x.db", "in", "--whole-files", "--prune")
    assert {document.id: document.text for document in stored()} == {
        "in/a.csv": "id,name\n1,Ada\n",
        "in/b.csv": "id,text\n1,Bo\n",
        "in/c.json": "北京 7",
        "in/d.xlsx": "Acme 12\nGlobex",
        "in/e.parquet": "town\nOslo",
    }


def test_prune_follows_files_that_leave_a_folder():
    for name in ("in/a.txt", "in/sub/b.txt", "inner/c.txt"):
        write(name, "word")
    write("in/old.csv", "id,text\n1,row\n")
    run("add", "x.db", "in", "inner")
    shutil.rmtree("in/sub")
    shutil.rmtree("inner")
    assert "in/sub/b.txt; 1 document kept" in run("add", "x.db", "in").stderr
    os.rename("in/old.csv", "in/new.csv")
    assert printed("add", "x.db", "in", "--prune")["removed"] == 2
    assert {document.id for document in stored()} == {"in/a.txt", "inner/c.txt", "1"}
    os.mkdir("inner")
    assert printed("add", "x.db", "inner", "--prune")["removed"] == 0


def test_a_label_can_be_given_outright():
    assert "--default-label spam" in run("add", "x.db", "-", "--label", "spam", input="one\n").stderr
    write("a.txt", "two")
    write("b.csv", "text,label\nthree,ham\nfour,\n")
    run("add", "x.db", "a.txt", "b.csv", "-", "--default-label", "spam", input="five\n")
    assert [document.label for document in stored()] == [None, "spam", "ham", "spam", "spam"]


def test_a_first_try_that_adds_nothing_does_not_fix_the_settings():
    Path("firms.csv").write_text("Code,Name\nA1,Acme\n")
    assert "--text" in error("add", "firms.db", "firms.csv")
    run("add", "firms.db", "firms.csv", "--text", "Name", "--analyzer", "char", "--field", "Code")
    figures = printed("stats", "firms.db")
    assert (figures["documents"], figures["analyzer"], figures["fields"]) == (1, "char", {"Code": 1})
    assert "reindex" in error("add", "firms.db", "firms.csv", "--analyzer", "english")


def test_an_empty_index_keeps_the_settings_that_somebody_chose():
    Path("a.txt").write_text("a car")
    chosen = Analyzer(synonyms={"car": "auto"})
    for name, analyzer, flags in [("chosen.db", chosen, ()), ("plain.db", Analyzer(), ("--no-text",))]:
        Index(name, analyzer=analyzer).close()
        assert "was created with" in error("add", name, "a.txt", "--analyzer", "english", *flags)
        with Index(name) as index:
            assert index.analyzer == analyzer


def test_a_column_that_find_will_not_search_is_named():
    Path("shop.csv").write_text("sku,Title,text\nA1,Kettle,boils water\n")
    assert "field title, not Title" in run("add", "a.db", "shop.csv").stderr
    assert "Title is not a searched field" in run("find", "a.db", "Title:kettle").stderr
    assert not run("find", "a.db", "boils:water").stderr
    assert "Did you mean 'Title'?" in run("reindex", "a.db", "--field", "titel").stderr
    assert "sku gives the ids" in run("add", "b.db", "shop.csv", "--id", "sku", "--field", "sku").stderr
    run("add", "c.db", "shop.csv", "--id", "sku", "--text", "sku", "--text", "text")
    assert [hit["id"] for hit in printed("find", "c.db", "a1")["hits"]] == ["A1"]


def test_a_site_is_cut_at_its_headings_and_a_page_is_told_from_its_passages():
    Path("site").mkdir()
    mark = '<a class="headerlink" href="#">¶</a>'
    Path("site/a.html").write_text(
        f"<h1>Roof{mark}</h1><h2>Gutter{mark}</h2>Clear it.<h2>Tiles</h2>Mend.", "utf-8"
    )
    run("add", "site.db", "site", "--passages", 4)
    assert printed("get", "site.db", "site/a.html#passage-1")["text"] == "Roof\nGutter\nClear it."
    assert "cut into passages" in error("get", "site.db", "site/a.html")
    assert "--where source=" in run("delete", "site.db", "site/a.html").stderr
    Path("site/glossary.json").write_text('{"roof": "a lid"}')
    assert "--whole-files" in failing("site").stderr


def test_match_prints_other_columns_of_the_match():
    Path("known.csv").write_text("id,text,mail\n1,Acme,a@example.org\n")
    Path("leads.csv").write_text("firm\nACME\nNobody\n")
    run("add", "known.db", "known.csv")
    assert "--whole-files" not in error("match", "known.db", "leads.csv")
    assert run(
        "match", "known.db", "leads.csv", "--text", "firm", "--column", "mail", "--csv"
    ).stdout.split() == [
        "match_id,match_score,match_text,match_mail,firm",
        "1,1.0,Acme,a@example.org,ACME",
        ",,,,Nobody",
    ]


def test_a_weighting_that_is_not_saved_is_pointed_out():
    assert "weighting" not in run("add", "x.db", "-", "--tf", "log", input="one\n").stderr
    assert "weighting" not in run("add", "x.db", "-", "--tf", "log", input="two\n").stderr
    assert "keeps its saved weighting" in run("add", "x.db", "-", "--tf", "binary", input="three\n").stderr
