"""From a loss and a null space to the kind of problem that suits them."""

from dataclasses import dataclass, replace

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices, Mask
from mercer.gram import Gram
from mercer.gram.derived import CoupledGram
from mercer.losses import DualTerms, Loss
from mercer.problems.basis import Basis
from mercer.problems.conditions import make_terms
from mercer.problems.constrained import ConstrainedProblem
from mercer.problems.dual import DualQP, Solution
from mercer.problems.smooth import SmoothProblem
from mercer.problems.svm import target_unit


@dataclass(eq=False)
class Problem:
    """Minimise ½‖h‖² + Σ prices_i L(y_i, f_i), where f is h plus any combination of the null space's functions.

    Attributes
    ----------
    prices : C times each row's weight. A price of 0 holds the row out.
    functions : the null space at the rows, one function in each column. A solution's levels multiply them.
    weights : with infinite prices, the rows' weights, which share out a residual that no function removes.
    features : with infinite prices, functions that span the kernel's at the rows, if they are known.
    """

    gram: Gram
    rows: Indices
    loss: Loss
    y: Floats
    prices: Floats
    functions: Floats
    weights: Floats | None = None
    features: Floats | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def values(self, solution: Solution) -> Floats:
        """f at every row, held out or not."""
        return np.asarray(solution.h + self.functions @ solution.levels)

    def without(self, held: Indices | Mask) -> "Problem":
        prices = self.prices.copy()
        prices[held] = 0.0
        return replace(self, prices=prices)

    def form(self) -> DualQP | ConstrainedProblem | SmoothProblem:
        """The dual, if the loss has dual terms, and otherwise the primal. A cap on the loss is left out."""
        dual, used = self.loss.dual_terms(self.y), self.prices > 0
        if dual is None:
            return SmoothProblem(self.gram, self.rows, self.loss, self.y, self.prices, Basis.of(self.functions, used))
        terms = _priced(dual, self.prices, self.loss)
        unit = target_unit(terms["target"], self.prices)
        if self.functions.shape[1] <= 1 and (self.functions == 1).all():
            return DualQP(self.gram, self.rows, terms, (0.0,) * self.functions.shape[1], unit)
        return ConstrainedProblem(self.gram, self.rows, terms, Basis.of(self.functions, used), unit)


@dataclass(eq=False)
class Multicategory:
    """Lee, Lin and Wahba's machine: minimise ½ Σ_j ‖h_j‖² + Σ_i prices_i Σ_{j ≠ label_i} (f_j(x_i) + 1/(k-1))₊.

    The k functions sum to zero. It is one quadratic program, with a variable for each row and wrong class.
    """

    gram: Gram
    rows: Indices
    labels: Indices
    k: int
    prices: Floats
    functions: Floats

    def __post_init__(self) -> None:
        self._wrong = self.labels[:, None] != np.arange(self.k)
        self._coupling = np.eye(self.k) - 1 / self.k

    def form(self) -> ConstrainedProblem:
        points, outputs = self._wrong.nonzero()
        terms = make_terms(np.full(len(points), -1 / (self.k - 1)), -self.prices[points], 0.0)
        functions = (self.functions[points, :, None] * self._coupling[outputs, None, :]).reshape(len(points), -1)
        gram, basis = CoupledGram(self.gram, self.rows[points], outputs, self.k), Basis.of(functions, terms["low"] < 0)
        return ConstrainedProblem(gram, np.arange(len(points)), terms, basis, 1 / (self.k - 1))

    def variables(self, coef: Floats) -> Floats:
        """The program's coefficients, from the functions'."""
        return np.asarray((coef - coef[~self._wrong][:, None])[self._wrong])

    def by_class(self, solution: Solution) -> Solution:
        """The program's solution, with a column for each function."""
        coef, h, error = (np.zeros(self._wrong.shape) for _ in range(3))
        coef[self._wrong], h[self._wrong], error[self._wrong] = solution.coef, solution.h, solution.error
        h[~self._wrong], error[~self._wrong] = -h.sum(axis=1), error.sum(axis=1)
        levels = solution.levels.reshape(-1, self.k) @ self._coupling
        return replace(solution, coef=coef - coef.mean(axis=1, keepdims=True), levels=levels, h=h, error=error)


def _priced(dual: DualTerms, prices: Floats, loss: Loss) -> Array:
    """The terms of prices·L."""
    try:
        target, low, high, tube, above, below = (np.broadcast_to(field, prices.shape).astype(float) for field in dual)
    except (TypeError, ValueError):
        raise ValueError(f"{loss!r} must give DualTerms whose fields are numbers, or arrays like y.") from None
    sizes = np.array([tube, above, below])
    if not ((low <= 0) & (high >= 0) & np.isfinite(target) & (np.isfinite(sizes) & (sizes >= 0)).all(axis=0)).all():
        raise ValueError(
            f"The dual terms of {loss!r} are not valid: they need low <= 0 <= high, a finite target, "
            "and a tube and curvatures that are finite and not negative."
        )
    used = prices > 0
    prices = np.where(used, prices, 1.0)
    low, high = np.where(used, low * prices, 0.0), np.where(used, high * prices, 0.0)
    return make_terms(target, low, high, tube=tube, above=above / prices, below=below / prices)
