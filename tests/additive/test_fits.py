"""Additive fits against R's numbers, SciPy's spline, generalised linear models, and the truth."""

import numpy as np
import pandas as pd
import pytest
from additive_cases import LOSSES, REPEATS, TERMS, components, curve, from_r, simulated
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import approx_fprime
from sklearn.linear_model import GammaRegressor, LinearRegression, LogisticRegression, PoissonRegressor

from mercer import AdditiveClassifier, AdditiveRegressor
from mercer.additive.criteria import WorkingProblem
from mercer.terms import Factor, Linear, Periodic, Surface


def model_for(loss, terms=TERMS, **settings):
    if loss == "logistic":
        return AdditiveClassifier(terms, **settings)
    return AdditiveRegressor(terms, loss, exposure="years" if loss == "poisson" else None, **settings)


@pytest.mark.parametrize("criterion", ["reml", "gcv"])
def test_one_weighted_curve_agrees_with_gss_and_mgcv(criterion):
    rows, (gss, mgcv) = curve(), (from_r()[name][criterion] for name in ("gss", "mgcv"))
    model = AdditiveRegressor(criterion=criterion).fit(rows[["x"]], rows["y"], rows["weight"])
    f, errors = model.predict(pd.DataFrame({"x": range(5, 56, 5)}), return_std=True)
    assert_allclose([model.df_, model.deviance_explained_], [mgcv["df"], mgcv["deviance"]], rtol=2e-3)
    for theirs in (gss, mgcv):
        assert model.sigma_ == pytest.approx(theirs["sigma"], rel=1e-3)
        assert_allclose(errors, theirs["errors"], rtol=0.03)
        assert (abs(f - theirs["f"]) < 0.05 * errors).all()


@pytest.mark.parametrize("loss", LOSSES)
def test_the_error_is_mgcvs_and_the_bands_cover_the_truth(loss):
    found, theirs = [], from_r()[loss]
    for seed in range(REPEATS):
        table, y, f = simulated(loss, seed)
        model = model_for(loss).fit(table, y)
        values, errors = model.evaluate(table.assign(years=1), return_std=True)
        assert model.certificate_.status == "optimal"
        misses = abs(values - f)
        found.append(
            [np.sqrt(np.mean(misses**2)), np.mean(misses < 1.96 * errors), model.sigma_, model.deviance_explained_]
        )
    error, coverage, sigma, deviance = np.transpose(found)
    assert error.mean() < 1.05 * np.mean(theirs["error"]) and 0.92 < coverage.mean() < 0.97
    assert_allclose(sigma, theirs["sigma"], rtol=0.02)
    assert_allclose(deviance, theirs["deviance"], atol=0.01)


def test_with_a_centre_at_every_point_it_is_the_smoothing_spline_of_its_lambda():
    random = np.random.default_rng(0)
    x = np.r_[0, np.sort(random.random(48)), 1]
    y = np.sin(7 * x) + 0.2 * random.normal(size=50)
    model = AdditiveRegressor().fit(x[:, None], y)
    spline, grid = make_smoothing_spline(x, y, lam=50 * model.lam_[0][0]), np.linspace(0, 1, 31)
    assert_allclose(model.predict(grid[:, None]), spline(grid), atol=1e-6)
    far, (values, errors) = np.array([1.0, 2.0, 5.0]), model.predict([[1.0], [2.0], [5.0]], return_std=True)
    assert_allclose(values, spline(1.0) + (far - 1) * spline(1.0, 1), atol=1e-5)
    assert (np.diff(errors) > 0).all()


@pytest.mark.parametrize("loss", LOSSES)
def test_linear_terms_give_the_generalised_linear_model(loss):
    table, y, _ = simulated(loss, 0)
    X, weights, exact = table[list("abcd")], 1 + np.arange(len(y)) % 3, {"tol": 1e-12, "solver": "newton-cholesky"}
    model = model_for(loss, list(map(Linear, "abcd"))).fit(table, y, weights)
    if loss == "logistic":
        theirs = LogisticRegression(C=np.inf, **exact).fit(X, y, weights)
        assert_allclose(model.predict_proba(table), theirs.predict_proba(X), rtol=1e-4)
        return
    years = table.get("years", 1.0)
    oracle = {"squared": LinearRegression(), "poisson": PoissonRegressor(alpha=0, **exact)}
    theirs = oracle.get(loss, GammaRegressor(alpha=0, **exact)).fit(X, y / years, weights * years)
    assert_allclose(model.predict(table), years * theirs.predict(X), rtol=1e-4, atol=1e-7)
    assert model.df_ == pytest.approx(5, abs=1e-4)
    if loss == "squared":
        T, (f, errors) = np.c_[np.ones(len(y)), X], model.predict(table, return_std=True)
        variance = weights @ (y - f) ** 2 / (len(y) - 5)
        assert_allclose(
            errors**2, variance * np.einsum("ij,ji->i", T, np.linalg.solve(T.T * weights @ T, T.T)), rtol=1e-6
        )


