"""Fitting and cross-validating on a LIBSVM file, with LIBSVM's reading of each setting."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from mercer.cli.libsvm.folds import deal, label_order
from mercer.compute.arrays import Array, Floats, Indices, Matrix
from mercer.io.data.errors import DataError, place, warn
from mercer.io.data.libsvm import LibsvmRows
from mercer.io.libsvm_models.conversion import ESTIMATORS, LARGEST_LABEL, as_libsvm
from mercer.io.libsvm_models.model import DENSITY_MARKS, KERNELS, SVM_TYPES, LibsvmModel

_ERROR_FOLDS, _OUTLYING_ERROR = 5, 5 * 2**0.5  # LIBSVM's: the latter is five standard deviations, in mean errors


@dataclass(frozen=True)
class Settings:
    """The flags of svm-train, with its defaults."""

    s: int = 0
    t: int = 2
    degree: int = 3
    gamma: float = 0.0
    coef0: float = 0.0
    C: float = 1.0
    nu: float = 0.5
    epsilon: float = 0.1
    cache_size: float = 100.0
    tol: float = 1e-3
    shrinking: bool = True
    probability: bool = False
    weights: tuple[tuple[int, float], ...] = ()

    @property
    def svm_type(self) -> str:
        return SVM_TYPES[self.s]

    @property
    def kernel(self) -> str:
        return KERNELS[self.t]

    @property
    def has_classes(self) -> bool:
        return self.svm_type.endswith("svc")

    def weight(self, label: float) -> float:
        return float(np.prod([weight for given, weight in self.weights if given == label]))


@dataclass(frozen=True)
class Examples:
    """Labelled rows. Under a precomputed kernel, row i's own column of X is `columns[i]`."""

    X: Matrix
    y: Floats
    index_base: int = 1
    columns: Indices | None = None

    @classmethod
    def of(cls, rows: LibsvmRows, settings: Settings) -> "Examples":
        y = rows.labels
        if settings.has_classes and (bad := np.flatnonzero((y != y.round()) | (abs(y) > LARGEST_LABEL))).size:
            raise DataError(
                f"{place(rows.file, rows.lines[bad[0]])}: the class {y[bad[0]]} is not a 32-bit integer. "
                "Number the classes, or for regression give -s 3."
            )
        if settings.kernel != "precomputed":
            return cls(rows.matrix(None, max(1, rows.largest_index + 1 - rows.index_base)), y, rows.index_base)
        serials, K = rows.kernel_matrix()
        if (bad := np.flatnonzero((serials < 1) | (serials > K.shape[1]))).size:
            raise DataError(
                f"{place(rows.file, rows.lines[bad[0]])}: with -t 4, a row must start with 0:serial, "
                f"a number from 1 to {K.shape[1]}."
            )
        return cls(K, y, columns=serials - 1)

    def take(self, rows: Indices) -> "Examples":
        return replace(
            self, X=self.X[rows], y=self.y[rows], columns=None if self.columns is None else self.columns[rows]
        )


def fit(examples: Examples, settings: Settings) -> tuple[LibsvmModel, Any]:
    """The model, and the estimator behind it, whose outputs have the model's order and signs; None for one class."""
    estimator = ESTIMATORS[settings.svm_type](kernel=settings.kernel)
    estimator.set_params(**{key: value for key, value in vars(settings).items() if key in estimator.get_params()})
    y: Array = examples.y
    labels: Floats = np.zeros(0)
    if settings.has_classes:
        labels = label_order(y)
        if len(labels) == 1:
            return _constant(int(labels[0]), settings), None
        numbers = np.array([1, 0]) if len(labels) == 2 else np.arange(len(labels))
        y = numbers[np.argsort(labels)][np.searchsorted(np.sort(labels), y)]
        if settings.svm_type == "c_svc":
            estimator.class_weight = dict(zip(numbers.tolist(), map(settings.weight, labels), strict=True))
    estimator.fit(examples.X if examples.columns is None else examples.X[:, examples.columns], y)
    model = as_libsvm(estimator, examples.index_base)
    model.label_ = labels.astype(np.int64)
    if examples.columns is not None:
        model.support_vectors_ = examples.columns[model.support_vectors_]
    if settings.probability and model.is_regressor:
        model.probA_ = np.array([_error_scale(examples, settings)])
    elif settings.probability and not model.is_classifier:
        model.prob_density_marks_ = _density_marks(model.decision_function(examples.X))
    return model, estimator


def predictions(model: LibsvmModel, X: Matrix, probability: bool) -> tuple[Array, Floats | None]:
    """With probabilities, which come in the file's order of classes, LIBSVM predicts the likeliest."""
    if not probability or model.is_regressor:
        return model.predict(X), None
    if not model.is_classifier:
        return model.predict(X), model.predict_proba(X)[:, ::-1]
    chances = model.predict_proba(X)[:, np.searchsorted(model.classes_, model.label_)]
    return model.label_[chances.argmax(axis=1)], chances


def held_out(examples: Examples, settings: Settings, n_folds: int) -> Floats:
    """Each row's prediction by a model that was fitted without its fold."""
    settings = replace(settings, probability=settings.probability and settings.has_classes)
    folds = deal(examples.y, min(n_folds, len(examples.y)), settings.has_classes)
    if len(folds) < 2:
        raise DataError("There are too few rows to hold any out. Give more, with two or more of each class.")
    result = np.empty(len(examples.y))
    for rows in folds:
        # In the order of the deal, which sets the order of the classes, and so who wins a tied vote.
        model, _ = fit(examples.take(np.concatenate([fold for fold in folds if fold is not rows])), settings)
        result[rows] = predictions(model, examples.X[rows], settings.probability)[0]
    return result


def _constant(label: int, settings: Settings) -> LibsvmModel:
    warn(
        "the training rows are all of one class, which the model will always predict. For novelty detection, use -s 2."
    )
    model = LibsvmModel(settings.svm_type, "linear")
    model.label_, model.nr_sv_ = np.array([label]), np.array([0])
    model.rho_ = model.probA_ = model.probB_ = model.prob_density_marks_ = np.zeros(0)
    model.sv_coef_, model.support_vectors_ = np.zeros((0, 0)), sparse.csr_array((0, 1))
    return model


def _error_scale(examples: Examples, settings: Settings) -> float:
    """The scale of a Laplace distribution, fitted to the held-out errors without their outliers."""
    errors = abs(examples.y - held_out(examples, settings, _ERROR_FOLDS))
    return float(errors[errors <= _OUTLYING_ERROR * errors.mean()].mean())


def _density_marks(values: Floats) -> Floats:
    """Midpoints between 0 and the quintiles of the outliers' values and of the inliers'."""
    outliers, inliers, bins = np.sort(values[values < 0]), np.sort(values[values >= 0]), DENSITY_MARKS // 2
    if min(len(outliers), len(inliers)) < bins:
        warn(f"the model has no probabilities: they need {bins} inliers and {bins} outliers among the training rows.")
        return np.zeros(0)
    steps = np.arange(bins)
    edges = np.r_[outliers[steps * len(outliers) // bins], 0.0, inliers[(steps + 1) * len(inliers) // bins - 1]]
    return (edges[:-1] + edges[1:]) / 2
