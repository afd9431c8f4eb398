"""`AutoClassifier` and `AutoRegressor`: scikit-learn's conventions around an automatic fit."""

import contextlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted

from mercer import parameters
from mercer.auto import reports
from mercer.auto.blends import Blend
from mercer.auto.candidates import candidates
from mercer.auto.examples import Examples
from mercer.auto.layout import MOST_COLUMNS, Layout
from mercer.auto.machines import Member
from mercer.auto.noise import Noise
from mercer.auto.progress import Stages
from mercer.auto.summary import summary
from mercer.auto.training import Training
from mercer.compute.arrays import Array, Floats, Matrix
from mercer.compute.budget import BLOCK_VALUES, Budget, OutOfTime
from mercer.data import Schema
from mercer.data.collections import take
from mercer.data.folds import FoldPlan
from mercer.data.rows import check_class_count, check_weights, read_targets, require_labels
from mercer.learning.learn import indicators
from mercer.tables.encoder import TableEncoder
from mercer.tables.estimator import TableEstimator
from mercer.tables.kinds import refuse_overflow


class AutoModel(TableEstimator):
    """What the two automatic estimators share."""

    parameter_rules = TableEstimator.parameter_rules | {"random_state": parameters.SEED}

    layout_: Layout
    members_: list[Member]
    blend_: Blend
    feature_importances_: Floats
    estimates_: dict[str, reports.Estimate]

    def __init__(
        self,
        *,
        max_time: float | None = None,
        random_state: Any = 0,
        kinds: Mapping[str, str] | None = None,
        missing: Sequence[str] = (),
        keep: Sequence[str] = (),
        day_first: bool | None = None,
        cache_size: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.max_time, self.random_state = max_time, random_state
        self.kinds, self.missing, self.keep, self.day_first = kinds, missing, keep, day_first
        self.cache_size, self.n_jobs, self.verbose = cache_size, n_jobs, verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n, columns)
            A pandas, Polars or Arrow table may hold numbers, categories, dates, text and missing cells.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            Only their ratios matter. A weight of 0 equals no row.
        groups : array of shape (n,), optional
            Rows with the same value, such as the visits of one patient, share every inner fold.
        time : array of shape (n,), optional
            Dates or numbers. Every inner fold is trained on the past, and tested on what follows.
        """
        parameters.check_parameters(self, self.parameter_rules)
        budget = Budget.of(self.cache_size, self.n_jobs, self.max_time)
        with contextlib.closing(stages := Stages(self.verbose)), budget.active():
            state, examples = self._read(X, y, sample_weight, groups, time)
            training = Training(examples, candidates(state["layout_"], examples), stages)
            training.run()
            stages.begin("describe", 0.1)
            state |= self._outcome(training, examples, state)
            stages.finish()
        self._adopt(state)
        if not training.is_complete:
            message = f"The fit ran out of time (max_time={self.max_time} s), and is the best model so far. Allow more."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def summary(self) -> str:
        """What was learned, and the error to expect on new rows, as a few lines of text."""
        check_is_fitted(self)
        return summary(self)

    @property
    def encoder_(self) -> TableEncoder | None:  # type: ignore[override]
        """What read the columns of a table, and has their `kinds_`; None for a matrix."""
        return self.layout_.encoder

    def coded(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return self.layout_.features(self._table(X))

    def coded_columns(self) -> list[Any]:
        owners = self.layout_.owners
        return list((owners if self.encoder_ is None else self.feature_names_in_[owners]).tolist())

    def function_of(self, coded: Matrix) -> Floats:
        with Budget.current().with_jobs(self.n_jobs).active():
            return _as_function(_blended(self.members_, self.blend_, coded))

    def _read(self, X: Any, y: Any, weights: Any, groups: Any, time: Any) -> tuple[dict[str, Any], Examples]:
        """The fitted attributes that describe the data, and the rows to learn from."""
        X, state = self._read_table(X)
        y, weights = (
            read_targets(y, len(X), Schema(type(self).__name__, True, self.task)),
            check_weights(weights, len(X)),
        )
        plan, used = FoldPlan.of(len(X), None, groups, time, self.random_state), np.flatnonzero(weights)
        state["n_rows_"] = len(used)
        targets, plan = self._targets(y[used], plan.take(used), state)
        encoder = self._new_encoder()
        state["layout_"], features = Layout.learned(X if len(used) == len(X) else take(X, used), encoder)
        return state, Examples(features, targets, weights[used], plan).distinct()

    def _targets(self, y: Array, plan: FoldPlan, state: dict[str, Any]) -> tuple[Floats, FoldPlan]:
        """A column for each output, and the plan with any classes. Those also go into the state."""
        raise NotImplementedError

    def _outcome(self, training: Training, examples: Examples, state: dict[str, Any]) -> dict[str, Any]:
        members, blend = training.members, training.blend()

        def answer(X: Matrix) -> Floats:
            values = _blended(members, blend, X)
            return values if self.task == "regression" else np.exp(values)

        with Budget.current().without_deadline().active():
            work = sum(len(member.machine.dual_coef_) for member in members)
            shares = reports.importances(answer, examples, state["layout_"].owners, state["n_features_in_"], work)
        return {
            "members_": members,
            "blend_": blend,
            "feature_importances_": shares,
            "estimates_": reports.estimates(examples, training.trials, training.honest_answers()),
            "n_tested_": sum(len(test) for _, test in training.trials),
            "n_distinct_": len(examples),
            "status_": "complete" if training.is_complete else "max_time",
        }

    def _by_blocks(
        self, X: Any, answer: Callable[[Matrix, Floats], Floats] = lambda features, values: values
    ) -> Floats:
        """What `answer` makes of the features and the blend's values, for a run of rows at a time."""
        check_is_fitted(self)
        X, parts = self._table(X), []
        step = 1 + BLOCK_VALUES // (self.layout_.n_near + 8 * len(getattr(self, "classes_", ())) + 8)
        with Budget.current().with_jobs(self.n_jobs).active():
            for start in range(0, max(1, len(X)), step):
                features = self.layout_.features(X if len(X) <= step else take(X, slice(start, start + step)))
                parts.append(answer(features, _blended(self.members_, self.blend_, features)))
        return np.concatenate(parts)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "members_")

    def _check_width(self, columns: int) -> None:
        if columns > MOST_COLUMNS:
            raise ValueError(
                f"X has {columns:,} columns, and {type(self).__name__} takes at most {MOST_COLUMNS:,}. Give text as "
                "text, and not as its counts; or use LinearSVC, SVC or KernelRidge, which take any number."
            )


