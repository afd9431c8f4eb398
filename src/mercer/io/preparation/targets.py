"""What a target column asks for, and its values as labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mercer.compute.arrays import Array, Floats, Indices
from mercer.io.preparation.spellings import Spellings, spelling_key

_FEW_VALUES = 10  # ratings and codes; with more, whole numbers are often counts or ages
_MOST_CLASSES = 100  # numbered classes beyond this need to be declared
_STRAY_ROWS = 20  # in fewer rows, any target may stand alone
_MOST_STRAYS = 3  # and one more for each thousand rows
_STRAY_GAPS = (10, 100)  # the least and the most times further out than all the rest that a stray must be
_AFFIRMATIVE = {1, "true", "yes", "y", "positive", "pos", "+"}


def infer_task(y: Array) -> tuple[str, str]:
    """Classification or regression, and the reason."""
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
