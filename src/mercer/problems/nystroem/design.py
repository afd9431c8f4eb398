"""One block of the design matrix [K(X, centres), T(X)]. It is stored only as far as memory allows."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Array, Collection, Floats, Indices, aligned
from mercer.compute.budget import Budget
from mercer.compute.products import accumulate_rows, multiply_rows
from mercer.compute.vectors import padded
from mercer.gram import Gram
from mercer.problems.nystroem.basis import NEGLIGIBLE, Frame

Reader = Callable[[Indices | slice], Collection]  # gives some of a block's points, checked
Response = Callable[[slice, Floats], Floats]  # from f on a run of the rows, their multipliers

_STRIP_BYTES = 4 << 20  # kernel values that are used twice while they are still in cache
_LEAST_STRIP = 256  # rows; with fewer, packing the centres would show
_ONE_AT_A_TIME = threading.RLock()  # a user's kernel need not be safe to call from two threads


class Room:
    """Bytes for kernel values, which the blocks of one process claim in turn. Storing never changes a result."""

    def __init__(self, size: float) -> None:
        self._size, self._left, self._lock = size, size, threading.Lock()

    def claim(self, size: int) -> bool:
        with self._lock:
            fits = size <= self._left
            self._left -= size * fits
        return fits

    def __reduce__(self) -> Any:
        return Room, (self._size,)


class _Stored(NamedTuple):
    pieces: list[Array]  # for each home, its rows against its centres
    places: Indices  # of each row in its piece
    functions: Floats


class Design:
    """A block of rows against a span's centres. It keeps its kernel values if there is room.

    Attributes
    ----------
    homes : the island that each row is near; the number of islands for a row that is near several.
    """

    def __init__(self, frame: Frame, read: Reader, size: int, room: Room) -> None:
        self.frame, self.read, self._room = frame, read, room
        self._width = int(frame.bounds[-1])
        self._columns = [np.arange(*pair) for pair in (*pairwise(frame.bounds), (0, self._width))]
        self._stored: dict[bool, _Stored | None] = {}  # by whether they are float32
        self.homes = self._find_homes(size) if len(frame.bounds) > 2 and size else np.zeros(size, np.int16)

    def sweep(self, rows: Indices, coef: Floats, respond: Response | None, float32: bool) -> tuple[Floats, Floats]:
        """f = design @ coef on these rows, and designᵀ @ respond(f), from one evaluation of the kernel.

        `rows` must be sorted by their homes. `float32` allows float32.
        """
        f, sums = np.zeros((len(rows), coef.shape[1])), np.zeros(coef.shape)
        if not len(rows):
            return f, sums
        dtype, unit = np.float32 if float32 else np.float64, abs(coef[: self._width]).max(initial=0.0)
        functions, pieces = self._open(rows, float32)
        null_coef, null_sums = coef[self._width :], sums[self._width :]
        for cols, runs in pieces:
            weights = _padded(coef.shape[1], len(cols), dtype)
            weights[:, : len(cols)], totals = coef[cols].T / (unit or 1.0), np.zeros(weights.shape)
            for part, K, places in runs:
                if unit:
                    multiply_rows(K, places, weights, f[part])
                f[part] = unit * f[part] + np.einsum("ij,jk->ik", functions[part], null_coef)
                if respond is not None:
                    values = respond(part, f[part])
                    null_sums += np.einsum("ij,ik->jk", functions[part], values)
                    accumulate_rows(K, places, np.ascontiguousarray(values, dtype), totals)
            sums[cols] += totals[:, : len(cols)].T
        return f, sums

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stored": {}}  # quicker to compute again than to send

    def _open(self, rows: Indices, float32: bool) -> tuple[Floats, Iterator[Any]]:
        """The null space on the rows; and for each home its columns, and its runs of rows with their values."""
        ends = np.searchsorted(self.homes[rows], np.arange(len(self._columns) + 1)).tolist()
        dtype, stored = np.float32 if float32 else np.float64, self._storage(float32)
        if stored is not None:
            gram, places, functions = None, stored.places[rows], stored.functions[rows]
        else:
            whole = 2 * len(rows) > len(self.homes)  # a slice is read without a copy
            X, places = (self.read(slice(None)), rows) if whole else (self.read(rows), np.arange(len(rows)))
            gram, functions = self.frame.gram.at(X), self.frame.null_space(X)[places]

        def runs(home: int) -> Iterator[tuple[slice, Array, Indices]]:
            cols, (start, stop) = self._columns[home], ends[home : home + 2]
            step = min(stop - start, max(_LEAST_STRIP, _STRIP_BYTES // (dtype().itemsize * max(1, len(cols)))))
            K = _padded(step, len(cols), dtype) if stored is None else stored.pieces[home]
            for at in range(start, stop, step):
                Budget.current().check()
                part = slice(at, min(at + step, stop))
                if stored is None:
                    self._fill(gram, places[part], cols, K)
                yield part, K, np.arange(part.stop - at) if stored is None else places[part]

        return functions, ((cols, runs(home)) for home, cols in enumerate(self._columns) if ends[home + 1] > ends[home])

    def _storage(self, float32: bool) -> _Stored | None:
        """Values are kept in the precision that is asked for first, which is the one that most sweeps use."""
        if not self._stored:
            self._stored[float32] = self._store(np.float32 if float32 else np.float64)
        return self._stored.get(float32)

    def _store(self, dtype: Any) -> _Stored | None:
        members = [np.flatnonzero(self.homes == home) for home in range(len(self._columns))]
        sizes = [len(rows) * padded(len(cols), dtype) for rows, cols in zip(members, self._columns, strict=True)]
        if not self._room.claim(sum(sizes) * dtype().itemsize):
            return None
        X, places, pieces = self.read(slice(None)), np.empty(len(self.homes), np.intp), []
        gram, spaces = self.frame.gram.at(X), np.split(aligned(sum(sizes), dtype), np.cumsum(sizes)[:-1])
        for rows, cols, space in zip(members, self._columns, spaces, strict=True):
            pieces.append(space.reshape(len(rows), padded(len(cols), dtype)))
            self._fill(gram, rows, cols, pieces[-1])
            pieces[-1][:, len(cols) :], places[rows] = 0, np.arange(len(rows))
        return _Stored(pieces, places, self.frame.null_space(X))

    def _fill(self, gram: Gram | None, rows: Indices, cols: Indices, out: Array) -> None:
        assert gram is not None
        with contextlib.nullcontext() if gram.fused else _ONE_AT_A_TIME:
            gram.fill(rows, cols, out)

    def _find_homes(self, size: int) -> Array:
        """One product gives each row's total kernel value on each island."""
        gram, everyone = self.frame.gram, self._columns[-1]
        members = sparse.csc_array((np.ones(self._width), everyone, self.frame.bounds))
        totals, _ = gram.at(self.read(slice(None))).float32_product(np.arange(size), everyone, members)
        near = NEGLIGIBLE * (gram.peak or 1.0) < totals.T
        return np.where(near.sum(axis=0) > 1, len(near), near.argmax(axis=0)).astype(np.int16)


def _padded(height: int, width: int, dtype: Any) -> Array:
    """An empty matrix, whose rows are padded with zeros to whole vectors."""
    matrix = aligned(height * padded(width, dtype), dtype).reshape(height, padded(width, dtype))
    matrix[:, width:] = 0
    return matrix
