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
    """What `validate` has found. Higher scores are better, so a loss is negated. Printing it gives one line.

    Attributes
    ----------
    scoring : str
        The name of the score.
    score : float
        The score to expect on new rows.
    interval : tuple of float
        The low and the high ends of a 95% interval for it. One that holds the baseline shows no skill.
    baseline : float
        The score of a model that ignores X, and predicts the commonest class, each label's commoner value, or the mean.
        It is NaN if the scorer needs more than such a model has.
    p_value : float or None
        The chance of so good a score if y did not depend on X. It is None without `n_permutations`.
    scores : ndarray of shape (folds,)
        Each fold's score, or NaN where it is undefined.
    predictions : ndarray of shape (n,) or (n, outputs)
        Each row's prediction by a model that never saw it. If some rows are never tested, as the earliest are not, it
        is a masked array. A row that is tested several times has its last prediction.
    decision_values : ndarray of shape (n,) or (n, outputs), or None
        The same for `decision_function`, if the model has it.
    probabilities : ndarray of shape (n, classes), or None
        The same for `predict_proba`, if the model has it.
    permutation_scores : ndarray of shape (n_permutations,)
        The score under each shuffle of y.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from mercer import SVC, validate
    >>> X, y = load_iris(return_X_y=True)
    >>> result = validate(SVC(), X, y)
    >>> result.interval[0] < result.score < result.interval[1], round(result.baseline, 2)
    (True, 0.33)
    >>> np.unique(y[result.predictions != y])  # the classes in which it makes mistakes
    array([1, 2])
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

    The score is that of all the held-out predictions at once; an AUC or an average precision is the mean over the
    folds. Its interval rests on the jackknife over blocks of rows, or over the periods, with the variance doubled since
    folds share training rows. A scorer that needs the model itself gets the folds' mean, and Nadeau and Bengio's
    interval.

    Parameters
    ----------
    model : estimator
        Any estimator, pipeline or search, Mercer's or not. It is copied, and left as it is. Pass a search itself, and
        not its winner. From 3,000 rows or groups, a `KernelSearchCV` runs only once, and each fold takes the setting
        that is best on the other folds.
    X : array-like, sparse matrix or data frame of shape (n, features)
        The rows, in any form that the model's `fit` takes. For a precomputed kernel, it is the (n, n) matrix.
    y : array-like of shape (n,) or (n, outputs)
        The right answers. A classifier's may be multi-label, and accuracy is then the share of exact matches.
    cv : int, splitter, iterable of splits or None, default=None
        None is five shuffled folds, stratified for classes, which follow `groups` and `time`. A number changes their
        count, but without groups or dates its folds are not shuffled. Raise it on a small table, so that each fit has
        more of the rows. A splitter, or pairs of training and test row numbers, are used as they are.
    groups : array-like of shape (n,), default=None
        Rows with the same value, such as the visits of one patient, share a fold. So they do in the model's own folds,
        for a search, calibration, a threshold or stacking. Give it if new rows will come from new groups.
    time : array-like of shape (n,), default=None
        Dates or numbers. Each fold is trained on the past, and tested on what follows. Give it if the model is to
        forecast.
    scoring : str, callable or None, default=None
        The name of one of scikit-learn's scorers, or a function `scorer(model, X, y)`. None is a search's own, or else
        accuracy or R². If a class is rare, "roc_auc" or "f1_macro" says more.
    n_permutations : int, default=0
        How many times to repeat everything with y shuffled, for `p_value`. The least possible is 1/(1 + this). Set it,
        to 999 say, if the score may be luck.
    sample_weight : array-like of shape (n,), default=None
        The rows' weights, for the fits and the scores. By default each is 1.
    random_state : int, RandomState or None, default=0
        It seeds the default folds and the permutations. Change it to see how much the score owes to the folds.

    Returns
    -------
    Validation
        The `score`, its `interval` and the `baseline`, with each row's held-out answers.

    Raises
    ------
    ValueError
        If an argument is not valid, the model does not predict, the rows cannot fill the folds, or `cv` trains on rows
        that are later in `time` than those that it tests.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import SVC, validate
    >>> random, patient = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    >>> visits = random.normal(size=(60, 12))[patient] + random.normal(0, 0.1, (240, 12))
    >>> coin = patient % 2
    >>> validate(SVC(), visits, coin).score > 0.9  # it has only memorised the patients
    True
    >>> result = validate(SVC(), visits, coin, groups=patient)
    >>> result.interval[0] < result.baseline < result.interval[1]
    True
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
