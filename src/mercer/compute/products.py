"""Products that need no tiles: with a stored matrix, and with the points themselves.

Their long sums are compensated (Kahan, 1965). Rows sorted by class make a running sum far larger than
its end, and its rounding errors would then be tens of times those of the terms.
"""

from typing import Any

import numpy as np

from mercer.compute.arrays import CACHE_LINE, Array, Floats, Indices
from mercer.compute.first_use import interpretable, stands_in_for
from mercer.compute.jit import compiled, subroutine
from mercer.compute.points import Points
from mercer.compute.vectors import add_to, fma, item, lanes, load, prefetch, splat, store, total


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


@stands_in_for(dot)
def _(a: Floats, a_at: int, b: Floats, b_at: int, count: int) -> Any:
    return a.ravel()[a_at : a_at + count] @ b.ravel()[b_at : b_at + count]


@subroutine
def add_scaled(out: Floats, out_at: int, factor: float, a: Floats, a_at: int, count: int) -> None:
    """out[out_at + k] += factor·a[a_at + k]."""
    whole = count - count % lanes(a)
    for k in range(0, whole, lanes(a)):
        store(out, out_at + k, fma(load(a, a_at + k), factor, load(out, out_at + k)))
    for k in range(whole, count):
        out[np.uintp(out_at + k)] += factor * item(a, a_at + k)


@stands_in_for(add_scaled)
def _(out: Floats, out_at: int, factor: float, a: Floats, a_at: int, count: int) -> None:
    out.ravel()[out_at : out_at + count] += factor * a.ravel()[a_at : a_at + count]


@subroutine
def _add_with_carry(running: Any, carry: Any, term: Any) -> tuple[Any, Any]:
    """The new sum, and what rounding added to it, which the next term makes up for."""
    term = term - carry
    result = running + term
    return result, (result - running) - term


@interpretable
def gather(matrix: Array, rows: Indices, cols: Indices, out: Floats) -> None:
    """out[i, j] = matrix[rows[i], cols[j]]."""
    for i in range(rows.size):
        for j in range(cols.size):
            out[i, j] = matrix[rows[i], np.uintp(cols[j])]


@stands_in_for(gather)
def _(matrix: Array, rows: Indices, cols: Indices, out: Floats) -> None:
    out[: len(rows), : len(cols)] = matrix[np.ix_(rows, cols)]


@interpretable
def combine_rows(matrix: Array, rows: Indices, cols: Indices, weights: Floats, out: Floats, carry: Floats) -> None:
    """out[j] += Σ_i weights[i]·matrix[rows[i], cols[j]]. `carry` is like `out`, and must start as zeros."""
    for i in range(rows.size):
        for j in range(cols.size):
            out[j], carry[j] = _add_with_carry(out[j], carry[j], weights[i] * matrix[rows[i], np.uintp(cols[j])])


@stands_in_for(combine_rows)
def _(matrix: Array, rows: Indices, cols: Indices, weights: Floats, out: Floats, carry: Floats) -> None:
    for row, weight in zip(rows, weights, strict=True):
        out[:], carry[:] = _add_with_carry.py_func(out, carry, weight * matrix[row, cols])  # type: ignore[attr-defined]


@subroutine
def sum_rows(matrix: Array, variables: Indices, coef: Floats, out: Array) -> None:
    """out = Σ_i coef[variables[i]]·matrix[i]. The rows, and `out`, are whole vectors."""
    for k in range(0, matrix.shape[1], lanes(out)):
        running = carry = splat(out, 0)
        for i in range(variables.size):
            factor = item(coef, item(variables, i))
            if factor != 0:
                running, carry = _add_with_carry(running, carry, load(matrix, i * matrix.shape[1] + k) * factor)
        store(out, k, running)


@subroutine
def dot_point(X: Points, row: int, w: Floats) -> float:
    """X[row]·w."""
    if X.starts.size == 0:
        return dot(w, 0, X.values, row * X.width, X.width)
    at, stop = item(X.starts, row), item(X.starts, row + 1)
    even = odd = 0.0  # two sums, so that each addition need not wait for the last
    while at + 1 < stop:
        even += item(w, item(X.indices, at)) * item(X.values, at)
        odd += item(w, item(X.indices, at + 1)) * item(X.values, at + 1)
        at += 2
    return even + odd + (item(w, item(X.indices, at)) * item(X.values, at) if at < stop else 0.0)


