"""Judging a model on rows that it was not fitted to, and choosing its threshold and settings by the result.

All preparation is refitted in each fold.
"""

import dataclasses
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import metrics, model_selection
from sklearn.base import clone
from sklearn.metrics import precision_recall_curve

from mercer import KernelSearchCV, NotSeparableError
from mercer.cli.console import Reporter
from mercer.cli.examples import Examples
from mercer.cli.flags import as_number
from mercer.cli.predictions import METRICS, Predictions
from mercer.compute.arrays import Array, Floats, Indices, Mask
from mercer.io import DataError, DataWarning, PreparedModel
from mercer.io.errors import listed
from mercer.sklearn_private import safe_indexing

Fold = tuple[Indices, Indices]  # the rows to fit, and the rows held out

_OF_ONE_CLASS = {"f1": metrics.f1_score, "precision": metrics.precision_score, "recall": metrics.recall_score}
_STEP = "estimator__"  # as `PreparedModel.as_pipeline` names it


def make_folds(examples: Examples, count: int, seed: int) -> list[Fold]:
    """Cut the rows into shuffled folds, with the classes spread evenly and each group kept whole."""
    y, groups, stratified = examples.y, examples.groups, examples.task == "classification"
    if groups is not None:
        available, units = groups.max() + 1, "groups"
    elif stratified:
        available, units = np.unique(y, return_counts=True)[1].max(), "rows in the largest class"
    else:
        available, units = len(y), "rows"
    if available < count:
        raise DataError(f"{count} folds need as many {units}, but {examples.file} has {available}. Lower --cv.")
    if groups is not None:
        kind = model_selection.StratifiedGroupKFold if stratified else model_selection.GroupKFold
    else:
        kind = model_selection.StratifiedKFold if stratified else model_selection.KFold
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a rare class matters only as checked below
        folds = [fold for fold in kind(count, shuffle=True, random_state=seed).split(y, y, groups) if len(fold[1])]
    for fitted, _ in folds if stratified else []:
        if len(lost := np.setdiff1d(y, y[fitted])):
            raise DataError(
                f"Cross-validation needs each class in two {'rows' if groups is None else 'groups'} or more, "
                f"but {listed(lost.tolist())} would be held out whole. Remove or merge such classes."
            )
    return folds


def fit_examples(model: PreparedModel, examples: Examples, rows: Indices | None = None) -> PreparedModel:
    """Fit the given rows, or all."""
    try:
        if rows is None:
            return model.fit(examples.X, examples.y)
        return model.fit(safe_indexing(examples.X, rows), examples.y[rows])
    except NotSeparableError as error:
        conflict = np.asarray(error.rows if rows is None else rows[error.rows]) + 1
        raise DataError(
            f"{examples.file}: the hard margin was not found under this kernel, to float64's precision. Counting "
            f"labelled rows from 1, these conflict: {listed(conflict.tolist())}. Give a finite -C, or correct them."
        ) from error


def _rare_categories_expected() -> warnings.catch_warnings:
    """Silence warnings about the data, since a held-out row may well have a category that its fold never saw."""
    return warnings.catch_warnings(action="ignore", category=DataWarning)


def held_out(model: PreparedModel, examples: Examples, folds: Sequence[Fold], report: Reporter) -> list[Predictions]:
    by_fold = []
    for number, (fitted, held) in enumerate(folds, 1):
        report.progress(f"Fitting fold {number} of {len(folds)}")
        with _rare_categories_expected():
            fold = fit_examples(clone(model), examples, fitted)
            by_fold.append(Predictions.of(fold, safe_indexing(examples.X, held), examples.y[held]))
    return by_fold


def cut_at(predictions: Predictions, threshold: float, classes: Sequence[Any], positive: Any) -> Predictions:
    """The predictions that the model would have made with this threshold."""
    assert predictions.scores is not None
    (negative,) = (label for label in classes if label != positive)
    labels = np.array([negative, positive], object)
    return dataclasses.replace(predictions, predicted=labels[(predictions.scores >= threshold).astype(int)])


