"""A Mercer model in LIBSVM's terms, or the reason why it has none."""

from typing import NoReturn

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import mercer
from mercer import kernels
from mercer.compute.arrays import Array
from mercer.errors import ModelFileError, listed
from mercer.estimators.linear import LinearMachine
from mercer.estimators.svm import packed_coef
from mercer.io.libsvm_models.model import MAX_CLASSES, MAX_VECTORS, SVM_TYPES, LibsvmModel
from mercer.io.preparation.model import PreparedModel
from mercer.kernels.given import Precomputed
from mercer.losses import Loss

ESTIMATORS = dict(zip(SVM_TYPES, (mercer.SVC, mercer.NuSVC, mercer.OneClassSVM, mercer.SVR, mercer.NuSVR), strict=True))
LARGEST_LABEL = 2**31 - 1

# To svm-predict a type says only how f becomes an answer, so the loss that gave f does not matter.
_SVM_TYPES: dict[type, str] = {cls: name for name, cls in ESTIMATORS.items()} | {
    mercer.KernelClassifier: "c_svc",
    mercer.KernelRegressor: "epsilon_svr",
    mercer.KernelRidge: "epsilon_svr",
    mercer.LinearSVC: "c_svc",
    mercer.LinearSVR: "epsilon_svr",
}
_KERNELS = {
    kernels.Linear: "linear",
    kernels.Polynomial: "poly",
    kernels.Gaussian: "rbf",
    kernels.Sigmoid: "sigmoid",
    Precomputed: "precomputed",
}


def as_libsvm(model: BaseEstimator, index_base: int = 1) -> LibsvmModel:
    """The same predictions and probabilities, in a `LibsvmModel`."""
    if not hasattr(model, "fit"):
        raise TypeError(f"save_libsvm(model, path) takes a fitted model first, not a {type(model).__name__}.")
    check_is_fitted(model)
    if isinstance(model, LibsvmModel):
        return model
    if isinstance(model, PreparedModel):
        _require_unprepared(model)
        return as_libsvm(model.estimator_, 1 if model.index_base is None else model.index_base)
    if hasattr(model, "best_estimator_"):
        return as_libsvm(model.best_estimator_, index_base)
    if isinstance(model, Pipeline):
        if steps := [type(step).__name__ for _, step in model.steps[:-1] if step not in (None, "passthrough")]:
            _refuse(f"the steps before the estimator ({', '.join(steps)})", "Transform the data, and export model[-1]")
        return as_libsvm(model[-1], index_base)
    if type(model) not in _SVM_TYPES:
        _refuse(f"a {type(model).__name__}", "Fit one of Mercer's machines, such as SVC or SVR")
    _require_plain_function(model)
    return _converted(model, index_base)


def _refuse(what: str, cure: str) -> NoReturn:
    raise ModelFileError(f"LIBSVM's format cannot hold {what}. {cure}; or use mercer.save or ONNX.")


def _require_unprepared(model: PreparedModel) -> None:
    if model.preparation_ is not None or getattr(model, "target_scale_", 1) != 1 or getattr(model, "target_mean_", 0):
        _refuse("this model's preparation of its data", "Train on a LIBSVM file, scaled by mercer-svm-scale if need be")
    if model.threshold is not None:
        _refuse("a threshold", "Train without one")


def _require_plain_function(model: BaseEstimator) -> None:
    if model.function_.null_space is not None:
        _refuse("a null space of more than the constant", "Use null_space='constant'")
    if getattr(model, "multi_class_", None) == "multilabel":
        _refuse("a multi-label model", "Fit each label on its own, with a y of one dimension")
    if _is_by_class(model) and (not model.function_.is_linear or hasattr(model, "predict_proba")):
        _refuse("a function for each class, unless it is linear and has no probabilities", "Use multi_class='ovo'")
    if model.has_centers and len(getattr(model, "classes_", ())) > 2 and not _is_by_class(model):
        _refuse("centres that several classes share", "Fit exactly, with n_centers=None")
    if len(getattr(model, "classes_", ())) > MAX_CLASSES or model.function_.stored_coef.shape[0] > MAX_VECTORS:
        _refuse(f"more than {MAX_CLASSES:,} classes or {MAX_VECTORS:,} support vectors", "Fit a smaller model")
    if not is_classifier(model) and model.function_.stored_coef.ndim > 1:
        _refuse("several outputs", "Fit each on its own, with a y of one dimension")
    if hasattr(model, "loss_") and type(model.loss_).prediction is not Loss.prediction:
        _refuse(f"the link of the loss {model.loss_!r}", "Use a loss that predicts f itself")


