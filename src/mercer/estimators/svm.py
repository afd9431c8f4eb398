"""The five support vector machines, with scikit-learn's parameters and attributes."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OutlierMixin

from mercer import parameters
from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.data import Data, Schema
from mercer.docstrings import documented
from mercer.estimators.base import KernelMachine
from mercer.estimators.classifier import Classifier
from mercer.estimators.glossary import SHARED
from mercer.estimators.prediction import blockwise
from mercer.estimators.regressor import Regressor
from mercer.fitting import FittedModel, Formulation
from mercer.kernels import Kernel
from mercer.kernels.given import Precomputed
from mercer.losses import EpsilonInsensitive, Hinge
from mercer.problems import Risk
from mercer.problems.svm import NuClassification, NuRegression, OneClass

_ROUNDING = 1e-10  # of the offset: far above the error of a sum
_TOLERANCE_SHARE = 0.1  # the most of `tol` that may count as rounding, however large the offset


class SupportVectorMachine(KernelMachine):
    """An estimator with the fitted attributes of scikit-learn's SVMs, which are views of `function_`."""

    @property
    def support_vectors_(self) -> Collection:
        """The training points whose coefficients are not 0. Empty for a precomputed kernel.

        Columns that the kernel ignores hold zeros.
        """
        return np.empty((0, 0)) if isinstance(self.function_.kernel, Precomputed) else self.function_.centers

    @property
    def dual_coef_(self) -> Matrix:
        """The coefficients, of shape (classes - 1, support vectors) or (outputs, support vectors); sparse if X was."""
        f, centers = self.function_, self.function_.centers
        is_by_pair = getattr(self, "multi_class_", None) == "ovo"
        coef = packed_coef(f.stored_coef, self.n_support_) if is_by_pair else np.atleast_2d(f.coef.T)
        if not sparse.issparse(centers) or not self.kernel_.numeric:
            return coef
        # Zeros are stored too, because programs written for scikit-learn read `.data` as the whole matrix.
        rows, width = coef.shape
        return type(centers)((coef.ravel(), np.tile(np.arange(width), rows), np.arange(rows + 1) * width), coef.shape)

    @property
    def fit_status_(self) -> int:
        """0 if the fit converged, and 1 if not."""
        return int(not self.certificate_.converged)

    def _schema(self, kernel: Kernel) -> Schema:
        return replace(super()._schema(kernel), drops_negative_weights=True)

    def _state(self, fitted: FittedModel) -> dict[str, Any]:
        data = fitted.form.data
        state = super()._state(fitted) | {"shape_fit_": getattr(data.X, "shape", (len(data),))}
        steps = np.minimum(fitted.steps, 2**31 - 1).astype(np.int32)
        return state | {"n_iter_": steps} if self.task == "classification" else state

    def _objective_state(self, form: Formulation) -> dict[str, Any]:
        return {}  # their parameters say it all


class _WithoutClasses(SupportVectorMachine):
    @property
    def n_support_(self) -> Array:
        """The number of support vectors."""
        return np.array([len(self.support_)], np.int32)


def packed_coef(coef: Matrix, n_support: Array | None) -> Floats:
    """LIBSVM's layout: against class j, a vector of class i uses row j - 1 if i < j, and row j otherwise."""
    if n_support is None or not sparse.issparse(coef):
        return np.atleast_2d(coef.T)
    entries, k = coef.tocoo(), len(n_support)
    first, second = (classes[entries.col] for classes in np.triu_indices(k, 1))
    own = np.repeat(np.arange(k), n_support)[entries.row]
    packed = np.zeros((k - 1, coef.shape[0]))
    packed[np.where(own == first, second - 1, first), entries.row] = entries.data
    return packed


@documented(SHARED)
class SVR(_WithoutClasses, Regressor):
    """Support vector regression, which takes the place of scikit-learn's `SVR`.

    It minimises ½‖h‖² + C Σ (|y_i - f(x_i)| - ε)₊, where f = h + b, and h is a function of the kernel's space. C and ε
    are in the units of y, so scale y as well as X, or set them to suit.

    Parameters
    ----------
    C : float, default=1.0
        The cost of lying outside the tube. Lower it for a smoother fit, and raise it if the model underfits. `np.inf`
        forbids that, and `fit` raises `NotSeparableError` if no tube holds the rows.
    epsilon : float, default=0.1
        The tube's half-width: errors up to this cost nothing. Raise it, to about the noise, for fewer support vectors.
    kernel, degree, gamma, coef0
    tol, shrinking, cache_size, max_iter, max_time, warm_start, n_jobs, verbose

    Attributes
    ----------
    function_, certificate_, kernel_, support_, support_vectors_, n_support_, dual_coef_, coef_, intercept_
    n_iter_, fit_status_, shape_fit_, kept_rows_, n_features_in_, feature_names_in_

    See Also
    --------
    NuSVR : It chooses the tube's width.
    KernelRegressor : Other losses, and `n_centers` for millions of rows.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import SVR
    >>> X = np.linspace(0, 6, 60)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.2, 60)
    >>> model = SVR(C=10, epsilon=0.3).fit(X, y)
    >>> len(model.support_) < 20, round(model.score(X, y), 1)
    (True, 0.9)
    """

    C: float
    epsilon: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def formulate(self, data: Data) -> Formulation:
        return self._formulation(data, Risk(EpsilonInsensitive(self.epsilon), self.C))


