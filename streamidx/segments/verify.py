"""Checking that the file is whole, and that everything derived agrees with the documents."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamidx.analysis.counts import Terms
from streamidx.arrays import I32, I64, U16, Array
from streamidx.errors import damaged
from streamidx.scoring.weighting import CLASS_AWARE, TF
from streamidx.segments import arrivals, columns, norms, postings, rows, segment
from streamidx.segments.reader import Reader
from streamidx.segments.segment import DELETED, DOCUMENTS, FIRST, LAST, PLACE_BITS
from streamidx.store import documents, pages, schema

_CHUNK_BYTES = 4 << 20


def verify(reader: Reader) -> None:
    """Recount one snapshot, a segment at a time, and raise CorruptionError at the first mismatch."""
    verify_checksums(reader)
    _check_format_1(reader)
    snapshot, manifest = reader.snapshot, reader.snapshot.manifest
    df, anchors = reader.all_own_frequencies()
    counted, tokens = np.zeros(manifest.ids, np.int64), np.zeros(len(manifest.tokens), np.int64)
    for place, record in enumerate(snapshot.segments):
        _check_segment(reader, place, df, anchors)
        ((numbers, entries),) = reader.scan([place])
        counted += np.bincount(entries.terms, minlength=manifest.ids)
        lengths = reader.lengths(record)[:, numbers & segment.PLACE].sum(axis=1, dtype=np.int64)
        tokens[: len(lengths)] += [entries.counts[df[entries.terms] > 0].sum(dtype=np.int64), *lengths[1:]]
        if snapshot.settings.store_text and (id := first_miscounted(reader, place, 0)) is not None:
            raise damaged(f"the term counts of document {id!r} do not match its text")
    totals = tokens.tolist(), np.count_nonzero(df > 0), np.count_nonzero(df)
    if (counted != np.abs(df)).any() or totals != (manifest.tokens, manifest.terms, manifest.used_ids):
        raise damaged("its document frequencies do not match its documents")
    _check_anchors(reader, df, anchors)
    _check_dictionary(reader, df)


def verify_checksums(reader: Reader) -> None:
    """The part of `verify` that needs no counting."""
    connection, snapshot = reader.connection, reader.snapshot
    schema.check_structure(connection)
    schema.check_settings(connection)
    schema.check_terms_view(connection)
    spans = [pages.spanned(*extent) for extent in (*snapshot.extents(), *snapshot.manifest.log)]
    if sum(1 for span in spans for _ in pages.read(connection, span)) != pages.count(connection):
        raise damaged("it has pages that nothing refers to")
    live = int((snapshot.segments[:, DOCUMENTS] - snapshot.segments[:, DELETED]).sum())
    stored = sum(map(len, documents.in_chunks(connection, 1, snapshot.state.arrivals, _CHUNK_BYTES)))
    if not live == stored == snapshot.state.documents == documents.count(connection):
        raise damaged("its count of documents is wrong")


def first_miscounted(reader: Reader, place: int, after: int) -> str | None:
    """The id of a segment's first document after a seq whose row differs from its tokens now."""
    record, settings = reader.snapshot.segments[place], reader.snapshot.settings
    for stored in documents.in_chunks(
        reader.connection, max(record[FIRST], after + 1), record[LAST], _CHUNK_BYTES
    ):
        terms, numbers = arrivals.tokenise(
            settings, [row.content for row in stored], [row.metadata for row in stored]
        )
        # No row has the id that stands for an unknown term here.
        ids = np.where((found := reader.term_ids(terms)) < 0, rows.MOST_TERMS - 1, found)
        expected, _, _ = rows.encode(
            numbers, len(stored), ids, np.zeros(terms.size, np.int32), (1, len(stored))
        )
        actual = reader.rows(reader.numbers_at(np.array([row.seq for row in stored])))
        if not _are_equal(expected, actual):
            for row, one, other in zip(
                stored, columns.pieces(*expected), columns.pieces(*actual), strict=True
            ):
                if one != other:
                    return row.id
    return None


def _check_format_1(reader: Reader) -> None:
    """A file that has not been migrated is read through an index of its documents, but has its own counts."""
    if schema.version(reader.connection, "the index") == 1:
        from streamidx.migrations import format_1

        for _ in format_1.segments(reader.connection):
            pass


def _check_segment(reader: Reader, place: int, df: I32, anchors: U16) -> None:
    record = reader.snapshot.segments[place]
    contents, live, inverted = reader.contents(record), reader.live(record), reader.postings(record)
    chunks = documents.in_chunks(reader.connection, record[FIRST], record[LAST], _CHUNK_BYTES)
    heads: list[tuple[Any, ...]] = [row[:5] for chunk in chunks for row in chunk]
    seqs, ids, labels, added, metadata = ([head[column] for head in heads] for column in range(5))
    if seqs != contents.seqs[live].tolist() or ids != reader.ids(place << PLACE_BITS | live):
        raise damaged(f"segment {record[FIRST]} does not list the documents that are stored")
    kept = segment.merged([contents], [live]).columns
    if not _are_equal(kept, columns.build(metadata, labels, np.array(added, np.int64))):
        raise damaged(f"the columns of segment {record[FIRST]} do not match its metadata")
    entries, tally = reader.decode(contents.rows), reader.workspace.tally(len(df))
    terms, counts = postings.count_terms(entries, tally)
    # Which terms are in the masses cannot be told once they have left the index.
    if not _are_equal(inverted[:-1], postings.invert(entries, terms, terms, counts, tally)[0][:-1]):
        raise damaged(f"the postings of segment {record[FIRST]} do not match its rows")
    tf, bounds = TF[reader.snapshot.settings.weighting.tf], norms.stored(reader, record)
    values = tf(entries.counts.astype(float)) * anchors[entries.terms] * norms.ANCHOR_UNIT
    owners = np.repeat(np.arange(record[DOCUMENTS]), np.diff(entries.starts))
    anchored = np.sqrt(np.bincount(owners, values * values, record[DOCUMENTS]))
    if (bounds.values[live] * 2.0**bounds.exponent > anchored[live] * (1 + 1e-12)).any():
        raise damaged(f"a norm of segment {record[FIRST]} is above its bound")


def _check_anchors(reader: Reader, df: I32, anchors: U16) -> None:
    weighting = reader.snapshot.settings.weighting
    weights = weighting.curve(reader.snapshot.manifest.documents)(df) * (weighting.idf not in CLASS_AWARE)
    if (anchors * norms.ANCHOR_UNIT > np.abs(weights)).any():
        raise damaged("an anchor is above its term's weight")


def _check_dictionary(reader: Reader, df: I32) -> None:
    """Plain SQL must see every term of a text, with its df."""
    unseen: I64 = df.astype(np.int64).clip(0)
    for layout in reader.snapshot.manifest.dictionary:
        run = reader.run_of(layout)
        if not np.array_equal(reader.term_ids(run.terms), run.ids):
            raise damaged("its dictionary does not find its own terms")
    cursor = reader.connection.execute("SELECT term, df FROM terms")
    while some := cursor.fetchmany(1 << 16):
        names, counts = zip(*some, strict=True)
        ids = reader.term_ids(Terms.of(names))
        if (ids < 0).any() or (unseen[ids] != counts).any():
            raise damaged("the terms view has a wrong df")
        unseen[ids] = 0
    if unseen.any():
        raise damaged(f"the terms view lacks {reader.terms(np.flatnonzero(unseen)[:1])[0]!r}")


def _are_equal(one: Iterable[Array], other: Iterable[Array]) -> bool:
    return all(map(np.array_equal, one, other))
