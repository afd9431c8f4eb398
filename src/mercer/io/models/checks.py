"""What must hold of Mercer's own kernels, functions, estimators and encoders when they are read from a file.

Compiled code checks no bounds, and NumPy stretches an array of one entry to any length, so every size is compared
here with the others that determine it.
"""

import math
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from mercer import kernels
from mercer.data.collections import count, take
from mercer.errors import quoted
from mercer.estimators.classifier import SCHEMES
from mercer.estimators.updates import KeptRows
from mercer.fitting.coding import class_pairs
from mercer.io.libsvm_models.model import LibsvmModel, check_model
from mercer.io.models.entry import (
    are_indices,
    are_labels,
    are_strings,
    is_array,
    is_count,
    is_number,
    is_vector,
    require,
)
from mercer.io.preparation.model import PreparedModel, check_dialect, check_spellings
from mercer.kernels import Expansion
from mercer.kernels.given import Precomputed
from mercer.kernels.null_spaces import NullSpace, Polynomials, Stacked
from mercer.kernels.transforms import Transformed
from mercer.losses import Loss, Squared
from mercer.parameters import check_parameters
from mercer.problems.certificate import STATUSES, Certificate
from mercer.sklearn_private import search_scorer
from mercer.tables.encoder import TableEncoder
from mercer.tables.kinds import KINDS, QUANTITY_KINDS

# A degree is a 32-bit integer, as in LIBSVM. ThinPlate's constant holds (order - 1)!, which float64 must hold.
LARGEST = {"degree": 2**31 - 1, "exponent": 2**31 - 1, "order": 171}
_MAP_ARRAYS = ("weights", "matrix", "linearity", "bends", "knots", "ranks")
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
        if isinstance(part, Transformed):
            arrays = [value for name, value in vars(part).items() if name in _MAP_ARRAYS]
            require(all(map(_is_float64, arrays)), "a kernel's map is not made of arrays of float64")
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
    if (weights := given.get("weights")) is not None:
        require(_is_finite_float64(weights), "a weight is not a finite float64")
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


def count_functions(space: Any, centers: Any) -> int:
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


def _is_finite_float64(matrix: Any) -> bool:
    values = matrix.data if sparse.issparse(matrix) else matrix
    return _is_float64(values) and bool(np.isfinite(values).all())


# The parameters that a fitted model still reads. The others may have been set to anything since the fit.
_READ_AFTER_FIT = ("n_jobs", "cache_size", "tol", "probability", "decision_function_shape", "break_ties")


def certificate(proof: Certificate) -> None:
    require(proof.status in STATUSES, "a certificate's status is unknown")
    numbers = proof.kkt_violation, proof.primal, proof.dual, proof.gap_error
    require(all(map(is_number, numbers)), "a certificate lacks one of its numbers")
    require(proof.centers is None or is_count(proof.centers), "a certificate's number of centres is not a count")
    are_proofs = type(proof.parts) is tuple and all(isinstance(part, Certificate) for part in proof.parts)
    require(are_proofs, "a certificate's parts are not certificates")


def _function(model: BaseEstimator) -> None:
    """Check what every one of Mercer's estimators has."""
    function = model.function_
    require(isinstance(function, Expansion), "the model has no function")
    require(isinstance(model.certificate_, Certificate), "the model has no certificate")
    require(model.kernel_ == function.kernel, "the model's kernel is not its function's")
    check_parameters(model, {name: rule for name, rule in model.parameter_rules.items() if name in _READ_AFTER_FIT})
    coef = function.stored_coef
    require(_is_finite_float64(coef), "a coefficient is not a finite float64")
    require(np.isfinite(function.intercept).all(), "an intercept is not finite")
    require(np.isfinite(function.null_coef).all(), "a coefficient of the null space is not finite")
    require(not sparse.issparse(coef) or coef.has_canonical_format, "the coefficients are out of order")
    outputs, steps = np.size(function.intercept), model.n_iter_
    require(len(model.certificate_.parts) <= outputs, "the certificate has more parts than there are outputs")
    require(is_count(steps) or is_array(steps, (outputs,), "i"), "the problems do not have one count of steps each")


def machine(model: BaseEstimator) -> None:
    """Check an estimator that has centres."""
    _function(model)
    _centers(model)
    if hasattr(model, "loss_"):
        _loss_and_null_space(model)
    else:
        _support_vectors(model)
    if hasattr(model, "kept_rows_"):
        _kept_rows(model)


