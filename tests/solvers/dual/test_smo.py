"""Pair steps on a plain matrix. compute/test_widths.py runs this again at each width, with bounds checks."""

import numpy as np
import pytest

from mercer.compute.vectors import lane_count, padded
from mercer.problems.conditions import make_terms
from mercer.solvers.dual import smo


def steps_on(K, terms, c, target, dtype, groups=1, limit=10**6, slots=None):
    """Changes c. Returns the steps, and the change in h."""
    n, stride = len(K), padded(len(K), dtype)
    block, scratch = np.zeros((n, stride), dtype), np.full((smo.scratch_rows(groups), stride), np.nan, dtype)
    block[:, :n] = K
    slots = np.arange(n) if slots is None else slots
    steps, _ = smo.pair_steps(block, slots, terms, c, K @ c, np.zeros(groups), target, limit, scratch)
    return steps, scratch[smo.CHANGE, :n]


def example(n):
    rng = np.random.default_rng(n)
    x = rng.normal(size=n)
    return np.exp(-((x[:, None] - x) ** 2)) + np.eye(n), rng.normal(size=n)


@pytest.mark.parametrize("dtype, target", [(np.float32, 1e-4), (np.float64, 1e-11)])
@pytest.mark.parametrize("groups", [1, 2])
def test_every_tail_length_reaches_the_closed_form(dtype, target, groups):
    for n in range(2, 2 * lane_count(dtype) + 2):
        (K, y), c, group = example(n), np.zeros(n), np.arange(n) % groups
        _, change = steps_on(K, make_terms(y, -np.inf, np.inf, group=group), c, target, dtype, groups)
        T = 1.0 * (group == np.arange(groups)[:, None])
        want = np.linalg.solve(np.block([[K, T.T], [T, np.zeros((groups, groups))]]), np.r_[y, np.zeros(groups)])
        assert abs(c - want[:n]).max() <= 5 * target
        assert abs(change - K @ c).max() <= target


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bounds_and_kinks_are_met_exactly(dtype):
    c = np.zeros(4)
    steps_on(np.eye(4), make_terms(np.array([5.0, -5, 0.05, -0.05]), -0.3, 0.3, tube=0.1), c, 1e-5, dtype)
    assert c.tolist() == [0.3, -0.3, 0, 0]


def test_the_limit_and_variables_without_a_row():
    (K, y), c, slots = example(30), np.zeros(30), np.where(np.arange(30) % 2, np.arange(30), -1)
    steps, change = steps_on(K, make_terms(y, -1, 1), c, 0.0, np.float64, limit=7, slots=slots)
    assert steps == 7 and c[1::2].any() and not c[::2].any()
    np.testing.assert_allclose(change, K @ c, atol=1e-14)


def test_no_pair_can_move():
    assert steps_on(np.eye(3), make_terms(np.ones(3), 0, 1), np.zeros(3), 0.0, np.float64)[0] == 0
