"""A collection of blocks that is only ever mapped and summed, so that it may live anywhere."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.threads import thread_map


class Blocks(Protocol):
    """Functions of a block must be pure, because a cluster calls them again when it loses a worker."""

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Blocks":
        """`function(block, *arguments)` for each block, kept where the block is."""

    def sum(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The `total` of the same."""


@dataclass(frozen=True, eq=False)
class LocalBlocks:
    """Blocks in this process. Sums are taken in order, so the number of threads does not change them."""

    blocks: list[Any]
    threads: int = 1

    def map(self, function: Callable[..., Any], *arguments: Any) -> "LocalBlocks":
        return replace(self, blocks=thread_map(lambda block: function(block, *arguments), self.blocks, self.threads))

    def sum(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return total(self.map(function, *arguments).blocks)


def total(terms: Iterable[Any]) -> Any:
    """The sum by `+`, which joins lists. Named tuples are summed field by field."""
    return functools.reduce(_add, terms)


def lottery(rows: Indices, seed: int) -> Floats:
    """A uniform number in (0, 1) for each row number, whichever block the row is in. It is SplitMix64's mix."""
    with np.errstate(over="ignore"):
        bits = (rows.astype(np.uint64) + np.uint64((seed + 1) * 0xD1B54A32D192ED03 % 2**64)) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return np.asarray((((bits ^ bits >> 31) >> 12) + 0.5) * 2.0**-52)


def _add(a: Any, b: Any) -> Any:
    return type(a)(*map(_add, a, b)) if isinstance(a, tuple) else a + b
