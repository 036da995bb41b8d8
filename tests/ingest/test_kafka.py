"""Following a topic, on librdkafka's mock broker."""

import socket

import orjson
import pytest

from bench.scenarios.daemons import kill_repeatedly, wait_until
from bench.scenarios.servers import Broker, BusyTopic
from streamidx import InputError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.sources import kafka_settings, topic
from streamidx.ingest.sources.kafka_settings import KafkaSettings
from streamidx.ingest.sources.source import Unavailable
from tests.ingest.rejects import rejects_of

pytest.importorskip("confluent_kafka")


class Consumer:
    """A topic, and a source that is stepped by hand."""

    def __init__(self, index, sink):
        self.index, self.sink, self.broker, self.source, self.options = index, sink, Broker(), None, {}
        self.partitions = self.broker.partitions("news")
        self._ends = 0

    def send(self, value, key=None, partition=0):
        self.broker.send("news", value, key, partition=partition)

    def stop(self):
        if self.source:
            self.source.close()
        self.source = None

    def documents(self):
        """Id to text, once all that was sent is read."""
        self._ends += 1
        for partition in self.partitions:
            self.send("", f"end {self._ends} {partition}", partition)
        self.broker.flush()
        settings = KafkaSettings.parse(f"{self.broker.address}/news")
        self.source = self.source or topic.Topic(self.index, settings, ReadOptions(**self.options))
        ends = [f"{self.options.get('id_prefix', '')}end {self._ends} {n}" for n in self.partitions]
        wait_until(lambda: self.sink.drain(self.source) and all(id in self.index for id in ends))
        return {document.id: document.text for document in self.index.documents() if document.text}

    def rejects(self):
        return rejects_of(self.index)


@pytest.fixture
def news(index, sink, monkeypatch):
    for pause in ("fetch.wait.max.ms", "fetch.error.backoff.ms", "fetch.queue.backoff.ms"):
        monkeypatch.setitem(kafka_settings._DEFAULTS, pause, 10)
    monkeypatch.setattr(topic, "_POLL_SECONDS", 0.01)
    yield (news := Consumer(index, sink))
    news.stop()


def test_ids_keys_deletes_and_all_partitions(news):
    assert len(news.partitions) > 1
    news.send({"text": "own id", "ID": 7}, "ignored")
    news.send(b'{\n  "text": "first",\n  "id": null\n}', "a", 1)
    for value, key in [("second", "a"), ("gone", "b"), (None, "b"), (None, "c"), ("back", "c"), (None, "x")]:
        news.send(value, key, 1)
    assert news.documents() == {"7": "own id", "a": "second", "c": "back"}
    news.send(None, "a", 1)
    assert (news.documents(), news.rejects()) == ({"7": "own id", "c": "back"}, [])


def test_a_restart_repeats_nothing(news, index):
    for partition in (0, 0, 2):
        news.send({"text": "twin"}, partition=partition)
    assert list(news.documents().values()) == ["twin"] * 3
    index.delete(*news.documents())
    news.stop()
    news.send({"text": "later"})
    assert list(news.documents().values()) == ["later"]


def test_a_delete_takes_all_passages_and_nothing_of_another_source(news, index):
    news.options = {"passages": 20, "id_prefix": "k-", "id": "url"}
    index.add("a file's", id="k-b")
    with index.transaction():
        index.sources.take_over(["k-b"], index.sources.number("a.csv"))
    news.send({"text": "Some words here. " * 20}, "a")
    assert len(news.documents()) > 3
    news.send(None, "a")
    news.send(None, "b")
    assert news.documents() == {"k-b": "a file's"}


def test_bad_messages_are_set_aside_and_the_stream_goes_on(news):
    bad = [b"{broken", b"", b"[1]", b'{"body": "x"}', b'{"text": "\xff"}', b'{"text": "\\ud800"}', None]
    for value in bad:
        news.send(value)
    news.send({"text": "binary key"}, b"\xff\0")
    news.send({"text": "fine", "id": 1}, b"\xff\0")
    assert news.documents() == {"1": "fine"}
    rejects = news.rejects()
    assert [reject.place for reject in rejects] == [f"partition 0, offset {number}" for number in range(8)]
    assert [reject.record for reject in rejects[:7]] == [value or b"" for value in bad]


@pytest.mark.parametrize("down", [False, True])
def test_offsets_lost_to_retention_are_reported(news, caplog, down):
    news.send("read", "first")
    news.documents()
    if down:
        news.stop()
    else:
        news.source._consumer.pause(paused := news.source._consumer.assignment())
    for number in range(12):
        news.send({"text": "big", "pad": "x" * 700_000}, str(number))
        news.broker.flush()
    if not down:
        news.source._consumer.resume(paused)
    kept = len(news.documents()) - 1
    (reject,) = news.rejects()
    assert 0 < kept < 12 and reject.place == f"partition 0, offsets 2 to {13 - kept}"
    assert f"up to {12 - kept} messages were lost to retention" in caplog.text


@pytest.mark.parametrize("offset", [1, 99])
def test_a_topic_that_was_made_anew_is_read_from_its_start(news, index, offset):
    news.documents()
    news.stop()
    (name,) = index.sources.names()
    with index.transaction():
        earlier = orjson.dumps([[[1, offset, "another message"], [0, 3, ""]], {}]).decode()
        index.sources.save_position(name, earlier)
    for number in range(3):
        news.send(f"message {number}")
    assert len(news.documents()) == 3
    assert ["made anew" in reject.reason for reject in news.rejects()] == [True]


def test_a_broker_that_is_away_is_awaited_and_no_credential_is_shown(
    index, sink, tmp_path, monkeypatch, capfd
):
    monkeypatch.setattr(topic, "TIMEOUT_SECONDS", 0.3)
    login = "security.protocol=SASL_PLAINTEXT\r\nsasl.mechanism = PLAIN\r\nsasl.username=ada\r\n"
    (config := tmp_path / "kafka.properties").write_text(f"\ufeff# ours\r\n{login}sasl.password=hunter2\r\n")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}/news"
        source = topic.Topic(index, settings := KafkaSettings.parse(address, str(config)), ReadOptions())
        with pytest.raises(Unavailable) as away:
            sink.drain(source)
        source.close()
    assert settings.properties["sasl.password"] == "hunter2"
    said = [repr(settings), str(away.value), *capfd.readouterr()]
    for mistake, cause in [
        ("hunter2", "line 1"),
        ("sasl.jaas.config=hunter2", "JAAS"),
        ("typo=hunter2", "typo"),
    ]:
        config.write_text(mistake)
        with pytest.raises(InputError, match=cause) as refused:
            KafkaSettings.parse(address, str(config))
        said.append(str(refused.value))
    assert "hunter2" not in "".join(said)


def test_kills_lose_and_double_nothing(tmp_path):
    assert kill_repeatedly(tmp_path, 3, 1, feed := BusyTopic(Broker(), "busy", seed=1)) == (0, 0)
    assert feed.texts()
