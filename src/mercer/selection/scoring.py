"""Scoring a fold's model, from the values that its fit already found where there are any."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.metrics._scorer import _BaseScorer, _MultimetricScorer, _PassthroughScorer
from sklearn.model_selection._validation import _score

from mercer.compute.arrays import Collection, Floats, Indices
from mercer.selection.folds import Fold
from mercer.selection.study import Study


class _Known:
    """Stands in for a model's `function_`, on the one set of rows where its values are known."""

    def __init__(self, values: Floats, intercept: Any) -> None:
        self._values, self.intercept = values, intercept

    def evaluate(self, X: Collection, n_jobs: int | None = None) -> Floats:
        return self._values[0] if len(self._values) == 1 else self._values.T

    def batches(self, X: Collection, n_jobs: int | None, rough: bool) -> Iterator[tuple[slice, Floats, None]]:
        yield slice(0, self._values.shape[1]), self._values, None


def with_values(model: Any, values: Floats) -> Any:
    """A copy of a fitted model that answers with these values of f, a row for each output, whatever it is asked."""
    model = copy.copy(model)
    model.function_ = _Known(values, model.function_.intercept)
    return model


def only_predicts(scorer: Any) -> bool:
    """Whether a scorer does no more than compare y with predictions on the rows that it is given."""
    return all(isinstance(part, _BaseScorer | _PassthroughScorer) for part in _parts(scorer))


def needs_probabilities(scorer: Any) -> bool:
    """Whether a scorer might call `predict_proba` on a model that also has `decision_function`."""
    methods = (np.ravel(getattr(part, "_response_method", "score"))[0] for part in _parts(scorer))
    return not only_predicts(scorer) or any("proba" in method for method in methods)


def score(study: Study, fold: Fold, model: Any, values: Floats | None, on_test: bool, in_place: bool) -> Any:
    """The scorer's verdict on a fold's test or training rows. `values` is f on the test rows, if it is known."""
    is_simple = only_predicts(study.scorer)
    if is_simple and values is not None:
        model = with_values(model, values)
    try:
        estimator, (X, y, params) = fold.for_scoring(model, on_test, is_simple, in_place)
    except Exception as error:  # the transformers refuse the test rows
        if study.error_score == "raise":
            raise
        warnings.warn(f"Scoring failed, so this fold's score is {study.error_score}: {error}", stacklevel=2)
        return failed_scores(study)
    return _score(estimator, X, y, study.scorer, params, study.error_score)


def failed_scores(study: Study) -> Any:
    if isinstance(study.scorer, _MultimetricScorer):
        return dict.fromkeys(study.scorer._scorers, study.error_score)
    return study.error_score


def majority_score(study: Study, metric: str) -> float | None:
    """The mean score of a classifier that ignores X, or None if the scorer cannot judge one."""
    scorer = study.scorer._scorers[metric] if isinstance(study.scorer, _MultimetricScorer) else study.scorer
    if not only_predicts(scorer):
        return None
    y, weights, scores = np.asarray(study.y), study.score_params.get("sample_weight"), []

    def weights_of(rows: Indices) -> dict[str, Any]:
        return {} if weights is None else {"sample_weight": np.asarray(weights)[rows]}

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # such as that the precision of a class never predicted is undefined
            for train, test in study.splits:
                constant = DummyClassifier().fit(y[train], y[train], **weights_of(train))
                scores.append(scorer(constant, y[test], y[test], **weights_of(test)))
    except (ValueError, TypeError, AttributeError):
        return None
    return float(np.mean(scores))


def _parts(scorer: Any) -> list[Any]:
    return list(scorer._scorers.values()) if isinstance(scorer, _MultimetricScorer) else [scorer]
