"""Python's dates, datetimes and ages as the ISO 8601 text that metadata and filters hold."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

# A day inside datetime's range, so that any zone can be applied.
_EARLIEST = datetime(1, 1, 2, tzinfo=UTC)


def iso_text(value: Any) -> str | None:
    """None for what is no date or datetime, and for pandas' missing time, which differs from itself."""
    return value.isoformat() if isinstance(value, date) and value == value else None


def ago(age: timedelta) -> datetime:
    now = datetime.now(UTC)
    return now - min(age, now - _EARLIEST)
