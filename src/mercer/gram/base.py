"""A kernel bound to its training points. This is all that solvers see of either."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import linalg

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.tiles import RowSource

_PROBE_ROWS = 300  # rows on which definiteness is tested: a few milliseconds
_LENGTH_PROBES = 4  # rows that show whether the diagonal bounds the other values
_PROBE_SLACK = 1e-6  # of the largest value, per row; a matrix that was once float32 is this far from definite


class Gram(ABC):
    """The matrix K_ij = K(x_i, x_j), which need never exist whole. It is safe to share between threads.

    Attributes
    ----------
    cost : the time for one value of a product, in multiply-adds; 0 if values are only read.
    rounding : the relative error of one float64 value, in units of roundoff.
    compensated : whether the sums of `matvec` are, so that their running totals add no error.
    float32_error : the largest error of a float32 value; None if there is no float32 path.
    definite : whether K is known to be non-negative definite.
    needs_null_space : whether that holds only for coefficients that are orthogonal to the null space.
    memory : bytes of the budget that it takes.
    threads : how many its user may keep busy.
    evaluations : kernel values computed so far, for benchmarks.
    """

    size: int
    cost: float = 0.0
    rounding: float = 4.0
    compensated: bool = False
    float32_error: float | None = None
    definite: bool = False
    needs_null_space: bool = False
    memory: int = 0
    threads: int = 1
    evaluations: int = 0

    @abstractmethod
    def diag(self) -> Floats:
        """K_ii for every point."""

    @abstractmethod
    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        """Write K[rows, cols] into the first columns of `out`: C-ordered, float64 unless there is a float32 path."""

    @abstractmethod
    def matvec(self, rows: Indices, cols: Indices, coef: Floats) -> Floats:
        """K[rows, cols] @ coef, in float64."""

    def block(self, rows: Indices, cols: Indices) -> Floats:
        """K[rows, cols], in float64."""
        out = np.empty((len(rows), len(cols)))
        self.fill(rows, cols, out)
        return out

    def rough_matvec(self, rows: Indices, cols: Indices, coef: Floats) -> tuple[Floats, Floats]:
        """`matvec` in float32 if that is possible, and a conservative estimate of each entry's error."""
        return self.matvec(rows, cols, coef), np.zeros(len(rows))

    def matmat(self, rows: Indices, cols: Indices, coef: Floats, float32: bool) -> tuple[Floats, Floats]:
        """A product, and its errors, for each row of `coef`. A computed kernel value serves all of them."""
        values = np.array([self.matvec(rows, cols[part != 0], part[part != 0]) for part in coef])
        return values, np.zeros_like(values)

    def row_source(self, float32: bool = False) -> RowSource | None:
        """What compiled code on this thread needs to get values by itself; None if they come from Python."""
        return None

    def islands(self) -> Array | None:
        """A number for each point, such that K is negligible between different numbers; None if unknown."""
        return None

    @cached_property
    def lengths(self) -> Floats:
        """s with |K_ij| about s_i·s_j at most, which sizes rounding errors."""
        diagonal = self.diag()
        if not np.isfinite(diagonal).all() or abs(diagonal).max() > 1e250:
            raise ValueError(
                "The dual coefficients or intercepts are not finite: the kernel's values overflow float64. "
                "Scale X, for example with StandardScaler, or lower gamma or the degree."
            )
        lengths = np.sqrt(abs(diagonal))
        if self.definite and not self.needs_null_space:
            return lengths
        # The diagonal may say nothing of the other values: a thin-plate spline's is 0.
        everyone, probes = np.arange(self.size), np.arange(0, self.size, 1 + self.size // _LENGTH_PROBES)
        sizes = abs(self.block(probes, everyone))
        if (sizes <= 2 * np.outer(lengths[probes], lengths)).all():
            return lengths
        farthest = abs(self.block(sizes.max(axis=0).argmax(keepdims=True), everyone))
        return np.asarray(np.sqrt(np.vstack([sizes, farthest, abs(diagonal)]).max(axis=0)))

    def looks_definite(self, rows: Indices, centered: bool) -> bool:
        """Test an even sample of `rows`; if `centered`, only on coefficients that sum to zero."""
        if self.definite or not len(rows):
            return True
        sample = rows[:: len(rows) // _PROBE_ROWS + 1].copy()  # a strided array would be compiled for anew
        K = self.block(sample, sample)
        slack = _PROBE_SLACK * np.sqrt(len(K)) * abs(K).max()
        if centered:
            K = K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()
        return bool(linalg.eigvalsh(K, subset_by_index=(0, 0))[0] >= -slack)
