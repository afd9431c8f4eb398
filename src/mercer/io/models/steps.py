"""The classes of scikit-learn that a model file may hold, and what must hold of each after loading.

A file holds these classes' private state too, so the checks here read it directly.
"""

import math
from collections.abc import Callable, Container
from typing import Any

import numpy as np
from sklearn import calibration, compose, impute, model_selection, preprocessing
from sklearn.base import BaseEstimator
from sklearn.feature_extraction import text
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from mercer.compute.arrays import Array
from mercer.estimators.base import FEATURES
from mercer.io.models.archive import ARRAY_KINDS
from mercer.io.models.entry import Entry, are_indices, are_labels, is_array, is_count, is_number, is_vector, require
from mercer.sklearn_private import calibration_classes

_ANY_KIND = ARRAY_KINDS + "O"

_MEMBER, _SIGMOID, _TEMPERATURE = calibration_classes()
_CALIBRATORS = {"sigmoid": _SIGMOID, "isotonic": IsotonicRegression, "temperature": _TEMPERATURE}


def _step(cls: type, *state: str, optional: tuple[str, ...] = (), finish: Callable[[Any], None] | None = None) -> Entry:
    # `_stop_words_id` is not saved: it is an address in memory, which only prevents a repeated warning.
    return Entry(cls.__name__, cls, state, optional + FEATURES, ("_stop_words_id",), finish, foreign=True)


def _scaler(cls: type, *vectors: str, **switched: str) -> Entry:
    """The entry for a scaler. `switched` maps each vector that may be None to the parameter that calls for it."""

    def finish(scaler: BaseEstimator) -> None:
        shape = (scaler.n_features_in_,)
        for name in (*vectors, *switched):
            vector, is_needed = getattr(scaler, name), name in vectors or getattr(scaler, switched[name])
            is_sound = is_array(vector, shape, finite=False) or (vector is None and not is_needed)
            require(is_sound, f"{cls.__name__}.{name} is misshapen")
        seen = getattr(scaler, "n_samples_seen_", 0)
        require(is_number(seen) or is_array(seen, shape, "if"), f"{cls.__name__}.n_samples_seen_ is misshapen")

    return _step(cls, *vectors, *switched, optional=("n_samples_seen_",), finish=finish)


def _finish_imputer(imputer: impute.SimpleImputer) -> None:
    kinds = "f" if imputer.strategy in ("mean", "median") else _ANY_KIND
    is_sound = is_array(imputer.statistics_, (imputer.n_features_in_,), kinds, finite=False)
    require(is_sound, "an imputer lacks a value for each column")
    # A version-1 file may have been saved beside a scikit-learn that had only the first of these types.
    types = imputer._fit_dtype, vars(imputer).setdefault("_fill_dtype", imputer._fit_dtype)
    require(all(isinstance(dtype, np.dtype) for dtype in types), "an imputer lacks the type of its columns")
    has_indicator = isinstance(imputer.indicator_, impute.MissingIndicator)
    require(has_indicator or not imputer.add_indicator, "an imputer lacks its indicator")


def _finish_indicator(indicator: impute.MissingIndicator) -> None:
    columns, width = indicator.features_, indicator.n_features_in_
    require(indicator._n_features == width, "an indicator has two widths")
    require(are_indices(columns, width) and (columns[:-1] < columns[1:]).all(), "an indicator's columns are wrong")


def _groups(encoder: BaseEstimator, apart: Container[int] = ()) -> list[Array]:
    """Check an encoder's categories, and return the group of each. In the columns `apart`, the last has no group."""
    lists = [encoder.categories_]
    if encoder._infrequent_enabled:
        lists += [encoder._infrequent_indices, encoder._default_to_infrequent_mappings]
    require(all(len(items) == encoder.n_features_in_ for items in lists), "an encoder lacks a column's categories")
    result = []
    for column, categories in enumerate(encoder.categories_):
        size = len(categories)
        require(is_array(categories, (size,), _ANY_KIND, finite=False), "a column's categories are misshapen")
        require(len(set(categories.tolist())) == size, "a category is repeated")
        groups = np.arange(size - (column in apart))
        if encoder._infrequent_enabled:
            rare, mapping = encoder._infrequent_indices[column], encoder._default_to_infrequent_mappings[column]
            if rare is not None or mapping is not None:
                require(are_indices(rare, len(groups)), "an infrequent category is out of range")
                is_common = ~np.isin(groups, rare)
                groups = np.where(is_common, is_common.cumsum() - 1, len(groups) - len(rare))
                require(are_indices(mapping) and np.array_equal(mapping, groups), "a category is in the wrong group")
        result.append(groups)
    return result


def _finish_one_hot(encoder: BaseEstimator) -> None:
    """Check the numbers of the categories, which scikit-learn trusts as a sparse matrix's indices and width."""
    groups, before, after = _groups(encoder), encoder.drop_idx_, encoder._drop_idx_after_grouping
    widths = [int(group.max(initial=-1)) + 1 for group in groups]
    if before is not None or after is not None:
        are_sound = all(is_array(dropped, (len(groups),), "O") for dropped in (before, after))
        require(are_sound, "the columns do not have one dropped category each")
        for column, (category, group) in enumerate(zip(before, after, strict=True)):
            if category is not None or group is not None:
                is_sound = is_count(category) and is_count(group) and groups[column][category] == group
                require(is_sound, "a dropped category is out of range")
                widths[column] -= 1
    require(widths == encoder._n_features_outs, "the categories do not have one feature each")


def _finish_ordinal(encoder: BaseEstimator) -> None:
    _groups(encoder, encoder._missing_indices)
    for column, position in encoder._missing_indices.items():
        is_last = is_count(column) and position == len(encoder.categories_[column]) - 1
        require(is_last and np.isnan(encoder.categories_[column][position]), "a missing category is out of place")


