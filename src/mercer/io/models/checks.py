"""What must hold of an estimator that was read from a file.

Compiled code checks no bounds, and NumPy stretches an array of one entry to any length, so every size is compared
here with the others that determine it.
"""

import math
import re
from typing import Any

import numpy as np
from scipy import sparse

from mercer.data.collections import count
from mercer.fitting.coding import class_pairs
from mercer.io.libsvm_models.model import LibsvmModel, check_model
from mercer.io.models import functions
from mercer.io.models.entry import are_indices, are_labels, is_array, is_count, is_number, require
from mercer.kernels import Expansion
from mercer.kernels.given import Precomputed
from mercer.kernels.null_spaces import NullSpace
from mercer.losses import Loss, Squared
from mercer.parameters import check_parameters
from mercer.problems.certificate import STATUSES, Certificate
from mercer.sklearn_private import search_scorer

# The parameters that a fitted model still reads. The others may have been set to anything since the fit.
_READ_AFTER_FIT = ("n_jobs", "cache_size", "tol", "probability", "decision_function_shape", "break_ties")


def certificate(proof: Certificate) -> None:
    require(proof.status in STATUSES, "a certificate's status is unknown")
    numbers = proof.kkt_violation, proof.primal, proof.dual, proof.gap_error
    require(all(map(is_number, numbers)), "a certificate lacks one of its numbers")
    require(proof.centers is None or is_count(proof.centers), "a certificate's number of centres is not a count")
    are_proofs = type(proof.parts) is tuple and all(isinstance(part, Certificate) for part in proof.parts)
    require(are_proofs, "a certificate's parts are not certificates")


def machine(model: Any) -> None:
    """Check what every one of Mercer's estimators has."""
    function = model.function_
    require(isinstance(function, Expansion), "the model has no function")
    require(isinstance(model.certificate_, Certificate), "the model has no certificate")
    require(model.kernel_ == function.kernel, "the model's kernel is not its function's")
    check_parameters(model, {name: rule for name, rule in model.parameter_rules.items() if name in _READ_AFTER_FIT})
    coef = function.stored_coef
    values = coef.data if sparse.issparse(coef) else coef
    require(values.dtype == np.float64 and np.isfinite(values).all(), "a coefficient is not a finite float64")
    require(np.isfinite(function.intercept).all(), "an intercept is not finite")
    require(np.isfinite(function.null_coef).all(), "a coefficient of the null space is not finite")
    require(not sparse.issparse(coef) or coef.has_canonical_format, "the coefficients are out of order")
    outputs, steps = np.size(function.intercept), model.n_iter_
    require(len(model.certificate_.parts) <= outputs, "the certificate has more parts than there are outputs")
    require(is_count(steps) or is_array(steps, (outputs,), "i"), "the problems do not have one count of steps each")
    _centers(model)
    if hasattr(model, "loss_"):
        _loss_and_null_space(model)
    else:
        _support_vectors(model)


def _centers(model: Any) -> None:
    kernel, centers = model.function_.kernel, model.function_.centers
    numbered = count(centers) * isinstance(getattr(model, "centers", ""), str)  # given centres are no training rows
    is_numbered = are_indices(model.support_) and len(model.support_) == numbered
    require(is_numbered, "the centres do not have one row number each")
    if isinstance(kernel, Precomputed):
        require(are_indices(centers, model.n_features_in_), "a centre is not one of the training rows")
        require(np.array_equal(centers, model.support_), "the centres are not the support vectors")
    elif kernel.numeric or (hasattr(model, "n_features_in_") and getattr(centers, "ndim", 1) == 2):
        require(centers.shape[1] == model.n_features_in_, "the centres are not as wide as the training rows")


def _support_vectors(model: Any) -> None:
    shape = model.shape_fit_
    require(type(shape) is tuple and all(map(is_count, shape)), "the training rows have no shape")
    require(are_indices(model.support_, shape[0]), "a support vector is not one of the training rows")
    require(len(shape) != 2 or shape[1] == model.n_features_in_, "the training rows have two widths")
    require(model.function_.null_space is None, "a support vector machine has a null space")
    require(model.kernel_.null_space_degree <= 0, "the kernel needs a larger null space")


