"""The list of commands, and the two that need no data: `mercer demo` and `mercer warmup`."""

import time
import warnings
from typing import Annotated

import numpy as np
import typer

import mercer
from mercer.cli import flags
from mercer.cli.console import Reporter
from mercer.cli.evaluate import evaluate
from mercer.cli.examples import Examples
from mercer.cli.explain import explain
from mercer.cli.explore import explore
from mercer.cli.export import export
from mercer.cli.info import info
from mercer.cli.inputs import ExpectedColumns, RowBatch
from mercer.cli.model_options import ModelOptions
from mercer.cli.plot import plot
from mercer.cli.predict import predict
from mercer.cli.train import TrainCommand, train
from mercer.cli.training import TrainOptions, run_training
from mercer.compute.first_use import compile_from_now_on
from mercer.compute.jit import cache_folders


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


def warm_up() -> None:
    """Run fits that between them reach every compiled function in every precision."""
    compile_from_now_on()
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 3))
    y = X.sum(axis=1) + rng.normal(size=len(X)) > 0
    mercer.SVC(probability=True).fit(X, y).predict(X)  # a direct descent, the tiles, and calibration
    for kernel in ("rbf", "linear"):  # the choice of working sets, and products through the weights
        mercer.SVC(kernel=kernel).fit(np.r_[X, -X, 2 * X, -2 * X], rng.random(4 * len(X)) < 0.5)
    mercer.NuSVC().fit(X[:90], np.arange(90) % 3)  # a batch of class pairs, in float64
    mercer.SVC(kernel="linear").fit(X[:80] * [1, 1e2, 1e4], y[:80])  # a stored Gram, and the active-set method
    mercer.KernelRidge(kernel="rbf", n_centers=9).fit(X, y)  # products with stored kernel values
    many = rng.normal(size=(30_000, 9))
    mercer.KernelRidge(kernel="rbf", n_centers=400).fit(many, np.zeros(len(many)))  # the same in float32
    with warnings.catch_warnings(action="ignore"):
        mercer.SVC(max_iter=100).fit(X, y)  # the certificate of a fit that stopped in float32
    mercer.OneClassSVM().fit(X[:90])  # its objective, at the raised offset
    mercer.kernels.CubicSpline()(X[:, :1])  # its own block routine
    mercer.KernelRegressor(kernel=mercer.kernels.CubicSpline()).fit(X[:, :1], X[:, 1])  # Kalman's filter
    mercer.learn_kernel(mercer.kernels.Weighted(mercer.kernels.Laplacian()), X[:90], y[:90], n_steps=2)  # L1 gradients
    mercer.explain.shapley(mercer.SVC().fit(X[:90], y[:90]), X[:2], X[2:4])  # the values of a product
    wide = rng.normal(size=(3600, 400))
    mercer.SVC().fit(wide, np.arange(len(wide)) % 12)  # class blocks
    mercer.LinearSVC().fit(np.maximum(wide[: len(X)], 1) - 1, y)  # compressed rows, and coordinate descent
    with warnings.catch_warnings(action="ignore"):
        mercer.SVC(kernel="linear").fit(X * [1, 1e4, 1e8], y)  # Newton's method, and sums in twice the precision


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
app.command()(explain)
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
    `mercer train data.csv --target COLUMN`.
    """
