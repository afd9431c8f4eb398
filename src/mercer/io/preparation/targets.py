"""What a target column asks for, and its values as labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mercer.compute.arrays import Array
from mercer.io.preparation.kinds import spelling_key

_FEW_VALUES = 10  # ratings and codes; with more, whole numbers are often counts or ages
_MOST_CLASSES = 100  # numbered classes beyond this need to be declared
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


def as_labels(y: Array) -> Array:
    """Values that scikit-learn accepts as classes: whole numbers, truth values or strings."""
    if y.dtype.kind == "f":
        whole = (y == y.round()).all() and np.abs(y).max() < 2**53
        return y.astype(np.int64) if whole else y.astype(str).astype(object)
    if y.dtype.kind == "O" and all(isinstance(value, bool | np.bool_) for value in y):
        return y.astype(bool)
    return y


def find_label(value: Any, labels: Sequence[Any]) -> Any:
    """The label that a value spells, as `+1` spells 1 and `Yes.` spells yes, or None."""
    exact = [label for label in labels if str(label) == str(value)]
    alike = exact or [label for label in labels if spelling_key(str(label)) == spelling_key(str(value))]
    return alike[0] if len(alike) == 1 else None


def respelled(y: Array, labels: Sequence[Any]) -> Array:
    """The values as a model's labels where they spell one, and otherwise as they are."""
    codes, values = pd.factorize(y)
    found = [(value, find_label(value, labels)) for value in values.tolist()]
    return np.array([value if label is None else label for value, label in found], object)[codes]


def positive_class(labels: Sequence[Any], counts: Array) -> Any:
    """Of two classes, the one that says yes, or else the rarer."""
    affirmative = [label for label in labels if spelling_key(str(label)) in _AFFIRMATIVE]
    if len(affirmative) == 1 and not (affirmative == [1] and max(labels) > 1):
        return affirmative[0]
    return labels[int(counts[1] <= counts[0])]
