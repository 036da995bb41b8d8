"""What a folder scan leaves out: .gitignore, --include and --exclude."""

import itertools
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from streamidx import Index
from streamidx.ingest import folders
from streamidx.ingest.selection import Selection
from streamidx.ingest.sources.rotations import Patterns
from tests.cli.running import error, printed, run

PATTERNS = [
    "a",
    "a/",
    "/a",
    "b",
    "b/",
    "a/b",
    "a/*",
    "a/**",
    "a/**/",
    "**/b",
    "*",
    "*/",
    "**",
    "*.md",
    "x.md",
    "/x.md",
    "a/**/x.md",
    "a/*.md",
    "*/b",
    "[[:digit:]].txt",
    "?.txt",
    "*/*",
    "**/a/**",
    "b/**/*.txt",
    "#x.md",
    "[a",
    "\\x.md",
]


@pytest.fixture(autouse=True)
def docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.txt", "b.md", "secret.txt", "build/c.txt", "sub/secret.txt", "sub/d.md"):
        (path := tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    return tmp_path / "docs"


def ids():
    with Index("x.db") as index:
        return sorted(document.id.removeprefix("docs/") for document in index.documents())


@pytest.mark.skipif(not shutil.which("git"), reason="git is the oracle")
def test_nested_gitignores_leave_out_what_git_does(tmp_path):
    root, rng = tmp_path / "tree", random.Random(0)
    subprocess.run(["git", "init", "-q", root], check=True)
    for parts in itertools.chain(*(itertools.product("ab", repeat=depth) for depth in range(4))):
        root.joinpath(*parts).mkdir(exist_ok=True)
        for name in ("x.md", "1.txt"):
            root.joinpath(*parts, name).touch()
    listing = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
    for _ in range(int(os.environ.get("GITIGNORE_CASES", 60))):
        for folder in ("", "a", "a/b"):
            lines = [rng.choice(["", "", "!"]) + rng.choice(PATTERNS) for _ in range(rng.randrange(4))]
            (root / folder / ".gitignore").write_text("\n".join(lines))
        kept = subprocess.check_output(listing, cwd=root, text=True).split()
        found = folders.scan(str(root), folders.Home(), lambda *_: None)
        assert {Path(path) for path, _ in found} == {root / name for name in kept if ".git" not in name}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_scan_says_what_is_ignored_and_a_named_path_is_read(docs, encoding):
    (docs / ".gitignore").write_bytes("secret.txt\r\nbuild/ \r\n".encode(encoding))
    (docs / "sub" / ".gitignore").write_text("*.md")
    (docs.parent / ".gitignore").write_text("*")
    said = run("add", "x.db", "docs").stderr
    assert "(listed in .gitignore): docs/build, docs/secret.txt, docs/sub/d.md, docs/sub/secret.txt" in said
    assert ids() == ["a.txt", "b.md"]
    run("add", "x.db", "docs", "docs/build", "docs/secret.txt", "--prune")
    assert printed("add", "x.db", "docs", "docs/build", "docs/secret.txt", "--prune")["removed"] == 0
    assert ids() == ["a.txt", "b.md", "build/c.txt", "secret.txt"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--include *.md", "b.md sub/d.md"),
        ("--include sub --include a.txt", "a.txt sub/d.md sub/secret.txt"),
        ("--include *.txt --exclude secret* --exclude build/", "a.txt"),
        ("--exclude sub/*.txt --exclude /secret.txt --exclude ./build", "a.txt b.md sub/d.md"),
        ("--exclude docs/sub --exclude HERE/docs/build", "a.txt b.md secret.txt"),
    ],
)
def test_include_and_exclude(flags, expected):
    run("add", "x.db", "docs", *(flag.replace("HERE", os.getcwd()) for flag in flags.split()))
    assert ids() == expected.split()


@pytest.mark.parametrize(
    ("include", "exclude", "expected"),
    [(["*.txt"], ["secret*", "build/"], ["a.txt"]), (["sub/", "!secret*"], [], ["d.md"])],
)
def test_a_tail_chooses_files_as_a_scan_does(docs, include, exclude, expected):
    chosen = Selection(include, exclude)
    tailed = [file.path for file in Patterns(["docs/**"], chosen).scan((), ()).values()]
    assert tailed == [path for path, _ in folders.scan(str(docs), folders.Home(), lambda *_: None, chosen)]
    assert list(map(os.path.basename, tailed)) == expected


def test_a_glob_that_is_none_is_refused():
    assert "--exclude '' is not a glob" in error("add", "x.db", "docs", "--exclude", "")


@pytest.mark.parametrize("how", ["gitignore", "exclude", "link", "folder"])
def test_a_file_that_a_scan_no_longer_takes_is_named_and_pruned(docs, how):
    run("add", "x.db", "docs")
    flags = ["--exclude", "build"] * (how == "exclude")
    if how == "gitignore":
        (docs / ".gitignore").write_text("build")
    elif how == "link":
        (docs / "build").symlink_to((docs / "build").rename(docs.with_name("elsewhere")))
    elif how == "folder":
        (docs / "build" / "c.txt").unlink()
        (docs / "build" / "c.txt").mkdir()
    assert "docs/build/c.txt; 1 document kept; --prune deletes" in run("add", "x.db", "docs", *flags).stderr
    assert "docs/build/c.txt; 1 document deleted" in run("add", "x.db", "docs", *flags, "--prune").stderr
    assert len(ids()) == 5


def test_a_folder_whose_gitignore_cannot_be_read_is_neither_read_nor_pruned(docs, monkeypatch):
    def denied(path, mode):
        raise PermissionError(13, "Permission denied", path)

    (docs / "sub" / ".gitignore").touch()
    monkeypatch.setattr(folders.selection, "open", denied, raising=False)
    problems = {}
    assert not any(
        "sub" in Path(p).parts for p, _ in folders.scan(str(docs), folders.Home(), problems.__setitem__)
    )
    assert str(problems[str(docs / "sub")]) == "its .gitignore: Permission denied"
    assert folders.recheck(str(docs), folders.Home(), Selection(), [str(docs / "sub" / "d.md")]) == ({}, {})
