"""Dates, in the spellings that can be read only one way."""

import re

import numpy as np
import pandas as pd

from mercer.compute.arrays import Floats
from mercer.io.data.columns import Locate, TextColumn
from mercer.io.data.errors import DataError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)", r"(?P<year>\d{4})"
_SPELLINGS = [
    re.compile(date + r"(?P<time>[T ]\d\d?:.*)?", re.IGNORECASE | re.ASCII)
    for date in (
        f"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
        rf"{_DAY}\.{_MONTH}\.{_YEAR}",
        f"{_DAY}[- ]{_NAMED}[- ]{_YEAR}",
        f"{_NAMED} {_DAY},? {_YEAR}",
    )
]
# 01/02/2024 is in January or February, and 1-Feb-24 may be in any century.
DOUBTFUL_DATE = re.compile(r"\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ](\d\d){1,2}( .*)?")


def iso_date(cell: str) -> str | None:
    """`2024/1/31`, `31.01.2024`, `31 Jan 2024` or `January 31, 2024` as `2024-1-31`, with any time."""
    for spelling in _SPELLINGS:
        if found := spelling.fullmatch(cell):
            month = found["month"] if found["month"].isdigit() else _MONTHS.index(found["month"].lower()) + 1
            return f"{found['year']}-{month}-{found['day']}{found['time'] or ''}"
    return None


def days(column: TextColumn, locate: Locate) -> Floats:
    """Each row's days since 1970, in UTC."""
    cells = pd.Series([iso_date(cell) for cell in column.cells], dtype=object)
    times = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce").dt.tz_localize(None)
    values = (times.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    if (unread := column.given & np.isnan(values)).any():
        where, cell = column.first(unread, locate)
        raise DataError(f"{where}: {cell} is not a date that reads one way. Write it like 2024-01-31.")
    return values[column.codes]
