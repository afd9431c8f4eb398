"""Grams whose values come from a function in Python: of two collections of points, or of two points."""

import math
import reprlib
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.compute.budget import Budget
from mercer.data.collections import count, each, take
from mercer.gram.base import Gram, strips

PYTHON_COST = 1000.0  # multiply-adds for one value; a guess, high enough that such values are always cached
_DIAGONAL_BLOCK = 32  # points per call when only the diagonal is wanted: few calls, and little waste
_PAIRS_AT_ONCE = 64  # calls between checks of the budget


class BlockGram(Gram):
    """The values of a function that takes two collections of points and returns their matrix."""

    cost = PYTHON_COST

    def __init__(self, function: Callable[[Collection, Collection], Any], centers: Collection) -> None:
        self._function = function
        self._points = self._centers = centers
        self.size = self.width = count(centers)

    def diag(self) -> Floats:
        pieces = Budget.current().pieces(self.size, _DIAGONAL_BLOCK)
        groups = (take(self._points, np.arange(part.start, part.stop)) for part in pieces)
        return np.concatenate([checked(self._function(X, X), count(X), count(X)).diagonal() for X in groups])

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        if not len(rows) or not len(cols):
            return
        self.evaluations += len(rows) * len(cols)
        Z = take(self._centers, cols)
        for part in Budget.current().pieces(len(rows), strips(len(rows), len(cols))[0].stop):
            values = self._function(take(self._points, rows[part]), Z)
            out[part, : len(cols)] = checked(values, len(rows[part]), len(cols))

    def with_points(self, X: Collection) -> Gram:
        return self._with(_points=X, size=count(X))


class PairGram(Gram):
    """The values of a symmetric function of two points. Within one block, no pair is asked for twice."""

    cost = PYTHON_COST

    def __init__(self, function: Callable[[Any, Any], Any], centers: Collection) -> None:
        self._function = function
        self._points = self._centers = each(centers)
        self.size = self.width = count(centers)
        self._diagonal = np.full(self.size, np.nan)  # until it is asked for
        self._lock = threading.Lock()

    def diag(self) -> Floats:
        return self._own_values(np.arange(self.size))

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        shape = len(rows), len(cols)
        if self._points is not self._centers:
            values = self._ask(np.repeat(rows, len(cols)), self._centers, np.tile(cols, len(rows)))
            out[: len(rows), : len(cols)] = values.reshape(shape)
            return
        codes = np.minimum.outer(rows, cols).astype(np.int64) * self.size + np.maximum.outer(rows, cols)
        pairs, places = np.unique(codes.ravel(), return_inverse=True)
        i, j = np.divmod(pairs, self.size)
        values, same = np.empty(len(pairs)), i == j
        values[same] = self._own_values(i[same])
        values[~same] = self._ask(i[~same], self._centers, j[~same])
        out[: len(rows), : len(cols)] = values[places].reshape(shape)

    def with_points(self, X: Collection) -> Gram:
        return self._with(_points=each(X), size=count(X), _diagonal=np.full(count(X), np.nan))

    def _own_values(self, rows: Indices) -> Floats:
        with self._lock:
            new = rows[np.isnan(self._diagonal[rows])]
            self._diagonal[new] = self._ask(new, self._points, new)
            return self._diagonal[rows]

    def _ask(self, rows: Indices, others: list[Any], cols: Indices) -> Floats:
        values = np.empty(len(rows))
        for part in Budget.current().pieces(len(rows), _PAIRS_AT_ONCE):
            pairs = zip(rows[part].tolist(), cols[part].tolist(), strict=True)
            values[part] = [self._value(self._points[i], others[j]) for i, j in pairs]
        return values

    def _value(self, x: Any, z: Any) -> float:
        value: Any = self._function(x, z)
        if isinstance(value, float | int) and math.isfinite(value):
            return value
        if hasattr(value, "shape") and math.prod(value.shape) == 1:
            value = (value.toarray() if hasattr(value, "toarray") else np.asarray(value)).item()
        if not hasattr(value, "__float__") or np.ndim(value) or not math.isfinite(value):
            raise ValueError(
                f"The kernel's function must return one finite number, but gave {reprlib.repr(value)} "
                f"for {reprlib.repr(x)} and {reprlib.repr(z)}."
            )
        return value


def checked(values: Any, height: int, width: int) -> Floats:
    """What a user's kernel returned, as a finite matrix of the right shape."""
    block = np.asarray(values.toarray() if hasattr(values, "toarray") else values, np.float64)
    if block.shape != (height, width):
        raise ValueError(
            f"The kernel returned shape {block.shape} for {height} and {width} points; it must return "
            f"({height}, {width}). For a function of two single points, use kernels.BlackBox(function)."
        )
    if not np.isfinite(block).all():
        raise ValueError(
            "The kernel returned NaN or infinity. Check X for missing values, and the kernel for overflow."
        )
    return block
