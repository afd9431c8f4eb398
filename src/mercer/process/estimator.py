"""`GaussianProcessRegressor`, with scikit-learn's parameters and attributes."""

import contextlib
import copy
import math
import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.gaussian_process import kernels as theirs
from sklearn.utils import check_random_state

from mercer import parameters
from mercer.compute.arrays import Collection, Floats
from mercer.compute.budget import Budget, Deadline, OutOfTime
from mercer.data import Data, Schema
from mercer.data.collections import count, dense
from mercer.data.rows import check_points, read_points
from mercer.docstrings import documented, glossary
from mercer.estimators.base import adopted
from mercer.estimators.glossary import SHARED
from mercer.kernels import Expansion, Kernel
from mercer.learning.minimum import Minimum
from mercer.process.conditioning import ByFactor, ByNeighbours, Conditioned, fits_a_factor, solve_iteratively
from mercer.process.likelihood import (
    Likelihood,
    Observations,
    bytes_per_pair,
    most_rows,
    negative_log_density,
)
from mercer.process.maximum import maximise
from mercer.process.priors import MercerPrior, Prior, ScikitPrior
from mercer.sklearn_private import warn_of_bounds

CACHES = ("function_", "_prior", "_conditioned")  # attributes that are made again when they are needed

_ALPHA = 1e-10
_MOST_MEMORY = 3e9  # bytes, unless cache_size is set. It holds the factor of 19,000 rows, which takes half a minute
_LEARNING_SHARE = 0.7  # of max_time
_HASTY_ROWS = 1000  # whose mean stands in for that of all, if it can be had within a deadline's grace
_FIRST_NOISE = 0.1  # of y's variance
_ADVICE = {
    "max_time": "The fit ran out of time (max_time={} s), and is the best model so far. Allow more.",
    "stalled": "The fit stalled, as float64's rounding error here is too large. Scale X, or raise alpha.",
}

_SHARED = SHARED | glossary("""
X : array-like, sparse matrix or data frame of shape (n, features)
    The rows. For a kernel on objects, it is any sequence of n points.
""")


