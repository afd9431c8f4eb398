"""Each criterion against refits, or against its definition written out with dense matrices."""

import numpy as np
import pytest
from samples import classes, numbers, weights
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import log_loss, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder, scale

from mercer import (
    SVC,
    SVR,
    KernelClassifier,
    KernelRegressor,
    KernelRidge,
    KernelSearchCV,
    NuSVC,
    NuSVR,
    kernels,
    losses,
)
from mercer.selection import generalized

pytestmark = pytest.mark.filterwarnings("ignore:.*(majority class|does not support sample_weight)")


def method_of(model):
    return "decision_function" if is_classifier(model) else "predict"


def held_out(model, criterion, X, y, w=None):
    """The values that a criterion hands to a scorer."""
    seen = []
    scorer = make_scorer(lambda y, f: seen.append(f) or 0.0, response_method=method_of(model))
    search = KernelSearchCV(model, {}, scoring=scorer, criterion=criterion, refit=False, error_score="raise")
    search.fit(X, y, sample_weight=w)
    return seen[0]


def refitted(model, X, y, w=None, rows=None):
    values = []
    for i in range(len(y)) if rows is None else rows:
        others = np.arange(len(y)) != i
        fit = clone(model).fit(X[others], y[others], sample_weight=None if w is None else w[others])
        values.append(getattr(fit, method_of(model))(X[[i]])[0])
    return np.array(values)


def value(model, criterion, X, y, w=None, **options):
    search = KernelSearchCV(model, {}, criterion=criterion, refit=False, error_score="raise", **options)
    return -search.fit(X, y, sample_weight=w).best_score_


PAIRS = {"gamma": 0.4, "decision_function_shape": "ovo"}
EXACT = [
    SVC(C=2, **PAIRS),
    SVC(C=0.01, class_weight={0: 0.5}, **PAIRS),
    SVC(kernel="linear", decision_function_shape="ovo"),
    NuSVC(nu=0.4, **PAIRS),
    SVR(gamma=0.4),
    NuSVR(gamma=0.4),
    KernelClassifier(lam=0.01, **PAIRS),
    KernelClassifier("squared", lam=0.01, **PAIRS),
    KernelClassifier("logistic", lam=0.01, multi_class="ovo", **PAIRS),
    KernelRegressor(lam=0.01, gamma=0.4),
    KernelRegressor(lam=0.01, kernel=kernels.ThinPlate()),
    KernelRegressor(losses.Pinball(0.7), lam=0.01, gamma=0.4, null_space="linear"),
    KernelRidge(alpha=0.1, kernel="rbf"),
]


@pytest.mark.parametrize("model", EXACT, ids=repr)
@pytest.mark.parametrize("w", [None, weights(30) * 0.7], ids=["plain", "weighted"])
def test_leave_one_out_is_exact(model, w):
    X, y = classes(30, 3) if is_classifier(model) else numbers(30)
    np.testing.assert_allclose(held_out(model, "loo", X, y, w), refitted(model, X, y, w), atol=1e-6)


def test_leave_one_out_on_a_large_problem():
    (X, y), model = classes(600), SVC(C=3, gamma=0.5, tol=1e-4)
    rows = np.arange(0, 600, 20)
    np.testing.assert_allclose(held_out(model, "loo", X, y)[rows], refitted(model, X, y, rows=rows), atol=2e-3)


def test_leave_one_out_equals_the_splitter_even_for_a_class_of_one():
    X, y = classes(30)
    y[0], grid = 2, {"C": [0.1, 10]}
    ours = KernelSearchCV(SVC(gamma=0.5), grid, criterion="loo").fit(X, y)
    theirs = GridSearchCV(SVC(gamma=0.5), grid, cv=LeaveOneOut()).fit(X, y)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert ours.n_splits_ == 1


def test_leave_one_out_of_several_outputs():
    X, y = numbers(30)
    Y, model = np.c_[y, y**2], KernelRidge(alpha=[0.1, 2], kernel="rbf", fit_intercept=True)
    np.testing.assert_allclose(held_out(model, "loo", X, Y), refitted(model, X, Y), atol=1e-8)


def test_a_nu_that_leaving_a_row_makes_infeasible_fails():
    with pytest.raises(ValueError, match="infeasible"):
        held_out(NuSVC(nu=0.8), "loo", *classes(30))


