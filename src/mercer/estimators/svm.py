"""The five support vector machines, with scikit-learn's parameters and attributes."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OutlierMixin

from mercer import parameters
from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.data import Data, Schema
from mercer.estimators.base import KernelMachine
from mercer.estimators.classifier import Classifier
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


class SVR(_WithoutClasses, Regressor):
    """Support vector regression: minimise ½‖h‖² + C Σ (|y_i - f(x_i)| - ε)₊.

    It takes the place of scikit-learn's `SVR`. Parameters and attributes that are not listed are `SVC`'s.

    Parameters
    ----------
    C : float, default 1
        The price of lying outside the tube. `np.inf` forbids it, and raises `NotSeparableError` if no tube fits.
    epsilon : float, default 0.1
        The tube's half-width, in the units of y.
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


class NuSVR(_WithoutClasses, Regressor):
    """Support vector regression that chooses the tube's width. Other parameters and attributes are `SVR`'s.

    Parameters
    ----------
    nu : float in (0, 1], default 0.5
        At most this share of the rows lie outside the tube, and at least this share are support vectors.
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


class OneClassSVM(OutlierMixin, _WithoutClasses):
    """Novelty detection: f is at least 0 on a small region that holds all but a share ν of the rows.

    It takes the place of scikit-learn's `OneClassSVM`. Parameters and attributes that are not listed are `SVC`'s.
    The offset is lowered, within `tol`, so that the rows on the boundary are inliers.

    Parameters
    ----------
    nu : float in (0, 1], default 0.5
        At most this share of the training rows are outliers, and at least this share are support vectors.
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
        """Learn the region. y is ignored."""
        return super().fit(X, y, sample_weight)

    @blockwise
    def decision_function(self, X: Collection) -> Floats:
        """f on X: negative for outliers. Values within rounding of 0 are 0."""
        values = self.evaluate(X)
        return np.where(abs(values) <= self.zero_width, 0.0, values)

    @blockwise
    def score_samples(self, X: Collection) -> Floats:
        """f on X without the offset."""
        return self.decision_function(X) + self.offset_

    @blockwise
    def predict(self, X: Collection) -> Indices:
        """1 for inliers, which include points on the boundary, and -1 for outliers."""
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


class SVC(SupportVectorMachine, Classifier):
    """The support vector classifier: minimise ½‖h‖² + C Σ (1 - y_i f(x_i))₊, for each pair of classes.

    It takes the place of scikit-learn's `SVC`, with the same parameters and fitted attributes.

    Parameters
    ----------
    C : float, default 1
        The cost of slack. `np.inf` asks for the hard margin, and raises `NotSeparableError` if there is none.
    kernel : str, Kernel or function, default "rbf"
        "rbf", "linear", "poly" (or "polynomial"), "sigmoid", "laplacian", "cosine", "tanimoto", "chi2",
        "additive_chi2" or "precomputed". A function takes two collections of points and returns their matrix.
    degree, gamma, coef0
        The named kernel's constants. `gamma="scale"` is 1/(features × the variance of X), and "auto" is 1/features.
    tol : float, default 1e-3
        The largest violation of the optimality conditions that counts as converged.
    shrinking : bool, default True
        Whether to set aside rows that cannot violate those conditions.
    cache_size : float, default 200
        The most memory for kernel values, in MB.
    max_iter : int, default -1
        The most steps for each problem; -1 means no limit.
    max_time : float, optional
        Seconds after which the fit stops, warns, and keeps what it has.
    warm_start : bool, default False
        Whether to start from the last fit's coefficients.
    n_jobs : int, optional
        Threads. By default, all the cores that this process may use. The result does not depend on it,
        but for rounding where a method calls BLAS, as a linear kernel's does.
    verbose : bool, default False
        Whether to show a progress bar, which names the method that solves the problem.
    probability : bool, default False
        Whether to calibrate `predict_proba` on held-out scores. It never changes `predict`.
    class_weight : dict or "balanced", optional
        Multiplies C for each class.
    multi_class : {"ovo", "ovr"}, default "ovo"
        Whether to fit each pair of classes, as LIBSVM does, or each class against the rest. With "ovr", y may be
        multi-label, and `dual_coef_`, `probA_` and `probB_` have an entry for each class or label.
    decision_function_shape : {"ovr", "ovo"}, default "ovr"
        With several classes, whether `decision_function` has a column for each class or for each pair.
    break_ties : bool, default False
        Whether tied votes go to the most confident class, not to the first.
    random_state
        Accepted for compatibility. No fit is random.

    Attributes
    ----------
    certificate_ : Certificate
        Whether the optimum was reached, with the objectives, in float64.
    function_ : Expansion
        The decision function, with an output for each pair of classes.
    multi_class_ : {"ovo", "ovr", "joint", "multilabel"}
        What the function's outputs are. Two classes have one output, and are always "ovo".
    kernel_ : Kernel
        The kernel that was used, with `gamma` as a number.
    probA_, probB_ : array of shape (pairs,)
        As in LIBSVM, a pair's first class has probability 1/(1 + exp(A·d + B)), where d is the decision
        value in its favour. They are empty unless `probability=True`.
    classes_, class_weight_, support_, n_iter_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.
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


class NuSVC(SupportVectorMachine, Classifier):
    """The support vector classifier, with ν in place of C. Its other parameters and its attributes are `SVC`'s.

    Parameters
    ----------
    nu : float in (0, 1], default 0.5
        At most this share of the rows lie inside the margin, and at least this share are support vectors.
        Class weights act as sample weights in both shares.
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
