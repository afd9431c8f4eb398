"""Exact Shapley values of the functions that have a closed form.

Values are linear in the function, so a sum of kernels is taken a term at a time. A term may be linear, or a product
with one factor for each player. That covers the Gaussian, the L1 Laplacian, and any kernel that reads just one player.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer import kernels
from mercer.additive.estimators import AdditiveModel
from mercer.compute.arrays import Collection, Floats, Indices, Matrix
from mercer.compute.budget import BLOCK_VALUES, Budget, blas_threads
from mercer.compute.formula import CHI_SQUARED, DECAY, MANHATTAN, SQUARED, Formula
from mercer.compute.shapley import multiply_by_decays, product_values
from mercer.compute.vectors import lane_count
from mercer.data.collections import as_matrix, count, dense
from mercer.explain.coalitions import Game, additive, enumerated
from mercer.gram import Gram
from mercer.gram.fused import FusedGram
from mercer.kernels.algebra import part_gram
from mercer.kernels.null_spaces import Polynomials
from mercer.kernels.radial import formula_of
from mercer.kernels.transforms import by_column

_CENTERS_AT_ONCE, _ROWS_AT_ONCE = 64, 128  # the background's factors then stay in cache
_SHARES = 8  # of the centres, for threads to take; the sums do not depend on the number of those
_MOST_POWER = 16


class _NoClosedForm(Exception):
    pass


@dataclass(frozen=True, eq=False)
class _Part:
    """A part of a kernel, with the game's points and the centres as they reach it, and the player of each column."""

    kernel: kernels.Kernel
    X: Collection
    centers: Collection
    owners: Indices

    @property
    def is_one_player(self) -> bool:
        return bool(self.owners.min() == self.owners.max())

    def inner(self) -> "_Part":
        """The part inside one that picks columns, or maps each by itself."""
        kernel = self.kernel
        if type(kernel) is kernels.Columns:
            owners = self.owners[kernel.positions(self.X)]
            return _Part(kernel.kernel, kernel.select(self.X), kernel.select(self.centers), owners)
        if type(kernel) in (kernels.Weighted, kernels.Warped):
            return _Part(kernel.kernel, kernel.transform(self.X), kernel.transform(self.centers), self.owners)
        raise _NoClosedForm

    def parts(self) -> list["_Part"]:
        return [replace(self, kernel=kernel) for kernel in self.kernel.parts]


class _Factors(NamedTuple):
    """One factor for each of some players.

    `multiply` takes an array of the shape (rows, factors, centres), these players' places in it, and the numbers of its
    rows and centres. It multiplies the array by the factors. There may be room for more centres than there are.
    """

    players: Indices
    multiply: Callable[[Floats, Indices, Indices, Indices], None]

    @classmethod
    def of(cls, player: int, gram: Gram) -> "_Factors":
        def multiply(out: Floats, places: Indices, rows: Indices, centers: Indices) -> None:
            out[:, places[0], : len(centers)] *= gram.block(rows, centers)

        return cls(np.array([player]), multiply)


def of_expansion(f: kernels.Expansion, game: Game) -> Floats | None:
    """The values in the shape (rows, players, outputs), or None if f has no closed form."""
    if f.null_space is not None and not (isinstance(f.null_space, Polynomials) and f.null_space.degree == 1):
        return None
    outputs, X = np.size(f.intercept), f.kernel.points(game.features)
    terms: list[Callable[[], Floats]] = []
    if f.is_linear:
        terms = [partial(_linear, game, X, game.owners, f.stored_weights)]
    elif centers := count(f.centers):
        try:
            terms = list(_terms(_Part(f.kernel, X, f.centers, game.owners), f.stored_coef.reshape(centers, -1), game))
        except _NoClosedForm:
            return None
    values = sum((term() for term in terms), np.zeros((game.rows, game.players, outputs)))
    if (space := f.null_space) is not None:
        values += additive(replace(game, features=X, function=lambda X: space(X) @ f.null_coef.reshape(-1, outputs)))
    return values


def of_additive_model(model: AdditiveModel, game: Game) -> Floats:
    """A term reads at most four columns, so its coalitions can be listed."""
    outline = model.outline_
    values = additive(replace(game, function=lambda rows: outline.offsets(rows)[:, None]))
    for term in range(len(outline.names)):
        read = [outline.columns.index(column) for main in outline.members(term) for column in main.columns]
        players = np.unique(game.owners[read])
        owners = np.searchsorted(players, game.owners).clip(max=len(players) - 1)  # the other columns play no part

        def function(rows: Floats, term: int = term) -> Floats:
            return model.evaluate_coded(rows, term, False)[0][:, None]

        values[:, players] += enumerated(replace(game, function=function, owners=owners))
    return values


def _terms(part: _Part, coef: Matrix, game: Game) -> Iterator[Callable[[], Floats]]:
    """For each term of a sum, the call that gives its values."""
    kernel = part.kernel
    if type(kernel) is kernels.Sum:
        for each in part.parts():
            yield from _terms(each, coef, game)
    elif type(kernel) is kernels.Scaled:
        yield from _terms(part.parts()[0], coef * float(kernel.scale), game)
    elif type(kernel) is kernels.Linear:
        weights = kernels.Expansion(kernel, part.centers, coef, sums_to_zero=False).stored_weights
        yield partial(_linear, game, as_matrix(part.X), part.owners, weights)
    elif type(kernel) in (kernels.Columns, kernels.Weighted, kernels.Warped):
        yield from _terms(part.inner(), coef, game)
    elif type(kernel) is not kernels.Constant:
        yield partial(_product, game, list(_factors(part)), coef)


