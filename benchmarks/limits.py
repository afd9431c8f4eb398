"""How closely every route keeps to `max_time`, Ctrl-C and `cache_size`.

    python benchmarks/limits.py [NAME ...]

Each job would take many seconds, or hours. The tests run the same jobs, and ask only that they end usably.
"""

import argparse
import signal
import sys
import threading
import time
import tracemalloc
import warnings
from functools import cache, partial

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics.pairwise import rbf_kernel

from mercer import (
    SVC,
    SVR,
    AdditiveClassifier,
    AdditiveRegressor,
    AnomalyDetector,
    AutoClassifier,
    AutoRegressor,
    GaussianProcessRegressor,
    KernelClassifier,
    KernelPCA,
    KernelRegressor,
    KernelRidge,
    KernelSearchCV,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    kernels,
)
from mercer.cli.app import warm_up

CACHE_SIZE, SPARE_MEMORY = 200, 300  # MB
SLACK = 1.0  # seconds


@cache
def numbers(n, d=10, outputs=1):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, d))
    y = (np.sin(2 * X[:, 0]) + X[:, 0] * X[:, -1] + random.normal(size=(outputs, n))).T
    return X, y if outputs > 1 else y[:, 0]


def classes(n, k=2, d=10):
    X, y = numbers(n, d)
    return X, np.argsort(np.argsort(y)) * k // n


def counts(n):
    X, y = numbers(n)
    return X, np.round(abs(y))


def precomputed(n):
    X, y = classes(n)
    return rbf_kernel(X, gamma=0.01), y


def documents(n, k=2):
    return sparse.random_array((n, 200_000), density=3e-4, format="csr", rng=0), np.arange(n) % k


def sequences(n):
    letters = np.random.default_rng(0).choice(list("acgt"), (n, 60))
    return list(map("".join, letters)), np.arange(n) % 2


def slow_pair(x, z):
    time.sleep(0.002)
    return np.exp(-np.sum((x - z) ** 2) / 10)


def slow_features(x):
    time.sleep(0.002)
    return np.outer(x, x).ravel()


def slow_block(X, Z):
    time.sleep(1e-6 * len(X) * len(Z))
    return rbf_kernel(X, Z)


RBF = {"kernel": "rbf"}
ALPHAS, COSTS = {"alpha": np.logspace(-4, 1, 30)}, {"C": [1, 10, 100]}

