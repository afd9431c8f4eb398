"""Kernels, and the operations that make kernels from kernels and keep them definite."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from numbers import Integral, Real
from operator import add
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from mercer.compute.arrays import Array, Collection, Floats, Matrix
from mercer.compute.formula import whole_power
from mercer.data.collections import count, dense, is_one_row, one_point
from mercer.docstrings import documented
from mercer.gram import Gram
from mercer.gram.derived import EntrywiseGram, NormalizedGram, SumGram, scaled
from mercer.kernels.base import BaseKernel
from mercer.kernels.expansion import Expansion
from mercer.kernels.glossary import SHARED
from mercer.kernels.learnable import Differentiated, Gradients, Learnable
from mercer.parameters import NON_NEGATIVE, WHOLE, Rule, check_parameters, instance_of
from mercer.registry import KERNELS


class Kernel(BaseKernel):
    """A symmetric function K(x, z) of two points, and the base class of every kernel.

    A new kernel stores its constructor's arguments as given, and defines `block`. It may also set `numeric`,
    `definite`, `null_space_degree` and `learnable`. Kernels combine by `+`, `*`, `**`, a non-negative scale or
    constant, `on` and `normalized`.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import kernels
    >>> class Brownian(kernels.Kernel):
    ...     def block(self, X, Z):
    ...         return np.minimum(X, Z.T)
    >>> (2 * Brownian() + 1)(3, 5)
    7.0
    """

    __array_ufunc__ = None  # so that a NumPy scalar times a kernel reaches __rmul__

    def section(self, x: Any) -> Expansion:
        """Return the function K(x, ·). Its inner product with any h in the kernel's space is h(x).

        Parameters
        ----------
        x : one point
            A vector, a row of a table, or one object.

        Returns
        -------
        Expansion
            The function, with x as its one centre.

        Examples
        --------
        >>> from mercer import kernels
        >>> k = kernels.Polynomial(degree=2)
        >>> print(k.section([1, 2]).inner(k.section([3, 4])), k([1, 2], [3, 4]))
        144.0 144.0
        """
        return Expansion(self, one_point(x, self.numeric), np.ones(1))

    def on(self, columns: int | str | Iterable[int] | Iterable[str]) -> "Kernel":
        """Return this kernel on some columns of X.

        Parameters
        ----------
        columns : int, str, or a list of either
            Their positions, or their names in a data frame.

        Returns
        -------
        Columns
            The kernel that ignores the other columns.

        Raises
        ------
        ValueError
            If the list is empty, or mixes positions with names.

        Examples
        --------
        >>> from mercer import kernels
        >>> kernels.Linear().on([1])([1, 2], [3, 4])
        8.0
        """
        plain: Any = columns.tolist() if hasattr(columns, "tolist") else columns
        return Columns(self, list(plain) if isinstance(plain, range) else plain).checked()

    def normalized(self) -> "Kernel":
        """Return K(x, z) / √(K(x, x) K(z, z)): the cosine of the angle between two points' features.

        Returns
        -------
        Normalized
            The kernel under which every point has length 1.

        Raises
        ------
        ValueError
            If this kernel needs a null space, as a spline's does.

        Examples
        --------
        >>> from mercer import kernels
        >>> round(kernels.Linear().normalized()([3, 4], [10, 0]), 6)
        0.6
        """
        return Normalized(self).checked()

    def __add__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Real):
            return Sum(self, Constant(other).resolve(None)) if other else self  # `sum` starts from 0
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    __radd__ = __add__

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return Product(self, other).checked()
        return Scaled(self, other).checked() if isinstance(other, Real) else NotImplemented

    __rmul__ = __mul__

    def __pow__(self, exponent: int) -> "Kernel":
        return Power(self, exponent).checked()


@KERNELS.register()
class Constant(Kernel):
    """K(x, z) = value. Adding a number to a kernel adds one of these.

    Parameters
    ----------
    value : float, default=1.0
        It is 0 or more. In a sum it gives f a penalised constant, and a larger value penalises that less.

    Examples
    --------
    >>> from mercer import kernels
    >>> (kernels.Linear() + kernels.Constant(2))([1, 2], [3, 4])
    13.0
    """

    parameter_rules = {"value": NON_NEGATIVE}
    definite = True
    learnable = {"value": Learnable()}

    def __init__(self, value: float = 1.0) -> None:
        self.value = value

    def as_part(self, X: Collection) -> Collection:
        return X  # it reads nothing, so the points may be of any sort

    def block(self, X: Collection, Z: Collection) -> Floats:
        return np.full((count(X), count(Z)), float(self.value))

    def differentiate(self, X: Collection, dtype: DTypeLike = np.float64, by_points: bool = False) -> Differentiated:
        values = np.full((count(X), count(X)), self.value, dtype)
        return Differentiated(values, lambda G: Gradients({"value": G.sum()}, 0 * X if by_points else None))


KERNEL = instance_of(Kernel, "a Kernel")

Shares = Callable[[Array], list[Array]]  # from the derivatives in a kernel's values to those in each part's


class Composite(Kernel):
    """A kernel with other kernels among its parameters, which nest: `kernel__k1__gamma`."""

    shares_points = True  # whether its parts get the points themselves, and not a function of them
    _part_names: tuple[str, ...]
    _keeps_null_space = True  # whether a kernel that is definite only on Tᵀc = 0 stays so
    _own_learnable: dict[str, Learnable] = {}

    @property
    def parts(self) -> list[Kernel]:
        """The kernels inside this one."""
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

    @property
    def learnable(self) -> dict[str, Learnable]:
        parts = zip(self._part_names, self.parts, strict=True)
        return self._own_learnable | {
            f"{at}__{name}": how for at, part in parts for name, how in part.learnable.items()
        }

    def null_space_inputs(self, X: Collection) -> Matrix:
        needy = [part for part in self.parts if part.null_space_degree > 0] or self.parts
        inputs = [part.null_space_inputs(X) for part in needy]
        return np.hstack([dense(columns) for columns in inputs])

    def is_point(self, x: Any) -> bool:
        return all(part.is_point(x) for part in self.checked().parts)

    def checked(self) -> Self:
        """Return this kernel, if its parts can be combined in this way.

        Returns
        -------
        Self
            The same object.

        Raises
        ------
        ValueError
            If they cannot.
        """
        check_parameters(self, self.parameter_rules)
        if not self._keeps_null_space and self.null_space_degree >= 0:
            raise ValueError(
                f"{self!r} is not a valid kernel: a part of it needs a null space of polynomials, which a product, "
                "power or normalisation does not keep. Add or scale such kernels, or use Matern in their place."
            )
        return self

    def resolve(self, X: Collection, weights: Floats | None = None, names: Sequence[str] | None = None) -> Self:
        kernel = BaseKernel.resolve(self.checked(), X)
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

    def differentiate(self, X: Collection, dtype: DTypeLike = np.float64, by_points: bool = False) -> Differentiated:
        parts = [part.differentiate(part.as_part(X), dtype, by_points) for part in self.parts]
        values, shares = self._combined(*(part.values for part in parts))

        def backward(G: Array) -> Gradients:
            found = [part.backward(share) for part, share in zip(parts, shares(G), strict=True)]
            parameters: dict[str, Any] = {}
            for name, each in zip(self._part_names, found, strict=True):
                parameters |= each.within(name)
            return Gradients(parameters, reduce(add, [each.points for each in found]) if by_points else None)

        return Differentiated(values, backward)

    def _combined(self, *values: Array) -> tuple[Array, Shares]:
        """This kernel's values from those of its parts, and the chain rule back to them."""
        raise NotImplementedError

    def _grams(self, centers: Collection) -> list[Gram]:
        return [part_gram(part, centers) for part in self.parts]


