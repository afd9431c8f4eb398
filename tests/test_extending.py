"""The test of the design: a new kernel, loss and estimator are each written once, and get everything else."""

import numpy as np
import pytest
from model_files import reloaded
from registered import registered
from samples import classes, numbers
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

import mercer
from mercer import SVC, KernelClassifier, KernelRegressor, KernelSearchCV, kernels, losses
from mercer.estimators.classifier import Classifier
from mercer.fitting import Formulation
from mercer.problems import Risk


class InverseMultiquadric(kernels.RadialKernel):
    """K(x, z) = 1/√(1 + gamma ‖x - z‖²)."""

    definite = True

    def __init__(self, gamma=1.0):
        self.gamma = gamma

    def profile(self, r):
        return (1 + self.gamma * r**2) ** -0.5


class SmoothHinge(losses.Loss):
    """The hinge, with its corner rounded over a width."""

    convex, task = True, "classification"

    def __init__(self, width=0.5):
        self.width = width

    def dual_terms(self, y):
        return losses.DualTerms(y, np.minimum(y, 0), np.maximum(y, 0), above=self.width, below=self.width)


class SmoothSVC(Classifier):
    """Minimise ½‖h‖² + C Σ L, for the smooth hinge."""

    def __init__(self, C=1.0, width=0.5, kernel="rbf", gamma="scale", probability=False, n_centers=None, tol=1e-3):
        self._store(locals())

    def formulate(self, data):
        return self._formulation(data, Risk(SmoothHinge(self.width), self.C))


@pytest.fixture
def names():
    with registered():
        kernels.register("imq")(InverseMultiquadric)
        losses.register("smooth_hinge")(SmoothHinge)
        yield


@pytest.mark.parametrize("gamma", [0.3, "scale", "auto"])
def test_the_kernel_and_the_loss_are_fitted_by_name_and_saved(names, gamma):
    X, y = classes(150, 3)
    model = KernelClassifier("smooth_hinge", "imq", gamma=gamma).fit(X, y)
    number = {"scale": 1 / (3 * X.var()), "auto": 1 / 3}.get(gamma, gamma)
    K = (1 + number * ((X[:, None] - X) ** 2).sum(axis=2)) ** -0.5
    same = KernelClassifier(SmoothHinge(), "precomputed").fit(K, y)
    assert model.certificate_.status == "optimal"
    np.testing.assert_allclose(model.decision_function(X), same.decision_function(K), atol=1e-8)
    np.testing.assert_array_equal(reloaded(model).decision_function(X), model.decision_function(X))


def test_a_kernels_gamma_is_searched_with_no_grid(names):
    for name in ("imq", "bell"):
        search = KernelSearchCV(KernelRegressor(kernel=name), scoring="r2").fit(*numbers(120))
        assert set(search.best_params_) == {"lam", "gamma"} and search.best_score_ > 0.8


def test_a_file_opens_only_where_its_classes_are_registered(tmp_path):
    with registered():
        kernels.register("imq")(InverseMultiquadric)
        mercer.save(SVC(kernel="imq").fit(*classes(30)), tmp_path / "model.mercer")
    with pytest.raises(mercer.io.ModelFileError, match="InverseMultiquadric"):
        mercer.load(tmp_path / "model.mercer")


def test_a_name_has_one_meaning(names):
    with pytest.raises(ValueError, match="'rbf' already names"):
        kernels.register("rbf")(InverseMultiquadric)
    with pytest.raises(TypeError, match=r"@register\('name'\)"):
        kernels.register(InverseMultiquadric)
    with pytest.raises(ValueError, match="smooth_hinge"):
        KernelClassifier("no such loss").fit(*classes(30))


def test_the_estimator_gets_the_fast_search(monkeypatch):
    (X, y), grid, grams, make = classes(1200), {"C": [0.25, 1, 4]}, [], Formulation.gram
    monkeypatch.setattr(Formulation, "gram", lambda *arguments: grams.append(make(*arguments)) or grams[-1])
    ours = KernelSearchCV(SmoothSVC(gamma=0.5), grid, cv=5, refit=False).fit(X, y)
    [shared] = grams
    theirs = GridSearchCV(SmoothSVC(gamma=0.5), grid, refit=False).fit(X, y)
    assert len(grams) == 1 + 3 * 5 and shared.evaluations < sum(gram.evaluations for gram in grams[1:])
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=0.002)


@pytest.mark.parametrize("criterion", ["cv", "loo", "alo"])
def test_the_estimator_is_searched_with_no_grid(criterion):
    search = KernelSearchCV(SmoothSVC(), criterion=criterion).fit(*classes(60))
    assert set(search.best_params_) == {"C", "gamma"} and search.score(*classes(500, seed=1)) > 0.75


def test_the_estimator_gets_probabilities():
    training, (X, y) = classes(500, 3), classes(1000, 3, seed=1)
    ours, usual = (kind(probability=True).fit(*training).predict_proba(X) for kind in (SmoothSVC, SVC))
    assert log_loss(y, ours) < 1.03 * log_loss(y, usual)


def test_the_estimator_gets_centres():
    X, y = classes(120)
    exact, everywhere, few = (SmoothSVC(n_centers=m).fit(X, y) for m in (None, 120, 15))
    np.testing.assert_allclose(everywhere.decision_function(X), exact.decision_function(X), atol=1e-4)
    assert few.certificate_.centers == 15 and few.certificate_.primal > exact.certificate_.primal
