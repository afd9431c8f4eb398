"""Kernels that run on the fused tiles."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from mercer.compute.arrays import Collection, Floats, Matrix
from mercer.compute.formula import Formula
from mercer.data.collections import variance
from mercer.gram import Gram
from mercer.gram.fused import FusedGram
from mercer.kernels.algebra import Kernel


class FusedKernel(Kernel):
    """A kernel that is a scalar profile of a dot product or a distance, and so runs on the fused tiles."""

    @property
    def definite(self) -> bool:
        return True

    def formula(self) -> Formula:
        """The metric and the profile. The kernel is resolved."""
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


def gamma_by_rule(rule: str, features: int, spread: float) -> float:
    """The number that "scale" or "auto" stands for, given the variance of X."""
    gamma = 1 / features if rule == "auto" else 1 / (features * spread) if spread else 1.0
    if not 0 < gamma < np.inf:
        raise ValueError(
            "The dual coefficients or intercepts are not finite: the variance of X is outside the range of "
            "float64. Scale X, for example with StandardScaler."
        )
    return gamma