class Unary(Composite):
    _part_names = ("kernel",)
    kernel: Kernel


class Binary(Composite):
    _part_names = ("k1", "k2")
    parameter_rules = {"k1": KERNEL, "k2": KERNEL}

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self.k1, self.k2 = k1, k2


@documented(SHARED)
@KERNELS.register()
class Sum(Binary):
    """K = k1 + k2, which is written with `+`.

    Its functions are the sums of one function of each part. It needs the larger of their null spaces.

    Parameters
    ----------
    k1, k2

    Examples
    --------
    >>> from mercer import kernels
    >>> additive = kernels.Gaussian().on(0) + kernels.Linear().on(1)
    >>> additive([1, 2], [1, 4])
    9.0
    """

    def evaluator(self, centers: Collection) -> Gram:
        if shifted := self._shifted():
            return scaled(part_gram(shifted[0], centers), 1.0, shifted[1])
        return SumGram(self._grams(centers), (1.0, 1.0))

    def training_gram(self, X: Collection, memory: float, sums_to_zero: bool = False) -> Gram:
        if sums_to_zero and (shifted := self._shifted()) and shifted[0].linear_scale is None:
            return shifted[0].training_gram(X, memory, sums_to_zero)
        return super().training_gram(X, memory, sums_to_zero)

    def _combined(self, *values: Array) -> tuple[Array, Shares]:
        return values[0] + values[1], lambda G: [G, G]

    def _shifted(self) -> tuple[Kernel, float] | None:
        """If one part is a constant: the other part, and that constant."""
        first, second = (self.k2, self.k1) if isinstance(self.k1, Constant) else (self.k1, self.k2)
        return (first, float(second.value)) if isinstance(second, Constant) else None

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{self.k1!r} + {operand(self.k2, Sum)}"


