"""The flags of `mercer train`."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from mercer.cli import flags
from mercer.cli.anomalies import check_false_alarms
from mercer.cli.console import Reporter, UsageError
from mercer.cli.examples import ANOMALY, ColumnRoles, read_examples
from mercer.cli.flags import COLUMNS, Names, column_names, flag, one_of
from mercer.cli.inputs import read_batches
from mercer.cli.measures import METRICS
from mercer.cli.model_options import DEFAULT_LOSSES, ModelOptions, flag_name, kernel_names
from mercer.cli.output import check_output
from mercer.cli.plot import check_picture
from mercer.cli.tables import check_table
from mercer.cli.terms import EXAMPLE, TermList
from mercer.cli.thresholds import ThresholdRule
from mercer.cli.training import TrainOptions, run_detection, run_training
from mercer.errors import listed
from mercer.io.data.table import ReadOptions
from mercer.losses.base import loss_names
from mercer.tables.cells import match_columns

_MODEL, _CLASSES, _CHOOSING, _LIMITS = "Model", "Classes", "Validation and tuning", "Limits"

_BESIDE_ANOMALY = ("output", "page", "positive", "seed", "max_time", "jobs", "cache_size")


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
    page: Annotated[
        Path | None, typer.Option("--report", metavar="FILE", help="Write a page about the model, such as report.html.")
    ] = None,
    task: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="classification or regression, which is inferred; or anomaly, with no target."
        ),
    ] = None,
    false_alarms: flags.FalseAlarms = None,
    drop: flags.Drop = None,
    keep: Annotated[Names, flag(COLUMNS, "Use these, although they look like IDs.", metavar="A,B")] = None,
    categorical: Annotated[Names, flag(COLUMNS, "These hold categories.", metavar="A,B")] = None,
    text: Annotated[Names, flag(COLUMNS, "These hold free text.", metavar="A,B")] = None,
    missing: flags.Missing = None,
    weight: Annotated[str | None, flag(COLUMNS, "Row weights, for the fit and the scores.", metavar="COLUMN")] = None,
    day_first: Annotated[
        bool | None,
        flag(COLUMNS, "The order of dates like 01/02/2024, if none shows it.", "--day-first/--month-first", metavar=""),
    ] = None,
    keep_outliers: Annotated[
        bool, flag(COLUMNS, "A target that lies far beyond all others is right.", "--keep-outliers", metavar="")
    ] = False,
    scale: Annotated[
        bool | None,
        flag(COLUMNS, "By default tables are scaled and LIBSVM files are not.", "--scale/--no-scale", metavar=""),
    ] = None,
    auto: Annotated[
        bool,
        flag(
            _MODEL,
            "Learn the kernels too, with nothing to set. On tables it is the most accurate.",
            "--auto",
            metavar="",
        ),
    ] = False,
    terms: Annotated[
        Names, flag(_MODEL, f"Fit an additive model: `all`, or terms like {EXAMPLE}.", "--terms", metavar="LIST")
    ] = None,
    criterion: Annotated[
        str | None, flag(_MODEL, "What chooses the smoothing of --terms: `reml` or `gcv`.", metavar="NAME")
    ] = None,
    kernel: Annotated[str | None, flag(_MODEL, "{kernels}. The default is rbf.", metavar="NAME")] = None,
    linear: Annotated[
        bool,
        flag(_MODEL, "Fit a LinearSVC or LinearSVR, with their defaults. It keeps no rows.", "--linear", metavar=""),
    ] = False,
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
    multi_class: Annotated[
        str | None, flag(_CLASSES, "`ovo` fits each pair; `ovr` each class against the rest.", metavar="NAME")
    ] = None,
    multilabel: Annotated[
        bool, flag(_CLASSES, "A LIBSVM file's rows have any number of labels, as in `1,3`.", "--multilabel", metavar="")
    ] = False,
    class_weight: Annotated[
        str | None, flag(_CLASSES, "`balanced`, `none`, or like `yes=5,no=1`.", metavar="WEIGHTS")
    ] = None,
    probability: Annotated[bool, flag(_CLASSES, "Calibrate probabilities.", "--probability", metavar="")] = False,
    threshold: Annotated[
        str | None,
        flag(_CLASSES, "A probability; `score=X`; or `f1`, `recall=0.9` or `precision=0.9`.", metavar="RULE"),
    ] = None,
    positive: Annotated[
        str | None, flag(_CLASSES, "The class of interest: 1, true, yes or else the rarer.", metavar="LABEL")
    ] = None,
    cv: Annotated[int | None, flag(_CHOOSING, "Cross-validate in K folds; 5 by default.", metavar="K", min=2)] = None,
    no_cv: Annotated[bool, flag(_CHOOSING, "Only fit, with no held-out score.", "--no-cv", metavar="")] = False,
    group: Annotated[
        str | None, flag(_CHOOSING, "Keep rows that share this column in one fold.", metavar="COLUMN")
    ] = None,
    no_group: Annotated[
        bool, flag(_CHOOSING, "Let folds part identical rows, and those of one ID.", "--no-group", metavar="")
    ] = False,
    time: Annotated[
        str | None, flag(_CHOOSING, "Train on the past, and test on what follows.", metavar="COLUMN")
    ] = None,
    out_of_fold: Annotated[Path | None, flag(_CHOOSING, "Write the held-out predictions.", metavar="FILE")] = None,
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
    into TF-IDF and missing cells filled. The saved model does the same to new rows. For the best
    accuracy on a table, give `--auto`. To learn what is normal from rows with no target, give `--task anomaly`.

    Example: `mercer train customers.csv --target churned -o churn.mercer`
    """
    given: dict[str, Any] = locals() | {"terms": None if terms is None else TermList.parse(terms)}
    model_options = ModelOptions(**{field.name: given[field.name] for field in dataclasses.fields(ModelOptions)})
    rule = None if threshold is None else ThresholdRule.parse(threshold)
    options = TrainOptions(scale, cv, no_cv, no_group, tune, metric, rule, positive, plot, output, out_of_fold, page)
    task = task and one_of(task, [*DEFAULT_LOSSES, ANOMALY], "--task")
    if task == ANOMALY:
        _check_detection(given)
    elif false_alarms is not None:
        raise UsageError("--false-alarms sets the threshold of an anomaly model, so it needs --task anomaly.")
    if multilabel and task == "regression":
        raise UsageError("--multilabel has no meaning with --task regression. Give only one.")
    drop, categorical, text, keep = map(column_names, (drop, categorical, text, keep))
    roles = ColumnRoles(target, group, drop, categorical, text, task, keep, day_first, keep_outliers, time, weight)
    if model_options.terms is not None:
        roles = _with_terms(roles, model_options.terms, loss)
    reading = dataclasses.replace(reading, missing=missing or (), multilabel=multilabel)
    if model_options.sets_itself and (tune or scale is not None):
        name = "--auto" if auto else "--terms"
        raise UsageError(f"{name} scales and tunes by itself. Leave out --tune, --scale and --no-scale.")
    _check(options, data, test)

    report = Reporter(json, quiet)
    with report.noting_warnings():
        examples = read_examples(data, roles, reading, unscaled=model_options.takes_counts and not scale)
        # Read before the fit, so that a fault in the test file costs no waiting.
        schema = dataclasses.replace(examples.schema, needs_weight=False, needs_target=task != ANOMALY)
        testing = None if test is None else (test, list(read_batches(test, schema, reading, labelled=True)))
        if task == ANOMALY:
            run_detection(examples, model_options.detector(false_alarms), options, report, testing)
        else:
            run_training(examples, model_options, options, report, testing)


