"""The features that the automatic models make of a table or a matrix.

The first ones are *near* features, which distances compare: numbers, the parts of dates, marks of missing cells, and
the commonest levels of each category. Then come the *far* ones, which are too many for that and enter a linear term:
the terms of text, all the levels of a category that has many, and the values of whole numbers that may be codes.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mercer.compute.arrays import Array, Floats, Indices, Matrix
from mercer.errors import DataError
from mercer.tables.dates import DATE_KINDS
from mercer.tables.encoder import TableEncoder
from mercer.tables.kinds import is_named_as_id, refuse_overflow

MOST_COLUMNS = 2000  # the importances take time as their square

_NEAR_LEVELS = 16  # of one category
_REPEATS = 3  # rows for each value, on average, from which a column that is named as an ID is a category
_FEWEST_CODES = 40  # distinct values; a warp can tell fewer apart
_DISTINCT_CODES = 0.7  # of the rows, at most
_MOST_CODED = 20  # columns; more such are pixels or counts
_CYCLES = 2  # a part of a date is used if the dates span so many of its cycles
_PERIODS = (1.0, 7.0, 30.4, 365.25)  # in days: those of the hour, the weekday, the day of the month and of the year
DATE_PARTS = len(_PERIODS)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each feature comes from.

    Attributes
    ----------
    encoder : None for a matrix, whose columns are all numbers.
    sources : the input column of each number, and then of each of the encoder's other features.
    fill : what stands in for each missing number.
    calendar : a row for each part of a date: its number's position, and its place in `_PERIODS`.
    blanks : the numbers that get a mark of being missing.
    near, far : positions among the encoder's other features.
    coded, codes : the numbers whose values have a far feature each, and those values, in order.
    """

    encoder: TableEncoder | None
    sources: Indices
    fill: Floats
    calendar: Indices
    blanks: Indices
    near: Indices
    far: Indices
    coded: Indices
    codes: list[Floats]

    @classmethod
    def learned(cls, X: Any, encoder: TableEncoder) -> tuple[Self, Matrix]:
        """The layout of a frame or a matrix, and its features. The encoder is for a frame, and is not yet fitted."""
        if not isinstance(X, pd.DataFrame):
            refuse_overflow(X, "X")
            return cls._of(None, np.arange(X.shape[1]), X, sparse.csr_array((len(X), 0)))
        encoder.kinds = _kinds(X, encoder) if encoder.kinds is None else encoder.kinds
        if strings := encoder.fit(X).columns_of("string"):
            raise DataError(f"The kind of {strings[0]!r} is 'string', which is for string kernels. Make it 'text'.")
        places = dict(zip(encoder.kinds_, encoder.positions(X), strict=True))
        return cls._of(encoder, np.array([places[name] for name in encoder.feature_columns()]), *encoder.parts(X))

    @classmethod
    def _of(
        cls, encoder: TableEncoder | None, sources: Indices, numbers: Floats, others: Matrix
    ) -> tuple[Self, Matrix]:
        is_blank = np.isnan(numbers)
        fill = np.nanmedian(np.where(is_blank.all(axis=0), 0.0, numbers), axis=0) if numbers.size else np.zeros(0)
        calendar, near, far, start = list[tuple[int, int]](), list[int](), list[int](), 0
        if encoder is not None:
            dates = [k for k, name in enumerate(encoder.numeric_columns_) if encoder.kinds_[name] in DATE_KINDS]
            calendar = [(k, part) for k in dates for part in _useful_parts(numbers[~is_blank[:, k], k])]
            counts = np.bincount(others.indices, minlength=others.shape[1])
            for levels in encoder.categories_.values():
                own, start = np.arange(start, start + len(levels)), start + len(levels)
                near += sorted(own[np.argsort(-counts[own], kind="stable")[:_NEAR_LEVELS]].tolist())
                if len(own) > _NEAR_LEVELS:
                    far += own.tolist()
            far += range(start, others.shape[1])
        blanks = np.flatnonzero(is_blank.any(axis=0) & ~is_blank.all(axis=0))
        parts = np.array(calendar, np.intp).reshape(-1, 2), blanks, np.array(near, np.intp), np.array(far, np.intp)
        layout = cls(encoder, sources, fill, *parts, *_codes(numbers))
        return layout, layout._joined(numbers, others)

    @property
    def owners(self) -> Indices:
        """The input column of each feature."""
        numbers, others = np.split(self.sources, [len(self.fill)])
        coded = np.repeat(numbers[self.coded], np.array(list(map(len, self.codes)), np.intp))
        return np.r_[
            numbers, numbers[self.calendar[:, 0]], numbers[self.blanks], others[self.near], others[self.far], coded
        ]

    @property
    def n_single(self) -> int:
        """The number of the first features, which each have a weight of their own. The others share their column's."""
        return len(self.fill) + len(self.calendar) + len(self.blanks)

    @property
    def n_near(self) -> int:
        return self.n_single + len(self.near)

    def features(self, X: Any) -> Matrix:
        """Those of a frame or a matrix. They are sparse if any are far."""
        return self._joined(*((X, None) if self.encoder is None else self.encoder.parts(X)))

    def near_features(self, features: Matrix) -> Floats:
        return np.asarray(features[:, : self.n_near].toarray() if sparse.issparse(features) else features)

    def _joined(self, numbers: Floats, others: Matrix) -> Matrix:
        far = [others[:, self.far]] if len(self.far) else []
        far += [_matches(numbers[:, k], values) for k, values in zip(self.coded, self.codes, strict=True)]
        is_blank = np.isnan(numbers)
        numbers = np.where(is_blank, self.fill, numbers)
        parts = [_part(numbers[:, k], part) for k, part in self.calendar]
        levels = [others[:, self.near].toarray()] if len(self.near) else []
        near = np.column_stack([numbers, *parts, is_blank[:, self.blanks], *levels])
        return sparse.hstack([sparse.csr_array(near), *far], format="csr") if far else near


