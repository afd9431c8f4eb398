"""Kernel values that the problems of many classes share. Sharing must not change any answer."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.multiclass import OneVsRestClassifier

from mercer import SVC
from mercer.fitting import Formulation
from mercer.solvers.dual import direct


@pytest.fixture
def grams(monkeypatch):
    """The Grams of the fits so far. Even small ones get class blocks."""
    made, make = [], Formulation.gram
    monkeypatch.setattr(direct, "_SHARED_WORK", 0)
    monkeypatch.setattr(Formulation, "gram", lambda *arguments: made.append(make(*arguments)) or made[-1])
    return made


def wide_classes(n, form=np.asarray):
    random = np.random.default_rng(0)
    y = random.choice(7, n, p=np.arange(1, 8) / 28)
    X = 0.25 * random.normal(size=(7, 300))[y] + random.normal(size=(n, 300))
    return form(X if form is np.asarray else X * (X > 0.5)), y


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_pairs_on_class_blocks_are_libsvms(grams, form):
    (X, y), settings = wide_classes(700, form), {"C": 3, "decision_function_shape": "ovo", "tol": 1e-5}
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    ours, theirs = (kind(**settings, gamma=0.003).fit(X, y, weights) for kind in (SVC, svm.SVC))
    assert grams[0].classes is not None and ours.certificate_.status == "optimal"
    assert ours.decision_function(X[:200]) == pytest.approx(theirs.decision_function(X[:200]), abs=1e-4)


def test_calibration_on_kept_rows_is_as_good_and_the_same_on_any_threads(grams, monkeypatch):
    X, y = wide_classes(1400)
    one, three = (SVC(probability=True, n_jobs=n).fit(X[:900], y[:900]).predict_proba(X[900:]) for n in (1, 3))
    monkeypatch.setattr(direct, "_SHARED_WORK", np.inf)
    apart = SVC(probability=True).fit(X[:900], y[:900]).predict_proba(X[900:])
    assert [gram.classes is not None for gram in grams] == [True, True, False]
    assert np.array_equal(one, three)
    assert abs(one - apart).mean() < 0.003


def test_classes_against_the_rest_compute_k_once(grams):
    X, y = wide_classes(2000)
    weights = 1.0 * (np.arange(len(y)) % 50 > 0)
    ours = SVC(gamma=0.003, multi_class="ovr").fit(X, y, weights)
    apart = OneVsRestClassifier(SVC(gamma=0.003)).fit(X[weights > 0], y[weights > 0])
    assert grams[0].shared_rows is not None and ours.certificate_.status == "optimal"
    assert grams[0].evaluations < sum(gram.evaluations for gram in grams[1:]) / 2
    assert ours.decision_function(X[:200]) == pytest.approx(apart.decision_function(X[:200]), abs=5e-3)
