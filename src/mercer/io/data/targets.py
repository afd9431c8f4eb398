"""A file's target column: its values as numbers or classes, the task that it asks for, and its mistyped values.

The rules differ from those for features. There `NA` is always a missing cell, and here it may be a class.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mercer.compute.arrays import Array, Floats, Indices
from mercer.errors import quoted, warn
from mercer.io.data.table import Chunk
from mercer.tables.cells import MISSING, Spellings, is_missing, is_number, merged, row_counts, spelling_key, tidy

_ANSWERS = frozenset({"yes", "no", "y", "n", "true", "false", "t", "f"})
_LONGEST_CODE = 5
_COMMON = 0.1  # among words, an NA in this share of the rows is taken for a class

_FEW_VALUES = 10  # ratings and codes; with more, whole numbers are often counts or ages
_MOST_CLASSES = 100  # numbered classes beyond this need to be declared
_STRAY_ROWS = 20  # in fewer rows, any target may stand alone
_MOST_STRAYS = 3  # and one more for each thousand rows
_STRAY_GAPS = (10, 100)  # the least and the most times further out than all the rest that a stray must be
_AFFIRMATIVE = {1, "true", "yes", "y", "positive", "pos", "+"}


@dataclass(frozen=True)
class Target:
    values: Array  # numbers with NaN where missing, or else objects with None
    spellings: dict[Any, str] = field(default_factory=dict)  # of classes that are numbers or truth values


def read_target(chunk: Chunk, name: str, task: str | None = None, is_categorical: bool = False) -> Target:
    """The target column of a training file. Classes stay numbers or truth values if nothing is lost by that."""
    y = _as_read(chunk.frame[name])
    given, is_numeric = ~pd.isna(y), y.dtype.kind in "iuf"
    is_categorical |= chunk.frame[name].dtype == "category"
    if is_numeric and (not given.any() or (task or infer_task(y[given])[0]) == "regression"):
        return Target(y)
    codes, cells = _cells(chunk, name)
    counts = row_counts(cells, codes)
    classes = _classes(counts, is_numeric)
    if counts["NA"] and (is_categorical or (not is_numeric and _is_na_a_class(counts, list(classes), chunk.text))):
        classes["NA"] = counts["NA"]
        warn(f"In the column {quoted(name)}, 'NA' is taken for a class. If it means none, give --missing NA.")
    usual = merged(classes, name)
    labels, spelled = np.array([usual.get(cell) for cell in cells], object)[codes], set(usual.values())
    if not is_categorical and {cell.lower() for cell in spelled} <= {"true", "false"}:
        given = ~pd.isna(labels)
        y = np.array([usual[cell].lower() == "true" if cell in usual else None for cell in cells], object)[codes]
        y = y.astype(bool) if given.all() else y
    elif not (is_numeric and all(map(is_number, spelled))):
        return Target(labels)
    first = np.unique(codes[given], return_index=True)[1]
    spellings = dict(zip(y[given][first].tolist(), labels[given][first], strict=True))
    # Codes such as 007, or 1.1 beside 1.10, lose something as numbers.
    is_code = len(spellings) < len(spelled) or any(re.fullmatch(r"0\d+", cell) for cell in spelled)
    return Target(labels) if is_code else Target(y, spellings)


def read_known_target(chunk: Chunk, name: str, classes: Sequence[str]) -> Array:
    """The target column of later rows. A cell that spells one of the classes that are strings becomes that class."""
    if not classes:
        return _as_read(chunk.frame[name])
    (codes, cells), find = _cells(chunk, name), Spellings(classes).position
    labels = [classes[at] if (at := find(cell)) >= 0 else None if is_missing(cell) else cell for cell in cells]
    return np.array(labels, object)[codes]


def _as_read(column: pd.Series) -> Array:
    if column.dtype == "category" and column.cat.categories.dtype.kind in "iuf":
        column = column.astype(float if column.hasnans else column.cat.categories.dtype)
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind != "O"
    return column.to_numpy() if is_plain else column.to_numpy(object, copy=True, na_value=None)


def _cells(chunk: Chunk, name: str) -> tuple[Indices, list[str]]:
    """Each row's position among the column's distinct cells, and those cells as they were written."""
    codes, distinct = pd.factorize(chunk.written(name))
    return codes, ["?" if (cell := tidy(text)) in chunk.missing else cell for text in distinct]


def _classes(counts: Counter[str], is_numeric: bool) -> dict[str, int]:
    """The cells that name a class, with their numbers of rows.

    `None` is a class, as in a count of bedrooms, unless the column also has 0 or False to mean that.
    """
    keys = {spelling_key(cell) for cell in counts if not is_missing(cell)}
    has_zero = bool(keys & {"true", "false"}) or (is_numeric and 0 in keys)

    def is_class(cell: str) -> bool:
        return not (has_zero if cell.lower() == "none" else is_missing(cell) if is_numeric else cell in MISSING)

    return {cell: count for cell, count in counts.items() if is_class(cell)}


def _is_na_a_class(counts: Counter[str], others: list[str], text: bytes) -> bool:
    """Whether `NA` names a class, such as North America, and not a missing cell.

    It does among short codes, beside empty cells, or where it is common; but never among answers of yes and no.
    """
    # R quotes every word, so that its bare NA is none.
    is_bare = all(f'"{cell}"'.encode() in text for cell in others[:5]) and b'"NA"' not in text
    are_codes = all(cell.isupper() and len(cell) <= _LONGEST_CODE for cell in others)
    is_likely = are_codes or counts[""] > 0 or counts["NA"] >= _COMMON * counts.total()
    return is_likely and not is_bare and not _ANSWERS.issuperset(map(spelling_key, others))


def infer_task(y: Array) -> tuple[str, str]:
    """The task that the targets ask for, classification or regression, and the reason in words."""
    if y.dtype.kind not in "iuf":
        return "classification", "the target is not numeric"
    values, counts = np.unique(y, return_counts=True)
    if len(values) <= 2:
        return "classification", "the target has two values"
    if (values != values.round()).any():
        return "regression", "the target has fractions"
    whole = f"the target has {len(values):,} different whole numbers"
    if len(values) <= _FEW_VALUES:
        return ("classification" if len(y) >= 2 * len(values) else "regression"), whole
    # A measurement thins out at its ends. Classes do not, and many classes are numbered 0, 1, 2 ...
    numbered = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1 <= _MOST_CLASSES
    filled = counts.min() >= max(5, counts.mean() / 4)
    return ("classification" if filled and (numbered or len(values) <= 2 * _FEW_VALUES) else "regression"), whole


def as_labels(y: Array, spellings: Mapping[Any, str]) -> Array:
    """Values that scikit-learn accepts as classes: whole numbers, truth values or strings."""
    if y.dtype.kind == "f":
        if (y == y.round()).all() and np.abs(y).max() < 2**53:
            return y.astype(np.int64)
        codes, values = pd.factorize(y)
        return np.array([spellings.get(value, str(value)) for value in values.tolist()], object)[codes]
    if y.dtype.kind == "O" and all(isinstance(value, bool | np.bool_) for value in y):
        return y.astype(bool)
    return y


def find_label(value: Any, labels: Sequence[Any]) -> Any:
    """The label that a value spells, or None."""
    position = Spellings(labels).position(str(value))
    return None if position < 0 else labels[position]


def respelled(y: Array, labels: Sequence[Any]) -> Array:
    """The values as a model's labels where they spell one, and otherwise as they are."""
    (codes, values), find = pd.factorize(y), Spellings(labels).position
    return np.array([value if (at := find(str(value))) < 0 else labels[at] for value in values.tolist()], object)[codes]


