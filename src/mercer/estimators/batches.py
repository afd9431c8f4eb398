"""Small class pairs, stated and solved many at a time."""

from itertools import pairwise, repeat

import numpy as np

from mercer.compute.arrays import Indices
from mercer.estimators.base import Output, Task, Training
from mercer.estimators.pairs import class_pairs
from mercer.problems.certificate import Tolerance
from mercer.problems.conditions import SENSITIVITY
from mercer.solvers.dual.course import Solutions

LARGEST_PAIR = 4000  # rows; a larger one outweighs its own Python
# Rows in a batch: enough to outweigh its Python, and few enough for Ctrl-C to be prompt.
_FEWEST_ROWS, _MOST_ROWS = 5000, 12_000
_SHARES = 4  # batches, if there are rows enough, for threads to share


def batches_of_pairs(training: Training) -> list[range]:
    sizes = np.array([len(rows) for rows in training.members])
    positive, negative = class_pairs(len(sizes))
    ends = np.cumsum(sizes[positive] + sizes[negative])
    rows = min(max(-(-ends[-1] // _SHARES), _FEWEST_ROWS), _MOST_ROWS)
    cuts = np.flatnonzero(np.diff((ends - 1) // rows)) + 1
    return [range(*bounds) for bounds in pairwise([0, *cuts.tolist(), len(ends)])]


def joined_tasks(training: Training, numbers: range) -> tuple[Task, Indices]:
    """These pairs' tasks, end to end, and where each starts."""
    members, n = training.members, len(training.weights)
    positive, negative = (classes[numbers.start : numbers.stop] for classes in class_pairs(len(members)))
    sides = np.stack((positive, negative), axis=1).ravel()
    sizes = np.array([len(rows) for rows in members])[sides]
    # One sort puts each pair's rows in order, with the side that they are on in the lowest bit.
    keys = 2 * np.concatenate([members[side] for side in sides.tolist()])
    places = np.arange(len(sides))
    keys += np.repeat(2 * n * (places // 2) + places % 2, sizes)
    keys.sort()
    rows, starts = (keys >> 1) % n, np.concatenate(([0], np.cumsum(sizes)[1::2]))
    return Task(rows, 1.0 - 2.0 * (keys & 1), training.weights[rows]), starts


def split_outputs(task: Task, starts: Indices, solutions: Solutions, tol: float) -> list[Output]:
    kept = (solutions.coef != 0).nonzero()[0]
    parts = [slice(*bounds) for bounds in pairwise(np.searchsorted(kept, starts).tolist())]
    rows, coef = (map(array[kept].__getitem__, parts) for array in (task.rows, solutions.coef))
    fields = solutions.intercepts[:, None], solutions.certificates, solutions.steps.tolist()
    return list(map(Output, rows, coef, *fields, repeat(Tolerance(tol, SENSITIVITY))))
