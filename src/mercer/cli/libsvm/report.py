"""The lines that LIBSVM's tools print, which scripts parse."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mercer.cli.libsvm.inputs import LibsvmExamples, LibsvmOptions
from mercer.compute.arrays import Array, Floats
from mercer.io.libsvm_models.model import LibsvmModel

_AT_BOUND = 1 - 1e-9  # a ν model's bound is known only to rounding


def training_lines(
    model: LibsvmModel, estimator: Any, examples: LibsvmExamples, settings: LibsvmOptions
) -> Iterator[str]:
    """For each problem: its steps, the other form's constant, its objective and its support vectors."""
    first, second = np.triu_indices(len(model.label_), 1)
    sizes = {label: int((examples.y == label).sum()) for label in model.label_}
    for number, rho in enumerate(model.rho_):
        coef, objective, steps = (np.zeros(0), 0.0, 0) if estimator is None else _solution(estimator, number)
        total, rows = abs(coef).sum(), len(examples.y)
        bounds = np.full(2, 1.0 if model.svm_type == "one_class" else settings.C)
        if model.is_classifier:
            pair = model.label_[[first[number], second[number]]]
            rows, bounds = sizes[pair[0]] + sizes[pair[1]], bounds * [settings.weight(label) for label in pair]
        yield f"optimization finished, #iter = {steps}"
        if model.svm_type == "nu_svc":  # whose objective has no linear term
            bounds[:], objective = total / (settings.nu * rows), objective + total
            yield f"C = {bounds[0]:f}"
        elif model.svm_type == "nu_svr":  # whose objective has no term in ε
            support = examples.take(estimator.support_)
            without_tube = coef @ ((model.predict(support.X) + rho) / 2 - support.y)
            epsilon, objective = (objective - without_tube) / (total or 1), without_tube
            yield f"epsilon = {epsilon:f}"
        elif model.svm_type != "one_class" and bounds[0] == bounds[1]:
            yield f"nu = {total / (bounds[0] * rows) if total else 0:f}"
        yield f"obj = {objective:f}, rho = {rho:f}"
        yield f"nSV = {len(coef)}, nBSV = {np.count_nonzero(abs(coef) >= _AT_BOUND * np.where(coef > 0, *bounds))}"
    if model.is_classifier:
        yield f"Total nSV = {len(model.sv_coef_)}"


def _solution(estimator: Any, number: int) -> tuple[Floats, float, int]:
    """One problem's coefficients that are not 0, its objective and its steps."""
    coef = estimator.function_.stored_coef
    coef = coef if coef.ndim == 1 else coef.data[coef.indptr[number] : coef.indptr[number + 1]]
    certificate = (estimator.certificate_.parts or [estimator.certificate_])[number]
    return coef, 0.0 - certificate.dual, np.atleast_1d(estimator.n_iter_)[number]


def error_model(model: LibsvmModel, space: str = "") -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={space}{model.probA_[0]:g}"
    )


def validation_lines(predicted: Array, y: Floats, regression: bool) -> list[str]:
    if not regression:
        return [f"Cross Validation Accuracy = {100 * np.mean(predicted == y):g}%"]
    return [f"Cross Validation {line}" for line in _regression_lines(predicted, y)]


def prediction_lines(predicted: Array, y: Floats, regression: bool) -> list[str]:
    if regression:
        return [f"{line} (regression)" for line in _regression_lines(predicted, y)]
    right = np.count_nonzero(predicted == y)
    return [f"Accuracy = {right / len(y) * 100:g}% ({right}/{len(y)}) (classification)"]


def _regression_lines(predicted: Floats, y: Floats) -> list[str]:
    with np.errstate(all="ignore"):
        error = np.mean((predicted - y) ** 2)
        correlation = np.corrcoef(predicted, y)[0, 1] if np.ptp(y) and np.ptp(predicted) else math.nan
    return [f"Mean squared error = {error:g}", f"Squared correlation coefficient = {correlation**2:g}"]
