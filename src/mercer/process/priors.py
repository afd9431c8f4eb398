"""A Gaussian process's covariance, from one of scikit-learn's kernels or of Mercer's, as a function of θ.

Either way it becomes one of Mercer's kernels plus independent noise, so that its values come from the tiles, and its
gradient needs no array of the shape n × n × parameters.
"""

import copy
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from sklearn.gaussian_process import kernels as theirs

from mercer import kernels
from mercer.compute.arrays import Collection, Floats
from mercer.compute.budget import Budget
from mercer.data.collections import count, take
from mercer.gram import Gram
from mercer.kernels import Differentiated, Gradients, Kernel
from mercer.kernels.algebra import part_gram
from mercer.kernels.given import BlockFunction
from mercer.learning.slots import Slot, place

NOISE = "noise"  # its name among the gradients

_REACH = math.log(1e5)  # of a positive parameter, either side of its first value, as under scikit-learn's usual bounds
_DIAGONAL_BLOCK = 64  # points


class Link(NamedTuple):
    """Some entries of θ: the parameter of the signal that they set, and its derivative in them."""

    name: str
    slopes: Any


class Prior:
    """The covariance at one θ. That of two observations is `signal`, plus `noise_at` if they are the same one.

    Attributes
    ----------
    kernel : as the user wrote it.
    noise : the part of the noise's variance that is not in the signal's own `differentiate`.
    links : the entries of θ, in order.
    start : where learning starts, which is θ unless that is too near a bound to leave it.
    bounds : a row for each entry of θ.
    depth : the n × n arrays that the parts which are not Mercer's need for their gradients.
    """

    kernel: Any
    signal: Kernel
    noise: float
    links: Sequence[Link]
    theta: Floats
    start: Floats
    bounds: Floats
    depth = 0

    def at(self, theta: Floats) -> "Prior":
        raise NotImplementedError

    def noise_at(self, X: Collection) -> Floats:
        return np.full(count(X), self.noise)

    def gram(self, X: Collection) -> Gram:
        """That of the signal."""
        return part_gram(self.signal, X)

    def variances(self, X: Collection) -> Floats:
        """Those of observations at X."""
        return self.gram(X).diag() + self.noise_at(X)

    def covariance(self, X: Collection) -> Floats:
        """The whole matrix of the same."""
        rows = np.arange(count(X))
        return self.gram(X).block(rows, rows) + np.diag(self.noise_at(X))

    def gradient(self, found: dict[str, Any]) -> Floats:
        """That in θ, given those in the signal's parameters and in the noise."""
        return np.concatenate([np.zeros(0), *(np.ravel(found[name] * slopes) for name, slopes in self.links)])


class MercerPrior(Prior):
    """θ has the kernel's learnable parameters, as `learn_kernel` scales them, and then the logarithm of any noise."""

    def __init__(self, kernel: Kernel, noise: float, theta: Floats | None = None) -> None:
        self._first, self.kernel = (kernel, noise), copy.deepcopy(kernel)
        slots = [Slot(self.kernel, name, how) for name, how in kernel.learnable.items()]
        logs = np.log([noise] if noise else [])
        self.theta = np.concatenate([*(slot.position() for slot in slots), logs])
        self.start = origin = np.concatenate([*(slot.origin for slot in slots), logs])
        reaches = [np.full(slot.size, _REACH if slot.how.positive else math.inf) for slot in slots]
        self.bounds = origin[:, None] + np.outer(np.concatenate([*reaches, np.full(len(logs), 2 * _REACH)]), [-1, 1])
        self.signal, self.noise, self.links = self.kernel, noise, []
        if theta is not None:
            place(slots, theta - origin)
            self.theta, self.noise = theta, math.exp(theta[-1]) if noise else 0.0
            self.links = [Link(slot.name, slot.slopes) for slot in slots] + [Link(NOISE, self.noise)] * bool(noise)

    def at(self, theta: Floats) -> Prior:
        return MercerPrior(*self._first, theta)


