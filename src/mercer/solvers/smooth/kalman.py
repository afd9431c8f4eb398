"""A cubic smoothing spline in O(n), by Kalman's filter (Wecker and Ansley, 1983).

The spline is the mean of an integrated Wiener process, given the rows. One filter runs from the left and one from the
right, and together they say what the other rows know of f at each row. That gives the fit, its leverages and its
leave-one-out values. The filters hold information, not covariance, so they start from knowing nothing, which is the
null space {1, x}. Unlike Reinsch's banded system, they only add positive terms and never divide by a gap, so close and
repeated points cost no digits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.compute.budget import Budget
from mercer.compute.first_use import interpretable
from mercer.compute.jit import subroutine
from mercer.gram.base import Line
from mercer.problems.basis import Basis

_OTHER = 1e-5  # of a function's size: with less than this left over, it is a straight line


@dataclass(frozen=True, eq=False)
class Knots:
    """A line's points in order, with the ends of [0, 1] among them; and what the null space has beyond straight lines.

    Attributes
    ----------
    order : each knot's point. The two ends come after the points.
    curved : 1 for each gap that lies in [0, 1], and 0 where every function is straight.
    """

    order: Indices
    gaps: Floats
    curved: Floats
    scale: float
    others: Floats

    @classmethod
    def of(cls, line: Line, functions: Floats, used: Mask) -> "Knots":
        """`functions` is the null space at the points, and the rows that are `used` have weight."""
        places = np.append(line.places, (0.0, 1.0))
        order = np.argsort(places, kind="stable")
        knots, others = places[order], functions[:, :0]
        if functions.shape[1] > 2:
            straight, T = (Basis.of(each, used).T for each in (np.vander(line.places, 2), functions))
            others = T - straight @ (straight[used].T @ T[used])
            sizes, directions = np.linalg.svd(others[used], full_matrices=False)[1:]
            others = others @ directions[sizes > _OTHER].T
        return cls(order, np.diff(knots), ((knots[:-1] >= 0) & (knots[1:] <= 1)).astype(float), line.scale, others)


class Smoother:
    """The fit that minimises Σ w r² + ‖h‖², for any targets. A weight may be 0."""

    def __init__(self, knots: Knots, weights: Floats) -> None:
        self._knots, self.weights = knots, weights
        self._sorted_weights = np.append(knots.scale * weights, (0.0, 0.0))[knots.order]
        self._through = self._spline_residuals(knots.others)
        self._inverse = np.linalg.pinv(knots.others.T @ (weights[:, None] * self._through), 1e-14, hermitian=True)

    def residuals(self, y: Floats) -> Floats:
        """y - f, with a column for each of y's. The coefficients are w times these."""
        residuals = self._spline_residuals(y)
        if self._through.size:
            residuals -= self._through @ (self._inverse @ (self._through.T @ (self.weights[:, None] * y)))
        return residuals

    @cached_property
    def variances(self) -> Floats:
        """Those of f at the points, in the units of K."""
        total = self._precisions + self.weights
        return np.asarray(1 / np.where(total > 0, total, np.inf) + self._others_variances)

    @cached_property
    def remainders(self) -> Floats:
        """1 less each row's leverage."""
        total = self._precisions + self.weights
        return np.asarray(self._precisions / np.where(total > 0, total, 1.0) - self.weights * self._others_variances)

    @cached_property
    def _precisions(self) -> Floats:
        """Of f at each point, given the other rows."""
        return self._filter(np.zeros(len(self.weights)))[1]

    @property
    def _others_variances(self) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", self._through @ self._inverse, self._through))

    def _spline_residuals(self, y: Floats) -> Floats:
        out = np.empty(y.shape)
        for column in range(y.shape[1]):
            out[:, column], self._precisions = self._filter(y[:, column])
        return out

    def _filter(self, y: Floats) -> tuple[Floats, Floats]:
        Budget.current().check()
        knots, size = self._knots, len(self._sorted_weights)
        level = np.einsum("i,i->", self.weights, y) / (self.weights.sum() or 1.0)  # it would only add rounding error
        residuals, precisions = np.empty((2, size))
        targets = np.append(y - level, (0.0, 0.0))[knots.order]
        space = np.empty((size, 6))
        _smooth(knots.gaps, knots.curved, self._sorted_weights, targets, knots.order, space, residuals, precisions)
        return residuals[:-2], precisions[:-2] / knots.scale


# What a filter knows of f and its slope. The information matrix is [[a, -b], [-b, d]], with b >= 0 and the determinant
# D, and that matrix times the mean is (u, v).
_Knowledge = tuple[float, float, float, float, float, float]


@subroutine
def _passed(known: _Knowledge, w: float, y: float, h: float, curved: float) -> _Knowledge:
    """What is known after a row with this weight and target, and then a gap of h."""
    a, b, d, D, u, v = known
    a, D, u, q = a + w, D + w * d, u + w * y, curved * h
    share = 1 / (1 + q * (d + h * (b + h * (a / 3 + h * D / 12))))
    return (
        (a + q * D) * share,
        (b + h * (a + q * D / 2)) * share,
        (d + h * (2 * b + h * (a + q * D / 3))) * share,
        D * share,
        ((1 + q * (d + h * b / 2)) * u + q * (b + h * a / 2) * v) * share,
        ((1 - q * h * (b / 2 + h * a / 6)) * v - h * (1 + q * (d / 2 + h * b / 6)) * u) * share,
    )


@interpretable
def _smooth(
    gaps: Floats,
    curved: Floats,
    w: Floats,
    y: Floats,
    order: Indices,
    left: Floats,
    residuals: Floats,
    precisions: Floats,
) -> None:
    """Write each point's residual, and the precision of f there given the other rows. The inputs are by knot."""
    for k in range(6):
        left[0, k] = 0.0
    for i in range(gaps.size):
        own = left[i, 0], left[i, 1], left[i, 2], left[i, 3], left[i, 4], left[i, 5]
        for k, value in enumerate(_passed(own, w[i], y[i], gaps[i], curved[i])):
            left[i + 1, k] = value
    a = b = d = D = u = v = 0.0
    for i in range(w.size - 1, -1, -1):
        precision, information, of_slope = left[i, 0] + a, left[i, 4] + u, left[i, 2] + d
        if of_slope > 0:  # or else every other row is at this very place
            precision = (left[i, 3] + D + left[i, 0] * d + a * left[i, 2] + 2 * left[i, 1] * b) / of_slope
            information += (left[i, 1] - b) * (left[i, 5] - v) / of_slope
        residuals[order[i]] = (precision * y[i] - information) / (precision + w[i]) if precision + w[i] > 0 else 0.0
        precisions[order[i]] = precision
        a, b, d, D, u, v = _passed((a, b, d, D, u, v), w[i], y[i], gaps[i - 1], curved[i - 1])  # unused after i = 0
