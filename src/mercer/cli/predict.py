"""The commands that apply a saved model to a file: `mercer predict` and `mercer evaluate`."""

import csv
import itertools
import json as json_format
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Annotated, Any

import numpy as np
import typer
from sklearn.base import BaseEstimator, is_regressor
from tqdm import tqdm

from mercer.cli import flags
from mercer.cli.console import Reporter, UsageError, plain_data, printable
from mercer.cli.inputs import (
    ExpectedColumns,
    RowBatch,
    chosen_model,
    final_estimator,
    load_estimator,
    read_batches,
    steps_of,
)
from mercer.cli.output import check_output, text_output
from mercer.cli.predictions import Predictions, classes_of, coverage, figure, measures_of, positive_of
from mercer.io.data.cells import is_number
from mercer.io.data.table import ReadOptions
from mercer.io.errors import quoted

# A spreadsheet in an East Asian locale takes the full-width signs too. Signs alone, as in ++ or -, compute nothing,
# and nor does a sign before one word, as in +ve.
_FORMULA = re.compile(r"(?![+-][A-Za-z]+\Z)\s*[=+\-@＝＋－＠].*[\w\"(]", re.DOTALL)

OutputColumns = dict[str, list[Any]]


@flags.reads_data
def predict(
    model_file: flags.ModelFile,
    data: flags.DataFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    scores: Annotated[bool, typer.Option("--scores", metavar="", help="Add a classifier's decision values.")] = False,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", "--probability", metavar="", help="Add each class's probability.")
    ] = False,
    keep: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Copy these columns from DATA.")] = None,
    json: Annotated[
        bool, typer.Option("--json", metavar="", help="Write one JSON object a line, in place of CSV.")
    ] = False,
    quiet: flags.Quiet = False,
    *,
    reading: ReadOptions,
) -> None:
    """Predict each row of a data file, as CSV.

    Columns are matched by name. The file is streamed, so it may be larger than memory.

    Example: `mercer predict churn.mercer new.csv --keep id -o predictions.csv`
    """
    output = None if output == Path("-") else output
    suffixes = set() if output is None else {suffix.lower() for suffix in output.suffixes[-2:]}
    if suffixes & {".xlsx", ".parquet"}:
        raise UsageError("Predictions are written as text. Name a .csv or .tsv file, or give --json.")
    if output is not None:
        check_output(output, data, model_file, kind="a table of predictions")
    model = chosen_model(load_estimator(model_file))
    if scores and is_regressor(model):
        raise UsageError("--scores needs a classifier. A regression's prediction is its score.")
    if probabilities and not hasattr(model, "predict_proba"):
        raise UsageError(f"{model_file} has no probabilities. Train a classifier with --probability.")

    names = list(dict.fromkeys(flags.column_names(keep)))
    batches = read_batches(data, ExpectedColumns.of(model), reading, keep=names)
    shown = Reporter(json, quiet).shows_bars and (output is not None or not sys.stdout.isatty())
    with text_output(output) as stream, tqdm(unit=" rows", disable=not shown, delay=1) as bar:
        for number, batch in enumerate(batches):
            columns = _columns(model, batch, scores, probabilities)
            if json:
                _write_json(stream, columns)
            else:
                if spellings := getattr(steps_of(model)[-1], "spellings", None):
                    columns["prediction"] = [spellings.get(str(label), str(label)) for label in columns["prediction"]]
                _write_csv(stream, columns, "\t" if ".tsv" in suffixes else ",", with_header=not number)
            bar.update(batch.X.shape[0])


def _columns(model: BaseEstimator, batch: RowBatch, scores: bool, probabilities: bool) -> OutputColumns:
    predicted = model.predict(batch.X)
    if is_regressor(model):
        names = ["prediction"] if predicted.ndim == 1 else [f"prediction_{k + 1}" for k in range(predicted.shape[1])]
        added = dict(zip(names, predicted.reshape(len(predicted), -1).T, strict=True))
    else:
        whole = predicted.dtype.kind == "f" and all(isinstance(label, int) for label in classes_of(model))
        added = {"prediction": predicted.astype(np.int64) if whole else predicted}
    if scores:
        added |= _scores(model, model.decision_function(batch.X))
    if probabilities:
        names = [f"probability_{label}" for label in classes_of(model)]
        added |= dict(zip(names, model.predict_proba(batch.X).T, strict=True))
    kept = {f"input_{name}" if name in added else name: column for name, column in batch.kept.items()}
    return {name: values.tolist() for name, values in (kept | added).items()}


