"""A fitted model and its scores, in words."""

import math
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.preprocessing import MinMaxScaler

from mercer.cli.console import Report
from mercer.cli.parts import final_estimator
from mercer.estimators.restricted import is_restricted
from mercer.io import PreparedModel, TableEncoder
from mercer.io.data.errors import counted, listed, quoted
from mercer.io.preparation.dates import DATE_KINDS

_NAMES = {
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "auc": "AUC",
    "f1": "F1",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log loss",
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


def report_preparation(report: Report, model: PreparedModel, unused: list[str] | None = None) -> None:
    step = model.preparation_
    if isinstance(step, TableEncoder):
        lines = _table_steps(step)
        report.note(columns=step.kinds_)
    elif step is None:
        lines = ["none: the features are used as they are"]
    else:
        lines = ["each feature scaled to [-1, 1]" + ("" if isinstance(step, MinMaxScaler) else ", keeping zeros")]
    if unused:
        lines.append(f"not used, being the same in every row: {listed(unused)}")
    if is_regressor(model) and (model.target_mean_, model.target_scale_) != (0, 1):
        lines.append("the target standardised; predictions are in its own units")
    report.note(preparation=lines)
    for number, line in enumerate(lines):
        report.line("" if number else "Preparation", line)


def _table_steps(encoder: TableEncoder) -> list[str]:
    lines = []
    for name, step, columns in encoder.transformer_.transformers_:
        if name in ("scaled", "unscaled"):
            done = "standardised" if name == "scaled" else "not scaled"
            lines.append(f"{done}, with the median for missing cells: {listed(columns)}")
        elif name == "categories":
            total = sum(map(len, step.categories_))
            lines.append(f"one-hot encoded, {total:,} {'category' if total == 1 else 'categories'}: {listed(columns)}")
        elif name.startswith("text"):
            lines.append(f"TF-IDF of {counted(len(step.vocabulary_), 'term')}: {quoted(columns)}")
    used = {
        name for _, step, columns in encoder.transformer_.transformers_ if step != "drop" for name in np.ravel(columns)
    }
    if barren := [name for name in encoder.kinds_ if name not in used]:
        lines.append(f"not used, having no words or repeated categories: {listed(barren)}")
    for spelling in DATE_KINDS:
        if dates := [name for name, kind in encoder.kinds_.items() if kind == spelling]:
            lines.append(
                f"{spelling.replace('_', '-', 1).replace('_', ' ')}s taken as numbers of days: {listed(dates)}"
            )
    return lines


def report_estimator(report: Report, model: Any) -> None:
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
