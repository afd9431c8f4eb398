"""Values as JSON and back. What JSON lacks is an object whose `type` is named here or in the catalogue."""

import math
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.interpolate import BSpline
from scipy.stats.distributions import rv_frozen
from sklearn import metrics
from sklearn.utils import Bunch

from mercer.compute.arrays import Array, Matrix
from mercer.errors import ModelFileError
from mercer.io.models.archive import ARRAY_KINDS, Archive, array_name
from mercer.io.models.catalogue import entry_named, entry_of
from mercer.io.models.entry import SECTIONS, Entry, is_array, is_count, is_number, require
from mercer.io.models.ordinary import function_name, function_named
from mercer.sklearn_private import metric_of, scorer_arguments

SPARSE = {
    "csr_array": sparse.csr_array,
    "csc_array": sparse.csc_array,
    "csr_matrix": sparse.csr_matrix,
    "csc_matrix": sparse.csc_matrix,
}

# The functions of `sklearn.metrics` that a scorer may apply. They compute, and nothing else.
METRICS = {name for name in metrics.__all__ if name.endswith(("_score", "_error", "_loss", "_deviance", "_corrcoef"))}


class Writer:
    """Turns a model into a JSON tree, and collects the arrays that the tree names."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._numbers: dict[int, int] = {}

    def write(self, value: Any, where: str) -> Any:
        """The JSON for a value. Messages call it `where`, which is a path such as `model.steps[0]`."""
        if isinstance(value, np.bool_ | np.integer | np.floating | np.str_) and value.dtype.char not in "gm":
            value = value.item()
        if type(value) is float and not math.isfinite(value):
            return {"type": "float", "value": str(value)}
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) is list:
            return [self.write(item, f"{where}[{number}]") for number, item in enumerate(value)]
        if type(value) is dict:
            values = [self.write(item, f"{where}[{key!r}]") for key, item in value.items()]
            return {"type": "dict", "keys": self.write(list(value), where), "values": values}
        if type(value) in (np.ndarray, np.memmap) and value.dtype.kind in ARRAY_KINDS:
            return {"type": "array", "file": self._file(value), "shape": list(value.shape)}
        if entry := entry_of(type(value)):
            return self._record(entry, value, where)
        if (parts := _parts(value)) is None:
            raise ModelFileError(_refusal(value, where))
        return {key: self.write(part, where) for key, part in parts.items()}

    def _file(self, array: Array) -> str:
        if id(array) not in self._numbers:  # the list keeps each array alive, and so its id unique
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return array_name(self._numbers[id(array)])

    def _record(self, entry: Entry, instance: Any, where: str) -> dict[str, Any]:
        sections = entry.split(instance)
        if sections["extra"] and not entry.foreign:
            raise ModelFileError(
                f"{where} has attributes that a model file does not hold: {', '.join(sections['extra'])}. "
                "If they are your own, remove them before saving."
            )
        record: dict[str, Any] = {"type": entry.name}
        for name, section in sections.items():
            for key, item in section.items():
                if not entry.foreign and function_name(item):  # as a kernel or a null space, it could not be checked
                    raise ModelFileError(_refusal(item, f"{where}.{key}"))
                record.setdefault(name, {})[key] = self.write(item, f"{where}.{key}")
        return record


def _parts(value: Any) -> dict[str, Any] | None:
    """A container or constant as its `type` and the fields that `_BUILDERS` takes."""
    kind = type(value)
    if kind in (tuple, set, frozenset):
        return {"type": kind.__name__, "items": list(value) if kind is tuple else sorted(value, key=repr)}
    if kind in (slice, range):
        return {"type": kind.__name__, "start": value.start, "stop": value.stop, "step": value.step}
    if kind is bytes:
        return {"type": "bytes", "hex": value.hex()}
    if isinstance(value, np.dtype) and value.kind in ARRAY_KINDS + "O":
        return {"type": "dtype", "name": value.str}
    if kind is type and (value in (bool, int, float, object) or issubclass(value, np.number | np.bool_)):
        return {"type": "scalar_type", "name": np.dtype(value).str}
    if kind is np.ma.MaskedArray:  # what lies under the mask may be memory that was never set
        data = np.where(np.ma.getmaskarray(value), np.zeros((), value.dtype), value.data)
        return {"type": "masked", "data": data, "mask": np.ma.getmaskarray(value)}
    if kind is np.ndarray and value.dtype.kind == "O":
        return {"type": "objects", "shape": list(value.shape), "items": list(value.flat)}
    if kind in SPARSE.values():
        arrays = {"data": value.data, "indices": value.indices, "indptr": value.indptr}
        return {"type": "sparse", "layout": kind.__name__, "shape": list(value.shape), **arrays}
    if kind is np.random.RandomState:
        return {"type": "random_state", "state": value.get_state()}
    if isinstance(value, rv_frozen) and type(family := vars(value)["dist"]) is type(vars(stats).get(family.name)):
        return {"type": "distribution", "name": family.name, "arguments": value.args, "keywords": value.kwds}
    if (name := metric_of(value)) in METRICS and (arguments := scorer_arguments(value, vars(metrics)[name])):
        return {"type": "scorer", "metric": name, **arguments}
    if function := function_name(value):
        return {"type": "function", "name": function}
    if kind is Bunch:
        return {"type": "bunch", "items": dict(value)}
    if kind is BSpline:
        return {
            "type": "spline",
            "knots": value.t,
            "coef": value.c,
            "degree": value.k,
            "extrapolate": value.extrapolate,
        }
    if value is pd.NA:
        return {"type": "missing"}
    if isinstance(value, pd.Index):
        return {"type": "index", "values": value.to_numpy()}
    if kind is pd.Series:
        return {"type": "series", "name": value.name, "values": value.to_numpy()}
    if kind is pd.DataFrame:
        return {"type": "frame", "names": value.columns, "columns": [column.to_numpy() for _, column in value.items()]}
    return None


def _refusal(value: Any, where: str) -> str:
    if callable(value) and hasattr(value, "__name__"):
        what = f"{where} is the {'class' if isinstance(value, type) else 'function'} {value.__name__}"
        cure = "Use a built-in kernel, loss, null space or step, a scorer's name, or in a step a NumPy ufunc"
    elif isinstance(value, Iterator):
        what, cure = f"{where} is an iterator", "Fit with a list of its items"
    elif hasattr(value, "transform"):
        what, cure = f"{where} is the step {type(value).__name__}", "Apply that step before the model that you save"
    else:
        what, cure = (
            f"{where} is of the class {type(value).__name__}",
            "Use a built-in one, or register a kernel or loss",
        )
    return (
        f"{what}, which a model file cannot hold: loading one runs no code. {cure}; or save this model with "
        "pickle or joblib, which works within one version of each library."
    )


def read(node: Any, archive: Archive) -> Any:
    """The value that a JSON tree stands for. The only classes ever built are those listed here and in the catalogue."""
    # No level of the tree takes more than one frame, so that Python's stack outlasts the limit on nesting.
    if isinstance(node, list):
        return list(map(read, node, repeat(archive)))
    if not isinstance(node, dict):
        return node
    kind, fields = node["type"], {key: value for key, value in node.items() if key != "type"}
    if kind == "array":
        array = archive.array(fields["file"])
        require(list(array.shape) == fields.get("shape", list(array.shape)), f"{fields['file']} has changed shape")
        return array
    if kind in _BUILDERS:
        are_lists = all(isinstance(fields[name], list) for name in _LISTS.get(kind, ()))
        require(are_lists, f"the items of a {kind} are not a list")
        return _BUILDERS[kind](**dict(zip(fields, map(read, fields.values(), repeat(archive)), strict=True)))
    if (entry := entry_named(kind)) is None:
        raise ValueError(f"the type {kind!r} is unknown; a kernel or loss of your own must be registered first")
    require(set(fields) <= set(SECTIONS), f"{kind} has unknown sections")
    sections = {}
    for name in SECTIONS:
        sections[name] = {key: read(value, archive) for key, value in fields.get(name, {}).items()}
    return entry.join(sections)


def _dtype(name: str) -> np.dtype:
    dtype = np.dtype(str(name))
    require(dtype.kind in ARRAY_KINDS + "O", f"the dtype {name!r} is unknown")
    return dtype


def _objects(shape: list[int], items: list[Any]) -> Array:
    require(all(map(is_count, shape)), "an array's shape is not a list of counts")
    return np.fromiter(items, object, len(items)).reshape(shape)


def _masked(data: Array, mask: Array) -> Array:
    require(is_array(mask, data.shape, "b"), "a mask is not of its array's shape")
    return np.ma.MaskedArray(data, mask)


def _column(values: Array) -> Array:
    """Check that the values are a vector, since pandas would repeat a single value down a whole column."""
    require(isinstance(values, np.ndarray) and values.ndim == 1, "a column is not a vector")
    return values


def _sparse(layout: str, shape: list[int], data: Array, indices: Array, indptr: Array) -> Matrix:
    """Build a sparse matrix, after checking its indices, which compiled code trusts."""
    require(all(map(is_count, shape)), "a matrix's shape is not a pair of counts")
    height, width = shape if layout.startswith("csr") else shape[::-1]
    require(data.dtype.kind in "biuf" and indices.dtype.kind == indptr.dtype.kind == "i", "a matrix is not numeric")
    require(indptr.shape == (height + 1,) and data.shape == indices.shape == (indptr[-1],), "a matrix's sizes disagree")
    require(indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all(), "a matrix's rows overlap")
    require(((indices >= 0) & (indices < width)).all(), "a matrix has an index out of range")
    return SPARSE[layout]((data, indices, indptr), shape=tuple(shape))


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    require(0 <= state[2] <= len(state[1]), "a random state's position is out of range")
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


def _distribution(name: str, arguments: tuple[float, ...], keywords: dict[str, float]) -> rv_frozen:
    family = vars(stats).get(name)
    require(isinstance(family, stats.rv_continuous | stats.rv_discrete), f"the distribution {name!r} is unknown")
    are_numbers = type(arguments) is tuple and all(map(is_number, [*arguments, *keywords.values()]))
    require(are_numbers, "a distribution's parameters are not numbers")
    return family(*arguments, **keywords)


def _scorer(metric: str, greater_is_better: bool, response_method: Any, keywords: dict[str, Any]) -> Any:
    require(metric in METRICS, f"the metric {metric!r} is unknown")
    settings = {"greater_is_better": greater_is_better, "response_method": response_method}
    return metrics.make_scorer(vars(metrics)[metric], **settings, **keywords)


# These fields are iterated over, which would never end if one were a long enough range.
_LISTS = {
    **dict.fromkeys(("tuple", "set", "frozenset"), ("items",)),
    "objects": ("shape", "items"),
    "dict": ("keys", "values"),
    "sparse": ("shape",),
    "frame": ("columns",),
}

_BUILDERS: dict[str, Callable[..., Any]] = {
    "float": lambda value: float(value),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "tuple": lambda items: tuple(items),
    "set": lambda items: set(items),
    "frozenset": lambda items: frozenset(items),
    "slice": lambda start, stop, step: slice(start, stop, step),
    "range": lambda start, stop, step: range(start, stop, step),
    "bytes": lambda hex: bytes.fromhex(hex),
    "dtype": _dtype,
    "scalar_type": lambda name: _dtype(name).type,
    "masked": _masked,
    "objects": _objects,
    "sparse": _sparse,
    "random_state": _random_state,
    "distribution": _distribution,
    "scorer": _scorer,
    "function": function_named,
    "bunch": lambda items: Bunch(**items),
    "spline": lambda knots, coef, degree, extrapolate: BSpline(knots, coef, degree, extrapolate),
    "missing": lambda: pd.NA,
    "index": lambda values: pd.Index(_column(values)),
    "series": lambda name, values: pd.Series(_column(values), name=name),
    "frame": lambda names, columns: pd.DataFrame(dict(enumerate(map(_column, columns)))).set_axis(
        names, axis="columns"
    ),
}