# The model, and a function that gives its X and y.
FITS = {
    "SVC": (SVC(C=100), partial(classes, 120_000)),
    "NuSVC": (NuSVC(), partial(classes, 120_000)),
    "SVR": (SVR(), partial(numbers, 120_000)),
    "NuSVR": (NuSVR(), partial(numbers, 120_000)),
    "one class": (OneClassSVM(), partial(numbers, 200_000)),
    "probabilities": (SVC(C=100, probability=True), partial(classes, 40_000, 3)),
    "many classes": (SVC(), partial(classes, 4000, 800)),
    "many classes, nu": (NuSVC(), partial(classes, 4000, 800)),
    "many classes, squared": (KernelClassifier("squared"), partial(classes, 2000, 300)),
    "many outputs": (SVR(), partial(numbers, 3000, 10, 500)),
    "many features": (SVC(C=100), partial(classes, 20_000, 2, 1000)),
    "huge C": (SVR(C=1e6, gamma=4), partial(numbers, 4500, 2)),
    "linear": (SVC(kernel="linear", C=100), partial(classes, 200_000, 2, 100)),
    "wide linear": (LinearSVC(C=100), partial(documents, 60_000, 20)),
    "linear regression": (LinearSVR(), partial(numbers, 100_000, 10, 100)),
    "against the rest": (SVC(multi_class="ovr"), partial(classes, 5000, 100, 200)),
    "many wide classes": (SVC(probability=True), partial(classes, 20_000, 100, 200)),
    "sparse": (SVC(C=100), partial(documents, 60_000)),
    "precomputed": (SVC(kernel="precomputed", C=1e6), partial(precomputed, 3500)),
    "product": (SVC(kernel=kernels.Gaussian(0.1) * kernels.Polynomial(2)), partial(classes, 60_000)),
    "Matérn": (SVR(kernel=kernels.Matern(3.0, nu=0.7)), partial(numbers, 30_000)),
    "strings": (SVC(kernel=kernels.Spectrum(5).normalized()), partial(sequences, 30_000)),
    "black box": (SVC(kernel=kernels.BlackBox(slow_pair)), partial(classes, 3000)),
    "small black box": (KernelRegressor(kernel=kernels.BlackBox(slow_pair)), partial(numbers, 300)),
    "feature map": (SVC(kernel=kernels.FeatureMap(slow_features)), partial(classes, 20_000)),
    "function": (NuSVC(kernel=slow_block), partial(classes, 20_000)),
    "cubic spline": (KernelRegressor("pinball", kernels.CubicSpline(), lam=1e-9), partial(numbers, 100_000, 1)),
    "smoothing splines": (KernelRegressor(kernel=kernels.CubicSpline(), lam=1e-9), partial(numbers, 100_000, 1, 16)),
    "thin plate": (KernelRegressor("pinball", kernels.ThinPlate()), partial(numbers, 60_000, 2)),
    "null space": (KernelClassifier(null_space=3), partial(classes, 15_000)),
    "smooth null space": (KernelRegressor(null_space=3), partial(numbers, 15_000)),
    "joint hinge": (KernelClassifier(multi_class="joint"), partial(classes, 5000, 60)),
    "softmax": (KernelClassifier("logistic"), partial(classes, 30_000, 30)),
    "logistic": (KernelClassifier("logistic"), partial(classes, 120_000)),
    "ramp": (KernelClassifier("ramp"), partial(classes, 120_000)),
    "Tukey": (KernelRegressor("tukey"), partial(numbers, 60_000)),
    "Poisson": (KernelRegressor("poisson"), partial(counts, 120_000)),
    "ridge": (KernelRidge(**RBF), partial(numbers, 120_000)),
    "dense ridge": (KernelRidge(1e-6, gamma=1, **RBF), partial(numbers, 5000, 5, 300)),
    "rough ridge": (KernelRidge(1e-3, kernel="laplacian"), partial(numbers, 30_000)),
    "interpolation": (KernelRidge(0, **RBF), partial(numbers, 2200)),
    "centres": (KernelRidge(n_centers=4000, **RBF), partial(numbers, 100_000)),
    "pivoted centres": (KernelRidge(n_centers=3000, centers="pivoted", **RBF), partial(numbers, 20_000)),
    "hinge on centres": (KernelClassifier(n_centers=500), partial(classes, 500_000, 3)),
    "black box on centres": (
        KernelRegressor(kernel=kernels.BlackBox(slow_pair), n_centers=30),
        partial(numbers, 20_000),
    ),
    "automatic classes": (AutoClassifier(), partial(classes, 4500, 3)),
    "automatic numbers": (AutoRegressor(), partial(counts, 60_000)),
    "anomalies": (AnomalyDetector(), partial(numbers, 20_000, 40)),
    "additive": (AdditiveClassifier(), partial(classes, 200_000, 2, 20)),
    "many additive terms": (AdditiveRegressor([(0, k) for k in range(1, 25)]), partial(numbers, 3000, 25)),
    "process": (GaussianProcessRegressor(1.0 * kernels.Matern(np.ones(10))), partial(numbers, 4500)),
    "large process": (GaussianProcessRegressor(alpha=0.1), partial(numbers, 60_000)),
    "components": (KernelPCA(10, **RBF), partial(numbers, 60_000)),
    "all components": (KernelPCA(**RBF), partial(numbers, 2800)),
    "search": (KernelSearchCV(SVC(), COSTS), partial(classes, 60_000)),
    "search with no grid": (KernelSearchCV(SVR()), partial(numbers, 20_000)),
    "search of many classes": (KernelSearchCV(SVC(), COSTS), partial(classes, 3000, 200)),
    "search of a black box": (KernelSearchCV(SVC(kernel=kernels.BlackBox(slow_pair))), partial(classes, 1000)),
    "search on centres": (KernelSearchCV(KernelRidge(n_centers=1500, **RBF), ALPHAS), partial(numbers, 30_000)),
    "ridge search": (KernelSearchCV(KernelRidge(**RBF), ALPHAS), partial(numbers, 2900)),
    "loo": (KernelSearchCV(SVC(), COSTS, criterion="loo"), partial(classes, 5000)),
    "alo": (KernelSearchCV(KernelClassifier("logistic"), criterion="alo"), partial(classes, 4500)),
    "gacv": (KernelSearchCV(KernelClassifier("logistic"), criterion="gacv"), partial(classes, 4500)),
    "rangacv": (KernelSearchCV(SVC(), COSTS, criterion="rangacv"), partial(classes, 20_000)),
    "gcv": (KernelSearchCV(KernelRidge(**RBF), criterion="gcv"), partial(numbers, 2900)),
}

