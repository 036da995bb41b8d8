"""The examples in the README and docs/ run, and the links between the pages hold."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.running import run

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n|\n)*)", re.MULTILINE)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def shell(command):
    """A plain call of streamidx needs neither a shell nor a process."""
    unquoted = re.sub("'[^']*'" + '|"[^"$]*"', "", command)
    if re.fullmatch(r"streamidx [\w ./=,%-]*", unquoted):
        return run(*shlex.split(command)[1:]).output
    done = subprocess.run(
        ["bash", "-e", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, input=""
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}"
    return done.stdout


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda p: p.name)
def test_examples_run_and_print_what_is_shown(page):
    names = {"__name__": "example"}
    for language, example in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(compile(example, page.name, "exec"), names)
            continue
        for command, shown in COMMAND.findall(example):
            printed = shell(command)
            assert set(map(str.strip, shown.splitlines())) <= {"", *map(str.strip, printed.splitlines())}


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_demo_shows_a_score_moving():
    before, after = shell(f"sh '{ROOT / 'docs/demo.sh'}'").split("More documents arrive")
    assert "0.610" in before and "0.610" not in after
