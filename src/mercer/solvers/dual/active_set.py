"""A primal active-set method on a stored float64 block: the second-order fallback for when pair steps crawl.

It takes Newton steps on a set of free variables, drops one that reaches a bound, and adds the worst
violator once the rest are settled. The work does not depend on the conditioning. A singular K is no
obstacle: along a flat direction the step runs on to a bound, or diverges if the problem is unbounded.

The constraints are Tᵀc = constant. H = K + ρTTᵀ agrees with K on the directions that they allow, and is
definite on a set of variables just when K is so on those directions. Its Cholesky factor RᵀR is updated.
"""

import math
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.first_use import interpretable
from mercer.compute.jit import subroutine
from mercer.compute.linalg import pivoted_cholesky
from mercer.compute.products import add_scaled, dot
from mercer.problems.conditions import advance, piece, slopes

_RIDGE = 4e-15  # added to H's diagonal, relatively: just above the rounding error of a pivot
_INDEPENDENT = 1e-9  # relative pivot above which a variable may start in the free set
_FEWEST_AT_ONCE = 300  # free variables
_DIVERGED = 1e120  # a step this long ends the method, before anything overflows: the problem is unbounded
_REFINEMENTS = 2  # full steps in a row, after which what is left on the free set is rounding error

# Entries of `counters`.
FREE, SCANNED, FULL_STEPS, DONE = range(4)


