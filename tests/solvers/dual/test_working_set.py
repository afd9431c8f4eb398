import numpy as np
import pytest
from dual_problems import make_problem, matrix

from mercer.problems.dual import KKT
from mercer.solvers.dual.working_set import FIRST_SIZE, WorkingSets, mark_worst


def survey_of(grad_up, grad_low):
    level = (grad_up.max() + grad_low.min()) / 2
    return KKT(grad_up.max() - grad_low.min(), np.array([level]), grad_up - level, grad_low - level)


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


def test_one_direction_makes_up_for_the_other():
    few = np.arange(1000) < 10
    assert mark_worst(survey_of(np.where(few, 1.0, -np.inf), np.where(few, np.inf, -1.0)), 64).sum() == 64


@pytest.mark.parametrize("free_share", [0.05, 1.0])
@pytest.mark.parametrize("d", [2, 60])
def test_a_working_set_holds_the_worst_pair(free_share, d):
    rng, sets, active = np.random.default_rng(0), WorkingSets(make_problem("hinge", 9000, d=d), 1e8), np.arange(4500)
    for _ in range(4):
        rates, free = rng.normal(size=len(active)), rng.random(len(active)) < free_share
        kkt = survey_of(np.where(free | (rates > 0), rates, -np.inf), np.where(free | (rates < 0), rates, np.inf))
        chosen, reduction = sets.choose(active, kkt)
        assert 100 < chosen.sum() <= sets.size and 0 < reduction < 1
        assert chosen[rates.argmax()] and chosen[rates.argmin()]


@pytest.mark.parametrize("d, is_local", [(2, True), (60, False)])
def test_a_crowd_of_free_variables_is_taken_by_neighbourhoods_if_it_has_any(d, is_local):
    problem, rates = make_problem("hinge", 2500, d=d), np.random.default_rng(0).normal(size=2500)
    rates[7] = 9.0
    chosen, _ = WorkingSets(problem, 1e8).choose(np.arange(2500), survey_of(rates, rates))
    assert chosen[np.argsort(-matrix(problem)[7])[:700]].all() == is_local


@pytest.mark.parametrize("budget, largest", [(0, FIRST_SIZE), (16 * 2500**2, 2500), (1e12, 4096)])
def test_growth_stays_within_the_budget(budget, largest):
    sets = WorkingSets(make_problem("hinge", 10), budget)
    while sets.grow():
        pass
    assert sets.size == largest
