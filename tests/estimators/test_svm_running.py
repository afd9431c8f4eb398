"""How a fit runs: threads and processes, limits, interruption, restarts, memory and compiling."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from svm_examples import KINDS, example, outputs

from mercer import SVC, SVR, NuSVC
from mercer.cli.app import warm_up
from mercer.solvers.dual import decomposition

kinds = pytest.mark.parametrize("kind", KINDS)


def fingerprint(kind=SVC, n=3000, classes=2, **settings):
    X, y = example(kind, n, classes)
    model = kind(**settings).fit(X, y)
    return model.support_.tobytes(), model.dual_coef_.tobytes(), outputs(model, X).tobytes(), model.certificate_


def long_fit(classes=2):
    """Minutes of work, unless it is stopped."""
    rng = np.random.default_rng(0)
    return SVC(C=1e4, gamma=0.05), rng.normal(size=(60_000, 10)), rng.integers(0, classes, 60_000)


@pytest.mark.parametrize("kind, classes", [*((kind, 2) for kind in KINDS), (SVC, 4), (NuSVC, 3)])
def test_the_number_of_threads_does_not_change_a_bit(kind, classes):
    one, two, five = (fingerprint(kind, classes=classes, n_jobs=n_jobs) for n_jobs in (1, 2, 5))
    assert one == two == five


def test_fits_from_several_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda number: fingerprint(classes=2 + number % 2, n_jobs=2), range(8)))
    assert results == [fingerprint(classes=2), fingerprint(classes=3)] * 4


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fit_after_fork():
    here = fingerprint(classes=3, n_jobs=2)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(fingerprint(classes=3, n_jobs=2)), daemon=True)
    child.start()
    assert results.get(timeout=120) == here
    child.join()


def test_a_grid_search_in_two_processes():
    X, y = example(SVC, 900)
    serial, parallel = (GridSearchCV(SVC(), {"C": [0.1, 10]}, cv=3, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    np.testing.assert_array_equal(serial.cv_results_["mean_test_score"], parallel.cv_results_["mean_test_score"])


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("classes", [2, 3])
def test_ctrl_c_stops_every_thread_and_leaves_the_last_model(classes):
    warm_up()
    model, X, y = long_fit(classes)
    before = model.fit(X[:50], y[:50]).decision_function(X[:5])
    timer = threading.Timer(0.4, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT))
    handler, start = signal.signal(signal.SIGINT, signal.default_int_handler), time.monotonic()
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            model.set_params(n_jobs=2).fit(X, y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert time.monotonic() - start < 15  # the benchmark measures the delay; this only tells it from the whole fit
    time.sleep(0.05)
    assert not any(frame.f_code.co_name != "_serve" for frame in pool_frames())
    np.testing.assert_array_equal(model.decision_function(X[:5]), before)


def pool_frames():
    frames = sys._current_frames()
    return [frames[thread.ident] for thread in threading.enumerate() if thread.name == "mercer"]


@pytest.mark.parametrize("classes", [2, 3])
def test_max_time_warns_and_leaves_a_model(classes):
    model, X, y = long_fit(classes)
    with pytest.warns(ConvergenceWarning, match="max_time=0.2"):
        model.set_params(max_time=0.2).fit(X, y)
    assert model.certificate_.status == "max_time" and model.fit_status_ == 1
    assert np.isfinite(model.decision_function(X[:100])).all()


@kinds
@pytest.mark.parametrize("n", [100, 1500])
@pytest.mark.parametrize("limit", [{"max_iter": 5}, {"max_time": 1e-9}], ids=str)
def test_a_fit_that_stops_short_says_why_and_can_be_resumed(kind, n, limit):
    (X, y), [name] = example(kind, n), limit
    with pytest.warns(ConvergenceWarning, match=name):
        model = kind(warm_start=True, tol=1e-6, **limit).fit(X, y)
    assert model.certificate_.status == name and np.max(model.n_iter_) <= 5
    assert np.isfinite(outputs(model, X)).all()
    model.set_params(max_iter=-1, max_time=None).fit(X, y)
    np.testing.assert_allclose(outputs(model, X), outputs(kind(tol=1e-6).fit(X, y), X), atol=1e-4)


@pytest.mark.parametrize("kind, classes", [*((kind, 2) for kind in KINDS), (SVC, 3), (NuSVC, 3)])
def test_a_warm_start_at_the_answer_has_little_to_do(kind, classes):
    X, y = example(kind, 1500, classes)
    model = kind(warm_start=True).fit(X, y)
    cold = np.sum(model.n_iter_)
    assert np.sum(model.fit(X, y).n_iter_) < cold / 10


@kinds
@pytest.mark.parametrize("n, classes", [(100, 2), (900, 3), (500, 2)])
def test_a_warm_start_on_other_data_and_settings_is_harmless(kind, n, classes):
    model = kind(warm_start=True, tol=1e-6).fit(*example(kind, 600))
    X, y = example(kind, n, classes)
    changes = {"gamma": 0.6} | ({"C": 0.3} if hasattr(model, "C") else {"nu": 0.3})
    cold = kind(tol=1e-6, **changes).fit(X, y)
    np.testing.assert_allclose(outputs(model.set_params(**changes).fit(X, y), X), outputs(cold, X), atol=1e-4)


def test_a_progress_bar_only_if_asked_for(capsys):
    X, y = example(SVC, 1500, 3)
    SVC().fit(X, y)
    assert capsys.readouterr() == ("", "")
    SVC(verbose=True).fit(X, y)
    out, err = capsys.readouterr()
    assert not out and "100%" in err


@pytest.mark.parametrize("kernel, n, d", [("rbf", 20_000, 4), ("rbf", 6000, 100), (rbf_kernel, 5000, 4)])
def test_memory_follows_cache_size_and_not_the_square_of_the_rows(kernel, n, d):
    warm_up()
    X = np.random.default_rng(0).normal(size=(n, d))
    tracemalloc.start()
    SVC(kernel=kernel, cache_size=10).fit(X, X[:, 0] > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.nbytes + 10e6 + 60e6


def in_a_new_process(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True).stdout


def test_a_small_prediction_compiles_nothing(tmp_path):
    (X, y), cache = example(SVC, 2000, 3), tmp_path / "cache"
    models = [kind(kernel=kernel).fit(X, y) for kind in (SVC, SVR) for kernel in ("rbf", "poly", "linear")]
    (tmp_path / "models").write_bytes(pickle.dumps((models, X[:100])))
    code = "import pickle, sys; ms, X = pickle.load(open(sys.argv[1], 'rb')); print(*(m.predict(X)[0] for m in ms))"
    printed = in_a_new_process(code, tmp_path / "models", NUMBA_CACHE_DIR=str(cache))
    np.testing.assert_allclose(np.array(printed.split(), float), [model.predict(X)[0] for model in models])
    assert not list(cache.rglob("*.nbc"))


def test_after_warming_up_no_fit_needs_more_code():
    code = """
