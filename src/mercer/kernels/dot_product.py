"""Kernels that depend on the points through x·z."""

import math

import numpy as np

from mercer.compute.arrays import Floats, Matrix
from mercer.compute.budget import memory_bytes
from mercer.compute.formula import COSINE, DOT, POWER, TANH, TANIMOTO, Formula
from mercer.data.collections import dense
from mercer.docstrings import documented
from mercer.gram import Gram
from mercer.gram.fused import LinearGram
from mercer.kernels.fused import FusedKernel
from mercer.kernels.glossary import SHARED
from mercer.parameters import FINITE, GAMMA, WHOLE
from mercer.registry import KERNELS

_BYTES_PER_FEATURE = 24  # the result, its pieces before they are joined, and the degree below


@KERNELS.register("linear")
class Linear(FusedKernel):
    """K(x, z) = x·z.

    Its functions are the planes w·x. Use it for many features, as in text. A fit takes time linear in the rows.

    Examples
    --------
    >>> from mercer import kernels
    >>> kernels.Linear()([1, 2], [3, 4])
    11.0
    """

    @property
    def linear_scale(self) -> float | None:
        return 1.0 if self.formula() == Formula(DOT) else None  # a subclass may have another formula

    def formula(self) -> Formula:
        return Formula(DOT)

    def evaluator(self, centers: Matrix) -> Gram:
        return LinearGram(centers) if self.linear_scale else super().evaluator(centers)


@documented(SHARED)
@KERNELS.register("poly", "polynomial")
class Polynomial(FusedKernel):
    """K(x, z) = (gamma x·z + coef0)^degree.

    Its functions are the polynomials of that degree.

    Parameters
    ----------
    degree : int, default=3
        The most columns in one interaction. Above 3 or 4, the values grow too fast unless X is small.
    gamma : float or {"scale", "auto"}, default=1.0
        The weight of the higher powers. Use "scale", 1/(features × the variance of X), to keep them in bounds on many
        columns. "auto" is 1/features.
    coef0 : float, default=1.0
        The weight of the lower powers. With 0 there are none, and the kernel is homogeneous. Below 0 it is indefinite.

    Examples
    --------
    >>> from mercer import kernels
    >>> kernels.Polynomial(degree=2, coef0=0)([1, 2], [3, 4])
    121.0
    """

    parameter_rules = {"degree": WHOLE, "gamma": GAMMA, "coef0": FINITE}

    def __init__(self, degree: int = 3, gamma: float | str = 1.0, coef0: float = 1.0) -> None:
        self.degree, self.gamma, self.coef0 = degree, gamma, coef0

    @property
    def definite(self) -> bool:
        return self.coef0 >= 0

    @property
    def polynomial_degree(self) -> int | None:
        return int(self.degree) if self.definite else None

    def formula(self) -> Formula:
        return Formula(DOT, POWER, float(self.gamma), float(self.coef0), int(self.degree))

    def feature_map(self, X: Matrix) -> Floats:
        """Return Φ(X), whose rows' dot products are this kernel.

        It has every monomial, times the root of its multinomial weight. At degree 2 with gamma = 1 and coef0 = 0,
        (x₁, x₂) becomes (x₁², √2·x₁x₂, x₂²).

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n, monomials)
            The features.

        Raises
        ------
        ValueError
            If `coef0` is below 0, or the features would not fit in memory.

        Examples
        --------
        >>> from mercer import kernels
        >>> kernels.Polynomial(degree=2, coef0=0).feature_map([[1, 2]]).round(3)
        array([[1.   , 2.828, 4.   ]])
        """
        kernel, X = self.resolve(X), self.points(X)
        if self.coef0 < 0:
            raise ValueError(f"With coef0={self.coef0} this kernel is indefinite, so it has no real feature map.")
        n, variables = X.shape[0], X.shape[1] + int(self.coef0 > 0)
        dimension = math.comb(variables + self.degree - 1, self.degree)
        if _BYTES_PER_FEATURE * (n + 1) * dimension > memory_bytes():
            size = f"{dimension:,}" if dimension < 1e15 else f"about 1e{math.log10(dimension):.0f}"
            raise ValueError(
                f"The feature map has {size} dimensions, and {n:,} such rows would not fit in memory. "
                "Use the kernel itself, which gives the same dot products without them, or lower the degree."
            )
        X = math.sqrt(float(kernel.gamma)) * dense(X)
        return _monomials(np.c_[np.full(n, math.sqrt(self.coef0)), X] if self.coef0 else X, self.degree)


@KERNELS.register("sigmoid")
class Sigmoid(FusedKernel):
    """K(x, z) = tanh(gamma x·z + coef0).

    It is indefinite on most data, so a fit may find only a local optimum. Prefer `Gaussian` for new work.

    Parameters
    ----------
    gamma : float or {"scale", "auto"}, default=1.0
        The slope. Keep it small, or every value is ±1. "scale" is 1/(features × the variance of X), and "auto" is
        1/features.
    coef0 : float, default=0.0
        The shift. Below 0 and with a small gamma, the kernel behaves most like a definite one.

    Examples
    --------
    >>> from mercer import kernels
    >>> round(kernels.Sigmoid(gamma=0.1)([1, 2], [3, 4]), 3)
    0.8
    """

    parameter_rules = {"gamma": GAMMA, "coef0": FINITE}

    def __init__(self, gamma: float | str = 1.0, coef0: float = 0.0) -> None:
        self.gamma, self.coef0 = gamma, coef0

    @property
    def definite(self) -> bool:
        return False

    def formula(self) -> Formula:
        return Formula(DOT, TANH, float(self.gamma), float(self.coef0))


@KERNELS.register("cosine")
class Cosine(FusedKernel):
    """K(x, z) = x·z / (‖x‖ ‖z‖).

    It compares directions, and ignores lengths. It is 0 where either point is all zeros.

    Examples
    --------
    >>> from mercer import kernels
    >>> round(kernels.Cosine()([3, 4], [10, 0]), 6)
    0.6
    """

    def formula(self) -> Formula:
        return Formula(COSINE)


@KERNELS.register("tanimoto")
class Tanimoto(FusedKernel):
    """K(x, z) = x·z / (‖x‖² + ‖z‖² - x·z).

    On fingerprints of bits it is the Jaccard index. Two empty ones give 0.

    Examples
    --------
    >>> from mercer import kernels
    >>> round(kernels.Tanimoto()([1, 1, 1, 0], [0, 1, 1, 1]), 6)
    0.5
    """

    def formula(self) -> Formula:
        return Formula(TANIMOTO)


def _monomials(X: Floats, degree: int) -> Floats:
    """Features with Φ(x)·Φ(z) = (x·z)^degree. Each degree is x_j times the last one's terms in x_j and later."""
    n, width = X.shape
    terms, first, power = np.ones((n, 1)), np.array([width]), np.zeros(1)  # each term's first variable, and its power
    for k in range(1, degree + 1):
        starts = np.searchsorted(first, np.arange(width))
        powers = [np.where(first[start:] == j, power[start:] + 1, 1.0) for j, start in enumerate(starts)]
        terms = np.hstack([X[:, [j]] * terms[:, start:] * np.sqrt(k / powers[j]) for j, start in enumerate(starts)])
        first, power = np.repeat(np.arange(width), len(first) - starts), np.concatenate(powers)
    return terms
