"""Problems that fall into islands, checked against scikit-learn's LIBSVM."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm

import mercer
from mercer.compute.cells import find_islands
from mercer.solvers.dual import decomposition


def archipelago(n=6500):
    """Two numbers and a one-hot category, whose classes are balanced differently in each category."""
    rng = np.random.default_rng(0)
    X, category = rng.random((n, 2)), rng.choice(9, n, p=np.arange(1, 10) / 45)
    signal = np.sin(6 * X[:, 0] + category) + X[:, 1] - category / 6
    return np.c_[X, np.eye(9)[category]], signal + 0.2 * rng.normal(size=n), category


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_islands_are_the_categories_only_if_the_kernel_is_narrow(form):
    X, _, category = archipelago(500)
    islands = find_islands(form(X), 30.0)
    assert ((islands[:, None] == islands) == (category[:, None] == category)).all()
    assert not find_islands(form(X), 10.0).any()


@pytest.mark.parametrize(
    ("name", "settings"), [("SVC", {"C": 5}), ("SVR", {"epsilon": 0.3}), ("OneClassSVM", {"nu": 0.1})]
)
def test_the_fit_is_libsvms_for_any_number_of_threads(name, settings, monkeypatch):
    (X, y, _), calls, descend = archipelago(), [], decomposition.descend_on_components
    monkeypatch.setattr(decomposition, "descend_on_components", lambda *given: calls.append(1) or descend(*given))
    y = y > 0 if name == "SVC" else y
    one, three = (getattr(mercer, name)(gamma=30, tol=1e-5, n_jobs=jobs, **settings).fit(X, y) for jobs in (1, 3))
    theirs = getattr(svm, name)(gamma=30, tol=1e-5, **settings).fit(X, y)
    assert len(calls) == 2 and one.certificate_.status == "optimal"
    np.testing.assert_array_equal(one.dual_coef_, three.dual_coef_)
    expected = (theirs.predict if name == "SVR" else theirs.decision_function)(X[:500])
    np.testing.assert_allclose(one.function_(X[:500]), expected, atol=1e-3)


def test_conflicting_rows_are_named_under_a_hard_margin():
    X, _, _ = archipelago()
    y = X[:, 2] > 0
    X[7], y[7] = X[4000], not y[4000]
    with pytest.raises(mercer.NotSeparableError) as caught:
        mercer.SVC(C=np.inf, gamma=30).fit(X, y)
    assert caught.value.rows.tolist() == [7, 4000]
