"""Kernels that run on the fused tiles."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from mercer.compute.arrays import Array, Collection, Floats, Matrix
from mercer.compute.derivatives import Pairs, profile_and_slope
from mercer.compute.formula import DOT, MANHATTAN, POLYHARMONIC, SQUARED, TANH, Formula
from mercer.data.collections import variance
from mercer.gram import Gram
from mercer.gram.fused import FusedGram
from mercer.kernels.algebra import Kernel
from mercer.kernels.learnable import Differentiated, Gradients


class FusedKernel(Kernel):
    """A kernel that is a scalar profile of a dot product or a distance, and so runs on the fused tiles."""

    @property
    def definite(self) -> bool:
        return True

    def formula(self) -> Formula:
        """Return the metric and the profile that the compiled tiles evaluate. The kernel is resolved.

        Returns
        -------
        Formula
            Those two, with their constants.
        """
        raise NotImplementedError

    def resolve(self, X: Collection, weights: Floats | None = None, names: Sequence[str] | None = None) -> Self:
        kernel = super().resolve(X, weights, names)
        if isinstance(rule := getattr(kernel, "gamma", None), str):
            X = self.points(X)
            spread = variance(X, weights) if rule == "scale" and X.shape[0] else 1.0
            kernel.gamma = gamma_by_rule(rule, X.shape[1], spread)
        return kernel

    def block(self, X: Matrix, Z: Matrix) -> Floats:
        return self(X, Z)

    def evaluator(self, centers: Matrix) -> Gram:
        return FusedGram(self.formula(), centers)

    def differentiate(self, X: Collection, dtype: DTypeLike = np.float64, by_points: bool = False) -> Differentiated:
        formula = self.formula()
        if formula.metric not in (DOT, SQUARED, MANHATTAN) or formula.profile in (TANH, POLYHARMONIC):
            return super().differentiate(X, dtype, by_points)
        pairs = Pairs(formula.metric, X, dtype)
        values, slopes = profile_and_slope(formula, pairs.values)

        def backward(G: Array) -> Gradients:
            B = G * slopes
            return Gradients(self._gradients(B, pairs.values), pairs.backward(B) if by_points else None)

        return Differentiated(values, backward)

    def _gradients(self, B: Array, t: Array) -> dict[str, Any]:
        """Those in the learnable parameters, given the derivatives B in the metric's values t."""
        return {}


def gamma_by_rule(rule: str, features: int, spread: float) -> float:
    """The number that "scale" or "auto" stands for, given the variance of X."""
    gamma = 1 / features if rule == "auto" else 1 / (features * spread) if spread else 1.0
    if not 0 < gamma < np.inf:
        raise ValueError(
            "The dual coefficients or intercepts are not finite: the variance of X is outside the range of "
            "float64. Scale X, for example with StandardScaler."
        )
    return gamma
