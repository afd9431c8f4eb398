"""Fits on centres: accuracy, time and memory, each measured in a process of its own.

    python benchmarks/scaling.py covtype --data FOLDER [--loss squared]
    python benchmarks/scaling.py nystroem --data FOLDER [--loss squared] [--gamma 32]
    python benchmarks/scaling.py mapped --scratch FOLDER

Memory is the peak of the process's own pages, which leaves out those of a mapped file. It needs Linux's /proc.
The exit status is 1 if a target is missed.
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import datasets
import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from mercer import KernelClassifier
from mercer.cli.app import warm_up

C = datasets.PARAMETERS["covtype"]["C"]
GIGABYTE = 1e9
# For each loss, the linear model with the same objective on Nyström's features.
LINEAR_MODELS = {
    "squared": RidgeClassifier(alpha=1 / (2 * C)),
    "logistic": LogisticRegression(C=C, max_iter=1000),
    "squared_hinge": LinearSVC(C=C),
    "hinge": LinearSVC(C=C, loss="hinge"),
}


class Measurement(NamedTuple):
    accuracy: float
    seconds: float
    memory: float  # GB
    note: str

    def __str__(self):
        return f"accuracy {self.accuracy:.2%}, {self.seconds:.1f} s, {self.memory:.2f} GB{self.note}"


def own_memory():
    status = Path("/proc/self/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) * 1024


def fit_and_score(model, folder, rows, mapped):
    """Compiled code is loaded before the clock starts, as scikit-learn's is."""
    X, y = (np.load(folder / f"{name}.npy", mmap_mode="r")[:rows] for name in "Xy")
    X, y = X if mapped else np.array(X), np.array(y)
    if isinstance(model, KernelClassifier):
        warm_up()
    peak, done = [own_memory()], threading.Event()

    def watch():
        while not done.wait(0.02):
            peak[0] = max(peak[0], own_memory())

    threading.Thread(target=watch, daemon=True).start()
    with warnings.catch_warnings(record=True) as caught:
        started = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - started
    done.set()
    note = f", {model.n_iter_} iterations; {model.certificate_}" if hasattr(model, "certificate_") else ""
    note += "".join(f"; {warning.category.__name__}" for warning in caught)
    accuracy = model.score(np.load(folder / "X_test.npy"), np.load(folder / "y_test.npy"))
    return Measurement(accuracy, seconds, peak[0] / GIGABYTE, note)


def measure(label, model, folder, rows, mapped=False):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        result = process.submit(fit_and_score, model, folder, rows, mapped).result()
    print(f"{label}, {rows:,} rows: {result}", flush=True)
    return result


def mercer_model(options, rows, centers, gamma):
    return KernelClassifier(options.loss, lam=1 / (2 * rows * C), gamma=gamma, n_centers=centers, centers=options.rule)


def save_covtype(options, folder, rows):
    for name, values in datasets.covtype(Path(options.data), rows, test_rows=81_012)._asdict().items():
        np.save(folder / f"{name}.npy", values)


def covtype(options, folder):
    rows, centers = options.rows or 500_000, options.centers or 10_000
    save_covtype(options, folder, rows)
    result = measure(f"{centers:,} centres", mercer_model(options, rows, centers, options.gamma), folder, rows)
    return {"within 4 GB": result.memory <= 4}


def nystroem(options, folder):
    """Both draw centres at random, so Mercer's are raised by a twentieth at a time until it is as accurate."""
    rows, centers = options.rows or 100_000, options.centers or 2000
    save_covtype(options, folder, rows)
    features = Nystroem(gamma=options.gamma, n_components=centers, random_state=0)
    linear = LINEAR_MODELS[options.loss]
    peer = measure(f"Nystroem({centers}) and {type(linear).__name__}", make_pipeline(features, linear), folder, rows)
    for m in range(centers, 2 * centers, centers // 20):
        ours = measure(f"Mercer, {m:,} centres", mercer_model(options, rows, m, options.gamma), folder, rows)
        if ours.accuracy >= peer.accuracy:
            break
    ratio = peer.seconds / ours.seconds
    return {f"as accurate {ratio:.1f} times sooner; at least 3": ours.accuracy >= peer.accuracy and ratio >= 3}


def mapped(options, folder):
    """Ten normal features in float32, whose class is the sign of a smooth function plus noise."""
    rows, centers, random = options.rows or 5_000_000, options.centers or 2000, np.random.default_rng(0)

    def labels(X):
        return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * random.normal(size=len(X)) > 0

    for suffix, size in (("", rows), ("_test", 100_000)):
        X = random.standard_normal((size, 10), np.float32)
        np.save(folder / f"X{suffix}.npy", X)
        np.save(folder / f"y{suffix}.npy", labels(X))
    model = KernelClassifier(options.loss, lam=1e-7, n_centers=centers, centers=options.rule)
    small, large = (measure(f"{centers:,} centres", model, folder, n, mapped=True) for n in (rows // 10, rows))
    ratio = large.seconds / small.seconds
    return {
        "under 2 GB": large.memory < 2,
        f"ten times the rows take {ratio:.1f} times as long; at most 12": ratio <= 12,
    }


def main():
    parts = {part.__name__: part for part in (covtype, nystroem, mapped)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", help="the folder that holds covtype.csv")
    parser.add_argument("--scratch", help="where temporary files go; they take 220 MB")
    parser.add_argument("--loss", choices=LINEAR_MODELS, default="squared")
    parser.add_argument("--rule", choices=("uniform", "pivoted"), default="uniform", help="how centres are chosen")
    parser.add_argument("--gamma", type=float, default=32.0, help="for covtype")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--centers", type=int)
    options = parser.parse_args()
    if options.part != "mapped" and not options.data:
        parser.error(f"{options.part} needs --data")
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        targets = parts[options.part](options, Path(folder))
    for target, met in targets.items():
        print("met:" if met else "MISSED:", target)
    return int(not all(targets.values()))


if __name__ == "__main__":
    raise SystemExit(main())
