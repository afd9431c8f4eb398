"""Dates and durations as numbers. pandas reads them, once their shape shows what they are."""

import datetime
import math
import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from mercer.compute.arrays import Floats
from mercer.errors import DataError
from mercer.tables.columns import Locate, TextColumn

DATE_KINDS = ("date", "day_first_date", "month_first_date")

# pandas would also take "1", "March" and "18.00.00" for dates, so only cells of these shapes reach it.
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? +)?"
_PLAIN = re.compile(rf"\d{{4}}[-/](?:\d\d?|{_MONTH})(?:[-/]\d\d?)?|\d\d?[-/]\d{{4}}|{_MONTH}[-/ ]\d{{4}}", re.I)
_YEAR_FIRST = re.compile(rf"\d{{4}}(年|\. ?\d\d?\.|M\d| {_MONTH})", re.I)  # with other marks than dashes
_NAMED = re.compile(
    rf"{_WEEKDAY}({_DAY}[-/ ]?{_MONTH}|{_MONTH}[-/ ]+{_DAY}(?=\W)|{_MONTH}(?=-))[-/, ]*(\d{{4}}|\d\d)", re.I
)
_NUMBERED = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_WHOLE = re.compile(r"\d{4}([-/.]\d\d?){2}\b|(\d\d?[-/.]){2}\d{4}\b")  # a date, even if there is no such day
_QUARTER = re.compile(r"(?P<year>\d{4})[- ]?Q(?P<quarter>[1-4])|Q(?P<before>[1-4])[-/ ](?P<after>\d{4})", re.I)
# A zone's abbreviation, such as CST, may mean several, so its time is taken as it is.
_TIME = re.compile(
    r"(?:T|,? +(?:at )?|(?<=[a-z]{3}\d{4}):)(\d\d?(?::\d\d[\d:.]*|\.\d\d\.\d\d)(?: ?[ap]\.?m\.?)?(?: ?(?:Z|UTC|GMT))?"
    r"(?: ?[+-][\d:]+)?)(?: [a-z]{1,3}[ds]?t\b)?",
    re.IGNORECASE,
)
_DURATION = re.compile(r"(-?\d+ days?,? \+?)?-?\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?")

_MOSTLY = 0.9  # the rest of such a column is mistakes, to be reported
_SAMPLE = 1000
_FEW_TIMES = 24  # a timetable's slots are categories
_CENTURY = 36525  # days


def date_kinds(cells: Sequence[str]) -> list[str]:
    """Those of the `DATE_KINDS` that read these cells best. A date such as 31/01/2024 shows the order of them all."""
    sample = cells[:_SAMPLE]
    is_read = np.isfinite(_days(sample, "date", either=True))
    if max(map(len, sample)) <= len("2011-12"):  # seasons resemble short dates, and so do versions such as 1.2.10
        are_dates = is_read.all() and "." not in sample[0]
    else:
        are_dates = is_read.mean() >= 0.5 and (is_read | [bool(_WHOLE.match(cell)) for cell in sample]).mean() > _MOSTLY
    if not are_dates:
        return []
    numbered = [found for cell in cells if (found := _NUMBERED.match(cell))]
    if all(int(found[3]) <= 12 for found in numbered):  # with points the day comes first, unless it cannot
        numbered = [found for found in numbered if found[2] != "."]
    if all(int(found[1]) == int(found[3]) for found in numbered):
        return ["date"]
    unread = [sum(int(found[month]) > 12 for found in numbered) for month in (3, 1)]
    firsts, middles, lasts = ({int(found[group]) for found in numbered} for group in (1, 3, 4))
    # The first of each month, year after year, is far likelier than the first twelve days of each January.
    if {1} in (firsts, middles) and len(firsts | middles) > 3 and len(lasts) > 1 and not any(unread):
        return [DATE_KINDS[1 + (middles == {1})]]
    # In 24-01-31 the year may come first, which shows in how much more the last number varies.
    if max(lasts) <= 31 and len(lasts) > max(12, 2 * len(firsts)):
        return list(DATE_KINDS[1:])
    return [kind for kind, count in zip(DATE_KINDS[1:], unread, strict=True) if count == min(unread)]


