"""An expansion, f(x) = Σ c_i K(x_i, x) + Σ d_k φ_k(x), as matrix products."""

from functools import partial, reduce
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from mercer import kernels
from mercer.compute.arrays import Floats, Matrix
from mercer.compute.formula import POWER
from mercer.io.onnx.graph import Graph, Tensor, refuse
from mercer.kernels.null_spaces import Polynomials

_KERNELS = (kernels.Polynomial, kernels.Gaussian, kernels.Sigmoid)
_BLOCK_CENTERS = 512  # a runtime holds one block of kernel values at a time: 4 kB for each row of its batch
# A column's share of gamma ‖z‖² above which ‖x‖² - 2 x·z + ‖z‖² would put an error of over 1e-11 in the exponent.
_FAR = 1e5


def function_values(graph: Graph, X: Tensor, width: int, f: kernels.Expansion) -> Tensor:
    """A column for each output. The centres are 0 in any columns of X that they lack."""
    if f.kernel.linear_scale is None and type(f.kernel) not in _KERNELS:
        refuse(f"the kernel {f.kernel!r}", "Use a linear, polynomial, Gaussian or sigmoid one")
    outputs = np.size(f.intercept)
    if f.kernel.linear_scale is not None or not f.centers.shape[0]:
        graph.require_room(8 * width * outputs)
        weights = f.weights.reshape(-1, outputs).T if f.centers.shape[0] else np.zeros((outputs, 0))
        h = graph("MatMul", X, _dense(weights, width).T)
    else:
        graph.require_room(8 * f.centers.shape[0] * (width + outputs))
        h = _kernel_sums(graph, X, _dense(f.centers, width), f.coef.reshape(-1, outputs), f.kernel)
    if f.null_space is not None:
        h = graph(
            "Add", h, graph("MatMul", _monomials(graph, X, width, f.null_space), f.null_coef.reshape(-1, outputs))
        )
    return graph("Add", h, np.ravel(f.intercept))


def _monomials(graph: Graph, X: Tensor, width: int, space: Any) -> Tensor:
    if not isinstance(space, Polynomials):
        refuse("a null space that is a function", "Give null_space a degree")
    X, terms = graph("Div", graph("Sub", X, space.middle), space.reach), []
    for power in range(1, space.degree + 1):
        factors = np.array(list(combinations_with_replacement(range(width), power))).T
        terms.append(reduce(partial(graph, "Mul"), (graph("Gather", X, columns, axis=1) for columns in factors)))
    return graph.beside(terms)


def _kernel_sums(graph: Graph, X: Tensor, centers: Floats, coef: Floats, kernel: Any) -> Tensor:
    formula = kernel.formula()
    if isinstance(kernel, kernels.Gaussian):
        # Measured from the median, or a large offset in a feature would cancel in ‖x‖² - 2 x·z + ‖z‖².
        origin = np.median(centers, axis=0)
        # A column that spans very many widths would cancel even so, and is subtracted from each centre instead.
        is_far = formula.scale * np.square(centers - origin).max(axis=0) > _FAR
        far = [(graph("Gather", X, [j], axis=1), centers[:, j]) for j in np.flatnonzero(is_far)]
        X, centers = graph("Sub", X, origin), np.where(is_far, 0.0, centers - origin)
        X = graph("Where", is_far, 0.0, X) if far else X
        X = graph.beside([X, graph.row_sums(graph("Mul", X, X))])
        slopes = formula.scale * np.c_[2 * centers, -np.ones(len(centers))]
        offsets = -formula.scale * np.square(centers).sum(axis=1)
    else:
        slopes, offsets = formula.scale * centers, np.full(len(centers), formula.offset)

    def block(start: int) -> Tensor:
        part = slice(start, start + _BLOCK_CENTERS)
        t = graph("Gemm", X, slopes[part].T, offsets[part])
        if isinstance(kernel, kernels.Gaussian):
            for cells, places in far:
                gaps = graph("Sub", cells, places[part])
                t = graph("Sub", t, graph("Mul", graph("Mul", gaps, gaps), formula.scale))
            values = graph("Exp", graph("Min", t, 0.0))
        else:
            values = graph("Pow", t, float(formula.degree)) if formula.profile == POWER else graph("Tanh", t)
        return graph("MatMul", values, coef[part])

    return reduce(partial(graph, "Add"), map(block, range(0, len(centers), _BLOCK_CENTERS)))


def _dense(rows: Matrix, width: int) -> Floats:
    rows = rows.toarray() if sparse.issparse(rows) else rows
    return np.pad(np.asarray(rows, np.float64), ((0, 0), (0, width - rows.shape[1])))
