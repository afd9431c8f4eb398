"""Columns that name or number the rows. They say nothing of a new row, though they may give away a file's order."""

import re

import pandas as pd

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
# A Reynolds number is all different too.
_MEASURE = re.compile(r"(?!(invoice|order|account|customer|serial|ticket|policy|ref\w*|\w*phone) ).* num(ber)?")


def is_named_as_id(name: str) -> bool:
    return bool(_ID.search(name))


def is_identifier(name: str, values: pd.Series, are_numbers: bool) -> bool:
    """Whether a column of numbers or categories is an ID. A count with a real name, such as `year`, is not."""
    words = " ".join(re.findall(r"[^\W_]+°?", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()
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
