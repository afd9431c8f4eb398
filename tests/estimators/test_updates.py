"""`partial_fit`, judged by a fresh fit and by optimality conditions that share no code with it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from model_files import reloaded
from numpy.testing import assert_allclose, assert_array_equal
from optimality import audit, quick_product
from regularized_optimality import faults
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from mercer import (
    SVC,
    SVR,
    KernelClassifier,
    KernelRegressor,
    KernelRidge,
    LinearSVC,
    NuSVC,
    NuSVR,
    OneClassSVM,
    kernels,
)

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.normal(size=(1500, 4)), RANDOM.normal(size=(50, 4))
NUMBERS = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * RANDOM.normal(size=len(X))
TWO, THREE = np.where(NUMBERS > 0, "yes", "no"), np.digitize(NUMBERS, [-0.5, 0.5])
WEIGHTS = RANDOM.choice([0, 0.5, 1, 3], len(X))


def updated(model, X, y, ends, weights=None, window=None):
    for rows in map(slice, [0, *ends], ends):
        own = (None if each is None else each[rows] for each in (y, None, weights))
        model.partial_fit(X[rows], *own, window=window)
    return model


@pytest.mark.parametrize("ends", [(100, 130, 131), (600, 606, 650)], ids=["small", "large"])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (SVC(), TWO),
        (SVC(class_weight="balanced", probability=True, random_state=0), THREE),
        (SVC(multi_class="ovr", kernel="poly"), THREE),
        (SVC(multi_class="ovr"), np.c_[NUMBERS > 0, X[:, 0] > 1].astype(int)),
        (SVC(kernel="linear"), np.where(X[:, 0] + NUMBERS > 0, 1, -1)),
        (NuSVC(), TWO),
        (SVR(kernel=kernels.Laplacian(0.3)), NUMBERS),
        (SVR(), np.c_[NUMBERS, X[:, 0]]),
        (NuSVR(), NUMBERS),
        (OneClassSVM(nu=0.2), None),
        (KernelRidge(kernel="rbf"), NUMBERS),
        (KernelClassifier(lam=1e-3), TWO),
        (KernelClassifier("logistic"), THREE),
        (KernelRegressor("pinball", lam=1e-3, null_space=1), NUMBERS),
        (KernelRegressor("poisson"), np.round(abs(NUMBERS))),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
def test_updates_end_where_a_fresh_fit_does(model, y, ends):
    model, n = clone(model).set_params(tol=1e-8), ends[-1]
    fresh = clone(model).fit(X[:n], None if y is None else y[:n])
    updated(model, X, y, ends)
    assert model.certificate_.status == "optimal"
    assert_allclose(model.evaluate(NEW), fresh.evaluate(NEW), atol=1e-5)
    if hasattr(model, "predict_proba"):
        assert_allclose(model.predict_proba(NEW), fresh.predict_proba(NEW), atol=1e-4)


@pytest.mark.parametrize("window", [None, 700])
@pytest.mark.parametrize("gamma", [0.5, "scale"])
@pytest.mark.parametrize(
    ("model", "y"), [(SVC(C=10), TWO), (NuSVC(), TWO), (SVR(), NUMBERS), (NuSVR(), NUMBERS), (OneClassSVM(), None)]
)
def test_the_certificate_stays_true_through_many_updates(model, y, gamma, window):
    """Each update trusts the last one's values on the rows, so a fault in those would build up."""
    model, start = clone(model).set_params(gamma=gamma), 0
    for end in [900, *range(910, 1100, 10), 1400]:
        new, rows = slice(start, start := end), slice(0 if window is None else end - window, end)
        model.partial_fit(X[new], None if y is None else y[new], sample_weight=WEIGHTS[new], window=window)
        product = quick_product("rbf", gamma=model.kernel_.gamma)
        (found,) = audit(model, X[rows], None if y is None else y[rows], WEIGHTS[rows], product)
        assert found.violation <= model.tol and found.infeasibility < 1e-9
        assert model.certificate_.status == "optimal"


