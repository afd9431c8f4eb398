import numpy as np
import pytest

from mercer.problems.quadratic import Survey
from mercer.solvers.working_set import FIRST_SIZE, WorkingSets, mark_worst


def survey_of(rise, fall):
    level = (rise.max() + fall.min()) / 2
    return Survey(rise.max() - fall.min(), np.array([level]), rise - level, fall - level)


@pytest.mark.parametrize("seed", range(5))
def test_the_worst_are_chosen_to_within_a_bin(seed):
    rates = np.random.default_rng(seed).normal(size=5000)
    chosen = mark_worst(survey_of(rates, rates), 200)
    order = np.argsort(rates)
    assert chosen.sum() == 200
    assert chosen[order[:90]].all() and chosen[order[-90:]].all()


def test_ties_are_spread_over_sorted_rows():
    first = np.arange(4000) < 2000
    chosen = mark_worst(survey_of(np.where(first, 1.0, -np.inf), np.where(first, np.inf, -1.0)), 200)
    assert chosen.reshape(20, -1).sum(axis=1).tolist() == [10] * 20


def test_a_working_set_is_an_ascending_subset_that_holds_the_worst_pair():
    rng, sets, active = np.random.default_rng(0), WorkingSets(9000, 1e8), np.arange(0, 9000, 2)
    for _ in range(4):
        rates = rng.normal(size=len(active))
        working = sets.choose(active, survey_of(rates, rates))
        assert len(working) <= sets.size and (np.diff(working) > 0).all() and np.isin(working, active).all()
        assert {active[rates.argmax()], active[rates.argmin()]} <= set(working)


@pytest.mark.parametrize("budget, largest", [(0, FIRST_SIZE), (16 * 2500**2, 2500), (1e12, 4096)])
def test_growth_stays_within_the_budget(budget, largest):
    sets = WorkingSets(10_000, budget)
    while sets.grow():
        pass
    assert sets.size == largest
