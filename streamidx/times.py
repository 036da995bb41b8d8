"""Python's dates, datetimes and ages as the ISO 8601 text that metadata and filters hold."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

# A day inside datetime's range, so that any zone can be applied.
_EARLIEST = datetime(1, 1, 2, tzinfo=UTC)


def iso_text(value: Any) -> str | None:
    """None for what is no date or datetime. That includes the missing times of numpy and pandas."""
    # Only a missing time differs from itself.
    if not isinstance(value, date | np.datetime64) or value != value:
        return None
    return value.isoformat() if isinstance(value, date) else str(value)


def ago(age: timedelta) -> datetime:
    now = datetime.now(UTC)
    return now - min(age, now - _EARLIEST)
