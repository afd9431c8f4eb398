"""The one-class support vector machine."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.estimators.base import Task
from mercer.estimators.blockwise import blockwise
from mercer.estimators.libsvm_attributes import SupportVectorMachine
from mercer.gram import Gram
from mercer.problems import DualQP, Solution, svm

_ROUNDING = 1e-10  # of the offset: far above the error of a sum
_TOLERANCE_SHARE = 0.1  # the most of `tol` that may count as rounding, however large the offset


class OneClassSVM(OutlierMixin, SupportVectorMachine):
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
        values = self._values(X)
        return np.where(abs(values) <= self._rounding, 0.0, values)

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
    def _rounding(self) -> float:
        """The values of f that count as 0 are those within this of it."""
        return min(_ROUNDING * abs(float(self.function_.intercept)), _TOLERANCE_SHARE * float(self.tol))

    @property
    def _sums_to_zero(self) -> bool:
        return False

    def _encode(self, y: Any, weights: Floats) -> tuple[Array, Floats]:
        return np.zeros(len(weights)), weights

    def _problem(self, gram: Gram, task: Task) -> DualQP:
        return svm.one_class(gram, task.rows, task.weights, self.nu)

    def _in_c_form(self, problem: DualQP, task: Task, solution: Solution) -> Solution:
        return svm.one_class_with_clearance(problem, solution)