def _finish_vectorizer(vectorizer: text.CountVectorizer) -> None:
    """Check the numbers of the words, which scikit-learn trusts as a sparse matrix's indices."""
    numbers = np.sort(list(vectorizer.vocabulary_.values()))
    require(are_indices(numbers) and (numbers == np.arange(len(numbers))).all(), "the words are not numbered from 0")
    shortest, longest = vectorizer.ngram_range
    require(is_count(shortest) and is_count(longest, shortest), "the lengths of the n-grams are not a range")
    has_plain_words = vectorizer.analyzer == "word" and vectorizer.token_pattern == text.CountVectorizer().token_pattern
    if not vectorizer.fixed_vocabulary_ and (has_plain_words or vectorizer.analyzer == "char"):
        lengths = {len(term.split() if has_plain_words else term) for term in vectorizer.vocabulary_}
        require(shortest <= min(lengths) and max(lengths) <= longest, "a word is outside the range of n-grams")


def _finish_tfidf(transformer: text.TfidfTransformer) -> None:
    require(not transformer.use_idf or is_array(transformer.idf_, (transformer.n_features_in_,)), "idf is misshapen")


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
    _scaler(preprocessing.StandardScaler, mean_="with_mean", var_="with_std", scale_="with_std"),
    _scaler(preprocessing.MinMaxScaler, "min_", "scale_", "data_min_", "data_max_", "data_range_"),
    _scaler(preprocessing.MaxAbsScaler, "max_abs_", "scale_"),
    _scaler(preprocessing.RobustScaler, center_="with_centering", scale_="with_scaling"),
    _step(preprocessing.Normalizer),
    _step(impute.SimpleImputer, "statistics_", "indicator_", "_fit_dtype", finish=_finish_imputer),
    _step(impute.MissingIndicator, "features_", finish=_finish_indicator),
    _step(preprocessing.OneHotEncoder, "categories_", "drop_idx_", finish=_finish_one_hot),
    _step(preprocessing.OrdinalEncoder, "categories_", finish=_finish_ordinal),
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


def _finish_ensemble(model: calibration.CalibratedClassifierCV) -> None:
    members = model.calibrated_classifiers_
    require(are_labels(model.classes_), "there are not two or more classes, in order")
    require({type(member) for member in members} == {_MEMBER}, "nothing is calibrated")
    require({member.classes.shape for member in members} == {model.classes_.shape}, "the members' classes differ")


def _finish_member(member: BaseEstimator) -> None:
    """Check one fold's classifier and calibrators. A fold may lack a class, which then has no calibrator."""
    own = member.estimator.classes_
    require(are_labels(member.classes) and len(own) <= len(member.classes), "the classes are not the estimator's")
    wanted = 1 if member.method == "temperature" or len(own) == 2 else len(own)
    kinds = [type(calibrator) for calibrator in member.calibrators]
    require(kinds == [_CALIBRATORS[member.method]] * wanted, "the classes do not have one calibrator each")
    for calibrator in member.calibrators:
        check_is_fitted(calibrator)


def _finish_curve(curve: BaseEstimator) -> None:
    require(all(is_number(value) and math.isfinite(value) for value in vars(curve).values()), "a curve is not finite")


def _finish_isotonic(curve: BaseEstimator) -> None:
    x, y = curve.X_thresholds_, curve.y_thresholds_
    require(is_vector(x) and is_array(y, x.shape), "an isotonic curve's knots do not have one value each")
    require((x[:-1] < x[1:]).all(), "an isotonic curve's knots are out of order")
    require((curve.X_min_, curve.X_max_) == (x[0], x[-1]), "an isotonic curve does not end at its knots")
    curve._build_f(x, y)


_KNOTS = ("X_thresholds_", "y_thresholds_", "X_min_", "X_max_", "increasing_")

CALIBRATION = (
    Entry(
        "CalibratedClassifierCV",
        calibration.CalibratedClassifierCV,
        ("calibrated_classifiers_", "classes_"),
        FEATURES,
        finish=_finish_ensemble,
        foreign=True,
    ),
    Entry("CalibratedClassifier", _MEMBER, finish=_finish_member, foreign=True),
    Entry("SigmoidCalibration", _SIGMOID, ("a_", "b_"), finish=_finish_curve, foreign=True),
    Entry("TemperatureScaling", _TEMPERATURE, ("beta_",), finish=_finish_curve, foreign=True),
    Entry("IsotonicRegression", IsotonicRegression, _KNOTS, FEATURES, ("f_",), _finish_isotonic, foreign=True),
    Entry("FrozenEstimator", FrozenEstimator, foreign=True),
)


def _finish_tuned(model: model_selection.TunedThresholdClassifierCV) -> None:
    is_sound = (
        is_number(model.best_threshold_) and math.isfinite(model.best_threshold_) and is_number(model.best_score_)
    )
    require(is_sound, "the threshold or its score is not a number")
    _finish_fixed(model)
    model._curve_scorer = model._get_curve_scorer()


def _finish_fixed(model: BaseEstimator) -> None:
    require(are_labels(model.classes_) and len(model.classes_) == 2, "a threshold does not part two classes")


THRESHOLDS = (
    Entry(
        "TunedThresholdClassifierCV",
        model_selection.TunedThresholdClassifierCV,
        ("estimator_", "best_threshold_", "best_score_"),
        ("cv_results_", *FEATURES),
        ("_curve_scorer",),
        _finish_tuned,
        foreign=True,
    ),
    Entry(
        "FixedThresholdClassifier",
        model_selection.FixedThresholdClassifier,
        ("estimator_",),
        FEATURES,
        finish=_finish_fixed,
        foreign=True,
    ),
)
