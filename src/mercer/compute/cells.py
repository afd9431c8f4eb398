"""A partition of space, which proves that a narrow Gaussian is negligible between most pairs of points.

Each cell has a bounding box, and the distance between two boxes bounds the kernel between their points.
"""

import heapq
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist

from mercer.compute.arrays import Array, Floats, Indices, Matrix
from mercer.compute.points import sample_rows

# Values under these are left out. The float32 one goes into the error estimate; the float64 one is
# two thousand times smaller than the rounding error that the certificate already allows for.
NEGLIGIBLE: dict[np.dtype, float] = {np.dtype(np.float32): 2.0**-32, np.dtype(np.float64): 2.0**-64}
BETWEEN_ISLANDS = 2.0**-40  # times Σ|c|, this counts in the certificate as rounding error
_FEWEST_POINTS, _MOST_FEATURES = 6000, 256  # outside these, finding the cells costs more than they save
_SMALLEST_CELL, _MOST_CELLS = 256, 768  # a few panels each; the table of pairs then takes 0.1 s at most
_FEATURES_AT_ONCE = 8  # a cache line
_WORTHWHILE = 0.6  # the share of values that must be negligible


class Neighbours(NamedTuple):
    """For one product: each row's cell, each column's, and which pairs of cells matter."""

    of_rows: Array
    of_cols: Array
    near: Array


EVERYONE = Neighbours(np.zeros(0, np.int16), np.zeros(0, np.int16), np.zeros((0, 0), bool))


@dataclass(frozen=True, eq=False)
class Cells:
    of_points: Array  # neighbouring cells tend to have neighbouring numbers
    near: dict[np.dtype, Array]  # for each precision

    def arrange(self, rows: Indices, cols: Indices, dtype: np.dtype) -> tuple[Indices, Indices, Neighbours]:
        """Orders for the rows and the columns that put each cell's together, and their cells in those orders."""
        of_rows, of_cols = self.of_points[rows], self.of_points[cols]
        row_order, col_order = np.argsort(of_rows, kind="stable"), np.argsort(of_cols, kind="stable")
        return row_order, col_order, Neighbours(of_rows[row_order], of_cols[col_order], self.near[dtype])


def find_cells(X: Matrix, gamma: float) -> Cells | None:
    """Cells for exp(-gamma ‖x - z‖²) on the rows of X, or None if they would not pay."""
    if X.shape[0] < _FEWEST_POINTS or X.shape[1] > _MOST_FEATURES:
        return None
    limits = {dtype: -math.log(value) for dtype, value in NEGLIGIBLE.items()}
    least = min(limits.values())
    if np.mean(gamma * pdist(_dense(sample_rows(X)), "sqeuclidean") > least) < _WORTHWHILE:
        return None
    leaves, of_points = _leaves(X), np.empty(X.shape[0], np.int16)
    low, high = np.empty((2, X.shape[1], len(leaves)))
    for number, rows in enumerate(leaves):
        points = _dense(X[rows])
        of_points[rows], low[:, number], high[:, number] = number, points.min(axis=0), points.max(axis=0)
    half = np.zeros((len(leaves), len(leaves)))  # over the features in which the first box lies above the second
    for lows, highs in zip(low, high, strict=True):
        above = lows > highs.min()
        half[above] += np.maximum(lows[above, None] - highs, 0.0) ** 2
    exponents, shares = gamma * (half + half.T), np.bincount(of_points) / len(of_points)
    if (np.outer(shares, shares) * (exponents > least)).sum() < _WORTHWHILE / 2:
        return None
    return Cells(of_points, {dtype: exponents <= limit for dtype, limit in limits.items()})


def find_islands(X: Matrix, gamma: float) -> Indices:
    """A number for each row, such that some feature has an empty gap between any two rows of different numbers.

    The gap is so wide that exp(-gamma ‖x - z‖²) is under `BETWEEN_ISLANDS` across it.
    """
    width, labels = math.sqrt(-math.log(BETWEEN_ISLANDS) / gamma), np.zeros(X.shape[0], np.intp)
    X = X.tocsc() if sparse.issparse(X) else X
    for start in range(0, X.shape[1], _FEATURES_AT_ONCE):
        for column in _dense(X[:, start : start + _FEATURES_AT_ONCE]).copy().T.copy():  # each line is read once
            values = np.sort(column)
            if len(cuts := values[1:][np.diff(values) > width]):
                labels = labels * (len(cuts) + 1) + np.searchsorted(cuts, column, side="right")
                if labels.max() > 1 << 30:
                    labels = np.unique(labels, return_inverse=True)[1]
    return np.unique(labels, return_inverse=True)[1]


def _leaves(X: Matrix) -> list[Indices]:
    """Split the largest cell in two, again and again. The leaves come back in the tree's order."""
    open_cells = [(-X.shape[0], "", np.arange(X.shape[0]))]
    leaves: list[tuple[str, Indices]] = []
    while open_cells:
        _, path, rows = heapq.heappop(open_cells)
        has_room = len(rows) > _SMALLEST_CELL and len(open_cells) + len(leaves) + 2 <= _MOST_CELLS
        above = _split(X, rows) if has_room else None
        if above is None or above.all() or not above.any():
            leaves.append((path, rows))
            continue
        for side, part in (("0", rows[~above]), ("1", rows[above])):
            heapq.heappush(open_cells, (-len(part), path + side, part))
    return [rows for _, rows in sorted(leaves, key=lambda leaf: leaf[0])]


def _split(X: Matrix, rows: Indices) -> Array:
    """Halve one feature's range. An empty gap there, as in a one-hot column, counts for more than mere width."""
    sample = _dense(X[sample_rows(rows)])
    low, high = sample.min(axis=0), sample.max(axis=0)
    middle = low / 2 + high / 2
    above = sample > middle
    gap = np.where(above, sample, high).min(axis=0) - np.where(above, low, sample).max(axis=0)
    share = above.mean(axis=0)
    feature = int(((gap + (high - low) / 4) * (1 + share * (1 - share))).argmax())
    column = _dense(X[rows][:, [feature]])[:, 0] if sparse.issparse(X) else X[rows, feature]
    return np.asarray(column > middle[feature])


def _dense(X: Matrix) -> Floats:
    return X.toarray() if sparse.issparse(X) else X
