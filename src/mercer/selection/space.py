"""What a `param_grid` asks for: settings that are given or drawn, and parameters whose ranges come from the data."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid, ParameterSampler

from mercer.selection.study import Setting, find_machine

_DRAWS = 10  # as in `RandomizedSearchCV`


@dataclass(frozen=True)
class SearchSpace:
    """Each of the `given` settings is tried, either as it is or with ranges for the machine's parameters.

    Attributes
    ----------
    has_ranges : whether there are any such ranges.
    names : the parameters that get one; or None for all that can, less those that are `fixed`.
    """

    given: list[Setting]
    has_ranges: bool
    names: list[str] | None = None
    fixed: frozenset[str] = frozenset()

    @classmethod
    def of(cls, estimator: BaseEstimator, grid: Any, n_iter: int | None, random_state: Any) -> Self:
        names = [item for item in grid if isinstance(item, str)] if isinstance(grid, list | tuple) else []
        if names:
            grid = [item for item in grid if not isinstance(item, str)] or None
        if grid is None:
            if n_iter is not None:
                raise ValueError("n_iter counts draws from param_grid, which has no values. Give some, or unset it.")
            return cls([{}], True, names or None)
        given = _settings(grid, n_iter, random_state)
        keys = {key for setting in given for key in setting}
        if both := keys.intersection(names):
            raise ValueError(f"param_grid gives values for {sorted(both)}, and also asks for a range. Keep only one.")
        if names:
            return cls(given, True, names)
        prefix, machine = find_machine(estimator)
        if not keys or machine is None or any(key.startswith(prefix) or prefix.startswith(f"{key}__") for key in keys):
            return cls(given, False)
        return cls(given, True, None, frozenset(prefix + name for name in _set_parameters(machine)))


def _settings(grid: Any, n_iter: int | None, random_state: Any) -> list[Setting]:
    parts = grid if isinstance(grid, list | tuple) else [grid]
    are_drawn = any(hasattr(values, "rvs") for part in parts if isinstance(part, Mapping) for values in part.values())
    if are_drawn or n_iter is not None:
        return list(ParameterSampler(grid, n_iter or _DRAWS, random_state=random_state))
    return list(ParameterGrid(grid))


def _set_parameters(owner: Any) -> list[str]:
    """The parameters that are not at their defaults, and those of its kernel that are not."""
    defaults, names = inspect.signature(type(owner)).parameters, []
    for name, value in owner.get_params(deep=False).items():
        if hasattr(value, "get_params") and not isinstance(value, type):
            names += [f"{name}__{inner}" for inner in _set_parameters(value)]
        elif repr(value) != repr(defaults[name].default):
            names.append(name)
    return names
