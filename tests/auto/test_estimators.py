"""The automatic models, on tables whose truth is known."""

import io

import numpy as np
import pandas as pd
import polars
import pytest
from onnx_runs import as_fed, assert_agrees
from scipy import sparse, special
from sklearn.utils.estimator_checks import parametrize_with_checks

import mercer
from mercer import AutoClassifier, AutoRegressor, validate
from mercer.auto import training
from mercer.io import DataWarning, PreparedModel, to_onnx


def shop(n, seed):
    """A table; a signal with a threshold, a skewed amount, a category, a weekday, a word and a gap; and noise."""
    random = np.random.default_rng(seed)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(300, size=n), "D")
    notes = [
        " ".join(random.choice(["late", "fine", "parcel", "box", "came", "was", "the", "ok"], 5)) for _ in range(n)
    ]
    frame = pd.DataFrame(
        {
            "age": random.uniform(18, 80, n),
            "idle": random.normal(size=n),
            "amount": random.lognormal(4, 1.5, n),
            "plan": random.choice(["basic", "plus", "pro"], n),
            "day": days.strftime("%Y-%m-%d"),
            "note": notes,
            "score": np.where(random.random(n) < 0.3, np.nan, random.normal(size=n)),
            "constant": 1,
        }
    )
    signal = 2.0 * (frame["age"] > 50) + 0.5 * np.log(frame["amount"]) + 1.5 * (frame["plan"] == "pro")
    signal += 1.5 * (days.day_of_week > 4) + 0.8 * frame["note"].str.count("late") + 1.5 * frame["score"].isna()
    return frame, (signal - signal.mean()).to_numpy(), random


@pytest.fixture(scope="module")
def regression():
    """The noise is four times as large where `idle`, which says nothing of the mean, is positive."""
    (X, f, random), (X_test, f_test, _) = shop(900, 0), shop(4000, 1)
    y, y_test = (
        mean + np.where(rows["idle"] > 0, 0.8, 0.2) * random.normal(size=len(mean))
        for rows, mean in ((X, f), (X_test, f_test))
    )
    return AutoRegressor().fit(X, y), X_test, f_test, y_test


@pytest.fixture(scope="module")
def classification():
    (X, f, random), (X_test, f_test, _) = shop(1500, 0), shop(4000, 1)
    y = np.where(random.random(len(f)) < special.expit(1.5 * f - 2), "gone", "here")
    return AutoClassifier().fit(X, y), X_test, special.expit(1.5 * f_test - 2)


def test_every_kind_of_column_is_used(regression):
    model, X, f, _ = regression
    assert np.sqrt(np.mean((model.predict(X) - f) ** 2)) < 0.22 * f.std()
    shares = dict(zip(X, model.feature_importances_, strict=True))
    assert sum(shares.values()) == pytest.approx(1) and max(shares, key=shares.get) == "age"
    assert shares.pop("constant") == 0 and shares.pop("idle") < 0.01 and min(shares.values()) > 0.05


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_and_are_wider_where_the_noise_is(regression, level):
    model, X, _, y = regression
    low, high = model.predict_interval(X, level)
    is_inside, is_noisy = (low <= y) & (y <= high), X["idle"] > 0
    assert is_inside.mean() == pytest.approx(level, abs=0.05)
    assert is_inside[is_noisy].mean() == pytest.approx(level, abs=0.08)
    assert np.mean((high - low)[is_noisy]) > 1.6 * np.mean((high - low)[~is_noisy])
    assert (low <= model.predict(X)).all() and (model.predict(X) <= high).all()


def test_intervals_go_on_widening_past_the_errors_that_were_seen(regression):
    widths = [
        np.diff(regression[0].predict_interval(regression[1][:1], level), axis=0) for level in (0.99, 0.9999, 0.99999)
    ]
    assert widths[0] < widths[1] < widths[2] < np.inf
    with pytest.raises(ValueError, match="between 0 and 1"):
        regression[0].predict_interval(regression[1], 90)


def test_the_summary_has_an_estimate_that_holds(regression):
    model, X, _, y = regression
    low, high = model.estimates_["rmse"].interval
    assert low < np.sqrt(np.mean((model.predict(X) - y) ** 2)) < high
    text = model.summary()
    assert repr(text) == text and "900 rows and 8 columns" in text and "not used: 'constant'" in text
    assert "4 of numbers, 1 of dates, 1 of categories, 1 of text" in text and "exact on 900 rows" in text
    assert f"{model.estimates_['r2'].score:.3f}" in text and "Importance   'age'" in text


