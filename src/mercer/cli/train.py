"""`mercer train`: its flags, and how it tunes, cross-validates, chooses a threshold, fits, saves and tests."""

import dataclasses
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from sklearn.base import is_regressor
from typer.core import TyperCommand, TyperOption

import mercer
from mercer.cli import flags
from mercer.cli.console import Reporter, UsageError
from mercer.cli.examples import ColumnRoles, Examples, read_examples
from mercer.cli.flags import column_names, flag, one_of
from mercer.cli.info import report_estimator, report_preparation, settings, threshold_rule
from mercer.cli.inputs import RowBatch, read_batches
from mercer.cli.model_options import DEFAULT_LOSSES, ModelOptions, kernel_names
from mercer.cli.output import check_output
from mercer.cli.plot import check_picture, write_picture
from mercer.cli.predictions import METRICS, Predictions, figure, measures_of, metric_name, summary
from mercer.cli.validation import Fold, ThresholdRule, cut_at, fit_examples, held_out, make_folds, search_settings
from mercer.io import PreparedModel
from mercer.io.data.table import ReadOptions
from mercer.io.data.targets import find_label, positive_class
from mercer.io.errors import counted, listed, quoted, warn
from mercer.losses.base import loss_names

_COLUMNS, _MODEL, _CLASSES, _CHOOSING, _LIMITS = (
    "Columns",
    "Model",
    "Classes",
    "Validation and tuning",
    "Limits",
)

Names = list[str] | None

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


