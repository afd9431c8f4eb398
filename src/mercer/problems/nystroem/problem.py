"""The restricted problem: minimise ½‖h‖² + C Σ w_i L(y_i, f(x_i)) with h in the span of m centres.

In the basis's coordinates it is ½‖a‖² + C Σ w_i L(y_i, a·φ_i + d·t_i). Its value, gradient and Hessian products
are sums over blocks of rows, wherever those are.

The certificate takes the loss's slopes as dual coefficients. The duality gap is then half the squared gradient
in a, plus what smoothing a kink leaves, and it bounds the distance to the *restricted* optimum.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from mercer.compute.arrays import Array, Floats
from mercer.data.blocks import Blocks, total
from mercer.losses import Loss
from mercer.losses.catalogue import LogLink
from mercer.problems.basis import is_near_balance
from mercer.problems.certificate import make_evidence
from mercer.problems.nystroem.basis import NystroemBasis
from mercer.problems.nystroem.objective import BlockObjective, Extent, HessianSample, Selection, Tally

_STAND_IN = 0.3  # a centre's weight in a sample, beside a drawn row's; on covtype it cuts the iterations up to tenfold
_FIRST_STIFFNESS = 1e7  # of the first smoothed loss, against the penalty; with more, Newton's steps are tiny
_NO_PULL = 1e-8  # a mean slope under which the slopes are only rounding error
_ROUNDING = 1e-13  # of the objective's terms: sums of millions of float64 values, each good to a few roundoffs


class NystroemProblem:
    """One problem on blocks of `RowBlock`. If `centered`, the outputs must sum to zero. `tol` is in this `unit` of f.

    Attributes
    ----------
    scale : the size of f, which is the root mean square of the targets unless f is their logarithm.
    first_smoothing : a μ under which the loss is curved on most rows; 0 if it needs none.
    resolution : a gap that the rounding of f alone could cause.
    least_smoothing : a μ under which the loss is curved enough by itself.
    """

    def __init__(
        self,
        basis: NystroemBasis,
        blocks: Blocks,
        select: Selection,
        loss: Loss,
        C: float,
        outputs: int,
        centered: bool,
        unit: float,
    ) -> None:
        self.basis, self.loss, self.centered, self.unit = basis, loss, centered, unit
        self.shape = (basis.size + basis.null_size, outputs)
        self._blocks = blocks.map(BlockObjective.of, select, loss, C)
        self.extent: Extent = self._blocks.sum(BlockObjective.extent)
        weight = self.extent.weight
        self.scale = 1.0 if isinstance(loss, LogLink) else math.sqrt(self.extent.squares / weight) or 1.0
        self.first_smoothing = 2 * self.scale * weight / self.extent.pull if self.extent.pull else 0.0
        if self.first_smoothing:  # a huge C is approached from smaller ones
            self.first_smoothing = max(self.first_smoothing, weight * basis.reach / _FIRST_STIFFNESS)
        rounding = 16 * np.finfo(float).eps  # of f
        pull = self.extent.pull if self.first_smoothing else 0.0
        self.resolution = rounding * self.scale * pull + rounding**1.5 * self.scale**2 * weight
        self.least_smoothing = self.extent.softness / weight

    def at(self, x: Floats, mu: float, float32: bool = False) -> "NystroemPoint":
        return NystroemPoint(self, self._blocks, x, mu).afresh(float32)

    def feasible(self, x: Floats) -> Floats:
        return x - x.mean(axis=1, keepdims=True) if self.centered else x

    def penalised(self, x: Floats) -> Floats:
        """x without its null-space part: the gradient of ½‖h‖²."""
        return np.concatenate([x[: self.basis.size], np.zeros_like(x[self.basis.size :])])


@dataclass(frozen=True, eq=False)
class NystroemPoint:
    """A function, with its values on the rows and the problem's gradient there.

    With `float32`, a method may work in float32. The point that results is not `exact` until it is taken `afresh`.
    """

    problem: NystroemProblem
    blocks: Blocks
    x: Floats
    mu: float
    tally: Any = None
    loss_gradient: Any = 0.0
    exact: bool = False

    @property
    def gradient(self) -> Floats:
        return self.problem.penalised(self.x) + self.loss_gradient

    @property
    def steepness(self) -> float:
        """The largest entry of the loss's gradient."""
        return float(abs(self.loss_gradient).max(initial=0.0))

    @property
    def penalty(self) -> float:
        return 0.5 * float(np.square(self.x[: self.problem.basis.size]).sum())

    @property
    def gap(self) -> float:
        return 0.5 * float(np.square(self.gradient[: self.problem.basis.size]).sum()) + max(self.tally.slack, 0.0)

    @property
    def magnitude(self) -> float:
        """The objective, but with no terms that cancel."""
        return float(self.penalty + self.tally.size)

    @property
    def stiffness(self) -> float:
        """About twice the cost of moving f by 1 on every row."""
        return float(self.tally.curvature + 1 / (self.problem.basis.reach or 1.0))

    @property
    def drift(self) -> float:
        """How far smoothing leaves f from the loss's own conditions: a root mean square over the rows that it does."""
        return math.sqrt(self.tally.drift / self.tally.drifting) if self.tally.drifting else 0.0

    def afresh(self, float32: bool = False) -> "NystroemPoint":
        blocks = self.blocks.map(BlockObjective.placed, self.problem.basis.coefficients(self.x), self.mu, float32)
        return replace(self, loss_gradient=0.0).on(blocks, exact=not float32)

    def anchored(self, mu: float, float32: bool) -> "NystroemPoint":
        return replace(self, mu=mu).on(self.blocks.map(BlockObjective.anchored, mu, float32))

    def aimed(self, direction: Floats, float32: bool) -> "NystroemPoint":
        """Ready for `slope_along` and `moved`, neither of which then needs the kernel's values for f."""
        return replace(
            self, blocks=self.blocks.map(BlockObjective.aimed, self.problem.basis.coefficients(direction), float32)
        )

    def slope_along(self, direction: Floats, length: float) -> float:
        """Measured from the gradient, so that float32's error in f is only ever a share of the step."""
        at_start = (self.gradient + length * self.problem.penalised(direction)) * direction
        return float(at_start.sum() + self.blocks.sum(BlockObjective.slope_along, length))

    def moved(self, direction: Floats, length: float, float32: bool) -> "NystroemPoint":
        return replace(self, x=self.x + length * direction).on(self.blocks.map(BlockObjective.moved, length, float32))

    def hessian_product(self, direction: Floats, float32: bool) -> Floats:
        problem = self.problem
        product = self.blocks.sum(BlockObjective.hessian_product, problem.basis.coefficients(direction), float32)
        return problem.penalised(direction) + problem.feasible(problem.basis.pull_back(product))

    def sample(self, rows: int, seed: int) -> HessianSample:
        """About this many rows, whose Hessian estimates that of all; or all the curved rows, if they are no more.

        A sample would miss the few rows around a remote centre, so the centres stand in for those, as in Falkon.
        """
        basis, tally = self.problem.basis, self.tally
        if tally.curved <= rows or not tally.curvature:
            return cast(HessianSample, self.blocks.sum(BlockObjective.sample, math.inf, seed))
        homes = np.repeat(np.arange(len(basis.islands)), np.diff(basis.frame.bounds))
        weight = _STAND_IN * (1 - rows / tally.curved) * tally.curvature / (rows * self.x.shape[1])
        centers = HessianSample([basis.centers], [homes], [np.full((len(homes), self.x.shape[1]), weight)])
        return cast(
            HessianSample, total([self.blocks.sum(BlockObjective.sample, rows / tally.curvature, seed), centers])
        )

    def infeasibility(self, step: Floats) -> float:
        """What the dual loses because the slopes are not quite orthogonal to the null space, by Newton's `step`."""
        return float(abs(step * self.gradient)[self.problem.basis.size :].sum())

    def evidence(self, holds: bool, stop: str | None, violation: float, infeasibility: float, tol: float) -> Array:
        """`holds` is the solver's view. It stands only if the coefficients give this function to within `tol`."""
        problem = self.problem
        primal, (rounding, norm_error) = self.penalty + float(self.tally.loss), problem.basis.rounding_errors(self.x)
        cost = rounding * (problem.extent.pull if problem.first_smoothing else self.tally.pull) + norm_error
        is_resolved = rounding <= tol * problem.unit and norm_error <= tol * self.magnitude + problem.resolution
        return make_evidence(
            1,
            None if holds else stop,
            violation=max(violation, rounding),
            primal=primal,
            dual=primal - self.gap - infeasibility,
            gap_error=_ROUNDING * self.magnitude + infeasibility + cost,
            holds=holds and is_resolved and self._is_balanced(),
            convex=True,
        )

    def _is_balanced(self) -> bool:
        """Whether the slopes are orthogonal to the null space, even where that is too faint for Newton's step."""
        problem = self.problem
        is_fitted_exactly = self.tally.pull <= _NO_PULL * problem.extent.weight * min(1.0, problem.scale)
        if problem.basis.null_size < 2 or problem.loss.quadratic or is_fitted_exactly:
            return True
        blocks = self.blocks.sum(BlockObjective.balance_factors, problem.centered)
        return is_near_balance(*map(np.vstack, zip(*blocks, strict=True)))

    def on(self, blocks: Blocks, exact: bool = False) -> "NystroemPoint":
        """This point, given its blocks' new state."""
        tally: Tally = blocks.sum(BlockObjective.tally)
        change = self.problem.basis.pull_back(tally.change)
        gradient = self.loss_gradient + self.problem.feasible(change)
        return replace(self, blocks=blocks, tally=tally, loss_gradient=gradient, exact=exact)
