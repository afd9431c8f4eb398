"""A file's target column as numbers or as classes. What is missing or equal among features may be neither here."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mercer.compute.arrays import Array, Indices
from mercer.io.data.cells import MISSING, is_missing, is_number, tidy
from mercer.io.data.errors import quoted, warn
from mercer.io.data.table import Chunk
from mercer.io.preparation.spellings import Spellings, merged, row_counts, spelling_key
from mercer.io.preparation.targets import infer_task

_ANSWERS = frozenset({"yes", "no", "y", "n", "true", "false", "t", "f"})
_LONGEST_CODE = 5
_COMMON = 0.1  # among words, an NA in this share of the rows is taken for a class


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
    """The cells that name a class, with their numbers of rows. None is no bedrooms, unless 0 or False says that."""
    keys = {spelling_key(cell) for cell in counts if not is_missing(cell)}
    has_zero = bool(keys & {"true", "false"}) or (is_numeric and 0 in keys)

    def is_class(cell: str) -> bool:
        return not (has_zero if cell.lower() == "none" else is_missing(cell) if is_numeric else cell in MISSING)

    return {cell: count for cell, count in counts.items() if is_class(cell)}


def _is_na_a_class(counts: Counter[str], others: list[str], text: bytes) -> bool:
    """NA is North America among codes, beside empty cells, or where it is common. It never answers yes or no."""
    # R quotes every word, so that its bare NA is none.
    is_bare = all(f'"{cell}"'.encode() in text for cell in others[:5]) and b'"NA"' not in text
    are_codes = all(cell.isupper() and len(cell) <= _LONGEST_CODE for cell in others)
    is_likely = are_codes or counts[""] > 0 or counts["NA"] >= _COMMON * counts.total()
    return is_likely and not is_bare and not _ANSWERS.issuperset(map(spelling_key, others))