class TrainCommand(TyperCommand):
    """A command whose help lists the kernels and losses that are registered at the time when it runs."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        by_task = {task: dict.fromkeys([default, *loss_names(task)]) for task, default in DEFAULT_LOSSES.items()}
        for option in self.params:
            if isinstance(option, TyperOption) and option.name in ("kernel", "loss"):
                option.help = str(option.help).format(kernels=", ".join(kernel_names()), losses=_choices(by_task))


def _choices(by_task: Mapping[str, Iterable[str]]) -> str:
    return " ".join(f"For {task}: {', '.join(names)}." for task, names in by_task.items())


@flags.reads_data
def train(
    data: flags.DataFile,
    target: Annotated[
        str | None, typer.Option("--target", "-t", metavar="COLUMN", help="The column of a table to predict.")
    ] = None,
    test: Annotated[str | None, typer.Option(metavar="FILE", help="Score the model on this file.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model.")] = None,
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="classification or regression; inferred by default.")
    ] = None,
    drop: Annotated[Names, flag(_COLUMNS, "Leave these out.", metavar="A,B")] = None,
    keep: Annotated[Names, flag(_COLUMNS, "Use these, although they look like IDs.", metavar="A,B")] = None,
    categorical: Annotated[Names, flag(_COLUMNS, "These hold categories.", metavar="A,B")] = None,
    text: Annotated[Names, flag(_COLUMNS, "These hold free text.", metavar="A,B")] = None,
    missing: Annotated[Names, flag(_COLUMNS, "This marks a missing cell. Repeatable.", metavar="CELL")] = None,
    day_first: Annotated[
        bool | None,
        flag(
            _COLUMNS, "The order of dates like 01/02/2024, if none shows it.", "--day-first/--month-first", metavar=""
        ),
    ] = None,
    keep_outliers: Annotated[
        bool, flag(_COLUMNS, "A target that lies far beyond all others is right.", "--keep-outliers", metavar="")
    ] = False,
    scale: Annotated[
        bool | None,
        flag(_COLUMNS, "By default tables are scaled and LIBSVM files are not.", "--scale/--no-scale", metavar=""),
    ] = None,
    kernel: Annotated[str, flag(_MODEL, "{kernels}.", metavar="NAME")] = "rbf",
    gamma: Annotated[
        str | None,
        flag(_MODEL, "The kernel's gamma; by default from the data's spread.", "--gamma", "-g", metavar="X"),
    ] = None,
    degree: Annotated[
        int | None, flag(_MODEL, "The polynomial's degree; 3 by default.", metavar="N", min=0, max=1000)
    ] = None,
    coef0: Annotated[float | None, flag(_MODEL, "The constant in poly and sigmoid.", metavar="X")] = None,
    loss: Annotated[str | None, flag(_MODEL, "{losses} The first is the default.", metavar="NAME")] = None,
    C: Annotated[
        float | None,
        flag(_MODEL, "The cost of errors: 1 by default, inf for a hard margin.", "-C", "-c", "--C", metavar="X"),
    ] = None,
    lam: Annotated[
        float | None, flag(_MODEL, "lambda = 1/(2nC), in place of C.", "--lam", "--lambda", metavar="X")
    ] = None,
    nu: Annotated[float | None, flag(_MODEL, "Fit a nu-SVM, with this nu.", metavar="X")] = None,
    epsilon: Annotated[
        float | None, flag(_MODEL, "The tube's half-width, after scaling; 0.1 by default.", metavar="X")
    ] = None,
    quantile: Annotated[float | None, flag(_MODEL, "Predict this quantile or expectile.", metavar="X")] = None,
    centers: Annotated[
        int | None,
        flag(_MODEL, "Approximate with this many centres, for very many rows.", metavar="N", min=1),
    ] = None,
    class_weight: Annotated[str | None, flag(_CLASSES, "`balanced`, or like `yes=5,no=1`.", metavar="WEIGHTS")] = None,
    probability: Annotated[bool, flag(_CLASSES, "Calibrate probabilities.", "--probability", metavar="")] = False,
    threshold: Annotated[
        str | None,
        flag(_CLASSES, "A number; or `f1`, `recall=0.9` or `precision=0.9` on held-out scores.", metavar="RULE"),
    ] = None,
    positive: Annotated[
        str | None, flag(_CLASSES, "The class of interest: 1, true, yes or else the rarer.", metavar="LABEL")
    ] = None,
    cv: Annotated[int | None, flag(_CHOOSING, "Cross-validate in K folds.", metavar="K", min=2)] = None,
    group: Annotated[
        str | None, flag(_CHOOSING, "Keep rows that share this column in one fold.", metavar="COLUMN")
    ] = None,
    tune: Annotated[
        bool, flag(_CHOOSING, "Choose C or lambda, and gamma, where not given.", "--tune", metavar="")
    ] = False,
    metric: Annotated[str | None, flag(_CHOOSING, f"To tune and report. {_choices(METRICS)}", metavar="NAME")] = None,
    plot: Annotated[Path | None, flag(_CHOOSING, "Draw the search of --tune.", metavar="FILE")] = None,
    seed: Annotated[int, flag(_CHOOSING, "For folds and centres.", metavar="N")] = 0,
    tol: Annotated[float | None, flag(_LIMITS, "The KKT violation to stop at.", metavar="X")] = None,
    max_time: Annotated[float | None, flag(_LIMITS, "For each fit, and for --tune.", metavar="SECONDS")] = None,
    jobs: Annotated[int | None, flag(_LIMITS, "Threads; all cores by default.", metavar="N", min=1)] = None,
    cache_size: Annotated[float | None, flag(_LIMITS, "Memory for kernel values.", metavar="MB")] = None,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
    *,
    reading: ReadOptions,
) -> None:
    """Fit a model to a data file, and report how good it is.

    A table is prepared for you: numbers are standardised, categories one-hot encoded, free text turned
    into TF-IDF and missing cells filled. The saved model does the same to new rows.

    Example: `mercer train customers.csv --target churned --cv 5 -o churn.mercer`
    """
    given = locals()
    model_options = ModelOptions(**{field.name: given[field.name] for field in dataclasses.fields(ModelOptions)})
    options = TrainOptions(scale, cv, tune, metric, _threshold_rule(threshold), positive, plot, output)
    task = task and one_of(task, DEFAULT_LOSSES, "--task")
    drop, categorical, text, keep = map(column_names, (drop, categorical, text, keep))
    roles = ColumnRoles(target, group, drop, categorical, text, task, keep, day_first, keep_outliers)
    reading = dataclasses.replace(reading, missing=missing or ())
    _check(options, roles, data, test)

    report = Reporter(json, quiet)
    examples = read_examples(data, roles, reading, unscaled=model_options.takes_counts and not scale)
    # Read before the fit, so that a fault in the test file costs no waiting.
    testing = None if test is None else (test, list(read_batches(test, examples.schema, reading, labelled=True)))
    run_training(examples, model_options, options, report, testing)


def _threshold_rule(text: str | None) -> ThresholdRule | None:
    try:
        return None if text is None else ThresholdRule.parse(text)
    except ValueError as error:
        raise UsageError(f"--threshold {error}") from None


def _check(options: TrainOptions, roles: ColumnRoles, data: str, test: str | None) -> None:
    if data == test == "-":
        raise UsageError("Only one of DATA and --test can be standard input.")
    if roles.group is not None and not (options.cv or options.tune or options.chooses_threshold):
        raise UsageError("--group shapes folds, so it needs --cv or --tune. To leave a column out, use --drop.")
    if options.plot is not None and not options.tune:
        raise UsageError("--plot draws a search, so it needs --tune.")
    if options.plot is not None:
        check_picture(options.plot, data, test)
    if options.output is not None:
        if options.output.suffix.lower() == ".onnx" or options.output == options.plot:
            raise UsageError("--output takes a Mercer model, such as model.mercer. `mercer export` makes ONNX of one.")
        check_output(options.output, data, test, kind="a Mercer model")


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
    report_preparation(report, model, constant, examples.identifiers)
    report_estimator(report, model)
    besides = f", after {fit_start - start:.2f} s on {len(folds)} folds" if folds else ""
    report.line("Time", f"{end - fit_start:.2f} s to fit{besides}", seconds=end - fit_start)
    if model.threshold is not None:
        how = ", chosen on held-out scores" if options.chooses_threshold else ""
        report.line("Threshold", threshold_rule(model) + how, threshold=model.threshold)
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
        report.line("Test", summary(measures, metric), test=measures)
    elif not folds:
        measures = measures_of(Predictions.of(model, examples.X, examples.y, metric in ("auc", "log_loss")), model)
        report.line("Training", summary(measures, metric), training=measures)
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
    """The metric to tune by, or None for the model's own loss.

    Tuning by accuracy or R² would undo the effect of a threshold, of class weights or of a quantile's loss.
    """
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
    search, best = search_settings(model, examples, folds, names, metric, report)
    tried = len(search.cv_results_["params"])
    basis = "the loss" if metric is None else metric_name(metric)
    tuning = {"settings": tried, "metric": metric or "loss", "status": search.status_}
    report.line("Tuned", f"{settings(best)}: the best of {tried} by {basis}", tuned=best, tuning=tuning)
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
    report: Reporter, model: PreparedModel, by_fold: list[Predictions], metric: str, options: TrainOptions
) -> None:
    measures = measures_of(Predictions.joined(by_fold), model)
    scores = [measures_of(predictions, model)[metric] for predictions in by_fold]
    report.line("Cross-validated", summary(measures, metric), cv=measures | {"folds": scores})
    if defined := [value for value in scores if not np.isnan(value)]:
        low, high = (figure(metric, value) for value in (min(defined), max(defined)))
        report.line("", f"{metric_name(metric)} from {low} to {high} over {len(scores)} folds")
    if model.threshold is not None:
        shown = (f"{metric_name(n)} {figure(n, measures[n])}" for n in ("precision", "recall", "f1"))
        report.line("", f"{', '.join(shown)} for the class {quoted(model.positive_)}")
    if options.tune or options.chooses_threshold:
        report.line("", "This is a little optimistic: the same folds chose the settings.")
    aims_at_accuracy = (
        metric == "accuracy" and model.threshold is None and not model.estimator.get_params().get("class_weight")
    )
    if aims_at_accuracy and measures["accuracy"] <= measures["majority_baseline"]:
        warn("The model does no better than always guessing one class. Try --tune or --class-weight balanced.")