def _scores(model: BaseEstimator, values: Any) -> dict[str, Any]:
    labels = classes_of(model)
    if values.ndim == 1:
        return {"score": values if positive_of(model) == labels[1] else -values}
    if getattr(final_estimator(model), "decision_function_shape", None) == "ovo":
        labels = [f"{first}_vs_{second}" for first, second in itertools.combinations(labels, 2)]
    return {f"score_{label}": column for label, column in zip(labels, values.T, strict=True)}


def _write_csv(stream: IO[str], columns: OutputColumns, separator: str, with_header: bool) -> None:
    on_terminal = stream.isatty()

    def as_text(cells: list[Any]) -> list[Any]:
        """Put an apostrophe before each cell that a spreadsheet would otherwise run as a formula."""
        if not isinstance(cells[0], str):
            return cells
        cells = ["'" + cell if _FORMULA.match(cell) and not is_number(cell.strip()) else cell for cell in cells]
        return [printable(cell) for cell in cells] if on_terminal else cells

    # The writer quotes only the line breaks of its own ending. A bare CR would start a row, and perhaps a formula.
    lines = SimpleNamespace(write=lambda line: stream.write(line.removesuffix("\r\n") + "\n"))
    writer = csv.writer(lines, delimiter=separator, lineterminator="\r\n")
    if with_header:
        writer.writerow(as_text(list(columns)))
    writer.writerows(zip(*map(as_text, columns.values()), strict=True))


def _write_json(stream: IO[str], columns: OutputColumns) -> None:
    for row in zip(*columns.values(), strict=True):
        stream.write(json_format.dumps(plain_data(dict(zip(columns, row, strict=True)))) + "\n")


_WIDEST_MATRIX = 30  # classes; with more, the matrix is unreadable and only its largest entries are shown
_CONFUSIONS_SHOWN = 10


@flags.reads_data
def evaluate(
    model_file: flags.ModelFile,
    data: flags.DataFile,
    target: flags.TargetColumn = None,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
    *,
    reading: ReadOptions,
) -> None:
    """Compare a model's predictions with the right answers in a data file.

    For classes it prints the confusion matrix, precision, recall, AUC and the majority baseline.
    For a regression it prints R-squared and the errors.
    """
    report, model = Reporter(json, quiet), chosen_model(load_estimator(model_file))
    schema = ExpectedColumns.of(model, target)
    report.progress("Predicting")
    measures = measures_of(Predictions.on_batches(model, read_batches(data, schema, reading, True), data), model)
    report.line("Rows", f"{measures['rows']:,}", **measures)
    (_report_regression if "r2" in measures else _report_classification)(report, measures)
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
    majority = max(classes, key=lambda entry: entry["rows"])["label"]
    report.line("Accuracy", f"{measures['accuracy']:.2%} ({measures['correct']:,} right)")
    report.line(
        "Baseline",
        f"{measures['majority_baseline']:.2%}, by always guessing the majority, {quoted(majority)}",
    )
    scope = ", the mean over classes" if positive is None else f" for the class {quoted(positive)}"
    for label, name in {"Precision": "precision", "Recall": "recall", "F1": "f1", "AUC": "auc"}.items():
        if name in measures:
            report.line(label, figure(name, measures[name]) + scope)
    if "log_loss" in measures:
        report.line("Log loss", figure("log_loss", measures["log_loss"]))

    names = ("precision", "recall", "f1")
    rows = [[str(c["label"]), f"{c['rows']:,}", *(figure(name, c[name]) for name in names)] for c in classes]
    report.line("", "")
    report.table("By class", [["", "rows", "precision", "recall", "F1"], *rows])
    report.line("", "")
    _report_confusion(report, [row[0] for row in rows], measures["confusion_matrix"])


def _report_confusion(report: Reporter, labels: list[str], confusion: Any) -> None:
    if len(labels) <= _WIDEST_MATRIX:
        rows = [[label, *(f"{count:,}" for count in row)] for label, row in zip(labels, confusion, strict=True)]
        report.table("Confusion matrix", [["true \\ predicted", *labels], *rows])
        return
    errors = confusion - np.diag(confusion.diagonal())
    worst = np.column_stack(np.unravel_index(np.argsort(-errors, axis=None)[:_CONFUSIONS_SHOWN], errors.shape))
    rows = [[labels[i], labels[j], f"{errors[i, j]:,}"] for i, j in worst if errors[i, j]]
    report.table("Most confused", [["true", "predicted", "rows"], *rows])
