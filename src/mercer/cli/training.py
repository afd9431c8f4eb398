"""The course of `mercer train`: tune, cross-validate, choose a threshold, fit, save and test."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_regressor

import mercer
from mercer.cli import describe
from mercer.cli.console import Reporter, UsageError
from mercer.cli.examples import Examples
from mercer.cli.flags import one_of
from mercer.cli.model_options import ModelOptions
from mercer.cli.plot import write_picture
from mercer.cli.predictions import METRICS, Predictions, measures_of
from mercer.cli.rows import RowBatch
from mercer.cli.tuning import tune
from mercer.cli.validation import Fold, cut_at, fit_examples, held_out, make_folds
from mercer.io import PreparedModel
from mercer.io.data.errors import counted, listed, quoted, warn
from mercer.io.preparation.targets import find_label, positive_class
from mercer.io.preparation.threshold import ThresholdRule

_DEFAULT_FOLDS = 5
_CLASSES_SHOWN = 6


@dataclass(frozen=True)
class TrainOptions:
    """What to do besides one fit."""

    scale: bool | None = None
    cv: int | None = None
    tune: bool = False
    metric: str | None = None
    threshold: ThresholdRule | None = None
    positive: str | None = None
    plot: Path | None = None
    output: Path | None = None

    @property
    def chooses_threshold(self) -> bool:
        return self.threshold is not None and self.threshold.goal != "fixed"


def run_training(
    examples: Examples,
    model_options: ModelOptions,
    options: TrainOptions,
    report: Reporter,
    test: tuple[str, Sequence[RowBatch]] | None,
) -> None:
    model = _unfitted(examples, model_options, options)
    metric = _metric(examples, options, model)
    open_settings = model_options.open_settings(model.estimator) if options.tune else []
    needs_folds = options.cv or options.tune or options.chooses_threshold
    folds = make_folds(examples, options.cv or _DEFAULT_FOLDS, model_options.seed) if needs_folds else []
    _report_examples(report, examples)

    start = time.perf_counter()
    if options.tune:
        search = _tune(model, examples, folds, open_settings, _tuning_metric(model, options, metric), report)
    by_fold = held_out(model, examples, folds, report)
    if options.threshold is not None and options.chooses_threshold:
        pooled = Predictions.joined(by_fold)
        assert pooled.scores is not None
        model.threshold = options.threshold.choose(pooled.truth == model.positive, pooled.scores)
        by_fold = [cut_at(predictions, model.threshold, examples.classes, model.positive) for predictions in by_fold]

    report.progress(f"Fitting {counted(len(examples.y), 'row')}")
    fit_start = time.perf_counter()
    _fit(model, examples, report)
    end = time.perf_counter()

    accounted = {*(model.kinds or ()), *examples.identifiers}
    constant = [name for name in examples.X if name not in accounted] if model.kinds else []
    describe.report_preparation(report, model, constant, examples.identifiers)
    describe.report_estimator(report, model)
    besides = f", after {fit_start - start:.2f} s on {len(folds)} folds" if folds else ""
    report.line("Time", f"{end - fit_start:.2f} s to fit{besides}", seconds=end - fit_start)
    if model.threshold is not None:
        how = ", chosen on held-out scores" if options.chooses_threshold else ""
        report.line("Threshold", describe.threshold_rule(model) + how, threshold=model.threshold)
    if by_fold:
        _report_validation(report, model, by_fold, metric, options)
    if options.output is not None:
        mercer.save(model, options.output)
        report.line("Saved", str(options.output), model_file=str(options.output))
    if options.plot is not None:
        write_picture(options.plot, lambda ax: mercer.plot.search(search, ax=ax))
        report.line("Picture", str(options.plot), plot_file=str(options.plot))
    if test is not None:
        predictions = Predictions.on_batches(model, test[1], test[0], scored=metric in ("auc", "log_loss"))
        measures = measures_of(predictions, model)
        report.line("Test", describe.summary(measures, metric), test=measures)
    elif not folds:
        measures = measures_of(Predictions.of(model, examples.X, examples.y, metric in ("auc", "log_loss")), model)
        report.line("Training", describe.summary(measures, metric), training=measures)
        report.line("", "This flatters the model. --cv 5 or --test FILE shows how it does on new rows.")
    report.finish()


def _unfitted(examples: Examples, model_options: ModelOptions, options: TrainOptions) -> PreparedModel:
    schema, estimator, classes = examples.schema, model_options.estimator(examples), examples.classes
    positive = threshold = None
    if len(classes) == 2:
        # Settled once, so that every fold has the same one.
        positive = positive_class(classes, np.unique(examples.y, return_counts=True)[1])
        if options.positive is not None and (positive := find_label(options.positive, classes)) is None:
            raise UsageError(f"--positive is {quoted(options.positive)}, but the classes are {listed(classes)}.")
    elif options.threshold is not None or options.positive is not None:
        found = f"there are {len(classes)}" if classes else "this is a regression"
        raise UsageError(f"--threshold and --positive need two classes, but {found}.")
    if options.threshold is not None and not options.chooses_threshold:
        threshold = options.threshold.value
        if hasattr(estimator, "predict_proba") and not 0 < threshold < 1:
            raise UsageError("This model has probabilities, so --threshold must be between 0 and 1.")
    return PreparedModel(
        estimator,
        kinds={name: str(kind) for name, kind in schema.columns.items()} if schema.columns else None,
        missing=schema.missing,
        scale=options.scale,
        threshold=threshold,
        positive=positive,
        keep_outliers=True,  # the whole file was checked, and in a fold a large target may stand alone
        target=schema.target,
        index_base=schema.index_base,
        dialect=dict(schema.dialect) or None,
        spellings=examples.spellings,
    )


def _metric(examples: Examples, options: TrainOptions, model: PreparedModel) -> str:
    choices = METRICS[examples.task]
    metric = one_of(options.metric or next(iter(choices)), choices, f"The task is {examples.task}, so --metric")
    if metric == "log_loss" and not hasattr(model, "predict_proba"):
        raise UsageError("--metric log_loss needs --probability.")
    return metric


def _tuning_metric(model: PreparedModel, options: TrainOptions, reported: str) -> str | None:
    """Accuracy or R² would undo what a threshold, class weights or a loss such as a quantile's was asked to do."""
    if options.metric is not None:
        return reported
    if options.threshold is not None:
        return "auc"
    if getattr(model.estimator, "class_weight", None):
        return "balanced_accuracy"
    return None if is_regressor(model) and hasattr(model.estimator, "loss") else reported


