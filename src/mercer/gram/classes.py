"""What the problems of many classes share, where kernel values are costly.

Problems of one class against the rest have the same rows, so a row of K serves them all.

Half of a pair's values lie within one class, and are the same in all its pairs. So each class's own block is computed
once. Of the other half, a row takes what earlier rows know of it by symmetry, and computes only the rest.
"""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.budget import Budget
from mercer.compute.jit import subroutine
from mercer.compute.tiles import RowSource, fill_rows
from mercer.compute.vectors import item

Fill = Callable[[Indices, Indices, Array], None]  # a Gram's


class ClassBlocks(NamedTuple):
    """K within each class, in float64. The value of points i and j of one class is `values[starts[i] + places[j]]`."""

    labels: Indices
    starts: Indices
    places: Indices
    values: Floats

    @classmethod
    def of(cls, fill: Fill, labels: Indices) -> "ClassBlocks":
        """From a Gram's `fill`, and each point's class."""
        sizes, order = np.bincount(labels), np.argsort(labels, kind="stable")
        firsts, places = np.cumsum(sizes**2) - sizes**2, np.empty(len(labels), np.intp)
        places[order] = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        values, members = np.empty(sizes @ sizes), np.split(order, np.cumsum(sizes)[:-1])

        def fill_class(label: int) -> None:
            rows, size = members[label], sizes[label]
            fill(rows, rows, values[firsts[label] :][: size * size].reshape(size, size))

        Budget.current().map(fill_class, range(len(sizes)))
        return cls(labels, firsts[labels] + places * sizes[labels], places, values)


class ClassWork(threading.local):
    """A Gram's class blocks, with each thread's own rows of K for the batch of pairs that it is working on.

    `kept` describes those rows, and is None between batches. `space` holds them, and is used again.
    """

    kept: Any = None
    space: Array = np.zeros(0, np.float32)

    def __init__(self, blocks: ClassBlocks) -> None:
        self.blocks = blocks


class SharedRows:
    """K in float32 among the points of several problems that all have the same ones. It takes a Gram's `fill`."""

    def __init__(self, fill: Fill, points: Indices) -> None:
        self._fill, self._points = fill, points
        self.values = np.empty((len(points), len(points)), np.float32)
        fill(points, points, self.values)

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        """Whole rows are copied, and anything else is computed."""
        if out.dtype == np.float32 and np.array_equal(cols, self._points):
            out[: len(rows), : len(cols)] = self.values[np.searchsorted(self._points, rows)]
        else:
            self._fill(rows, cols, out)


LISTS = 7  # rows of the working space that `fill_pair_rows` needs


@subroutine
def fill_pair_rows(
    source: RowSource,
    blocks: ClassBlocks,
    rows: Indices,
    slots: Indices,
    first: int,
    K: Array,
    spare: Array,
    lists: Indices,
) -> int:
    """Fill row `slots[k]` of K for each variable whose slot is `first` or later. Returns the values computed.

    `rows` are the variables' points, which are of two classes. `spare` has room for a panel of rows like K's.
    """
    new, points, own, places, known, unknown, cols = (
        lists[0],
        lists[1],
        lists[2],
        lists[3],
        lists[4],
        lists[5],
        lists[6],
    )
    computed, stride = 0, K.shape[1]
    for side in range(2):
        n_new = n_own = n_known = n_unknown = 0
        for k in range(rows.size):
            if (blocks.labels[rows[k]] != blocks.labels[rows[0]]) == side:
                own[n_own], places[n_own], new[n_new], points[n_new] = k, blocks.places[rows[k]], k, rows[k]
                n_own, n_new = n_own + 1, n_new + (slots[k] >= first)
            elif slots[k] >= 0 and (side or slots[k] < first):
                known[n_known] = k
                n_known += 1
            else:
                unknown[n_unknown], cols[n_unknown] = k, rows[k]
                n_unknown += 1
        computed += n_new * n_unknown
        for at in range(n_new):
            if at % spare.shape[0] == 0 and n_unknown:
                fill_rows(source, points[at : min(at + spare.shape[0], n_new)], cols[:n_unknown], spare)
            row, start, fresh = K[slots[new[at]]], blocks.starts[points[at]], spare[at % spare.shape[0]]
            for j in range(n_own):
                row[np.uintp(item(own, j))] = item(blocks.values, start + item(places, j))
            for j in range(n_known):
                row[np.uintp(item(known, j))] = item(K, item(slots, item(known, j)) * stride + new[at])
            for j in range(n_unknown):
                row[np.uintp(item(unknown, j))] = item(fresh, j)
            for j in range(rows.size, stride):
                row[j] = 0
    return computed
