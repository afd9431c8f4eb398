"""`mercer train --report`: one page about a model, for someone who did not train it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from mercer.cli.breakdowns import CONFUSION_MATRIX, Table, class_table, confusion_table, cutoff_table
from mercer.cli.console import Reporter
from mercer.cli.examples import ANOMALY, Examples
from mercer.cli.inputs import RowBatch, table_encoders, whole
from mercer.cli.markup import bar, chart, definitions, document, node, section, table
from mercer.cli.measures import (
    LOSSES,
    METRICS,
    NEED_SCORES,
    Comparison,
    figure,
    measure,
    measures_of,
    metric_name,
)
from mercer.cli.output import text_output
from mercer.cli.predictions import Predictions, classes_of, positive_of
from mercer.cli.scores import baseline_name
from mercer.cli.thresholds import cutoffs
from mercer.cli.validation import Run, in_folds
from mercer.compute.arrays import Collection, Floats, Indices
from mercer.data.collections import sample_rows, take
from mercer.errors import counted, listed, quoted
from mercer.explain.permutation import score_falls
from mercer.io import PreparedModel, TableEncoder
from mercer.tables import drift
from mercer.tables.dates import DATE_KINDS
from mercer.validation.intervals import Tested

_MOST_COLUMNS, _COLUMNS_SHOWN = 300, 25  # whose importance is measured, and is shown
_SHUFFLES = 5
_SHUFFLED_ROWS, _MOST_PREDICTED = (200, 2000), 150_000  # the fewest and the most for each shuffle, and those of all
_BINS, _FEWEST_IN_BIN = 10, 20
_MOST_POINTS = 1500  # in a chart
_KINDS = {
    "number": "numbers",
    "unscaled": "bits or counts",
    "date": "dates",
    "day_first_date": "day-first dates",
    "month_first_date": "month-first dates",
    "duration": "durations",
    "category": "categories",
    "text": "free text",
    "string": "strings",
}

Lines = Sequence[tuple[str, str]]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows that were predicted by models which had not seen them.

    Attributes
    ----------
    origin : the words for them.
    rows : gives their table, in the order of the predictions.
    model_of : gives the model that predicted one of the comparison's folds, by its number among those.
    """

    origin: str
    comparison: Comparison
    rows: Callable[[], Collection]
    model_of: Callable[[int], PreparedModel]

    @classmethod
    def of_folds(cls, run: Run, folds: Sequence[int], comparison: Comparison) -> Self:
        tested = np.concatenate([run.splits[fold][1] for fold in folds])
        origin = f"{counted(len(tested), 'row')}, each predicted by a model that was fitted without it"
        return cls(origin, comparison, lambda: take(run.sample.X, tested), lambda at: run.fold_model(folds[at]))

    @classmethod
    def of_test(cls, run: Run, file: str, batches: Sequence[RowBatch], comparison: Comparison) -> Self:
        def rows() -> Collection:
            batch = whole(batches, file)
            return take(batch.X, np.flatnonzero(batch.counts))

        origin = f"{counted(len(comparison.predictions.truth), 'row')} of the test file {Path(file).name}"
        return cls(origin, comparison, rows, lambda _: run.model)


def write_page(
    path: Path, report: Reporter, examples: Examples, model: PreparedModel, findings: list[Element], about: Lines
) -> None:
    name, target = Path(examples.file).name, examples.schema.target
    title = f"Anomalies in {name}" if examples.task == ANOMALY else f"A model of {target or 'the label'}, from {name}"
    warned = node("ul", *(node("li", each) for each in report.warnings)) if report.warnings else node("p", "None.")
    about = [(label, text.replace(examples.file, name) if label == "Data" else text) for label, text in about]
    sections = [
        section("Warnings", warned),
        *findings,
        *_columns(examples, model),
        section("The run", definitions(about)),
    ]
    with text_output(path) as stream:
        stream.write(document(title, *sections))
    report.line("Report", str(path), report_file=str(path))


def detector_sections(lines: Lines, cuts: Table) -> list[Element]:
    meaning = node("p", "Each row of the table accepts another share of false alarms among normal rows.")
    return [section("Scores", definitions(lines))] * bool(lines) + [section(cuts.title, meaning, table(cuts.rows))]


