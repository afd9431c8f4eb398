"""The squared loss's fit as a posterior mean (Wahba, 1983): h is a Gaussian process, and the null space is diffuse."""

from functools import cached_property

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.gram import Gram
from mercer.gram.derived import ProjectedGram
from mercer.problems.basis import Basis
from mercer.solvers.smooth.preconditioners import eliminate, factorize

_BATCH = 512  # columns of the inverse at a time


class Posterior:
    """From a factor of B = I + SKS, where S² holds each row's weight over nλ. Variances are in units of K."""

    def __init__(self, gram: Gram, rows: Indices, precisions: Floats, functions: Floats) -> None:
        self._s, self._basis = np.sqrt(precisions)[:, None], Basis.of(functions, precisions > 0)
        T = self._basis.T
        self._A = np.zeros_like(T)
        if gram.needs_null_space:  # a kernel that differs by TAᵀ + ATᵀ gives the same posterior
            gram, rows = ProjectedGram(gram, rows, T), np.arange(len(rows))
            self._A = gram.A
        self._solve = factorize(gram, rows, self._s[:, 0])
        self._through, self._inverse = eliminate(self._solve, self._s * T)

    @cached_property
    def degrees_of_freedom(self) -> float:
        """The trace of the matrix that takes y to f."""
        return float(len(self._s) - self.remainders.sum())

    @cached_property
    def remainders(self) -> Floats:
        """1 less each row's leverage, which is that matrix's diagonal."""
        n = len(self._s)
        diagonal = np.concatenate([self._solve(np.eye(n, _BATCH, -at))[at:].diagonal() for at in range(0, n, _BATCH)])
        return np.asarray(diagonal - np.sum((self._through @ self._inverse) * self._through, axis=1))

    def variances(self, between: Floats, own: Floats, functions: Floats) -> Floats:
        """Of f at new points, given K(rows, new), K(x, x) and the null space's functions there."""
        t = (functions @ self._basis.mixing).T
        scaled = self._s * (between - self._A @ t)
        left = t - self._through.T @ scaled
        explained = np.einsum("ij,ij->j", scaled, self._solve(scaled))
        return np.asarray(np.maximum(own - explained + np.einsum("ij,ij->j", left, self._inverse @ left), 0.0))
