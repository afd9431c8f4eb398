"""The rows to blame when a hard margin does not exist."""

import numpy as np
from scipy import linalg

from mercer.compute.arrays import Array, Floats, Indices
from mercer.gram import Gram

_SHARE = 1e-6  # of the largest coefficient; those that are not diverging are far smaller
_MOST_TO_THIN = 300  # rows, which take a few milliseconds
_FLAT = 1e-13  # eigenvalues under this, of K with a unit diagonal, are rounding error


class NotSeparableError(ValueError):
    """No function that float64 can resolve meets a hard margin (`C=np.inf`).

    Attributes
    ----------
    rows : array of int
        The training rows that conflict. For a classifier, the convex hulls of their two classes meet
        in feature space, or are closer than float64 resolves.
    """

    def __init__(self, rows: Indices) -> None:
        self.rows = np.asarray(rows)
        shown = ", ".join(map(str, self.rows[:10])) + (", ..." if len(self.rows) > 10 else "")
        super().__init__(
            f"The hard margin (C=inf) was not found: under this kernel rows {shown} conflict, exactly or to within "
            "float64's precision. Use a finite C or a more flexible kernel, such as one with a larger gamma, or "
            "correct those rows (they are in this error's `rows`)."
        )

    def __reduce__(self) -> tuple[type, tuple[Indices]]:
        return type(self), (self.rows,)


def conflicting_rows(gram: Gram, rows: Indices, terms: Array, groups: int, c: Floats) -> Indices:
    """From coefficients that are diverging."""
    with np.errstate(over="ignore", invalid="ignore"):  # a long point pulls hard with a small coefficient
        sizes = np.nan_to_num(abs(np.array([c, c * gram.lengths[rows]])), nan=np.inf)
    named = ((sizes >= _SHARE * sizes.max(axis=1, keepdims=True)) & (sizes > 0)).any(axis=0).nonzero()[0]
    if len(named) <= _MOST_TO_THIN and gram.definite and np.isfinite(c).all():
        named = named[_essential(gram, rows[named], terms[named], groups, np.sign(c[named]))]
    return np.unique(rows[named])


def _essential(gram: Gram, rows: Indices, terms: Array, groups: int, signs: Floats) -> Indices:
    """Few of these that conflict by themselves: at most two more than feature space has dimensions.

    A conflict is a direction, with these signs, that gains in the linear terms but changes neither h nor the
    totals. Non-negative least squares finds one whose columns are independent.
    """
    from scipy.optimize import nnls

    lengths = np.where(gram.lengths[rows] > 0, gram.lengths[rows], 1.0)
    values, vectors = linalg.eigh(gram.block(rows, rows) / lengths / lengths[:, None])
    features = (vectors * np.sqrt(np.where(values > _FLAT * len(rows), values, 0.0))).T
    linear = (
        np.vstack([terms["group"] == np.arange(groups)[:, None], terms["target"] - signs * terms["tube"]]) / lengths
    )
    system = np.vstack([features, linear / np.maximum(abs(linear).max(axis=1, keepdims=True), 1e-300)]) * signs
    try:
        weights = nnls(system, np.arange(len(system)) == len(system) - 1)[0]
    except RuntimeError:  # it ran out of iterations
        return np.arange(len(rows))
    return weights.nonzero()[0] if weights.any() else np.arange(len(rows))