def _loss_and_null_space(model: Any) -> None:
    function, space = model.function_, model.null_space_
    require(isinstance(model.loss_, Loss) and model.loss_.task in (None, model.task), "the model has no loss")
    check_parameters(model.loss_, model.loss_.parameter_rules)
    shape = np.shape(model.C_)
    require(shape in ((), np.shape(function.intercept)), "the outputs do not have one penalty each")
    for penalty in (model.C_, model.lam_):
        is_sound = is_array(penalty, shape, finite=False) if shape else is_number(penalty)
        require(is_sound and np.all(penalty >= 0), "a penalty is misshapen or negative")
    require(isinstance(space, NullSpace), "the model has no null space")
    size = functions.count_functions(space, function.centers) - space.has_constant
    require(size == len(function.null_coef), "the model's null space is not its function's")
    degree = getattr(function.null_space, "degree", 0)
    require(model.kernel_.null_space_degree <= degree, "the kernel needs a larger null space")
    for part in (function.null_space, space.others):
        require(getattr(part, "kernel", None) in (None, model.kernel_), "the null space is another kernel's")


def single_output(model: Any) -> None:
    machine(model)
    require(model.function_.stored_coef.ndim == 1, "the function has several outputs")


def dense(model: Any) -> None:
    machine(model)
    require(not sparse.issparse(model.function_.stored_coef), "a regression's coefficients are sparse")


def regressor(model: Any) -> None:
    dense(model)
    weights = model.center_weights_
    weighted = count(model.function_.centers) * (type(model.loss_) is Squared and model.certificate_.centers is None)
    require(is_array(weights, (weighted,)) and (weights >= 0).all(), "the centres do not have one weight each")


def classifier(model: Any) -> None:
    machine(model)
    require(are_labels(model.classes_), "there are not two or more classes, in order")
    k, coef, is_joint = len(model.classes_), model.function_.stored_coef, getattr(model, "is_joint_", False)
    require(is_joint is False or (is_joint is True and k > 2), "the model is neither joint nor pairwise")
    outputs = k if is_joint else math.comb(k, 2)
    require(coef.shape[1:] == (() if k == 2 else (outputs,)), "the outputs do not match the classes")
    require(is_array(model.class_weight_, (k,)), "the classes do not have one weight each")
    sizes, owned = model.n_support_, coef.shape[0] * (model.certificate_.centers is None)
    require(are_indices(sizes, owned + 1) and len(sizes) == k, "the classes do not have one count each")
    require(sizes.sum() == owned, "the classes' counts do not add up to the centres")
    if sparse.issparse(coef) and owned:
        entries = coef.tocoo()
        own, (first, second) = np.repeat(np.arange(k), sizes)[entries.row], class_pairs(k)
        in_pair = (own == first[entries.col]) | (own == second[entries.col])
        require(not is_joint and in_pair.all(), "a pair of classes uses a centre of another class")


def calibrated(model: Any) -> None:
    classifier(model)
    pairs = (math.comb(len(model.classes_), 2) if len(model.probA_) else 0,)
    require(is_array(model.probA_, pairs) and is_array(model.probB_, pairs), "the pairs do not have one sigmoid each")


def libsvm(model: LibsvmModel) -> None:
    """`check_model` compares the sizes. It takes the types on trust, since the reader of LIBSVM's text sets them."""
    numbers = model.rho_, model.probA_, model.probB_, model.prob_density_marks_, model.sv_coef_
    require(all(array.dtype == np.float64 for array in numbers), "a coefficient is not a float64")
    require(model.label_.dtype.kind == model.nr_sv_.dtype.kind == "i", "a label or a count is not an integer")
    vectors = model.support_vectors_
    is_matrix = sparse.issparse(vectors) and vectors.format == "csr" and vectors.dtype == np.float64
    require(are_indices(vectors) if model.kernel == "precomputed" else is_matrix, "the support vectors are misshapen")
    check_model(model)
    require(model.kernel != "poly" or model.degree <= functions.LARGEST["degree"], "the kernel's degree is too high")


def search(model: Any) -> None:
    """Check a search's report, and make its scorer again."""
    results = model.cv_results_
    settings = results["params"]
    require(type(settings) is list and all(type(item) is dict for item in settings), "the search has no settings")
    for name, column in results.items():
        shape = (len(column),) if type(column) is list else column.shape
        require(shape == (len(settings),), f"cv_results_[{name!r}] does not have one entry for each setting")
    splits = {found[1] for name in results if (found := re.match(r"split(\d+)_test_", name))}
    require(is_count(model.n_splits_) and len(splits) == model.n_splits_, "the splits do not have one score each")
    if hasattr(model, "best_index_"):
        require(is_count(model.best_index_) and model.best_index_ < len(settings), "the best setting was not tried")
        require(model.best_params_.keys() == settings[model.best_index_].keys(), "the best setting was not tried")
    require(is_number(getattr(model, "best_score_", 0)), "the best score is not a number")
    require(hasattr(model, "best_estimator_") == hasattr(model, "refit_time_"), "the refitted model is missing")
    model.scorer_ = search_scorer(model)