class ScikitPrior(Prior):
    """θ and its bounds are the kernel's own."""

    def __init__(self, kernel: theirs.Kernel) -> None:
        self.kernel, self.noise, self._is_native = kernel, 0.0, True
        signal, self.links = self._translated(kernel, is_term=True)
        self.signal = signal or kernels.Constant(0.0)

    @property
    def theta(self) -> Floats:  # type: ignore[override]
        return np.asarray(self.kernel.theta)

    start = theta

    @property
    def bounds(self) -> Floats:  # type: ignore[override]
        return np.reshape(self.kernel.bounds, (-1, 2))

    def at(self, theta: Floats) -> Prior:
        return ScikitPrior(self.kernel.clone_with_theta(theta))

    def noise_at(self, X: Collection) -> Floats:
        """scikit-learn's kernels give noise only when they are called on one collection, and not on two."""
        if self._is_native:
            return super().noise_at(X)
        parts = (take(X, run) for run in Budget.current().pieces(count(X), _DIAGONAL_BLOCK))
        return np.concatenate([np.diagonal(self.kernel(part) - self.kernel(part, part)) for part in parts]).clip(0.0)

    def _translated(self, kernel: Any, is_term: bool = False) -> tuple[Kernel | None, list[Link]]:
        """Mercer's kernel for one of scikit-learn's. White noise that is a term of the whole sum goes to `noise`."""
        kind = type(kernel)  # a subclass may have another formula
        if kind is theirs.WhiteKernel and is_term:
            self.noise += float(kernel.noise_level)
            return None, _link(kernel, NOISE, kernel.noise_level)
        if kind is theirs.ConstantKernel:
            return kernels.Constant(float(kernel.constant_value)), _link(kernel, "value", kernel.constant_value)
        if kind in (theirs.RBF, theirs.Matern) and kernels.Matern.parameter_rules["nu"].accepts(
            nu := getattr(kernel, "nu", math.inf)
        ):
            lengths = np.squeeze(kernel.length_scale).astype(float)
            return kernels.Matern(lengths[()], nu), _link(kernel, "length_scale", lengths)
        if kind is theirs.Exponentiation and kernels.Power.parameter_rules["exponent"].accepts(kernel.exponent):
            base, links = self._translated(kernel.kernel)
            return kernels.Power(base, kernel.exponent), _within("kernel", links)  # type: ignore[arg-type]
        if kind in (theirs.Sum, theirs.Product):
            sides = [self._translated(part, is_term and kind is theirs.Sum) for part in (kernel.k1, kernel.k2)]
            return _sum(*sides) if kind is theirs.Sum else _product(*sides)
        self.depth, self._is_native = self.depth + kernel.n_dims, False
        return _Foreign(kernel), [Link("theta", 1.0)]


def _link(kernel: Any, name: str, value: Any) -> list[Link]:
    """θ is a logarithm, so the slope is the value."""
    return [] if kernel.hyperparameters[0].fixed else [Link(name, value)]


def _within(part: str, links: list[Link]) -> list[Link]:
    return [link if link.name == NOISE else link._replace(name=f"{part}__{link.name}") for link in links]


def _sum(first: tuple[Any, list[Link]], second: tuple[Any, list[Link]]) -> tuple[Kernel | None, list[Link]]:
    if first[0] is None or second[0] is None:
        return first[0] or second[0], first[1] + second[1]
    return kernels.Sum(first[0], second[0]), _within("k1", first[1]) + _within("k2", second[1])


def _product(first: tuple[Any, list[Link]], second: tuple[Any, list[Link]]) -> tuple[Kernel, list[Link]]:
    """A constant becomes a scale, which keeps the other kernel's fused tile."""
    sides = first, second
    for at, (kernel, links) in enumerate(sides):
        if isinstance(kernel, kernels.Constant):
            own, others = [link._replace(name="scale") for link in links], _within("kernel", sides[1 - at][1])
            return kernels.Scaled(sides[1 - at][0], kernel.value), others + own if at else own + others
    return kernels.Product(first[0], second[0]), _within("k1", first[1]) + _within("k2", second[1])


class _Foreign(BlockFunction):
    """One of scikit-learn's kernels that has no equal here. It gives its own values and gradient."""

    def differentiate(self, X: Collection, dtype: DTypeLike = np.float64, by_points: bool = False) -> Differentiated:
        kernel: Any = self.function
        values, slopes = (
            kernel(X, eval_gradient=True) if kernel.n_dims else (kernel(X), np.zeros((count(X), count(X), 0)))
        )
        return Differentiated(np.asarray(values, dtype), lambda G: Gradients({"theta": np.tensordot(G, slopes)}))
