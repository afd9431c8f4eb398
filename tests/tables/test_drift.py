import io

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mercer
from mercer.io import PreparedModel, TableEncoder


def rows(n, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "height": random.normal(170, 10, n),
            "income": random.lognormal(10, 2.5, n),
            "change": random.normal(0, 1, n),
            "flag": random.integers(0, 2, n),
            "gappy": np.where(random.random(n) < 0.6, np.nan, random.random(n)),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1000, n), "D"),
            "plan": random.choice(["basic", "plus", "pro"], n),
            "note": [" ".join(random.choice([f"word{k}" for k in range(30)], 5)) for _ in range(n)],
        }
    )


@pytest.fixture(scope="module")
def encoder():
    stream = io.BytesIO()
    mercer.save(TableEncoder().fit(rows(500, 0)), stream)
    return mercer.load(io.BytesIO(stream.getvalue()))


@pytest.mark.parametrize("n", [1, 3, 25, 1000])
def test_rows_like_those_of_training_raise_no_alarm(encoder, n):
    alarms = [name for seed in range(1, 21) for name in encoder.moved_columns(rows(n, seed))]
    assert len(alarms) <= (n < 1000)


def test_a_selection_or_the_next_month_is_no_alarm(encoder):
    new = rows(2000, 1).query("flag == 1 and plan == 'pro' and height > 175")
    assert not encoder.moved_columns(new.assign(day=pd.Timestamp("2022-10-20")))


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("height", lambda x: x / 2.54, "has moved far"),
        ("income", lambda x: x * 100, "has moved far"),
        ("income", lambda x: x / 100, "has moved far"),
        ("change", lambda x: x * 1000, "has moved far"),
        ("change", lambda x: x / 1000, "has moved far"),
        ("day", lambda x: x + pd.Timedelta(days=3000), "ran from 2020-01-0"),
        ("height", lambda x: x.where(x > 180), "mostly missing: in 92%"),
        ("gappy", lambda x: x * np.nan, "mostly missing: in 100%"),
        ("plan", lambda x: x.replace({"basic": "B", "plus": None}), "mostly missing or new"),
        ("note", lambda x: x.str.replace("word", "mot"), "mostly missing or new"),
    ],
)
def test_a_column_that_has_changed_is_named(encoder, name, change, words):
    new = rows(200, 1)
    moved = encoder.moved_columns(new.assign(**{name: change(new[name])}))
    assert list(moved) == [name] and words in moved[name]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_matrix_is_judged_by_position(form):
    X = np.random.default_rng(0).random((100, 3))
    model = PreparedModel(mercer.SVR()).fit(form(X), X[:, 0])
    assert not model.moved_columns(form(X)) and list(model.moved_columns(form(X[:1] * [1, 1000, 1]))) == [1]


@pytest.mark.parametrize("scale", [False, True])
def test_a_profile_holds_nothing_of_rows_of_no_weight_or_of_ignored_columns(scale):
    X = np.r_[np.random.default_rng(0).random((40, 2)), [[7e7, 7e7]]]
    assert PreparedModel(mercer.SVR(), scale=scale).fit(X, X[:, 0], X[:, 0] < 1).profile_.max() < 1
    model = PreparedModel(mercer.SVR(kernel=mercer.kernels.Gaussian(1).on([0]))).fit(X[:40], X[:40, 0])
    assert not model.profile_[:, 1].any() and list(model.moved_columns(1000 * X)) == [0]
