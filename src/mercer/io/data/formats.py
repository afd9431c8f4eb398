"""The table formats that other libraries parse: Parquet, ARFF and Excel workbooks.

Parquet and ARFF columns already have types, and are read as their data frames would be. A workbook's sheet is turned
into CSV, so that it is read exactly as its export would be.
"""

import contextlib
import datetime
import functools
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from mercer.errors import DataError, listed, missing_extra, quoted, warn
from mercer.io.data.source import Lines
from mercer.io.data.table import MAX_COLUMNS, Chunk, ReadOptions, Request, too_wide
from mercer.tables.cells import match_columns, tidy
from mercer.tables.columns import TextColumn, refuse_infinities

ColumnGetter = Callable[[str], pd.Series]  # gives each of its columns by name

_DECLARATION = re.compile(r"""(?im)^[ \t]*(@attribute|@relation)[ \t]+('.*?'|".*?"|[^\s{]+)[ \t]*(.*)""")
_CHUNK_CELLS = 1 << 21  # 16 MB of numbers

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


@dataclass
class TypedTable:
    file: str
    names: list[str]
    options: ReadOptions
    batches: Callable[[set[str], bool], Iterable[ColumnGetter]]  # of some columns, whole or in parts
    index: Sequence[str] = ()
    dialect: dict[str, Any] = field(default_factory=dict)

    def chunks(self, request: Request, whole: bool = False) -> Iterator[Chunk]:
        if len(set(self.names)) < len(self.names):
            raise DataError(f"{self.file} has two columns of the same name. Rename one.")
        start = 0
        for batch in self.batches({*request.columns, *request.copied}, whole):
            chunk = self._chunk(batch, request, start)
            start += len(chunk.frame)
            if len(chunk.frame):
                yield chunk
        if not start:
            raise DataError(f"{self.file} is empty: it has no rows of data.")

    def _chunk(self, batch: ColumnGetter, request: Request, start: int) -> Chunk:
        def locate(row: int, name: str) -> str:
            return f"{self.file}, row {start + row + 1}, column {quoted(name)}"

        columns, missing = {name: batch(name) for name in request.columns}, self.options.missing
        for name, values in columns.items():
            if (values.cat.categories if values.dtype == "category" else values).dtype.kind == "O":
                text = TextColumn.of(name, values, missing)
                kind = "category" if values.dtype == "category" else "str"
                is_wanted = name in request.numbers
                columns[name] = text.numbers(self.options.decimal, locate) if is_wanted else text.text().astype(kind)
            elif values.dtype.kind in "iuf":
                columns[name] = values.mask(values.isin(pd.to_numeric(missing, errors="coerce"))) if missing else values
                refuse_infinities(columns[name].to_numpy(float)[:, None], [name], locate)
        return Chunk(pd.DataFrame(columns), lambda name: batch(name).astype(str).fillna(""), locate, missing)


def arff_table(blocks: Iterable[Lines], file: str, options: ReadOptions) -> TypedTable:
    import arff

    text = b"".join(block.content for block in blocks).decode()
    try:
        content = arff.loads(_DECLARATION.sub(_declared, text))
    except (arff.ArffException, ValueError) as error:
        raise DataError(f"{file} is not well-formed ARFF. {error}") from error
    frame = pd.DataFrame(content["data"], columns=(names := [tidy(name) for name, _ in content["attributes"]]))
    nominal = {tidy(name): "category" for name, kind in content["attributes"] if isinstance(kind, list)}
    return TypedTable(file, names, options, lambda *_: [frame.astype(nominal).__getitem__])


def _declared(found: re.Match[str]) -> str:
    """Rewrite a declaration for liac-arff, which wants single spaces, has no dates, and would round an integer.

    A date is declared as a string, and later recognised as in any other table.
    """
    kind = re.sub(r"(?i)^date\b.*", "string", re.sub(r"(?i)^(integer|real|numeric)\b.*", "real", found[3]))
    return f"{found[1]} {found[2]} {re.sub(r'%[^}]*$', '', kind)}"


def parquet_table(path: Path, file: str, options: ReadOptions) -> TypedTable:
    """A file, or a folder whose parts are taken in the order of their numbers."""
    try:
        import pyarrow as pa
        from pyarrow import dataset
    except ImportError as error:
        raise missing_extra("Reading Parquet files needs pyarrow", "parquet") from error

    @contextlib.contextmanager
    def clear_errors() -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise DataError(f"{file} is not a readable Parquet file or folder ({error}).") from error

    with clear_errors():
        found = dataset.dataset(path, partitioning="hive" if path.is_dir() else None)
        parts = sorted(found.get_fragments(), key=lambda part: re.sub(r"\d+", lambda m: m[0].zfill(20), part.path))
        schema = pa.unify_schemas([found.schema, *(p.physical_schema for p in parts)], promote_options="permissive")
        joined = dataset.FileSystemDataset(parts, schema, found.format, found.filesystem)
    if len(schema) > MAX_COLUMNS:
        raise too_wide(file)
    stored, frame = {tidy(name): name for name in schema.names}, schema.pandas_metadata or {}
    types = {entry["field_name"]: f"{entry['numpy_type']} {entry['pandas_type']}" for entry in frame.get("columns", ())}

    def column(batch: Any, name: str) -> pd.Series:
        array, kind = batch[stored[name]], schema.field(stored[name]).type
        if pa.types.is_nested(kind):
            raise DataError(f"{file}: {quoted(name)} holds {kind}, not single values. Spread it out, or --drop it.")
        with clear_errors():
            if pa.types.is_decimal(kind) or pa.types.is_null(kind):
                return array.cast(pa.float64()).to_pandas()
            if pa.types.is_duration(kind):
                return array.to_pandas().dt.total_seconds()
            if pa.types.is_boolean(kind):
                return array.to_pandas().astype("boolean" if array.null_count else bool)
            if (saved := types.get(stored[name], "")).startswith("period"):
                return pd.Series(pd.api.types.pandas_dtype(saved.split()[0]).__from_arrow__(array))
            if isinstance(kind, pa.BaseExtensionType):  # such as a UUID
                return pd.Series([value if value is None else str(value) for value in array.to_pylist()])
            values = (array.cast(pa.string()) if pa.types.is_temporal(kind) else array).to_pandas()
            return values.astype("category") if saved.endswith("categorical") else values

    def batches(names: set[str], whole: bool) -> Iterator[ColumnGetter]:
        wanted, size = (
            {stored[name]: dataset.field(stored[name]) for name in names},
            1 + _CHUNK_CELLS // (1 + len(names)),
        )
        with clear_errors():
            for batch in (
                [joined.to_table(wanted)] if whole else joined.to_batches(wanted, batch_size=size, batch_readahead=1)
            ):
                yield functools.partial(column, batch)

    names = [tidy(name) for name in schema.names if not name.startswith("__index_level_")]
    return TypedTable(file, names, options, batches, [tidy(str(name)) for name in frame.get("index_columns", ())])


def sheet_lines(path: Path, file: str, sheet: str | None, decimal: str | None) -> Lines:
    """A workbook's sheet as CSV. Each row is one line, in which a cell's own line breaks are carriage returns."""
    try:
        import openpyxl
    except ImportError as error:
        raise missing_extra("Reading xlsx files needs openpyxl", "xlsx") from error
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
    """Refuse formulas that were never calculated. They are saved with no value, or with 0 in a stale workbook."""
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
