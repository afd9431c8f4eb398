import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mercer import kernels

X = np.random.default_rng(0).random((4, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(word=["abab", "ab", "bab", "c"])


@pytest.mark.parametrize(
    "k",
    [
        kernels.Gaussian(0.5),
        kernels.Matern([1, 2, 3]),
        2 * kernels.Polynomial() + kernels.Laplacian().on([0, 2]) + 1,
        kernels.Weighted(kernels.ThinPlate()),
    ],
    ids=repr,
)
@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Series, sparse.coo_array])
def test_a_single_point_has_no_axis(k, form):
    K, x, z = k(X), form(X[0]), form(X[1])
    assert type(k(x, z)) is float and k(x, z) == pytest.approx(K[0, 1])
    np.testing.assert_allclose(k(x, X), K[0], atol=1e-12, strict=True)
    np.testing.assert_allclose(k(X, z), K[1], atol=1e-12, strict=True)
    assert k.section(x)(z) == pytest.approx(K[0, 1])


def test_numbers_strings_sets_and_rows_of_a_frame():
    assert kernels.Gaussian()(0, 2.0) == pytest.approx(np.exp(-4))
    assert (kernels.Spectrum(2) + 1)("abab", "bab") == 4
    assert kernels.BlackBox(lambda x, z: len(x & z))({1, 2}, {2, 3}) == 1
    k = kernels.Gaussian().on(["a", "c"]) * kernels.Spectrum(2).on("word")
    assert k(FRAME.iloc[0], FRAME.iloc[2]) == pytest.approx(k(FRAME)[0, 2])


def test_a_list_of_objects_is_still_a_collection():
    assert (kernels.Spectrum(2) + 1)(["abab"], FRAME["word"]).shape == (1, 4)


@pytest.mark.parametrize("k", [kernels.Gaussian("scale"), kernels.CubicSpline()], ids=repr)
def test_two_points_do_not_settle_a_constant(k):
    width = 1 if isinstance(k, kernels.CubicSpline) else 3
    with pytest.raises(ValueError, match="kernel_"):
        k(X[0, :width], X[1, :width])


@pytest.mark.parametrize("k", [kernels.Gaussian(), kernels.Linear(), kernels.Matern(nu=1)], ids=repr)
def test_points_of_other_lengths_are_refused(k):
    with pytest.raises(ValueError, match="features"):
        k([1, 2], [1, 2, 3])
    with pytest.raises(ValueError, match="reshape"):
        k.section(0.0)(np.linspace(0, 1, 5))
