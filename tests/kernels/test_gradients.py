"""Every derivative of a kernel, against central differences of its own values."""

import numpy as np
import pytest
from samples import label
from scipy import sparse
from sklearn.base import clone

from mercer.kernels import (
    ChiSquared,
    Gaussian,
    Laplacian,
    Linear,
    Matern,
    Metric,
    Polynomial,
    PoweredExponential,
    RadialKernel,
    Spectrum,
    Warped,
    Weighted,
)

RANDOM = np.random.default_rng(0)
ROWS = 75  # more than one vector's worth, and not a whole number of them
X = RANDOM.normal(size=(ROWS, 4)) * [1, 2, 0.5, 1] + [0, 3, 0, 0]
SPARSE = sparse.csr_array(np.c_[X * (RANDOM.random(X.shape) < 0.5), np.zeros(ROWS)][:, [0, 1, 4, 3]])
G = RANDOM.normal(size=(ROWS, ROWS))
G += G.T
STEP = 1e-6


class Cauchy(RadialKernel):
    def profile(self, r):
        return 1 / (1 + r**2)


KERNELS = [
    Gaussian(0.3),
    Gaussian(sigma=2.0),
    Laplacian(0.4),
    PoweredExponential(0.5, 1.3),
    PoweredExponential(0.5, 0.6, norm=1),
    *(Matern([1.0, 2, 3, 0.7], nu) for nu in (0.5, 1.5, 2.5, np.inf, 0.8)),
    Matern(1.7),
    Weighted(Laplacian(0.3), [1, 0.5, 2, 0.1]),
    Weighted(Gaussian(0.3), [0.7, 0.2], groups=[1, 0, 0, 1]),
    Weighted(Linear(), 0.5),
    Weighted(Polynomial(3, 0.1), 0.5),
    Weighted(Cauchy()),
    Metric(PoweredExponential(0.3), RANDOM.normal(size=(4, 4))),
    Metric(Laplacian(0.3), rank=1, columns=[3, 1]),
    Warped(Laplacian(0.3), 5, bends=RANDOM.normal(size=(2, 5)), columns=[1, 0]),
    Warped(Weighted(Metric(Matern(2.0, 0.5))), 4),
    Metric(
        Weighted(0.5 * Gaussian(0.2).on([0, 2]) + Laplacian(0.2) * Linear().on([1, 2]) + 2), RANDOM.normal(size=(4, 4))
    ),
    Weighted((Gaussian(0.2) + 0.1 * Linear()).normalized() ** 2),
    0.3 * Gaussian(0.2) + 2 * ChiSquared().on([1]).normalized() * 1.5,
]


def points(kernel, layout):
    return abs(layout) if "Chi" in repr(kernel) else layout


def value(kernel, X):
    return np.vdot(G, kernel(X))


@pytest.mark.parametrize("layout", [X, SPARSE], ids=["dense", "sparse"])
@pytest.mark.parametrize("kernel", KERNELS, ids=label)
def test_parameters_agree_with_finite_differences(kernel, layout):
    X = points(kernel, layout)
    kernel = kernel.resolve(X)
    values, backward = kernel.differentiate(X)
    np.testing.assert_allclose(values, kernel(X), rtol=1e-9, atol=1e-12)
    gradients = backward(G).parameters
    assert gradients.keys() == kernel.learnable.keys()
    for name, gradient in gradients.items():
        first = np.asarray(kernel.get_params()[name], float)
        direction = np.random.default_rng(1).normal(size=first.shape)
        above, below = (
            value(clone(kernel).set_params(**{name: (first + s * direction)[()]}), X) for s in (STEP, -STEP)
        )
        assert np.vdot(gradient, direction) == pytest.approx((above - below) / (2 * STEP), rel=1e-4, abs=1e-5), name


@pytest.mark.parametrize("kernel", [*KERNELS[:-1]], ids=label)
def test_points_agree_with_finite_differences(kernel):
    kernel = kernel.resolve(1.1 * X - 0.01)  # no point lies on a knot
    direction = np.random.default_rng(1).normal(size=X.shape)
    above, below = (value(kernel, X + s * direction) for s in (STEP / 10, -STEP / 10))
    found = kernel.differentiate(X, by_points=True).backward(G).points
    assert np.vdot(found, direction) == pytest.approx((above - below) / (STEP / 5), rel=1e-4)


@pytest.mark.parametrize("kernel", KERNELS, ids=label)
def test_float32_is_close_to_float64(kernel):
    rows = points(kernel, X)
    kernel = kernel.resolve(rows)
    single, double = kernel.differentiate(rows, np.float32), kernel.differentiate(rows)
    assert single.values.dtype == np.float32
    rough = single.backward(G.astype(np.float32)).parameters
    for name, exact in double.backward(G).parameters.items():
        np.testing.assert_allclose(rough[name], exact, atol=1e-3 * (1 + np.abs(exact).max()), err_msg=name)


def test_a_far_column_keeps_its_digits_in_float32():
    kernel = Weighted(Laplacian(0.3)).resolve(X)
    near, far = (kernel.differentiate(rows, np.float32).backward(G.astype(np.float32)) for rows in (X, X + 1e7))
    np.testing.assert_allclose(far.parameters["weights"], near.parameters["weights"], rtol=1e-3)


def test_a_kernel_on_objects_has_the_gradient_of_its_scale():
    words, kernel = ["abab", "abba", "baab"], 2.0 * Spectrum(2)
    found = kernel.resolve(words).differentiate(words).backward(np.eye(3)).parameters
    assert found == {"scale": pytest.approx(np.trace(Spectrum(2)(words)))}


def test_a_kernel_without_derivatives_cannot_be_mapped():
    with pytest.raises(ValueError, match="no derivatives in its points"):
        Weighted(ChiSquared()).resolve(abs(X)).differentiate(abs(X))
