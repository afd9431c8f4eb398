"""Rules for constructor arguments, which are stored as given and checked when they are used."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rule:
    """A test of a value, and what to tell the user that it must be."""

    accepts: Callable[[Any], bool]
    wanted: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(lambda value: self.accepts(value) or other.accepts(value), f"{self.wanted}, or {other.wanted}")


def number(wanted: str, test: Callable[[Any], bool], kind: type = Real) -> Rule:
    kinds = (float, int, kind) if kind is Real else (int, kind)  # the abstract kind alone is slow to test
    return Rule(lambda value: isinstance(value, kinds) and bool(test(value)), wanted)


def one_of(*options: str | None) -> Rule:
    wanted = " or ".join(map(repr, options))
    return Rule(lambda value: (value is None or isinstance(value, str)) and value in options, wanted)


def instance_of(kind: Any, wanted: str) -> Rule:
    return Rule(lambda value: isinstance(value, kind), wanted)


def _are_non_negative(value: Any) -> bool:
    values = np.asarray(value)
    return values.ndim <= 1 and values.dtype.kind in "iuf" and bool((np.isfinite(values) & (values >= 0)).all())


NONE = one_of(None)
BOOLEAN = instance_of(bool | np.bool_, "True or False")
CALLABLE = Rule(callable, "a function")
FINITE = number("a finite number", math.isfinite)
POSITIVE = number("a finite number above 0", lambda value: 0 < value < math.inf)
POSITIVE_OR_INFINITE = number("a number above 0", lambda value: value > 0)
NON_NEGATIVE = number("a finite number, 0 or more", lambda value: 0 <= value < math.inf)
NON_NEGATIVE_EACH = Rule(_are_non_negative, "a finite number, 0 or more, or an array of them")
FRACTION = number("a number between 0 and 1", lambda value: 0 < value < 1)
WHOLE = number("an integer, 0 or more", lambda value: value >= 0, Integral)
COUNT = number("an integer, 1 or more", lambda value: value >= 1, Integral)
GAMMA = NON_NEGATIVE | one_of("scale", "auto")
SEED = WHOLE | instance_of(np.random.RandomState, "a RandomState") | NONE

# How a fit or a search runs.
RUNNING = {
    "n_jobs": number("an integer other than 0", lambda value: value != 0, Integral) | NONE,
    "max_time": POSITIVE_OR_INFINITE | NONE,
    "verbose": BOOLEAN | WHOLE,
}


def check_parameters(owner: Any, rules: Mapping[str, Rule], title: str = "") -> None:
    """Raise a ValueError for the first attribute of `owner` that breaks its rule."""
    for name, value in vars(owner).items():
        if name in rules and not rules[name].accepts(value):
            raise ValueError(
                f"The {name!r} parameter of {title or type(owner).__name__} must be {rules[name].wanted}. "
                f"Got {value!r}."
            )


def interval_shares(level: float) -> tuple[float, float]:
    """The shares of a distribution that lie below the two ends of its central interval."""
    if not FRACTION.accepts(level):
        raise ValueError(f"level must be between 0 and 1, such as 0.9. Got {level!r}.")
    return (1 - level) / 2, (1 + level) / 2
