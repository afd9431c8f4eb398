"""A kernel's learnable parameters, as numbers that have no bounds."""

import math
from functools import reduce

import numpy as np
from scipy.special import expit, logit

from mercer.compute.arrays import Floats
from mercer.kernels import Kernel, Learnable

_NEAREST_BOUND = 0.95  # of the bound, where a parameter starts if it is nearer: it could never leave the bound itself


class Slot:
    """One learnable parameter. What is learned is its offset from its first value, on a scale that has no bounds."""

    def __init__(self, kernel: Kernel, name: str, how: Learnable) -> None:
        *path, self._attribute = name.split("__")
        self.name, self.how, self._owner = name, how, reduce(getattr, path, kernel)
        given = getattr(self._owner, self._attribute)
        self._first = np.asarray(1.0 if given is None else given, np.float64)  # as a Gaussian's unset gamma is
        self.size = self._first.size

    @property
    def origin(self) -> Floats:
        """Where the offsets are measured from."""
        return self.position(_NEAREST_BOUND)

    def position(self, nearest: float = 1 - 1e-15) -> Floats:
        """The first value on that scale: itself, its logarithm, or the logit of its share of its bound."""
        first, most = self._first.ravel(), self.how.most
        if not self.how.positive:
            return first
        first = np.maximum(first, np.finfo(float).tiny)
        return np.asarray(np.log(first) if most == math.inf else logit(np.minimum(first / most, nearest)))

    def place(self, offsets: Floats) -> None:
        """Set the kernel's parameter, and `slopes`, its derivative in the offsets."""
        offsets, most = offsets.reshape(self._first.shape), self.how.most
        if not self.how.positive:
            value, self.slopes = self._first + offsets, np.ones(self._first.shape)
        elif most == math.inf:
            value = self.slopes = self._first * np.exp(offsets)
        else:
            value = most * expit(self.origin.reshape(offsets.shape) + offsets)
            self.slopes = value * (1 - value / most)
        setattr(self._owner, self._attribute, value if np.ndim(value) else float(value))


def place(slots: list[Slot], offsets: Floats) -> None:
    """Set several parameters from the start of one vector."""
    ends = np.cumsum([slot.size for slot in slots], dtype=np.intp)
    for slot, own in zip(slots, np.split(offsets, ends), strict=False):
        slot.place(own)
