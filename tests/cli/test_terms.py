import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from additive_cases import TERMS, simulated
from onnx_runs import assert_agrees

import mercer
from mercer.cli.terms import TermList
from mercer.terms import Cubic, Factor, Linear, Periodic, Surface


@pytest.fixture
def counts(run):
    table, y, _ = simulated("poisson", 0)
    table.assign(shop_id=np.arange(600) % 25, y=y, many=np.where(y > 3, "yes", "no")).to_csv("counts.csv", index=False)
    return table, y


def test_the_list_is_parsed():
    parsed = TermList.parse(
        ['a, Linear(b):s(c) , "x:y, z", Temp (C)', "periodic(h,24),factor(f),surface(u, v),offset(o)"]
    )
    wanted = ["a", (Linear("b"), Cubic("c")), "x:y, z", "Temp (C)", Periodic("h", 24), Factor("f"), Surface("u", "v")]
    assert parsed.parameters([]) == {"terms": wanted, "offset": "o"}
    assert TermList.parse(["all, A:b"]).parameters("abc") == {"terms": ["c", ("A", "b")]}


def test_a_regression_is_trained_described_applied_and_drawn(run, counts):
    table, y = counts
    command = "train counts.csv -t y --loss poisson --terms a,b,c,d,site,a:b,exposure(years) --no-cv -o m.mercer --json"
    facts, model = run(command).json, mercer.AdditiveRegressor(TERMS, "poisson", exposure="years").fit(table, y)
    assert facts["df"] == pytest.approx(model.df_) and [each["term"] for each in facts["terms"]][-1] == ["a", "b"]
    table.to_csv("new.csv", index=False)
    written = pd.read_csv(io.StringIO(run("predict m.mercer new.csv --interval 0.8").out))
    np.testing.assert_allclose(written, np.c_[model.predict(table), *model.predict_interval(table, 0.8)], rtol=1e-6)
    assert "a × b  interaction" in run("info m.mercer").out
    run("plot m.mercer new.csv -o terms.svg")
    assert "rug" in Path("terms.svg").read_text("utf-8")
    run("export m.mercer -o m.onnx")
    assert_agrees("m.onnx", model, table)


def test_a_classifier_takes_an_id_as_a_factor_and_a_threshold(run, counts):
    result = run(
        "train counts.csv -t many --drop y --terms c,factor(shop_id) --centers 8 --threshold 0.3 --criterion GCV"
    )
    assert "factor of 25 levels" in result.out and "by GCV" in result.out and "accuracy" in result.out


def test_all_takes_a_libsvm_file(run, rings):
    assert run("train train.svm --terms all --centers 6 --no-cv --json").json["estimator"] == "AdditiveClassifier"
    assert "--terms all" in run("train train.svm --terms a", 2).err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--terms a --tune", "--tune"),
        ("--terms a --kernel rbf", "--kernel has no meaning with --terms"),
        ("--terms a --auto", "--terms has no meaning with --auto"),
        ("--terms a --loss huber", "with --terms, --loss"),
        ("--terms a:b:c", "of two terms"),
        ("--terms periodic(a)", "periodic(column, period)"),
        ("--terms periodic(a,day)", "positive number"),
        ("--terms linear(a", "brackets"),
        ("--terms a:offset(b)", "no interaction"),
        ("--terms y", "--target"),
        ("--terms a --task classification", "needs two"),
        ("--criterion gcv", "needs --terms"),
    ],
)
def test_mistakes_are_named(run, counts, flags, cause):
    assert cause in run(f"train counts.csv -t y {flags}", 2).err
