from pathlib import Path

import pytest
from sklearn import metrics

import mercer

CHURN = "train train.csv --target churned --drop id,spend -o model"


def test_two_classes_against_scikit_learn(run, customers):
    _, test = customers
    run(CHURN)
    model, facts = mercer.load("model"), run("evaluate model test.csv --json").json
    truth, predicted = test["churned"], model.predict(test)
    assert facts["confusion_matrix"] == metrics.confusion_matrix(truth, predicted).tolist()
    assert facts["precision"] == metrics.precision_score(truth, predicted, pos_label="yes")
    assert facts["recall"] == metrics.recall_score(truth, predicted, pos_label="yes")
    assert facts["auc"] == pytest.approx(metrics.roc_auc_score(truth, model.decision_function(test)), rel=1e-15)
    assert facts["majority_baseline"] == (truth == "no").mean()
    text = run("evaluate model test.csv").out
    assert all(word in text for word in ("Confusion matrix", "Precision", "Recall", "AUC", "majority, 'no'"))


def test_several_classes_against_scikit_learn(run, customers):
    _, test = customers
    run("train train.csv --target plan --drop id -o model")
    model, facts = mercer.load("model"), run("evaluate model test.csv --json").json
    truth, predicted = test["plan"], model.predict(test)
    assert facts["f1"] == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    assert facts["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truth, predicted))
    indicators = truth.to_numpy(object)[:, None] == model.classes_
    assert facts["auc"] == pytest.approx(metrics.roc_auc_score(indicators, model.decision_function(test)))


def test_regression_against_scikit_learn(run, customers):
    _, test = customers
    run("train train.csv --target spend --drop id,churned -o model")
    predicted, facts = mercer.load("model").predict(test), run("evaluate model test.csv --json").json
    assert facts["r2"] == pytest.approx(metrics.r2_score(test["spend"], predicted))
    assert facts["rmse"] == pytest.approx(metrics.root_mean_squared_error(test["spend"], predicted))
    assert facts["mae"] == pytest.approx(metrics.mean_absolute_error(test["spend"], predicted))
    assert "R²" in run("evaluate model test.csv").out


def test_odd_answers(run, customers):
    run(CHURN)
    Path("odd.csv").write_text("age,income,plan,truth\n79,5e4,pro,YES.\n20,5e4,basic,\n20,5e4,basic,maybe\n")
    result = run("evaluate model odd.csv --target truth --json")
    assert (result.json["rows"], result.json["correct"]) == (2, 1)
    assert "left out 1 row" in result.err
    assert "never saw: 'maybe'" in result.err
    assert "It knows 'no', 'yes'" in run("evaluate model odd.csv --target age", status=1).err
    Path("odd.csv").write_text("age,income,plan,churned\n79,5e4,pro,yes\n")
    assert run("evaluate model odd.csv --json").json["auc"] is None


def test_many_classes_show_the_worst_confusions(run):
    rows = "".join(f"{k} 1:{k}\n" for k in range(40))
    Path("train.svm").write_text(rows * 5)
    Path("test.svm").write_text(rows + "3 1:30\n")
    run("train train.svm -C 100 --gamma 1 -o model")
    assert run("evaluate model test.svm").out.splitlines()[-1].split() == ["3", "30", "1"]


def test_info_repeats_what_training_said(run, customers):
    trained = run(f"{CHURN} --threshold f1 -C 3 --json").json
    facts = run("info model --json").json
    for key in ("task", "target", "classes", "columns", "threshold", "support_vectors", "certificate", "rows"):
        assert facts[key] == trained[key]
    assert "optimal: KKT violation" in run("info model").out
