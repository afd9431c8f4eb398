"""A sheet of an Excel workbook as records, so that it is read exactly as its CSV export would be."""

import datetime
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from mercer.io.data.errors import DataError, listed, quoted, warn
from mercer.io.data.names import match_columns
from mercer.io.data.records import Record, record_of

_MAX_ROWS = 1 << 20  # Excel's own limit
_MAX_GROWTH = 200  # times the file's size; real workbooks unpack to between 5 and 50 times theirs
_FREE_BYTES = 1 << 25  # any workbook may unpack to this much, which takes seconds to read
_MAX_SPREAD = 100  # cells in a sheet's rectangle for each that is filled; past this, it is no table
_FREE_CELLS = 10**7  # a rectangle of up to this many may be as empty as it likes


def sheet_records(stream: IO[bytes], file: str, sheet: str | None) -> Iterator[Record]:
    """Rows end at their last filled cell."""
    try:
        import openpyxl
    except ImportError as error:
        raise ImportError("Reading xlsx files needs openpyxl: pip install 'mercer[xlsx]'") from error
    try:
        most_bytes = max(_FREE_BYTES, _MAX_GROWTH * stream.seek(0, io.SEEK_END))
        with zipfile.ZipFile(stream) as archive:
            if sum(member.file_size for member in archive.infolist()) > most_bytes:
                raise _too_packed(file)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        titles = [page.title for page in book.worksheets]
        if sheet is None:
            title = next((page.title for page in book.worksheets if page.sheet_state == "visible"), titles[0])
            if len(titles) > 1:
                warn(f"{file} has sheets {listed(titles)}; {quoted(title)} was read. Choose with --sheet.")
        elif (title := match_columns([sheet], titles).get(sheet)) is None:
            raise DataError(f"{file} has no sheet named {quoted(sheet)}. Its sheets are {listed(titles)}.")
        page = book[title]
        page.reset_dimensions()  # some programs record the wrong size, which would cut rows off
        for line, values in _filled_rows(page, file):
            most_bytes -= sum(map(len, values))  # a workbook stores a text once, however many cells hold it
            if most_bytes < 0:
                raise _too_packed(file)
            yield record_of(line, values)
    except (DataError, MemoryError, Warning):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise DataError(
            f"{file} is not a readable xlsx workbook ({error}). If it is a zip archive, unpack it first."
        ) from error


def _filled_rows(page: Any, file: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's number and cells. All will be padded to the widest, so one far-off cell could fill memory."""
    from openpyxl.utils import get_column_letter

    filled, width, rightmost = 0, 0, ""
    for line, row in enumerate(page.iter_rows(values_only=True), 1):
        if line > _MAX_ROWS:
            raise DataError(f"{file} has more than the limit of {_MAX_ROWS:,} rows in a sheet. Save it as CSV.")
        if not (count := len(row) - row.count(None)):
            continue
        # A row may run on to the sheet's edge in cells that have only a style, so the search stops at the last value.
        given = (k for k, value in enumerate(row) if value is not None)
        texts = {k: text for k in itertools.islice(given, count) if (text := _text(row[k]))}
        if not texts:
            continue
        filled, length = filled + len(texts), max(texts) + 1
        last = f"{get_column_letter(length)}{line}"
        if length > width:
            width, rightmost = length, last
        if line * width > max(_FREE_CELLS, _MAX_SPREAD * filled):
            raise DataError(
                f"{file}: the sheet reaches as far as {' and '.join(dict.fromkeys([rightmost, last]))}, but is almost "
                f"empty. Past the limit of {_FREE_CELLS:,} cells, one in {_MAX_SPREAD} must be filled. "
                "Delete the cells that lie far outside the table."
            )
        yield line, [texts.get(k, "") for k in range(length)]


def _too_packed(file: str) -> DataError:
    return DataError(
        f"{file} unpacks to more than the limit of {_MAX_GROWTH} times its size, and over {_FREE_BYTES >> 20} MB. "
        "If it is a real workbook, save its sheet as CSV."
    )


def _text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if isinstance(value, float) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(value)):
        return f"{value}0"  # beside text with decimal commas, 1.234 would mean thousands
    return "" if value is None else str(value).replace("\r\n", "\n").replace("\r", "\n")
