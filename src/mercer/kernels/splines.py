"""The kernels of smoothing splines: ‖h‖² is the integral of a squared derivative, and polynomials go unpenalised."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from mercer.compute.arrays import Collection, Floats, Matrix
from mercer.compute.formula import DIRECT, POLYHARMONIC, Formula
from mercer.data.collections import as_matrix
from mercer.gram import Gram
from mercer.gram.spline import CubicGram, only_column
from mercer.kernels.algebra import Kernel
from mercer.kernels.fused import FusedKernel
from mercer.parameters import COUNT, FINITE, NONE, POSITIVE, Rule
from mercer.registry import KERNELS


def _is_interval(bounds: Any) -> bool:
    return np.shape(bounds) == (2,) and all(map(FINITE.accepts, bounds)) and bounds[0] < bounds[1]


@KERNELS.register()
class CubicSpline(Kernel):
    """The kernel of ‖h‖² = ∫ h″(x)² dx for one column, in its own units.

    With an interval, of length l, mapped onto [0, 1], K(s, t) = l³ [k₂(s) k₂(t) - k₄(|s - t|)], where k_r is the
    r-th Bernoulli polynomial over r!. Outside the interval every function goes on as a straight line. It needs the
    null space {1, x}, which `KernelRegressor` and `KernelClassifier` add.

    Parameters
    ----------
    bounds : (float, float), default=None
        The interval. By default a fit takes the range of its points, and any wider one gives the same spline. Give it
        to call the kernel by hand.

    Examples
    --------
    >>> from mercer import KernelRegressor, kernels
    >>> spline = KernelRegressor(kernel=kernels.CubicSpline(), lam=0).fit([[0], [1], [2]], [0, 1, 0])
    >>> spline.predict([[0.5]]).round(4)
    array([0.6875])
    """

    parameter_rules = {"bounds": Rule(_is_interval, "a pair (low, high) with low < high") | NONE}

    def __init__(self, bounds: Any = None) -> None:
        self.bounds = bounds

    @property
    def definite(self) -> bool:
        return True

    @property
    def null_space_degree(self) -> int:
        return 1

    def resolve(self, X: Collection, weights: Floats | None = None, names: Sequence[str] | None = None) -> Self:
        kernel = super().resolve(X, weights, names)
        if self.bounds is None and len(x := only_column(self.points(X))):
            x = x if weights is None else x[weights > 0]
            low, high = float(x.min()), float(x.max())
            kernel.bounds = (low, high if high > low else low + max(1.0, abs(low)))
        return kernel

    def check_domain(self, X: Matrix) -> None:
        if X.shape[1] != 1:
            raise ValueError(
                f"CubicSpline takes one column, and X has {X.shape[1]}. For an additive model use "
                "CubicSpline().on([0]) + CubicSpline().on([1]); for a surface, ThinPlate()."
            )

    def block(self, X: Matrix, Z: Matrix) -> Floats:
        return self(X, Z)

    def evaluator(self, centers: Matrix) -> Gram:
        return CubicGram(float(self.bounds[0]), float(self.bounds[1]), centers)


@KERNELS.register()
class PeriodicSpline(Kernel):
    """The kernel of ‖h‖² = ∫ h″(x)² dx over one period, for one column.

    With a period p, K(x, z) = -p³ k₄(t), where t is the fractional part of (x - z)/p, and k₄ is `CubicSpline`'s.
    It needs a constant in the null space.

    Parameters
    ----------
    period : float, default=1.0
        The length of the cycle, in the units of x, such as 24 for an hour of the day.

    Examples
    --------
    >>> from mercer import kernels
    >>> k = kernels.PeriodicSpline(period=24)
    >>> k(1, 3) == k(1, 27)
    True
    """

    parameter_rules = {"period": POSITIVE}
    definite = True
    null_space_degree = 0

    def __init__(self, period: float = 1.0) -> None:
        self.period = period

    def check_domain(self, X: Matrix) -> None:
        if X.shape[1] != 1:
            raise ValueError(f"PeriodicSpline takes one column, and X has {X.shape[1]}. Use PeriodicSpline().on([0]).")

    def block(self, X: Matrix, Z: Matrix) -> Floats:
        s, t = (only_column(points) % self.period / self.period for points in (X, Z))
        return np.asarray(float(self.period) ** 3 * unit_periodic(s[:, None], t))


def unit_periodic(s: Any, t: Any) -> Any:
    """The periodic spline's kernel between two phases in [0, 1]."""
    apart = abs(s - t)
    return (1 / 30 - (apart * (apart - 1)) ** 2) / 24


@KERNELS.register()
class ThinPlate(FusedKernel):
    """The kernel of ‖h‖² = ∫ Σ (derivatives of order m)² over all of ℝᵈ.

    K is a constant times r^(2m-d), times log r if d is even, where r = ‖x - z‖. At order 2 that is r³/12,
    r² log r / 8π and -r/8π in one, two and three dimensions. It gives a surface with no width to choose, and needs
    the polynomials of degree below m in the null space.

    Parameters
    ----------
    order : int, default=2
        The m above. Raise it for a smoother surface.
    dimension : int, default=None
        The d above; each gives a valid kernel on any number of columns. By default it is the number of columns. From
        2m columns on that penalty has no kernel, and the default is 2 (or 1, at order 1).

    Examples
    --------
    >>> from mercer import kernels
    >>> round(kernels.ThinPlate()(0, 6), 6)
    18.0
    """

    parameter_rules = {"order": COUNT, "dimension": COUNT | NONE}

    def __init__(self, order: int = 2, dimension: int | None = None) -> None:
        self.order, self.dimension = order, dimension

    @property
    def null_space_degree(self) -> int:
        return self.order - 1

    def resolve(self, X: Collection, weights: Floats | None = None, names: Sequence[str] | None = None) -> Self:
        kernel = super().resolve(X, weights, names)
        if self.dimension is None:
            width = as_matrix(X).shape[1]
            kernel.dimension = width if width < 2 * self.order else min(2, self.order)
        elif self.dimension >= 2 * self.order:
            raise ValueError(
                f"ThinPlate of order {self.order} has no kernel in dimension {self.dimension}. "
                f"Raise the order to {self.dimension // 2 + 1}, or leave dimension unset."
            )
        return kernel

    def formula(self) -> Formula:
        m, d = int(self.order), int(self.dimension or 2)
        scale = 1 / (4**m * math.pi ** (d / 2) * math.factorial(m - 1))
        scale *= math.gamma(d / 2 - m) if d % 2 else 2 * (-1) ** (d // 2 + m + 1) / math.factorial(m - d // 2)
        return Formula(DIRECT, POLYHARMONIC, scale, degree=2 * m - d)
