import pytest

from streamidx import jit


@pytest.fixture(params=["interpreted", "compiled"])
def both_modes(request, monkeypatch):
    monkeypatch.setattr(jit, "mode", request.param)


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setattr(jit, "mode", "compiled")