@pytest.mark.parametrize("model", [KernelClassifier(lam=1e-4), KernelClassifier("squared_hinge", lam=1e-4)], ids=repr)
def test_the_lambda_form_is_certified_though_its_bounds_change_with_the_rows(model):
    model = updated(clone(model), X, TWO, (600, 610, 620, 700), WEIGHTS)
    assert not faults(model, X[:700], TWO[:700], WEIGHTS[:700])


@pytest.mark.parametrize(
    "change", [{"C": 20}, {"gamma": 0.51}, {"gamma": 5}, {"kernel": "poly"}, {"class_weight": {"no": 4}}], ids=str
)
def test_parameters_may_change_between_updates(change):
    model = SVC(gamma=0.5, tol=1e-7).partial_fit(X[:600], TWO[:600]).set_params(**change)
    model.partial_fit(X[600:610], TWO[600:610])
    assert_allclose(model.evaluate(NEW), clone(model).fit(X[:610], TWO[:610]).evaluate(NEW), atol=1e-4)


def test_an_update_takes_fewer_steps_than_a_fresh_fit():
    model = updated(SVC(gamma=0.5), X, TWO, (1485, 1500))
    assert model.n_iter_ < clone(model).fit(X, TWO).n_iter_ / 2


@pytest.mark.parametrize("window", [10, 200, 5000])
def test_a_window_forgets_the_oldest_rows(window):
    model, rows = updated(SVR(tol=1e-8), X, NUMBERS, (300, 320, 350), window=window), slice(max(0, 350 - window), 350)
    assert_array_equal(model.kept_rows_.X, X[rows])
    assert_array_equal(model.support_vectors_, X[rows][model.support_])
    assert_allclose(model.predict(NEW), clone(model).fit(X[rows], NUMBERS[rows]).predict(NEW), atol=1e-6)


@pytest.mark.parametrize(
    ("rows", "kernel"),
    [
        (sparse.csr_array(X[:500].clip(0)), "rbf"),
        (pd.DataFrame(X[:500], columns=list("abcd")), kernels.Gaussian(1).on(["a", "b"]) + kernels.Linear().on("c")),
        (["".join(word) for word in RANDOM.choice(list("acgt"), (500, 12))], kernels.Spectrum(2).normalized()),
    ],
    ids=["sparse", "frame", "strings"],
)
def test_any_kind_of_rows_can_be_added(rows, kernel):
    model = updated(SVC(kernel=kernel, tol=1e-8), rows, TWO, (450, 470, 500), window=480)
    assert_allclose(model.evaluate(rows), clone(model).fit(rows[20:], TWO[20:500]).evaluate(rows), atol=1e-5)


def test_fit_keeps_no_rows_and_drops_any_that_were_kept():
    model = SVC().fit(X, TWO)
    assert not hasattr(model, "kept_rows_")
    assert pickle.dumps(SVC().partial_fit(X[:99], TWO[:99]).fit(X, TWO)).count(b"kept_rows_") == 0


def test_after_fit_the_earlier_rows_must_be_given_once():
    model = SVC(tol=1e-8).fit(X[:500], TWO[:500])
    for rows in (slice(500, 510), slice(500, 1400)):
        with pytest.raises(ValueError, match=r"made by fit, which keeps none.*pass them again"):
            model.partial_fit(X[rows], TWO[rows])
    model.partial_fit(X[:510], TWO[:510]).partial_fit(X[510:520], TWO[510:520])
    assert_allclose(model.evaluate(NEW), clone(model).fit(X[:520], TWO[:520]).evaluate(NEW), atol=1e-6)


def test_a_buffer_may_be_used_again():
    rows, y, model = X[:100].copy(), NUMBERS[:100].copy(), SVR(tol=1e-8)
    model.partial_fit(rows, y)
    rows[:], y[:] = X[100:200], NUMBERS[100:200]
    model.partial_fit(rows, y)
    assert_allclose(model.predict(NEW), clone(model).fit(X[:200], NUMBERS[:200]).predict(NEW), atol=1e-6)


@pytest.mark.parametrize("again", [reloaded, lambda model: pickle.loads(pickle.dumps(model))], ids=["saved", "pickled"])
def test_a_stored_model_goes_on(again):
    model = again(SVC(tol=1e-8).partial_fit(X[:600], TWO[:600])).partial_fit(X[600:620], TWO[600:620])
    assert_allclose(model.evaluate(NEW), clone(model).fit(X[:620], TWO[:620]).evaluate(NEW), atol=1e-6)


