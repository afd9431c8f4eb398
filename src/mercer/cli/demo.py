"""`mercer demo` and `mercer warmup`, which need no data."""

import time

from mercer.cli import flags
from mercer.cli.console import Reporter
from mercer.cli.examples import Examples
from mercer.cli.model_options import ModelOptions
from mercer.cli.rows import RowBatch, Schema
from mercer.cli.training import TrainOptions, run_training


def demo(json: flags.Json = False, quiet: flags.Quiet = False) -> None:
    """Train and test on the handwritten digits that come with scikit-learn."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
    examples = Examples(
        "8×8 handwritten digits", X, y, Schema(X.shape[1]), "classification", "the target is one of ten digits"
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
