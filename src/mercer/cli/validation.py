"""Judging a model on rows that it was not fitted to. All preparation is refitted in each fold."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import clone

from mercer import NotSeparableError
from mercer.cli.console import Reporter
from mercer.cli.examples import Examples
from mercer.cli.predictions import Predictions
from mercer.compute.arrays import Indices
from mercer.io import DataError, DataWarning, PreparedModel
from mercer.io.data.errors import listed
from mercer.sklearn_private import safe_indexing

Fold = tuple[Indices, Indices]  # the rows to fit, and the rows held out


def make_folds(examples: Examples, count: int, seed: int) -> list[Fold]:
    """Shuffled, with classes spread evenly and each group kept whole."""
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


def rare_categories_expected() -> warnings.catch_warnings:
    """A held-out row may have a category that its fold never saw, which is no news."""
    return warnings.catch_warnings(action="ignore", category=DataWarning)


def held_out(model: PreparedModel, examples: Examples, folds: Sequence[Fold], report: Reporter) -> list[Predictions]:
    by_fold = []
    for number, (fitted, held) in enumerate(folds, 1):
        report.progress(f"Fitting fold {number} of {len(folds)}")
        with rare_categories_expected():
            fold = fit_examples(clone(model), examples, fitted)
            by_fold.append(Predictions.of(fold, safe_indexing(examples.X, held), examples.y[held]))
    return by_fold


def cut_at(predictions: Predictions, threshold: float, classes: Sequence[Any], positive: Any) -> Predictions:
    """The outcome had the model used this threshold."""
    assert predictions.scores is not None
    (negative,) = (label for label in classes if label != positive)
    labels = np.array([negative, positive], object)
    return dataclasses.replace(predictions, predicted=labels[(predictions.scores >= threshold).astype(int)])
