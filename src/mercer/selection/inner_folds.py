"""Handing weights, groups and dates to the parts of a model, so that its own folds respect them too."""

from numbers import Integral
from typing import Any

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import TunedThresholdClassifierCV, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from mercer.data.folds import FOLDS, FoldPlan, Split
from mercer.selection.study import prepares_rows
from mercer.sklearn_private import BaseSearchCV

# These wrappers fit their estimators on all the rows, in order, but pass no keywords on.
_ON_ALL_ROWS = ("OneVsRestClassifier", "FixedThresholdClassifier", "MultiOutputRegressor", "MultiOutputClassifier")


def tie_folds(model: BaseEstimator, plan: FoldPlan, X: Any, y: Any) -> dict[str, Any]:
    """Make the folds inside an unfitted model follow the plan of the rows that it is about to be fitted on.

    This sets the `cv` of its parts. It returns the keywords for `fit` that take the plan to Mercer's own.
    """
    if not plan.params:
        return {}
    params = _tie(model, plan, X, y)
    if get_config()["enable_metadata_routing"]:
        return {name: plan.params[name] for name in get_routing_for_object(model).consumes("fit", plan.params)}
    return params


def weight_keyword(model: BaseEstimator) -> str:
    """The keyword of `fit` that takes row weights to the model's last step."""
    if get_config()["enable_metadata_routing"] or has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    if isinstance(model, Pipeline):
        return f"{model.steps[-1][0]}__{weight_keyword(model.steps[-1][1])}"
    if isinstance(model, TransformedTargetRegressor):
        return weight_keyword(model.regressor)
    is_foreign_search = isinstance(model, BaseSearchCV) and not _takes_plan(model)
    return weight_keyword(model.estimator) if is_foreign_search else "sample_weight"


def _tie(model: Any, plan: FoldPlan, X: Any, y: Any) -> dict[str, Any]:
    if not isinstance(model, BaseEstimator):
        return {}
    if type(model) is Pipeline:  # a subclass may resample the rows
        return {f"{name}__{key}": value for name, step in model.steps for key, value in _tie(step, plan, X, y).items()}
    if isinstance(model, TransformedTargetRegressor):
        return _tie(model.regressor, plan, X, y)
    if prepares_rows(model):
        return _tie(model.estimator, plan, X, y)
    if "cv" in model.get_params(deep=False):
        model.cv = _inner_cv(model, plan, X, y)
    elif type(model).__name__ in _ON_ALL_ROWS:
        _tie(model.estimator, plan, X, y)
    elif hasattr(model, "named_estimators") or hasattr(model, "transformers"):  # a vote, or a `ColumnTransformer`
        for _, part, *_ in getattr(model, "transformers", None) or model.estimators:
            _tie(part, plan, X, y)
    return dict(plan.params) if _takes_plan(model) else {}


def _inner_cv(model: Any, plan: FoldPlan, X: Any, y: Any) -> list[Split] | Any:
    """A search or a threshold can be judged on later rows alone. Stacking and its like need a value for every row."""
    if getattr(model, "criterion", "cv") != "cv":
        return model.cv
    if model.cv is None or isinstance(model.cv, Integral):
        count = FOLDS if model.cv is None else check_cv(model.cv).n_splits
        chooses = isinstance(model, BaseSearchCV | TunedThresholdClassifierCV)
        return plan.splits(count) if chooses else plan.partition(count)
    takes_groups = hasattr(model.cv, "split") and get_routing_for_object(model.cv).consumes("split", ["groups"])
    return list(model.cv.split(X, y, plan.groups)) if takes_groups and plan.groups is not None else model.cv


def _takes_plan(model: BaseEstimator) -> bool:
    return bool(has_fit_parameter(model, "groups") and has_fit_parameter(model, "time"))
