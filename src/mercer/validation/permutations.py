"""The permutation test: how often the whole procedure scores as well when the targets are dealt to the wrong rows.

Transformers that do not read y, and kernel values, are computed once for all the permutations.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from mercer.compute.arrays import Floats, Indices
from mercer.data.folds import Split
from mercer.selection import KernelSearchCV
from mercer.selection.folds import needs_probabilities
from mercer.validation.intervals import Tested
from mercer.validation.nesting import fold_models
from mercer.validation.scoring import Scoring
from mercer.validation.sharing import prepared
from mercer.validation.trial import Outcome, Pooled, Sample

_HELD_ANSWERS = 10**7  # rows times permutations, whose answers wait for the last fold
_LEAST_STRATUM = 4  # rows or groups in a mean fold; with fewer, dealing within it would change too little


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """A test of whether y depends on X. `cv` is what the user gave, and `splits` is what it stands for."""

    model: BaseEstimator
    sample: Sample
    cv: Any
    splits: list[Split]
    scoring: Scoring

    def run(self, count: int, baseline: float) -> tuple[float, Floats]:
        """The p-value, and the score of each permutation.

        Accuracy takes few values, and counting every tie against the model would waste much of the test's level. So
        among scores that beat the baseline, ties are broken by the mean decision value of the right class.
        """
        plan, results = self.sample.plan, []
        random, at_once = np.random.default_rng(plan.seed), max(1, _HELD_ANSWERS // plan.size)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # such as that a search finds nothing
            for first in range(0, count + 1, at_once):
                numbers = range(first, min(first + at_once, count + 1))
                results += self._statistics([self._donors(random) if k else np.arange(plan.size) for k in numbers])
        (score, *scores), (margin, *margins) = np.array(results).T
        is_tied = np.isclose(scores, score, rtol=1e-9, atol=0)
        loses_tie = (np.array(margins) < margin) & (score > baseline)
        worse = np.where(is_tied, loses_tie, np.array(scores) < score).sum()
        return float((count + 1 - worse) / (count + 1)), np.array(scores)

    def _statistics(self, deals: list[Indices]) -> list[tuple[float, float]]:
        """The score and the mean margin under each deal of the targets."""
        model, sample = self.model, self.sample
        if self._redraws:
            if self.scoring.replays:  # on all the rows, which tells the test nothing of y
                model, sample, _ = prepared(model, sample, sample, needs_probabilities(self.scoring.scorer))
            dealt = (sample.with_targets(sample, donors) for donors in deals)
            redrawn = (each.plan.resolve(self.cv, each.X, each.y, groups=each.plan.groups) for each in dealt)
            return [
                self._on_folds(model, sample, each, [donors])[0] for each, donors in zip(redrawn, deals, strict=True)
            ]
        if isinstance(model, KernelSearchCV):  # it may choose for all the folds at once
            return [self._on_folds(model, sample, self.splits, [donors])[0] for donors in deals]
        return self._on_folds(model, sample, self.splits, deals)

    def _on_folds(
        self, model: BaseEstimator, sample: Sample, splits: Sequence[Split], deals: list[Indices]
    ) -> list[tuple[float, float]]:
        by_fold, models = [], fold_models(model, sample.with_targets(sample, deals[0]), splits)
        methods = [name for name in ("decision_function", "predict_proba") if hasattr(self.model, name)][:1]
        for model, split in zip(models, splits, strict=True):
            parts = list(sample.split(model, split))
            if len(deals) > 1 and self.scoring.replays:
                model, *parts = prepared(model, parts[0], parts[1], needs_probabilities(self.scoring.scorer))
            outcomes = []
            for donors in deals:
                train, test = (part.with_targets(sample, donors[rows]) for part, rows in zip(parts, split, strict=True))
                outcomes.append(Outcome.after_fit(model, train, test, self.scoring, methods))
            by_fold.append(outcomes)
        tested = Tested.of(sample.plan, splits)
        pooled = (Pooled(outcomes, tested, self.scoring) for outcomes in zip(*by_fold, strict=True))
        return [(each.score, _mean_margin(each)) for each in pooled]

    @cached_property
    def _redraws(self) -> bool:
        """Whether each deal needs folds of its own. Those that balance the true labels would favour them."""
        plan, cv = self.sample.plan, self.cv
        is_stratified = cv is None or isinstance(cv, Integral) or "Stratified" in type(cv).__name__
        if not is_stratified or plan.labels is None or plan.time is not None:
            return False
        return not self._can_deal_within_folds or bool(np.ptp(np.bincount(plan.units)))

    @cached_property
    def _can_deal_within_folds(self) -> bool:
        plan, tests = self.sample.plan, [test for _, test in self.splits]
        is_disjoint = np.bincount(np.concatenate(tests)).max() == 1
        return bool(plan.labels is not None and is_disjoint and plan.units.max() + 1 >= _LEAST_STRATUM * len(tests))

    @cached_property
    def _strata(self) -> Indices:
        """Targets stay among rows of one number here. Within its fold, a deal keeps that as stratified as it was."""
        strata = np.zeros(self.sample.plan.size, np.intp)
        for number, (_, test) in enumerate(self.splits if self._can_deal_within_folds and not self._redraws else (), 1):
            strata[test] = number
        return strata

    def _donors(self, random: np.random.Generator) -> Indices:
        """For each row, the row whose target it gets. Targets that depend on each other move together.

        In time they are shifted round a circle. Groups trade them whole: any two if each has one target, and otherwise
        two of a size, which also shuffle their own.
        """
        plan, y = self.sample.plan, self.sample.y
        donors = np.empty(plan.size, np.intp)
        if plan.time is not None and plan.groups is None:
            in_order = np.argsort(plan.time, kind="stable")
            donors[in_order] = np.roll(in_order, random.integers(plan.size))
            return donors
        units, sizes = plan.units, np.bincount(plan.units)
        members, starts = np.lexsort((random.random(plan.size), units)), np.cumsum(sizes) - sizes
        firsts = members[starts]
        kinds = self._strata[firsts]
        if (y != y[firsts][units]).any():
            kinds = kinds * (plan.size + 1) + sizes
        partners = np.empty(len(sizes), np.intp)
        partners[np.argsort(kinds, kind="stable")] = np.lexsort((random.random(len(sizes)), kinds))
        takers = np.argsort(units, kind="stable")
        places, partners = np.arange(plan.size) - starts[units[takers]], partners[units[takers]]
        donors[takers] = members[starts[partners] + places % sizes[partners]]
        return donors


def _mean_margin(pooled: Pooled) -> float:
    """The mean decision value or probability of the right class, or 0 if there is none."""
    classes, answers = pooled.scoring.classes, pooled.answers
    values = answers.get("decision_function", answers.get("predict_proba"))
    if classes is None or values is None:
        return 0.0
    values = np.c_[-values, values] if values.ndim == 1 else values
    right = np.searchsorted(classes, pooled.y)
    return float(values[np.arange(len(right)), right].mean()) if values.shape[1] == len(classes) else 0.0
