"""An additive fit: choose the basis and the smoothing parameters, and then solve the problem that they pose.

The parameters are chosen anew for the weighted least-squares problem of each of Fisher's scoring steps, until the fit
stands still (Gu's performance iteration). With the squared loss there is one such problem.
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mercer.additive.basis import AnovaBasis
from mercer.additive.criteria import RidgeFit, WorkingProblem
from mercer.additive.design import DesignMatrix
from mercer.additive.families import Poisson, QuasiPoisson, Response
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

_MOST_CENTERS = 320  # of one curve, unless more are asked for
_FIRST_FUNCTIONS, _FIRST_CENTERS = 240, (20, 80)  # in all, and the range for one curve
_MOST_FIRST_FUNCTIONS, _FEWEST_CENTERS = 1200, 6  # the same for a wide table
_CROWDED = 0.5  # of a part's functions: with more degrees of freedom, the centres and not λ limit its detail
_ORDERS = (2, 3, 4, 6, 9)  # at which an interaction may be cut off
_MOST_STEPS = 40  # of scoring; under ten are usual
_FAR_STEPS = 2  # in which the working problem may still differ widely from the last
_STILL = 1e-6  # the squared length of a step, in standard errors, at which the steps end
_MOST_DISPERSION = 1.1  # of counts that are taken to be Poisson
_SURE = 3.0  # standard errors
_TOL = 1e-5  # of f, for the certificate. The last scoring step has usually met it already
_LARGE_BASIS = 1000  # functions, from which BLAS's threads pay
_UNMEASURED = certificate_of(no_evidence(1))


@dataclass(frozen=True, eq=False)
class Smoothed:
    """A fit, with the working problem whose smoothing parameters it has.

    Attributes
    ----------
    ridge : that problem's solution.
    f : at the rows.
    centers : the number that each term was allowed.
    """

    response: Response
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
    def is_overdispersed(self) -> bool:
        """Whether these are counts that surely vary more than the Poisson distribution allows."""
        if type(self.response.family) is not Poisson or (spare := len(self.f) - self.ridge.df.sum()) < 1:
            return False
        squares = self.response.pearson(self.f)
        return bool(squares.sum() - _SURE * squares.std() * math.sqrt(len(squares)) > _MOST_DISPERSION * spare)

    @property
    def crowded(self) -> Mask:
        """Whether each term has a smooth part that uses most of its functions, and finds signal in the finest."""
        basis, df, crowded = self.basis, self.ridge.df, np.zeros(len(self.basis.picks), bool)
        evidence = self.ridge.coef**2 / np.maximum(self.ridge.noise_variances * self.variance, 1e-300)
        for part in np.unique(basis.parts[(basis.kinds == SMOOTH).any(axis=1)]):
            own = np.flatnonzero(basis.parts == part)
            finest = evidence[own[-1 - len(own) // 3 :]]
            has_signal = finest.mean() > 1 + _SURE * math.sqrt(2 / len(finest))  # noise alone would give χ² values
            crowded[basis.owners[own[0]]] |= has_signal and df[own].mean() > _CROWDED
        return crowded

    @property
    def variance(self) -> float:
        """Roughly that of the noise."""
        return max(self.ridge.misfit / len(self.f), 1e-14) if self.response.family.has_scale else 1.0


class Choices(NamedTuple):
    """What is left to the data. With None for `centers`, so is the size of each term's basis."""

    criterion: str
    centers: int | None
    overdispersion: bool


def fit_additive(outline: Outline, rows: Floats, response: Response, choices: Choices) -> Smoothed:
    """Fit within the active budget. If time runs out, the latest fit stands, or else the constant."""
    budget, fit, is_pruned = Budget.current(), None, bool(choices.centers)
    counts = [choices.centers or _first_centers(outline)] * len(outline.names)
    try:
        design = DesignMatrix(AnovaBasis.of(outline, rows, response.weights, counts), rows)
        while True:
            is_first = fit is None
            for step in _scoring_steps(design, response, choices.criterion, counts):
                fit = step if is_first else fit  # one that was finished is better meanwhile
            fit = step
            if choices.overdispersion and fit.is_overdispersed:
                response = replace(response, family=QuasiPoisson())
            elif not is_pruned and (larger := _grown(outline, rows, fit)):
                design, counts = DesignMatrix(larger[0], rows), larger[1]
            elif not is_pruned and (smaller := _pruned(fit)).size < fit.basis.size:
                design, is_pruned = DesignMatrix(smaller, rows), True
            else:
                return fit if budget.out_of_time() else _solved(fit, design)
    except OutOfTime:
        if fit is not None:
            return fit
        with budget.without_deadline().active():
            design = DesignMatrix(AnovaBasis.constant(outline), rows)
            return next(_scoring_steps(design, response, choices.criterion, counts))


