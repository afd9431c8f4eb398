"""Rows that stay in their blocks, of which a fit holds only a summary and a sample.

The sample is weighted so that each class has its true total. It always has a row of each class and, on request, the
rows that hold each column's extremes. So classes, n, λ and the ranges of splines come out as on all the rows.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Array, Floats, Indices, Mask, is_mapped
from mercer.data.blocks import Blocks, lottery
from mercer.data.collections import as_matrix, join_all, variance
from mercer.data.rows import Data, Schema, check_class_count, read_points, read_targets, require_labels
from mercer.data.sources import Part, in_blocks

_NO_ROW = np.iinfo(np.intp).max


@dataclass(frozen=True, eq=False, kw_only=True)
class SampledData(Data):
    """Data whose X, targets and weights are those of a sample, which stands for all the rows.

    Attributes
    ----------
    blocks : all the rows, as blocks of `Part`.
    rows : the number of each row of the sample among them.
    drawn : whether it is there by chance. The draw does not depend on how the rows are split up.
    summary : the totals over all the rows.
    is_mapped : whether the rows are in a file, presumably because memory is short.
    """

    blocks: Blocks
    rows: Indices
    drawn: Mask
    summary: "DataSummary"
    is_mapped: bool
    seed: int

    @property
    def variance(self) -> float:
        return self.summary.variance or 0.0

    @classmethod
    def sampling(
        cls, X: Any, y: Any, weights: Any, schema: Schema, size: int, seed: int, extremes: bool, n_jobs: int | None
    ) -> "SampledData":
        """Check what a user has passed to `fit`, and draw about `size` rows, or all if they are no more."""
        blocks, by_class = in_blocks(X, y, weights, schema, n_jobs), schema.task == "classification"
        summary: DataSummary = blocks.sum(DataSummary.of, by_class, extremes)
        if not summary.rows:
            raise ValueError("Invalid input - all samples have zero or negative weights. Give weight to at least one.")
        wanted = summary.firsts if summary.extremes is None else np.union1d(summary.firsts, summary.extremes.rows)
        pieces = sorted(blocks.sum(_draw, size / summary.rows, seed, wanted), key=lambda piece: piece[1][0])
        points = join_all([piece[0] for piece in pieces])
        rows, drawn, y, weights = (np.concatenate(parts) for parts in list(zip(*pieces, strict=True))[1:])
        if hasattr(X, "columns") and isinstance(points, np.ndarray):
            import pandas as pd

            points = pd.DataFrame(points, columns=X.columns)
        points, features = read_points(points, schema)
        targets = read_targets(y, len(rows), schema)
        groups = np.searchsorted(summary.labels, targets) if by_class else np.zeros(len(rows), np.intp)
        weights = (
            weights * (summary.totals / np.maximum(np.bincount(groups, weights, len(summary.totals)), 1e-300))[groups]
        )
        if by_class:
            check_class_count(len(summary.labels), max(summary.rows, weights.sum()), y.dtype.kind not in "biu")
        sample = points, groups if by_class else targets, weights, summary.labels if by_class else None, features
        whole = {"blocks": blocks, "summary": summary, "is_mapped": is_mapped(X)}
        return cls(schema, *sample, rows=rows, drawn=drawn, seed=seed, **whole)  # type: ignore[arg-type]


class _Extremes(NamedTuple):
    """Each column's least value and then its greatest, negated, with the first rows that have them."""

    values: Floats
    rows: Indices

    def merged(self, other: "_Extremes") -> "_Extremes":
        is_ours = (self.values < other.values) | ((self.values == other.values) & (self.rows < other.rows))
        return _Extremes(np.where(is_ours, self.values, other.values), np.where(is_ours, self.rows, other.rows))


@dataclass(frozen=True, eq=False)
class DataSummary:
    """Totals over some rows, which add. All but the labels leave out rows of no weight.

    Attributes
    ----------
    labels, totals, firsts : the classes, each one's weight, and its first row. A regression has one class.
    """

    rows: int
    labels: Array
    totals: Floats
    firsts: Indices
    extremes: _Extremes | None = None
    mean: float = 0.0
    variance: float | None = None

    @classmethod
    def of(cls, part: Part, by_class: bool, with_extremes: bool) -> "DataSummary":
        used, y = part.weights.nonzero()[0], np.zeros(len(part.y))
        if by_class:
            require_labels(part.y)
            y = part.y.reshape(len(y), -1).squeeze(axis=1)
        classes = _by_label(y, part.weights, np.where(part.weights > 0, part.first + np.arange(len(y)), _NO_ROW))
        X = part.read(slice(None))
        X = as_matrix(X) if part.read.numeric else X
        if not part.read.numeric or not len(used):
            return cls(len(used), *classes)
        extremes = None
        if with_extremes and not sparse.issparse(X):
            values = np.hstack([X[used], -X[used]])
            extremes = _Extremes(values.min(axis=0), part.first + used[values.argmin(axis=0)])
        mean = (np.ravel(X.sum(axis=1)) * part.weights).sum() / (part.weights.sum() * X.shape[1])
        return cls(len(used), *classes, extremes, mean, variance(X, part.weights))

    def __add__(self, other: "DataSummary") -> "DataSummary":
        both = self, other
        classes = _by_label(
            *(np.concatenate([getattr(each, name) for each in both]) for name in ("labels", "totals", "firsts"))
        )
        known = [each for each in both if each.variance is not None]
        if not known:
            return DataSummary(self.rows + other.rows, *classes)
        shares = [(each, each.totals.sum() / classes[1].sum()) for each in known]
        mean = known[0].mean + sum(share * (each.mean - known[0].mean) for each, share in shares)
        spread = sum(share * ((each.variance or 0.0) + (each.mean - mean) ** 2) for each, share in shares)
        extremes = self.extremes.merged(other.extremes) if self.extremes and other.extremes else known[0].extremes
        return DataSummary(self.rows + other.rows, *classes, extremes, mean, spread)


def _by_label(labels: Array, weights: Floats, rows: Indices) -> tuple[Array, Floats, Indices]:
    """The distinct labels, with the sum of each one's weights and the least of its rows."""
    distinct, inverse = np.unique(labels, return_inverse=True)
    firsts = np.full(len(distinct), _NO_ROW)
    np.minimum.at(firsts, inverse, rows)
    return distinct, np.asarray(np.bincount(inverse, weights), np.float64), firsts


def _draw(part: Part, chance: float, seed: int, wanted: Indices) -> list[tuple[Any, ...]]:
    """A block's share of the sample. A drawn row stands for 1/chance rows, and a wanted one only for itself."""
    numbers = part.first + np.arange(len(part.y))
    drawn = (lottery(numbers, seed) < chance) & (part.weights > 0)
    rows = np.flatnonzero(drawn | np.isin(numbers, wanted))
    weights = part.weights[rows] * np.where(drawn[rows], 1.0, min(1.0, chance))
    return [(part.read(rows), numbers[rows], drawn[rows], part.y[rows], weights)] if len(rows) else []
