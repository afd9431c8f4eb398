"""Measures by class and by cut-off, as tables of text for a terminal or a page."""

from typing import Any, NamedTuple

import numpy as np

from mercer.cli.measures import figure

CONFUSION_MATRIX = "Confusion matrix"

_WIDEST_MATRIX = 30  # classes; with more, the matrix is unreadable and only its largest entries are shown
_CONFUSIONS_SHOWN = 10


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the first is the header


def class_table(title: str, entries: list[dict[str, Any]]) -> Table:
    names = ("precision", "recall", "f1")
    rows = [[str(c["label"]), f"{c['rows']:,}", *(figure(name, c[name]) for name in names)] for c in entries]
    return Table(title, [["", "rows", "precision", "recall", "F1"], *rows])


def cutoff_table(cuts: list[dict[str, Any]], are_probabilities: bool) -> Table:
    """Each cut-off is shown as it would be typed."""
    rows = [
        [
            f"{'' if are_probabilities else 'score='}{cut['threshold']:.12g}",
            f"{cut['flagged']:,}",
            *(figure(name, cut[name]) for name in ("precision", "recall")),
        ]
        for cut in cuts
    ]
    return Table("Cut-offs", [["--threshold", "rows flagged", "precision", "recall"], *rows])


def confusion_table(measures: dict[str, Any]) -> Table:
    labels, confusion = [str(entry["label"]) for entry in measures["classes"]], measures["confusion_matrix"]
    if len(labels) <= _WIDEST_MATRIX:
        rows = [[label, *(f"{count:,}" for count in row)] for label, row in zip(labels, confusion, strict=True)]
        return Table(CONFUSION_MATRIX, [["true \\ predicted", *labels], *rows])
    errors = confusion - np.diag(confusion.diagonal())
    worst = np.column_stack(np.unravel_index(np.argsort(-errors, axis=None)[:_CONFUSIONS_SHOWN], errors.shape))
    rows = [[labels[i], labels[j], f"{errors[i, j]:,}"] for i, j in worst if errors[i, j]]
    return Table("Most confused", [["true", "predicted", "rows"], *rows])
