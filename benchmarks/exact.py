"""Time exact SVM fits beside scikit-learn and scikit-learn-intelex, and print Markdown tables.

    python benchmarks/exact.py FOLDER                                  # all sections but `full`
    python benchmarks/exact.py FOLDER --sections tasks --tasks a9a letter --peers sklearn intelex
    python benchmarks/exact.py FOLDER --sections full

FOLDER holds the files that datasets.py lists. The peers need `pip install ".[benchmark]"`. Every library gets
the same tolerance, cache size and data. Run nothing else meanwhile.

Sections
    tasks    seven Gaussian SVMs: times, scores, optimality, memory, and kernel values over the floor
    regimes  well-separated rows, a polynomial kernel, one class, ν, and the linear kernel beside LinearSVC
    tile     the fused product's speed beside a matrix product's in BLAS
    threads  one thread beside two
    small    100 to 5,000 rows, and the prediction of one row
    start    importing, first compiling, and the delay of Ctrl-C
    full     all of covtype and of MNIST, with Mercer alone
"""

import argparse
import importlib.util
import math
import os
import subprocess
import sys
import tempfile
from functools import lru_cache
from pathlib import Path
from statistics import geometric_mean

import datasets
import numpy as np
from contest import LIBRARIES, Task, megabytes, offers, run, timed
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_digits, load_iris, make_blobs, make_classification

import mercer
from mercer.compute.threads import thread_count

_TILE_SIDE = 4096  # points; too few for any to be skipped as far apart
_GAP = 0.4  # on either side of the surface between well-separated classes
_REGIME_ROWS = 20_000  # scikit-learn then takes seconds


class Table:
    """A Markdown table, printed as its rows arrive."""

    def __init__(self, title, *columns):
        print(f"\n### {title}\n")
        self.row(*columns)
        print("|" + "---|" * len(columns))

    def row(self, *cells):
        print("| " + " | ".join(map(_shown, cells)) + " |", flush=True)


def _shown(cell):
    if isinstance(cell, str):
        return cell
    return "" if math.isnan(cell) else f"{cell:,.0f}" if cell >= 1000 else f"{cell:.3g}"


@lru_cache(maxsize=2)
def _load(name, folder, rows):
    return datasets.load(name, folder, rows)


def gaussian_task(name, options, rows=None):
    data = _load(name, options.folder, options.rows or rows)
    return Task("SVR" if name == "housing" else "SVC", datasets.PARAMETERS[name], data)


def race(title, tasks, libraries, options):
    """A row for each library on each task. Returns {task: {library: Run}}."""
    columns = "Fit, s", "Predict, s", "Score", "Support vectors", "KKT violation", "Peak MB", "Added MB"
    table, results = Table(title, "Task", "Library", *columns, "Kernel values / floor", "Certificate"), {}
    for name, task in tasks:
        results[name], n = {}, len(task.data.y)
        for library in (library for library in libraries if offers(library, task.estimator)):
            r = results[name][library] = run(
                library, task, options.repeats, not options.no_check, cache_size=options.cache_size
            )
            label = f"{name} ({n:,} × {task.data.X.shape[1]:,}; {megabytes(task.data.X):.0f} MB)"
            figures = r.fit, r.predict, f"{r.score:.5f}", r.support, r.kkt, round(r.peak), round(r.growth)
            table.row(
                label if library == "mercer" else "", library, *figures, r.evaluations / (n * r.support), r.status
            )
    return results


def speed_ups(title, results, peers):
    columns = [(phase, peer) for phase in ("fit", "predict") for peer in peers]
    if not columns:
        return
    table = Table(title, "Task", *(f"{phase.capitalize()}, {peer}" for phase, peer in columns))

    def ratio(runs, phase, peer):
        return getattr(runs[peer], phase) / getattr(runs["mercer"], phase) if peer in runs else math.nan

    ratios = np.array([[ratio(runs, *column) for column in columns] for runs in results.values()])
    for name, row in zip(results, ratios, strict=True):
        table.row(name, *row)
    known = [column[~np.isnan(column)] for column in ratios.T]
    table.row("**Geometric mean**", *(geometric_mean(column) if len(column) else math.nan for column in known))
    table.row("**Worst**", *(min(column, default=math.nan) for column in known))


def tasks(options):
    chosen = ((name, gaussian_task(name, options)) for name in options.tasks)
    results = race("Gaussian SVMs", chosen, ["mercer", *options.peers], options)
    speed_ups("How many times as fast Mercer is", results, options.peers)


