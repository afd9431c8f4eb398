import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.special import expit
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from mercer import SVC, NuSVC
from mercer.compute.budget import Budget
from mercer.fitting import model as fitting
from mercer.fitting.calibration import fit_sigmoids
from mercer.fitting.coding import couple


def data(n, classes=2, seed=0, **options):
    return make_classification(n, 8, n_informative=5, n_classes=classes, flip_y=0.05, random_state=seed, **options)


def sigmoid_of(scores, signs, weights):
    return fit_sigmoids(scores, signs, weights, np.ones(len(scores), bool), np.array([0, len(scores)]))[0][
        :, 0
    ].tolist()


def test_the_sigmoid_is_the_likeliest_for_softened_targets():
    rng = np.random.default_rng(0)
    signs, weights = rng.choice([-1.0, 1.0], 200, p=[0.8, 0.2]), rng.uniform(0.5, 3, 200)
    scores = 5 + 0.01 * (signs + rng.normal(size=200))
    positives, negatives = weights[signs > 0].sum(), weights[signs < 0].sum()
    targets = np.where(signs > 0, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    x = 100 * (scores - 5)
    oracle = LogisticRegression(C=np.inf, tol=1e-12).fit(
        np.r_[x, x][:, None], np.repeat([1, 0], 200), np.r_[weights * targets, weights * (1 - targets)]
    )
    slope, offset = sigmoid_of(scores, signs, weights)
    assert_allclose(slope * scores + offset, oracle.decision_function(x[:, None]), atol=1e-5)


@pytest.mark.parametrize("scores", [[1.0, 2, -1, -2], [3.0, 3, 3, 3], [-1e-16, 0, 1e-16, 0]])
def test_scores_that_mislead_or_say_nothing_get_the_plain_sigmoid(scores):
    assert sigmoid_of(np.array(scores), np.array([-1.0, -1, 1, 1]), np.ones(4)) == [1, 0]


def test_coupling_recovers_consistent_probabilities():
    p = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    i, j = np.triu_indices(5, 1)
    assert_allclose(couple(p[:, i] / (p[:, i] + p[:, j]), 5), p, atol=1e-10)


def test_coupling_minimises_the_disagreement():
    r, (i, j) = np.random.default_rng(1).uniform(size=6), np.triu_indices(4, 1)
    oracle = optimize.minimize(
        lambda p: (((1 - r) * p[i] - r * p[j]) ** 2).sum(),
        np.full(4, 0.25),
        constraints={"type": "eq", "fun": lambda p: p.sum() - 1},
        tol=1e-14,
    )
    assert_allclose(couple(r[None], 4)[0], oracle.x, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "options", "n"),
    [
        ("SVC", {}, 300),
        ("SVC", {"C": 100, "gamma": 0.5}, 1500),
        ("SVC", {"C": 1e-3}, 1000),
        ("SVC", {"kernel": "linear"}, 1000),
        ("SVC", {"C": 10, "cache_size": 1}, 1000),
        ("NuSVC", {"nu": 0.3}, 1000),
    ],
)
def test_log_loss_matches_calibration_on_cold_folds(kind, options, n):
    X, y = data(n + 4000)
    ours = {"SVC": SVC, "NuSVC": NuSVC}[kind](probability=True, **options).fit(X[:n], y[:n])
    theirs = CalibratedClassifierCV(getattr(svm, kind)(**options), ensemble=False).fit(X[:n], y[:n])
    assert log_loss(y[n:], ours.predict_proba(X[n:])) < 1.02 * log_loss(y[n:], theirs.predict_proba(X[n:]))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_calibration_leaves_the_model_alone(kind, classes):
    X, y = data(900, classes)
    plain, model = kind().fit(X, y), kind(probability=True).fit(X, y)
    assert_array_equal(model.decision_function(X), plain.decision_function(X))
    p = model.predict_proba(X)
    assert_allclose(p.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X)), p)
    assert (p.argmax(axis=1) == model.predict(X)).mean() > 0.95


