import io

import numpy as np
import pandas as pd
import pytest

import mercer

SPEND = "train train.csv --target spend --drop id,churned"


def test_a_regression_is_trained_saved_described_and_given_intervals(run, customers):
    train, test = customers
    facts = run(f"{SPEND} --auto --test test.csv -o m.mercer --json").json
    assert facts["estimator"] == "AutoRegressor" and "cv" not in facts and facts["test"]["r2"] > 0.93
    low, high = facts["estimates"]["r2"]["interval"]
    assert (
        low < facts["estimates"]["r2"]["score"] < high
        and max(facts["importances"].items(), key=lambda p: p[1])[0] == "age"
    )
    written = pd.read_csv(io.StringIO(run("predict m.mercer test.csv --interval 0.8").out))
    model = mercer.AutoRegressor().fit(train[["age", "income", "plan"]], train["spend"])
    np.testing.assert_allclose(written, np.c_[model.predict(test), *model.predict_interval(test, 0.8)], rtol=1e-9)
    assert "Importance       'age'" in run("info m.mercer").out
    assert "between 0 and 1" in run("predict m.mercer test.csv --interval 90", 2).err
    mercer.save(model, "bare.mercer")
    test.assign(age=test["age"] * 365).drop(columns="id").to_csv("days.csv", index=False)
    assert "'age' has moved" in run("predict bare.mercer days.csv").err


def test_a_classifier_takes_groups_and_a_threshold(run, customers):
    customers[0][:90].assign(visit=np.arange(90) // 3).to_csv("few.csv", index=False)
    result = run("train few.csv --target churned --drop id,spend --auto --group visit --threshold 0.3 -o m.mercer")
    assert "held-out rows" in result.out and "flatters" not in result.out and "Tip" not in result.out
    assert "probability_yes" in run("predict m.mercer test.csv --probabilities").out
    assert "no intervals" in run("predict m.mercer test.csv --interval 0.9", 2).err
    assert run("evaluate m.mercer test.csv --json").json["accuracy"] > 0.8


def test_only_a_plain_run_on_a_table_mentions_it(run, customers, rings):
    assert "--auto" in run(SPEND).out
    assert "--auto" not in run(f"{SPEND} -C 3").out + run("train train.svm").out


@pytest.mark.parametrize(
    "flag", ["--tune", "--no-scale", "-C 3", "--kernel rbf", "--linear", "--centers 9", "--probability"]
)
def test_flags_that_it_would_ignore_are_refused(run, customers, flag):
    assert flag.split()[0] in run(f"{SPEND} --auto {flag}", 2).err
