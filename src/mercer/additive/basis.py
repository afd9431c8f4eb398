"""All the functions of an additive model: the constant, those of each main effect, and their products."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mercer.additive.outline import Outline
from mercer.additive.spaces import BLANK, LEVEL, SMOOTH, LevelSpace, Space, SplineSpace
from mercer.compute.arrays import Floats, Indices, Mask
from mercer.compute.budget import Budget, TooLarge, blas_threads
from mercer.errors import quoted
from mercer.terms import Surface

MOST_FUNCTIONS = 10_000  # a step in the smoothing parameters then takes ten seconds, and 4 GB

_SURFACE_CENTERS = 3  # times those of a curve
BYTES_PER_PAIR = 40  # of functions: the normal matrix, the threads' shares of it, and its inverse


@dataclass(frozen=True, eq=False)
class AnovaBasis:
    """The functions are numbered from the constant's 0, in the order of the terms.

    Attributes
    ----------
    spaces : one for each main effect.
    members : for each term, the numbers of its one or two spaces.
    picks : for each term, a row for each of those spaces: which of its functions is a factor of each of the term's.
    """

    spaces: list[Space]
    members: list[tuple[int, ...]]
    picks: list[Indices]

    @classmethod
    def of(cls, outline: Outline, rows: Floats, weights: Floats, centers: Sequence[int]) -> Self:
        """With so many centres for each term. An interaction's number sets how many products it keeps."""
        budget, mains, read = Budget.current(), range(len(outline.mains)), outline.columns

        def space(k: int) -> Space:
            budget.check()
            term = outline.mains[k]
            columns = np.array([read.index(column) for column in term.columns])
            if (levels := len(outline.levels.get(term.column, ()))) > 2:
                return LevelSpace.of(columns, rows, weights, levels)
            return SplineSpace.of(
                term, columns, rows, weights, centers[k] * (_SURFACE_CENTERS if isinstance(term, Surface) else 1)
            )

        with blas_threads(1):
            spaces = budget.map(space, mains)
        picks = [np.arange(len(each.kinds))[None] for each in spaces]
        picks += [
            _products(spaces[a], spaces[b], m) for (a, b), m in zip(outline.pairs, centers[len(mains) :], strict=True)
        ]
        _check_size(outline, [each.shape[1] for each in picks])
        return cls(spaces, outline.memberships, picks)

    @classmethod
    def constant(cls, outline: Outline) -> Self:
        """That in which no term has a function."""
        count = len(outline.names)
        return cls([], [()] * count, [np.zeros((0, 0), np.intp)] * count)

    @property
    def size(self) -> int:
        return len(self.owners)

    @cached_property
    def owners(self) -> Indices:
        """The term of each function; -1 for the constant."""
        return np.repeat(np.arange(-1, len(self.picks)), [1, *(each.shape[1] for each in self.picks)])

    @cached_property
    def kinds(self) -> Indices:
        """A row for each function, with the kinds of its two factors. A factor that it lacks counts as linear."""
        kinds = np.zeros((self.size, 2), np.intp)
        for term, (members, picks) in enumerate(zip(self.members, self.picks, strict=True)):
            for side, (k, own) in enumerate(zip(members, picks, strict=True)):
                kinds[self.owners == term, side] = self.spaces[k].kinds[own]
        return kinds

    @cached_property
    def parts(self) -> Indices:
        """The number of each function's smoothing parameter; -1 if it has no penalty."""
        keys = np.c_[self.owners + 1, self.kinds] * self.kinds.any(axis=1, keepdims=True)
        return np.unique(keys, axis=0, return_inverse=True)[1].ravel() - 1

    def orders(self, term: int) -> Indices:
        """For each function of a term, the highest rank that a factor has among its space's smooth functions; else 0.

        A surface's ranks are divided to match a curve's.
        """
        orders = np.zeros(self.size, np.intp)
        for k, picks in zip(self.members[term], self.picks[term], strict=True):
            is_smooth, step = self.spaces[k].kinds == SMOOTH, _SURFACE_CENTERS ** (len(self.spaces[k].columns) - 1)
            ranks = -(-np.cumsum(is_smooth) * is_smooth // step)
            orders[self.owners == term] = np.maximum(orders[self.owners == term], ranks[picks])
        return orders

    def restricted(self, is_kept: Mask) -> "AnovaBasis":
        """The basis of some of the functions, which include all those of the main effects."""
        return replace(self, picks=[own[:, is_kept[self.owners == term]] for term, own in enumerate(self.picks)])

    def values(self, rows: Floats, term: int | None = None) -> Floats:
        """A row for each function of the model, or of one term, on rows that have been read."""
        terms = range(len(self.picks)) if term is None else [term]
        known = {k: self.spaces[k].values(rows) for k in {k for each in terms for k in self.members[each]}}
        out = np.empty((self.size if term is None else self.picks[term].shape[1], len(rows)))
        out[: (at := int(term is None))] = 1.0
        for members, picks in ((self.members[each], self.picks[each]) for each in terms):
            own, at = out[at : at + picks.shape[1]], at + picks.shape[1]
            if len(members) == 2:
                np.multiply(known[members[0]][picks[0]], known[members[1]][picks[1]], out=own)
            elif members:
                own[:] = known[members[0]]
        return out

    def are_blank(self, rows: Floats, term: int) -> Mask:
        """Whether each row lacks a cell of a term, which then has nothing to go by. A factor has a level for that."""
        spaces = [self.spaces[k] for k in self.members[term]]
        columns = [column for space in spaces if isinstance(space, SplineSpace) for column in space.columns]
        return np.asarray(np.isnan(rows[:, columns]).any(axis=1))

    def __getstate__(self) -> dict[str, Any]:
        return {"spaces": self.spaces, "members": self.members, "picks": self.picks}


def _products(first: Space, second: Space, centers: int) -> Indices:
    """The pairs of functions that an interaction keeps. Of each part, those are the largest, which cost least."""
    kept = [np.zeros((2, 0), np.intp)]
    for kinds in itertools.product(range(BLANK), repeat=2):
        sides = [np.flatnonzero(space.kinds == kind) for space, kind in zip((first, second), kinds, strict=True)]
        if kinds == (LEVEL, LEVEL) and math.prod(map(len, sides)) > MOST_FUNCTIONS:
            return np.zeros((2, MOST_FUNCTIONS + 1), np.intp)  # which is refused
        order = np.argsort(-np.outer(first.sizes[sides[0]], second.sizes[sides[1]]).ravel(), kind="stable")
        if SMOOTH in kinds:
            others = math.prod(len(side) for side, kind in zip(sides, kinds, strict=True) if kind != SMOOTH)
            order = order[: 2 * centers if kinds == (SMOOTH, SMOOTH) else others * -(-centers // 2)]
        if len(order):
            kept.append(np.array([sides[0][order // len(sides[1])], sides[1][order % len(sides[1])]]))
    return np.hstack(kept)


def _check_size(outline: Outline, sizes: list[int]) -> None:
    if (total := 1 + sum(sizes)) > MOST_FUNCTIONS:
        raise TooLarge(
            f"The terms need over {MOST_FUNCTIONS:,} functions, which is the most that an additive model takes. The "
            f"largest is {quoted(outline.names[int(np.argmax(sizes))])}. Use fewer terms, levels or n_centers."
        )
    work = f"An additive model of {total:,} functions"
    Budget.current().require(BYTES_PER_PAIR * total**2, work, ", or use fewer terms, levels or n_centers", spare=1e8)
