"""`AdditiveRegressor` and `AdditiveClassifier`: scikit-learn's conventions around an additive fit."""

import contextlib
import math
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from mercer import parameters
from mercer.additive.basis import MOST_FUNCTIONS, AnovaBasis
from mercer.additive.design import runs_of
from mercer.additive.diagnostics import statistics, warn_of_faults
from mercer.additive.families import FAMILIES, Response
from mercer.additive.glossary import ADDITIVE
from mercer.additive.outline import Name, Outline, is_column
from mercer.additive.smoothing import Choices, fit_additive
from mercer.additive.summary import additive_lines
from mercer.compute.arrays import Array, Floats
from mercer.compute.budget import Budget, blas_threads
from mercer.data import Schema
from mercer.data.collections import take
from mercer.data.rows import check_class_count, check_weights, read_targets, require_labels
from mercer.docstrings import documented
from mercer.errors import counted
from mercer.kernels.expansion import finite
from mercer.losses import Loss
from mercer.losses.catalogue import has_log_link
from mercer.registry import LOSSES
from mercer.tables.cells import require_columns
from mercer.tables.encoder import TableEncoder
from mercer.tables.estimator import Summary, TableEstimator
from mercer.tables.kinds import refuse_overflow
from mercer.terms import Column

_COLUMN = parameters.Rule(is_column, "a column's name or position") | parameters.NONE
_BY_TERM = ("term_df_", "term_shares_", "lam_")  # dictionaries, whose keys may be tuples