def _tune(
    model: PreparedModel, examples: Examples, folds: list[Fold], names: list[str], metric: str | None, report: Reporter
) -> mercer.KernelSearchCV:
    search, best = tune(model, examples, folds, names, metric, report)
    tried = len(search.cv_results_["params"])
    basis = "the loss" if metric is None else describe.metric_name(metric)
    tuning = {"settings": tried, "metric": metric or "loss", "status": search.status_}
    report.line("Tuned", f"{describe.settings(best)}: the best of {tried} by {basis}", tuned=best, tuning=tuning)
    return search


def _fit(model: PreparedModel, examples: Examples, report: Reporter) -> None:
    model.estimator.set_params(verbose=report.shows_bars)
    fit_examples(model, examples)
    for estimator in (model.estimator, model.estimator_):  # a saved model should be silent
        estimator.set_params(verbose=False)


def _report_examples(report: Reporter, examples: Examples) -> None:
    rows, width = examples.X.shape
    size = f"{counted(rows, 'row')} and {counted(width, 'column' if examples.schema.columns else 'feature')}"
    report.line("Data", f"{examples.file}: {size}", file=examples.file, rows=rows, features=width)
    subject = f" of {quoted(examples.schema.target)}" if examples.schema.target else ""
    task = f"{examples.task}{subject}, as {examples.reason}"
    report.line("Task", task, task=examples.task, target=examples.schema.target)
    if classes := examples.classes:
        counts = np.unique(examples.y, return_counts=True)[1]
        shown = [f"{quoted(label)} ({count:,})" for label, count in zip(classes, counts, strict=True)]
        more = f" and {len(shown) - _CLASSES_SHOWN} more" if len(shown) > _CLASSES_SHOWN else ""
        report.line("Classes", ", ".join(shown[:_CLASSES_SHOWN]) + more, classes=classes)


def _report_validation(
    report: Reporter, model: Any, by_fold: list[Predictions], metric: str, options: TrainOptions
) -> None:
    measures = measures_of(Predictions.joined(by_fold), model)
    scores = [measures_of(predictions, model)[metric] for predictions in by_fold]
    report.line("Cross-validated", describe.summary(measures, metric), cv=measures | {"folds": scores})
    if defined := [value for value in scores if not np.isnan(value)]:
        low, high = (describe.figure(metric, value) for value in (min(defined), max(defined)))
        report.line("", f"{describe.metric_name(metric)} from {low} to {high} over {len(scores)} folds")
    if model.threshold is not None:
        shown = (f"{describe.metric_name(n)} {describe.figure(n, measures[n])}" for n in ("precision", "recall", "f1"))
        report.line("", f"{', '.join(shown)} for the class {quoted(model.positive_)}")
    if options.tune or options.chooses_threshold:
        report.line("", "This is a little optimistic: the same folds chose the settings.")
    aims_at_accuracy = (
        metric == "accuracy" and model.threshold is None and not model.estimator.get_params().get("class_weight")
    )
    if aims_at_accuracy and measures["accuracy"] <= measures["majority_baseline"]:
        warn("The model does no better than always guessing one class. Try --tune or --class-weight balanced.")
