"""The commands take a model from Python, however its encoder is wrapped."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import mercer
from mercer import SVC, KernelSearchCV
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
