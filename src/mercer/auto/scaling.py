"""The features of an anomaly detector, in which a unit of L1 distance is about as surprising in any column.

A number is standardised. A mark, such as that of a missing cell or of a category, is scaled as a standardised column of
zeros and ones would be, so that a rare one weighs more. One that was never seen counts as seen in half a row.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mercer.compute.arrays import Floats, Indices

_MOST_LEVELS = 100  # of one column that get a mark each; the rarer ones share one
_FENCE = 10.0  # times the range of the middle 99%: a value further out, such as a code for "missing", sets no scale
FURTHEST = 1e100  # so that no distance overflows


@dataclass(frozen=True, eq=False)
class Scaling:
    """From rows of numbers and of categories' numbers, with NaN where missing, to features.

    Attributes
    ----------
    numbers : the columns of numbers. Each gives (x - middle)·factor, which is 0 where x is missing.
    mark_weights : each of those also gives this where x is missing; or, if its factor is 0, where x is not its middle.
    categories : the other columns.
    slots : for each of those, the feature that each level marks. The last is that of a missing or new one.
    slot_weights : for each of them, the sizes of its features' marks.
    """

    numbers: Indices
    middles: Floats
    factors: Floats
    mark_weights: Floats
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
        return cls(numbers, middles, factors, (missing * (1 - missing)) ** -0.5, categories, slots, weights)

    @property
    def width(self) -> int:
        return 2 * len(self.numbers) + sum(map(len, self.slot_weights))

    def __call__(self, rows: Floats) -> Floats:
        x = rows[:, self.numbers]
        is_marked = np.where(self.factors > 0, np.isnan(x), x != self.middles)
        with np.errstate(over="ignore"):
            parts = [np.nan_to_num((x - self.middles) * self.factors).clip(-FURTHEST, FURTHEST)]
        parts.append(is_marked * self.mark_weights)
        for column, slots, weights in zip(self.categories, self.slots, self.slot_weights, strict=True):
            parts.append(np.diag(weights)[slots[_codes(rows[:, column], len(slots) - 1)]])
        return np.hstack(parts)


def _codes(column: Floats, levels: int) -> Indices:
    return np.nan_to_num(column, nan=levels).astype(np.intp)


def _middle_and_factor(column: Floats) -> tuple[float, float]:
    if not len(values := column[~np.isnan(column)]):
        return 0.0, 0.0
    low, middle, high = np.quantile(values, [0.005, 0.5, 0.995], method="nearest")
    reach = _FENCE * (high - low) or np.inf
    spread = (values.clip(low - reach, high + reach) - middle).std()
    return float(middle), 1 / spread if spread > 1 / FURTHEST else 0.0
