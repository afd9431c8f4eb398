"""Shapley values from a function's values on mixtures of a row and a background row: all of them, or a sample.

The players are the input columns. A coalition's value is the mean, over the background, of the function at the point
that has the row's cells in the coalition's columns and the background row's in the others.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Collection, Floats, Indices, Mask
from mercer.compute.budget import BLOCK_VALUES, Budget
from mercer.data.collections import count, spliced

_LEAST_DRAWS = 2  # for each background row, or there would be no standard error


@dataclass(frozen=True, eq=False)
class Game:
    """A function of features, with a column for each output.

    Attributes
    ----------
    features : the first `rows` are to be explained, and the others are the background.
    owners : each feature's player, numbered from 0.
    """

    function: Callable[[Collection], Floats]
    features: Collection
    owners: Indices
    rows: int

    @cached_property
    def players(self) -> int:
        return int(self.owners.max(initial=0)) + 1

    @cached_property
    def background(self) -> Indices:
        return np.arange(self.rows, count(self.features))

    def mixtures(self, rows: Indices, others: Indices, coalitions: Callable[[Indices], Mask]) -> Floats:
        """The function where each of `rows` is mixed with each of `others`, in shape (rows, others, outputs).

        `coalitions` says, for some positions in `others`, which players take the row's cells.
        """
        table, total, parts = self.features, len(rows) * len(others), []
        width = 2 * table.nnz // count(table) + self.players // 8 if sparse.issparse(table) else table.shape[1]
        for run in Budget.current().pieces(total, 1 + BLOCK_VALUES // (width + 1)):
            row, other = np.divmod(np.arange(run.start, run.stop), len(others))
            parts.append(self.function(spliced(table, rows[row], others[other], coalitions(other), self.owners)))
        return np.concatenate(parts).reshape(len(rows), len(others), -1)


def enumerated(game: Game) -> Floats:
    """The sum over all coalitions, for a few players. Its shape is (rows, players, outputs)."""
    d, ends = game.players, game.function(game.features)
    values, rows = np.zeros((game.rows, d, ends.shape[1])), np.arange(game.rows)
    for number in range(2**d):
        members = number >> np.arange(d) & 1 == 1
        if (size := int(members.sum())) in (0, d):
            worth = ends[: game.rows] if size else ends[game.rows :].mean(axis=0, keepdims=True)
        else:
            runs = np.array_split(rows, 1 + game.rows * len(game.background) // BLOCK_VALUES)
            coalition = lambda at, members=members: np.broadcast_to(members, (len(at), d))  # noqa: E731
            worth = np.concatenate(
                [game.mixtures(run, game.background, coalition).mean(axis=1) for run in runs if len(run)]
            )
        values[:, members] += worth[:, None] / (d * math.comb(d - 1, max(size - 1, 0)))
        values[:, ~members] -= worth[:, None] / (d * math.comb(d - 1, min(size, d - 1)))
    return values


def sampled(game: Game, n_orders: int, random: np.random.RandomState) -> tuple[Floats, Floats]:
    """The mean gain from each player's joining, over about so many orders of joining; and its standard error.

    A draw is a random order and its reverse, which together are exact for interactions of two. Every background row
    gets as many draws, so the values add up exactly. The rows share the orders, so each gets the answer that it would
    alone.
    """
    d, ends, others = game.players, game.function(game.features), len(game.background)
    draws, outputs = max(_LEAST_DRAWS, math.ceil(n_orders / (2 * others))), ends.shape[1]
    sums, variances = np.zeros((2, game.rows, d, outputs))
    each = 2 * draws * (d + 1) * outputs  # values, for one row and one background row
    for some in np.array_split(game.background, min(others, 1 + others * each // BLOCK_VALUES)):
        ranks = random.random((len(some), draws, d)).argsort(axis=2)
        ranks = np.stack([ranks, d - 1 - ranks], axis=2)
        for rows in np.array_split(
            np.arange(game.rows), min(game.rows, 1 + game.rows * len(some) * each // BLOCK_VALUES)
        ):
            gains = _gains(game, rows, np.repeat(some, 2 * draws), ranks.reshape(-1, d), ends)
            gains = gains.reshape(len(rows), *ranks.shape, outputs).mean(axis=3)
            sums[rows] += gains.mean(axis=2).sum(axis=1)
            variances[rows] += gains.var(axis=2, ddof=1).sum(axis=1) / draws
    return sums / others, np.sqrt(variances) / others


def _gains(game: Game, rows: Indices, others: Indices, ranks: Indices, ends: Floats) -> Floats:
    """What each player adds as it joins, on the way from each of `others` to each row, in the order of its `ranks`."""
    d = game.players
    path = np.empty((len(rows), len(others), d + 1, ends.shape[1]))
    path[:, :, 0], path[:, :, d] = ends[others], ends[rows, None]
    if d > 1:
        between = game.mixtures(
            rows, np.repeat(others, d - 1), lambda at: ranks[at // (d - 1)] <= at[:, None] % (d - 1)
        )
        path[:, :, 1:d] = between.reshape(len(rows), len(others), d - 1, -1)
    return np.take_along_axis(np.diff(path, axis=2), ranks[None, :, :, None], axis=2)


def additive(game: Game) -> Floats:
    """The values of a function that is a sum over the players: each one's term, less its mean over the background."""
    everyone, players = np.arange(count(game.features)), np.arange(game.players)
    terms = game.mixtures(everyone, np.zeros(len(players), np.intp), lambda at: at[:, None] == players)
    return np.asarray(terms[: game.rows] - terms[game.rows :].mean(axis=0))