def stray_rows(y: Floats) -> Indices:
    """The few targets, if any, that lie so far beyond all the others that they were probably mistyped."""
    if len(y) < _STRAY_ROWS:
        return np.zeros(0, np.intp)
    distances = abs(y - np.median(y))
    order = np.argsort(-distances)[: _MOST_STRAYS + len(y) // 1000 + 1]
    farthest = distances[order]
    # A heavy tail has wide gaps of its own, so the gap must also match the spread of the rest.
    gaps = np.clip(farthest[1:] / max(np.median(distances), 1e-100 * farthest[0], 1e-300), *_STRAY_GAPS)
    (cuts,) = np.nonzero((farthest[:-1] > gaps * farthest[1:]) & (farthest[1:] > 0))
    return order[: cuts.max(initial=-1) + 1]


def stray_message(y: Floats, strays: Indices, where: str) -> str:
    others = np.delete(y, strays)
    return (
        f"{where}: the target {y[strays[0]]:g} lies far beyond the other rows', which run from {others.min():g} to "
        f"{others.max():g}."
    )


def positive_class(labels: Sequence[Any], counts: Array) -> Any:
    """Of two classes, the one that says yes, or else the rarer."""
    affirmative = [label for label in labels if spelling_key(str(label)) in _AFFIRMATIVE]
    if len(affirmative) == 1 and not (affirmative == [1] and max(labels) > 1):
        return affirmative[0]
    return labels[int(counts[1] <= counts[0])]
