"""What the five SVMs must compute, from closed forms and invariances."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from svm_examples import KINDS, example, outputs

from mercer import SVC, SVR, NotSeparableError, NuSVC, NuSVR, OneClassSVM

kinds = pytest.mark.parametrize("kind", KINDS)


@kinds
@pytest.mark.parametrize("n, atol", [(60, 1e-9), (600, 1e-5)])
def test_a_weight_of_k_is_k_copies_and_zero_is_no_row(kind, n, atol):
    X, y = example(kind, n)
    weights = np.random.default_rng(0).integers(0, 4, n)
    X[weights == 0] *= 50  # gamma="scale" must not see these
    weighted = kind(tol=1e-7).fit(X, y, weights)
    copied = kind(tol=1e-7).fit(X.repeat(weights, axis=0), None if y is None else y.repeat(weights))
    np.testing.assert_allclose(outputs(weighted, X), outputs(copied, X), atol=atol)
    assert weights[weighted.support_].all()
    np.testing.assert_array_equal(weighted.support_vectors_, X[weighted.support_])


def test_a_class_of_no_weight_is_kept_but_never_predicted():
    X, y = example(SVC, 90, 3)
    model = SVC().fit(X, y, sample_weight=y > 0)
    assert model.classes_.tolist() == [0, 1, 2]
    assert (model.predict(X) == SVC().fit(X[y > 0], y[y > 0]).predict(X)).all()


@pytest.mark.parametrize("n", [100, 1500])
def test_the_certificate_holds_the_models_own_objectives(n):
    X, y = example(SVC, n)
    model = SVC(C=3, gamma=0.4).fit(X, y)
    c, certificate = model.dual_coef_[0], model.certificate_
    norm = c @ rbf_kernel(model.support_vectors_, gamma=0.4) @ c
    slack = np.maximum(1 - model.margins(X, y), 0).sum()
    assert model.function_.norm() ** 2 == pytest.approx(norm)
    assert abs(certificate.primal - (norm / 2 + 3 * slack)) <= certificate.gap_error + 1e-9
    assert abs(certificate.dual - (abs(c).sum() - norm / 2)) <= certificate.gap_error + 1e-9
    assert -certificate.gap_error <= certificate.gap < 1e-3 * certificate.primal


def test_a_margin_among_several_classes_is_the_least_of_its_pairs():
    X, y = example(SVC, 90, 3)
    model = SVC(decision_function_shape="ovo").fit(X, y)
    f01, f02, f12 = model.decision_function(X).T
    want = np.choose(y, [np.minimum(f01, f02), np.minimum(-f01, f12), np.minimum(-f02, -f12)])
    np.testing.assert_array_equal(model.margins(X, y), want)


@pytest.mark.parametrize("n", [150, 1500])
@pytest.mark.parametrize("nu", [0.2, 0.7, 1.0])
@pytest.mark.parametrize("kind", [NuSVC, NuSVR, OneClassSVM])
def test_nu_lies_between_the_shares_of_bounded_and_of_all_support_vectors(kind, nu, n):
    model = kind(nu=nu).fit(*example(kind, n))
    sizes = abs(model.dual_coef_[0])
    assert np.count_nonzero(sizes == sizes.max()) <= nu * n <= len(sizes)


@pytest.mark.parametrize("n", [100, 900])
def test_nu_regression_with_room_to_spare_has_no_tube(n):
    X, y = example(SVR, n)
    nu, plain = NuSVR(C=1e5, gamma=3, tol=1e-6).fit(X, y), SVR(C=1e5, gamma=3, epsilon=0, tol=1e-6).fit(X, y)
    np.testing.assert_allclose(nu.predict(X + 0.1), plain.predict(X + 0.1), atol=1e-4)
    assert abs(nu.dual_coef_.sum()) < 1e-12 * abs(nu.dual_coef_).sum()


@pytest.mark.parametrize("n", [50, 800])
def test_a_tiny_nu_only_scales_a_one_class_function(n):
    X, _ = example(OneClassSVM, n)
    tiny, small = (OneClassSVM(nu=nu, gamma=0.2).fit(X).decision_function(X) / (nu * n) for nu in (1e-9, 1e-3))
    np.testing.assert_allclose(tiny, small, atol=2e-3)


def test_a_one_class_models_free_vectors_are_inliers():
    model = OneClassSVM(nu=0.2).fit(example(OneClassSVM, 100)[0])
    free = model.support_vectors_[model.dual_coef_[0] < 1]
    assert len(free) and (model.predict(free) == 1).all()
    np.testing.assert_allclose(model.decision_function(free), 1e-5 * model.offset_[0], rtol=1e-3)


def test_tiny_targets_are_not_swallowed_by_the_tolerance():
    X, y = example(SVR, 600)
    tiny = SVR(C=1e-6, epsilon=1e-7).fit(X, 1e-6 * y)
    np.testing.assert_allclose(1e6 * tiny.predict(X), SVR().fit(X, y).predict(X), atol=0.02)


@pytest.mark.parametrize("n", [100, 1200])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_far_origin_changes_nothing(kernel, n):
    X, y = example(SVC, n)
    X = (X * 64).round() / 64  # so that the shift is exact
    near, far = (SVC(kernel=kernel, gamma=0.3, tol=1e-6).fit(Z, y).decision_function(Z) for Z in (X, X + 1e8))
    np.testing.assert_allclose(far, near, atol=1e-4)


@pytest.mark.parametrize("sentinel", [-9999, 1e9, 1e150])
def test_how_far_an_isolated_row_lies_changes_nothing(sentinel):
    (X, y), values = example(SVC, 1500), []
    for X[0, 1] in (60, sentinel):
        values.append(SVC(gamma=0.2, tol=1e-6).fit(X, y).decision_function(X))
    np.testing.assert_allclose(*values, atol=1e-4)


def test_predict_agrees_with_float64_next_to_the_boundary():
    X, y = example(SVC, 3000)
    model = SVC(C=300, gamma=0.1).fit(X, y)
    below, above = (X[model.predict(X) == label][:1200] for label in (0, 1))
    for _ in range(28):
        middle = (below + above) / 2
        is_above = model.decision_function(middle)[:, None] > 0
        below, above = np.where(is_above, below, middle), np.where(is_above, middle, above)
    close = np.r_[below, above]
    assert abs(model.decision_function(close)).max() < 1e-6
    assert (model.predict(close) == (model.decision_function(close) > 0)).all()


def test_an_indefinite_kernel_gets_only_a_local_certificate():
    with pytest.warns(UserWarning, match="not non-negative definite"):
        model = SVC(kernel="sigmoid", gamma=1.0).fit(*example(SVC, 100))
    assert model.certificate_.status == "stationary" and model.certificate_.converged


# The hard margin.


def test_the_hard_margin_of_four_points():
    model = SVC(kernel="linear", C=np.inf).fit([[0, 0], [-3, 1], [3, 4], [6, 5]], [0, 0, 1, 1])
    np.testing.assert_allclose([*model.coef_[0], *model.intercept_], [6 / 25, 8 / 25, -1], atol=1e-12)
    assert model.support_.tolist() == [0, 2]
    assert model.certificate_.primal == pytest.approx(2 / 25)


@pytest.mark.parametrize("n", [100, 3000])
@pytest.mark.parametrize("gap", [0.5, 1e-3])
def test_the_hard_margin_against_cvxpy(gap, n):
    X, _ = example(SVC, n)
    signs = np.sign(X[:, 0])
    X[:, 0] += signs * gap
    w, b = cp.Variable(4), cp.Variable()
    best = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [cp.multiply(signs, X @ w + b) >= 1]).solve(cp.CLARABEL)
    model = SVC(kernel="linear", C=np.inf, tol=1e-5).fit(X, signs)
    assert model.certificate_.dual == pytest.approx(best, rel=1e-5)
    assert model.margins(X, signs).min() > 1 - 1e-5


@pytest.mark.parametrize("n, classes", [(60, 2), (3000, 2), (900, 3)])
def test_the_rows_named_have_no_separating_plane(n, classes):
    X, y = example(SVC, n, classes)
    y[:10] = y[10:20]
    model = SVC(kernel="linear", C=np.inf)
    with pytest.raises(NotSeparableError, match="finite C") as caught:
        model.fit(X, y)
    rows = caught.value.rows
    assert len(set(y[rows])) == 2 and not hasattr(model, "classes_")
    sides = np.where(y[rows] == y[rows[0]], 1, -1)[:, None] * np.c_[X[rows], np.ones(len(rows))]
    assert linprog(np.zeros(5), -sides, -np.ones(len(rows)), bounds=(None, None)).status == 2  # infeasible


@pytest.mark.parametrize("n", [50, 1500])
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_conflicting_duplicate_is_named_unless_it_has_no_weight(kind, n):
    X, y = example(SVC, n)
    X[7], y[7] = X[30], 1 - y[30]
    with pytest.raises(NotSeparableError) as caught:
        kind(C=np.inf, gamma=2.0).fit(X, y)
    assert caught.value.rows.tolist() == [7, 30]
    assert kind(C=np.inf, gamma=2.0).fit(X, y, np.arange(n) != 7).certificate_.status == "optimal"


@pytest.mark.parametrize("n", [50, 600])
def test_a_conflict_at_the_origin_of_feature_space(n):
    X, _ = example(SVC, n)
    y = X[:, 0] > 0
    X[[3, 9]], y[[3, 9]] = 0, [False, True]
    with pytest.raises(NotSeparableError) as caught:
        SVC(kernel="poly", degree=1, C=np.inf, max_iter=100_000).fit(X, y)
    assert {3, 9} <= set(caught.value.rows)


def test_a_hard_tube_holds_every_row():
    X, y = example(SVR, 500)
    assert abs(SVR(C=np.inf, gamma=1.0, epsilon=0.2).fit(X, y).predict(X) - y).max() == pytest.approx(0.2, abs=1e-3)


@pytest.mark.parametrize("n, classes", [(90, 30), (1500, 3), (2600, 9)])
def test_pairs_in_batches_equal_pairs_one_at_a_time(n, classes):
    rng = np.random.default_rng(0)
    y = rng.permutation(n) % classes
    X, weights = rng.normal(size=(n, 4)) + rng.normal(size=(classes, 4))[y], rng.choice([0.5, 1, 2], n)
    weights[classes + np.flatnonzero(y[classes:] == 0)[:1]] = 0
    together, alone = (SVC(warm_start=warm).fit(X, y, weights) for warm in (False, True))  # warm ones go alone
    np.testing.assert_array_equal(together.dual_coef_, alone.dual_coef_)
    np.testing.assert_array_equal(together.intercept_, alone.intercept_)
    assert together.certificate_ == alone.certificate_


def test_nu_classification_with_no_margin_at_all_is_not_optimal():
    with pytest.warns(ConvergenceWarning, match="no margin"):
        model = NuSVC(kernel="linear").fit(np.zeros((8, 2)), np.arange(8) % 2)
    assert model.certificate_.status == "stalled"


@pytest.mark.parametrize("seed", range(20))
def test_a_conflict_in_the_plane_needs_four_rows_at_most(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 2))
    signs = np.sign(X[:, 0] + rng.normal(size=60))
    with pytest.raises(NotSeparableError) as caught:
        SVC(kernel="linear", C=np.inf).fit(X, signs)
    rows = caught.value.rows
    assert len(rows) <= 4
    signed = signs[rows, None] * np.c_[X[rows], np.ones(len(rows))]
    assert linprog(np.zeros(3), -signed, -np.ones(len(rows)), bounds=(None, None)).status == 2
