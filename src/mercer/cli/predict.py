"""`mercer predict`, which applies a saved model to a file."""

import itertools
import sys
from pathlib import Path
from typing import Annotated

import typer
from sklearn.base import BaseEstimator, is_regressor
from tqdm import tqdm

from mercer.cli import flags
from mercer.cli.anomalies import flagged, set_false_alarms
from mercer.cli.console import Reporter, UsageError
from mercer.cli.inputs import (
    ExpectedColumns,
    chosen_model,
    is_multilabel,
    load_estimator,
    read_batches,
    watched,
)
from mercer.cli.output import text_output
from mercer.cli.predictions import classes_of, labels_at, positive_of, positive_score, scores_pairs
from mercer.cli.tables import Columns, as_written, beside, by_class, check_table, write_csv, write_json
from mercer.cli.thresholds import fixed_threshold
from mercer.compute.arrays import Collection, Floats
from mercer.io.data.table import ReadOptions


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
    interval: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="Add the ends of a regression's interval, such as 0.9.")
    ] = None,
    threshold: flags.Threshold = None,
    false_alarms: flags.FalseAlarms = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Copy these columns from DATA.")] = None,
    json: Annotated[
        bool, typer.Option("--json", metavar="", help="Write one JSON object a line, in place of CSV.")
    ] = False,
    quiet: flags.Quiet = False,
    *,
    reading: ReadOptions,
) -> None:
    """Predict each row of a data file, as CSV.

    Columns are matched by name. The file is streamed, so it may be larger than memory. An anomaly model gives
    `anomaly` or `normal`, and a score that is higher the more unusual the row is.

    Example: `mercer predict churn.mercer new.csv --keep id -o predictions.csv`
    """
    output = None if output == Path("-") else output
    if output is not None:
        check_table(output, data, model_file)
    model = chosen_model(load_estimator(model_file))
    is_detector = set_false_alarms(model, false_alarms, threshold)
    if scores and is_regressor(model):
        raise UsageError("--scores needs a classifier. A regression's prediction is its score.")
    if probabilities and not hasattr(model, "predict_proba"):
        raise UsageError(f"{model_file} has no probabilities. Train a classifier with --probability.")
    if interval is not None and not hasattr(model, "predict_interval"):
        raise UsageError(f"{model_file} has no intervals. Train a regression with --auto, --terms or --loss squared.")
    if interval is not None and not 0 < interval < 1:
        raise UsageError(f"--interval must be between 0 and 1, such as 0.9, not {interval:g}.")

    names, cut = list(dict.fromkeys(flags.column_names(keep))), fixed_threshold(threshold, model)
    batches = watched(read_batches(data, ExpectedColumns.of(model), reading, keep=names), model)
    shown = Reporter(json, quiet).shows_bars and (output is not None or not sys.stdout.isatty())
    with text_output(output) as stream, tqdm(unit=" rows", disable=not shown, delay=1) as bar:
        for number, batch in enumerate(batches):
            added = flagged(model, batch.X) if is_detector else _predicted(model, batch.X, cut, spelled=not json)
            if scores and not is_detector:
                added |= _scores(model, model.decision_function(batch.X))
            if probabilities:
                added |= by_class("probability", classes_of(model), model.predict_proba(batch.X))
            if interval is not None:
                added |= dict(zip(("low", "high"), model.predict_interval(batch.X, interval), strict=True))
            if json:
                write_json(stream, beside(batch.kept, added))
            else:
                write_csv(stream, beside(batch.kept, added), output, with_header=not number)
            bar.update(batch.X.shape[0])


def _predicted(model: BaseEstimator, X: Collection, threshold: float | None, spelled: bool) -> Columns:
    predicted = model.predict(X) if threshold is None else labels_at(positive_score(model, X), threshold, model)
    if predicted.ndim == 1 or is_multilabel(model):
        return {"prediction": as_written(predicted, model, spelled)}
    return {f"prediction_{number}": column for number, column in enumerate(predicted.T, 1)}


def _scores(model: BaseEstimator, values: Floats) -> Columns:
    labels = classes_of(model)
    if values.ndim == 1:
        return {"score": values if positive_of(model) == labels[1] else -values}
    if scores_pairs(model):
        labels = [f"{first}_vs_{second}" for first, second in itertools.combinations(labels, 2)]
    return by_class("score", labels, values)
