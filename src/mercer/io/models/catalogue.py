"""Every class that a model file may hold.

These names are the format. Adding one is safe. Any other change needs a step in `versions.MIGRATIONS`.
"""

from collections.abc import Callable
from typing import Any

from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

import mercer
from mercer import kernels
from mercer.estimators.base import CACHES, FEATURES
from mercer.estimators.updates import KeptRows
from mercer.io.libsvm_models.model import LibsvmModel
from mercer.io.models import checks, ordinary
from mercer.io.models.additive import ADDITIVE
from mercer.io.models.auto import AUTOMATIC
from mercer.io.models.entry import Entry
from mercer.io.models.process import PROCESSES
from mercer.io.models.steps import CALIBRATION, STEPS, THRESHOLDS
from mercer.io.preparation.model import PreparedModel
from mercer.kernels import null_spaces
from mercer.problems import Certificate
from mercer.registry import KERNELS, LOSSES
from mercer.tables.encoder import TableEncoder


def _expansion_parameters(f: kernels.Expansion) -> dict[str, Any]:
    null_part = {} if f.null_space is None else {"null_space": f.null_space, "null_coef": f.null_coef}
    parts = {"kernel": f.kernel, "centers": f.centers, "coef": f.stored_coef, "intercept": f.intercept, **null_part}
    return parts | {"sums_to_zero": f.sums_to_zero} | ({} if f.given_weights is None else {"weights": f.given_weights})


_FUNCTIONS = (
    *(Entry(name, getattr(null_spaces, name)) for name in ("NullSpace", "Polynomials", "Stacked")),
    Entry(
        "Expansion",
        kernels.Expansion,
        derived=(
            "stored_coef",
            "null_space",
            "null_coef",
            "sums_to_zero",
            "given_weights",
            "stored_weights",
            "_gram",
            "_table",
        ),
        finish=checks.expansion,
        parameters=_expansion_parameters,
        screen=checks.expansion_arguments,
    ),
    Entry("Certificate", Certificate, finish=checks.certificate),
)

_MACHINE = ("kernel_", "function_", "support_", "certificate_", "n_iter_")
_SVM = (*_MACHINE, "shape_fit_")
_CLASSES = ("classes_", "multi_class_", "class_weight_", "n_support_")
_SVC = (*_SVM, *_CLASSES, "probA_", "probB_")
_GENERAL = (*_MACHINE, "loss_", "lam_", "C_", "null_space_")
_REGRESSOR = (*_GENERAL, "center_weights_")
_LINEAR = ("kernel_", "function_", "certificate_", "n_iter_", "loss_")
_PCA = ("kernel_", "function_", "eigenvalues_", "eigenvectors_", "gamma_", "residual_", "status_", "n_iter_")
_SEARCH = ("cv_results_", "multimetric_", "n_splits_")
_BEST = ("best_index_", "best_params_", "best_score_", "best_estimator_", "refit_time_", "feature_names_in_")
_ENCODER = (
    *("kinds_", "numeric_columns_", "fill_", "mean_", "scale_", "decimal_"),
    *("categories_", "rare_columns_", "terms_", "idf_", "character_columns_", "sparse_output_"),
)


def _machine(cls: type, state: tuple[str, ...], finish: Callable[[Any], None]) -> Entry:
    return Entry(cls.__name__, cls, state, (*FEATURES, "kept_rows_"), CACHES, finish)


_ESTIMATORS = (
    _machine(mercer.SVC, _SVC, checks.calibrated),
    _machine(mercer.NuSVC, _SVC, checks.calibrated),
    _machine(mercer.SVR, _SVM, checks.dense),
    _machine(mercer.NuSVR, _SVM, checks.dense),
    _machine(mercer.OneClassSVM, _SVM, checks.single_output),
    _machine(mercer.KernelClassifier, (*_GENERAL, *_CLASSES), checks.classifier),
    _machine(mercer.KernelRegressor, _REGRESSOR, checks.regressor),
    _machine(mercer.KernelRidge, _REGRESSOR, checks.regressor),
    Entry("KeptRows", KeptRows),
    Entry(
        "LinearSVC", mercer.LinearSVC, (*_LINEAR, "classes_", "multi_class_"), FEATURES, (), checks.linear_classifier
    ),
    Entry("LinearSVR", mercer.LinearSVR, _LINEAR, FEATURES, finish=checks.linear),
    Entry("KernelPCA", mercer.KernelPCA, _PCA, (*FEATURES, "inverse_"), finish=checks.principal_components),
    Entry(
        "LibsvmModel",
        LibsvmModel,
        ("label_", "nr_sv_", "rho_", "probA_", "probB_", "prob_density_marks_", "sv_coef_", "support_vectors_"),
        derived=("function_", "_outputs"),
        finish=checks.libsvm,
    ),
    Entry(
        "KernelSearchCV",
        mercer.KernelSearchCV,
        (*_SEARCH, "status_"),
        _BEST,
        derived=("scorer_",),
        finish=checks.search,
    ),
    # Only `fit` reads `_checked_cv_orig`, which it makes from `cv`.
    *(
        Entry(cls.__name__, cls, _SEARCH, _BEST, ("scorer_", "_checked_cv_orig"), checks.search, foreign=True)
        for cls in (GridSearchCV, RandomizedSearchCV)
    ),
    Entry("TableEncoder", TableEncoder, _ENCODER, ("profile_", "blank_shares_"), ("_lookups",), checks.table_encoder),
    Entry(
        "PreparedModel",
        PreparedModel,
        ("estimator_", "preparation_", "n_rows_", "n_features_in_"),
        ("target_mean_", "target_scale_", "classes_", "positive_", "majority_", "profile_"),
        finish=checks.prepared,
    ),
)

ENTRIES = _FUNCTIONS + _ESTIMATORS + AUTOMATIC + ADDITIVE + PROCESSES + STEPS + CALIBRATION + THRESHOLDS
BY_NAME = {entry.name: entry for entry in ENTRIES}
BY_CLASS = {entry.cls: entry for entry in ENTRIES}


def entry_named(name: str) -> Entry | None:
    """The entry for a type in a file. Kernels and losses are those that this program has registered."""
    if name.startswith(ordinary.PREFIX) and name.removeprefix(ordinary.PREFIX) in ordinary.MODULES:
        return ordinary.ordinary_entry(name.removeprefix(ordinary.PREFIX))
    registered = KERNELS.types.get(name) or LOSSES.types.get(name)
    return BY_NAME.get(name) or (Entry(name, registered) if registered else None)


def entry_of(cls: type) -> Entry | None:
    """The entry that holds instances of exactly this class."""
    entry = BY_CLASS.get(cls) or entry_named(ordinary.PREFIX * cls.__module__.startswith("sklearn.") + cls.__name__)
    return entry if entry is not None and entry.cls is cls else None
