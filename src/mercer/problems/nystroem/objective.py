"""One block's share of a restricted problem: its design matrix [K(X, centres), T(X)], and the sums over its rows.

A loss with kinks is smoothed by adding ½μ(c - anchor)² to each of its dual terms. That is the augmented
Lagrangian: moving the anchors to the latest c converges to the loss itself, even if μ stays above 0.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Array, Collection, Floats, Indices, aligned
from mercer.compute.budget import Budget
from mercer.compute.products import accumulate_rows, multiply_rows
from mercer.compute.vectors import padded
from mercer.data.blocks import lottery
from mercer.gram import Gram
from mercer.losses import DualTerms, Loss
from mercer.problems.basis import balance_factor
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


# From a block's targets and weights: the rows of one problem, and their y and weights, with a column for each output.
Selection = Callable[[Array, Floats], tuple[Indices, Floats, Floats]]

_ALL = slice(None)


class RowBlock(NamedTuple):
    """A block of training rows."""

    design: Design
    first: int  # the number of its first row among all
    targets: Array
    weights: Floats


class Extent(NamedTuple):
    """Sums that give a problem its scales."""

    rows: int
    weight: float
    squares: float  # Σ w·y²
    pull: float  # Σ w·(the steepest slope of the loss), if it has dual terms
    softness: float  # Σ w·(the least curvature of a dual term); 0 at a kink


class Tally(NamedTuple):
    """Sums over the rows at one point. Weights include C."""

    change: Floats  # in the loss's gradient, with respect to the coefficients, since the last tally
    loss: float
    size: float  # Σ w·|L|
    pull: float  # Σ w·|∂L/∂f|
    slack: float  # Σ w·(L + ψ + c·f), the gap that smoothing leaves
    curvature: float
    curved: int  # rows with any
    drift: float  # Σ w·μ²(c - anchor)²: the squared violations of the loss's own conditions
    drifting: float  # Σ w over the rows that have one


class HessianSample(NamedTuple):
    """Rows that stand for all in the Hessian. Each field has an entry for each block."""

    points: list[Collection]
    homes: list[Array]
    curvatures: list[Floats]


@dataclass(frozen=True, eq=False)
class BlockObjective:
    """Every method leaves it unchanged. Arrays have a row for each of `rows`, and a column for each output."""

    block: RowBlock
    loss: Loss
    rows: Indices
    y: Floats
    w: Floats  # it may have one column for all outputs
    anchor: Floats
    mu: float = 0.0
    f: Any = None
    slope: Any = None  # ∂L/∂f
    change: Any = None  # in the loss's gradient, by the step that led here
    curvature: Any = None  # times w
    step: Any = None  # in f, along the direction that is being searched

    @classmethod
    def of(cls, block: RowBlock, select: Selection, loss: Loss, C: float) -> "BlockObjective":
        rows, y, w = select(block.targets, block.weights)
        if (homes := block.design.homes[rows]).any():
            order = np.argsort(homes, kind="stable")
            rows, y, w = rows[order], y[order], w[order]
        return cls(block, loss, rows, y, C * w, np.broadcast_to(0.0, y.shape))

    def extent(self) -> Extent:
        w, pull, softness = np.broadcast_to(self.w, self.y.shape).ravel(), 0.0, 0.0
        if len(w) and (terms := self._terms(smoothed=False)) is not None:
            pull = (w * np.where(w > 0, np.maximum(terms.high, -np.asarray(terms.low)), 0.0)).sum()
            softness = (w * np.minimum(terms.above, terms.below)).sum()
        return Extent(len(self.rows), w.sum(), (w * self.y.ravel() ** 2).sum(), pull, softness)

    # Steps.

    def placed(self, coef: Floats, mu: float, float32: bool) -> "BlockObjective":
        """At a function, from scratch: the change is the whole gradient."""
        share = replace(self, mu=mu)

        def respond(part: slice, f: Floats) -> Floats:
            return self.w[part] * share.slope_at(f, part)

        f, gradient = self.block.design.sweep(self.rows, coef, respond, float32)
        return replace(share.at(f), change=gradient)

    def aimed(self, coef: Floats, float32: bool) -> "BlockObjective":
        return replace(self, step=self.block.design.sweep(self.rows, coef, None, float32)[0])

    def moved(self, length: float, float32: bool) -> "BlockObjective":
        return self.at(self.f + length * self.step).since(self, float32)

    def anchored(self, mu: float, float32: bool) -> "BlockObjective":
        """With the anchors at the latest dual coefficients, and a new smoothing."""
        return replace(self, mu=mu, anchor=-self.slope).at(self.f).since(self, float32)

    # Sums.

    def slope_along(self, length: float) -> float:
        """How much the loss's derivative along the step has risen by this length."""
        with np.errstate(over="ignore", invalid="ignore"):
            return float((self.w * (self.slope_at(self.f + length * self.step) - self.slope) * self.step).sum())

    def tally(self) -> Tally:
        values = self._apply(self.loss.value, self.f) * self.w
        slack = drift = drifting = 0.0
        if self.mu and len(self.rows):
            terms, c, w = (
                self._terms(smoothed=False),
                -self.slope.ravel(),
                np.broadcast_to(self.w, self.y.shape).ravel(),
            )
            psi = terms.tube * abs(c) + 0.5 * np.where(c > 0, terms.above, terms.below) * c**2
            slack = (values.ravel() + w * (psi + c * (self.f.ravel() - terms.target))).sum()
            moves = (self.slope + self.anchor).ravel()
            drift, drifting = self.mu**2 * (w * moves**2).sum(), w[moves != 0].sum()
        curved = len(_any_in_row(self.curvature))
        sums = values.sum(), abs(values).sum(), (self.w * abs(self.slope)).sum(), slack, self._diagonal().sum()
        return Tally(self.change, *sums, curved, drift, drifting)

    def balance_factors(self, centered: bool) -> list[list[Floats]]:
        """A list that holds this block's `balance_factor` for each output, if it has rows."""
        if not len(self.rows):
            return []
        design, c = self.block.design, self.w * self.slope
        functions = design.frame.null_space(design.read(self.rows))
        return [[balance_factor(functions, column) for column in (c - centered * c.mean(axis=1, keepdims=True)).T]]

    def hessian_product(self, coef: Floats, float32: bool) -> Floats:
        """Only the rows where the loss is curved are read."""
        curved = _any_in_row(self.curvature)
        curvature = self.curvature[curved]

        def bend(part: slice, step: Floats) -> Floats:
            v = curvature[part]
            if self.loss.joint:
                step = step - (v * step).sum(axis=1, keepdims=True) / v.sum(axis=1, keepdims=True)
            return np.asarray(v * step)

        return self.block.design.sweep(self.rows[curved], coef, bend, float32)[1]

    def sample(self, rate: float, seed: int) -> HessianSample:
        """Each row is drawn with the chance rate × its curvature, and its curvature is divided by that chance."""
        v = self._diagonal()
        curved = _any_in_row(v)
        chances = np.minimum(1.0, rate * v[curved].sum(axis=1))
        drawn = lottery(self.block.first + self.rows[curved], seed) < chances
        if not drawn.any():
            return HessianSample([], [], [])
        rows, design = self.rows[curved[drawn]], self.block.design
        return HessianSample([design.read(rows)], [design.homes[rows]], [v[curved[drawn]] / chances[drawn, None]])

    def at(self, f: Floats) -> "BlockObjective":
        terms = self._terms() if len(f) else None
        v = self._apply(self.loss.curvature, f) if terms is None else terms.curvature(f.ravel()).reshape(f.shape)
        return replace(self, f=f, slope=self.slope_at(f), curvature=self.w * np.maximum(v, 0.0), step=None)

    def since(self, last: "BlockObjective", float32: bool) -> "BlockObjective":
        """With the change in the gradient. Only rows whose slope has changed are read."""
        changes = self.w * (self.slope - last.slope)
        moved = _any_in_row(changes)
        changes, zero = changes[moved], np.zeros_like(last.change)
        return replace(
            self, change=self.block.design.sweep(self.rows[moved], zero, lambda part, _: changes[part], float32)[1]
        )

    def slope_at(self, f: Floats, part: slice = _ALL) -> Floats:
        terms = self._terms(part) if len(f) else None
        return self._apply(self.loss.derivative, f, part) if terms is None else -terms.best(f.ravel()).reshape(f.shape)

    def _apply(self, method: Callable[[Floats, Floats], Floats], f: Floats, part: slice = _ALL) -> Floats:
        """A loss that is not joint is promised vectors."""
        if not len(f):
            return f
        values = method(self.y[part], f) if self.loss.joint else method(self.y[part].ravel(), f.ravel())
        return np.reshape(values, (len(f), -1))

    def _terms(self, part: slice = _ALL, smoothed: bool = True) -> Any:
        terms: DualTerms | None = None if self.loss.joint else self.loss.dual_terms(self.y[part].ravel())
        if terms is None or not smoothed or not self.mu:
            return terms
        target = terms.target + self.mu * self.anchor[part].ravel()
        return terms._replace(target=target, above=terms.above + self.mu, below=terms.below + self.mu)

    def _diagonal(self) -> Floats:
        """Of each row's Hessian."""
        v = self.curvature
        return v * (1 - v / np.maximum(v.sum(axis=1, keepdims=True), 1e-300)) if self.loss.joint else v


def _any_in_row(values: Floats) -> Indices:
    return np.flatnonzero(values[:, 0] != 0 if values.shape[1] == 1 else values.any(axis=1))