def test_the_terms_are_an_anova_decomposition():
    table, y, _ = simulated("squared", 1)
    table["b"] = table["b"] ** 3
    model = AdditiveRegressor([*TERMS, ("c", "site")]).fit(table, y + 3 * table["c"] ** 2 * (table["site"] == "west"))
    parts = {term: model.component(term, table) for term in model.terms_}
    assert_allclose(model.intercept_ + sum(parts.values()), model.predict(table), atol=1e-10)
    assert_allclose([parts[term].mean() for term in ["a", "b", "c", "d", "site"]], 0, atol=1e-10)
    for pair, fixed in [
        (("a", "b"), {"a": 0.2}),
        (("b", "a"), {"b": 0.7}),
        (("c", "site"), {"c": 0.9}),
        (("c", "site"), {"site": "west"}),
    ]:
        along = model.component(pair, table.assign(**fixed))
        assert abs(along.mean()) < 1e-10 < 0.05 < along.std()
    whole = sum(parts.values()) - sum(parts.values()).mean()
    assert_allclose(
        list(model.term_shares_.values()), [part @ whole / (whole @ whole) for part in parts.values()], atol=1e-8
    )
    assert model.df_ == pytest.approx(1 + sum(model.term_df_.values()))


def test_the_bands_of_the_main_effects_cover_them():
    covered = []
    for seed in range(6):
        table, y, _ = simulated("squared", seed)
        model = AdditiveRegressor(TERMS).fit(table, y)
        for name, truth in list(components(table).items())[:5]:
            values, errors = model.component(name, table[[name]], return_std=True)
            covered.append(abs(values - truth + truth.mean()) < 1.96 * errors)
    assert 0.92 < np.mean(covered) < 0.99


@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma"])
def test_intervals_cover_new_observations(loss):
    model = model_for(loss).fit(*simulated(loss, 0)[:2])
    table, y = (
        pd.concat(map(pd.DataFrame, parts)).squeeze()
        for parts in list(zip(*(simulated(loss, seed) for seed in range(1, 6)), strict=True))[:2]
    )
    low, high = model.predict_interval(table, 0.9)
    inside, strictly = np.mean((low <= y) & (y <= high)), np.mean((low < y) & (y < high))
    assert strictly < 0.92 and inside > 0.88
    assert (
        np.diff(model.predict_interval(table, 0.9, np.full(len(y), 25.0)), axis=0) < high - low + 1e-9
    ).mean() > 0.99


def test_periodic_terms_factors_and_surfaces_find_their_functions():
    random = np.random.default_rng(0)
    X = np.c_[random.uniform(-50, 50, 1500), random.integers(10, 16, 1500), random.uniform(0, 3, (1500, 2))]
    truths = np.sin(np.pi * X[:, 0] / 12) ** 3, X[:, 1] % 3, 2 * np.exp(-np.square(X[:, 2:] - [1, 2]).sum(axis=1))
    model = AdditiveRegressor([Periodic(0, 24), Factor(1), Surface(2, 3)]).fit(
        X, sum(truths) + random.normal(size=1500) / 4
    )
    assert model.terms_ == [0, 1, (2, 3)]
    for term, truth in zip(model.terms_, truths, strict=True):
        assert np.std(model.component(term, X) - truth) < 0.06
    assert_allclose(model.predict(X + np.array([240, 0, 0, 0])), model.predict(X), atol=1e-9)


def test_a_term_that_is_short_of_centres_gets_more():
    random = np.random.default_rng(0)
    x = random.random((4000, 1))
    f = np.sin(150 * x[:, 0])
    y = f + 0.1 * random.normal(size=4000)
    assert (
        np.std(AdditiveRegressor().fit(x, y).predict(x) - f)
        < 0.025
        < np.std(AdditiveRegressor(n_centers=40).fit(x, y).predict(x) - f)
    )


