"""What the pictures ask of a fitted model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted

from mercer.compute.arrays import Array, Collection, Floats, Indices, Mask
from mercer.data.collections import count
from mercer.estimators.linear import LinearMachine
from mercer.kernels.retention import blanked
from mercer.losses import Loss
from mercer.plot.slices import Feature, Slice, as_table


class Fitted:
    """A fitted model, which may sit inside a search, a pipeline or a prepared model.

    `model` takes the user's rows, and `core` is the kernel machine inside it.
    """

    def __init__(self, model: BaseEstimator) -> None:
        check_is_fitted(model)
        self.model = core = getattr(model, "best_estimator_", model)
        self._steps = []
        while isinstance(core, Pipeline) or hasattr(core, "preparation_"):
            if not isinstance(core, Pipeline):
                self._steps.append(core.features)
            elif len(core) > 1:
                self._steps.append(core[:-1].transform)
            core = core[-1] if isinstance(core, Pipeline) else core.estimator_
            core = getattr(core, "best_estimator_", core)
        if getattr(core, "kernel", None) == "precomputed":
            raise ValueError("A model with kernel='precomputed' knows no points to draw. Fit it with a kernel object.")
        self.core = core
        self.is_regressor = is_regressor(core)
        self.is_multilabel = getattr(core, "multi_class_", None) == "multilabel"
        self.classes: list[Any] = np.asarray(getattr(core, "classes_", [])).tolist()

    def features(self, X: Collection) -> Collection:
        """The rows as the core sees them."""
        for step in self._steps:
            X = step(X)
        return X

    def slice(
        self, X: Collection, y: Any, features: Sequence[Feature] | Feature | None, at: Any
    ) -> tuple[Slice, Array | None]:
        """The rows on their axes, and their targets if the model has any."""
        if self.is_multilabel:
            raise ValueError(
                "A multi-label model has a boundary for each label, and a picture shows one model's. Fit a model to "
                "one label, or draw the margins."
            )
        X = self.used(as_table(X)) if features is None and at is None else as_table(X)
        targets = self.targets(y, X.shape[0]) if self.is_regressor or self.classes else None
        return Slice(X, features, at, targets), targets

    def used(self, X: Collection) -> Collection:
        """A table without the columns that a prepared model leaves out, such as IDs, which would make empty axes."""
        encoder = getattr(self.model, "preparation_", None) or getattr(self.core, "encoder_", None)
        kinds = getattr(encoder, "kinds_", {})
        names = [name for name in getattr(X, "columns", ()) if name in kinds]
        return X[names] if 0 < len(names) == len(kinds) else X

    def targets(self, y: Any, n: int) -> Array:
        """The targets as numbers, or as the numbers of their classes."""
        if y is None:
            raise ValueError("This picture needs y, the rows' true classes or values.")
        if len(y := column_or_1d(y)) != n:
            raise ValueError(f"X has {n} rows, but y has {len(y)}.")
        return y.astype(np.float64) if self.is_regressor else self.class_numbers(y)

    def class_numbers(self, labels: Array) -> Indices:
        numbers = {label: number for number, label in enumerate(self.classes)}
        try:
            return np.array([numbers[label] for label in labels.tolist()], np.intp)
        except KeyError as error:
            raise ValueError(f"y has a label that the model was not fitted on: {error}.") from None

    def predicted(self, X: Collection) -> Indices:
        return self.class_numbers(self.model.predict(X))

    def margins(self, X: Collection, numbers: Indices | int) -> Floats:
        """Each row's functional margin, were it of the class with this number."""
        numbers = np.broadcast_to(numbers, count(X))
        if len(self.classes) == 2:
            return self.core.decision_function(self.features(X)) * (2.0 * numbers - 1)
        if not hasattr(self.core, "margins"):
            raise ValueError(f"{type(self.core).__name__} has no margins for more than two classes.")
        return self.core.margins(self.features(X), self.core.classes_[numbers])

    def has_slack(self, X: Collection, numbers: Indices) -> Mask:
        """Which rows lie inside the margin in any of the problems that hold them."""
        if getattr(self.core, "multi_class_", None) != "ovr":
            return self.margins(X, numbers) < 1 - self.tolerance
        values, is_own = self.core.evaluate(self.features(X)), numbers[:, None] == np.arange(len(self.classes))
        return np.asarray(np.where(is_own, values, -values).min(axis=1) < 1 - self.tolerance)

    def lead(self, X: Collection) -> Floats:
        """With two classes, a smooth function that is positive where the second is predicted."""
        if getattr(self.model, "threshold", None) is None:
            return self.margins(X, 1)
        excess = self.model.positive_score(X) - self.model.threshold
        return excess if self.model.positive_ == self.classes[1] else -excess

    @property
    def tolerance(self) -> float:
        """How far from its margin, or from its tube's edge, the fit may have left a point that belongs on it."""
        certificate = getattr(self.core, "certificate_", None)
        return (certificate.resolution if certificate else 2 * getattr(self.core, "tol", 1e-3)) * self._target_scale

    @property
    def ripple(self) -> float:
        """The most of f's shape that may be the solver's error. A fit that stopped short is shown as it stands."""
        return self.tolerance if getattr(getattr(self.core, "certificate_", None), "converged", True) else 0.0

    def constant(self, X: Collection) -> float | None:
        """With two classes, the one value that f has on all these rows but for that error; or None if it varies."""
        f = self.margins(X, 1)
        if np.ptp(f) > self.ripple:
            return None
        return float(f.mean().round() if abs(f.mean() - f.mean().round()) <= self.ripple else f.mean()) + 0.0

    def epsilon(self, support_errors: Floats) -> float:
        """Half the width of a regression's tube, in the target's units; 0 if it has none."""
        if hasattr(self.core, "nu"):  # the fit chose it, and the nearest support vectors lie on its edge
            return float(support_errors.min()) if len(support_errors) else 0.0
        return float(getattr(getattr(self.core, "loss_", self.core), "epsilon", 0.0)) * self._target_scale

    def is_support(self, X: Collection) -> Mask:
        """Which rows are support vectors. X need not be the training set, so they are recognised by value."""
        core, found = self.core, np.zeros(count(X), bool)
        is_sparse = _has_flat_part(core.loss_) if hasattr(core, "loss_") else hasattr(core, "support_vectors_")
        if not is_sparse or getattr(core, "has_centers", False) or isinstance(core, LinearMachine):
            return found
        tables = [self.features(X), core.function_.centers if hasattr(core, "function_") else core.support_vectors_]
        rows, centers = (_keys(blanked(core.kernel_, table) if hasattr(core, "kernel_") else table) for table in tables)
        support = getattr(core, "support_", np.zeros(0, np.intp))
        if support.max(initial=0) < len(rows) and [rows[i] for i in support] == centers:
            found[support] = True  # of two equal rows, only one may have a coefficient
            return found
        known = set(centers)
        return np.array([row in known for row in rows])

    @property
    def _target_scale(self) -> float:
        return getattr(self.model, "target_scale_", 1.0)


def _has_flat_part(loss: Loss) -> bool:
    """Whether rows that fit well get no coefficient. If not, nearly every row is a centre, and rings say nothing."""
    terms = loss.dual_terms(np.ones(1))
    return terms is not None and bool(np.any(terms.tube > 0) or np.any(terms.low == 0) or np.any(terms.high == 0))


def _keys(X: Collection) -> list[Any]:
    """A value for each row that is equal for equal rows, dense or sparse."""
    try:
        rows = sparse.csr_array(X if sparse.issparse(X) else np.asarray(X, np.float64), dtype=np.float64, copy=True)
    except (TypeError, ValueError):  # a table that holds text
        return [tuple(map(str, row)) for row in np.asarray(X, object)]
    rows.sum_duplicates()
    rows.eliminate_zeros()
    ends = rows.indptr[1:-1]
    parts = zip(np.split(rows.indices.astype(np.int64), ends), np.split(rows.data, ends), strict=True)
    return [indices.tobytes() + values.tobytes() for indices, values in parts][: rows.shape[0]]
