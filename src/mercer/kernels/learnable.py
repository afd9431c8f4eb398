"""How a kernel declares the parameters that can be learned, and gives its derivatives in them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from mercer.compute.arrays import Array, Matrix


class Learnable(NamedTuple):
    """A parameter that `learn_kernel` may change. It is a number or an array.

    Attributes
    ----------
    positive : bool
        Whether it stays above 0. Its logarithm is then what is learned, so a value of 0 stays 0.
    most : float
        A bound above a positive parameter. If this is finite, the logit of its share of the bound is learned.
    pace : float
        The length of its steps, relative to the usual one.
    spread : float
        The standard deviation of a normal prior about its first value, on the scale on which it is learned.
    sparse : bool
        Whether its entries are drawn to 0 unless the data hold them up.
    """

    positive: bool = True
    most: float = math.inf
    pace: float = 1.0
    spread: float = math.inf
    sparse: bool = False


class Gradients(NamedTuple):
    """The derivatives of Σ G_ij K_ij: in each learnable parameter, by its nested name; and in the points, if asked."""

    parameters: dict[str, Any]
    points: Matrix = None

    def within(self, part: str) -> dict[str, Any]:
        """Those in the parameters, under the names that they have in a kernel that holds this one as a part."""
        return {f"{part}__{name}": value for name, value in self.parameters.items()}


class Differentiated(NamedTuple):
    """A kernel's values on some points, and the function that takes a symmetric matrix G to their `Gradients`."""

    values: Array
    backward: Callable[[Array], Gradients]
