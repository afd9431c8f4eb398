"""A raw table as a matrix of features. Its fitted state is plain lists and arrays.

Free text gets the terms and weights of scikit-learn's `TfidfVectorizer(min_df=2)`.
"""

import itertools
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from mercer.compute.arrays import Array, Floats, Indices, Matrix
from mercer.data.collections import as_pandas
from mercer.docstrings import documented, glossary
from mercer.errors import DataError, DataWarning, listed, quoted, warn
from mercer.parameters import COUNT, NONE, check_parameters
from mercer.sklearn_private import transform_output
from mercer.tables import drift
from mercer.tables.cells import Spellings, merged, require_columns, row_counts
from mercer.tables.columns import TextColumn, refuse_infinities, shown_mark
from mercer.tables.dates import DATE_KINDS
from mercer.tables.glossary import TABLES
from mercer.tables.kinds import (
    KINDS,
    NUMBER_KINDS,
    QUANTITY_KINDS,
    UNSPACED_SCRIPTS,
    infer_kinds,
    quantities,
    refuse_overflow,
    stand_ins,
)

_FEW_CATEGORIES = 50  # in a column with more, a category seen once is noise
_FEW_ROWS = 16
_SPARSE_BELOW = 0.05  # a dense matrix is faster until about this share of it is non-zero

_SAMPLE = 1000  # cells, which are enough to show a column's script

_SHARED = TABLES | glossary("""
X : data frame of shape (n, columns)
    A pandas, Polars or Arrow table. After the fit its columns are matched by name, whatever their order, case or
    spacing, and others are ignored.
y : None
    It is ignored.
""")


class _Entries(NamedTuple):
    """The non-zero features that one column of categories or text gives."""

    rows: Indices
    features: Indices
    values: Floats


