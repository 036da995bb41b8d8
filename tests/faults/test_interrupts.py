"""Ctrl-C at every point where Python can deliver it: as a function starts, and after a built-in returns."""

import gc
import inspect
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count

import pytest

from streamidx import Index, StorageError, kernels, threads
from streamidx.segments import backlog, cache, shared_cache
from streamidx.store import documents
from streamidx.store.scopes import scoped

# All points in these files are tried, and a sample of the others.
LOCKING = tuple(
    f"{name}.py"
    for name in ("lock", "scopes", "handle", "pool", "database", "readers", "index", "_descriptor")
)


def interrupted(work, nth):
    """The KeyboardInterrupt from the nth point, or None if the work has fewer."""
    points, others = count(), count()

    def profile(frame, event, argument):
        # Raising here as a generator resumes would skip its handlers, which no signal does.
        starts = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        if not (starts or event == "c_return") or frame.f_code.co_name == "__del__":
            return
        if (frame.f_code.co_filename.endswith(LOCKING) or next(others) % 97 == 0) and next(points) == nth:
            raise KeyboardInterrupt

    gc.disable()  # Python ignores an interrupt in the finalizer of some other test's garbage.
    try:
        sys.setprofile(profile)
        work()
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.setprofile(None)
        gc.enable()
    return None


def each_interrupt(work):
    """Keeps each traceback while the test looks round, as an interactive shell does."""
    for nth in count():
        if (error := interrupted(work, nth)) is None:
            assert nth > 10
            return
        yield error


@pytest.fixture
def other(index, path, monkeypatch):
    monkeypatch.setattr(kernels, "mode", "interpreted")
    with Index(path, timeout=0) as opened:
        for handle in (index, opened):
            handle.add("warm up", id="a")
            handle.search("warm")
            handle.delete("a")
        yield opened


def test_a_transaction_is_whole_or_absent_and_frees_its_locks(index, other):
    def work():
        with index.transaction():
            index.add("red fox", id="a")
            index.add("red den", id="b")

    for _ in each_interrupt(work):
        assert other.delete("a", "b") in (0, 2)
        assert index.writer.current is None
        assert index.delete("a") == 0
    assert len(other) == 2
    index.verify()


def test_an_interrupt_that_is_caught_inside_a_transaction_never_commits_half_a_write(index, other):
    def inner():
        with index.transaction():
            index.add("red fox", id="a")
            index.add("red den", id="b")

    for nth in count(0, 2):
        with suppress(StorageError), index.transaction():
            error = interrupted(inner, nth)
        assert other.df("red") == other.delete("a", "b") != 1
        if error is None:
            break
    index.verify()


def test_a_search_leaves_no_old_snapshot_and_no_lock(index, other):
    other.add("red 0", id="a")
    for number, _ in enumerate(each_interrupt(lambda: index.search("red")), 1):
        other.add(f"red w{number}", id="a")
        with ThreadPoolExecutor(1) as pool:
            hits = pool.submit(index.search, "red").result(60)
        assert [(hit.text, hit.score) for hit in hits] == [(f"red w{number}", pytest.approx(0.5**0.5))]
        other.add("red 0", id="a")


def test_an_interrupt_while_loading_ahead_spoils_no_later_search(index, other, monkeypatch):
    def publish(self, extents):
        if inspect.currentframe().f_back.f_back.f_code.co_name == "_load_some":
            raise KeyboardInterrupt
        real(self, extents)

    other.add("some words", id="found")
    real = cache.PageCache.publish
    monkeypatch.setattr(shared_cache, "_BUSY", 1)
    monkeypatch.setattr(shared_cache, "_MOST_CAUGHT_UP", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cache.PageCache, "publish", publish)
        index.df("words")
    assert [hit.id for hit in index.search("words")] == ["found"]


def test_a_long_read_does_not_stay_behind_to_block_compaction(index, other):
    index.add_many(["red fox", "red den"])
    for _ in each_interrupt(lambda: list(index.documents())):
        other.compact()


def test_nested_reads_lose_no_connection_and_keep_no_snapshot(index, other, monkeypatch):
    monkeypatch.setattr(index.database.handle.readers, "_most_idle", 1)

    def work():
        with index.database.read() as outer, index.database.read() as inner:
            next(outer.execute("SELECT * FROM sqlite_master"))
            next(inner.execute("SELECT * FROM sqlite_master"))

    for _ in each_interrupt(work):
        other.add("red", id="a")
        other.compact()
    index.close()
    assert not index.database.handle.readers


def test_a_scope_passes_errors_on_as_they_are_and_suits_an_exit_stack():
    ended = []

    @scoped
    def scope():
        try:
            yield
        finally:
            ended.append(True)

    with pytest.raises(StopIteration), scope():
        next(iter(()))
    with ExitStack() as stack:
        stack.enter_context(scope())
        assert len(ended) == 1
    assert len(ended) == 2


def test_an_interrupt_while_a_helper_thread_starts_leaves_it_nothing_to_write(index, monkeypatch):
    def start(thread):
        real_start(thread)
        helpers.append(thread)
        time.sleep(0.05)
        raise KeyboardInterrupt

    def insert(*arguments, **keywords):
        rolled_back.wait(1)
        real_insert(*arguments, **keywords)

    helpers, rolled_back = [], threading.Event()
    real_start, real_insert = threading.Thread.start, documents.insert
    monkeypatch.setattr(threading.Thread, "start", start)
    monkeypatch.setattr(documents, "insert", insert)
    monkeypatch.setattr(threads, "thread_count", lambda asked: 2)
    with pytest.raises(KeyboardInterrupt):
        index.add("red", metadata={"pad": " " * backlog.OVERLAP_BYTES})
    rolled_back.set()
    helpers[0].join()
    index.verify()
