"""What a model remembers of its training file, so that it can read more files like it."""

from typing import Any

from mercer.io.data.table import ReadOptions

_DIALECT_TYPES = {"separator": str, "header": int, "decimal": str, "encoding": str, "comma_columns": list}


def check_dialect(dialect: Any) -> None:
    if dialect is None:
        return
    if type(dialect) is not dict or not dialect.keys() <= _DIALECT_TYPES.keys():
        raise ValueError(f"dialect must be a dict with some of the keys {', '.join(_DIALECT_TYPES)}")
    for key, value in dialect.items():
        is_sound = type(value) is _DIALECT_TYPES[key] or (value is None and key != "comma_columns")
        if not is_sound or (key == "comma_columns" and not all(type(name) is str for name in value)):
            raise ValueError(f"the dialect's {key} is of the wrong type")
    try:
        options = ReadOptions(**{key: value for key, value in dialect.items() if key != "comma_columns"})
        "a".encode("utf-8" if options.encoding is None else options.encoding)
    except (ValueError, LookupError) as error:
        raise ValueError(f"the dialect is wrong: {error}") from error


def check_spellings(spellings: Any) -> None:
    are_text = type(spellings) is dict and all(type(text) is str for text in [*spellings, *spellings.values()])
    if spellings is not None and not (are_text and len(set(spellings.values())) == len(spellings)):
        raise ValueError("spellings must be a dict from strings to distinct strings")
