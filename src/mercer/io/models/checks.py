"""What must hold of an estimator that was read from a file. Compiled code checks no bounds, so this does."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from mercer import parameters
from mercer.io.models.errors import require
from mercer.kernels import Expansion, Kernel
from mercer.kernels.collections import count
from mercer.kernels.given import Precomputed
from mercer.losses import Loss
from mercer.problems import Certificate


def is_array(value: Any, shape: tuple[int, ...], kinds: str = "f") -> bool:
    """Whether the value has this shape and one of these kinds of dtype, and is finite."""
    if not isinstance(value, np.ndarray) or value.shape != shape or value.dtype.kind not in kinds:
        return False
    return value.dtype.kind != "f" or bool(np.isfinite(value).all())


def are_indices(value: Any, size: int) -> bool:
    return is_array(value, (len(value),), "iu") and bool(((value >= 0) & (value < size)).all())


def machine(model: Any) -> None:
    function = model.function_
    require(isinstance(function, Expansion) and isinstance(model.kernel_, Kernel), "the model has no function")
    require(isinstance(model.certificate_, Certificate), "the model has no certificate")
    require(model.kernel_ == function.kernel, "the model's kernel is not its function's")
    parameters.check_parameters(model, {"n_jobs": model._rules["n_jobs"]})
    coef, centers = function.stored_coef, function.centers
    values = coef.data if sparse.issparse(coef) else coef
    require(values.dtype == np.float64 and np.isfinite(values).all(), "a coefficient is not a finite float64")
    require(np.isfinite(function.intercept).all(), "an intercept is not finite")
    require(np.isfinite(function.null_coef).all(), "a coefficient of the null space is not finite")
    require(not hasattr(model, "loss") or isinstance(model.loss_, Loss), "the model has no loss")
    require(not sparse.issparse(coef) or coef.has_canonical_format, "the coefficients are out of order")
    if isinstance(function.kernel, Precomputed):
        require(are_indices(centers, model.n_features_in_), "a centre is not one of the training rows")
    elif function.kernel.numeric:
        require(centers.shape[1] == model.n_features_in_, "the centres are not as wide as the training rows")
    if hasattr(model, "feature_names_in_"):
        require(model.feature_names_in_.shape == (model.n_features_in_,), "the features do not have one name each")
    numbered = count(centers) * isinstance(getattr(model, "centers", ""), str)  # given centres are no training rows
    require(is_array(model.support_, (numbered,), "i"), "the centres do not have one row number each")


def single_output(model: Any) -> None:
    machine(model)
    require(model.function_.stored_coef.ndim == 1, "the function has several outputs")


def regressor(model: Any) -> None:
    machine(model)
    weighted = count(model.function_.centers) * (model._is_least_squares and model.certificate_.centers is None)
    require(is_array(model._center_weights, (weighted,)), "the centres do not have one weight each")


def classifier(model: Any) -> None:
    machine(model)
    k, coef = len(model.classes_), model.function_.stored_coef
    require(k >= 2 and model.classes_.shape == (k,), "there are not two classes")
    outputs = k if getattr(model, "_is_joint", False) else math.comb(k, 2)
    require(coef.shape[1:] == (() if k == 2 else (outputs,)), "the outputs do not match the classes")
    sizes = model._n_support
    require(is_array(sizes, (k,), "i") and sizes.min() >= 0, "the classes do not have one count each")
    require(
        sizes.sum() == coef.shape[0] * (model.certificate_.centers is None),
        "the classes' counts do not add up to the centres",
    )


def calibrated(model: Any) -> None:
    classifier(model)
    pairs = (math.comb(len(model.classes_), 2) if len(model.probA_) else 0,)
    require(is_array(model.probA_, pairs) and is_array(model.probB_, pairs), "the pairs do not have one sigmoid each")


def prepared(model: Any) -> None:
    if is_classifier(model):
        require(model.classes_.tolist() == model.estimator_.classes_.tolist(), "the classes are not the estimator's")
        require(model.threshold is None or model.positive_ in model.classes_.tolist(), "there is no positive class")
    elif is_regressor(model):
        require(math.isfinite(model.target_mean_ + model.target_scale_), "the target's scale is not finite")
