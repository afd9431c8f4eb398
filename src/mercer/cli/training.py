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
from mercer.cli.console import Report, UsageError
from mercer.cli.examples import Examples
from mercer.cli.flags import one_of
from mercer.cli.outcome import METRICS, Outcome, measures_of
from mercer.cli.plot import write_picture
from mercer.cli.recipe import Recipe
from mercer.cli.rows import Batch
from mercer.cli.tuning import tune
from mercer.cli.validation import Fold, cut_at, fit_examples, held_out, make_folds
from mercer.io import PreparedModel
from mercer.io.data.errors import counted, listed, quoted, warn
from mercer.io.preparation.targets import find_label, positive_class
from mercer.io.preparation.threshold import ThresholdRule

_DEFAULT_FOLDS = 5
_CLASSES_SHOWN = 6


@dataclass(frozen=True)
class Plan:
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
    examples: Examples, recipe: Recipe, plan: Plan, report: Report, test: tuple[str, Sequence[Batch]] | None
) -> None:
    model = _unfitted(examples, recipe, plan)
    metric = _metric(examples, plan, model)
    open_settings = recipe.open_settings(model.estimator) if plan.tune else []
    needs_folds = plan.cv or plan.tune or plan.chooses_threshold
    folds = make_folds(examples, plan.cv or _DEFAULT_FOLDS, recipe.seed) if needs_folds else []
    _report_examples(report, examples)

    start = time.perf_counter()
    if plan.tune:
        search = _tune(model, examples, folds, open_settings, _tuning_metric(model, plan, metric), report)
    outcomes = held_out(model, examples, folds, report)
    if plan.threshold is not None and plan.chooses_threshold:
        pooled = Outcome.joined(outcomes)
        assert pooled.scores is not None
        model.threshold = plan.threshold.choose(pooled.truth == model.positive, pooled.scores)
        outcomes = [cut_at(outcome, model.threshold, examples.classes, model.positive) for outcome in outcomes]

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
        how = ", chosen on held-out scores" if plan.chooses_threshold else ""
        report.line("Threshold", describe.threshold_rule(model) + how, threshold=model.threshold)
    if outcomes:
        _report_validation(report, model, outcomes, metric, plan)
    if plan.output is not None:
        mercer.save(model, plan.output)
        report.line("Saved", str(plan.output), model_file=str(plan.output))
    if plan.plot is not None:
        write_picture(plan.plot, lambda ax: mercer.plot.search(search, ax=ax))
        report.line("Picture", str(plan.plot), plot_file=str(plan.plot))
    if test is not None:
        outcome = Outcome.on_batches(model, test[1], test[0], scored=metric in ("auc", "log_loss"))
        measures = measures_of(outcome, model)
        report.line("Test", describe.summary(measures, metric), test=measures)
    elif not folds:
        measures = measures_of(Outcome.of(model, examples.X, examples.y, metric in ("auc", "log_loss")), model)
        report.line("Training", describe.summary(measures, metric), training=measures)
        report.line("", "This flatters the model. --cv 5 or --test FILE shows how it does on new rows.")
    report.finish()


def _unfitted(examples: Examples, recipe: Recipe, plan: Plan) -> PreparedModel:
    schema, estimator, classes = examples.schema, recipe.estimator(examples), examples.classes
    positive = threshold = None
    if len(classes) == 2:
        # Settled once, so that every fold has the same one.
        positive = positive_class(classes, np.unique(examples.y, return_counts=True)[1])
        if plan.positive is not None and (positive := find_label(plan.positive, classes)) is None:
            raise UsageError(f"--positive is {quoted(plan.positive)}, but the classes are {listed(classes)}.")
    elif plan.threshold is not None or plan.positive is not None:
        found = f"there are {len(classes)}" if classes else "this is a regression"
        raise UsageError(f"--threshold and --positive need two classes, but {found}.")
    if plan.threshold is not None and not plan.chooses_threshold:
        threshold = plan.threshold.value
        if hasattr(estimator, "predict_proba") and not 0 < threshold < 1:
            raise UsageError("This model has probabilities, so --threshold must be between 0 and 1.")
    return PreparedModel(
        estimator,
        kinds={name: str(kind) for name, kind in schema.columns.items()} if schema.columns else None,
        missing=schema.missing,
        scale=plan.scale,
        threshold=threshold,
        positive=positive,
        keep_outliers=True,  # the whole file was checked, and in a fold a large target may stand alone
        target=schema.target,
        index_base=schema.index_base,
        dialect=dict(schema.dialect) or None,
        spellings=examples.spellings,
    )


def _metric(examples: Examples, plan: Plan, model: PreparedModel) -> str:
    choices = METRICS[examples.task]
    metric = one_of(plan.metric or next(iter(choices)), choices, f"The task is {examples.task}, so --metric")
    if metric == "log_loss" and not hasattr(model, "predict_proba"):
        raise UsageError("--metric log_loss needs --probability.")
    return metric


def _tuning_metric(model: PreparedModel, plan: Plan, reported: str) -> str | None:
    """Accuracy or R² would undo what a threshold, class weights or a loss such as a quantile's was asked to do."""
    if plan.metric is not None:
        return reported
    if plan.threshold is not None:
        return "auc"
    if getattr(model.estimator, "class_weight", None):
        return "balanced_accuracy"
    return None if is_regressor(model) and hasattr(model.estimator, "loss") else reported


def _tune(
    model: PreparedModel, examples: Examples, folds: list[Fold], names: list[str], metric: str | None, report: Report
) -> mercer.KernelSearchCV:
    search, best = tune(model, examples, folds, names, metric, report)
    tried = len(search.cv_results_["params"])
    basis = "the loss" if metric is None else describe.metric_name(metric)
    tuning = {"settings": tried, "metric": metric or "loss", "status": search.status_}
    report.line("Tuned", f"{describe.settings(best)}: the best of {tried} by {basis}", tuned=best, tuning=tuning)
    return search


def _fit(model: PreparedModel, examples: Examples, report: Report) -> None:
    model.estimator.set_params(verbose=report.shows_bars)
    fit_examples(model, examples)
    for estimator in (model.estimator, model.estimator_):  # a saved model should be silent
        estimator.set_params(verbose=False)


def _report_examples(report: Report, examples: Examples) -> None:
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


def _report_validation(report: Report, model: Any, outcomes: list[Outcome], metric: str, plan: Plan) -> None:
    measures = measures_of(Outcome.joined(outcomes), model)
    by_fold = [measures_of(outcome, model)[metric] for outcome in outcomes]
    report.line("Cross-validated", describe.summary(measures, metric), cv=measures | {"folds": by_fold})
    if defined := [value for value in by_fold if not np.isnan(value)]:
        low, high = (describe.figure(metric, value) for value in (min(defined), max(defined)))
        report.line("", f"{describe.metric_name(metric)} from {low} to {high} over {len(by_fold)} folds")
    if model.threshold is not None:
        shown = (f"{describe.metric_name(n)} {describe.figure(n, measures[n])}" for n in ("precision", "recall", "f1"))
        report.line("", f"{', '.join(shown)} for the class {quoted(model.positive_)}")
    if plan.tune or plan.chooses_threshold:
        report.line("", "This is a little optimistic: the same folds chose the settings.")
    aims_at_accuracy = (
        metric == "accuracy" and model.threshold is None and not model.estimator.get_params().get("class_weight")
    )
    if aims_at_accuracy and measures["accuracy"] <= measures["majority_baseline"]:
        warn("The model does no better than always guessing one class. Try --tune or --class-weight balanced.")
