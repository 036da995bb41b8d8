import errno
import logging
import os
import shutil
import sys
import threading
import time

import pytest

from bench.scenarios.daemons import wait_until
from streamidx import InputError
from streamidx.ingest.daemon import sink as sink_module
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.selection import Selection
from streamidx.ingest.sources import change_reports
from streamidx.ingest.sources import folder as folder_source
from streamidx.ingest.sources.folder import Folder
from streamidx.ingest.sources.rotations import Patterns
from streamidx.ingest.sources.tail import Tail
from tests.cli.running import run
from tests.ingest.rejects import rejects_of


@pytest.fixture
def root(tmp_path):
    (tmp_path / "inbox" / "sub").mkdir(parents=True)
    (tmp_path / "inbox" / "a.txt").write_text("one")
    (tmp_path / "inbox" / "sub" / "b.txt").write_text("two")
    return tmp_path / "inbox"


@pytest.fixture
def start(index, root):
    def start(folder=root, settle=0, tail=(), exclude=(), others=(), **options):
        chosen = Selection(exclude=exclude)
        return Folder(index, str(folder), ReadOptions(**options), settle, chosen, Patterns(tail), others)

    return start


@pytest.fixture
def clock(monkeypatch):
    now = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


@pytest.fixture
def synced(index, sink):
    def synced(watcher, *paths):
        watcher.look_at([str(path) for path in paths] or None)
        sink.drain(watcher)
        sink.drain(watcher)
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
    assert rejects_of(index) == []


def test_a_file_that_turns_unreadable_keeps_its_documents_until_options_mend_it(root, start, synced):
    (root / "t.csv").write_text("id,text\n1,old\n")
    synced(start())
    (root / "t.csv").write_bytes(b"id,text\n1,caf\xe9\n")
    assert synced(start())["1"] == "old"
    assert synced(start(encoding="cp1252"))["1"] == "café"


def test_a_file_waits_until_it_lies_still(root, start, synced, sink, clock):
    watcher = start(settle=2)
    assert synced(watcher) == {}
    clock[0] += 3
    (root / "a.txt").write_text("one and more")
    sink.drain(watcher)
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
    assert synced(watcher()) == before
    root.rmdir()
    assert synced(watcher()) == before
    root.mkdir()
    assert synced(watcher()) == before
    # Back under another inode, as after a remount, less a file that was deleted meanwhile.
    (away / "a.txt").unlink()
    shutil.copytree(away, root, dirs_exist_ok=True)
    found = synced(watcher())
    assert "inbox/a.txt" not in found and "inbox/sub/b.txt" in found


def test_a_drive_mounted_inside_the_root_deletes_nothing_when_it_goes(root, start, synced, index):
    synced(start())
    elsewhere = index.sources.watched()["inbox/sub/b.txt"]._replace(volume="12345 1")
    with index.transaction():
        index.sources.save_watched({"inbox/sub/b.txt": elsewhere})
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
    monkeypatch.setattr(folder_source, "_SHORTEST_PERIOD", 1000)
    monkeypatch.setattr(change_reports, "TICK_SECONDS", 0.05)
    thread = threading.Thread(target=sink.follow, args=(start(),))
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


def test_a_root_that_is_replaced_by_another_folder_is_mirrored(root, start, synced):
    watcher = start()
    synced(watcher)
    root.rename(root.with_name("old"))
    root.mkdir()
    (root / "c.txt").write_text("three")
    assert synced(watcher) == {"inbox/c.txt": "three"}


def test_a_root_that_becomes_a_link_is_the_same_source(root, start, synced):
    watcher = start()
    before = synced(watcher)
    root.symlink_to(root.rename(root.with_name("bigger disk")))
    assert synced(watcher) == before
    (root / "a.txt").unlink()
    assert synced(watcher) == synced(start()) == {"inbox/sub/b.txt": "two"}


def test_change_reports_follow_a_link_to_its_new_folder(root, start, sink, monkeypatch):
    def reports(folder, stop):
        while True:
            reported.append(folder)
            yield set()

    reported, link = [], root.with_name("current")
    monkeypatch.setattr(folder_source, "change_reports", reports)
    link.symlink_to(root)
    watcher = start(link)
    watcher.wait(sink.stop)
    link.unlink()
    link.symlink_to(root / "sub")
    sink.drain(watcher)
    watcher.wait(sink.stop)
    assert reported == [str(root), str(root / "sub")]


def test_a_file_that_add_brought_and_that_has_since_gone_is_removed(root, start, synced, index):
    run("add", index.database.path, root)
    (root / "a.txt").unlink()
    assert synced(start()) == {"inbox/sub/b.txt": "two"}


def test_files_that_become_ignored_or_excluded_leave_aloud_and_can_come_back(root, start, synced, caplog):
    caplog.set_level(logging.INFO)
    watcher = start()
    before = synced(watcher)
    (root / ".gitignore").write_text("sub/\n")
    assert synced(watcher, root / ".gitignore") == {"inbox/a.txt": "one"}
    assert "now skipped (listed in .gitignore): inbox/sub/b.txt" in caplog.text
    (root / ".gitignore").unlink()
    assert synced(watcher, root / ".gitignore") == before
    assert synced(start(exclude=["a.*"])) == {"inbox/sub/b.txt": "two"}
    assert "now skipped (matches --exclude): inbox/a.txt" in caplog.text


