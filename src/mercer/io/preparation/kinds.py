"""The kinds of column: how each is recognised, and the plain values that it is brought to."""

import re
from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd

from mercer.compute.arrays import Array, Floats
from mercer.io.data.cells import number
from mercer.io.data.columns import Locate, TextColumn, refuse_infinities
from mercer.io.data.errors import DataError, listed, quoted
from mercer.io.data.names import loose
from mercer.io.preparation.dates import DATE_KINDS, DOUBTFUL_DATE, date_kind, days

KINDS = ("number", *DATE_KINDS, "category", "text")

UNSPACED_SCRIPTS = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")  # Thai, Japanese, Chinese
_TEXT_WORDS = 2.5  # the mean length, in words, from which cells are sentences and not names
_MANY_CATEGORIES = 200  # more than the world has countries
_TYPED = str.maketrans("‘’“”–—", "''\"\"--")  # as a keyboard has them
_LARGEST = 1e145  # squares of these still add up, over any number of rows
_ID_ROWS = 20  # in fewer rows, any column may be all different


def infer_kinds(frame: pd.DataFrame, missing: Collection[str] = ()) -> dict[str, str]:
    """Each column's kind. A column that is the same in every row says nothing, and is left out."""
    kinds = {name: _kind(name, frame[name], missing) for name in frame}
    return {name: kind for name, kind in kinds.items() if kind is not None}


def _kind(name: str, values: pd.Series, missing: Collection[str]) -> str | None:
    if values.dtype.kind in "iuf":
        if values.min() is pd.NA or not values.min() < values.max():
            # One value or nothing is a tick box, which filling in would erase.
            return "category" if 0 < values.count() < len(values) else None
        return "number"
    column = text_column(name, values, missing)
    if len(set(column.cells)) < 2:
        return None
    if column.given.any() and not column.words.any() and not isinstance(values.dtype, pd.CategoricalDtype):
        return "number"
    cells = [cell for cell in column.cells if cell]
    if kind := date_kind(cells):
        return kind
    if all(map(DOUBTFUL_DATE.fullmatch, cells)):
        return "category"
    # Two characters of an unspaced script make about a word.
    words = np.mean([len(cell.split()) + len(UNSPACED_SCRIPTS.findall(cell)) / 2 for cell in cells])
    rows = np.array([bool(cell) for cell in column.cells])[column.codes].sum()
    varied = len(cells) > min(rows / 2, _MANY_CATEGORIES)
    return "text" if varied and words >= _TEXT_WORDS else "category"


def plain_values(name: str, values: pd.Series, kind: str, missing: Collection[str], locate: Locate) -> Array:
    """Numbers and dates as floats, with NaN where missing; categories and text as strings, with ""."""
    if kind == "number":
        return _numbers(name, values, missing, locate)
    column = text_column(name, values, missing)
    if kind in DATE_KINDS:
        return days(column, kind, locate)
    cells = [cell.lower() if cell.lower() in ("true", "false") else cell for cell in column.cells]
    return np.array(cells, object)[column.codes]


def text_column(name: str, values: pd.Series, missing: Collection[str] = ()) -> TextColumn:
    """Any column as text: 7.0 as `7`, a time as ISO 8601."""
    codes, distinct = pd.factorize(values)
    cells = [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in distinct.tolist()]
    return TextColumn.of(name, pd.Series(np.array([*cells, ""], object)[codes]), missing)


def _numbers(name: str, values: pd.Series, missing: Collection[str], locate: Locate) -> Floats:
    if values.dtype.kind in "biuf":
        numbers = values.to_numpy(float, na_value=np.nan)
    else:
        numbers = text_column(name, values, missing).numbers(None, locate).to_numpy()
    if stand_ins := [value for cell in missing if (value := number(cell, ".")) is not None]:
        numbers = np.where(np.isin(numbers, stand_ins), np.nan, numbers)
    refuse_infinities(numbers, name, locate)
    return numbers


def refuse_overflow(numbers: Floats, subject: str) -> None:
    if (huge := abs(numbers) > _LARGEST).any():
        raise DataError(
            f"{subject} holds {numbers[huge][0]:g}, whose square float64 cannot sum. Use larger units, or if it "
            "marks a missing cell, name it with --missing."
        )


def spelling_key(cell: str) -> str | float:
    """Equal for `Pear` and `pear.`, and for `7`, `07` and `7.0`."""
    value = number(cell, ".")
    return loose(cell).translate(_TYPED).rstrip(".") if value is None else value


def doubts(frame: pd.DataFrame, kinds: Mapping[str, str]) -> Iterator[str]:
    """Warnings about columns that are probably not what the model will take them for."""
    for name, kind in kinds.items():
        values = frame[name]
        if kind == "category":
            cells = [cell for cell in text_column(name, values).cells if cell]
            if cells and all(map(DOUBTFUL_DATE.fullmatch, cells)):
                yield (
                    f"The column {quoted(name)} looks like dates, but is used as categories. "
                    "To use it as a time, write the year first, like 2024-01-31."
                )
                continue
            yield from spelling_doubts(name, cells)
        if kind in ("number", "category") and _is_like_an_id(name, values, kind):
            yield f"The column {quoted(name)} looks like an ID, which predicts nothing. Consider --drop."


def spelling_doubts(name: str, cells: Collection[str]) -> Iterator[str]:
    alike: dict[str | float, list[str]] = {}
    for cell in dict.fromkeys(cells):
        alike.setdefault(spelling_key(cell), []).append(cell)
    if spellings := next((group for group in alike.values() if len(group) > 1), None):
        yield (
            f"In the column {quoted(name)}, {listed(spellings)} are spelled differently, so they count as "
            "different values. If they are the same, spell them alike."
        )


def _is_like_an_id(name: str, values: pd.Series, kind: str) -> bool:
    values = values.dropna()
    if len(values) < _ID_ROWS or (kind == "number" and not _are_whole(values)):
        return False
    distinct = values.nunique()
    if re.search(r"(^|[\W_])(?i:id|uuid|guid)$|[a-z]I[dD]$", name):
        return distinct >= _ID_ROWS
    if kind == "category":
        return distinct > 0.9 * len(values)
    # Prices are all different too, but they are neither in order nor packed together.
    packed = float(values.max()) - float(values.min()) < 2 * len(values)
    return distinct == len(values) and (packed or values.is_monotonic_increasing)


def _are_whole(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf" and bool((values == values.round()).all())
