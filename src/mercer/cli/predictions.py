"""A model's predictions beside the right answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from mercer.cli.inputs import RowBatch, final_estimator
from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.io import DataError, PreparedModel
from mercer.io.data.targets import respelled
from mercer.io.errors import counted, listed, warn
from mercer.validation.scoring import widened


@dataclass(frozen=True)
class Predictions:
    truth: Array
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
        if method == "decision_function" and not _has_class_scores(model):
            return cls(y, model.predict(X), weights=weights)
        values = getattr(model, method)(X)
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
            counts = ~pd.isna(batch.y)
            unanswered += (~counts).sum()
            counts &= batch.weights is None or batch.weights > 0
            if counts.any():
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
        if not is_regressor(model):
            _check_labels(predictions.truth, classes_of(model), file)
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
        """The predictions of a model that knows only these targets: their mean, or their classes' shares."""
        size = len(self.truth)
        if is_regressor(model):
            return replace(self, predicted=np.full(size, np.average(y, weights=weights)))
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
    """A one-class model calls its inliers 1 and its outliers -1."""
    labels = np.asarray(getattr(model, "classes_", [-1, 1])).tolist()
    return [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels]


def positive_of(model: BaseEstimator) -> Any:
    labels = classes_of(model)
    if is_regressor(model) or len(labels) != 2:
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


def _has_class_scores(model: BaseEstimator) -> bool:
    by_pair = getattr(final_estimator(model), "decision_function_shape", None) == "ovo"
    return hasattr(model, "decision_function") and not (by_pair and len(classes_of(model)) > 2)


def _comparable(y: Array, model: BaseEstimator, file: str) -> Array:
    if not is_regressor(model):
        return respelled(y, classes_of(model))
    if y.dtype.kind not in "iuf":
        raise DataError(f"{file}: the target holds {listed(pd.unique(y), 3)}, but the model predicts numbers.")
    return y


def _check_labels(truth: Array, classes: list[Any], file: str) -> None:
    found = pd.unique(truth).tolist()
    if unknown := [label for label in found if label not in classes]:
        message = f"{file} has labels that the model never saw: {listed(unknown)}. It knows {listed(classes)}."
        if len(unknown) == len(found):
            raise DataError(message)
        warn(f"{message} They count as errors.")
