"""The ranges by which svm-scale maps each feature, and the file that keeps them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Array, Floats
from mercer.io.data.errors import DataError, place
from mercer.io.data.libsvm import MAX_INDEX, LibsvmRows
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
    """The features that vary, with the least and greatest value of each; and the same for a scaled target."""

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
        varies, y_range = low < high, Interval(rows.labels.min(), rows.labels.max())
        return cls(limits, indices[varies], low[varies], high[varies], y_limits, y_range if y_limits else None)

    def __str__(self) -> str:
        lines = ["y", _pair(self.y_limits), _pair(self.y_range)] if self.y_limits and self.y_range else []
        lines += ["x", _pair(self.limits)]
        lines += [f"{i} {_pair(ends)}" for i, *ends in zip(self.indices, self.low, self.high, strict=True)]
        return "\n".join(lines) + "\n"


def _pair(ends: Interval | list[float]) -> str:
    return f"{ends[0]:.17g} {ends[1]:.17g}"


def read_ranges(path: str) -> Ranges:
    with open_source(path) as source:
        text = b"".join(block.content for block in text_lines(source)).decode()
    lines = [(number, line.split()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]

    def numbers(at: int, count: int, wanted: str) -> list[float]:
        if at >= len(lines):
            raise DataError(f"{path} is cut short: it ends before {wanted}. Save it again with -s.")
        try:
            values = [float(word) for word in lines[at][1]]
        except ValueError:
            values = []
        is_index = count == 2 or (values and values[0].is_integer() and 0 <= values[0] <= MAX_INDEX)
        if len(values) != count or not all(map(math.isfinite, values)) or not is_index or values[-2] > values[-1]:
            raise DataError(f"{place(path, lines[at][0])}: expected {wanted}, the lesser first.")
        return values

    y_limits = y_range = None
    if start := 3 * (bool(lines) and lines[0][1] == ["y"]):
        y_limits, y_range = (Interval(*numbers(at, 2, "two numbers for y")) for at in (1, 2))
    if len(lines) <= start or lines[start][1] != ["x"]:
        raise DataError(f"{path} is not a file of ranges: it lacks the line x. Make one with -s.")
    limits = Interval(*numbers(start + 1, 2, "the two limits"))
    table = np.reshape([numbers(at, 3, "an index and two ends") for at in range(start + 2, len(lines))], (-1, 3))
    if len(set(table[:, 0])) < len(table):
        raise DataError(f"{path} gives two ranges for one index. Keep one.")
    indices, low, high = table[np.argsort(table[:, 0])].T
    return Ranges(limits, indices[low < high].astype(np.int32), low[low < high], high[low < high], y_limits, y_range)
