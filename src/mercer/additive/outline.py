"""From the terms that a user lists to those of a model, and from a table to the numbers that they read."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from mercer.compute.arrays import Floats
from mercer.errors import DataError, counted, listed, quoted, warn
from mercer.parameters import POSITIVE
from mercer.tables.cells import require_columns
from mercer.tables.encoder import TableEncoder
from mercer.tables.kinds import QUANTITY_KINDS, refuse_overflow
from mercer.terms import Column, Cubic, Factor, Periodic, Surface, Term

Name = Column | tuple[Any, Any]  # of a term: its column, a surface's two columns, or an interaction's two terms


@dataclass(frozen=True, eq=False)
class Outline:
    """A model's terms, and how their columns are read.

    Attributes
    ----------
    mains : the main effects. Their columns are a table's names, or a matrix's positions.
    pairs : the interactions, each as the numbers of its two main effects.
    offset, exposure : the columns that are added to f, as they are and as their logarithm; or None.
    encoder : None for a matrix.
    levels : for each factor, its values in order.
    """

    mains: list[Term]
    pairs: list[tuple[int, int]]
    offset: Column | None
    exposure: Column | None
    encoder: TableEncoder | None
    levels: dict[Column, list[Any]]

    @classmethod
    def learned(
        cls, X: Any, terms: Sequence[Any] | None, offset: Column | None, exposure: Column | None, encoder: TableEncoder
    ) -> Self:
        """That of a frame or a matrix. The encoder is for a frame, and is not yet fitted."""
        offset, exposure = (None if column is None else _column(column, X) for column in (offset, exposure))
        if terms is None:
            terms = [column for column in _usable_columns(X, encoder) if column not in (offset, exposure)]
        entries = [[_with_columns(side, X) for side in _sides(entry)] for entry in terms]
        if not entries and offset is None and exposure is None:
            raise DataError("There are no terms to fit. List some in terms, or give a table in which a column varies.")
        declared = _declared(entries)
        factors: list[Any] = [term.column for term in declared.values() if isinstance(term, Factor)]
        numbers = [column for term in declared.values() if not isinstance(term, Factor) for column in term.columns]
        numbers += [column for column in (offset, exposure) if column is not None]
        if both := [column for column in factors if column in numbers]:
            raise ValueError(f"The column {quoted(both[0])} cannot be both a factor and a number.")
        bare = [side for sides in entries for side in sides if not isinstance(side, Term) and side not in declared]
        levels: dict[Any, list[Any]]
        if is_table := isinstance(X, pd.DataFrame):
            encoder.kinds = _kinds(X, encoder, numbers, bare) | dict.fromkeys(factors, "category")
            levels = {name: encoder.categories_.get(name, []) for name in encoder.fit(X).columns_of("category")}
        else:
            levels = {column: np.unique(X[~np.isnan(X[:, column]), column]).tolist() for column in factors}
        implied = {column: (Factor if column in levels else Cubic)(column) for column in bare}
        mains, pairs = _structure(entries, implied | declared)
        return cls(mains, pairs, offset, exposure, encoder if is_table else None, levels)

    @property
    def columns(self) -> list[Column]:
        """Those that the model reads, in the order in which `read` gives them."""
        fixed = [column for column in (self.offset, self.exposure) if column is not None]
        return list(dict.fromkeys([*(column for term in self.mains for column in term.columns), *fixed]))

    @property
    def names(self) -> list[Name]:
        """Those of all the terms: the main effects, and then the interactions."""
        names = list(map(_name, self.mains))
        return [*names, *((names[first], names[second]) for first, second in self.pairs)]

    @property
    def memberships(self) -> list[tuple[int, ...]]:
        """For each term, the numbers of the one or two main effects that it is made of."""
        return [*((k,) for k in range(len(self.mains))), *self.pairs]

    def members(self, number: int) -> list[Term]:
        """The one or two main effects that a term is made of."""
        return [self.mains[k] for k in self.memberships[number]]

    def find(self, name: Any, table: Sequence[str] = ()) -> int:
        """The number of the term that has these columns, in any order. `table` has the names of all the columns."""
        wanted, table = list(_columns_in(name)), list(table)
        with contextlib.suppress(ValueError):
            wanted = [_column(column, pd.DataFrame(columns=table)) for column in wanted] if table else wanted
        for number, own in enumerate(self.names):
            if set(_columns_in(own)) == set(wanted):
                return number
        raise ValueError(f"The model has no term {name!r}. Its terms are {listed(self.names, 20)}.")

    def read(self, X: Any) -> Floats:
        """The `columns` as numbers. A factor's are the numbers of its levels. A missing cell or a new level is NaN."""
        columns: list[Any] = self.columns
        if self.encoder is None:
            found: dict[Any, Floats] = {column: X[:, column] for column in columns}
            refuse_overflow(X[:, columns], "X")
            for column, levels in self.levels.items():
                found[column] = _codes(column, found[column], levels)
        else:
            found = self.encoder.coded(X)
        return np.array([found[column] for column in columns]).reshape(len(columns), len(X)).T

    def offsets(self, rows: Floats) -> Floats:
        """What is added to f at rows that have been read."""
        total = np.zeros(len(rows))
        for column, is_logged in ((self.offset, False), (self.exposure, True)):
            if column is not None:
                values = rows[:, self.columns.index(column)]
                if len(bad := np.flatnonzero(~(values > (0 if is_logged else -np.inf)))):
                    needed = "An exposure must be above 0" if is_logged else "An offset cannot be missing"
                    raise DataError(f"{needed}, and {quoted(column)} has {values[bad[0]]:g}. Leave such rows out.")
                total += np.log(values) if is_logged else values
        return total


