"""A small copy of a study, on which a search with no grid tries its coarse grid before it turns to all the rows.

A fit costs about the square of its rows, and the corners of a coarse grid cost most. Yet a sample is enough to show
which part of the grid is worth a closer look.
"""

from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Indices
from mercer.selection.study import Study

_LEAST_ROWS, _LEAST_SHARE = 2000, 1 / 6  # that a sample trains on; from fewer, the best setting would be far off
_MOST_SHARE = 0.4  # past which a sample saves too little
_LEAST_OF_CLASS = 60  # rows of the rarest class
_SPLITS, _TEST_ROWS = 2, 5000  # many test rows cost less than many folds, and tell settings apart as well


def screening_study(study: Study) -> tuple[Study, float] | None:
    """The study on some of the training rows of its last few splits, and their share; None if that would not pay."""
    splits, labels = study.splits[-_SPLITS:], study.plan.labels
    labels = np.zeros(study.plan.size, np.intp) if labels is None else labels
    counts = np.bincount(labels[splits[0][0]])
    share = max(
        _LEAST_ROWS / max(1, counts.sum()), _LEAST_SHARE, _LEAST_OF_CLASS / counts[counts > 0].min(initial=2**62)
    )
    if study.criterion != "cv" or share > _MOST_SHARE:
        return None
    random = np.random.default_rng(study.seed)

    def sampled(rows: Indices, share: float) -> Indices:
        """That share of each class's rows."""
        rows = random.permutation(rows)
        rows = rows[np.argsort(labels[rows], kind="stable")]
        return np.sort(rows[np.diff(np.ceil(np.arange(len(rows) + 1) * min(share, 1.0))) > 0])

    splits = [(sampled(train, share), sampled(test, _TEST_ROWS / max(1, len(test)))) for train, test in splits]
    return replace(study, splits=splits, train_scores=False), float(share)
