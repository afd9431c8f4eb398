"""What the mapped kernels take from the training points, and what they refuse."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mercer import SVC, KernelSearchCV
from mercer.io import PreparedModel
from mercer.kernels import Gaussian, Laplacian, Linear, Metric, PoweredExponential, Spectrum, Warped, Weighted

RANDOM = np.random.default_rng(0)
X = np.c_[RANDOM.lognormal(size=200), RANDOM.integers(2, size=200), RANDOM.normal(size=200)]
y = X[:, 2] > 0


def test_a_warp_runs_from_ranks_to_a_straight_line():
    ranked, straight = (Warped(Linear(), 200, linearity=each).resolve(X).transform(X) for each in (0, 1))
    np.testing.assert_allclose(ranked[:, 0], np.sqrt(12) * (stats.rankdata(X[:, 0]) - 1) / 200, atol=1e-12)
    assert np.corrcoef(straight[:, 0], X[:, 0])[0, 1] == pytest.approx(1, abs=1e-12)
    np.testing.assert_array_equal(ranked[:, 1], X[:, 1])


def test_a_warp_has_no_units_and_is_flat_beyond_the_range():
    kernel, moved = Warped(Gaussian()).resolve(X), X * [1e9, 1, 1e-9] + [5e9, 0, 0]
    np.testing.assert_allclose(Warped(Gaussian())(moved), kernel(X), atol=1e-9)
    ends = kernel.transform([[1e300, 0, -1e300], [X[:, 0].max(), 0, X[:, 2].min()]])
    np.testing.assert_array_equal(ends[0], ends[1])


def test_a_crowded_value_leaves_knots_for_the_others_and_has_one_beside_it():
    amounts = np.r_[np.zeros(1900), np.arange(1.0, 101)][:, None]
    knots = np.unique(Warped(Gaussian()).resolve(amounts).knots)
    assert len(knots) > 18 and knots[:2].tolist() == [0, 1] and knots[-1] == 100


def test_weights_place_the_knots_as_copies_would():
    copies = RANDOM.integers(4, size=200)
    weighted, repeated = Warped(Gaussian()).resolve(X, 1.0 * copies), Warped(Gaussian()).resolve(X.repeat(copies, 0))
    np.testing.assert_allclose(weighted(X), repeated(X), atol=1e-12)


def test_a_metric_of_low_rank_starts_from_the_principal_directions():
    direction = np.linalg.svd(X - X.mean(axis=0))[2][0]
    assert abs(Metric(Gaussian(), rank=1).resolve(X).matrix @ direction) == pytest.approx(1)


def test_a_model_keeps_the_columns_that_a_metric_mixes():
    matrix = RANDOM.normal(size=(3, 3))
    model = SVC(kernel=Metric(Gaussian().on([0]), matrix)).fit(X, y)
    plain = SVC(gamma=1).fit(X @ matrix[:1].T, y)
    np.testing.assert_allclose(model.decision_function(X), plain.decision_function(X @ matrix[:1].T), atol=1e-6)


def test_a_mapped_kernel_on_named_columns_gets_only_their_features():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = PreparedModel(SVC(kernel=Weighted(Gaussian(), [0, 1]).on(["a", "c"]))).fit(frame, y)
    np.testing.assert_array_equal(model.predict(frame.assign(a=0.0, b=1.0)), model.predict(frame))


@pytest.mark.parametrize("inner", [Laplacian(), PoweredExponential()], ids=repr)
def test_a_search_finds_the_width_inside_a_map(inner):
    search = KernelSearchCV(SVC(kernel=Weighted(inner, [0, 0, 1e4]))).fit(X[:80], y[:80])
    assert search.best_params_["kernel__kernel__gamma"] < 0.01 and search.best_score_ > 0.9


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Weighted(Gaussian(), [1, 2]), "2 weights for 3 columns"),
        (Weighted(Gaussian(), [1, -1, 1]), "0 or more"),
        (Weighted(Gaussian(), groups=[0, 1]), "groups for 2 columns"),
        (Weighted(Gaussian(), groups=[0, 1, 10**12]), "more groups than columns"),
        (Weighted(Spectrum()), "on rows of numbers"),
        (Metric(Gaussian(), np.eye(2)), r"shape \(2, 2\)"),
        (Metric(Gaussian(), rank=4), "Lower the rank"),
        (Metric(Gaussian(), columns=[0, 3]), "under 3"),
        (Warped(Gaussian(), bends=np.zeros((2, 5))), "its arrays do not"),
        (Warped(Gaussian(), 1, [0], knots=[[1, 0]], ranks=[[0, 1]]), "rise together"),
        (PoweredExponential(exponent=1.5, norm=1), "not definite"),
    ],
)
def test_parameters_that_do_not_fit_are_refused(kernel, message):
    with pytest.raises(ValueError, match=message):
        SVC(kernel=kernel).fit(X, y)
