import datetime

import numpy as np
import pandas as pd
import pytest

from mercer.io import DataError, TableEncoder

pytestmark = pytest.mark.filterwarnings("error")

STYLES = [
    *("%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m/%d/%Y", "%d.%m.%y", "%d. %m. %Y", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日"),
    *("%d-%b-%y", "%d%b%Y", "%d %B %Y", "%b %d, %y", "%b. %d %Y", "%A, %B %d, %Y", "%a, %d %b %Y", "%Y-%b-%d"),
]
STYLES += ["%m.%d.%Y", "%Y. %m. %d.", "%Y %b %d"]
TIMES = ["", " %I.%M.%S %p", " %H:%M:%S EST", " %H:%M", " %I:%M:%S %p", ", %H:%M:%S UTC"]


def encoded(cells, new=None, **parameters):
    encoder = TableEncoder(**parameters).fit(pd.DataFrame({"when": cells}))
    return encoder.transform(pd.DataFrame({"when": cells if new is None else new})).ravel()


def days(cells, new=None, **parameters):
    encoder = TableEncoder(**parameters).fit(pd.DataFrame({"when": cells}))
    return encoded(cells, new, **parameters) * encoder.scale_ + encoder.mean_


def since_1970(times):
    return (pd.DatetimeIndex(times) - pd.Timestamp(0)) / pd.Timedelta(days=1)


@pytest.mark.parametrize("time", TIMES)
@pytest.mark.parametrize("style", STYLES)
def test_ordinary_spellings(style, time):
    times = pd.date_range("1998-01-31", periods=80, freq="271h" if time else "11D")
    np.testing.assert_allclose(days(times.strftime(style + time)), since_1970(times))


@pytest.mark.parametrize(
    "style",
    [
        "%Y-%m",
        "%YM%m",
        "%d%b%Y:%H:%M:%S",
        "%m/%d/%y",
        "%d/%m/%Y",
        "%m/%Y",
        "%b %Y",
        "%B %Y",
        "%b-%y",
        "%Y/%m",
        "%Y年%m月",
        "%a %b %d %H:%M:%S %Y",
    ],
)
def test_months(style):
    months = pd.date_range("1998-01-01", periods=50, freq="MS")
    np.testing.assert_allclose(days(months.strftime(style)), since_1970(months))


def test_quarters():
    np.testing.assert_allclose(days(["2024Q1", "2024-Q2", "Q4 2024"]), since_1970(["2024-01", "2024-04", "2024-10"]))


def test_short_years_stay_together():
    births = pd.date_range("1931-03-17", "2006-01-01", periods=90).normalize()
    np.testing.assert_allclose(days(births.strftime("%d/%m/%y")), since_1970(births))
    np.testing.assert_allclose(days(births.strftime("%d/%m/%y"), ["01/02/32"]), since_1970(["1932-02-01"]))


def test_an_order_that_nothing_shows_must_be_given():
    cells = ["01/02/2024", "03/04/2024"]
    with pytest.raises(DataError, match=r"'01/02/2024', and nothing shows their order. Give --day-first or --month"):
        days(cells)
    np.testing.assert_allclose(days(cells, day_first=True), since_1970(["2024-02-01", "2024-04-03"]))
    np.testing.assert_allclose(days(cells, day_first=False), since_1970(["2024-01-02", "2024-03-04"]))
    table = pd.DataFrame({"start": cells, "end": ["02/13/2024", "04/04/2024"]})
    assert set(TableEncoder().fit(table).kinds_.values()) == {"month_first_date"}
    with pytest.raises(DataError, match="nothing shows their order"):
        days(pd.date_range("2021-01-01", periods=60, freq="11D").strftime("%y-%m-%d"))


def test_an_impossible_date_is_named():
    cells = [*pd.date_range("2024-01-01", periods=30).strftime("%Y-%m-%d"), "2024-02-30"]
    with pytest.raises(DataError, match="Row 31, column 'when': '2024-02-30' is not a date"):
        days(cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["18.00.00", "19.00.00", "10.30.00"],
        ["March", "May", "Jun"],
        ["1.2.10", "1.3.11", "2.1.12"],
        [f"{year}-{year % 100 + 1:02}" for year in range(2000, 2013)],
        ["08:00", "12:30", "18:00"],
        ["1-2", "3-4", "5-6"],
        ["1-Mar", "2-Mar", "6-Sep"],
    ],
)
def test_what_only_resembles_dates_is_categories(cells):
    assert TableEncoder().fit(pd.DataFrame({"when": cells * 2})).kinds_ == {"when": "category"}


def test_durations_are_seconds():
    spans = [datetime.timedelta(minutes=47 * k) for k in range(60)]
    want = [span.total_seconds() for span in spans]
    clock = [f"{int(seconds // 3600)}:{int(seconds // 60 % 60):02}" for seconds in want]
    for cells in (spans, list(map(str, spans)), pd.Series(spans).astype(str), clock, [f"{cell}:00" for cell in clock]):
        np.testing.assert_allclose(days(cells), want, atol=1e-6)
        np.testing.assert_allclose(days(cells, [90.0, np.nan]), [90, np.median(want)])
    with pytest.raises(DataError, match="'soon' is not a duration"):
        days(spans, ["soon"])