def _kept_rows(model: BaseEstimator) -> None:
    kept, centers = model.kept_rows_, model.function_.centers
    require(isinstance(kept, KeptRows) and is_vector(kept.weights), "the kept rows have no weights")
    n, outputs = len(kept.weights), np.shape(model.function_.intercept)
    require(count(kept.X) == n and are_indices(model.support_, n), "the kept rows do not have one weight each")
    require((kept.weights >= 0).all(), "a kept row has a negative weight")
    if model.kernel_.numeric:
        is_matrix = _is_finite_float64(kept.X) and getattr(kept.X, "format", "csr") == "csr"
        require(is_matrix and kept.X.shape[1:] == centers.shape[1:], "the kept rows are not like the centres")
    if not is_classifier(model):
        are_sound = is_array(kept.targets, (n, *outputs))
    elif model.multi_class_ == "multilabel":
        are_sound = is_array(kept.targets, (n, *outputs), "b")
    else:
        are_sound = are_indices(kept.targets, len(model.classes_)) and len(kept.targets) == n
    require(are_sound, "the kept rows do not have one target each")


def _centers(model: BaseEstimator) -> None:
    kernel, centers = model.function_.kernel, model.function_.centers
    numbered = count(centers) * isinstance(getattr(model, "centers", ""), str)  # given centres are no training rows
    is_numbered = are_indices(model.support_) and len(model.support_) == numbered
    require(is_numbered, "the centres do not have one row number each")
    if isinstance(kernel, Precomputed):
        require(are_indices(centers, model.n_features_in_), "a centre is not one of the training rows")
        require(np.array_equal(centers, model.support_), "the centres are not the support vectors")
    elif kernel.numeric or (hasattr(model, "n_features_in_") and getattr(centers, "ndim", 1) == 2):
        require(centers.shape[1] == model.n_features_in_, "the centres are not as wide as the training rows")


def _support_vectors(model: BaseEstimator) -> None:
    shape = model.shape_fit_
    require(type(shape) is tuple and all(map(is_count, shape)), "the training rows have no shape")
    require(are_indices(model.support_, shape[0]), "a support vector is not one of the training rows")
    require(len(shape) != 2 or shape[1] == model.n_features_in_, "the training rows have two widths")
    require(model.function_.null_space is None, "a support vector machine has a null space")
    require(model.kernel_.null_space_degree <= 0, "the kernel needs a larger null space")


def _loss(model: BaseEstimator) -> None:
    require(isinstance(model.loss_, Loss) and model.loss_.task in (None, model.task), "the model has no loss")
    check_parameters(model.loss_, model.loss_.parameter_rules)


def _loss_and_null_space(model: BaseEstimator) -> None:
    function, space = model.function_, model.null_space_
    _loss(model)
    shape = np.shape(model.C_)
    require(shape in ((), np.shape(function.intercept)), "the outputs do not have one penalty each")
    for penalty in (model.C_, model.lam_):
        is_sound = is_array(penalty, shape, finite=False) if shape else is_number(penalty)
        require(is_sound and np.all(penalty >= 0), "a penalty is misshapen or negative")
    require(isinstance(space, NullSpace), "the model has no null space")
    size = count_functions(space, function.centers) - space.has_constant
    require(size == len(function.null_coef), "the model's null space is not its function's")
    degree = getattr(function.null_space, "degree", 0)
    require(model.kernel_.null_space_degree <= degree, "the kernel needs a larger null space")
    for part in (function.null_space, space.others):
        require(getattr(part, "kernel", None) in (None, model.kernel_), "the null space is another kernel's")


def single_output(model: BaseEstimator) -> None:
    machine(model)
    require(model.function_.stored_coef.ndim == 1, "the function has several outputs")


def dense(model: BaseEstimator) -> None:
    machine(model)
    require(not sparse.issparse(model.function_.stored_coef), "a regression's coefficients are sparse")


def regressor(model: BaseEstimator) -> None:
    dense(model)
    weights = model.center_weights_
    weighted = count(model.function_.centers) * (type(model.loss_) is Squared and model.certificate_.centers is None)
    require(is_array(weights, (weighted,)) and (weights >= 0).all(), "the centres do not have one weight each")


def linear(model: BaseEstimator) -> None:
    _function(model)
    _loss(model)
    f, outputs = model.function_, np.size(model.function_.intercept)
    require(type(f.kernel) is kernels.Linear and f.null_space is None, "the function is not linear")
    require(f.centers.shape == (outputs, model.n_features_in_), "the outputs do not have a weight for each feature")
    require(_is_finite_float64(f.centers), "a weight is not a finite float64")
    coef = sparse.csc_array(f.stored_coef.reshape(outputs, -1))
    are_weights = f.given_weights is None and not (coef != sparse.eye_array(outputs)).nnz
    require(are_weights, "the function's centres are not its weights")


