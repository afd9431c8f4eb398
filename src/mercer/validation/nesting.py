"""Choosing a fold's settings without its test rows.

A small table is searched afresh inside each fold. A large one is searched once, and each fold takes the setting that
is best on the other folds. Their fits saw its rows, so a little optimism is left: on noise it is about 0.4/√n in
accuracy, as it is for the bootstrap of Tsamardinos, Greasidou and Borboudakis.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from mercer.data.folds import FoldPlan, Split
from mercer.selection import KernelSearchCV
from mercer.validation.trial import Sample

_NESTED_BELOW = 3000  # rows or groups; from here on, that optimism is under a third of the interval's half-width


def fold_models(model: BaseEstimator, sample: Sample, splits: Sequence[Split]) -> list[BaseEstimator]:
    """What to fit in each fold: the model itself, or for a search of many rows, the setting that it would choose."""
    advice = [advisers(sample.plan, splits, fold) for fold in range(len(splits))] if _is_plain_search(model) else []
    if sum(map(bool, advice)) < 2:
        return [model] * len(splits)
    search = sample.fit(clone(model).set_params(cv=splits, refit=isinstance(model.refit, str) and model.refit))
    return [
        clone(model.estimator).set_params(**clone(best_setting(search, folds), safe=False)) if folds else model
        for folds in advice
    ]


def _is_plain_search(model: BaseEstimator) -> bool:
    """Whether it takes the best mean score on folds like the outer ones."""
    if type(model) is not KernelSearchCV or model.criterion != "cv" or callable(model.refit):
        return False
    return model.cv is None or isinstance(model.cv, Integral)


def advisers(plan: FoldPlan, splits: Sequence[Split], fold: int) -> list[int]:
    """The folds whose results may choose for this one, as it trains on all that they test. If none, it must nest."""
    if plan.units.max() + 1 < _NESTED_BELOW:
        return []
    trains = np.zeros(plan.size, bool)
    trains[splits[fold][0]] = True
    return [other for other, (_, test) in enumerate(splits) if other != fold and trains[test].all()]


def best_setting(search: KernelSearchCV, folds: Sequence[int]) -> dict[str, Any]:
    """The setting of a fitted search whose mean score is best on these of its folds."""
    results, metric = search.cv_results_, search.refit if search.multimetric_ else "score"
    means = np.mean([results[f"split{fold}_test_{metric}"] for fold in folds], axis=0)
    return dict(results["params"][np.where(np.isnan(means), -np.inf, means).argmax()])
