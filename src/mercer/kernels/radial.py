"""Kernels that depend on the points through a distance."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Collection, Floats, Indices, Matrix
from mercer.compute.formula import CHI_SQUARED, DECAY, DIRECT, MANHATTAN, MATERN, SQUARED, Formula
from mercer.compute.points import median_row, shifted
from mercer.kernels.base import FusedKernel, Kernel
from mercer.kernels.bessel import matern_profile
from mercer.kernels.evaluator import Evaluator, checked
from mercer.kernels.fused import FusedEvaluator
from mercer.kernels.given import MappedEvaluator
from mercer.parameters import GAMMA, NONE, POSITIVE, Rule, number
from mercer.registry import KERNELS

_MAX_NU = 1000  # its table costs nu steps, and here it is already within 0.0003 of the Gaussian's


@KERNELS.register("rbf", "gaussian")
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


@KERNELS.register("laplacian")
class Laplacian(FusedKernel):
    """K(x, z) = exp(-gamma ‖x - z‖₁). For the Euclidean norm, use `Matern(nu=0.5)`."""

    _rules = {"gamma": GAMMA}

    def __init__(self, gamma: float | str = 1.0) -> None:
        self.gamma = gamma

    def formula(self) -> Formula:
        return Formula(MANHATTAN, DECAY, float(self.gamma))


@KERNELS.register("chi2")
class ChiSquared(FusedKernel):
    """K(x, z) = exp(-gamma Σ (x_k - z_k)² / (x_k + z_k)), for histograms and other non-negative rows."""

    _rules = {"gamma": GAMMA}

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

    def evaluator(self, centers: Matrix) -> Evaluator:
        return _ProfileEvaluator(self, centers)


class _ProfileEvaluator(Evaluator):
    kernel: RadialKernel

    def __init__(self, kernel: RadialKernel, centers: Matrix) -> None:
        self._distances = FusedEvaluator(kernel, centers, Formula(DIRECT))
        self.kernel, self.size, self.centers = kernel, self._distances.size, self._distances.centers

    def encode(self, X: Matrix) -> Any:
        return self._distances.encode(X)

    def diag(self, A: Any) -> Floats:
        return self._values(self._distances.diag(A)[None])[0]

    def block(self, A: Any, rows: Indices, B: Any, cols: Indices, threads: int) -> Floats:
        return self._values(self._distances.block(A, rows, B, cols, threads))

    def few(self, X: Matrix) -> Floats:
        return self._values(self._distances.few(X))

    def _values(self, squares: Floats) -> Floats:
        return checked(self.kernel.profile(np.sqrt(squares)), *squares.shape)


def _are_lengths(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray) and np.ndim(value) == 1 and all(map(POSITIVE.accepts, value))


@KERNELS.register()
class Matern(RadialKernel):
    """K(x, z) = 2^(1-ν)/Γ(ν) · s^ν K_ν(s), where s = √(2ν) ‖x - z‖ / length_scale and K_ν is a Bessel function.

    Parameters
    ----------
    length_scale : float, or one for each column
    nu : float
        The smoothness. 0.5, 1.5, 2.5 and inf (the Gaussian) run on the fused tiles; other values are slower.
    """

    _rules = {
        "length_scale": POSITIVE | Rule(_are_lengths, "a list of one such number for each column"),
        "nu": number(f"a number above 0 and at most {_MAX_NU}, or inf", lambda nu: 0 < nu <= _MAX_NU or nu == math.inf),
    }

    def __init__(self, length_scale: Any = 1.0, nu: float = 1.5) -> None:
        self.length_scale, self.nu = length_scale, nu

    @property
    def definite(self) -> bool:
        return True

    def check_domain(self, X: Matrix) -> None:
        if np.ndim(self.length_scale) and len(self.length_scale) != X.shape[1]:
            raise ValueError(
                f"Matern has {len(self.length_scale)} length scales, but X has {X.shape[1]} columns. "
                "Give one number, or one for each column."
            )

    def profile(self, r: Floats) -> Floats:
        return matern_profile(float(self.nu), math.sqrt(2 * self.nu) / self.length_scale * r)

    def evaluator(self, centers: Matrix) -> Evaluator:
        if np.ndim(self.length_scale):
            shrink = sparse.diags_array(1 / np.asarray(self.length_scale, np.float64))
            origin = median_row(centers) if centers.shape[0] else None  # scaling a far column would round it
            return MappedEvaluator(self, centers, Matern(1.0, self.nu), lambda X: shifted(X, origin) @ shrink)
        length = float(self.length_scale)
        if self.nu == math.inf:
            return FusedEvaluator(self, centers, Formula(SQUARED, DECAY, 0.5 / length**2))
        if self.nu in (0.5, 1.5, 2.5):
            formula = Formula(SQUARED, MATERN, math.sqrt(2 * self.nu) / length, degree=int(self.nu))
            return FusedEvaluator(self, centers, formula)
        return super().evaluator(centers)
