"""Regressors, and the one that takes any loss."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit
from sklearn.base import MultiOutputMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer import losses
from mercer.compute.arrays import Collection, Floats
from mercer.compute.budget import Budget
from mercer.data import Data
from mercer.docstrings import documented
from mercer.estimators.base import KernelMachine
from mercer.estimators.glossary import SHARED
from mercer.estimators.prediction import BlockwiseRegressor, blockwise
from mercer.fitting import FittedModel, Formulation
from mercer.fitting.posterior import NEEDY, StandardErrors, Unavailable
from mercer.kernels.given import Precomputed
from mercer.kernels.null_spaces import NullSpace, Polynomials, TabulatedNullSpace
from mercer.losses.catalogue import has_log_link
from mercer.parameters import interval_shares
from mercer.problems import Objective


@documented(SHARED)
class Regressor(MultiOutputMixin, BlockwiseRegressor, KernelMachine):
    """An estimator with a function for each column of y."""

    task = "regression"

    @blockwise
    def predict(self, X: Collection) -> Floats:
        """Return the prediction at each row of X, to float64 accuracy.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,) or (n, outputs)
            The predictions.

        Examples
        --------
        >>> from mercer import SVR
        >>> SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1]], [1, 3]).predict([[2]]).round(3)
        array([5.])
        """
        return self._answer(X, self._prediction)

    def _prediction(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self.loss_.prediction(values) if hasattr(self, "loss_") else values


def _has_squared_loss(model: Regressor) -> bool:
    loss = getattr(model, "loss_", getattr(model, "loss", "squared"))
    return type(loss) is losses.Squared or (isinstance(loss, str) and loss == "squared")


@documented(SHARED)
class RegressorWithErrors(Regressor):
    """A regressor that, with the squared loss, also has standard errors and degrees of freedom."""

    _posterior: StandardErrors | None = None

    C_: Any
    null_space_: NullSpace
    center_weights_: Floats

    @blockwise
    def predict(self, X: Collection, return_std: bool = False) -> Any:
        """Return the prediction at each row of X, to float64 accuracy.

        Parameters
        ----------
        X
        return_std : bool, default=False
            Whether to return Wahba's Bayesian standard errors too. They are those of f, the null space's part included,
            and not of a new observation.

        Returns
        -------
        values : ndarray of shape (n,) or (n, outputs)
            The predictions. They are f, or exp(f) under the Poisson and Gamma losses.
        errors : ndarray of the same shape
            The standard errors, only with `return_std=True`.

        Raises
        ------
        ValueError
            If standard errors are asked of another loss than the squared one, a fit on centres or a precomputed kernel.

        Examples
        --------
        >>> from mercer import KernelRegressor
        >>> model = KernelRegressor().fit([[0], [1], [2], [3]], [0, 1, 1, 2])
        >>> values, errors = model.predict([[1], [9]], return_std=True)
        >>> print(errors[0] < errors[1])
        True
        """
        values = self._answer(X, self._prediction)
        if not return_std:
            return values
        with self._standard_errors() as errors:
            return values, errors.at(self._points(X)).reshape(values.shape)

    @available_if(_has_squared_loss)
    def predict_interval(self, X: Collection, level: float = 0.9) -> tuple[Floats, Floats]:
        """Return an interval for a new observation at each row of X. It needs the squared loss.

        It takes the noise to be normal, and of one size everywhere.

        Parameters
        ----------
        X
        level : float, default=0.9
            The share of new rows that fall inside.

        Returns
        -------
        low : ndarray of shape (n,) or (n, outputs)
            The lower ends.
        high : ndarray of the same shape
            The upper ends.

        Raises
        ------
        ValueError
            If the level is not between 0 and 1, or the model has no standard errors.

        Examples
        --------
        >>> from mercer import KernelRegressor
        >>> low, high = KernelRegressor().fit([[0], [1], [2], [3]], [0, 1, 1, 2]).predict_interval([[1.5]])
        >>> print(low < 1, 1 < high)
        [ True] [ True]
        """
        shares = interval_shares(level)
        values, errors = self.predict(X, return_std=True)
        spreads, spare = np.hypot(errors, self.sigma_), self.center_weights_.sum() - self.df_
        low, high = (values + spreads * stdtrit(spare, share) for share in shares)
        return low, high

    @property
    def df_(self) -> Any:
        """With the squared loss, the effective degrees of freedom: the trace of the matrix that takes y to f."""
        with self._standard_errors() as errors:
            return errors.degrees_of_freedom

    @property
    def sigma_(self) -> Any:
        """With the squared loss, the estimated standard deviation of the noise: one for each output."""
        with self._standard_errors() as errors:
            return errors.sigma.reshape(np.shape(self.function_.intercept))[()]

    def _formulation(self, data: Data, objective: Objective) -> Formulation:
        form = super()._formulation(data, objective)
        # A row that happens to be fitted exactly still counts in the standard errors.
        return replace(form, keeps="weighted") if form.is_least_squares else form

    def _state(self, fitted: FittedModel) -> dict[str, Any]:
        state, form, space = super()._state(fitted), fitted.form, fitted.form.null_space
        rows = fitted.support if form.is_least_squares and form.centers is None else fitted.support[:0]
        if len(rows) and not isinstance(space.others, Polynomials | None):
            state["null_space_"] = TabulatedNullSpace(space.has_constant, space.others, at_centers=form.functions[rows])
        return state | {"center_weights_": form.weights[rows], "_posterior": None}

    @contextlib.contextmanager
    def _standard_errors(self) -> Iterator[StandardErrors]:
        """They take a factor of the whole Gram, which is made on first use, and kept until the next fit."""
        check_is_fitted(self)
        if not _has_squared_loss(self):
            raise Unavailable(f"{NEEDY} need the squared loss, and this model has {self.loss_!r}.")
        if self.certificate_.centers is not None:
            raise Unavailable(f"{NEEDY} need an exact fit. Set n_centers=None, on a sample if need be.")
        if isinstance(self.kernel_, Precomputed):
            raise Unavailable(
                f"{NEEDY} need the kernel's values, which a precomputed model does not keep. "
                "Pass the features with a Kernel object."
            )
        with Budget.of(self._option("cache_size"), self._option("n_jobs")).without_deadline().active():
            if self._posterior is None:
                self._posterior = StandardErrors(
                    self.function_, self.null_space_, self.center_weights_, np.atleast_1d(self.C_)
                )
            yield self._posterior

    def _is_costly(self, name: str) -> bool:
        return name in ("df_", "sigma_") or super()._is_costly(name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_posterior"}


@documented(SHARED)
class KernelRegressor(RegressorWithErrors):
    """A regressor with any loss, kernel and null space.

    It minimises (1/n) Σ L(y_i, f(x_i)) + λ‖h‖², where f is h plus a function of the null space. With the squared loss
    and a spline kernel, that is a smoothing spline.

    Parameters
    ----------
    loss : str or Loss, default="squared"
        The L above. "squared" estimates the mean, "pinball" a quantile, and "expectile" an expectile. "huber" and
        "tukey" resist outliers, "poisson" and "gamma" suit counts and amounts, and "epsilon_insensitive" and
        "squared_epsilon_insensitive" keep few rows. To set a loss's own parameter, pass `losses.Pinball(0.9)`, say.
    kernel, lam, null_space, degree, gamma, coef0, n_centers, centers, random_state
    tol, cache_size, max_iter, max_time, warm_start, n_jobs, verbose

    Attributes
    ----------
    function_, certificate_, kernel_, loss_, lam_, C_, null_space_, df_, sigma_, support_, center_weights_, coef_
    intercept_, n_iter_, kept_rows_, n_features_in_, feature_names_in_

    See Also
    --------
    KernelRidge : The squared loss, with scikit-learn's parameters.
    KernelSearchCV : It chooses `lam` and `gamma`.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import KernelRegressor, kernels
    >>> X = np.linspace(0, 6, 60)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.2, 60)
    >>> spline = KernelRegressor(kernel=kernels.CubicSpline(), lam=0.01).fit(X, y)
    >>> print(round(spline.df_), round(spline.sigma_, 1))
    5 0.2
    """

    _regularize = "raise lam"

    loss: Any
    lam: float | None

    def __init__(
        self,
        loss: Any = "squared",
        kernel: Any = "rbf",
        lam: float | None = None,
        null_space: Any = "auto",
        *,
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        n_centers: int | None = None,
        centers: Any = "uniform",
        random_state: Any = 0,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def formulate(self, data: Data) -> Formulation:
        return self._formulation(data, self._risk(self.loss, self.lam, data))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = has_log_link(self.loss)
        return tags
