"""The problem that every fit poses: minimise ½‖h‖² + C Σ w_i L(y_i, f(x_i)), or one of its relatives.

f is h plus any combination of the null space's functions. A `Problem` holds the rows, and its `Objective` says what is
minimised on them. Stating a problem computes no kernel values.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Array, Floats, Indices, Mask
from mercer.compute.linalg import least_squares
from mercer.gram import Gram
from mercer.gram.derived import CoupledGram
from mercer.losses import DualTerms, Loss
from mercer.problems.basis import Basis, ConstrainedProblem, Factored
from mercer.problems.certificate import Solution
from mercer.problems.conditions import make_terms
from mercer.problems.dual import DualQP
from mercer.problems.smooth import SmoothProblem, best_constant

Form = DualQP | ConstrainedProblem | SmoothProblem


@dataclass(frozen=True, eq=False)
class Problem:
    """An objective on some rows of a Gram; or a batch of such problems, end to end.

    Attributes
    ----------
    y : the targets, of shape (n,) or (n, outputs). Those of a pair of classes are ±1.
    weights : a weight of 0 holds a row out, but a solution still has f there.
    functions : the null space at the rows, one function in each column.
    starts : in a batch, where each problem's rows start, and then their number. A batch's problems are class pairs,
        which are so many and so small that an object for each would cost more than solving it.
    features : functions that span the kernel's at the rows, if they are known and the fit interpolates.
    """

    gram: Gram
    rows: Indices
    y: Floats
    weights: Floats
    functions: Floats
    objective: "Objective"
    starts: Indices | None = None
    features: Floats | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def count(self) -> int:
        """The number of problems in the batch."""
        return 1 if self.starts is None else len(self.starts) - 1

    @property
    def has_only_intercept(self) -> bool:
        return self.functions.shape[1] == 1 and bool((self.functions == 1).all())

    def part(self, number: int) -> tuple[slice, "Problem"]:
        """One problem's variables, and that problem."""
        if self.starts is None:
            return slice(None), self
        own = slice(self.starts[number], self.starts[number + 1])
        return own, Problem(
            self.gram, self.rows[own], self.y[own], self.weights[own], self.functions[own], self.objective
        )

    def solved_parts(self, solution: Solution) -> list[tuple["Problem", Solution]]:
        """Each problem of the batch, with its solution."""
        if self.starts is None:
            return [(self, solution)]
        parts = map(self.part, range(self.count))
        return [(problem, solution.part(number, own)) for number, (own, problem) in enumerate(parts)]

    def on(self, variables: Indices) -> "Problem":
        """The problem with only these variables, which are in order."""
        starts = None if self.starts is None else np.searchsorted(variables, self.starts)
        y, weights, functions = self.y[variables], self.weights[variables], self.functions[variables]
        return Problem(self.gram, self.rows[variables], y, weights, functions, self.objective, starts)

    def without(self, held: Indices | Mask | int) -> "Problem":
        """The problem with these variables held out."""
        weights = self.weights.copy()
        weights[held] = 0.0
        return replace(self, weights=weights)

    def sums(self, values: Floats) -> Any:
        """The sum of a value of each variable: one number, or in a batch one for each problem."""
        return values.sum() if self.starts is None else np.add.reduceat(values, self.starts[:-1])

    def spread(self, values: Any) -> Any:
        """A value of each problem, for each of its variables."""
        return values if self.starts is None else np.repeat(values, np.diff(self.starts), axis=0)

    def values(self, solution: Solution) -> Floats:
        """f at every row, held out or not."""
        if self.starts is None:
            return np.asarray(solution.h + self.functions @ solution.null_coef)
        return np.asarray(solution.h + (self.functions * self.spread(solution.null_coef.T)).sum(axis=1))


