"""What `mercer train` does once it has its examples: it chooses, fits, saves, validates and tests, and reports each."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import mercer
from mercer.auto import AnomalyDetector
from mercer.cli.anomalies import are_anomalies, report_detection, report_held_out
from mercer.cli.console import Reporter, UsageError
from mercer.cli.dependence import Grouping, find_groups
from mercer.cli.examples import ANOMALY, Examples
from mercer.cli.flags import one_of
from mercer.cli.info import report_estimator, report_preparation, settings, threshold_rule
from mercer.cli.inputs import RowBatch
from mercer.cli.measures import METRICS, metric_name, scorer
from mercer.cli.model_options import ModelOptions
from mercer.cli.page import HeldOut, detector_sections, model_sections, write_page
from mercer.cli.plot import write_picture
from mercer.cli.rare_classes import mended
from mercer.cli.scores import report_ordered, report_test, report_training, report_validation, write_out_of_fold
from mercer.cli.thresholds import ThresholdRule
from mercer.cli.validation import LARGE, Recipe, Run, Validated, timed_fit
from mercer.compute.arrays import Indices
from mercer.data.collections import take
from mercer.data.folds import FOLDS, FoldPlan
from mercer.errors import counted, listed, quoted, warn
from mercer.io import DataError, PreparedModel
from mercer.io.data.targets import find_label, positive_class
from mercer.validation.trial import Sample

_CLASSES_SHOWN = 6


@dataclass(frozen=True)
class TrainOptions:
    """What to do besides one fit."""

    scale: bool | None = None
    cv: int | None = None
    no_cv: bool = False
    no_group: bool = False
    tune: bool = False
    metric: str | None = None
    threshold: ThresholdRule | None = None
    positive: str | None = None
    plot: Path | None = None
    output: Path | None = None
    out_of_fold: Path | None = None
    page: Path | None = None


def run_training(
    examples: Examples,
    model_options: ModelOptions,
    options: TrainOptions,
    report: Reporter,
    test: tuple[str, Sequence[RowBatch]] | None,
) -> None:
    model = _unfitted(examples, model_options, options)
    metric = _metric(examples, options, model)
    recipe = _recipe(examples, model, model_options, options, metric)
    grouping = Grouping(examples.groups) if options.no_group else find_groups(examples)
    page_needs_folds = options.page is not None and test is None
    needs_folds = options.cv or options.out_of_fold or recipe.chooses or page_needs_folds
    if model_options.auto and not (grouping.columns or needs_folds):
        grouping = Grouping(examples.groups)  # the model merges copies itself, and learns better without groups
    labels = examples.y if examples.classes else None
    plan = FoldPlan.of(len(examples.y), labels, grouping.groups, examples.time, model_options.seed)
    is_asked = not options.no_cv and bool(
        options.cv or options.out_of_fold or (examples.shaping and not model_options.auto)
    )
    if is_asked or recipe.chooses:
        _check_folds(plan, options.cv or (FOLDS if examples.shaping else 2), grouping, examples.file)
    sample = Sample(examples.X, examples.y, examples.weights, plan)
    run = Run(recipe, sample, np.arange(plan.size), options.cv or FOLDS, report, options.page is not None)
    is_wanted = is_asked or (not options.no_cv and ((test is None and not model_options.auto) or needs_folds))
    folds = _reported_folds(run, options) if is_wanted else []
    _report_examples(report, examples)

    rare: list[Any] = []
    if _may_mend(examples, model_options, options):
        with contextlib.suppress(ValueError):  # if a fold fails, the model stays as it is
            run, rare = mended(run, folds, keeps_metric=options.metric is not None)
    _report_fit(report, run, examples, rare)
    about = list(report.lines)
    _save(report, run.model, options)
    if options.plot is not None:
        write_picture(options.plot, lambda figure: mercer.plot.search(run.search, ax=figure.add_subplot()))
        report.line("Picture", str(options.plot), plot_file=str(options.plot))

    validated, shown, held_out = _validated(run, folds, metric, is_asked), len(report.lines), list[HeldOut]()
    if validated is not None:
        _report_folds(report, run, folds, examples, grouping)
        report_validation(report, run, validated.by_fold, validated.measures, shows_positive=bool(rare))
        report_ordered(report, run, examples.dates(), validated.measures)
        about += report.lines[shown:]
        held_out.append(HeldOut.of_folds(run, folds, validated.comparison))
        if options.out_of_fold is not None:
            write_out_of_fold(options.out_of_fold, run, validated.by_fold, examples)
            report.line("Out of fold", str(options.out_of_fold), out_of_fold_file=str(options.out_of_fold))
    if test is not None:
        held_out.append(HeldOut.of_test(run, *test, report_test(report, run, *test, metric)))
    elif not (validated and is_asked):
        report_training(report, run, metric, is_shown=not (validated or model_options.auto))
    if options.page is not None:
        report.progress("Measuring the columns' importance")
        findings = model_sections(run.model, held_out, examples.kind, options.metric and metric)
        write_page(options.page, report, examples, run.model, findings, about)
    if examples.schema.columns and not options.tune and model_options == ModelOptions():
        report.line("Tip", "--auto learns which columns matter. It takes longer, and is usually more accurate.")
    report.finish()


def run_detection(
    examples: Examples,
    detector: AnomalyDetector,
    options: TrainOptions,
    report: Reporter,
    test: tuple[str, Sequence[RowBatch]] | None,
) -> None:
    """The same for an anomaly model. Any rows that a target marks as anomalies are left out of the fit, and test it."""
    _report_examples(report, examples)
    is_known = np.zeros(len(examples.y), bool)
    if examples.schema.target is not None:
        is_known = are_anomalies(report, examples.y, options.positive, examples.file)
        if is_known.all():
            raise DataError(f"{examples.file}: every row is marked as an anomaly. Check --target and --positive.")
    model, normal = _prepared(detector, examples), np.flatnonzero(~is_known)
    seconds = timed_fit(report, model, len(normal), lambda: model.fit(take(examples.X, normal)))
    _report_model(report, model, examples)
    report.line("Time", f"{seconds:.2f} s to fit", seconds=seconds)
    about = list(report.lines)
    _save(report, model, options)
    shown, table = len(report.lines), report_held_out(report, model, take(examples.X, np.flatnonzero(is_known)))
    if test is not None:
        report.line("Test", test[0])
        table = report_detection(report, model, test[1], test[0], options.positive)
    if options.page is not None:
        write_page(options.page, report, examples, model, detector_sections(report.lines[shown:], table), about)
    report.finish()


def _save(report: Reporter, model: PreparedModel, options: TrainOptions) -> None:
    if options.output is not None:
        mercer.save(model, options.output)
        report.line("Saved", str(options.output), model_file=str(options.output))


def _unfitted(examples: Examples, model_options: ModelOptions, options: TrainOptions) -> PreparedModel:
    schema, classes, rule = examples.schema, examples.classes, options.threshold
    positive = None
    if len(classes) == 2:
        # Settled once, so that every fold has the same one.
        positive = positive_class(classes, np.unique(examples.y, return_counts=True)[1])
        if options.positive is not None and (positive := find_label(options.positive, classes)) is None:
            raise UsageError(f"--positive is {quoted(options.positive)}, but the classes are {listed(classes)}.")
    elif rule is not None or options.positive is not None:
        found = "the rows are multi-label" if schema.multilabel else "this is a regression"
        found = f"there are {len(classes)}" if classes else found
        raise UsageError(f"--threshold and --positive need two classes, but {found}.")
    if rule is not None and rule.goal == "probability":
        model_options = model_options.with_probabilities()
    estimator = model_options.estimator(examples)
    if rule is not None:
        rule.check(estimator)
    threshold = rule.value if rule is not None and rule.is_fixed else None
    return _prepared(estimator, examples).set_params(scale=options.scale, threshold=threshold, positive=positive)


def _prepared(estimator: Any, examples: Examples) -> PreparedModel:
    """A model that reads rows as the training file's were read."""
    schema = examples.schema
    return PreparedModel(
        estimator,
        kinds={name: str(kind) for name, kind in schema.columns.items()} if schema.columns else None,
        missing=schema.missing,
        keep_outliers=True,  # the whole file was checked, and in a fold a large target may stand alone
        target=schema.target,
        index_base=schema.index_base,
        dialect=dict(schema.dialect) or None,
        spellings=examples.spellings,
    )


