"""How well predictions agree with the right answers, and the words for that."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import config_context, metrics
from sklearn.base import BaseEstimator, is_regressor

from mercer.cli.inputs import final_estimator, is_multilabel
from mercer.cli.multilabel import LABEL_METRICS, label_measure, label_totals, precision_recall_f1
from mercer.cli.predictions import Predictions, classes_of, positive_of
from mercer.compute.arrays import Array, Floats, Indices
from mercer.io import DataError
from mercer.losses import Pinball
from mercer.validation.areas import Area, auc, average_precision
from mercer.validation.intervals import Measure, Metric, Tested

_OF_A_CLASS = ("precision", "recall", "f1")
_AREAS = {"auc": auc, "average_precision": average_precision}
_ERRORS = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error}

# Each task's first metric is its default.
METRICS = {
    "classification": {
        "accuracy": Metric(0, 1),
        **dict.fromkeys(["balanced_accuracy", "f1", "precision", "recall"], Metric(0, 1, by_class=True)),
        **dict.fromkeys(_AREAS, Metric(0, 1, ranks=True, by_class=True)),
        "log_loss": Metric(least=0),
    },
    "regression": {"r2": Metric(most=1), **dict.fromkeys(_ERRORS, Metric(least=0))},
    "multilabel": LABEL_METRICS,
}
LOSSES = ("log_loss", "hamming_loss", *_ERRORS)  # the metrics of which less is better
NEED_SCORES = ("log_loss", *_AREAS)

_ALL = METRICS["classification"] | METRICS["regression"] | LABEL_METRICS
_NAMES = {"r2": "R²", "rmse": "RMSE", "mae": "MAE", "auc": "AUC", "f1": "F1"}
_NAMES |= {"micro_f1": "micro F1", "macro_f1": "macro F1", "hamming_loss": "Hamming loss"}
_SHARES = ("accuracy", "balanced_accuracy", "precision", "recall", "majority_baseline", "exact_match")
_SCORER_NAMES = {"rmse": "neg_root_mean_squared_error", "mae": "neg_mean_absolute_error"}


def measures_of(predictions: Predictions, model: BaseEstimator) -> dict[str, Any]:
    if is_multilabel(model):
        return _multilabel_measures(predictions, classes_of(model))
    if not is_regressor(model):
        return classification_measures(predictions, classes_of(model), positive_of(model))
    measures = regression_measures(predictions)
    if isinstance(loss := getattr(final_estimator(model), "loss_", None), Pinball):
        below = np.average(predictions.truth <= predictions.predicted, weights=predictions.weights)
        measures |= {"quantile": loss.tau, "share_below": float(below)}
    return measures


class Comparison(NamedTuple):
    """A model's predictions for held-out rows, those of a model that ignores X, and how the rows were held out."""

    predictions: Predictions
    trivial: Predictions
    tested: Tested

    def measures(self, model: BaseEstimator) -> dict[str, Any]:
        """All those of the model's predictions."""
        predictions = self.predictions
        measures = measures_of(replace(predictions, scores=None), model)
        has_areas = predictions.scores is not None and not is_multilabel(model)
        for name in [name for name in _ALL if name in measures or (name in _AREAS and has_areas)]:
            measures[name] = self.tested.score(measure(predictions, model, name), _ALL[name])
        return measures

    def of_metric(self, model: BaseEstimator, metric: str) -> dict[str, Any]:
        """One metric's interval, and the trivial predictions' score."""
        interval = self.tested.interval(measure(self.predictions, model, metric), _ALL[metric])
        baseline = self.tested.score(measure(self.trivial, model, metric), _ALL[metric])
        return {"metric": metric, "interval": interval, "baseline": baseline}


def judged(comparison: Comparison, model: BaseEstimator, metric: str) -> dict[str, Any]:
    """The measures of held-out predictions, and for the chosen metric its interval and its baseline."""
    return comparison.measures(model) | comparison.of_metric(model, metric)


def measure(predictions: Predictions, model: BaseEstimator, metric: str) -> Measure:
    """One metric, as a function of some of the predictions' positions."""
    if is_regressor(model):
        return lambda positions: _regression_measure(predictions.take(positions), metric)
    if is_multilabel(model):
        return lambda positions: _label_measure(predictions.take(positions), metric)
    coded, labels = _coded(predictions, classes_of(model))
    positive = None if positive_of(model) is None else labels.index(positive_of(model))
    return lambda positions: _class_measure(coded.take(positions), len(labels), positive, metric)


