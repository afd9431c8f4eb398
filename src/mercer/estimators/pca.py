"""Kernel principal components, with scikit-learn's parameters and attributes."""

import contextlib
import copy
import math
import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import check_is_fitted

from mercer import parameters
from mercer.compute.arrays import Collection, Floats
from mercer.compute.budget import Budget, OutOfTime
from mercer.data import Schema
from mercer.data.collections import as_matrix, count
from mercer.data.rows import check_points, read_points
from mercer.docstrings import documented
from mercer.estimators.base import adopted
from mercer.estimators.glossary import SHARED
from mercer.estimators.ridge import KernelRidge, pairwise_kernel
from mercer.kernels import Expansion, Kernel
from mercer.kernels.given import Precomputed
from mercer.solvers.lanczos import Eigenpairs, leading_eigenpairs

_TOL = 1e-6  # of the largest eigenvalue, in a residual. An eigenvalue's own error is about its square
_FEW_ROWS, _FEW_ROWS_TOL = 3000, 1e-12  # up to here a product takes milliseconds
_ZERO = {4: 2e-7, 8: 1e-12}  # of the same, by the bytes of X's floats: scikit-learn counts smaller eigenvalues as 0
_NEGATIVE = {4: 5e-3, 8: 1e-5}  # and lower ones than minus this as a fault of the kernel
_ADVICE = {
    "max_time": "The fit ran out of time (max_time={0.max_time} s). Allow more.",
    "max_iter": "The fit ended at max_iter={0.max_iter}. Raise it.",
    "stalled": "The fit stalled, as float64's rounding error here is too large for tol. Scale X, or raise tol.",
}


