"""`mercer info`, which describes a fitted model in words. `mercer train` reports its model in the same words."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.preprocessing import MinMaxScaler

from mercer.additive.estimators import AdditiveModel
from mercer.additive.summary import additive_lines
from mercer.auto import AnomalyDetector
from mercer.auto.estimators import AutoModel
from mercer.auto.summary import column_names, estimate_lines, kinds_text, model_lines
from mercer.cli import flags
from mercer.cli.console import Reporter
from mercer.cli.inputs import (
    chosen_model,
    column_kinds,
    detector_of,
    final_estimator,
    is_multilabel,
    load_estimator,
    steps_of,
)
from mercer.cli.predictions import classes_of
from mercer.errors import counted, listed, quoted
from mercer.estimators.linear import LinearMachine
from mercer.io import PreparedModel, TableEncoder
from mercer.process import GaussianProcessRegressor
from mercer.tables.estimator import TableEstimator

_TAKEN = {
    "date": "dates taken as numbers of days",
    "day_first_date": "day-first dates taken as numbers of days",
    "month_first_date": "month-first dates taken as numbers of days",
    "duration": "durations taken as numbers of seconds",
    "string": "given to the kernel as strings",
}
_RUN_TIME_SETTINGS = ("verbose", "n_jobs", "cache_size", "random_state", "warm_start")
_CERTIFICATE_FIELDS = ("status", "converged", "kkt_violation", "primal", "dual", "gap", "gap_error", "centers")


def info(model_file: flags.ModelFile, json: flags.Json = False) -> None:
    """Describe a saved model: what it takes, how it was fitted, and its certificate."""
    report, saved = Reporter(json), load_estimator(model_file)
    model = chosen_model(saved)
    task = "regression" if is_regressor(model) else "classification" if is_classifier(model) else "novelty detection"
    task, target = "anomaly" if detector_of(model) else task, getattr(model, "target", None)
    subject = f" of {quoted(target)}" if target else ""
    report.line("Task", "multi-label " * is_multilabel(model) + task + subject, task=task, target=target)
    if is_classifier(model):
        title = "Labels" if is_multilabel(model) else "Classes"
        report.line(title, listed(classes_of(model), 30), **{title.lower(): classes_of(model)})
        calibrated = hasattr(model, "predict_proba")
        report.line("Probabilities", "yes" if calibrated else "no", probabilities=calibrated)
    if isinstance(model, PreparedModel):
        _report_prepared(report, model)
    else:
        _report_inputs(report, model)
    if (best := getattr(saved, "best_params_", None)) is not None:
        report.line("Tuned", settings(best), tuned=best)
    report_estimator(report, model)
    report.finish()


def _report_prepared(report: Reporter, model: PreparedModel) -> None:
    width = counted(model.n_features_in_, "column" if model.kinds else "feature")
    base = "" if model.index_base is None else f", numbered from {model.index_base}"
    report.note(rows=model.n_rows_, features=model.n_features_in_, index_base=model.index_base)
    report.line("Trained on", f"{counted(model.n_rows_, 'row')} and {width}{base}")
    report_preparation(report, model)
    if model.threshold is not None:
        report.line("Threshold", threshold_rule(model), threshold=model.threshold)


def _report_inputs(report: Reporter, model: object) -> None:
    """Report the columns and steps of a model that was saved from Python or by LIBSVM."""
    steps = steps_of(model)
    if columns := dict.fromkeys(getattr(steps[0], "feature_names_in_", ())) | column_kinds(model):
        report.line("Columns", listed(columns, 30), columns=columns, features=len(columns))
    elif (width := getattr(steps[0], "n_features_in_", None)) is not None:
        report.line("Features", f"{width:,}", features=width)
    if names := [type(step).__name__ for step in steps[:-1]]:
        report.line("Preparation", ", ".join(names), preparation=names)


def report_preparation(
    report: Reporter, model: PreparedModel, constant: Sequence[str] = (), identifiers: Sequence[str] = ()
) -> None:
    step = model.preparation_
    if isinstance(model.estimator_, TableEstimator):
        kinds, is_automatic = column_kinds(model), isinstance(model.estimator_, AutoModel)
        how = "learned with the kernels" if is_automatic else "none, as the terms read the rows as they are"
        if detector_of(model):
            how = "numbers standardised, and categories and missing cells weighted by their rarity"
        lines = [how + f"; the columns are {kinds_text(kinds)}" * bool(kinds)]
        report.note(columns=kinds)
    elif isinstance(step, TableEncoder):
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


def report_estimator(report: Reporter, model: BaseEstimator) -> None:
    estimator = final_estimator(model)
    if isinstance(estimator, AutoModel):
        _report_automatic(report, estimator)
        return
    if isinstance(estimator, AdditiveModel):
        _report_additive(report, estimator)
        return
    if isinstance(estimator, AnomalyDetector):
        _report_detector(report, estimator)
        return
    if isinstance(estimator, GaussianProcessRegressor):
        name = type(estimator).__name__
        report.line("Model", f"{name}(kernel={estimator.kernel_!r})", estimator=name, status=estimator.status_)
        return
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

    _report_size(report, model, estimator)
    _report_certificate(report, estimator)


def _report_certificate(report: Reporter, estimator: BaseEstimator) -> None:
    if (certificate := getattr(estimator, "certificate_", None)) is None:
        report.line("Certificate", "none: the model's file does not hold one", certificate=None)
    else:
        facts = {field: getattr(certificate, field) for field in _CERTIFICATE_FIELDS}
        report.line("Certificate", str(certificate), certificate=facts)


def _report_automatic(report: Reporter, model: AutoModel) -> None:
    members = [
        {"kernel": member.name, "share": share, "rows": member.rows, "centers": len(member.machine.dual_coef_)}
        for member, share in zip(model.members_, model.blend_.shares, strict=True)
    ]
    name = type(model).__name__
    report.line("Model", name, estimator=name, parameters=model.get_params(), status=model.status_, members=members)
    report.note(importances=dict(zip(column_names(model), model.feature_importances_, strict=True)))
    report.note(estimates={metric: vars(estimate) for metric, estimate in model.estimates_.items()})
    for label, text in model_lines(model) + estimate_lines(model):
        report.line(label, text)


def _report_additive(report: Reporter, model: AdditiveModel) -> None:
    name = type(model).__name__
    terms = [{"term": term, "df": model.term_df_[term], "share": model.term_shares_[term]} for term in model.terms_]
    report.line("Model", name, estimator=name, parameters=model.get_params(), terms=terms)
    report.note(df=model.df_, sigma=model.sigma_, deviance_explained=model.deviance_explained_)
    for label, text in additive_lines(model):
        report.line(label, text)
    _report_certificate(report, model)


def _report_detector(report: Reporter, model: AnomalyDetector) -> None:
    machine, name = model.machine_, type(model).__name__
    kernel = f"a one-class SVM with nu={machine.nu:g} and an L1 Laplacian kernel, gamma={machine.kernel_.gamma:.6g}"
    report.line("Model", f"{name}: {kernel}", estimator=name, parameters=model.get_params())
    report.line("Support vectors", f"{len(machine.support_):,}", support_vectors=len(machine.support_))
    _report_certificate(report, machine)
    rule = f"flag a score above {-model.offset_:.4g}, for false alarms on {100 * model.false_alarms:g}% of normal rows"
    report.line("Threshold", rule, threshold=-model.offset_, false_alarms=model.false_alarms)


def _report_size(report: Reporter, model: BaseEstimator, estimator: BaseEstimator) -> None:
    if isinstance(estimator, LinearMachine):
        outputs, features = estimator.function_.centers.shape
        text = f"{counted(outputs, 'function')} of {counted(features, 'feature')}; no rows are kept"
        report.line("Weights", text, support_vectors=None)
        return
    centers = np.shape(estimator.function_.stored_coef)[0]
    is_sparse = not hasattr(estimator, "loss_") or estimator.loss_.dual_terms(np.ones(1)) is not None
    label = "Support vectors" if is_sparse and not getattr(estimator, "has_centers", False) else "Centres"
    share = f" ({centers / model.n_rows_:.1%} of the rows)" if hasattr(model, "n_rows_") else ""
    report.line(label, f"{centers:,}{share}", support_vectors=centers)


def settings(parameters: dict[str, Any]) -> str:
    return ", ".join(f"{k}={v:.6g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in parameters.items())


def threshold_rule(model: PreparedModel) -> str:
    score = "probability" if hasattr(model, "predict_proba") else "score"
    return f"predict {quoted(model.positive_)} where its {score} is at least {model.threshold:.4g}"
