"""A fitted model and its scores, in words."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.preprocessing import MinMaxScaler

from mercer.cli.console import Reporter
from mercer.cli.parts import final_estimator
from mercer.estimators.restricted import is_restricted
from mercer.io import PreparedModel, TableEncoder
from mercer.io.data.errors import counted, listed, quoted

_NAMES = {
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "auc": "AUC",
    "f1": "F1",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log loss",
}
_TAKEN = {
    "date": "dates taken as numbers of days",
    "day_first_date": "day-first dates taken as numbers of days",
    "month_first_date": "month-first dates taken as numbers of days",
    "duration": "durations taken as numbers of seconds",
    "string": "given to the kernel as strings",
}
_SHARES = ("accuracy", "balanced_accuracy", "precision", "recall", "majority_baseline")
_RUN_TIME_SETTINGS = ("verbose", "n_jobs", "cache_size", "random_state", "warm_start")
_CERTIFICATE_FIELDS = ("status", "converged", "kkt_violation", "primal", "dual", "gap", "gap_error", "centers")


def metric_name(metric: str) -> str:
    return _NAMES.get(metric, metric)


def figure(metric: str, value: float) -> str:
    if math.isnan(value):
        return "undefined"
    if metric in _SHARES:
        return f"{value:.2%}"
    if metric in ("r2", "auc", "f1", "log_loss"):
        return f"{value:.4f}"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def summary(measures: dict[str, Any], metric: str) -> str:
    """The chosen metric, and what it takes to judge it."""
    if "r2" in measures:
        shown = dict.fromkeys([metric, "r2", "rmse", "mae"])
        errors = ", ".join(f"{metric_name(name)} {figure(name, measures[name])}" for name in shown)
        return f"{coverage(measures)}; {errors}" if "quantile" in measures else errors
    accuracy = f"accuracy {measures['accuracy']:.2%} ({measures['correct']:,} of {measures['rows']:,})"
    first = "" if metric == "accuracy" else f"{metric_name(metric)} {figure(metric, measures.get(metric, math.nan))}, "
    return f"{first}{accuracy}; the majority class is {measures['majority_baseline']:.2%}"


def coverage(measures: dict[str, Any]) -> str:
    return f"{measures['share_below']:.1%} of targets are at most the predicted {measures['quantile']:g} quantile"


def report_preparation(
    report: Reporter, model: PreparedModel, constant: Sequence[str] = (), identifiers: Sequence[str] = ()
) -> None:
    step = model.preparation_
    if isinstance(step, TableEncoder):
        lines = _table_steps(step)
        report.note(columns=step.kinds_)
    elif step is None:
        lines = ["none: the features are used as they are"]
    else:
        lines = ["each feature scaled to [-1, 1]" + ("" if isinstance(step, MinMaxScaler) else ", keeping zeros")]
    if constant:
        lines.append(f"not used, being the same in every row: {listed(constant)}")
    if identifiers:
        lines.append(f"not used, being IDs or row numbers (--keep uses them): {listed(identifiers)}")
        report.note(identifiers=identifiers)
    if is_regressor(model) and (model.target_mean_, model.target_scale_) != (0, 1):
        lines.append("the target standardised; predictions are in its own units")
    report.note(preparation=lines)
    for number, line in enumerate(lines):
        report.line("" if number else "Preparation", line)


def _table_steps(encoder: TableEncoder) -> list[str]:
    lines, is_scaled = [], (encoder.mean_ != 0) | (encoder.scale_ != 1)
    for done, chosen in (("standardised", is_scaled), ("not scaled", ~is_scaled)):
        if columns := list(itertools.compress(encoder.numeric_columns_, chosen)):
            lines.append(f"{done}, with the median for missing cells: {listed(columns)}")
    if total := sum(map(len, encoder.categories_.values())):
        noun = "category" if total == 1 else "categories"
        lines.append(f"one-hot encoded, {total:,} {noun}: {listed(encoder.categories_)}")
    lines += [f"TF-IDF of {counted(len(terms), 'term')}: {quoted(name)}" for name, terms in encoder.terms_.items()]
    used = set(encoder.feature_columns())
    if barren := [name for name in encoder.kinds_ if name not in used]:
        lines.append(f"not used, having no repeated words or categories: {listed(barren)}")
    for kind, done in _TAKEN.items():
        if columns := encoder.columns_of(kind):
            lines.append(f"{done}: {listed(columns)}")
    return lines


def report_estimator(report: Reporter, model: Any) -> None:
    estimator = final_estimator(model)
    if not hasattr(estimator, "function_"):  # a calibrated classifier holds a machine for each fold
        report.line("Model", repr(estimator), estimator=type(estimator).__name__)
        return
    name, defaults = type(estimator).__name__, type(estimator)().get_params(deep=False)
    parameters = estimator.get_params(deep=False)
    telling = {
        key: value
        for key, value in parameters.items()
        if key in ("kernel", "loss", "C") or (key not in _RUN_TIME_SETTINGS and repr(value) != repr(defaults[key]))
    }
    if isinstance(parameters.get("gamma"), str) and isinstance(estimator.kernel, str):  # show what the data made it
        telling |= {key: value for key, value in vars(estimator.kernel_).items() if key == "gamma" and value}
    if "lam" in parameters:
        telling["lam"] = estimator.lam_
    report.line("Model", f"{name}({settings(telling)})", estimator=name, parameters=parameters)

    centers = np.shape(estimator.function_.stored_coef)[0]
    is_sparse = not hasattr(estimator, "loss_") or estimator.loss_.dual_terms(np.ones(1)) is not None
    label = "Support vectors" if is_sparse and not is_restricted(estimator) else "Centres"
    share = f" ({centers / model.n_rows_:.1%} of the rows)" if hasattr(model, "n_rows_") else ""
    report.line(label, f"{centers:,}{share}", support_vectors=centers)

    if (certificate := getattr(estimator, "certificate_", None)) is None:
        report.line("Certificate", "none: the model's file does not hold one", certificate=None)
    else:
        facts = {field: getattr(certificate, field) for field in _CERTIFICATE_FIELDS}
        report.line("Certificate", str(certificate), certificate=facts)


def settings(parameters: dict[str, Any]) -> str:
    return ", ".join(f"{k}={v:.6g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in parameters.items())


def threshold_rule(model: PreparedModel) -> str:
    score = "probability" if hasattr(model, "predict_proba") else "score"
    return f"predict {quoted(model.positive_)} where its {score} is at least {model.threshold:.4g}"
