"""Keeping a vectorizer's features in step with an index file."""

import sqlite3

import numpy as np

from streamidx.analysis.counts import Terms
from streamidx.segments.reader import Reader
from streamidx.segments.writer import Transaction
from streamidx.errors import InputError
from streamidx.sklearn.features import Features
from streamidx.store import columns, segments

_ROWS_PER_READ = 1 << 15


def catch_up(features: Features, reader: Reader) -> None:
    """Make a draft reflect the last commit. That costs next to nothing if it does already."""
    with reader.snapshot(counts=False):
        if features.stamp == _stamp(reader.connection, segments.load_state(reader.connection)):
            return
    with reader.snapshot():
        replica = reader.replica
        if features.width:
            placed = features.intern(Terms.of(columns.load(reader.connection)))
            if not np.array_equal(placed[: len(features.placed)], features.placed):
                raise InputError(
                    f"{reader.database.name} is not the file that gave this vectorizer its columns"
                )
            features.placed = placed
        ids = features.intern(replica.vocabulary.terms)
        features.df[:] = features.totals[:] = 0
        features.df[ids], features.documents = replica.df[: len(ids)], replica.documents
        if features.max_features:
            for rows in np.array_split(replica.live_rows(), 1 + replica.size // _ROWS_PER_READ):
                entries = replica.read(rows)
                np.add.at(features.totals, ids[entries.terms], entries.counts)
        features.stamp = _stamp(reader.connection, segments.load_state(reader.connection))


def save(features: Features, transaction: Transaction) -> None:
    """Place a draft's new terms, in the transaction that wrote the texts it learnt from."""
    new = features.place()
    with transaction.changing():
        if len(new):
            columns.append(transaction.connection, len(features.placed) - len(new), features.strings(new))
        features.stamp = _stamp(transaction.connection, transaction.state)


def _stamp(connection: sqlite3.Connection, state: segments.State) -> tuple[int, ...]:
    # Any add raises the arrivals, and any delete without one lowers the documents.
    return state.arrivals, state.documents, state.rebuilt, columns.count(connection)
