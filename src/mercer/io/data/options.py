"""What a user may say about a file, where its content leaves doubt."""

from collections.abc import Sequence
from dataclasses import dataclass

FORMATS = ("libsvm", "csv", "tsv", "parquet", "xlsx")


@dataclass(frozen=True)
class ReadOptions:
    """Each is worked out from the file unless it is given."""

    format: str | None = None  # one of FORMATS
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None  # "." or ","
    header: int | None = None  # the line that holds the column names; 0 if there is none
    sheet: str | None = None  # of a workbook; the first by default
    missing: Sequence[str] = ()  # more spellings of a missing cell
    categorical: Sequence[str] = ()  # columns never read as numbers
    drop: Sequence[str] = ()  # columns not read at all
    index_base: int | None = None  # LIBSVM: the index of the first feature
    n_features: int | None = None  # LIBSVM: the width of the matrix

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise ValueError(f"format must be one of {', '.join(FORMATS)}, not {self.format!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.separator is not None and not (
            len(self.separator) == 1 and self.separator.isascii() and self.separator not in '"\r\n\0'
        ):
            raise ValueError(f"separator must be one ASCII character, such as ';', not {self.separator!r}.")
        if self.index_base not in (None, 0, 1):
            raise ValueError(f"index_base must be 0 or 1, not {self.index_base!r}.")
        if self.header is not None and self.header < 0:
            raise ValueError(f"header must be a line number, or 0 for no header, not {self.header}.")
        for name in ("missing", "categorical", "drop"):
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, (getattr(self, name),))