def days(column: TextColumn, kind: str, locate: Locate, near: float | None = None) -> Floats:
    """Each row's days since 1970, in UTC. A year of two digits is put in the century `near` the other rows."""
    values = _days(column.cells, kind)
    if np.isnan(values).any() and (unread := np.isnan(values) & (column.is_word | column.is_number)).any():
        order = "year first or its month named" if kind == "date" else f"{kind.partition('_')[0]} first"
        raise DataError(
            f"{column.first(unread, locate)} is not a date with its {order}, as the column's are. "
            "Write it like 2024-01-31."
        )
    is_short = np.array([not re.search(r"\d{4}", _TIME.sub("", cell, 1)) for cell in column.cells], bool)
    if (is_short & np.isfinite(values)).any():
        if near is None:  # most dates lie in the past, and few far ahead
            past = (datetime.date.today() - datetime.date(1970, 1, 1)).days - _CENTURY / 3
            near = np.nanmedian((values + is_short * _CENTURY * np.round((past - values) / _CENTURY))[column.codes])
        values = values + is_short * _CENTURY * np.round((near - values) / _CENTURY)
    return values[column.codes]


def _days(cells: Sequence[str], kind: str, either: bool = False) -> Floats:
    """Each cell's days since 1970. Dates and times of day are parsed apart, since far fewer of each are distinct."""
    parts = [(_TIME.sub("", cell, 1), found[1]) if (found := _TIME.search(cell)) else (cell, "") for cell in cells]
    dates = {date: _date(date, kind, either) for date in {date for date, _ in parts}}
    times = {
        time: _seconds("1970-01-01 " + (time if ":" in time else time.replace(".", ":", 2))) if time else 0
        for time in {time for _, time in parts}
    }
    return np.array([dates[date] + times[time] for date, time in parts], float) / 86400


def _date(cell: str, kind: str, either: bool) -> float:
    """A date's seconds since 1970. If its order is unknown and matters, it has none, unless `either` will do."""
    cell = re.sub(r"[年月]|\. ?|M(?=\d)| ", "-", cell).rstrip("-日") if _YEAR_FIRST.match(cell) else cell
    if _PLAIN.fullmatch(cell):
        return _seconds(cell)
    if found := _NAMED.fullmatch(cell):
        return _seconds(f"{found[1]} {_whole_year(found[2])}")
    if found := _QUARTER.fullmatch(cell):
        return _seconds(f"{found['year'] or found['after']}-{3 * int(found['quarter'] or found['before']) - 2}")
    if not (found := _NUMBERED.fullmatch(cell)):
        return math.nan
    first, second = int(found[1]), int(found[3])
    if kind == "date" and found[2] != "." and first != second and max(first, second) <= 12 and not either:
        return math.nan
    is_month_first = second > 12 if kind == "date" else kind == "month_first_date"
    month, day = (first, second) if is_month_first else (second, first)
    return _seconds(f"{_whole_year(found[4])}-{month:02}-{day:02}")


def _whole_year(year: str) -> str:
    return year if len(year) == 4 else "20" + year


def _seconds(text: str) -> float:
    try:
        return pd.Timestamp(text).timestamp()
    except (ValueError, OverflowError):
        return math.nan


def are_durations(cells: Collection[str]) -> bool:
    """Whether the cells are spans of time, or more times of day than a list of categories has."""
    return all(map(_DURATION.fullmatch, cells)) and (len(cells) > _FEW_TIMES or any("day" in cell for cell in cells))


def seconds(column: TextColumn, locate: Locate) -> Floats:
    """Each row's duration, from `1:30`, `25:00:00`, `2 days 01:00:00` or a number of seconds."""
    values = column.readings["."].copy()
    for k, cell in enumerate(column.cells):
        if found := _DURATION.fullmatch(cell):
            values[k] = pd.to_timedelta(cell if found[2] else cell + ":00", errors="coerce").total_seconds()
    if (unread := np.isnan(values) & (column.is_word | column.is_number)).any():
        raise DataError(
            f"{column.first(unread, locate)} is not a duration, as the column's are. Write it like 1:30:00."
        )
    return values[column.codes]
