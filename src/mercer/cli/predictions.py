"""A model's predictions beside the right answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from mercer.cli.inputs import RowBatch, final_estimator, is_multilabel, steps_of
from mercer.cli.multilabel import as_indicators, labels_in
from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.errors import counted, listed, warn
from mercer.io import DataError, PreparedModel
from mercer.io.data.targets import respelled
from mercer.validation.scoring import widened


@dataclass(frozen=True)
class Predictions:
    truth: Array  # for a multi-label model, these two have a column of 0 and 1 for each label
    predicted: Array
    scores: Floats | None = None  # of the positive class, or else of each class
    probabilities: Floats | None = None
    weights: Floats | None = None

    @classmethod
    def of(
        cls,
        model: BaseEstimator,
        X: Collection,
        y: Array,
        weights: Floats | None = None,
        scored: bool = True,
        classes: Array | None = None,
    ) -> "Predictions":
        """Predict the rows of X. Scores and probabilities take time, so they are computed only if `scored`.

        `classes` are those to score, if a fold's model may lack some.
        """
        if is_regressor(model) or not scored:
            return cls(y, model.predict(X), weights=weights)
        method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
        if method == "decision_function" and (not hasattr(model, method) or scores_pairs(model)):
            return cls(y, model.predict(X), weights=weights)
        values = getattr(model, method)(X)
        if is_multilabel(model):
            return cls(y, model.predict(X), values, values if method == "predict_proba" else None, weights)
        if classes is not None and len(model.classes_) < len(classes):
            values = widened(values, method, model.classes_, classes)
        scores = values if values.ndim == 2 and values.shape[1] > 2 else _of_positive(values, model)
        return cls(y, model.predict(X), scores, values if method == "predict_proba" else None, weights)

    @classmethod
    def on_batches(
        cls, model: BaseEstimator, batches: Iterable[RowBatch], file: str, scored: bool = True
    ) -> "Predictions":
        parts, unanswered = [], 0
        for batch in batches:
            assert batch.y is not None
            unanswered += pd.isna(batch.y).sum()
            if (counts := batch.counts).any():
                X = batch.X if counts.all() else batch.X[counts]
                weights = None if batch.weights is None else batch.weights[counts]
                parts.append(cls.of(model, X, _comparable(batch.y[counts], model, file), weights, scored))
        if not parts:
            raise DataError(
                f"{file}: the target column is empty or has no weight, so there is nothing to compare with."
            )
        if unanswered:
            warn(f"{file}: left out {counted(unanswered, 'row')} with no target.")
        predictions = cls.joined(parts)
        if is_multilabel(model):
            _check_labels(labels_in(predictions.truth), classes_of(model), file, "They are left out of the scores.")
            return replace(predictions, truth=as_indicators(predictions.truth, classes_of(model)))
        if not is_regressor(model):
            _check_labels(pd.unique(predictions.truth).tolist(), classes_of(model), file, "They count as errors.")
        return predictions

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        columns = [[getattr(part, field.name) for part in parts] for field in fields(cls)]
        return cls(*(None if arrays[0] is None else np.concatenate(arrays) for arrays in columns))  # type: ignore[arg-type]

    def take(self, positions: Indices) -> "Predictions":
        return replace(self, **{name: values[positions] for name, values in vars(self).items() if values is not None})

    def cut_at(self, threshold: float, model: BaseEstimator) -> "Predictions":
        """The predictions that the model would have made with this threshold."""
        assert self.scores is not None
        return replace(self, predicted=labels_at(self.scores, threshold, model))

    def by_guessing(self, y: Array, weights: Floats | None, model: BaseEstimator) -> "Predictions":
        """The predictions of a model that knows only these targets: their mean, or the shares of classes or labels."""
        size = len(self.truth)
        if is_regressor(model):
            return replace(self, predicted=np.full(size, np.average(y, weights=weights)))
        if is_multilabel(model):
            commoner = (np.average(y, axis=0, weights=weights) > 0.5).astype(y.dtype)
            return replace(self, predicted=np.tile(commoner, (size, 1)), scores=None, probabilities=None)
        totals = np.bincount(np.searchsorted(model.classes_, y), weights, len(model.classes_))
        return replace(
            self,
            predicted=np.repeat(model.classes_[[totals.argmax()]], size),
            scores=None if self.scores is None else np.zeros(self.scores.shape),
            probabilities=np.broadcast_to(totals / totals.sum(), (size, len(totals)))
            if self.probabilities is not None
            else None,
        )


def classes_of(model: BaseEstimator) -> list[Any]:
    """A one-class model calls its inliers 1 and its outliers -1. A multi-label one has its training file's labels."""
    labels = np.asarray(getattr(model, "classes_", [-1, 1])).tolist()
    if is_multilabel(model):
        spellings = getattr(steps_of(model)[-1], "spellings", None) or {}
        spelled = [spellings.get(str(column), str(column)) for column in labels]
        return [int(text) if text.isdecimal() else text for text in spelled]
    return [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels]


def positive_of(model: BaseEstimator) -> Any:
    labels = classes_of(model)
    if is_regressor(model) or len(labels) != 2 or is_multilabel(model):
        return None
    return model.positive_ if isinstance(model, PreparedModel) and is_classifier(model) else labels[1]


def positive_score(model: BaseEstimator, X: Collection) -> Floats:
    """The positive class's probability if the model has probabilities, or else its decision value."""
    return _of_positive(
        model.predict_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X), model
    )


def labels_at(scores: Floats, threshold: float, model: BaseEstimator) -> Array:
    """The positive class where its score is at least the threshold, and elsewhere the other."""
    labels = np.array(classes_of(model))
    return labels[((scores >= threshold) == (labels[1] == positive_of(model))).astype(int)]


def _of_positive(values: Floats, model: BaseEstimator) -> Floats:
    is_second = positive_of(model) == classes_of(model)[1]
    return values[:, int(is_second)] if values.ndim == 2 else values if is_second else -values


def scores_pairs(model: BaseEstimator) -> bool:
    """Whether `decision_function` has a column for each pair of classes."""
    by_pair = getattr(final_estimator(model), "decision_function_shape", None) == "ovo"
    return by_pair and len(classes_of(model)) > 2 and not is_multilabel(model)


def _comparable(y: Array, model: BaseEstimator, file: str) -> Array:
    if is_multilabel(model):
        return y
    if not is_regressor(model):
        return respelled(y, classes_of(model))
    if y.dtype.kind not in "iuf":
        raise DataError(f"{file}: the target holds {listed(pd.unique(y), 3)}, but the model predicts numbers.")
    return y


def _check_labels(found: list[Any], classes: list[Any], file: str, effect: str) -> None:
    if unknown := [label for label in found if label not in classes]:
        message = f"{file} has labels that the model never saw: {listed(unknown)}. It knows {listed(classes)}."
        if len(unknown) == len(found):
            raise DataError(message)
        warn(f"{message} {effect}")
