"""The features of an anomaly detector, in which a unit of L1 distance is about as surprising in any column.

A number is standardised. A mark, such as that of a missing cell or of a category, is scaled as a standardised column of
zeros and ones would be, so that a rare one weighs more. One that was never seen counts as seen in half a row.
A tight linear relation between numbers gives one more feature, its standardised residual, since a row can break the
relation and yet lie near other rows in every column.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mercer.compute.arrays import Floats, Indices

_MOST_LEVELS = 100  # of one column that get a mark each; the rarer ones share one
_FENCE = 10.0  # times the range of the middle 99%: a value further out, such as a code for "missing", sets no scale
_TIGHT = 0.01  # the variance under which a direction is a relation; looser ones lowered the AUC on real tables
_LEAST_VARIANCE = 1e-4  # that a residual is taken to have, or an exact relation would magnify rounding error
_ROWS_PER_COLUMN = 20  # with fewer, directions are tight by chance, and new rows would not keep to them
GRID = 2.0**-20  # of the residuals: products may round equal rows differently, and a training row must be known again
FURTHEST = 1e100  # so that no distance overflows


@dataclass(frozen=True, eq=False)
class Scaling:
    """From rows of numbers and of categories' numbers, with NaN where missing, to features.

    Attributes
    ----------
    numbers : the columns of numbers. Each gives (x - middle)·factor, which is 0 where x is missing.
    mark_weights : each of those also gives this where x is missing; or, if its factor is 0, where x is not its middle.
    related : the places among the numbers of those that take part in relations.
    relations, residual_means : the residuals are those numbers' features times the first, less the second.
        They are 0 where any of those numbers is missing.
    categories : the other columns.
    slots : for each of those, the feature that each level marks. The last is that of a missing or new one.
    slot_weights : for each of them, the sizes of its features' marks.
    """

    numbers: Indices
    middles: Floats
    factors: Floats
    mark_weights: Floats
    related: Indices
    relations: Floats
    residual_means: Floats
    categories: Indices
    slots: list[Indices]
    slot_weights: list[Floats]

    @classmethod
    def learned(cls, rows: Floats, levels: Indices) -> Self:
        """`levels` has the number of each column's categories, or 0 for numbers."""
        numbers, categories, least = np.flatnonzero(levels == 0), np.flatnonzero(levels), 0.5 / len(rows)
        middles, factors = np.reshape([_middle_and_factor(rows[:, column]) for column in numbers], (-1, 2)).T.copy()
        missing = np.isnan(rows[:, numbers]).mean(axis=0).clip(least, 1 - least)
        slots, weights = [], []
        for column in categories:
            shares = np.bincount(_codes(rows[:, column], levels[column]), minlength=levels[column] + 1) / len(rows)
            ranks = np.argsort(np.argsort(-shares[:-1], kind="stable")).clip(max=_MOST_LEVELS)
            slots.append(np.r_[ranks, ranks.max() + 1])
            # Where new levels keep coming, one is no rarer than all those that were seen once.
            shares[-1] += shares[shares < 3 * least].sum()
            typical = np.bincount(slots[-1], shares) / np.bincount(slots[-1])
            weights.append(np.sqrt(shares[:-1] @ shares[:-1] / np.maximum(typical, least)))
        marks, relations = (missing * (1 - missing)) ** -0.5, _relations((rows[:, numbers] - middles) * factors)
        return cls(numbers, middles, factors, marks, *relations, categories, slots, weights)

    @property
    def width(self) -> int:
        return 2 * len(self.numbers) + len(self.residual_means) + sum(map(len, self.slot_weights))

    def __call__(self, rows: Floats) -> Floats:
        x = rows[:, self.numbers]
        is_marked = np.where(self.factors > 0, np.isnan(x), x != self.middles)
        with np.errstate(over="ignore"):
            scaled = ((x - self.middles) * self.factors).clip(-FURTHEST, FURTHEST)
        residuals = np.rint((scaled[:, self.related] @ self.relations - self.residual_means) / GRID) * GRID
        parts = [np.nan_to_num(scaled), is_marked * self.mark_weights, np.nan_to_num(residuals)]
        for column, slots, weights in zip(self.categories, self.slots, self.slot_weights, strict=True):
            parts.append(np.diag(weights)[slots[_codes(rows[:, column], len(slots) - 1)]])
        return np.hstack(parts)


def _relations(scaled: Floats) -> tuple[Indices, Floats, Floats]:
    """The tightest principal components of the columns that are seldom missing, and seldom at their middle of 0."""
    related = np.flatnonzero((np.isnan(scaled).mean(axis=0) < 0.1) & ((scaled == 0).mean(axis=0) < 0.5))
    whole = scaled[:, related][(abs(scaled[:, related]) < _FENCE).all(axis=1)]
    if len(related) < 2 or len(whole) < _ROWS_PER_COLUMN * len(related):
        return related[:0], np.zeros((0, 0)), np.zeros(0)
    variances, directions = np.linalg.eigh(np.cov(whole.T))
    relations = (directions / np.sqrt(variances.clip(_LEAST_VARIANCE)))[:, variances < _TIGHT]
    return related, relations, whole.mean(axis=0) @ relations


def _codes(column: Floats, levels: int) -> Indices:
    return np.nan_to_num(column, nan=levels).astype(np.intp)


def _middle_and_factor(column: Floats) -> tuple[float, float]:
    if not len(values := column[~np.isnan(column)]):
        return 0.0, 0.0
    low, middle, high = np.quantile(values, [0.005, 0.5, 0.995], method="nearest")
    reach = _FENCE * (high - low) or np.inf
    spread = (values.clip(low - reach, high + reach) - middle).std()
    return float(middle), 1 / spread if spread > 1 / FURTHEST else 0.0
