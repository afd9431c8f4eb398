"""The one source of folds: for reported scores, searches, thresholds and calibration."""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import type_of_target

from mercer.compute.arrays import Array, Collection, Indices
from mercer.data.collections import projections

FOLDS = 5

Split = tuple[Indices, Indices]  # the rows to fit, and the rows to test

_DEALT_ONE_BY_ONE = 1000  # of the largest groups; the others are small enough to be dealt in turn


@dataclass(frozen=True, eq=False)
class FoldPlan:
    """What folds must respect. They are shuffled and stratified, keep each group whole, and never train on the future.

    Attributes
    ----------
    size : the number of rows.
    labels : each row's position in `classes`, for a classifier.
    groups : each row's group, numbered from 0.
    time : each row's place among the distinct dates.
    """

    size: int
    labels: Indices | None = None
    classes: Array | None = None
    groups: Indices | None = None
    time: Indices | None = None
    seed: int = 0

    @classmethod
    def of(cls, size: int, labels: Any = None, groups: Any = None, time: Any = None, random_state: Any = 0) -> Self:
        """Check what a user has passed. `labels` is a classifier's y, and is ignored unless it is one class a row."""
        seed = int(
            random_state if isinstance(random_state, Integral) else check_random_state(random_state).randint(2**31)
        )
        classes, codes = None, None
        if labels is not None and type_of_target(labels, input_name="y") in ("binary", "multiclass"):
            classes, codes = np.unique(np.asarray(labels).ravel(), return_inverse=True)
        return cls(size, codes, classes, _ranks(groups, size, "groups"), _ranks(time, size, "time"), seed)

    @property
    def params(self) -> dict[str, Indices]:
        """The groups and the dates, as far as there are any, as keywords of `fit`."""
        return {name: values for name, values in (("groups", self.groups), ("time", self.time)) if values is not None}

    @property
    def units(self) -> Indices:
        """A number for each row, which rows share only if they depend on each other."""
        return np.arange(self.size) if self.groups is None else self.groups

    def take(self, rows: Indices) -> Self:
        """The plan of some of the rows."""
        parts: dict[str, Any] = {name: _ranks(values[rows], len(rows), name) for name, values in self.params.items()}
        return replace(self, size=len(rows), labels=None if self.labels is None else self.labels[rows], **parts)

    def resolve(self, cv: Any, X: Any, y: Any, **params: Any) -> list[Split]:
        """The splits that a user's `cv` stands for. `params` go to a splitter.

        A splitter, a list of splits, and a number without groups or dates mean what they do in scikit-learn.
        """
        if cv is None or (isinstance(cv, Integral) and self.params):
            count = FOLDS if cv is None else check_cv(cv).n_splits
            if self.params:
                self.check(count)
            return self.splits(count)
        rows, splitter = np.arange(self.size), check_cv(cv, y, classifier=self.labels is not None)
        splits = [(rows[train], rows[test]) for train, test in splitter.split(X, y, **params)]
        if not splits:
            raise ValueError("No fits were performed: cv gave no splits. An iterator can be used only once.")
        if self.time is not None and any(self.time[train].max() > self.time[test].min() for train, test in splits):
            raise ValueError("cv trains on rows that are later than those it tests, against time. Leave cv unset.")
        return splits

    def check(self, count: int) -> None:
        """Refuse a number of folds that these rows cannot fill, and a class that no fold could learn."""
        unit = "row" if self.groups is None else "group"
        available, wanted = self.most_folds, f"{count} folds need as many {unit}s"
        if self.time is not None and (dates := self.time.max() + 1) <= count:
            raise ValueError(
                f"{count} folds in order of time need {count + 1} different dates, but there are only {dates}. "
                + ("Ask for fewer folds." if dates > 2 else "Give finer dates, or leave time out.")
            )
        if available < count:
            where = " in the largest class" if self.groups is None and self.labels is not None else ""
            cure = "Ask for fewer folds." if available > 1 else f"Cross-validation needs more {unit}s."
            raise ValueError(f"{wanted}{where}, but there are only {available}. {cure}")
        if self.classes is not None and len(lone := self.classes[self._lone_classes()]):
            raise ValueError(
                f"Cross-validation needs each class in two {unit}s or more, but {', '.join(map(repr, lone.tolist()))} "
                f"would be held out whole, as it lies in one {unit}. Remove or merge such classes."
            )

    def splits(self, count: int = FOLDS) -> list[Split]:
        """That many splits, or as many as the rows allow. A class that lies in one row or group is never held out."""
        splits = self.partition(count) if self.time is None else self._forward(self.time, count)
        if self.labels is not None:
            if self.time is None and len(lone := np.flatnonzero(np.isin(self.labels, self._lone_classes()))):
                kept = np.flatnonzero(np.isin(self.units, self.units[lone]))
                splits = [(np.union1d(train, kept), np.setdiff1d(test, kept)) for train, test in splits]
            splits = [(train, test) for train, test in splits if len(train) and np.ptp(self.labels[train])]
        if splits := [(train, test) for train, test in splits if len(train) and len(test)]:
            return splits
        if self.time is not None and self.labels is not None:
            raise ValueError("No fold in order of time has more than one class to train on. Check the dates.")
        units = "groups" if self.groups is not None else "rows" if self.time is None else "dates"
        scope = "" if self.labels is None else " in each of two classes"
        raise ValueError(f"Folds need two {units} or more{scope}, which these data lack (n_samples={self.size}).")

    @property
    def can_split(self) -> bool:
        """Whether the rows allow any split at all."""
        try:
            return bool(self.splits())
        except ValueError:
            return False

    def partition(self, count: int = FOLDS) -> list[Split]:
        """Splits that test each row once. With dates but no groups, each tests one period and trains on the others."""
        count = max(1, min(count, self.most_folds))
        if self.groups is not None:
            folds = self._deal_groups(count)[self.groups]
        elif self.time is not None:
            folds = _periods(self.time, count)
        elif count == 1:
            folds = np.zeros(self.size, np.intp)
        else:
            splitter = (KFold if self.labels is None else StratifiedKFold)(count, shuffle=True, random_state=self.seed)
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # a rare class need not be in each
                return list(splitter.split(np.empty(self.size), self.labels))
        return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]

    def _forward(self, time: Indices, count: int) -> list[Split]:
        """Each period but the first is tested, by a fit to those before it.

        With groups, a period tests only those that are new in it and a share of the others, whose past is left out.
        """
        periods, units, splits = _periods(time, count + 1), self.units, []
        first = np.full(units.max() + 1, count)
        np.minimum.at(first, units, periods)
        dealt = first if self.groups is None else self._deal_groups(count) + 1
        for period in range(1, periods.max() + 1):
            is_held = ((first == period) | (dealt == period))[units]
            splits.append(
                (np.flatnonzero((periods < period) & ~is_held), np.flatnonzero((periods == period) & is_held))
            )
        return splits

    def _deal_groups(self, count: int) -> Indices:
        """A fold for each group. From the largest down, each goes where its classes have the least share so far."""
        units, random = self.units, np.random.default_rng(self.seed)
        labels = np.zeros(self.size, np.intp) if self.labels is None else self.labels
        sizes, totals, by_group = np.bincount(units), np.bincount(labels), np.argsort(units, kind="stable")
        order, starts = np.lexsort((random.permutation(len(sizes)), -sizes)), np.cumsum(sizes) - sizes
        folds, shares = np.empty(len(sizes), np.intp), np.zeros((count, len(totals)))
        for group in order[:_DEALT_ONE_BY_ONE]:
            members = by_group[starts[group] : starts[group] + sizes[group]]
            own = np.bincount(labels[members], minlength=len(totals)) / np.maximum(totals, 1)
            folds[group] = np.lexsort((shares.sum(axis=1), shares @ own, shares.any(axis=1)))[0]
            shares[folds[group]] += own
        rest = order[_DEALT_ONE_BY_ONE:]
        folds[rest[np.argsort(labels[by_group[starts[rest]]], kind="stable")]] = np.arange(len(rest)) % count
        return folds

    @property
    def most_folds(self) -> int:
        """The most that these rows can fill."""
        if self.groups is None and self.time is None and self.labels is not None:
            return int(np.bincount(self.labels).max())
        return int(self.units.max(initial=-1)) + 1

    def _lone_classes(self) -> Indices:
        """The classes that lie in one row, or in one group."""
        assert self.labels is not None
        return np.flatnonzero(np.bincount(np.unique(self.labels * self.size + self.units) // self.size) == 1)


def _ranks(values: Any, size: int, name: str) -> Indices | None:
    """Each value's place among the distinct ones. Dates are sorted, so they cannot be text."""
    if values is None:
        return None
    values = np.asarray(values)
    if values.shape not in ((size,), (size, 1)):
        raise ValueError(f"{name} has shape {values.shape}, but X has {size} rows. Give one value for each.")
    if values.dtype.kind in "iu":
        return np.unique(values.ravel(), return_inverse=True)[1]
    import pandas as pd

    values = values.ravel()
    if pd.isna(values).any():
        raise ValueError(f"{name} is missing in row {pd.isna(values).argmax()}. Fill it in, or remove such rows.")
    if name == "time" and pd.api.types.infer_dtype(values) in ("string", "mixed", "mixed-integer"):
        try:
            values = pd.to_datetime(values, format="ISO8601", utc=True)
        except ValueError:
            raise ValueError(
                "time must hold numbers, dates, or text like 2024-01-31. Convert it with pandas.to_datetime."
            ) from None
    return np.asarray(pd.factorize(values, sort=True)[0])


def _periods(time: Indices, count: int) -> Indices:
    """Each row's period, of so many that have about as many rows each and split no date."""
    ends = np.cumsum(np.bincount(time))
    count = min(count, len(ends))
    steps = np.arange(count - 1)
    lasts = np.searchsorted(ends, len(time) - (count - 1 - steps) * (len(time) // count))
    lasts = np.minimum(np.maximum.accumulate(lasts - steps), len(ends) - count) + steps  # each period gets a date
    return np.searchsorted(lasts, time)


def deal_points(X: Collection, labels: Indices, used: Indices) -> Indices:
    """A fold for each of the rows in use, for a fit's own calibration, whose result must not depend on their order.

    Each class is shuffled by its projections on a fixed direction, and dealt in turn. Copies of a point stay together,
    like one weighted row, unless there are enough for every fold: a point seen that often will be seen again.
    """
    folds, own = np.zeros(len(labels), np.intp), labels[used]
    for rows in np.split(used[np.argsort(own, kind="stable")], np.cumsum(np.bincount(own))[:-1]):
        keys = projections(X, rows)
        order = np.argsort(keys, kind="stable")
        _, points, copies = np.unique(keys[order], return_inverse=True, return_counts=True)
        folds[rows[order]] = np.where(copies[points] < FOLDS, points, np.arange(len(rows))) % FOLDS
    return folds
