"""The classes of scikit-learn that a model file may hold, and what must hold of each after loading."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import compose, impute, model_selection, preprocessing
from sklearn.feature_extraction import text
from sklearn.pipeline import Pipeline

from mercer.io.models.checks import are_indices
from mercer.io.models.entry import Entry
from mercer.io.models.errors import require

FEATURES = ("n_features_in_", "feature_names_in_")


def _step(cls: type, *state: str, optional: tuple[str, ...] = (), finish: Callable[[Any], None] | None = None) -> Entry:
    # The last of these is an address in memory, which only saves a repeated warning.
    return Entry(cls.__name__, cls, state, optional + FEATURES, ("_stop_words_id",), finish, foreign=True)


def _scaler(cls: type, *vectors: str) -> Entry:
    def finish(scaler: Any) -> None:
        for name in vectors:
            vector = getattr(scaler, name)
            require(vector is None or vector.shape == (scaler.n_features_in_,), f"{cls.__name__}.{name} is misshapen")

    return _step(cls, *vectors, optional=("n_samples_seen_",), finish=finish)


def _finish_imputer(imputer: Any) -> None:
    require(imputer.statistics_.shape == (imputer.n_features_in_,), "an imputer lacks a value for each column")
    vars(imputer).setdefault("_fill_dtype", imputer._fit_dtype)  # which older releases of scikit-learn do not set


def _finish_indicator(indicator: Any) -> None:
    require(are_indices(indicator.features_, indicator._n_features), "an indicator's column is out of range")


def _finish_one_hot(encoder: Any) -> None:
    """These numbers become a sparse matrix's indices and width, unchecked."""
    widths = []
    for column, categories in enumerate(encoder.categories_):
        width = len(categories)
        if encoder._infrequent_enabled and (groups := encoder._default_to_infrequent_mappings[column]) is not None:
            require(len(groups) == width and are_indices(groups, width), "an infrequent category is out of range")
            width = int(groups.max()) + 1
        dropped = None if encoder._drop_idx_after_grouping is None else encoder._drop_idx_after_grouping[column]
        require(dropped is None or dropped in range(width), "a dropped category is out of range")
        widths.append(width - (dropped is not None))
    require(widths == encoder._n_features_outs, "the categories do not have one feature each")


def _finish_vectorizer(vectorizer: Any) -> None:
    """So do these."""
    numbers = sorted(vectorizer.vocabulary_.values())
    require(np.array_equal(numbers, np.arange(len(numbers))), "the vocabulary is not numbered from 0")


def _finish_tfidf(transformer: Any) -> None:
    require(not transformer.use_idf or transformer.idf_.shape == (transformer.n_features_in_,), "idf is misshapen")


def _repeated_parameters(splitter: Any) -> dict[str, Any]:
    return {"n_repeats": splitter.n_repeats, "random_state": splitter.random_state, **splitter.cvargs}


_VOCABULARY = ("vocabulary_", "fixed_vocabulary_")

_TRANSFORMERS = (
    _step(Pipeline),
    _step(
        compose.ColumnTransformer,
        *("transformers_", "output_indices_", "sparse_output_"),
        *("_columns", "_remainder", "_transformer_to_input_indices"),
    ),
    _step(compose.make_column_selector),
    _step(preprocessing.FunctionTransformer),  # with no function, it is what "passthrough" becomes
    _scaler(preprocessing.StandardScaler, "mean_", "var_", "scale_"),
    _scaler(preprocessing.MinMaxScaler, "min_", "scale_", "data_min_", "data_max_", "data_range_"),
    _scaler(preprocessing.MaxAbsScaler, "max_abs_", "scale_"),
    _scaler(preprocessing.RobustScaler, "center_", "scale_"),
    _step(preprocessing.Normalizer),
    _step(impute.SimpleImputer, "statistics_", "indicator_", "_fit_dtype", finish=_finish_imputer),
    _step(impute.MissingIndicator, "features_", finish=_finish_indicator),
    _step(preprocessing.OneHotEncoder, "categories_", "drop_idx_", finish=_finish_one_hot),
    _step(preprocessing.OrdinalEncoder, "categories_"),
    _step(text.CountVectorizer, *_VOCABULARY, finish=_finish_vectorizer),
    _step(text.TfidfVectorizer, *_VOCABULARY, "_tfidf", finish=_finish_vectorizer),
    _step(text.TfidfTransformer, optional=("idf_",), finish=_finish_tfidf),
)

_SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit"),
    *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit", "PredefinedSplit"),
    *("LeaveOneOut", "LeavePOut", "LeaveOneGroupOut", "LeavePGroupsOut"),
)
_REPEATED_SPLITTERS = ("RepeatedKFold", "RepeatedStratifiedKFold")

STEPS = (
    *_TRANSFORMERS,
    *(
        Entry(name, getattr(model_selection, name), (), (), ("_default_test_size", "unique_folds"))
        for name in _SPLITTERS
    ),
    *(
        Entry(name, getattr(model_selection, name), derived=("cv", "cvargs"), parameters=_repeated_parameters)
        for name in _REPEATED_SPLITTERS
    ),
)
