"""Turn dates spelled as text into datetimes, without guessing."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

ISO = re.compile(
    r"\d{4}-\d\d(?:-\d\d(?:[T ]\d\d(?::\d\d(?::\d\d(?:\.\d+)?)?)?(Z|[+-]\d\d(?::?\d\d)?)?)?)?"
)
CLOCK = re.compile(
    r"(\d\d?)(?::(\d\d)(?::(\d\d(?:[.,]\d+)?))?)?\s*(?:([ap])\.?m\.?)?"
    # An e-mail's date names the zone after its offset.
    r"\s*(z|utc|gmt)?\s*(?:([+-]\d\d(?::?\d\d)?)(?:\s*\([a-z]+\))?)?",
    re.IGNORECASE,
)
BEFORE_CLOCK = re.compile(r"[\sT](?=\d\d?(?::\d\d|\s*[AaPp]\.?[Mm]))")
WEEKDAY_OR_ORDINAL = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b"
UNAMBIGUOUS = ["%Y %m %d", "%Y%m%d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"]
UNAMBIGUOUS += ["%b %Y", "%m %Y", "%Y %m"]
DAY_FIRST, MONTH_FIRST = ["%d %m %Y", "%d %m %y"], ["%m %d %Y", "%m %d %y"]
YEAR_FIRST = "%y %m %d"


def parse_dates(
    text: list[str], where: str, dayfirst: bool | None, date_format: str | None
) -> pd.DatetimeIndex:
    """Parse the distinct values of one column. What cannot be read becomes NaT."""
    iso = [ISO.fullmatch(value) for value in text]
    if date_format and "%" in date_format:
        zoned = "%z" in date_format.lower()
        try:
            dates = pd.to_datetime(_not_now(text), format=date_format, errors="coerce", utc=zoned)
        except ValueError as error:
            raise ValueError(f"date_format={date_format!r} cannot read {where}: {error}") from None
        # One format serves the edges and the arrivals, and only one of them may need it.
        if dates.notna().any() or not all(iso):
            return dates
    if not all(iso):
        days, clocks = zip(*([*BEFORE_CLOCK.split(v, 1), "0"][:2] for v in text), strict=True)
        day = _iso_days(list(dict.fromkeys(days)), where, dayfirst)
        clock = {value: _iso_clock(value) for value in set(clocks)}
        iso = [ISO.fullmatch(f"{day[d]}T{clock[c]}") for d, c in zip(days, clocks, strict=True)]
    zones = {match[1]: value for match, value in zip(iso, text, strict=True) if match}
    if None in zones and len(zones) > 1:
        bare = zones.pop(None)
        raise ValueError(
            f"In {where}, {zones.popitem()[1]!r} has a time zone and {bare!r} has none. "
            "Give every time a zone, or none."
        )
    spelled = [match[0] if match else None for match in iso]
    dates = pd.to_datetime(spelled, format="ISO8601", errors="coerce", utc=len(zones) > 1)
    # Before pandas 3, that reaches only from 1678 to 2261.
    if dates.hasnans and None not in spelled:
        with suppress(ValueError):
            stamps = [pd.Timestamp(value).as_unit("us") for value in spelled]
            naive = np.array([stamp.to_datetime64() for stamp in stamps], "M8[us]")
            if stamps[0].tz is None:
                return pd.DatetimeIndex(naive)
            return pd.DatetimeIndex(naive).tz_localize("UTC").tz_convert(dates.tz or "UTC")
    return dates


def _not_now(text: Iterable[str]) -> list[str]:
    """Blank the two words that pandas reads as the present, whatever the format."""
    return ["" if value in ("now", "today") else value for value in text]


def _iso_days(days: list[str], where: str, dayfirst: bool | None) -> dict[str, str]:
    """Respell days as ISO does, by the one order of day, month and year that fits them all."""
    words = pd.Series(days, dtype=object).str.replace(WEEKDAY_OR_ORDINAL, "", regex=True)
    words = words.str.replace(r"([A-Za-z]{3})[A-Za-z]*", r" \1 ", regex=True)
    words = pd.Series(_not_now(words.str.replace(r"[-/.,\s]+", " ", regex=True).str.strip()))
    formats = list(UNAMBIGUOUS)
    if dayfirst is not None:
        formats += DAY_FIRST if dayfirst else MONTH_FIRST
    else:
        formats += DAY_FIRST + MONTH_FIRST + [YEAR_FIRST]
    readings = {f: pd.to_datetime(words, format=f, errors="coerce") for f in formats}
    best = max(formats, key=lambda f: readings[f].count())
    dates = readings[best]
    for rival, other in readings.items():
        if dates.notna().all() and other.notna().all() and (dates != other).any():
            i, advice = np.argmax(dates != other), "dayfirst=True or dayfirst=False"
            if rival == YEAR_FIRST:
                # That order is rare without hyphens, and days taken for years spread over decades.
                if "-" not in days[0] and other.max() - other.min() >= dates.max() - dates.min():
                    continue
                mark = next((mark for mark in "-/." if mark in days[0]), " ")
                advice = f"dayfirst={best in DAY_FIRST} or date_format={rival.replace(' ', mark)!r}"
            raise ValueError(
                f"The date {days[i]!r} in {where} could be {dates[i]:%d %B %Y} or "
                f"{other[i]:%d %B %Y}, and no other value settles it. Set {advice} for the "
                f"network, or write the year first, as in {dates[i]:%Y-%m-%d}."
            )
    if "%y" in best and dates.max() > pd.Timestamp.now():
        raise ValueError(
            f"The two-digit year of {days[dates.idxmax()]!r} in {where} would be "
            f"{dates.max().year}. Write the years in full, or confirm it with date_format=."
        )
    return dict(zip(days, dates.dt.strftime("%Y-%m-%d"), strict=True))


def _iso_clock(text: str) -> str:
    """Respell a time of day as ISO does, or as nothing if it is not one."""
    match = CLOCK.fullmatch(text)
    if not match:
        return ""
    hour, minute, second, half, utc, offset = match.groups()
    if half and int(hour) <= 12:
        hour = int(hour) % 12 + 12 * (half in "pP")
    zone = offset or ("Z" if utc else "")
    return f"{int(hour):02}:{minute or '00'}:{(second or '00').replace(',', '.')}{zone}"
