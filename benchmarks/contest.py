"""One library's fit and prediction on one task, in a process of its own, with the answer rechecked in float64."""

import importlib
import math
import multiprocessing
import resource
import signal
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from datasets import Data
from optimality import audit, quick_product
from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score

LIBRARIES = {  # the module with the estimators, and the precision that it is given
    "mercer": ("mercer", np.float64),
    "intelex": ("sklearnex.svm", np.float64),
    "intelex32": ("sklearnex.svm", np.float32),
    "sklearn": ("sklearn.svm", np.float64),
}
_WARM_UP_ROWS = 2000
_REPEAT_SECONDS = 5  # a fit that takes longer is timed once
_AUDITED_VALUES = 5e10  # rows × support vectors: a few minutes of BLAS


class Task(NamedTuple):
    estimator: str
    settings: dict
    data: Data


class Run(NamedTuple):
    fit: float  # seconds
    predict: float
    score: float  # accuracy, R², or for one class the share of inliers
    support: int
    kkt: float  # recomputed here; with several classes, the worst over the pairs (i, i + 1)
    peak: float  # MB for the whole process, with its data
    growth: float  # what the fit and the prediction added to that
    status: str
    evaluations: float  # kernel values; only Mercer counts them


def offers(library, estimator):
    return not library.startswith("intelex") or estimator in ("SVC", "NuSVC", "SVR", "NuSVR")


def run(library, task, repeats=1, check=True, limit=0.0, **settings):
    """The least of `repeats` timings, or None if a fit passes a `limit` in seconds. `settings` join the task's."""
    with tempfile.TemporaryDirectory() as folder:
        # Through a file, since unpickling from a pipe would leave a second copy in the peak memory.
        path = Path(folder) / "task"
        joblib.dump(task._replace(settings=task.settings | settings), path)
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
            try:
                return process.submit(_measure, library, path, repeats, check, limit).result()
            except BrokenProcessPool:
                if not limit:
                    raise
                return None


def timed(function, *arguments, repeats=1):
    """The least time of a call, and its result."""
    times = []
    while len(times) < repeats and sum(times) < _REPEAT_SECONDS:
        start = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def _measure(library, path, repeats, check, limit):
    warnings.simplefilter("ignore")
    (module, dtype), task = LIBRARIES[library], joblib.load(path)
    kind, data = getattr(importlib.import_module(module), task.estimator), task.data
    X, X_test = data.X.astype(dtype, copy=False), data.X_test.astype(dtype, copy=False)
    counts = _count_evaluations() if library == "mercer" else None
    some = slice(None, None, 1 + len(data.y) // _WARM_UP_ROWS)
    kind(**task.settings).fit(X[some], data.y[some]).predict(X_test[:_WARM_UP_ROWS])
    before = peak_megabytes()

    def fitted():
        signal.setitimer(signal.ITIMER_REAL, limit)  # its signal ends the process
        model = kind(**task.settings).fit(X, data.y)
        signal.setitimer(signal.ITIMER_REAL, 0)
        return model

    fit, model = timed(fitted, repeats=repeats)
    predict, predicted = timed(model.predict, X_test, repeats=repeats)
    peak, support = peak_megabytes(), len(getattr(model, "support_", ()))
    if task.estimator == "OneClassSVM":
        score = np.mean(predicted > 0)
    else:
        score = (r2_score if task.estimator.endswith("SVR") else accuracy_score)(data.y_test, predicted)
    kkt = _violation(model, data) if check and 0 < support * len(data.y) <= _AUDITED_VALUES else math.nan
    status = model.certificate_.status if counts else ""
    return Run(fit, predict, score, support, kkt, peak, peak - before, status, counts() if counts else math.nan)


def _count_evaluations():
    """Returns a function that gives the kernel values computed by Mercer's latest fit."""
    from mercer.cli.app import warm_up
    from mercer.fitting import Formulation

    warm_up()
    make_gram, latest = Formulation.gram, [None]

    def noting_the_gram(self, memory):
        latest[0] = make_gram(self, memory)
        return latest[0]

    Formulation.gram = noting_the_gram
    return lambda: latest[0].evaluations


def _violation(model, data):
    settings = model.get_params()
    product = quick_product(**{name: settings[name] for name in ("kernel", "gamma", "degree", "coef0")})
    y = None if type(model).__name__ == "OneClassSVM" else data.y
    found = audit(model, data.X, y, None, product, neighbours_only=True)
    return max(part.violation if part.infeasibility < 1e-5 else math.inf for part in found)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def megabytes(X):
    return (X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes) / (1 << 20)
