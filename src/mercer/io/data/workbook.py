"""A sheet of an Excel workbook as records, so that it is read exactly as its CSV export would be."""

import datetime
import re
import warnings
from collections.abc import Iterator
from typing import IO

from mercer.io.data.errors import DataError, listed, quoted, warn
from mercer.io.data.names import match_columns
from mercer.io.data.records import Record, record_of


def sheet_records(stream: IO[bytes], file: str, sheet: str | None) -> Iterator[Record]:
    """Rows end at their last filled cell."""
    try:
        import openpyxl
    except ImportError as error:
        raise ImportError("Reading xlsx files needs openpyxl: pip install 'mercer[xlsx]'") from error
    try:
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
        for line, row in enumerate(page.iter_rows(values_only=True), 1):
            values = [_text(value) for value in row]
            while values and not values[-1]:
                values.pop()
            if values:
                yield record_of(line, values)
    except (DataError, MemoryError, Warning):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise DataError(
            f"{file} is not a readable xlsx workbook ({error}). If it is a zip archive, unpack it first."
        ) from error


def _text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if isinstance(value, float) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(value)):
        return f"{value}0"  # beside text with decimal commas, 1.234 would mean thousands
    return "" if value is None else str(value).replace("\r\n", "\n").replace("\r", "\n")
