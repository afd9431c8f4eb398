import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist

from mercer import kernels, two_sample_test

X, Z = np.split(np.random.default_rng(0).normal(size=(70, 2)), [30])


def unbiased(kernel, X, Z):
    within = [(kernel(S).sum() - kernel(S).trace()) / (len(S) * (len(S) - 1)) for S in (X, Z)]
    return sum(within) - 2 * kernel(X, Z).mean()


@pytest.mark.parametrize(
    "kernel", ["rbf", "laplacian", "linear", "poly", kernels.Matern(nu=0.7), kernels.ThinPlate(1)], ids=str
)
def test_the_statistic_and_the_witness_match_their_formulas(kernel):
    result = two_sample_test(X, Z + 1.5, kernel)
    used = result.witness.kernel
    assert result.statistic == pytest.approx(unbiased(used, X, Z + 1.5)) and result.pvalue == 0.001
    assert_allclose(result.witness(Z), used(Z, X).mean(axis=1) - used(Z, Z + 1.5).mean(axis=1), atol=1e-12)


def test_the_width_is_the_median_distance_whatever_the_units():
    result = two_sample_test(X, Z)
    assert result.witness.kernel.gamma == pytest.approx(1 / np.median(pdist(np.r_[X, Z], "sqeuclidean")))
    assert two_sample_test(1e6 + 1e3 * X, 1e6 + 1e3 * Z).pvalue == result.pvalue
    assert two_sample_test(X, Z, gamma=3).witness.kernel.gamma == 3


def test_the_p_value_is_that_of_all_the_splits_with_ties():
    pooled, kernel = np.array([0.0, 0, 1, 1, 1, 2, 2, 3])[:, None], kernels.Gaussian()
    every = [
        unbiased(kernel, pooled[list(rows)], np.delete(pooled, rows, 0)) for rows in itertools.combinations(range(8), 3)
    ]
    result = two_sample_test(pooled[:3, 0], pooled[3:, 0], kernel, n_permutations=20_000)
    assert result.pvalue == pytest.approx(np.mean(every >= every[0] - 1e-12), abs=0.01)
    assert two_sample_test(np.ones(9), np.ones(5)).pvalue == 1


def test_under_the_null_hypothesis_it_rejects_at_its_level():
    random = np.random.default_rng(0)
    trials = (
        two_sample_test(*np.split(random.normal(size=(25, 2)), [10]), n_permutations=19, random_state=k)
        for k in range(2000)
    )
    assert 0.04 <= np.mean([trial.pvalue <= 0.05 for trial in trials]) <= 0.06


def test_the_form_of_the_rows_and_the_memory_change_nothing():
    wanted, (first, second) = two_sample_test(X, Z), (pd.DataFrame(each, columns=["u", "v"]) for each in (X, Z))
    others = two_sample_test(first, second[["v", "u"]]), two_sample_test(sparse.csr_array(X), Z, cache_size=0.5)
    for other in others:
        assert_allclose(other.null_distribution, wanted.null_distribution, atol=1e-12)
        assert other.pvalue == wanted.pvalue


def test_strings():
    random = np.random.default_rng(0)
    fair, loaded = (list(map("".join, random.choice(list("ab"), (30, 20), p=[p, 1 - p]))) for p in (0.5, 0.7))
    assert two_sample_test(fair, loaded, kernels.Spectrum(2)).pvalue < 0.01


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        ((X, Z[:, :1]), {}, "same columns"),
        ((pd.DataFrame({"u": X[:, 0]}), pd.DataFrame({"v": Z[:, 0]})), {}, "only one of them has 'u', 'v'"),
        ((X, Z[:1]), {}, "2 rows or more"),
        ((X, Z * np.nan), {}, "NaN"),
        ((X, Z, kernels.Gaussian()), {"gamma": 2}, "would be ignored"),
        ((X, Z, "precomputed"), {}, "no discrepancy"),
        ((X, Z), {"n_permutations": 0}, "1 or more"),
    ],
)
def test_a_mistake_is_named(arguments, settings, cause):
    with pytest.raises(ValueError, match=cause):
        two_sample_test(*arguments, **settings)
