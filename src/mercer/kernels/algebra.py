"""Kernels made from kernels, by the operations that keep them definite."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Collection, Floats, Matrix
from mercer.kernels.base import Kernel
from mercer.kernels.combined import NormalizedEvaluator, ProductEvaluator, SumEvaluator
from mercer.kernels.evaluator import Evaluator
from mercer.parameters import NON_NEGATIVE, WHOLE, check_parameters, instance_of
from mercer.registry import KERNELS

KERNEL = instance_of(Kernel, "a Kernel")


class Composite(Kernel):
    """A kernel with other kernels among its parameters, which nest: `kernel__k1__gamma`."""

    _part_names: tuple[str, ...]
    _keeps_null_space = True  # whether a kernel that is definite only on Tᵀc = 0 stays so

    @property
    def parts(self) -> list[Kernel]:
        return [getattr(self, name) for name in self._part_names]

    @property
    def numeric(self) -> bool:
        return all(part.numeric for part in self.checked().parts)

    @property
    def definite(self) -> bool:
        return all(part.definite for part in self.parts)

    @property
    def null_space_degree(self) -> int:
        return max(part.null_space_degree for part in self.parts)

    @property
    def costly(self) -> bool:
        return any(part.costly for part in self.parts)

    def null_space_inputs(self, X: Collection) -> Matrix:
        needy = [part for part in self.parts if part.null_space_degree > 0] or self.parts
        inputs = [part.null_space_inputs(X) for part in needy]
        return np.hstack([columns.toarray() if sparse.issparse(columns) else columns for columns in inputs])

    def checked(self) -> Self:
        """This kernel, if its parts can be combined in this way."""
        check_parameters(self, self._rules)
        if not self._keeps_null_space and self.null_space_degree >= 0:
            raise ValueError(
                f"{self!r} is not a valid kernel: a part of it needs a null space of polynomials, which a product, "
                "power or normalisation does not keep. Add or scale such kernels, or use Matern in their place."
            )
        return self

    def resolve(self, X: Collection, weights: Floats | None = None, names: Sequence[str] | None = None) -> Self:
        kernel = Kernel.resolve(self.checked(), X)
        for name, part in zip(self._part_names, self.parts, strict=True):
            setattr(kernel, name, part.resolve(X, weights, names))
        return kernel

    def as_part(self, X: Collection) -> Collection:
        return X  # its parts convert only the columns that they read; the rest may be text

    def check_domain(self, X: Collection) -> None:
        for part in self.parts:
            part.check_domain(part.as_part(X))

    def block(self, X: Collection, Z: Collection) -> Floats:
        return self(X, Z)

    def _evaluators(self, centers: Collection) -> list[Evaluator]:
        return [part.evaluator(part.as_part(centers)) for part in self.parts]


class Unary(Composite):
    _part_names = ("kernel",)
    kernel: Kernel


class Binary(Composite):
    _part_names = ("k1", "k2")
    _rules = {"k1": KERNEL, "k2": KERNEL}

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self.k1, self.k2 = k1, k2


@KERNELS.register()
class Sum(Binary):
    """K = k1 + k2. It needs the larger of their null spaces."""

    def evaluator(self, centers: Collection) -> Evaluator:
        return SumEvaluator(self, self._evaluators(centers), (1.0, 1.0))

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{self.k1!r} + {operand(self.k2, Sum)}"


@KERNELS.register()
class Product(Binary):
    """K = k1 · k2."""

    _keeps_null_space = False

    def evaluator(self, centers: Collection) -> Evaluator:
        return ProductEvaluator(self, self._evaluators(centers), 1)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{operand(self.k1, Sum)} * {operand(self.k2, Sum, Product, Scaled)}"


@KERNELS.register()
class Scaled(Unary):
    """K = scale · kernel, where scale >= 0."""

    _rules = {"kernel": KERNEL, "scale": NON_NEGATIVE}

    def __init__(self, kernel: Kernel, scale: float) -> None:
        self.kernel, self.scale = kernel, scale

    @property
    def linear_scale(self) -> float | None:
        inner = 0.0 if self.scale == 0 and self.numeric and self.null_space_degree < 0 else self.kernel.linear_scale
        return None if inner is None else float(self.scale) * inner

    def evaluator(self, centers: Collection) -> Evaluator:
        return SumEvaluator(self, self._evaluators(centers), (float(self.scale),))

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{self.scale} * {operand(self.kernel, Sum, Product, Scaled)}"


@KERNELS.register()
class Power(Unary):
    """K = kernel^exponent, for a whole exponent."""

    _rules = {"kernel": KERNEL, "exponent": WHOLE}
    _keeps_null_space = False

    def __init__(self, kernel: Kernel, exponent: int) -> None:
        self.kernel, self.exponent = kernel, exponent

    def evaluator(self, centers: Collection) -> Evaluator:
        return ProductEvaluator(self, self._evaluators(centers), int(self.exponent))

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{operand(self.kernel)} ** {self.exponent}"


@KERNELS.register()
class Normalized(Unary):
    """K(x, z) = kernel(x, z) / √(kernel(x, x) kernel(z, z)). It is 0 where either point has no length."""

    _rules = {"kernel": KERNEL}
    _keeps_null_space = False

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def evaluator(self, centers: Collection) -> Evaluator:
        return NormalizedEvaluator(self, *self._evaluators(centers))

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{operand(self.kernel)}.normalized()"


def operand(kernel: Kernel, *looser: type) -> str:
    """A part as it is written, in brackets if its operator is one of the looser ones. By default all are."""
    return f"({kernel!r})" if isinstance(kernel, looser or (Sum, Product, Scaled, Power)) else repr(kernel)
