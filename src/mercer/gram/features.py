"""The explicit features of a linear kernel."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Floats, Indices, Matrix
from mercer.compute.budget import BLOCK_VALUES, Budget
from mercer.compute.points import Points, lay_out
from mercer.compute.products import add_points, add_points_exactly, dot_points
from mercer.data.collections import dense

_VALUES_PER_TASK = 1 << 19  # about 0.3 ms: under this, waking a thread costs more than it saves


@dataclass(frozen=True, eq=False)
class Features:
    """The Φ with K = ΦΦᵀ. Its columns are those of the points, times `scale`, and then one that is `constant`.

    Attributes
    ----------
    source, origin : the rows as they were given, and the point that has been taken from each, if there is one.
    columns : the column of X that each of the points' columns is, if those that hold only zeros have been left out.
    inputs : the number of columns of X.
    """

    points: Points
    scale: float
    constant: float
    source: Matrix
    origin: Floats | None
    columns: Indices | None
    inputs: int

    @property
    def width(self) -> int:
        return self.points.width + 1

    @property
    def values_per_row(self) -> float:
        return 1 + len(self.points.values) / len(self.points.norms)

    def times(self, rows: Indices, w: Floats, absolute: bool = False) -> Floats:
        """Φ[rows] w. With `absolute`, the sums are of the terms' sizes."""
        out, step, scaled = np.empty(len(rows)), 1 + int(_VALUES_PER_TASK / self.values_per_row), self.scale * w[:-1]
        Budget.current().check()
        Budget.current().map(
            lambda at: dot_points(self.points, rows[at : at + step], scaled, absolute, out[at : at + step]),
            range(0, max(1, len(rows)), step),
        )
        out += self.constant * (abs(w[-1]) if absolute else w[-1])
        return out

    def sums(self, rows: Indices, c: Floats, absolute: bool = False) -> Floats:
        """Φ[rows]ᵀ c. With `absolute`, the sums are of the terms' sizes."""
        Budget.current().check()
        w, carry = np.zeros((2, self.width))
        add_points(self.points, rows, c, absolute, w, carry)
        w *= self.scale
        w[-1] = self.constant * (abs(c) if absolute else c).sum()
        return w

    def exact_sums(self, rows: Indices, c: Floats) -> Floats:
        """Φ[rows]ᵀ c, to its last digit however much it cancels, and free of the rounding of the shift."""
        (high, low), total = np.zeros((2, self.width)), math.fsum(c)
        for run in Budget.current().pieces(len(rows), 1 + int(BLOCK_VALUES / self.values_per_row)):
            add_points_exactly(lay_out(self.source[rows[run]], None, sparse.issparse(self.source)), c[run], high, low)
        high[:-1] -= 0.0 if self.origin is None else total * self.origin
        w = self.scale * (high + low)
        w[-1] = self.constant * total
        return w

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """Some rows of Φ, on some columns of the points, which are in order."""
        values = self._matrix[rows]
        values = values if len(columns) == self.points.width else values[:, columns]
        values = dense(values)
        return np.asarray(values if self.scale == 1 else self.scale * values)

    def squares(self, rows: Indices, weights: Floats) -> Floats:
        """Σ_i weights_i Φ_ik², for each column k of the points."""
        values = self._matrix[rows]
        sums = (
            weights @ values.power(2) if sparse.issparse(values) else np.einsum("i,ij,ij->j", weights, values, values)
        )
        return np.asarray(self.scale**2 * sums)

    def as_function(self, w: Floats) -> tuple[Matrix, float]:
        """The function w·Φ(x), as a sparse column with a weight for each input, and a constant."""
        used = np.flatnonzero(w[:-1])
        layout: Any = self.scale * w[used], used if self.columns is None else self.columns[used], [0, len(used)]
        return sparse.csc_array(layout, (self.inputs, 1)), float(self.constant * w[-1])

    @cached_property
    def _matrix(self) -> Matrix:
        X, shape = self.points, (len(self.points.norms), self.points.width)
        return sparse.csr_array((X.values, X.indices, X.starts), shape) if X.starts.size else X.values.reshape(shape)
