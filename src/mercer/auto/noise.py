"""Intervals for a new observation, by normalised conformal prediction (Papadopoulos and others, 2008).

Machines learn the local size of the held-out errors. The errors are divided by that size, and their quantiles times the
size at a new row give its interval. Each half of the rows is sized by a machine that was fitted to the other half.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import stdtrit

from mercer.auto.candidates import Near, near_groups
from mercer.auto.examples import Examples
from mercer.auto.layout import Layout
from mercer.auto.machines import Ridge
from mercer.auto.training import learn
from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import Budget, blas_threads
from mercer.estimators import KernelRidge
from mercer.learning.descent import Descent

_FEWEST_ROWS = 60  # with fewer, the errors are taken to be of one size everywhere
_MOST_ROWS = 1500  # that one machine is fitted on
_STEPS, _SAMPLE_ROWS = 20, 300
_FLOOR = 0.2  # of the median error: it keeps errors near 0 from being outliers on a log scale
_TAIL_DEGREES = 4  # of the Student's t whose shape is assumed beyond the largest error seen


@dataclass(frozen=True, eq=False)
class Noise:
    """The errors to expect of a regression.

    Attributes
    ----------
    machines : those that give the logarithm of the errors' size, from the near features and the prediction.
    scores : the held-out errors over their sizes, in order.
    levels : the chance that a new score is below each.
    """

    machines: list[KernelRidge]
    scores: Floats
    levels: Floats

    @classmethod
    def fitted(cls, layout: Layout, held: Examples, predictions: Floats) -> Self:
        errors = (held.y - predictions)[:, 0]
        if len(held) < _FEWEST_ROWS or not errors.any() or len(halves := held.plan.partition(2)) < 2:
            return cls.of(errors, held.weights)
        sizes = np.log(abs(errors) + _FLOOR * np.median(abs(errors[errors != 0])))
        sized = replace(held, X=np.c_[layout.near_features(held.X), predictions], y=sizes[:, None])
        machines = _machines(sized, near_groups(layout), [train for train, _ in halves])
        for machine, (_, test) in zip(machines, halves, strict=True):
            errors[test] /= np.exp(machine.function_.evaluate(sized.X[test])[:, 0])
        return replace(cls.of(errors, held.weights), machines=machines)

    @classmethod
    def of(cls, errors: Floats, weights: Floats) -> Self:
        """That of errors which are taken to be of one size everywhere."""
        order = np.argsort(errors)
        weights = weights[order] / weights.mean()
        return cls([], errors[order], (np.cumsum(weights) + (1 - weights) / 2) / (len(order) + 1))

    def interval(self, near: Floats, predictions: Floats, shares: tuple[float, float]) -> tuple[Floats, Floats]:
        """What to add to the predictions, which are a column, for two ends that have these shares below them."""
        X = np.c_[near, predictions]
        logs = sum((machine.function_.evaluate(X)[:, 0] for machine in self.machines), np.zeros(len(X)))
        sizes = np.exp(logs / max(1, len(self.machines)))
        return sizes * min(self._quantile(shares[0]), 0.0), sizes * max(self._quantile(shares[1]), 0.0)

    def _quantile(self, level: float) -> float:
        seen = float(np.clip(level, min(self.levels[0], 1 / 3), max(self.levels[-1], 2 / 3)))
        stretch = 1.0 if seen == level else stdtrit(_TAIL_DEGREES, level) / stdtrit(_TAIL_DEGREES, seen)
        return float(stretch * np.interp(seen, self.levels, self.scores))


def _machines(sized: Examples, groups: Indices, halves: list[Indices]) -> list[KernelRidge]:
    kernel = Near(sized.X, np.r_[groups, groups.max(initial=-1) + 1]).axial(pieces=8, spread=0.5).resolve(sized.X)

    def fit(rows: Indices) -> KernelRidge:
        descent = Descent(kernel, sized.plan.seed, ridge=1.0, sample_rows=_SAMPLE_ROWS, is_local=False)
        with Budget.current().share(0.4).active():
            learn(descent, sized.take(rows), _STEPS)
        return Ridge(descent.kernel, descent.ridge).fit(sized.take(rows[:_MOST_ROWS]))

    with blas_threads(1):
        return Budget.current().map(fit, halves)