def regression_measures(predictions: Predictions) -> dict[str, Any]:
    if predictions.predicted.size != predictions.truth.size:
        raise DataError("The model has several outputs, and a file has one target. Score it from Python.")
    truth, weights = predictions.truth.astype(np.float64), predictions.weights
    return {
        "rows": len(truth),
        **{name: _regression_measure(predictions, name) for name in METRICS["regression"]},
        "max_error": abs(truth - predictions.predicted.ravel()).max(),
        "baseline_rmse": math.sqrt(np.average((truth - np.average(truth, weights=weights)) ** 2, weights=weights)),
    }


def _regression_measure(predictions: Predictions, metric: str) -> float:
    pair, weights = (predictions.truth.astype(np.float64), predictions.predicted.ravel()), predictions.weights
    # A prediction may have overflowed, and its error is then reported as infinite.
    with config_context(assume_finite=True), np.errstate(over="ignore", invalid="ignore"):
        if metric in _ERRORS:
            return float(_ERRORS[metric](*pair, sample_weight=weights))
        return metrics.r2_score(*pair, sample_weight=weights, force_finite=False) if np.ptp(pair[0]) else math.nan


def _multilabel_measures(predictions: Predictions, labels: Sequence[Any]) -> dict[str, Any]:
    by_label = precision_recall_f1(*label_totals(predictions.truth, predictions.predicted, predictions.weights))
    by_label["rows"] = predictions.truth.sum(axis=0)
    return {
        "rows": len(predictions.truth),
        **{name: _label_measure(predictions, name) for name in LABEL_METRICS},
        "labels": [
            {"label": label, **{name: values[at] for name, values in by_label.items()}}
            for at, label in enumerate(labels)
        ],
    }


def _label_measure(predictions: Predictions, metric: str) -> float:
    return label_measure(predictions.truth, predictions.predicted, metric, predictions.weights)


def classification_measures(predictions: Predictions, classes: Sequence[Any], positive: Any) -> dict[str, Any]:
    """A classifier's measures. Those of one class are the positive class's, or else means over classes."""
    coded, labels = _coded(predictions, classes)
    names = [name for name in METRICS["classification"] if name not in NEED_SCORES]
    names += list(_AREAS) if coded.scores is not None else []
    names += ["log_loss"] if coded.probabilities is not None and len(labels) == len(classes) else []
    number, k = None if positive is None else labels.index(positive), len(labels)
    confusion = np.bincount(coded.truth * k + coded.predicted, minlength=k**2).reshape(k, k)
    rows, totals, by_class = confusion.sum(axis=1), np.bincount(coded.truth, coded.weights, k), _by_class(coded, k)
    by_class["share"] = totals / totals.sum()
    return {
        "rows": len(coded.truth),
        "correct": int(confusion.trace()),
        "majority_baseline": by_class["share"].max(),
        **{name: _class_measure(coded, k, number, name) for name in names},
        "positive": positive,
        "classes": [
            {"label": label, "rows": rows[at], **{name: values[at] for name, values in by_class.items()}}
            for at, label in enumerate(labels)
        ],
        "confusion_matrix": confusion,
    }


def _coded(predictions: Predictions, classes: Sequence[Any]) -> tuple[Predictions, list[Any]]:
    """The predictions with numbers for labels, and those labels: the classes, and then any that the model lacks."""
    labels = list(dict.fromkeys([*classes, *pd.unique(predictions.truth).tolist()]))
    numbers = {label: number for number, label in enumerate(labels)}

    def coded(values: Array) -> Indices:
        codes, distinct = pd.factorize(values)
        return np.array([numbers[value] for value in distinct.tolist()], np.intp)[codes]

    return replace(predictions, truth=coded(predictions.truth), predicted=coded(predictions.predicted)), labels


def _by_class(coded: Predictions, count: int) -> dict[str, Floats]:
    """Each class's precision, recall and F1. One that is undefined is 0."""
    weights = np.ones(len(coded.truth)) if coded.weights is None else coded.weights
    actual, flagged = (np.bincount(codes, weights, count) for codes in (coded.truth, coded.predicted))
    hits = np.bincount(coded.truth, weights * (coded.truth == coded.predicted), count)
    return precision_recall_f1(hits, flagged, actual)


