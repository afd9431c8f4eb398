"""Each kernel gets the preparation that it needs, from any library's table."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import cross_val_score

from mercer import SVC, SVR, KernelRidge, KernelSearchCV, kernels
from mercer.io import DataError, PreparedModel, TableEncoder

pytestmark = pytest.mark.filterwarnings("error")

Y = np.arange(60) % 2


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "dna": ["".join(random.choice(list("ACGT"), 20)) + ("TATAAT", "GCGCCG")[label] for label in Y],
            "mass": random.normal(50, 9, 60) + 9 * Y,
            "count": random.poisson(1 + Y),
            "always": 1,
            "bit": random.random(60) < 0.3,
            "town": random.choice(["Oslo", "Rome"], 60),
        }
    )


def assert_same(kernel, X, plain_kernel, rows):
    got = PreparedModel(SVC(kernel=kernel, tol=1e-9)).fit(X, Y).decision_function(X)
    np.testing.assert_allclose(got, SVC(kernel=plain_kernel, tol=1e-9).fit(rows, Y).decision_function(rows), atol=1e-6)


@pytest.mark.parametrize("kernel", [kernels.Tanimoto(), "tanimoto", 2 * kernels.Tanimoto(), kernels.ChiSquared()])
def test_bits_and_counts_are_not_scaled(table, kernel):
    X = table[["count", "always", "bit"]]
    assert_same(kernel, X, kernel, X.to_numpy(float))


@pytest.mark.parametrize(
    "kernel",
    [kernels.Spectrum(), kernels.Spectrum().normalized(), kernels.BlackBox(lambda a, b: float(a[-1] == b[-1]))],
)
def test_a_string_kernel_gets_strings(table, kernel):
    assert_same(kernel, table[["dna"]], kernel, table["dna"].tolist())


def test_each_part_of_a_kernel_gets_its_own_columns(table):
    def mixed(*columns):
        parts = (kernels.Spectrum().normalized(), kernels.Gaussian(0.5), kernels.Tanimoto())
        return parts[0].on(columns[0]) + parts[1].on(columns[1]) * parts[2].on(columns[2])

    mass = (table["mass"] - table["mass"].mean()) / table["mass"].std(ddof=0)
    rows = pd.get_dummies(table.assign(mass=mass), columns=["town"], dtype=float)
    kernel = mixed("dna", ["mass", "town"], ["count"])
    assert_same(kernel, table, mixed("dna", ["mass", "town_Oslo", "town_Rome"], ["count"]), rows)
    model = PreparedModel(SVC(kernel=kernel)).fit(table, Y)
    assert model.preparation_.kinds_ == {"dna": "string", "mass": "number", "count": "unscaled", "town": "category"}
    assert repr(model.estimator.kernel) == repr(kernel)


def test_a_kernel_on_named_columns_is_searched(table):
    model = PreparedModel(SVC(kernel=kernels.Gaussian().on(["mass", "town"])))
    best = KernelSearchCV(model, cv=3).fit(table, Y).best_params_
    assert set(best) == {"estimator__C", "estimator__kernel__kernel__gamma"}


def test_the_column_of_strings_must_be_clear(table):
    with pytest.raises(DataError, match=r"offers 'dna', 'town'\. Choose one with Spectrum\(\)\.on\(name\)"):
        PreparedModel(SVC(kernel=kernels.Spectrum())).fit(table, Y)
    with pytest.raises(DataError, match=r"no column named 'mas'. Did you mean 'mass'"):
        PreparedModel(SVC(kernel=kernels.Gaussian().on(["mas"]))).fit(table, Y)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas], ids=["Polars", "Arrow"])
def test_other_libraries_tables_work_as_pandas_frames_do(table, convert):
    def other(frame):
        with warnings.catch_warnings(action="ignore"):  # their older releases use what pandas has deprecated
            return convert(frame)

    table = table.drop(columns="dna").assign(
        day=pd.date_range("2024-01-01", periods=60, tz="Europe/Oslo"),
        wait=pd.to_timedelta(np.arange(60), "h"),
        code=pd.Categorical(["01", "02", None] * 20),
        gaps=pd.array([1, None, 5] * 20, "Int64"),
        maybe=pd.array([True, None, False] * 20, "boolean"),
    )
    np.testing.assert_allclose(TableEncoder().fit_transform(other(table)), TableEncoder().fit_transform(table))
    y, numbers = other(pd.DataFrame({"y": Y}))["y"], table[["mass", "count"]]
    named = kernels.Gaussian().on(["mass", "count"]) + kernels.Spectrum().on("town")
    for model, X in [
        (PreparedModel(SVC()), table),
        (PreparedModel(SVR()), table),
        (SVC(kernel=named), table),
        (SVC(), numbers),
        (KernelRidge(), numbers),
        (KernelSearchCV(SVC(), cv=3), numbers),
        (KernelSearchCV(PreparedModel(SVC()), {"estimator__C": [1, 4]}, cv=3), table),
    ]:
        want, score = model.fit(X, Y).predict(X), model.score(X, Y)
        np.testing.assert_allclose(model.predict(other(X)), want)
        np.testing.assert_allclose(model.fit(other(X), y).predict(other(X)), want)
        assert model.score(other(X), y) == pytest.approx(score)
    assert list(cross_val_score(PreparedModel(SVC()), other(table), Y)) == list(
        cross_val_score(PreparedModel(SVC()), table, Y)
    )
