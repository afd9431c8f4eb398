"""An additive fit: choose the basis and the smoothing parameters, and then solve the problem that they pose.

The parameters are chosen anew for the weighted least-squares problem of each of Fisher's scoring steps, until the fit
stands still (Gu's performance iteration). With the squared loss there is one such problem.
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mercer.additive.basis import AnovaBasis
from mercer.additive.criteria import RidgeFit, WorkingProblem
from mercer.additive.design import DesignMatrix
from mercer.additive.families import Family
from mercer.additive.outline import Outline
from mercer.additive.spaces import SMOOTH
from mercer.compute.arrays import Floats, Mask
from mercer.compute.budget import Budget, OutOfTime, TooLarge, blas_threads
from mercer.data import Schema
from mercer.data.sampled import SampledData
from mercer.fitting import Formulation, fit_model
from mercer.fitting.coding import Outputs
from mercer.fitting.formulation import CenterChoice
from mercer.fitting.model import LastFit
from mercer.kernels import Linear
from mercer.kernels.features import linear_function
from mercer.kernels.null_spaces import NullSpace
from mercer.problems import Certificate, Risk
from mercer.problems.certificate import certificate_of, no_evidence
from mercer.solvers import Settings
from mercer.solvers.line_search import line_search
from mercer.terms import Cubic, Periodic, Surface

MOST_CENTERS = 320  # of one curve, unless more are asked for

_FIRST_FUNCTIONS, _FIRST_CENTERS = 240, (20, 80)  # in all, and the range for one curve
_CROWDED = 0.6  # of a part's functions: with more degrees of freedom, the centres and not λ limit its detail
_MOST_STEPS = 40  # of scoring; under ten are usual
_FAR_STEPS = 2  # in which the working problem may still differ widely from the last
_STILL = 1e-6  # the squared length of a step, in standard errors, at which the steps end
_WIDEST_OFFSET = 100.0  # between two rows, under a log link
_LARGE_BASIS = 1000  # functions, from which BLAS's threads pay
_UNMEASURED = certificate_of(no_evidence(1))


@dataclass(frozen=True, eq=False)
class Response:
    """The rows' targets and precisions, with any offset taken out, and of a size that suits float64.

    The user's f is `origin` plus `unit` times this one, and the user's weights are `weight_unit` times these.
    """

    family: Family
    y: Floats
    weights: Floats
    origin: float
    unit: float
    weight_unit: float

    @classmethod
    def of(cls, family: Family, y: Floats, weights: Floats, offsets: Floats) -> "Response":
        if not family.loss.quadratic and np.ptp(offsets) > _WIDEST_OFFSET:
            raise ValueError(
                f"The offset ranges over {np.ptp(offsets):g}, and is added to the logarithm of the mean. If it is a "
                "time or a size, give it as the exposure."
            )
        weight_unit, origin, unit = float(weights.mean()) if family.has_scale else 1.0, -float(offsets.mean()), 1.0
        y, weights = family.without(offsets + origin, y, weights / weight_unit)
        if family.has_scale:
            y, weights = family.without(constant := np.array(family.constant(y, weights)), y, weights)
            origin, unit = origin + float(constant), float(abs(y).max() or 1.0) if family.loss.quadratic else 1.0
        return cls(family, y / unit, weights, origin, unit, weight_unit)

    def information(self, f: Floats) -> Floats:
        """The working weights: the expected curvatures of the negative log likelihood in f."""
        return self.weights * np.maximum(self.family.information(self.y, f), 1e-100)

    def slopes(self, f: Floats) -> Floats:
        """Those of the negative log likelihood in f."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self.family.factor * self.weights * self.family.loss.derivative(self.y, f)


@dataclass(frozen=True, eq=False)
class Smoothed:
    """A fit, with the working problem whose smoothing parameters it has.

    Attributes
    ----------
    ridge : that problem's solution.
    f : at the rows.
    centers : the number that each term was allowed.
    """

    basis: AnovaBasis
    problem: WorkingProblem
    ridge: RidgeFit
    logs: Floats
    coef: Floats
    f: Floats
    centers: list[int]
    steps: int
    certificate: Certificate = _UNMEASURED

    @property
    def crowded(self) -> Mask:
        """Whether each term has a smooth part that uses most of its functions."""
        basis, parts = self.basis, self.basis.parts + 1
        is_full = (np.bincount(parts, self.ridge.df) > _CROWDED * np.bincount(parts))[parts]
        return np.isin(np.arange(len(basis.picks)), basis.owners[is_full & (basis.kinds == SMOOTH).any(axis=1)])


def fit_additive(
    outline: Outline, rows: Floats, response: Response, criterion: str, centers: int | None, settings: Settings
) -> Smoothed:
    """Fit within the active budget. If `centers` is None, a term that is short of them gets twice as many."""
    budget, fit = Budget.current(), None
    counts = [centers or _first_centers(outline)] * len(outline.names)
    try:
        design = DesignMatrix(AnovaBasis.of(outline, rows, response.weights, counts), rows)
        while True:
            for step in _scoring_steps(design, response, criterion, counts):
                fit = step if fit is None or fit.basis is step.basis else fit  # the finished one is better meanwhile
            fit = step
            if centers or (larger := _grown(outline, rows, response, fit)) is None:
                return fit if budget.out_of_time() else _solved(fit, design, response, settings)
            design, counts = DesignMatrix(larger[0], rows), larger[1]
    except OutOfTime:
        with budget.without_deadline().active():
            design = DesignMatrix(AnovaBasis.constant(outline), rows)
            return fit or next(_scoring_steps(design, response, criterion, counts))