@documented(SHARED)
@KERNELS.register()
class Product(Binary):
    """K = k1 · k2, which is written with `*`.

    Two points are alike only if both parts find them so, which models an interaction. Neither may be a spline kernel.

    Parameters
    ----------
    k1, k2

    Examples
    --------
    >>> from mercer import kernels
    >>> (kernels.Linear().on(0) * kernels.Linear().on(1))([1, 2], [3, 4])
    24.0
    """

    _keeps_null_space = False

    def evaluator(self, centers: Collection) -> Gram:
        return EntrywiseGram(self._grams(centers), np.multiply)

    def _combined(self, *values: Array) -> tuple[Array, Shares]:
        return values[0] * values[1], lambda G: [G * values[1], G * values[0]]

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{operand(self.k1, Sum)} * {operand(self.k2, Sum, Product, Scaled)}"


@documented(SHARED)
@KERNELS.register()
class Scaled(Unary):
    """K = scale · kernel, which is written with `*`.

    Parameters
    ----------
    kernel
    scale : float
        It is 0 or more. In a sum, a part with a larger scale is penalised less.

    Examples
    --------
    >>> from mercer import kernels
    >>> (0.5 * kernels.Linear())([1, 2], [3, 4])
    5.5
    """

    parameter_rules = {"kernel": KERNEL, "scale": NON_NEGATIVE}
    _own_learnable = {"scale": Learnable()}

    def __init__(self, kernel: Kernel, scale: float) -> None:
        self.kernel, self.scale = kernel, scale

    @property
    def linear_scale(self) -> float | None:
        inner = 0.0 if self.scale == 0 and self.numeric and self.null_space_degree < 0 else self.kernel.linear_scale
        return None if inner is None else float(self.scale) * inner

    def evaluator(self, centers: Collection) -> Gram:
        return scaled(part_gram(self.kernel, centers), float(self.scale))

    def differentiate(self, X: Collection, dtype: DTypeLike = np.float64, by_points: bool = False) -> Differentiated:
        inner, scale = self.kernel.differentiate(self.kernel.as_part(X), dtype, by_points), float(self.scale)

        def backward(G: Array) -> Gradients:
            found = inner.backward(G)  # it is linear in G, and far smaller
            scaled_ones = {name: scale * value for name, value in found.within("kernel").items()}
            points = scale * found.points if by_points else None
            return Gradients({"scale": np.vdot(G, inner.values)} | scaled_ones, points)

        return Differentiated(scale * inner.values, backward)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{self.scale} * {operand(self.kernel, Sum, Product, Scaled)}"


