"""`mercer train --task anomaly`, and the other commands on its model."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from onnx_runs import run_onnx
from sklearn.metrics import roc_auc_score

from mercer import AnomalyDetector


def readings(n, seed, faults=0):
    """The first rows are faulty: they run hot."""
    random = np.random.default_rng(seed)
    load, is_faulty = random.normal(50, 10, n).round(2), np.arange(n) < faults
    heat, took = (load / 2 + random.normal(0, 2, n) + 14 * is_faulty).round(2), random.integers(10, 60, n)
    columns = {"load": load, "heat": heat, "mode": random.choice(["auto", "manual"], n, p=[0.2, 0.8])}
    return pd.DataFrame(columns | {"took": [f"0:{each}:00" for each in took], "fault": is_faulty.astype(int)})


@pytest.fixture
def tables(run):
    normal, new = readings(1000, 0).drop(columns="fault"), readings(600, 1, 30)
    normal.to_csv("normal.csv", index=False)
    new.to_csv("new.csv", index=False)
    run("train normal.csv --task anomaly -o m.mercer")
    return normal, new


@pytest.mark.parametrize("share", [None, 0.2])
def test_predict_gives_the_flags_and_scores_of_the_estimator(run, tables, share):
    model, new = AnomalyDetector(share or 0.01).fit(tables[0]), tables[1].drop(columns="fault")
    found = pd.read_csv(io.StringIO(run("predict m.mercer new.csv" + f" --false-alarms {share}" * bool(share)).out))
    assert list(found) == ["prediction", "score"]
    assert_allclose(found["score"], -model.score_samples(new), atol=1e-6)
    assert ((found["prediction"] == "anomaly") == (model.predict(new) < 0)).all()


def test_evaluate_counts_the_flags_and_judges_them_by_any_labels(run, tables):
    found, y = pd.read_csv(io.StringIO(run("predict m.mercer new.csv").out)), tables[1]["fault"]
    is_flagged = found["prediction"] == "anomaly"
    assert run("evaluate m.mercer new.csv --json").json["flagged"] == is_flagged.sum()
    facts = run("evaluate m.mercer new.csv --target fault --json").json
    assert facts["auc"] == pytest.approx(roc_auc_score(y, found["score"])) and facts["auc"] > 0.95
    assert [facts["false_alarm_share"], facts["recall"]] == pytest.approx(is_flagged.groupby(y).mean().tolist())


@pytest.mark.parametrize(
    ("normal", "faulty", "option"),
    [(1, -1, ""), ("OK", "leak", ""), ("a", "b", ""), (False, True, ""), (1, 0, "--positive 0")],
)
def test_labels_may_be_spelled_in_the_usual_ways(run, tables, normal, faulty, option):
    tables[1].assign(fault=np.where(tables[1]["fault"], faulty, normal)).to_csv("new.csv", index=False)
    facts = run(f"evaluate m.mercer new.csv --target fault --json {option}").json
    assert facts["anomaly_labels"] == [faulty] and facts["auc"] > 0.95


def test_known_anomalies_are_left_out_of_the_fit_and_test_it(run, tables):
    facts = run("train new.csv --task anomaly --target fault --false-alarms 0.05 -o k.mercer --json").json
    model = AnomalyDetector(0.05).fit(tables[1][30:].drop(columns="fault"))
    assert facts["threshold"] == pytest.approx(-model.offset_) and facts["auc"] > 0.95
    assert "5% of normal rows" in run("info k.mercer").out


@pytest.mark.parametrize("background", ["--background normal.csv", ""])
def test_explain_names_the_faulty_column(run, tables, background):
    tables[1][:1].assign(load=50, heat=45).to_csv("alarm.csv", index=False)
    found = run(f"explain m.mercer alarm.csv --json {background}").json
    assert found["prediction"] == "anomaly" and abs(found["base"]) < 0.5
    assert found["reasons"][0]["column"] == "heat" and found["reasons"][0]["effect"] > 0.7 * found["score"]


def test_a_column_that_was_constant_is_watched(run, tables):
    tables[0].assign(errors=0, state="on").to_csv("normal.csv", index=False)
    tables[0][:3].assign(errors=[0, 1, 0], state=["on", "on", "off"]).to_csv("new.csv", index=False)
    run("train normal.csv --task anomaly -o m.mercer --report m.html")
    found = pd.read_csv(io.StringIO(run("predict m.mercer new.csv").out))
    assert found["prediction"].tolist() == ["normal", "anomaly", "anomaly"]
    run("export m.mercer -o m.onnx")
    assert run_onnx("m.onnx", pd.read_csv("new.csv").assign(took=1800))["label"].tolist() == [1, -1, -1]


def test_a_libsvm_file_is_fitted_whatever_its_labels(run, rings):
    assert run("train train.svm --task anomaly -o m.mercer --json").json["rows"] == 200
    assert len(run("predict m.mercer test.svm").out.splitlines()) == 101


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train normal.csv --task anomaly -C 3", "-C has no meaning"),
        ("train normal.csv --task anomaly --false-alarms 5", "such as 0.01 for 1%"),
        ("train new.csv -t fault --false-alarms 0.1", "needs --task anomaly"),
        ("predict m.mercer new.csv --threshold 0.5", "set by --false-alarms"),
        ("evaluate m.mercer new.csv --target fault --positive leak", "the labels of new.csv are"),
    ],
)
def test_wrong_flags_get_a_clear_error(run, tables, command, message):
    assert message in run(command, 2).err
