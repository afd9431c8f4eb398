"""`mercer info`."""

from sklearn.base import is_classifier, is_regressor

from mercer.cli import describe, flags
from mercer.cli.console import Reporter
from mercer.cli.parts import chosen_model, column_kinds, steps_of
from mercer.cli.predictions import classes_of
from mercer.cli.rows import load_estimator
from mercer.io import PreparedModel
from mercer.io.data.errors import counted, listed, quoted


def info(model_file: flags.ModelFile, json: flags.Json = False) -> None:
    """Describe a saved model: what it takes, how it was fitted, and its certificate."""
    report, saved = Reporter(json), load_estimator(model_file)
    model = chosen_model(saved)
    task = "regression" if is_regressor(model) else "classification" if is_classifier(model) else "novelty detection"
    target = getattr(model, "target", None)
    report.line("Task", task + (f" of {quoted(target)}" if target else ""), task=task, target=target)
    if is_classifier(model):
        report.line("Classes", listed(classes_of(model), 30), classes=classes_of(model))
        calibrated = hasattr(model, "predict_proba")
        report.line("Probabilities", "yes" if calibrated else "no", probabilities=calibrated)
    if isinstance(model, PreparedModel):
        _report_prepared(report, model)
    else:
        _report_inputs(report, model)
    if (best := getattr(saved, "best_params_", None)) is not None:
        report.line("Tuned", describe.settings(best), tuned=best)
    describe.report_estimator(report, model)
    report.finish()


def _report_prepared(report: Reporter, model: PreparedModel) -> None:
    width = counted(model.n_features_in_, "column" if model.kinds else "feature")
    base = "" if model.index_base is None else f", numbered from {model.index_base}"
    report.note(rows=model.n_rows_, features=model.n_features_in_, index_base=model.index_base)
    report.line("Trained on", f"{counted(model.n_rows_, 'row')} and {width}{base}")
    describe.report_preparation(report, model)
    if model.threshold is not None:
        report.line("Threshold", describe.threshold_rule(model), threshold=model.threshold)


def _report_inputs(report: Reporter, model: object) -> None:
    """Of a model saved from Python or by LIBSVM."""
    steps = steps_of(model)
    if columns := dict.fromkeys(getattr(steps[0], "feature_names_in_", ())) | column_kinds(model):
        report.line("Columns", listed(columns, 30), columns=columns, features=len(columns))
    elif (width := getattr(steps[0], "n_features_in_", None)) is not None:
        report.line("Features", f"{width:,}", features=width)
    if names := [type(step).__name__ for step in steps[:-1]]:
        report.line("Preparation", ", ".join(names), preparation=names)
