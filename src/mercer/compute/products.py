"""Products that need no tiles: with a stored matrix, and with the points themselves.

Their long sums are compensated (Kahan, 1965). Rows sorted by class make a running sum far larger than
its end, and its rounding errors would then be tens of times those of the terms.
"""

from typing import Any

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.jit import compiled, subroutine
from mercer.compute.points import Points
from mercer.compute.vectors import add_to, fma, item, lanes, load, splat, store, total


@subroutine
def dot(a: Floats, a_at: int, b: Floats, b_at: int, count: int) -> float:
    """Σ a[a_at + k]·b[b_at + k]."""
    whole, sums = count - count % lanes(a), splat(a, 0)
    for k in range(0, whole, lanes(a)):
        sums = fma(load(a, a_at + k), load(b, b_at + k), sums)
    result = total(sums) if whole else 0.0
    for k in range(whole, count):
        result += item(a, a_at + k) * item(b, b_at + k)
    return result


@subroutine
def add_scaled(out: Floats, out_at: int, factor: float, a: Floats, a_at: int, count: int) -> None:
    """out[out_at + k] += factor·a[a_at + k]."""
    whole = count - count % lanes(a)
    for k in range(0, whole, lanes(a)):
        store(out, out_at + k, fma(load(a, a_at + k), factor, load(out, out_at + k)))
    for k in range(whole, count):
        out[np.uintp(out_at + k)] += factor * item(a, a_at + k)


@subroutine
def _add_with_carry(running: Any, carry: Any, term: Any) -> tuple[Any, Any]:
    """The new sum, and what rounding added to it, which the next term makes up for."""
    term = term - carry
    result = running + term
    return result, (result - running) - term


@compiled
def gather(matrix: Array, rows: Indices, cols: Indices, out: Floats) -> None:
    """out[i, j] = matrix[rows[i], cols[j]]."""
    for i in range(rows.size):
        for j in range(cols.size):
            out[i, j] = matrix[rows[i], np.uintp(cols[j])]


@compiled
def combine_rows(matrix: Array, rows: Indices, cols: Indices, weights: Floats, out: Floats, carry: Floats) -> None:
    """out[j] += Σ_i weights[i]·matrix[rows[i], cols[j]]. `carry` is like `out`, and must start as zeros."""
    for i in range(rows.size):
        for j in range(cols.size):
            out[j], carry[j] = _add_with_carry(out[j], carry[j], weights[i] * matrix[rows[i], np.uintp(cols[j])])


@subroutine
def sum_rows(matrix: Array, variables: Indices, coef: Floats, out: Array) -> None:
    """out = Σ_i coef[variables[i]]·matrix[i]. The rows, and `out`, are whole vectors."""
    for k in range(0, matrix.shape[1], lanes(out)):
        running = carry = splat(out, 0)
        for i in range(variables.size):
            term = load(matrix, i * matrix.shape[1] + k) * item(coef, item(variables, i))
            running, carry = _add_with_carry(running, carry, term)
        store(out, k, running)


@compiled
def through_weights(
    X: Points, rows: Indices, Z: Points, cols: Indices, coef: Floats, scratch: Floats, out: Floats
) -> None:
    """out = X[rows] (Z[cols]ᵀ coef), in time linear in the rows. `scratch` is two rows of zeros, as wide as either."""
    weights, carry, whole = scratch[0], scratch[1], Z.width - Z.width % lanes(coef)
    for j in range(cols.size):
        if Z.starts.size == 0:
            for k in range(0, whole, lanes(coef)):
                terms = load(Z.values, cols[j] * Z.width + k) * coef[j]
                sums, carries = _add_with_carry(load(weights, k), load(carry, k), terms)
                store(weights, k, sums)
                store(carry, k, carries)
            for k in range(whole, Z.width):
                term = coef[j] * item(Z.values, cols[j] * Z.width + k)
                weights[k], carry[k] = _add_with_carry(weights[k], carry[k], term)
            continue
        for at in range(Z.starts[cols[j]], Z.starts[cols[j] + 1]):
            k = item(Z.indices, at)
            weights[k], carry[k] = _add_with_carry(weights[k], carry[k], coef[j] * item(Z.values, at))
    for i in range(rows.size):
        if X.starts.size == 0:
            out[i] = dot(weights, 0, X.values, rows[i] * X.width, X.width)
            continue
        value = 0.0
        for at in range(X.starts[rows[i]], X.starts[rows[i] + 1]):
            value += item(weights, item(X.indices, at)) * item(X.values, at)
        out[i] = value


_GROUP = 8  # rows that are summed in the matrix's precision, before float64 takes over


@compiled
def multiply_rows(matrix: Array, rows: Indices, coef: Array, out: Floats) -> None:
    """out[i, k] = matrix[rows[i]]·coef[k], in the matrix's own precision. Its rows are padded to whole vectors."""
    width = matrix.shape[1]
    for i in range(rows.size):
        start = item(rows, i) * width
        for k in range(coef.shape[0]):
            sums = splat(matrix, 0)
            for j in range(0, width, lanes(matrix)):
                sums = fma(load(matrix, start + j), load(coef, k * width + j), sums)
            out[i, k] = total(sums)


@compiled
def accumulate_rows(matrix: Array, rows: Indices, values: Array, sums: Floats) -> None:
    """sums[k] += Σ_i values[i, k]·matrix[rows[i]]."""
    width, outputs = matrix.shape[1], sums.shape[0]
    for first in range(0, rows.size, _GROUP):
        for j in range(0, width, lanes(matrix)):
            for k in range(outputs):
                part = splat(matrix, 0)
                for i in range(first, min(first + _GROUP, rows.size)):
                    part = fma(load(matrix, item(rows, i) * width + j), item(values, i * outputs + k), part)
                add_to(sums, k * width + j, part)
