"""Kernels that depend on the points through a distance."""

from collections.abc import Sequence
from typing import Self

from mercer.compute.arrays import Collection, Floats
from mercer.compute.formula import DECAY, SQUARED, Formula
from mercer.kernels.base import FusedKernel
from mercer.parameters import GAMMA, NONE, POSITIVE


class Gaussian(FusedKernel):
    """K(x, z) = exp(-gamma ‖x - z‖²), where gamma = 1/(2 sigma²). Give one of the two; with neither, gamma is 1."""

    _rules = {"gamma": GAMMA | NONE, "sigma": POSITIVE | NONE}

    def __init__(self, gamma: float | str | None = None, sigma: float | None = None) -> None:
        self.gamma, self.sigma = gamma, sigma

    def resolve(self, X: Collection, weights: Floats | None = None, names: Sequence[str] | None = None) -> Self:
        if self.gamma is not None and self.sigma is not None:
            raise ValueError(
                f"Gaussian has both gamma={self.gamma!r} and sigma={self.sigma!r}, which are two spellings of "
                "one width: gamma = 1/(2 sigma²). Set one of them to None (kernel__gamma or kernel__sigma)."
            )
        return super().resolve(X, weights, names)

    def formula(self) -> Formula:
        if self.sigma is not None:
            return Formula(SQUARED, DECAY, 0.5 / float(self.sigma) ** 2)
        return Formula(SQUARED, DECAY, 1.0 if self.gamma is None else float(self.gamma))
