"""Kernels that depend on the points through a distance.

At most ν, the Matérn kernel's profile comes from a table, which is ten times as quick as Bessel's function.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse, special

from mercer.compute.arrays import Array, Collection, Floats, Matrix
from mercer.compute.derivatives import Pairs, by_bands, logarithm, profile_and_slope
from mercer.compute.formula import CHI_SQUARED, DECAY, DIRECT, MANHATTAN, MATERN, SQUARED, STRETCHED, Formula
from mercer.compute.points import median_row, shifted
from mercer.docstrings import documented
from mercer.gram import Gram
from mercer.gram.derived import EntrywiseGram
from mercer.gram.functions import checked
from mercer.gram.fused import FusedGram
from mercer.kernels.algebra import Kernel, mapped_gram
from mercer.kernels.fused import FusedKernel
from mercer.kernels.glossary import SHARED
from mercer.kernels.learnable import Differentiated, Gradients, Learnable
from mercer.kernels.transforms import by_column, column_dots
from mercer.parameters import GAMMA, NONE, POSITIVE, Rule, number
from mercer.registry import KERNELS

_WIDTH = Learnable(pace=0.5)  # it often moves beside a weight for each column
_NUDGE = 1e-5  # of a distance: a central difference over this much has ten right digits


@KERNELS.register("rbf", "gaussian")
class Gaussian(FusedKernel):
    """K(x, z) = exp(-gamma ‖x - z‖²), where gamma = 1/(2 sigma²).

    It is the first kernel to try on scaled numbers. Give one of its two parameters; with neither, gamma is 1.

    Parameters
    ----------
    gamma : float or {"scale", "auto"}, default=None
        The inverse width. Raise it for a wigglier fit, and lower it for a smoother one. "scale" is 1/(features × the
        variance of the training X), and "auto" is 1/features.
    sigma : float, default=None
        The width, in the units of X. Use it when you know over what distance f changes.

    Examples
    --------
    >>> from mercer import kernels
    >>> round(kernels.Gaussian(sigma=5)([0, 0], [3, 4]), 4)
    0.6065
    """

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

    @property
    def learnable(self) -> dict[str, Learnable]:
        return {"gamma" if self.sigma is None else "sigma": _WIDTH}

    def _gradients(self, B: Array, t: Array) -> dict[str, Any]:
        if self.sigma is not None:
            return {"sigma": -2 * np.vdot(B, t) / self.sigma}
        return {"gamma": np.vdot(B, t) / (self.formula().scale or 1.0)}

    def formula(self) -> Formula:
        if self.sigma is not None:
            return Formula(SQUARED, DECAY, 0.5 / float(self.sigma) ** 2)
        return Formula(SQUARED, DECAY, 1.0 if self.gamma is None else float(self.gamma))


@documented(SHARED)
@KERNELS.register("laplacian")
class Laplacian(FusedKernel):
    """K(x, z) = exp(-gamma ‖x - z‖₁).

    Its functions are rough, which suits tables with thresholds. For the Euclidean norm, use `Matern(nu=0.5)`.

    Parameters
    ----------
    gamma

    Examples
    --------
    >>> from mercer import kernels
    >>> round(kernels.Laplacian(gamma=0.1)([0, 0], [3, 4]), 4)
    0.4966
    """

    parameter_rules = {"gamma": GAMMA}
    learnable = {"gamma": _WIDTH}

    def __init__(self, gamma: float | str = 1.0) -> None:
        self.gamma = gamma

    def formula(self) -> Formula:
        return Formula(MANHATTAN, DECAY, float(self.gamma))

    def _gradients(self, B: Array, t: Array) -> dict[str, Any]:
        return {"gamma": np.vdot(B, t) / (float(self.gamma) or 1.0)}


@KERNELS.register()
class PoweredExponential(FusedKernel):
    """K(x, z) = exp(-gamma ‖x - z‖^exponent).

    It runs from very rough kernels to the Gaussian, and `learn_kernel` can choose where.

    Parameters
    ----------
    gamma : float, default=1.0
        The inverse width. Raise it for a wigglier fit.
    exponent : float, default=1.0
        The lower it is, the rougher the functions are. It is above 0, and at most `norm`: beyond that the kernel would
        not be definite.
    norm : {2, 1}, default=2
        The Euclidean distance, or the sum of the absolute differences. Use 1 when the columns matter one by one.

    Examples
    --------
    >>> from mercer import kernels
    >>> round(kernels.PoweredExponential(exponent=0.5)(0, 4), 4)
    0.1353
    """

    parameter_rules = {"gamma": POSITIVE, "exponent": POSITIVE, "norm": number("1 or 2", lambda norm: norm in (1, 2))}

    def __init__(self, gamma: float = 1.0, exponent: float = 1.0, norm: int = 2) -> None:
        self.gamma, self.exponent, self.norm = gamma, exponent, norm

    @property
    def learnable(self) -> dict[str, Learnable]:
        return {"gamma": _WIDTH, "exponent": Learnable(most=self.norm, pace=0.5, spread=1.0)}

    def resolve(self, X: Collection, weights: Floats | None = None, names: Sequence[str] | None = None) -> Self:
        kernel = super().resolve(X, weights, names)
        if self.exponent > self.norm:
            raise ValueError(
                f"{self!r} is not definite. With norm={self.norm}, the exponent can be {self.norm} at most."
            )
        return kernel

    def formula(self) -> Formula:
        metric, power = SQUARED if self.norm == 2 else MANHATTAN, float(self.exponent / self.norm)
        if power == 1:
            return Formula(metric, DECAY, float(self.gamma))
        return Formula(metric, STRETCHED, float(self.gamma), power)

    def _gradients(self, B: Array, t: Array) -> dict[str, Any]:
        terms = B * t
        return {
            "gamma": terms.sum() * self.norm / (self.exponent * self.gamma),
            "exponent": np.vdot(terms, logarithm(t)) / self.exponent,
        }


@documented(SHARED)
@KERNELS.register("chi2")
class ChiSquared(FusedKernel):
    """K(x, z) = exp(-gamma Σ (x_k - z_k)² / (x_k + z_k)).

    It is for histograms and other rows with no negative value.

    Parameters
    ----------
    gamma

    Examples
    --------
    >>> from mercer import kernels
    >>> round(kernels.ChiSquared()([1, 0], [0, 1]), 4)
    0.1353
    """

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
    """K(x, z) = profile(‖x - z‖), the base class of a kernel that depends only on the distance.

    A subclass stores its parameters and defines `profile`. The distances come from the compiled tiles, for dense or
    sparse points.

    Examples
    --------
    >>> from mercer import kernels
    >>> class Cauchy(kernels.RadialKernel):
    ...     def profile(self, r):
    ...         return 1 / (1 + r**2)
    >>> Cauchy()(0, 2)
    0.2
    """

    def profile(self, r: Floats) -> Floats:
        """Return the kernel's value at some distances.

        Parameters
        ----------
        r : ndarray
            Euclidean distances, of any shape.

        Returns
        -------
        ndarray of the same shape
            The values.
        """
        raise NotImplementedError(f"{type(self).__name__} must define profile(r).")

    def block(self, X: Matrix, Z: Matrix) -> Floats:
        return self(X, Z)

    def evaluator(self, centers: Matrix) -> Gram:
        return EntrywiseGram([FusedGram(Formula(DIRECT), centers)], self._from_squares, is_slow=True)

    def differentiate(self, X: Collection, dtype: DTypeLike = np.float64, by_points: bool = False) -> Differentiated:
        pairs = Pairs(DIRECT, X, np.float64)
        values, slopes = self.with_slopes(pairs.values)
        return Differentiated(
            values.astype(dtype), lambda G: Gradients({}, pairs.backward(G * slopes) if by_points else None)
        )

    def with_slopes(self, squares: Floats) -> tuple[Floats, Floats]:
        """Return the profile, and its derivative in the squared distance.

        Parameters
        ----------
        squares : ndarray
            Squared distances, of any shape.

        Returns
        -------
        values : ndarray of the same shape
            The profile.
        slopes : ndarray of the same shape
            Its derivative, by a central difference.
        """
        above, below = (self._from_squares(squares * (1 + nudge)) for nudge in (_NUDGE, -_NUDGE))
        return self._from_squares(squares), (above - below) / np.where(squares > 0, 2 * _NUDGE * squares, np.inf)

    def _from_squares(self, squares: Floats) -> Floats:
        matrix = np.atleast_2d(squares)
        return checked(self.profile(np.sqrt(matrix)), *matrix.shape).reshape(squares.shape)


_MAX_NU = 1000  # its table costs nu steps, and here it is already within 0.0003 of the Gaussian's
# As a function of log s the profile is analytic, so that quintics on pieces this short match it to rounding error.
PIECES_PER_UNIT, _NODES = 128, 6
_LEAST, LARGEST_MATERN = 1e-150, 2e3  # of s; K_ν overflows below, and the profile is 0 above
_CHUNK = 1 << 14  # values at a time, so that the temporaries stay in cache


def _are_lengths(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray) and np.ndim(value) == 1 and all(map(POSITIVE.accepts, value))


@KERNELS.register()
class Matern(RadialKernel):
    """K(x, z) = 2^(1-ν)/Γ(ν) · s^ν K_ν(s), where s = √(2ν) ‖x - z‖ / length_scale and K_ν is a Bessel function.

    Use it when the Gaussian's functions are too smooth. Its parameters are those of scikit-learn's `Matern`.

    Parameters
    ----------
    length_scale : float or array-like of shape (features,), default=1.0
        The distance over which f changes, in the units of X. Give one for each column if they differ in that.
    nu : float, default=1.5
        The smoothness: raise it for functions with more derivatives. 0.5, 1.5, 2.5 and inf (the Gaussian) run on the
        fused tiles. Other values, up to 1,000, are slower.

    Examples
    --------
    >>> from mercer import kernels
    >>> round(kernels.Matern(length_scale=5, nu=0.5)([0, 0], [3, 4]), 4)
    0.3679
    """

    parameter_rules = {
        "length_scale": POSITIVE | Rule(_are_lengths, "a list of one such number for each column"),
        "nu": number(f"a number above 0 and at most {_MAX_NU}, or inf", lambda nu: 0 < nu <= _MAX_NU or nu == math.inf),
    }
    learnable = {"length_scale": Learnable()}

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

    def evaluator(self, centers: Matrix) -> Gram:
        if np.ndim(self.length_scale):
            shrink = 1 / np.asarray(self.length_scale, np.float64)
            origin = median_row(centers) if centers.shape[0] else None  # scaling a far column would round it
            return mapped_gram(Matern(1.0, self.nu), lambda X: by_column(shifted(X, origin), shrink), centers)
        formula = self.fused_formula()
        return super().evaluator(centers) if formula is None else FusedGram(formula, centers)

    def differentiate(self, X: Collection, dtype: DTypeLike = np.float64, by_points: bool = False) -> Differentiated:
        lengths, unit = np.asarray(self.length_scale, np.float64), Matern(1.0, self.nu)
        shrink, formula = np.broadcast_to(1 / lengths, X.shape[1]), unit.fused_formula()
        pairs = Pairs(DIRECT, by_column(X, shrink), np.float64 if formula is None else dtype)
        # The values take the distances' place, and the Gaussian's slopes are a multiple of its values.
        values, is_gaussian = pairs.values, self.nu == math.inf
        slopes = values if is_gaussian else np.empty_like(values)

        def fill(run: slice) -> None:
            squares = values[run]
            found = unit.with_slopes(squares) if formula is None else profile_and_slope(formula, squares)
            slopes[run], values[run] = found[1], found[0]

        by_bands(fill, len(values))

        def backward(G: Array) -> Gradients:
            moves = pairs.backward(G, slopes) * (-0.5 if is_gaussian else 1.0)
            by_length = -column_dots(X, moves) * shrink**2
            gradient = by_length if lengths.ndim else by_length.sum()
            return Gradients({"length_scale": gradient}, by_column(moves, shrink) if by_points else None)

        return Differentiated(values.astype(dtype, copy=False), backward)

    def fused_formula(self) -> Formula | None:
        """Return the formula that the compiled tiles have for this ν.

        Returns
        -------
        Formula or None
            None if they have none.
        """
        length = float(self.length_scale)
        if self.nu == math.inf:
            return Formula(SQUARED, DECAY, 0.5 / length**2)
        is_fused = self.nu in (0.5, 1.5, 2.5)
        return Formula(SQUARED, MATERN, math.sqrt(2 * self.nu) / length, degree=int(self.nu)) if is_fused else None


def formula_of(kernel: Any) -> Formula | None:
    """The formula that a resolved kernel is, if it is one. A subclass with its own evaluator may compute anything."""
    if isinstance(kernel, FusedKernel) and type(kernel).evaluator is FusedKernel.evaluator:
        return kernel.formula()
    return kernel.fused_formula() if type(kernel) is Matern and not np.ndim(kernel.length_scale) else None


def matern_profile(nu: float, s: Floats) -> Floats:
    """2^(1-ν)/Γ(ν) · s^ν K_ν(s), with an absolute error near 1e-14."""
    first, table = matern_table(nu)
    flat, out = s.ravel(), np.empty(s.size)
    for start in range(0, s.size, _CHUNK):
        part = flat[start : start + _CHUNK]
        place = np.log(part.clip(math.exp((first + 0.5) / PIECES_PER_UNIT), LARGEST_MATERN)) * PIECES_PER_UNIT
        piece = np.floor(place)
        coefficients, within = table.take(piece.astype(np.intp) - first, axis=0), place - piece - 0.5
        value = coefficients[:, 0]
        for coefficient in coefficients.T[1:]:
            value = value * within + coefficient
        out[start : start + _CHUNK] = np.where(part > 0, value.clip(0.0, 1.0), 1.0)
    return out.reshape(s.shape)


@functools.lru_cache(8)
def matern_table(nu: float) -> tuple[int, Floats]:
    """The number of the first piece, and each piece's polynomial about its middle."""
    least = max(_LEAST, 1e-19 ** (0.5 / min(nu, 1.0)))  # nearer than this, the profile rounds to 1
    first, last = (math.floor(math.log(s) * PIECES_PER_UNIT) for s in (least, LARGEST_MATERN))
    nodes = np.polynomial.chebyshev.chebpts1(_NODES) / 2
    values = _exact(nu, np.exp((np.arange(first, last + 1)[:, None] + 0.5 + nodes) / PIECES_PER_UNIT))
    return first, np.ascontiguousarray(np.linalg.solve(np.vander(nodes), values.T).T)


def _exact(nu: float, s: Floats) -> Floats:
    """K_ν overflows for large ν, so this starts from an order in (0, 1] and climbs by its recurrence."""
    steps = math.ceil(nu) - 1
    order = nu - steps
    value = _direct(order, s)
    if steps:
        below, value = value, _direct(order + 1, s)
        for reached in order + np.arange(1, steps):
            below, value = value, value + s * s / (4 * reached * (reached - 1)) * below
    return value


def _direct(nu: float, s: Floats) -> Floats:
    return 2 ** (1 - nu) / math.gamma(nu) * s**nu * special.kv(nu, s)
