"""Kernels with explicit features: the weights of their functions, and the features themselves."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Collection, Floats, Matrix
from mercer.data.collections import as_matrix, count, dense
from mercer.kernels.algebra import Columns, Scaled, Sum
from mercer.kernels.base import BaseKernel
from mercer.kernels.dot_product import Linear, Polynomial
from mercer.kernels.expansion import Expansion
from mercer.kernels.given import FeatureMap


def linear_function(weights: Matrix, intercepts: Floats, shape: tuple[int, ...]) -> Expansion:
    """x ↦ w·x + b, for a row of weights and an intercept for each output. `shape` is that of its value at a point."""
    outputs = weights.shape[0]
    coef = sparse.eye_array(outputs, format="csc") if shape else np.ones(1)
    return Expansion(Linear(), weights, coef, intercepts.reshape(shape), sums_to_zero=False)


def linear_weights(f: Expansion) -> Matrix | None:
    """A read-only row of weights for each output, sparse if the features are; None if the kernel has no weights."""
    if f.is_linear or (f.kernel.linear_scale is not None and not sparse.issparse(f.centers)):
        features = f.centers
        weights = f.stored_weights.T.copy() if sparse.issparse(features) else np.atleast_2d(f.weights.T).view()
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


def spanning_features(kernel: BaseKernel, X: Collection) -> Floats | None:
    """Functions that span the kernel's on these points, if they are known and there are fewer of them than points."""
    n = count(X)
    if isinstance(kernel, FeatureMap):
        X = as_matrix(kernel.features(X))
    elif isinstance(kernel, Polynomial) and kernel.definite:
        if math.comb(X.shape[1] + kernel.degree - (not kernel.coef0), kernel.degree) > n:
            return None
        X = kernel.feature_map(X)
    elif not kernel.linear_scale:
        return None
    return None if X.shape[1] > n else dense(X)


def _sections(kernel: BaseKernel, centers: Collection, may_map: bool = True) -> Matrix | None:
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
