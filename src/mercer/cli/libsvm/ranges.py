"""The ranges by which svm-scale maps each feature, and the file that keeps them."""

import itertools
import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Array, Floats
from mercer.io.data.errors import DataError, place
from mercer.io.data.libsvm import MAX_INDEX, LibsvmRows, filled_lines
from mercer.io.data.source import open_source, text_lines


class Interval(NamedTuple):
    """Two numbers, or two arrays of them."""

    low: Floats | float
    high: Floats | float


def mapped(values: Floats, source: Interval, target: Interval) -> Floats:
    """The straight line through the intervals' ends, which it meets exactly. Nothing is clipped."""
    with np.errstate(all="ignore"):
        line = target.low + (target.high - target.low) * (values - source.low) / (source.high - source.low)
    return np.where(values == source.low, target.low, np.where(values == source.high, target.high, line))


@dataclass(frozen=True)
class Ranges:
    """Features, with the least and greatest value of each; and the same for a scaled target."""

    limits: Interval
    indices: Array
    low: Floats
    high: Floats
    y_limits: Interval | None = None
    y_range: Interval | None = None

    @classmethod
    def of(cls, rows: LibsvmRows, limits: Interval, y_limits: Interval | None) -> "Ranges":
        indices, columns, counts = np.unique(rows.indices, return_inverse=True, return_counts=True)
        low = np.where(counts < len(rows), 0.0, np.inf)  # an absent entry counts as 0
        high = 0.0 - low
        np.minimum.at(low, columns, rows.values)
        np.maximum.at(high, columns, rows.values)
        y_range = Interval(rows.labels.min(), rows.labels.max()) if y_limits else None
        return cls(limits, indices, low, high, y_limits, y_range).varying()

    def varying(self) -> "Ranges":
        """These ranges without the constant features, which are left out of the output."""
        varies = self.low < self.high
        return replace(self, indices=self.indices[varies], low=self.low[varies], high=self.high[varies])

    def with_index_0(self, values: Floats) -> "Ranges":
        """These ranges, which lack the index 0, with that of these values for it."""
        low, high = np.r_[values.min(), self.low], np.r_[values.max(), self.high]
        return replace(self, indices=np.insert(self.indices, 0, 0), low=low, high=high)

    def __str__(self) -> str:
        lines = ["y", _pair(self.y_limits), _pair(self.y_range)] if self.y_limits and self.y_range else []
        lines += ["x", _pair(self.limits)]
        lines += [f"{i} {_pair(ends)}" for i, *ends in zip(self.indices, self.low, self.high, strict=True)]
        return "\n".join(lines) + "\n"


def _pair(ends: Interval | list[float]) -> str:
    return f"{ends[0]:.17g} {ends[1]:.17g}"


def read_ranges(path: str) -> Ranges:
    """The ranges that a file lists, in the order of their indices."""
    with open_source(path) as source:
        lines = itertools.chain.from_iterable(map(filled_lines, text_lines(source)))

        def pair(wanted: str) -> Interval:
            if (line := next(lines, None)) is None:
                raise DataError(f"{path} is cut short: it ends before {wanted}. Save it again with -s.")
            return Interval(*_numbers(line, 2, wanted, path))

        y_limits = y_range = None
        if (section := _section(lines)) == b"y":
            y_limits, y_range, section = pair("two numbers for y"), pair("two numbers for y"), _section(lines)
        if section != b"x":
            raise DataError(f"{path} is not a file of ranges: it lacks the line x. Make one with -s.")
        limits = pair("the two limits")
        indices, low, high = _table(lines, path).T
    return Ranges(limits, indices.astype(np.int32), low, high, y_limits, y_range)


def _section(lines: Iterator[tuple[int, bytes]]) -> bytes:
    return next(lines, (0, b""))[1].strip()


def _table(lines: Iterator[tuple[int, bytes]], path: str) -> Floats:
    """A row for each feature. Repeats are looked for whenever the table doubles, so that they cannot fill memory."""
    table = np.zeros((0, 3))
    while True:
        more = array("d")
        for line in itertools.islice(lines, 1 + len(table)):
            more.extend(_numbers(line, 3, f"an index from 0 to {MAX_INDEX:,} and two ends", path))
        if not more:
            return table
        table = np.concatenate([table, np.reshape(more, (-1, 3))])
        table = table[np.argsort(table[:, 0], kind="stable")]
        if not np.diff(table[:, 0]).all():
            raise DataError(f"{path} gives two ranges for one index. Keep one.")


def _numbers(line: tuple[int, bytes], count: int, wanted: str, path: str) -> list[float]:
    words = line[1].decode().split(None, count)
    try:
        values = [float(word) for word in words] if len(words) == count else []
    except ValueError:
        values = []
    is_index = count == 2 or (values and values[0].is_integer() and 0 <= values[0] <= MAX_INDEX)
    if not values or not all(map(math.isfinite, values)) or not is_index or values[-2] > values[-1]:
        raise DataError(f"{place(path, line[0])}: expected {wanted}, the lesser first.")
    return values
