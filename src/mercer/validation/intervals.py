"""A score of held-out predictions, and a 95% interval for the score on new rows.

The variance is the jackknife's, over blocks of rows that keep each group whole, so it suits any metric and any weights.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from mercer.compute.arrays import Floats, Indices
from mercer.data.folds import FoldPlan, Split

Measure = Callable[[Indices], float]  # a metric of the predictions at some positions, or NaN where it is undefined

_QUANTILE = 0.975
_BLOCKS = 30  # with more, the interval would be at most 4% narrower
# Folds train on each other's test rows, which ties their errors together. For a fit that leans on pairs of rows, as a
# kernel machine does on noise, that doubles the variance. On tables of noise it was 1.3 to 1.7 times the binomial one.
_SHARED_ROWS = 2.0


class Metric(NamedTuple):
    """What an interval needs to know of a metric.

    Attributes
    ----------
    least, most : its range.
    ranks : whether it compares rows with each other, and so cannot pool the scores of different fits.
    by_class : whether it rests on the rows of each class apart, as recall does.
    """

    least: float = -math.inf
    most: float = math.inf
    ranks: bool = False
    by_class: bool = False


@dataclass(frozen=True, eq=False)
class Tested:
    """The fold in which each held-out prediction was made, and the plan of their rows."""

    folds: Indices
    plan: FoldPlan

    @classmethod
    def of(cls, plan: FoldPlan, splits: Sequence[Split]) -> Self:
        """The test rows of these splits, in turn. The tests of one row depend on each other, as a group's do."""
        rows = np.concatenate([test for _, test in splits])
        folds = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
        return cls(folds, replace(plan, groups=plan.units).take(rows))

    @cached_property
    def numbers(self) -> Indices:
        """The folds."""
        return np.unique(self.folds)

    def scores(self, measure: Measure) -> Floats:
        """The score of each fold."""
        return np.array([measure(np.flatnonzero(self.folds == fold)) for fold in self.numbers])

    def score(self, measure: Measure, metric: Metric, positions: Indices | None = None) -> float:
        """The score of all the predictions at once, or else the mean of the folds' scores, by their sizes.

        Periods are not pooled, because R² would then get the credit for a trend between them.
        """
        positions = np.arange(len(self.folds)) if positions is None else positions
        if not (metric.ranks or (self.plan.time is not None and not metric.by_class)):
            return float(measure(positions))
        parts = [part for fold in self.numbers if len(part := positions[self.folds[positions] == fold])]
        scores, sizes = np.array([measure(part) for part in parts]), np.array([len(part) for part in parts])
        known = ~np.isnan(scores)
        return float(np.average(scores[known], weights=sizes[known])) if known.any() else math.nan

    def interval(self, measure: Measure, metric: Metric) -> tuple[float, float]:
        """The interval about `score`. It is the metric's whole range if too few rows were tested to tell."""
        score, blocks = self.score(measure, metric), self._blocks()
        rests = [np.flatnonzero(blocks != block) for block in range(blocks.max() + 1)]
        values = np.array([self.score(measure, metric, rest) for rest in rests if len(rest)])
        values = values[np.isfinite(values)]
        if len(values) < 2 or not math.isfinite(score):
            return metric.least, metric.most
        inflation = _SHARED_ROWS if len(self.numbers) > 1 and self.plan.time is None else 1.0
        variance, t = inflation * (len(values) - 1) * float(values.var()), float(stdtrit(len(values) - 1, _QUANTILE))
        if (metric.least, metric.most) != (0, 1):
            return _about(score, t * math.sqrt(variance), metric)
        is_measured = variance > 1e-20 and 0 < score < 1
        return _wilson(score, score * (1 - score) / variance if is_measured else self._trials(metric) / inflation, t)

    def _blocks(self) -> Indices:
        """Errors that are near in time are alike, so there the blocks are periods."""
        plan = self.plan
        if plan.time is not None and len(self.numbers) > 2:
            return np.searchsorted(self.numbers, self.folds)
        if plan.time is not None and plan.time.any():
            blocks = np.zeros(plan.size, np.intp)
            for block, (_, rows) in enumerate(FoldPlan(plan.size, time=plan.time).partition(_BLOCKS // 3)):
                blocks[rows] = block
            return blocks
        return np.random.default_rng(0).permutation(plan.units.max() + 1)[plan.units] % _BLOCKS

    def _trials(self, metric: Metric) -> int:
        """The number of independent rows or groups that a share rests on."""
        units, labels = self.plan.units, self.plan.labels
        if labels is None or not metric.by_class:
            return len(np.unique(units))
        return min(len(np.unique(units[labels == label])) for label in np.unique(labels))


def fold_interval(scores: Floats, tested_share: float) -> tuple[float, float]:
    """Nadeau and Bengio's interval, for a scorer that gives only each fold's score.

    `tested_share` is a fold's number of test rows over its number of training rows.
    """
    if len(scores) < 2:
        return -math.inf, math.inf
    error = math.sqrt(scores.var(ddof=1) * (1 / len(scores) + tested_share))
    return _about(float(scores.mean()), float(stdtrit(len(scores) - 1, _QUANTILE)) * error, Metric())


def _about(score: float, reach: float, metric: Metric) -> tuple[float, float]:
    """With a bound on one side, the interval is symmetric in the logarithm of the distance from that bound."""
    bound = metric.least if math.isfinite(metric.least) else metric.most
    if not math.isfinite(bound) or score == bound:
        return max(score - reach, metric.least), min(score + reach, metric.most)
    factor = math.exp(min(reach / abs(score - bound), 700.0))
    low, high = sorted((bound + (score - bound) / factor, bound + (score - bound) * factor))
    return low, high


def _wilson(share: float, trials: float, t: float) -> tuple[float, float]:
    pull = t**2 / trials
    middle, reach = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return min(max((middle - reach) / (1 + pull), 0.0), share), max(min((middle + reach) / (1 + pull), 1.0), share)
