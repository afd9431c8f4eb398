"""Rows that depend on each other, and so must share a fold: copies of one row, and the rows of one identifier."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mercer.cli.examples import Examples
from mercer.compute.arrays import Collection, Indices
from mercer.errors import counted, quoted
from mercer.tables.columns import TextColumn
from mercer.tables.kinds import is_named_as_id, names_individuals

_MANY = 20  # with fewer values, an ID or a code is a list of categories, such as of shops, which new rows will share
_FEW_INDIVIDUALS = 5  # with fewer numbers, a column `patient` may be a flag or a count
_CODE = re.compile(r"([^\d]*)\d+|()[0-9a-fA-F-]{16,}")  # such as P0017, or a hash
_LARGEST_SHARE = 1 / 5  # of the rows; a second cause may not chain the groups into one that outgrows a fold
_CHANCE_PAIRS = 1.2  # times the pairs of equal rows that independent columns would give; fewer are no sign of copying
_CHANCE_COPIES = 10  # a row that chance would repeat so often will be seen again
_COLUMNS_WEIGHED = 1000


class Grouping(NamedTuple):
    """Each row's group, or None if the rows are independent; and the causes that were found without being asked for."""

    groups: Indices | None = None
    columns: tuple[str, ...] = ()
    copies: int = 0  # rows that repeat an earlier one

    @property
    def causes(self) -> str:
        named = [f"rows with the same {quoted(name)}" for name in self.columns]
        return " and ".join(named + [f"identical rows ({counted(self.copies, 'repeat')})"] * bool(self.copies))


def find_groups(examples: Examples) -> Grouping:
    """The groups of `--group`, or else of the repeated identifiers; and those of identical rows."""
    groups, columns = examples.groups, list[str]()
    for name, codes in _identifiers(examples) if groups is None else ():
        if (joined := _joined(groups, codes)) is not groups:
            groups, columns = joined, [*columns, name]
    copies = _copies(examples.X[list(examples.schema.columns)] if examples.schema.columns else examples.X)
    if copies is None or (joined := _joined(groups, copies)) is groups:
        return Grouping(groups, tuple(columns))
    return Grouping(joined, tuple(columns), len(copies) - int(copies.max()) - 1)


def _identifiers(examples: Examples) -> list[tuple[str, Indices]]:
    """The repeated identifiers, with a number for each row. Those of individuals come first, and then the finest."""
    kinds, found = examples.schema.columns or {}, []
    named = [
        name for name, kind in kinds.items() if kind == "category" or is_named_as_id(name) or names_individuals(name)
    ]
    columns = {name: examples.X[name] for name in named} | dict(examples.aside.items())
    for name, values in columns.items():
        text = TextColumn.of(name, values, examples.schema.missing).text()
        codes, cells = pd.factorize(text)
        is_measure = values.dtype.kind == "f" and (values % 1 > 0).any()
        if len(cells) == text.count() or is_measure or name == examples.shaping.get("time"):
            continue
        if _is_identifier(name, cells, name in examples.identifiers):
            found.append((not names_individuals(name), -len(cells), name, _apart(codes, codes < 0)))
    return [(name, codes) for *_, name, codes in sorted(found, key=lambda entry: entry[:3])]


def _is_identifier(name: str, cells: Any, was_left_out: bool) -> bool:
    """By its name and its distinct cells. A few words under `subject` or `animal` are kinds, and not individuals."""
    if len(cells) >= _MANY:
        return was_left_out or is_named_as_id(name) or names_individuals(name) or _are_codes(cells)
    if is_named_as_id(name):
        return names_individuals(name) and len(cells) > 1
    return names_individuals(name) and len(cells) >= _FEW_INDIVIDUALS and all(map(_CODE.fullmatch, cells))


def _are_codes(cells: Any) -> bool:
    """Whether the cells are numbers after one prefix, or hashes."""
    prefixes = {found and (found[1] or found[2] is not None) for found in map(_CODE.fullmatch, cells)}
    return len(prefixes) == 1 and bool(prefixes.pop())


def _apart(codes: Indices, alone: Any) -> Indices:
    """The same groups numbered from 0, but with one of its own for each of the rows that are `alone`."""
    return pd.factorize(np.where(alone, -1 - np.arange(len(codes)), codes))[0]


def _joined(groups: Indices | None, others: Indices) -> Indices | None:
    """The finest groups that keep both whole; or `groups` itself, if that changes nothing or makes one too large."""
    if groups is None:
        return others
    first = groups.max() + 1
    size = first + others.max() + 1
    links = sparse.coo_array((np.ones(len(groups)), (groups, first + others)), shape=(size, size))
    count, parts = connected_components(links, directed=False)
    limit = max(np.bincount(groups).max(), _LARGEST_SHARE * len(groups))
    return groups if count == first or np.bincount(parts[groups]).max() > limit else parts[groups]


def _copies(X: Collection) -> Indices | None:
    """A number for each row, which identical rows share; None if chance explains those that there are.

    Where a few columns of few values repeat by chance, new rows will repeat them too, and the score should count that.
    """
    codes = pd.factorize(np.fromiter(map(hash, _row_bytes(X)), np.int64))[0]
    sizes, n = np.bincount(codes), len(codes)
    if not (pairs := float(sizes @ (sizes - 1))):
        return None
    chance_pairs, chance_copies = n * (n - 1.0), np.full(n, n - 1.0)
    for column in _columns(X):
        cells = pd.factorize(column, use_na_sentinel=False)[0]
        shares = np.bincount(cells) / n
        chance_pairs, chance_copies = chance_pairs * float(shares @ shares), chance_copies * shares[cells]
        if pairs >= _CHANCE_PAIRS * chance_pairs and chance_copies.max() < _CHANCE_COPIES:
            break
    codes = _apart(codes, chance_copies >= _CHANCE_COPIES)
    return codes if pairs >= _CHANCE_PAIRS * chance_pairs and codes.max() + 1 < n else None


def _row_bytes(X: Collection) -> Iterator[bytes]:
    if sparse.issparse(X):
        X = X.copy()
        X.eliminate_zeros()
        ends = zip(X.indptr[:-1].tolist(), X.indptr[1:].tolist(), strict=True)
        return (X.indices[start:stop].tobytes() + X.data[start:stop].tobytes() for start, stop in ends)
    if isinstance(X, pd.DataFrame):
        words = [pd.factorize(column)[0] for _, column in X.select_dtypes(exclude="number").items()]
        X = np.column_stack([X.select_dtypes("number").to_numpy(float, na_value=np.inf), *words])
    return (row.tobytes() for row in X + 0.0)  # the sum makes a negative zero positive


def _columns(X: Collection) -> Iterator[Any]:
    """The columns that tell most about a row: of a sparse matrix, the fullest."""
    if isinstance(X, pd.DataFrame):
        return (column for _, column in X.items())
    if not sparse.issparse(X):
        return iter(X.T)
    used, positions, counts = np.unique(X.indices, return_inverse=True, return_counts=True)
    X = sparse.csr_array((X.data, positions, X.indptr), shape=(X.shape[0], len(used))).tocsc()
    return (X[:, [k]].toarray().ravel() for k in np.argsort(-counts)[:_COLUMNS_WEIGHED])
