"""What additive models make of awkward tables and of mistakes."""

import warnings

import numpy as np
import pandas as pd
import pytest
from additive_cases import TERMS, simulated
from numpy.testing import assert_allclose
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.estimator_checks import check_estimator

from mercer import AdditiveClassifier, AdditiveRegressor, KernelSearchCV, validate
from mercer.errors import DataWarning
from mercer.io import PreparedModel
from mercer.terms import Cubic, Factor, Linear, Periodic, Surface

pytestmark = pytest.mark.filterwarnings("error::mercer.errors.DataWarning")

TABLE, Y, F = simulated("squared", 0)


@pytest.fixture(scope="module")
def model():
    return AdditiveRegressor(TERMS).fit(TABLE, Y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [AdditiveRegressor, AdditiveClassifier])
def test_scikit_learns_checks(kind):
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # its tables are collinear and separable
        check_estimator(kind())


def test_the_summary_has_each_term(model):
    lines = model.summary().splitlines()
    assert lines[7].split() == [
        "site",
        "factor",
        "of",
        "4",
        "levels",
        f"{model.term_df_['site']:.2f}",
        f"{model.term_shares_['site']:.1%}",
    ]
    assert (
        "a × b" in lines[8] and f"{model.sigma_:.4g}" in lines[-2] and f"{model.deviance_explained_:.1%}" in lines[-1]
    )


def test_columns_are_matched_by_name_and_an_interaction_brings_its_main_effects(model):
    other = AdditiveRegressor([("A", "b"), "c", 3, "site", ("b", "a")]).fit(TABLE.assign(unused="x"), Y)
    assert other.terms_ == model.terms_
    assert_allclose(other.predict(TABLE[["site", "d", "c", "b", "a"]]), model.predict(TABLE))
    assert_allclose(model.component((1, "A"), TABLE), model.component(("a", "b"), TABLE))
    assert model.predict(TABLE[:0]).shape == (0,)


def test_a_new_level_gets_the_mean_effect_and_a_wider_error(model):
    levels = pd.DataFrame({"site": ["east", "north", "south", "west", "moon"]})
    with pytest.warns(DataWarning, match="new categories.*moon"):
        values, errors = model.component("site", levels, return_std=True)
    assert values[4] == pytest.approx(values[:4].mean(), abs=1e-6) and errors[4] > 0.8 * values[:4].std() > errors[0]


def test_a_missing_cell_gives_its_terms_nothing_and_widens_the_error(model):
    (whole, errors), (lacking, wider) = (
        model.predict(rows, return_std=True) for rows in (TABLE, TABLE.assign(c=np.nan))
    )
    assert_allclose(lacking, whole - model.component("c", TABLE), atol=1e-10)
    assert np.mean(abs(lacking - F) < 1.96 * wider) > 0.92 and (wider > 3 * errors).all()


def test_missing_cells_in_training_get_an_effect_of_their_own():
    is_blank = np.arange(len(Y)) % 5 == 0
    table = TABLE.assign(d=TABLE["d"].mask(is_blank), site=TABLE["site"].mask(TABLE["site"] == "north"), empty=np.nan)
    model = AdditiveRegressor([*TERMS, "empty", ("d", "site")]).fit(table, Y + 4 * is_blank)
    assert np.std(model.predict(table) - F - 4 * is_blank) < 0.7 and model.term_df_["empty"] == 0


def test_collinear_terms_share_their_effect(model):
    with pytest.warns(DataWarning, match="collinear: 'c', 'twin'"):
        twins = AdditiveRegressor([*TERMS, Linear("twin")]).fit(TABLE.assign(twin=3 - 2 * TABLE["c"]), Y)
    table = TABLE.assign(twin=3 - 2 * TABLE["c"])
    assert_allclose(twins.predict(table, return_std=True), model.predict(table, return_std=True), atol=2e-3)
    assert twins.df_ == pytest.approx(model.df_, abs=0.02) and twins.component("twin", table, True)[1].mean() > 100


@pytest.mark.parametrize(
    "rule", [lambda t: t["a"] > 0.4, lambda t: abs(t["a"] - 0.5) > 0.2, lambda t: t["site"] == "east"]
)
def test_separated_classes_get_a_finite_fit_and_a_warning(rule):
    with pytest.warns(DataWarning, match="separate the classes"):
        model = AdditiveClassifier(["a", "site"], n_centers=20).fit(TABLE, rule(TABLE))
    assert model.score(TABLE, rule(TABLE)) == 1 and np.isfinite(model.decision_function(TABLE, True)).all()


def test_a_level_with_only_zeros_gets_a_small_rate():
    counts = np.random.default_rng(0).poisson(3 * (TABLE["a"] > 0.5))
    model = AdditiveRegressor(loss="poisson").fit(flag := TABLE[["a"]] > 0.5, counts)
    assert_allclose(model.predict(flag), np.where(flag["a"], counts[flag["a"]].mean(), 0), atol=1e-3)


def test_a_far_value_is_reported_only_if_it_costs_detail():
    skewed = np.exp(7 * TABLE[["c"]])
    assert AdditiveRegressor().fit(skewed, np.sin(9 * TABLE["c"])).score(skewed, np.sin(9 * TABLE["c"])) > 0.999
    table = TABLE.assign(c=np.r_[999_999, TABLE["c"][1:]])
    with pytest.warns(DataWarning, match="'c' has values so far"):
        AdditiveRegressor(TERMS).fit(table, Y)
    assert np.std(AdditiveRegressor(TERMS, missing=["999999"]).fit(table, Y).predict(table) - F) < 0.5


