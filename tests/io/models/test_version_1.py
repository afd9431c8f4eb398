"""Encoders that version 1 wrote, wherever they are nested, answer as they did then.

The files in `fixtures/encoders_v1` and their outputs came from running this module as a script, with the release
that wrote version 1. They are never made again, and the rows here never change.
"""

import json

import numpy as np
import pandas as pd
import pytest
from model_files import reloaded, unzipped, zipped
from model_zoo import FIXTURES, MAKERS, NUMBERS, RECORDS, THREE, TWO, outputs
from onnx_runs import assert_agrees
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline

import mercer
from mercer import SVC, SVR
from mercer.io import ModelFileError, PreparedModel, TableEncoder
from mercer.io.models import catalogue

pytestmark = pytest.mark.filterwarnings("ignore::mercer.io.DataWarning")

FOLDER = FIXTURES / "encoders_v1"
ROWS = RECORDS[["flag", "size", "remark", "colour", "price", "row", "note"]].assign(
    answer=np.resize(["True", "False", "yes", "Yes", "07", "7"], 30),
    when=[f"2024-{1 + k % 12:02}-{1 + k % 28:02}" for k in range(30)],
    due=[f"{1 + k % 28:02}/{1 + k % 12:02}/2023" for k in range(30)],
    empty=np.nan,
)
LATER = ROWS[:6].assign(
    flag=[np.nan, 1, 0, -999, 1, 0],
    colour=["RED", " green", "Blå.", "mauve", None, "?"],
    note=["TRÈS good, good!", "", "unheard of", None, "late late new", "NA"],
    remark=["很好  很好", "", "不", "太贵的", None, "东西"],
    when=[None, "31 Jan 2024", "2020-02-02 12:00", "2024/3/4", "", "05.06.2024"],
    empty=[1, 2, np.nan, 4, 5, 6],
)
KINDS = {"colour": "category", "empty": "number", "size": "number", "when": "date", "flag": "number"}


def encoding(**settings):
    return Pipeline([("encoder", TableEncoder(**settings)), ("svc", SVC())])


def by_column():
    inner = make_pipeline(TableEncoder(scale=False))
    steps = [("a", TableEncoder(), ["size", "colour"]), ("b", inner, ["note", "flag"]), ("c", TableEncoder(), [])]
    return make_pipeline(ColumnTransformer(steps), SVC())


# name: (a function that gives the unfitted model, X, y, the rows that it is asked about)
ASKED = pd.concat([ROWS, LATER], ignore_index=True)
MODELS = {
    "every_kind": (lambda: PreparedModel(SVC(), missing=["-999"]), ROWS, THREE, ASKED),
    "given_kinds": (lambda: PreparedModel(SVR(), kinds=KINDS, scale=False), ROWS, NUMBERS, ASKED),
    "only_text": (encoding, ROWS[["note", "remark"]], TWO, ASKED),
    "only_flags": (encoding, ROWS[["flag"]], TWO, ASKED),
    "sparse": (lambda: PreparedModel(SVR()), MAKERS, np.tile(NUMBERS, 4), MAKERS[::4]),
    "by_column": (by_column, ROWS, TWO, ASKED),
    "grid_search": (
        lambda: GridSearchCV(encoding(), {"encoder": [TableEncoder(KINDS), TableEncoder(KINDS, False)]}, cv=2),
        *(ROWS, TWO, ASKED),
    ),
    "kernel_search": (lambda: mercer.KernelSearchCV(encoding(kinds=KINDS), {"svc__C": [1, 9]}, 2), ROWS, TWO, ASKED),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_answers_as_it_did_and_can_be_saved_and_fitted_again(name):
    model, (_, X, y, rows) = mercer.load(FOLDER / f"{name}.mercer"), MODELS[name]
    got, expected = outputs(model, rows), json.loads((FOLDER / f"{name}.json").read_text())
    assert got.keys() == expected.keys()
    for method, wanted in expected.items():
        if np.asarray(wanted).dtype.kind == "f":
            np.testing.assert_allclose(got[method], wanted, rtol=1e-9, atol=1e-9)
        else:
            assert got[method] == wanted
    assert outputs(reloaded(model), rows) == got
    assert outputs(clone(model).fit(X, y), rows) == outputs(MODELS[name][0]().fit(X, y), rows)


def test_the_files_hold_every_step_of_the_old_encoder():
    encoder = mercer.load(FOLDER / "every_kind.mercer").preparation_
    assert encoder.numeric_columns_ == ["size", "price", "row", "when", "due", "flag"]
    assert encoder.categories_["answer"] == ["07", "7", "Yes", "false", "true", "yes"]
    assert list(encoder.terms_) == ["remark", "note"] and encoder.character_columns_ == ["remark"]
    assert not encoder.sparse_output_ and mercer.load(FOLDER / "sparse.mercer").preparation_.sparse_output_


def test_it_can_be_exported():
    model = mercer.load(FOLDER / "only_text.mercer")
    assert_agrees(mercer.io.to_onnx(model), model, ASKED.fillna({"note": "", "remark": ""}))


def test_none_of_scikit_learns_classes_is_needed(monkeypatch):
    wanted = outputs(mercer.load(FOLDER / "every_kind.mercer"), ASKED)
    monkeypatch.setattr(catalogue, "BY_NAME", {entry.name: entry for entry in catalogue.ENTRIES if not entry.foreign})
    assert outputs(mercer.load(FOLDER / "every_kind.mercer"), ASKED) == wanted


def step(state, name):
    return next(item["items"] for item in state["transformer"]["state"]["transformers"] if item["items"][0] == name)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda state: state.pop("transformer"), "not that of version 1"),
        (lambda state: step(state, "scaled")[2].pop(), "one fill, mean and scale each"),
        (lambda state: step(state, "unscaled").__setitem__(0, "other"), "do not match their kinds"),
        (lambda state: step(state, "categories")[2].pop(), "lacks a column's categories"),
        (lambda state: step(state, "text1")[1]["state"]["vocabulary"]["values"].__setitem__(0, 99), "not numbered"),
        (lambda state: step(state, "text0").__setitem__(0, "other"), "columns, but is given"),
    ],
)
def test_damage_is_not_migrated(spoil, cause):
    files = unzipped((FOLDER / "every_kind.mercer").read_bytes())
    document = json.loads(files["model.json"])
    spoil(document["model"]["state"]["preparation"]["state"])
    with pytest.raises(ModelFileError, match=f"damaged.*{cause}"):
        mercer.load(zipped(files | {"model.json": json.dumps(document)}))


if __name__ == "__main__":
    FOLDER.mkdir()
    for name, (make, X, y, rows) in MODELS.items():
        model = make().fit(X, y)
        mercer.save(model, FOLDER / f"{name}.mercer")
        (FOLDER / f"{name}.json").write_text(json.dumps(outputs(model, rows)) + "\n")
