"""Where to cut the positive class's scores: the rules of `--threshold`, and what each cut would flag."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import precision_recall_curve

from mercer.cli.console import UsageError
from mercer.cli.flags import as_number
from mercer.cli.predictions import Predictions, positive_of
from mercer.compute.arrays import Floats, Mask

_PROBABILITIES = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
_RECALLS = (0.1, 0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)  # which place the cut-offs of decision values


class Choice(NamedTuple):
    """A threshold, and the precision that it has on the rows that chose it."""

    threshold: float
    precision: float


@dataclass(frozen=True)
class ThresholdRule:
    """A fixed probability or decision value, the best F1, or the best that reaches a recall or a precision."""

    goal: str  # "probability", "score", "f1", "recall" or "precision"
    value: float = math.nan

    @classmethod
    def parse(cls, text: str) -> Self:
        goal, _, level = "".join(text.lower().split()).rpartition("=")
        if (goal, level) == ("", "f1"):
            return cls("f1")
        goal, value = goal or "probability", as_number(level)
        if (goal == "score" and math.isfinite(value)) or (goal == "probability" and 0 < value < 1):
            return cls(goal, value)
        if goal in ("recall", "precision") and 0 < value <= 1:
            return cls(goal, value)
        if goal == "probability" and math.isfinite(value):
            raise UsageError(
                f"--threshold {level} is taken for a probability, so it must be between 0 and 1. "
                f"To cut the decision value, give --threshold score={level}."
            )
        raise UsageError(
            f"--threshold {text!r} is not a probability, f1, a goal up to 1 like recall=0.9 or precision=0.9, or a "
            "decision value like score=-0.5."
        )

    @property
    def is_fixed(self) -> bool:
        return self.goal in ("probability", "score")

    def check(self, model: BaseEstimator) -> None:
        """Refuse a fixed threshold that is not of the kind that this model's scores are."""
        if self.goal == "score" and hasattr(model, "predict_proba"):
            raise UsageError("This model has probabilities, so give --threshold a probability, such as 0.3.")
        if self.goal == "probability" and not hasattr(model, "predict_proba"):
            raise UsageError(
                f"--threshold {self.value:g} is a probability, and this model has none. Train it with --probability, "
                "or cut its decision value, as in --threshold score=-0.5. `mercer evaluate` lists the cut-offs."
            )

    def choose(self, positive: Mask, scores: Floats, weights: Floats | None = None) -> Choice:
        """The threshold for held-out scores, midway between two. A precision beyond reach gets the best there is."""
        precision, recall, cuts = precision_recall_curve(positive, scores, sample_weight=weights)
        precision, recall = precision[:-1], recall[:-1]  # the last point predicts nothing
        if self.goal == "f1":
            merit = precision * recall / np.maximum(precision + recall, np.finfo(float).tiny)
        elif self.goal == "recall":
            merit = np.where(recall >= self.value, precision, -1)
        else:  # of equal recalls, the highest cut has the fewest false alarms
            merit = np.where(precision >= min(self.value, precision.max()), recall + precision / (2 * len(scores)), -1)
        best = int(merit.argmax())
        return Choice(float((cuts[best] + cuts[max(best - 1, 0)]) / 2), float(precision[best]))


def fixed_threshold(text: str | None, model: BaseEstimator) -> float | None:
    """The value of `--threshold` for a model that has been trained."""
    if text is None:
        return None
    rule = ThresholdRule.parse(text)
    if positive_of(model) is None:
        raise UsageError("--threshold needs a model of two classes.")
    if not rule.is_fixed:
        raise UsageError(f"--threshold {text} is a rule for `mercer train`. Here, give a cut-off such as 0.3.")
    rule.check(model)
    return rule.value


def precision_and_recall(is_flagged: Mask, is_positive: Mask, weights: Floats | None) -> dict[str, float]:
    """Those of some flags. Each is NaN if it is a share of nothing."""
    weights = np.ones(len(is_flagged)) if weights is None else weights
    hits = weights[is_flagged & is_positive].sum()
    totals = {"precision": weights[is_flagged].sum(), "recall": weights[is_positive].sum()}
    return {name: float(hits / total) if total else math.nan for name, total in totals.items()}


def cutoffs(predictions: Predictions, positive: Any) -> list[dict[str, Any]]:
    """For some round cut-offs, from the highest down: the rows that each flags, and their precision and recall."""
    scores, is_positive = predictions.scores, predictions.truth == positive
    if scores is None or not is_positive.any():
        return []
    cuts: Any = _PROBABILITIES
    if predictions.probabilities is None:
        cuts = np.quantile(scores[is_positive], 1 - np.array(_RECALLS), method="lower")
        digits = 2 - math.floor(math.log10(np.ptp(cuts) or 1))
        cuts = np.unique([0.0, *np.round(np.floor(cuts * 10.0**digits) / 10.0**digits, digits)])[::-1].tolist()
    table = []
    for cut in cuts:
        if (is_flagged := scores >= cut).any():
            shares = precision_and_recall(is_flagged, is_positive, predictions.weights)
            table.append({"threshold": cut, "flagged": int(is_flagged.sum()), **shares})
        if is_flagged[is_positive].all() and cut <= (0.0 if predictions.probabilities is None else 0.5):
            break  # lower ones could add only false alarms
    return table