def _metric(examples: Examples, options: TrainOptions, model: PreparedModel) -> str:
    choices = METRICS[examples.kind]
    metric = one_of(options.metric or next(iter(choices)), choices, f"The task is {examples.kind}, so --metric")
    if metric == "log_loss" and not hasattr(model, "predict_proba"):
        raise UsageError("--metric log_loss needs --probability.")
    return metric


def _recipe(
    examples: Examples, model: PreparedModel, model_options: ModelOptions, options: TrainOptions, reported: str
) -> Recipe:
    rule = None if options.threshold is None or options.threshold.is_fixed else options.threshold
    if not options.tune:
        return Recipe(model, rule=rule)
    metric = reported if examples.schema.multilabel else _tuning_metric(model, options, reported)
    by_metric = metric and scorer(metric, examples.classes, model.positive)
    return Recipe(model, model_options.open_settings(model.estimator), metric, by_metric, rule, model_options.max_time)


def _tuning_metric(model: PreparedModel, options: TrainOptions, reported: str) -> str | None:
    """The metric to tune by, or None for the model's own loss.

    Tuning by accuracy or R² would undo the effect of a threshold, of class weights or of a quantile's loss.
    """
    if options.metric is not None:
        return reported
    if options.threshold is not None:
        return "auc"
    if getattr(model.estimator, "class_weight", None):
        return "balanced_accuracy"
    return None if isinstance(model.estimator, mercer.KernelRegressor) else reported


