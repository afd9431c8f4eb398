import numpy as np
import pytest

from mercer.kernels import BlackBox, Gaussian, Polynomial, Sigmoid, ThinPlate, check

X = np.random.default_rng(0).normal(size=(50, 2))


@pytest.mark.parametrize("kernel", [Sigmoid(), Polynomial(2, coef0=-1), 1e-30 * Sigmoid()], ids=repr)
def test_the_witness_proves_the_failure(kernel):
    report, K = check(kernel, X), kernel(X)
    assert not report and not report.passed
    assert report.min_eigenvalue < 0
    np.testing.assert_allclose([report.witness @ K @ report.witness, np.linalg.eigvalsh(K)[0]], report.min_eigenvalue)


@pytest.mark.parametrize("kernel", [Gaussian(1e-6), 1e30 * Polynomial(5), 0 * Gaussian()], ids=repr)
def test_rounding_is_not_a_failure(kernel):
    report = check(kernel, X)
    assert report and report.witness is None and report.asymmetric_pair is None


def test_asymmetry_is_found_although_fits_assume_symmetry():
    report = check(BlackBox(lambda a, b: (a == b) + 0.1 * (a == "c" and b == "a")), ["a", "b", "c"])
    assert not report.passed
    assert set(report.asymmetric_pair) == {0, 2}


def test_a_null_space_is_allowed_for():
    assert np.linalg.eigvalsh(ThinPlate()(X))[0] < 0
    assert check(ThinPlate(), X + 1e6).passed
    assert check(ThinPlate(), X[:3]).passed
    witness = check(ThinPlate() + 10 * Sigmoid(), X).witness
    np.testing.assert_allclose(witness @ np.c_[np.ones(50), X], 0, atol=1e-12)


def test_a_sample_gives_a_witness_for_all_of_the_points():
    report = check(Sigmoid(), X, max_points=20)
    assert report.n_points == np.count_nonzero(report.witness) == 20
    assert report.witness @ Sigmoid()(X) @ report.witness == pytest.approx(report.min_eigenvalue)


def test_a_plain_function_is_pointed_to_black_box():
    with pytest.raises(TypeError, match="BlackBox"):
        check(np.dot, X)
