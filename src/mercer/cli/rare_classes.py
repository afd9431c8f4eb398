"""Mending a model that hardly ever predicts a rare class, although its scores rank that class well.

The hinge loss aims at accuracy, and a class that is nowhere the likeliest is best ignored for that. Nobody who trains
on such a class wants this.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from mercer.cli.measures import mean_area, scorer
from mercer.cli.predictions import Predictions
from mercer.cli.thresholds import ThresholdRule
from mercer.cli.validation import LARGE, Recipe, Run
from mercer.compute.arrays import Array
from mercer.validation.areas import auc

_RARE = 0.5  # of the commonest class's weight, or less
_FEW_ROWS = 5  # with fewer, no ranking could be told from chance
_MISSED = 0.1  # a held-out recall below this
_SUSPECT = 0.5  # a recall below this on the training rows, which flatter it
_SCREENED_ROWS = 1000
_GOOD_AUC = 0.65
_STANDARD_ERRORS = 2.33  # above chance, which noise reaches once in a hundred
# A class's weight is the commonest class's share over its own, to this power. Balanced weights, at 1, flag so many rows
# that few are right, and are the last resort. At ½ a class of 2% was often still missed.
_POWER = 0.75


def mended(run: Run, folds: Sequence[int], keeps_metric: bool) -> tuple[Run, list[Any]]:
    """A run whose model finds the classes that this one's misses, and those classes; or else the same run, and none.

    `folds` are those whose predictions are wanted anyway.
    """
    plan, recipe = run.sample.plan, run.recipe
    assert plan.labels is not None and plan.classes is not None
    totals = np.bincount(plan.labels, run.sample.weights)
    rare = plan.classes[(totals <= _RARE * totals.max()) & (np.bincount(plan.labels) >= _FEW_ROWS)].tolist()
    if not rare or not plan.can_split or (plan.size >= LARGE and not _suspects(run, folds, rare)):
        return run, []
    plain = run.held_out(run.setting())
    if not (missed := _missed(plain, rare)):
        return run, []
    if getattr(recipe.model.estimator, "loss", None) == "logistic" and missed == [recipe.model.positive]:
        # Weights would spoil its probabilities, and its ranking needs none.
        found = _ranked(run, plain, missed)
        return (_rerun(run, replace(recipe, rule=ThresholdRule("f1")), "auc", keeps_metric) if found else run), found
    weighted = _weighted(run, missed, totals, _POWER)
    ranked = {*_ranked(run, plain, missed), *_ranked(run, weighted.held_out({}), missed)}
    if not (found := [label for label in missed if label in ranked]):
        return run, []
    if found != missed:
        weighted = _weighted(run, found, totals, _POWER)
    if _missed(weighted.held_out({}), found):
        weighted = _weighted(run, found, totals, 1.0)
    if recipe.tuned:
        weighted = _rerun(run, replace(recipe, model=weighted.recipe.model), "f1", keeps_metric)
    return weighted, found


def _weighted(run: Run, labels: list[Any], totals: Array, power: float) -> Run:
    """A run that chooses nothing, and gives these classes more weight."""
    model, factors = clone(run.recipe.model), np.round((totals.max() / totals) ** power, 1).tolist()
    weights = zip(np.unique(run.sample.y).tolist(), factors, strict=True)
    model.estimator.class_weight = {label: weight if label in labels else 1.0 for label, weight in weights}
    return replace(run, recipe=Recipe(model))


def _suspects(run: Run, folds: Sequence[int], rare: list[Any]) -> bool:
    """Whether a class may be missed, by a test that needs no more fits."""
    if folds:
        return bool(_missed(run.held_out(run.setting(), folds), rare))
    parts = (run.sample.take(np.flatnonzero(run.sample.y == label)[:_SCREENED_ROWS]) for label in rare)
    return any(np.mean(run.model.predict(part.X) == part.y) < _SUSPECT for part in parts)


def _missed(by_fold: list[Predictions], labels: list[Any]) -> list[Any]:
    pooled = Predictions.joined(by_fold)
    own = {label: pooled.predicted[pooled.truth == label] == label for label in labels}
    return [label for label, are_right in own.items() if not len(are_right) or are_right.mean() < _MISSED]


def _ranked(run: Run, by_fold: list[Predictions], labels: list[Any]) -> list[Any]:
    """Those of the classes whose held-out AUC is good, and clearly better than chance."""
    plan, y, found = run.sample.plan, run.sample.y, []
    assert plan.classes is not None
    for label in labels:
        areas = []
        for part in by_fold:
            assert part.scores is not None
            if part.scores.ndim == 1:
                own = part.scores if label == run.recipe.model.positive else -part.scores
            else:
                own = part.scores[:, plan.classes.tolist().index(label)]
            areas.append(mean_area(part.truth, own, [label], auc, part.weights))
        error = math.sqrt(sum(1 / len(np.unique(plan.units[rows])) for rows in (y == label, y != label)) / 12)
        if not np.isnan(areas).all() and np.nanmean(areas) >= max(_GOOD_AUC, 0.5 + _STANDARD_ERRORS * error):
            found.append(label)
    return found


def _rerun(run: Run, recipe: Recipe, metric: str, keeps_metric: bool) -> Run:
    """Tuning by accuracy would lose the classes again. F1 is the mean over all of them."""
    if not keeps_metric:
        classes, positive = np.unique(run.sample.y).tolist(), recipe.model.positive if metric == "auc" else None
        recipe = replace(recipe, metric=metric, scorer=scorer(metric, classes, positive))
    return replace(run, recipe=recipe)
