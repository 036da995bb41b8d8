import pytest

from streamidx import Index


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index.db"


@pytest.fixture
def index(path):
    with Index(path) as opened:
        yield opened