def _first_centers(outline: Outline) -> int:
    """Few terms get many centres at once. Detail that is finer than the centres cannot show that it needs more."""
    curves = sum({Cubic: 1, Periodic: 1, Surface: 3}.get(type(term), 0) for term in outline.mains)
    return int(np.clip(_FIRST_FUNCTIONS // max(1, curves + 3 * len(outline.pairs)), *_FIRST_CENTERS))


def _grown(outline: Outline, rows: Floats, response: Response, fit: Smoothed) -> tuple[AnovaBasis, list[int]] | None:
    """A larger basis and its centres, if some terms need one and can have it."""
    counts = np.minimum(np.multiply(fit.centers, 1 + fit.crowded), MOST_CENTERS).tolist()
    if counts == fit.centers or fit.ridge.df.sum() > _CROWDED * len(rows):
        return None
    try:
        basis = AnovaBasis.of(outline, rows, response.weights, counts)
    except TooLarge:
        return None
    return (basis, counts) if basis.size > fit.basis.size else None


def _scoring_steps(design: DesignMatrix, response: Response, criterion: str, centers: list[int]) -> Iterator[Smoothed]:
    """The fit after each step, from the best constant. Here `coef` leaves that constant out."""
    family, basis, n = response.family, design.basis, len(response.y)
    constant, rows = family.constant(response.y, response.weights), n if family.has_scale else None
    coef, f, origin = np.zeros(basis.size), np.full(n, constant), constant * np.eye(1, basis.size)[0]
    logs = np.zeros(0)
    for step in range(_MOST_STEPS):
        if not (step and family.is_linear):
            A = design.normal_matrix(weights := response.information(f))
        gradient = design.transposed_times(slopes := response.slopes(f))
        # The working targets are z = f - slopes/weights. Under a known scale, any constant may be left out of ‖z‖².
        total = coef @ (A @ coef - 2 * gradient) + (slopes @ (slopes / weights) if family.has_scale else 0.0)
        with _blas_for(basis.size):
            problem = WorkingProblem(A, A @ coef - gradient, float(total), basis.parts, family.prior, rows)
            logs = problem.choose(criterion, logs if step else problem.first_guess(n), is_near=step > _FAR_STEPS)
            ridge = problem.solve(logs)
        move = ridge.coef - coef
        change = design.times(move)
        slope = partial(_slope, response, f, change, coef, move, ridge.penalties)
        length = 1.0 if family.loss.quadratic else line_search(slope, slope(0.0))
        coef, f = coef + length * move, f + length * change
        yield Smoothed(basis, problem, ridge, logs, origin + coef, f, centers, step + 1)
        variance = max(ridge.misfit / n, 1e-14) if family.has_scale else 1.0
        if family.loss.quadratic or move @ A @ move <= _STILL * variance:
            return


def _blas_for(functions: int) -> AbstractContextManager[None]:
    """On a small basis, BLAS's own threads would only spin beside Mercer's."""
    return blas_threads(Budget.current().threads if functions > _LARGE_BASIS else 1)


def _slope(
    response: Response, f: Floats, change: Floats, coef: Floats, move: Floats, penalties: Floats, length: float
) -> float:
    """That of the penalised likelihood, so far along a step."""
    with np.errstate(over="ignore", invalid="ignore"):
        return float((response.slopes(f + length * change) * change).sum() + penalties * (coef + length * move) @ move)


def _solved(fit: Smoothed, design: DesignMatrix, response: Response, settings: Settings) -> Smoothed:
    """The certified solution under the chosen penalties.

    Divided by the roots of their penalties, the functions are the features of a linear kernel, and the unit vectors
    are centres that span it. The constant is the null space.
    """
    roots = np.sqrt(fit.ridge.penalties)
    scales = np.r_[0.0, 1 / roots[1:]]
    family, size = response.family, len(roots)
    blocks = design.as_blocks(scales, response.y, response.weights)
    data = SampledData.sampling(blocks, response.y, None, Schema("", True, "regression"), 1, 0, False, None)
    risk = Risk(family.loss, family.factor)
    centers = CenterChoice(np.eye(size), size)
    form = Formulation(
        replace(data, is_mapped=True), Linear(), NullSpace(True), Outputs.of((), risk), risk, centers=centers
    )
    start = LastFit(linear_function((roots * fit.coef)[None], fit.coef[:1], ()), None)
    with _blas_for(size):
        fitted = fit_model(form, settings, start)
    if not math.isfinite(fitted.certificate.kkt_violation):
        return fit
    coef = np.r_[fitted.function.intercept, (scales * fitted.function.weights)[1:]]
    steps = fit.steps + int(fitted.steps.sum())
    return replace(fit, coef=coef, f=design.times(coef), steps=steps, certificate=fitted.certificate)
