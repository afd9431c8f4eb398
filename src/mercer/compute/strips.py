"""Products with some rows of a stored matrix, in its own precision. Its rows are padded to whole vectors."""

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.jit import compiled
from mercer.compute.vectors import add_to, fma, item, lanes, load, splat, total

_GROUP = 8  # rows that are summed in the matrix's precision, before float64 takes over


@compiled
def multiply(matrix: Array, rows: Indices, coef: Array, out: Floats) -> None:
    """out[i, k] = matrix[rows[i]]·coef[k]."""
    width = matrix.shape[1]
    for i in range(rows.size):
        start = item(rows, i) * width
        for k in range(coef.shape[0]):
            sums = splat(matrix, 0)
            for j in range(0, width, lanes(matrix)):
                sums = fma(load(matrix, start + j), load(coef, k * width + j), sums)
            out[i, k] = total(sums)


@compiled
def accumulate(matrix: Array, rows: Indices, values: Array, sums: Floats) -> None:
    """sums[k] += Σ_i values[i, k]·matrix[rows[i]]."""
    width, outputs = matrix.shape[1], sums.shape[0]
    for first in range(0, rows.size, _GROUP):
        for j in range(0, width, lanes(matrix)):
            for k in range(outputs):
                part = splat(matrix, 0)
                for i in range(first, min(first + _GROUP, rows.size)):
                    part = fma(load(matrix, item(rows, i) * width + j), item(values, i * outputs + k), part)
                add_to(sums, k * width + j, part)
