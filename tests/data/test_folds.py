import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit

from mercer.data.folds import FoldPlan


def random_plan(seed, has_groups, has_time):
    random = np.random.default_rng(seed)
    n = int(random.integers(80, 400))
    groups = random.integers(0, n // 3, n) if has_groups else None
    time = random.integers(0, 40, n) if has_time else None
    return FoldPlan.of(n, random.choice(3, n, p=[0.6, 0.3, 0.1]), groups, time, seed)


@pytest.mark.parametrize("has_time", [False, True])
@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_no_fold_shares_a_group_or_trains_on_the_future(seed, has_groups, has_time):
    plan = random_plan(seed, has_groups, has_time)
    splits = plan.splits()
    assert len(splits) == 5
    for train, test in splits:
        assert not np.intersect1d(plan.units[train], plan.units[test]).size
        assert not has_time or plan.time[train].max() < plan.time[test].min()
    tests = np.bincount(np.concatenate([test for _, test in splits]), minlength=plan.size)
    assert tests.max() == 1 and (has_time or tests.min() == 1)


@pytest.mark.parametrize("count", [60, 3000])
def test_groups_are_dealt_so_that_classes_are_even(count):
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(count), random.integers(1, 8, count))
    y = groups % 4 == 0
    for _, test in FoldPlan.of(len(y), y, groups).splits():
        assert y[test].sum() == pytest.approx(y.sum() / 5, rel=0.15)
        assert len(test) == pytest.approx(len(y) / 5, rel=0.1)


def test_folds_are_seeded():
    first, again, other = (FoldPlan.of(50, None, np.arange(50) // 2, None, seed).splits()[0][1] for seed in (0, 0, 1))
    assert first.tolist() == again.tolist() != other.tolist()


def test_distinct_dates_are_split_as_scikit_learn_splits_a_series():
    ours, theirs = FoldPlan.of(103, time=np.arange(103)).splits(), TimeSeriesSplit(5).split(np.arange(103))
    assert [[rows.tolist() for rows in split] for split in ours] == [[r.tolist() for r in split] for split in theirs]


def test_dates_may_be_iso_text():
    plan = FoldPlan.of(3, time=["2024-10-01", "2024-02-01T10:00", "2023-12-31"])
    assert plan.time.tolist() == [2, 1, 0]


def test_default_folds_never_hold_out_a_class_of_one_row():
    y = np.r_[np.arange(30) % 2, 2]
    assert all(30 in train for train, _ in FoldPlan.of(31, y).splits())
