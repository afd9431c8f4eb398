"""One block's share of a restricted problem: its rows' fitted values, and the sums that a solver asks for.

A loss with kinks is smoothed by adding ½μ(c - anchor)² to each of its dual terms. That is the augmented
Lagrangian: moving the anchors to the latest c converges to the loss itself, even if μ stays above 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.data.blocks import lottery
from mercer.losses import DualTerms, Loss
from mercer.problems.basis import balance_factor
from mercer.problems.nystroem.design import Design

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
