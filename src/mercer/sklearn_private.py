"""Every use of a private name of scikit-learn or skl2onnx, so that a release which changes one is met in one place.

The only others are in `io/models/steps.py`, which checks the private state of the steps that a model file holds.
"""

import copy
import inspect
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.metrics._scorer import _BaseScorer as BaseScorer
from sklearn.metrics._scorer import _CurveScorer, _Scorer
from sklearn.metrics._scorer import _MultimetricScorer as MultimetricScorer
from sklearn.metrics._scorer import _PassthroughScorer as PassthroughScorer
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._search import _search_estimator_has as search_estimator_has
from sklearn.model_selection._validation import _insert_error_scores as insert_error_scores
from sklearn.model_selection._validation import _score as call_scorer
from sklearn.model_selection._validation import _warn_or_raise_about_fit_failures as report_fit_failures
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._metadata_requests import MethodMetadataRequest
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.metaestimators import _safe_split as safe_split
from sklearn.utils.validation import _check_method_params as check_method_params
from sklearn.utils.validation import _num_samples as num_samples

__all__ = [
    "ATTACHED_STATE",
    "HELPER_CLASSES",
    "OUTPUT_CONFIG",
    "BaseScorer",
    "BaseSearchCV",
    "MultimetricScorer",
    "PassthroughScorer",
    "calibration_classes",
    "call_scorer",
    "check_method_params",
    "dropped_group",
    "infrequent_groups",
    "input_columns",
    "insert_error_scores",
    "metadata_requests",
    "metric_of",
    "named_scorers",
    "negates",
    "num_samples",
    "one_hot_widths",
    "parse_onnx_classifier",
    "power_scaler",
    "report_fit_failures",
    "response_methods",
    "restore_metadata_requests",
    "safe_indexing",
    "safe_split",
    "scorer_arguments",
    "search_estimator_has",
    "search_scorer",
    "tfidf_step",
    "training_rows",
    "transform_output",
    "warn_of_bounds",
    "with_labels",
]

ATTACHED_STATE = ("_metadata_request", "_skl_callbacks")  # attributes that scikit-learn may give to any estimator
OUTPUT_CONFIG = "_sklearn_output_config"  # the attribute that `set_output` gives to a transformer, even before a fit
# Those of the scorers that a fitted search keeps, and of the requests for metadata that any estimator may.
HELPER_CLASSES = (_Scorer, _CurveScorer, MultimetricScorer, PassthroughScorer, MetadataRequest, MethodMetadataRequest)


def transform_output(transformer: BaseEstimator) -> str:
    """The container that `transform` is to return: "default", "pandas" or "polars"."""
    return vars(transformer).get(OUTPUT_CONFIG, {}).get("transform", get_config()["transform_output"])


def metadata_requests(instance: Any) -> dict[str, dict[str, Any]]:
    """What `set_fit_request` and its like have asked for, by method."""
    if "_metadata_request" not in vars(instance):
        return {}
    methods = vars(instance._metadata_request)
    return {name: dict(method.requests) for name, method in methods.items() if getattr(method, "requests", None)}


def restore_metadata_requests(instance: Any, requests: dict[str, dict[str, Any]]) -> None:
    """Make the requests that `metadata_requests` gave."""
    instance._metadata_request = MetadataRequest(owner=instance)
    for method, aliases in requests.items():
        for parameter, alias in aliases.items():
            getattr(instance._metadata_request, method).add_request(param=parameter, alias=alias)


def calibration_classes() -> tuple[type, type, type]:
    """The classes of a `CalibratedClassifierCV`'s members, of their sigmoids, and of their temperatures."""
    # Imported here, because it takes longer than a small fit and only model files need it.
    from sklearn.calibration import _CalibratedClassifier, _SigmoidCalibration, _TemperatureScaling

    return _CalibratedClassifier, _SigmoidCalibration, _TemperatureScaling


