"""`--tune`: a search over the settings that the user left open."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import clone

from mercer import KernelSearchCV
from mercer.cli.console import Reporter
from mercer.cli.examples import Examples
from mercer.cli.predictions import METRICS
from mercer.cli.validation import Fold, rare_categories_expected
from mercer.compute.arrays import Array, Floats
from mercer.io import PreparedModel

_OF_ONE_CLASS = {"f1": metrics.f1_score, "precision": metrics.precision_score, "recall": metrics.recall_score}
_STEP = "estimator__"  # as `PreparedModel.as_pipeline` names it


def tune(
    model: PreparedModel,
    examples: Examples,
    folds: Sequence[Fold],
    names: Sequence[str],
    metric: str | None,
    report: Reporter,
) -> tuple[KernelSearchCV, dict[str, float]]:
    """Set the named parameters of the model's estimator. With no metric, a regression goes by its own loss."""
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
    with rare_categories_expected():
        search.fit(X, y)
    best = {name.removeprefix(_STEP): value for name, value in search.best_params_.items()}
    model.estimator.set_params(**best)
    return search, best


def _scorer(metric: str, examples: Examples, positive: Any) -> Any:
    """The same measure that the report gives."""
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