def test_the_constants_follow_libsvm():
    X, y = data(300, weights=[0.8])
    model = SVC(probability=True).fit(X, y)
    first = 1 / (1 + np.exp(model.probA_ * -model.decision_function(X) + model.probB_))
    assert_allclose(model.predict_proba(X)[:, 0], first)
    X, y = data(300, 3)
    model = SVC(probability=True, decision_function_shape="ovo").fit(X, y)
    assert_allclose(model.predict_proba(X), couple(expit(-model.probA_ * model.decision_function(X) - model.probB_), 3))


@pytest.mark.parametrize("seed", range(10))
def test_noise_never_inverts_the_classes(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(4 + 3 * seed, 3)), np.arange(4 + 3 * seed) % 2
    assert SVC(probability=True).fit(X, y).probA_ < 0


@pytest.mark.parametrize("y", [[0, 0, 0, 1, 1, 1], [0, 1], [0, 1, 2]])
def test_rows_that_tell_nothing_of_each_other(y):
    X = np.eye(len(y))
    assert_array_equal(SVC(probability=True).fit(X, y).predict_proba(X).argmax(axis=1), y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_weights_equal_copies_in_any_order(form):
    X, y = data(45, 3)
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 5, len(y))
    copies = rng.permutation(np.repeat(np.arange(len(y)), weights))
    weighted = SVC(probability=True).fit(form(X), y, weights)
    assert_allclose(weighted.predict_proba(X), SVC(probability=True).fit(X[copies], y[copies]).predict_proba(X), 1e-6)


def test_points_that_repeat_often_are_trusted():
    X, y = np.tile([[0.0, 0], [1, 1], [0, 1], [1, 0]], (50, 1)), np.tile([0, 0, 1, 1], 50)
    assert SVC(probability=True).fit(X, y).predict_proba(X).max(axis=1).min() > 0.98


def test_sample_weights_move_the_prior_and_class_weights_do_not():
    X, y = data(2000, weights=[0.85], class_sep=0.4)
    by_class = SVC(probability=True, class_weight={0: 1, 1: 5}).fit(X, y)
    by_row = SVC(probability=True, gamma=by_class.kernel_.gamma).fit(X, y, 1 + 4 * y)
    assert by_class.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)
    assert by_row.predict_proba(X)[:, 1].mean() > 1.8 * y.mean()


def test_a_class_without_weight_has_no_probability():
    X, y = data(150, 3)
    assert SVC(probability=True).fit(X, y, y != 1).predict_proba(X)[:, 1].max() < 1e-5


def test_the_hard_margin_and_kernels_on_objects():
    words = ["a" * k for k in range(1, 31)]
    y = np.arange(30) >= 15

    def kernel(A, B):
        return np.exp(-0.02 * np.subtract.outer([len(a) for a in A], [len(b) for b in B]) ** 2)

    p = SVC(C=np.inf, kernel=kernel, probability=True).fit(words, y).predict_proba(words)
    assert p[5, 0] > 0.8 and p[25, 1] > 0.8


def test_fits_repeat_exactly_from_any_thread():
    X, y = data(1500, 3)
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda jobs: SVC(probability=True, n_jobs=jobs).fit(X, y), [1, 2, 3]))
    for model in [*models[1:], pickle.loads(pickle.dumps(models[0]))]:
        assert_array_equal(model.predict_proba(X), models[0].predict_proba(X))


def test_probabilities_exist_only_when_asked_for():
    X, y = data(50)
    assert not hasattr(SVC(probability="deprecated").fit(X, y), "predict_proba")
    model = SVC(probability=True).fit(X, y).set_params(probability=False).fit(X, y).set_params(probability=True)
    with pytest.raises(NotFittedError, match="fitted with probability=False"):
        model.predict_proba(X)
    with pytest.raises(ValueError, match="True or False"):
        SVC(probability="yes").fit(X, y)


def test_running_out_of_time_to_calibrate_is_reported(monkeypatch):
    solve_many = fitting.solve_many

    def solve_and_spend_the_rest(*arguments):
        solutions = solve_many(*arguments)
        Budget.current().deadline.end = time.time()
        return solutions

    monkeypatch.setattr(fitting, "solve_many", solve_and_spend_the_rest)
    with pytest.warns(ConvergenceWarning, match="calibrate"):
        assert SVC(probability=True, max_time=1000).fit(*data(100)).probA_ == -1
