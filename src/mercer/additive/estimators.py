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
from mercer.additive.outline import Name, Outline, is_column
from mercer.additive.smoothing import Choices, fit_additive
from mercer.additive.summary import additive_lines
from mercer.compute.arrays import Array, Floats
from mercer.compute.budget import Budget, blas_threads
from mercer.data import Schema
from mercer.data.collections import take
from mercer.data.rows import check_class_count, check_weights, read_targets, require_labels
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
        """Fit the model. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : data frame or array of shape (n, columns)
            A pandas, Polars or Arrow table may hold numbers, categories, dates and missing cells.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            Precisions, as in R: a row's variance is the dispersion over its weight. That suits the mean of so many
            observations, or so many trials with one outcome. A weight of 0 equals no row.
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
        """The function f at each row of X, with any offset; and, if asked, its standard error."""
        rows = self.coded(X)
        f, errors = self.evaluate_coded(rows, None, return_std)
        f += self.outline_.offsets(rows)
        return (f, errors) if return_std else f

    def component(self, term: Any, X: Any, return_std: bool = False) -> Any:
        """One term's part of f at each row of X; and, if asked, its standard error.

        Parameters
        ----------
        term : one of `terms_`
            A column, or the pair of an interaction or a surface.
        X : data frame or array
            A frame needs only the term's own columns.
        return_std : bool, default False
        """
        check_is_fitted(self)
        number = self.outline_.find(term, getattr(self, "feature_names_in_", ()))
        own = [column for main in self.outline_.members(number) for column in main.columns]
        values, errors = self.evaluate_coded(self.coded(X, own), number, return_std)
        return (values, errors) if return_std else values

    def summary(self) -> Summary:
        """Each term's degrees of freedom and share of the fit, σ, and the deviance explained, as lines of text."""
        check_is_fitted(self)
        return Summary.of([("Data", counted(self.n_rows_, "row")), *additive_lines(self)])

    def coded(self, X: Any, needed: Sequence[Any] | None = None) -> Floats:
        """X as the terms read it: numbers in their own units, and levels by their numbers.

        If only some columns of a table are `needed`, the others count as missing.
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
        """On `coded` rows: f less any offset, or the term of this number; and its standard errors, or else zeros."""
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


class AdditiveRegressor(RegressorMixin, AdditiveModel):
    """f = constant + Σ f_j(x_j) + Σ f_jk(x_j, x_k), with a smoothing parameter for each part, which the data choose.

    Each term averages to 0 over the training rows, and an interaction does so in each of its two arguments.

    Parameters
    ----------
    terms : list, optional
        Each is a column, a term from `mercer.terms`, or a pair of those for an interaction, which brings its main
        effects with it. A bare column is a cubic spline if it holds numbers or dates, and otherwise a factor. By
        default every column has a main effect.
    loss : "squared", "poisson" or "gamma", default "squared"
        The response is Gaussian; a count; or an amount above 0. For the last two, f is the logarithm of its mean.
    criterion : "reml" or "gcv", default "reml"
        How to choose the smoothing parameters. Where the dispersion is known, GCV becomes Mallows' Cp.
    offset, exposure : name or position, optional
        A column to add to f as it is; and one, such as the time at risk, to add as its logarithm.
    overdispersion : bool, default True
        Whether to estimate the dispersion of counts that surely vary more than the Poisson distribution allows, as R's
        `quasipoisson` does. Otherwise such noise is fitted as if it were signal, and the errors are too small.
    n_centers : int, optional
        The centres of each curve; a surface has three times as many. By default each term gets as many as its
        degrees of freedom call for, up to 320.
    kinds, missing, keep, day_first
        How to read a table's columns, if that is not to be inferred; see `io.TableEncoder`.
    cache_size, n_jobs, max_time, verbose
        As for `KernelRegressor`.

    Attributes
    ----------
    terms_ : list
        The name of each term, by which `component` and the dicts below know it.
    term_df_, term_shares_ : dict
        Each term's effective degrees of freedom, and its share of the fit's variance. The shares sum to 1.
    lam_ : dict
        An array for each term, with the λ of each of its penalised parts.
    df_ : float
        The effective degrees of freedom in all, the constant's included.
    sigma_ : float
        The noise's standard deviation at a weight of 1. For "gamma" it is a share of the mean. For "poisson" it is a
        multiple of the root of the mean, and 1 unless the counts are overdispersed.
    dispersion_ : float
        Pearson's estimate of σ², whether or not the model uses it.
    deviance_explained_ : float
        The share of the constant's deviance that the terms remove. With the squared loss it is R².
    intercept_ : float
    certificate_ : Certificate
        That of the fit under the chosen smoothing parameters.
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
        """The mean of y at each row of X; and, if asked, the standard error of that mean.

        With the squared loss these are f and its error. Otherwise the mean is exp(f), and `evaluate` gives f's own.
        """
        f, errors = self.evaluate(X, True) if return_std else (self.evaluate(X), None)
        with np.errstate(over="ignore"):
            means = self.loss_.prediction(f)
        return means if errors is None else (means, errors * (means if has_log_link(self.loss_) else 1.0))

    def predict_interval(self, X: Any, level: float = 0.9, sample_weight: Any = None) -> tuple[Floats, Floats]:
        """The low and the high ends of an interval for a new observation at each row of X.

        It holds both the noise, which has the model's distribution, and the error of f.

        Parameters
        ----------
        X : data frame or array
        level : float, default 0.9
            The chance that the observation falls inside. Counts are whole, so for them it is at least this.
        sample_weight : array of shape (n,), optional
            The precisions of the new observations; 1 by default.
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


class AdditiveClassifier(ClassifierMixin, AdditiveModel):
    """An additive model of the log-odds of the second of two classes. For more, wrap it in `OneVsRestClassifier`.

    Parameters and attributes that are not listed are `AdditiveRegressor`'s.

    Parameters
    ----------
    loss : "logistic"
        The response is binomial.

    Attributes
    ----------
    classes_ : array of shape (2,)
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
        """The log-odds of the second class at each row of X; and, if asked, their standard errors."""
        return self.evaluate(X, return_std)

    def predict(self, X: Any) -> Array:
        """The likelier class of each row."""
        is_second = self.evaluate(X) > 0
        return self.classes_[is_second.astype(np.intp)]

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        return np.asarray(expit(np.outer(self.evaluate(X), [-1, 1])))

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithms of the probabilities."""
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
