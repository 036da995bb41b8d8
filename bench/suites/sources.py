"""Kafka and polled tables, with the daemon killed.

A feed writes, updates and deletes while the daemon is killed again and again. The index is then compared
with what the feed wrote. The broker is librdkafka's mock.
"""

from bench.harness.trial import Skipped, Trial, check
from bench.scenarios.daemons import kill_repeatedly
from bench.scenarios.servers import Broker, BusyTable, BusyTopic, postgres, postgres_programs

BY_NAME_ONLY = True

KILLS = 100


def run(trial: Trial) -> None:
    _kills(trial, "Kafka", BusyTopic(Broker(), "busy", seed=0))
    _kills(trial, "SQLite", BusyTable(f"sqlite:///{trial.scratch / 'app.db'}?timeout=60", seed=0))
    if not (programs := postgres_programs()):
        raise Skipped("PostgreSQL is not installed")
    with postgres(programs) as server:
        _kills(trial, "PostgreSQL", BusyTable(server.url, seed=0))


def _kills(trial: Trial, name: str, feed: BusyTable | BusyTopic) -> None:
    (folder := trial.scratch / name).mkdir()
    lost, doubled = kill_repeatedly(folder, KILLS, 0, feed)
    work = f"{name}: {KILLS} kills, {feed.records:,} records"
    trial.record(f"{work}: lost", lost, "records", peer="limit", theirs=0, target=1)
    trial.record(f"{work}: doubled", doubled, "records", peer="limit", theirs=0, target=1)
    check(not lost and not doubled, f"{name} lost or doubled records")
