"""The list of commands, and the two that need no data: `mercer demo` and `mercer warmup`."""

import time
from typing import Annotated

import typer

import mercer
from mercer.cli import flags
from mercer.cli.console import Reporter
from mercer.cli.evaluate import evaluate
from mercer.cli.examples import Examples
from mercer.cli.explore import explore
from mercer.cli.export import export
from mercer.cli.info import info
from mercer.cli.inputs import ExpectedColumns, RowBatch
from mercer.cli.model_options import ModelOptions
from mercer.cli.plot import plot
from mercer.cli.predict import predict
from mercer.cli.train import TrainCommand, TrainOptions, run_training, train


def demo(json: flags.Json = False, quiet: flags.Quiet = False) -> None:
    """Train and test on the handwritten digits that come with scikit-learn."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
    examples = Examples(
        "8×8 handwritten digits", X, y, ExpectedColumns(X.shape[1]), "classification", "the target is one of ten digits"
    )
    run_training(
        examples, ModelOptions(C=10.0), TrainOptions(), Reporter(json, quiet), ("digits", [RowBatch(X_test, y_test)])
    )


def warmup(json: flags.Json = False, quiet: flags.Quiet = False) -> None:
    """Compile everything now, so that no later run waits. Use it when building a container image."""
    from mercer.compute.jit import cache_folders
    from mercer.estimators.warmup import warm_up

    report, start = Reporter(json, quiet), time.perf_counter()
    report.progress("Compiling")
    warm_up()
    seconds = time.perf_counter() - start
    folders = [str(folder) for folder in cache_folders() if any(folder.glob("*.nbc"))]
    if not folders:
        places = " or ".join(map(str, cache_folders()))
        raise OSError(f"Nothing could be written to {places}. Set NUMBA_CACHE_DIR to a writable folder.")
    report.line("Ready", f"in {seconds:.1f} s", seconds=seconds)
    report.line("Compiled code", ", ".join(folders), folders=folders)
    report.finish()


app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(cls=TrainCommand)(train)
app.command()(predict)
app.command()(evaluate)
app.command()(info)
app.command()(plot)
app.command()(export)
app.command()(explore)
app.command()(demo)
app.command()(warmup)


def _show_version(wanted: bool) -> None:
    if wanted:
        print("mercer", mercer.__version__, flush=True)
        raise typer.Exit


@app.callback()
def _mercer(
    version: Annotated[
        bool, typer.Option("--version", metavar="", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Fast, certified kernel machines, from a data file to a deployed model.

    To see it work, run `mercer demo`. On your own data, start with
    `mercer train data.csv --target COLUMN --cv 5`.
    """
