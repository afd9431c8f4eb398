"""Time searches and probabilities beside scikit-learn, and compare the criteria.

    python benchmarks/search.py FOLDER [--sections grid peers auto probabilities criteria]

FOLDER holds the files that benchmarks/datasets.py lists. Compilation and the start of worker processes are not timed.
"""

import argparse
import importlib.util
import time
import warnings
from pathlib import Path

import datasets
import numpy as np
from sklearn import svm
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

from mercer import SVC, KernelClassifier, KernelRegressor, KernelSearchCV

GRID = {"C": 2.0 ** np.arange(-1, 10, 2), "gamma": 2.0 ** np.arange(-7, 4, 2)}
JOBS = 2
CLASSES = ("svmguide1", "ijcnn1", "a9a", "covtype")
COMPARISONS = {
    "Hinge": (SVC(), ("cv", "loo", "alo", "gacv", "rangacv"), CLASSES),
    "Logistic": (KernelClassifier("logistic"), ("cv", "alo", "gacv", "rangacv"), CLASSES),
    "Squared": (KernelRegressor(), ("cv", "loo", "gcv"), ("housing",)),
}


def timed(model, X, y, repeats=1, clock=time.perf_counter):
    """The median time of a fit."""
    times = []
    for _ in range(repeats):
        start = clock()
        model.fit(X, y)
        times.append(clock() - start)
    return float(np.median(times))


def race(ours, others, X, y):
    """A row for each search over the same grid."""
    print("| Search | Seconds | Mercer's speed-up | Largest difference in mean score | Choice |")
    ours.fit(X, y)
    seconds = timed(ours, X, y, repeats=3)
    print(f"| KernelSearchCV | {seconds:.2f} | | | {choice(ours)} |", flush=True)
    for name, estimator in others.items():
        GridSearchCV(estimator, {}, n_jobs=JOBS).fit(X[:1000], y[:1000])
        peer = GridSearchCV(estimator, ours.param_grid, n_jobs=JOBS)
        theirs = timed(peer, X, y)
        difference = abs(peer.cv_results_["mean_test_score"] - ours.cv_results_["mean_test_score"]).max()
        print(f"| {name} | {theirs:.1f} | {theirs / seconds:.1f} | {difference:.1g} | {choice(peer)} |", flush=True)


def choice(search):
    return ", ".join(f"{name} = {value:.3g}" for name, value in search.best_params_.items())


def grid(folder):
    X, y, *_ = datasets.load("ijcnn1", folder, 10_000)
    race(KernelSearchCV(SVC(), GRID, cv=5, n_jobs=JOBS), {"scikit-learn's SVC": svm.SVC()}, X, y)


def peers(folder):
    """The same grid, beside GridSearchCV over other solvers."""
    (X, y, *_), others = datasets.load("ijcnn1", folder, 10_000), {"Mercer's SVC": SVC()}
    if importlib.util.find_spec("sklearnex"):
        from sklearnex.svm import SVC as IntelSVC

        others["Intel's SVC"] = IntelSVC()
    race(KernelSearchCV(SVC(), GRID, cv=5, n_jobs=JOBS), others, X, y)


def auto(folder):
    X, y, X_test, y_test = datasets.load("svmguide1", folder)
    search = KernelSearchCV(SVC())
    seconds = timed(search, X, y, repeats=3)
    print(
        f"svmguide1 with no grid: {len(search.cv_results_['params'])} settings in {seconds:.2f} s; {choice(search)}; "
        f"test accuracy {search.score(X_test, y_test):.3%} (untuned: {SVC().fit(X, y).score(X_test, y_test):.3%})"
    )


def probabilities(folder):
    print("| Data | Plain fit, s | With probabilities | Ratio | scikit-learn, s | Log loss | scikit-learn's |")
    for name, rows in (("svmguide1", None), ("ijcnn1", 10_000), ("a9a", 5000), ("covtype", 5000), ("letter", 5000)):
        X, y, X_test, y_test = datasets.load(name, folder, rows)
        X_test, y_test, constants = X_test[:5000], y_test[:5000], datasets.PARAMETERS[name]
        ours, theirs = SVC(**constants, probability=True), svm.SVC(**constants, probability=True, random_state=0)
        ours.fit(X, y)
        plain, calibrated = timed(SVC(**constants), X, y, repeats=5), timed(ours, X, y, repeats=5)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            peer = timed(theirs, X, y)
        losses = " | ".join(f"{log_loss(y_test, model.predict_proba(X_test)):.4f}" for model in (ours, theirs))
        print(
            f"| {name}, {len(y):,} rows | {plain:.3f} | {calibrated:.3f} | {calibrated / plain:.2f} | {peer:.2f} "
            f"| {losses} |",
            flush=True,
        )


def criteria(folder):
    """With no grid: the test error at each criterion's pick, and the search's processor time."""
    for loss, (_, names, tasks) in COMPARISONS.items():
        print(f"| {loss} | {' | '.join(names)} |")
        for task in tasks:
            compare_criteria(folder, loss, task)


def compare_criteria(folder, loss, task, rows=600):
    (model, names, _), (X, y, X_test, y_test) = COMPARISONS[loss], datasets.load(task, folder, 16_000)
    sample, cells = np.random.default_rng(0).permutation(len(y))[:rows], []
    for name in names:
        search = KernelSearchCV(model, criterion=name)
        timed(clone(search).set_params(param_grid={}), X[sample], y[sample])
        seconds = timed(search, X[sample], y[sample], clock=time.process_time)
        score = search.score(X_test, y_test)
        cells.append((f"{1 - score:.1%}" if is_classifier(model) else f"{-score:.3f}") + f" ({seconds:.1f} s)")
    print(f"| {task} | {' | '.join(cells)} |", flush=True)


SECTIONS = {section.__name__: section for section in (grid, peers, auto, probabilities, criteria)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    arguments = parser.parse_args()
    for name in arguments.sections:
        print(f"\n{name}")
        SECTIONS[name](arguments.folder)


if __name__ == "__main__":
    main()