# The model, a function that gives its X and y, the method with any keywords, and the rows to predict.
PREDICTIONS = {
    "predict": (SVC(), partial(classes, 10_000), "predict", {}, 2_000_000),
    "regression": (KernelRidge(**RBF), partial(numbers, 3000), "predict", {}, 2_000_000),
    "scores of many classes": (SVC(), partial(classes, 500, 100), "decision_function", {}, 100_000),
    "probabilities of many classes": (SVC(probability=True), partial(classes, 500, 50), "predict_proba", {}, 100_000),
    "standard errors": (KernelRidge(**RBF), partial(numbers, 4500), "predict", {"return_std": True}, 100_000),
    "predict by a black box": (SVC(kernel=kernels.BlackBox(slow_pair)), partial(classes, 20), "predict", {}, 100_000),
}


def limited(model, max_time=None):
    """A copy of a model or a search, with this time and `CACHE_SIZE`."""
    prefix = "estimator__" * isinstance(model, KernelSearchCV)
    memory = {} if isinstance(model, LinearSVC | LinearSVR) else {prefix + "cache_size": CACHE_SIZE}
    return clone(model).set_params(max_time=max_time, **memory)


def answer(model, X):
    return model.transform(X) if isinstance(model, KernelPCA) else model.predict(X)


def prediction(name):
    """That job, ready to run."""
    model, data, method, options, rows = PREDICTIONS[name]
    return partial(getattr(limited(model).fit(*data()), method), numbers(rows)[0], **options)


def interrupt(work, after):
    """Press Ctrl-C after so many seconds. Returns the seconds until the work then ends, or None if it ended before."""
    timer = threading.Timer(after, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT))
    handler, start = signal.signal(signal.SIGINT, signal.default_int_handler), time.perf_counter()
    try:
        timer.start()
        work()
    except KeyboardInterrupt:
        pass
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    late = time.perf_counter() - start - after
    return late if late > 0 else None


def peak_megabytes(work):
    """Arrays count in full, even where their pages are never touched."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def factor_megabytes(model):
    """What the factors of `n_centers` take, whatever cache_size is."""
    return 16 * (getattr(getattr(model, "estimator", model), "n_centers", None) or 0) ** 2 / 2**20


def settle():
    """Wait for any factorisation that was abandoned, since it would slow the next job."""
    for thread in threading.enumerate():
        if thread.name == "mercer-lapack" and thread.is_alive():
            thread.join()


def measure_fit(name, times):
    """The worst overrun, the worst delay after Ctrl-C, and the peak memory beyond what the centres' factors take."""
    model, data = FITS[name]
    X, y = data()
    overruns, delays = [], []
    for seconds in times:
        start, fitted = time.perf_counter(), limited(model, seconds)
        fitted.fit(X, y)
        overruns.append(time.perf_counter() - start - seconds)
        assert is_classifier(model) or np.isfinite(answer(fitted, X[:2])).all()
        settle()
        without_refit = limited(model).set_params(**{"refit": False} if hasattr(model, "refit") else {})
        delays.append(interrupt(partial(without_refit.fit, X, y), seconds) or 0.0)
        settle()
    peak = peak_megabytes(partial(limited(model, max(times)).fit, X, y))
    return max(overruns), max(delays), peak - factor_megabytes(model)


def measure_prediction(name, times):
    work = prediction(name)
    peak = peak_megabytes(partial(interrupt, work, max(times)))
    return None, max(interrupt(work, seconds) or 0.0 for seconds in times), peak


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=[*FITS, *PREDICTIONS])
    parser.add_argument("--times", nargs="+", type=float, default=[0.3, 2.0], help="seconds before each limit strikes")
    options, misses = parser.parse_args(), 0
    warnings.simplefilter("ignore")
    warm_up()
    print("| Job | Past max_time, s | After Ctrl-C, s | Peak MB |\n|---|---|---|---|")
    for name in options.names:
        overrun, delay, peak = (measure_fit if name in FITS else measure_prediction)(name, options.times)
        misses += (missed := max(overrun or 0.0, delay) > SLACK or peak > CACHE_SIZE + SPARE_MEMORY)
        shown = "" if overrun is None else f"{overrun:.2f}"
        print(f"| {name} | {shown} | {delay:.2f} | {peak:.0f} |{' missed' * missed}", flush=True)
        settle()
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
