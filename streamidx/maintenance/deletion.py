"""Deleting by filter, by age or by count."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from streamidx.checks import whole_number
from streamidx.errors import InputError
from streamidx.search import collectors, filters
from streamidx.search.tree import And, Not, Or, Query
from streamidx.segments.reader import Reader
from streamidx.segments.writer import Writer
from streamidx.store import documents
from streamidx.times import ago


def delete_where(writer: Writer, where: Any, dry_run: bool = False) -> int:
    return _delete(writer, partial(filters.parse, where), None, dry_run)


def expire(
    writer: Writer,
    older_than: timedelta | date | None,
    keep_last: int | None,
    by: str | None = None,
    dry_run: bool = False,
) -> int:
    if older_than is None and by is not None:
        raise InputError("by needs older_than: keep_last goes by the order of arrival")
    if older_than is None and keep_last is None:
        raise InputError("expire needs older_than or keep_last")
    if keep_last is not None:
        keep_last = whole_number("keep_last", keep_last)
    if older_than is None:
        return _delete(writer, lambda _: Or(()), keep_last, dry_run)
    field = "_added" if by is None else by
    check_time_field("by", field)
    return _delete(writer, partial(_all_before, field, _limit(older_than, field)), keep_last, dry_run)


def check_time_field(option: str, field: Any) -> None:
    if not isinstance(field, str) or field.startswith("$") or field in ("_id", "_label"):
        raise InputError(f"{option} must name a metadata field, not {field!r}")


def _limit(older_than: Any, field: str) -> date:
    if isinstance(older_than, timedelta) and older_than >= timedelta(0):
        return ago(older_than)
    is_naive = isinstance(older_than, datetime) and older_than.tzinfo is None
    if isinstance(older_than, date) and not (is_naive and field == "_added"):
        return older_than
    raise InputError(
        f"older_than must be a timedelta from 0, a date or a datetime with a zone, not {older_than!r}"
    )


def _all_before(field: str, limit: date, reader: Reader) -> Query:
    """A document with several times is as old as its latest."""
    earlier = filters.parse({field: {"$lt": limit}}, reader)
    return (
        earlier if field == "_added" else And((earlier, Not(filters.parse({field: {"$gte": limit}}, reader))))
    )


def _delete(writer: Writer, query: Callable[[Reader], Query], keep_last: int | None, dry_run: bool) -> int:
    """The query's matches, and then all but the newest `keep_last`."""
    if dry_run:
        with (
            writer.current.read() if writer.current else writer.readers.open(check_tokeniser=False) as reader
        ):
            matches = len(collectors.all_matches(reader, query(reader)))
            return (
                matches if keep_last is None else max(matches, reader.snapshot.manifest.documents - keep_last)
            )
    with writer.transaction() as transaction:
        with transaction.read() as reader:
            seqs = reader.seqs(collectors.all_matches(reader, query(reader)))
        removed = transaction.remove(seqs.tolist())
        if keep_last is not None:
            with writer.change():
                oldest = documents.seqs_oldest(
                    transaction.connection, transaction.state.documents - keep_last
                )
            removed += transaction.remove(oldest)
    return removed
