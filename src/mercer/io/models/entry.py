"""How one class is held in a model file, and the tests with which the values that are read are checked."""

import inspect
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mercer.sklearn_private import ATTACHED_STATE, OUTPUT_CONFIG, metadata_requests, restore_metadata_requests

SECTIONS = ("parameters", "defaults", "state", "extra", "requests", "output", "outline")

_CONTAINERS = ("default", "pandas", "polars")


def require(condition: object, fault: str) -> None:
    """Raise a ValueError that names the fault, unless the condition holds, as it does in every sound file."""
    if not condition:
        raise ValueError(fault)


def is_array(value: Any, shape: tuple[int, ...], kinds: str = "f", finite: bool = True) -> bool:
    """Whether the value has this shape and one of these kinds of dtype, and is finite if it has to be."""
    if not isinstance(value, np.ndarray) or value.shape != shape or value.dtype.kind not in kinds:
        return False
    return not finite or value.dtype.kind != "f" or bool(np.isfinite(value).all())


def is_vector(value: Any, kinds: str = "f") -> bool:
    """Whether the value is a finite array of one dimension, whatever its length."""
    return is_array(value, (np.size(value),), kinds)


def are_indices(value: Any, size: float = math.inf) -> bool:
    """Whether the value is a vector of positions in something of this size."""
    return is_vector(value, "iu") and bool(((value >= 0) & (value < size)).all())


def are_labels(value: Any) -> bool:
    """Whether the value is a vector of two or more classes, sorted and each given once."""
    return is_vector(value, "biufSUMmO") and len(value) >= 2 and bool((value[:-1] < value[1:]).all())


def are_strings(value: Any) -> bool:
    """Whether the value is a list of strings, each given once."""
    return type(value) is list and all(type(item) is str for item in value) and len(set(value)) == len(value)


def is_count(value: Any, least: int = 0) -> bool:
    """Whether the value is an integer, and at least this one. A truth value is not an integer."""
    return type(value) is int and value >= least


def is_number(value: Any) -> bool:
    """Whether the value is one number. It may be infinite or NaN."""
    return type(value) in (int, float)


@dataclass(frozen=True)
class Entry:
    """An object is its constructor's parameters and, once it is fitted, its state.

    Attributes
    ----------
    name : its `type` in a file. Once released, a name never changes, wherever the class moves.
    state : the attributes that every fitted instance has. A file spells them without their outer underscores.
    optional : those that only some have.
    derived : attributes that are not written, because they are caches or `finish` makes them again.
    finish : run on an instance that was read, unless it is not yet fitted. It raises if its parts do not fit together.
    foreign : the class is scikit-learn's, whose attributes vary by release, so unlisted ones are written too.
    parameters : an instance's constructor arguments, where they are not its attributes of the same names.
    screen : run on the arguments that were read, where the constructor would hide a fault in them.
    outlined : nothing is known of how its parts must agree, so its record has a digest of their sizes and types.
    """

    name: str
    cls: type
    state: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    derived: tuple[str, ...] = ()
    finish: Callable[[Any], None] | None = None
    foreign: bool = False
    parameters: Callable[[Any], dict[str, Any]] | None = None
    screen: Callable[[dict[str, Any]], None] | None = None
    outlined: bool = False

    def split(self, instance: Any) -> dict[str, dict[str, Any]]:
        """The sections of the object's record. Whatever the entry does not list is under "extra"."""
        signature = inspect.signature(self.cls).parameters
        given = self.parameters(instance) if self.parameters else {key: getattr(instance, key) for key in signature}
        defaults = {key: value for key, value in given.items() if _is_same(value, signature[key].default)}
        # Of what scikit-learn attaches, requests have their own section, and callbacks belong to the running program.
        kept, skipped = (*self.state, *self.optional), (*given, *self.derived, *ATTACHED_STATE)
        rest = {key: value for key, value in vars(instance).items() if key not in skipped}
        output = {} if self.foreign else rest.pop(OUTPUT_CONFIG, {})  # in a foreign class's record it is an extra
        sections = {
            "parameters": {key: value for key, value in given.items() if key not in defaults},
            "defaults": defaults,
            "state": {key.strip("_"): rest[key] for key in kept if key in rest},
            "extra": {key: value for key, value in rest.items() if key not in kept},
            "requests": metadata_requests(instance),
            "output": output,
        }
        return sections | {"outline": _outline(sections) if self.outlined else {}}

    def join(self, sections: dict[str, dict[str, Any]]) -> Any:
        """The object again. A parameter that its class has since gained takes its default."""
        is_whole = sections["outline"] == (_outline(sections) if self.outlined else {})
        require(is_whole, f"the parts of {self.name} are not those that were saved")
        signature = inspect.signature(self.cls).parameters
        # One that scikit-learn has since dropped does not matter if nobody had set it.
        defaults = {key: value for key, value in sections["defaults"].items() if key in signature or not self.foreign}
        if self.screen:
            self.screen(defaults | sections["parameters"])
        instance = self.cls(**defaults, **sections["parameters"])
        attributes = {key.strip("_"): key for key in (*self.state, *self.optional)}
        state, extra = sections["state"], sections["extra"]
        unknown = [key for key in state if key not in attributes]
        unknown += [key for key in extra if not self.foreign or hasattr(self.cls, key) or key in signature]
        require(not unknown, f"{self.name} has no state named {unknown}")
        vars(instance).update({attributes[key]: value for key, value in state.items()}, **extra)
        if state:
            absent = [key.strip("_") for key in self.state if key not in vars(instance)]
            require(not absent, f"{self.name} lacks {absent}")
            _check_features(instance)
        if self.finish and (state or not attributes):
            self.finish(instance)
        if sections["requests"]:
            restore_metadata_requests(instance, sections["requests"])
        if output := sections["output"]:
            require(
                output in [{"transform": name} for name in _CONTAINERS], f"{self.name}'s output is of no known type"
            )
            instance.set_output(**output)
        return instance


def _outline(sections: dict[str, dict[str, Any]]) -> dict[str, int]:
    """A digest that is the same before saving and after loading, under any release of scikit-learn."""
    parts = [sections[name] for name in ("parameters", "defaults", "state", "extra")]
    return {"crc32": zlib.crc32(repr(_sizes(parts)).encode())}


def _sizes(value: Any) -> Any:
    """The integers in a value, and the shapes and kinds of its arrays. An object within has a record of its own."""
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.kind, _sizes(value.ravel().tolist() if value.dtype == object else None)
    if type(value) in (list, tuple, dict):
        return [_sizes(item) for item in (value.values() if isinstance(value, dict) else value)]
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    return value.shape if sparse.issparse(value) else None


def _check_features(instance: Any) -> None:
    state, name = vars(instance), type(instance).__name__
    require(is_count(state.get("n_features_in_", 0)), f"{name}'s number of features is not a count")
    if "feature_names_in_" in state:
        are_named = is_array(state["feature_names_in_"], (instance.n_features_in_,), "O")
        require(are_named, f"{name}'s features do not have one name each")


def _is_same(value: Any, default: Any) -> bool:
    return value is default or (
        type(value) is type(default) and isinstance(value, str | int | float) and value == default
    )
