"""Keeping a vectorizer's features in step with an index file."""

import sqlite3

import numpy as np

from streamidx.analysis.counts import Terms
from streamidx.errors import InputError
from streamidx.index import Index
from streamidx.sklearn.features import Features
from streamidx.store import columns
from streamidx.store.state import State
from streamidx.vectors import term_counts


class FeatureFile(Index):
    """An index with one more table, of the columns that a vectorizer has given its terms."""

    def catch_up(self, features: Features) -> None:
        """Make a draft reflect the last commit. That costs next to nothing if it does already."""
        with self.readers.open() as reader:
            stamp = _stamp(reader.connection, reader.snapshot.state)
            if features.stamp == stamp:
                return
            if features.width:
                placed = features.intern(Terms.of(columns.load(reader.connection)))
                if not np.array_equal(placed[: len(features.placed)], features.placed):
                    raise InputError(
                        f"{self.database.name} is not the file that gave this vectorizer its columns"
                    )
                features.placed = placed
            df, (ids, terms) = reader.all_df(), reader.sorted_terms()
            live, feature_of = np.flatnonzero(df[ids] > 0), np.zeros(len(df), np.int64)
            feature_of[ids[live]] = features.intern(terms.take(live))
            features.df[:] = features.totals[:] = 0
            features.df[feature_of[ids[live]]], features.documents = (
                df[ids[live]],
                reader.snapshot.state.documents,
            )
            if features.max_features:
                for _, entries in term_counts(reader):
                    np.add.at(features.totals, feature_of[entries.terms], entries.counts)
            features.stamp = stamp

    def save(self, features: Features) -> None:
        """Place a draft's new terms, in the transaction that wrote the texts it learnt from."""
        new = features.place()
        with self.writer.change() as transaction:
            if len(new):
                columns.append(transaction.connection, len(features.placed) - len(new), features.strings(new))
            features.stamp = _stamp(transaction.connection, transaction.state)


def _stamp(connection: sqlite3.Connection, state: State) -> tuple[int, ...]:
    # Any add raises the arrivals, and any delete without one lowers the documents.
    return state.arrivals, state.documents, state.rebuilt, columns.count(connection)