@pytest.mark.parametrize("model", [SVC(C=3, gamma=0.4), SVC(kernel="linear"), SVR(gamma=0.4)], ids=repr)
def test_the_span_estimate_is_the_rate_at_which_a_support_vector_lets_go(model):
    """Lower a coefficient's bound a little: no other row changes set, and f moves by the span times the change."""
    X, y = classes(50) if is_classifier(model) else numbers(50)
    fit = clone(model).fit(X, y)
    f, estimate = getattr(fit, method_of(model))(X), held_out(model, "alo", X, y)
    for i, c in zip(fit.support_, fit.dual_coef_[0], strict=True):
        w = np.where(np.arange(50) == i, (1 - 1e-5) * abs(c) / model.C, 1.0)
        moved = getattr(clone(model).fit(X, y, sample_weight=w), method_of(model))(X[[i]])[0]
        assert estimate[i] - f[i] == pytest.approx((moved - f[i]) / 1e-5, abs=1e-4, rel=1e-3)
    others = np.setdiff1d(np.arange(50), fit.support_)
    np.testing.assert_allclose(estimate[others], f[others], atol=1e-9)


def test_the_span_estimate_counts_nearly_the_errors_of_leave_one_out():
    (X, y), model = classes(200), SVC(C=3, gamma=0.4)
    assert value(model, "alo", X, y) == pytest.approx(1 + value(model, "loo", X, y), abs=0.015)


@pytest.mark.parametrize(
    "model",
    [
        KernelClassifier("logistic", gamma=0.4),
        KernelClassifier("logistic", kernel=kernels.ThinPlate()),
        KernelClassifier("squared_hinge", gamma=0.4),
        KernelRegressor("huber", gamma=0.4, null_space="linear"),
        KernelRegressor("expectile", gamma=0.4),
    ],
    ids=repr,
)
def test_approximate_leave_one_out_makes_up_most_of_the_difference(model):
    X, y = classes(60) if is_classifier(model) else numbers(60)
    w = 1 + weights(60) / 3
    exact, fitted = refitted(model, X, y, w), getattr(clone(model).fit(X, y, w), method_of(model))(X)
    left = abs(held_out(model, "alo", X, y, w) - exact)
    assert np.median(left) < 0.06 * np.median(abs(fitted - exact))  # a row of great leverage is beyond one Newton step


def test_approximate_leave_one_out_reports_the_negated_loss():
    (X, y), model = classes(60), KernelClassifier("logistic", gamma=0.4)
    assert value(model, "alo", X, y) == pytest.approx(log_loss(y, expit(held_out(model, "alo", X, y))))


@pytest.mark.parametrize(
    "model",
    [KernelRegressor(lam=0.01, gamma=0.5), KernelRegressor(lam=0.01, kernel=kernels.ThinPlate()), KernelRidge(0.3)],
    ids=repr,
)
def test_gcv_is_its_definition(model):
    X, y = numbers(25)
    A = np.array([clone(model).fit(X, unit).predict(X) for unit in np.eye(25)]).T
    assert value(model, "gcv", X, y) == pytest.approx(np.mean((y - A @ y) ** 2) / (1 - np.trace(A) / 25) ** 2)


@pytest.mark.parametrize("model", [SVC(C=0.5, gamma=0.2), SVC(kernel="linear"), SVC(kernel="poly", gamma=1)], ids=repr)
def test_gacv_for_the_hinge_is_its_definition(model):
    X, y = classes(80)
    y[np.argmax(X[:, 1])] = 0  # deep in the other class, where a row counts twice
    fit = clone(model).fit(X, y)
    margins, theta = fit.margins(X, y), abs(fit.dual_coef_[0]) * fit.kernel_.diag(fit.support_vectors_)
    assert (margins < -1).any()
    total = np.maximum(1 - margins, 0).sum() + theta.sum() + theta[margins[fit.support_] < -1].sum()
    assert value(model, "gacv", X, y) == pytest.approx(total / 80)
    same = KernelClassifier(kernel=model.kernel, gamma=model.gamma, lam=1 / (2 * 80 * model.C))
    assert value(same, "gacv", X, y) == pytest.approx(total / 80)


@pytest.mark.parametrize("kernel", [kernels.Gaussian(0.4), kernels.ThinPlate()], ids=repr)
def test_gacv_for_the_logistic_loss_is_its_definition(kernel):
    """Moving y_i off 0 or 1 is moving a little weight to a copy with the other label, which gives ∂f_i/∂y_i."""
    (X, y), model = classes(40), KernelClassifier("logistic", kernel, lam=0.003)
    f = clone(model).fit(X, y).decision_function(X)
    rates = np.empty(40)
    for i in range(40):
        w = np.r_[np.ones(40), 1e-6]
        w[i] -= 1e-6
        moved = clone(model).fit(np.r_[X, X[[i]]], np.r_[y, 1 - y[i]], w).decision_function(X[[i]])[0]
        rates[i] = abs(moved - f[i]) / 1e-6
    p = expit(f)
    wanted = log_loss(y, p) + rates.sum() / (40 - rates @ (p * (1 - p))) * np.mean(y * (1 - p))
    assert value(model, "gacv", X, y) == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize(("n", "cache_size"), [(150, None), (900, 1)])
