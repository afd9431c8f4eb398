import io

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, f1_score, precision_score, recall_score
from sklearn.model_selection import TunedThresholdClassifierCV

import mercer
from mercer.cli.console import UsageError
from mercer.cli.thresholds import ThresholdRule

CHURN = "train train.csv --target churned --drop id,spend -o m"


@pytest.mark.parametrize("seed", range(3))
def test_threshold_rules_against_brute_force(seed):
    random = np.random.default_rng(seed)
    truth = random.random(80) < 0.3
    scores = (2 * truth + random.normal(size=80)).round(1)

    def measures(cut):
        return [measure(truth, scores >= cut) for measure in (f1_score, precision_score, recall_score)]

    def chosen(rule):
        return measures(ThresholdRule.parse(rule).choose(truth, scores).threshold)

    f1, precision, recall = np.array([measures(cut) for cut in np.unique(scores)]).T
    assert chosen("F1")[0] == pytest.approx(f1.max())
    assert chosen("recall=0.9")[1] == precision[recall >= 0.9].max()
    assert chosen("recall = 0.9")[2] >= 0.9
    assert chosen("precision=0.8")[2] == recall[precision >= 0.8].max()
    assert ThresholdRule.parse("precision=0.9").choose(truth, np.zeros(80)).precision == truth.mean()


@pytest.mark.parametrize("text", ["", "nan", "recall=90", "recall", "f1=3", "best", "score=inf"])
def test_a_bad_threshold_rule(text):
    with pytest.raises(UsageError, match="is not a probability, f1"):
        ThresholdRule.parse(text)


def test_a_precision_beyond_reach_is_refused(run):
    pd.DataFrame({"x": np.arange(80) // 40, "y": np.arange(80) % 2}).to_csv("t.csv", index=False)
    assert "No threshold reaches" in run("train t.csv -t y --threshold precision=0.99", status=1).err


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_a_number_is_a_probability_and_predict_can_change_it(run, customers, positive):
    run(f"{CHURN} --threshold 0.3 --positive {positive} --no-cv")
    for flags, cut in (("", 0.3), ("--threshold 0.9", 0.9)):
        got = pd.read_csv(io.StringIO(run(f"predict m test.csv --probabilities {flags}").out))
        assert ((got["prediction"] == positive) == (got[f"probability_{positive}"] >= cut)).all()
    assert got[f"probability_{positive}"].between(0.3, 0.9).any()
    assert "a probability" in run("predict m test.csv --threshold score=1", status=2).err
    assert "rule for `mercer train`" in run("predict m test.csv --threshold f1", status=2).err


@pytest.mark.parametrize("flags", ["", "--probability", "--positive no"])
def test_each_cut_off_in_the_table_is_what_that_threshold_gives(run, customers, flags):
    run(f"{CHURN} {flags} --no-cv")
    test, model, facts = customers[1], mercer.load("m"), run("evaluate m test.csv --json").json
    truth, scores = test["churned"] == model.positive_, model.positive_score(test)
    assert facts["average_precision"] == pytest.approx(average_precision_score(truth, scores))
    lines = run("evaluate m test.csv").out.partition("rows flagged")[2].splitlines()[1:]
    assert len(lines) == len(facts["cutoffs"]) >= 5
    for cut in facts["cutoffs"]:
        flagged = scores >= cut["threshold"]
        wanted = flagged.sum(), precision_score(truth, flagged), recall_score(truth, flagged)
        assert (cut["flagged"], cut["precision"], cut["recall"]) == pytest.approx(wanted)
    again = run(f"evaluate m test.csv --json --threshold {lines[1].split()[0]}").json
    assert (again["precision"], again["recall"]) == tuple(facts["cutoffs"][1][key] for key in ("precision", "recall"))


def test_a_model_with_no_probabilities_or_two_classes_says_so(run, customers):
    run(f"{CHURN} --no-cv")
    assert "Train it with --probability" in run("predict m test.csv --threshold 0.3", status=2).err
    run("train train.csv -t plan --no-cv -o m")
    assert "two classes" in run("evaluate m test.csv --threshold score=0", status=2).err


def test_a_threshold_that_was_tuned_in_python_is_used(run, customers):
    train, test = (frame.drop(columns=["id", "spend"]) for frame in customers)
    model = TunedThresholdClassifierCV(mercer.io.PreparedModel(mercer.SVC()), thresholds=[-0.9, -0.8], cv=2)
    mercer.save(model.fit(train.drop(columns="churned"), train["churned"]), "m")
    predicted = run("predict m test.csv").out.split()[1:]
    assert predicted == model.predict(test).tolist() != model.estimator_.predict(test).tolist()
    assert run("evaluate m test.csv -t churned --json").json["accuracy"] == model.score(test, test["churned"])
    assert "SVC(" in run("info m").out