@pytest.mark.parametrize("loss", ["squared", "gamma"])
def test_units_change_nothing(loss):
    table, y, _ = simulated(loss, 0)
    weights, other = 1.0 + np.arange(len(y)) % 2, table.assign(a=1e9 + 1e3 * table["a"], b=1e-30 * table["b"])
    shift = 1e-14 * (loss == "squared")
    first, second = model_for(loss).fit(table, y, weights), model_for(loss).fit(other, shift + 1e-20 * y, 100 * weights)
    (f, errors), (g, others) = first.predict(table, True), second.predict(other, True)
    assert_allclose([1e20 * (g - shift), 1e20 * others], [f, errors], rtol=1e-3, atol=1e-3)
    assert second.sigma_ == pytest.approx(10 * first.sigma_ * (1e-20 if shift else 1), rel=1e-4)


def test_a_design_that_is_not_kept_gives_the_same_fit():
    random = np.random.default_rng(0)
    X = random.random((9000, 2))
    y = np.sin(5 * X[:, 0]) + random.logistic(size=9000) > 0
    fits = [AdditiveClassifier(n_centers=12, **limits).fit(X, y) for limits in ({}, {"cache_size": 0.01, "n_jobs": 1})]
    assert_allclose(*(fit.decision_function(X) for fit in fits), atol=1e-9)


@pytest.mark.parametrize("rows", [40, None])
@pytest.mark.parametrize("criterion", ["reml", "gcv"])
def test_the_criteria_match_their_definitions_and_their_gradients(criterion, rows):
    random = np.random.default_rng(0)
    Z, z, parts = (
        np.c_[np.ones(40), random.normal(size=(40, 8))],
        random.normal(size=40),
        np.repeat([-1, 0, 1], [2, 3, 4]),
    )
    measure = getattr(WorkingProblem(Z.T @ Z, Z.T @ z, z @ z, parts, 0.0, rows), criterion)

    def by_definition(logs):
        s, Q = np.r_[0, 0, np.exp(logs)[parts[2:]]], np.linalg.svd(Z[:, :2])[0][:, 2:]
        if criterion == "gcv":
            hat = Z @ np.linalg.solve(Z.T @ Z + np.diag(s), Z.T)
            squares = np.sum((z - hat @ z) ** 2)
            return 20 * np.log(squares / (40 - hat.trace()) ** 2) if rows else squares / 2 + hat.trace()
        covariance = Q.T @ (np.eye(40) + Z[:, 2:] / s[2:] @ Z[:, 2:].T) @ Q
        misfit = z @ Q @ np.linalg.solve(covariance, Q.T @ z)
        return (np.linalg.slogdet(covariance)[1] + (38 * np.log(misfit) if rows else misfit)) / 2

    first, second = np.array([1.0, 3.0]), np.array([4.0, -1.0])
    assert measure(first)[0] - measure(second)[0] == pytest.approx(by_definition(first) - by_definition(second))
    assert_allclose(measure(first)[1], approx_fprime(first, by_definition, 1e-6), atol=1e-5)


def test_overdispersed_counts_are_not_overfitted():
    random = np.random.default_rng(0)
    X = random.random((1500, 2))
    means = 40 * np.exp(np.sin(6 * X[:, 0]))
    y, new = random.negative_binomial(means / 9, 0.1, (2, 1500))
    model, strict = (
        AdditiveRegressor(None, "poisson", n_centers=30, overdispersion=may).fit(X, y) for may in (True, False)
    )
    assert model.sigma_**2 == pytest.approx(10, rel=0.1) and strict.sigma_ == 1 and model.df_ < 15 < strict.df_
    low, high = model.predict_interval(X, 0.9)
    assert 0.88 < np.mean((low <= new) & (new <= high)) < 0.93


def test_a_smooth_interaction_is_cut_off_early_and_a_wiggly_one_late():
    random = np.random.default_rng(0)
    X, noise = random.random((1000, 2)), 0.5 * random.normal(size=1000)
    for waves, (fewest, most) in {2: (4, 12), 5: (25, 70)}.items():
        f = np.sin(waves * np.pi * X).prod(axis=1)
        model, uncut = (AdditiveRegressor([(0, 1)], n_centers=m).fit(X, f + noise) for m in (None, 48))
        assert fewest < model.term_df_[0, 1] < most and np.std(model.predict(X) - f) < np.std(uncut.predict(X) - f)
