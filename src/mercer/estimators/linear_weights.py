"""The weights of a function whose kernel is linear in X, or in features that a user has written out."""

from typing import Any

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Collection, Matrix
from mercer.data.collections import as_matrix, count
from mercer.kernels import Columns, Expansion, FeatureMap, Kernel, Linear, Scaled, Sum


def linear_weights(f: Expansion) -> Matrix | None:
    """A read-only row of weights for each output, sparse if the features are; None if the kernel has no weights."""
    if f.is_linear:
        features, weights = f.centers, np.atleast_2d(f.weights.T).view()
    elif (features := _sections(f.kernel, f.centers)) is not None:
        coef = f.coef.reshape(count(f.centers), np.size(f.intercept)).T
        weights = (sparse.csr_array(coef) if sparse.issparse(features) else coef) @ features
    else:
        return None
    if sparse.issparse(features):
        weights = type(features)(weights)
    values: Any = weights.data if sparse.issparse(weights) else weights
    values.flags.writeable = False
    return weights


def _sections(kernel: Kernel, centers: Collection, may_map: bool = True) -> Matrix | None:
    """For each centre z, the row s with K(z, x) = s·x; or, if `may_map`, with K(z, x) = s·phi(x)."""
    if type(kernel) is Linear:
        return as_matrix(centers)
    if isinstance(kernel, FeatureMap) and may_map and count(centers):
        return as_matrix(kernel.features(centers))
    if isinstance(kernel, Scaled):
        inner = _sections(kernel.kernel, centers, may_map)
        return None if inner is None else kernel.scale * inner
    if isinstance(kernel, Sum):
        first, second = (_sections(part, centers, may_map=False) for part in kernel.parts)
        return None if first is None or second is None else first + second
    if isinstance(kernel, Columns) and hasattr(centers, "shape"):
        inner = _sections(kernel.kernel, kernel.select(centers), may_map=False)
        return None if inner is None else inner @ sparse.eye_array(centers.shape[1]).tocsr()[kernel.positions(centers)]
    return None
