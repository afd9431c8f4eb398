"""Files whose rows have any number of labels."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from libsvm_tools import write_rows
from sklearn import metrics

import mercer
from mercer import SVC, LinearSVC
from mercer.cli.multilabel import LABEL_METRICS, label_measure

NAMES = np.array([1, 4, 12])
_random = np.random.default_rng(0)
X = _random.normal(size=(60, 3)).round(3)
Y = (X + 0.5 * _random.normal(size=X.shape) > 0.3).astype(int)


def written(indicators):
    return [",".join(map(str, NAMES[row == 1])) for row in indicators]


def scikit_learns_measures(truth, predicted, weights=None):
    return {
        "micro_f1": metrics.f1_score(truth, predicted, average="micro", sample_weight=weights),
        "macro_f1": metrics.f1_score(truth, predicted, average="macro", sample_weight=weights),
        "exact_match": metrics.accuracy_score(truth, predicted, sample_weight=weights),
        "hamming_loss": metrics.hamming_loss(truth, predicted, sample_weight=weights),
    }


def assert_measures(report, predicted):
    assert {name: report[name] for name in LABEL_METRICS} == pytest.approx(scikit_learns_measures(Y, predicted))


@pytest.fixture(autouse=True)
def _file(tmp_path):
    write_rows(tmp_path / "tags.txt", X, np.array(written(Y)))


def test_the_measures_are_scikit_learns():
    predicted, weights = 1 * (X > 0), _random.random(60)
    ours = {name: label_measure(Y, predicted, name, weights) for name in LABEL_METRICS}
    assert ours == pytest.approx(scikit_learns_measures(Y, predicted, weights))


@pytest.mark.parametrize(("flags", "twin"), [("--linear", LinearSVC()), ("--gamma 1", SVC(gamma=1, multi_class="ovr"))])
def test_a_model_knows_its_labels(run, flags, twin):
    predicted = twin.fit(X, Y).predict(X)
    report = run(f"train tags.txt --multilabel {flags} --test tags.txt -o model --json").json
    assert report["labels"] == run("info model --json").json["labels"] == NAMES.tolist()
    assert_measures(report["test"], predicted)
    assert_measures(evaluated := run("evaluate model tags.txt --json").json, predicted)
    assert [entry["recall"] for entry in evaluated["labels"]] == list(metrics.recall_score(Y, predicted, average=None))
    assert "Hamming loss" in run("evaluate model tags.txt").out
    table = pd.read_csv(io.StringIO(run("predict model tags.txt --scores --keep label").out), keep_default_na=False)
    assert list(table["prediction"]) == written(predicted) and list(table["label"]) == written(Y)
    np.testing.assert_allclose(table[[f"score_{name}" for name in NAMES]], twin.decision_function(X), atol=1e-8)
    lines = run("predict model tags.txt --json").out.splitlines()
    assert [json.loads(line)["prediction"] for line in lines] == [NAMES[row == 1].tolist() for row in predicted]


def test_tuning_is_scored_on_the_held_out_predictions(run):
    line = "train tags.txt --multilabel --gamma 1 --probability --tune --metric hamming-loss --cv 2 --out-of-fold o.csv"
    report, table = run(f"{line} --json").json, pd.read_csv("o.csv", keep_default_na=False)
    predicted = np.array([[str(name) in cell.split(",") for name in NAMES] for cell in table["prediction"]])
    assert_measures(report["cv"], predicted)
    assert list(table["label"]) == written(Y) and "probability_12" in table
    assert report["cv"]["hamming_loss"] < report["cv"]["baseline"] == pytest.approx(Y.mean())


def test_two_labels_are_not_two_classes(run, tmp_path):
    write_rows(tmp_path / "two.txt", X, np.array(written(Y * [1, 1, 0])))
    assert "micro F1" in run("train two.txt --multilabel --linear -o model").out
    assert run("predict model two.txt --scores").out.startswith("prediction,score_1,score_4")
    assert "never saw: 12" in run("evaluate model tags.txt").err
    assert "two classes" in run("predict model two.txt --threshold score=0", 2).err
    assert "boundary for each label" in run("plot model two.txt -o picture.svg", 1).err
    run("plot model two.txt --kind margins -o picture.svg")
    assert "multi-label" in run("export model -o model.model", 1).err
    assert run("export model -o model.onnx --json").json["outputs"]["label"] == "int64[rows, 2]"


def test_a_model_from_python_numbers_its_labels_and_predicts_a_table(run, tmp_path):
    mercer.save(model := LinearSVC().fit(X, Y), tmp_path / "model")
    pd.DataFrame(X, columns=list("abc")).to_csv(tmp_path / "rows.csv", index=False)
    lines = run("predict model rows.csv --json").out.splitlines()
    assert [json.loads(line)["prediction"] for line in lines] == [np.flatnonzero(r).tolist() for r in model.predict(X)]
    assert "only from LIBSVM files" in run("evaluate model rows.csv --target a", 1).err
    assert "only from LIBSVM files" in run("train rows.csv --target a --multilabel", 1).err


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("", 1, "--multilabel"),
        ("--multilabel --centers 5", 2, "--centers has no meaning"),
        ("--multilabel --multi-class ovo", 2, "With --multilabel, --multi-class"),
        ("--multilabel --class-weight 1=3", 2, "'balanced', 'none'"),
        ("--multilabel --threshold f1", 2, "the rows are multi-label"),
        ("--multilabel --metric auc", 2, "'micro_f1'"),
        ("--multilabel --task regression", 2, "--task regression"),
    ],
)
def test_flags_that_do_not_suit_labels(run, flags, status, cause):
    assert cause in " ".join(run(f"train tags.txt {flags}", status).err.split())


@pytest.mark.parametrize(
    ("content", "cause"),
    [("1 1:1\n1:2\n", "has 1 label;"), ("1,2 1:1\n1,2 1:2\n", "must vary"), (None, "has 5,001 labels")],
)
def test_labels_that_cannot_be_learned(run, tmp_path, content, cause):
    (tmp_path / "few.txt").write_text(content or "".join(f"{k} 1:1\n" for k in range(5001)))
    assert cause in run("train few.txt --multilabel", 1).err
