"""With an empty cache, small fits compile nothing, and give the answers of compiled code."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from mercer import SVC, SVR, KernelClassifier, KernelRegressor, KernelRidge, LinearSVC, NuSVC, OneClassSVM, kernels

X = np.random.default_rng(0).normal(size=(90, 4))
y = X[:, 0] * X[:, 1] + X[:, 2]
LABELS = np.digitize(y, [-0.5, 0.5])
FITS = {
    "hinge": (SVC(C=100), X, y > 0),
    "probabilities": (SVC(probability=True), X, LABELS),
    "sparse": (NuSVC(kernel="laplacian"), sparse.csr_array(X * (X > 0.5)), y > 0),
    "linear": (SVC(kernel="linear"), X * [1, 10, 100, 1], y > 0),
    "weights": (LinearSVC(tol=1e-10), np.r_[X, X + 0.1], np.r_[y, y] > 0),
    "precomputed": (SVR(kernel="precomputed"), np.exp(-abs(X[:, :1] - X[:, 0])), y),
    "one class": (OneClassSVM(), X, None),
    "ridge": (KernelRidge(kernel="rbf"), X, np.c_[y, y**2]),
    "logistic": (KernelClassifier("logistic"), X, LABELS),
    "small spline": (KernelRegressor(kernel=kernels.CubicSpline()), X[:, :1], y),
    "spline": (KernelRegressor(kernel=kernels.CubicSpline()), np.linspace(0, 9, 450)[:, None], np.tile(y, 5)),
}
PROGRAM = """
import pickle, sys
from mercer.compute import first_use
first_use._allowance[0] = {}
fits = pickle.load(sys.stdin.buffer)
for model, X, y in fits.values():
    model.fit(X, y).predict(X)
pickle.dump({{name: model for name, (model, *_) in fits.items()}}, sys.stdout.buffer)
"""


def fit_with_an_empty_cache(fits, folder, allowance):
    command, environment = (
        [sys.executable, "-c", PROGRAM.format(allowance)],
        os.environ | {"NUMBA_CACHE_DIR": str(folder)},
    )
    done = subprocess.run(command, input=pickle.dumps(fits), env=environment, stdout=subprocess.PIPE, check=True)
    return pickle.loads(done.stdout), [path.name for path in folder.rglob("*.nbc")]


def test_small_fits_compile_nothing_and_agree_with_compiled_code(tmp_path):
    models, compiled = fit_with_an_empty_cache(FITS, tmp_path, 1000)
    assert compiled == []
    for name, (model, points, targets) in FITS.items():
        first, later = models[name], clone(model).fit(points, targets)
        method = next(filter(lambda name: hasattr(model, name), ("decision_function", "predict")))
        assert first.certificate_.status == "optimal", name
        assert getattr(first, method)(points) == pytest.approx(getattr(later, method)(points), abs=1e-8), name
        if hasattr(model, "predict_proba"):
            assert first.predict_proba(points) == pytest.approx(later.predict_proba(points), abs=1e-6), name


def test_a_process_compiles_once_its_allowance_is_spent(tmp_path):
    _, compiled = fit_with_an_empty_cache(dict.fromkeys("ab", FITS["spline"]), tmp_path, 1e-6)
    assert any(name.startswith("_smooth-") for name in compiled)
