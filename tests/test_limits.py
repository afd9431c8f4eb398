"""One contract for every route: it heeds `max_time` and Ctrl-C, and keeps to `cache_size`.

The jobs would each take many seconds, or hours. How promptly they stop is measured by benchmarks/limits.py.
"""

import signal
import subprocess
import sys
import threading
from functools import partial

import limits
import numpy as np
import pytest
from samples import classes

from mercer import SVC, KernelClassifier, KernelRidge, KernelSearchCV
from mercer.compute import budget
from mercer.compute.budget import Budget, TooLarge
from mercer.data.collections import take

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
posix = pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")

MOST_MEMORY = limits.CACHE_SIZE + limits.SPARE_MEMORY


@pytest.fixture(scope="module", autouse=True)
def compiled():
    limits.warm_up()
    yield
    limits.numbers.cache_clear()


@pytest.mark.parametrize("name", limits.FITS)
def test_a_fit_that_runs_out_of_time_says_so_and_is_usable(name):
    model, data = limits.FITS[name]
    (X, y), model = data(), limits.limited(model, 0.2)
    with pytest.warns(UserWarning, match="max_time"):
        peak = limits.peak_megabytes(partial(model.fit, X, y))
    limits.settle()
    status = getattr(model, "status_", None) or model.certificate_.status
    assert status == "max_time" and peak < MOST_MEMORY + limits.factor_megabytes(model)
    fitted, row = getattr(model, "best_estimator_", model), take(X, slice(1))
    values = fitted.evaluate(row) if hasattr(fitted, "evaluate") else limits.answer(fitted, row)
    assert np.isfinite(values).all() and len(limits.answer(model, row)) == 1


@posix
@pytest.mark.parametrize("name", [name for name, (model, _) in limits.FITS.items() if hasattr(model, "cache_size")])
def test_ctrl_c_leaves_an_estimator_as_it_was(name):
    model, data = limits.FITS[name]
    (X, y), model = data(), limits.limited(model)
    before = dict(vars(model))
    limits.interrupt(partial(model.fit, X, y), 0.1)
    limits.settle()
    assert vars(model) == before


@posix
@pytest.mark.parametrize("name", limits.PREDICTIONS)
def test_a_prediction_hears_ctrl_c_and_keeps_to_its_memory(name):
    work, ended = limits.prediction(name), []
    assert limits.peak_megabytes(partial(limits.interrupt, lambda: ended.append(work()), 0.3)) < MOST_MEMORY
    assert not ended


@pytest.mark.parametrize("model", [SVC(), KernelClassifier("logistic", n_centers=5), KernelRidge()], ids=repr)
def test_a_fit_that_fails_leaves_the_earlier_model_whole(model):
    X, y = classes(40, 3)
    before, kernel = model.fit(X, y).predict(X), model.kernel
    with pytest.raises(ZeroDivisionError):
        model.set_params(kernel=lambda A, B: 1 / 0).fit(np.c_[X, X], y % 2)
    assert model.n_features_in_ == 3
    np.testing.assert_array_equal(model.set_params(kernel=kernel).predict(X), before)


def test_a_warm_start_with_no_time_even_for_the_gram_is_usable():
    X, y = classes(100, 2)
    model = KernelRidge(kernel="rbf", fit_intercept=True, warm_start=True).fit(X, y)
    with Budget(deadline=budget.Deadline(-1.0)).active(), pytest.warns(UserWarning, match="max_time"):
        model.fit(X, y)
    assert model.certificate_.status == "max_time" and np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize(
    "model",
    [KernelRidge(0, kernel="rbf", cache_size=50), KernelRidge(kernel="rbf", n_centers=10**6)],
    ids=["interpolation", "centres"],
)
def test_work_that_cannot_fit_is_refused_with_its_size_and_the_cure(model):
    with pytest.raises(TooLarge, match=r"needs .*\d+ [MG]B.*(Set cache_size=|Use at most )\d+"):
        model.fit(*limits.numbers(200_000, 2))


def test_threads_do_not_pile_up():
    X, y = classes(1500, 3)
    before = threading.active_count()
    for n_jobs in range(2, 9):
        KernelSearchCV(SVC(n_jobs=n_jobs), {"C": [1, 2], "gamma": [1, 2]}, cv=2).fit(X, y)
    assert threading.active_count() - before <= 7


def test_blas_keeps_to_the_budgets_threads_and_is_restored():
    def threads():
        return [library.num_threads for library in budget._blas().lib_controllers]

    before = threads()
    with Budget(threads=1).active():
        assert set(threads()) == {1}
    assert threads() == before


@posix
def test_a_process_ends_cleanly_beside_a_factorisation_that_it_has_abandoned():
    code = """
import numpy as np
from mercer.compute.budget import Budget, OutOfTime
from mercer.compute.linalg import eigh

A = np.random.default_rng(0).normal(size=(2500, 2500))
try:
    with Budget.of(max_time=0.01).active():
        eigh(A + A.T)
except OutOfTime:
    print("abandoned")
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stdout.strip(), ended.stderr) == (0, "abandoned", "")