def _check_detection(given: Mapping[str, Any]) -> None:
    """Refuse the flags that an anomaly model has no use for."""
    names = [field.name for kind in (ModelOptions, TrainOptions) for field in dataclasses.fields(kind)]
    for name in (*names, "group", "time", "weight", "text", "keep_outliers"):
        is_given = given[name] is not None and (given[name] is not False or name == "scale")
        if is_given and name not in _BESIDE_ANOMALY:
            raise UsageError(f"{flag_name(name)} has no meaning with --task anomaly, which sets itself. Leave it out.")
    if given["positive"] is not None and not (given["target"] or given["test"]):
        raise UsageError("--positive names the label of the anomalies, so it needs --target.")
    check_false_alarms(given["false_alarms"])


def _with_terms(roles: ColumnRoles, terms: TermList, loss: str | None) -> ColumnRoles:
    """A column that has a term is used, whatever it looks like. A loss for numbers, or an offset, settles the task."""
    if taken := match_columns(terms.columns, [name for name in (roles.target, roles.group, *roles.drop) if name]):
        raise UsageError(f"--terms names {listed(taken)}, but --target, --group or --drop leaves it out.")
    task = roles.task or ("regression" if terms.fixed or (loss or "logistic").lower() != "logistic" else None)
    return dataclasses.replace(roles, terms=terms.columns, categorical=[*roles.categorical, *terms.factors], task=task)


def _check(options: TrainOptions, data: str, test: str | None) -> None:
    if data == test == "-":
        raise UsageError("Only one of DATA and --test can be standard input.")
    if options.no_cv and (options.cv or options.out_of_fold):
        raise UsageError("--cv and --out-of-fold need the folds that --no-cv leaves out. Give only one.")
    if options.out_of_fold is not None:
        if options.out_of_fold in (options.output, options.plot, Path("-")):
            raise UsageError("--out-of-fold needs a file of its own, such as predictions.csv.")
        check_table(options.out_of_fold, data, test)
    if options.plot is not None and not options.tune:
        raise UsageError("--plot draws a search, so it needs --tune.")
    if options.plot is not None:
        check_picture(options.plot, data, test)
    if options.page is not None:
        is_taken = options.page in (options.output, options.out_of_fold)
        if is_taken or options.page.suffix.lower() not in (".html", ".htm"):
            raise UsageError("--report writes a web page, and needs a file of its own, such as report.html.")
        if options.no_cv and test is None:
            raise UsageError("--report shows held-out scores, so with --no-cv it needs --test.")
        check_output(options.page, data, test, kind="a Mercer report")
    if options.output is not None:
        if options.output.suffix.lower() == ".onnx" or options.output == options.plot:
            raise UsageError("--output takes a Mercer model, such as model.mercer. `mercer export` makes ONNX of one.")
        check_output(options.output, data, test, kind="a Mercer model")
