"""`mercer evaluate`, which compares a saved model's predictions with the right answers."""

from dataclasses import replace
from typing import Annotated, Any

import typer

from mercer.cli import flags
from mercer.cli.anomalies import report_detection, set_false_alarms
from mercer.cli.breakdowns import Table, class_table, confusion_table, cutoff_table
from mercer.cli.console import Reporter, UsageError
from mercer.cli.inputs import ExpectedColumns, chosen_model, load_estimator, read_batches, watched
from mercer.cli.measures import coverage, figure, measures_of, metric_name
from mercer.cli.multilabel import LABEL_METRICS
from mercer.cli.predictions import Predictions
from mercer.cli.thresholds import cutoffs, fixed_threshold
from mercer.errors import quoted
from mercer.io.data.table import ReadOptions

_LABELS = {
    "Precision": "precision",
    "Recall": "recall",
    "F1": "f1",
    "AUC": "auc",
    "Avg. precision": "average_precision",
}


@flags.reads_data
def evaluate(
    model_file: flags.ModelFile,
    data: flags.DataFile,
    target: flags.TargetColumn = None,
    threshold: flags.Threshold = None,
    false_alarms: flags.FalseAlarms = None,
    positive: Annotated[
        str | None, typer.Option(metavar="LABEL", help="For an anomaly model: the label that marks an anomaly.")
    ] = None,
    weight: Annotated[str | None, typer.Option(metavar="COLUMN", help="Weigh each row by this column.")] = None,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
    *,
    reading: ReadOptions,
) -> None:
    """Compare a model's predictions with the right answers in a data file.

    For classes it prints the confusion matrix, precision, recall, AUC and the majority baseline, and for two
    of them what each cut-off would flag.
    For a regression it prints R-squared and the errors.
    For a multi-label model it prints F1, exact match and the Hamming loss.
    For an anomaly model it prints the share that is flagged and, if the file has labels, the AUC and the recall.
    """
    report, model = Reporter(json, quiet), chosen_model(load_estimator(model_file))
    schema = replace(ExpectedColumns.of(model, target), weight=weight)
    is_detector = set_false_alarms(model, false_alarms, threshold)
    if positive is not None and not is_detector:
        raise UsageError("--positive is for an anomaly model. A classifier's positive class is set in training.")
    cut = fixed_threshold(threshold, model)
    report.progress("Predicting")
    if is_detector:
        batches = read_batches(data, replace(schema, needs_target=target is not None), reading, True)
        _report_table(report, report_detection(report, model, batches, data, positive))
        report.finish()
        return
    predictions = Predictions.on_batches(model, watched(read_batches(data, schema, reading, True), model), data)
    predictions = predictions if cut is None else predictions.cut_at(cut, model)
    measures = measures_of(predictions, model)
    weighted = "" if weight is None else f", weighted by {quoted(weight)} in every share"
    report.line("Rows", f"{measures['rows']:,}{weighted}", **measures)
    if "labels" in measures:
        _report_labels(report, measures)
    else:
        (_report_regression if "r2" in measures else _report_classification)(report, measures)
    if measures.get("positive") is not None:
        report.note(cutoffs=(cuts := cutoffs(predictions, measures["positive"])))
        _report_table(report, cutoff_table(cuts, predictions.probabilities is not None))
    report.finish()


def _report_regression(report: Reporter, measures: dict[str, Any]) -> None:
    shown = {name: figure(name, value) for name, value in measures.items()}
    report.line("R²", shown["r2"])
    report.line("RMSE", f"{shown['rmse']}; always predicting the mean gives {shown['baseline_rmse']}")
    report.line("MAE", shown["mae"])
    report.line("Largest error", shown["max_error"])
    if "quantile" in measures:
        report.line("Coverage", coverage(measures))


def _report_classification(report: Reporter, measures: dict[str, Any]) -> None:
    classes, positive = measures["classes"], measures["positive"]
    majority = max(classes, key=lambda entry: entry["share"])["label"]
    report.line("Accuracy", f"{measures['accuracy']:.2%} ({measures['correct']:,} right)")
    report.line(
        "Baseline",
        f"{measures['majority_baseline']:.2%}, by always guessing the majority, {quoted(majority)}",
    )
    scope = ", the mean over classes" if positive is None else f" for the class {quoted(positive)}"
    for label, name in _LABELS.items():
        if name in measures:
            report.line(label, figure(name, measures[name]) + scope)
    if "log_loss" in measures:
        report.line("Log loss", figure("log_loss", measures["log_loss"]))

    _report_table(report, class_table("By class", classes))
    _report_table(report, confusion_table(measures))


def _report_labels(report: Reporter, measures: dict[str, Any]) -> None:
    for metric in LABEL_METRICS:
        name = metric_name(metric)
        report.line(name[0].upper() + name[1:], figure(metric, measures[metric]))
    _report_table(report, class_table("By label", measures["labels"]))


def _report_table(report: Reporter, table: Table) -> None:
    if len(table.rows) > 1:
        report.line("", "")
        report.table(*table)