class Objective:
    """What is minimised. A kind of objective defines `form`, and the rest only if its form has other variables.

    Attributes
    ----------
    sums_to_zero : whether a constant in the null space makes the coefficients sum to zero.
    """

    sums_to_zero: ClassVar[bool] = True

    @property
    def convex(self) -> bool:
        return True

    def form(self, problem: Problem) -> Form:
        """The problem as a solver takes it. Only a `DualQP` can be a batch."""
        raise NotImplementedError

    def variables(self, problem: Problem, form: Any, coef: Floats) -> Floats:
        """A start for the form, given a coefficient for each row."""
        return coef

    def coefficients(self, problem: Problem, variables: Floats) -> Floats:
        """A coefficient for each row, given the form's variables."""
        return variables

    def restate(self, problem: Problem, form: Any, solution: Solution, tol: float) -> Solution:
        """The form's solution as the problem's: with a coefficient for each row, and in the units of the C form."""
        return solution

    def at_fixed_c(self, problem: Problem, solution: Solution) -> Problem:
        """A problem with the same solution, whose objective does not change when rows are held out."""
        return problem

    def guess_null_coef(self, problem: Problem, h: Floats) -> Floats:
        """A usable null-space part beside these values of h, for a fit that had no time to find its own."""
        root = np.sqrt(problem.weights)
        return least_squares(root[:, None] * problem.functions, (root * (problem.y - h).T).T)


@dataclass(frozen=True, eq=False)
class Risk(Objective):
    """The regularized risk, ½‖h‖² + C Σ w_i L(y_i, f_i). A cap on the loss is left out of its form.

    Attributes
    ----------
    C : a number, which may be infinite. Until a `Coding` picks among them, it may have an entry for each output.
    from_lam : whether it was λ = 1/(2nC) that was given, so that C would be larger with fewer rows.
    """

    loss: Loss
    C: Any
    from_lam: bool = False

    @property
    def convex(self) -> bool:
        return bool(self.loss.convex)

    @property
    def interpolates(self) -> bool:
        """Whether this is least squares with no penalty."""
        return self.loss.quadratic and np.inf == self.C

    def costs(self, problem: Problem) -> Floats:
        """C·w for each row."""
        return self.C * problem.weights if np.inf > self.C else product_with_zero(self.C, problem.weights)

    def form(self, problem: Problem) -> Form:
        """The dual, if the loss has dual terms, and otherwise the primal."""
        gram, rows, C = problem.gram, problem.rows, self.costs(problem)
        if (dual := self.loss.dual_terms(problem.y)) is None:
            return SmoothProblem(gram, rows, self.loss, problem.y, C, Basis.of(problem.functions, C > 0))
        terms = _weighted_terms(dual, C, self.loss)
        unit = target_unit(terms["target"], C)
        if problem.has_only_intercept or not problem.functions.size:
            return DualQP(gram, rows, terms, (0.0,) * problem.functions.shape[1], unit, problem.starts)
        return ConstrainedProblem(gram, rows, terms, Basis.of(problem.functions, C > 0), unit)

    def guess_null_coef(self, problem: Problem, h: Floats) -> Floats:
        if not h.any():
            constant = best_constant(self.loss, problem.y, problem.weights).reshape(problem.y.shape[1:])
            problem = replace(problem, y=np.zeros(problem.y.shape) + constant)
        return super().guess_null_coef(problem, h)


