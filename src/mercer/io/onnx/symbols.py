"""Arithmetic on a graph's float64 tensors, so that a formula is written as it would be for NumPy's arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mercer.io.onnx.graph import Graph, Tensor


def _binary(operator: str, is_reflected: bool = False) -> Callable[["Symbol", Any], "Symbol"]:
    def apply(self: "Symbol", other: Any) -> "Symbol":
        operands = self.tensor, self.operand(other)
        return Symbol(self.graph, self.graph(operator, *operands[:: -1 if is_reflected else 1]))

    return apply


@dataclass(frozen=True, eq=False)
class Symbol:
    """A tensor with NumPy's operators. A comparison gives truth values, which only `where` and `number` take."""

    graph: Graph
    tensor: Tensor

    __array_ufunc__ = None  # so that an array on the left reaches the reflected operators
    __add__ = __radd__ = _binary("Add")
    __mul__ = __rmul__ = _binary("Mul")
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", True)
    __pow__, __matmul__ = _binary("Pow"), _binary("MatMul")
    __gt__, __lt__, equals = _binary("Greater"), _binary("Less"), _binary("Equal")
    at_least, at_most = _binary("Max"), _binary("Min")

    def __abs__(self) -> "Symbol":
        return self.apply("Abs")

    def operand(self, value: Any) -> Any:
        return value.tensor if isinstance(value, Symbol) else np.asarray(value, np.float64)

    def apply(self, operator: str, *constants: Any, **attributes: Any) -> "Symbol":
        return Symbol(self.graph, self.graph(operator, self.tensor, *constants, **attributes))

    def where(self, if_true: Any, if_false: Any) -> "Symbol":
        return self.apply("Where", self.operand(if_true), self.operand(if_false))

    def number(self) -> "Symbol":
        """1 for true, and 0 for false."""
        return Symbol(self.graph, self.graph.cast(self.tensor))

    def filled(self, fill: Any) -> "Symbol":
        """With this in place of NaN."""
        return self.apply("IsNaN").where(fill, self)

    def clip(self, low: Any, high: Any) -> "Symbol":
        return self.at_least(low).at_most(high)

    def floor(self) -> "Symbol":
        return self.apply("Floor")

    def columns(self, positions: Any) -> "Symbol":
        return self.apply("Gather", np.asarray(positions, np.intp), axis=1)

    def row_sums(self) -> "Symbol":
        return Symbol(self.graph, self.graph.row_sums(self.tensor))

    def beside(self, *others: "Symbol") -> "Symbol":
        return Symbol(self.graph, self.graph.beside([each.tensor for each in (self, *others)]))

    def lookup(self, table: Any) -> "Symbol":
        """The entries of a table at these whole numbers."""
        return Symbol(self.graph, self.graph("Gather", table, self.graph.cast(self.tensor, np.int64)))