def _check_folds(plan: FoldPlan, count: int, grouping: Grouping, file: str) -> None:
    try:
        plan.check(count)
        plan.splits(count)
    except ValueError as error:
        cause = f" The groups are those of {grouping.causes}; --no-group parts them." if grouping.causes else ""
        raise DataError(f"{file}: {error}{cause}".replace("fewer folds", "fewer folds with --cv")) from None


def _reported_folds(run: Run, options: TrainOptions) -> Sequence[int]:
    """All the folds; or only the last, if the rows are many and nothing else needs the others."""
    plan = run.sample.plan
    if not plan.can_split:
        return []
    needs_all = options.cv or options.out_of_fold or run.recipe.chooses or plan.units.max() + 1 < LARGE
    return range(0 if needs_all else len(run.splits) - 1, len(run.splits))


def _validated(run: Run, folds: Sequence[int], metric: str, is_asked: bool) -> Validated | None:
    """A fold may refuse what all the rows allow, such as a large ν. That is an error only if folds were asked for."""
    try:
        return run.validated(folds, metric, run.model) if folds else None
    except ValueError as error:
        if is_asked:
            raise
        warn(f"The model could not be cross-validated. {error}")
        return None


def _may_mend(examples: Examples, model_options: ModelOptions, options: TrainOptions) -> bool:
    """Whether the user has left open how the classes are to be traded, and weights would change the fit."""
    if model_options.sets_itself:  # weights would spoil its probabilities
        return False
    is_settled = options.threshold or model_options.class_weight or (options.metric or "").lower() == "accuracy"
    return bool(examples.classes) and not is_settled and model_options.nu is None and math.inf != model_options.C


