"""The folds of `svm-train -v`, row for row as LIBSVM deals them on Linux, so that scores can be compared."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np

from mercer.compute.arrays import Floats, Indices


def label_order(labels: Floats) -> Floats:
    """The classes in order of first appearance, except that +1 comes before -1 if there are no others."""
    classes, first = np.unique(labels, return_index=True)
    return classes[::-1] if classes.tolist() == [-1, 1] else classes[np.argsort(first)]


def deal(labels: Floats, folds: int, stratified: bool, random: Iterator[int]) -> list[Indices]:
    """Each fold's rows, which may be none. Every class, or else the whole file, is shuffled and cut into equal runs."""
    n = len(labels)
    groups = [np.flatnonzero(labels == label) for label in label_order(labels)] if stratified and folds < n else None
    runs: list[list[int]] = [[] for _ in range(folds)]
    for group in groups or [np.arange(n)]:
        rows = group.tolist()
        for i in range(len(rows)):
            j = i + next(random) % (len(rows) - i)
            rows[i], rows[j] = rows[j], rows[i]
        for fold, run in enumerate(runs):
            run += rows[fold * len(rows) // folds : (fold + 1) * len(rows) // folds]
    return [np.array(run, np.intp) for run in runs]


def c_random() -> Iterator[int]:
    """The GNU C library's `rand`, never seeded: r[i] = r[i - 31] + r[i - 3] mod 2³², without its lowest bit."""
    seeds = [pow(16807, i, 2**31 - 1) for i in range(31)]
    recent = deque(seeds + seeds[:3], maxlen=31)

    def terms() -> Iterator[int]:
        while True:
            recent.append((recent[0] + recent[-3]) % 2**32)
            yield recent[-1] >> 1

    return islice(terms(), 310, None)