def model_sections(model: PreparedModel, held_out: Sequence[HeldOut], kind: str, metric: str | None) -> list[Element]:
    """The scores of every set of held-out rows, and the details of the last. `metric` is the user's, if any."""
    if not held_out:
        return [
            section("Scores", node("p", "No rows could be held out, so nothing is known of how good the model is."))
        ]
    sections = [section("Scores", *(part for each in held_out for part in _scores(model, each, kind)))]
    predictions = held_out[-1].comparison.predictions
    if kind == "regression":
        sections += _of_regression(predictions)
    elif kind == "multilabel":
        sections.append(section("By label", table(class_table("", measures_of(predictions, model)["labels"]).rows)))
    else:
        sections += _of_classes(model, predictions)
    usual = "auc" if kind == "classification" and predictions.scores is not None else next(iter(METRICS[kind]))
    return [*sections, _importance(held_out[-1], model, kind, metric or usual)]


def _scores(model: PreparedModel, held_out: HeldOut, kind: str) -> list[Element]:
    comparison, rows = held_out.comparison, [["", "model", "95% interval", "baseline"]]
    measures = comparison.measures(model)
    for metric in (name for name in METRICS[kind] if np.isfinite(measures.get(name, np.nan))):
        found, name = comparison.of_metric(model, metric), metric_name(metric)
        low, high, baseline = (figure(metric, value) for value in (*found["interval"], found["baseline"]))
        name = name[0].upper() + name[1:] + " (less is better)" * (metric in LOSSES)
        rows.append([name, figure(metric, measures[metric]), f"{low} to {high}", baseline])
    text = f"On {held_out.origin}. The baseline ignores the columns, and always predicts {baseline_name(measures)}."
    if kind == "classification":
        scope = (
            "means over the classes" if positive_of(model) is None else f"for the class {quoted(positive_of(model))}"
        )
        text += f" Precision, recall and F1 are {scope}."
    return [
        node("p", text + " Rows count by their weights." * (comparison.predictions.weights is not None)),
        table(rows),
    ]


def _of_classes(model: PreparedModel, predictions: Predictions) -> list[Element]:
    measures, positive, sections = measures_of(predictions, model), positive_of(model), []
    if positive is not None and (cuts := cutoffs(predictions, positive)):
        meaning = node(
            "p", f"What each threshold would flag as {quoted(positive)}. A lower one finds more, less surely."
        )
        sections.append(
            section("Cut-offs", meaning, table(cutoff_table(cuts, predictions.probabilities is not None).rows))
        )
    title, rows = confusion_table(measures)
    matrix, counts = table(rows, "numbers matrix"), measures["confusion_matrix"]
    shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).flat if title == CONFUSION_MATRIX else ()
    for cell, share in zip(matrix.iter("td"), shares, strict=False):
        cell.set("style", f"background: rgb(0 114 178 / {0.45 * share**0.5:.2f})")
    by_class = section("By class", table(class_table("", measures["classes"]).rows))
    return [
        *sections,
        section(title, matrix),
        by_class,
        section("Calibration", *_class_calibration(model, predictions)),
    ]


def _class_calibration(model: PreparedModel, predictions: Predictions) -> list[Element]:
    positive, scores, chances = positive_of(model), predictions.scores, predictions.probabilities
    lack = "The model gives no probabilities; train it with --probability for those."
    if scores is None or (chances is None and positive is None):
        return [node("p", lack)]
    if positive is None:
        scores, is_hit = scores.max(axis=1), np.array(classes_of(model))[scores.argmax(axis=1)] == predictions.truth
        names, subject = ("probability of the likeliest class", "share that are right"), "are of their likeliest class"
    else:
        is_hit, subject = predictions.truth == positive, f"are {quoted(positive)}"
        names = ("score" if chances is None else "probability", "share in the class")
    text = f"The rows are put in groups by their scores, and each point shows how many of a group {subject}."
    text += f" {lack}" if chances is None else " Probabilities that can be trusted lie on the dashed line."
    means = _binned(scores, is_hit.astype(float), predictions.weights)
    return [node("p", text), chart(*means, names, None if chances is None else 1.0, is_curve=True)]


def _of_regression(predictions: Predictions) -> list[Element]:
    truth, predicted = predictions.truth.astype(float), predictions.predicted.ravel()
    shown = sample_rows(len(truth), _MOST_POINTS)
    low, middle, high = (figure("mae", value) for value in np.quantile(truth - predicted, [0.05, 0.5, 0.95]))
    spread = "A residual is the true value less the prediction. "
    spread += f"Nine in ten lie from {low} to {high}; the median is {middle}."
    cloud = chart(predicted[shown], (truth - predicted)[shown], ("prediction", "residual"), 0.0, is_curve=False)
    groups = (
        "The rows are put in groups by their predictions. Where a group's mean is right, it lies on the dashed line."
    )
    curve = chart(
        *_binned(predicted, truth, predictions.weights), ("mean prediction", "mean true value"), 1.0, is_curve=True
    )
    return [section("Residuals", node("p", spread), cloud), section("Calibration", node("p", groups), curve)]


