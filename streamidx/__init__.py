"""A streaming TF-IDF index in one SQLite file, always equal to a fresh scikit-learn fit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamidx.analysis.analyzer import Analyzer
    from streamidx.errors import CorruptionError, InputError, NotFoundError, StorageError, StreamidxError
    from streamidx.index import Index
    from streamidx.records import Document, Hit, Match
    from streamidx.scoring.weighting import Weighting

__all__ = [
    "Analyzer",
    "CorruptionError",
    "Document",
    "Hit",
    "Index",
    "InputError",
    "Match",
    "NotFoundError",
    "StorageError",
    "StreamidxError",
    "Weighting",
]

_HOMES = {
    "Analyzer": "analysis.analyzer",
    "Document": "records",
    "Hit": "records",
    "Index": "index",
    "Match": "records",
    "Weighting": "scoring.weighting",
}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that `streamidx --help` does not wait for numpy.
    if name not in __all__:
        raise AttributeError(f"module 'streamidx' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"streamidx.{_HOMES.get(name, 'errors')}"), name)
    return value
