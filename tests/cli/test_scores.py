from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import mercer
from mercer.cli import training, validation
from mercer.validation import nesting

CHURN = "train train.csv --target churned --drop spend"


def table(n, share=0.5, gap=0.0, seed=0, file="t.csv", **more):
    """Two Gaussian classes, of which the second has this share of the rows."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(n) < share * n) * 1
    frame = pd.DataFrame(random.normal(size=(n, 4)) + np.outer(y, [gap, 0, 0, 0])).add_prefix("x").assign(y=y, **more)
    frame.to_csv(file, index=False)
    return frame


def test_the_default_score_is_that_of_validate(run):
    frame = table(150, 0.4, 1.5)
    result = mercer.validate(mercer.io.PreparedModel(mercer.SVC()), frame.drop(columns="y"), frame["y"])
    facts, text = run("train t.csv --json").json["cv"], run("train t.csv").out
    assert (facts["accuracy"], facts["baseline"]) == pytest.approx((result.score, 0.6))
    assert facts["interval"] == pytest.approx(result.interval) and facts["folds"] == pytest.approx(result.scores)
    assert f"95% interval for accuracy: {result.interval[0]:.2%} to" in text and "Training" not in text
    assert "Cross-validated" not in run("train t.csv --no-cv").out


@pytest.mark.parametrize(
    ("metric", "scoring", "baseline"),
    [("auc", "roc_auc", 0.5), ("average_precision", "average_precision", 0.4), ("f1", "f1", 0)],
)
def test_each_metric_has_its_own_interval_and_baseline(run, metric, scoring, baseline):
    frame = table(150, 0.4, 1.5)
    X, y = frame.drop(columns="y"), frame["y"]
    result = mercer.validate(mercer.io.PreparedModel(mercer.SVC()), X, y, scoring=scoring)
    facts = run(f"train t.csv --metric {metric} --json").json["cv"]
    assert (facts[metric], *facts["interval"]) == pytest.approx((result.score, *result.interval))
    assert facts["baseline"] == pytest.approx(baseline)


def test_a_test_file_has_an_interval_and_needs_no_folds(run):
    table(100, gap=2), table(400, gap=2, seed=1, file="new.csv")
    facts = run("train t.csv --test new.csv --json").json
    share, (low, high) = facts["test"]["accuracy"], facts["test"]["interval"]
    assert "cv" not in facts and (high - low) / 2 == pytest.approx(2 * (share * (1 - share) / 400) ** 0.5, rel=0.3)


def test_many_rows_are_scored_on_one_fold(run, monkeypatch):
    monkeypatch.setattr(training, "LARGE", 100)
    table(200, gap=2)
    assert run("train t.csv --json").json["cv"]["rows"] == 40
    assert run("train t.csv --cv 5 --json").json["cv"]["rows"] == 200


def test_a_model_that_no_fold_can_fit_is_still_trained(run):
    table(40, 0.2)
    result = run("train t.csv --nu 0.399 -o m")
    assert "could not be cross-validated" in result.err and "This flatters" in result.out and Path("m").exists()


@pytest.mark.parametrize("flags", ["--tune", "--threshold f1", "--tune --threshold recall=0.8"])
def test_no_choice_sees_the_labels_that_score_it(run, flags):
    """The folds of a time order do not depend on the labels, so those of the last period can be changed alone."""
    frame, found = table(90, gap=1, day=range(90)), []
    for y in (frame["y"], frame["y"].where(frame["day"] < 60, 1 - frame["y"])):
        frame.assign(y=y).to_csv("t.csv", index=False)
        run(f"train t.csv --time day --cv 2 {flags} --positive 1 --out-of-fold o.csv")
        found.append(pd.read_csv("o.csv").drop(columns="y"))
    pd.testing.assert_frame_equal(*found)


def test_many_rows_are_searched_only_once(run, monkeypatch):
    searches = []
    monkeypatch.setattr(nesting, "_NESTED_BELOW", 100)
    monkeypatch.setattr(
        validation, "KernelSearchCV", lambda *a, **k: searches.append(1) or mercer.KernelSearchCV(*a, **k)
    )
    table(200, gap=3)
    facts = run("train t.csv --tune -g 0.1 --threshold f1 --json").json
    assert len(searches) == 1 and facts["cv"]["f1"] > 0.85


def test_a_fold_with_one_class_does_not_stop_a_search_by_auc(run):
    frame = table(120, gap=3, day=range(120))
    frame[(frame["day"] < 80) | (frame["y"] == 0)].to_csv("t.csv", index=False)
    result = run("train t.csv --time day --tune -g 0.1 --metric auc --json")
    assert "warning" not in result.err and result.json["cv"]["folds"][-1] is None and result.json["cv"]["auc"] > 0.9


def test_out_of_fold_predictions_line_up_with_the_file(run, customers):
    train = customers[0].assign(id=["=1+1", *"c" + customers[0]["id"][1:]])
    train.assign(churned=train["churned"].mask(train.index == 5)).to_csv("train.csv", index=False)
    for _ in range(2):  # it may replace its own kind
        facts = run(f"{CHURN} --probability --out-of-fold o.csv --json").json["cv"]
    got, kept = pd.read_csv("o.csv", dtype={"id": str}), train.drop(index=5)
    assert list(got) == ["row", "id", "churned", "fold", "prediction", "probability_no", "probability_yes"]
    assert got["row"].tolist() == (kept.index + 1).tolist() and got["id"].tolist() == ["'=1+1", *kept["id"][1:]]
    assert got["churned"].tolist() == kept["churned"].tolist() and set(got["fold"]) == {1, 2, 3, 4, 5}
    assert facts["accuracy"] == (got["prediction"] == got["churned"]).mean()
    assert facts["log_loss"] == pytest.approx(metrics.log_loss(got["churned"], got["probability_yes"]))


def walk(spelling="%Y-%m-%d", drifts=True):
    random = np.random.default_rng(0)
    x, days = random.normal(size=300), pd.date_range("2020-01-01", periods=300)
    y = x + (3 * np.sin(np.arange(300) / 40) if drifts else 0) + 0.3 * random.normal(size=300)
    frame = pd.DataFrame({"sold": days.strftime(spelling), "x": x, "y": y})
    frame.sample(frac=1, random_state=0).to_csv("t.csv", index=False)


def test_time_is_read_in_any_spelling_and_is_no_feature(run):
    found = []
    for spelling in ("%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y", "%Y%m%d"):
        walk(spelling)
        found.append(run("train t.csv -t y --time sold --json").json)
    assert len({facts["cv"]["r2"] for facts in found}) == 1 and found[0]["cv"]["rows"] == 250
    assert list(found[0]["columns"]) == ["x"] and "ordered" not in found[0]
    assert "sold" in run("train t.csv -t y --time sold --keep sold --json").json["columns"]


def test_the_ordered_score_is_reported_only_where_it_is_clearly_worse(run):
    walk()
    facts = run("train t.csv -t y --json").json
    assert facts["ordered"]["time"] == "sold" and facts["ordered"]["r2"] < 0.3 < 0.8 < facts["cv"]["r2"]
    assert "give --time 'sold'" in run("train t.csv -t y").out
    walk(drifts=False)
    pd.read_csv("t.csv").rename(columns={"sold": "date"}).to_csv("t.csv", index=False)
    assert "ordered" not in run("train t.csv -t y --drop date --json").json


def test_a_class_that_comes_late_counts_as_errors(run):
    frame = table(120, gap=3, day=range(120))
    frame.assign(y=frame["y"].mask(frame["day"] >= 100, 2)).to_csv("t.csv", index=False)
    facts = run("train t.csv --time day --loss logistic --tune -g 0.1 --metric log_loss --cv 3 --json").json["cv"]
    assert facts["classes"][2]["recall"] == 0 and facts["log_loss"] > 1


@pytest.mark.parametrize(
    ("cells", "flag", "message"),
    [
        (["2024-01-01", "2024-01-02"] * 20, "--time", "need 6 different dates, but there are only 2"),
        (["2024-01-01"] * 40, "--time", "but there are only 1"),
        ([*range(39), None], "--time", "line 41, column 'c': the --time column is empty"),
        (["spring", "fall"] * 20, "--time", "'spring' is not a date or a number"),
        ([1, None] * 20, "--weight", "line 3, column 'c': the weight is empty"),
        ([1, 1, -2, 1] * 10, "--weight", "line 4, column 'c': the weight is negative, -2"),
        ([0] * 40, "--weight", "every weight in 'c' is 0"),
        ([1] * 39 + ["heavy"], "--weight", "'heavy' is not a number"),
    ],
)
def test_bad_dates_and_weights_are_named(run, cells, flag, message):
    table(40, c=cells)
    assert message in run(f"train t.csv {flag} c", status=1).err


@pytest.mark.parametrize("flags", ["", "--loss logistic -C 2"])
def test_a_weight_counts_as_copies_in_the_fit_and_the_scores(run, flags):
    weights = np.random.default_rng(1).integers(0, 4, 120)
    frame = table(120, gap=1, w=weights)
    frame.loc[frame.index.repeat(weights)].drop(columns="w").to_csv("copies.csv", index=False)
    flags += " --no-scale --tol 1e-8 --json"
    weighted = run(f"train t.csv --weight w --test t.csv --cv 3 --out-of-fold o.csv -o a {flags}").json
    copied = run(f"train copies.csv --test copies.csv -o b {flags}").json
    np.testing.assert_allclose(*(mercer.load(name).decision_function(frame) for name in "ab"), atol=1e-5)
    assert weighted["test"]["f1"] == pytest.approx(copied["test"]["f1"])
    ours, theirs = run("evaluate a t.csv --weight w --json").json, run("evaluate a copies.csv --json").json
    for name in ("accuracy", "majority_baseline", "precision", "recall", "auc", "average_precision"):
        assert ours[name] == pytest.approx(theirs[name])
    got = pd.read_csv("o.csv")
    wanted = metrics.accuracy_score(got["y"], got["prediction"], sample_weight=weights[got["row"] - 1])
    assert weighted["cv"]["accuracy"] == pytest.approx(wanted)
    assert "no column 'w'" in run("train t.csv --weight w --test copies.csv").err


def test_weights_reach_a_search(run):
    """The heavy rows follow a slow wave, and the many light ones a fast wave that only a narrow kernel can fit."""
    x = np.linspace(0, 1, 150)
    is_heavy = np.arange(150) % 3 == 0
    frame = pd.DataFrame({"x": x, "y": np.where(is_heavy, x, np.sin(40 * x)), "w": np.where(is_heavy, 1, 1e-6)})
    frame.to_csv("t.csv", index=False)
    assert run("train t.csv -t y --weight w --tune --cv 2 -C 1 --json").json["cv"]["r2"] > 0.9


@pytest.mark.parametrize("flags", ["", "--tune -g 0.1 --cv 3", "--loss logistic", "--no-cv", "--positive 0"])
def test_a_rare_class_that_ranks_well_is_predicted(run, flags):
    table(800, 0.04, 1.5)
    assert run(f"train t.csv -o m --json {flags}").json["rare_classes"] == [1]
    new = table(3000, 0.04, 1.5, seed=1)
    predicted = mercer.load("m").predict(new)
    assert metrics.recall_score(new["y"], predicted) > 0.15 and metrics.precision_score(new["y"], predicted) > 0.1


def test_a_rare_class_among_several_and_among_many_rows(run, monkeypatch):
    frame = table(900, 0.04, 1.5)
    frame.assign(y=frame["y"].mask((frame["y"] == 0) & (frame["x1"] > 0), 2)).to_csv("t.csv", index=False)
    assert run("train t.csv --json").json["cv"]["classes"][1]["recall"] > 0.1
    monkeypatch.setattr("mercer.cli.rare_classes.LARGE", 100)
    assert run("train t.csv --no-cv --json").json["rare_classes"] == [1]


def test_a_rare_class_is_left_alone_if_it_is_noise_or_the_user_says_so(run):
    table(800, 0.04, 0)
    assert "rare_classes" not in run("train t.csv --json").json
    table(800, 0.04, 1.5)
    for flags in ("--class-weight none", "--metric accuracy"):
        assert run(f"train t.csv {flags} --json").json["cv"]["recall"] < 0.1
