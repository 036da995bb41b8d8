import os
import sys
import threading
from pathlib import Path

import pytest

from streamidx import InputError
from streamidx.ingest import reading, workers
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.fields import one_by_one
from streamidx.ingest.reading import Input, read_all

pytestmark = pytest.mark.usefixtures("in_scratch")

# A real worker, whose HTML reader misbehaves as the page tells it to.
WORKER = """
import ctypes, os, time
from streamidx.ingest import workers
from streamidx.ingest.readers import web_pages
from streamidx.ingest.readers.content import Content

def misbehave(page):
    open(f"{os.getpid()}.pid", "w").close()
    print("noise", flush=True)
    if page == "crash":
        ctypes.string_at(0)
    time.sleep(600 * (page == "hang"))
    bytearray((5 << 30) * (page == "greed"))
    return Content(page)

web_pages.from_html = misbehave
workers.work()
"""


@pytest.fixture(autouse=True)
def no_worker_is_left(in_scratch, monkeypatch):
    monkeypatch.setattr(workers, "COMMAND", [sys.executable, "-c", WORKER])
    yield
    for path in Path().glob("*.pid"):
        with pytest.raises(ProcessLookupError):
            os.kill(int(path.stem), 0)


def pages(*texts, suffix="html"):
    for number, text in enumerate(texts):
        Path(f"{number}.{suffix}").write_text(text)
    return [Input(f"{number}.{suffix}", f"{number}.{suffix}") for number in range(len(texts))]


def outcome(rows):
    ((_, row),) = one_by_one(rows)
    return str(row) if isinstance(row, InputError) else row[0]


def test_files_come_in_order_and_a_crash_costs_only_its_own():
    texts = [f"page {number}" for number in range(40)]
    inputs = pages("crash", "greed", *texts) + pages("plain", suffix="txt")
    crash, greed, *rest = (outcome(rows) for _, rows in read_all(inputs, ReadOptions()))
    assert "crashed" in crash and rest == [*texts, "plain"]
    assert "out of memory" in greed or sys.platform != "linux"


def test_a_hang_is_given_up_and_the_next_file_is_read(monkeypatch):
    monkeypatch.setattr(reading, "thread_count", lambda _: 1)
    monkeypatch.setattr(workers, "TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(workers, "TIMEOUT_SECONDS_PER_MB", 1000)
    hang, large = (outcome(rows) for _, rows in read_all(pages("hang", "x" * 10**5), ReadOptions()))
    assert "given up after" in hang and large == "x" * 10**5


def test_a_stop_does_not_wait_for_a_hang():
    stop = threading.Event()
    threading.Timer(0.5, stop.set).start()
    found = [outcome(rows) for _, rows in read_all(pages("hang", "hang", "hang"), ReadOptions(), stop=stop)]
    assert found == ["the daemon stopped before the file was read"] * 3