def _is_by_class(model: BaseEstimator) -> bool:
    return getattr(model, "multi_class_", "ovo") != "ovo"


def _converted(model: BaseEstimator, index_base: int) -> LibsvmModel:
    function = model.function_
    if type(function.kernel) not in _KERNELS:
        _refuse(f"the kernel {function.kernel!r}", "Use a linear, polynomial, Gaussian, sigmoid or precomputed one")
    result = LibsvmModel(_SVM_TYPES[type(model)], _KERNELS[type(function.kernel)], index_base=index_base)
    if result.kernel != "precomputed":
        formula = function.kernel.formula()
        result.set_params(degree=formula.degree, gamma=formula.scale, coef0=formula.offset)
    result.rho_ = 0.0 - np.atleast_1d(function.intercept)
    result.label_ = result.nr_sv_ = np.zeros(0, np.int64)
    result.probA_ = result.probB_ = result.prob_density_marks_ = np.zeros(0)
    if _is_by_class(model):
        _add_differences(result, model)
        return result
    if isinstance(model, LinearMachine) or function.given_weights is not None:
        _add_weights(result, model)
    else:
        _add_centers(result, model)
    if result.svm_type == "one_class":  # values within rounding of 0 are inliers, and LIBSVM asks for more than 0
        result.rho_ = result.rho_ - model.zero_width
    if is_classifier(model):
        _add_classes(result, model)
    return result


def _add_centers(result: LibsvmModel, model: BaseEstimator) -> None:
    centers = model.function_.centers
    result.support_vectors_ = centers if result.kernel == "precomputed" else sparse.csr_array(centers)
    result.sv_coef_ = packed_coef(model.function_.stored_coef, getattr(model, "n_support_", None)).T
    if is_classifier(model):  # drawn centres have no class, which matters only where there are more than two
        result.nr_sv_ = np.array([0, len(result.sv_coef_)]) if model.has_centers else model.n_support_


def _add_weights(result: LibsvmModel, model: BaseEstimator) -> None:
    """Write each output's weights as its one support vector, where sums over the true ones would not give them."""
    k = len(model.classes_) if is_classifier(model) else 2
    first, second = np.triu_indices(k, 1)
    result.support_vectors_ = sparse.csr_array(model.function_.stored_weights.T)
    result.sv_coef_ = np.eye(k - 1)[second - 1]
    if is_classifier(model):
        result.nr_sv_ = np.bincount(first, minlength=k)


def _add_differences(result: LibsvmModel, model: BaseEstimator) -> None:
    """Write a linear function for each class as the pairs f_i - f_j, all of which the largest function wins.

    Each class has one support vector, its weights. The last comes first, since LIBSVM gives a tied pair to its second.
    """
    k = len(model.classes_)
    first, second = np.triu_indices(k, 1)
    result.label_, result.nr_sv_ = _whole_labels(model.classes_)[::-1], np.ones(k, np.int64)
    result.support_vectors_ = sparse.csr_array(model.function_.stored_weights.T)[::-1]
    result.sv_coef_ = 1 - 2 * np.tri(k, k - 1, -1)
    result.rho_ = result.rho_[::-1][first] - result.rho_[::-1][second]


def _add_classes(result: LibsvmModel, model: BaseEstimator) -> None:
    result.label_ = _whole_labels(model.classes_)
    pairs = len(result.rho_) * hasattr(model, "predict_proba")  # with the logistic loss, f is the log odds
    result.probA_, result.probB_ = getattr(model, "probA_", -np.ones(pairs)), getattr(model, "probB_", np.zeros(pairs))
    if len(result.label_) > 2 and model.break_ties:
        _refuse("break_ties=True", "Set it to False")
    if len(result.label_) == 2:  # a positive value means the second class here, and the first in LIBSVM
        order = np.roll(np.arange(len(result.sv_coef_)), result.nr_sv_[1])
        result.sv_coef_, result.support_vectors_ = result.sv_coef_[order], result.support_vectors_[order]
        result.label_, result.nr_sv_, result.probB_ = result.label_[::-1], result.nr_sv_[::-1], 0.0 - result.probB_


def _whole_labels(classes: Array) -> Array:
    labels = classes.tolist()
    if not all(isinstance(label, int | float) and abs(label) <= LARGEST_LABEL and label % 1 == 0 for label in labels):
        _refuse(f"the labels {listed(labels)}: its own are 32-bit integers", "Number the classes before fitting")
    return classes.astype(np.int64)
