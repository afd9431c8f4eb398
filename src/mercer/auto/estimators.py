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
from mercer.auto.glossary import AUTOMATIC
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
from mercer.docstrings import documented
from mercer.learning.learn import indicators
from mercer.tables.encoder import TableEncoder
from mercer.tables.estimator import TableEstimator
from mercer.tables.kinds import refuse_overflow


@documented(AUTOMATIC)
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
        X : data frame, array-like or sparse matrix of shape (n, columns)
            The rows, with at most 2,000 columns. A pandas, Polars or Arrow table may hold numbers, categories, dates,
            text and missing cells. In a matrix of numbers, NaN marks a missing cell.
        y : array-like of shape (n,)
            The classes, or for a regressor the numbers to predict.
        sample_weight : array-like of shape (n,), default=None
            The rows' weights in the fits and the scores. Only their ratios matter. A weight of 0 equals no row.
        groups : array-like of shape (n,), default=None
            Rows with the same value, such as the visits of one patient, share every inner fold. Give it if new rows
            will come from new groups.
        time : array-like of shape (n,), default=None
            Dates or numbers. Every inner fold is trained on the past, and tested on what follows. Give it if the model
            is to forecast.

        Returns
        -------
        Self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a parameter or the data is not valid, or the rows are too few for folds. The message names the cause and
            the cure.

        Warns
        -----
        ConvergenceWarning
            If `max_time` runs out. The model is then the best so far.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import AutoRegressor
        >>> day = np.arange(30.0)
        >>> model = AutoRegressor().fit(day[:, None], np.sqrt(day), time=day)
        >>> model.n_rows_, model.n_tested_  # the first period is never tested
        (30, 25)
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
        """Return what was learned, and the error to expect on new rows, as a few lines of text.

        Returns
        -------
        str
            How the columns were read, the kernels that were kept, the importances and the estimates. The lines show as
            they are at a prompt and in a notebook.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import AutoRegressor
        >>> X = np.linspace(0, 6, 30)[:, None]
        >>> AutoRegressor().fit(X, np.sin(X[:, 0])).summary()
        Data         30 rows and 1 column
        Kernels      ...
        Importance   'x0' 100.0%
        RMSE         ... (95% interval ... to ...); baseline ...
        R²           ... (95% interval ... to ...); baseline ...
                     on 30 held-out rows, which had no part in their own kernels or fits
        """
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


