"""The rows that an automatic model learns from, in an order that does not depend on the user's."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from mercer.compute.arrays import Array, Floats, Indices, Matrix
from mercer.data.folds import FOLDS, FoldPlan

_CONFLICTS = 0.1  # of the repeated points: if more have several targets, points repeat by chance


@dataclass(frozen=True, eq=False)
class Examples:
    """Features; targets, with a column for each output; weights, which are above 0; and what folds must respect."""

    X: Matrix
    y: Floats
    weights: Floats
    plan: FoldPlan

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Indices) -> Self:
        return type(self)(self.X[rows], self.y[rows], self.weights[rows], self.plan.take(rows))

    def distinct(self) -> Self:
        """These rows, shuffled by their contents, with copies merged and with weights whose mean is 1.

        A copy would give away its held-out twin. But in a table of few distinct points, rows that are alike are not
        copies, and a new row will have its like too. So a point stays as several rows if it is seen often, or if many
        that are repeated have different targets.
        """
        points = _hashes(np.column_stack([_hashes(self.X) >> 11, *self.plan.params.values()]))
        order = np.lexsort((self.weights, targets := _hashes(self.y), points))
        points, targets = points[order], targets[order]
        is_first = np.r_[True, points[1:] != points[:-1]]
        owners = np.cumsum(is_first) - 1
        sizes, conflicts = np.bincount(owners), np.bincount(owners, targets != targets[is_first][owners]) > 0
        are_copies = (sizes < FOLDS) & ~conflicts & (conflicts.sum() <= _CONFLICTS * (sizes > 1).sum())
        is_kept = is_first | ~are_copies[owners]
        weights = np.bincount(np.cumsum(is_kept) - 1, self.weights[order] / self.weights.max())
        weights = np.maximum(weights / weights.mean(), 1e-12)
        shuffle = np.random.default_rng(0).permutation(len(weights))
        return replace(self.take(order[is_kept][shuffle]), weights=weights[shuffle])


def _hashes(X: Matrix) -> Array:
    """A number for each row, which is almost surely another for a row that differs at all."""
    X = sparse.csr_array(X, dtype=np.float64)
    terms = pd.util.hash_array(pd.util.hash_array(X.data) + X.indices.astype(np.uint64)) * (X.data != 0)
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
    return np.asarray(np.diff(sums[X.indptr]))
