"""How a kernel is evaluated many times on the same points."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.compute.threads import thread_map
from mercer.compute.tiles import RowSource
from mercer.data.collections import count, take

if TYPE_CHECKING:
    from mercer.kernels.base import Kernel

_BLOCK_VALUES = 1 << 21  # 16 MB of kernel values at a time
_PATCH = 384  # the side of a block of quick values: it stays in cache, and still outweighs its Python calls
_DIAGONAL_BLOCK = 32  # points per call when only the diagonal is wanted: few calls, and little waste
_PYTHON_COST = 1000.0  # multiply-adds; a guess, high enough that such values are always cached


class Evaluator:
    """A kernel made ready for a set of centres.

    Points are encoded once, and blocks then pick them by row number; one side of every block is the
    centres. This class needs only the kernel's `block`; subclasses do better where they know more.
    All are safe to share between threads.

    Attributes
    ----------
    centers : the centres, encoded.
    fused : whether values are so quick to compute that keeping them gains nothing.
    cost : the time for one value, in multiply-adds.
    rounding : the relative error of one float64 value, in units of roundoff.
    float32_error : the largest error of a float32 value; None if there is no float32 path.
    """

    fused: bool = False
    cost: float = _PYTHON_COST
    rounding: float = 4.0
    float32_error: float | None = None

    def __init__(self, kernel: "Kernel", centers: Collection) -> None:
        self.kernel, self.size = kernel, count(centers)
        self.centers = self.encode(centers)

    def encode(self, X: Collection) -> Any:
        """X, which has been through `kernel.points`, in the form that the other methods take."""
        return X

    def diag(self, A: Any) -> Floats:
        """K(a, a) for each point."""
        groups = np.array_split(np.arange(count(A)), 1 + count(A) // _DIAGONAL_BLOCK)
        return np.concatenate([self.block(A, rows, A, rows, 1).diagonal() for rows in groups])

    def block(self, A: Any, rows: Indices, B: Any, cols: Indices, threads: int) -> Floats:
        """K(A[rows], B[cols])."""
        if not len(rows) or not len(cols):
            return np.zeros((len(rows), len(cols)))
        return checked(self.kernel.block(take(A, rows), take(B, cols)), len(rows), len(cols))

    def fill(self, A: Any, rows: Indices, B: Any, cols: Indices, out: Array, threads: int) -> None:
        """Write the block into the first columns of `out`, which is C-ordered."""
        for part in _parts(len(rows), len(cols)):
            out[part, : len(cols)] = self.block(A, rows[part], B, cols, threads)

    def product(self, A: Any, rows: Indices, B: Any, cols: Indices, coef: Matrix, threads: int) -> Floats:
        """(K(A[rows], B[cols]) coef)ᵀ, with a row for each output, without ever holding the whole block."""
        out = np.zeros((1 if coef.ndim == 1 else coef.shape[1], len(rows)))
        if not self.fused:  # a user's function gets few, large calls, on one thread
            for part in _parts(len(rows), len(cols)):
                out[:, part] = (self.block(A, rows[part], B, cols, threads) @ coef).T
            return out
        coef = coef.tocsr() if hasattr(coef, "tocsr") else coef
        runs = [(cols[at : at + _PATCH], coef[at : at + _PATCH]) for at in range(0, len(cols), _PATCH)]

        def add_band(start: int) -> None:
            band = slice(start, start + _PATCH)
            for run, weights in runs:
                out[:, band] += (self.block(A, rows[band], B, run, 1) @ weights).T

        thread_map(add_band, range(0, len(rows), _PATCH), threads)
        return out

    def rough_product(
        self, A: Any, rows: Indices, B: Any, cols: Indices, coef: Matrix, threads: int
    ) -> tuple[Floats, Floats]:
        """`product` in float32 if that is possible, and a conservative estimate of each entry's error."""
        values = self.product(A, rows, B, cols, coef, threads)
        return values, np.zeros_like(values)

    def row_source(self, float32: bool) -> RowSource | None:
        """What compiled code on one thread needs to get values among the centres; None if they come from Python."""
        return None

    def islands(self) -> Array | None:
        """A number for each centre, such that the kernel is negligible between different numbers; None if unknown."""
        return None

    def few(self, X: Collection) -> Floats:
        """K(X, centres) for a few points that are not encoded. It compiles nothing if that can be helped."""
        return self.block(self.encode(X), np.arange(count(X)), self.centers, np.arange(self.size), 1)


def checked(values: Any, height: int, width: int) -> Floats:
    """What a user's kernel returned, as a finite matrix of the right shape."""
    block = np.asarray(values.toarray() if hasattr(values, "toarray") else values, np.float64)
    if block.shape != (height, width):
        raise ValueError(
            f"The kernel returned shape {block.shape} for {height} and {width} points; it must return "
            f"({height}, {width}). For a function of two single points, use kernels.BlackBox(function)."
        )
    if not np.isfinite(block).all():
        raise ValueError(
            "The kernel returned NaN or infinity. Check X for missing values, and the kernel for overflow."
        )
    return block


def _parts(height: int, width: int) -> list[slice]:
    step = max(1, _BLOCK_VALUES // max(1, width))
    return [slice(start, min(start + step, height)) for start in range(0, height, step)]
