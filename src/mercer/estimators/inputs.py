"""Checks on what users pass to `fit` and `predict`."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import validate_data

from mercer.compute.arrays import Collection, Floats
from mercer.data.blocks import is_dask
from mercer.data.collections import as_objects, canonical, count, is_plain_matrix

_DASK_FIT = (
    "An exact fit needs all of X in one process, and will not collect a Dask collection unasked. To leave the rows "
    "where they are, set n_centers on a KernelClassifier, KernelRegressor or KernelRidge. If they fit in memory, "
    "pass X.compute()."
)


def check_points(estimator: Any, X: Any, numeric: bool, reset: bool) -> Collection:
    """X as a matrix, or as a collection of objects. With `reset`, note its features; without, compare them."""
    if is_dask(X):
        raise ValueError(_DASK_FIT if reset else "This method does not take a Dask collection. Pass X.compute().")
    if numeric:
        # scikit-learn's checks cost more than a small prediction does, and this X needs none of them.
        is_plain = is_plain_matrix(X) and X.size and not hasattr(estimator, "feature_names_in_")
        if is_plain and reset:
            estimator.n_features_in_ = X.shape[1]
        if is_plain and X.shape[1] == estimator.n_features_in_:
            return X
        X = canonical(validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64))
        # Sparse attributes have the class of X, unless scikit-learn is set to give arrays.
        return sparse.csr_array(X) if sparse.issparse(X) and get_config()["sparse_interface"] == "sparray" else X
    X = as_objects(X)
    if not count(X):
        raise ValueError(f"X is empty, and {type(estimator).__name__} needs at least 1 sample.")
    if getattr(X, "ndim", 1) == 2:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    elif reset:
        for name in ("n_features_in_", "feature_names_in_"):
            vars(estimator).pop(name, None)
    return X


def check_targets(estimator: Any, y: Any, n: int, numeric: bool, several: bool = False) -> Any:
    """y as an array with an entry, or if `several` possibly a row, for each of n points."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    is_plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf" and np.isfinite(y).all()
    if not is_plain:
        if sparse.issparse(y):
            raise ValueError("y is sparse. Pass it as a dense array.")
        y = y if several else column_or_1d(y, warn=True)
        y = check_array(y, ensure_2d=False, dtype=np.float64 if numeric else None, input_name="y")
    if len(y) != n:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: X has {n} and y has {len(y)}.")
    return y.astype(np.float64) if numeric else y


def check_weights(estimator: Any, sample_weight: Any, n: int) -> Floats:
    """A weight for each row. The support vector machines count a negative one as 0, as scikit-learn's do."""
    if sample_weight is None:
        return np.ones(n)
    if np.ndim(np.asarray(sample_weight)) == 0:
        sample_weight = np.full(n, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n} rows. Give one weight for each.")
    if not estimator._drops_negative_weights:
        refuse_negative(weights)
    if not (weights > 0).any():
        raise ValueError(
            "Invalid input - all samples have zero or negative weights. At least one sample weight must be above zero."
        )
    return np.maximum(weights, 0.0)


def refuse_negative(weights: Floats) -> None:
    if (least := weights.min(initial=0.0)) < 0:
        raise ValueError(
            f"sample_weight has a negative value, {least:g}. A weight counts as copies of a row: "
            "use 0 to leave a row out."
        )
