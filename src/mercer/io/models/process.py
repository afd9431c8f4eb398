"""Gaussian processes, with scikit-learn's kernels, in a model file; and what must hold of them when they are read."""

from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as theirs

from mercer.data.collections import count, take
from mercer.estimators.base import FEATURES
from mercer.io.models import checks
from mercer.io.models.entry import Entry, is_array, require
from mercer.kernels import Kernel
from mercer.parameters import NON_NEGATIVE, check_parameters
from mercer.process import GaussianProcessRegressor
from mercer.process.estimator import CACHES

_KERNELS = (
    *("ConstantKernel", "WhiteKernel", "RBF", "Matern", "RationalQuadratic", "ExpSineSquared", "DotProduct"),
    *("Sum", "Product", "Exponentiation"),
)


def _process(model: Any) -> None:
    X, y, kernel = model.X_train_, model.y_train_, model.kernel_
    check_parameters(model, {name: model.parameter_rules[name] for name in ("n_jobs", "cache_size")})
    require(np.ndim(y) in (1, 2) and is_array(y, (count(X), *y.shape[1:])), "the rows do not have one target each")
    require(is_array(model.alpha_, y.shape), "the targets do not have one coefficient each")
    outputs, state = (y[0].size,), vars(model)
    are_scaled = is_array(state["_y_train_mean"], outputs) and is_array(state["_y_train_std"], outputs)
    require(are_scaled, "the outputs do not have one mean and one scale each")
    require(is_array(state["_known_variances"], (len(y),)), "the rows do not have one variance each")
    require(NON_NEGATIVE.accepts(model.noise_) and type(model.approximate_) is tuple, "the fit is not described")
    if isinstance(kernel, Kernel):
        checks.kernel(kernel)
    if not isinstance(kernel, Kernel) or kernel.numeric:
        require(X.shape[1:] == (model.n_features_in_,) and X.dtype == np.float64, "the training rows are misshapen")
    require(np.isfinite(kernel(take(X, slice(1)))).all(), "the kernel does not take the training rows")


_STATE = (
    *("kernel_", "noise_", "X_train_", "y_train_", "alpha_", "approximate_", "status_"),
    *("_y_train_mean", "_y_train_std", "_known_variances"),
)

PROCESSES = (
    Entry("GaussianProcessRegressor", GaussianProcessRegressor, _STATE, FEATURES, CACHES, _process),
    *(Entry(f"sklearn.{name}", getattr(theirs, name)) for name in _KERNELS),
)
