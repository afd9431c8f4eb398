"""Fitting a model to some rows, and asking it about others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from mercer.compute.arrays import Array, Floats, Indices
from mercer.data.folds import FoldPlan, Split
from mercer.selection.inner_folds import tie_folds, weight_keyword
from mercer.sklearn_private import safe_indexing, safe_split
from mercer.validation.intervals import Measure, Tested
from mercer.validation.scoring import Answers, Scoring, joined


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows with their targets, their weights if they have any, and what folds of them must respect."""

    X: Any
    y: Array
    weights: Floats | None
    plan: FoldPlan

    def weights_of(self, rows: Indices) -> Floats | None:
        return None if self.weights is None else self.weights[rows]

    def known_to_baseline(self, train: Indices) -> tuple[Array, Floats | None]:
        """The targets and weights that a fold's trivial model gets: in time only the past, and otherwise all.

        The commonest class of a balanced table's training rows is the rarest of its test rows, and would score too low.
        """
        return (self.y, self.weights) if self.plan.time is None else (self.y[train], self.weights_of(train))

    def take(self, rows: Indices) -> Self:
        return self._with(safe_indexing(self.X, rows), rows)

    def split(self, model: BaseEstimator, split: Split) -> tuple[Self, Self]:
        """The training rows and the test rows. Of a kernel matrix, both keep only the training rows' columns."""
        if not get_tags(model).input_tags.pairwise:
            return self.take(split[0]), self.take(split[1])
        train, test = (self._with(safe_split(model, self.X, None, rows, split[0])[0], rows) for rows in split)
        return train, test

    def with_targets(self, source: "Sample", donors: Indices) -> Self:
        """These rows with the targets of others. Their weights come too, since weights often depend on the class."""
        labels = None if source.plan.labels is None else source.plan.labels[donors]
        plan = replace(self.plan, labels=labels)
        return replace(self, y=source.y[donors], weights=source.weights_of(donors), plan=plan)

    def fit(self, model: Any) -> Any:
        """Fit the model in place. Any folds inside it follow the plan."""
        params = {} if self.weights is None else {weight_keyword(model): self.weights}
        return model.fit(self.X, self.y, **params | tie_folds(model, self.plan, self.X, self.y))

    def _with(self, X: Any, rows: Indices) -> Self:
        return replace(self, X=X, y=self.y[rows], weights=self.weights_of(rows), plan=self.plan.take(rows))


class Outcome(NamedTuple):
    """A model's answers for one fold's test rows, their targets and weights, and any score that needed the model."""

    answers: Answers
    y: Array
    weights: Floats | None
    score: float | None

    @classmethod
    def of(cls, model: BaseEstimator, test: Sample, scoring: Scoring, methods: Sequence[str]) -> "Outcome":
        """Ask a fitted model for its predictions, for what the scorer reads, and for those `methods` that it has."""
        score = None
        if not scoring.replays:
            params = {} if test.weights is None else {"sample_weight": test.weights}
            score = float(scoring.scorer(model, test.X, test.y, **params))
        return cls(scoring.answers(model, test.X, methods), test.y, test.weights, score)

    @classmethod
    def after_fit(
        cls, model: BaseEstimator, train: Sample, test: Sample, scoring: Scoring, methods: Sequence[str]
    ) -> "Outcome":
        """That of a copy of the model. Rows of one class leave nothing to learn, and give the trivial one."""
        has_one_class = train.plan.labels is not None and not np.ptp(train.plan.labels)
        fitted = scoring.trivial(train.y, train.weights) if has_one_class else train.fit(clone(model))
        return cls.of(fitted, test, scoring, methods)


@dataclass(frozen=True, eq=False)
class Pooled:
    """The outcomes of all the folds, in turn."""

    outcomes: Sequence[Outcome]
    tested: Tested
    scoring: Scoring

    @cached_property
    def answers(self) -> Answers:
        return joined([outcome.answers for outcome in self.outcomes])

    @cached_property
    def y(self) -> Array:
        return np.concatenate([outcome.y for outcome in self.outcomes])

    @cached_property
    def measure(self) -> Measure:
        weights = [outcome.weights for outcome in self.outcomes if outcome.weights is not None]
        return self.scoring.measure(self.answers, self.y, np.concatenate(weights) if weights else None)

    @property
    def scores(self) -> Floats:
        """The score of each fold."""
        if self.scoring.replays:
            return self.tested.scores(self.measure)
        return np.array([outcome.score for outcome in self.outcomes])

    @property
    def score(self) -> float:
        if self.scoring.replays:
            return self.tested.score(self.measure, self.scoring.metric)
        return float(self.scores.mean())