@documented(AUTOMATIC)
class AutoClassifier(ClassifierMixin, AutoModel):
    """A classifier for raw tables that has nothing to set.

    It prepares the columns, learns a few kernels by the leave-one-out error, and fits a kernel ridge regression with
    each, to classes that are coded as 0 and 1. A softmax, which is fitted to their held-out values, blends them into
    calibrated probabilities. Columns that are skewed, irrelevant or act through thresholds need no care.

    The model holds its training rows. Beyond about 33,000 rows, the fit is on centres or on a sample.

    Parameters
    ----------
    max_time, random_state, kinds, missing, keep, day_first, cache_size, n_jobs, verbose

    Attributes
    ----------
    classes_
    estimates_ : dict
        The "accuracy" and the "log_loss" to expect on new rows. Each has a `score`, a 95% `interval`, and as `baseline`
        the score of a model that ignores X. They come from rows that had no part in their own kernels, fits or blend.
    feature_importances_, members_, blend_, layout_, encoder_, status_, n_rows_, n_distinct_, n_tested_
    n_features_in_, feature_names_in_

    See Also
    --------
    AutoRegressor : The same for a number.
    learn_kernel : It learns a kernel of your own design.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from mercer import AutoClassifier
    >>> random = np.random.default_rng(0)
    >>> X = pd.DataFrame({"age": random.uniform(18, 80, 80), "plan": random.choice(["basic", "plus", None], 80)})
    >>> model = AutoClassifier().fit(X, np.where(X["age"] > 50, "stays", "leaves"))
    >>> model.predict(pd.DataFrame({"age": [25, 70], "plan": ["plus", None]})).tolist()
    ['leaves', 'stays']
    >>> model.feature_importances_.round(1), model.estimates_["accuracy"].score > 0.9
    (array([1., 0.]), True)
    """

    task = "classification"

    classes_: Array

    def predict(self, X: Any) -> Array:
        """Return the likeliest class of each row. To find a rare class, cut its `predict_proba` lower instead.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,)
            The classes.

        Examples
        --------
        >>> from mercer import AutoClassifier
        >>> model = AutoClassifier().fit([[x] for x in range(20)], ["low"] * 10 + ["high"] * 10)
        >>> model.predict([[2], [17]]).tolist()
        ['low', 'high']
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class, which is calibrated on held-out rows.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n, classes)
            The probabilities, in the order of `classes_`. Each row sums to 1.

        Examples
        --------
        >>> from mercer import AutoClassifier
        >>> model = AutoClassifier().fit([[x] for x in range(20)], [0] * 10 + [1] * 10)
        >>> model.predict_proba([[2]]) > 0.8
        array([[ True, False]])
        """
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n, classes)
            The logarithms, which are always finite.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import AutoClassifier
        >>> model = AutoClassifier().fit([[x] for x in range(20)], [0] * 10 + [1] * 10)
        >>> np.exp(model.predict_log_proba([[2], [17]])).sum(axis=1).round(6)
        array([1., 1.])
        """
        return self._by_blocks(X)

    def decision_function(self, X: Any) -> Floats:
        """Return, with two classes, the log-odds of the second; and with more, the logarithm of each one's probability.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,) or (n, classes)
            The decision values. With two classes, a positive one means `classes_[1]`.

        Examples
        --------
        >>> from mercer import AutoClassifier
        >>> model = AutoClassifier().fit([[x] for x in range(20)], [0] * 10 + [1] * 10)
        >>> model.decision_function([[2], [17]]) > 0
        array([False,  True])
        """
        return _as_function(self.predict_log_proba(X))

    def margins(self, X: Any, y: Any) -> Floats:
        """Return the log-odds of each row's class in y against the likeliest other one.

        Parameters
        ----------
        X
        y : array-like of shape (n,)
            The true classes.

        Returns
        -------
        ndarray of shape (n,)
            A margin below 0 is a mistake. The lowest are the labels that the model doubts most.

        Raises
        ------
        ValueError
            If y does not have one of the model's classes for each row of X.

        Examples
        --------
        >>> from mercer import AutoClassifier
        >>> model = AutoClassifier().fit([[x] for x in range(20)], ["low"] * 10 + ["high"] * 10)
        >>> model.margins([[2], [17]], ["low", "low"]) < 0
        array([False,  True])
        """
        logs, is_own = self.predict_log_proba(X), column_or_1d(y)[:, None] == self.classes_
        if len(is_own) != len(logs) or not is_own.any(axis=1).all():
            raise ValueError("y must have one of the model's classes for each row of X.")
        return np.asarray(logs[is_own] - np.where(is_own, -np.inf, logs).max(axis=1))

    def _targets(self, y: Array, plan: FoldPlan, state: dict[str, Any]) -> tuple[Floats, FoldPlan]:
        has_warned = require_labels(y)
        state["classes_"], labels = np.unique(y, return_inverse=True)
        check_class_count(len(state["classes_"]), len(y), has_warned)
        return indicators(labels, len(state["classes_"])), replace(plan, labels=labels, classes=state["classes_"])


@documented(AUTOMATIC)
class AutoRegressor(RegressorMixin, AutoModel):
    """A regressor for raw tables that has nothing to set. Its predictions stay within the training targets' range.

    It prepares the columns, learns a few kernels by the leave-one-out error, and fits a kernel ridge regression with
    each. A weighted mean, which is fitted to their held-out values, blends them. Columns that are skewed, irrelevant or
    act through thresholds need no care, and nor does a skewed target.

    The model holds its training rows. Beyond about 33,000 rows, the fit is on centres or on a sample.

    Parameters
    ----------
    max_time, random_state, kinds, missing, keep, day_first, cache_size, n_jobs, verbose

    Attributes
    ----------
    estimates_ : dict
        The "rmse" and the "r2" to expect on new rows. Each has a `score`, a 95% `interval`, and as `baseline` the score
        of a model that ignores X. They come from rows that had no part in their own kernels, fits or blend.
    feature_importances_, members_, blend_
    noise_ : record
        The held-out errors, and the machines that learned their size, from which `predict_interval` comes.
    layout_, encoder_, status_, n_rows_, n_distinct_, n_tested_, n_features_in_, feature_names_in_

    See Also
    --------
    AutoClassifier : The same for classes.
    AdditiveRegressor : A model whose terms can be read one by one, and which extrapolates.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from mercer import AutoRegressor
    >>> random = np.random.default_rng(0)
    >>> X = pd.DataFrame({"income": random.lognormal(10, 1, 80), "noise": random.normal(size=80)})
    >>> model = AutoRegressor().fit(X, np.log(X["income"]) + random.normal(0, 0.1, 80))
    >>> model.feature_importances_.round(1), model.estimates_["r2"].score > 0.9
    (array([1., 0.]), True)
    """

    task = "regression"

    noise_: Noise

    def predict(self, X: Any) -> Floats:
        """Return the expected target of each row.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,)
            The predictions, which lie within the range of the training targets.

        Examples
        --------
        >>> from mercer import AutoRegressor
        >>> model = AutoRegressor().fit([[x] for x in range(21)], [x / 2 for x in range(21)])
        >>> model.predict([[8], [1000]]).round()  # it does not extrapolate
        array([ 4., 10.])
        """
        return self._by_blocks(X)[:, 0]

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """Return a conformal interval for a new observation at each row. It is wider where the noise is.

        If no training target was negative, neither end is.

        Parameters
        ----------
        X
        level : float, default=0.9
            The share of new rows that fall inside, if they are like the training ones. That holds overall, and only
            roughly for each kind of row.

        Returns
        -------
        low : ndarray of shape (n,)
            The low ends.
        high : ndarray of shape (n,)
            The high ends. The two are lopsided about the prediction if the errors are.

        Raises
        ------
        ValueError
            If `level` is not between 0 and 1.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import AutoRegressor
        >>> random = np.random.default_rng(0)
        >>> X = random.uniform(0, 6, (1150, 1))
        >>> y = np.sin(X[:, 0]) + random.normal(0, 0.2, 1150)
        >>> low, high = AutoRegressor().fit(X[:150], y[:150]).predict_interval(X[150:])
        >>> print(np.mean((low < y[150:]) & (y[150:] < high)).round(1))
        0.9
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