def regimes(options):
    peers = list(dict.fromkeys([*options.peers, "sklearn"]))  # LIBSVM is the quickest peer in some of these
    results = race("Other regimes", _regime_tasks(options), ["mercer", *peers], options)
    speed_ups("How many times as fast Mercer is in them", results, peers)
    data = _load("a9a", options.folder, options.rows)
    table = Table(
        "The linear kernel on a9a, C=1", "Input", "Mercer, s", "LinearSVC, s", "Ratio", "Scores", "KKT violation"
    )
    for form, convert in (("dense", np.asarray), ("sparse", sparse.csr_matrix)):
        converted = data._replace(X=convert(data.X), X_test=convert(data.X_test))
        ours = run("mercer", Task("SVC", {"kernel": "linear", "C": 1}, converted), options.repeats)
        # LIBLINEAR also penalises the intercept, so its problem is a slightly easier one.
        settings = {"loss": "hinge", "C": 1, "max_iter": 10**8, "random_state": 0}
        theirs = run("sklearn", Task("LinearSVC", settings, converted), options.repeats)
        table.row(form, ours.fit, theirs.fit, ours.fit / theirs.fit, f"{ours.score:.5f}, {theirs.score:.5f}", ours.kkt)


def _regime_tasks(options):
    rows = options.rows or _REGIME_ROWS
    yield "well separated, C=5000", Task("SVC", {"C": 5000, "gamma": 0.1}, _well_separated(options.rows or 50_000))
    ijcnn1, housing = _load("ijcnn1", options.folder, rows), _load("housing", options.folder, options.rows)
    yield "cubic, ijcnn1", Task("SVC", {"kernel": "poly", "degree": 3, "gamma": 1, "coef0": 1, "C": 1}, ijcnn1)
    yield "one class, ijcnn1", Task("OneClassSVM", {"nu": 0.1, "gamma": 2}, ijcnn1)
    yield "ν-SVC, ijcnn1", Task("NuSVC", {"nu": 0.1, "gamma": 2}, ijcnn1)
    yield "ν-SVR, housing", Task("NuSVR", {"nu": 0.5, "C": 1, "gamma": 0.5}, housing)


def _well_separated(rows):
    """Points on either side of a curved surface, with none near it: a few hundred end as support vectors."""
    X = np.random.default_rng(0).normal(size=(4 * rows, 6))
    side = X[:, 0] + np.sin(X[:, 1]) + X[:, 2] * X[:, 3] / 2
    X, y = X[abs(side) > _GAP], np.sign(side[abs(side) > _GAP])
    return datasets.Data(X[:rows], y[:rows], X[rows : 2 * rows], y[rows : 2 * rows])


def tile(options):
    """A value counts as 2 × features operations: the tile gets no credit for its exponential, but some for zeros."""
    columns = [f"{who}, float{bits}" for bits in (32, 64) for who in ("Tile", "BLAS")]
    table = Table(f"GFLOP/s on {thread_count()} threads", "Task", "Features", *columns)
    for name in options.tasks:
        task = gaussian_task(name, options)
        X = task.data.X[:_TILE_SIDE]
        K = mercer.kernels.Gaussian(task.settings["gamma"]).training_gram(X, math.inf)
        rows, times = np.arange(X.shape[0]), []
        for product, dtype in ((K.float32_product, np.float32), (K.product, np.float64)):
            A, out = (X.toarray() if sparse.issparse(X) else X).astype(dtype), np.empty((len(rows),) * 2, dtype)
            # The columns are reversed, or symmetry would halve the work.
            times.append(timed(product, rows, rows[::-1].copy(), np.ones(len(rows)), repeats=30)[0])
            times.append(timed(np.matmul, A, A.T.copy(), out, repeats=3)[0])
        table.row(name, X.shape[1], *(2e-9 * X.shape[1] * len(rows) ** 2 / seconds for seconds in times))


def threads(options):
    table, gains = Table("Threads", "Task", "One, s", "Two, s", "Fit speed-up", "Predict speed-up"), []
    for name in options.tasks:
        task = gaussian_task(name, options)
        one, two = (
            run("mercer", task, options.repeats, False, n_jobs=n, cache_size=options.cache_size) for n in (1, 2)
        )
        gains.append((one.fit / two.fit, one.predict / two.predict))
        table.row(name, one.fit, two.fit, *gains[-1])
    table.row("**Geometric mean**", "", "", *map(geometric_mean, zip(*gains, strict=True)))


