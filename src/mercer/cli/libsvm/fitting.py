"""Fitting and cross-validating on a LIBSVM file, with LIBSVM's reading of each setting."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from mercer.cli.libsvm import report
from mercer.cli.libsvm.folds import c_random, deal, label_order
from mercer.cli.libsvm.inputs import LibsvmExamples, LibsvmOptions
from mercer.compute.arrays import Array, Floats, Matrix
from mercer.estimators.probabilities import CERTAIN
from mercer.io.data.errors import DataError, warn
from mercer.io.libsvm_models.conversion import ESTIMATORS, as_libsvm
from mercer.io.libsvm_models.model import DENSITY_MARKS, LibsvmModel
from mercer.parameters import check_parameters

_ERROR_FOLDS, _OUTLYING_ERROR = 5, 5 * 2**0.5  # LIBSVM's: the latter is five standard deviations, in mean errors
_NU_ROUNDING = 1e-12  # by which a ν that was typed as the largest feasible one may pass it


@dataclass(frozen=True)
class Run:
    """What the fits of one command share: where their lines go, if anywhere, and the numbers that deal the folds."""

    say: Callable[[str], None] | None
    random: Iterator[int] = field(default_factory=c_random)


def check_settings(examples: LibsvmExamples, settings: LibsvmOptions) -> None:
    """Refuse settings that do not suit the whole file. As in LIBSVM, no fold is checked again."""
    estimator = _estimator(settings)
    check_parameters(estimator, estimator._rules)
    if settings.svm_type == "nu_svc" and settings.nu > examples.largest_nu * (1 + _NU_ROUNDING):
        raise DataError(
            f"the specified nu is infeasible: with these classes' sizes it can be at most {examples.largest_nu:.4g}, "
            f"and it is {settings.nu}. Lower -n, or use -s 0."
        )


def fit(examples: LibsvmExamples, settings: LibsvmOptions, run: Run) -> LibsvmModel:
    """Fit a model with its probabilities, and say the lines that LIBSVM prints for it."""
    model, estimator = _solved(examples, settings)
    if run.say:
        for line in report.training_lines(model, estimator, examples, settings):
            run.say(line)
    if settings.probability and model.is_regressor:
        model.probA_ = np.array([_error_scale(examples, settings, run)])
        if run.say:
            run.say(report.error_model(model, " "))
    elif settings.probability and not model.is_classifier:
        model.prob_density_marks_ = _density_marks(model.decision_function(examples.X))
    return model


def predictions(model: LibsvmModel, X: Matrix, probability: bool) -> tuple[Array, Floats | None]:
    """With probabilities, which come in the file's order of classes, LIBSVM predicts the likeliest."""
    if not probability or model.is_regressor:
        return model.predict(X), None
    if not model.is_classifier:
        return model.predict(X), model.predict_proba(X)[:, ::-1]
    chances = model.predict_proba(X)[:, np.searchsorted(model.classes_, model.label_)]
    return model.label_[chances.argmax(axis=1)], chances


def held_out(examples: LibsvmExamples, settings: LibsvmOptions, n_folds: int, run: Run) -> Floats:
    """Each row's prediction by a model that was fitted without its fold."""
    folds = deal(examples.y, min(n_folds, len(examples.y)), settings.has_classes, run.random)
    if max(map(len, folds)) == len(examples.y):
        raise DataError("There are too few rows to hold any out. Give more, with two or more of each class.")
    result = np.empty(len(examples.y))
    for rows in folds:
        if not len(rows) and not run.say:  # LIBSVM fits for an empty fold too, which shows only in its lines
            continue
        # In the order of the deal, which sets the order of the classes, and so who wins a tied vote.
        training = examples.take(np.concatenate([fold for fold in folds if fold is not rows]))
        model = fit(training, _for_fold(training, settings, run), run)
        if len(rows):
            result[rows] = predictions(model, examples.X[rows], settings.probability and settings.has_classes)[0]
    return result


def _for_fold(training: LibsvmExamples, settings: LibsvmOptions, run: Run) -> LibsvmOptions:
    """A fold's classes may be less even than the file's, and it then takes the largest ν that they allow."""
    nu = min(settings.nu, training.largest_nu) if settings.svm_type == "nu_svc" else settings.nu
    # Only a classifier's probabilities change its predictions. A regressor's are fitted for their lines alone.
    is_said = settings.is_regression and run.say is not None and len(training.y) > 1
    return replace(settings, nu=nu, probability=settings.probability and (settings.has_classes or is_said))


def _estimator(settings: LibsvmOptions) -> Any:
    estimator = ESTIMATORS[settings.svm_type](kernel=settings.kernel)
    return estimator.set_params(
        **{key: value for key, value in vars(settings).items() if key in estimator.get_params()}
    )


def _solved(examples: LibsvmExamples, settings: LibsvmOptions) -> tuple[LibsvmModel, Any]:
    """The model, and the estimator behind it, whose outputs have the model's order and signs; None for a constant."""
    estimator = _estimator(settings)
    y: Array = examples.y
    labels: Floats = np.zeros(0)
    if settings.has_classes:
        labels = label_order(y)
        weights = [settings.weight(label) for label in labels]
        if np.count_nonzero(weights) < 2:
            return _constant(labels, np.sign(weights), settings), None
        numbers = np.array([1, 0]) if len(labels) == 2 else np.arange(len(labels))
        y = numbers[np.argsort(labels)][np.searchsorted(np.sort(labels), y)]
        if settings.svm_type == "c_svc":
            estimator.class_weight = dict(zip(numbers.tolist(), weights, strict=True))
    estimator.fit(examples.X if examples.columns is None else examples.X[:, examples.columns], y)
    model = as_libsvm(estimator, examples.index_base)
    model.label_ = labels.astype(np.int64)
    if examples.columns is not None:
        model.support_vectors_ = examples.columns[model.support_vectors_]
    return model, estimator


def _constant(labels: Floats, has_weight: Floats, settings: LibsvmOptions) -> LibsvmModel:
    """The classifier with no support vectors, for rows in which at most one class has any weight."""
    if len(labels) == 1:
        warn(
            "the training rows are all of one class, which the model will always predict. "
            "For novelty detection, use -s 2."
        )
    else:
        warn("-w leaves a weight to one class at most, so the model will always predict the same.")
    k, (first, second) = len(labels), np.triu_indices(len(labels), 1)
    model = LibsvmModel(settings.svm_type, settings.kernel, settings.degree, settings.gamma, settings.coef0)
    model.empty_probabilities = settings.probability and k == 1
    model.label_, model.nr_sv_ = labels.astype(np.int64), np.zeros(k, np.int64)
    model.rho_ = has_weight[second] - has_weight[first]
    model.probA_ = np.full(len(first) * settings.probability, -CERTAIN.slope)
    model.probB_, model.prob_density_marks_ = np.zeros(len(model.probA_)), np.zeros(0)
    model.sv_coef_ = np.zeros((0, k - 1))
    model.support_vectors_ = np.zeros(0, np.intp) if settings.kernel == "precomputed" else sparse.csr_array((0, 1))
    return model


def _error_scale(examples: LibsvmExamples, settings: LibsvmOptions, run: Run) -> float:
    """The scale of a Laplace distribution, fitted to the held-out errors without their outliers."""
    errors = abs(examples.y - held_out(examples, replace(settings, probability=False), _ERROR_FOLDS, run))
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