def test_a_model_can_be_shipped_without_its_rows():
    model = SVC().partial_fit(X[:600], TWO[:600])
    del model.kept_rows_
    assert_array_equal(reloaded(model).evaluate(NEW), model.evaluate(NEW))
    model.partial_fit(X[:610], np.r_[TWO[:300], TWO[300:610][::-1]])  # the rows again, though with other labels
    assert (
        audit(
            model, X[:610], np.r_[TWO[:300], TWO[300:610][::-1]], None, quick_product("rbf", gamma=model.kernel_.gamma)
        )[0].violation
        <= model.tol
    )


def test_a_class_that_is_listed_may_come_later():
    order = np.argsort(THREE[:300], kind="stable")
    rows, y, first = X[order], THREE[order], np.count_nonzero(THREE[:300] < 2)
    model = SVC(tol=1e-8).partial_fit(rows[:first], y[:first], classes=[0, 1, 2])
    assert model.classes_.tolist() == [0, 1, 2] and set(model.predict(NEW)) == {0, 1}
    model.partial_fit(rows[first:], y[first:])
    assert_allclose(model.evaluate(NEW), clone(model).fit(rows, y).evaluate(NEW), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": ["no", "maybe"]}, r"not fitted on: \['maybe'\].*list it in classes"),
        ({"classes": ["no", "yes", "maybe"]}, "To change them, start again"),
        ({"X": pd.DataFrame(X[:2], columns=list("abce"))}, "feature names should match"),
        ({"X": pd.DataFrame(X[:2] * np.nan, columns=list("abcd"))}, "NaN"),
        ({"y": ["no"]}, "inconsistent numbers of samples"),
        ({"sample_weight": [1]}, "sample_weight"),
        ({"window": 0}, "window must be a number of rows"),
        ({"window": 1}, "class"),
    ],
    ids=str,
)
def test_a_wrong_update_gets_a_clear_error_and_changes_nothing(arguments, message):
    frame = pd.DataFrame(X[:500], columns=list("abcd"))
    model = SVC().partial_fit(frame, TWO[:500])
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.partial_fit(**{"X": frame[:2], "y": ["no", "yes"]} | arguments)
    assert vars(model).keys() == before.keys() and all(vars(model)[name] is before[name] for name in before)


def test_an_update_that_is_interrupted_can_be_made_again():
    calls = []

    def kernel(A, B):
        calls.append(None)
        if len(calls) == fatal:
            raise KeyboardInterrupt
        return kernels.Gaussian(0.5)(A, B)

    fatal = 0
    model = SVC(kernel=kernel, tol=1e-7).partial_fit(X[:600], TWO[:600])
    before, fatal = model.evaluate(NEW), len(calls) + 3
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X[600:650], TWO[600:650])
    assert_array_equal(model.evaluate(NEW), before)
    model.partial_fit(X[600:650], TWO[600:650])
    assert_allclose(model.evaluate(NEW), clone(model).fit(X[:650], TWO[:650]).evaluate(NEW), atol=1e-5)


@pytest.mark.parametrize("limit", [{"max_iter": 3}, {"max_time": 1e-6}], ids=str)
def test_an_update_that_stops_short_keeps_its_rows_for_the_next(limit):
    model = SVC(gamma=0.5, tol=1e-7).partial_fit(X[:600], TWO[:600])
    with pytest.warns(ConvergenceWarning):
        model.set_params(**limit).partial_fit(X[600:700], TWO[600:700])
    model.set_params(max_iter=-1, max_time=None).partial_fit(X[700:701], TWO[700:701])
    assert_allclose(model.evaluate(NEW), clone(model).fit(X[:701], TWO[:701]).evaluate(NEW), atol=1e-5)


@pytest.mark.parametrize("model", [SVC(kernel="precomputed"), KernelRidge(n_centers=10), LinearSVC()], ids=repr)
def test_a_model_that_cannot_take_more_rows_has_no_such_method(model):
    assert not hasattr(model, "partial_fit")
