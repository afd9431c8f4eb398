"""The errors and warnings about data and model files, and the phrases that their messages share."""

import warnings
from collections.abc import Iterable


class DataError(ValueError):
    """The data cannot be read or used. The message names the place, the cause and the cure.

    It is a `ValueError`.

    Examples
    --------
    >>> from io import StringIO
    >>> from mercer.io import DataError, read_data
    >>> try:
    ...     read_data(StringIO("mass,kind\\n150,pear\\n40,plum\\n"), target="knd")
    ... except DataError as error:
    ...     print("'kind'" in str(error))  # it suggests the nearest name
    True
    """


class DataWarning(UserWarning):
    """The data was read, but something in it was skipped, guessed or looks wrong.

    It is a `UserWarning`. Filter it by this category to silence it, or to make it an error.

    Examples
    --------
    >>> import warnings
    >>> import pandas as pd
    >>> from mercer.io import DataWarning, TableEncoder
    >>> encoder = TableEncoder().fit(pd.DataFrame({"colour": ["red", "green", "red"]}))
    >>> with warnings.catch_warnings(action="error", category=DataWarning):
    ...     encoder.transform(pd.DataFrame({"colour": ["blue"]}))
    Traceback (most recent call last):
    mercer.errors.DataWarning: The column 'colour' has new categories, which count as missing. New: 'blue'.
    """


def place(file: str, line: int | None = None, column: str | int | None = None) -> str:
    """A place in a file, in words such as `train.csv, line 7, column 'age'`."""
    parts = [file]
    if line is not None:
        parts.append(f"line {line}")
    if column is not None:
        parts.append(f"column {quoted(column)}")
    return ", ".join(parts)


def quoted(value: object, limit: int = 60) -> str:
    """A user's value, made short and free of control characters."""
    if not isinstance(value, str):
        return str(value)
    return repr(value if len(value) <= limit else value[:limit] + "...")


def listed(values: Iterable[object], limit: int = 8) -> str:
    """The first few values, in words such as `'a', 'b' and 5 more`."""
    items = list(values)
    shown = ", ".join(map(quoted, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as `1 row` or `2,500 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)


class ModelFileError(ValueError):
    """The model cannot go into this format, or the file is not a sound model. The message gives the cure.

    It is a `ValueError`.

    Examples
    --------
    >>> from io import BytesIO
    >>> import mercer
    >>> mercer.load(BytesIO(b""))
    Traceback (most recent call last):
    mercer.errors.ModelFileError: The stream is not a model file: it is empty. Copy or save it again.
    """


def missing_extra(need: str, extra: str) -> ImportError:
    """The error for a job that needs an extra. `need` is a clause, such as "Plots need matplotlib"."""
    return ImportError(f'{need}, from the extra "{extra}". In your clone of Mercer, run: pip install ".[{extra}]"')