def _first_centers(outline: Outline) -> int:
    """Few terms get many centres at once. Detail that is finer than the centres cannot show that it needs more."""
    curves = sum({Cubic: 1, Periodic: 1, Surface: 3}.get(type(term), 0) for term in outline.mains)
    curves = max(1, curves + 3 * len(outline.pairs))
    usual = int(np.clip(_FIRST_FUNCTIONS // curves, *_FIRST_CENTERS))
    return max(_FEWEST_CENTERS, min(usual, _MOST_FIRST_FUNCTIONS // curves))


def _grown(outline: Outline, rows: Floats, fit: Smoothed) -> tuple[AnovaBasis, list[int]] | None:
    """A larger basis and its centres, if some terms need one and can have it."""
    counts = np.minimum(np.multiply(fit.centers, 1 + fit.crowded), _MOST_CENTERS).tolist()
    if counts == fit.centers or fit.ridge.df.sum() > _CROWDED * len(rows):
        return None
    try:
        basis = AnovaBasis.of(outline, rows, fit.response.weights, counts)
    except TooLarge:
        return None
    return (basis, counts) if basis.size > fit.basis.size else None


def _pruned(fit: Smoothed) -> AnovaBasis:
    """The basis in which each interaction has only the orders that REML prefers.

    Its products are many, and under one λ those that hold only noise can add a tenth to the error.
    """
    basis, is_kept = fit.basis, np.ones(fit.basis.size, bool)
    for term in (term for term, members in enumerate(basis.members) if len(members) == 2):
        orders = basis.orders(term)
        candidates = [orders <= most for most in _ORDERS if most < orders.max()] + [orders >= 0]
        with _blas_for(basis.size):
            is_kept &= candidates[fit.problem.likeliest(fit.logs, basis.owners == term, candidates)]
    return basis.restricted(is_kept)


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
        yield (fit := Smoothed(response, basis, problem, ridge, logs, origin + coef, f, centers, step + 1))
        Budget.current().progress.report(n, distance := float(move @ A @ move) / fit.variance, _STILL)
        if family.loss.quadratic or distance <= _STILL:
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


def _solved(fit: Smoothed, design: DesignMatrix) -> Smoothed:
    """The certified solution under the chosen penalties.

    Divided by the roots of their penalties, the functions are the features of a linear kernel, and the unit vectors
    are centres that span it. The constant is the null space.
    """
    response, roots = fit.response, np.sqrt(fit.ridge.penalties)
    scales = np.r_[0.0, 1 / roots[1:]]
    family, size = response.family, len(roots)
    blocks = design.as_blocks(scales, response.y, response.weights)
    data = SampledData.sampling(blocks, response.y, None, Schema("", True, "regression"), 1, 0, False, None)
    risk = Risk(family.loss, family.factor)
    centers = CenterChoice(np.eye(size), size)
    data = replace(data, is_mapped=True)  # the kernel's values are the rows themselves, so they are not stored again
    form = Formulation(data, Linear(), NullSpace(True), Outputs.of((), risk), risk, centers=centers)
    start = LastFit(linear_function((roots * fit.coef)[None], fit.coef[:1], ()), None)
    with _blas_for(size):
        fitted = fit_model(form, Settings(_TOL, memory=Budget.current().memory), start)
    if not math.isfinite(fitted.certificate.kkt_violation):
        return fit
    coef = np.r_[fitted.function.intercept, (scales * fitted.function.weights)[1:]]
    steps = fit.steps + int(fitted.steps.sum())
    return replace(fit, coef=coef, f=design.times(coef), steps=steps, certificate=fitted.certificate)
