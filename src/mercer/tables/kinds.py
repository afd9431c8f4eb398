"""The kinds of column: how each is recognised, and the plain values that it is brought to.

Columns that name or number the rows get no kind. They say nothing of a new row, and may give away a file's order.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mercer.compute.arrays import Floats
from mercer.errors import DataError, quoted
from mercer.tables.cells import number
from mercer.tables.columns import Locate, TextColumn
from mercer.tables.dates import DATE_KINDS, are_durations, date_kinds, days, seconds

NUMBER_KINDS = ("number", "unscaled")
QUANTITY_KINDS = (*NUMBER_KINDS, *DATE_KINDS, "duration")
KINDS = (*QUANTITY_KINDS, "category", "text", "string")

UNSPACED_SCRIPTS = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")  # Thai, Japanese, Chinese
_TEXT_WORDS = 2.5  # the mean length, in words, from which cells are sentences and not names
_MANY_CATEGORIES = 200  # more than the world has countries
_LARGEST = 1e145  # squares of these still add up, over any number of rows
_EITHER_ORDER = "date of either order"

_MANY = 20  # with fewer values, a column named like an ID is a list of categories, and any column may be all different
_NEARLY_ALL = 0.9
_ID = re.compile(r"(^|[\W_])(?i:id|uuid|guid)$|^(?i:id)[\W_]|^(id|ID)[A-Z][a-z]|[a-z]I[dD]$")
# The names of row numbers, in lower-case words. Most that end in "id" are such, but not acid, paid or solid.
_COUNTER = re.compile(
    r"|(column|unnamed|level)( \d+)+|identifier|s n|index|idx|key|pk|seq|serial"
    r"|rows?( ?(names?|num|number|index))?|(s|sl|sr)no"
    r"|obs|observation|record|case|entry|instance|item|sample|subject|patient|participant|respondent|customer|person"
    r"|(?!([abkm]|vo|\w*(ac|lip|pa|flu|qu|[ao]l|gr|hum|rap|br|cov|ro))id$)\w*id"
    r"|(?!(day|week|month|quarter|year|hour|atomic) )(.* )?(no|nr|num|number|nº|n°)"
)
_INDIVIDUAL = re.compile(
    r"(id )?(patient|subject|subj|participant|respondent|person|individual|customer|client|user|member|student|employee"
    r"|donor|speaker|animal|mouse)( ?(id|no|nr|num|number|code|key|name))?|mrn|pid|usubjid"
)
# Names such as `Reynolds number` are those of measurements, whose values are all different too.
_MEASURE = re.compile(r"(?!(invoice|order|account|customer|serial|ticket|policy|ref\w*|\w*phone) ).* num(ber)?")


@dataclass(frozen=True)
class Inferred:
    kinds: dict[str, str]
    identifiers: list[str]  # they have no kind, and nor have columns that are the same in every row


def infer_kinds(
    frame: pd.DataFrame,
    missing: Collection[str] = (),
    keep: Collection[str] = (),
    day_first: bool | None = None,
    unscaled: Collection[str] = (),
    with_constants: bool = False,
) -> Inferred:
    """Each column's kind. IDs are left out unless in `keep`, and constant columns unless `with_constants`.

    The `unscaled` are for a kernel on bits or counts.
    """
    kinds, identifiers = {}, []
    for name, values in frame.items():
        kind, values = _kind(name, values, missing, name in unscaled, with_constants)
        if (
            kind in ("number", "unscaled", "category")
            and name not in keep
            and _is_identifier(name, values, kind != "category")
        ):
            identifiers.append(name)
        elif kind is not None:
            kinds[name] = kind
    asked = "day_first_date" if day_first else "month_first_date"
    if doubtful := [name for name, kind in kinds.items() if kind == _EITHER_ORDER]:
        shown = set(kinds.values()) & set(DATE_KINDS[1:]) if day_first is None else {asked}
        if len(shown) != 1:
            raise DataError(
                f"The column {quoted(doubtful[0])} holds dates such as {quoted(frame[doubtful[0]].dropna().iloc[0])}, "
                "and nothing shows their order. Give --day-first or --month-first, or write them like 2024-01-31."
            )
        kinds |= dict.fromkeys(doubtful, shown.pop())
    elif day_first is not None:  # later files may hold dates that need it
        kinds |= {name: asked for name, kind in kinds.items() if kind == "date"}
    return Inferred(kinds, identifiers)


def _kind(
    name: str, values: pd.Series, missing: Collection[str], is_unscaled: bool, with_constants: bool
) -> tuple[str | None, pd.Series]:
    """The kind, and the values as numbers or as text."""
    number_kind = "unscaled" if is_unscaled else "number"
    if values.dtype.kind in "iuf":
        numbers = values.to_numpy(float, na_value=np.nan)
        given = numbers[~np.isnan(numbers)]
        if len(given) and given.min() < given.max():
            return number_kind, values
        if 0 < len(given) < len(numbers):  # a tick box: one value or none, which filling in would erase
            return "category", values
        return (number_kind if (is_unscaled and given.any()) or (with_constants and len(given)) else None), values
    column = TextColumn.of(name, values, missing)
    if is_unscaled and any(column.cells) and (truth := column.truth_values()) is not None:
        return number_kind, truth.astype(float)
    if len(set(column.cells)) < 2 and not (with_constants and any(column.cells)):
        return None, values
    if values.dtype.kind == "m":
        return "duration", values
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    if not is_categorical and column.is_number.any() and not column.is_word.any() and not column.are_bands:
        return number_kind, pd.Series(column.guessed_numbers())
    cells = [cell for cell in column.cells if cell]
    if orders := date_kinds(cells):
        return (orders[0] if len(orders) == 1 else _EITHER_ORDER), values
    if not is_categorical and are_durations(cells):
        return "duration", values
    # Two characters of an unspaced script make about a word.
    words = np.mean([len(cell.split()) + len(UNSPACED_SCRIPTS.findall(cell)) / 2 for cell in cells])
    text = column.text()
    is_varied = len(cells) > min(text.count() / 2, _MANY_CATEGORIES)
    return ("text" if is_varied and words >= _TEXT_WORDS else "category"), text


def quantities(
    column: TextColumn, kind: str, locate: Locate, decimal: str | None = None, near: float | None = None
) -> Floats:
    """A column of one of the `QUANTITY_KINDS` as numbers, days or seconds, with NaN where missing."""
    if kind in DATE_KINDS:
        return days(column, kind, locate, near)
    return seconds(column, locate) if kind == "duration" else column.numbers(decimal, locate)


def stand_ins(missing: Collection[str]) -> list[float]:
    """The numbers, such as -999, among the spellings of a missing cell."""
    return [value for cell in missing if (value := number(cell, ".")) is not None]


def refuse_overflow(numbers: Floats, subject: str) -> None:
    if (huge := abs(numbers) > _LARGEST).any():
        raise DataError(
            f"{subject} holds {numbers[huge][0]:g}, whose square float64 cannot sum. Use larger units, or if it "
            "marks a missing cell, name it with --missing."
        )


def is_named_as_id(name: str) -> bool:
    return bool(_ID.search(name))


def names_individuals(name: str) -> bool:
    """Whether a column's name says that it tells people, or other subjects of a study, apart."""
    return bool(_INDIVIDUAL.fullmatch(_words(name)))


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+°?", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def _is_identifier(name: str, values: pd.Series, are_numbers: bool) -> bool:
    """Whether a column of numbers or categories is an ID. A count with a real name, such as `year`, is not."""
    words = _words(name)
    is_counter = bool(_COUNTER.fullmatch(words))
    if are_numbers and not (is_named_as_id(name) or is_counter or name in ("X", "X.1", "0", "1", "...1")):
        return False
    rows, values = len(values), values.dropna()
    if are_numbers and (values != values.round()).any():
        return False
    distinct = values.nunique()
    if is_named_as_id(name):
        return distinct >= min(_MANY, len(values))
    if not are_numbers:
        return (len(values) >= _MANY or is_counter) and distinct > _NEARLY_ALL * len(values)
    if is_counter and rows >= _MANY and (values.diff() == 1).mean() > _NEARLY_ALL:  # even if it skips or starts again
        return True
    if distinct < rows:
        return False
    # Prices are all different too, but they are not packed together.
    is_packed = values.max() - values.min() < len(values) * (2 if len(values) >= _MANY else 1)
    if is_counter:
        return bool(is_packed or (len(values) >= _MANY and not _MEASURE.fullmatch(words)))
    # R calls row numbers X or ...1, and in a table with no names they come first.
    return bool(len(values) >= _MANY and is_packed and values.min() in (0, 1) and values.is_monotonic_increasing)
