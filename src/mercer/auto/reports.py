"""What an automatic model says of itself: the error to expect, and the importance of each column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mercer.auto.blends import every_class
from mercer.auto.examples import Examples
from mercer.compute.arrays import Floats, Indices, Matrix
from mercer.compute.budget import BLOCK_VALUES
from mercer.data.collections import spliced
from mercer.data.folds import Split
from mercer.validation.intervals import Measure, Metric, Tested

_SWAPPED_ROWS = (16, 300)  # the fewest and the most, for each column
_SWAP_WORK = 4e9  # multiply-adds for all the columns, unless the fewest rows need more
_PROFILE_WORK = 30  # for each kernel value, beside one for each feature


@dataclass(frozen=True)
class Estimate:
    """A score to expect on new rows, a 95% interval for it, and the score of a model that ignores X."""

    score: float
    interval: tuple[float, float]
    baseline: float


def estimates(examples: Examples, trials: Sequence[Split], answers: Floats) -> dict[str, Estimate]:
    """From the answers for the trials' test rows, in turn, which are predictions or the logarithms of probabilities."""
    plan, rows = examples.plan, np.concatenate([test for _, test in trials])
    tested, weights, known = Tested.of(plan, trials), examples.weights[rows], []
    for train, test in trials:  # as in `validate`, the baseline knows the past, or else all the rows
        seen = slice(None) if plan.time is None else train
        known += [np.average(examples.y[seen], axis=0, weights=examples.weights[seen])] * len(test)
    y, means = examples.y[rows], np.array(known)

    def mean_of(values: Floats) -> Measure:
        return lambda positions: float(np.average(values[positions], weights=weights[positions]))

    def of_numbers(predictions: Floats) -> dict[str, tuple[Measure, Metric]]:
        error = mean_of((y - predictions)[:, 0] ** 2)

        def r2(positions: Indices) -> float:
            variance = mean_of((y[:, 0] - mean_of(y[:, 0])(positions)) ** 2)(positions)
            return 1 - error(positions) / variance if variance else np.nan

        return {"rmse": (lambda positions: error(positions) ** 0.5, Metric(least=0.0)), "r2": (r2, Metric(most=1.0))}

    def of_classes(logs: Floats) -> dict[str, tuple[Measure, Metric]]:
        assert plan.labels is not None
        is_right, losses = logs.argmax(axis=1) == plan.labels[rows], -logs[np.arange(len(rows)), plan.labels[rows]]
        return {"accuracy": (mean_of(is_right), Metric(0.0, 1.0)), "log_loss": (mean_of(losses), Metric(least=0.0))}

    if plan.labels is None:
        ours, trivial = of_numbers(answers), of_numbers(means)
    else:
        shares = every_class(means)
        ours, trivial = of_classes(answers), of_classes(np.log(np.maximum(shares, 0.5 / len(examples))))
    return {
        name: Estimate(tested.score(*ours[name]), tested.interval(*ours[name]), tested.score(*trivial[name]))
        for name in ours
    }


def importances(
    answer: Callable[[Matrix], Floats], examples: Examples, owners: Indices, width: int, work: float
) -> Floats:
    """Each column's share of the mean squared change in the answers, when it takes its value from another row.

    That is its total Sobol index, over the sum of them all. `work` is that of one answer, in kernel values.
    """
    columns, features = np.unique(owners), examples.X[: _SWAPPED_ROWS[1]]
    cost = len(columns) * work * (_PROFILE_WORK + features.size / features.shape[0])
    count = min(len(examples), int(np.clip(_SWAP_WORK / cost, *_SWAPPED_ROWS)))
    X, rows = features[:count], np.arange(count)
    before, weights, changes = answer(X), examples.weights[:count], np.zeros(width)
    unit = np.ptp(before, axis=0).max() or 1.0
    for batch in np.array_split(columns, min(len(columns), 1 + len(columns) * X.size // BLOCK_VALUES)):
        own, is_swapped = np.tile(rows, len(batch)), np.repeat(batch[:, None] == np.arange(width), count, axis=0)
        after = answer(spliced(X, (own - 1) % count, own, is_swapped, owners))
        changes[batch] = (((after.reshape(len(batch), *before.shape) - before) / unit) ** 2).sum(axis=2) @ weights
    return changes / changes.sum() if changes.sum() > 1e-20 else np.full(width, 1 / width)
