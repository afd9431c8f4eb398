"""Parquet and ARFF, whose columns already have types. Each is read as its data frame would be."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from mercer.io.data.cells import tidy
from mercer.io.data.columns import TextColumn, refuse_infinities
from mercer.io.data.errors import DataError, quoted
from mercer.io.data.source import Lines
from mercer.io.data.table import MAX_COLUMNS, Chunk, ReadOptions, Request, too_wide

ColumnGetter = Callable[[str], pd.Series]  # gives each of its columns by name

_DECLARATION = re.compile(r"""(?im)^[ \t]*(@attribute|@relation)[ \t]+('.*?'|".*?"|[^\s{]+)[ \t]*(.*)""")
_CHUNK_CELLS = 1 << 21  # 16 MB of numbers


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
    """liac-arff wants single spaces, has no dates, and would round an integer. Dates are found as any table's are."""
    kind = re.sub(r"(?i)^date\b.*", "string", re.sub(r"(?i)^(integer|real|numeric)\b.*", "real", found[3]))
    return f"{found[1]} {found[2]} {re.sub(r'%[^}]*$', '', kind)}"


def parquet_table(path: Path, file: str, options: ReadOptions) -> TypedTable:
    """A file, or a folder whose parts are taken in the order of their numbers."""
    try:
        import pyarrow as pa
        from pyarrow import dataset
    except ImportError as error:
        raise ImportError("Reading Parquet files needs pyarrow: pip install 'mercer[parquet]'") from error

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
