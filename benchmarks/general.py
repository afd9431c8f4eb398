"""Check and time the estimators with a choice of loss, and print Markdown tables.

    python benchmarks/general.py FOLDER [--sections answers ridge large logistic]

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
from sklearn import kernel_ridge
from sklearn.model_selection import StratifiedKFold, cross_val_score

from mercer import SVC, KernelClassifier, KernelRegressor, KernelRidge, kernels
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


def logistic(folder):
    data, table = datasets.load("a9a", folder), Table("a9a at C=1, γ=0.05", "Loss", "Fit, s", "Accuracy", "Status")
    for loss in ("hinge", "logistic"):
        seconds, model = timed(KernelClassifier(loss, gamma=0.05).fit, data.X, data.y)
        table.row(loss, seconds, f"{model.score(data.X_test, data.y_test):.4f}", model.certificate_.status)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (answers, large, logistic, ridge)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sections", nargs="+", choices=sections, default=list(sections))
    options = parser.parse_args()
    warm_up()
    for name in options.sections:
        sections[name](options.folder)