def small(options):
    columns = "Fit, ms", "scikit-learn's", "One row, µs", "scikit-learn's"
    table, cases = (
        Table("Small problems, default settings", "Data", "Model", *columns),
        [("iris", load_iris(return_X_y=True))],
    )
    cases += [(f"{n:,} × 20", make_classification(n, random_state=0)) for n in (100, 1000, 5000)]
    digits = load_digits(return_X_y=True)
    cases += [(f"{n:,} digits", (digits[0][:n], digits[1][:n])) for n in (100, 1000)]
    cases += [("5,000 × 2, far apart", make_blobs(5000, centers=[[0, 0], [9, 9]], random_state=0))]
    cases += [(f"{n:,} in 20 blobs", make_blobs(n, 10, centers=20, random_state=0)) for n in (100, 1000, 5000)]
    for name, (X, y) in cases:
        for estimator, kernel in (("SVC", "rbf"), ("SVC", "linear"), ("NuSVC", "rbf"), ("SVR", "rbf")):
            models = [getattr(module, estimator)(kernel=kernel) for module in (mercer, svm)]
            fits = [1e3 * timed(model.fit, X, y, repeats=max(5, 5000 // len(y)))[0] for model in models]
            rows = [1e6 * timed(model.predict, X[:1], repeats=300)[0] for model in models]
            table.row(name, f"{estimator}, {kernel}", *fits, *rows)


_CLOCK = "import time, numpy as np, sklearn.svm; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
_FIT = "import mercer; X = np.random.default_rng(0).normal(size=({}, 5)); mercer.SVC().fit(X, X[:, 0] > 0).predict(X)"
_CTRL_C = """
import os, signal, threading, time, numpy as np, mercer
from mercer.cli.app import warm_up
warm_up()
signal.signal(signal.SIGINT, signal.default_int_handler)
rng, delays = np.random.default_rng(0), []
for classes, features, wait in [(2, 10, 1.0), (3, 10, 1.3), (2, 300, 1.6)]:
    X, y = rng.normal(size=(100_000, features)), rng.integers(0, classes, 100_000)
    threading.Timer(wait, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.perf_counter()
    try:
        mercer.SVC(C=1e4).fit(X, y)
    except KeyboardInterrupt:
        delays.append(time.perf_counter() - start - wait)
print(max(delays))
"""


def start(options):
    def seconds(code, cache):
        command, environment = [sys.executable, "-c", code], os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        return float(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)

    table = Table("A new process, after importing scikit-learn", "What", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        cache, other = Path(folder) / "first", Path(folder) / "second"
        table.row(
            "Import, fit 5,000 rows and predict: first use ever", seconds(_CLOCK.format(_FIT.format(5000)), cache)
        )
        everything = "from mercer.cli.app import warm_up; warm_up()"
        table.row("Compile everything (`mercer warmup`)", seconds(_CLOCK.format(everything), other))
        for what, code in (("Import", "import mercer"), ("Import, fit 150 rows and predict", _FIT.format(150))):
            table.row(f"{what}: with a filled cache", min(seconds(_CLOCK.format(code), other) for _ in range(3)))
        table.row("From Ctrl-C to the end of a fit, worst of three", seconds(_CTRL_C, other))


def full(options):
    sizes = {"covtype": 500_000, "mnist": 60_000}
    chosen = ((name, gaussian_task(name, options, rows)) for name, rows in sizes.items() if name in options.tasks)
    race("Whole data sets", chosen, ["mercer"], options)


SECTIONS = {section.__name__: section for section in (tasks, regimes, tile, threads, small, start, full)}


def main():
    has_intelex = importlib.util.find_spec("sklearnex") is not None
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS)[:-1])
    parser.add_argument("--tasks", nargs="+", choices=datasets.NAMES, default=datasets.NAMES)
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=list(LIBRARIES)[1:],
        default=["intelex", "intelex32"] if has_intelex else ["sklearn"],
        help="by default intelex in both precisions if it is installed: sklearn takes about half an hour",
    )
    parser.add_argument("--repeats", type=int, default=1, help="report the least of this many timings")
    parser.add_argument("--cache-size", type=float, default=2000, help="MB, for every library")
    parser.add_argument("--rows", type=int, help="train on only this many rows, for a quick look")
    parser.add_argument("--no-check", action="store_true", help="do not recompute the KKT violation")
    options = parser.parse_args()
    if not has_intelex and any(peer.startswith("intelex") for peer in options.peers):
        parser.error('intelex is not installed. It needs an x86-64 processor and pip install ".[benchmark]".')
    print(f"Mercer {mercer.__version__}, on {thread_count()} threads, with cache_size={options.cache_size:g}.")
    for name in options.sections:
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