@documented(_SHARED)
class GaussianProcessRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Gaussian process regression, which takes the place of scikit-learn's `GaussianProcessRegressor`.

    The model is y = f(x) + noise, where f is a Gaussian process of mean 0. With A the kernel's matrix plus the noise's
    variance on its diagonal, the kernel is learned by maximising the log marginal likelihood
    -½ yᵀA⁻¹y - ½ log det A - ½ n log 2π. The posterior at x then has the mean k(x)ᵀA⁻¹y and the variance
    K(x, x) - k(x)ᵀA⁻¹k(x), where k(x) holds the kernel's values against the training rows. Before `fit`, it predicts
    from the prior.

    Parameters
    ----------
    kernel : sklearn.gaussian_process.kernels.Kernel, mercer.kernels.Kernel or None, default=None
        The covariance of f, from which learning starts. None is `ConstantKernel() * RBF()`, which has no noise: for
        noisy data, add a `WhiteKernel`. The `learnable` parameters of one of Mercer's are learned; write it as
        `1.0 * kernel` to learn its scale too. Beside it the noise is learned, unless `alpha` is set.
    alpha : float or array-like of shape (n,), default=1e-10
        The known variance of each row's noise, in the units of y after any normalising. Set it if the measurements'
        errors are known, or raise it if the covariance is not positive definite.
    optimizer : "fmin_l_bfgs_b", callable or None, default="fmin_l_bfgs_b"
        What maximises the likelihood. None keeps the kernel as it is. A callable is called as
        `optimizer(objective, theta, bounds=bounds)`, and returns the best θ and the objective there. `objective(theta)`
        gives the negative log likelihood and its gradient, or with `eval_gradient=False` only the first.
    n_restarts_optimizer : int, default=0
        The number of further starts, drawn uniformly within the bounds of θ, which must be finite. Raise it if the
        likelihood may have several maxima, as a periodic kernel's does.
    normalize_y : bool, default=False
        Whether to fit y less its mean, over its standard deviation. Answers are in y's own units. Set it unless y is
        near 0 and of a size near 1.
    copy_X_train : bool, default=True
        If False, the model saves memory by holding the caller's X, which must then not change.
    n_targets : int or None, default=None
        The number of outputs, which `fit` then checks. Set it to predict or draw several from the prior.
    random_state : int, RandomState or None, default=None
        It seeds the further starts. Give a number to make them repeat.
    cache_size : float or None, default=None
        The most memory for kernel values and their factors, in MB. None is 3 GB, or a quarter of the machine's if that
        is less. It decides what is `approximate_`: 3 GB holds the Cholesky factor of 19,000 rows. Raise it to keep more
        rows exact.
    max_time : float or None, default=None
        Seconds after which the fit stops, warns, and keeps the best model so far. Learning gets 70% of them. None means
        no limit.
    n_jobs, verbose

    Attributes
    ----------
    kernel_ : sklearn.gaussian_process.kernels.Kernel or mercer.kernels.Kernel
        A copy of the kernel, with its learned parameters.
    theta_ : ndarray of shape (parameters,)
        Those parameters, as `log_marginal_likelihood` takes them. A positive one is its logarithm, or under an upper
        bound of Mercer's its logit. Any noise that was learned beside one of Mercer's kernels comes last.
    noise_ : float
        The variance of a `WhiteKernel` in the sum, or that which was learned beside one of Mercer's kernels; or else 0.
    X_train_ : ndarray of shape (n, features), or a sequence of points
        The training rows.
    y_train_ : ndarray of shape (n,) or (n, outputs)
        The training targets, normalised if that was asked for.
    alpha_ : ndarray of shape (n,) or (n, outputs)
        The coefficients A⁻¹y of the posterior mean.
    function_ : mercer.kernels.Expansion
        That mean, in the units of `y_train_`.
    L_ : ndarray of shape (n, n)
        The lower Cholesky factor of A. It exists only if it fits in `cache_size`.
    log_marginal_likelihood_value_ : float
        The log marginal likelihood at `theta_`. It is computed when it is read.
    approximate_ : tuple of str
        Any of "theta", if that was learned on samples of the rows; and "variances" and "likelihood", if the Cholesky
        factor does not fit. The mean is exact for `kernel_` in any case.
    status_ : {"complete", "max_time", "stalled"}
        Whether the fit finished, or else what stopped it.
    n_features_in_, feature_names_in_

    See Also
    --------
    KernelRegressor : It takes any loss and any null space, and leaves the kernel as it is.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.gaussian_process.kernels import RBF, WhiteKernel
    >>> from mercer import GaussianProcessRegressor
    >>> X = np.linspace(0, 10, 80)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.2, 80)
    >>> model = GaussianProcessRegressor(1.0 * RBF() + WhiteKernel()).fit(X, y)
    >>> round(model.noise_**0.5, 1)
    0.2
    >>> model.predict([[5], [20]], return_std=True)[1].round(1)  # it is less sure away from the data
    array([0.2, 0.7])
    """

    parameter_rules = {
        "kernel": parameters.instance_of(Kernel | theirs.Kernel, "one of scikit-learn's kernels or of Mercer's")
        | parameters.NONE,
        "alpha": parameters.NON_NEGATIVE_EACH,
        "optimizer": parameters.one_of("fmin_l_bfgs_b", None) | parameters.CALLABLE,
        "n_restarts_optimizer": parameters.WHOLE,
        "normalize_y": parameters.BOOLEAN,
        "copy_X_train": parameters.BOOLEAN,
        "n_targets": parameters.COUNT | parameters.NONE,
        "random_state": parameters.SEED,
        "cache_size": parameters.POSITIVE | parameters.NONE,
        **parameters.RUNNING,
    }

    kernel_: Any
    noise_: float
    X_train_: Collection
    y_train_: Floats
    alpha_: Floats
    approximate_: tuple[str, ...]
    _known_variances: Floats
    _y_train_mean: Floats
    _y_train_std: Floats

    def __init__(
        self,
        kernel: Any = None,
        *,
        alpha: Any = _ALPHA,
        optimizer: Any = "fmin_l_bfgs_b",
        n_restarts_optimizer: int = 0,
        normalize_y: bool = False,
        copy_X_train: bool = True,
        n_targets: int | None = None,
        random_state: Any = None,
        cache_size: float | None = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.kernel, self.alpha, self.optimizer = kernel, alpha, optimizer
        self.n_restarts_optimizer, self.normalize_y = n_restarts_optimizer, normalize_y
        self.copy_X_train, self.n_targets, self.random_state = copy_X_train, n_targets, random_state
        self.cache_size, self.n_jobs, self.max_time, self.verbose = cache_size, n_jobs, max_time, verbose

    def fit(self, X: Collection, y: Any) -> Self:
        """Learn the kernel, and condition on the data. If this fails or is interrupted, the estimator is as it was.

        Parameters
        ----------
        X
        y : array-like of shape (n,) or (n, outputs)
            The targets. Several outputs are independent, and share one kernel.

        Returns
        -------
        Self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a parameter or the data is not valid, or the kernel needs a null space.
        numpy.linalg.LinAlgError
            If the observations' covariance is not positive definite. Raise `alpha`.

        Warns
        -----
        ConvergenceWarning
            If the fit runs out of time or stalls, or a parameter of a scikit-learn kernel ends at its bound.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import GaussianProcessRegressor, kernels
        >>> random = np.random.default_rng(0)
        >>> X = random.normal(size=(80, 3))
        >>> y = np.sin(2 * X[:, 0]) + random.normal(0, 0.1, 80)
        >>> model = GaussianProcessRegressor(1.0 * kernels.Weighted(kernels.Gaussian(0.5))).fit(X, y)
        >>> weights = model.kernel_.kernel.weights
        >>> weights > weights.max() / 4  # only the first column matters
        array([ True, False, False])
        """
        parameters.check_parameters(self, self.parameter_rules)
        budget = self._budget(self.max_time, self.verbose)
        with contextlib.closing(budget.progress), budget.active():
            with budget.without_deadline().active():
                data = Data.of(X, y, None, self._schema(self.kernel))
                rows, state = self._observations(data)
                prior = self._first_prior(rows.X, data.names, self._first_noise(rows))
            is_learned, stop = self.optimizer is not None and len(prior.theta) > 0, None
            if is_learned:
                with budget.share(_LEARNING_SHARE).active():
                    found = self._learned(prior, rows)
                prior, stop = prior.at(found.x), found.stop
            coef, factor, late = _mean(prior, rows)
            approximate = ("theta",) * (is_learned and len(rows) > most_rows(prior))
            approximate += () if fits_a_factor(len(rows)) else ("variances", "likelihood")
        state |= {"kernel_": prior.kernel, "noise_": prior.noise, "alpha_": coef.reshape(data.targets.shape)}
        state |= {"approximate_": approximate, "status_": late or stop or "complete"}
        self.__dict__ = adopted(self, data.features | state | ({"_conditioned": factor} if factor else {}), CACHES)
        self.function_  # noqa: B018  (made now, so that a prediction changes nothing)
        if late or stop:
            warnings.warn(_ADVICE[self.status_].format(self.max_time), ConvergenceWarning, stacklevel=2)
        elif is_learned and isinstance(prior, ScikitPrior):
            warn_of_bounds(prior.kernel)
        return self

    def predict(self, X: Collection, return_std: bool = False, return_cov: bool = False) -> Any:
        """Return the posterior mean at each row of X, or before a fit the prior's.

        Parameters
        ----------
        X
        return_std : bool, default=False
            Whether to give the standard deviations too. They hold `noise_`, but not `alpha`.
        return_cov : bool, default=False
            Whether to give the whole covariance matrix instead, which holds the same. Use it for a sum or a difference
            of predictions.

        Returns
        -------
        means : ndarray of shape (n,) or (n, outputs)
            The predictions. A y of one column gives a vector.
        deviations : ndarray of shape (n,) or (n, outputs)
            The standard deviations, only with `return_std`.
        covariance : ndarray of shape (n, n) or (n, n, outputs)
            The covariance matrix, only with `return_cov`.

        Raises
        ------
        RuntimeError
            If both `return_std` and `return_cov` are set.
        ValueError
            If the covariance matrix does not fit in `cache_size`.

        Examples
        --------
        >>> from mercer import GaussianProcessRegressor
        >>> model = GaussianProcessRegressor(optimizer=None).fit([[0]], [2])
        >>> means, deviations = model.predict([[0], [1], [9]], return_std=True)
        >>> means.round(2), deviations.round(2)  # far away, it is the prior again
        (array([2.  , 1.21, 0.  ]), array([0. , 0.8, 1. ]))
        """
        if return_std and return_cov:
            raise RuntimeError("At most one of return_std or return_cov can be requested.")
        with self._budget().without_deadline().active() as budget:
            X, means, units = self._means(X)
            answers = [means]
            if return_cov:
                values = count(X) * (3 * count(X) * len(units) + len(getattr(self, "y_train_", ())))
                budget.require(8 * values, f"The covariance of {count(X):,} points", ", or use return_std", spare=2e8)
                answers.append(self._process(X).covariance(X)[..., None] * units**2)
            elif return_std:
                answers.append(np.sqrt(self._process(X).variances(X))[..., None] * units)
        answers = [each[..., 0] if len(units) == 1 else each for each in answers]
        return tuple(answers) if len(answers) > 1 else answers[0]

    def predict_interval(self, X: Collection, level: float = 0.9) -> tuple[Floats, Floats]:
        """Return a normal interval for a new observation at each row of X.

        It holds the doubt about f, and a noise whose variance is `noise_` plus the mean of `alpha`.

        Parameters
        ----------
        X
        level : float, default=0.9
            The chance, under the model, that the observation falls inside.

        Returns
        -------
        low : ndarray of shape (n,) or (n, outputs)
            The low ends.
        high : ndarray of shape (n,) or (n, outputs)
            The high ends, which are as far above the mean.

        Raises
        ------
        ValueError
            If `level` is not between 0 and 1.

        Examples
        --------
        >>> from mercer import GaussianProcessRegressor
        >>> model = GaussianProcessRegressor(alpha=0.25, optimizer=None).fit([[0]], [2])
        >>> low, high = model.predict_interval([[0], [9]], level=0.95)
        >>> low.round(1), high.round(1)
        (array([ 0.3, -2.2]), array([2.9, 2.2]))
        """
        shares, (means, deviations) = parameters.interval_shares(level), self.predict(X, return_std=True)
        known = np.mean(getattr(self, "_known_variances", self.alpha)) * getattr(self, "_y_train_std", 1.0) ** 2
        low, high = (means + ndtri(share) * np.sqrt(deviations**2 + known) for share in shares)
        return low, high

    def sample_y(self, X: Collection, n_samples: int = 1, random_state: Any = 0) -> Floats:
        """Draw from the posterior at the rows of X, or before a fit from the prior. The draws hold `noise_`.

        Parameters
        ----------
        X
        n_samples : int, default=1
            The number of draws.
        random_state : int, RandomState or None, default=0
            It seeds the draws. Change it for new ones.

        Returns
        -------
        ndarray of shape (n, n_samples) or (n, outputs, n_samples)
            The draws, along the last axis.

        Examples
        --------
        >>> from mercer import GaussianProcessRegressor
        >>> draws = GaussianProcessRegressor(optimizer=None).fit([[0]], [2]).sample_y([[0], [1], [2]], 4)
        >>> draws.shape, draws[0].round(2)  # every one passes through the observation
        ((3, 4), array([2., 2., 2., 2.]))
        """
        random, (means, covariances) = check_random_state(random_state), self.predict(X, return_cov=True)
        if means.ndim == 1:
            return np.asarray(random.multivariate_normal(means, covariances, n_samples).T)
        each = zip(means.T, covariances.T, strict=True)
        return np.stack([random.multivariate_normal(*moments, n_samples).T for moments in each], axis=1)

    def log_marginal_likelihood(self, theta: Any = None, eval_gradient: bool = False, clone_kernel: bool = True) -> Any:
        """Return the log density of `y_train_`, which is -½ yᵀA⁻¹y - ½ log det A - ½ n log 2π, summed over the outputs.

        Parameters
        ----------
        theta : array-like of shape (parameters,), default=None
            The kernel's parameters, on the scale of `theta_`. By default they are the learned ones.
        eval_gradient : bool, default=False
            Whether to give the gradient in θ too, for which `theta` must be given.
        clone_kernel : bool, default=True
            If False, `kernel_` is left at θ, and the model predicts with it. That is for compatibility, and is slower.

        Returns
        -------
        value : float
            The log marginal likelihood. It is -inf if A is not positive definite at θ.
        gradient : ndarray of shape (parameters,)
            Its gradient, only with `eval_gradient`.

        Raises
        ------
        ValueError
            If `theta` has the wrong shape; or if the gradient is asked for without it, or does not fit in `cache_size`.

        Examples
        --------
        >>> from mercer import GaussianProcessRegressor
        >>> model = GaussianProcessRegressor().fit([[0], [1], [2], [3]], [0, 0.8, 0.9, 0.1])
        >>> value, gradient = model.log_marginal_likelihood(model.theta_, eval_gradient=True)
        >>> print(abs(gradient).max() < 0.01, value > model.log_marginal_likelihood(model.theta_ + 0.5))
        True True
        """
        if theta is None:
            if eval_gradient:
                raise ValueError("Gradient can only be evaluated for theta!=None. Pass theta_.")
            return self.log_marginal_likelihood_value_
        if (theta := np.asarray(theta, np.float64)).shape != self.theta_.shape:
            raise ValueError(f"theta has shape {theta.shape}, but this kernel's has {self.theta_.shape}.")
        prior, rows = self._prior.at(theta), self._rows
        with self._budget().without_deadline().active() as budget:
            if not clone_kernel:
                self._move_to(prior)
            if eval_gradient:
                if len(rows) > most_rows(prior):
                    budget.require(bytes_per_pair(prior) * len(rows) ** 2, f"The gradient on {len(rows):,} rows")
                value, gradient = Likelihood(prior, [rows])(theta)
                return -value, -gradient
            try:
                coef, factor, _ = _mean(prior, rows)
            except np.linalg.LinAlgError:
                return -math.inf
            return -negative_log_density(rows.y, coef, (factor or ByNeighbours(prior, rows)).log_determinant)

    @property
    def log_marginal_likelihood_value_(self) -> float:
        """The log marginal likelihood at `theta_`."""
        with self._budget().without_deadline().active():
            log_determinant = self._conditioned.log_determinant
        return -negative_log_density(self._rows.y, self.alpha_, log_determinant)

    @property
    def theta_(self) -> Floats:
        """The learned parameters, as `log_marginal_likelihood` takes them."""
        return self._prior.theta

    @property
    def L_(self) -> Floats:
        """The lower Cholesky factor of the observations' covariance, if it fits in `cache_size`."""
        if "variances" in self.approximate_:
            raise AttributeError("L_ exists only if it fits in cache_size, and this model has too many rows.")
        with self._budget().without_deadline().active():
            return np.tril(self._conditioned.lower)  # type: ignore[attr-defined]

    def posterior_mean(self) -> Expansion:
        """Return the function that `predict` gives: `function_`, in the units of y.

        Returns
        -------
        mercer.kernels.Expansion
            The posterior mean. It differs from `function_` only under `normalize_y`.

        Examples
        --------
        >>> from mercer import GaussianProcessRegressor
        >>> model = GaussianProcessRegressor(optimizer=None, normalize_y=True).fit([[0], [2]], [100, 120])
        >>> model.posterior_mean()([[2]]).round(), model.function_([[2]]).round()
        (array([120.]), array([1.]))
        """
        f = self.function_
        scale, shift = (np.resize(each, np.shape(f.intercept)) for each in (self._y_train_std, self._y_train_mean))
        return Expansion(f.kernel, f.centers, f.coef * scale, shift)

    @cached_property
    def function_(self) -> Expansion:
        """The posterior mean, in the units of `y_train_`."""
        return Expansion(self._prior.signal, self.X_train_, self.alpha_)

    def _move_to(self, prior: Prior) -> None:
        """Condition on the same rows under another prior, unless their covariance is then not positive definite."""
        with contextlib.suppress(np.linalg.LinAlgError):
            coef = _mean(prior, self._rows)[0].reshape(self.alpha_.shape)
            kept = {name: value for name, value in vars(self).items() if name not in CACHES}
            self.__dict__ = kept | {"kernel_": prior.kernel, "noise_": prior.noise, "alpha_": coef}

    # What a fit leaves is enough to make these again, so they are not saved.

    @cached_property
    def _prior(self) -> Prior:
        if not hasattr(self, "kernel_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return MercerPrior(self.kernel_, self.noise_) if isinstance(self.kernel_, Kernel) else ScikitPrior(self.kernel_)

    @cached_property
    def _conditioned(self) -> Conditioned:
        prior = self._prior
        return (ByNeighbours if "variances" in self.approximate_ else ByFactor)(prior, self._rows)

    @property
    def _rows(self) -> Observations:
        return Observations(self.X_train_, self.y_train_.reshape(len(self.y_train_), -1), self._known_variances)

    def _budget(self, max_time: float | None = None, verbose: bool = False) -> Budget:
        budget = Budget.of(self.cache_size, self.n_jobs, max_time, verbose)
        return budget if self.cache_size else replace(budget, memory=min(budget.memory, _MOST_MEMORY))

    def _schema(self, kernel: Any) -> Schema:
        numeric = kernel.numeric if isinstance(kernel, Kernel) else kernel is None or kernel.requires_vector_input
        return Schema(type(self).__name__, bool(numeric), "regression", keeps_column=True)

    def _observations(self, data: Data) -> tuple[Observations, dict[str, Any]]:
        """The rows as the process sees them, and the fitted attributes that hold them."""
        X, y, alpha = _as_taken(data.X, self.kernel), data.targets, np.ravel(self.alpha).astype(np.float64)
        if self.n_targets not in (None, y[0].size):
            raise ValueError(
                f"The number of targets seen in `y` is different from the parameter `n_targets`. Got {y[0].size} != "
                f"{self.n_targets}."
            )
        if len(alpha) not in (1, len(y)):
            raise ValueError(
                f"alpha must be a scalar or an array with same number of entries as y. ({len(alpha)} != {len(y)})"
            )
        mean, unit = np.zeros(y[0].size), np.ones(y[0].size)
        if self.normalize_y:
            mean, spread = np.atleast_1d(y.mean(axis=0), y.std(axis=0))
            unit = np.where(spread > 1e-15 * abs(mean), spread, 1.0)
        X, y, alpha = copy.deepcopy(X) if self.copy_X_train else X, (y - mean) / unit, np.resize(alpha, len(y))
        state = {"X_train_": X, "y_train_": y, "_y_train_mean": mean, "_y_train_std": unit, "_known_variances": alpha}
        return Observations(X, y.reshape(len(y), -1), alpha), state

    def _first_prior(self, X: Collection, names: Any = None, noise: float = 0.0) -> Prior:
        if not isinstance(self.kernel, Kernel):
            return ScikitPrior(theirs.ConstantKernel() * theirs.RBF() if self.kernel is None else clone(self.kernel))
        kernel = self.kernel.resolve(X, None, names)
        kernel.check_domain(X)
        if kernel.null_space_degree >= 0:
            raise ValueError(f"{kernel!r} needs a null space, so it is no covariance. Use Matern, or KernelRegressor.")
        return MercerPrior(kernel, noise)

    def _first_noise(self, rows: Observations) -> float:
        """That which is to be learned beside one of Mercer's kernels; or 0."""
        is_learned = self.optimizer is not None and np.array_equal(self.alpha, _ALPHA)
        return _FIRST_NOISE * float(rows.y.var(axis=0).mean() or 1.0) * is_learned

    def _learned(self, prior: Prior, rows: Observations) -> Minimum:
        random, bounds = check_random_state(self.random_state), prior.bounds
        if self.n_restarts_optimizer and not np.isfinite(bounds).all():
            raise ValueError(
                "Multiple optimizer restarts (n_restarts_optimizer>0) requires that all bounds are finite."
            )
        starts = [prior.start, *(random.uniform(*bounds.T) for _ in range(self.n_restarts_optimizer))]
        optimizer, found = self.optimizer if callable(self.optimizer) else None, list[Minimum]()
        Budget.current().progress.problems = len(starts)
        for start in starts:
            found.append(maximise(prior, rows, start, optimizer))
            if found[-1].stop == "max_time":  # its value may be that of a sample
                return min(found[:-1] or found, key=lambda each: each.value)._replace(stop="max_time")
            Budget.current().progress.finish(1, "marginal likelihood")
        return min(found, key=lambda each: each.value)

    def _means(self, X: Collection) -> tuple[Collection, Floats, Floats]:
        """X, checked; its means, with a column for each output; and each output's unit."""
        if not hasattr(self, "kernel_"):
            parameters.check_parameters(self, self.parameter_rules)
            X, outputs = _as_taken(read_points(X, self._schema(self.kernel))[0], self.kernel), self.n_targets or 1
            return X, np.zeros((count(X), outputs)), np.ones(outputs)
        X = _as_taken(check_points(self, X, self._schema(self.kernel_).numeric, reset=False), self.kernel_)
        return X, self._y_train_mean + self._y_train_std * self.function_(X).reshape(count(X), -1), self._y_train_std

    def _process(self, X: Collection) -> Conditioned | Prior:
        """What knows the covariance at X: the posterior or, before a fit, the prior."""
        return self._conditioned if hasattr(self, "kernel_") else self._first_prior(X)

    def __dir__(self) -> list[str]:
        """scikit-learn reads every attribute to list it, and these two may start long work."""
        names = (name for name in object.__dir__(self) if name not in (*CACHES, "L_", "log_marginal_likelihood_value_"))
        return [name for name in names if hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in CACHES}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.sparse = False, True
        return tags


def _as_taken(X: Collection, kernel: Any) -> Collection:
    """scikit-learn's kernels take dense arrays."""
    return X if isinstance(kernel, Kernel) else dense(X)


def _mean(prior: Prior, rows: Observations) -> tuple[Floats, ByFactor | None, str | None]:
    """The coefficients of the posterior mean, any factor that gave them, and what stopped them short, if anything."""
    if not fits_a_factor(len(rows)):
        fitted = solve_iteratively(prior, rows)
        return fitted.function.coef, None, None if fitted.certificate.converged else fitted.certificate.status
    try:
        factor = ByFactor(prior, rows)
        return factor.solve(rows.y), factor, None
    except OutOfTime:
        coef, some = np.zeros(rows.y.shape), np.arange(0, len(rows), 1 + len(rows) // _HASTY_ROWS)
        with replace(Budget.current(), deadline=Deadline(0.0)).active(), contextlib.suppress(OutOfTime):
            coef[some] = ByFactor(prior, rows.take(some)).solve(rows.y[some])
        return coef, None, "max_time"
