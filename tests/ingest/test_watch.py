import os
import shutil
import sys
import threading
import time

import pytest

from bench.daemons import wait_until
from streamidx import InputError
from streamidx.ingest import loading
from streamidx.ingest.daemon import events, watch
from streamidx.ingest.daemon.rotations import Patterns
from streamidx.ingest.daemon.watch import Watcher
from streamidx.ingest.options import ReadOptions
from streamidx.store import sources


@pytest.fixture
def root(tmp_path):
    (tmp_path / "inbox" / "sub").mkdir(parents=True)
    (tmp_path / "inbox" / "a.txt").write_text("one")
    (tmp_path / "inbox" / "sub" / "b.txt").write_text("two")
    return tmp_path / "inbox"


@pytest.fixture
def start(sink, root):
    def start(folder=root, settle=0, tail=(), **options):
        return Watcher(sink, str(folder), ReadOptions(**options), settle, Patterns(tail))

    return start


@pytest.fixture
def synced(index):
    def synced(watcher, *paths):
        watcher.scan([str(path) for path in paths] or None)
        watcher.step()
        watcher.step()
        return {document.id: document.text for document in index.documents()}

    return synced


@pytest.mark.parametrize("how", ["scan", "reports", "restart"])
def test_new_changed_renamed_and_removed_files(root, start, synced, index, how):
    watcher = start()
    (root / "c.txt").write_text("three")
    assert synced(watcher) == {"inbox/a.txt": "one", "inbox/sub/b.txt": "two", "inbox/c.txt": "three"}
    (root / "a.txt").write_text("changed")
    (root / "sub").rename(root / "moved")
    (root / "c.txt").unlink()
    (root / "d.md").write_text("new")
    paths = [root / name for name in ("a.txt", "sub", "moved", "c.txt", "d.md")] * (how == "reports")
    found = synced(start() if how == "restart" else watcher, *paths)
    assert found == {"inbox/a.txt": "changed", "inbox/moved/b.txt": "two", "inbox/d.md": "new"}
    index.verify()


def test_a_table_is_mirrored_row_by_row_even_when_renamed(root, start, synced, index):
    watcher = start(root / "sub")
    (root / "sub" / "b.txt").unlink()
    table = root / "sub" / "t.csv"
    table.write_text("id,text\n1,kept\n2,dropped\n,twin\n,twin\n")
    synced(watcher)
    added = index.get("1").added
    table.write_text("id,text\n,first\n1,kept\n,twin\n")
    assert sorted(synced(watcher).values()) == ["first", "kept", "twin"]
    assert index.get("1").added == added
    table = table.rename(table.with_name("a.csv"))
    assert sorted(synced(watcher).values()) == ["first", "kept", "twin"]
    table.unlink()
    assert synced(watcher) == {}


def test_a_refused_row_gets_its_turn_when_the_id_is_free(root, start, synced, index):
    watcher = start()
    (root / "x.csv").write_text("id,text\n1,from x\n2,both\n")
    (root / "y.csv").write_text("id,text\n1,from y\n2,both\n")
    assert synced(watcher)["1"] == "from x"
    (root / "x.csv").unlink()
    found = synced(watcher)
    assert (found["1"], found["2"]) == ("from y", "both")
    assert loading.consult(index, lambda connection: list(sources.rejects(connection))) == []


def test_a_file_that_turns_unreadable_keeps_its_documents_until_options_mend_it(root, start, synced):
    (root / "t.csv").write_text("id,text\n1,old\n")
    synced(start())
    (root / "t.csv").write_bytes(b"id,text\n1,caf\xe9\n")
    assert synced(start())["1"] == "old"
    assert synced(start(encoding="cp1252"))["1"] == "café"


def test_a_file_waits_until_it_lies_still(root, start, synced, monkeypatch):
    clock = [time.monotonic()]
    monkeypatch.setattr(watch.time, "monotonic", lambda: clock[0])
    watcher = start(settle=2)
    assert synced(watcher) == {}
    clock[0] += 3
    (root / "a.txt").write_text("one and more")
    watcher.step()
    assert synced(watcher) == {"inbox/sub/b.txt": "two"}
    clock[0] += 3
    assert synced(watcher)["inbox/a.txt"] == "one and more"


@pytest.mark.parametrize("down", [False, True])
def test_a_root_that_vanishes_or_gives_way_to_an_empty_folder_deletes_nothing(root, start, synced, down):
    first = start()
    watcher = start if down else lambda: first
    before = synced(first)
    away = root.rename(root.with_name("away"))
    root.mkdir()
    (root / "stray.txt").write_text("stray")
    assert synced(watcher()) == before | {"inbox/stray.txt": "stray"}
    shutil.rmtree(root)
    assert len(synced(watcher())) == 3
    root.mkdir()
    assert len(synced(watcher())) == 3
    # Back under another inode, as after a remount, less a file that was deleted meanwhile.
    (away / "a.txt").unlink()
    shutil.copytree(away, root, dirs_exist_ok=True)
    found = synced(watcher())
    assert "inbox/a.txt" not in found and "inbox/sub/b.txt" in found


def test_a_drive_mounted_inside_the_root_deletes_nothing_when_it_goes(root, start, synced, index):
    synced(start())
    elsewhere = loading.consult(index, sources.watched)["inbox/sub/b.txt"]._replace(volume="12345 1")
    with index.writer.transaction() as transaction:
        sources.save_watched(transaction.connection, {"inbox/sub/b.txt": elsewhere})
    (root / "sub" / "b.txt").unlink()
    (root / "a.txt").unlink()
    assert synced(start()) == {"inbox/sub/b.txt": "two"}


def test_the_index_and_tailed_files_are_left_out(root, start, synced, index, tmp_path):
    os.link(index.database.path, root / "twin.txt")
    (root / "app.log").write_text("tailed")
    (root / "app.log.1").write_text("tailed")
    assert set(synced(start(tmp_path, tail=[str(root / "*.log")]))) == {"inbox/a.txt", "inbox/sub/b.txt"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8(root, start, synced):
    odd = root / os.fsdecode(b"caf\xe9.txt")
    odd.write_text("odd")
    assert synced(start())["inbox/caf\\xe9.txt"] == "odd"
    odd.unlink()
    assert len(synced(start())) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_reports_resume_after_a_name_that_is_not_utf8(root, start, sink, index, monkeypatch):
    monkeypatch.setattr(events, "_SHORTEST_PERIOD", 1000)
    thread = threading.Thread(target=events.keep_watching, args=(start(), sink.stop))
    thread.start()
    try:
        for count, name in enumerate([os.fsdecode(b"\xe9.txt"), "next.txt", "last.txt"], 2):
            wait_until(lambda count=count: len(index) == count, 20)
            (root / name).write_text("new")
        wait_until(lambda: len(index) == 5, 20)
    finally:
        sink.stop.set()
        thread.join()


def test_a_mistyped_root_is_an_error(root, start):
    with pytest.raises(InputError, match="no such folder"):
        start(root / "typo")
