"""`mercer evaluate`, which compares a saved model's predictions with the right answers."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import typer

from mercer.cli import flags
from mercer.cli.console import Reporter
from mercer.cli.inputs import ExpectedColumns, chosen_model, load_estimator, read_batches, watched
from mercer.cli.measures import coverage, figure, measures_of, metric_name
from mercer.cli.multilabel import LABEL_METRICS
from mercer.cli.predictions import Predictions
from mercer.cli.thresholds import cutoffs, fixed_threshold
from mercer.errors import quoted
from mercer.io.data.table import ReadOptions

_WIDEST_MATRIX = 30  # classes; with more, the matrix is unreadable and only its largest entries are shown
_CONFUSIONS_SHOWN = 10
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
    """
    report, model = Reporter(json, quiet), chosen_model(load_estimator(model_file))
    schema, cut = replace(ExpectedColumns.of(model, target), weight=weight), fixed_threshold(threshold, model)
    report.progress("Predicting")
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
        _report_cutoffs(report, cutoffs(predictions, measures["positive"]), predictions.probabilities is not None)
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

    _report_each(report, "By class", classes)
    report.line("", "")
    _report_confusion(report, [str(entry["label"]) for entry in classes], measures["confusion_matrix"])


def _report_labels(report: Reporter, measures: dict[str, Any]) -> None:
    for metric in LABEL_METRICS:
        name = metric_name(metric)
        report.line(name[0].upper() + name[1:], figure(metric, measures[metric]))
    _report_each(report, "By label", measures["labels"])


def _report_each(report: Reporter, title: str, entries: list[dict[str, Any]]) -> None:
    names = ("precision", "recall", "f1")
    rows = [[str(c["label"]), f"{c['rows']:,}", *(figure(name, c[name]) for name in names)] for c in entries]
    report.line("", "")
    report.table(title, [["", "rows", "precision", "recall", "F1"], *rows])


def _report_cutoffs(report: Reporter, table: list[dict[str, Any]], are_probabilities: bool) -> None:
    """Each cut-off is shown as it would be typed."""
    report.note(cutoffs=table)
    rows = [
        [
            f"{'' if are_probabilities else 'score='}{cut['threshold']:.12g}",
            f"{cut['flagged']:,}",
            *(figure(name, cut[name]) for name in ("precision", "recall")),
        ]
        for cut in table
    ]
    if rows:
        report.line("", "")
        report.table("Cut-offs", [["--threshold", "rows flagged", "precision", "recall"], *rows])


def _report_confusion(report: Reporter, labels: list[str], confusion: Any) -> None:
    if len(labels) <= _WIDEST_MATRIX:
        rows = [[label, *(f"{count:,}" for count in row)] for label, row in zip(labels, confusion, strict=True)]
        report.table("Confusion matrix", [["true \\ predicted", *labels], *rows])
        return
    errors = confusion - np.diag(confusion.diagonal())
    worst = np.column_stack(np.unravel_index(np.argsort(-errors, axis=None)[:_CONFUSIONS_SHOWN], errors.shape))
    rows = [[labels[i], labels[j], f"{errors[i, j]:,}"] for i, j in worst if errors[i, j]]
    report.table("Most confused", [["true", "predicted", "rows"], *rows])
