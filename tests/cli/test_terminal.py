import csv
import io
import json
import os
import re
import signal
import subprocess
import sys
import unicodedata

import pytest

from streamidx import Index
from streamidx.cli.terminal import table
from tests.cli.running import COMMAND, on_terminal, printed, run

UNSAFE = "\x1b]0;title\x07\x9b2J\u202e\u2066\x08\x7f\rX"
COLOURS = re.compile(r"\x1b\[\d+m")


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    path = tmp_path_factory.mktemp("terminal") / "odd.db"
    with Index(path) as index:
        for id in (f"a{UNSAFE}", f"b{UNSAFE}"):
            index.add(f"red {UNSAFE} fox", id=id, metadata={UNSAFE: UNSAFE}, label=UNSAFE)
        index.add("=HYPERLINK(1) formula", id="@id", label="+label")
        index.add("我爱北京天安门", id="zh")
        index.add("long " * 100_000, id="long")
    return path


def test_nothing_from_a_document_controls_the_terminal(db):
    id = f"a{UNSAFE}"
    commands = [
        ["search", db, "red", "--include", "text,metadata,label,snippet"],
        ["similar", db, id],
        ["get", db, id],
        ["duplicates", db],
        ["duplicates", db, "--groups"],
    ]
    script = [[*command, *flag] for command in commands for flag in ([], ["--json"], ["--nl"], ["--csv"])]
    script += [["export", db], ["export", db, "--format", "csv"], ["stats", UNSAFE], ["stats", f"--{UNSAFE}"]]
    screen = COLOURS.sub("", on_terminal(script))
    assert screen.count("\\u001b]0;title") > len(script) and screen.count("Error: ") == 2
    assert {letter for letter in screen if unicodedata.category(letter) in ("Cc", "Cf")} == {"\n"}


def test_matches_are_highlighted_on_a_terminal_only(db):
    assert "我爱\x1b[31m\x1b[1m北京\x1b[0m天安门" in on_terminal([["search", db, "北京"]])
    assert "我爱北京天安门" in on_terminal([["search", db, "北京"]], NO_COLOR="1")
    assert "我爱北京天安门" in run("search", db, "北京").stdout


def test_data_for_programs_is_exact(db):
    assert printed("search", db, "red")[0]["text"] == f"red {UNSAFE} fox"
    rows = csv.DictReader(io.StringIO(run("search", db, "red", "--csv").stdout_bytes.decode(), newline=""))
    assert next(rows)["text"] == f"red {UNSAFE} fox"


def test_csv_has_no_formula(db):
    row = next(csv.DictReader(run("search", db, "formula", "--csv").stdout.splitlines()))
    assert (row["id"], row["text"], row["label"]) == ("'@id", "'=HYPERLINK(1) formula", "'+label")


def test_a_table_is_aligned_for_wide_and_combining_characters():
    rows = [("北京", 1, 0.5), ("e\u0301te\u0301", 100, None)]
    assert list(table(["term", "df", "idf"], rows)) == [
        "term   df     idf",
        "北京    1  0.5000",
        "e\u0301te\u0301   100",
    ]


def test_an_ascii_locale_is_no_error(db):
    def output(*flags):
        environment = os.environ | {"PYTHONIOENCODING": "ascii"}
        return subprocess.check_output([*COMMAND, "get", db, "zh", *flags], env=environment)

    assert b"\\u6211" in output()
    assert json.loads(output("--json"))["text"] == "我爱北京天安门"


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize(("ending", "status"), [("closed pipe", 141), ("Ctrl-C", 130)])
def test_stopping_early_is_quiet(db, ending, status):
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    with subprocess.Popen(
        [*COMMAND, "export", db],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.read(1)
        if ending == "Ctrl-C":
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", status)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_standard_output_is_an_error(db):
    with open("/dev/full", "w") as full:
        environment = os.environ | {"PYTHONUNBUFFERED": ""}
        done = subprocess.run([*COMMAND, "stats", db], stdout=full, stderr=subprocess.PIPE, env=environment)
    assert (done.returncode, done.stderr) == (1, b"Error: No space left on device\n")


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_closed_standard_streams_are_no_error(db):
    assert subprocess.call(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *COMMAND, "search", db, "-"]) == 0


def loaded_by(*arguments):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    code += "from streamidx.cli import main; main()"
    return set(
        subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).splitlines()[-1].split()
    )


def test_start_up_loads_no_more_than_it_needs(db, monkeypatch):
    monkeypatch.delenv("STREAMIDX_KERNELS", raising=False)
    assert not loaded_by("--help") & {"numpy", "sqlite3", "orjson"}
    modules = loaded_by("search", db, "red")
    assert "numpy" in modules
    assert not modules & {"numba", "scipy", "sqlalchemy", "sqlite_utils", "tqdm", "filelock", "fastapi"}