def test_dates_ids_and_text():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(600), unit="D")
    table = pd.DataFrame({"id": np.arange(600), "day": days, "note": [f"a few words of row {k}" for k in range(600)]})
    y = (days.day_of_week > 4) + 0.01 * Y
    with pytest.warns(DataWarning, match="as IDs"), pytest.warns(DataWarning, match="free text"):
        assert AdditiveRegressor().fit(table, y).terms_ == ["day"]
    weekly = AdditiveRegressor([Periodic("day", 7)]).fit(table, y)
    assert weekly.score(table.assign(day=days.strftime("%Y-%m-%d")), y) > 0.99


@pytest.mark.parametrize(
    "y", [np.full(600, 3.0), 2 * TABLE["a"], np.sin(3 * TABLE["a"])], ids=["constant", "line", "curve"]
)
def test_a_target_with_no_noise_is_reproduced(y):
    assert_allclose(AdditiveRegressor(["a", "b"]).fit(TABLE, y).predict(TABLE), y, atol=1e-4)


def test_with_no_rows_to_spare_there_are_predictions_but_no_errors():
    model = AdditiveRegressor().fit([[0.0], [1.0]], [1.0, 3.0])
    assert_allclose(model.predict([[0.5]]), 2.0)
    with pytest.raises(ValueError, match="noise cannot be estimated"):
        model.predict_interval([[0.5]])
    assert "unknown" in model.summary()


def test_an_offset_is_added_to_f():
    table, counts, _ = simulated("poisson", 0)
    table["log"] = np.log(table["years"])
    exposed, offset = (
        AdditiveRegressor(["c"], "poisson", **{role: column}).fit(table, counts)
        for role, column in (("exposure", "years"), ("offset", "log"))
    )
    assert_allclose(exposed.predict(table), offset.predict(table))
    assert_allclose(exposed.predict(table.assign(years=2 * table["years"])), 2 * exposed.predict(table))
    assert exposed.predict(table).sum() == pytest.approx(counts.sum()) and "quasi-Poisson" in exposed.summary()
    assert (
        "years"
        not in AdditiveRegressor(None, "poisson", exposure="years").fit(table.drop(columns="log"), counts).terms_
    )


def test_it_is_searched_validated_and_wrapped_like_the_others(model):
    search = KernelSearchCV(AdditiveRegressor(n_centers=12), {"terms": [["a"], ["a", "c"]]}, cv=2).fit(TABLE, Y)
    assert search.best_params_ == {"terms": ["a", "c"]}
    assert validate(AdditiveRegressor(["c"], n_centers=12), TABLE, Y).scores.mean() > 0.4
    prepared = PreparedModel(AdditiveRegressor(TERMS)).fit(TABLE, Y)
    assert_allclose(prepared.predict_interval(TABLE), model.predict_interval(TABLE))
    thirds = np.digitize(Y, [-2, 2])
    assert (
        OneVsRestClassifier(AdditiveClassifier(["b", "c"], n_centers=12)).fit(TABLE, thirds).score(TABLE, thirds) > 0.6
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"terms": ["sites"]}, "no column named 'sites'. Did you mean 'site'"),
        ({"terms": []}, "no terms to fit"),
        ({"terms": [9]}, "no column 9"),
        ({"terms": "a"}, "a list of terms"),
        ({"terms": [("a", "b", "c")]}, "no interactions of three"),
        ({"terms": [("a", "a")]}, "two different terms"),
        ({"terms": [Cubic("site")]}, "Row 1, column 'site'"),
        ({"terms": [Cubic("a"), Linear("a")]}, "one main effect"),
        ({"terms": [Surface("a", "b"), "a"]}, "is in a Surface"),
        ({"terms": [Surface("a", "a")]}, "two different columns"),
        ({"terms": [Periodic("a", 0)]}, "period"),
        ({"terms": [(Factor("a"), Factor("b"))]}, "over 10,000 functions.*largest is"),
        ({"terms": [Factor("a"), ("a", "site")], "cache_size": 1}, "Set cache_size"),
        ({"loss": "poisson"}, "0 or more"),
        ({"loss": "gamma"}, "above 0"),
        ({"loss": "huber"}, "'squared' or 'poisson' or 'gamma'"),
        ({"exposure": "a"}, "needs loss='poisson'"),
        ({"offset": "blank"}, "An offset cannot be missing"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_model_whole(settings, cause):
    model = AdditiveRegressor([Linear("a")]).fit(TABLE, Y)
    before = model.predict(TABLE)
    with pytest.raises(ValueError, match=cause):
        model.set_params(**settings).fit(TABLE.assign(blank=TABLE["a"].mask(Y > 3)), Y)
    assert_allclose(model.predict(TABLE), before)


def test_mistakes_after_the_fit(model):
    with pytest.raises(ValueError, match=r"no term 'e'\. Its terms are 'a'"):
        model.component("e", TABLE)
    with pytest.raises(ValueError, match="no column named 'c'"):
        model.predict(TABLE.drop(columns="c"))
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval(TABLE, 90)
    with pytest.raises(ValueError, match="Pass a data frame"):
        AdditiveRegressor(["a"]).fit(np.eye(3), [1, 2, 3])


def test_a_far_value_does_not_shrink_a_linear_term():
    table, labels = pd.DataFrame({"a": np.r_[1e5, TABLE["a"][1:]]}), np.r_[True, (Y - F + 6 * TABLE["a"] > 3)[1:]]
    whole, rest = (AdditiveClassifier([Linear("a")]).fit(table[start:], labels[start:]) for start in (0, 1))
    assert_allclose(whole.decision_function(table[1:]), rest.decision_function(table[1:]), atol=1e-2)
