"""Kernel ridge regression, with scikit-learn's parameters."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import polynomial_kernel

from mercer import kernels, losses, parameters
from mercer.compute.arrays import Collection, Floats
from mercer.data import Data, Schema
from mercer.docstrings import documented
from mercer.estimators.base import given_kernel
from mercer.estimators.glossary import SHARED
from mercer.estimators.regressor import RegressorWithErrors
from mercer.fitting import Formulation
from mercer.kernels.given import BlockFunction, is_process_kernel
from mercer.problems import Risk
from mercer.registry import KERNELS


@documented(SHARED)
class KernelRidge(RegressorWithErrors):
    """Kernel ridge regression, which takes the place of scikit-learn's `KernelRidge`.

    It minimises Σ (y_i - f(x_i))² + alpha‖h‖². Without `n_centers`, K is not approximated, and is stored only where
    that is quickest.

    Parameters
    ----------
    alpha : float or array-like of shape (outputs,), default=1
        The penalty, which is nλ. Raise it for a smoother fit. With 0 the fit interpolates, which needs the whole Gram.
    kernel : str, Kernel or callable, default="linear"
        Which functions count as simple: "linear", "rbf", "poly", "laplacian", "sigmoid", "cosine", "tanimoto", "chi2",
        "additive_chi2", "precomputed", or any of `mercer.kernels`. Try "rbf" for a curve. A callable takes two single
        points and returns a number, unless it is one of scikit-learn's Gaussian-process kernels.
    gamma : float, {"scale", "auto"} or None, default=None
        The named kernel's inverse width. Raise it for a wigglier fit. None is 1/features, or 1 for "chi2".
    degree : float, default=3
        The power of the "poly" kernel, (gamma x·z + coef0)^degree. Other kernels ignore it.
    coef0
    kernel_params : dict, default=None
        Keyword arguments for a kernel that is a function.
    fit_intercept : bool, default=False
        Whether f has an unpenalised constant. Set it unless y is centred, or the fit is pulled towards 0.
    n_centers, centers, random_state
    tol : float, default=1e-4
        The largest residual of the linear system, relative to y's spread, that counts as converged. The solver goes
        500 times further if rounding allows, so this seldom needs changing.
    cache_size, max_iter, max_time, warm_start, n_jobs, verbose

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n,) or (n, outputs)
        The coefficient of each training row, or with `n_centers` of each centre.
    X_fit_ : ndarray or sparse matrix of shape (n, features)
        Those rows. Columns that the kernel ignores hold zeros, and the heaviest row stands in for one of weight 0.
    lam_ : float or ndarray of shape (outputs,)
        The penalty as λ: alpha/n.
    C_ : float or ndarray of shape (outputs,)
        The penalty as a cost: 1/(2 alpha).
    function_, certificate_, kernel_, loss_, null_space_, df_, sigma_, support_, center_weights_, coef_, intercept_
    n_iter_, kept_rows_, n_features_in_, feature_names_in_

    See Also
    --------
    KernelRegressor : Any loss and any null space, with λ in place of alpha.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import KernelRidge
    >>> X = np.linspace(0, 6, 60)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.2, 60)
    >>> model = KernelRidge(alpha=0.1, kernel="rbf").fit(X, y)
    >>> model.predict([[1.5]]).round(1)
    array([0.9])
    """

    parameter_rules = RegressorWithErrors.parameter_rules | {
        "alpha": parameters.NON_NEGATIVE_EACH,
        "gamma": parameters.GAMMA | parameters.NONE,
        "degree": parameters.NON_NEGATIVE,
        "kernel_params": parameters.instance_of(dict, "a dict") | parameters.NONE,
        "fit_intercept": parameters.BOOLEAN,
    }
    _regularize = "raise alpha"
    _for_any_null_space = "Use KernelRegressor, with lam = alpha/n."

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

    def formulate(self, data: Data) -> Formulation:
        alpha, outputs = np.squeeze(np.asarray(self.alpha, np.float64)), data.targets[0].size
        if alpha.size not in (1, outputs):
            raise ValueError(f"alpha has {alpha.size} values, but y has {outputs} outputs. Give one, or one each.")
        if self.has_centers and not alpha.all():
            raise ValueError("n_centers needs alpha above 0. Use a small one, such as 1e-8.")
        with np.errstate(divide="ignore"):
            form = self._formulation(data, Risk(losses.Squared(), 0.5 / alpha[()]))
        if form.centers is None:
            return replace(form, keeps="all")  # as in scikit-learn, even rows of no weight
        spread = data.targets[data.weights > 0].std(axis=0)
        unit = float(np.min(spread, where=spread > 0, initial=abs(data.targets).max() or 1.0))
        return replace(form, centers=replace(form.centers, unit=unit))

    @property
    def dual_coef_(self) -> Floats:
        return self.function_.coef

    @property
    def X_fit_(self) -> Collection:
        return self.function_.centers

    def _make_kernel(self) -> kernels.Kernel:
        return pairwise_kernel(self)

    def _schema(self, kernel: kernels.Kernel) -> Schema:
        return replace(super()._schema(kernel), keeps_column=True)

    def _null_space_choice(self) -> Any:
        return "constant" if self.fit_intercept else None


def pairwise_kernel(model: Any) -> kernels.Kernel:
    """The kernel that a model's parameters name, as scikit-learn's `pairwise_kernels` would take them."""
    kernel, keywords, degree, gamma = model.kernel, model.kernel_params, model.degree, model.gamma
    is_function = callable(kernel) and not isinstance(kernel, kernels.Kernel | type)
    if keywords and not is_function:
        raise ValueError("kernel_params would be ignored, because kernel is not a function. Set gamma, for example.")
    if is_function and not is_process_kernel(kernel):
        return kernels.BlackBox(partial(kernel, **keywords) if keywords else kernel)
    if keywords:
        raise ValueError("A Gaussian-process kernel takes no kernel_params. Give them to its constructor.")
    if not isinstance(kernel, str):
        return given_kernel(kernel, vars(model), {"gamma": None, "degree": 3, "coef0": 1})
    if kernel in ("poly", "polynomial") and degree != int(degree):
        return BlockFunction(partial(polynomial_kernel, degree=degree, gamma=gamma, coef0=model.coef0))
    gamma = gamma if gamma is not None else 1.0 if kernel == "chi2" else "auto"
    return KERNELS.make(kernel, {"gamma": gamma, "degree": int(degree), "coef0": model.coef0})
