"""A kernel on some of the columns."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Collection, Floats, Matrix
from mercer.kernels.algebra import KERNEL, Unary, operand
from mercer.kernels.base import Kernel
from mercer.kernels.evaluator import Evaluator
from mercer.kernels.given import MappedEvaluator
from mercer.parameters import Rule
from mercer.registry import KERNELS

_NAMES_SHOWN = 12  # in a message


def _listed(columns: Any) -> list[Any]:
    return list(columns) if np.ndim(columns) else [columns]


def _are_columns(columns: Any) -> bool:
    items = _listed(columns)
    are_positions = all(isinstance(item, Integral) and not isinstance(item, bool) for item in items)
    return bool(items) and (are_positions or all(isinstance(item, str) for item in items))


@KERNELS.register()
class Columns(Unary):
    """K(x, z) = kernel(x[columns], z[columns]). It is written `kernel.on(columns)`.

    Parameters
    ----------
    kernel : Kernel
    columns : a position or a name, or a list of either
        Given one column outside a list, a kernel on objects sees its cells rather than rows of one cell.
    names : list of str, optional
        The names of all the columns, by which named ones are found in a plain array. A fit fills this in.
    """

    _rules = {"kernel": KERNEL, "columns": Rule(_are_columns, "a list of positions, or a list of names")}

    def __init__(self, kernel: Kernel, columns: Any, names: Sequence[str] | None = None) -> None:
        self.kernel, self.columns, self.names = kernel, columns, names

    @property
    def numeric(self) -> bool:
        # A frame must arrive whole for its names to be read, and its other columns may hold anything.
        return self.kernel.numeric and not self._by_name

    def null_space_inputs(self, X: Collection) -> Matrix:
        return self.kernel.null_space_inputs(self.select(X))

    def resolve(self, X: Collection, weights: Floats | None = None, names: Sequence[str] | None = None) -> Self:
        kernel = Kernel.resolve(self.checked(), X)
        names = getattr(X, "columns", names)
        if self._by_name and self.names is None and names is not None:
            kernel.names = [str(name) for name in names]
        kernel.kernel = self.kernel.resolve(kernel.select(X), weights)
        return kernel

    def check_domain(self, X: Collection) -> None:
        self.kernel.check_domain(self.kernel.as_part(self.select(X)))

    def evaluator(self, centers: Collection) -> Evaluator:
        return MappedEvaluator(self, centers, self.kernel, self.select)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{operand(self.kernel)}.on({self.columns!r})"

    @property
    def _by_name(self) -> bool:
        return any(isinstance(column, str) for column in _listed(self.columns))

    def select(self, X: Collection) -> Collection:
        """The columns of X that this kernel reads."""
        table: Any = X if hasattr(X, "shape") else np.array(X, object)
        if table.ndim != 2:
            raise ValueError(f"{self!r} picks columns, so X must be a table: an array or a data frame.")
        positions = self.positions(table)
        part = (table.tocsr() if sparse.issparse(table) else getattr(table, "iloc", table))[:, positions]
        if np.ndim(self.columns) or self.kernel.numeric or sparse.issparse(part):
            return part
        return np.asarray(part)[:, 0]

    def positions(self, table: Collection) -> list[int]:
        """The numbers of those columns in a table."""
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
