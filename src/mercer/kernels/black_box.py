"""A kernel known only through a function of two objects."""

import math
import reprlib
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mercer.compute.arrays import Collection, Floats, Indices
from mercer.kernels.base import Kernel
from mercer.kernels.collections import count, each
from mercer.kernels.evaluator import Evaluator
from mercer.parameters import CALLABLE


class BlackBox(Kernel):
    """K(x, z) = function(x, z), for any Python objects: strings, sets, graphs.

    The function is taken to be symmetric; `kernels.check` tests that. A fit whose Gram fits in `cache_size` asks
    for each unordered pair at most once, and a prediction asks only for the support vectors.
    """

    _rules = {"function": CALLABLE}

    def __init__(self, function: Callable[[Any, Any], float]) -> None:
        self.function = function

    @property
    def numeric(self) -> bool:
        return False

    @property
    def costly(self) -> bool:
        return True

    def block(self, X: Collection, Z: Collection) -> Floats:
        return self(X, Z)

    def evaluator(self, centers: Collection) -> Evaluator:
        return _PairEvaluator(self, centers)


class _Objects(NamedTuple):
    points: list[Any]
    diagonal: Floats  # NaN until it is asked for


class _PairEvaluator(Evaluator):
    kernel: BlackBox

    def __init__(self, kernel: BlackBox, centers: Collection) -> None:
        super().__init__(kernel, centers)
        self._lock = threading.Lock()

    def encode(self, X: Collection) -> _Objects:
        return _Objects(each(X), np.full(count(X), np.nan))

    def diag(self, A: _Objects) -> Floats:
        return self._diagonal(A, np.arange(len(A.points)))

    def block(self, A: _Objects, rows: Indices, B: _Objects, cols: Indices, threads: int) -> Floats:
        if A is not B:
            i, j = np.repeat(rows, len(cols)), np.tile(cols, len(rows))
            return self._ask(A, i, B, j).reshape(len(rows), len(cols))
        n = len(A.points)
        codes = np.minimum.outer(rows, cols).astype(np.int64) * n + np.maximum.outer(rows, cols)
        pairs, places = np.unique(codes.ravel(), return_inverse=True)
        (i, j), values = np.divmod(pairs, n), np.empty(len(pairs))
        same = i == j
        values[same], values[~same] = self._diagonal(A, i[same]), self._ask(A, i[~same], A, j[~same])
        return values[places].reshape(codes.shape)

    def fill(self, A: _Objects, rows: Indices, B: _Objects, cols: Indices, out: Any, threads: int) -> None:
        out[: len(rows), : len(cols)] = self.block(A, rows, B, cols, threads)  # whole, for symmetry to reach all of it

    def _diagonal(self, A: _Objects, rows: Indices) -> Floats:
        with self._lock:
            new = rows[np.isnan(A.diagonal[rows])]
            A.diagonal[new] = self._ask(A, new, A, new)
            return A.diagonal[rows]

    def _ask(self, A: _Objects, rows: Indices, B: _Objects, cols: Indices) -> Floats:
        values = (self._value(A.points[i], B.points[j]) for i, j in zip(rows, cols, strict=True))
        return np.fromiter(values, np.float64, len(rows))

    def _value(self, x: Any, z: Any) -> float:
        value: Any = self.kernel.function(x, z)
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