@documented(SHARED)
class NuSVR(_WithoutClasses, Regressor):
    """Support vector regression that chooses its tube's width, and takes the place of scikit-learn's `NuSVR`.

    It minimises ½‖h‖² + C (νnε + Σ (|y_i - f(x_i)| - ε)₊) over f = h + b and ε ≥ 0. `primal_dual` gives the ε.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows lie outside the tube, and at least this share are support vectors. It is above
        0, and at most 1. Lower it for a wider tube and a smaller model.
    C, kernel, degree, gamma, coef0
    tol, shrinking, cache_size, max_iter, max_time, warm_start, n_jobs, verbose

    Attributes
    ----------
    function_, certificate_, kernel_, support_, support_vectors_, n_support_, dual_coef_, coef_, intercept_
    n_iter_, fit_status_, shape_fit_, kept_rows_, n_features_in_, feature_names_in_

    See Also
    --------
    SVR : The same machine, with a given ε.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import NuSVR
    >>> X = np.linspace(0, 6, 60)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.2, 60)
    >>> model = NuSVR(nu=0.2).fit(X, y)
    >>> len(model.support_) >= 0.2 * 60
    True
    """

    parameter_rules = SupportVectorMachine.parameter_rules | {"C": parameters.POSITIVE}

    C: float
    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def formulate(self, data: Data) -> Formulation:
        return self._formulation(data, NuRegression(self.nu, self.C))