def _factors(part: _Part) -> Iterator[_Factors]:
    kernel, is_constant = part.kernel, type(part.kernel) is kernels.Constant
    if part.is_one_player or is_constant:
        yield _Factors.of(part.owners[0], part_gram(kernel, part.centers).at(part.X))
    elif type(kernel) is kernels.Scaled:
        yield from _factors(part.parts()[0])
        yield from _factors(replace(part, kernel=kernels.Constant(kernel.scale)))
    elif type(kernel) is kernels.Product or (type(kernel) is kernels.Power and 0 < kernel.exponent <= _MOST_POWER):
        for each in part.parts() * getattr(kernel, "exponent", 1):
            yield from _factors(each)
    elif type(kernel) is kernels.Sum:  # such as 1 + k.on(column), a factor of an ANOVA kernel
        yield _summed(
            [list(_factors(each)) for each in part.parts() if type(each.kernel) is not kernels.Constant], part
        )
    elif type(kernel) is kernels.Matern and np.ndim(kernel.length_scale):
        X, centers = (
            by_column(as_matrix(each), 1 / np.asarray(kernel.length_scale)) for each in (part.X, part.centers)
        )
        yield from _factors(_Part(kernels.Matern(1.0, kernel.nu), X, centers, part.owners))
    elif (formula := formula_of(kernel)) is not None and _is_separable(formula):
        yield from _decays(formula, as_matrix(part.X), as_matrix(part.centers), part.owners)
    else:
        yield from _factors(part.inner())


def _summed(terms: list[list[_Factors]], whole: _Part) -> _Factors:
    """A sum is one factor if all its terms read the same one player."""
    players = np.unique([player for term in terms for factors in term for player in factors.players] or [0])
    if len(players) > 1:
        raise _NoClosedForm
    return _Factors.of(players[0], part_gram(whole.kernel, whole.centers).at(whole.X))


def _is_separable(formula: Formula) -> bool:
    """Whether it is the exponential of a sum over the columns."""
    return formula.profile == DECAY and formula.metric >= SQUARED and (formula.factor, formula.shift) == (1, 0)


def _decays(formula: Formula, X: Matrix, centers: Matrix, owners: Indices) -> Iterator[_Factors]:
    """The players that have one feature, all together; and then each of the others."""
    is_alone = (np.bincount(owners)[owners] == 1) & (formula.metric != CHI_SQUARED)
    x, z = X[:, is_alone], centers[:, is_alone]

    def multiply(out: Floats, places: Indices, rows: Indices, some: Indices) -> None:
        own, theirs = np.ascontiguousarray(dense(x[rows])), np.zeros((len(places), out.shape[2]))
        theirs[:, : len(some)] = dense(z[some]).T
        multiply_by_decays(own, theirs, float(formula.scale), formula.metric != MANHATTAN, places, out)

    yield _Factors(owners[is_alone], multiply)
    for player in np.unique(owners[~is_alone]):
        own, its = (as_matrix(each[:, owners == player]) for each in (X, centers))
        yield _Factors.of(player, FusedGram(formula, its).at(own))


def _linear(game: Game, X: Matrix, owners: Indices, weights: Matrix) -> Floats:
    gaps, weights = dense(X[: game.rows]) - np.ravel(X[game.rows :].mean(axis=0)), dense(weights)
    by_player = sparse.csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))), (game.players, len(owners)))
    return np.stack([(by_player @ (gaps * column).T).T for column in weights.T], axis=2)


def _product(game: Game, factors: list[_Factors], coef: Matrix) -> Floats:
    """Those of Σ_i coef_i Π_k factor_k(x, centre i)."""
    players, lanes = np.unique(np.concatenate([each.players for each in factors])), lane_count(np.float64)
    (centers, outputs), values = coef.shape, np.zeros((game.rows, game.players, coef.shape[1]))
    room = BLOCK_VALUES // 4 // len(players)  # for rows × centres
    width = lanes * max(1, min(_CENTERS_AT_ONCE, room // _ROWS_AT_ONCE, math.ceil(centers / _SHARES)) // lanes)
    height, budget = max(1, room // width), Budget.current()
    coef = coef.tocsr() if sparse.issparse(coef) else coef

    def table(rows: Indices, some: Indices) -> Floats:
        out = np.ones((len(rows), len(players), width))
        for each in factors:
            each.multiply(out, np.searchsorted(players, each.players), rows, some)
        return out

    def share(rows: Indices, starts: range) -> Floats:
        sums = np.zeros((len(rows) * len(players), outputs))
        for start in starts:
            own = table(rows, some := np.arange(start, min(start + width, centers)))
            for others in _runs(game.background, height):
                theirs = table(others, some) if len(players) > 1 else table(others, some).mean(axis=0, keepdims=True)
                found = product_values(own, theirs).reshape(len(sums), width)[:, : len(some)]
                sums += found @ dense(coef[some]) * (len(others) / len(theirs))
        return sums

    shares = [range(start, centers, _SHARES * width) for start in range(0, min(centers, _SHARES * width), width)]
    with blas_threads(1):
        for rows in _runs(np.arange(game.rows), height):
            sums = sum(budget.map(partial(share, rows), shares))
            values[np.ix_(rows, players)] = np.reshape(sums, (len(rows), len(players), outputs)) / len(game.background)
    return values


def _runs(rows: Indices, most: int) -> list[Indices]:
    return np.array_split(rows, math.ceil(len(rows) / most))
