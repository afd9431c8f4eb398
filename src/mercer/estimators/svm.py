"""What the support vector machines share; and those for regression and for one class."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OutlierMixin

from mercer import parameters
from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.data import Data, Schema
from mercer.estimators.base import KernelMachine
from mercer.estimators.prediction import blockwise
from mercer.estimators.regressor import Regressor
from mercer.fitting import FittedModel, Formulation
from mercer.kernels import Kernel
from mercer.kernels.given import Precomputed
from mercer.losses import EpsilonInsensitive
from mercer.problems import Risk
from mercer.problems.svm import NuRegression, OneClass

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
        coef, centers = (
            packed_coef(self.function_.stored_coef, getattr(self, "n_support_", None)),
            self.function_.centers,
        )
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
        return (
            state if data.classes is None else state | {"n_iter_": np.minimum(fitted.steps, 2**31 - 1).astype(np.int32)}
        )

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
