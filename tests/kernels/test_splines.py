import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator, make_smoothing_spline
from sklearn.preprocessing import PolynomialFeatures

from mercer.kernels import CubicSpline, Expansion, ThinPlate, check

rng = np.random.default_rng(0)
x = np.sort(rng.uniform(100, 160, 40))
y = np.sin(x / 6) + rng.normal(0, 0.2, 40)


def smooth(kernel, X, y, rho):
    """The minimiser of Σ (y - f)² + rho ‖h‖², by plain linear algebra: h, and f as a function."""
    basis = PolynomialFeatures(kernel.null_space_degree).fit(X).transform
    T, n = basis(X), len(X)
    system = np.block([[kernel(X) + rho * np.eye(n), T], [T.T, np.zeros((T.shape[1],) * 2)]])
    solution = np.linalg.solve(system, np.r_[y, np.zeros(T.shape[1])])
    h = Expansion(kernel, X, solution[:n])
    return h, lambda Z: h(Z) + basis(Z) @ solution[n:]


@pytest.mark.parametrize("kernel", [CubicSpline(), CubicSpline((0, 200)), ThinPlate()], ids=repr)
@pytest.mark.parametrize("size", [50, 20_000], ids=["numpy", "compiled"])
def test_is_scipys_smoothing_spline_and_straight_outside(kernel, size):
    h, f = smooth(kernel, x[:, None], y, 30.0)
    reference, grid = make_smoothing_spline(x, y, lam=30.0), np.linspace(-50, 300, size)
    nearest = np.clip(grid, x[0], x[-1])
    np.testing.assert_allclose(
        f(grid[:, None]), reference(nearest) + (grid - nearest) * reference(nearest, 1), atol=1e-7
    )
    fine = np.linspace(x[0], x[-1], 100_001)
    assert h.norm() ** 2 == pytest.approx(np.trapezoid(reference(fine, 2) ** 2, fine), rel=1e-6)


def test_the_cubic_kernel_is_definite_and_symmetric_past_its_bounds():
    K = CubicSpline((120, 130))(x[:, None])
    np.testing.assert_allclose(K, K.T, rtol=1e-12)
    assert np.linalg.eigvalsh(K)[0] > -1e-12 * K.max()


def test_the_range_is_that_of_the_rows_with_weight():
    assert CubicSpline().resolve([[1.0], [5.0], [9.0]], np.array([1.0, 2.0, 0.0])).bounds == (1, 5)
    assert np.isfinite(CubicSpline()([[3.0], [3.0]])).all()


@pytest.mark.parametrize(
    ("order", "width", "name", "factor"),
    [(2, 2, "thin_plate_spline", 8 * np.pi), (2, 3, "linear", 8 * np.pi), (2, 5, "thin_plate_spline", 8 * np.pi),
     (3, 1, "quintic", 240), (3, 3, "cubic", 96 * np.pi)],
)  # fmt: skip
def test_thin_plate_is_scipys_interpolator(order, width, name, factor):
    X, Z = np.random.default_rng(0).normal(size=(2, 40, width))
    reference = RBFInterpolator(X, y, kernel=name, degree=order - 1, smoothing=factor * 0.01)
    np.testing.assert_allclose(smooth(ThinPlate(order), X, y, 0.01)[1](Z), reference(Z), atol=1e-8)


@pytest.mark.parametrize(("order", "dimension"), [(m, d) for m in (1, 2, 3, 4) for d in range(1, 2 * m)])
def test_every_thin_plate_has_the_definite_sign(order, dimension):
    assert check(ThinPlate(order, dimension), np.random.default_rng(0).normal(size=(40, 3))).min_eigenvalue > 0


@pytest.mark.parametrize(
    ("kernel", "message"),
    [(CubicSpline(), "one column"), (CubicSpline((1, 1)), "low < high"), (ThinPlate(2, 4), "Raise the order to 3")],
)
def test_misuse(kernel, message):
    with pytest.raises(ValueError, match=message):
        kernel(np.eye(2))
