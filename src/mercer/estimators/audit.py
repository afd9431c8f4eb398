"""A check that a model's own function is the one that its solver certified.

The solver works on the Gram of all the rows. The model has only its centres, measures distances from their middle, and
under a linear kernel keeps weights and an intercept about the origin. In exact arithmetic the two agree. Where
coefficients cancel to many digits they do not, and what they differ by counts against the tolerance.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Floats, Indices
from mercer.data.collections import take
from mercer.gram import Gram
from mercer.kernels import Expansion
from mercer.kernels.base import FusedKernel
from mercer.problems import Certificate

if TYPE_CHECKING:
    from mercer.estimators.base import Output, Task, Training

_VALUE_ROUNDOFFS = 1e5  # of a fused kernel's value, at its worst: a distance from norms, in many dimensions
_PROBES = 8  # rows that are compared first, beside the longest; a user's kernel may be slow
_UNSEEN = 100.0  # the most by which another row is taken to differ, over the worst of the probes
_BLOCK_VALUES = 1 << 22  # 32 MB of kernel values at a time


@dataclass(eq=False)
class Audit:
    """Compares `function` with the Gram's products. `task` gives each problem's share of the training data."""

    function: Expansion
    gram: Gram
    training: "Training"
    task: Callable[[int], "Task"]
    origin: Floats | None
    n_jobs: int | None

    def certify(self, number: int, output: "Output") -> Certificate:
        """The certificate of the function's outputs for one problem."""
        certificate = output.certificate
        if not (certificate.converged or certificate.parts) or _bears(output, self._estimate(number, output)):
            return certificate
        columns = slice(number, number + math.prod(output.coef.shape[1:]))
        errors = self._differences(output, self._probes, lambda: self._at_probes[:, columns])
        if not _bears(output, _UNSEEN * errors.max()):
            rows, part = self.task(number).rows, self.function.outputs(columns)
            errors = np.maximum(errors, self._differences(output, rows, lambda: self._values(part, rows)))
        return certificate.with_error(errors, output.tolerance, output.coef)

    def _estimate(self, number: int, output: "Output") -> float:
        """A generous estimate of the function's rounding error, which is infinite where nothing is known of that."""
        if self._roundoff == math.inf:
            return math.inf
        size = math.sqrt(np.vdot(output.coef, output.coef))
        return self._roundoff * size * (math.sqrt(len(output.coef)) + _VALUE_ROUNDOFFS) + self._level_errors[number]

    @cached_property
    def _roundoff(self) -> float:
        """That of the largest kernel value."""
        is_known = self.function.null_space is None and isinstance(self.function.kernel, FusedKernel)
        return 2.0**-52 * float(self.gram.lengths.max()) ** 2 if is_known else math.inf

    @cached_property
    def _level_errors(self) -> list[float]:
        """Those of each problem's intercept, and of a linear kernel's weights where they meet the origin."""
        f = self.function
        sizes = abs(f.intercept) + (0.0 if self.origin is None else abs(self.origin) @ abs(f.weights))
        errors: list[float] = (2.0**-52 * np.atleast_1d(sizes)).tolist()
        return errors if sparse.issparse(f.stored_coef) else [max(errors)]

    @cached_property
    def _probes(self) -> Indices:
        used = self.training.weights.nonzero()[0]
        return np.union1d(used[:: 1 + len(used) // _PROBES], used[self.gram.lengths[used].argmax()])

    @cached_property
    def _at_probes(self) -> Floats:
        return self._values(self.function, self._probes)

    def _values(self, function: Expansion, rows: Indices) -> Floats:
        batches = function.batches(take(self.training.X, rows), self.n_jobs, float32=False)
        return np.hstack([values for _, values, _ in batches]).T

    def _differences(self, output: "Output", rows: Indices, delivered: Callable[[], Floats]) -> Floats:
        """For each of a problem's outputs, the most by which the model's values on these rows are not the solver's."""
        width = math.prod(output.coef.shape[1:])
        coef, levels = output.coef.reshape(-1, width), output.levels.reshape(-1, width)
        h = self.gram.matmat(rows, output.rows, coef.T.copy(), float32=False)[0].T if len(coef) else 0.0
        if self.function.kernel.costly:  # the Gram has the values that it would give, and only their sums differ
            runs = np.array_split(rows, 1 + len(rows) * len(coef) // _BLOCK_VALUES)
            theirs = np.vstack([self.gram.block(run, output.rows) @ coef for run in runs])
        else:
            theirs = delivered() - self.training.functions_at(rows) @ levels
        return np.asarray(abs(theirs - h).max(axis=0))


def _bears(output: "Output", error: float) -> bool:
    """Whether the problem's conditions would still hold after such an error in f."""
    allowed, sensitivity = output.tolerance
    steepest = sensitivity if isinstance(sensitivity, float) else float(sensitivity.max())
    return output.certificate.kkt_violation + steepest * float(error) <= allowed
