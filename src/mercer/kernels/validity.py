"""Whether a function is a kernel on given points: symmetric, and non-negative definite."""

from dataclasses import dataclass, field

import numpy as np
from scipy import linalg
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from mercer.compute.arrays import Collection, Floats, Matrix
from mercer.data.collections import count, dense, take
from mercer.docstrings import documented
from mercer.kernels.algebra import Kernel
from mercer.kernels.glossary import SHARED


@dataclass(frozen=True, eq=False)
class Report:
    """What `check` found. It is true if the kernel passed.

    Attributes
    ----------
    passed : bool
        Whether K is symmetric and non-negative definite on the points, up to rounding.
    min_eigenvalue : float
        The least aᵀKa over unit vectors a that are orthogonal to the kernel's null space.
    witness : ndarray of shape (n,), or None
        Such an a with aᵀKa < 0, which has an entry for each point of X; None if there is none.
    asymmetric_pair : (int, int) or None
        Row numbers (i, j) with K(x_i, x_j) ≠ K(x_j, x_i); None if there are none.
    n_points : int
        How many points were tested.

    Examples
    --------
    >>> from mercer import kernels
    >>> report = kernels.check(kernels.BlackBox(lambda x, z: x - z), [1, 2])
    >>> report.passed, report.asymmetric_pair
    (False, (0, 1))
    """

    passed: bool
    min_eigenvalue: float
    witness: Floats | None = field(repr=False)
    asymmetric_pair: tuple[int, int] | None
    n_points: int

    def __bool__(self) -> bool:
        return self.passed


@documented(SHARED)
def check(kernel: Kernel, X: Collection, *, tol: float = 1e-10, max_points: int = 2000) -> Report:
    """Test whether a function is symmetric and non-negative definite on some points.

    A failure proves that it is no kernel. A pass speaks only for these points.

    Parameters
    ----------
    kernel : Kernel
        The candidate. Wrap a function of two points in `BlackBox`.
    X
    tol : float, default=1e-10
        What counts as rounding, relative to the matrix's norm. A function that works in float32 needs about 1e-6.
    max_points : int, default=2000
        Of more points than this, an even sample is tested. The time grows as its cube.

    Returns
    -------
    Report
        The verdict, with a proof of any failure.

    Raises
    ------
    ValueError
        If X is empty, or the values overflow.

    Examples
    --------
    >>> from mercer import kernels
    >>> X = [[1], [2], [3]]
    >>> bool(kernels.check(kernels.Gaussian(), X)), bool(kernels.check(kernels.Sigmoid(), X))
    (True, False)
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
