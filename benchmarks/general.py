"""Check and time linear models, splines, other losses and hard fits, and print Markdown tables.

    python benchmarks/general.py FOLDER [--sections answers linear splines hard large ridge]

FOLDER holds the files that datasets.py lists, and for `answers` also mcycle.csv (Silverman), promotergene.csv
(Harley and Reynolds) and esl_mixture.train.csv with esl_mixture.grid.csv (Hastie, Tibshirani and Friedman).
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from contest import peak_megabytes, timed
from exact import Table
from scipy.interpolate import make_smoothing_spline
from sklearn import kernel_ridge, svm
from sklearn.model_selection import StratifiedKFold, cross_val_score

from mercer import SVC, SVR, KernelClassifier, KernelRegressor, KernelRidge, KernelSearchCV, LinearSVC, kernels
from mercer.cli.app import warm_up


def answers(folder):
    table = Table("Known answers", "Check", "Result")
    crash, train, grid, genes = (
        pd.read_csv(datasets.find(folder, f"{name}.csv"))
        for name in ("mcycle", "esl_mixture.train", "esl_mixture.grid", "promotergene")
    )
    means, lam = crash.groupby("times").accel.agg(["mean", "size"]), 0.1
    theirs = make_smoothing_spline(means.index, means["mean"], means["size"], len(crash) * lam)(crash.times)
    ours = KernelRegressor(kernel=kernels.CubicSpline(), lam=lam).fit(crash[["times"]], crash.accel)
    table.row("mcycle: largest difference from SciPy's spline", abs(ours.predict(crash[["times"]]) - theirs).max())
    says_one = SVC(gamma=1).fit(train[["x1", "x2"]], train.y).predict(grid[["x1", "x2"]]) == 1
    table.row("ESL mixture: test error at γ=1, C=1", grid.marginal @ np.where(says_one, 1 - grid.prob, grid.prob))
    classes, folds = genes.pop("Class"), StratifiedKFold(5, shuffle=True, random_state=0)
    sequences, model = list(genes.agg("".join, axis=1)), SVC(kernel=kernels.Spectrum(4))
    table.row(
        "promotergene: accuracy of a spectrum kernel", cross_val_score(model, sequences, classes, cv=folds).mean()
    )


def ridge(folder):
    data, settings = datasets.load("housing", folder), {"kernel": "rbf", "gamma": 0.5, "alpha": 0.1}
    (ours, model), (theirs, peer) = (
        timed(kind(**settings).fit, data.X, data.y) for kind in (KernelRidge, kernel_ridge.KernelRidge)
    )
    table = Table("KernelRidge on housing", "Mercer, s", "scikit-learn, s", "Ratio", "Largest difference")
    table.row(ours, theirs, theirs / ours, abs(model.predict(data.X_test) - peer.predict(data.X_test)).max())


def large(folder):
    data = datasets.load("covtype", folder, 100_000)
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        figures = process.submit(_fit_alone, data).result()
    Table("KernelRidge on 100,000 rows of covtype", "Fit, s", "Peak MB", "Accuracy", "Certificate").row(*figures)


def _fit_alone(data):
    seconds, model = timed(KernelRidge(kernel="rbf", gamma=1, alpha=1).fit, data.X, data.y)
    accuracy = np.mean((model.predict(data.X_test) > data.y.min() / 2 + data.y.max() / 2) == (data.y_test > 0))
    return seconds, peak_megabytes(), accuracy, str(model.certificate_)


def linear(folder):
    """`SVC` leaves its intercept unpenalised, so its problem is a slightly harder one than LIBLINEAR's."""
    table = Table(
        "Linear kernels beside scikit-learn's LinearSVC", "Data", "Model", "Mercer, s", "Peer, s", "Ratio", "Scores"
    )
    hinge = svm.LinearSVC(loss="hinge", max_iter=10**6, random_state=0)
    for name, rows in (("a9a", None), ("covtype", 200_000), ("news20", None)):
        X, y, X_test, y_test = datasets.load(name, folder, rows)
        pairs = [(LinearSVC(), svm.LinearSVC(random_state=0)), (LinearSVC(loss="hinge"), hinge)]
        for pair in pairs + [(SVC(kernel="linear"), hinge)] * (name != "news20"):
            ours, theirs = (timed(model.fit, X, y, repeats=3)[0] for model in pair)
            scores = ", ".join(f"{model.score(X_test, y_test):.4f}" for model in pair)
            table.row(f"{name} ({len(y):,} × {X.shape[1]:,})", f"`{pair[0]}`", ours, theirs, theirs / ours, scores)


def splines(folder):
    table = Table("Cubic smoothing splines beside SciPy's", "Points", "λ", "Mercer, s", "SciPy, s", "Ratio")
    for n, lam in ((100_000, 1e-5), (1_000_000, 1e-5), (5000, None)):
        x = np.linspace(0, 10, n)
        y, model = (
            np.sin(x) + np.random.default_rng(0).normal(size=n) / 3,
            KernelRegressor(kernel=kernels.CubicSpline()),
        )
        model = model.set_params(lam=lam) if lam else KernelSearchCV(model, criterion="gcv")
        ours = timed(model.fit, x[:, None], y, repeats=3)[0]
        theirs = timed(make_smoothing_spline, x, y, None, lam and n * lam, repeats=3)[0]
        table.row(n, "given" if lam else "by GCV", ours, theirs, theirs / ours)


def hard(folder):
    table = Table("Hard fits", "Data", "Model", "Fit, s", "Score", "Status")
    for name, model in (
        ("magic", SVC(C=1e4)),
        ("casp", SVR(C=100, gamma=1)),
        ("embeddings", SVC(C=10)),
        ("embeddings", SVC(C=10, probability=True)),
        ("a9a", KernelClassifier("logistic", gamma=0.05)),
        ("magic", KernelClassifier("logistic", lam=1e-6)),
        ("letter", KernelClassifier("logistic", gamma=4, lam=1e-6)),
        ("magic", KernelSearchCV(SVC())),
        ("letter", KernelSearchCV(SVC())),
    ):
        X, y, X_test, y_test = _embeddings() if name == "embeddings" else datasets.load(name, folder)
        seconds, status = (
            timed(model.fit, X, y, repeats=2)[0],
            getattr(model, "best_estimator_", model).certificate_.status,
        )
        table.row(
            f"{name} ({len(y):,} × {X.shape[1]})", f"`{model}`", seconds, f"{model.score(X_test, y_test):.4f}", status
        )


def _embeddings(rows=20_000, classes=100, width=768, rank=32):
    """Synthetic vectors of many classes that lie near a subspace, as a neural network's do."""
    random = np.random.default_rng(0)
    y = random.integers(classes, size=rows + 3000)
    codes = 0.8 * random.normal(size=(classes, rank))[y] + random.normal(size=(len(y), rank))
    X = codes @ random.normal(size=(rank, width)) + random.normal(0, 3, (len(y), width))
    return X[:rows], y[:rows], X[rows:], y[rows:]


if __name__ == "__main__":
    sections = {section.__name__: section for section in (answers, linear, splines, hard, large, ridge)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sections", nargs="+", choices=sections, default=list(sections))
    options = parser.parse_args()
    warm_up()
    for name in options.sections:
        sections[name](options.folder)