def test_randomized_gacv_tends_to_gacv(monkeypatch, n, cache_size):
    (X, y), model = classes(n), KernelClassifier("logistic", gamma=1, lam=1e-4)
    wanted, training = value(model, "gacv", X, y), log_loss(y, clone(model).fit(X, y).predict_proba(X))
    model.set_params(cache_size=cache_size)
    assert value(model, "rangacv", X, y) - training == pytest.approx(wanted - training, rel=0.3)
    monkeypatch.setattr(generalized, "PROBES", 300)
    assert value(model, "rangacv", X, y) - training == pytest.approx(wanted - training, rel=0.04)


def test_randomized_gacv_for_the_hinge_tends_to_its_traces(monkeypatch):
    (X, y), model = classes(120), SVC(C=4, gamma=0.5)
    fit = clone(model).fit(X, y)
    margins, alpha = fit.margins(X, y), np.zeros(120)
    alpha[fit.support_] = abs(fit.dual_coef_[0])
    W = 4 * expit((1 - margins) / 0.25) * expit((margins - 1) / 0.25) / 0.25
    K = fit.kernel_(X) + 1e5  # a constant with next to no penalty
    variances = np.linalg.solve(np.eye(120) + K * W, K).diagonal()
    rise = alpha.sum() * variances.sum() / (120 - variances @ W) / 120
    monkeypatch.setattr(generalized, "PROBES", 1000)
    assert value(model, "rangacv", X, y) - np.maximum(1 - margins, 0).mean() == pytest.approx(rise, rel=0.03)


@pytest.mark.parametrize("criterion", ["alo", "gacv", "rangacv"])
def test_equal_fits_get_equal_scores(criterion):
    X, y = classes(40)
    scores = [value(SVC(C=C, gamma=2), criterion, X, y) for C in (1e4, 1e8, np.inf)]
    assert scores == pytest.approx([scores[0]] * 3)


