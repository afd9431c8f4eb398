"""A line or a plane through the space of rows: one or two features vary, and the others are held still."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import sparse
from sklearn.metrics import mutual_info_score

from mercer.compute.arrays import Array, Collection, Floats
from mercer.compute.points import median_row
from mercer.data.collections import as_pandas
from mercer.plot import style

Feature = int | str

_LINE_STEPS = 600
_PLANE_STEPS = 200  # each way; contours are interpolated, so more would not show
_BINS = 6  # for judging a feature: few enough to be filled by a hundred rows
_MOST_CANDIDATES = 1000  # features judged, at a few milliseconds each
_BATCH_VALUES = 1 << 22  # cells in one batch of made-up rows: 32 MB


class Slice:
    """The rows of X as points on one or two axes, and a grid of made-up rows that covers them.

    If no features are named, any `targets` choose them.

    Attributes
    ----------
    X : the rows, as an array, a CSR matrix or a data frame.
    points : each row's place, with a column for each axis. It is NaN where a value is missing.
    ticks : the grid's values along each axis.
    """

    def __init__(
        self, X: Collection, features: Sequence[Feature] | Feature | None, at: Any, targets: Array | None = None
    ) -> None:
        self.X = X = as_table(X)
        if features is None:
            self._columns = list(islice(self._varying(), 2)) if targets is None else self._most_telling(targets)
        else:
            self._columns = [self._position(feature) for feature in np.atleast_1d(np.array(features, object))]
        if not 1 <= len(set(self._columns)) == len(self._columns) <= 2:
            raise ValueError("A picture needs one or two different features that are numbers and are not constant.")
        self.points = self.places(X)
        for column, values in zip(self._columns, self.points.T, strict=True):
            if not np.isfinite(values).any():
                raise ValueError(f"The feature {self._name(column)} holds no numbers, so it cannot be an axis.")
        self.pad()
        self._held = "typical" if at is None else "given"
        self._base = _typical_row(X) if at is None else _one_row(at, X)

    def places(self, X: Collection) -> Floats:
        """The places of any rows with the same columns."""
        X = as_table(X)
        return np.column_stack([_numbers(X, column) for column in self._columns])

    def pad(self, share: float = style.ROOM) -> None:
        """Spread the grid over the points, with this share of their range to spare at each end."""
        steps = _LINE_STEPS if len(self._columns) == 1 else _PLANE_STEPS
        self.ticks = [np.linspace(*style.padded(values[np.isfinite(values)], share), steps) for values in self.points.T]

    def cover(self, ax: Axes) -> None:
        """Stretch the grid over any limits that the user has set on these axes, if they are empty."""
        if ax.has_data():
            return
        limits = (ax.get_autoscalex_on(), ax.get_xlim()), (ax.get_autoscaley_on(), ax.get_ylim())
        self.ticks = [
            ticks if is_automatic else np.linspace(min(ends), max(ends), len(ticks))
            for ticks, (is_automatic, ends) in zip(self.ticks, limits, strict=False)
        ]

    @property
    def is_line(self) -> bool:
        return len(self.ticks) == 1

    @property
    def base_place(self) -> Floats:
        """The place of the row at which the other features are held."""
        return np.array(np.ravel(self._base)[self._columns], np.float64)

    def evaluate(self, function: Callable[[Collection], Array], outputs: tuple[int, ...] = ()) -> Array:
        """A function of rows over the grid: shape (steps,), or (steps, steps) with the second feature first.

        `outputs` is the shape of its value at one row, whose axes come last.
        """
        try:
            return self._evaluate(function, self.ticks, outputs)
        except ValueError:  # the room around the data may lie outside the domain, as negative counts do
            ranges = zip(np.nanmin(self.points, axis=0), np.nanmax(self.points, axis=0), strict=True)
            clipped = [ticks.clip(*ends) for ticks, ends in zip(self.ticks, ranges, strict=True)]
            return self._evaluate(function, clipped, outputs)

    def _evaluate(self, function: Callable[[Collection], Array], ticks: list[Any], outputs: tuple[int, ...]) -> Array:
        mesh = np.meshgrid(*ticks)
        places = np.column_stack([axis.ravel() for axis in mesh])
        cells = 2 + np.count_nonzero(self._base) if sparse.issparse(self.X) else self.X.shape[1]
        batches = np.array_split(places, min(len(places), 1 + len(places) * cells // _BATCH_VALUES))
        values = np.concatenate([function(self._rows(batch)) for batch in batches])
        if values.size != len(places) * math.prod(outputs):
            raise ValueError("This model has several outputs, and a picture shows one. Fit a model to one of them.")
        return values.reshape(*mesh[0].shape, *outputs)

    def finish(self, ax: Axes, legend: bool) -> None:
        """Name and bound the axes, say what the picture leaves out, and add any legend."""
        ax.set(xlabel=self._name(self._columns[0]), xlim=self.ticks[0][[0, -1]])
        if not self.is_line:
            ax.set(ylabel=self._name(self._columns[1]), ylim=self.ticks[1][[0, -1]])
        if others := self.X.shape[1] - len(self._columns):
            held = "the other feature at its" if others == 1 else f"the other {others:,} features at their"
            note = f"A slice, with {held} {self._held} value{'s' * (others > 1)}"
            ax.set_title(note, loc="right", fontsize=8, color=style.GREY)
        if legend:
            style.legend_below(ax, style.area_scale(len(self.points)) ** -0.5)

    def _rows(self, places: Floats) -> Collection:
        n = len(places)
        if isinstance(self.X, pd.DataFrame):
            rows = self._base.iloc[np.zeros(n, np.intp)].reset_index(drop=True)
            for column, values in zip(self._columns, places.T, strict=True):
                rows.isetitem(column, values)
            return rows
        used = np.union1d(np.flatnonzero(self._base), self._columns) if sparse.issparse(self.X) else None
        values = np.tile(self._base if used is None else self._base[used], (n, 1))
        values[:, self._columns if used is None else np.searchsorted(used, self._columns)] = places
        if used is None:
            return values
        parts = values.ravel(), np.tile(used, n), np.arange(n + 1) * len(used)
        return sparse.csr_array(parts, shape=(n, self.X.shape[1]))

    def _most_telling(self, targets: Array) -> list[int]:
        """The two features whose values say most about the targets, each by itself."""
        groups = _bins(targets) if targets.dtype.kind == "f" else targets
        columns = islice(self._varying(), _MOST_CANDIDATES)
        information = {column: mutual_info_score(groups, _bins(_numbers(self.X, column))) for column in columns}
        return sorted(sorted(information, key=lambda column: -information[column])[:2])

    def _varying(self) -> Iterator[int]:
        """The columns of numbers that vary: in order or, if X is sparse, the fullest first."""
        columns: Any = range(self.X.shape[1])
        if sparse.issparse(self.X):
            columns, counts = np.unique(self.X.indices, return_counts=True)
            columns = columns[np.argsort(-counts, kind="stable")]
        for column in columns:
            values = _numbers(self.X, column)
            if len(np.unique(values[np.isfinite(values)])) > 1:
                yield int(column)

    def _position(self, feature: Any) -> int:
        names, width = list(getattr(self.X, "columns", [])), self.X.shape[1]
        if isinstance(feature, Integral) and -width <= int(feature) < width:
            return int(feature) % width
        if isinstance(feature, str) and feature in names:
            return names.index(feature)
        known = f"names such as {', '.join(map(repr, names[:8]))}, or " if names else ""
        raise ValueError(f"X has no feature {feature!r}. Use {known}positions from 0 to {width - 1}.")

    def _name(self, column: int) -> str:
        if isinstance(self.X, pd.DataFrame):
            return style.text(self.X.columns[column], style.NAME_LINES)
        return "x" if self.X.shape[1] == 1 else f"feature {column}"


def as_table(X: Collection) -> Collection:
    X = as_pandas(X)
    if sparse.issparse(X):
        X = sparse.csr_array(X)
    elif not isinstance(X, pd.DataFrame):
        try:
            X = np.asarray(X, np.float64)
        except (TypeError, ValueError):
            raise ValueError("Only rows of numbers can be placed on axes. For other points use plot.margins.") from None
    if X.ndim != 2 or not X.shape[0]:
        raise ValueError(f"X must be a table with at least one row, but has shape {X.shape}.")
    return X


def _numbers(X: Collection, column: int) -> Floats:
    if isinstance(X, pd.DataFrame):
        values = X.iloc[:, column]
        return values.to_numpy(np.float64, na_value=np.nan) if _is_number(values) else np.full(len(values), np.nan)
    return X[:, [column]].toarray()[:, 0] if sparse.issparse(X) else X[:, column]


def _bins(values: Floats) -> Array:
    """Each value's quantile bin. An edge has a bin to itself, so that a rare 1 among zeros is told apart."""
    edges = np.nanquantile(values, np.linspace(0, 1, _BINS + 1)[1:-1], method="lower")
    return np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")


def _is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _typical_row(X: Collection) -> Any:
    """The median of each column of numbers, and the commonest value of any other."""
    if not isinstance(X, pd.DataFrame):
        return median_row(X) if sparse.issparse(X) else np.nanmedian(X, axis=0)
    row = X.iloc[:1].copy()
    for position, (_, column) in enumerate(X.items()):
        if len(present := column.dropna()):
            # One of the column's own values, in case its numbers are codes.
            value = present.sort_values().iloc[[len(present) // 2]] if _is_number(column) else present.mode().iloc[:1]
            row.isetitem(position, value.array)
    return row


def _one_row(row: Any, X: Collection) -> Any:
    if isinstance(X, pd.DataFrame) and isinstance(row, pd.Series | pd.DataFrame):
        row = row[X.columns]
    values = np.ravel(row.toarray() if sparse.issparse(row) else np.array(row, object))
    if len(values) != X.shape[1]:
        raise ValueError(f"The point must have a value for each of X's {X.shape[1]} features, but has {len(values)}.")
    return pd.DataFrame([list(values)], columns=X.columns) if isinstance(X, pd.DataFrame) else values.astype(np.float64)
