"""`mercer-svm-scale`."""

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from mercer.cli.console import UsageError
from mercer.cli.libsvm.ranges import Interval, Ranges, mapped, read_ranges
from mercer.cli.libsvm.tool import Flag, Tool
from mercer.cli.output import check_output
from mercer.compute.arrays import Floats, Matrix
from mercer.io.data.errors import DataError, listed, warn
from mercer.io.data.libsvm import LibsvmRows, read_libsvm
from mercer.io.libsvm_models.writing import data_lines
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
    saved = None if restore is None else read_ranges(restore)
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
    y = mapped(rows.labels, ranges.y_range, ranges.y_limits) if ranges.y_range and ranges.y_limits else rows.labels
    kept = np.isin(rows.indices, ranges.indices)
    owners, indices = np.repeat(np.arange(len(rows)), rows.counts)[kept], rows.indices[kept]
    columns = np.searchsorted(ranges.indices, indices)
    values = mapped(rows.values[kept], Interval(ranges.low[columns], ranges.high[columns]), ranges.limits)
    zeros = mapped(np.zeros(len(ranges.indices)), Interval(ranges.low, ranges.high), ranges.limits)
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
