"""What the estimators share that read a raw table by themselves."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from mercer import parameters
from mercer.compute.arrays import Floats, Matrix
from mercer.data.blocks import is_dask
from mercer.data.collections import as_pandas, dense
from mercer.docstrings import documented
from mercer.tables.encoder import TableEncoder, named_frame
from mercer.tables.glossary import TABLES
from mercer.tables.kinds import stand_ins

Line = tuple[str, str]  # of a summary: a label, which is empty if the line goes on from the last, and a text


class Summary(str):
    """Text that shows as it is, at a prompt and in a notebook."""

    __repr__ = str.__str__

    @classmethod
    def of(cls, lines: Sequence[Line]) -> "Summary":
        return cls("\n".join(f"{label:<12} {text}" for label, text in lines))


def labelled(label: str, texts: Sequence[str]) -> list[Line]:
    """Lines of a summary that go under one label."""
    return [("" if number else label, text) for number, text in enumerate(texts)]


@documented(TABLES)
class TableEstimator(BaseEstimator):
    """An estimator that takes a table of numbers, categories, dates and missing cells, or else a matrix.

    Attributes
    ----------
    encoder_
    """

    task: ClassVar[str]
    parameter_rules: ClassVar[dict[str, parameters.Rule]] = {
        "kinds": parameters.instance_of(Mapping, "a dict from names to kinds") | parameters.NONE,
        "cache_size": parameters.POSITIVE | parameters.NONE,
        **parameters.RUNNING,
    }

    kinds: Mapping[str, str] | None
    missing: Sequence[str]
    keep: Sequence[str]
    day_first: bool | None
    encoder_: TableEncoder | None

    def coded(self, X: Any) -> Matrix:
        """Return the rows as numbers, each of which comes from one column. Explanations mix rows in this form.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray or sparse matrix of shape (n, coded columns)
            What `function_of` takes.
        """
        raise NotImplementedError

    def coded_columns(self) -> list[Any]:
        """Return the column of X that each column of `coded` comes from.

        Returns
        -------
        list
            The names in a table, or the positions in a matrix. One may come several times.
        """
        raise NotImplementedError

    def function_of(self, coded: Matrix) -> Floats:
        """Return the model's function on `coded` rows.

        Parameters
        ----------
        coded : ndarray or sparse matrix of shape (n, coded columns)
            What `coded` returned.

        Returns
        -------
        ndarray of shape (n,) or (n, classes)
            The predictions before any link, or the decision values.
        """
        raise NotImplementedError

    def _read_table(self, X: Any) -> tuple[Any, dict[str, Any]]:
        """A fit's X, as `_table` gives it, and the fitted attributes that describe its columns."""
        # scikit-learn's checks write to an estimator, and this one must not change yet.
        blank = type(self)().set_params(missing=self.missing)
        X = blank._table(X, reset=True)  # noqa: SLF001
        return X, {name: value for name, value in vars(blank).items() if name.endswith("_")}

    def _table(self, X: Any, reset: bool = False) -> Any:
        """X as a frame with names, or as a dense matrix with NaN where missing. `reset` notes its columns."""
        name = type(self).__name__
        if is_dask(X):
            raise ValueError(f"{name} needs its rows in one process. Pass X.compute(), or a sample of it.")
        X = as_pandas(X)
        X = X if hasattr(X, "shape") else np.array(X, object) if isinstance(X, list | tuple) else np.asarray(X)
        if reset and X.ndim == 2:
            self._check_width(X.shape[1])
        is_table = (isinstance(X, pd.DataFrame) or _holds_text(X)) if reset else self.encoder_ is not None
        if not is_table:
            X = validate_data(
                self, X, reset=reset, accept_sparse="csr", dtype=np.float64, ensure_all_finite="allow-nan"
            )
            X, marks = dense(X), stand_ins(self.missing)
            return np.where(np.isin(X, marks), np.nan, X) if marks else X
        if not isinstance(X, pd.DataFrame):  # its columns are matched by position
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                X = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
            X = pd.DataFrame(X, columns=getattr(self, "feature_names_in_", None)).infer_objects()
        X = named_frame(X)
        if reset:
            if not X.size:
                raise ValueError(f"X has shape {X.shape}, and {name} needs at least 1 sample and 1 column.")
            self.n_features_in_, self.feature_names_in_ = X.shape[1], X.columns.to_numpy(object)
        return X

    def _new_encoder(self) -> TableEncoder:
        """One that reads columns as the parameters say, leaves numbers unscaled, and keeps every level."""
        return TableEncoder(self.kinds, False, self.missing, self.keep, self.day_first, min_count=1)

    def _check_width(self, columns: int) -> None:
        """Refuse too many columns, before a sparse matrix is made dense."""

    def _adopt(self, state: dict[str, Any]) -> None:
        """Replace all the fitted attributes at once."""
        self.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")} | state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _holds_text(X: Any) -> bool:
    return X.ndim == 2 and (X.dtype.kind in "US" or (X.dtype == object and any(type(cell) is str for cell in X.flat)))