@documented(_SHARED)
class TableEncoder(TransformerMixin, BaseEstimator):
    """Standardise numbers, dates and durations, one-hot encode categories, and turn free text into TF-IDF.

    A missing number becomes its column's median. A missing or unseen category is all zeros. Columns of zeros and ones
    stay as they are: standardised, a rare 1 would outweigh every other column. IDs, row numbers and constant columns
    are left out. A date counts in days since 1970, and a duration in seconds.

    Parameters
    ----------
    scale : bool, default=True
        Whether to standardise numbers. Turn it off if they already share a unit whose sizes matter. Dates and durations
        are standardised in any case.
    min_count : int or None, default=None
        The rows that a category needs for a feature. None is 1, or 2 in a column of over 50 categories. Raise it for
        fewer features.
    kinds, missing, keep, day_first

    Attributes
    ----------
    kinds_ : dict
        The kind of each column in use.
    numeric_columns_ : list of str
        The columns that give the first features, one each.
    fill_ : ndarray of shape (numeric columns,)
        What stands in for a missing x in each of them: its median.
    mean_ : ndarray of shape (numeric columns,)
        Such a feature is (x - mean)/scale. The mean is 0 in a column that is not standardised.
    scale_ : ndarray of shape (numeric columns,)
        The standard deviations, or 1 in a column that is not standardised.
    decimal_ : str or None
        The decimal mark of numbers that came as text.
    categories_ : dict
        For each column, the sorted categories that give the next features.
    rare_columns_ : list of str
        The columns in which some categories were so rare that new ones are to be expected, and give no warning.
    terms_ : dict
        For each column of text, the sorted terms that give the next features. They are those of two rows or more.
    idf_ : dict
        For each column of text, an array with its terms' weights: 1 + log((1 + n)/(1 + the rows that hold the term)).
        A feature is the count times the weight, and a column's features are then scaled to length 1.
    character_columns_ : list of str
        The columns whose terms are characters and their pairs, not words.
    profile_ : ndarray of shape (5, numeric columns)
        Their least value, lower and upper quartiles and greatest value, and the share of missing cells, for
        `moved_columns`.
    blank_shares_ : dict
        For each column of categories or text, the share of the rows that it gave no feature.
    sparse_output_ : bool
        Whether the features are a CSR matrix, as they are if under 5% of them were filled in training. With columns of
        strings, which come last, they are an array of objects.

    See Also
    --------
    PreparedModel : This encoder together with an estimator, and suited to its kernel.

    Examples
    --------
    >>> import pandas as pd
    >>> from mercer.io import TableEncoder
    >>> fruit = pd.DataFrame({"mass": [150, 50, 150, 50], "colour": ["green", "red", "green", "red"]})
    >>> encoder = TableEncoder().fit(fruit)
    >>> encoder.kinds_
    {'mass': 'number', 'colour': 'category'}
    >>> encoder.transform(pd.DataFrame({"mass": [200, None], "colour": ["Red", None]}))
    array([[2., 0., 1.],
           [0., 0., 0.]])
    """

    def __init__(
        self,
        kinds: Mapping[str, str] | None = None,
        scale: bool = True,
        missing: Sequence[str] = (),
        keep: Sequence[str] = (),
        day_first: bool | None = None,
        min_count: int | None = None,
    ) -> None:
        self.kinds = kinds
        self.scale = scale
        self.missing = missing
        self.keep = keep
        self.day_first = day_first
        self.min_count = min_count

    def fit(self, X: pd.DataFrame, y: Any = None) -> "TableEncoder":
        """Learn the columns of a table: their kinds, scales, categories and terms.

        Parameters
        ----------
        X, y

        Returns
        -------
        TableEncoder
            The fitted encoder.

        Raises
        ------
        DataError
            If X is not a table, a named column is absent, a cell does not suit its column's kind, the order of day and
            month is in doubt, or no column is left to learn from.
        ValueError
            If a kind is unknown, or `min_count` is not valid.

        Warns
        -----
        DataWarning
            If columns are left out as IDs or row numbers.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer.io import TableEncoder
        >>> orders = pd.DataFrame({"price": ["$12", "$7.50", "?"], "sent": ["2024-01-31", "2024-02-02", "2024-03-15"]})
        >>> TableEncoder().fit(orders).kinds_
        {'price': 'number', 'sent': 'date'}
        """
        self._fit(named_frame(X))
        return self

    def transform(self, X: pd.DataFrame) -> Matrix:
        """Return the features of a table.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray or sparse matrix of shape (n, features)
            The numeric features, then those of the categories and of the text, and then any strings. They are sparse if
            `sparse_output_` is true.

        Raises
        ------
        DataError
            If X is not a table, a column in use is absent, or a cell does not suit its column's kind.

        Warns
        -----
        DataWarning
            If a column has new categories, unless it is among `rare_columns_`.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer.io import TableEncoder
        >>> encoder = TableEncoder().fit(pd.DataFrame({"mass": [50, 150]}))
        >>> encoder.transform(pd.DataFrame({"note": ["ripe"], "Mass": [200]}))
        array([[2.]])
        """
        check_is_fitted(self, "sparse_output_")
        return self._features(_KnownColumns(named_frame(X), self))

    def fit_transform(self, X: pd.DataFrame, y: Any = None) -> Matrix:
        """Learn the columns of a table, and return its features. Its text is tidied and split into terms only once.

        Parameters
        ----------
        X, y

        Returns
        -------
        ndarray or sparse matrix of shape (n, features)
            What `transform` would give after `fit`.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer.io import TableEncoder
        >>> TableEncoder().fit_transform(pd.DataFrame({"mass": [150, 50], "ripe": [0, 1]}))
        array([[ 1.,  0.],
               [-1.,  1.]])
        """
        return self._features(self._fit(named_frame(X)))

    def parts(self, X: pd.DataFrame) -> tuple[Floats, Matrix]:
        """Return a table's numbers as they are, apart from its other features.

        Parameters
        ----------
        X

        Returns
        -------
        numbers : ndarray of shape (n, numeric columns)
            The `numeric_columns_` in their own units, with NaN where missing.
        others : sparse matrix of shape (n, other features)
            The features of the categories and of the text.
        """
        numbers, (rows, features, values), width = self._parts(_KnownColumns(named_frame(X), self))
        return numbers, sparse.csr_array((values, (rows, features)), shape=(len(numbers), width))

    def coded(self, X: pd.DataFrame) -> dict[str, Floats]:
        """Return each column of quantities or categories as one vector of numbers.

        Parameters
        ----------
        X

        Returns
        -------
        dict
            An array of shape (n,) for each such column. A quantity is in its own units, and a category is its number
            among `categories_`. A missing cell or a new category is NaN.
        """
        table = _KnownColumns(named_frame(X), self)
        numbers = table.numbers(self.numeric_columns_, self.decimal_, self.fill_)
        columns = dict(zip(self.numeric_columns_, numbers.T, strict=True))
        columns |= {name: np.full(len(table), np.nan) for name in self.columns_of("category")}
        for name, (entries, _) in zip(self.categories_, self._entries(table), strict=False):
            columns[name][entries.rows] = entries.features
        return columns

    def moved_columns(self, X: pd.DataFrame) -> dict[str, str]:
        """Return the columns of a table that lie far from their training range, or are mostly missing or new.

        Only a change that would spoil predictions counts, such as one of units.

        Parameters
        ----------
        X

        Returns
        -------
        dict
            For each such column's name, words that say how it has changed. It is empty if none has.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer.io import TableEncoder
        >>> encoder = TableEncoder().fit(pd.DataFrame({"height": [1.6, 1.7, 1.9], "age": [25, 60, 41]}))
        >>> encoder.moved_columns(pd.DataFrame({"height": [165, 180, 172], "age": [30, 52, 47]}))
        {'height': 'has moved far from its training range. Its median is 172, and in training it ran from 1.6 to ...'}
        """
        check_is_fitted(self, "sparse_output_")
        if not hasattr(self, "profile_"):  # a file of version 1 holds none
            return {}
        table, names = _KnownColumns(named_frame(X), self), self.numeric_columns_
        are_dates = [self.kinds_[name] in DATE_KINDS for name in names]
        numbers = table.numbers(names, self.decimal_, self.fill_)
        moved = {names[k]: how for k, how in drift.moved(self.profile_, numbers, are_dates).items()}
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            for (name, before), (entries, _) in zip(self.blank_shares_.items(), self._entries(table), strict=True):
                if how := drift.emptied(before, _blank_share(entries.rows, len(table)), len(table), "missing or new"):
                    moved[name] = how
        return moved

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the features' names, such as `mass`, `colour=red` and `review:fine`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            It is ignored, since the columns' names are known from the fit.

        Returns
        -------
        ndarray of shape (features,)
            The names, as strings in an array of objects.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer.io import TableEncoder
        >>> fruit = pd.DataFrame({"colour": ["green", "red", "green"], "mass": [150, 40, 170]})
        >>> TableEncoder().fit(fruit).get_feature_names_out().tolist()
        ['mass', 'colour=green', 'colour=red']
        """
        check_is_fitted(self, "sparse_output_")
        categories = [f"{name}={category}" for name, known in self.categories_.items() for category in known]
        words = [f"{name}:{term}" for name, known in self.terms_.items() for term in known]
        return np.array([*self.numeric_columns_, *categories, *words, *self.columns_of("string")], object)

    def categories(self) -> dict[str, Array]:
        """Return the categories that have a feature.

        Returns
        -------
        dict
            For each column's name, its sorted categories, as strings in an array of objects.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer.io import TableEncoder
        >>> fruit = pd.DataFrame({"colour": ["red", "green", "red", "blue", "green"]})
        >>> TableEncoder(min_count=2).fit(fruit).categories()
        {'colour': array(['green', 'red'], dtype=object)}
        """
        return {name: np.array(known, object) for name, known in self.categories_.items()}

    def feature_columns(self) -> list[str]:
        """Return the column that each feature comes from.

        Returns
        -------
        list of str
            A name for each feature, in their order.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer.io import TableEncoder
        >>> fruit = pd.DataFrame({"colour": ["green", "red", "green"], "mass": [150, 40, 170]})
        >>> TableEncoder().fit(fruit).feature_columns()
        ['mass', 'colour', 'colour']
        """
        spread = [name for name, known in (self.categories_ | self.terms_).items() for _ in known]
        return [*self.numeric_columns_, *spread, *self.columns_of("string")]

    def positions(self, X: pd.DataFrame) -> list[int]:
        """Return where each of `kinds_` is among a frame's columns, whose names may differ in case or spacing.

        Parameters
        ----------
        X : pandas.DataFrame of shape (n, columns)
            The frame.

        Returns
        -------
        list of int
            A position from 0 for each column in use.

        Raises
        ------
        DataError
            If one of them is absent.
        """
        names = X.columns.tolist()
        places = {name: k for k, name in enumerate(names)}
        return [places[name] for name in require_columns(self.kinds_, names, "The table")]

    def columns_of(self, *kinds: str) -> list[str]:
        """Return the columns in use that are of these kinds.

        Parameters
        ----------
        *kinds : str
            The kinds, as `kinds_` has them, such as "number" or "category".

        Returns
        -------
        list of str
            The names, in the order of `kinds_`.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer.io import TableEncoder
        >>> fruit = pd.DataFrame({"colour": ["green", "red", "green"], "mass": [150, 40, 170]})
        >>> TableEncoder().fit(fruit).columns_of("category", "text")
        ['colour']
        """
        return [name for name, kind in self.kinds_.items() if kind in kinds]

    def inferred_kinds(
        self,
        X: pd.DataFrame,
        among: Collection[str] | None = None,
        unscaled: Collection[str] = (),
        with_constants: bool = False,
    ) -> dict[str, str]:
        """Return the kinds that a frame's columns show. It needs no fit, so the result can be edited into `kinds`.

        Parameters
        ----------
        X : pandas.DataFrame of shape (n, columns)
            The frame, whose columns have strings for names.
        among : collection of str or None, default=None
            The only columns to look at. None means all.
        unscaled : collection of str, default=()
            Columns whose numbers or truth values are to be "unscaled", for a kernel on bits or counts.
        with_constants : bool, default=False
            Whether a column that is the same in every row gets a kind too. Set it if a change in one would matter.

        Returns
        -------
        dict
            The kind of each column, by name. IDs and row numbers have none, unless they are in `keep`.

        Warns
        -----
        DataWarning
            If columns are left out as IDs or row numbers.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer.io import TableEncoder
        >>> homes = pd.DataFrame({"district": [75, 13, 75], "area": [31.5, 80, 54], "country": "France"})
        >>> kinds = TableEncoder().inferred_kinds(homes)
        >>> kinds
        {'district': 'number', 'area': 'number'}
        >>> TableEncoder(kinds | {"district": "category"}).fit(homes).categories_
        {'district': ['13', '75']}
        """
        keep = [self.keep] if isinstance(self.keep, str) else self.keep
        keep = require_columns(keep, list(X.columns), "The table")
        X = X if among is None else X[[name for name in X if name in among]]
        found = infer_kinds(X, self.missing, set(keep), self.day_first, unscaled, with_constants)
        # Names that are all different would have had no features, so leaving them out needs no warning.
        if lost := [name for name in found.identifiers if X[name].dtype.kind in "iuf" or not X[name].is_unique]:
            warn(f"Left out, as IDs or row numbers: {listed(lost)}. To use such a column, name it in keep.")
        return found.kinds

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_lookups"}

    def _fit(self, X: pd.DataFrame) -> "_KnownColumns":
        check_parameters(self, {"min_count": COUNT | NONE})
        self.__dict__.pop("_lookups", None)
        self.kinds_ = self.inferred_kinds(X) if self.kinds is None else dict(self.kinds)
        if unknown := set(self.kinds_.values()) - set(KINDS):
            raise ValueError(f"A column's kind must be one of {listed(KINDS)}, not {listed(unknown)}.")
        table = _KnownColumns(X, self)
        self._fit_numbers(table)
        self.blank_shares_: dict[str, float] = {}
        filled = len(X) * len(self.numeric_columns_) + self._fit_categories(table) + self._fit_text(table)
        if not (width := len(self.feature_columns())):
            raise DataError("There is nothing to learn from: every column is constant, empty or an ID. See --keep.")
        self.sparse_output_ = filled < _SPARSE_BELOW * len(X) * width and not self.columns_of("string")
        return table

    def _features(self, table: "_KnownColumns") -> Matrix:
        numbers, entries, width = self._parts(table)
        numbers = (np.where(np.isnan(numbers), self.fill_, numbers) - self.mean_) / self.scale_
        entries = entries._replace(features=entries.features + numbers.shape[1])
        shape = len(numbers), numbers.shape[1] + width
        if self.sparse_output_ and transform_output(self) == "default":
            rows, features = np.nonzero(numbers)
            entries = _joined([entries, _Entries(rows, features, numbers[rows, features])])
            return sparse.csr_matrix((entries.values, (entries.rows, entries.features)), shape=shape)
        dense = np.zeros(shape)
        dense[:, : numbers.shape[1]] = numbers
        dense[entries.rows, entries.features] = entries.values
        strings = [table.strings(name) for name in self.columns_of("string")]
        return np.column_stack([dense.astype(object), *strings]) if strings else dense

    def _parts(self, table: "_KnownColumns") -> tuple[Floats, _Entries, int]:
        """The numbers, with NaN where missing; the entries of all the other features; and the count of those."""
        numbers = table.numbers(self.numeric_columns_, self.decimal_, self.fill_)
        parts, width = [_Entries(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))], 0
        for entries, count in self._entries(table):
            parts.append(entries._replace(features=entries.features + width))
            width += count
        return numbers, _joined(parts), width

    def _fit_numbers(self, table: "_KnownColumns") -> None:
        names = self.columns_of(*QUANTITY_KINDS)
        written = [name for name in self.columns_of(*NUMBER_KINDS) if not table.holds_numbers(name)]
        self.decimal_ = shown_mark([table.text(name) for name in written])
        numbers = table.numbers(names, self.decimal_)
        for name, values in zip(names, numbers.T, strict=True):
            refuse_overflow(values, f"The column {quoted(name)}")
        is_flag = ((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all(axis=0)
        fixed = ("unscaled",) if self.scale else NUMBER_KINDS
        is_scaled = ~is_flag & np.array([self.kinds_[name] not in fixed for name in names], bool)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # an empty column is filled with 0
            fill = np.nan_to_num(np.nanmedian(numbers, axis=0))
        mean, scale = np.zeros(len(names)), np.ones(len(names))
        if is_scaled.any():
            scaler = StandardScaler().fit(np.where(np.isnan(numbers), fill, numbers)[:, is_scaled])
            mean[is_scaled], scale[is_scaled] = scaler.mean_, scaler.scale_
        order = np.argsort(~is_scaled, kind="stable")
        self.numeric_columns_ = [names[k] for k in order]
        self.fill_, self.mean_, self.scale_ = fill[order], mean[order], scale[order]
        self.profile_ = drift.profile(numbers)[:, order]

    def _fit_categories(self, table: "_KnownColumns") -> int:
        """Learn the categories. Like `_fit_text`, return the number of non-zero entries that they give."""
        self.categories_: dict[str, list[str]] = {}
        self.rare_columns_: list[str] = []
        filled = 0
        for name in self.columns_of("category"):
            column = table.categories(name)
            spelled, counts = row_counts(column.cells, column.codes), Counter[str]()
            del spelled[""]
            for cell, usual in merged(spelled, name).items():
                counts[usual] += spelled[cell]
            least = self.min_count or 1 + (len(counts) > _FEW_CATEGORIES)
            if kept := sorted(cell for cell, count in counts.items() if count >= least):
                self.categories_[name] = kept
                if len(kept) < len(counts) or (len(counts) > _FEW_CATEGORIES and 1 in counts.values()):
                    self.rare_columns_.append(name)
                filled += (known := sum(counts[cell] for cell in kept))
                self.blank_shares_[name] = 1 - known / len(table)
        return filled

    def _fit_text(self, table: "_KnownColumns") -> int:
        self.terms_: dict[str, list[str]] = {}
        self.idf_: dict[str, Floats] = {}
        self.character_columns_: list[str] = []
        filled = 0
        for name in self.columns_of("text"):
            by_character = _is_unspaced(table.text(name))
            vocabulary, (owners, terms, _) = table.terms(name, by_character)
            rows = np.bincount(terms, minlength=len(vocabulary))
            is_kept = rows > 1  # a term of one row is noise, or someone's name
            if is_kept.any():
                self.terms_[name] = list(itertools.compress(vocabulary, is_kept))
                self.idf_[name] = np.log((1 + len(table)) / (1 + rows[is_kept])) + 1
                if by_character:
                    self.character_columns_.append(name)
                filled += int(rows[is_kept].sum())
                self.blank_shares_[name] = _blank_share(owners[is_kept[terms]], len(table))
        return filled

    @cached_property
    def _lookups(self) -> dict[str, Any]:
        words = {name: {term: k for k, term in enumerate(known)} for name, known in self.terms_.items()}
        return {name: Spellings(known) for name, known in self.categories_.items()} | words

    def _entries(self, table: "_KnownColumns") -> Iterator[tuple[_Entries, int]]:
        """The entries and the number of features of each column of categories or text."""
        for name, known in self.categories_.items():
            column = table.categories(name)
            positions = [self._lookups[name].position(cell) for cell in column.cells]
            unseen = [cell for cell, position in zip(column.cells, positions, strict=True) if cell and position < 0]
            if unseen and name not in self.rare_columns_:
                warn(f"The column {quoted(name)} has new categories, which count as missing. New: {listed(unseen, 3)}.")
            features = np.array(positions, np.intp)[column.codes]
            (rows,) = np.nonzero(features >= 0)
            yield _Entries(rows, features[rows], np.ones(len(rows))), len(known)
        for name, known in self.terms_.items():
            vocabulary, (rows, terms, counts) = table.terms(name, name in self.character_columns_)
            features = np.array([self._lookups[name].get(term, -1) for term in vocabulary], np.intp)[terms]
            is_known = features >= 0
            rows, features = rows[is_known], features[is_known]
            values = counts[is_known] * self.idf_[name][features]
            yield _Entries(rows, features, values / np.sqrt(np.bincount(rows, values**2))[rows]), len(known)


class _KnownColumns:
    """A frame's columns, under the names that an encoder knows them by. Each is parsed only once."""

    def __init__(self, X: pd.DataFrame, encoder: TableEncoder) -> None:
        self._X, self._kinds, self._missing = X, encoder.kinds_, encoder.missing
        self._positions = dict(zip(self._kinds, encoder.positions(X), strict=True))
        self._names, self._types = X.columns.tolist(), X.dtypes.tolist()
        # On a few rows, pandas' cost for each column that is taken would outweigh all the work.
        self._cells = X.to_numpy(object) if len(X) <= _FEW_ROWS else None
        self._texts: dict[str, TextColumn] = {}
        self._terms: dict[str, tuple[list[str], _Entries]] = {}

    def __len__(self) -> int:
        return len(self._X)

    def holds_numbers(self, name: str) -> bool:
        return self._types[self._positions[name]].kind in "biuf" and self._kinds[name] in (*NUMBER_KINDS, "duration")

    def text(self, name: str) -> TextColumn:
        if name not in self._texts:
            k = self._positions[name]
            cells = self._X.iloc[:, k] if self._cells is None else self._cells[:, k]
            self._texts[name] = TextColumn.of(self._names[k], cells, self._missing)
        return self._texts[name]

    def terms(self, name: str, by_character: bool) -> tuple[list[str], _Entries]:
        if name not in self._terms:
            self._terms[name] = _count_terms(self.text(name), by_character)
        return self._terms[name]

    def categories(self, name: str) -> TextColumn:
        column = self.text(name)
        cells = [cell.lower() if cell.lower() in ("true", "false") else cell for cell in column.cells]
        return TextColumn(name, column.codes, cells)

    def strings(self, name: str) -> Array:
        """The cells exactly as they are, for a string kernel. No spelling counts as missing: `NA` may be a peptide."""
        cells = self._X.iloc[:, self._positions[name]].tolist()
        return np.array(["" if pd.isna(cell) else str(cell) for cell in cells], object)

    def numbers(self, names: Sequence[str], decimal: str | None, near: Floats | None = None) -> Floats:
        """The columns as floats, with NaN where missing. Those that hold numbers are converted together."""
        values, is_plain = np.empty((len(self._X), len(names))), np.array([self.holds_numbers(n) for n in names], bool)
        plain = [self._positions[names[k]] for k in np.flatnonzero(is_plain).tolist()]
        if self._cells is None:
            values[:, is_plain] = self._X.take(plain, axis="columns").to_numpy(float, na_value=np.nan)
        else:
            values[:, is_plain] = np.where(pd.isna(cells := self._cells[:, plain]), np.nan, cells)
        for k in np.flatnonzero(~is_plain).tolist():
            kind = "duration" if self._types[self._positions[names[k]]].kind == "m" else self._kinds[names[k]]
            values[:, k] = quantities(self.text(names[k]), kind, _locate, decimal, None if near is None else near[k])
        if marks := stand_ins(self._missing):
            values[np.isin(values, marks) & [self._kinds[name] in NUMBER_KINDS for name in names]] = np.nan
        refuse_infinities(values, names, _locate)
        return values


