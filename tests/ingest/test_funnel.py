import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamidx import InputError, StorageError
from streamidx.errors import BusyError
from streamidx.ingest import funnel as funnel_module
from streamidx.ingest.funnel import Funnel
from streamidx.segments.batch import Batch


def batch(text, id=None):
    one = Batch()
    one.append(text, id)
    return one


def held(funnel):
    """Keep the funnel inside a commit until the returned event is set."""
    entered, release = threading.Event(), threading.Event()
    funnel.run(lambda: (entered.set(), release.wait(10)))
    assert entered.wait(10)
    return release


def test_waiting_writes_share_a_commit_in_order(index):
    with Funnel(index) as funnel:
        release = held(funnel)
        futures = [
            funnel.submit(batch("old", "a")),
            funnel.run(lambda: index.delete("a", "b")),
            funnel.submit(batch("new")),
        ]
        assert funnel.submit(batch("withdrawn")).cancel()
        assert not any(future.done() for future in futures)
        release.set()
    (stored,) = index.documents()
    assert [future.result() for future in futures] == [["a"], 1, [stored.id]]
    assert (stored.text, funnel.commits) == ("new", 2)
    with pytest.raises(StorageError, match="shutting down"):
        funnel.submit(batch("late"))


def test_a_faulty_write_fails_alone(index):
    def faulty():
        index.add_batch(batch("half"))
        raise InputError("no")

    with Funnel(index) as funnel:
        release = held(funnel)
        _, bad, _ = funnel.submit(batch("one")), funnel.run(faulty), funnel.submit(batch("two"))
        release.set()
    assert isinstance(bad.exception(), InputError)
    assert [document.text for document in index.documents()] == ["one", "two"]


def test_a_full_queue_pushes_back(index, monkeypatch):
    monkeypatch.setattr(funnel_module, "MAX_WAITING_DOCUMENTS", 1)
    with Funnel(index) as funnel, ThreadPoolExecutor() as pool:
        release = held(funnel)
        funnel.submit(batch("one"))
        with pytest.raises(BusyError):
            funnel.submit(batch("refused"), timeout=0.01)
        patient = pool.submit(funnel.submit, batch("two"))
        release.set()
        patient.result().result()
    assert [document.text for document in index.documents()] == ["one", "two"]
