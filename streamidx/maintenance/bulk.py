"""Adding many documents in batches, and compacting."""

from collections.abc import Callable, Iterable
from typing import Any

from streamidx.checks import whole_number
from streamidx.errors import StreamidxError
from streamidx.segments.batch import Batch, batches
from streamidx.segments.writer import Transaction, Writer, Written
from streamidx.store import sources


def add_many(
    writer: Writer,
    records: Iterable[Any],
    batch_size: int | None,
    progress: bool,
    put: Callable[[Transaction, Batch], Written],
) -> int:
    if batch_size is not None:
        batch_size = whole_number("batch_size", batch_size, 1)
    groups = batches(records, batch_size, progress)
    count = 0
    try:
        for batch in groups:
            with writer.transaction() as transaction:
                tally = put(transaction, batch).tally
            count += tally.added + tally.replaced + tally.unchanged
    except BaseException as error:
        done = f"{count} documents before its batch were " + ("written" if writer.current else "committed")
        if isinstance(error, StreamidxError):
            raise type(error)(f"{error}; {done}") from error.__cause__
        error.add_note(f"streamidx: {done}")
        raise
    return count


def compact(writer: Writer) -> None:
    writer.check_idle("compact")
    with writer.change() as transaction:
        transaction.edit(lambda segments: segments.compact())
        sources.forget_unused(transaction.connection)
    writer.database.vacuum()
