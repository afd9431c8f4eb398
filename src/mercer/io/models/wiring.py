"""Whether the parts of a model that was read from a file fit together: each takes the columns that the last gives.

This goes from the outside in, and so reaches only the parts that a row passes through. An estimator that is kept as
a template, such as a search's, may hold any mixture of fitted and unfitted steps.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from sklearn import compose, impute, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction import text
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from mercer import KernelSearchCV
from mercer.io.libsvm_models.model import LibsvmModel
from mercer.io.models.errors import require
from mercer.io.models.shapes import are_indices
from mercer.io.preparation.encoder import TableEncoder
from mercer.io.preparation.model import PreparedModel
from mercer.sklearn_private import input_columns, one_hot_width, safe_indexing, tfidf_step

Width = int | None  # a number of columns, or None where it is unknown or the rows are not a table


def follow(step: Any, width: Width = None) -> Width:
    """Check that a step is fitted on this many columns, and return the number that it gives."""
    if step is None or (isinstance(step, str) and step == "passthrough"):
        return width
    if getattr(step, "vocabulary", None) is None:  # a vectorizer that was given its words needs no fit
        check_is_fitted(step)
    if not isinstance(step, LibsvmModel):  # it takes rows of any width
        own = vars(step).get("n_features_in_", width)
        require(width in (None, own), f"a {type(step).__name__} takes {own} columns, but is given {width}")
        width = own
    return _ROUTES[type(step)](step, width) if type(step) in _ROUTES else width


def _pipeline(pipeline: Pipeline, width: Width) -> Width:
    for _, step in pipeline.steps:
        width = follow(step, width)
    return width


def _by_column(transformer: Any, width: Width) -> Width:
    chosen, size, total = input_columns(transformer), transformer.n_features_in_, 0
    used = np.unique(list(chain(*chosen.values())))  # the remainder is among them
    require(len(used) == size and (not size or are_indices(used, size)), "a ColumnTransformer's columns are wrong")
    row = np.arange(size)[None]
    table = (
        pd.DataFrame(row, columns=transformer.feature_names_in_) if "feature_names_in_" in vars(transformer) else row
    )
    for name, step, columns in transformer.transformers_:
        positions = np.ravel(safe_indexing(table, columns, axis=1)).tolist() if np.size(columns) else []
        require(positions == list(chosen[name]), f"the step {name!r} has two sets of columns")
        given = transformer.output_indices_[name]
        if positions and step != "drop":
            made = follow(step, None if np.isscalar(columns) else len(positions))
            is_next = given == slice(total, given.stop if made is None else total + made)
            require(is_next, f"the step {name!r} does not give the columns that are kept for it")
            total = given.stop
    ends = [given.stop for given in transformer.output_indices_.values()]
    require(max(ends) == total, "a ColumnTransformer lacks a step")
    return total


def _imputer(imputer: Any, width: Width) -> Width:
    fills = imputer.statistics_
    kept = len(fills) if imputer.keep_empty_features else int((fills == fills).sum())  # NaN marks an empty column
    return kept + ((follow(imputer.indicator_, width) or 0) if imputer.add_indicator else 0)


def _vectorizer(vectorizer: Any, width: Width) -> Width:
    words = len(getattr(vectorizer, "vocabulary_", vectorizer.vocabulary))
    return follow(tfidf_step(vectorizer), words)


def _prepared(model: PreparedModel, width: Width) -> Width:
    return follow(model.estimator_, follow(model.preparation_, width))


def _search(search: Any, width: Width) -> Width:
    return follow(getattr(search, "best_estimator_", None), width)


def _calibrated(model: CalibratedClassifierCV, width: Width) -> Width:
    for member in model.calibrated_classifiers_:
        follow(member.estimator, width)
    return None


_ROUTES: dict[type, Callable[[Any, Width], Width]] = {
    Pipeline: _pipeline,
    compose.ColumnTransformer: _by_column,
    impute.SimpleImputer: _imputer,
    impute.MissingIndicator: lambda indicator, _: len(indicator.features_),
    preprocessing.OneHotEncoder: lambda encoder, _: one_hot_width(encoder),
    text.CountVectorizer: _vectorizer,
    text.TfidfVectorizer: _vectorizer,
    TableEncoder: lambda encoder, _: len(encoder.feature_columns()),
    PreparedModel: _prepared,
    GridSearchCV: _search,
    KernelSearchCV: _search,
    CalibratedClassifierCV: _calibrated,
    FrozenEstimator: lambda frozen, width: follow(frozen.estimator, width),
}
