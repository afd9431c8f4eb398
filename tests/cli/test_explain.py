"""`mercer explain`, beside `explain.shapley` and `mercer predict`."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mercer


def table(result):
    return pd.read_csv(io.StringIO(result.out), dtype={"id": str})


def test_reasons_are_the_largest_shapley_values_in_every_format(run, customers):
    train, test = customers
    train[:40].to_csv("some.csv", index=False)
    run("train train.csv -t spend --drop churned --no-cv -o m.mercer")
    columns, command = ["age", "income", "plan"], "explain m.mercer test.csv --background some.csv --keep id --top 2"
    parts = mercer.explain.shapley(mercer.load("m.mercer"), test[columns], train[:40][columns])
    order, found = np.argsort(-abs(parts.values), axis=1)[:, :2], table(run(f"{command} --csv"))
    assert found["id"].tolist() == test["id"].tolist()
    assert (found[["reason_1", "reason_2"]] == np.array(columns)[order]).all(axis=None)
    assert_allclose(found[["effect_1", "effect_2"]], np.take_along_axis(parts.values, order, axis=1))
    assert_allclose(found[["prediction", "score", "base"]], np.c_[(parts.predictions,) * 2 + (parts.base_values,)])

    record = json.loads(run(f"{command} --json --row 7").out)  # its income is missing
    assert record["is_exact"] and record["reasons"][0]["effect"] == pytest.approx(found["effect_1"][6])
    text = run(f"{command} --row 7 --top 3").out
    assert "40 rows of some.csv. They are exact." in text and "Row 7 (id 00306)" in text and "income is missing" in text


@pytest.mark.parametrize("options", ["", "--positive no", "--auto", "--terms age,plan", "--kernel poly"])
def test_the_effects_add_up_to_the_score_of_the_positive_class(run, customers, options):
    run(f"train train.csv -t churned --drop spend --no-cv -o m.mercer {options}")
    found = table(run("explain m.mercer test.csv --csv --row 1 --row 2 --row 50"))
    predicted = table(run("predict m.mercer test.csv --scores")).iloc[[0, 1, 49]]
    assert found["prediction"].tolist() == predicted["prediction"].tolist()
    assert_allclose(found["base"] + found.filter(like="effect_").sum(axis=1), predicted["score"], atol=1e-6)
    assert ("std_error_1" in found) == (options in ("--auto", "--kernel poly"))


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
def test_several_classes_are_set_against_the_nearest_rival(run, customers, scheme):
    run(f"train train.csv -t plan --drop churned --no-cv --multi-class {scheme} -o m.mercer")
    found = table(run("explain m.mercer test.csv --csv"))
    assert (found["prediction"] != found["against"]).all() and (found["score"] > 0).mean() > 0.9


def test_a_libsvm_file_has_its_own_feature_numbers(run, rings):
    run("train train.svm --no-cv -o m.mercer")
    found = table(run("explain m.mercer test.svm --csv"))
    assert (found["reason_3"] == "feature 3").mean() > 0.7
    features = found["reason_1"].str[-1].astype(int) - 1
    assert_allclose(found["value_1"], rings[2][np.arange(100), features])


def test_a_few_rows_are_compared_with_a_typical_one(run, customers):
    customers[1][:2].to_csv("two.csv", index=False)
    run("train train.csv -t spend --drop churned,plan --no-cv -o m.mercer")
    result, typical = run("explain m.mercer two.csv --csv"), customers[0][["age", "income"]].median().to_frame().T
    assert "Give --background" in result.err
    assert table(result)["base"][0] == pytest.approx(mercer.load("m.mercer").predict(typical)[0])


def test_a_users_text_stays_text(run, customers):
    rows = customers[0].rename(columns={"plan": "=plan(1)"}).replace({"pro": "=SUM(A1)", "plus": "two\nlines\x1b[2J"})
    rows.to_csv("odd.csv", index=False)
    run("train odd.csv -t spend --drop churned --no-cv -o m.mercer")
    run("explain m.mercer odd.csv -o why.csv")
    cells = pd.read_csv("why.csv", dtype=str).stack().dropna()
    assert cells.str.contains("SUM").any() and not cells.str.startswith("=").any()
    assert r"two\nlines\x1b[2J" in run("explain m.mercer odd.csv").out


@pytest.mark.parametrize("name", ["why.txt", "why.tsv", "why.json"])
def test_only_earlier_explanations_are_replaced(run, customers, name):
    run("train train.csv -t spend --no-cv -o m.mercer")
    for _ in range(2):
        run(f"explain m.mercer test.csv --row 1 -o {name}")
    Path(name).write_text("precious\n")
    assert name in run(f"explain m.mercer test.csv --row 1 -o {name}", 2).err
    assert Path(name).read_text() == "precious\n"


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("test.csv --row 101", 2, "has 100 rows"),
        ("test.csv --csv --json", 2, "only one"),
        ("test.csv --background empty.csv", 1, "no rows"),
        ("test.csv --background narrow.csv", 1, "'age'"),
        ("narrow.csv", 1, "'age'"),
    ],
)
def test_wrong_input_gets_a_clear_error(run, customers, options, status, message):
    customers[1][:0].to_csv("empty.csv", index=False)
    customers[1].drop(columns="age").to_csv("narrow.csv", index=False)
    run("train train.csv -t spend --no-cv -o m.mercer")
    assert message in run(f"explain m.mercer {options}", status).err
