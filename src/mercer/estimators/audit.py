"""A check that a model's own function is the one that its solver certified.

The solver works on the Gram of all the rows. The model has only its centres, measures distances from their middle, and
under a linear kernel keeps weights and an intercept about the origin. In exact arithmetic the two agree. Where
coefficients cancel to many digits they do not, and what they differ by counts against the tolerance.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mercer.compute.arrays import Collection, Floats, Indices
from mercer.gram import Gram
from mercer.kernels import Expansion
from mercer.kernels.collections import take
from mercer.problems import Certificate

if TYPE_CHECKING:
    from mercer.estimators.base import Output, Task

_PROBES = 8  # rows of each problem that are compared first; a user's kernel may be slow
_UNSEEN = 100.0  # the most by which another row is taken to differ, over the worst of the probes
_BLOCK_VALUES = 1 << 22  # 32 MB of kernel values at a time


class Audit:
    """Compares `function` on the training points X with the Gram's products."""

    def __init__(self, function: Expansion, gram: Gram, X: Collection, n_jobs: int | None) -> None:
        self._function, self._gram, self._X, self._n_jobs = function, gram, X, n_jobs

    def is_needless(self, outputs: Sequence["Output"]) -> bool:
        """Whether an estimate of the function's rounding error is within every problem's tolerance."""
        error = self._function.rounding(self._X, self._gram.lengths.max())
        return error is not None and all(_bears(output, error) for output in outputs)

    def certify(self, task: "Task", number: int, output: "Output") -> Certificate:
        """The certificate of the function's share in one problem."""
        if not output.certificate.converged and not output.certificate.parts:
            return output.certificate
        everyone = np.arange(len(task.rows))
        probes = np.union1d(everyone[:: 1 + len(everyone) // _PROBES], self._gram.lengths[task.rows].argmax())
        errors = self._differences(task, number, output, probes)
        if not _bears(output, _UNSEEN * errors.max()):
            errors = np.maximum(errors, self._differences(task, number, output, everyone))
        return output.certificate.with_error(errors, output.tolerance, output.coef)

    def _differences(self, task: "Task", number: int, output: "Output", places: Indices) -> Floats:
        """The largest on these of the task's rows, for each of its outputs."""
        rows, width = task.rows[places], math.prod(output.coef.shape[1:])
        coef, functions = output.coef.reshape(-1, width), task.functions
        h = self._gram.matmat(rows, output.rows, coef.T.copy(), rough=False)[0].T if len(coef) else 0.0
        if self._function.kernel.costly:  # the Gram has the values that it would give, and only their sums differ
            runs = np.array_split(rows, 1 + len(rows) * len(coef) // _BLOCK_VALUES)
            return np.asarray(
                abs(np.vstack([self._gram.block(run, output.rows) @ coef for run in runs]) - h).max(axis=0)
            )
        functions = np.ones((len(rows), 1)) if functions is None else functions[places]
        batches = self._function.batches(take(self._X, rows), self._n_jobs, rough=False)
        delivered = np.hstack([values[number : number + width].copy() for _, values, _ in batches]).T
        return np.asarray(abs(delivered - h - functions @ output.levels.reshape(-1, width)).max(axis=0))


def _bears(output: "Output", error: float) -> bool:
    allowed, sensitivity = output.tolerance
    steepest = sensitivity if isinstance(sensitivity, float) else sensitivity.max()
    return bool(output.certificate.kkt_violation + steepest * error <= allowed)