@documented(SHARED)
@KERNELS.register()
class Power(Unary):
    """K = kernel^exponent, which is written with `**`.

    Parameters
    ----------
    kernel
    exponent : int
        It is 0 or more. It gives interactions among that many of the kernel's features.

    Examples
    --------
    >>> from mercer import kernels
    >>> (kernels.Linear() ** 2)([1, 2], [3, 4])
    121.0
    """

    parameter_rules = {"kernel": KERNEL, "exponent": WHOLE}
    _keeps_null_space = False

    def __init__(self, kernel: Kernel, exponent: int) -> None:
        self.kernel, self.exponent = kernel, exponent

    def evaluator(self, centers: Collection) -> Gram:
        gram = EntrywiseGram(self._grams(centers), partial(whole_power, degree=int(self.exponent)))
        gram.roundoffs *= max(1, self.exponent)
        return gram

    def _combined(self, *values: Array) -> tuple[Array, Shares]:
        p = int(self.exponent)
        return whole_power(values[0], p), lambda G: [p * G * whole_power(values[0], p - 1)]

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{operand(self.kernel)} ** {self.exponent}"


@documented(SHARED)
@KERNELS.register()
class Normalized(Unary):
    """K(x, z) = kernel(x, z) / √(kernel(x, x) kernel(z, z)), which is written `kernel.normalized()`.

    Use it when a point's size, such as a string's length, should not matter. It is 0 where either point has no length.

    Parameters
    ----------
    kernel

    Examples
    --------
    >>> from mercer import kernels
    >>> round(kernels.Spectrum(1).normalized()("ab", "abab"), 6)
    1.0
    """

    parameter_rules = {"kernel": KERNEL}
    _keeps_null_space = False

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def evaluator(self, centers: Collection) -> Gram:
        return NormalizedGram(part_gram(self.kernel, centers), self.kernel)

    def _combined(self, *values: Array) -> tuple[Array, Shares]:
        diagonal = np.where(values[0].diagonal() > 0, values[0].diagonal(), np.inf)
        scales = np.outer(diagonal**-0.5, diagonal**-0.5)
        cosines = values[0] * scales
        return cosines, lambda G: [G * scales - np.diag((G * cosines).sum(axis=1) / diagonal)]

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{operand(self.kernel)}.normalized()"


def part_gram(kernel: Kernel, centers: Collection) -> Gram:
    """The Gram of a kernel that is a part of another, and so converts the points for itself."""
    return kernel.evaluator(kernel.as_part(centers)).through(kernel.as_part)


def mapped_gram(kernel: Kernel, mapping: Callable[[Collection], Collection], centers: Collection) -> Gram:
    """The Gram of kernel(φ(x), φ(z)). Each point is mapped once, and the kernel keeps all its speed."""
    return part_gram(kernel, mapping(centers)).through(mapping)


def operand(kernel: Kernel, *looser: type) -> str:
    """A part as it is written, in brackets if its operator is one of the looser ones. By default all are."""
    return f"({kernel!r})" if isinstance(kernel, looser or (Sum, Product, Scaled, Power)) else repr(kernel)


_NAMES_SHOWN = 12  # in a message


def _listed(columns: Any) -> list[Any]:
    return list(columns) if np.ndim(columns) else [columns]


def _are_columns(columns: Any) -> bool:
    items = _listed(columns)
    are_positions = all(isinstance(item, Integral) and not isinstance(item, bool) for item in items)
    return bool(items) and (are_positions or all(isinstance(item, str) for item in items))


