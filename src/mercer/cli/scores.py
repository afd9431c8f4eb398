"""The part of a training report that says how good the model is, and the predictions that it rests on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mercer.cli.console import Reporter
from mercer.cli.examples import Examples
from mercer.cli.inputs import RowBatch, watched
from mercer.cli.measures import (
    LOSSES,
    NEED_SCORES,
    Comparison,
    figure,
    figures,
    judged,
    measure,
    measures_of,
    metric_name,
    summary,
)
from mercer.cli.output import text_output
from mercer.cli.predictions import Predictions, classes_of
from mercer.cli.tables import as_written, beside, by_class, write_csv
from mercer.cli.validation import LARGE, Recipe, Run
from mercer.compute.arrays import Floats
from mercer.data.folds import FOLDS, FoldPlan
from mercer.errors import quoted, warn
from mercer.validation.intervals import Tested

_LATE_FOLDS = 3  # in order of time; the earlier ones train on under half the rows, and would lose for that alone
# The ordered score must be worse than the shuffled one by this many times the reach of its interval, since both vary,
# and then by this share of it.
_REACHES, _CLEARLY = 1.5, 0.01


def report_validation(
    report: Reporter, run: Run, by_fold: list[Predictions], measures: dict[str, Any], shows_positive: bool
) -> None:
    model, metric = run.model, measures["metric"]
    scores = [measure(part, model, metric)(np.arange(len(part.truth))) for part in by_fold]
    _report_score(
        report, "Cross-validated", run, measures, run.sample.weights is not None, cv=measures | {"folds": scores}
    )
    if measures.get("positive") is not None and (shows_positive or model.threshold is not None):
        report.line("", f"{figures(measures, 'precision', 'recall', 'f1')} for the class {quoted(model.positive_)}")
    if run.recipe.chooses:
        report.line("", "Each fold's settings were chosen without it, so the score covers the choosing.")
    aims_at_accuracy = (
        metric == "accuracy" and model.threshold is None and not model.estimator.get_params().get("class_weight")
    )
    if aims_at_accuracy and measures["accuracy"] <= measures["baseline"]:
        cure = "The columns may say nothing of the target." if run.recipe.tuned else "Try --tune."
        warn(f"The model does no better than always guessing one class. {cure}")


def report_ordered(report: Reporter, run: Run, dates: Mapping[str, Floats], shuffled: dict[str, Any]) -> None:
    """Report the score on later rows, if for some column of dates it is clearly worse than that on shuffled folds."""
    for name, days in dates.items():
        report.progress(f"Fitting folds in order of {quoted(name)}")
        try:
            measures = _ordered(run, Recipe(run.model), days, shuffled["metric"])
            if not _is_clearly_worse(measures, shuffled):
                continue
            if run.recipe.chooses:  # those settings had seen the later rows
                measures = _ordered(run, run.recipe, days, shuffled["metric"])
        except ValueError:  # the dates give no folds that this model can be fitted to
            continue
        is_weighted = run.sample.weights is not None
        _report_score(report, "On later rows", run, measures, is_weighted, ordered=measures | {"time": name})
        report.line("", f"This is clearly worse. To predict the future, trust it, and give --time {quoted(name)}.")
        return


def _ordered(run: Run, recipe: Recipe, days: Floats, metric: str) -> dict[str, Any]:
    sample = run.sample.take(rows := np.flatnonzero(~np.isnan(days)))
    sample = replace(sample, plan=replace(sample.plan, time=np.unique(days[rows], return_inverse=True)[1]))
    ordered = Run(recipe, sample, rows, FOLDS, Reporter(True, quiet=True))
    folds = range(len(ordered.splits))[-1 if len(rows) >= LARGE else -_LATE_FOLDS :]
    return ordered.validated(folds, metric, run.model).measures


def _is_clearly_worse(ordered: dict[str, Any], shuffled: dict[str, Any]) -> bool:
    """Regressions are compared by their errors, since R² within a period is low wherever the periods differ."""
    metric, (low, high) = shuffled["metric"], shuffled["interval"]
    if metric == "r2":
        metric, high = "rmse", shuffled["baseline_rmse"] * math.sqrt(max(1 - low, 0.0))
    score, (sign, bound) = shuffled[metric], (-1, high) if metric in LOSSES else (1, low)
    return bool(sign * (score - ordered[metric]) > _REACHES * abs(score - bound) + _CLEARLY * score)


def report_test(report: Reporter, run: Run, file: str, batches: Sequence[RowBatch], metric: str) -> Comparison:
    model, sample, scored = run.model, run.sample, metric in NEED_SCORES or run.keeps_models  # a page shows them
    predictions = Predictions.on_batches(model, watched(batches, model), file, scored)
    size = len(predictions.truth)
    labels = None if sample.plan.labels is None else np.unique(predictions.truth.astype(str), return_inverse=True)[1]
    tested = Tested(np.zeros(size, np.intp), FoldPlan(size, labels))
    comparison = Comparison(predictions, predictions.by_guessing(sample.y, sample.weights, model), tested)
    measures = judged(comparison, model, metric)
    _report_score(report, "Test", run, measures, predictions.weights is not None, test=measures)
    return comparison


def report_training(report: Reporter, run: Run, metric: str, is_shown: bool) -> None:
    """The score on the training rows. People see it only for want of a better one."""
    if not (is_shown or report.is_json):
        return
    sample = run.sample
    predictions = Predictions.of(run.model, sample.X, sample.y, sample.weights, scored=metric in NEED_SCORES)
    measures = measures_of(predictions, run.model)
    report.line("Training", summary(measures, metric, sample.weights is not None), training=measures)
    report.line("", "This flatters the model. --cv 5 or --test FILE shows how it does on new rows.")


def _report_score(
    report: Reporter, label: str, run: Run, measures: dict[str, Any], is_weighted: bool, **facts: Any
) -> None:
    metric = measures["metric"]
    low, high, baseline = (figure(metric, value) for value in (*measures["interval"], measures["baseline"]))
    guess = baseline_name(measures)
    report.line(label, summary(measures, metric, is_weighted), **facts)
    report.line("", f"95% interval for {metric_name(metric)}: {low} to {high}; the baseline, {guess}, has {baseline}")


def baseline_name(measures: dict[str, Any]) -> str:
    """What the trivial model always predicts."""
    if "r2" in measures:
        return "the mean"
    return "the labels of most rows" if "labels" in measures else "the commonest class"


def write_out_of_fold(path: Path, run: Run, by_fold: list[Predictions], examples: Examples) -> None:
    """Write the tested rows in the file's order, each with its identifiers, its target and its held-out prediction."""
    tests, model = [test for _, test in run.splits], run.model
    order = np.argsort(rows := np.concatenate(tests))
    predictions, rows = Predictions.joined(by_fold).take(order), rows[order]
    folds = Tested.of(run.sample.plan, run.splits).folds[order]
    added = {"fold": folds + 1, "prediction": as_written(predictions.predicted, model, spelled=True)}
    if predictions.probabilities is not None:
        added |= by_class("probability", classes_of(model), predictions.probabilities)
    elif (scores := predictions.scores) is not None:
        added |= {"score": scores} if scores.ndim == 1 else by_class("score", classes_of(model), scores)
    kept = {name: examples.aside[name].to_numpy(object)[rows] for name in examples.aside}
    kept[examples.schema.target or "label"] = as_written(predictions.truth, model, spelled=True)
    row = {"row": examples.rows[rows] + 1}
    with text_output(path) as stream:
        write_csv(stream, row | beside(kept, row | added), path)
