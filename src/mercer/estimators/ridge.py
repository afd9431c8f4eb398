"""Kernel ridge regression, with scikit-learn's parameters."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.metrics.pairwise import polynomial_kernel

from mercer import kernels, losses, parameters
from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.data.collections import as_matrix, count, take
from mercer.estimators.base import Output, Task, Training
from mercer.estimators.inputs import check_targets
from mercer.estimators.regressor import RegularizedRegressor
from mercer.gram import Gram
from mercer.kernels.given import BlockFunction, is_process_kernel
from mercer.problems import Certificate
from mercer.problems.certificate import Tolerance
from mercer.problems.regularized import Problem
from mercer.problems.svm import scaled
from mercer.registry import KERNELS
from mercer.solvers import Settings, solve


def _are_penalties(alpha: Any) -> bool:
    values = np.asarray(alpha)
    return values.ndim <= 1 and values.dtype.kind in "iuf" and bool((np.isfinite(values) & (values >= 0)).all())


class KernelRidge(MultiOutputMixin, RegularizedRegressor):
    """Minimise Σ (y_i - f(x_i))² + alpha‖h‖².

    It takes the place of scikit-learn's `KernelRidge`. Without `n_centers`, K is not approximated, and is stored
    only where that is quickest.
    Parameters and attributes that are not listed are `KernelRegressor`'s.

    Parameters
    ----------
    alpha : float or array of shape (outputs,), default 1
        It is nλ. With 0 the fit interpolates, which needs the whole Gram.
    kernel : str, Kernel or function, default "linear"
        The names are `SVC`'s. A function takes two single points and returns a number, unless it is one of
        scikit-learn's Gaussian-process kernels.
    gamma, degree, coef0
        The named kernel's constants. By default gamma is 1/features, or 1 for "chi2".
    kernel_params : dict, optional
        Keyword arguments for a kernel that is a function.
    fit_intercept : bool, default False
        Whether f has an unpenalised constant.
    tol : float, default 1e-4
        The largest residual of the linear system, relative to y's spread, that counts as converged.
        The solver goes 500 times further, if rounding allows.

    Attributes
    ----------
    dual_coef_ : array of shape (n,) or (n, outputs)
    X_fit_ : the training points
        Columns that the kernel ignores hold zeros, and a row of weight 0 is replaced by a copy of the heaviest row.
    """

    _rules = RegularizedRegressor._rules | {
        "alpha": parameters.Rule(_are_penalties, "a finite number, 0 or more, or one for each output"),
        "gamma": parameters.GAMMA | parameters.NONE,
        "degree": parameters.NON_NEGATIVE,
        "kernel_params": parameters.instance_of(dict, "a dict") | parameters.NONE,
        "fit_intercept": parameters.BOOLEAN,
    }
    _kernel_defaults = {"gamma": None, "degree": 3, "coef0": 1}

    alpha: Any
    gamma: float | str | None
    degree: float
    coef0: float
    kernel_params: dict[str, Any] | None
    fit_intercept: bool

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
        n_centers: int | None = None,
        centers: Any = "uniform",
        random_state: Any = 0,
        tol: float = 1e-4,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    @property
    def dual_coef_(self) -> Floats:
        return self.function_.coef

    @property
    def X_fit_(self) -> Collection:
        return self.function_.centers

    def _make_kernel(self) -> kernels.Kernel:
        is_function = callable(self.kernel) and not isinstance(self.kernel, kernels.Kernel | type)
        if self.kernel_params and not is_function:
            raise ValueError(
                "kernel_params would be ignored, because kernel is not a function. Set gamma, for example."
            )
        if is_function and not is_process_kernel(self.kernel):
            return kernels.BlackBox(partial(self.kernel, **self.kernel_params) if self.kernel_params else self.kernel)
        if self.kernel_params:
            raise ValueError("A Gaussian-process kernel takes no kernel_params. Give them to its constructor.")
        if not isinstance(self.kernel, str):
            return super()._make_kernel()
        if self.kernel in ("poly", "polynomial") and self.degree != int(self.degree):
            return BlockFunction(partial(polynomial_kernel, degree=self.degree, gamma=self.gamma, coef0=self.coef0))
        gamma = self.gamma if self.gamma is not None else 1.0 if self.kernel == "chi2" else "auto"
        return KERNELS.make(self.kernel, {"gamma": gamma, "degree": int(self.degree), "coef0": self.coef0})

    def _unit(self, training: Training) -> float:
        spread = training.targets[training.weights > 0].std(axis=0)
        return float(np.min(spread, where=spread > 0, initial=abs(training.targets).max() or 1.0))

    def _make_loss(self) -> losses.Loss:
        return losses.Squared()

    def _null_space_choice(self) -> Any:
        return "constant" if self.fit_intercept else None

    def _check_kernel(self) -> None:
        if self.kernel_.null_space_degree > self.fit_intercept - 1:
            raise ValueError(
                f"{self.kernel_!r} needs a null space of polynomials, which this KernelRidge does not have. "
                "Use KernelRegressor, with lam = alpha/n."
            )

    def _price_for(self, n: float) -> Any:
        with np.errstate(divide="ignore"):
            return 0.5 / np.squeeze(np.asarray(self.alpha, np.float64))[()]

    def _encode(self, y: Any, weights: Floats) -> tuple[Array, Floats]:
        y = check_targets(self, y, len(weights), numeric=True, several=True)
        outputs = y.size // len(y)
        if np.size(self.alpha) not in (1, outputs):
            raise ValueError(
                f"alpha has {np.size(self.alpha)} values, but y has {outputs} outputs. Give one, or one each."
            )
        if np.min(self.alpha) == 0 and 40 * len(y) ** 2 > max(self._budget(), 4e7):
            raise ValueError("alpha=0 needs the whole Gram, which is more than cache_size allows. Raise either one.")
        return y, weights

    def _problem(self, gram: Gram, task: Task, price: float | None = None) -> Problem:
        assert task.functions is not None
        prices = scaled(self._price if price is None else price, task.weights)
        return Problem(gram, task.rows, self.loss_, task.targets, prices, task.functions, task.weights)

    def _solve(self, gram: Gram, training: Training, number: int, settings: Settings) -> Output:
        """Outputs with the same alpha share one matrix."""
        task = self._task(training, number)
        assert task.functions is not None
        start = self._warm_start(training, None, task, number)
        features = self._features(training, task) if np.isinf(self._price).any() else None
        if not np.ndim(self._price):
            return self._output(task, solve(replace(self._problem(gram, task), features=features), start, settings))
        parts, steps, sensitivity = dict[int, Certificate](), 0, np.zeros(np.size(self._price))
        coef, levels = np.zeros(task.targets.shape), np.zeros((task.functions.shape[1], task.targets.shape[1]))
        for price in np.unique(self._price):
            own = np.flatnonzero(self._price == price)
            problem = self._problem(gram, task._replace(targets=task.targets[:, own]), price)
            solution = solve(replace(problem, features=features), None if start is None else start[:, own], settings)
            coef[:, own], levels[:, own], steps = solution.coef, solution.levels, steps + solution.steps
            parts |= zip(own, solution.certificate.parts or [solution.certificate] * len(own), strict=True)
            sensitivity[own] = solution.tolerance.sensitivity
        certificate = Certificate.worst_of([parts[key] for key in sorted(parts)])
        return Output(task.rows, coef, levels, certificate, steps, Tolerance(settings.tol, sensitivity))

    def _features(self, training: Training, task: Task) -> Floats | None:
        """Functions that span the kernel's on the task's rows, if there are fewer of them than rows."""
        kernel, X = self.kernel_, take(training.X, task.rows)
        if isinstance(kernel, kernels.FeatureMap):
            X = as_matrix(kernel.features(X))
        elif isinstance(kernel, kernels.Polynomial) and kernel.definite:
            if math.comb(X.shape[1] + kernel.degree - (not kernel.coef0), kernel.degree) > len(task.rows):
                return None
            X = kernel.feature_map(X)
        elif not kernel.linear_scale:
            return None
        return None if X.shape[1] > len(task.rows) else X.toarray() if sparse.issparse(X) else X

    def _order_support(self, training: Training, support: Indices) -> Indices:
        return np.arange(count(training.X))  # as in scikit-learn, even rows of no weight

    def _advice(self, status: str) -> str:
        return super()._advice(status).replace("raise lam", "raise alpha")