@documented(SHARED)
class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The directions of most variance in a kernel's Hilbert space. It takes the place of scikit-learn's `KernelPCA`.

    With K the centred Gram, it finds the leading solutions of Kv = λv. A point's component is Σ v_i K(x_i, x)/√λ, under
    the centred kernel. A few components are found by block Lanczos, which needs only products with the Gram, and stores
    none of it unless the kernel's values come from Python.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of components, of which there are at most n. None keeps all those whose eigenvalues are not 0, which
        needs the whole Gram. So set it if the rows are many.
    kernel : str, Kernel or callable, default="linear"
        The space in which variance is measured: "linear", which gives ordinary components, "rbf", "poly", "laplacian",
        "sigmoid", "cosine", "tanimoto", "chi2", "additive_chi2", "precomputed", or any of `mercer.kernels` that needs
        no null space beyond the constant. Try "rbf" for a curved shape. A callable takes two single points and returns
        a number, unless it is one of scikit-learn's Gaussian-process kernels.
    gamma : float, {"scale", "auto"} or None, default=None
        The named kernel's inverse width. Raise it for components that follow finer detail. None is 1/features, or 1 for
        "chi2".
    degree : float, default=3
        The power of the "poly" kernel, (gamma x·z + coef0)^degree. Other kernels ignore it.
    coef0
    kernel_params : dict or None, default=None
        Keyword arguments for a kernel that is a function.
    alpha : float, default=1.0
        The penalty of the ridge regression that `inverse_transform` applies. Lower it to restore points more closely.
    fit_inverse_transform : bool, default=False
        Whether to fit that regression, from the components back to X. Set it if you need `inverse_transform`, as for
        removing noise. X must then be dense numbers.
    eigen_solver : {"auto", "dense", "arpack", "randomized"}, default="auto"
        "dense" decomposes the whole Gram, which serves as a check on few rows. The others all take whichever method is
        quicker.
    tol : float, default=0
        The residual ‖Kv - λv‖, over the largest eigenvalue, that counts as converged. 0 stands for 1e-6, or on up to
        3,000 rows for 1e-12. Raise it to save products on many rows.
    max_iter : int or None, default=None
        The most products with the Gram, where None means no limit. `max_time` is the easier bound to choose.
    iterated_power : int or "auto", default="auto"
        It has no effect, since `tol` decides the number of products.
    remove_zero_eig : bool, default=False
        Whether to drop components whose eigenvalues are 0, which would be columns of zeros. There may then be fewer
        than `n_components`.
    random_state : int, RandomState or None, default=None
        It has no effect: the start is fixed, so that a fit repeats.
    copy_X : bool, default=True
        If False, the model saves memory by holding the caller's X, which must then not change.
    n_jobs, cache_size, max_time, verbose

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (components,)
        Each is n times a component's variance. The largest comes first.
    eigenvectors_ : ndarray of shape (n, components)
        The eigenvectors v, of length 1. Each has its largest entry positive.
    function_ : mercer.kernels.Expansion
        The components, as functions of a point.
    X_fit_ : ndarray or sparse matrix of shape (n, features)
        The training points; for a precomputed kernel, their numbers.
    gamma_ : float
        The kernel's gamma. It means nothing for a kernel that has none.
    inverse_ : mercer.kernels.Expansion
        With `fit_inverse_transform`, the regression from the components back to X.
    dual_coef_ : ndarray of shape (n, features)
        That regression's coefficients.
    X_transformed_fit_ : ndarray of shape (n, components)
        Its centres, which are the training points' components.
    residual_ : float
        The largest residual that is left, as `tol` measures it.
    status_ : {"complete", "max_iter", "max_time", "stalled"}
        Whether the fit converged, or else what stopped it.
    n_iter_ : int
        The number of products with the Gram. It is 1 if that was decomposed whole.
    kernel_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from mercer import KernelPCA, LinearSVC
    >>> X, ring = make_circles(200, factor=0.3, noise=0.03, random_state=0)
    >>> model = KernelPCA(3, kernel="rbf", gamma=3).fit(X)
    >>> components = model.transform(X)
    >>> LinearSVC().fit(components, ring).score(components, ring)  # a plane now parts the two rings
    1.0
    """

    parameter_rules = KernelRidge.parameter_rules | {
        "n_components": parameters.COUNT | parameters.NONE,
        "alpha": parameters.NON_NEGATIVE,
        "eigen_solver": parameters.one_of("auto", "dense", "arpack", "randomized"),
        "tol": parameters.NON_NEGATIVE,
        "max_iter": parameters.COUNT | parameters.NONE,
        "iterated_power": parameters.WHOLE | parameters.one_of("auto"),
        "random_state": parameters.SEED,
        **dict.fromkeys(("fit_inverse_transform", "remove_zero_eig", "copy_X"), parameters.BOOLEAN),
    }

    kernel_: Kernel
    function_: Expansion
    inverse_: Expansion
    eigenvalues_: Floats
    eigenvectors_: Floats
    status_: str

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        random_state: Any = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
        cache_size: float | None = None,
        max_time: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components, self.kernel, self.kernel_params = n_components, kernel, kernel_params
        self.gamma, self.degree, self.coef0, self.alpha = gamma, degree, coef0, alpha
        self.fit_inverse_transform, self.eigen_solver, self.tol = fit_inverse_transform, eigen_solver, tol
        self.max_iter, self.iterated_power, self.remove_zero_eig = max_iter, iterated_power, remove_zero_eig
        self.random_state, self.copy_X = random_state, copy_X
        self.n_jobs, self.cache_size, self.max_time, self.verbose = n_jobs, cache_size, max_time, verbose

    def fit(self, X: Collection, y: Any = None) -> Self:
        """Find the components. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X
        y : None, default=None
            It is ignored.

        Returns
        -------
        Self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a parameter or the data is not valid, if a component's eigenvalue is clearly negative, or if the whole
            Gram is needed and does not fit in `cache_size`.
        NotImplementedError
            If `fit_inverse_transform` is set, and X is sparse or holds objects.

        Warns
        -----
        ConvergenceWarning
            If the fit stops short of `tol`. The components are then usable, and `residual_` says how near they came.

        Examples
        --------
        >>> from mercer import KernelPCA
        >>> KernelPCA().fit([[-2, 0], [2, 0], [0, -1], [0, 1]]).eigenvalues_.round(6)
        array([8., 2.])
        """
        parameters.check_parameters(self, self.parameter_rules)
        budget, kernel, dtype = (
            Budget.of(self.cache_size, self.n_jobs, self.max_time, self.verbose),
            pairwise_kernel(self),
            _dtype(X),
        )
        if self.fit_inverse_transform and isinstance(kernel, Precomputed):
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel. Pass the features.")
        with contextlib.closing(budget.progress), budget.active():
            with budget.without_deadline().active():
                X, state = read_points(X, Schema(type(self).__name__, kernel.numeric, None))
                kernel = kernel.resolve(X, None, state.get("feature_names_in_"))
                kernel.check_domain(X)
            if kernel.null_space_degree > 0:
                raise ValueError(f"{kernel!r} needs a null space of polynomials, so it has no components. Use Matern.")
            if self.fit_inverse_transform and (sparse.issparse(X) or not kernel.numeric):
                raise NotImplementedError("Inverse transform not implemented for sparse matrices or objects.")
            found = self._eigenpairs(kernel, X)
            budget.progress.finish(1, "Lanczos" if found.steps > 1 else "decomposition")
            state |= self._state(kernel, copy.deepcopy(X) if self.copy_X else X, found, dtype)
            if self.fit_inverse_transform:
                state |= self._inverse(kernel, X, state)
        self.__dict__ = adopted(self, state, ("inverse_",))
        if self.status_ != "complete":
            usable = f"The components are usable, with a residual of {found.residual:.2g}."
            warnings.warn(f"{_ADVICE[self.status_].format(self)} {usable}", ConvergenceWarning, stacklevel=2)
        return self

    def fit_transform(self, X: Collection, y: Any = None) -> Floats:
        """Find the components, and return them for each row of X. That takes no further product with the Gram.

        Parameters
        ----------
        X
        y : None, default=None
            It is ignored.

        Returns
        -------
        ndarray of shape (n, components)
            Each eigenvector times the root of its eigenvalue. They are float32 if X is.

        Examples
        --------
        >>> from mercer import KernelPCA
        >>> KernelPCA(1).fit_transform([[0], [1], [5]]).round(6).tolist()
        [[-2.0], [-1.0], [3.0]]
        """
        self.fit(X)
        return np.asarray(self.eigenvectors_ * np.sqrt(self.eigenvalues_), _dtype(X))

    def transform(self, X: Collection) -> Floats:
        """Return the components of each row of X.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n, components)
            The projections on the principal directions, from the training points' mean. They are float32 if X is.

        Examples
        --------
        >>> from mercer import KernelPCA
        >>> KernelPCA(1).fit([[0], [1], [5]]).transform([[10]]).round(6)
        array([[8.]])
        """
        check_is_fitted(self)
        points = check_points(self, X, self.kernel_.numeric, reset=False)
        if not len(self.eigenvalues_):
            return np.zeros((count(points), 0), _dtype(X))
        return np.asarray(self.function_(points, self.n_jobs), _dtype(X))

    def inverse_transform(self, X: Any) -> Floats:
        """Return the points that have about these components, by a ridge regression under the same kernel.

        Parameters
        ----------
        X : array-like of shape (n, components)
            The components, as `transform` gives them.

        Returns
        -------
        ndarray of shape (n, features)
            The points. They are float32 if X is.

        Raises
        ------
        NotFittedError
            Unless the model was fitted with `fit_inverse_transform=True`.
        ValueError
            If X does not have a column for each component.

        Examples
        --------
        >>> from mercer import KernelPCA
        >>> model = KernelPCA(2, kernel="rbf", alpha=1e-6, fit_inverse_transform=True).fit([[1], [2], [5]])
        >>> model.inverse_transform(model.transform([[2]])).round(2)
        array([[2.]])
        """
        if not hasattr(self, "inverse_"):
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        if (components := as_matrix(X)).shape[1] != len(self.eigenvalues_):
            raise ValueError(f"X has {components.shape[1]} columns, but there are {len(self.eigenvalues_)} components.")
        return np.asarray(self.inverse_(components, self.n_jobs), _dtype(X))

    @property
    def X_fit_(self) -> Collection:
        """The training points."""
        return self.function_.centers

    @property
    def dual_coef_(self) -> Floats:
        """The coefficients of the regression that `inverse_transform` applies."""
        return self.inverse_.coef

    @property
    def X_transformed_fit_(self) -> Floats:
        """The centres of that regression, which are the training points' components."""
        return np.asarray(self.inverse_.centers)

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def _eigenpairs(self, kernel: Kernel, X: Collection) -> Eigenpairs:
        n = count(X)
        wanted, tol = min(self.n_components or n, n), self.tol or (_TOL if n > _FEW_ROWS else _FEW_ROWS_TOL)
        try:
            gram = kernel.training_gram(X, Budget.current().memory / 2, sums_to_zero=True)
            return leading_eigenpairs(gram, wanted, tol, self.max_iter or math.inf, self.eigen_solver == "dense")
        except OutOfTime:
            return Eigenpairs.nothing(n, wanted if self.n_components else 1)

    def _state(self, kernel: Kernel, X: Collection, found: Eigenpairs, dtype: Any) -> dict[str, Any]:
        values, vectors, size = found.values, found.vectors, np.dtype(dtype).itemsize
        if values[-1] < -max(_NEGATIVE[size] * abs(values[0]), found.rounding):
            raise ValueError(
                f"There are significant negative eigenvalues ({values[-1]:.3g}, beside {values[0]:.3g}), so the kernel "
                "is not definite. Use a definite kernel, such as 'rbf', or fewer components."
            )
        values = np.where(values > max(_ZERO[size] * values[0], found.rounding), values, 0.0)
        vectors = vectors * np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(len(values))])
        if self.remove_zero_eig or self.n_components is None:
            values, vectors = values[values > 0], vectors[:, values > 0]
        coef = (vectors - vectors.mean(axis=0)) / np.sqrt(np.where(values > 0, values, np.inf))
        centers = np.arange(count(X)) if isinstance(kernel, Precomputed) else X
        function = Expansion(kernel, centers, coef, sums_to_zero=True)
        is_shifted = function.is_linear and len(values)  # its Gram measures from the points' middle
        function.intercept -= function(X).mean(axis=0) if is_shifted else found.row_means @ coef
        gamma = getattr(kernel, "gamma", self.gamma or 1 / (X.shape[1] if getattr(X, "ndim", 1) == 2 else 1))
        state = {"kernel_": kernel, "function_": function, "eigenvalues_": values, "eigenvectors_": vectors}
        return state | {
            "gamma_": gamma,
            "residual_": found.residual,
            "status_": found.stop or "complete",
            "n_iter_": found.steps,
        }

    def _inverse(self, kernel: Kernel, X: Floats, state: dict[str, Any]) -> dict[str, Any]:
        """The regression from the components back to X, under the same kernel."""
        components = state["eigenvectors_"] * np.sqrt(state["eigenvalues_"])
        ridge = KernelRidge(self.alpha, kernel=kernel, cache_size=self.cache_size)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the status says it
            try:
                ridge.fit(components, X)
            except ValueError as error:
                raise ValueError(
                    f"fit_inverse_transform needs a kernel that suits the components too. {error}"
                ) from None
        status = state["status_"] if ridge.certificate_.converged else ridge.certificate_.status
        return {"inverse_": ridge.function_, "status_": status}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.pairwise = (
            True,
            isinstance(self.kernel, str) and self.kernel == "precomputed",
        )
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _dtype(X: Any) -> Any:
    """The precision of the answers for X."""
    types = list(X.dtypes) if hasattr(X, "columns") and hasattr(X, "dtypes") else [getattr(X, "dtype", None)]
    return np.float32 if all(isinstance(each, np.dtype) and each == np.float32 for each in types) else np.float64