@subroutine
def add_point(X: Points, row: int, factor: float, w: Floats) -> None:
    """w += factor·X[row]."""
    if X.starts.size == 0:
        add_scaled(w, 0, factor, X.values, row * X.width, X.width)
        return
    for at in range(item(X.starts, row), item(X.starts, row + 1)):
        w[np.uintp(item(X.indices, at))] += factor * item(X.values, at)


@subroutine
def _span(X: Points, row: int) -> tuple[int, int]:
    """Where a row's values start and stop."""
    return (item(X.starts, row), item(X.starts, row + 1)) if X.starts.size else (row * X.width, (row + 1) * X.width)


@subroutine
def fetch_point(X: Points, row: int) -> None:
    """Ask for a sparse row that will soon be read. The processor's own look-ahead serves a long dense one."""
    start, stop = _span(X, row)
    for at in range(start, stop if X.starts.size else start, CACHE_LINE // 8):
        prefetch(X.values, at)
        prefetch(X.indices, at)


@interpretable
def dot_points(X: Points, rows: Indices, w: Floats, absolute: bool, out: Floats) -> None:
    """out = X[rows] w. With `absolute`, the sums are of the terms' sizes."""
    for i in range(rows.size):
        if not absolute:
            out[i] = dot_point(X, rows[i], w)
            continue
        (start, stop), size = _span(X, rows[i]), 0.0
        for at in range(start, stop):
            size += abs(item(w, item(X.indices, at) if X.starts.size else at - start) * item(X.values, at))
        out[i] = size


@stands_in_for(dot_points)
def _(X: Points, rows: Indices, w: Floats, absolute: bool, out: Floats) -> None:
    out[:] = abs(X.matrix(rows)) @ abs(w[: X.width]) if absolute else X.matrix(rows) @ w[: X.width]


@interpretable
def add_points(X: Points, rows: Indices, coef: Floats, absolute: bool, w: Floats, carry: Floats) -> None:
    """w += X[rows]ᵀ coef, or the same of the terms' sizes. `carry` is like w, and must start as zeros."""
    whole = 0 if X.starts.size or absolute else X.width - X.width % lanes(coef)
    for i in range(rows.size):
        start, stop = _span(X, rows[i])
        for k in range(0, whole, lanes(coef)):
            sums, carries = _add_with_carry(load(w, k), load(carry, k), load(X.values, start + k) * coef[i])
            store(w, k, sums)
            store(carry, k, carries)
        for at in range(start + whole, stop):
            column = np.uintp(item(X.indices, at) if X.starts.size else at - start)
            term = coef[i] * item(X.values, at)
            w[column], carry[column] = _add_with_carry(w[column], carry[column], abs(term) if absolute else term)


@stands_in_for(add_points)
def _(X: Points, rows: Indices, coef: Floats, absolute: bool, w: Floats, carry: Floats) -> None:
    matrix, wide = X.matrix(rows).T, coef.astype(np.longdouble)  # its extra digits take the carry's place
    w[: X.width] += abs(matrix) @ abs(coef) if absolute else matrix @ wide


@subroutine
def _halves(a: float) -> tuple[float, float]:
    """Two numbers of 26 bits each that add up to a (Veltkamp), so that products of such halves are exact."""
    spread = 134217729.0 * a
    high = spread - (spread - a)
    return high, a - high


@compiled
def add_points_exactly(X: Points, coef: Floats, high: Floats, low: Floats) -> None:
    """high + low += Xᵀ coef, to twice float64's digits (Ogita, Rump and Oishi, 2005)."""
    for i in range(coef.size):
        (start, stop), (a, b) = _span(X, i), _halves(coef[i])
        for at in range(start, stop):
            column, x = np.uintp(item(X.indices, at) if X.starts.size else at - start), item(X.values, at)
            (p, q), term, before = _halves(x), coef[i] * x, high[column]
            high[column] = after = before + term
            taken = after - before
            low[column] += (a * p - term + a * q + b * p + b * q) + ((before - (after - taken)) + (term - taken))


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
