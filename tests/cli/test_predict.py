import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mercer
from mercer.io.data import delimited

CHURN = "train train.csv --target churned --drop id,spend -o model"


def table(result):
    return pd.read_csv(io.StringIO(result.out), dtype={"id": str})


def test_the_command_and_the_loaded_model_agree_on_raw_rows(run, customers):
    _, test = customers
    run(CHURN)
    model, got = mercer.load("model"), table(run("predict model test.csv --scores --keep ID,income"))
    assert list(got) == ["id", "income", "prediction", "score"]
    assert got["id"].tolist() == test["id"].tolist()
    assert got["prediction"].tolist() == model.predict(test).tolist()
    np.testing.assert_allclose(got["score"], model.decision_function(test), atol=1e-12)
    assert (got["prediction"].to_numpy() == test["churned"]).mean() > 0.9


def test_columns_are_matched_by_name_in_any_format(run, customers):
    _, test = customers
    run(CHURN)
    want = run("predict model test.csv").out
    other = test[["plan", "income", "age"]].rename(columns=str.upper).assign(extra="x")
    other.to_csv("other.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    other.to_parquet("other.parquet")
    other.to_excel("other.xlsx", index=False)
    assert all(run(f"predict model other.{suffix}").out == want for suffix in ("csv", "parquet", "xlsx"))
    other.drop(columns="AGE").to_csv("other.csv", index=False)
    assert "other.csv has no column named 'age'" in run("predict model other.csv", status=1).err


def test_every_row_gets_a_prediction(run, customers):
    run(CHURN)
    Path("odd.csv").write_text("age,income,plan\n79,?,gold\n\nNA,,\n20,1,Pro\n")
    result = run("predict model odd.csv")
    assert result.out.split() == ["prediction", "yes", "no", "no"]
    assert "new categories, which count as missing. New: 'gold'." in result.err


def test_streaming_changes_nothing_and_a_failure_keeps_the_old_output(run, customers, monkeypatch):
    run(CHURN)
    want = run("predict model test.csv --keep id").out
    monkeypatch.setattr(delimited, "_CHUNK_ROWS", 7)
    run("predict model test.csv --keep id -o out.csv.gz")
    Path("bad.csv").write_text(Path("test.csv").read_text() + "1,old,1,pro,1,no\n")
    before = set(Path().iterdir())
    assert "bad.csv, line 102, column 'age'" in run("predict model bad.csv -o out.csv.gz", status=1).err
    assert gzip.decompress(Path("out.csv.gz").read_bytes()).decode() == want
    assert set(Path().iterdir()) == before


def test_a_regression_is_in_the_targets_units(run, customers):
    run("train train.csv --target spend --drop id,churned -o model")
    errors = table(run("predict model test.csv"))["prediction"] - customers[1]["spend"].to_numpy()
    assert errors.abs().mean() < 500
    run("predict model test.csv --scores", status=2)


def test_the_threshold_is_stored(run, customers):
    run(f"{CHURN} --threshold score=-0.9 --positive no")
    got = table(run("predict model test.csv --scores"))
    assert got["score"].between(-0.9, 0).any()
    assert (got["prediction"] == "no").tolist() == (got["score"] >= -0.9).tolist()


def test_missing_markers_are_stored(run, customers):
    run(f"{CHURN} --missing -999")
    Path("odd.csv").write_text("age,income,plan\n50,-999,pro\n50,,pro\n")
    assert table(run("predict model odd.csv --scores"))["score"].round(12).nunique() == 1
    assert np.ptp(mercer.load("model").decision_function(pd.read_csv("odd.csv"))) < 1e-12


def test_a_model_remembers_its_index_base_and_width(run):
    Path("zero.svm").write_text("1 0:1 2:1\n2 1:1\n3 2:3\n" * 3)
    Path("new.svm").write_text("0 1:1\n")
    run("train zero.svm -C 100 -o model")
    assert run("predict model new.svm").out.split() == ["prediction", "2"]
    Path("new.svm").write_text("7 1:1 9:5\n")
    result = run("predict model new.svm --keep label --scores")
    assert result.out.startswith("label,prediction,score_1,score_2,score_3\n7,2,")
    assert "indices above 2 are ignored" in result.err
    Path("one.svm").write_text("1 1:1\n2 2:1\n")
    run("train one.svm -o model")
    assert "line 1: there is an index 0" in run("predict model zero.svm", status=1).err


def test_text_stays_text_in_a_spreadsheet(run, customers):
    run(CHURN)
    Path("odd.csv").write_text('note,age,income,plan\n=1+A1,1,1,pro\n-3.50,1,1,pro\n+,1,1,pro\n"a,""b",1,1,pro\n')
    assert table(run("predict model odd.csv --keep note"))["note"].tolist() == ["'=1+A1", "-3.50", "+", 'a,"b']
    first = run("predict model odd.csv --keep note --json").out.splitlines()[0]
    assert json.loads(first) == {"note": "=1+A1", "prediction": "no"}


def test_a_label_cannot_start_a_row_or_a_formula(run):
    labels = ["a\r=1+1", "＝1+1", '=""&""', "\t@A1"]
    mercer.save(mercer.SVC(C=100).fit(np.arange(4.0)[:, None], labels), "model")
    Path("x.csv").write_text("x\n0\n1\n2\n3\n")
    run("predict model x.csv -o out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == [labels[0], *("'" + label for label in labels[1:])]


def test_models_saved_from_python(run, customers, rings):
    train, test = customers
    for X, X_test in [
        (train[["age", "spend"]], test[["age", "spend"]]),
        (train[["spend"]].values, test[["spend"]].values),
    ]:
        model = make_pipeline(StandardScaler(), mercer.SVC()).fit(X, train["churned"])
        mercer.save(model, "model")
        pd.DataFrame(X_test).add_prefix("" if hasattr(X, "columns") else "x").to_csv("new.csv", index=False)
        assert table(run("predict model new.csv"))["prediction"].tolist() == model.predict(X_test).tolist()
    assert "the model takes 1, by position" in run("predict model test.csv", status=1).err
    model = mercer.OneClassSVM().fit(rings[0])
    mercer.save(model, "model")
    assert table(run("predict model test.svm"))["prediction"].tolist() == model.predict(rings[2]).tolist()
    assert run("info model --json").json["task"] == "novelty detection"


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("predict model test.csv --probabilities", 2, "Train a classifier with --probability"),
        ("predict model test.csv -o test.csv", 2, "is also an input"),
        ("predict model test.csv -o out.xlsx", 2, "written as text"),
        ("predict model test.csv --keep name", 1, "no column named 'name'"),
        ("predict model test.svm", 1, "is in LIBSVM format"),
        ("predict absent test.csv", 1, "absent"),
        ("predict test.csv model", 1, "test.csv"),
    ],
)
def test_errors(run, customers, rings, line, status, message):
    run(CHURN)
    result = run(line, status)
    assert message in result.err
    assert result.out == ""


def test_a_libsvm_model_counts_features_that_its_vectors_lack(run, rings):
    run("train train.svm -o m.mercer")
    run("export m.mercer -o m.model")
    Path("wide.svm").write_text("1 1:0.5 9:2\n")
    score = float(run("predict m.model wide.svm --scores").out.split(",")[-1])
    assert score == pytest.approx(mercer.load("m.model").decision_function([[0.5, 0, 0, 2]])[0])


@pytest.mark.parametrize("line", ["info k", "export k k.onnx", "predict k test.svm", "evaluate k test.svm"])
def test_a_saved_kernel_is_not_a_model(run, rings, line):
    mercer.save(mercer.kernels.Gaussian(), "k")
    assert "holds a Gaussian" in run(line, status=1).err
