"""The function that users call, and its result."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import indexable

from mercer import parameters
from mercer.compute.arrays import Array, Floats, Indices
from mercer.data.folds import FOLDS, FoldPlan, Split
from mercer.data.rows import check_weights, dense_targets
from mercer.sklearn_private import num_samples
from mercer.validation.intervals import Tested, fold_interval
from mercer.validation.nesting import fold_models
from mercer.validation.permutations import PermutationTest
from mercer.validation.scoring import Scoring
from mercer.validation.trial import Outcome, Pooled, Sample

_SCORES = ("decision_function", "predict_proba")


@dataclass(frozen=True, eq=False)
class Validation:
    """What `validate` has found. Higher scores are better, so a loss is negated, as in scikit-learn.

    Attributes
    ----------
    scoring : str
        The name of the score.
    score : float
        The score to expect on new rows.
    interval : (float, float)
        A 95% interval for it.
    baseline : float
        The score of a model that ignores X, and predicts the commonest class, each label's commoner value, or the mean.
    p_value : float or None
        The chance of so good a score if y did not depend on X. It needs `n_permutations`.
    scores : array of shape (folds,)
        Each fold's score, or NaN where it is undefined.
    predictions : array of shape (n, ...)
        Each row's prediction by a model that never saw it. If some rows are never tested, as the earliest are not, it
        is a masked array. A row that is tested several times has its last prediction.
    decision_values, probabilities : arrays or None
        The same for `decision_function` and `predict_proba`, if the model has them.
    permutation_scores : array of shape (n_permutations,)
    """

    scoring: str
    score: float
    interval: tuple[float, float]
    baseline: float
    p_value: float | None
    scores: Floats = field(repr=False)
    predictions: Array = field(repr=False)
    decision_values: Floats | None = field(repr=False)
    probabilities: Floats | None = field(repr=False)
    permutation_scores: Floats = field(repr=False)

    def __str__(self) -> str:
        low, high = self.interval
        text = f"{self.scoring} {self.score:.3g} (95% interval {low:.3g} to {high:.3g}); baseline {self.baseline:.3g}"
        return text if self.p_value is None else f"{text}; p = {self.p_value:.2g}"


def validate(
    model: BaseEstimator,
    X: Any,
    y: Any,
    cv: Any = None,
    groups: Any = None,
    time: Any = None,
    scoring: Any = None,
    n_permutations: int = 0,
    *,
    sample_weight: Any = None,
    random_state: Any = 0,
) -> Validation:
    """Estimate how well a model will do on new rows. Whatever it chooses, it chooses without the rows that score it.

    Parameters
    ----------
    model : estimator
        Any estimator, pipeline or search, Mercer's or not. It is copied, and left as it is.
    X, y
        As for its `fit`. A classifier's y may be multi-label, and accuracy is then the share of exact matches.
    cv : int, splitter or iterable of splits, optional
        By default there are five shuffled folds, stratified for classes, which follow `groups` and `time`. A number
        follows those too, and otherwise `cv` means what it does in scikit-learn.
    groups : array of shape (n,), optional
        Rows with the same value, such as the visits of one patient, share a fold. So they do in the model's own folds,
        for a search, calibration, a threshold or stacking.
    time : array of shape (n,), optional
        Dates or numbers. Each fold is trained on the past, and tested on what follows.
    scoring : str or function, optional
        One of scikit-learn's scorers. By default it is a search's own, or else accuracy or R².
    n_permutations : int, default 0
        How many times to repeat everything with y shuffled, for `p_value`. The least possible is 1/(1 + this).
    sample_weight : array of shape (n,), optional
        For the fits and the scores.
    random_state : int, RandomState or None, default 0
        Seeds the default folds and the permutations.

    Returns
    -------
    Validation
    """
    if not parameters.WHOLE.accepts(n_permutations):
        raise ValueError(f"n_permutations must be a whole number, such as 999. Got {n_permutations!r}.")
    if not hasattr(clone(model), "predict"):
        raise ValueError(f"This {type(model).__name__} does not predict. A search needs refit=True.")
    sample = _checked(model, X, y, sample_weight, groups, time, random_state)
    plan = sample.plan
    if cv is None and not plan.params:
        plan.check(min(FOLDS, max(plan.most_folds, 2)))
    splits = plan.resolve(cv, sample.X, sample.y, groups=groups)
    judge, tested = Scoring.of(model, scoring, plan.classes), Tested.of(plan, splits)
    outcomes = [
        Outcome.after_fit(each, *sample.split(each, split), judge, _SCORES)
        for each, split in zip(fold_models(model, sample, splits), splits, strict=True)
    ]
    pooled = Pooled(outcomes, tested, judge)
    score, scores, baseline = pooled.score, pooled.scores, _baseline(sample, splits, pooled)
    if math.isnan(score) and judge.metric.ranks:
        raise ValueError(f"{judge.name} compares classes, and no fold tests them all. Ask for fewer folds.")
    if judge.replays:
        interval = tested.interval(pooled.measure, judge.metric)
    else:
        interval = fold_interval(scores, float(np.mean([len(test) / len(train) for train, test in splits])))
    p_value, permuted = None, np.zeros(0)
    if n_permutations:
        p_value, permuted = PermutationTest(model, sample, cv, splits, judge).run(n_permutations, baseline)
    rows = np.concatenate([test for _, test in splits])
    by_row = {name: _by_row(values, rows, plan.size) for name, values in pooled.answers.items()}
    decision_values, probabilities = map(by_row.get, _SCORES)
    return Validation(
        *(judge.name, score, interval, baseline, p_value),
        *(scores, by_row["predict"], decision_values, probabilities, permuted),
    )


def _checked(model: BaseEstimator, X: Any, y: Any, weights: Any, groups: Any, time: Any, random_state: Any) -> Sample:
    if y is None:
        raise ValueError("validate needs y, the right answers.")
    X, y = indexable(X, y)
    y, size = np.asarray(dense_targets(y)), num_samples(X)
    plan = FoldPlan.of(size, y if is_classifier(model) else None, groups, time, random_state)
    if weights is not None:
        weights = check_weights(weights, size)
    return Sample(X, y.ravel() if plan.labels is not None else y, weights, plan)


def _baseline(sample: Sample, splits: Sequence[Split], pooled: Pooled) -> float:
    """The score of the model that ignores X, on the same folds."""
    scoring, outcomes = pooled.scoring, []
    with contextlib.suppress(AttributeError, TypeError):  # a user's scorer may need more than predictions
        for train, test in splits:
            trivial = scoring.trivial(*sample.known_to_baseline(train))
            outcomes.append(Outcome.of(trivial, sample.take(test), scoring, ()))
        return Pooled(outcomes, pooled.tested, scoring).score
    return math.nan


def _by_row(values: Array, rows: Indices, size: int) -> Array:
    placed = np.ma.masked_array(np.zeros((size, *values.shape[1:]), values.dtype), mask=True)
    placed[rows] = values
    return placed if placed.mask.any() else placed.data
