"""Writes that take many documents at once, by iterable, by filter or by age."""

import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from streamidx.checks import whole_number
from streamidx.errors import InputError, StreamidxError
from streamidx.segments.batch import batches
from streamidx.segments.segment_writer import SegmentWriter
from streamidx.segments.writer import Transaction, Writer
from streamidx.store import documents, sources
from streamidx.store.documents import microseconds

_LATEST = microseconds(datetime.max.replace(tzinfo=UTC))


def add_many(writer: Writer, records: Iterable[Any], batch_size: int | None, progress: bool) -> int:
    if batch_size is not None:
        batch_size = whole_number("batch_size", batch_size, 1)
    groups = batches(records, batch_size, progress)
    count = 0
    try:
        for batch in groups:
            with writer.transaction() as transaction:
                transaction.put(batch)
            count += len(batch)
    except BaseException as error:
        done = f"{count} documents before its batch were " + ("written" if writer.current else "committed")
        if isinstance(error, StreamidxError):
            raise type(error)(f"{error}; {done}") from error.__cause__
        error.add_note(f"streamidx: {done}")
        raise
    return count


def delete_where(writer: Writer, where: Any) -> int:
    with writer.transaction() as transaction:
        return remove_matching(transaction, where)


def remove_matching(transaction: Transaction, where: Any) -> int:
    from streamidx.search import collectors, filters

    with transaction.read() as reader:
        seqs = reader.seqs(collectors.all_matches(reader, filters.parse(where, reader)))
    return transaction.remove(seqs.tolist())


def remove_old(transaction: Transaction, before: int | None, keep_last: int | None) -> int:
    """Delete what was added before a moment (microseconds), then all but the newest `keep_last`."""
    removed = 0
    if before is not None and before > 0:
        removed = remove_matching(transaction, {"_added": {"$lt": documents.moment(min(before, _LATEST))}})
    if keep_last is not None:
        with transaction.changing():
            oldest = documents.seqs_oldest(transaction.connection, transaction.state.documents - keep_last)
        removed += transaction.remove(oldest)
    return removed


def expire(writer: Writer, older_than: timedelta | datetime | None, keep_last: int | None) -> int:
    if older_than is None and keep_last is None:
        raise InputError("expire needs older_than or keep_last")
    if keep_last is not None:
        keep_last = whole_number("keep_last", keep_last)
    before = None
    if isinstance(older_than, timedelta) and older_than >= timedelta(0):
        before = max(microseconds(datetime.now(UTC)) - older_than // timedelta(microseconds=1), -sys.maxsize)
    elif isinstance(older_than, datetime) and older_than.utcoffset() is not None:
        before = microseconds(older_than)
    elif older_than is not None:
        raise InputError(
            f"older_than must be a timedelta from 0 or a datetime with a zone, not {older_than!r}"
        )
    with writer.transaction() as transaction:
        return remove_old(transaction, before, keep_last)


def compact(writer: Writer) -> None:
    writer.check_idle("compact")
    with writer.transaction() as transaction, transaction.changing():
        transaction.edit(SegmentWriter.compact)
        sources.forget_unused(transaction.connection)
    writer.database.vacuum()
