"""Whether a function is a kernel on given points: symmetric, and non-negative definite."""

from dataclasses import dataclass, field

import numpy as np
from scipy import linalg
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from mercer.compute.arrays import Collection, Floats, Matrix
from mercer.data.collections import count, dense, take
from mercer.kernels.algebra import Kernel


@dataclass(frozen=True, eq=False)
class Report:
    """What `check` found. It is true if the kernel passed.

    Attributes
    ----------
    passed : whether K is symmetric and non-negative definite on the points, up to rounding.
    min_eigenvalue : the least aᵀKa over unit vectors a that are orthogonal to the kernel's null space.
    witness : such an a with aᵀKa < 0, with an entry for each point of X; None if there is none.
    asymmetric_pair : row numbers (i, j) with K(x_i, x_j) ≠ K(x_j, x_i); None if there are none.
    n_points : how many points were tested.
    """

    passed: bool
    min_eigenvalue: float
    witness: Floats | None = field(repr=False)
    asymmetric_pair: tuple[int, int] | None
    n_points: int

    def __bool__(self) -> bool:
        return self.passed


def check(kernel: Kernel, X: Collection, *, tol: float = 1e-10, max_points: int = 2000) -> Report:
    """Test a kernel on some points. A failure proves that it is no kernel; a pass speaks only for these points.

    Parameters
    ----------
    kernel : Kernel
    X : a collection of points
    tol : float
        What counts as rounding, relative to the matrix's norm. A function that works in float32 needs about 1e-6.
    max_points : int
        Of more points than this, an even sample is tested.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError("check takes a Kernel. For a function of two points, pass kernels.BlackBox(function).")
    kernel = kernel.resolve(X)
    X = kernel.points(X)
    if (n := min(count(X), max_points)) < 1:
        raise ValueError("check needs at least 1 point.")
    rows = np.arange(n) * count(X) // n
    sample = take(X, rows)
    K = kernel(sample, sample)  # as two collections, so that no value is copied from its mirror image
    if not np.isfinite(K).all():
        raise ValueError("The kernel's values overflow float64 on these points. Scale X.")
    slack, skew = tol * linalg.norm(K.ravel()), abs(K - K.T)
    i, j = np.unravel_index(skew.argmax(), skew.shape)
    pair = (int(rows[i]), int(rows[j])) if skew[i, j] > slack else None

    K, Q = (K + K.T) / 2, None
    if kernel.null_space_degree >= 0:
        Q = _complement(kernel.null_space_inputs(sample), kernel.null_space_degree)
        K = Q.T @ K @ Q
    least, witness = 0.0, None
    if len(K):
        values, vectors = linalg.eigh(K, subset_by_index=(0, 0))
        if (least := float(values[0])) < -slack:
            witness = np.zeros(count(X))
            witness[rows] = vectors[:, 0] if Q is None else Q @ vectors[:, 0]
    return Report(pair is None and witness is None, least, witness, pair, n)


def _complement(X: Matrix, degree: int) -> Floats:
    """An orthonormal basis of the c with Tᵀc = 0, where T holds the polynomials of X up to this degree."""
    X = StandardScaler().fit_transform(dense(X))
    return linalg.null_space(PolynomialFeatures(degree).fit_transform(X).T)
