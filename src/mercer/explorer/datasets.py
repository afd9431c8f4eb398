"""A user's own rows, of which a scene shows two columns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.feature_selection import mutual_info_classif

from mercer.compute.arrays import Floats, Indices
from mercer.errors import counted, quoted
from mercer.explorer.scenes import Scene
from mercer.explorer.setting import MOST_CLASSES, PlaneSetting
from mercer.tables.kinds import refuse_overflow

SAMPLE = 1000  # rows; this leaves the user room to add points
LEAST_OF_CLASS = 50  # rows that a sample keeps of each class that has them

_BEST_COLUMNS = 10  # among which a pair is sought
_ALIKE = 0.99  # a correlation at which two columns draw little more than a line
_NEARLY_ALL = 0.9  # of an ID's values are different
_RESOLVED = 1e-12  # of a column's size; a smaller range leaves too few float64 values to draw
_ROOM = 1.1  # times the points' range


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows with classes.

    Attributes
    ----------
    names : those of the columns of numbers.
    column : a function from a column's number to its values, with NaN for a missing one.
    classes : the classes' names.
    y : each row's class, by its number.
    unlabelled : how many more rows the file has, which lack a class.
    asked : the two columns to show first, if the user named them.
    """

    title: str
    names: Sequence[str]
    column: Callable[[int], Floats]
    classes: Sequence[str]
    y: Indices
    unlabelled: int = 0
    asked: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if not 2 <= len(self.classes) <= MOST_CLASSES:
            raise ValueError(
                f"The explorer shows 2 to {MOST_CLASSES} classes, and {self.title} has {len(self.classes):,}. "
                "Keep the rows of a few, or use `mercer plot`."
            )
        if len(self.names) < 2:
            raise ValueError(
                f"The explorer needs two columns of numbers that vary, and {self.title} has {len(self.names)}."
            )
        for number, name in enumerate(self.names):
            refuse_overflow(self.column(number), f"The column {quoted(name)}")

    def scene(self, columns: tuple[int, int] | None = None) -> Scene:
        """Two columns, in their own units. Of too many rows it takes a sample."""
        columns = columns or self.asked or self._telling_pair()
        X = np.column_stack([self.column(number) for number in columns])
        complete = np.flatnonzero(np.isfinite(X).all(axis=1))
        kept = self._sample(complete)
        mean, spread = zip(*map(_moments, X[kept].T), strict=True)
        setting = PlaneSetting(
            points=list(zip(*X[kept].T.tolist(), self.y[kept].tolist(), strict=True)),
            gamma=0.5,
            window=_window(X[kept], np.array(spread)),
            classes=list(self.classes),
            axes=(self.names[columns[0]], self.names[columns[1]]),
            mean=mean,
            spread=spread,
        )
        shown, totals = (np.bincount(y, minlength=len(self.classes)).tolist() for y in (self.y[kept], self.y))
        counts = list(zip(shown, totals, strict=True))
        return Scene("data", self.title, self._note(complete, kept), setting, columns=columns, counts=counts)

    def _note(self, complete: Indices, kept: Indices) -> str:
        total = len(self.y) + self.unlabelled
        reasons = {
            "with no class": self.unlabelled,
            "with a missing cell in these columns": len(self.y) - len(complete),
            "not drawn in the sample": len(complete) - len(kept),
        }
        left_out = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        rows = f"{len(kept):,} of your {counted(total, 'row')}. Left out: {left_out}."
        sentences = [rows if left_out else f"All your {counted(total, 'row')}."]
        if len(kept) < len(complete):
            sentences.append(
                f"The sample keeps at least {LEAST_OF_CLASS} rows of each class, or all of a smaller one, so a rare "
                "class is commoner here than in your file."
            )
        sentences.append("The model sees only these two columns, standardised. Nothing here changes your file.")
        return " ".join(sentences)

    def _sample(self, rows: Indices) -> Indices:
        """Some of the rows: the first of each class in a random order, and then any that come next."""
        rows = rows[np.argsort(self._order[rows])]
        is_promised = np.zeros(len(rows), bool)
        for number in range(len(self.classes)):
            is_promised[np.flatnonzero(self.y[rows] == number)[:LEAST_OF_CLASS]] = True
        return np.sort(np.r_[rows[is_promised], rows[~is_promised]][:SAMPLE])

    @cached_property
    def _order(self) -> Indices:
        """One random order serves every pair of columns, so that they show the same rows where they can."""
        return np.random.default_rng(0).permutation(len(self.y))

    def _telling_pair(self) -> tuple[int, int]:
        """The two columns that each say most about the class, and that together spread over the plane."""
        rows = self._sample(np.arange(len(self.y)))
        worths = [self._worth(number, rows) for number in range(len(self.names))]
        best = sorted(range(len(worths)), key=worths.__getitem__, reverse=True)[:_BEST_COLUMNS]
        values = {number: self.column(number)[rows] for number in best}
        # Of two pairs, the one whose worse column is better comes first, so that an ID is a last resort.
        pairs = sorted(combinations(best, 2), key=lambda pair: best.index(pair[1]))
        pairs = [pair for pair in pairs if worths[pair[1]][0] == worths[best[1]][0]]
        pair = next((pair for pair in pairs if _is_spread(values[pair[0]], values[pair[1]])), pairs[0])
        return min(pair), max(pair)

    def _worth(self, number: int, rows: Indices) -> tuple[int, float]:
        """A column's rank, in which IDs come last and codes next to last; and what those rows of it say of y."""
        whole = self.column(number)
        rows = rows[np.isfinite(whole[rows])]
        values, y = whole[rows], self.y[rows]
        if _numbers_the_rows(whole[np.isfinite(whole)], is_first=number == 0):
            return 0, 0.0
        if len(np.unique(values)) <= len(self.classes) or len(np.unique(y)) == len(y):  # it may be the class, recoded
            return 1, 0.0
        information = mutual_info_classif(values[:, None], y, random_state=0)[0]
        return 2, float(information * np.isfinite(whole).mean())


