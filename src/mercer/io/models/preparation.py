"""What must hold of a `TableEncoder` or a `PreparedModel` that was read from a file."""

import math
from collections.abc import Collection
from typing import Any

from sklearn.base import is_classifier, is_regressor

from mercer.io.errors import quoted
from mercer.io.models.entry import are_strings, is_array, is_count, is_number, require
from mercer.io.preparation.encoder import TableEncoder
from mercer.io.preparation.kinds import KINDS, QUANTITY_KINDS
from mercer.io.preparation.model import PreparedModel, check_dialect, check_spellings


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
    require(encoder.feature_columns(), "an encoder gives no features")
    require(type(encoder.sparse_output_) is bool, "an encoder's features are neither sparse nor dense")
    require(not (encoder.sparse_output_ and encoder.columns_of("string")), "an encoder's strings are sparse")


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
        require(model.majority_ in labels, "the commonest class is not one of the classes")
        require(model.positive_ in (labels if len(labels) == 2 else [None]), "there is no positive class")
    elif is_regressor(model):
        mean, scale = model.target_mean_, model.target_scale_
        is_finite = is_number(mean) and is_number(scale) and math.isfinite(mean + scale)
        require(is_finite and scale > 0, "the target's scale is not a finite number above 0")
    has_two_classes = getattr(model, "positive_", None) is not None
    require(model.threshold is None or (is_number(model.threshold) and has_two_classes), "the threshold is misplaced")
    check_dialect(model.dialect)
    check_spellings(model.spellings)