@dataclass(frozen=True, eq=False)
class JointHinge(Objective):
    """Lee, Lin and Wahba's machine: ½ Σ_j ‖h_j‖² + C Σ_i w_i Σ_{j ≠ class of i} (f_j(x_i) + 1/(k-1))₊.

    The k functions sum to zero. It is one quadratic program, with a variable for each row and wrong class. A row of y
    is 1 in its class's column, and otherwise 0.
    """

    C: float

    def form(self, problem: Problem) -> Form:
        k, (points, outputs) = problem.y.shape[1], self._wrong(problem).nonzero()
        terms = make_terms(np.full(len(points), -1 / (k - 1)), -self.C * problem.weights[points], 0.0)
        width = problem.functions.shape[1]
        columns = (k * np.arange(width) + outputs[:, None]).ravel()
        layout = problem.functions[points].ravel(), columns, width * np.arange(len(points) + 1)
        functions = Factored(
            sparse.csr_array(layout, (len(points), width * k)), np.kron(np.eye(width), np.eye(k) - 1 / k)
        )
        gram = CoupledGram(problem.gram, problem.rows[points], outputs, k)
        return ConstrainedProblem(
            gram, np.arange(len(points)), terms, Basis.of(functions, terms["low"] < 0), 1 / (k - 1)
        )

    def variables(self, problem: Problem, form: Any, coef: Floats) -> Floats:
        wrong = self._wrong(problem)
        return np.asarray((coef - coef[~wrong][:, None])[wrong])

    def coefficients(self, problem: Problem, variables: Floats) -> Floats:
        coef = np.zeros(problem.y.shape)
        coef[self._wrong(problem)] = variables
        return np.asarray(coef - coef.mean(axis=1, keepdims=True))

    def restate(self, problem: Problem, form: Any, solution: Solution, tol: float) -> Solution:
        wrong, h, error = self._wrong(problem), np.zeros(problem.y.shape), np.zeros(problem.y.shape)
        h[wrong], error[wrong] = solution.h, solution.error
        h[~wrong], error[~wrong] = -h.sum(axis=1), error.sum(axis=1)
        null_coef = solution.null_coef.reshape(-1, wrong.shape[1])
        null_coef = null_coef - null_coef.mean(axis=1, keepdims=True)
        return replace(solution, coef=self.coefficients(problem, solution.coef), null_coef=null_coef, h=h, error=error)

    def guess_null_coef(self, problem: Problem, h: Floats) -> Floats:
        return super().guess_null_coef(replace(problem, y=simplex(problem.y)), h)

    def _wrong(self, problem: Problem) -> Mask:
        return np.asarray(problem.y.argmax(axis=1)[:, None] != np.arange(problem.y.shape[1]))


def simplex(members: Floats) -> Floats:
    """Targets that sum to zero: 1 for a row's own class, and -1/(k - 1) for the others."""
    k = members.shape[1]
    return (k * members - 1) / (k - 1)


def product_with_zero(a: Any, b: Any) -> Any:
    """a·b, where 0 outranks infinity: a row of no weight is held out even under a hard margin."""
    with np.errstate(invalid="ignore"):
        product = np.multiply(a, b)
    product[np.isnan(product)] = 0.0
    return product


def target_unit(y: Floats, weights: Floats) -> float:
    """`tol` is absolute, as in LIBSVM, until the targets span less than 1: it would then swallow them."""
    used = y[weights > 0]
    return min(1.0, float(used.max() - used.min())) or 1.0


def _weighted_terms(dual: DualTerms, C: Floats, loss: Loss) -> Array:
    """The terms of C·L."""
    try:
        target, low, high, tube, above, below = (np.asarray(field, np.float64) for field in dual)
        terms = make_terms(np.full(C.shape, target), product_with_zero(low, C), product_with_zero(high, C), tube=tube)
        for name, curvature in (("above", above), ("below", below)):
            if curvature.any():
                terms[name] = curvature / np.where(C > 0, C, 1.0)
    except (TypeError, ValueError):
        raise ValueError(f"{loss!r} must give DualTerms whose fields are numbers, or arrays like y.") from None
    sizes = np.concatenate((tube, above, below), axis=None)
    if not (low.max() <= 0 <= high.min() and np.isfinite(target).all() and 0 <= sizes.min() <= sizes.max() < np.inf):
        raise ValueError(
            f"The dual terms of {loss!r} are not valid: they need low <= 0 <= high, a finite target, "
            "and a tube and curvatures that are finite and not negative."
        )
    return terms
