"""α, the slacks and the objective's terms, against a general solver and against the optimality conditions."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.interpolate import CubicSpline
from sklearn.base import clone

import mercer
from mercer import (
    SVC,
    SVR,
    KernelClassifier,
    KernelRegressor,
    KernelRidge,
    KernelSearchCV,
    LinearSVC,
    LinearSVR,
    NotSeparableError,
    NuSVC,
    NuSVR,
    OneClassSVM,
    kernels,
    losses,
)

rng = np.random.default_rng(0)
N = 60
X = rng.normal(size=(N, 2))
AMOUNTS = np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=N)
SIGNS, CLASSES = np.sign(AMOUNTS), np.digitize(AMOUNTS, [-0.4, 0.4])
WEIGHTS = rng.integers(0, 4, N).astype(float)
K = kernels.Gaussian(1.0)(X)


def test_the_hinge_agrees_with_the_textbook_dual():
    bounds = 3 * WEIGHTS * np.where(SIGNS > 0, 2, 1)
    alpha = cp.Variable(N)
    dual = cp.sum(alpha) - cp.quad_form(cp.multiply(SIGNS, alpha), cp.psd_wrap(K)) / 2
    best = cp.Problem(cp.Maximize(dual), [alpha >= 0, alpha <= bounds, SIGNS @ alpha == 0]).solve(cp.CLARABEL)
    model = SVC(C=3, gamma=1, tol=1e-9, class_weight={1: 2}).fit(X, SIGNS, WEIGHTS)
    fit, n = model.primal_dual(X, SIGNS, WEIGHTS), WEIGHTS.sum()
    np.testing.assert_allclose(fit.alpha, alpha.value, atol=1e-3)
    np.testing.assert_allclose(fit.slacks, np.maximum(1 - SIGNS * model.decision_function(X), 0))
    assert fit.lam == pytest.approx(1 / (2 * n * 3))
    assert fit.penalty == pytest.approx(fit.lam * fit.coef @ K @ fit.coef)
    assert fit.risk == pytest.approx(bounds @ fit.slacks / (3 * n))
    assert fit.objective == pytest.approx(best / (3 * n))


MODELS = [
    (SVC(C=5), CLASSES),
    (SVC(C=5, multi_class="ovr", class_weight="balanced"), CLASSES),
    (SVC(multi_class="ovr"), np.c_[SIGNS > 0, X[:, 1] > 0].astype(int)),
    (NuSVC(nu=0.3), SIGNS),
    (NuSVC(nu=0.3), CLASSES),
    (SVR(C=3, epsilon=0.2), np.c_[AMOUNTS, X[:, 1]]),
    (NuSVR(C=3), AMOUNTS),
    (OneClassSVM(nu=0.3), None),
    *((KernelClassifier(loss, lam=1e-3), SIGNS) for loss in ("squared_hinge", "logistic", "squared", "ramp")),
    *((KernelClassifier(loss, lam=1e-3, multi_class="joint"), CLASSES) for loss in ("hinge", "logistic", "squared")),
    *((KernelRegressor(loss, lam=1e-3), AMOUNTS) for loss in ("squared", "huber", "pinball", "tukey")),
    (KernelRegressor("poisson", kernels.ThinPlate(), 1e-3), np.exp(AMOUNTS)),
    (KernelRidge([0.1, 2], kernel="rbf"), np.c_[AMOUNTS, X[:, 1]]),
    (KernelRidge(), AMOUNTS[:, None]),
    (LinearSVC(intercept_scaling=3, class_weight={0: 3}), CLASSES),
    (LinearSVR(epsilon=0.1), AMOUNTS + 5),
]


@pytest.mark.parametrize(("model", "y"), MODELS, ids=[" ".join(repr(model).split()) for model, _ in MODELS])
def test_the_terms_add_up_to_the_certified_objective(model, y, tmp_path):
    model = clone(model).set_params(tol=1e-8).fit(X, y, WEIGHTS)
    mercer.save(model, tmp_path / "model")
    fit = mercer.load(tmp_path / "model").primal_dual(X, y, WEIGHTS)
    certified = [part.primal for part in model.certificate_.parts or [model.certificate_]]
    is_joint_hinge = getattr(model, "multi_class_", "") == "joint" and model.loss == "hinge"
    ours = np.atleast_1d(fit.objective * WEIGHTS.sum() * fit.C * (1 + is_joint_hinge))
    np.testing.assert_allclose(ours, certified if len(ours) > 1 else sum(certified), rtol=1e-6)
    assert fit.slacks.shape == fit.margins.shape == model.evaluate(X).shape and (fit.slacks >= 0).all()
    if fit.coef is not None:
        np.testing.assert_allclose(model.kernel_(X) @ fit.coef, model.function_.penalised()(X), atol=1e-8)
        assert not fit.alpha[WEIGHTS == 0].any()


@pytest.mark.parametrize("seed", range(24))
def test_the_margins_agree_with_the_support_to_within_tol(seed):
    random = np.random.default_rng(seed)
    n, k, C, tol = (random.choice(each).item() for each in ([30, 200, 700], [2, 3], [0.01, 1, 1e3], [1e-2, 1e-3, 1e-6]))
    points = random.normal(size=(n, 3))
    y = np.digitize(points[:, 0] + 0.5 * random.normal(size=n), [0, 0.7][: k - 1])
    kernel, scheme = random.choice(["rbf", "linear", "poly"]).item(), random.choice(["ovo", "ovr"]).item()
    model = SVC(C=C, kernel=kernel, tol=tol, multi_class=scheme).fit(points, y)
    fit = model.primal_dual(points, y)
    assert set(np.nonzero(fit.alpha)[0]) == set(model.support_)
    assert fit.alpha.min() >= 0 and fit.alpha.max() <= C
    assert not (fit.margins[fit.alpha < C] < 1 - tol).any()
    assert not (fit.margins[fit.alpha > 0] > 1 + tol).any()


def test_a_row_outside_a_pair_has_no_margin_there():
    fit = SVC().fit(X, CLASSES).primal_dual(X, CLASSES)
    np.testing.assert_array_equal(np.isnan(fit.margins), CLASSES[:, None] == [2, 1, 0])


def test_the_joint_hinge_has_a_bounded_variable_for_each_wrong_class():
    fit = KernelClassifier(multi_class="joint", tol=1e-8).fit(X, CLASSES).primal_dual(X, CLASSES)
    assert not fit.alpha[np.arange(N), CLASSES].any() and fit.alpha.min() > -1e-12
    np.testing.assert_allclose(fit.alpha[fit.slacks > 1e-6], 2 * fit.C)


def test_a_class_with_no_weight_has_no_variables():
    weights = 1.0 * (CLASSES != 1)
    fit = KernelClassifier(multi_class="joint").fit(X, CLASSES, weights).primal_dual(X, CLASSES, weights)
    assert fit.alpha.any() and not fit.alpha[:, 1].any() and not fit.alpha[CLASSES == 1].any()


def test_the_nu_machines_give_their_equivalents():
    fit = (model := NuSVC(nu=0.4, tol=1e-9).fit(X, SIGNS)).primal_dual(X, SIGNS)
    np.testing.assert_allclose(SVC(C=fit.C, tol=1e-9).fit(X, SIGNS).evaluate(X), model.evaluate(X), atol=1e-6)
    fit = (model := NuSVR(nu=0.4, tol=1e-9).fit(X, AMOUNTS)).primal_dual(X, AMOUNTS)
    np.testing.assert_allclose(
        SVR(epsilon=fit.epsilon, tol=1e-9).fit(X, AMOUNTS).predict(X), model.predict(X), atol=1e-6
    )


def test_a_nu_tube_with_no_row_on_its_edge():
    fit = NuSVR(nu=1, C=0.01).fit(X[:8], 100 * AMOUNTS[:8]).primal_dual(X[:8], 100 * AMOUNTS[:8])
    np.testing.assert_allclose(abs(fit.alpha), 0.01)
    assert fit.slacks.min() == 0


def test_other_kinds_of_rows_give_the_same():
    plain = SVC(gamma=1, tol=1e-9).fit(X, SIGNS).primal_dual(X, SIGNS)
    boxed = kernels.BlackBox(lambda x, z: np.exp(-((x[0] - z[0]) ** 2) - (x[1] - z[1]) ** 2))
    for kernel, rows in [("precomputed", K), (kernels.Gaussian(1), sparse.csr_array(X)), (boxed, list(map(tuple, X)))]:
        fit = SVC(kernel=kernel, tol=1e-9).fit(rows, SIGNS).primal_dual(rows, SIGNS)
        np.testing.assert_allclose(fit.alpha, plain.alpha, atol=1e-5)
        assert fit.penalty == pytest.approx(plain.penalty)


def test_a_fit_on_centres_has_terms_but_no_alpha():
    model = KernelRegressor(lam=0.01, n_centers=10).fit(X, AMOUNTS)
    fit = model.primal_dual(X, AMOUNTS)
    assert fit.alpha is None and fit.risk == pytest.approx(np.mean((AMOUNTS - model.predict(X)) ** 2))


def test_a_fit_with_no_support_vectors():
    assert not SVR(epsilon=10).fit(X, AMOUNTS).primal_dual(X, AMOUNTS).alpha.any()


@pytest.mark.parametrize("arguments", [(X[::-1], SIGNS[::-1]), (X[:30], SIGNS[:30]), (X, -SIGNS), (X, SIGNS, WEIGHTS)])
def test_other_rows_are_refused(arguments):
    with pytest.raises(ValueError, match="not the rows of the fit"):
        SVC().fit(X, SIGNS).primal_dual(*arguments)


def test_a_changed_penalty_is_refused():
    with pytest.raises(ValueError, match="fit again"):
        SVC().fit(X, SIGNS).set_params(C=10).primal_dual(X, SIGNS)


class TestNoPenalty:
    x, y = np.linspace(0, 3, 9)[:, None], np.cos(np.arange(9.0))
    between = np.linspace(0, 3, 40)[:, None]

    @pytest.mark.parametrize("loss", ["squared", "huber", "pinball", losses.EpsilonInsensitive(0)], ids=str)
    def test_a_spline_is_the_natural_interpolating_one(self, loss, tmp_path):
        model = KernelRegressor(loss, kernels.CubicSpline(), lam=0, tol=1e-8).fit(self.x, self.y)
        mercer.save(model, tmp_path / "model")
        expected = CubicSpline(self.x[:, 0], self.y, bc_type="natural")(self.between[:, 0])
        np.testing.assert_allclose(mercer.load(tmp_path / "model").predict(self.between), expected, atol=1e-6)
        assert model.certificate_.status == "optimal" and model.lam_ == 0
        assert model.primal_dual(self.x, self.y).objective == pytest.approx(0, abs=1e-7)

    def test_a_gaussian_kernel_solves_the_linear_system(self):
        k = kernels.Gaussian(3.0)
        model = KernelRegressor(kernel=k, lam=0, null_space=None).fit(self.x, self.y)
        np.testing.assert_allclose(model.function_.coef, np.linalg.solve(k(self.x), self.y), rtol=1e-6)

    def test_copies_of_a_point_get_their_mean(self):
        model = KernelRegressor(gamma=3, lam=0).fit([[0], [0], [1], [2]], [1, 2, 5, 0])
        np.testing.assert_allclose(model.predict([[0], [1], [2]]), [1.5, 5, 0], atol=1e-6)

    @pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
    def test_a_hinge_gives_the_hard_margin(self, loss):
        hard = SVC(C=np.inf, gamma=10, tol=1e-8).fit(X, SIGNS)
        model = KernelClassifier(loss, gamma=10, lam=0, tol=1e-8).fit(X, SIGNS)
        np.testing.assert_allclose(model.evaluate(X), hard.evaluate(X), atol=1e-5)
        with pytest.raises(NotSeparableError):
            KernelClassifier(loss, "linear", lam=0).fit(X, SIGNS)

    @pytest.mark.parametrize("loss", ["hinge", "squared"])
    def test_a_joint_fit_has_no_loss_either(self, loss):
        model = KernelClassifier(loss, gamma=10, lam=0, multi_class="joint").fit(X, CLASSES, WEIGHTS)
        assert model.certificate_.status == "optimal" and model.primal_dual(X, CLASSES, WEIGHTS).risk < 1e-3

    @pytest.mark.parametrize("criterion", ["cv", "loo", "gcv"])
    def test_a_search_may_try_it(self, criterion):
        search = KernelSearchCV(KernelRegressor(gamma=3), {"lam": [0, 1e-2]}, criterion=criterion).fit(X, AMOUNTS)
        assert search.best_params_ == {"lam": 1e-2}

    @pytest.mark.parametrize(
        "model",
        [
            KernelClassifier("logistic", lam=0),
            KernelClassifier("ramp", lam=0),
            KernelRegressor("tukey", lam=0),
            KernelRegressor(lam=0, n_centers=5),
        ],
        ids=repr,
    )
    def test_it_is_refused_where_it_is_not_defined(self, model):
        with pytest.raises(ValueError, match="small"):
            model.fit(X, SIGNS)
