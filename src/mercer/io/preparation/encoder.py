"""A raw table as a matrix of features, by scikit-learn's usual steps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.validation import check_is_fitted

from mercer.compute.arrays import Array, Matrix
from mercer.io.data.columns import Locate
from mercer.io.data.errors import DataError, listed, quoted, warn
from mercer.io.data.names import require_columns
from mercer.io.preparation.dates import DATE_KINDS
from mercer.io.preparation.kinds import (
    KINDS,
    UNSPACED_SCRIPTS,
    infer_kinds,
    plain_values,
    refuse_overflow,
    spelling_key,
)

_FEW_CATEGORIES = 50  # in a column with more, a category seen once is noise
_SPARSE_BELOW = 0.05  # a dense matrix is faster until about this share of it is non-zero


class TableEncoder(TransformerMixin, BaseEstimator):
    """Standardise numbers and dates, one-hot encode categories, and turn free text into TF-IDF.

    A missing number becomes its column's median. A missing or unseen category is all zeros. Columns of
    zeros and ones stay as they are: standardised, a rare 1 would outweigh every other column.

    Parameters
    ----------
    kinds : dict, optional
        The columns to use, each a "number", "date", "category" or "text"; or, for dates like 01/02/2024,
        a "day_first_date" or "month_first_date". Inferred by default.
    scale : bool
        Whether to standardise numbers.
    missing : sequence of str
        More spellings of a missing cell, such as "-999".

    Attributes
    ----------
    kinds_ : dict
    transformer_ : ColumnTransformer
        It takes the columns as `plain` gives them.
    """

    def __init__(self, kinds: Mapping[str, str] | None = None, scale: bool = True, missing: Sequence[str] = ()):
        self.kinds = kinds
        self.scale = scale
        self.missing = missing

    def fit(self, X: pd.DataFrame, y: Any = None) -> "TableEncoder":
        self.fit_transform(X)
        return self

    def fit_transform(self, X: pd.DataFrame, y: Any = None) -> Matrix:
        X = _named_frame(X)
        self.kinds_ = infer_kinds(X, self.missing) if self.kinds is None else dict(self.kinds)
        if unknown := set(self.kinds_.values()) - set(KINDS):
            raise ValueError(f"A column's kind must be one of {listed(KINDS)}, not {listed(unknown)}.")
        plain = self.plain(X)
        steps = self._numeric_steps(plain) + self._category_steps(plain) + self._text_steps(plain)
        if not steps:
            raise DataError("There is nothing to learn from: every column is constant, empty or an ID.")
        self.transformer_ = ColumnTransformer(steps, sparse_threshold=_SPARSE_BELOW)
        return self.transformer_.fit_transform(plain)

    def transform(self, X: pd.DataFrame) -> Matrix:
        check_is_fitted(self)
        plain = self.plain(X)
        for name, known in self.categories().items():
            plain[name] = pd.Series(_respelled(name, plain[name], known), dtype=object)
        return self.transformer_.transform(plain)

    def plain(self, X: pd.DataFrame, locate: Locate | None = None) -> pd.DataFrame:
        """The columns in use, found by name, as floats or tidy strings."""
        X = _named_frame(X)
        locate = locate or (lambda row, name: f"Row {row + 1}, column {quoted(name)}")
        found = require_columns(self.kinds_, list(X.columns), "The table")
        columns = {}
        for (name, kind), column in zip(self.kinds_.items(), found, strict=True):
            values = plain_values(column, X[column], kind, self.missing, locate)
            columns[name] = pd.Series(values, dtype=values.dtype)
        return pd.DataFrame(columns)

    def categories(self) -> dict[str, Array]:
        """The categories that have a feature, by column."""
        for name, step, columns in self.transformer_.transformers_:
            if name == "categories":
                return dict(zip(columns, step.categories_, strict=True))
        return {}

    def _columns(self, *kinds: str) -> list[str]:
        return [name for name, kind in self.kinds_.items() if kind in kinds]

    def _numeric_steps(self, plain: pd.DataFrame) -> list[tuple[str, Any, Any]]:
        columns = self._columns("number", *DATE_KINDS)
        for name in columns:
            refuse_overflow(plain[name].to_numpy(), f"The column {quoted(name)}")
        flags = {name for name in columns if ((plain[name] == 0) | (plain[name] == 1) | plain[name].isna()).all()}
        is_scaled = {name: name not in flags and (self.scale or self.kinds_[name] != "number") for name in columns}
        scaled = [name for name in columns if is_scaled[name]]
        unscaled = [name for name in columns if not is_scaled[name]]
        steps = [
            ("scaled", Pipeline([("fill", _imputer()), ("scale", StandardScaler())]), scaled),
            ("unscaled", _imputer(), unscaled),
        ]
        return [step for step in steps if step[2]]

    def _category_steps(self, plain: pd.DataFrame) -> list[tuple[str, Any, Any]]:
        categories = {}
        for name in self._columns("category"):
            counts = plain[name].value_counts().drop("", errors="ignore")
            if kept := sorted(counts.index[counts > (len(counts) > _FEW_CATEGORIES)]):
                categories[name] = kept
        encoder = OneHotEncoder(categories=list(categories.values()), handle_unknown="ignore")
        return [("categories", encoder, list(categories))] if categories else []

    def _text_steps(self, plain: pd.DataFrame) -> list[tuple[str, Any, Any]]:
        steps = []
        for index, name in enumerate(self._columns("text")):
            sample = "".join(plain[name].head(1000))
            if len(UNSPACED_SCRIPTS.findall(sample)) > len(sample) / 4:
                vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 2))
            else:
                vectorizer = TfidfVectorizer()
            if any(map(vectorizer.build_analyzer(), plain[name])):
                steps.append((f"text{index}", vectorizer, name))
        return steps


def _imputer() -> SimpleImputer:
    return SimpleImputer(strategy="median", keep_empty_features=True)


def _named_frame(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        raise DataError(f"Columns are matched by name, so give a pandas data frame, not {type(X).__name__}.")
    X = X.set_axis([str(name) for name in X.columns], axis="columns")
    if X.columns.has_duplicates:
        raise DataError(f"Two columns are named {quoted(X.columns[X.columns.duplicated()][0])}. Rename one.")
    return X


def _respelled(name: str, values: pd.Series, known: Array) -> Array:
    """Take a new value for the one known category that it spells differently."""
    codes, cells = pd.factorize(values.to_numpy(object))
    cells = np.array(cells, object)
    if not (new := np.flatnonzero(~pd.Index(cells).isin([*known, ""]))).size:
        return cells[codes]
    spellings: dict[str | float, list[str]] = {}
    for category in known:
        spellings.setdefault(spelling_key(category), []).append(category)
    unseen = []
    for k in new:
        if len(alike := spellings.get(spelling_key(cells[k]), [])) == 1:
            cells[k] = alike[0]
        else:
            unseen.append(cells[k])
    if unseen:
        warn(f"The column {quoted(name)} has new categories, which count as missing. New: {listed(unseen, 3)}.")
    return cells[codes]
