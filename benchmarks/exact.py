"""Time exact SVM fits beside scikit-learn and scikit-learn-intelex, and print Markdown tables.

    python benchmarks/exact.py FOLDER                                  # all sections but `full`
    python benchmarks/exact.py FOLDER --sections tasks --tasks a9a letter --peers sklearn intelex
    python benchmarks/exact.py FOLDER --sections full

FOLDER holds the files that datasets.py lists. The peers need `pip install ".[benchmark]"`. Every library gets
the same tolerance, cache size and data. scikit-learn is stopped once it has taken longer than intelex, and 5 s.
Run nothing else meanwhile.

Sections
    tasks    seven Gaussian SVMs: times, scores, optimality, memory, and kernel values over the floor
    middle   four sets of 3,000 to 16,000 rows, at default and at tuned settings
    regimes  well-separated rows, a polynomial kernel, one class, and ν
    tile     the fused product's speed beside a matrix product's in BLAS
    threads  what a second thread gains, beside a bare product's gain; and each fit's serial share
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
import time
from functools import lru_cache, partial
from pathlib import Path
from statistics import geometric_mean

import datasets
import numpy as np
from contest import LIBRARIES, Task, megabytes, offers, run, timed
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_digits, load_iris, make_blobs, make_classification

import mercer
from mercer.cli.app import warm_up
from mercer.compute.budget import Budget
from mercer.compute.threads import thread_count

_TILE_SIDE = 4096  # points; too few for any to be skipped as far apart
_PATIENCE = 5.0  # seconds that scikit-learn always gets
_QUICKEST = "the quicker in float64"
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
    return Task("SVR" if name in datasets.REGRESSIONS else "SVC", datasets.PARAMETERS[name], data)


def race(title, tasks, libraries, options):
    """A row for each library on each task. Returns {task: {library: Run}}."""
    columns = "Fit, s", "Predict, s", "Score", "Support vectors", "KKT violation", "Peak MB", "Added MB"
    table, results = Table(title, "Task", "Library", *columns, "Kernel values / floor", "Certificate"), {}
    for name, task in tasks:
        results[name], n = {}, len(task.data.y)
        for library in (library for library in libraries if offers(library, task.estimator)):
            limit = (
                max(_PATIENCE, results[name]["intelex"].fit)
                if library == "sklearn" and "intelex" in results[name]
                else 0
            )
            r = run(library, task, options.repeats, not options.no_check, limit, cache_size=options.cache_size)
            if r is None:
                table.row("", library, f"over {_shown(limit)}", *[""] * 8)
                continue
            results[name][library] = r
            label = f"{name} ({n:,} × {task.data.X.shape[1]:,}; {megabytes(task.data.X):.0f} MB)"
            figures = r.fit, r.predict, f"{r.score:.5f}", r.support, r.kkt, round(r.peak), round(r.growth)
            table.row(
                label if library == "mercer" else "", library, *figures, r.evaluations / (n * r.support), r.status
            )
    return results


def speed_ups(title, results, peers):
    if not peers:
        return
    columns = [(phase, peer) for phase in ("fit", "predict") for peer in [*peers, _QUICKEST]]
    table = Table(title, "Task", *(f"{phase.capitalize()}, {peer}" for phase, peer in columns))

    def ratio(runs, phase, peer):
        chosen = runs.keys() & ({"intelex", "sklearn"} if peer == _QUICKEST else {peer})
        return min((getattr(runs[each], phase) for each in chosen), default=math.nan) / getattr(runs["mercer"], phase)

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


def middle(options):
    def chosen():
        for name in ("magic", "phoneme", "cpusmall", "abalone"):
            task = gaussian_task(name, options)
            default = {"gamma": 1 / (task.data.X.shape[1] * task.data.X.var())}  # "scale", as a number for the check
            yield from ((f"{name}, default", task._replace(settings=default)), (f"{name}, tuned", task))

    peers = _exact_peers(options)
    speed_ups("How many times as fast Mercer is", race("Mid-sized tasks", chosen(), ["mercer", *peers], options), peers)


def regimes(options):
    peers = _exact_peers(options)
    results = race("Other regimes", _regime_tasks(options), ["mercer", *peers], options)
    speed_ups("How many times as fast Mercer is in them", results, peers)


def _exact_peers(options):
    """LIBSVM is the quickest peer on some smaller tasks, so it always runs."""
    return ["intelex", "sklearn"] if "intelex" in options.peers else ["sklearn"]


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
    """The serial share is the part of a fit's processor time, on two threads, in which only one of them was working.

    All four timings take turns, so that a shared host slows them alike.
    """
    columns = "One, s", "Two, s", "Gain", "A bare product's", "Ratio", "Serial share"
    table, rows = Table("A second thread", "Task", *columns), np.arange(2 * _TILE_SIDE)
    warm_up()
    for name in options.tasks:
        estimator, settings, (X, y, *_) = gaussian_task(name, options)
        fit = partial(getattr(mercer, estimator)(**settings, cache_size=options.cache_size).fit, X, y)
        K, some = mercer.kernels.Gaussian(settings["gamma"]).training_gram(X, math.inf), rows[: len(y)]
        product = partial(K.float32_product, some, some[::-1].copy(), np.ones(len(some)))
        turns = [[_clocks(work, n) for work in (fit, product) for n in (1, 2)] for _ in range(max(5, options.repeats))]
        (one, _), (two, busy), (bare_one, _), (bare_two, _) = map(min, zip(*turns, strict=True))
        table.row(name, one, two, one / two, bare_one / bare_two, one / two * bare_two / bare_one, 2 * two / busy - 1)


def _clocks(work, threads):
    """The seconds that it takes on so many threads: by the wall clock, and of processor time."""
    with Budget(threads=threads).active():
        start = time.perf_counter(), time.process_time()
        work()
        return time.perf_counter() - start[0], time.process_time() - start[1]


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


_CLOCK = "import time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
_FIT = "import mercer, numpy as np; X = np.random.default_rng(0).normal(size=({}, 10)); " + (
    "mercer.SVC().fit(X, X[:, 0] * X[:, 1] > X[:, 2]).predict(X)"
)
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

    table = Table("A new process", "What", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        filled = Path(folder) / "filled"
        table.row(
            "Import scikit-learn's SVMs", min(seconds(_CLOCK.format("import sklearn.svm"), filled) for _ in range(3))
        )
        for rows, tries in ((300, 3), (5000, 1), (20_000, 2)):
            times = [seconds(_CLOCK.format(_FIT.format(rows)), Path(folder) / f"{rows}-{k}") for k in range(tries)]
            table.row(f"Import, fit {rows:,} rows and predict, with an empty cache", min(times))
        everything = "from mercer.cli.app import warm_up; warm_up()"
        table.row("Compile everything (`mercer warmup`)", seconds(_CLOCK.format(everything), filled))
        for what, code in (("Import", "import mercer"), ("Import, fit 300 rows and predict", _FIT.format(300))):
            table.row(f"{what}, with a filled cache", min(seconds(_CLOCK.format(code), filled) for _ in range(3)))
        table.row("From Ctrl-C to the end of a fit, worst of three", seconds(_CTRL_C, filled))


def full(options):
    sizes = {"covtype": 500_000, "mnist": 60_000}
    chosen = ((name, gaussian_task(name, options, rows)) for name, rows in sizes.items() if name in options.tasks)
    race("Whole data sets", chosen, ["mercer"], options)


SECTIONS = {section.__name__: section for section in (tasks, middle, regimes, tile, threads, small, start, full)}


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
        default=list(LIBRARIES)[1:] if has_intelex else ["sklearn"],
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
