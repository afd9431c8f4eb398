"""Fill the cache of compiled code, so that no later process has to compile."""

import numpy as np

from mercer.estimators.ridge import KernelRidge
from mercer.estimators.svc import SVC, NuSVC
from mercer.estimators.svm import OneClassSVM
from mercer.kernels import CubicSpline


def warm_up() -> None:
    """Run fits that between them reach every compiled function in every precision."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 3))
    y = X.sum(axis=1) + rng.normal(size=len(X)) > 0
    SVC(probability=True).fit(X, y).predict(X)  # a direct descent, the tiles in both precisions, and calibration
    for kernel in ("rbf", "linear"):  # the choice of working sets, and products through the weights
        SVC(kernel=kernel).fit(np.r_[X, -X, 2 * X, -2 * X], rng.random(4 * len(X)) < 0.5)
    NuSVC().fit(X[:90], np.arange(90) % 3)  # a batch of class pairs, in float64
    SVC(kernel="linear").fit(X[:80] * [1, 1e2, 1e4], y[:80])  # a stored Gram, and the active-set method
    KernelRidge(kernel="rbf", n_centers=9).fit(X, y)  # products with stored kernel values
    KernelRidge(kernel="rbf", n_centers=400).fit(rng.normal(size=(30_000, 9)), np.zeros(30_000))  # those in float32
    OneClassSVM().fit(X[:90])  # its objective, at the raised offset
    CubicSpline()(X[:, :1])  # its own block routine
