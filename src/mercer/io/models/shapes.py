"""Tests of one value that was read from a file."""

import math
from typing import Any

import numpy as np


def is_array(value: Any, shape: tuple[int, ...], kinds: str = "f", finite: bool = True) -> bool:
    """Whether the value has this shape and one of these kinds of dtype, and is finite if it has to be."""
    if not isinstance(value, np.ndarray) or value.shape != shape or value.dtype.kind not in kinds:
        return False
    return not finite or value.dtype.kind != "f" or bool(np.isfinite(value).all())


def is_vector(value: Any, kinds: str = "f") -> bool:
    """Whether the value is a finite array of one dimension, whatever its length."""
    return is_array(value, (np.size(value),), kinds)


def are_indices(value: Any, size: float = math.inf) -> bool:
    """Whether the value is a vector of positions in something of this size."""
    return is_vector(value, "iu") and bool(((value >= 0) & (value < size)).all())


def are_labels(value: Any) -> bool:
    """Whether the value is a vector of two or more classes, sorted and each given once."""
    return is_vector(value, "biufSUMmO") and len(value) >= 2 and bool((value[:-1] < value[1:]).all())


def are_strings(value: Any) -> bool:
    """Whether the value is a list of strings, each given once."""
    return type(value) is list and all(type(item) is str for item in value) and len(set(value)) == len(value)


def is_count(value: Any, least: int = 0) -> bool:
    """Whether the value is an integer, and at least this one. A truth value is not an integer."""
    return type(value) is int and value >= least


def is_number(value: Any) -> bool:
    """Whether the value is one number. It may be infinite or NaN."""
    return type(value) in (int, float)