def _binned(x: Floats, y: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The means of both in groups of rows with neighbouring x. Equal values share a group."""
    edges = np.quantile(x, np.linspace(0, 1, 1 + int(np.clip(len(x) // _FEWEST_IN_BIN, 2, _BINS)))[1:-1])
    groups = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    weights = np.ones(len(x)) if weights is None else weights
    totals = np.bincount(groups, weights)
    return np.bincount(groups, weights * x) / totals, np.bincount(groups, weights * y) / totals


def _importance(held_out: HeldOut, model: PreparedModel, kind: str, metric: str) -> Element:
    known, X = held_out.comparison.predictions, held_out.rows()
    if (width := X.shape[1]) > _MOST_COLUMNS:
        return section("Importance", node("p", f"It is not measured for more than {_MOST_COLUMNS} columns."))
    size = int(np.clip(_MOST_PREDICTED // (_SHUFFLES * width), *_SHUFFLED_ROWS))
    rows = sample_rows(len(known.truth), size)
    known, folds = known.take(rows), held_out.comparison.tested.folds[rows]
    tested = Tested(folds, held_out.comparison.tested.plan.take(rows))

    def score(X: Collection) -> float:
        def predicted(own: Indices) -> Predictions:
            part, fitted = known.take(own), held_out.model_of(folds[own[0]])
            return Predictions.of(
                fitted, take(X, own), part.truth, part.weights, metric in NEED_SCORES, getattr(model, "classes_", None)
            )

        pooled = Predictions.joined([predicted(np.flatnonzero(folds == fold)) for fold in np.unique(folds)])
        return tested.score(measure(pooled, model, metric), METRICS[kind][metric]) * (-1 if metric in LOSSES else 1)

    with in_folds():
        falls = score_falls(score, take(X, rows), _SHUFFLES, np.random.RandomState(0))
    falls = (
        falls[falls.index.isin(list(model.kinds))]
        if model.kinds
        else falls.rename(lambda k: f"feature {k + (model.index_base or 0)}")
    )
    shown = falls.sort_values("importance", ascending=False, kind="stable").head(_COLUMNS_SHOWN)
    most, cells = max((shown["importance"] + shown["std"]).max(), 1e-300), list[list[Any]]()
    for name, (fall, spread) in shown.iterrows():
        cells.append(
            [name, f"{fall:z.3g}", f"± {spread:.2g}", bar(fall / most, (fall - spread) / most, (fall + spread) / most)]
        )
    text = f"How much worse the {metric_name(metric)} is on {counted(len(rows), 'held-out row')} when one column is "
    text += f"shuffled, with its spread over {_SHUFFLES} shuffles. "
    text += "Columns that say the same can each seem to matter little."
    text += f" The other {len(falls) - len(shown):,} matter less than these." * (len(falls) > len(shown))
    return section("Importance", node("p", text), table([["column", "importance", "spread", ""], *cells]))


def _columns(examples: Examples, model: PreparedModel) -> list[Element]:
    if not isinstance(examples.X, pd.DataFrame):
        width = counted(examples.X.shape[1], "feature")
        return [section("Columns", node("p", f"The file is in LIBSVM's format, with {width} that are all numbers."))]
    (encoder,), rows = table_encoders(model), [["column", "read as", "missing", "details"]]
    causes = dict.fromkeys(examples.constant_columns(), "it is the same in every row")
    causes |= dict.fromkeys(examples.identifiers, "it looks like an ID or a row number")
    causes |= dict.fromkeys(examples.ignored, "it holds dates or free text")
    for name in examples.X:
        if name in encoder.kinds_:
            rows.append(
                [name, _KINDS[encoder.kinds_[name]], f"{examples.X[name].isna().mean():.1%}", _described(encoder, name)]
            )
        else:
            rows.append([name, "not used", "", causes.get(name, "it has no term in the model")])
    return [section("Columns", table(rows, "words"))]


def _described(encoder: TableEncoder, name: str) -> str:
    """What a column held in training."""
    if name in encoder.numeric_columns_:
        ends = encoder.profile_[[0, 3], encoder.numeric_columns_.index(name)]
        return "from " + " to ".join(drift.shown(end, encoder.kinds_[name] in DATE_KINDS) for end in ends)
    if known := encoder.categories_.get(name):
        return f"{counted(len(known), 'kind')}: {listed(known, 5)}"
    if known := encoder.terms_.get(name):
        return f"{counted(len(known), 'term')}, each in two rows or more"
    return "passed to the kernel as they are" if encoder.kinds_[name] == "string" else "nothing in it recurs"