def _sides(entry: Any) -> list[Any]:
    """An entry of `terms` as one main effect, or as the two of an interaction."""
    sides = list(entry) if isinstance(entry, tuple | list) else [entry]
    if len(sides) not in (1, 2) or not all(isinstance(side, Term) or is_column(side) for side in sides):
        raise ValueError(
            f"terms holds {entry!r}. Each must be a column, a term from mercer.terms, or a pair of those for an "
            "interaction. There are no interactions of three."
        )
    return sides


def is_column(value: Any) -> bool:
    """Whether this can be a column's name or position."""
    return isinstance(value, str | Integral) and not isinstance(value, bool)


def _with_columns(side: Any, X: Any) -> Any:
    """A term or a bare column, under the names that X has."""
    if not isinstance(side, Term):
        return _column(side, X)
    if isinstance(side, Periodic) and not POSITIVE.accepts(side.period):
        raise ValueError(f"The period of {side!r} must be {POSITIVE.wanted}.")
    columns = [_column(column, X) for column in side.columns]
    if len(set(columns)) < len(columns):
        raise ValueError(f"{side!r} needs two different columns.")
    return replace(side, **dict(zip(("column", "second"), columns, strict=False)))


def _column(column: Any, X: Any) -> Column:
    is_table, width = isinstance(X, pd.DataFrame), X.shape[1]
    if is_table and (isinstance(column, str) or str(column) in X.columns):
        return require_columns([str(column)], X.columns.tolist(), "The table")[0]
    if not isinstance(column, Integral):
        raise ValueError(f"X has no column named {column!r}. Pass a data frame, or give positions from 0.")
    if not -width <= int(column) < width:
        raise ValueError(f"X has no column {column}. It has {counted(width, 'column')}, numbered from 0.")
    return X.columns[column] if is_table else int(column) % width


def _usable_columns(X: Any, encoder: TableEncoder) -> list[Column]:
    """All but a table's IDs, constant columns and free text. The encoder keeps the kinds that it finds."""
    if not isinstance(X, pd.DataFrame):
        return list(range(X.shape[1]))
    encoder.kinds = encoder.inferred_kinds(X) if encoder.kinds is None else encoder.kinds
    if texts := [name for name, kind in encoder.kinds.items() if kind in ("text", "string")]:
        warn(f"Left out, as free text: {listed(texts)}. To use such a column as a factor, list it in terms.")
    return [_column(name, X) for name in encoder.kinds if name not in texts]


def _kinds(X: pd.DataFrame, encoder: TableEncoder, numbers: list[Any], bare: list[Any]) -> dict[Any, str]:
    """The kinds of the columns that must be numbers, and of those that may be factors.

    One that must be a number and seems not to be is read as one anyway, which names a cell that is none.
    """
    given = encoder.kinds or {}
    kinds = dict(zip(require_columns(given, X.columns.tolist(), "The table"), given.values(), strict=True))
    encoder.keep = unknown = [name for name in (*numbers, *bare) if name not in kinds]
    kinds |= encoder.inferred_kinds(X, unknown)
    # A constant column has no kind of its own, and one with a single number beside its blanks has that of a category.
    usual = {
        name: "number" if name in numbers or X[name].dtype.kind in "iuf" else "category" for name in (*bare, *numbers)
    }
    is_given = {name for name in bare if name not in unknown and name not in numbers and kinds[name] == "category"}
    return usual | {name: kinds[name] for name in usual if kinds.get(name) in QUANTITY_KINDS or name in is_given}


def _declared(entries: list[list[Any]]) -> dict[Name, Term]:
    """The main effects whose kinds are given, by their names."""
    declared: dict[Name, Term] = {}
    for term in (side for sides in entries for side in sides if isinstance(side, Term)):
        if declared.setdefault(_name(term), term) != term:
            raise ValueError(
                f"terms holds both {declared[_name(term)]!r} and {term!r}. A column has one main effect: to give it "
                "another, such as a season beside a trend, copy the column."
            )
    return declared


def _structure(entries: list[list[Any]], by_name: dict[Any, Term]) -> tuple[list[Term], list[tuple[int, int]]]:
    """The main effects, in the order in which they first appear, and the interactions among them."""
    named = [[_name(side) if isinstance(side, Term) else side for side in sides] for sides in entries]
    mains = {name: by_name[name] for name in itertools.chain(*named)}
    columns = [column for term in mains.values() for column in term.columns]
    if shared := [column for column in columns if columns.count(column) > 1]:
        raise ValueError(f"The column {quoted(shared[0])} is in a Surface, which holds its main effect. List it once.")
    numbers, pairs = {name: k for k, name in enumerate(mains)}, dict[frozenset[Name], tuple[int, int]]()
    for first, second in (sides for sides in named if len(sides) == 2):
        if first == second:
            raise ValueError(f"An interaction needs two different terms, and terms pairs {first!r} with itself.")
        pairs.setdefault(frozenset((first, second)), (numbers[first], numbers[second]))
    return list(mains.values()), list(pairs.values())


def _name(term: Term) -> Name:
    return (term.column, term.second) if isinstance(term, Surface) else term.column


def _columns_in(name: Any) -> Iterator[Any]:
    if isinstance(name, Term):
        yield from name.columns
    elif isinstance(name, tuple | list):
        yield from itertools.chain(*map(_columns_in, name))
    else:
        yield name


def _codes(column: Column, values: Floats, levels: list[float]) -> Floats:
    codes = pd.Index(levels, dtype=float).get_indexer(values)
    if len(new := np.unique(values[(codes < 0) & ~np.isnan(values)])):
        warn(f"The column {column} has new levels, which count as missing. New: {listed(new.tolist(), 3)}.")
    return np.where(codes < 0, np.nan, codes)