@documented(SHARED)
@KERNELS.register()
class Columns(Unary):
    """K(x, z) = kernel(x[columns], z[columns]), which is written `kernel.on(columns)`.

    Parameters
    ----------
    kernel
    columns : int, str, or a list of either
        Positions or names. Given one column outside a list, a kernel on objects sees its cells, and not
        rows of one cell.
    names : list of str, default=None
        The names of all the columns, by which named ones are found in a plain array. A fit fills this in.

    Examples
    --------
    >>> import pandas as pd
    >>> from mercer import kernels
    >>> frame = pd.DataFrame({"dose": [1.0, 2.0], "note": ["ignored", "too"]})
    >>> kernels.Linear().on("dose")(frame)
    array([[1., 2.],
           [2., 4.]])
    """

    parameter_rules = {"kernel": KERNEL, "columns": Rule(_are_columns, "a list of positions, or a list of names")}

    def __init__(self, kernel: Kernel, columns: Any, names: Sequence[str] | None = None) -> None:
        self.kernel, self.columns, self.names = kernel, columns, names

    @property
    def numeric(self) -> bool:
        # A frame must arrive whole for its names to be read, and its other columns may hold anything.
        return self.kernel.numeric and not self._by_name

    def is_point(self, x: Any) -> bool:
        return is_one_row(x)

    def null_space_inputs(self, X: Collection) -> Matrix:
        return self.kernel.null_space_inputs(self.select(X))

    def resolve(self, X: Collection, weights: Floats | None = None, names: Sequence[str] | None = None) -> Self:
        kernel = BaseKernel.resolve(self.checked(), X)
        names = getattr(X, "columns", names)
        if self._by_name and self.names is None and names is not None:
            kernel.names = [str(name) for name in names]
        kernel.kernel = self.kernel.resolve(kernel.select(X), weights)
        return kernel

    def check_domain(self, X: Collection) -> None:
        self.kernel.check_domain(self.kernel.as_part(self.select(X)))

    def evaluator(self, centers: Collection) -> Gram:
        return mapped_gram(self.kernel, self.select, centers)

    def differentiate(self, X: Collection, dtype: DTypeLike = np.float64, by_points: bool = False) -> Differentiated:
        inner = self.kernel.differentiate(self.kernel.as_part(self.select(X)), dtype, by_points)

        def backward(G: Array) -> Gradients:
            found = inner.backward(G)
            places = sparse.eye_array(X.shape[1], format="csr")[self.positions(X)] if by_points else None
            return Gradients(found.within("kernel"), found.points @ places if by_points else None)

        return Differentiated(inner.values, backward)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{operand(self.kernel)}.on({self.columns!r})"

    @property
    def _by_name(self) -> bool:
        return any(isinstance(column, str) for column in _listed(self.columns))

    def select(self, X: Collection) -> Collection:
        """Return the columns of X that this kernel reads.

        Parameters
        ----------
        X

        Returns
        -------
        collection of n points
            The points as the kernel inside sees them.
        """
        table: Any = X if hasattr(X, "shape") else np.array(X, object)
        if table.ndim != 2:
            raise ValueError(f"{self!r} picks columns, so X must be a table: an array or a data frame.")
        positions = self.positions(table)
        part = (table.tocsr() if sparse.issparse(table) else getattr(table, "iloc", table))[:, positions]
        if np.ndim(self.columns) or self.kernel.numeric or sparse.issparse(part):
            return part
        return np.asarray(part)[:, 0]

    def positions(self, table: Collection) -> list[int]:
        """Return the numbers of the columns that this kernel reads.

        Parameters
        ----------
        table : array, sparse matrix or data frame
            The table in which to find them.

        Returns
        -------
        list of int
            Their positions, from 0.

        Raises
        ------
        ValueError
            If the table lacks one, or has it twice.
        """
        columns, width = _listed(self.columns), table.shape[1]
        if not self._by_name:
            if outside := [column for column in columns if not -width <= column < width]:
                raise ValueError(f"{self!r} asks for column {outside[0]}, but X has only {width}, numbered from 0.")
            return [column % width for column in columns]
        known = getattr(table, "columns", self.names)
        if known is None or len(known) != width:
            raise ValueError(
                f"{self!r} picks columns by name, but X has no names. Pass a data frame, or use positions."
            )
        names = list(known)
        for column in columns:
            if names.count(column) != 1:
                shown = ", ".join(map(repr, names[:_NAMES_SHOWN])) + ", ..." * (width > _NAMES_SHOWN)
                raise ValueError(f"X must have one column named {column!r}, and has {names.count(column)}: {shown}.")
        return [names.index(column) for column in columns]
