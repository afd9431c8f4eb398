"""`mercer-svm-scale`: the ranges by which it maps each feature, the file that keeps them, and the scaled rows."""

import itertools
import math
import sys
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer.cli.console import UsageError
from mercer.cli.libsvm.tool import Flag, Tool
from mercer.cli.output import check_output
from mercer.compute.arrays import Array, Floats, Matrix
from mercer.errors import DataError, listed, place, warn
from mercer.io.data.libsvm import MAX_INDEX, LibsvmRows, filled_lines, read_libsvm
from mercer.io.data.source import open_source, text_lines
from mercer.io.libsvm_models.files import data_lines
from mercer.io.writing import whole_file

_USAGE = """\
Usage: mercer-svm-scale [options] data_file
Map each feature's range onto the same limits, and write the rows to standard output.

  -l lower       the lower limit (default -1); 0 keeps sparse data sparse
  -u upper       the upper limit (default 1)
  -y low high    scale the target too, to these limits
  -s range_file  save the ranges and limits
  -r range_file  use saved ranges and limits, as a test file must
"""

_FLAGS = {
    "-l": Flag("lower", "a number", math.isfinite),
    "-u": Flag("upper", "a number", math.isfinite),
    "-y": Flag("y_limits", "two numbers", math.isfinite, count=2),
    "-s": Flag("save", "a file's name"),
    "-r": Flag("restore", "a file's name"),
}
_BLOCK_ENTRIES = 1 << 18  # scaling may fill in every zero, so the output is made a block at a time


class Interval(NamedTuple):
    """The ends of an interval, or arrays of the ends of many."""

    low: Floats | float
    high: Floats | float


def _mapped(values: Floats, source: Interval, target: Interval) -> Floats:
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
        """These ranges, with one added for the index 0 that spans the given values."""
        low, high = np.r_[values.min(), self.low], np.r_[values.max(), self.high]
        return replace(self, indices=np.insert(self.indices, 0, 0), low=low, high=high)

    def __str__(self) -> str:
        lines = ["y", _pair(self.y_limits), _pair(self.y_range)] if self.y_limits and self.y_range else []
        lines += ["x", _pair(self.limits)]
        lines += [f"{i} {_pair(ends)}" for i, *ends in zip(self.indices, self.low, self.high, strict=True)]
        return "\n".join(lines) + "\n"


def _pair(ends: Interval | list[float]) -> str:
    return f"{ends[0]:.17g} {ends[1]:.17g}"


def _read_ranges(path: str) -> Ranges:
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


def scale(
    data_file: str,
    lower: float = -1.0,
    upper: float = 1.0,
    y_limits: tuple[float, float] | None = None,
    save: str | None = None,
    restore: str | None = None,
) -> None:
    if lower >= upper or (y_limits and y_limits[0] >= y_limits[1]):
        raise UsageError("each lower limit must be below its upper limit.")
    if save is not None and restore is not None:
        raise UsageError("give -s to save ranges or -r to use saved ones, and not both.")
    if save is not None:
        check_output(Path(save), data_file, kind="a file of ranges")
    saved = None if restore is None else _read_ranges(restore)
    rows = read_libsvm(data_file)
    ranges = Ranges.of(rows, Interval(lower, upper), Interval(*y_limits) if y_limits else None)
    least_filled = 0
    if saved is not None:
        # LIBSVM saves no range for the index 0. It scales the entries that a file gives by their own, and adds none.
        if rows.index_base == 0 and 0 not in saved.indices:
            warn(
                f"{restore} has no range for the index 0, so as in LIBSVM that feature takes its range in {rows.file}."
            )
            saved, least_filled = saved.with_index_0(rows.values[rows.indices == 0]), 1
        saved = saved.varying()
        if len(unseen := np.setdiff1d(ranges.indices, saved.indices)):
            warn(f"{restore} has no range for the features {listed(unseen.tolist())}, so they are left out.")
        ranges = saved if saved.y_limits else replace(saved, y_limits=ranges.y_limits, y_range=ranges.y_range)
    if save is not None:
        with whole_file(save) as stream:
            stream.write(str(ranges).encode())
    written = 0
    for y, X in _scaled_blocks(rows, ranges, least_filled):
        sys.stdout.writelines(data_lines((f"{label:.17g}" for label in y.tolist()), X, 0, "%g"))
        written += int(np.count_nonzero(X.data))
    if written > len(rows.values):
        warn(f"scaling turned {len(rows.values):,} entries into {written:,}. If none is negative, -l 0 adds none.")


def _scaled_blocks(rows: LibsvmRows, ranges: Ranges, least_filled: int) -> Iterator[tuple[Floats, Matrix]]:
    """Labels, and matrices whose columns are the indices as written. Absent entries count from `least_filled` up."""
    y = _mapped(rows.labels, ranges.y_range, ranges.y_limits) if ranges.y_range and ranges.y_limits else rows.labels
    kept = np.isin(rows.indices, ranges.indices)
    owners, indices = np.repeat(np.arange(len(rows)), rows.counts)[kept], rows.indices[kept]
    columns = np.searchsorted(ranges.indices, indices)
    values = _mapped(rows.values[kept], Interval(ranges.low[columns], ranges.high[columns]), ranges.limits)
    zeros = _mapped(np.zeros(len(ranges.indices)), Interval(ranges.low, ranges.high), ranges.limits)
    zeros[ranges.indices < least_filled] = 0.0
    if not all(np.isfinite(numbers).all() for numbers in (y, values, zeros)):
        raise DataError(f"{rows.file}: a scaled value is not finite, because a range is empty or too wide for float64.")
    filled = np.flatnonzero(zeros)
    step = 1 + _BLOCK_ENTRIES // (1 + len(filled))
    for start in range(0, len(rows), step):
        height, part = min(step, len(rows) - start), slice(*np.searchsorted(owners, [start, start + step]))
        # A key is a row and an index. Of two equal keys `unique` keeps the first, which is the given entry.
        absent = (np.arange(height, dtype=np.int64)[:, None] << 32) + ranges.indices[filled]
        keys, first = np.unique(
            np.r_[((owners[part] - start) << 32) + indices[part], absent.ravel()], return_index=True
        )
        data = np.r_[values[part], np.tile(zeros[filled], height)][first]
        starts = np.searchsorted(keys >> 32, np.arange(height + 1))
        yield y[start : start + step], sparse.csr_array((data, keys % 2**32, starts), shape=(height, 2**31))


main = Tool(_USAGE, _FLAGS, range(1, 2), scale)