import sys, numpy as np, scipy.sparse, mercer
from numba.core.dispatcher import Dispatcher
from mercer.cli.app import warm_up

def signatures():
    modules = [module for name, module in sys.modules.items() if name.startswith("mercer.")]
    found = (value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher))
    return {(value.__name__, str(signature)) for value in found for signature in value.signatures}

warm_up()
before, X = signatures(), np.random.default_rng(0).normal(size=(1500, 4))
y = np.digitize(X[:, 0], [-0.5, 0.5])
for kind in (mercer.SVC, mercer.NuSVC, mercer.SVR, mercer.NuSVR, mercer.OneClassSVM):
    for kernel in ("rbf", "poly", "linear", lambda A, B: A @ B.T):
        for points in (X[:50], np.asfortranarray(X, np.float32), scipy.sparse.csr_array(X * (X > 1))):
            kind(kernel=kernel, max_iter=3000).fit(points, y[: points.shape[0]]).predict(points)
mercer.SVC(probability=True).fit(X, X[:, 0] > 0)
mercer.LinearSVC().fit(X, y), mercer.LinearSVR().fit(scipy.sparse.random_array((1500, 900), rng=0), y)
mercer.KernelClassifier("logistic", multi_class="joint").fit(X, y).predict(X)
mercer.SVC(kernel="precomputed").fit(X @ X.T, X[:, 0] > 0).predict(X @ X.T)
print(len(before) > 10, signatures() - before)
"""
    assert in_a_new_process(code).strip() == "True set()"


@pytest.mark.parametrize("kind", [SVC, SVR])
def test_products_that_run_beside_the_next_round_change_nothing_with_the_threads(kind, monkeypatch):
    started, start = [], decomposition.in_background
    monkeypatch.setattr(decomposition, "_OVERLAP", 0)
    monkeypatch.setattr(decomposition, "in_background", lambda *arguments: started.append(1) or start(*arguments))
    one, three = (fingerprint(kind, 6000, n_jobs=n) for n in (1, 3))
    assert started and one == three and one[-1].status == "optimal"
