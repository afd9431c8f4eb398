"""The Gram of the cubic spline's kernel. Its functions are piecewise polynomials, so a product is O(n log n)."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.interpolate import PPoly

from mercer.compute.arrays import Array, Floats, Indices, Matrix
from mercer.compute.budget import BLOCK_VALUES, Budget
from mercer.compute.first_use import interpretable, stands_in_for
from mercer.compute.jit import subroutine
from mercer.data.collections import dense
from mercer.gram.base import Gram, Line

_VALUES_PER_TASK = 1 << 17  # about 0.2 ms: under this, waking a thread costs more than it saves
_MOST_PIECES = 1 << 24  # over all the outputs, that a model keeps: 670 MB
_PIECE_COST = 100  # kernel values that take as long as one point's share of a product by pieces


class CubicGram(Gram):
    """A point is held as its nearest place in [0, 1], and how far beyond that it lies."""

    fused, cost, roundoffs = True, 30.0, 16.0

    def __init__(self, low: float, high: float, centers: Matrix) -> None:
        self._low, self._length = low, high - low
        self._scale = self._length * self._length * self._length
        self._points = self._centers = self._places(centers)
        self.size = self.width = centers.shape[0]

    def scaled(self, factor: float) -> Self:
        """This new Gram, made into that of factor·K."""
        self._scale *= factor
        return self

    def diag(self) -> Floats:
        return self._scale * unit_cubic(*self._points, *self._points)

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        Z, budget = self._centers.take(cols, axis=1), Budget.current()
        step = 1 + _VALUES_PER_TASK // max(1, len(cols))

        def fill_from(start: int) -> None:
            budget.check()
            _cubic_block(self._points.take(rows[start : start + step], axis=1), Z, self._scale, out[start:])

        budget.map(fill_from, range(0, len(rows), step))

    def to_array(self) -> Floats:
        return self._scale * unit_cubic(*self._points[:, :, None], *self._centers)

    def product(self, rows: Indices, cols: Indices, coef: Matrix) -> Floats:
        if len(rows) * len(cols) <= _PIECE_COST * (len(rows) + len(cols)):
            return super().product(rows, cols, coef)
        matrix, places = coef.reshape(len(cols), -1), self._points.sum(axis=0)[rows]
        out, step = np.empty((len(rows), matrix.shape[1])), 1 + BLOCK_VALUES // (8 * len(cols))
        for run in (slice(start, start + step) for start in range(0, matrix.shape[1], step)):
            Budget.current().check()
            part = matrix.tocsc()[:, run].toarray() if sparse.issparse(matrix) else matrix[:, run]
            out[:, run] = _pieces(self._centers[:, cols], self._scale * part)(places)
        return out.reshape(len(rows), *coef.shape[1:])

    def tabulated(self, coef: Matrix) -> Callable[[Any], Floats] | None:
        if self.width <= _PIECE_COST or math.prod(coef.shape) > _MOST_PIECES:
            return None
        matrix = dense(coef).reshape(self.width, -1)
        pieces = _pieces(self._centers, self._scale * matrix)
        return lambda X: pieces(self.at(X).line.places).reshape(-1, *coef.shape[1:])  # type: ignore[union-attr]

    @property
    def line(self) -> Line:  # type: ignore[override]
        return Line(self._points.sum(axis=0), self._scale)

    def with_points(self, X: Matrix) -> Gram:
        return self._with(_points=self._places(X), size=X.shape[0])

    def _places(self, X: Matrix) -> Floats:
        s = (only_column(X) - self._low) / self._length
        return np.array([np.clip(s, 0, 1), s - np.clip(s, 0, 1)])


def unit_cubic(s: Any, s_beyond: Any, t: Any, t_beyond: Any) -> Any:
    """K on the unit interval, continued along its tangent in each argument. It takes numbers or arrays."""
    u, a = s - t, abs(s - t)
    k2_s = (s * s - s + 1 / 6) * 0.5 + s_beyond * (s - 0.5)
    k2_t = (t * t - t + 1 / 6) * 0.5 + t_beyond * (t - 0.5)
    k2, k3, k4 = (a * a - a + 1 / 6) * 0.5, u * (a - 0.5) * (a - 1) * (1 / 6), ((a * a - a) ** 2 - 1 / 30) * (1 / 24)
    return k2_s * k2_t - k4 - (s_beyond - t_beyond) * k3 + s_beyond * t_beyond * k2


_cubic_value = subroutine(unit_cubic)


@interpretable
def _cubic_block(A: Floats, B: Floats, scale: float, out: Floats) -> None:
    for i in range(A.shape[1]):
        s, beyond = A[0, i], A[1, i]
        for j in range(B.shape[1]):
            out[i, j] = scale * _cubic_value(s, beyond, B[0, j], B[1, j])


@stands_in_for(_cubic_block)
def _(A: Floats, B: Floats, scale: float, out: Floats) -> None:
    out[: A.shape[1], : B.shape[1]] = scale * unit_cubic(A[0, :, None], A[1, :, None], B[0], B[1])


def only_column(X: Matrix) -> Floats:
    return dense(X)[:, 0]


def _pieces(centers: Floats, coef: Floats) -> PPoly:
    """Σ_j coef_j K(s, centre j) on the unit interval and beyond it, with a column for each of `coef`'s.

    The fourth derivative is -Σ coef, and the third jumps by coef_j at centre j. The lower ones follow, knot by knot.
    """
    order = np.argsort(centers[0], kind="stable")
    (t, beyond), c = centers[:, order, None], coef[order]
    knots = np.concatenate(([0.0], t[:, 0], [1.0]))
    gaps, quadratic = np.diff(knots)[:, None], t * t - t
    k1, k2, k3, k4 = t - 0.5, (quadratic + 1 / 6) / 2, (t - 0.5) * quadratic / 6, (quadratic**2 - 1 / 30) / 24
    A, B = _total(c * (k2 + beyond * k1)), _total(c * beyond)  # the multiples of k₂(s) and of k₃(s)
    fourth = -_total(c)
    third = _running(B + _total(c * k1), c)
    third += fourth * knots[:-1, None]
    second = _running(_total(c * beyond * t) - B, gaps * (third + gaps / 2 * fourth))
    rises = gaps * (second[:-1] + gaps * (third / 2 + gaps / 6 * fourth))
    first = _running(_total(c * k3) - A / 2 + B / 12, rises)
    rises = gaps * (first[:-1] + gaps * (second[:-1] / 2 + gaps * (third / 6 + gaps / 24 * fourth)))
    values = _running(A / 12 - _total(c * k4), rises)
    pieces = np.zeros((5, len(knots) + 1, c.shape[1]))  # the first and the last are the straight lines outside
    pieces[0, 1:-1], pieces[1, 1:-1], pieces[2, 1:-1] = fourth / 24, third / 6, second[:-1] / 2
    pieces[3, 1:], pieces[4, 1:], pieces[3, 0], pieces[4, 0] = first, values, first[0], values[0] - first[0]
    return PPoly.construct_fast(pieces, np.concatenate(([-1.0], knots, [2.0])))


def _total(terms: Floats) -> Floats:
    return np.asarray(np.ascontiguousarray(terms.T).sum(axis=1))  # along a row, NumPy sums pairwise


def _running(start: Floats, terms: Floats) -> Floats:
    """`start`, and then its running sums with the terms, whose rounding errors are summed too and put back."""
    sums = np.concatenate((start[None], terms))
    np.cumsum(sums, axis=0, out=sums)
    taken = sums[1:] - sums[:-1]
    sums[1:] += np.cumsum((sums[:-1] - (sums[1:] - taken)) + (terms - taken), axis=0)
    return sums
