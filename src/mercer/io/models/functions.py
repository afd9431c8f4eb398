"""What must hold of a kernel, a null space or an expansion that was read from a file."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mercer import kernels
from mercer.compute.arrays import Collection
from mercer.data.collections import count, take
from mercer.io.models.entry import are_indices, is_array, is_count, is_vector, require
from mercer.kernels.given import Precomputed
from mercer.kernels.null_spaces import NullSpace, Polynomials, Stacked
from mercer.parameters import check_parameters

# A degree is a 32-bit integer, as in LIBSVM. ThinPlate's constant holds (order - 1)!, which float64 must hold.
LARGEST = {"degree": 2**31 - 1, "exponent": 2**31 - 1, "order": 171}
_MOST_FACTORS = 64  # with this many variables and as high a degree, there are over 2⁶⁴ monomials


def kernel(root: Any) -> None:
    """Check a kernel that is in use. One that is only a candidate in a search's grid may be invalid."""
    pending = [root]
    while pending:
        part = pending.pop()
        require(isinstance(part, kernels.Kernel), "a kernel is missing")
        check_parameters(part, part.parameter_rules)
        for name, largest in LARGEST.items():
            require(getattr(part, name, 0) <= largest, f"a kernel's {name} is above {largest}")
        pending += getattr(part, "parts", ())


def expansion_arguments(given: dict[str, Any]) -> None:
    """Check these before the constructor sees them, because it broadcasts and converts what it is given."""
    kernel(given["kernel"])
    centers, coef = given["centers"], given["coef"]
    if sparse.issparse(coef):
        require(coef.format == "csc", "the coefficients are not stored by column")
    else:
        require(_is_float64(coef), "the coefficients are not an array of float64")
    outputs, intercept = coef.shape[1:], given["intercept"]
    is_sound = _is_float64(intercept) and intercept.shape == outputs if outputs else type(intercept) is float
    require(is_sound, "the outputs do not have one intercept each")
    require(isinstance(given.get("sums_to_zero"), bool | None), "sums_to_zero is neither true nor false")
    if (null_coef := given.get("null_coef")) is not None:
        require(_is_float64(null_coef), "the null space's coefficients are not an array of float64")
    require(not sparse.issparse(centers) or centers.format == "csr", "the centres are not stored by row")
    if isinstance(given["kernel"], Precomputed):
        require(are_indices(centers), "the centres are not row numbers")
    elif given["kernel"].numeric:
        require(centers.dtype == np.float64 and centers.ndim == 2, "the centres are not a matrix of float64")
    else:
        collections = list | np.ndarray | pd.DataFrame | pd.Series | pd.Index
        require(sparse.issparse(centers) or isinstance(centers, collections), "the centres are not a collection")


def expansion(f: kernels.Expansion) -> None:
    """The constructor has matched the coefficients with the centres, which leaves the null space."""
    functions = count_functions(f.null_space, f.centers)
    require(functions == len(f.null_coef), "the null space's functions do not have one coefficient each")


def count_functions(space: Any, centers: Collection) -> int:
    """The size of a null space, which must be defined on points like these centres."""
    if space is None:
        return 0
    if isinstance(space, Stacked):
        return count_functions(space.first, centers) + count_functions(space.second, centers)
    if isinstance(space, NullSpace):
        require(type(space.has_constant) is bool, "a null space does not say whether it has the constant")
        return space.has_constant + count_functions(space.others, centers)
    require(isinstance(space, Polynomials), "a null space is not a set of functions")
    require(is_vector(space.middle) and is_array(space.reach, space.middle.shape), "a null space is misshapen")
    require((space.reach > 0).all(), "a null space has a scale that is not above 0")
    width = len(space.middle)
    require(is_count(space.degree, 1) and min(space.degree, width) < _MOST_FACTORS, "a null space's degree is wrong")
    if space.kernel is not None:
        kernel(space.kernel)
    is_table = getattr(centers, "ndim", 1) == 2
    if is_table or count(centers):  # an empty list has no width
        sample = take(centers, slice(0 if is_table else 1))
        variables = sample if space.kernel is None else space.kernel.null_space_inputs(sample)
        require(np.shape(variables)[1:] == (width,), "a null space does not have one scale for each variable")
    return math.comb(width + space.degree, space.degree) - 1


def _is_float64(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float64
