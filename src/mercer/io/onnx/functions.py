"""An `Expansion` as a graph: its kernel's terms, a block of centres at a time, and then its null space."""

from functools import reduce
from itertools import combinations_with_replacement
from operator import add, mul
from typing import Any

import numpy as np

from mercer import kernels
from mercer.compute.arrays import Floats
from mercer.data.collections import as_matrix, count, dense
from mercer.io.onnx.graph import Graph, GraphColumns, refuse
from mercer.io.onnx.kernels import MAPS, Part, values_of
from mercer.io.onnx.symbols import Symbol
from mercer.kernels.algebra import Composite
from mercer.kernels.given import Precomputed
from mercer.kernels.null_spaces import Polynomials

_BLOCK_CENTERS = 512  # a runtime holds a few blocks of kernel values at a time: 4 kB each for every row of its batch


def function_values(graph: Graph, X: GraphColumns, f: kernels.Expansion) -> Symbol:
    """A column for each output. The centres are 0 in any columns of X that they lack."""
    whole, outputs, centers = Part(graph, f.kernel, X, f.centers), np.size(f.intercept), count(f.centers)
    if isinstance(f.kernel, Precomputed) or not hasattr(f.centers, "shape") or f.centers.ndim != 2:
        refuse(f"the kernel {f.kernel!r}", "Use a built-in kernel on numbers")
    graph.require_room(8 * outputs * (X.width if f.kernel.linear_scale is not None else centers))
    terms: list[Any] = []
    if centers and f.kernel.linear_scale is not None:
        terms.append(_linear(whole, f.weights.reshape(-1, outputs)))
    elif centers:
        terms += _terms(whole, f.coef.reshape(-1, outputs))
    if f.null_space is not None:
        terms.append(_monomials(whole, f.null_space) @ f.null_coef.reshape(-1, outputs))
    if not any(isinstance(term, Symbol) for term in terms):  # a constant must still have a row for each of X's
        terms.append(_linear(whole, np.zeros((0, outputs))))
    terms.append(np.ravel(f.intercept))
    return reduce(add, terms)


def _terms(part: Part, coef: Floats) -> list[Any]:
    """Tensors or constants that add up to K·coef. A sum goes term by term, so a linear one needs only weights."""
    kind = type(part.kernel)
    if kind in (kernels.Sum, kernels.Scaled, *MAPS):
        return [term for each in part.parts() for term in _terms(each, coef * getattr(part.kernel, "scale", 1.0))]
    if kind is kernels.Linear:
        return [_linear(part, dense(as_matrix(part.centers).T @ coef))]
    if _is_constant(part.kernel):
        return [part.kernel(np.zeros((1, 1)))[0, 0] * coef.sum(axis=0)]
    values, runs = values_of(part), (slice(at, at + _BLOCK_CENTERS) for at in range(0, len(coef), _BLOCK_CENTERS))
    return [reduce(add, (values(run) @ coef[run] for run in runs))]


def _is_constant(kernel: Any) -> bool:
    return type(kernel) is kernels.Constant or (isinstance(kernel, Composite) and all(map(_is_constant, kernel.parts)))


def _linear(part: Part, weights: Floats) -> Symbol:
    return part.rows() @ np.pad(weights, ((0, part.columns.width - len(weights)), (0, 0)))


def _monomials(whole: Part, space: Any) -> Symbol:
    if not isinstance(space, Polynomials):
        refuse("a null space that is a function", "Give null_space a degree")
    inputs = [whole.rows()] if space.kernel is None else _null_space_inputs(whole)
    X, terms = (Symbol.beside(*inputs) - space.middle) / space.reach, []
    for power in range(1, space.degree + 1):
        factors = np.array(list(combinations_with_replacement(range(len(space.middle)), power))).T
        terms.append(reduce(mul, map(X.columns, factors)))
    return Symbol.beside(*terms)


def _null_space_inputs(part: Part) -> list[Symbol]:
    """As `Kernel.null_space_inputs`."""
    if not isinstance(part.kernel, Composite):
        return [part.rows()]
    parts = part.parts()
    needy = [each for each in parts if each.kernel.null_space_degree > 0] or parts
    return [columns for each in needy for columns in _null_space_inputs(each)]
