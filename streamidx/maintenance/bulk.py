"""Adding many documents in batches, and compacting."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from streamidx.checks import whole_number
from streamidx.errors import StreamidxError
from streamidx.segments.batch import Batch, batches
from streamidx.segments.writer import Transaction, Writer, Written
from streamidx.store import sources
from streamidx.threads import all_at_once

# After this much text a checkpoint is due, and mostly waits for the disk: the next batch is read meanwhile.
LARGE_BYTES = 8 << 20
# The caller's iterator may itself write, and must then be willing to wait for the checkpoint.
_PATIENT = 10  # seconds


def add_many(
    writer: Writer,
    records: Iterable[Any],
    batch_size: int | None,
    progress: bool,
    put: Callable[[Transaction, Batch], Written],
) -> int:
    if batch_size is not None:
        batch_size = whole_number("batch_size", batch_size, 1)
    read = partial(next, batches(records, batch_size, progress), None)
    count = 0
    try:
        batch = read()
        while batch:
            is_large = (
                batch.bytes >= LARGE_BYTES and not writer.current and writer.database.timeout >= _PATIENT
            )
            with writer.transaction() as transaction:
                tally = put(transaction, batch).tally
                if is_large:
                    writer.database.defer_checkpoint(transaction.connection)
            count += tally.added + tally.replaced + tally.unchanged
            batch = all_at_once([read, writer.database.checkpoint])[0] if is_large else read()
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
