"""The ISO 8601 text of a date that is spelt another way."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

DAY_FIRST, MONTH_FIRST = "day first", "month first"
# The --date-format of the numbers that spreadsheets keep dates as.
SERIAL = "excel"

# In English, German, French, Spanish, Italian, Portuguese and Dutch. Any start of three letters will do.
_MONTH_NAMES = (
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
# CST, IST and BST are left out: each names several zones.
_ZONE_HOURS = {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "jst": 9, "est": -5, "edt": -4}
_ZONE_HOURS |= {"cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

_TIME = re.compile(
    r"""(?: ,?\s+(?:at\s)? | (?<=\d)[t:] )
    (?P<hour>\d\d?) (?=:\d\d|\s?[ap]\.?m) (?: :(?P<minute>\d\d) )?
    (?: :(?P<second>\d\d) (?:[.,](?P<fraction>\d+))? )?
    (?: \s?(?P<half>[ap])\.?m\.? )?
    (?: \s?(?P<zone>[a-z]{1,4})? (?P<offset>[-+]\d\d?(?::?\d\d)?)? (?:\s\(\w+\)|\sutc)? (?=$|\s\d{4}$) )""",
    re.VERBOSE,
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?"
_MONTH = r"(?P<month>[^\W\d_]{3,10})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_SPELLINGS = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<day>\d\d?)(?P<mark>[-/.]) ?(?P<month>\d\d?)(?P=mark) ?{_YEAR}\.?",
        r"(?P<year>\d{4})(?P<mark>[-/.]) ?(?P<month>\d\d?|[a-z]{3})(?P=mark) ?(?P<day>\d\d?)\.?",
        rf"{_WEEKDAY}{_DAY}(?:[-/ ]| of | de )?{_MONTH}(?:[-/ ]|, | de |(?=\d{{4}})){_YEAR}",
        rf"{_WEEKDAY}{_MONTH}[-/ ]{_DAY}(?:[-/ ]|, ?){_YEAR}",
        r"(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일号]",
    )
]
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d(?::?\d\d)?)?)?$"
is_iso = re.compile(_ISO).match
# A quick test, which every other spelling passes and most other text does not.
may_be_date = re.compile(rf"(?!{_ISO})(?=.{{6,60}}$)\D{{0,22}}\d{{1,4}}\D{{1,16}}\d").match


class Reading(NamedTuple):
    """A date as ISO text, taken either way round; None if it is no date that way.

    One that is `versionlike`, such as 1.2.10, needs another reason to be taken for a date.
    """

    day_first: str | None
    month_first: str | None
    dotted: bool = False
    versionlike: bool = False

    @property
    def is_ambiguous(self) -> bool:
        return None not in self[:2] and self.day_first != self.month_first

    @property
    def proves(self) -> str | None:
        return MONTH_FIRST if not self.day_first else None if self.month_first else DAY_FIRST


def read_date(text: str) -> Reading | None:
    text, clock = " ".join(text.lower().split()), ""
    if time := _TIME.search(text):
        if not (clock := _iso_time(time)):
            return None
        text = text[: time.start()] + text[time.end() :]
    found = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    if found is None:
        return None
    year, month, day = found.group("year", "month", "day")
    straight = _iso_day(year, _MONTHS.get(month, month), day, clock)
    swapped = _iso_day(year, day, month, clock) if found.re is _SPELLINGS[0] else straight
    mark = found.groupdict().get("mark", "/")
    shortened = len(year) == 2 or (mark == "." and len(day + month) < 4)
    versionlike = shortened and mark != "/" and not clock
    return Reading(straight, swapped, mark == ".", versionlike) if straight or swapped else None


def read_as(date_format: str, value: str | float) -> Reading | None:
    """The date, if it is in exactly the format that the user named."""
    with suppress(ValueError, OverflowError):
        if date_format != SERIAL:
            moment = datetime.strptime(str(value).strip(), date_format)
            timed = re.search("%[HIcX]", date_format) is not None
            # strptime would take 202411 for the first of January.
            sound = isinstance(value, str) or moment.strftime(date_format) == str(value)
        else:
            moment = datetime(1899, 12, 30) + timedelta(seconds=round(float(value) * 86400))
            timed, sound = not float(value).is_integer(), is_serial(value)
        if sound:
            text = (moment if timed else moment.date()).isoformat()
            return Reading(text, text)
    return None


def is_serial(value: object) -> bool:
    """Whether it is a spreadsheet's number for a day from 1927 to 2099."""
    return isinstance(value, int | float) and 10_000 <= value < 73_050


def order_of(date_format: str | None) -> str | None:
    """Which of day and month a format has first, unless its year leads."""
    found = re.match(r"[^Yy]*?%([dm])", date_format or "")
    return found and (DAY_FIRST if found[1] == "d" else MONTH_FIRST)


def _iso_day(year: str, month: str | int, day: str, clock: str) -> str | None:
    # Two digits are read as strptime reads them: 1969 to 2068.
    number = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100
    try:
        return date(number, int(month), int(day)).isoformat() + clock if 1500 <= number < 2200 else None
    except ValueError:
        return None


def _iso_time(time: re.Match[str]) -> str:
    """Empty if there is no such time or zone."""
    hour, minute, second = (int(time[part] or 0) for part in ("hour", "minute", "second"))
    if hour > (12 if time["half"] else 23) or max(minute, second) > 59:
        return ""
    if time["half"]:
        hour = hour % 12 + 12 * (time["half"] == "p")
    text = f"T{hour:02}:{minute:02}:{second:02}" + (f".{time['fraction']}" if time["fraction"] else "")
    if offset := time["offset"]:
        digits = offset[1:].replace(":", "")
        hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
        return f"{text}{offset[0]}{hours:02}:{minutes:02}" if hours < 24 and minutes < 60 else ""
    if zone := time["zone"]:
        return f"{text}{_ZONE_HOURS[zone]:+03}:00" if zone in _ZONE_HOURS else ""
    return text
