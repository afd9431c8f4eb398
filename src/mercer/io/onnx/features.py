"""Steps that make features from numbers and that skl2onnx converts inexactly, or with nothing to try them on.

skl2onnx keeps edges, thresholds and exponents in float32, and puts a value that equals a threshold above it.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.decomposition import TruncatedSVD
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.random_projection import GaussianRandomProjection

from mercer.compute.arrays import Floats
from mercer.io.onnx.graph import Graph, GraphColumns, Tensor, one_hot, refuse
from mercer.sklearn_private import power_scaler

_LEAST_SPREAD = 1e-9  # of a mean; below this, its rounding shows in the sixth digit of a standardised value


def _binned(graph: Graph, X: GraphColumns, discretizer: Any) -> GraphColumns:
    """A value's bin is the number of inner edges at or below it."""
    parts = []
    for k, edges in enumerate(discretizer.bin_edges_):
        cells = X.take([k]).numbers()
        if discretizer.dtype is not None:
            cells = graph.cast(graph.cast(cells, discretizer.dtype))
        passed = graph("GreaterOrEqual", cells, np.append(edges[1:-1], np.inf))  # there may be no inner edge
        bins = graph.row_sums(graph.cast(passed))
        if discretizer.encode == "ordinal":
            parts.append(GraphColumns.of(graph, bins, 1))
        else:
            parts.append(one_hot(graph, graph.cast(bins, np.int64), discretizer.n_bins_[k]))
    return GraphColumns.joined(graph, parts)


def _binarized(graph: Graph, X: GraphColumns, binarizer: Any) -> GraphColumns:
    return GraphColumns.of(
        graph, graph.cast(graph("Greater", X.numbers(), graph.rounded(binarizer.threshold))), X.width
    )


def _polynomials(graph: Graph, X: GraphColumns, step: Any) -> GraphColumns:
    """Each monomial is a product of columns, made up to the highest degree by a column of ones."""
    powers = step.powers_
    degrees = powers.sum(axis=1)
    powers = np.c_[powers, max(degrees.max(), 1) - degrees]
    factors = np.array([np.repeat(np.arange(X.width + 1), row) for row in powers])
    padded = graph("Pad", X.numbers(), [0, 0, 0, 1], 1.0)
    product = reduce(partial(graph, "Mul"), (graph("Gather", padded, columns, axis=1) for columns in factors.T))
    return GraphColumns.of(graph, product, len(powers))


def _projected(graph: Graph, X: GraphColumns, step: Any) -> GraphColumns:
    return GraphColumns.of(graph, graph("MatMul", X.numbers(), step.components_.T), len(step.components_))


def _power_transformed(graph: Graph, X: GraphColumns, step: Any) -> GraphColumns:
    x, exponents = X.numbers(), step.lambdas_
    if step.method == "box-cox":
        values = _box_cox(graph, x, exponents)
    else:  # Yeo and Johnson's is a sum of two such curves, each of which is 0 on the other side of 0
        above = _box_cox(graph, graph("Add", graph("Max", x, 0.0), 1.0), exponents)
        below = _box_cox(graph, graph("Sub", 1.0, graph("Min", x, 0.0)), 2 - exponents)
        values = graph("Sub", above, below)
    if step.standardize:
        scaler = power_scaler(step)
        if (scaler.scale_ < _LEAST_SPREAD * abs(scaler.mean_)).any():
            refuse("a PowerTransformer that magnifies its own rounding error", "Centre the columns before it")
        values = graph("Div", graph("Sub", values, scaler.mean_), scaler.scale_)
    return GraphColumns.of(graph, values, X.width)


def _box_cox(graph: Graph, x: Tensor, exponents: Floats) -> Tensor:
    """(x^λ - 1)/λ, or log x where λ is 0. ONNX lacks expm1, so e^t - 1 is tanh(t/2)·(e^t + 1)."""
    logs, is_zero = graph("Log", x), exponents == 0
    t = graph("Mul", logs, exponents)
    growth = graph("Mul", graph("Tanh", graph("Mul", t, 0.5)), graph("Add", graph("Exp", t), 1.0))
    return graph("Where", is_zero, logs, graph("Div", growth, np.where(is_zero, 1.0, exponents)))


FEATURE_STEPS: dict[type, Callable[[Graph, GraphColumns, Any], GraphColumns]] = {
    preprocessing.KBinsDiscretizer: _binned,
    preprocessing.Binarizer: _binarized,
    preprocessing.PolynomialFeatures: _polynomials,
    preprocessing.PowerTransformer: _power_transformed,
    TruncatedSVD: _projected,
    GaussianRandomProjection: _projected,
    NeighborhoodComponentsAnalysis: _projected,
}
