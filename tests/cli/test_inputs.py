"""The commands take a model from Python, however its encoder is wrapped."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import mercer
from mercer import SVC, KernelSearchCV
from mercer.cli import inputs
from mercer.io import PreparedModel, TableEncoder

KINDS = {"age": "number", "code": "category", "day": "date"}


def encoder():
    return TableEncoder(KINDS, missing=["unknown"])


def prepared():
    return PreparedModel(SVC(), kinds=KINDS, missing=["unknown"])


MODELS = {
    "pipeline": lambda: make_pipeline(encoder(), SVC()),
    "nested": lambda: make_pipeline(make_pipeline(encoder(), StandardScaler()), make_pipeline(SVC())),
    "passthrough": lambda: Pipeline([("skipped", "passthrough"), ("encoder", encoder()), ("svc", SVC())]),
    "search": lambda: KernelSearchCV(make_pipeline(encoder(), SVC()), {"svc__C": [1, 3]}, cv=2),
    "inner search": lambda: make_pipeline(encoder(), GridSearchCV(SVC(), {"C": [1, 3]}, cv=2)),
    "some columns": lambda: make_pipeline(make_column_transformer((encoder(), list(KINDS))), SVC()),
    "prepared": lambda: GridSearchCV(prepared(), {"estimator__C": [1, 3]}, cv=2),
}


@pytest.fixture
def rows(tmp_path):
    """Read as numbers, the codes 1.1 and 1.10 would be one."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": ["unknown", *map(str, random.integers(18, 80, 39))],
            "code": random.choice(["1.1", "1.10"], 40),
            "day": [f"2024-01-{day:02}" for day in random.integers(1, 29, 40)],
        }
    )
    y = np.where(X["code"] == "1.1", "yes", "no")
    X.assign(answer=y).iloc[:, ::-1].to_csv(tmp_path / "rows.csv", index=False)
    return X, y


@pytest.mark.parametrize("name", MODELS)
def test_the_commands_agree_with_the_model(run, rows, name):
    model = MODELS[name]().fit(*rows)
    mercer.save(model, "model")
    got = pd.read_csv(io.StringIO(run("predict model rows.csv --scores").out))
    assert got["prediction"].tolist() == model.predict(rows[0]).tolist()
    np.testing.assert_allclose(got["score"], model.decision_function(rows[0]), atol=1e-12)
    assert run("evaluate model rows.csv --target answer --json").json["accuracy"] == model.score(*rows)
    assert run("info model --json").json["columns"] == KINDS


def test_a_pipeline_is_drawn_and_exported(run, rows):
    mercer.save(MODELS["search"]().fit(*rows), "model")
    run("plot model rows.csv --target answer -o picture.svg")
    assert run("export model -o model.onnx --json").json["dates"] == ["day"]


def test_a_column_that_has_moved_is_named_by_every_command(run, customers, rings):
    customers[1].assign(income=customers[1]["income"] / 1000).to_csv("new.csv", index=False)
    train = "train train.csv -t churned --drop spend -o m --test"
    for line in (f"{train} {{}}", "predict m {}", "evaluate m {}"):
        assert "The column 'income' has moved far" in run(line.format("new.csv")).err
        assert "warning" not in run(line.format("test.csv")).err
    run("train train.svm --no-cv -o m")
    Path("new.svm").write_text("1 1:0.5 2:900 3:0.1\n")
    assert "Feature 2 has moved far" in run("predict m new.svm").err


def test_the_whole_file_is_judged_and_not_its_first_batch(customers, monkeypatch):
    monkeypatch.setattr(inputs, "_WATCHED_CELLS", 0)
    X = customers[0][["age", "income"]]
    model = mercer.io.PreparedModel(mercer.SVR()).fit(X, X["age"])
    usual, odd = inputs.RowBatch(X, None), inputs.RowBatch(X.assign(age=X["age"] * 12), None)
    with warnings.catch_warnings(action="error"):
        assert len(list(inputs.watched([odd, *[usual] * 9], model))) == 10
    with pytest.warns(mercer.io.DataWarning, match="'age' has moved"):
        list(inputs.watched([usual, *[odd] * 9], model))