def linear_classifier(model: BaseEstimator) -> None:
    linear(model)
    _scheme(model)
    is_by_class = model.multi_class_ in ("ovr", "multilabel") or len(model.classes_) == 2
    require(is_by_class, "the classes are not each fitted against the rest")


def _scheme(model: BaseEstimator) -> None:
    require(are_labels(model.classes_), "there are not two or more classes, in order")
    k, scheme = len(model.classes_), model.multi_class_
    require(isinstance(scheme, str) and scheme in SCHEMES, "the model's outputs are of no known kind")
    require(k > 2 or scheme in ("ovo", "multilabel"), "two classes have a function each")
    require(scheme != "multilabel" or model.classes_.tolist() == list(range(k)), "the labels are not numbered from 0")
    outputs = (k,) if scheme != "ovo" else (math.comb(k, 2),) if k > 2 else ()
    require(model.function_.stored_coef.shape[1:] == outputs, "the outputs do not match the classes")


def classifier(model: BaseEstimator) -> None:
    machine(model)
    _scheme(model)
    k, coef, scheme = len(model.classes_), model.function_.stored_coef, model.multi_class_
    require(is_array(model.class_weight_, (k,)), "the classes do not have one weight each")
    sizes, owned = model.n_support_, coef.shape[0] * (model.certificate_.centers is None)
    require(are_indices(sizes, owned + 1) and len(sizes) == k, "the classes do not have one count each")
    require(scheme == "multilabel" or sizes.sum() == owned, "the classes' counts do not add up to the centres")
    if sparse.issparse(coef) and owned and scheme in ("ovo", "joint"):
        entries = coef.tocoo()
        own, (first, second) = np.repeat(np.arange(k), sizes)[entries.row], class_pairs(k)
        in_pair = (own == first[entries.col]) | (own == second[entries.col])
        require(scheme == "ovo" and in_pair.all(), "a pair of classes uses a centre of another class")


def calibrated(model: BaseEstimator) -> None:
    classifier(model)
    require(model.multi_class_ != "joint", "a support vector machine is joint")
    shape = (np.size(model.function_.intercept) if len(model.probA_) else 0,)
    require(is_array(model.probA_, shape) and is_array(model.probB_, shape), "the outputs do not have one sigmoid each")


def principal_components(model: BaseEstimator) -> None:
    f, values = model.function_, model.eigenvalues_
    check_parameters(model, {"n_jobs": model.parameter_rules["n_jobs"]})
    require(isinstance(f, Expansion) and model.kernel_ == f.kernel, "the components are not the kernel's functions")
    shape = count(f.centers), np.size(values)
    is_sound = is_vector(values) and is_array(model.eigenvectors_, shape) and is_array(f.stored_coef, shape)
    require(is_sound, "the components do not have one eigenvalue and one eigenvector each")
    width = count(f.centers) if isinstance(f.kernel, Precomputed) else np.shape(f.centers)[-1]
    require(not f.kernel.numeric or width == model.n_features_in_, "the centres are not as wide as the training rows")
    if hasattr(model, "inverse_"):
        is_inverse = isinstance(model.inverse_, Expansion) and model.inverse_.centers.shape == shape
        require(is_inverse and model.inverse_.stored_coef.shape == f.centers.shape, "the inverse is misshapen")


def libsvm(model: LibsvmModel) -> None:
    """`check_model` compares the sizes. It takes the types on trust, since the reader of LIBSVM's text sets them."""
    numbers = model.rho_, model.probA_, model.probB_, model.prob_density_marks_, model.sv_coef_
    require(all(array.dtype == np.float64 for array in numbers), "a coefficient is not a float64")
    require(model.label_.dtype.kind == model.nr_sv_.dtype.kind == "i", "a label or a count is not an integer")
    vectors = model.support_vectors_
    is_matrix = sparse.issparse(vectors) and vectors.format == "csr" and vectors.dtype == np.float64
    require(are_indices(vectors) if model.kernel == "precomputed" else is_matrix, "the support vectors are misshapen")
    check_model(model)
    require(model.kernel != "poly" or model.degree <= LARGEST["degree"], "the kernel's degree is too high")


def search(model: BaseEstimator) -> None:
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


