"""From Kafka's messages to batches: JSON values, keys as ids, and null values as deletes."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import xxhash

from streamidx.errors import InputError
from streamidx.ingest.batches import SourceBatch
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding, files, json_records
from streamidx.ingest.readers.fields import named


def message_batches(
    messages: Sequence[Any], source: str, options: ReadOptions, date_orders: dict[str, str]
) -> Iterator[SourceBatch]:
    """A row's place is the number of its message in `messages`."""
    for deletes, records in _between_deletes(messages, options):
        batch = SourceBatch(source, deletes=deletes, original=lambda n: messages[n].value() or b"")
        batch.fill(files.rows_of_stream(iter(records), source, options, date_orders))
        batch.name_rows(
            lambda n: f"{messages[n].partition()}-{messages[n].offset()}-{fingerprint(messages[n])}"
        )
        batch.place_name = lambda n: f"partition {messages[n].partition()}, offset {messages[n].offset()}"
        yield batch


def _between_deletes(messages: Sequence[Any], options: ReadOptions) -> Iterator[tuple[list[str], list[Any]]]:
    """A batch's deletes go before its records, so the delete of one of those starts the next."""
    deletes: list[str] = []
    records: list[tuple[int, Any]] = []
    ids: set[str] = set()
    for number, message in enumerate(messages):
        try:
            if message.value() is not None:
                record, id = _record(message, options)
                records.append((number, record))
                ids.add(str(id))
            elif (key := _key(message)) is None:
                raise InputError("the message has neither a key nor a value")
            else:
                if key in ids:
                    yield deletes, records
                    deletes, records, ids = [], [], set()
                deletes.append(options.id_prefix + key)
        except InputError as error:
            records.append((number, error))
    yield deletes, records


def _record(message: Any, options: ReadOptions) -> tuple[dict[str, Any], Any]:
    """With its id, which is the message's key if it has none of its own."""
    text = str(message.value(), options.codec, decoding.MARK_ERRORS)
    parse = json_records.plain_lines if options.format == "lines" else json_records.json_lines
    _, record = next(parse([text], 0, options), (0, InputError("the message is empty")))
    if isinstance(record, InputError):
        raise record
    if isinstance(record, str):
        record = {options.text[0]: record}
    if not isinstance(record, dict):
        raise InputError(f"expected a JSON object or string, not {text.strip()[:20]}")
    field = _id_field(options.id or "id", tuple(record))
    if record.get(field) in (None, "") and (key := _key(message)):
        record[field] = key
    return record, record.get(field)


@lru_cache(1000)
def _id_field(wanted: str, names: tuple[str, ...]) -> str:
    return next(iter(named(wanted, names)), wanted)


def fingerprint(message: Any) -> str:
    """Tells a message from one that had its offset before the topic was made anew."""
    content = (message.key() or b"") + (message.value() or b"")
    return xxhash.xxh32_hexdigest(content, message.timestamp()[1] % (1 << 32))


def _key(message: Any) -> str | None:
    try:
        return (message.key() or b"").decode() or None
    except UnicodeDecodeError:
        raise InputError("the key is not UTF-8 text, so it cannot be an id") from None