def _kinds(X: pd.DataFrame, encoder: TableEncoder) -> dict[str, str]:
    """An ID whose values recur, as a shop's does, says something of a new row, and so is a category."""
    recurring = [name for name in X if is_named_as_id(name) and 1 < X[name].nunique() <= len(X) / _REPEATS]
    kinds = encoder.inferred_kinds(X, [name for name in X if name not in recurring])
    return {name: kinds.get(name, "category") for name in X if name in kinds or name in recurring}


def _codes(numbers: Floats) -> tuple[Indices, list[Floats]]:
    """Whole numbers with many values that recur may be postcodes or their like, whose order says little."""
    found = {}
    for k in np.flatnonzero(~np.nan_to_num(numbers % 1).any(axis=0)):
        values = np.unique(numbers[~np.isnan(numbers[:, k]), k])
        if _FEWEST_CODES <= len(values) <= _DISTINCT_CODES * len(numbers):
            found[k] = values
        if len(found) > _MOST_CODED:
            return np.zeros(0, np.intp), []
    return np.array(list(found), np.intp), list(found.values())


def _matches(column: Floats, values: Floats) -> Matrix:
    """A feature for each value, which is 1 in the rows that have it."""
    places = np.searchsorted(values, column).clip(max=len(values) - 1)
    rows = np.flatnonzero(values[places] == column)
    return sparse.csr_array((np.ones(len(rows)), (rows, places[rows])), shape=(len(column), len(values)))


def _useful_parts(days: Floats) -> list[int]:
    span = np.ptp(days) if len(days) else 0.0
    return [part for part, period in enumerate(_PERIODS) if span >= _CYCLES * period and np.ptp(_part(days, part))]


def _part(days: Floats, part: int) -> Array:
    """The days since the start of the day, the week, the month or the year."""
    whole = np.floor(days)
    if part < 2:
        return np.asarray((whole + 3) % 7 if part else np.round(days - whole, 6))  # day 0 was a Thursday
    dates = whole.astype(np.int64).astype("datetime64[D]")
    return np.asarray((dates - dates.astype("datetime64[M]" if part == 2 else "datetime64[Y]")).astype(np.float64))
