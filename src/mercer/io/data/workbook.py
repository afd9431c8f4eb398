"""A sheet of an Excel workbook as CSV, so that it is read exactly as its export would be."""

import datetime
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mercer.io.data.errors import DataError, listed, quoted, warn
from mercer.io.data.names import match_columns
from mercer.io.data.source import Lines

_MAX_ROWS = 1 << 20  # Excel's own limit
_MAX_GROWTH = 200  # times the file's size; real workbooks unpack to between 5 and 50 times theirs
_FREE_BYTES = 1 << 25  # any workbook may unpack to this much, which takes seconds to read
_MAX_SPREAD = 100  # cells in a sheet's rectangle for each that is filled; past this, it is no table
_FREE_CELLS = 10**7  # a rectangle of up to this many may be as empty as it likes
_STORED = "\x01"  # XML holds no such character
_TOO_PACKED = (
    f"unpacks to more than the limit of {_MAX_GROWTH} times its size, and over {_FREE_BYTES >> 20} MB. "
    "If it is a real workbook, save its sheet as CSV."
)


def sheet_lines(path: Path, file: str, sheet: str | None, decimal: str | None) -> Lines:
    """Each row is one line, in which a cell's own line breaks are carriage returns."""
    try:
        import openpyxl
    except ImportError as error:
        raise ImportError("Reading xlsx files needs openpyxl: pip install 'mercer[xlsx]'") from error
    most_bytes = max(_FREE_BYTES, _MAX_GROWTH * path.stat().st_size)
    try:
        # openpyxl warns of styles and extensions, which hold no data.
        with path.open("rb") as stream, zipfile.ZipFile(stream) as archive, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            if sum(member.file_size for member in archive.infolist()) > most_bytes:
                raise DataError(f"{file} {_TOO_PACKED}")
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            titles = [page.title for page in sorted(book.worksheets, key=lambda page: page.sheet_state != "visible")]
            if (title := titles[0] if sheet is None else match_columns([sheet], titles).get(sheet)) is None:
                raise DataError(f"{file} has no sheet named {quoted(sheet)}. Its sheets are {listed(titles)}.")
            if sheet is None and len(titles) > 1:
                warn(f"{file} has sheets {listed(titles)}; {quoted(title)} was read. Choose with --sheet.")
            book[title].reset_dimensions()  # some programs record the wrong size, which would cut rows off
            rows = dict(_filled_rows(book[title], file, most_bytes))
            if any(re.search(rb"[<:]f[ >]", archive.read(name)) for name in archive.namelist() if "sheet" in name):
                is_stale = any(b"fullCalcOnLoad" in archive.read(n) for n in archive.namelist() if "workbook" in n)
                _check_formulas(book[title], openpyxl.load_workbook(stream, read_only=True)[title], file, is_stale)
    except (DataError, MemoryError, Warning):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise DataError(f"{file} is not a readable xlsx workbook ({error}). Unpack a zip archive first.") from error
    width = max(map(len, rows.values()), default=0)
    padded = (rows.get(line, [""]) + [""] * width for line in range(1, max(rows, default=0) + 1))
    text = "".join(",".join(row[:width]) + "\n" for row in padded)
    # Beside text with decimal commas, a stored 1.234 would mean thousands, and 1.2340 cannot.
    text = text.replace(_STORED, "0" if decimal == "," or re.search(r"\d,\d", text) else "")
    return Lines(1, text.encode(errors="replace"))


def _filled_rows(page: Any, file: str, most_bytes: int) -> Iterator[tuple[int, list[str]]]:
    """Each row's number and cells. All will be padded to the widest, so one far-off cell could fill memory."""
    from openpyxl.utils import escape, get_column_letter

    filled, width, rightmost = 0, 0, ""
    for line, row in enumerate(page.iter_rows(values_only=True), 1):
        if line > _MAX_ROWS:
            raise DataError(f"{file} has more than the limit of {_MAX_ROWS:,} rows in a sheet. Save it as CSV.")
        # A row may run on to the sheet's edge in cells that have only a style, so the search stops at the last value.
        given = itertools.islice((k for k, value in enumerate(row) if value is not None), len(row) - row.count(None))
        if texts := {k: re.sub(r"\r?\n", "\r", escape.unescape(text)) for k in given if (text := _text(row[k]))}:
            filled, last = filled + len(texts), f"{get_column_letter(max(texts) + 1)}{line}"
            width, rightmost = max((width, rightmost), (max(texts) + 1, last), key=lambda pair: pair[0])
            if (most_bytes := most_bytes - sum(map(len, texts.values()))) < 0:  # a workbook stores a text only once
                raise DataError(f"{file} {_TOO_PACKED}")
            if line * width > max(_FREE_CELLS, _MAX_SPREAD * filled):
                raise DataError(
                    f"{file}: the sheet reaches as far as {' and '.join(dict.fromkeys([rightmost, last]))}, but is "
                    f"almost empty. Past {_FREE_CELLS:,} cells, one in {_MAX_SPREAD} must be filled. Delete far cells."
                )
            yield line, ['"' + texts[k].replace('"', '""') + '"' if k in texts else "" for k in range(max(texts) + 1)]


def _check_formulas(values: Any, formulas: Any, file: str, is_stale: bool) -> None:
    """A program that cannot calculate saves a formula with no value, or with 0 and a request to calculate."""
    formulas.reset_dimensions()
    pairs = zip(itertools.chain.from_iterable(values), itertools.chain.from_iterable(formulas), strict=True)
    saved = [cell for cell, formula in pairs if formula.data_type == "f"]
    are_zero = is_stale and all(cell.value == 0 for cell in saved)
    for cell in (cell for cell in saved if are_zero or (cell.value is None and cell.data_type == "n")):
        raise DataError(f"{file}: the formula in {cell.coordinate} has no saved value. Open and save it in Excel.")


def _text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    value = value.total_seconds() if isinstance(value, datetime.timedelta) else value
    return str(value) + _STORED * (isinstance(value, float) and bool(re.fullmatch(r".*\.\d{3}", str(value))))
