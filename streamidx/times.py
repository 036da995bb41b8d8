"""Times and ages: as people type them, and as the ISO 8601 text that metadata and filters hold."""

import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

from streamidx.errors import InputError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
# A day inside datetime's range, so that any zone can be applied.
_EARLIEST = datetime(1, 1, 2, tzinfo=UTC)


def iso_text(value: Any) -> str | None:
    """None for what is no date or datetime, and for pandas' missing time, which differs from itself."""
    return value.isoformat() if isinstance(value, date) and value == value else None


def ago(age: timedelta) -> datetime:
    now = datetime.now(UTC)
    return now - min(age, now - _EARLIEST)


def duration(text: str) -> timedelta:
    """A span of time such as 90m, 1.5h or "30 days"."""
    parts = re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]+)?) *([a-z]+)", text.strip().replace("M", "?").lower())
    # A capital M could mean months.
    if (
        parts
        and (unit := _UNITS.get(parts[2][0]))
        and (unit.startswith(parts[2]) or parts[2] in ("mins", "secs"))
    ):
        return timedelta(**{unit: float(parts[1])})
    raise InputError(f"{text!r} is not a span of time such as 45s, 90m, 12h, 30d or 2w")


def moment(text: str, zone: tzinfo | None = None) -> datetime:
    """An ISO date or time. Unless it names a zone it is in `zone`, which by default is the local one."""
    try:
        read = datetime.fromisoformat(text)
        return read.replace(tzinfo=read.tzinfo or zone).astimezone(zone)
    except (ValueError, OverflowError):
        raise InputError(f"{text!r} is not a time such as 2026-01-31 or 2026-01-31T09:00Z") from None


def age_or_moment(text: str, zone: tzinfo | None = None) -> timedelta | datetime:
    return moment(text, zone) if "-" in text[1:] else duration(text)


def since(text: str) -> datetime:
    """The time that is typed, or that lies this long ago."""
    start = age_or_moment(text)
    return ago(start) if isinstance(start, timedelta) else start
