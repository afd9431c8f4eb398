"""Support vector regression."""

from typing import Any

import numpy as np

from mercer import parameters
from mercer.compute.arrays import Array, Collection, Floats
from mercer.estimators.base import Task
from mercer.estimators.blockwise import BlockwiseRegressor, blockwise
from mercer.estimators.inputs import check_targets
from mercer.estimators.libsvm_attributes import SupportVectorMachine
from mercer.gram import Gram
from mercer.problems import DualQP, Solution, svm


class _SupportVectorRegressor(BlockwiseRegressor, SupportVectorMachine):
    C: float

    @blockwise
    def predict(self, X: Collection) -> Floats:
        """f on X, to float64 accuracy."""
        return self._values(X)

    def _encode(self, y: Any, weights: Floats) -> tuple[Array, Floats]:
        return check_targets(self, y, len(weights), numeric=True), weights


class SVR(_SupportVectorRegressor):
    """Support vector regression: minimise ½‖h‖² + C Σ (|y_i - f(x_i)| - ε)₊.

    It takes the place of scikit-learn's `SVR`. Parameters and attributes that are not listed are `SVC`'s.

    Parameters
    ----------
    C : float, default 1
        The price of lying outside the tube. `np.inf` forbids it, and raises `NotSeparableError` if no tube fits.
    epsilon : float, default 0.1
        The tube's half-width, in the units of y.
    """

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

    def _problem(self, gram: Gram, task: Task) -> DualQP:
        return svm.regression(gram, task.rows, task.targets, task.weights, self.C, self.epsilon)


class NuSVR(_SupportVectorRegressor):
    """Support vector regression that chooses the tube's width. Other parameters and attributes are `SVR`'s.

    Parameters
    ----------
    nu : float in (0, 1], default 0.5
        At most this share of the rows lie outside the tube, and at least this share are support vectors.
    """

    _rules = SupportVectorMachine._rules | {"C": parameters.POSITIVE}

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

    def _problem(self, gram: Gram, task: Task) -> DualQP:
        return svm.nu_regression(gram, task.rows, task.targets, task.weights, self.C, self.nu)

    def _in_c_form(self, problem: DualQP, task: Task, solution: Solution) -> Solution:
        return svm.nu_regression_in_c_form(problem, solution, task.targets, task.weights, self.C, self.tol)

    def _as_start(self, problem: DualQP, coef: Floats) -> Floats:
        return np.tile(coef, 2)  # clipping to the boxes leaves the positive part in one and the negative in the other