def _class_measure(coded: Predictions, count: int, positive: int | None, metric: str) -> float:
    truth, weights = coded.truth, coded.weights
    if metric == "accuracy":
        return float(np.average(truth == coded.predicted, weights=weights))
    if metric == "balanced_accuracy":
        return float(_by_class(coded, count)["recall"][np.unique(truth)].mean())
    if metric in _OF_A_CLASS:
        averaged = np.union1d(truth, coded.predicted) if positive is None else [positive]
        return float(_by_class(coded, count)[metric][averaged].mean())
    if metric in _AREAS and coded.scores is not None:
        classes = range(count) if positive is None else [positive]
        return mean_area(truth, coded.scores, classes, _AREAS[metric], weights)
    if metric == "log_loss" and coded.probabilities is not None and coded.probabilities.shape[1] == count:
        return metrics.log_loss(truth, coded.probabilities, sample_weight=weights, labels=range(count))
    return math.nan


def mean_area(y: Array, scores: Floats, classes: Sequence[Any], area: Area, weights: Floats | None) -> float:
    """The mean area under a curve, over the classes that have a column of scores and occur beside another."""
    columns = zip((y == label for label in classes), scores.reshape(len(y), -1).T, strict=False)
    areas = [area(is_own, own, weights) for is_own, own in columns if 0 < is_own.sum() < len(y)]
    return float(np.mean(areas)) if areas else math.nan


def scorer(metric: str, classes: Sequence[Any], positive: Any) -> Any:
    """The scorer with which a search computes the metric exactly as the report does."""
    if metric in LABEL_METRICS:
        return metrics.make_scorer(label_measure, greater_is_better=metric not in LOSSES, metric=metric)
    if metric in _OF_A_CLASS:
        scope = {"average": "macro", "pos_label": None} if positive is None else {"pos_label": positive}
        return metrics.make_scorer(getattr(metrics, f"{metric}_score"), zero_division=0, **scope)
    if metric in NEED_SCORES:
        method = "predict_proba" if metric == "log_loss" else "decision_function"
        task = {"metric": metric, "classes": classes, "positive": positive}
        return metrics.make_scorer(_of_scores, response_method=method, greater_is_better=metric not in LOSSES, **task)
    return _SCORER_NAMES.get(metric, metric)


def _of_scores(
    y: Array, values: Floats, metric: str, classes: Sequence[Any], positive: Any, sample_weight: Floats | None = None
) -> float:
    """A fold that lacks a class may be unable to tell. It then gives every setting 0, and the other folds choose."""
    if (values.shape[1] if values.ndim == 2 else 2) != len(classes):
        return 0.0
    if metric == "log_loss":
        return float(metrics.log_loss(y, values, sample_weight=sample_weight, labels=classes))
    if positive is not None:
        values, classes = values if positive == classes[1] else -values, [positive]
    return float(np.nan_to_num(mean_area(y, values, classes, _AREAS[metric], sample_weight)))


def metric_name(metric: str) -> str:
    return _NAMES.get(metric, metric.replace("_", " "))


def figure(metric: str, value: float) -> str:
    if math.isnan(value):
        return "undefined"
    if metric in _SHARES:
        return f"{value:.2%}"
    if metric in ("r2", "f1", *NEED_SCORES, *LABEL_METRICS):
        return f"{value:.4f}"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def figures(measures: dict[str, Any], *names: str) -> str:
    return ", ".join(
        f"{metric_name(name)} {figure(name, measures.get(name, math.nan))}" for name in dict.fromkeys(names)
    )


def summary(measures: dict[str, Any], metric: str, is_weighted: bool) -> str:
    """The chosen metric, and what it takes to judge it."""
    if "r2" in measures:
        errors = figures(measures, metric, "r2", "rmse", "mae") + " (weighted)" * is_weighted
        return f"{coverage(measures)}; {errors}" if "quantile" in measures else errors
    if "labels" in measures:
        return figures(measures, metric, *LABEL_METRICS)
    right = "weighted" if is_weighted else f"{measures['correct']:,} of {measures['rows']:,}"
    majority = f"the majority class is {measures['majority_baseline']:.2%}"
    return f"{figures(measures, metric, 'accuracy')} ({right}); {majority}"


def coverage(measures: dict[str, Any]) -> str:
    return f"{measures['share_below']:.1%} of targets are at most the predicted {measures['quantile']:g} quantile"