@documented(SHARED)
class OneClassSVM(OutlierMixin, _WithoutClasses):
    """Novelty detection, which takes the place of scikit-learn's `OneClassSVM`.

    It minimises ½‖h‖² + Σ (ρ - h(x_i))₊ - νnρ. Then f = h - ρ is at least 0 on a small region that holds all but a
    share ν of the rows. The offset ρ is lowered, within `tol`, so that the rows on the boundary are inliers.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training rows are outliers, and at least this share are support vectors. It is above
        0, and at most 1. Set it to the rate of false alarms that you can bear, such as 0.05.
    kernel, degree, gamma, coef0
    tol, shrinking, cache_size, max_iter, max_time, warm_start, n_jobs, verbose

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        The ρ above: `score_samples` less `decision_function`.
    function_, certificate_, kernel_, support_, support_vectors_, n_support_, dual_coef_, coef_, intercept_
    n_iter_, fit_status_, shape_fit_, kept_rows_, n_features_in_, feature_names_in_

    See Also
    --------
    AnomalyDetector : For a raw table, with nothing to set.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import OneClassSVM
    >>> model = OneClassSVM(nu=0.05, gamma=0.1).fit(np.random.default_rng(0).normal(size=(200, 2)))
    >>> model.predict([[0, 0], [6, 6]])
    array([ 1, -1])
    """

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Collection, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the region. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X
        y : object, default=None
            It is ignored.
        sample_weight

        Returns
        -------
        Self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a parameter or the data is not valid.

        Examples
        --------
        >>> from mercer import OneClassSVM
        >>> OneClassSVM().fit([[0], [1], [2]]).certificate_.status
        'optimal'
        """
        return super().fit(X, y, sample_weight)

    @blockwise
    def decision_function(self, X: Collection) -> Floats:
        """Return f on X, which is negative for outliers.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,)
            The values. Those within rounding of 0 are 0.

        Examples
        --------
        >>> from mercer import OneClassSVM
        >>> OneClassSVM().fit([[0], [1], [2]]).decision_function([[9]]) < 0
        array([ True])
        """
        values = self.evaluate(X)
        return np.where(abs(values) <= self.zero_width, 0.0, values)

    @blockwise
    def score_samples(self, X: Collection) -> Floats:
        """Return f on X without the offset.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,)
            The values of h. The lower one is, the stranger its row.

        Examples
        --------
        >>> from mercer import OneClassSVM
        >>> OneClassSVM().fit([[0], [1], [2]]).score_samples([[9]]).round(3)
        array([0.])
        """
        return self.decision_function(X) + self.offset_

    @blockwise
    def predict(self, X: Collection) -> Indices:
        """Return 1 for each inlier, and -1 for each outlier.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,)
            The labels. A point on the boundary is an inlier.

        Examples
        --------
        >>> from mercer import OneClassSVM
        >>> OneClassSVM().fit([[0], [1], [2]]).predict([[9]])
        array([-1])
        """
        return np.where(self.decision_function(X) >= 0, 1, -1).astype(np.intp)

    @property
    def offset_(self) -> Floats:
        """`score_samples` less `decision_function`."""
        return -self.intercept_

    @property
    def zero_width(self) -> float:
        """The values of f that count as 0 are those within this of it."""
        return min(_ROUNDING * abs(float(self.function_.intercept)), _TOLERANCE_SHARE * float(self._option("tol")))

    def formulate(self, data: Data) -> Formulation:
        return self._formulation(data, OneClass(self.nu))


@documented(SHARED)
class SVC(SupportVectorMachine, Classifier):
    """The support vector classifier, which takes the place of scikit-learn's `SVC`.

    For each pair of classes it minimises ½‖h‖² + C Σ (1 - y_i f(x_i))₊, where y is ±1, f = h + b, and h is a function
    of the kernel's space. Scale the columns first, for example with `StandardScaler`.

    Parameters
    ----------
    C : float, default=1.0
        The cost of slack. Lower it for a wider margin if the model overfits, and raise it if it underfits. `np.inf`
        asks for the hard margin, and `fit` raises `NotSeparableError` if there is none.
    kernel, degree, gamma, coef0, probability, class_weight, decision_function_shape, break_ties
    multi_class : {"ovo", "ovr"}, default="ovo"
        Whether to fit each pair of classes, as LIBSVM does, or each class against the rest. Use "ovr" for a
        multi-label y, or for one function to each class.
    random_state : int, RandomState or None, default=None
        It is accepted for compatibility. No fit is random.
    tol, shrinking, cache_size, max_iter, max_time, warm_start, n_jobs, verbose

    Attributes
    ----------
    classes_, class_weight_, multi_class_, function_, certificate_, kernel_, support_, support_vectors_, n_support_
    dual_coef_ : ndarray of shape (classes - 1, centres)
        The coefficients y·α in LIBSVM's layout, or with "ovr" a row for each class; sparse if X was. `primal_dual`
        gives α for every row.
    coef_, intercept_, probA_, probB_
    n_iter_ : ndarray of shape (outputs,)
        The number of the solver's steps for each problem.
    fit_status_, shape_fit_, kept_rows_, n_features_in_, feature_names_in_

    See Also
    --------
    LinearSVC : A linear machine that keeps only its weights.
    KernelClassifier : Other losses, and `n_centers` for millions of rows.
    KernelSearchCV : It chooses `C` and `gamma`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mercer import SVC
    >>> X, y = load_iris(return_X_y=True)
    >>> model = SVC(C=10).fit(X, y)
    >>> model.predict([[5.0, 3.4, 1.5, 0.2]])
    array([0])
    >>> model.certificate_.status
    'optimal'
    """

    parameter_rules = Classifier.parameter_rules | {"multi_class": parameters.one_of("ovo", "ovr")}

    C: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        multi_class: str = "ovo",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def formulate(self, data: Data) -> Formulation:
        return self._formulation(data, Risk(Hinge(), self.C))


@documented(SHARED)
class NuSVC(SupportVectorMachine, Classifier):
    """The support vector classifier with ν in place of C, which takes the place of scikit-learn's `NuSVC`.

    For each pair of classes it minimises ½‖h‖² + Σ (ρ - y_i f(x_i))₊ - νnρ over f = h + b and the margin ρ. The answer
    is divided by ρ, and is then that of `SVC` with C = 1/ρ.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows lie inside the margin, and at least this share are support vectors. Set it a
        little above the error that you expect. It is above 0, and at most twice the rarer class's share of a pair.
        Class weights act as sample weights in these shares.
    kernel, degree, gamma, coef0, probability, class_weight, decision_function_shape, break_ties
    random_state : int, RandomState or None, default=None
        It is accepted for compatibility. No fit is random.
    tol, shrinking, cache_size, max_iter, max_time, warm_start, n_jobs, verbose

    Attributes
    ----------
    classes_, class_weight_, multi_class_, function_, certificate_, kernel_, support_, support_vectors_, n_support_
    dual_coef_ : ndarray of shape (classes - 1, centres)
        The coefficients y·α in LIBSVM's layout; sparse if X was. `primal_dual` gives
        α for every row.
    coef_, intercept_, probA_, probB_
    n_iter_ : ndarray of shape (outputs,)
        The number of the solver's steps for each problem.
    fit_status_, shape_fit_, kept_rows_, n_features_in_, feature_names_in_

    See Also
    --------
    SVC : The same machine, with a cost C.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mercer import NuSVC
    >>> X, y = load_iris(return_X_y=True)
    >>> model = NuSVC(nu=0.2).fit(X, y)
    >>> model.predict([[5.0, 3.4, 1.5, 0.2]])
    array([0])
    """

    _one_class_left = "The specified nu is infeasible: all samples with positive weights belong to the same class."

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def formulate(self, data: Data) -> Formulation:
        objective = NuClassification(self.nu)
        form = self._formulation(data, objective)
        totals = form.class_totals
        objective.require_feasible(totals[totals > 0].min(), totals.max())
        return form

    def _advice(self, status: str) -> str:
        hint = " If nu is too small for these classes' overlap, there is no margin, and a larger nu was used."
        return super()._advice(status) + hint * (status == "stalled")