def test_an_ignored_folder_that_is_watched_outright_is_read(root, start, synced):
    (root / ".gitignore").write_text("sub\n")
    roots = [str(root), str(root / "sub")]
    synced(start(root / "sub", others=roots))
    assert set(synced(start(others=roots))) == {"inbox/a.txt", "inbox/sub/b.txt"}


@pytest.mark.parametrize(("module", "function"), [("builtins", "open"), ("os", "listdir")])
def test_a_passing_fault_deletes_nothing_and_is_tried_again(
    root, start, synced, sink, index, clock, monkeypatch, caplog, module, function
):
    def no_handles(*arguments, **options):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    monkeypatch.setattr(folder_source, "_IDLE_FACTOR", 1e9)
    watcher = start()
    before = synced(watcher)
    (root / "sub" / "c.txt").write_text("three")
    with monkeypatch.context() as patch:
        patch.setattr(f"{module}.{function}", no_handles)
        assert synced(watcher) == before
        for _ in range(12):
            clock[0] += 1000
            sink.drain(watcher)
    assert len(index) == 2 and caplog.text.count("Too many open files") == 1
    clock[0] += 9
    sink.drain(watcher)
    assert index.get("inbox/sub/c.txt").text == "three"
    assert rejects_of(index) == []


def test_a_file_that_never_settles_is_read_up_to_its_last_whole_row(root, start, synced, clock):
    watcher = start(settle=2)
    with open(root / "t.csv", "w", 1) as table, open(root / "a.txt", "a", 1) as text:
        table.write('id,text\n0,"row')
        for second in range(1, 20):
            print(f'\n{second - 1}"\n{second},"row', end="", file=table, flush=True)
            print(second, file=text)
            clock[0] += 1
            found = synced(watcher)
            assert all(found[id] == f"row\n{id}" for id in found if id.isdigit())
            assert second < 6 or (str(second - 6) in found and f"{second - 5}\n" in found["inbox/a.txt"])


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_a_table_that_grows_costs_its_new_rows(root, start, synced, index, monkeypatch, name):
    def append(numbers, end="\n"):
        row = "row {},x" if name == "t.csv" else '{{"text": "row {}"}}'
        with open(root / name, "a") as file:
            file.write("\n".join(map(row.format, numbers)) + end)

    def counting(transaction, batch, **rules):
        written.append(len(batch.documents))
        return deliver(transaction, batch, **rules)

    (root / name).write_text("text,other\n" * (name == "t.csv"))
    append(range(8000))
    synced(start())
    written, deliver = [], sink_module.deliver
    monkeypatch.setattr(sink_module, "deliver", counting)
    # Each is read by a new daemon, so the position must have been saved.
    append([7999, 8000], end="")
    synced(start())
    append([], end="\n")
    append([8001])
    texts = sorted(text for text in synced(start()).values() if text.startswith("row"))
    assert texts == sorted(f"row {number}" for number in [*range(8002), 7999])
    assert written == [3, 2]


def test_a_row_that_was_overwritten_comes_back_when_its_rival_goes(root, index, start, synced, sink):
    sink._replace = True
    watcher = start()
    for name in "xy":
        (root / f"{name}.csv").write_text(f"id,text\n1,from {name}\n")
        assert synced(watcher)["1"] == f"from {name}"
    (root / "y.csv").unlink()
    assert synced(watcher)["1"] == "from x"


def test_a_table_that_was_read_in_parts_is_read_whole_once_it_rests(root, start, synced, index, clock):
    table = root / "t.csv"
    table.write_text("id,text,when\n" + "".join(f"{n},row,{n}\n" for n in range(6000)))
    watcher = start()
    synced(watcher)
    index.delete("0")
    with open(table, "a") as file:
        file.write("new,row,1\n")
    assert {"0", "new"} & synced(watcher).keys() == {"new"}
    clock[0] += 100
    assert "0" in synced(watcher)


def test_a_table_that_never_settles_and_cannot_be_read_is_reported(root, start, synced, clock, caplog):
    watcher = start(settle=2)
    with open(root / "t.csv", "w", 1) as table:
        for _ in range(8):
            print("name,city", file=table)
            clock[0] += 1
            synced(watcher)
    assert "set aside inbox/t.csv: no column 'text'" in caplog.text


def test_lines_outlast_a_file_that_was_added_and_is_then_tailed(root, start, synced, sink, index):
    (root / "app.jsonl").write_text('"line"\n')
    run("add", index.database.path, root)
    watcher = start(tail=(patterns := [str(root / "*.jsonl")]))
    sink.drain(tail := Tail(index, Patterns(patterns), ReadOptions()))
    tail.close()
    (root / "app.jsonl").unlink()
    assert sorted(synced(watcher).values()) == ["line", "one", "two"]
