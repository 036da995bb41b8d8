"""A private PostgreSQL and a mock Kafka broker, and feeds that write to them."""

import glob
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy

from bench.scenarios.daemons import Feed, wait_until


def postgres_programs() -> Path | None:
    """Debian keeps them off the path."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


class Postgres:
    """A server that listens only on a socket in its own folder."""

    def __init__(self, programs: Path, folder: str) -> None:
        self.url = f"postgresql+psycopg://me@/postgres?host={folder}&port=5432"
        self._programs, self._folder = programs, folder
        # It refuses to run as root.
        self._as: dict[str, Any] = {"cwd": folder} | ({"user": "nobody"} if os.geteuid() == 0 else {})
        if "user" in self._as:
            shutil.chown(folder, "nobody")
        flags = ["-D", "data", "-U", "me", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([programs / "initdb", *flags], check=True, stdout=subprocess.DEVNULL, **self._as)

    def start(self) -> None:
        flags = ["-D", "data", "-k", self._folder, "-p", "5432", "-h", "", "-F"]
        self._process = subprocess.Popen(
            [self._programs / "postgres", *flags], stderr=subprocess.DEVNULL, **self._as
        )
        ready = [self._programs / "pg_isready", "-q", "-h", self._folder, "-p", "5432", "-U", "me"]
        wait_until(lambda: not subprocess.run(ready).returncode, every=0.02)

    def stop(self) -> None:
        self._process.send_signal(signal.SIGINT)
        self._process.wait()


@contextmanager
def postgres(programs: Path) -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        (server := Postgres(programs, folder)).start()
        try:
            yield server
        finally:
            server.stop()


class Broker:
    """librdkafka's mock, which speaks the real protocol on loopback. A partition keeps its last 5 MB."""

    def __init__(self) -> None:
        from confluent_kafka import Producer

        self.producer = Producer({"test.mock.num.brokers": 1, "linger.ms": 0, "log_level": 0})
        (broker,) = self.producer.list_topics(timeout=30).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def partitions(self, topic: str) -> list[int]:
        """This makes the topic, if need be."""
        return sorted(self.producer.list_topics(topic, 30).topics[topic].partitions)

    def send(self, topic: str, value: Any, key: str | bytes | None = None, **options: Any) -> None:
        encoded = value if value is None or isinstance(value, bytes) else orjson.dumps(value)
        self.producer.produce(topic, encoded, key, **options)

    def flush(self) -> None:
        if self.producer.flush(60):
            raise TimeoutError("the broker did not take all messages")


class BusyTopic(Feed):
    """Messages without ids, and keyed ones that are replaced and deleted."""

    def __init__(self, broker: Broker, topic: str, seed: int) -> None:
        super().__init__(seed, "--kafka", f"{broker.address}/{topic}")
        self.records = 0
        self._broker, self._topic, self._partitions = broker, topic, broker.partitions(topic)
        self._texts: dict[object, str] = {}

    def run(self) -> None:
        while not self.stop.wait(0.02):
            for _ in range(self._random.choice([1, 2, 8])):
                self.records += 1
                key = f"key {self._random.randrange(200)}" if self._random.random() < 0.3 else None
                if key and self._random.random() < 0.3:
                    self._texts.pop(key, None)
                    self._broker.send(self._topic, None, key)
                else:
                    text = self._texts[key or self.records] = f"message {self.records}"
                    spread = {} if key else {"partition": self._random.choice(self._partitions)}
                    self._broker.send(self._topic, {"text": text}, key, **spread)

    def finish(self) -> list[str]:
        for partition in self._partitions:
            self._broker.send(self._topic, "", f"end {partition}", partition=partition)
        self._broker.flush()
        return [f"end {partition}" for partition in self._partitions]

    def texts(self) -> list[str]:
        return list(self._texts.values())


class BusyTable(Feed):
    """Rows with ids and without, that share cursor values, are updated, and commit out of their order."""

    def __init__(self, url: str, seed: int) -> None:
        super().__init__(seed, "--poll", url, "--query", "SELECT * FROM busy", "--cursor", "tick")
        self.records = 0
        self._engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        self._execute("CREATE TABLE busy (id TEXT, text TEXT, tick BIGINT)")

    def _execute(self, *statements: str) -> None:
        with self._engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    def run(self) -> None:
        for tick in count():
            statements = []
            for _ in range(self._random.choice([1, 3, 20])):
                self.records += 1
                number, earlier = self.records, self._random.randrange(self.records)
                value = tick // 5 - self._random.choice([0, 0, 0, 1, 1000])
                row = self._random.choice(
                    [f"'{number}', 'row {number}'", f"NULL, 'row {number}'", "NULL, 'twin'"]
                )
                insert = f"INSERT INTO busy VALUES ({row}, {value})"
                update = f"UPDATE busy SET text = 'row {number}', tick = {value} WHERE id = '{earlier}'"
                statements += [insert, update][: self._random.choice([1, 2])]
            self._execute(*statements)
            if self.stop.wait(0.1):
                return

    def finish(self) -> list[str]:
        self._execute(f"INSERT INTO busy VALUES ('end', '', {time.time_ns()})")
        return ["end"]

    def texts(self) -> list[str]:
        with self._engine.connect() as connection:
            return list(
                connection.exec_driver_sql("SELECT text FROM busy WHERE id IS NULL OR id != 'end'").scalars()
            )