@dataclass(frozen=True)
class ThresholdRule:
    """A fixed threshold, the best F1, or the best that reaches a recall or a precision."""

    goal: str  # "fixed", "f1", "recall" or "precision"
    value: float = math.nan

    @classmethod
    def parse(cls, text: str) -> "ThresholdRule":
        goal, _, level = "".join(text.lower().split()).rpartition("=")
        if (goal, level) == ("", "f1"):
            return cls("f1")
        value = as_number(level)
        if not goal and math.isfinite(value):
            return cls("fixed", value)
        if goal in ("recall", "precision") and 0 < value <= 1:
            return cls(goal, value)
        raise ValueError(f"{text!r} is not a number, f1, or a goal up to 1 like recall=0.9 or precision=0.9.")

    def choose(self, positive: Mask, scores: Floats) -> float:
        """The threshold for these held-out scores. It lies midway between two of them."""
        if self.goal == "fixed":
            return self.value
        precision, recall, cuts = precision_recall_curve(positive, scores)
        precision, recall = precision[:-1], recall[:-1]  # the last point predicts nothing
        if self.goal == "f1":
            merit = precision * recall / np.maximum(precision + recall, np.finfo(float).tiny)
        elif self.goal == "recall":
            merit = np.where(recall >= self.value, precision, -1)
        elif precision.max() < self.value:
            raise DataError(
                f"No threshold reaches a precision of {self.value:g} on held-out rows. "
                f"The best is {precision.max():.3f}; ask for that or less."
            )
        else:  # of equal recalls, the highest cut has the fewest false alarms
            merit = np.where(precision >= self.value, recall + precision / (2 * len(scores)), -1)
        best = int(merit.argmax())
        return float((cuts[best] + cuts[max(best - 1, 0)]) / 2)


def search_settings(
    model: PreparedModel,
    examples: Examples,
    folds: Sequence[Fold],
    names: Sequence[str],
    metric: str | None,
    report: Reporter,
) -> tuple[KernelSearchCV, dict[str, float]]:
    """Search the named parameters, and set the best on the model. With no metric, a regression goes by its loss."""
    pipeline, X, y = clone(model).as_pipeline(examples.X, examples.y)
    search = KernelSearchCV(
        pipeline,
        [_STEP + name for name in names],
        cv=folds,
        scoring=metric and _scorer(metric, examples, model.positive),
        refit=False,
        n_jobs=model.estimator.n_jobs,
        verbose=report.shows_bars,
        max_time=getattr(model.estimator, "max_time", None),
    )
    report.progress(f"Tuning on {len(folds)} folds")
    with _rare_categories_expected():
        search.fit(X, y)
    best = {name.removeprefix(_STEP): value for name, value in search.best_params_.items()}
    model.estimator.set_params(**best)
    return search, best


def _scorer(metric: str, examples: Examples, positive: Any) -> Any:
    """The scorer that computes the metric exactly as the report does."""
    if metric in _OF_ONE_CLASS:
        scope = {"average": "macro", "pos_label": None} if positive is None else {"pos_label": positive}
        return metrics.make_scorer(_OF_ONE_CLASS[metric], zero_division=0, **scope)
    if metric == "auc" and positive is None:
        return metrics.make_scorer(mean_auc, response_method="decision_function", classes=examples.classes)
    if metric == "log_loss":  # a fold may lack a rare class
        loss = {"response_method": "predict_proba", "greater_is_better": False, "labels": examples.classes}
        return metrics.make_scorer(metrics.log_loss, **loss)
    return METRICS[examples.task][metric]


def mean_auc(y: Array, scores: Floats, classes: Sequence[Any]) -> float:
    present = [(y == label, column) for label, column in zip(classes, scores.T, strict=True) if (y == label).any()]
    return float(np.mean([metrics.roc_auc_score(*pair) for pair in present]))