class State(NamedTuple):
    """All that the method keeps between calls, so that each call can be short."""

    T: Floats  # a row for each constraint
    rho: float
    intercepts: Floats  # the constraints' multipliers
    R: Floats
    free: Indices
    rising: Array  # for each variable: 1 or -1 if it is free, for the way it entered, and otherwise 0
    basis: Floats  # R⁻ᵀT on the free set, orthogonalised; row after row
    mixing: Floats  # the combinations of T's rows that give `basis`
    rates: Floats
    direction: Floats
    effect: Floats  # K @ direction
    counters: Indices

    @classmethod
    def start(cls, K: Floats, T: Floats, intercepts: Floats) -> "State":
        m, size = T.shape
        diagonal = np.sort(K.diagonal()[K.diagonal() > 0])
        # The median, because ρ must not drown the small values of a kernel whose sizes vary widely.
        rho = diagonal[len(diagonal) // 2] / max(1e-300, (T**2).sum() / size) if len(diagonal) and m else 1.0
        return cls(
            T, float(rho), intercepts.copy(), np.empty((size, size)), np.zeros(size, np.intp), np.zeros(size, np.intp),
            np.zeros(m * size), np.zeros((m, m)), np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(4, np.intp),
        )  # fmt: skip

    def free_at_once(self, K: Floats, terms: Array, c: Floats) -> None:
        """Take the first scan's place in a large block: LAPACK factorises thirty times as quickly as `_add`."""
        is_plain = (terms["tube"] == 0) & (terms["above"] == terms["below"])
        inside = np.flatnonzero((c > terms["low"]) & (c < terms["high"]) & ((c != 0) | is_plain))
        if len(inside) < _FEWEST_AT_ONCE:
            return
        H = K[inside][:, inside] + self.rho * (self.T[:, inside].T @ self.T[:, inside])
        H.flat[:: len(H) + 1] += np.where(c > 0, terms["above"], terms["below"])[inside]
        sizes = np.sqrt(abs(H.diagonal()) + 1e-100)
        H /= np.outer(sizes, sizes)
        factor, order, rank = pivoted_cholesky(H, _INDEPENDENT)
        self.free[:rank], self.counters[[FREE, SCANNED]] = inside[order[:rank]], (rank, len(c))
        self.R[:rank, :rank] = factor[:rank, :rank].T * sizes[order[:rank]]  # its lower triangle is never read
        self.rising[self.free[:rank]] = np.where(c[self.free[:rank]] >= 0, 1, -1)

    @property
    def done(self) -> bool:
        return bool(self.counters[DONE])


@interpretable
def pivots(K: Floats, terms: Array, c: Floats, h: Floats, state: State, target: float, limit: int, work: float) -> int:
    """Improve c and h = Kc for up to `limit` steps and `work` multiply-adds. Returns the steps."""
    counters, steps = state.counters, 0
    while work > 0 and steps < limit and not counters[DONE]:
        size = counters[FREE]
        work -= size * size + c.size
        if counters[SCANNED] < c.size:  # first, free the variables that are already inside a piece
            k = counters[SCANNED]
            counters[SCANNED] += 1
            up, down = slopes(terms[k], c[k])
            if up == down:
                _add(K, terms, c, state, k, c[k] >= 0, _INDEPENDENT)
            else:
                work += size * size
        elif counters[FULL_STEPS] < _REFINEMENTS and _free_rates(terms, c, h, state) > target / 8:
            work -= size * (c.size + size * (1 + state.T.shape[0]))
            _newton_direction(state)
            _move(K, terms, c, h, state)
            steps += 1
        else:
            k, violation = _worst_outside(terms, c, h, state)
            if not abs(violation) > 0.45 * target:  # each side of the intercept has half of the target
                counters[DONE] = 1
                break
            _add(K, terms, c, state, k, violation > 0, -math.inf)
            counters[FULL_STEPS] = 0
    return steps


@subroutine
def _reduced(h: Floats, state: State, k: int) -> float:
    """f at variable k: h plus the constraints' share."""
    f = h[k]
    for m in range(state.intercepts.size):
        f += state.T[m, k] * state.intercepts[m]
    return f


@subroutine
def _worst_outside(terms: Array, c: Floats, h: Floats, state: State) -> tuple[int, float]:
    worst, violation = 0, 0.0
    for k in range(c.size):
        if state.rising[k] == 0:
            up, down = slopes(terms[k], c[k])
            f = _reduced(h, state, k)
            if max(up - f, f - down) > abs(violation):
                worst, violation = k, up - f if up > f else down - f
    return worst, violation


@subroutine
def _free_rates(terms: Array, c: Floats, h: Floats, state: State) -> float:
    """Write the downhill gradient on the free set to `rates`, and return its largest size."""
    largest = 0.0
    for at in range(state.counters[FREE]):
        k = state.free[at]
        tube = terms[k].tube if state.rising[k] > 0 else -terms[k].tube
        curvature = terms[k].above if state.rising[k] > 0 else terms[k].below
        state.rates[at] = terms[k].target - tube - curvature * c[k] - _reduced(h, state, k)
        largest = max(largest, abs(state.rates[at]))
    return largest


@subroutine
def _forward(R: Floats, x: Floats, at: int, size: int) -> None:
    """x[at:at + size] ← R⁻ᵀ of it."""
    for a in range(size):
        x[at + a] /= R[a, a]
        add_scaled(x, at + a + 1, -x[at + a], R, a * R.shape[1] + a + 1, size - a - 1)


@subroutine
def _add(K: Floats, terms: Array, c: Floats, state: State, k: int, rising: bool, least_pivot: float) -> None:
    """Free variable k, unless its relative pivot is under `least_pivot`."""
    size, column = state.counters[FREE], state.direction
    state.free[size] = k
    for at in range(size + 1):
        column[at] = K[k, state.free[at]]
        for m in range(state.intercepts.size):
            column[at] += state.rho * state.T[m, k] * state.T[m, state.free[at]]
    diagonal = column[size] + piece(terms[k], c[k], rising)[2]
    ridge = _RIDGE * abs(diagonal) + 1e-100
    _forward(state.R, column, 0, size)
    pivot = diagonal - dot(column, 0, column, 0, size)
    if pivot > least_pivot * (abs(diagonal) + 1e-100):
        for at in range(size):
            state.R[at, size] = column[at]
        state.R[size, size] = math.sqrt(abs(pivot) + ridge)  # an indefinite K still gives a way downhill
        state.rising[k] = 1 if c[k] > 0 or (c[k] == 0 and rising) else -1
        state.counters[FREE] = size + 1


@subroutine
def _drop(state: State, gone: int) -> None:
    """Take a column out of R, and restore its triangle by Givens rotations."""
    R, size = state.R, state.counters[FREE] - 1
    state.rising[state.free[gone]], state.counters[FREE] = 0, size
    for a in range(size + 1):
        for b in range(np.uintp(max(gone, a - 1)), np.uintp(size)):
            R[a, b] = R[a, b + np.uintp(1)]
    for a in range(gone, size):
        state.free[a] = state.free[a + 1]
        length = math.sqrt(R[a, a] * R[a, a] + R[a + 1, a] * R[a + 1, a])
        cosine, sine = R[a, a] / length, R[a + 1, a] / length
        for b in range(np.uintp(a), np.uintp(size)):
            R[a, b], R[a + 1, b] = (cosine * R[a, b] + sine * R[a + 1, b], cosine * R[a + 1, b] - sine * R[a, b])


@subroutine
def _newton_direction(state: State) -> None:
    """Solve Hp + Tᵀδ = rates with Tp = 0, for p in `direction`, and add δ to the intercepts."""
    size, stride = state.counters[FREE], state.R.shape[1]
    z, basis, mixing, count = state.direction, state.basis, state.mixing, state.intercepts.size
    for m in range(count):
        for at in range(size):
            basis[m * stride + at] = state.T[m, state.free[at]]
        _forward(state.R, basis, m * stride, size)
        before = dot(basis, m * stride, basis, m * stride, size)
        for other in range(count):
            mixing[m, other] = other == m
        for turn in range(2 * m):  # Gram-Schmidt twice is as good as exact
            overlap = dot(basis, m * stride, basis, turn % m * stride, size)
            add_scaled(basis, m * stride, -overlap, basis, turn % m * stride, size)
            for other in range(count):
                mixing[m, other] -= overlap * mixing[turn % m, other]
        after = dot(basis, m * stride, basis, m * stride, size)
        # A constraint that the free set does not feel keeps the multiplier that it has.
        scale = 1 / math.sqrt(after) if after > 1e-22 * before else 0.0
        for at in range(size):
            basis[m * stride + at] *= scale
        for other in range(count):
            mixing[m, other] *= scale
    for at in range(size):
        z[at] = state.rates[at]
    _forward(state.R, z, 0, size)
    before = dot(z, 0, z, 0, size)
    for turn in range(2 * count):
        overlap = dot(z, 0, basis, turn % count * stride, size)
        add_scaled(z, 0, -overlap, basis, turn % count * stride, size)
        for other in range(count):
            state.intercepts[other] += overlap * mixing[turn % count, other]
    movable = dot(z, 0, z, 0, size) > 1e-26 * before  # or the constraints pin every free variable
    for a in range(size - 1, -1, -1):
        later = dot(state.R, a * stride + a + 1, z, a + 1, size - a - 1)
        z[a] = (z[a] - later) / state.R[a, a] if movable else 0.0
    for m in range(count):
        _hold_constraint(state, m)


@subroutine
def _hold_constraint(state: State, m: int) -> None:
    """An ill-conditioned R leaves Tp off zero, and steps would add that up. Spread it over p, in proportion."""
    p, excess, weight = state.direction, 0.0, 0.0
    for at in range(state.counters[FREE]):
        t = state.T[m, state.free[at]]
        excess, weight = excess + t * p[at], weight + t * t * abs(p[at])
    for at in range(state.counters[FREE] if weight > 0 else 0):
        p[at] -= abs(p[at]) * state.T[m, state.free[at]] * (excess / weight)


@subroutine
def _move(K: Floats, terms: Array, c: Floats, h: Floats, state: State) -> None:
    """Search exactly along the direction, as far as the first bound."""
    size, p, effect = state.counters[FREE], state.direction, state.effect
    _free_rates(terms, c, h, state)
    for k in range(c.size):
        effect[k] = 0.0
    for at in range(size):
        add_scaled(effect, 0, p[at], K, state.free[at] * K.shape[1], c.size)
    slope, curvature, room, blocker = dot(state.rates, 0, p, 0, size), 0.0, math.inf, -1
    for at in range(size):
        k = state.free[at]
        low, high, own = piece(terms[k], c[k], state.rising[k] > 0)
        curvature += p[at] * (effect[k] + own * p[at])
        reach = ((high if p[at] > 0 else low) - c[k]) / p[at] if p[at] != 0 else math.inf
        if reach < room:
            room, blocker = reach, at
    state.counters[FULL_STEPS] += 1
    if not slope > 0:
        return
    # A curvature far under the Newton model's is rounding error, and must not set the step.
    length = min(room, slope / max(curvature, slope / 4))
    if not length * math.sqrt(dot(p, 0, p, 0, size)) < _DIVERGED:
        state.counters[DONE] = 1
        return
    for at in range(size):
        k = state.free[at]
        low, high, _ = piece(terms[k], c[k], state.rising[k] > 0)
        c[k] = advance(c[k], length * p[at], low, high) if length * p[at] != 0 else c[k]
    add_scaled(h, 0, length, effect, 0, c.size)
    if length == room:
        _drop(state, blocker)
        state.counters[FULL_STEPS] = 0