def _numbers_the_rows(values: Floats, is_first: bool) -> bool:
    """Whether a column looks like an ID by its values alone. The reader leaves out only those that are named so."""
    if (values != values.round()).any() or len(np.unique(values)) <= _NEARLY_ALL * len(values):
        return False
    return is_first or bool(np.ptp(values) < len(values) or (np.diff(values) > 0).all())


def _is_spread(across: Floats, up: Floats) -> bool:
    """Whether two columns are present together, and not so alike that their points lie on a line."""
    correlation = pd.Series(across).corr(pd.Series(up), min_periods=3)
    return bool(abs(correlation) < _ALIKE)


def _moments(values: Floats) -> tuple[float, float]:
    """A column's mean and standard deviation, to the few digits that a script needs. A constant gets some spread."""
    if not values.any():
        return 0.0, 1.0
    size = abs(values).max()
    spread = size * (np.std(values / size) if np.ptp(values) > _RESOLVED * size else 1.0)  # squares might underflow
    return _rounded(values.mean(), spread), _rounded(spread, spread)


def _window(X: Floats, spread: Floats) -> tuple[float, float, float, float]:
    """The ends of a 4:3 window about the points, in which a standard deviation is as long on each axis."""
    low, high = (X.min(axis=0), X.max(axis=0)) if len(X) else np.zeros((2, 2))
    halves = np.array([2, 1.5]) * spread
    halves *= _ROOM * max(*((high - low) / 2 / halves), 0.5)
    left, bottom = map(_rounded, (low + high) / 2 - halves, spread)
    right, top = map(_rounded, (low + high) / 2 + halves, spread)
    return left, right, bottom, top


def _rounded(value: float, spread: float) -> float:
    """The value, to the place of the spread's fourth digit."""
    return round(float(value), 3 - math.floor(math.log10(spread)))
