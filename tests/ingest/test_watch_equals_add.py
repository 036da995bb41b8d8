"""Whatever happens in a watched folder, its index ends up equal to a fresh `add` of it."""

import os
import random
import shutil
import time
from itertools import count

import pytest

from streamidx import Index
from streamidx.ingest import loading
from streamidx.ingest.folders import Home
from streamidx.ingest.numbering import stem
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.reading import find_inputs
from streamidx.ingest.report import Report
from streamidx.ingest.selection import Selection
from streamidx.ingest.sources import growing_table
from streamidx.ingest.sources.folder import Folder
from tests.ingest.rejects import rejects_of

SEEDS = range(int(os.environ.get("WATCH_SEEDS", 6)))
NAMES = ["a.txt", "b.csv", "c.jsonl", "d", "e", "f.md", ".hidden", "g.tmp"]
IGNORES = ["*.txt", "d/", "/e", "!a.txt", "*.csv", "d/*", "!d/e", ""]


def contents(index):
    """Ids that the index made up depend on the order of arrival, and are left out."""
    stems = tuple(map(stem, index.sources.names()))
    documents = sorted(
        ("" if d.id.startswith(stems) else d.id, d.text, str(d.metadata)) for d in index.documents()
    )
    rejects = sorted(reject[:3] for reject in rejects_of(index))
    return documents, rejects


def fresh_add(root, options, chosen):
    path = root.with_name(f"fresh-{os.urandom(4).hex()}.db")
    with Index(path) as index:
        inputs = find_inputs([root], Home(str(path)), lambda *_: None, None, chosen)
        loading.load(index, inputs, options, Report(print))
        return contents(index)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox" / "keep.rst").write_text("The folder is never empty, as an unmounted drive is.")
    return tmp_path / "inbox"


@pytest.fixture
def tick(sink, monkeypatch):
    now = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def tick(folder, seconds):
        now[0] += seconds
        sink.drain(folder)

    return tick


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def mutate(rng, root, numbers):
    """Change something, and return the paths that the system would report."""

    def somewhere():
        folders = sorted(folder for folder, _, _ in os.walk(root))
        return root / rng.choice(folders) / rng.choice(NAMES)

    path = somewhere()
    action = rng.choices(
        ["write", "folder", "remove", "link", "rename", "ignore", "binary"], [8, 3, 2, 2, 3, 2, 1]
    )[0]
    if action == "ignore":
        (path := path.with_name(".gitignore")).write_text("\n".join(rng.sample(IGNORES, 2)))
        return [path]
    if action == "rename":
        # Under another suffix a file would be unreadable, and one of those keeps its documents.
        source = somewhere().with_name(path.name)
        if not os.path.lexists(source) or source.is_relative_to(path) or path.is_relative_to(source):
            return []
        remove(path)
        return [source, source.rename(path)]
    if action != "write" or path.is_symlink() or path.is_dir():
        remove(path)
    if action == "write":
        rows = [(rng.choice(["", next(numbers)]), f"word{rng.randrange(4)}") for _ in range(rng.randrange(4))]
        if path.suffix == ".csv":
            path.write_text("id,text\n" + "".join(f"{id},{text}\n" for id, text in rows))
        else:
            path.write_text("".join(f'{{"id": "{id}", "text": "{text}"}}\n' for id, text in rows))
    elif action == "binary" and not path.suffix:
        path.write_bytes(b"\0\1\2")
    elif action == "folder":
        path.mkdir()
    elif action == "link":
        path.symlink_to(somewhere())
    return [path]


@pytest.mark.parametrize("seed", SEEDS)
def test_any_changes_to_files_folders_links_and_gitignores(root, index, tick, seed):
    rng, numbers, options, chosen = random.Random(seed), count(), ReadOptions(), Selection()
    folder = Folder(index, str(root), options)
    for _ in range(4):
        for _ in range(25):
            reports = list(map(str, mutate(rng, root, numbers)))
            # With even seeds no report is lost, and the timed scans have nothing left to find.
            folder.look_at(reports if seed % 2 == 0 or rng.random() < 0.7 else [])
            if rng.random() < 0.5:
                tick(folder, rng.choice([0.1, 1, 3]))
            if rng.random() < 0.05:
                chosen = Selection(exclude=rng.sample(["*.md", "e/"], rng.randrange(2)))
                folder = Folder(index, str(root), options, chosen=chosen)
        if seed % 2:
            folder.look_at(None)
        for _ in range(4):
            tick(folder, 3)
        assert contents(index) == fresh_add(root, options, chosen)
    index.verify()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_table_that_grows_in_torn_pieces_and_is_sometimes_edited(root, index, tick, monkeypatch, seed):
    monkeypatch.setattr(growing_table, "LEAST_BYTES", 0)
    monkeypatch.setattr(growing_table, "_BLOCK", 512)
    monkeypatch.setattr(growing_table, "ROWS_PER_COMMIT", 70)
    rng, chosen = random.Random(seed), Selection()
    options = ReadOptions(passages=20 if seed % 5 == 4 else None)
    path, end = root / ("t.jsonl" if seed % 3 == 2 else "t.csv"), rng.choice(["\n", "\r\n"])

    def row():
        id = rng.choice(["", rng.randrange(300)])
        text = rng.choice(["twin", f"é {rng.random()}", "two\nlines", "many words " * 15])
        if rng.random() < 0.02:
            return "too,many,cells,here" + end
        if path.suffix == ".csv":
            return f'{rng.randrange(99)},"{text}",{id}{end}'
        return f'{{"text": "{text}", "id": "{id}"}}'.replace("\n", r"\n") + end

    path.write_bytes(
        ((path.suffix == ".csv") * f"n,text,id{end}" + "".join(row() for _ in range(130))).encode()
    )
    folder = Folder(index, str(root), options)
    for _ in range(4):
        data = "".join(row() for _ in range(rng.choice([3, 20, 90]))).encode()
        cuts = [0, *sorted(rng.sample(range(len(data)), 8)), len(data)]
        for piece in map(slice, cuts, cuts[1:]):
            if rng.random() < 0.05:
                path.write_bytes(path.read_bytes().replace(b"twin", b"twig", 1))
            with open(path, "ab") as file:
                file.write(data[piece])
            folder = Folder(index, str(root), options) if rng.random() < 0.1 else folder
            folder.look_at([str(path)])
            for _ in range(rng.choice([1, 1, 3])):
                tick(folder, 1.5)
        for _ in range(4):
            tick(folder, 1.5)
        assert contents(index) == fresh_add(root, options, chosen)
