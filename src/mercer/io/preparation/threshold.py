"""Where to cut a score into yes and no."""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import precision_recall_curve

from mercer.compute.arrays import Floats, Mask
from mercer.io.data.errors import DataError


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
        try:
            value = float(level)
        except ValueError:
            value = math.nan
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