def test_probabilities_are_calibrated_and_agree_with_predict(classification):
    model, X, truth = classification
    probabilities = model.predict_proba(X)
    np.testing.assert_array_equal(model.predict(X), model.classes_[probabilities.argmax(axis=1)])
    np.testing.assert_allclose(special.expit(model.decision_function(X)), probabilities[:, 1], atol=1e-12)
    for rows in np.array_split(np.argsort(probabilities[:, 0]), 5):
        assert probabilities[rows, 0].mean() == pytest.approx(truth[rows].mean(), abs=0.05)
    assert abs(probabilities[:, 0] - truth).mean() < 0.08


def test_columns_are_matched_by_name_in_any_library(classification):
    model, X = classification[0], classification[1][:30]
    expected = model.predict_proba(X)
    for same in (X[X.columns[::-1]].assign(extra=0), polars.from_pandas(X), X.to_numpy()):
        np.testing.assert_array_equal(model.predict_proba(same), expected)
    assert model.predict_proba(X[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match="'age'"):
        model.predict(X.drop(columns="age"))
    with pytest.warns(DataWarning, match="new categories"):
        assert np.isfinite(model.predict_proba(X.assign(plan="new", amount=1e300, age=np.nan, note=None))).all()


def test_models_are_drawn(regression, classification):
    from matplotlib.figure import Figure

    model, X, _, y = regression
    assert mercer.plot.decision(model, X[:50], y[:50], features="age", ax=Figure().add_subplot()).has_data()
    model, X, truth = classification
    labels = np.where(truth[:50] > 0.5, "gone", "here")
    assert mercer.plot.margins(model, X[:50], labels, ax=Figure().add_subplot()).has_data()
    assert ((model.margins(X[:50], labels) > 0) == (model.predict(X[:50]) == labels)).all()


def test_a_saved_regressor_has_the_same_intervals_and_summary(regression):
    model, X, file = regression[0], regression[1][:20], io.BytesIO()
    mercer.save(model, file)
    loaded = mercer.load(io.BytesIO(file.getvalue()))
    np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert loaded.summary() == model.summary()
    assert_agrees(to_onnx(loaded), model, X, as_fed(X.assign(day=pd.to_datetime(X["day"]))))


def test_the_estimate_on_noise_is_no_better_than_the_baseline():
    scores = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        scores.append(
            AutoRegressor().fit(random.normal(size=(100, 30)), random.normal(size=100)).estimates_["r2"].score
        )
    assert np.mean(scores) < 0.02


@pytest.mark.parametrize("kind", ["groups", "time", "copies"])
def test_the_estimate_does_not_profit_from_rows_that_are_alike(kind):
    random, units = np.random.default_rng(0), np.arange(180) // 3
    X, y = random.normal(size=(60, 3))[units], random.normal(size=60)[units]
    if kind != "copies":
        X, y = X + 0.01 * random.normal(size=X.shape), y + 0.01 * random.normal(size=180)
        assert AutoRegressor().fit(X, y).estimates_["r2"].score > 0.6
    assert AutoRegressor().fit(X, y, **{} if kind == "copies" else {kind: units}).estimates_["r2"].score < 0.1


def test_validate_hands_its_groups_to_the_model(monkeypatch):
    plans, original = [], training.Training.run
    monkeypatch.setattr(training.Training, "run", lambda self: plans.append(self._examples.plan) or original(self))
    X = np.random.default_rng(0).normal(size=(40, 2))
    validate(PreparedModel(AutoRegressor()), X, X[:, 0], cv=2, groups=np.arange(40) // 4)
    assert [np.bincount(plan.groups).tolist() for plan in plans] == [[4] * 5] * 2


def test_a_table_of_few_distinct_points_gets_their_own_shares():
    levels, shares = np.arange(300) % 6, np.array([0.9, 0.1, 0.5, 0.0, 1.0, 0.3])
    frame, y = pd.DataFrame({"kind": np.array(list("abcdef"))[levels]}), np.arange(300) // 6 < 50 * shares[levels]
    np.testing.assert_allclose(AutoClassifier().fit(frame, y).predict_proba(frame[:6])[:, 1], shares, atol=0.08)


@pytest.mark.parametrize("name", ["store_id", "postcode"])
def test_codes_of_many_levels_each_get_their_own_effect(name):
    random = np.random.default_rng(0)
    codes, effects = random.integers(60, size=360), random.normal(size=60)
    model = AutoRegressor().fit(pd.DataFrame({name: codes}), effects[codes] + 0.2 * random.normal(size=360))
    assert model.score(pd.DataFrame({name: np.arange(60)}), effects) > 0.95


def test_a_skewed_target_is_fitted_by_its_logarithm_and_predicted_by_its_mean():
    random = np.random.default_rng(0)
    X, X_test = random.normal(size=(2, 300, 2))
    model = AutoRegressor().fit(X, np.exp(X.sum(axis=1) / 2 + 0.5 * random.normal(size=300)))
    assert "logarithmic" in [member.name for member in model.members_]
    assert np.mean(model.predict(X_test) / np.exp(X_test.sum(axis=1) / 2 + 0.125)) == pytest.approx(1, abs=0.1)
    assert model.predict_interval(X_test, 0.999)[0].min() >= 0


def test_weights_tilt_the_answer():
    X = np.random.default_rng(0).normal(size=(120, 1))
    model = AutoClassifier().fit(X, y := np.arange(120) % 2, sample_weight=1 + 8 * y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.9, abs=0.03)


def test_one_seed_gives_one_model_whatever_the_order_the_units_or_the_threads():
    random = np.random.default_rng(0)
    X, order = random.normal(size=(80, 3)), random.permutation(80)
    y = X[:, 0] + random.normal(size=80)
    expected = AutoRegressor(n_jobs=2).fit(X, y).predict(X)
    np.testing.assert_array_equal(
        AutoRegressor(n_jobs=1).fit(sparse.csr_array(X[order]), y[order]).predict(X), expected
    )
    np.testing.assert_allclose((AutoRegressor().fit(X, 1e-9 * y).predict(X)) * 1e9, expected, atol=0.01)
    assert abs(AutoRegressor(random_state=1).fit(X, y).predict(X) - expected).max() > 1e-3


@pytest.mark.parametrize(
    ("exact", "words"), [(10**6, "exact on 1,200 rows"), (60, "approximated by 500 centres on 1,200")]
)
def test_a_large_table_is_fitted_whole_and_past_the_exact_size_by_centres(exact, words, monkeypatch):
    for name, value in {
        "FACTORED_ROWS": 300,
        "_SCREENED_ROWS": 40,
        "EXACT_ROWS": exact,
        "_EFFORTS": [(1, 15, 150, 1)],
    }.items():
        monkeypatch.setattr(training, name, value)
    X, X_test = np.random.default_rng(0).normal(size=(2, 1200, 2))
    model = AutoClassifier(cache_size=5).fit(X, X.prod(axis=1) > 0)
    assert words in model.summary() and model.score(X_test, X_test.prod(axis=1) > 0) > 0.95


def test_a_wide_table_also_tries_its_columns_as_they_are():
    random = np.random.default_rng(0)
    factors, loadings = random.normal(size=(260, 2)), random.normal(size=(2, 150)) * (np.arange(150) < 10)
    X, y = factors @ loadings + 0.01 * random.normal(size=(260, 150)), np.sin(2 * factors[:, 0]) + factors[:, 1]
    model = AutoRegressor().fit(X[:60], y[:60])  # on one scale, the faint columns would drown the rest
    assert "as they are" in model.summary() and model.score(X[60:], y[60:]) > 0.9


def test_text_alone_and_a_lone_class_are_enough():
    words = np.random.default_rng(0).choice(["good", "bad", "so", "it", "was", "very", "all"], (80, 6))
    frame, y = (
        pd.DataFrame({"review": list(map(" ".join, words))}),
        np.where((words == "good").any(axis=1), "up", "down"),
    )
    y[0] = "odd"
    model = AutoClassifier().fit(frame, y)
    assert model.score(frame, y) > 0.9 and model.predict_proba(frame).shape == (80, 3)


@pytest.mark.parametrize("y", [np.full(30, 7.0), np.r_[np.zeros(29), 1e100], 1e12 + np.arange(30.0)], ids=str)
def test_odd_targets_give_answers_within_their_range(y):
    X = np.c_[np.arange(30), np.ones(30), np.full(30, np.nan)]
    model = AutoRegressor().fit(X, y)
    assert y.min() <= model.predict(X).min() <= model.predict(X).max() <= y.max()
    assert np.isfinite(model.predict_interval(X)).all() and model.feature_importances_.sum() == pytest.approx(1)


def test_it_shows_progress(capsys):
    AutoRegressor(verbose=True).fit(np.arange(20.0)[:, None], np.arange(20))
    shown = capsys.readouterr().err
    assert "learn kernels" in shown and "100%" in shown


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones((3, 2001)), [1, 2, 3], "at most 2,000"),
        (np.eye(3), np.eye(3), "MultiOutputRegressor"),
        (np.eye(3), [1, np.nan, 3], "NaN"),
        (np.eye(3) * 1e200, [1, 2, 3], "larger units"),
        (pd.DataFrame({"a": [1, 1, 1]}), [1, 2, 3], "nothing to learn from"),
        (pd.DataFrame({"a": []}), [], "at least 1 sample"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_unfitted(X, y, message):
    model = AutoRegressor()
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert vars(model) == vars(AutoRegressor())


@parametrize_with_checks([AutoClassifier(), AutoRegressor()])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setattr(training, "_EFFORTS", [(1, 2, 500, 1)])  # the conventions do not depend on the steps
    check(estimator)
