"""Kernels that depend on the points through a distance."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Collection, Floats, Matrix
from mercer.compute.formula import CHI_SQUARED, DECAY, DIRECT, MANHATTAN, SQUARED, Formula
from mercer.gram import Gram
from mercer.gram.combined import EntrywiseGram
from mercer.gram.functions import checked
from mercer.gram.fused import FusedGram
from mercer.kernels.algebra import Kernel
from mercer.kernels.fused import FusedKernel
from mercer.parameters import GAMMA, NONE, POSITIVE
from mercer.registry import KERNELS


@KERNELS.register("rbf", "gaussian")
class Gaussian(FusedKernel):
    """K(x, z) = exp(-gamma ‖x - z‖²), where gamma = 1/(2 sigma²). Give one of the two; with neither, gamma is 1."""

    parameter_rules = {"gamma": GAMMA | NONE, "sigma": POSITIVE | NONE}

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


@KERNELS.register("laplacian")
class Laplacian(FusedKernel):
    """K(x, z) = exp(-gamma ‖x - z‖₁). For the Euclidean norm, use `Matern(nu=0.5)`."""

    parameter_rules = {"gamma": GAMMA}

    def __init__(self, gamma: float | str = 1.0) -> None:
        self.gamma = gamma

    def formula(self) -> Formula:
        return Formula(MANHATTAN, DECAY, float(self.gamma))


@KERNELS.register("chi2")
class ChiSquared(FusedKernel):
    """K(x, z) = exp(-gamma Σ (x_k - z_k)² / (x_k + z_k)), for histograms and other non-negative rows."""

    parameter_rules = {"gamma": GAMMA}

    def __init__(self, gamma: float | str = 1.0) -> None:
        self.gamma = gamma

    def formula(self) -> Formula:
        return Formula(CHI_SQUARED, DECAY, float(self.gamma))

    def check_domain(self, X: Matrix) -> None:
        if (least := (X.data if sparse.issparse(X) else X).min(initial=0.0)) < 0:
            raise ValueError(
                f"Negative values in data: ChiSquared compares counts or shares, and X holds {least:g}. "
                "Do not centre X, or use another kernel."
            )


class RadialKernel(Kernel):
    """K(x, z) = profile(‖x - z‖). A subclass stores its parameters and defines `profile`.

    The distances come from the compiled tiles, for dense or sparse points.
    """

    def profile(self, r: Floats) -> Floats:
        """The kernel's value at each of an array of distances."""
        raise NotImplementedError(f"{type(self).__name__} must define profile(r).")

    def block(self, X: Matrix, Z: Matrix) -> Floats:
        return self(X, Z)

    def evaluator(self, centers: Matrix) -> Gram:
        return EntrywiseGram([FusedGram(Formula(DIRECT), centers)], self._from_squares, is_slow=True)

    def _from_squares(self, squares: Floats) -> Floats:
        matrix = np.atleast_2d(squares)
        return checked(self.profile(np.sqrt(matrix)), *matrix.shape).reshape(squares.shape)
