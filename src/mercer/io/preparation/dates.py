"""Dates, in the spellings that can be read only one way, alone or with the rest of their column."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mercer.compute.arrays import Floats
from mercer.io.data.columns import Locate, TextColumn
from mercer.io.data.errors import DataError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)", r"(?P<year>\d{4})"
_PLAIN = (
    f"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
    rf"{_DAY}\.{_MONTH}\.{_YEAR}",
    f"{_DAY}[- ]{_NAMED}[- ]{_YEAR}",
    f"{_NAMED} {_DAY},? {_YEAR}",
)
_ORDERS = {
    "date": (),
    "day_first_date": (f"{_DAY}[-/]{_MONTH}[-/]{_YEAR}",),
    "month_first_date": (f"{_MONTH}[-/]{_DAY}[-/]{_YEAR}",),
}
_SPELLINGS = {
    kind: [re.compile(date + r"(?P<time>[T ]\d\d?:.*)?", re.IGNORECASE | re.ASCII) for date in (*_PLAIN, *more)]
    for kind, more in _ORDERS.items()
}
_MOSTLY = 0.9  # the rest of such a column is mistakes, to be reported
_SAMPLE = 1000

DATE_KINDS = tuple(_ORDERS)
# 01/02/2024 is in January or February, and 1-Feb-24 may be in any century.
DOUBTFUL_DATE = re.compile(r"\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ](\d\d){1,2}( .*)?")


def date_kind(cells: Sequence[str]) -> str | None:
    """Which of the `DATE_KINDS` these are, if any. One date such as 31/01/2024 shows the order of them all."""
    for kinds in (DATE_KINDS[:1], DATE_KINDS[1:]):
        if np.mean([iso_date(cell, kinds[0]) is not None for cell in cells[:_SAMPLE]]) > _MOSTLY:
            read = [np.isfinite(_days(cells, kind)).sum() for kind in kinds]
            return kinds[int(np.argmax(read))] if len(set(read)) == len(kinds) else None
    return None


def iso_date(cell: str, kind: str) -> str | None:
    """`2024/1/31`, `31.01.2024`, `31 Jan 2024` or `January 31, 2024` as `2024-1-31`, with any time."""
    for spelling in _SPELLINGS[kind]:
        if found := spelling.fullmatch(cell):
            month = found["month"] if found["month"].isdigit() else _MONTHS.index(found["month"].lower()) + 1
            return f"{found['year']}-{month}-{found['day']}{_on_24_hours(found['time'] or '')}"
    return None


def _on_24_hours(time: str) -> str:
    if not (found := re.fullmatch(r".(\d\d?)(:[\d:.]+) ?([ap])m", time, re.IGNORECASE)):
        return time
    return f" {int(found[1]) % 12 + 12 * (found[3] in 'pP')}{found[2]}"


def days(column: TextColumn, kind: str, locate: Locate) -> Floats:
    """Each row's days since 1970, in UTC."""
    values = _days(column.cells, kind)
    if (unread := column.given & np.isnan(values)).any():
        where, cell = column.first(unread, locate)
        wanted = (
            "with its year first or its month named" if kind == "date" else f"with the {kind.partition('_')[0]} first"
        )
        raise DataError(f"{where}: {cell} is not a date {wanted}, as the column's are. Write it like 2024-01-31.")
    return values[column.codes]


def _days(cells: Sequence[str], kind: str) -> Floats:
    dates = pd.Series([iso_date(cell, kind) for cell in cells], dtype=object)
    times = pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce").dt.tz_localize(None)
    return (times.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
