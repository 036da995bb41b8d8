"""From Kafka's messages to batches: JSON values, keys as ids, and null values as deletes."""

from collections.abc import Iterator, Sequence
from typing import Any

import xxhash

from streamidx.errors import InputError
from streamidx.ingest.batches import SourceBatch
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding, files, json_records
from streamidx.ingest.readers.fields import named


class MessageReader:
    def __init__(self, source: str, options: ReadOptions, date_orders: dict[str, str]) -> None:
        self._source = source
        self._options = options
        self._date_orders = date_orders
        self._id_field = options.id or "id"
        self._id_fields: dict[tuple[str, ...], str] = {}

    def batches(self, messages: Sequence[Any]) -> Iterator[SourceBatch]:
        """A batch's deletes go before its rows, so the delete of one of those starts the next."""
        records: list[tuple[int, Any]] = []
        deletes: list[str] = []
        ids: set[str] = set()
        for number, message in enumerate(messages):
            try:
                if message.value() is not None:
                    records.append((number, record := self._record(message)))
                    ids.add(str(record.get(self._id_field_of(record))))
                    continue
                if (key := _key(message)) is None:
                    raise InputError("the message has neither a key nor a value")
            except InputError as error:
                records.append((number, error))
                continue
            if key in ids:
                yield self._batch(records, deletes, messages)
                records, deletes, ids = [], [], set()
            deletes.append(self._options.id_prefix + key)
        yield self._batch(records, deletes, messages)

    def _record(self, message: Any) -> dict[str, Any]:
        text = str(message.value(), self._options.codec, decoding.MARK_ERRORS)
        parse = json_records.plain_lines if self._options.format == "lines" else json_records.json_lines
        _, record = next(parse([text], 0, self._options), (0, InputError("the message is empty")))
        if isinstance(record, InputError):
            raise record
        if isinstance(record, str):
            record = {self._options.text[0]: record}
        if not isinstance(record, dict):
            raise InputError(f"expected a JSON object or string, not {text.strip()[:20]}")
        if record.get(id_field := self._id_field_of(record)) in (None, "") and (key := _key(message)):
            record[id_field] = key
        return record

    def _id_field_of(self, record: dict[str, Any]) -> str:
        """As the record spells it."""
        if self._id_field in record:
            return self._id_field
        if (names := tuple(record)) not in self._id_fields:
            self._id_fields[names] = [*named(self._id_field, names), self._id_field][0]
        return self._id_fields[names]

    def _batch(
        self, records: list[tuple[int, Any]], deletes: list[str], messages: Sequence[Any]
    ) -> SourceBatch:
        batch = SourceBatch(self._source, deletes=deletes, original=lambda n: messages[n].value() or b"")
        batch.fill(files.rows_of_stream(iter(records), self._source, self._options, self._date_orders))
        batch.name_rows(
            lambda n: f"{messages[n].partition()}-{messages[n].offset()}-{fingerprint(messages[n])}"
        )
        batch.spell_place = lambda n: f"partition {messages[n].partition()}, offset {messages[n].offset()}"
        return batch


def fingerprint(message: Any) -> str:
    """Tells a message from one that had its offset before the topic was made anew."""
    content = (message.key() or b"") + (message.value() or b"")
    return xxhash.xxh32_hexdigest(content, message.timestamp()[1] % (1 << 32))


def _key(message: Any) -> str | None:
    try:
        return (message.key() or b"").decode() or None
    except UnicodeDecodeError:
        raise InputError("the key is not UTF-8 text, so it cannot be an id") from None