def _joined(parts: list[_Entries]) -> _Entries:
    return _Entries(*map(np.concatenate, zip(*parts, strict=True)))


def _blank_share(rows: Indices, count: int) -> float:
    """The share of so many rows that are not among these."""
    return 1 - np.count_nonzero(np.bincount(rows)) / count


def _locate(row: int, name: str) -> str:
    return f"Row {row + 1}, column {quoted(name)}"


def named_frame(X: Any) -> pd.DataFrame:
    """A table as a pandas frame whose columns have distinct strings for names."""
    if not isinstance(X := as_pandas(X), pd.DataFrame):
        raise DataError(f"Columns are matched by name, so give a pandas data frame, not {type(X).__name__}.")
    names = X.columns.tolist()
    if not all(isinstance(name, str) for name in names):
        X = X.set_axis(names := [str(name) for name in names], axis="columns")
    if len(set(names)) < len(names):
        raise DataError(f"Two columns are named {quoted(X.columns[X.columns.duplicated()][0])}. Rename one.")
    return X


def _is_unspaced(column: TextColumn) -> bool:
    """Whether the text is in a script that puts no spaces between words."""
    sample = "".join(column.cells[:_SAMPLE])
    return len(UNSPACED_SCRIPTS.findall(sample)) > len(sample) / 4


@cache
def _analyzer(by_character: bool) -> Callable[[str], list[str]]:
    settings = {"analyzer": "char", "ngram_range": (1, 2)} if by_character else {"token_pattern": r"(?u)\b\w\w+\b"}
    return CountVectorizer(**settings).build_analyzer()


def _count_terms(column: TextColumn, by_character: bool) -> tuple[list[str], _Entries]:
    """All the terms of a column of text, sorted, and the number of times that each row holds each."""
    analyze, numbers = _analyzer(by_character), defaultdict[str, int](itertools.count().__next__)
    found = [list(map(numbers.__getitem__, analyze(cell))) for cell in column.cells]
    by_row = [found[code] for code in column.codes.tolist()]
    vocabulary = sorted(numbers)
    ranks = np.argsort([numbers[term] for term in vocabulary])
    rows = np.repeat(np.arange(len(by_row)), [len(terms) for terms in by_row])
    terms = ranks[np.fromiter(itertools.chain.from_iterable(by_row), np.intp, len(rows))]
    keys, counts = np.unique(rows * len(ranks) + terms, return_counts=True)
    rows, terms = np.divmod(keys, len(ranks))
    return vocabulary, _Entries(rows, terms, counts.astype(float))