@documented(ADDITIVE)
class AdditiveModel(TableEstimator):
    """What the two additive estimators share."""

    parameter_rules = TableEstimator.parameter_rules | {
        "terms": parameters.instance_of(list | np.ndarray | pd.Index | range, "a list of terms") | parameters.NONE,
        "criterion": parameters.one_of("reml", "gcv"),
        "n_centers": parameters.number("an integer from 4 to 2,000", lambda m: 4 <= m <= 2000, Integral)
        | parameters.NONE,
        "offset": _COLUMN,
        "exposure": _COLUMN,
        "overdispersion": parameters.BOOLEAN,
    }

    terms: Sequence[Any] | None
    loss: str
    criterion: str
    n_centers: int | None
    cache_size: float | None
    n_jobs: int | None
    max_time: float | None
    verbose: bool

    outline_: Outline
    basis_: AnovaBasis
    coef_: Floats
    covariance_: Floats
    term_variances_: Floats
    loss_: Loss
    sigma_: float
    df_: float
    n_rows_: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose the smoothing, and fit the model. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X
        y : array-like of shape (n,)
            The response: numbers, or for a classifier the labels of two classes.
        sample_weight : array-like of shape (n,), default=None
            Precisions, as in R: a row's variance is the dispersion over its weight. That suits the mean of so many
            observations, or so many trials with one outcome. A weight of 0 equals no row. By default each is 1.

        Returns
        -------
        Self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a parameter or the data is not valid, a term names a column that X lacks, or the terms need over 10,000
            functions. The message names the cause and the cure.

        Warns
        -----
        DataWarning
            If terms are collinear, if they separate the classes, or if far values leave a curve with little detail.
        ConvergenceWarning
            If the fit runs out of time or stalls. The model is then the best so far.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from mercer import AdditiveRegressor
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> AdditiveRegressor([("bmi", "bp")]).fit(X, y).terms_
        ['bmi', 'bp', ('bmi', 'bp')]
        """
        parameters.check_parameters(self, self.parameter_rules)
        budget, loss = Budget.of(self.cache_size, self.n_jobs, self.max_time, self.verbose), LOSSES.make(self.loss)
        with contextlib.closing(budget.progress), budget.active():
            X, state = self._read_table(X)
            y = read_targets(y, len(X), Schema(type(self).__name__, True, self.task))
            used = np.flatnonzero(weights := check_weights(sample_weight, len(X)))
            X, y = X if len(used) == len(X) else take(X, used), self._targets(y[used], state)
            outline = Outline.learned(X, self.terms, *self._fixed_columns(), self._new_encoder())
            rows = outline.read(X)
            response = Response.of(FAMILIES[loss], y, weights[used], outline.offsets(rows))
            choices = Choices(self.criterion, self.n_centers, getattr(self, "overdispersion", False))
            fit = fit_additive(outline, rows, response, choices)
        state |= statistics(outline, fit) | {"loss_": loss, "criterion_": self.criterion}
        self._adopt(state)
        warn_of_faults(outline, rows, fit)
        if not fit.certificate.converged:
            cause = "stalled, as float64 cannot certify it"
            cause = f"ran out of time (max_time={self.max_time} s)" if fit.certificate.status == "max_time" else cause
            warnings.warn(f"The fit {cause}. The model is the best so far.", ConvergenceWarning, stacklevel=2)
        return self

    def evaluate(self, X: Any, return_std: bool = False) -> Any:
        """Return f at each row of X, with any offset: the mean, its logarithm or the log-odds, as the loss has it.

        Parameters
        ----------
        X, return_std

        Returns
        -------
        f : ndarray of shape (n,)
            The function's values.
        errors : ndarray of shape (n,)
            Their standard errors, only with `return_std`.

        Raises
        ------
        ValueError
            If errors are asked of a fit that has as many degrees of freedom as rows.

        Examples
        --------
        >>> from mercer import AdditiveRegressor
        >>> model = AdditiveRegressor(loss="poisson").fit([[0], [0], [1], [1]], [9, 11, 98, 102])
        >>> f, errors = model.evaluate([[0], [1]], return_std=True)
        >>> f.round(1), errors.round(2)  # the logarithms of 10 and 100
        (array([2.3, 4.6]), array([0.22, 0.07]))
        """
        rows = self.coded(X)
        f, errors = self.evaluate_coded(rows, None, return_std)
        f += self.outline_.offsets(rows)
        return (f, errors) if return_std else f

    def component(self, term: Any, X: Any, return_std: bool = False) -> Any:
        """Return one term's part of f at each row of X. The parts, `intercept_` and any offset add up to f.

        Parameters
        ----------
        term : str, int or tuple
            One of `terms_`: a column, or the pair of an interaction or a surface, in either order.
        X : data frame, array-like or sparse matrix of shape (n, columns)
            The rows. If the model was fitted on a frame, a frame needs only the term's own columns.
        return_std

        Returns
        -------
        values : ndarray of shape (n,)
            The term's values, in the units of f. A main effect averages to 0 over the training rows.
        errors : ndarray of shape (n,)
            Their standard errors, only with `return_std`.

        Raises
        ------
        ValueError
            If the model has no such term, or errors are asked of a fit that has as many degrees of freedom as rows.

        Examples
        --------
        >>> import pandas as pd
        >>> from sklearn.datasets import load_diabetes
        >>> from mercer import AdditiveRegressor
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        >>> model = AdditiveRegressor(["bmi", "bp"]).fit(X, y)
        >>> effect, error = model.component("bmi", pd.DataFrame({"bmi": [20, 35]}), return_std=True)
        >>> effect.round(-1)
        array([-50.,  70.])
        """
        check_is_fitted(self)
        number = self.outline_.find(term, getattr(self, "feature_names_in_", ()))
        own = [column for main in self.outline_.members(number) for column in main.columns]
        values, errors = self.evaluate_coded(self.coded(X, own), number, return_std)
        return (values, errors) if return_std else values

    def summary(self) -> Summary:
        """Return each term's degrees of freedom and share of the fit, σ, and the deviance explained, as lines of text.

        Returns
        -------
        str
            The lines, which show as they are at a prompt and in a notebook.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from mercer import AdditiveRegressor
        >>> from mercer.terms import Linear
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> AdditiveRegressor([Linear("bmi"), Linear("bp")]).fit(X, y).summary()
        Data         442 rows
        Response     Gaussian
        Terms        term  kind      df  share of the fit
                     bmi   linear  1.00             72.3%
                     bp    linear  1.00             27.7%
        Smoothing    by REML: 3.00 degrees of freedom, with the constant
        σ            60.05
        Deviance     39.6% explained
        """
        check_is_fitted(self)
        return Summary.of([("Data", counted(self.n_rows_, "row")), *additive_lines(self)])

    def coded(self, X: Any, needed: Sequence[Any] | None = None) -> Floats:
        """Return X as the terms read it: numbers in their own units, and levels by their numbers.

        Parameters
        ----------
        X
        needed : sequence of str, default=None
            The only columns of a table to read. The others then count as missing. By default all are read.

        Returns
        -------
        ndarray of shape (n, coded columns)
            What `function_of` takes. A missing cell or a new level is NaN.
        """
        check_is_fitted(self)
        X = self._table(X)
        if needed is not None and self.encoder_ is not None:
            X = X[require_columns(needed, X.columns.tolist(), "The table")].set_axis(needed, axis="columns")
            X = X.reindex(columns=self.outline_.columns)
        return self.outline_.read(X)

    def coded_columns(self) -> list[Any]:
        return list(self.outline_.columns)

    def function_of(self, coded: Floats) -> Floats:
        return self.evaluate_coded(coded, None, False)[0] + self.outline_.offsets(coded)

    def evaluate_coded(self, rows: Floats, term: int | None, with_errors: bool) -> tuple[Floats, Floats]:
        """Return f less any offset, or one term's part of it, on `coded` rows.

        Parameters
        ----------
        rows : ndarray of shape (n, coded columns)
            What `coded` returned.
        term : int or None
            The term's position in `terms_`, or None for all of f.
        with_errors : bool
            Whether to compute the standard errors.

        Returns
        -------
        values : ndarray of shape (n,)
            The function's values.
        errors : ndarray of shape (n,)
            Their standard errors, or else zeros.
        """
        if with_errors and math.isnan(self.sigma_):
            raise ValueError("The noise cannot be estimated: the fit has as many degrees of freedom as there are rows.")
        basis, values, variances = self.basis_, np.empty(len(rows)), np.zeros(len(rows))
        own = slice(None) if term is None else slice(*np.searchsorted(basis.owners, [term, term + 1]))

        def fill(run: slice) -> None:
            Budget.current().check()
            Z = basis.values(rows[run], term)
            values[run] = self.coef_[own] @ Z
            if with_errors:
                variances[run] = np.einsum("ij,ij->j", Z, self.covariance_[own, own] @ Z)

        with Budget.current().with_jobs(self.n_jobs).without_deadline().active() as budget, blas_threads(1):
            budget.map(fill, runs_of(len(rows), basis.size))
        for number in (range(len(basis.picks)) if term is None else [term]) if with_errors else ():
            variances += self.term_variances_[number] * basis.are_blank(rows, number)
        return finite(values), np.sqrt(np.maximum(variances, 0.0))

    @property
    def terms_(self) -> list[Name]:
        """The names of the main effects, and then of the interactions."""
        return self.outline_.names

    @property
    def intercept_(self) -> float:
        """The constant. With the components and any offset, it adds up to f."""
        return float(self.coef_[0])

    @property
    def encoder_(self) -> TableEncoder | None:  # type: ignore[override]
        """What read the columns of a table, and has their `kinds_`; None for a matrix."""
        return self.outline_.encoder

    def __getstate__(self) -> dict[str, Any]:
        """Some dictionaries go as lists of pairs, since skops cannot write a key that is a tuple."""
        state = super().__getstate__()
        return state | {name: list(state[name].items()) for name in _BY_TERM if name in state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {name: dict(state[name]) for name in _BY_TERM if name in state})

    def _targets(self, y: Array, state: dict[str, Any]) -> Floats:
        """y as the loss takes it. Any classes go into the state."""
        raise NotImplementedError

    def _fixed_columns(self) -> tuple[Column | None, Column | None]:
        """Those of the offset and of the exposure."""
        return None, None

    def _check_width(self, columns: int) -> None:
        if columns > MOST_FUNCTIONS:
            raise ValueError(f"X has {columns:,} columns, and an additive model takes at most {MOST_FUNCTIONS:,}.")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")


@documented(ADDITIVE)
class AdditiveRegressor(RegressorMixin, AdditiveModel):
    """An additive model of a number, a count or an amount, whose smoothing the data choose.

    It is the smoothing-spline ANOVA f = constant + Σ f_j(x_j) + Σ f_jk(x_j, x_k), fitted by penalised likelihood with
    a smoothing parameter for each part. Each term averages to 0 over the training rows, and an interaction does so in
    each of its two arguments. So each can be read by itself, with its standard error.

    Parameters
    ----------
    loss : {"squared", "poisson", "gamma"}, default="squared"
        The response is Gaussian; a count; or an amount above 0, whose spread grows with its mean. For the last two, f
        is the logarithm of its mean, so the terms multiply.
    offset : str, int or None, default=None
        The name or position of a column to add to f as it is. Use it for an effect that is already known.
    exposure : str, int or None, default=None
        The name or position of a column to add to f as its logarithm, such as the time at risk. The terms then model a
        rate. It must be above 0, and needs the Poisson or the Gamma loss.
    overdispersion : bool, default=True
        Whether to estimate the dispersion of counts that surely vary more than the Poisson distribution allows, as R's
        `quasipoisson` does. Otherwise such noise is fitted as if it were signal, and the errors are too small. Turn it
        off only for a strictly Poisson model.
    terms, criterion, n_centers, kinds, missing, keep, day_first, cache_size, n_jobs, max_time, verbose

    Attributes
    ----------
    terms_, term_df_, term_shares_, term_variances_, lam_, df_
    sigma_ : float
        The noise's standard deviation at a weight of 1. For "gamma" it is a share of the mean. For "poisson" it is a
        multiple of the root of the mean, and 1 unless the counts are overdispersed. It is NaN if no degrees of freedom
        are left to estimate it.
    dispersion_, deviance_explained_, intercept_, coef_, covariance_, basis_, outline_, encoder_, loss_, criterion_
    certificate_, n_iter_, n_rows_, n_features_in_, feature_names_in_

    See Also
    --------
    AdditiveClassifier : The same model of the log-odds of two classes.
    mercer.terms : The kinds of term.
    mercer.plot.components : It draws each term, with its band.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from mercer import AdditiveRegressor
    >>> random = np.random.default_rng(0)
    >>> X = pd.DataFrame(random.uniform(0, 6, (300, 2)), columns=["wave", "slope"])
    >>> y = np.sin(X["wave"]) + X["slope"] + random.normal(0, 0.3, 300)
    >>> model = AdditiveRegressor().fit(X, y)
    >>> model.term_df_["wave"] > 5, round(model.term_df_["slope"])  # a curve, and a straight line
    (True, 1)
    >>> round(model.sigma_, 1)
    0.3
    """

    task = "regression"
    parameter_rules = AdditiveModel.parameter_rules | {"loss": parameters.one_of("squared", "poisson", "gamma")}

    def __init__(
        self,
        terms: Sequence[Any] | None = None,
        loss: str = "squared",
        criterion: str = "reml",
        *,
        offset: Column | None = None,
        exposure: Column | None = None,
        overdispersion: bool = True,
        n_centers: int | None = None,
        kinds: Mapping[str, str] | None = None,
        missing: Sequence[str] = (),
        keep: Sequence[str] = (),
        day_first: bool | None = None,
        cache_size: float | None = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.terms, self.loss, self.criterion, self.n_centers = terms, loss, criterion, n_centers
        self.offset, self.exposure, self.overdispersion = offset, exposure, overdispersion
        self.kinds, self.missing, self.keep, self.day_first = kinds, missing, keep, day_first
        self.cache_size, self.n_jobs, self.max_time, self.verbose = cache_size, n_jobs, max_time, verbose

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the mean of y at each row of X.

        With the squared loss that is f. Otherwise it is exp(f), and its error is the mean times f's own, which
        `evaluate` gives.

        Parameters
        ----------
        X, return_std

        Returns
        -------
        means : ndarray of shape (n,)
            The predictions.
        errors : ndarray of shape (n,)
            The standard errors of those means, only with `return_std`. They do not hold a new observation's noise.

        Raises
        ------
        ValueError
            If errors are asked of a fit that has as many degrees of freedom as rows.

        Examples
        --------
        >>> from mercer import AdditiveRegressor
        >>> model = AdditiveRegressor(loss="poisson").fit([[0], [0], [1], [1]], [9, 11, 98, 102])
        >>> means, errors = model.predict([[0], [1]], return_std=True)
        >>> means.round(), errors.round()
        (array([ 10., 100.]), array([2., 7.]))
        """
        f, errors = self.evaluate(X, True) if return_std else (self.evaluate(X), None)
        with np.errstate(over="ignore"):
            means = self.loss_.prediction(f)
        return means if errors is None else (means, errors * (means if has_log_link(self.loss_) else 1.0))

    def predict_interval(self, X: Any, level: float = 0.9, sample_weight: Any = None) -> tuple[Floats, Floats]:
        """Return an interval for a new observation at each row of X.

        It holds both the noise, which has the model's distribution, and the error of f.

        Parameters
        ----------
        X
        level : float, default=0.9
            The chance that the observation falls inside. Counts are whole, so for them it is at least this.
        sample_weight : array-like of shape (n,), default=None
            The precisions of the new observations; 1 by default. Give k for the mean of k observations.

        Returns
        -------
        low : ndarray of shape (n,)
            The low ends, below which an observation falls with a chance of (1 - level)/2.
        high : ndarray of shape (n,)
            The high ends, above which it falls with the same chance.

        Raises
        ------
        ValueError
            If `level` is not between 0 and 1, a weight is 0, or the fit has as many degrees of freedom as rows.

        Examples
        --------
        >>> from mercer import AdditiveRegressor
        >>> model = AdditiveRegressor(loss="poisson").fit([[0], [0], [1], [1]], [9, 11, 98, 102])
        >>> model.predict_interval([[0], [1]])
        (array([ 4., 80.]), array([ 17., 121.]))
        """
        shares, (f, errors) = parameters.interval_shares(level), self.evaluate(X, True)
        weights = check_weights(sample_weight, len(f)) if len(f) else f
        if not weights.all():
            raise ValueError("An observation of weight 0 has no interval. Give each a precision above 0.")
        with np.errstate(over="ignore"):
            quantile = FAMILIES[self.loss_].quantiles(f, errors, self.sigma_**2, weights, self.n_rows_ - self.df_)
        return quantile(shares[0]), quantile(shares[1])

    def _targets(self, y: Array, state: dict[str, Any]) -> Floats:
        if y.ndim > 1:
            raise ValueError(f"y should be a 1d array, and has shape {y.shape}. For several, use MultiOutputRegressor.")
        refuse_overflow(y, "y")
        LOSSES.make(self.loss).check_targets(y)
        return y

    def _fixed_columns(self) -> tuple[Column | None, Column | None]:
        if self.exposure is not None and not has_log_link(self.loss):
            raise ValueError("An exposure multiplies the mean, so it needs loss='poisson' or 'gamma'. Or use offset.")
        return self.offset, self.exposure

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = has_log_link(self.loss)
        return tags


