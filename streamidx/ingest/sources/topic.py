"""Following all partitions of a Kafka topic. The offsets are in the index, not in a consumer group."""

import threading
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import orjson

from streamidx.index import Index
from streamidx.ingest.batches import SourceBatch
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.sources.kafka_messages import fingerprint, message_batches
from streamidx.ingest.sources.kafka_settings import KafkaSettings, client_library
from streamidx.ingest.sources.source import Deliveries, Delivery, Source, Unavailable, log
from streamidx.sources import Sources

TIMEOUT_SECONDS = 5.0
_POLL_SECONDS = 0.1
_METADATA_SECONDS = 10.0
_MESSAGES_PER_COMMIT = 20_000
_MADE_ANEW = "all partitions", "the topic has been made anew or cut short: read from its start"


class Topic(Source):
    """For each partition the position has the next offset, and the fingerprint of the message before it.

    That message is fetched again at each start. If it differs, the topic has been made anew.
    """

    def __init__(self, index: Index, settings: KafkaSettings, options: ReadOptions) -> None:
        self.name = f"{settings.servers}/{settings.topic}"
        self._index = index
        self._settings = settings
        self._options = options
        self._kafka = client_library()
        self._consumer: Any = None
        self._source = self._last_error = ""
        self._offsets: dict[int, tuple[int, str]] = {}
        self._date_orders: dict[str, str] = {}
        self._assigned: list[int] = []
        self._metadata_due = 0.0

    def wait(self, stop: threading.Event) -> None:
        """Reading waits for messages by itself."""

    def read(self) -> Deliveries:
        self._consumer = self._consumer or self._settings.consumer(self._note_error)
        try:
            if not self._assigned or time.monotonic() >= self._metadata_due:
                yield from self._assign()
            yield from self._take(self._consumer.consume(_MESSAGES_PER_COMMIT, _POLL_SECONDS))
        except self._kafka.KafkaException as error:
            # Whatever this takes is fetched again. It brings the brokers' own account of the fault.
            self._assigned = []
            self._consumer.consume(100, 0)
            raise Unavailable(self._settings.masked(self._last_error or error.args[0].str())) from None

    def close(self) -> Sequence[Delivery]:
        if self._consumer:
            self._consumer.close()
        self._consumer = None
        return ()

    def _note_error(self, error: Any) -> None:
        if error.code() != self._kafka.KafkaError._ALL_BROKERS_DOWN:
            # What follows is its timing, which would make each repeat look like news.
            self._last_error = error.str().partition(" (after ")[0]

    def _assign(self) -> Deliveries:
        """Have the consumer fetch from the position, in any new partitions too."""
        topic = self._settings.topic
        metadata = self._consumer.list_topics(topic, TIMEOUT_SECONDS)
        self._last_error, self._metadata_due = "", time.monotonic() + _METADATA_SECONDS
        if metadata.topics[topic].error:
            raise self._kafka.KafkaException(metadata.topics[topic].error)
        # A cluster has many addresses, and one address may lead to another cluster tomorrow.
        source = f"kafka://{metadata.cluster_id or self._settings.servers}/{topic}"
        partitions = sorted(metadata.topics[topic].partitions)
        if source == self._source and partitions == self._assigned:
            return
        self._assigned = []
        saved = self._index.sources.position(source)
        offsets, self._date_orders = orjson.loads(saved) if saved else ([], {})
        self._source, self._offsets = source, {number: (offset, mark) for number, offset, mark in offsets}
        place = partial(self._kafka.TopicPartition, topic)
        ranges = {n: self._consumer.get_watermark_offsets(place(n), TIMEOUT_SECONDS) for n in partitions}
        if None in ranges.values():
            raise Unavailable("the brokers did not give the partitions' offsets in time")
        losses = []
        if any(offset > ranges.get(number, (0, 0))[1] for number, (offset, _) in self._offsets.items()):
            self._offsets, losses = {}, [_MADE_ANEW]
        starts = []
        for number, (oldest, _) in ranges.items():
            offset, mark = self._offsets.get(number, (oldest, ""))
            if offset < oldest:
                reason = f"up to {oldest - offset:,} messages were lost to retention before they were read"
                losses.append((f"partition {number}, offsets {offset} to {oldest - 1}", reason))
            if offset <= oldest:
                offset, mark = self._offsets[number] = oldest, ""
            starts.append(place(number, offset - bool(mark)))
        yield self._delivery(self._reported(losses))
        self._consumer.assign(starts)
        self._assigned = partitions

    def _take(self, received: list[Any]) -> Deliveries:
        messages, faults = [], []
        for message in received:
            if message.error():
                faults.append(message.error())
                continue
            offset, mark = self._offsets[message.partition()]
            if message.offset() >= offset:
                messages.append(message)
            elif message.offset() == offset - 1 and mark and fingerprint(message) != mark:
                self._offsets, self._assigned = {}, []
                yield self._delivery(self._reported([_MADE_ANEW]))
                return
        if messages:
            batches = list(message_batches(messages, self._source, self._options, self._date_orders))
            for number, last in {message.partition(): message for message in messages}.items():
                self._offsets[number] = last.offset() + 1, fingerprint(last)
            yield self._delivery(batches)
        for fault in faults:
            if fault.code() != self._kafka.KafkaError._AUTO_OFFSET_RESET:
                raise self._kafka.KafkaException(fault)
            # An offset is out of range, and assigning will find out why.
            self._assigned = []

    def _reported(self, losses: list[Any]) -> list[SourceBatch]:
        """Log each place and reason, and have it set aside."""
        for place, reason in losses:
            log.error("%s, %s: %s", self.name, place, reason)
        return [SourceBatch(self._source, bad=losses, original=lambda _: b"")] if losses else []

    def _delivery(self, batches: list[SourceBatch]) -> Delivery:
        offsets = [(number, *at) for number, at in self._offsets.items()]
        position = orjson.dumps((offsets, self._date_orders)).decode()
        return Delivery(batches, partial(Sources.save_position, name=self._source, position=position))
