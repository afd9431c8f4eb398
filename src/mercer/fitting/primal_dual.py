"""A fitted function on its training rows, in the terms of a textbook: α, slacks, and the objective's two terms."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import memory_bytes
from mercer.fitting.coding import SumToZero
from mercer.fitting.formulation import Formulation
from mercer.kernels import Expansion
from mercer.losses import EpsilonInsensitive, Hinge
from mercer.problems import Certificate, Objective, Risk
from mercer.problems.problem import JointHinge
from mercer.problems.svm import NuClassification, NuRegression, OneClass

_BYTES_PER_CELL = 96  # for each row and output: f, the four results, and their copies in passing
_AGREEMENT = 1e-6  # of an objective, beside what its certificate leaves open


@dataclass(frozen=True, eq=False, repr=False)
class PrimalDual:
    """A fit's dual variables, slacks and objective, which a model's `primal_dual` method returns.

    The objective is risk + penalty = (1/n) Σ w_i L(y_i, f(x_i)) + λ‖h‖², where n is the sum of the sample weights.
    That is the certificate's `primal` over nC, or for the joint hinge over 2nC.

    With several pairs of classes or outputs, each array has a column for each output of `function_`, and each number
    becomes an array with an entry for each. A row that is not in a pair has 0 there, and a margin of NaN. A joint fit
    is one problem, so it has one risk and one penalty.

    Attributes
    ----------
    alpha : ndarray of shape (n,) or (n, outputs), or None
        The dual variables. For a classifier, h = Σ α_i y_i K(x_i, ·), and under the hinge loss 0 ≤ α_i ≤ C·w_i.
        For any other model they are `coef`, which a textbook writes α - α* in a regression.
    coef : ndarray of shape (n,) or (n, outputs), or None
        The signed coefficients, with h = Σ coef_i K(x_i, ·). This and `alpha` are None for `LinearSVC`, `LinearSVR`
        and a fit on centres, which keep no coefficient for each row.
    margins : ndarray of shape (n,) or (n, outputs)
        For a classifier, y·f(x). For a regressor, the residual: y less the prediction. For one class, f(x).
    slacks : ndarray of shape (n,) or (n, outputs)
        How far each row is from where it would cost nothing: (1 - y·f)₊ for a classifier, (|residual| - ε)₊ for a
        regressor, and (-f)₊ for one class. In a joint fit of k classes it is (f_j + 1/(k - 1))₊ for each wrong class.
    risk : float or ndarray of shape (outputs,)
        The mean loss. For one class it is the mean slack less ν times the offset.
    penalty : float or ndarray of shape (outputs,)
        The term λ‖h‖². The joint hinge has half of that.
    squared_norm : float or ndarray of shape (outputs,)
        The square of ‖h‖. The margin's width is 2/‖h‖.
    lam, C : float or ndarray of shape (outputs,)
        The penalty's two spellings, with 2nCλ = 1. For `NuSVC` they are those that give the same solution.
    epsilon : float or ndarray of shape (outputs,)
        The half-width of a regression's tube, or 0 if there is none. For `NuSVR` it is the widest that is optimal.

    Examples
    --------
    >>> from mercer import SVC
    >>> X, y = [[-1], [1], [3]], [-1, 1, 1]
    >>> fit = SVC(kernel="linear", C=0.25).fit(X, y).primal_dual(X, y)
    >>> fit.alpha, round(fit.squared_norm, 3)
    (array([0.25, 0.25, 0.  ]), 0.25)
    """

    alpha: Floats | None
    coef: Floats | None
    margins: Floats
    slacks: Floats
    risk: Any
    penalty: Any
    squared_norm: Any
    lam: Any
    C: Any
    epsilon: Any

    @property
    def objective(self) -> Any:
        """The sum of `risk` and `penalty`."""
        return self.risk + self.penalty

    def __repr__(self) -> str:
        with np.printoptions(threshold=6, formatter={"float_kind": "{:.6g}".format}):
            names = "objective", "risk", "penalty", "lam"
            shown = ", ".join(f"{name}={np.array2string(np.asarray(getattr(self, name)))}" for name in names)
        return f"<PrimalDual of {len(self.slacks):,} rows: {shown}>"


def primal_dual(form: Formulation, f: Expansion, support: Indices | None, squared_norms: Any) -> PrimalDual:
    """The record of a function on a formulation's rows. `support` has its centres' row numbers, if they are rows."""
    data, coding, outputs = form.data, form.coding, np.size(f.intercept)
    if _BYTES_PER_CELL * len(data) * outputs > memory_bytes():
        raise ValueError(
            f"A table of {len(data):,} rows by {outputs:,} outputs would not fit in memory. "
            "function_.stored_coef has the coefficients that are not 0."
        )
    n, everyone, values = data.weights.sum(), np.ones(len(data), bool), f.evaluate(data.X).reshape(len(data), -1)
    coef, alpha, slacks = np.zeros((3, *values.shape))
    margins = np.full(values.shape, np.nan)
    risks, epsilons = np.zeros((2, outputs))
    C = np.full(outputs, np.inf)  # an output that has no problem has no penalty
    if support is not None:
        coef[support] = f.coef.reshape(len(support), outputs)
    for number in range(len(coding)):
        numbers = range(number, number + 1)
        rows, y, _ = coding.encode(numbers, data.targets, everyone)
        own, weights = coding.outputs(numbers), coding.weights(numbers, y, form.weights[rows])
        at, y = np.ix_(rows, own), y.reshape(len(rows), -1)
        objective = _without_nu(coding.objective(form.objective, number), y, values[at], coef[at], weights)
        alpha[at], margins[at], slacks[at], losses = _row_terms(form, objective, y, values[at], coef[at], f.intercept)
        risks[own[: losses.shape[1]]] = weights @ losses / n
        C[own], epsilons[own] = getattr(objective, "C", 1.0), _tube(objective)
    norms, is_joint = np.ravel(squared_norms), isinstance(coding, SumToZero)

    def by_row(table: Floats) -> Floats:
        return table.reshape(len(data), *coding.shape) + 0.0  # with no -0.0

    def by_problem(numbers: Floats) -> Any:
        return float(numbers.sum()) if is_joint or outputs == 1 else numbers

    # The joint hinge's own problem has twice the model's C.
    cost = float(form.objective.C) if is_joint and isinstance(form.objective, Risk) else by_problem(C)
    return PrimalDual(
        alpha=None if support is None else by_row(alpha),
        coef=None if support is None else by_row(coef),
        margins=by_row(margins),
        slacks=by_row(slacks),
        risk=by_problem(risks),
        penalty=by_problem(norms / (2 * n * C)),
        squared_norm=by_problem(norms),
        lam=1 / (2 * float(n) * cost),
        C=cost,
        epsilon=by_problem(epsilons),
    )


def is_certified(found: PrimalDual, form: Formulation, certificate: Certificate) -> bool:
    """Whether the objective is the certificate's, as it is for the fit's own targets, weights and penalty."""
    if not certificate.converged or certificate.centers is not None or np.isinf(found.C).any():
        return True  # the certificate's objective may then be that of a function near this one
    parts = certificate.parts or (certificate,)
    is_doubled = isinstance(form.coding.objective(form.objective, 0), JointHinge)
    scales = (1 + is_doubled) * form.data.weights.sum() * found.C  # from the λ form to the certificate's
    ours, theirs = np.sum(found.objective * scales), sum(part.primal for part in parts)
    doubt = sum(part.gap_error + (abs(part.gap) if math.isfinite(part.gap) else 0.0) for part in parts)
    # Where no row is on the edge of a ν tube, the solver may have taken a narrower one that is as good.
    by_row = certificate.resolution + found.epsilon * isinstance(form.objective, NuRegression)
    return bool(abs(ours - theirs) <= _AGREEMENT * abs(theirs) + doubt + np.sum(scales * by_row))


def _without_nu(objective: Objective, y: Floats, f: Floats, c: Floats, weights: Floats) -> Objective:
    """The objective with C or ε in place of ν, and the same solution."""
    if isinstance(objective, NuClassification):
        return Risk(Hinge(), abs(c).sum() / (objective.nu * weights.sum()))
    if isinstance(objective, NuRegression):  # the nearest support vectors lie on the tube's edge
        return Risk(EpsilonInsensitive(float(abs(y - f)[c != 0].min()) if c.any() else 0.0), objective.C)
    return objective


def _tube(objective: Objective) -> float:
    terms = objective.loss.dual_terms(np.ones(1)) if isinstance(objective, Risk) else None
    return 0.0 if terms is None else float(np.max(terms.tube))


def _row_terms(
    form: Formulation, objective: Objective, y: Floats, f: Floats, c: Floats, intercept: Any
) -> tuple[Floats, Floats, Floats, Floats]:
    """One subproblem's α, margins, slacks and losses. A loss of all the outputs at once has one column."""
    if isinstance(objective, OneClass):
        slacks = np.maximum(-f, 0.0)
        return c, f, slacks, slacks + objective.nu * intercept
    if form.data.schema.task == "regression":
        assert isinstance(objective, Risk)
        residuals = y - objective.loss.prediction(f)
        return c, residuals, np.maximum(abs(residuals) - _tube(objective), 0.0), _losses(objective, y, f)
    signs, slacks = np.where(y > 0, 1.0, -1.0), np.maximum(1 - y * f, 0.0)
    if isinstance(form.coding, SumToZero):
        slacks = np.where(y > 0, 0.0, np.maximum(f + 1 / (y.shape[1] - 1), 0.0))
    if isinstance(objective, JointHinge):  # its coefficients are those of the dual, less each row's mean
        return (c * y).sum(axis=1, keepdims=True) - c, signs * f, slacks, slacks
    assert isinstance(objective, Risk)
    return signs * c, signs * f, slacks, _losses(objective, y, f)


def _losses(risk: Risk, y: Floats, f: Floats) -> Floats:
    """A user's loss expects one output as a vector."""
    y, f = (y[:, 0], f[:, 0]) if y.shape[1] == 1 else (y, f)
    return risk.loss.value(y, f).reshape(len(y), -1)
