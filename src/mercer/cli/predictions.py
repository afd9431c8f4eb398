"""A model's predictions beside the right answers, and the measures of how well they agree."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context, metrics
from sklearn.base import BaseEstimator, is_regressor

from mercer.cli.inputs import RowBatch, final_estimator
from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.io import DataError, PreparedModel
from mercer.io.data.targets import respelled
from mercer.io.errors import counted, listed, warn
from mercer.losses import Pinball

# Each task's first metric is its default. The values are scikit-learn's names for them as scorers.
METRICS = {
    "classification": {
        "accuracy": "accuracy",
        "balanced_accuracy": "balanced_accuracy",
        "f1": "f1_macro",
        "precision": "precision_macro",
        "recall": "recall_macro",
        "auc": "roc_auc",
        "log_loss": "neg_log_loss",
    },
    "regression": {"r2": "r2", "rmse": "neg_root_mean_squared_error", "mae": "neg_mean_absolute_error"},
}
_NAMES = {
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "auc": "AUC",
    "f1": "F1",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log loss",
}
_SHARES = ("accuracy", "balanced_accuracy", "precision", "recall", "majority_baseline")


@dataclass(frozen=True)
class Predictions:
    truth: Array
    predicted: Array
    scores: Floats | None = None  # of the positive class, or else of each class
    probabilities: Floats | None = None

    @classmethod
    def of(cls, model: BaseEstimator, X: Collection, y: Array, scored: bool = True) -> "Predictions":
        """Predict the rows of X. Scores and probabilities take time, so they are computed only if `scored`."""
        if is_regressor(model) or not scored:
            return cls(y, model.predict(X))
        probabilities = model.predict_proba(X) if hasattr(model, "predict_proba") else None
        if getattr(model, "positive_", None) is not None:
            scores = model.positive_score(X)
        elif probabilities is not None and probabilities.shape[1] > 2:
            scores = probabilities
        else:
            scores = model.decision_function(X) if _has_class_scores(model) else None
        return cls(y, model.predict(X), scores, probabilities)

    @classmethod
    def on_batches(
        cls, model: BaseEstimator, batches: Iterable[RowBatch], file: str, scored: bool = True
    ) -> "Predictions":
        parts, unanswered = [], 0
        for batch in batches:
            assert batch.y is not None
            answered = ~pd.isna(batch.y)
            unanswered += (~answered).sum()
            if answered.any():
                X = batch.X if answered.all() else batch.X[answered]
                parts.append(cls.of(model, X, _comparable(batch.y[answered], model, file), scored))
        if not parts:
            raise DataError(f"{file}: the target column is empty, so there is nothing to compare with.")
        if unanswered:
            warn(f"{file}: left out {counted(unanswered, 'row')} with no target.")
        predictions = cls.joined(parts)
        if not is_regressor(model):
            _check_labels(predictions.truth, classes_of(model), file)
        return predictions

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        fields = [[getattr(part, name) for part in parts] for name in cls.__dataclass_fields__]
        return cls(*(None if arrays[0] is None else np.concatenate(arrays) for arrays in fields))  # type: ignore[arg-type]


def classes_of(model: BaseEstimator) -> list[Any]:
    """A one-class model calls its inliers 1 and its outliers -1."""
    labels = np.asarray(getattr(model, "classes_", [-1, 1])).tolist()
    return [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels]


def positive_of(model: BaseEstimator) -> Any:
    labels = classes_of(model)
    return model.positive_ if isinstance(model, PreparedModel) else labels[1] if len(labels) == 2 else None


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


def regression_measures(predictions: Predictions) -> dict[str, Any]:
    if predictions.predicted.size != predictions.truth.size:
        raise DataError("The model has several outputs, and a file has one target. Score it from Python.")
    truth, predicted = predictions.truth.astype(np.float64), predictions.predicted.ravel()
    # A prediction may have overflowed, and its error is then reported as infinite.
    with config_context(assume_finite=True), np.errstate(over="ignore", invalid="ignore"):
        return {
            "rows": len(truth),
            "r2": metrics.r2_score(truth, predicted, force_finite=False) if np.ptp(truth) else math.nan,
            "rmse": metrics.root_mean_squared_error(truth, predicted),
            "mae": metrics.mean_absolute_error(truth, predicted),
            "max_error": metrics.max_error(truth, predicted),
            "baseline_rmse": float(truth.std()),
        }


def classification_measures(predictions: Predictions, classes: Sequence[Any], positive: Any) -> dict[str, Any]:
    """A classifier's measures. Precision, recall, F1 and AUC are the positive class's, or else means over classes."""
    labels = list(dict.fromkeys([*classes, *pd.unique(predictions.truth).tolist()]))
    truth, predicted = _codes(predictions.truth, labels), _codes(predictions.predicted, labels)
    numbers = np.arange(len(labels))
    # scikit-learn warns of a matrix of one cell, so it is given a label that no row has.
    confusion = metrics.confusion_matrix(truth, predicted, labels=np.arange(len(labels) + 1))[:-1, :-1]
    *shares, _ = metrics.precision_recall_fscore_support(truth, predicted, labels=numbers, zero_division=0)
    by_class = dict(zip(("precision", "recall", "f1"), shares, strict=True))
    rows = confusion.sum(axis=1)
    averaged = np.union1d(truth, predicted) if positive is None else [labels.index(positive)]
    measures = {
        "rows": len(truth),
        "correct": int(confusion.trace()),
        "accuracy": metrics.accuracy_score(truth, predicted),
        "majority_baseline": rows.max() / len(truth),
        "balanced_accuracy": by_class["recall"][rows > 0].mean(),
        **{name: values[averaged].mean() for name, values in by_class.items()},
    }
    if predictions.scores is not None:
        columns = (
            enumerate(predictions.scores.T) if positive is None else [(labels.index(positive), predictions.scores)]
        )
        areas = [metrics.roc_auc_score(truth == k, s) for k, s in columns if 0 < rows[k] < len(truth)]
        measures["auc"] = np.mean(areas) if areas else math.nan
    if predictions.probabilities is not None and len(labels) == len(classes):
        measures["log_loss"] = metrics.log_loss(truth, predictions.probabilities, labels=range(len(classes)))
    per_class = [
        {"label": label, "rows": rows[k], **{name: values[k] for name, values in by_class.items()}}
        for k, label in enumerate(labels)
    ]
    return measures | {"positive": positive, "classes": per_class, "confusion_matrix": confusion}


def measures_of(predictions: Predictions, model: BaseEstimator) -> dict[str, Any]:
    if is_regressor(model):
        measures = regression_measures(predictions)
        if isinstance(loss := getattr(final_estimator(model), "loss_", None), Pinball):
            measures |= {
                "quantile": loss.tau,
                "share_below": float(np.mean(predictions.truth <= predictions.predicted)),
            }
        return measures
    return classification_measures(predictions, classes_of(model), positive_of(model))


def _codes(values: Array, labels: list[Any]) -> Indices:
    codes, distinct = pd.factorize(values)
    numbers = {label: number for number, label in enumerate(labels)}
    return np.array([numbers[value] for value in distinct.tolist()], np.intp)[codes]


def metric_name(metric: str) -> str:
    return _NAMES.get(metric, metric)


def figure(metric: str, value: float) -> str:
    if math.isnan(value):
        return "undefined"
    if metric in _SHARES:
        return f"{value:.2%}"
    if metric in ("r2", "auc", "f1", "log_loss"):
        return f"{value:.4f}"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def summary(measures: dict[str, Any], metric: str) -> str:
    """The chosen metric, and what it takes to judge it."""
    if "r2" in measures:
        shown = dict.fromkeys([metric, "r2", "rmse", "mae"])
        errors = ", ".join(f"{metric_name(name)} {figure(name, measures[name])}" for name in shown)
        return f"{coverage(measures)}; {errors}" if "quantile" in measures else errors
    accuracy = f"accuracy {measures['accuracy']:.2%} ({measures['correct']:,} of {measures['rows']:,})"
    first = "" if metric == "accuracy" else f"{metric_name(metric)} {figure(metric, measures.get(metric, math.nan))}, "
    return f"{first}{accuracy}; the majority class is {measures['majority_baseline']:.2%}"


def coverage(measures: dict[str, Any]) -> str:
    return f"{measures['share_below']:.1%} of targets are at most the predicted {measures['quantile']:g} quantile"
