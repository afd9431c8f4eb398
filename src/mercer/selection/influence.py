"""How much a fit leans on each row, from its second-order model: exactly, or by random probes.

If no other row changes its piece of the loss, leaving out row i moves f_i by -c_i·s_i. For the hinge s_i is
Vapnik and Chapelle's squared span. For a smooth loss it is the variance of f_i given the other rows.

The problems here have C = 1, so that their weights hold each row's own C.
"""

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.gram.base import strips
from mercer.losses import Logistic, Loss
from mercer.problems import Problem
from mercer.problems.basis import Basis
from mercer.problems.smooth import Curvature, SmoothProblem
from mercer.solvers import Settings
from mercer.solvers.smooth.linear_system import LinearSystem
from mercer.solvers.smooth.posterior import Posterior

_KINK = 1e8  # the curvature that stands for a kink, in units of the largest coefficient over the spread of f
_SMALL_LEVERAGE = 1e-6  # under this, 1 - (1 - h) has lost too many digits
_PROBE_TOLERANCE = 1e-3  # of a probe's size; its sampling error is far larger


def stiffness(problem: Problem, loss: Loss, c: Floats, f: Floats) -> Floats:
    """Each row's C times the loss's curvature. A free coefficient sits on a kink, which is all but rigid."""
    form = problem.objective.form(problem)
    if isinstance(form, SmoothProblem):
        return np.asarray(problem.weights * loss.curvature(problem.y, f))
    terms, used = form.terms, problem.weights > 0
    free, rigid = (c != 0) & (c > terms["low"]) & (c < terms["high"]), _KINK * abs(c).max() / (form.unit or 1.0)
    # Free rows must fix the null space even with one of them gone. Those nearest to a kink would step in.
    if (missing := problem.functions.shape[1] + 1 - np.count_nonzero(free)) > 0:
        gaps = np.where(free | ~used, np.inf, abs(abs(terms["target"] - f) - terms["tube"]))
        free[np.argsort(gaps, kind="stable")[:missing]] = True
    return np.where(free & used, 1 / np.maximum(np.where(c > 0, terms["above"], terms["below"]), 1 / (rigid or 1)), 0.0)


def spans(problem: Problem, stiff: Floats, wanted: Indices) -> Floats:
    """The squared span s of each of the wanted variables. It factorises the Gram of those that have any stiffness."""
    gram, rows, held = problem.gram, problem.rows, stiff.nonzero()[0]
    posterior = Posterior(gram, rows[held], stiff[held], problem.functions[held])
    remainders, s = np.ones(len(rows)), np.zeros(len(rows))
    remainders[held] = np.clip(posterior.remainders, 1e-300, 1.0)
    direct = remainders < 1 - _SMALL_LEVERAGE
    s[direct] = (1 / remainders[direct] - 1) / stiff[direct]
    others, diagonal = wanted[~direct[wanted]], gram.diag()
    for part in (others[run] for run in strips(len(others), len(held))):
        s[part] = posterior.variances(gram.block(rows[held], rows[part]), diagonal[rows[part]], problem.functions[part])
    return s[wanted]


def responses(problem: Problem, curvature: Floats, probes: Floats, settings: Settings) -> Floats:
    """The change in f, to first order, when the loss's slopes move by -probes. It needs only products with K."""
    # The loss and the labels here only give the linear system its scale.
    labels = np.tile(np.resize([1.0, -1.0], len(problem))[:, None], probes.shape[1])
    basis = Basis.of(problem.functions, problem.weights > 0)
    form = SmoothProblem(problem.gram, problem.rows, Logistic(), labels, problem.weights, basis)
    curvature = np.maximum(curvature, 1e-30)[:, None]
    W = Curvature(problem.weights[:, None] * curvature, joint=False)
    return form.values(LinearSystem(form, settings).solve(W, probes / curvature, _PROBE_TOLERANCE))
