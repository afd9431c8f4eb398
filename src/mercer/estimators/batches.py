"""Small class pairs, stated and solved many at a time."""

from itertools import pairwise

import numpy as np

from mercer.compute.arrays import Indices
from mercer.estimators.base import Output, Task, Training
from mercer.estimators.pairs import class_pairs
from mercer.solvers.quadratic import Solutions

# Rows in a batch: enough to outweigh its Python, and few enough for Ctrl-C to be prompt.
_FEWEST_ROWS, _MOST_ROWS = 2500, 12_000
LARGEST_PAIR = 2500  # rows; a larger one outweighs its own Python
_SHARES = 8  # batches, for threads to share


def batches_of_pairs(training: Training) -> list[range]:
    sizes = np.array([len(rows) for rows in training.members])
    ends = np.cumsum(sum(sizes[classes] for classes in class_pairs(len(sizes))))
    rows = min(max(ends[-1] // _SHARES, _FEWEST_ROWS), _MOST_ROWS)
    cuts = np.flatnonzero(np.diff(ends // rows)) + 1
    return [range(*bounds) for bounds in pairwise([0, *cuts.tolist(), len(ends)])]


def joined_tasks(training: Training, numbers: range) -> tuple[Task, Indices]:
    """These pairs' tasks, end to end, and where each starts."""
    positive, negative = (classes[numbers.start : numbers.stop] for classes in class_pairs(len(training.members)))
    parts = [training.members[side] for side in np.c_[positive, negative].ravel().tolist()]
    sizes = np.reshape([len(part) for part in parts], (-1, 2)).sum(axis=1)
    pair, n = np.repeat(np.arange(len(numbers)), sizes), len(training.weights)
    rows = np.sort(np.concatenate(parts) + n * pair) - n * pair
    signs = np.where(training.targets[rows] == positive[pair], 1.0, -1.0)
    return Task(rows, signs, training.weights[rows]), np.concatenate(([0], np.cumsum(sizes)))


def split_outputs(task: Task, starts: Indices, solutions: Solutions) -> list[Output]:
    kept = np.flatnonzero(solutions.coef)
    rows, coef, bounds = task.rows[kept], solutions.coef[kept], pairwise(np.searchsorted(kept, starts).tolist())
    others = solutions.intercepts[:, None], solutions.certificates, solutions.steps.tolist()
    return [Output(rows[a:b], coef[a:b], *rest) for (a, b), *rest in zip(bounds, *others, strict=True)]