def test_probes_follow_the_seed():
    (X, y), model = classes(80, 3), SVC()
    first, again, other = (value(model, "rangacv", X, y, random_state=seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("loss", "criterion"),
    [("hinge", "gacv"), ("hinge", "rangacv"), ("logistic", "gacv"), ("logistic", "rangacv"), (None, "gcv")],
)
@pytest.mark.parametrize("w", [np.ones(40), weights(40)], ids=["equal", "unequal"])
def test_the_scale_of_the_weights_does_not_matter(loss, criterion, w):
    model, (X, y) = (KernelClassifier(loss), classes(40)) if loss else (KernelRegressor(), numbers(40))
    scores = [value(model.set_params(lam=0.01), criterion, X, y, factor * w) for factor in (1, 1e-3, 1e3)]
    assert scores[1:] == pytest.approx(scores[:1] * 2)


def test_weighted_gcv_counts_each_row_once():
    (X, y), w, model = numbers(25), 7 * weights(25) + 1, KernelRegressor(lam=0.01, gamma=0.5)
    A = np.array([clone(model).fit(X, unit, w).predict(X) for unit in np.eye(25)]).T
    wanted = np.average((y - A @ y) ** 2, weights=w) / (1 - np.trace(A) / 25) ** 2
    assert value(model, "gcv", X, y, w) == pytest.approx(wanted)


@pytest.mark.parametrize("model", [KernelRidge(), KernelRegressor(kernel="linear"), KernelRegressor()], ids=repr)
@pytest.mark.parametrize("seed", range(4))
def test_gcv_does_not_interpolate_wide_noise(model, seed):
    random = np.random.default_rng(seed)
    X, y = scale(random.normal(size=(40, 400))), scale(random.normal(size=40))
    search = KernelSearchCV(model, criterion="gcv").fit(X, y)
    assert search.best_estimator_.df_ < 30 and -search.best_score_ > 0.7


RANKED = [
    KernelClassifier("squared"),
    KernelClassifier("squared", null_space=None),
    KernelClassifier("logistic"),
    KernelClassifier("logistic", null_space=None),
    KernelClassifier("hinge"),
    KernelClassifier("squared_hinge"),
]


@pytest.mark.parametrize("criterion", ["loo", "alo"])
@pytest.mark.parametrize("model", RANKED, ids=repr)
def test_leaving_one_out_neither_inverts_nor_inflates_the_auc(model, criterion):
    def areas(gap, seed):
        y = np.arange(40) % 2
        X = np.random.default_rng(seed).normal(size=(40, 3)) + gap * y[:, None]
        search = KernelSearchCV(model, {"lam": [0.01, 1e3]}, criterion=criterion, scoring="roc_auc", refit=False)
        return search.fit(X, y).cv_results_["mean_test_score"]

    assert areas(2, 0).min() > 0.9
    assert np.mean([areas(0, seed) for seed in range(10)], axis=0) == pytest.approx(0.5, abs=0.1)


def test_only_the_ranking_scores_of_several_are_levelled():
    model, (X, y) = KernelClassifier("squared", lam=1e3), classes(40)
    names = ["accuracy", "roc_auc", "average_precision"]
    results = KernelSearchCV(model, {}, criterion="loo", scoring=names, refit=False).fit(X, y).cv_results_
    for name in names:
        assert results[f"mean_test_{name}"][0] == -value(model, "loo", X, y, scoring=name)


@pytest.mark.parametrize("kernel", [kernels.Gaussian(0.4), kernels.ThinPlate()], ids=repr)
@pytest.mark.parametrize(("loss", "criterion", "error"), [("squared", "loo", 0.003), ("logistic", "alo", 0.1)])
def test_a_ranking_takes_each_value_from_the_mean_of_its_own_refit(kernel, loss, criterion, error):
    model, (X, y), seen = KernelClassifier(loss, kernel, lam=0.05), classes(40), []

    def auc(y, f):
        seen.append(f)
        return 0.0

    value(model, criterion, X, y, scoring=make_scorer(auc, response_method="decision_function"))
    refits = [clone(model).fit(np.delete(X, i, 0), np.delete(y, i)).decision_function(X).mean() for i in range(40)]
    shifts = np.array(refits) - model.fit(X, y).decision_function(X).mean()
    found = held_out(model, criterion, X, y) - seen[0]
    misses = abs(found - shifts) / abs(shifts).max()
    assert misses.max() < error if criterion == "loo" else np.quantile(misses, 0.9) < error  # ALO is one Newton step


@pytest.mark.parametrize(
    ("model", "criterion"),
    [
        *((SVC(), name) for name in ("loo", "alo", "gacv", "rangacv")),
        *((KernelClassifier("logistic"), name) for name in ("alo", "gacv", "rangacv")),
    ],
)
def test_every_criterion_chooses_a_good_classifier_with_no_grid(model, criterion):
    random = np.random.default_rng(0)
    X = random.normal(size=(2100, 2))
    y = (X**2).sum(axis=1) + 0.3 * random.normal(size=2100) > 1.4
    search = KernelSearchCV(make_pipeline(StandardScaler(), model), criterion=criterion).fit(X[:100], y[:100])
    assert search.score(X[100:], y[100:]) > 0.87
    assert (search.best_score_ < 0) == (criterion != "loo")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (SVC(), {"criterion": "gcv"}, "Use 'cv' or 'loo' or 'alo' or 'gacv' or 'rangacv'"),
        (KernelRegressor(), {"criterion": "gacv"}, "Use 'cv' or 'loo' or 'alo' or 'gcv'"),
        (NuSVC(), {"criterion": "alo"}, "Use 'cv' or 'loo'"),
        (KernelClassifier("ramp"), {"criterion": "loo"}, "Use 'cv'"),
        (KernelClassifier("logistic"), {"criterion": "gacv"}, "multi_class='ovo'"),
        (SVC(kernel="sigmoid", gamma=1), {"criterion": "alo"}, "definite"),
        (SVC(), {"criterion": "aic"}, "'criterion' parameter"),
        (SVC(), {"criterion": "loo", "cv": GroupKFold()}, "Only 'cv' can"),
        (SVC(), {"criterion": "gacv", "scoring": "accuracy"}, "'cv' or 'loo' or 'alo'"),
        (SVC(), {"criterion": "loo", "scoring": lambda model, X, y: 0}, "make_scorer"),
        (SVC(probability=True), {"criterion": "loo", "scoring": "neg_log_loss"}, "Platt"),
        (make_pipeline(SelectKBest(k=2), SVC()), {"criterion": "loo"}, "would see the targets"),
        (make_pipeline(make_column_transformer((TargetEncoder(), [0])), SVC()), {"criterion": "alo"}, "would see"),
        (KernelRidge(cache_size=0.01), {"criterion": "gcv"}, "Set cache_size=1 or more"),
    ],
)
def test_what_does_not_suit_is_refused_with_what_does(model, options, message):
    with pytest.raises(ValueError, match=message):
        KernelSearchCV(model, {}, **options).fit(*classes(45, 3))


def test_groups_are_refused():
    with pytest.raises(ValueError, match="cannot honour groups"):
        KernelSearchCV(SVC(), criterion="gacv").fit(*classes(30), groups=np.arange(30) // 3)