def _report_examples(report: Reporter, examples: Examples) -> None:
    rows, width = examples.X.shape
    size = f"{counted(rows, 'row')} and {counted(width, 'column' if examples.schema.columns else 'feature')}"
    weighted = f", weighted by {quoted(examples.schema.weight)}" if examples.schema.weight else ""
    report.line("Data", f"{examples.file}: {size}{weighted}", file=examples.file, rows=rows, features=width)
    subject = f" of {quoted(examples.schema.target)}" if examples.schema.target else ""
    task = "anomaly detection" if examples.task == ANOMALY else f"{examples.task}{subject}"
    task = "multi-label " * examples.schema.multilabel + f"{task}, as {examples.reason}"
    report.line("Task", task, task=examples.task, target=examples.schema.target)
    if examples.schema.multilabel:
        labels = [int(label) for label in (examples.spellings or {}).values()]
        report.line("Labels", _with_counts(labels, examples.y.sum(axis=0)), labels=labels)
    elif classes := examples.classes:
        report.line("Classes", _with_counts(classes, np.unique(examples.y, return_counts=True)[1]), classes=classes)


def _with_counts(labels: Sequence[object], counts: Indices) -> str:
    shown = [f"{quoted(label)} ({count:,})" for label, count in zip(labels, counts, strict=True)]
    more = f" and {len(shown) - _CLASSES_SHOWN} more" if len(shown) > _CLASSES_SHOWN else ""
    return ", ".join(shown[:_CLASSES_SHOWN]) + more


def _report_fit(report: Reporter, run: Run, examples: Examples, rare: list[Any]) -> None:
    recipe = run.recipe
    if recipe.tuned:
        tried = len(run.search.cv_results_["params"])
        basis = "the loss" if recipe.metric is None else metric_name(recipe.metric)
        tuning = {"settings": tried, "metric": recipe.metric or "loss", "status": run.search.status_}
        best = run.setting()
        report.line("Tuned", f"{settings(best)}: the best of {tried} by {basis}", tuned=best, tuning=tuning)
    if recipe.rule and recipe.rule.goal == "precision" and (reached := run.choice().precision) < recipe.rule.value:
        raise DataError(
            f"No threshold reaches a precision of {recipe.rule.value:g} on held-out rows. "
            f"The best is {reached:.3f}; ask for that or less."
        )
    model = run.model
    _report_model(report, model, examples)
    besides = f", after {run.seconds['search']:.2f} s to tune" if recipe.tuned else ""
    report.line("Time", f"{run.seconds['fit']:.2f} s to fit{besides}", seconds=run.seconds["fit"])
    if rare:
        cure = "a threshold for the best F1" if recipe.rule else "more weight"
        text = f"{cure} for {listed(rare)}, which ranked well but went unpredicted (--class-weight none undoes this)"
        report.line("Rare class", text, rare_classes=rare)
    if model.threshold is not None:
        how = ", chosen on held-out scores" if recipe.rule else ""
        report.line("Threshold", threshold_rule(model) + how, threshold=model.threshold)


def _report_model(report: Reporter, model: PreparedModel, examples: Examples) -> None:
    report_preparation(report, model, examples.constant_columns(), examples.identifiers)
    report_estimator(report, model)


def _report_folds(report: Reporter, run: Run, folds: Sequence[int], examples: Examples, grouping: Grouping) -> None:
    plan, count = run.sample.plan, len(run.splits)
    used = str(count) if len(folds) == count else f"the last of {count} (--cv {count} scores them all)"
    group, time = examples.shaping.get("group"), examples.shaping.get("time")
    order = "shuffled" if time is None else f"each trained on what comes before it in {quoted(time)}"
    groups = None if plan.groups is None else int(plan.groups.max()) + 1
    facts = {"count": len(folds), "time": time, "groups": groups, "identical_rows": grouping.copies}
    columns = [*filter(None, [group]), *grouping.columns]
    report.line("Folds", f"{used}, {order}", folds=facts | {"grouped_by": columns})
    if groups is not None:
        cure = "; --no-group parts them" if grouping.causes and group is None else ""
        causes = grouping._replace(columns=tuple(columns)).causes
        report.line("", f"{causes} share a fold, which makes {counted(groups, 'group')}{cure}")
    if plan.classes is not None:
        tested = np.concatenate([run.splits[fold][1] for fold in folds])
        if len(folds) == count and len(untested := np.setdiff1d(plan.classes, run.sample.y[tested])):
            warn(f"No fold could test {listed(untested.tolist())}, for want of rows, groups or dates.")