def _blended(members: Sequence[Member], blend: Blend, features: Matrix) -> Floats:
    return blend([member.values(features) for member in members], [member.shift for member in members])


def _as_function(blended: Floats) -> Floats:
    """A regression's one column as a vector, and the logarithms of two probabilities as log-odds."""
    return blended[:, 0] if blended.shape[1] == 1 else np.diff(blended)[:, 0] if blended.shape[1] == 2 else blended


class AutoClassifier(ClassifierMixin, AutoModel):
    """A classifier for raw tables that has nothing to set.

    It prepares the columns, learns a few kernels, fits a machine with each, and blends them by their held-out values.

    Parameters
    ----------
    max_time : float, optional
        Seconds, after which the best model so far is kept.
    random_state : int, RandomState or None, default 0
        Seeds the folds and the samples. Without `max_time`, one seed always gives one model.
    kinds, missing, keep, day_first
        How to read a table's columns, if that is not to be inferred; see `io.TableEncoder`.
    cache_size : float, optional
        Megabytes for kernel values and their factors; by default a quarter of the machine's memory.
    n_jobs : int, optional
        Threads; by default all the cores.
    verbose : bool, default False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    feature_importances_ : array of shape (columns,)
        How much the answers change when each input column takes its value from another row. They sum to 1.
    estimates_ : dict
        The "accuracy" and the "log_loss" to expect on new rows. Each has a `score`, a 95% `interval` and a `baseline`.
    members_ : list
        Each has a `name` and a `machine`, which is a `KernelRidge` with its learned `kernel_`.
    status_ : "complete" or "max_time"
    n_rows_, n_distinct_, n_tested_ : int
        The rows that have weight, those left once copies are merged, and those that the estimates rest on.
    """

    task = "classification"

    classes_: Array

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> Floats:
        """The calibrated probability of each class, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithms of the probabilities."""
        return self._by_blocks(X)

    def decision_function(self, X: Any) -> Floats:
        """With two classes, the log-odds of the second. With more, the logarithm of each one's probability."""
        return _as_function(self.predict_log_proba(X))

    def margins(self, X: Any, y: Any) -> Floats:
        """The log-odds of each row's class in y against the likeliest other one."""
        logs, is_own = self.predict_log_proba(X), column_or_1d(y)[:, None] == self.classes_
        if len(is_own) != len(logs) or not is_own.any(axis=1).all():
            raise ValueError("y must have one of the model's classes for each row of X.")
        return np.asarray(logs[is_own] - np.where(is_own, -np.inf, logs).max(axis=1))

    def _targets(self, y: Array, plan: FoldPlan, state: dict[str, Any]) -> tuple[Floats, FoldPlan]:
        has_warned = require_labels(y)
        state["classes_"], labels = np.unique(y, return_inverse=True)
        check_class_count(len(state["classes_"]), len(y), has_warned)
        return indicators(labels, len(state["classes_"])), replace(plan, labels=labels, classes=state["classes_"])


class AutoRegressor(RegressorMixin, AutoModel):
    """A regressor for raw tables that has nothing to set. Its predictions stay within the training targets' range.

    Parameters and attributes that are not listed are `AutoClassifier`'s.

    Attributes
    ----------
    estimates_ : dict
        The "rmse" and the "r2" to expect on new rows. Each has a `score`, a 95% `interval` and a `baseline`.
    """

    task = "regression"

    noise_: Noise

    def predict(self, X: Any) -> Floats:
        """The expected target of each row."""
        return self._by_blocks(X)[:, 0]

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """The low and the high ends of an interval for a new observation at each row. It is wider where the noise is.

        Of new rows that are like the training ones, the share `level` fall inside. If no training target was negative,
        neither end is.
        """
        shares = parameters.interval_shares(level)

        def ends(features: Matrix, values: Floats) -> Floats:
            return values + np.column_stack(self.noise_.interval(self.layout_.near_features(features), values, shares))

        low, high = self._by_blocks(X, ends).T
        return (np.maximum(low, 0.0) if self.blend_.low >= 0 else low), high  # type: ignore[union-attr]

    def _targets(self, y: Array, plan: FoldPlan, state: dict[str, Any]) -> tuple[Floats, FoldPlan]:
        if y.ndim > 1:
            raise ValueError(f"y should be a 1d array, and has shape {y.shape}. For several, use MultiOutputRegressor.")
        refuse_overflow(y, "y")
        return y[:, None], plan

    def _outcome(self, training: Training, examples: Examples, state: dict[str, Any]) -> dict[str, Any]:
        held, predictions = examples.take(training.held), training.answers(training.blend(), training.held)
        try:
            noise = Noise.fitted(state["layout_"], held, predictions)
        except OutOfTime:
            noise, training.is_complete = Noise.of((held.y - predictions)[:, 0], held.weights), False
        return super()._outcome(training, examples, state) | {"noise_": noise}
