"""Every class that a model file may hold.

These names are the format. Adding one is safe. Any other change needs a step in `versions.MIGRATIONS`.
"""

from typing import Any

import mercer
from mercer import kernels
from mercer.io.libsvm_models.model import LibsvmModel, check_model
from mercer.io.models import checks
from mercer.io.models.entry import Entry
from mercer.io.models.steps import FEATURES, STEPS
from mercer.io.preparation.encoder import TableEncoder
from mercer.io.preparation.model import PreparedModel
from mercer.kernels.given import Precomputed
from mercer.problems import Certificate


def _expansion_parameters(f: kernels.Expansion) -> dict[str, Any]:
    return {"kernel": f.kernel, "centers": f.centers, "coef": f.stored_coef, "intercept": f.intercept}


_KERNELS = (
    *("Linear", "Polynomial", "Sigmoid", "Cosine", "Tanimoto"),
    *("Gaussian", "Laplacian", "Matern", "ChiSquared"),
    *("CubicSpline", "ThinPlate", "Spectrum"),
    *("Sum", "Product", "Scaled", "Power", "Normalized", "Columns"),
)

_FUNCTIONS = (
    *(Entry(name, getattr(kernels, name)) for name in _KERNELS),
    Entry("Precomputed", Precomputed),
    Entry(
        "Expansion",
        kernels.Expansion,
        derived=("stored_coef", "weights", "_evaluator"),
        parameters=_expansion_parameters,
    ),
    Entry("Certificate", Certificate),
)

_MACHINE = ("kernel_", "function_", "support_", "certificate_", "n_iter_")
_SVM = (*_MACHINE, "shape_fit_")
_CLASSES = ("classes_", "class_weight_", "_n_support", "probA_", "probB_")

_ESTIMATORS = (
    Entry("SVC", mercer.SVC, _SVM + _CLASSES, FEATURES, finish=checks.classifier),
    Entry("NuSVC", mercer.NuSVC, _SVM + _CLASSES, FEATURES, finish=checks.classifier),
    Entry("SVR", mercer.SVR, _SVM, FEATURES, finish=checks.single_output),
    Entry("NuSVR", mercer.NuSVR, _SVM, FEATURES, finish=checks.single_output),
    Entry("OneClassSVM", mercer.OneClassSVM, _SVM, FEATURES, finish=checks.single_output),
    Entry(
        "LibsvmModel",
        LibsvmModel,
        ("label_", "nr_sv_", "rho_", "probA_", "probB_", "prob_density_marks_", "sv_coef_", "support_vectors_"),
        derived=("function_",),
        finish=check_model,
    ),
    Entry(
        "KernelSearchCV",
        mercer.KernelSearchCV,
        ("cv_results_", "multimetric_", "n_splits_", "status_"),
        ("best_index_", "best_params_", "best_score_", "best_estimator_", "refit_time_", "feature_names_in_"),
        derived=("scorer_",),
        finish=mercer.KernelSearchCV._restore_scorer,
    ),
    Entry("TableEncoder", TableEncoder, ("kinds_", "transformer_")),
    Entry(
        "PreparedModel",
        PreparedModel,
        ("estimator_", "preparation_", "n_rows_", "n_features_in_"),
        ("target_mean_", "target_scale_", "classes_", "positive_", "majority_"),
        finish=checks.prepared,
    ),
)

ENTRIES = _FUNCTIONS + _ESTIMATORS + STEPS
BY_NAME = {entry.name: entry for entry in ENTRIES}
BY_CLASS = {entry.cls: entry for entry in ENTRIES}
