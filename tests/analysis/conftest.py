import pytest

from streamidx import kernels


@pytest.fixture(params=["interpreted", "compiled"])
def both_modes(request, monkeypatch):
    monkeypatch.setattr(kernels, "mode", request.param)


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setattr(kernels, "mode", "compiled")
