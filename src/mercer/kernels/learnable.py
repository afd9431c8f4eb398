"""How a kernel declares the parameters that can be learned, and gives its derivatives in them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from mercer.compute.arrays import Array, Matrix


class Learnable(NamedTuple):
    """The declaration of a kernel's parameter that `learn_kernel` may change. That is a number or an array.

    Parameters
    ----------
    positive : bool, default=True
        Whether it stays above 0. Its logarithm is then what is learned, so a value of 0 stays 0.
    most : float, default=inf
        A bound above a positive parameter. If this is finite, the logit of its share of the bound is learned.
    pace : float, default=1.0
        The length of its steps, relative to the usual one. Lower it for a parameter to which the fit is sensitive.
    spread : float, default=inf
        The standard deviation of a normal prior about its first value, on the scale on which it is learned. Give one
        to an array with many entries, which would overfit.
    sparse : bool, default=False
        Whether its entries are drawn to 0 unless the data hold them up.

    Examples
    --------
    >>> from mercer import kernels
    >>> kernels.Scaled(kernels.Linear(), 2.0).learnable
    {'scale': Learnable(positive=True, most=inf, pace=1.0, spread=inf, sparse=False)}
    """

    positive: bool = True
    most: float = math.inf
    pace: float = 1.0
    spread: float = math.inf
    sparse: bool = False


class Gradients(NamedTuple):
    """The derivatives of Σ G_ij K_ij, for a matrix G that `Differentiated.backward` was given.

    Parameters
    ----------
    parameters : dict
        Those in each learnable parameter, by its nested name, and each of that parameter's shape.
    points : ndarray or sparse matrix of shape (n, features), default=None
        Those in the points, if they were asked for.

    Examples
    --------
    >>> from mercer import kernels
    >>> kernels.Gradients({"gamma": 0.5}).within("k1")
    {'k1__gamma': 0.5}
    """

    parameters: dict[str, Any]
    points: Matrix = None

    def within(self, part: str) -> dict[str, Any]:
        """Rename the derivatives for a kernel that holds this one as a part.

        Parameters
        ----------
        part : str
            The part's name there, such as "k1".

        Returns
        -------
        dict
            The derivatives in the parameters, by their nested names.
        """
        return {f"{part}__{name}": value for name, value in self.parameters.items()}


class Differentiated(NamedTuple):
    """A kernel's values on some points, with the way back to their gradients. `Kernel.differentiate` returns it.

    Parameters
    ----------
    values : ndarray of shape (n, n)
        The Gram matrix.
    backward : callable
        It takes a symmetric matrix G of that shape, and returns the `Gradients` of Σ G_ij K_ij.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import kernels
    >>> values, backward = kernels.Constant(3.0).differentiate(np.zeros((2, 1)))
    >>> print(backward(np.eye(2)).parameters["value"])
    2.0
    """

    values: Array
    backward: Callable[[Array], Gradients]
