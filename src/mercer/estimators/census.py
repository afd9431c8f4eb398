"""A small stand-in for blocks of training rows, from which an estimator can fix all that depends on its data.

It is a sample of the rows, weighted so that each class has its true total, and two rows of almost no weight
that hold each column's extremes. So classes, n, λ and the ranges of splines come out as on all the rows.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.data.blocks import Blocks, lottery
from mercer.data.collections import as_matrix, join_all, take, variance
from mercer.estimators.sources import Part

_ALMOST_NOTHING = 1e-30  # of the total weight


class StandIn(NamedTuple):
    X: Collection
    y: Array
    weights: Floats
    rows: Indices  # the numbers of the real rows, which come first
    variance: float | None  # of all the entries of X, if it is a matrix


@dataclass(frozen=True, eq=False)
class _Census:
    """Totals over some rows. Those that concern X and numeric targets leave out rows of no weight."""

    rows: int
    labels: Array  # the classes; or the least and greatest targets
    totals: Array  # each class's weight; or the whole weight
    by_class: bool
    extremes: Floats | None = None
    mean: float = 0.0
    variance: float | None = None

    @classmethod
    def of(cls, part: Part, by_class: bool) -> "_Census":
        X, used = part.read(slice(None)), part.weights > 0
        X = as_matrix(X) if part.read.numeric else X
        if by_class:
            if part.y.dtype.kind not in "biu":
                check_classification_targets(part.y)
            labels, inverse = np.unique(part.y.reshape(len(used), -1).squeeze(axis=1), return_inverse=True)
            totals = np.bincount(inverse, part.weights)
        else:
            labels, totals = _extremes(part.y.astype(np.float64)), part.weights.sum(keepdims=True)
        if not part.read.numeric or not used.any():
            return cls(int(used.sum()), labels, totals, by_class)
        extremes = _extremes(X if used.all() else X[used]) if isinstance(X, np.ndarray) else None
        mean = (np.ravel(X.sum(axis=1)) * part.weights).sum() / (totals.sum() * X.shape[1])
        return cls(int(used.sum()), labels, totals, by_class, extremes, mean, variance(X, part.weights))

    def __add__(self, other: "_Census") -> "_Census":
        labels = np.concatenate([self.labels, other.labels])
        if self.by_class:
            labels, inverse = np.unique(labels, return_inverse=True)
            totals = np.bincount(inverse, np.concatenate([self.totals, other.totals]))
        else:
            labels, totals = _extremes(labels), self.totals + other.totals
        known = [census for census in (self, other) if census.variance is not None]
        ranges = [census.extremes for census in known if census.extremes is not None]
        mean, spread = 0.0, None
        if known:
            shares = [(census, census.totals.sum() / totals.sum()) for census in known]
            mean = known[0].mean + sum(share * (census.mean - known[0].mean) for census, share in shares)
            spread = sum(share * ((census.variance or 0.0) + (census.mean - mean) ** 2) for census, share in shares)
        extremes = _extremes(np.concatenate(ranges)) if ranges else None
        return _Census(self.rows + other.rows, labels, totals, self.by_class, extremes, mean, spread)


def stand_in(parts: Blocks, size: int, by_class: bool, seed: int) -> StandIn:
    """About `size` rows, or all if they are no more. The draw does not depend on how the rows are split up."""
    census: _Census = parts.sum(_Census.of, by_class)
    if not census.rows:
        raise ValueError("Invalid input - all samples have zero or negative weights. Give weight to at least one.")
    pieces = sorted(parts.sum(_draw, size / census.rows, seed), key=lambda piece: piece[0][0])
    rows, y, weights = (np.concatenate([piece[field] for piece in pieces]) for field in (0, 2, 3))
    X = join_all([piece[1] for piece in pieces])
    if by_class:
        y = y.ravel()
        classes = np.searchsorted(census.labels, y)
        drawn = np.bincount(classes, weights, len(census.labels))
        weights = weights * (census.totals[classes] / drawn[classes])
        extra_y, extra_weights = census.labels[drawn == 0], census.totals[drawn == 0]
    else:
        weights = weights * (census.totals[0] / weights.sum())
        extra_y, extra_weights = census.labels, np.zeros(2)
    points = [X, take(X, np.zeros(len(extra_y), np.intp))] if len(extra_y) else [X]
    if census.extremes is not None and len(rows) < census.rows:
        points.append(census.extremes)
        extra_y = np.concatenate([extra_y, y[[0, 0]]])
        extra_weights = np.append(extra_weights, [_ALMOST_NOTHING * weights.sum()] * 2)
    y, weights = np.concatenate([y, extra_y]), np.concatenate([weights, extra_weights])
    return StandIn(join_all(points), y, weights, rows, census.variance)


def _draw(part: Part, chance: float, seed: int) -> list[tuple[Any, ...]]:
    rows = np.flatnonzero((lottery(part.first + np.arange(len(part.y)), seed) < chance) & (part.weights > 0))
    return [(part.first + rows, part.read(rows), part.y[rows], part.weights[rows])] if len(rows) else []


def _extremes(values: Floats) -> Floats:
    return np.stack([values.min(axis=0), values.max(axis=0)])