def input_columns(transformer: BaseEstimator) -> dict[str, list[int]]:
    """The positions of the columns that a fitted `ColumnTransformer` gives to each of its steps."""
    return transformer._transformer_to_input_indices


def infrequent_groups(encoder: BaseEstimator, column: int) -> np.ndarray | None:
    """Each category's number once an encoder has merged the infrequent ones; None if the column has none."""
    return encoder._default_to_infrequent_mappings[column] if encoder._infrequent_enabled else None


def dropped_group(encoder: BaseEstimator, column: int) -> int | None:
    """The number, after that merging, of the category that a `OneHotEncoder` drops from a column, if any."""
    return None if encoder._drop_idx_after_grouping is None else encoder._drop_idx_after_grouping[column]


def one_hot_widths(encoder: BaseEstimator) -> list[int]:
    """The number of features that a fitted `OneHotEncoder` gives for each column."""
    return encoder._n_features_outs


def power_scaler(transformer: BaseEstimator) -> BaseEstimator:
    """The `StandardScaler` inside a `PowerTransformer` that standardises."""
    return transformer._scaler


def tfidf_step(vectorizer: BaseEstimator) -> BaseEstimator | None:
    """The `TfidfTransformer` inside a vectorizer, if it has one."""
    return vars(vectorizer).get("_tfidf")


def training_rows(step: BaseEstimator) -> Any:
    """The rows that a step such as `KernelPCA` or `KNeighborsTransformer` was fitted on; None if it keeps none."""
    return vars(step).get("X_fit_", vars(step).get("_fit_X"))


def parse_onnx_classifier(scope: Any, model: BaseEstimator, inputs: list[Any], custom_parsers: Any) -> Any:
    """Declare a classifier's outputs as skl2onnx does for scikit-learn's own. That library is an optional extra."""
    from skl2onnx._parse import _parse_sklearn_classifier

    return _parse_sklearn_classifier(scope, model, inputs, custom_parsers=custom_parsers)


def named_scorers(scorer: Any) -> dict[str, Any] | None:
    """The parts of a scorer of several metrics, or None for a scorer of one."""
    return dict(scorer._scorers) if isinstance(scorer, MultimetricScorer) else None


def response_methods(scorer: Any) -> Any:
    """The method that a scorer calls, or a list of those that it tries."""
    return getattr(scorer, "_response_method", "score")


def metric_of(scorer: Any) -> str:
    """The name of the function that a scorer applies to predictions, such as "r2_score"; empty if it is not known."""
    return str(getattr(getattr(scorer, "_score_func", None), "__name__", ""))


def negates(scorer: Any) -> bool:
    """Whether a scorer gives a loss with its sign changed."""
    return bool(getattr(scorer, "_sign", 1) < 0)


def scorer_arguments(scorer: Any, function: Any) -> dict[str, Any] | None:
    """What `make_scorer` was given besides this function; None if the scorer is not one that it made of it."""
    if type(scorer) is not _Scorer or scorer._score_func is not function or metadata_requests(scorer):
        return None
    return {
        "greater_is_better": scorer._sign > 0,
        "response_method": scorer._response_method,
        "keywords": scorer._kwargs,
    }


def with_labels(scorer: Any, labels: Any) -> Any:
    """A scorer whose function is told of all the classes, if it takes `labels` and has been given none."""
    if not isinstance(scorer, BaseScorer) or "labels" not in inspect.signature(scorer._score_func).parameters:
        return scorer
    scorer = copy.copy(scorer)
    scorer._kwargs = {"labels": labels} | scorer._kwargs
    return scorer


def search_scorer(search: BaseEstimator) -> Any:
    """What a search keeps as `scorer_`."""
    scorer, _ = search._get_scorers()
    return named_scorers(scorer) or scorer


def warn_of_bounds(kernel: Any) -> None:
    """Warn of each parameter of a Gaussian-process kernel that lies at one of its bounds."""
    kernel._check_bounds_params()
