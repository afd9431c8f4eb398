"""An expansion, f(x) = Σ c_i K(x_i, x) + Σ d_k φ_k(x), as matrix products."""

from functools import partial, reduce
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from mercer import kernels
from mercer.compute.arrays import Floats, Matrix
from mercer.compute.formula import DECAY, DIRECT, DOT, IDENTITY, POWER, SQUARED, TANH, Formula
from mercer.io.onnx.graph import Graph, Tensor, refuse
from mercer.kernels.fused import FusedKernel
from mercer.kernels.null_spaces import Polynomials

_DOT_FORMULAS = ((DOT, IDENTITY), (DOT, POWER), (DOT, TANH))
_GAUSSIAN_FORMULAS = ((SQUARED, DECAY), (DIRECT, DECAY))
_BLOCK_CENTERS = 512  # a runtime holds one block of kernel values at a time: 4 kB for each row of its batch
# A column's share of gamma ‖z‖² above which ‖x‖² - 2 x·z + ‖z‖² would put an error of over 1e-11 in the exponent.
_FAR = 1e5


def function_values(graph: Graph, X: Tensor, width: int, f: kernels.Expansion) -> Tensor:
    """A column for each output. The centres are 0 in any columns of X that they lack."""
    outputs = np.size(f.intercept)
    if f.kernel.linear_scale is not None or not f.centers.shape[0]:
        graph.require_room(8 * width * outputs)
        weights = f.weights.reshape(-1, outputs).T if f.centers.shape[0] else np.zeros((outputs, 0))
        h = graph("MatMul", X, _dense(weights, width).T)
    else:
        factor, formula = _scaled_formula(f.kernel)
        graph.require_room(8 * f.centers.shape[0] * (width + outputs))
        h = _kernel_sums(graph, X, _dense(f.centers, width), factor * f.coef.reshape(-1, outputs), formula)
    if f.null_space is not None:
        h = graph(
            "Add", h, graph("MatMul", _monomials(graph, X, width, f.null_space), f.null_coef.reshape(-1, outputs))
        )
    return graph("Add", h, np.ravel(f.intercept))


def _scaled_formula(kernel: kernels.Kernel) -> tuple[float, Formula]:
    """The kernel as a factor times a formula. A kernel whose formula has no graph is refused."""
    factor, inner = 1.0, kernel
    while type(inner) is kernels.Scaled:
        factor, inner = factor * inner.scale, inner.kernel
    # A subclass with an evaluator of its own may compute something other than its formula.
    if isinstance(inner, FusedKernel) and type(inner).evaluator is FusedKernel.evaluator:
        formula = inner.formula()
        if (formula.metric, formula.profile) in _DOT_FORMULAS + _GAUSSIAN_FORMULAS:
            return factor, Formula(DOT, POWER, degree=1) if formula.profile == IDENTITY else formula
    refuse(f"the kernel {kernel!r}", "Use a linear, polynomial, Gaussian or sigmoid one, or a multiple of one")


def _monomials(graph: Graph, X: Tensor, width: int, space: Any) -> Tensor:
    if not isinstance(space, Polynomials):
        refuse("a null space that is a function", "Give null_space a degree")
    X, terms = graph("Div", graph("Sub", X, space.middle), space.reach), []
    for power in range(1, space.degree + 1):
        factors = np.array(list(combinations_with_replacement(range(width), power))).T
        terms.append(reduce(partial(graph, "Mul"), (graph("Gather", X, columns, axis=1) for columns in factors)))
    return graph.beside(terms)


def _kernel_sums(graph: Graph, X: Tensor, centers: Floats, coef: Floats, formula: Formula) -> Tensor:
    if formula.profile == DECAY:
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
        if formula.profile == DECAY:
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