@documented(ADDITIVE)
class AdditiveClassifier(ClassifierMixin, AdditiveModel):
    """An additive model of the log-odds of the second of two classes, whose smoothing the data choose.

    It is the smoothing-spline ANOVA log(p/(1 - p)) = constant + Σ f_j(x_j) + Σ f_jk(x_j, x_k), fitted by penalised
    likelihood with a smoothing parameter for each part. Each term averages to 0 over the training rows, and an
    interaction does so in each of its two arguments. For more classes, wrap it in `OneVsRestClassifier`.

    Parameters
    ----------
    loss : {"logistic"}, default="logistic"
        The response is binomial. There is no other choice.
    terms, criterion, n_centers, kinds, missing, keep, day_first, cache_size, n_jobs, max_time, verbose

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The class labels, sorted. f is positive for the second.
    terms_, term_df_, term_shares_, term_variances_, lam_, df_
    sigma_ : float
        It is always 1, since a binomial's mean sets its variance.
    dispersion_, deviance_explained_, intercept_, coef_, covariance_, basis_, outline_, encoder_, loss_, criterion_
    certificate_, n_iter_, n_rows_, n_features_in_, feature_names_in_

    See Also
    --------
    AdditiveRegressor : The same model of a number, a count or an amount.
    mercer.terms : The kinds of term.
    mercer.plot.components : It draws each term, with its band.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from mercer import AdditiveClassifier
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> model = AdditiveClassifier(["mean radius", "mean texture"]).fit(X, y)
    >>> {term: round(share, 1) for term, share in model.term_shares_.items()}
    {'mean radius': 0.8, 'mean texture': 0.2}
    >>> round(model.score(X, y), 1)
    0.9
    """

    task = "classification"
    parameter_rules = AdditiveModel.parameter_rules | {"loss": parameters.one_of("logistic")}

    classes_: Array

    def __init__(
        self,
        terms: Sequence[Any] | None = None,
        loss: str = "logistic",
        criterion: str = "reml",
        *,
        n_centers: int | None = None,
        kinds: Mapping[str, str] | None = None,
        missing: Sequence[str] = (),
        keep: Sequence[str] = (),
        day_first: bool | None = None,
        cache_size: float | None = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.terms, self.loss, self.criterion, self.n_centers = terms, loss, criterion, n_centers
        self.kinds, self.missing, self.keep, self.day_first = kinds, missing, keep, day_first
        self.cache_size, self.n_jobs, self.max_time, self.verbose = cache_size, n_jobs, max_time, verbose

    def decision_function(self, X: Any, return_std: bool = False) -> Any:
        """Return the log-odds of the second class at each row of X.

        Parameters
        ----------
        X, return_std

        Returns
        -------
        log_odds : ndarray of shape (n,)
            The values of f, which are positive for `classes_[1]`.
        errors : ndarray of shape (n,)
            Their standard errors, only with `return_std`.

        Examples
        --------
        >>> from mercer import AdditiveClassifier
        >>> model = AdditiveClassifier().fit([[0], [0], [1], [1]], [0, 1, 0, 1], sample_weight=[80, 20, 10, 90])
        >>> log_odds, errors = model.decision_function([[0], [1]], return_std=True)
        >>> log_odds.round(1), errors.round(2)
        (array([-1.4,  2.2]), array([0.25, 0.33]))
        """
        return self.evaluate(X, return_std)

    def predict(self, X: Any) -> Array:
        """Return the likelier class of each row.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,)
            The classes: the second where f is above 0, and otherwise the first.

        Examples
        --------
        >>> from mercer import AdditiveClassifier
        >>> dose, outcome = [[0], [1], [2], [3], [4], [5]], ["ill", "ill", "well", "ill", "well", "well"]
        >>> AdditiveClassifier().fit(dose, outcome).predict([[0], [5]]).tolist()
        ['ill', 'well']
        """
        is_second = self.evaluate(X) > 0
        return self.classes_[is_second.astype(np.intp)]

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class. That of the second is 1/(1 + exp(-f)).

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n, 2)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> from mercer import AdditiveClassifier
        >>> model = AdditiveClassifier().fit([[0], [0], [1], [1]], [0, 1, 0, 1], sample_weight=[80, 20, 10, 90])
        >>> model.predict_proba([[0], [1]]).round(2)
        array([[0.8, 0.2],
               [0.1, 0.9]])
        """
        return np.asarray(expit(np.outer(self.evaluate(X), [-1, 1])))

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n, 2)
            The logarithms, which stay finite where a probability rounds to 0.

        Examples
        --------
        >>> from mercer import AdditiveClassifier
        >>> model = AdditiveClassifier().fit([[0], [0], [1], [1]], [0, 1, 0, 1], sample_weight=[80, 20, 10, 90])
        >>> model.predict_log_proba([[1]]).round(1)
        array([[-2.3, -0.1]])
        """
        return np.asarray(log_expit(np.outer(self.evaluate(X), [-1, 1])))

    def _targets(self, y: Array, state: dict[str, Any]) -> Floats:
        has_warned = require_labels(y)
        state["classes_"], labels = np.unique(y, return_inverse=True)
        if (count := len(state["classes_"])) > 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {count:,} classes. Use "
                "OneVsRestClassifier(AdditiveClassifier()), or for a count AdditiveRegressor(loss='poisson')."
            )
        check_class_count(count, len(y), has_warned)
        return 2.0 * labels - 1

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
