import gc
import os

import pytest

from streamidx import Index, kernels
from streamidx.segments import backlog, merge_policy, segment, segment_writer, shared_cache, term_writer

# Under "auto", whether a kernel is interpreted would depend on the tests that ran before. This pins the mode
# in subprocesses too; a test of another mode sets its own.
kernels.mode = os.environ["STREAMIDX_KERNELS"] = "compiled"


def pytest_collection_finish():
    # Or each full collection would walk all that Dask, scikit-learn and the rest have imported.
    gc.freeze()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index.db"


@pytest.fixture
def index(path):
    with Index(path) as opened:
        yield opened


@pytest.fixture
def tiny_sizes(monkeypatch):
    """Limits small enough for a few hundred documents to cross every boundary."""
    for module, name, value in [
        (backlog, "PART_BYTES", 200),
        (backlog, "OVERLAP_BYTES", 400),
        (segment, "MOST_DOCUMENTS", 300),
        (segment_writer, "OVERLAP_TOKENS", 100),
        (merge_policy, "FAN_IN", 3),
        (term_writer, "LOG_LIMITS", (60, 60)),
        (term_writer, "LARGEST_RUN", 20),
        (shared_cache, "_SMALLEST", 1),
        (shared_cache, "_ROOM_PER_BYTE", 8),
    ]:
        monkeypatch.setattr(module, name, value)