def table_encoder(encoder: TableEncoder) -> None:
    """Check an encoder's state, and `missing`, which is the only parameter that it still reads after the fit."""
    kinds = encoder.kinds_
    require(type(kinds) is dict and are_strings(list(kinds)), "an encoder's columns do not have names")
    for name, kind in kinds.items():
        require(type(kind) is str and kind in KINDS, f"the column {quoted(name)} is of the unknown kind {kind!r}")
    are_spelled = isinstance(encoder.missing, Collection) and all(isinstance(cell, str) for cell in encoder.missing)
    require(are_spelled, "the spellings of a missing cell are not strings")
    _numbers(encoder)
    _vocabularies(encoder.categories_, encoder.columns_of("category"), "categories")
    require(_are_among(encoder.rare_columns_, encoder.categories_), "a column with rare categories has no categories")
    _text(encoder)
    if hasattr(encoder, "profile_"):
        _profile(encoder.profile_, len(encoder.numeric_columns_))
        shares = encoder.blank_shares_
        is_sound = list(shares) == [*encoder.categories_, *encoder.terms_] and all(map(is_number, shares.values()))
        require(is_sound, "the columns of categories and text do not have one share of blanks each")
    require(encoder.feature_columns(), "an encoder gives no features")
    require(type(encoder.sparse_output_) is bool, "an encoder's features are neither sparse nor dense")
    require(not (encoder.sparse_output_ and encoder.columns_of("string")), "an encoder's strings are sparse")


def _profile(profile: Any, width: int) -> None:
    require(is_array(profile, (5, width), finite=False), "the numeric columns do not have one profile each")


def _numbers(encoder: TableEncoder) -> None:
    names, wanted = encoder.numeric_columns_, encoder.columns_of(*QUANTITY_KINDS)
    require(_are_among(names, wanted) and len(names) == len(wanted), "the numeric columns do not match their kinds")
    for name in ("fill", "mean", "scale"):
        is_sound = is_array(getattr(encoder, f"{name}_"), (len(names),))
        require(is_sound, f"the numeric columns do not have one finite {name} each")
    require((encoder.scale_ > 0).all(), "a column's scale is not above 0")
    for name, mean, scale in zip(names, encoder.mean_, encoder.scale_, strict=True):
        require(encoder.kinds_[name] != "unscaled" or (mean, scale) == (0, 1), "an unscaled column is scaled")
    require(encoder.decimal_ in (None, ".", ","), "the decimal mark is neither a point nor a comma")


def _text(encoder: TableEncoder) -> None:
    terms, weights = encoder.terms_, encoder.idf_
    _vocabularies(terms, encoder.columns_of("text"), "terms")
    require(type(weights) is dict and weights.keys() == terms.keys(), "the columns with weights are not those of text")
    require(_are_among(encoder.character_columns_, terms), "a column of characters has no terms")
    for name, known in terms.items():
        is_sound = is_array(weights[name], (len(known),)) and (weights[name] >= 1).all()
        require(is_sound, f"the terms of {quoted(name)} do not have one finite weight of at least 1 each")
        is_short = name not in encoder.character_columns_ or max(map(len, known)) <= 2
        require(is_short, f"the terms of {quoted(name)} are not characters and their pairs")


def _vocabularies(by_column: Any, columns: list[str], what: str) -> None:
    """The order of the columns, and of each one's strings, is the order of the features."""
    is_sound = type(by_column) is dict and list(by_column) == [name for name in columns if name in by_column]
    require(is_sound, f"the columns with {what} do not match their kinds")
    for name, known in by_column.items():
        is_sound = are_strings(known) and known and all(known) and known == sorted(known)
        require(is_sound, f"the {what} of {quoted(name)} are not distinct strings, in order")


def _are_among(names: Any, columns: Collection[str]) -> bool:
    return are_strings(names) and set(names) <= set(columns)


def prepared(model: PreparedModel) -> None:
    require(is_count(model.n_rows_, 1), "the number of training rows is not a count")
    kinds = [(is_classifier(part), is_regressor(part)) for part in (model, model.estimator_)]
    require(kinds[0] == kinds[1], "the fitted estimator is of another kind")
    if is_classifier(model):
        labels = model.classes_.tolist()
        require(labels == model.estimator_.classes_.tolist(), "the classes are not the estimator's")
        is_multilabel = model.majority_ is None
        require(is_multilabel or model.majority_ in labels, "the commonest class is not one of the classes")
        positives = labels if len(labels) == 2 and not is_multilabel else [None]
        require(model.positive_ in positives, "there is no positive class")
    elif is_regressor(model):
        mean, scale = model.target_mean_, model.target_scale_
        is_finite = is_number(mean) and is_number(scale) and math.isfinite(mean + scale)
        require(is_finite and scale > 0, "the target's scale is not a finite number above 0")
    if hasattr(model, "profile_"):
        _profile(model.profile_, model.n_features_in_)
    has_two_classes = getattr(model, "positive_", None) is not None
    require(model.threshold is None or (is_number(model.threshold) and has_two_classes), "the threshold is misplaced")
    check_dialect(model.dialect)
    check_spellings(model.spellings)
