"""What a kernel needs of a table: bits and counts as they are, strings as strings, and its own columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from mercer.errors import DataError, listed
from mercer.kernels import BlackBox, ChiSquared, FeatureMap, Kernel, Spectrum, Tanimoto
from mercer.kernels.algebra import Columns, Composite
from mercer.kernels.given import AdditiveChiSquared
from mercer.registry import KERNELS
from mercer.tables.cells import require_columns
from mercer.tables.encoder import TableEncoder
from mercer.tables.kinds import is_named_as_id


def takes_counts(kernel: Any) -> bool:
    """Whether standardising would ruin the kernel, or a part of it."""
    if isinstance(kernel, Composite):
        return any(map(takes_counts, kernel.parts))
    cls = KERNELS.names.get(kernel, str) if isinstance(kernel, str) else type(kernel)
    return issubclass(cls, Tanimoto | ChiSquared | AdditiveChiSquared)


def takes_columns(kernel: Any) -> bool:
    """Whether the kernel speaks of a table's own columns, and not of features."""
    return isinstance(kernel, Kernel) and not kernel.numeric


def needed_kinds(kernel: Any, X: pd.DataFrame, encoder: TableEncoder, may_be_unscaled: bool) -> dict[str, str]:
    """The kinds of the columns that the kernel reads."""
    names = X.columns.tolist()
    strings, others, unscaled = set[str](), set[str](), set[str]()
    for part, read in _readers(kernel, names) if takes_columns(kernel) else [(kernel, names)]:
        text = [name for name in read if X[name].dtype.kind in "OSU" and (len(read) == 1 or not is_named_as_id(name))]
        if isinstance(part, Spectrum) and len(text) != 1:
            raise DataError(
                f"{part!r} compares the strings of one column, and the table offers {listed(text) or 'none'}. "
                "Choose one with Spectrum().on(name)."
            )
        if isinstance(part, Spectrum) or (isinstance(part, BlackBox | FeatureMap) and len(read) == len(text) == 1):
            strings.update(text)
        else:
            others.update(read)
            unscaled.update(read if may_be_unscaled and takes_counts(part) else ())
    kinds = encoder.inferred_kinds(X, others - strings, unscaled) | dict.fromkeys(strings, "string")
    return {name: kinds[name] for name in names if name in kinds}


def on_features(kernel: Kernel, names: list[str], encoder: TableEncoder, is_picked: bool = False) -> Kernel:
    """A kernel on the columns `names`, as one on the features that a fitted encoder makes of them."""
    if isinstance(kernel, Columns):
        return on_features(kernel.kernel, _picked(kernel, names), encoder, is_picked=True)
    if isinstance(kernel, Composite) and kernel.shares_points:
        parts = {name: part for name, part in kernel.get_params(deep=False).items() if isinstance(part, Kernel)}
        return clone(kernel).set_params(
            **{k: on_features(part, names, encoder, is_picked) for k, part in parts.items()}
        )
    wanted, owners, kinds = set(names), encoder.feature_columns(), encoder.kinds_
    own = [k for k, owner in enumerate(owners) if owner in wanted]
    strings = [k for k in own if kinds[owners[k]] == "string"]
    if len(strings) == 1 and (isinstance(kernel, Spectrum) or (not kernel.numeric and own == strings)):
        return kernel.on(strings[0])
    if not (own := [k for k in own if k not in strings]):
        raise DataError(f"{kernel!r} gets no features from {listed(names)}, which are constant, IDs or strings.")
    return kernel if len(own) == len(owners) and not is_picked else kernel.on(own)


def _readers(kernel: Kernel, names: list[str]) -> Iterator[tuple[Kernel, list[str]]]:
    """Each simple part of a kernel, with the columns that it reads."""
    if not (isinstance(kernel, Composite) and kernel.shares_points):
        yield kernel, names
        return
    for part in kernel.parts:
        yield from _readers(part, _picked(kernel, names) if isinstance(kernel, Columns) else names)


def _picked(kernel: Columns, names: list[str]) -> list[str]:
    if isinstance(np.ravel(kernel.columns)[0], str):
        return require_columns(np.ravel(kernel.columns).tolist(), names, "The table")
    return [names[position] for position in kernel.positions(np.empty((0, len(names))))]
