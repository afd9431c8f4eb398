"""What `partial_fit` keeps, and how it finds the rows of a model that kept none."""

from dataclasses import dataclass

import numpy as np

from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.data.collections import count, take
from mercer.kernels import Expansion
from mercer.kernels.given import Precomputed

_PROBES = 16  # centres that are looked for among a user's rows


@dataclass(frozen=True, eq=False)
class KeptRows:
    """All the rows that a model stands for, oldest first.

    Attributes
    ----------
    X : the points.
    targets : numbers; or for a classifier, each row's position in `classes_`, or whether it has each label.
    weights : the sample weights.
    """

    X: Collection
    targets: Array
    weights: Floats


def holds_centers(X: Collection, f: Expansion, rows: Indices) -> bool:
    """Whether the centres of f are these rows of X, as far as its kernel can tell from some of them."""
    used = np.flatnonzero(abs(f.stored_coef).reshape(len(rows), -1).sum(axis=1)) if len(rows) else rows
    if rows.max(initial=-1) >= count(X):
        return False
    if not len(used) or isinstance(f.kernel, Precomputed):
        return True
    probes = used[:: 1 + len(used) // _PROBES]
    centers = take(f.centers, probes)
    theirs, ours = f.kernel(take(X, rows[probes].astype(np.intp)), centers), f.kernel(centers, centers)
    return bool(abs(theirs - ours).max() <= 1e-6 * abs(ours).max())
