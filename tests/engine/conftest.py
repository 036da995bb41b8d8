import pytest

from streamidx import jit
from streamidx.engine import blocks, merges, reader, scorer, writer


@pytest.fixture
def tiny_sizes(monkeypatch):
    """Segments, blocks and thresholds small enough for a few dozen documents to cross every boundary."""
    for module, name, value in [
        (jit, "mode", "compiled"),
        (writer, "SEGMENT_BYTES", 200),
        (writer, "OVERLAP_BYTES", 400),
        (merges, "FULL", 160),
        (merges, "FAN_IN", 3),
        (blocks, "MOST_ROWS", 70),
        (blocks, "MOST_ENTRIES", 400),
        (blocks, "DENSE_SHARE", 1 / 32),
        (scorer, "LONGEST_TAIL", 10),
        (scorer, "BUILD_COST", 300),
        (scorer, "REVIEW_EVERY", 5),
        (scorer, "DIRECT_ADVANTAGE", 10),
        (reader, "FEWEST_DEAD", 40),
    ]:
        monkeypatch.setattr(module, name, value)
