"""Where a Kafka topic is, and how to reach it. Credentials are neither stored nor printed."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streamidx.errors import InputError, missing_extra

_ADDRESS = re.compile(r"(?:kafka://)?([^/@\s]+)/([\w.-]{1,249})", re.ASCII)
_SECRET = re.compile("password|passphrase|secret|token|username|key|jaas|config")
_DEFAULTS = {"group.id": "streamidx", "client.id": "streamidx", "log_level": 0}
# Offsets are kept in the index, and a gap must be seen to be reported.
_FIXED = {"enable.auto.commit": False, "auto.offset.reset": "error", "enable.partition.eof": False}


def client_library() -> Any:
    try:
        import confluent_kafka
    except ImportError:
        raise missing_extra("--kafka", "kafka") from None
    return confluent_kafka


@dataclass(frozen=True)
class KafkaSettings:
    servers: str
    topic: str
    properties: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def parse(cls, address: str, config: str | None = None) -> "KafkaSettings":
        """`config` is the path of a file of librdkafka's properties."""
        if not (found := _ADDRESS.fullmatch(address)):
            raise InputError("--kafka takes HOST:PORT/TOPIC; credentials go in the file of --kafka-config")
        settings = cls(found[1], found[2], _read_properties(config) if config else {})
        # Without servers it checks the properties and connects to nothing.
        settings.consumer(lambda _: None, servers="").close()
        return settings

    def consumer(self, on_error: Callable[[Any], None], servers: str | None = None) -> Any:
        kafka = client_library()
        own = {"bootstrap.servers": self.servers if servers is None else servers, "error_cb": on_error}
        try:
            return kafka.Consumer(_DEFAULTS | self.properties | _FIXED | own)
        except kafka.KafkaException as error:
            raise InputError(f"--kafka-config: {self.masked(error.args[0].str())}") from None

    def masked(self, message: str) -> str:
        secrets = [value for name, value in self.properties.items() if value and _SECRET.search(name)]
        for secret in sorted(secrets, key=len, reverse=True):
            message = message.replace(secret, "***")
        return message


def _read_properties(path: str) -> dict[str, str]:
    try:
        lines = Path(path).read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise InputError(f"--kafka-config {path}: {getattr(error, 'strerror', 'not UTF-8 text')}") from None
    properties = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if found := re.fullmatch(r"([a-z0-9._]+)\s*=\s*(.*)", line):
            properties[found[1]] = found[2]
        elif line and not line.startswith(("#", "!")):
            raise InputError(f"--kafka-config {path}, line {number}: expected NAME=VALUE")
    # It is another name for the servers, which --kafka gives.
    properties.pop("metadata.broker.list", None)
    return properties
