"""Counting the stored texts anew under other settings, in place and in one commit."""

from collections.abc import Mapping
from dataclasses import replace

from streamidx.analysis.analyzer import Analyzer
from streamidx.maintenance.upgrade import check_count
from streamidx.segments.rebuild import rebuild, stored_texts, with_progress
from streamidx.segments.settings import Settings, checked_fields
from streamidx.segments.writer import Writer
from streamidx.store import state


def reindex(
    writer: Writer, analyzer: Analyzer | str | None, fields: Mapping[str, float] | None, progress: bool
) -> None:
    database = writer.database
    writer.check_idle("reindex")
    with database.transaction() as connection, database.errors():
        settings = Settings.load(connection, database.name)
        settings.need_text("reindex")
        settings = replace(
            settings,
            analyzer=settings.analyzer.under_latest_rules() if analyzer is None else Analyzer.of(analyzer),
            fields=settings.fields if fields is None else checked_fields("fields", fields),
        )
        old = state.load(connection).state
        groups = with_progress(stored_texts(connection, settings), old.documents, "Reindexing", progress)
        snapshot = rebuild(connection, settings, old, groups)
        check_count(snapshot, old.documents)
    writer.readers.publish(snapshot)
