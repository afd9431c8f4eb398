"""Rows that have any number of labels: a file's sets of labels as a matrix and back, and the measures of a model."""

from collections.abc import Sequence
from itertools import chain, compress
from typing import Any

import numpy as np
from sklearn.preprocessing import MultiLabelBinarizer

from mercer.compute.arrays import Array, Floats
from mercer.validation.intervals import Metric

LABEL_METRICS = dict.fromkeys(["micro_f1", "macro_f1", "exact_match", "hamming_loss"], Metric(0, 1))


def labels_in(sets: Array) -> list[int]:
    """The labels that any of the rows has, in order."""
    return sorted(set(chain.from_iterable(sets)))


def as_indicators(sets: Array, labels: Sequence[Any]) -> Array:
    """A column of 0 and 1 for each of these labels. Any others are left out."""
    known = set(labels)
    binarizer = MultiLabelBinarizer(classes=labels, sparse_output=True)
    return np.asarray(binarizer.fit_transform(map(known.intersection, sets)).astype(np.int8).toarray())


def as_sets(indicators: Array, labels: Sequence[Any]) -> Array:
    """Each row's labels, as a tuple."""
    return np.fromiter((tuple(compress(labels, row)) for row in indicators.tolist()), object, len(indicators))


def as_text(sets: Array) -> Array:
    """Each row's labels as LIBSVM's text has them, such as `1,3`."""
    return np.array([",".join(map(str, labels)) for labels in sets], object)


def label_measure(truth: Array, predicted: Array, metric: str, sample_weight: Floats | None = None) -> float:
    """One of `LABEL_METRICS`. An interval needs dozens, on which scikit-learn's checks of y would take seconds."""
    if metric == "exact_match":
        return float(np.average((truth == predicted).all(axis=1), weights=sample_weight))
    if metric == "hamming_loss":
        return float(np.average((truth != predicted).mean(axis=1), weights=sample_weight))
    totals = label_totals(truth, predicted, sample_weight)
    return float(precision_recall_f1(*(totals if metric == "macro_f1" else totals.sum(axis=1)[:, None]))["f1"].mean())


def label_totals(truth: Array, predicted: Array, weights: Floats | None) -> Floats:
    """For each label, the weights of the rows that rightly get it, of those that get it, and of those that have it."""
    weights = np.ones(len(truth)) if weights is None else weights
    return np.array([np.einsum("i,ij->j", weights, rows) for rows in (truth & predicted, predicted, truth)])


def precision_recall_f1(hits: Array, flagged: Array, actual: Array) -> dict[str, Floats]:
    """Those of each class or label, from its totals. One that is undefined is 0."""
    wholes = {"precision": flagged, "recall": actual, "f1": (flagged + actual) / 2}
    return {name: np.divide(hits, whole, out=np.zeros(len(hits)), where=whole > 0) for name, whole in wholes.items()}
