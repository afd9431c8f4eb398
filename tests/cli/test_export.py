from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from libsvm_tools import libsvm, needs_libsvm
from onnx_runs import assert_agrees

import mercer


def test_onnx_takes_the_raw_table_and_keeps_the_threshold(run, customers):
    run("train train.csv -t churned --drop id --probability --threshold recall=0.99 -o m.mercer")
    facts = run("export m.mercer --format onnx --json").json
    assert facts["inputs"]["plan"] == "string[rows, 1]" and facts["outputs"]["probabilities"] == "double[rows, 2]"
    assert_agrees("m.onnx", mercer.load("m.mercer"), customers[1])
    assert "float[rows, 1]: 'age', 'income', 'spend'" in run("export m.mercer small.onnx --float32").out


def test_onnx_says_how_dates_and_durations_come(run):
    days = np.arange(40) * 7 + 19_000
    waits = [f"{k // 3}:{k:02}:00" for k in range(40)]
    table = pd.DataFrame({"when": days.astype("datetime64[D]").astype(str), "wait": waits, "y": ["a", "b"] * 20})
    table.to_csv("t.csv", index=False)
    run("train t.csv -t y -o m.mercer")
    said = run("export m.mercer m.onnx").out
    assert "days since 1970-01-01: 'when'" in said and "durations as their seconds: 'wait'" in said
    facts = run("export m.mercer m.onnx --json").json
    assert (facts["dates"], facts["durations"]) == (["when"], ["wait"])
    fed = table.assign(when=days, wait=pd.to_timedelta(waits).total_seconds())
    assert_agrees("m.onnx", mercer.load("m.mercer"), table, fed)


@needs_libsvm
def test_libsvm_reads_the_export(run, rings):
    run("train train.svm -C 5 -o m.mercer")
    run("export m.mercer -o m.model")
    libsvm("predict test.svm m.model out")
    assert (np.loadtxt("out") == mercer.load("m.mercer").predict(rings[2])).all()


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("", 2, "--format onnx"),
        ("-o out.pmml", 2, "--format onnx"),
        ("--format pmml", 2, "must be one of"),
        ("a.onnx -o b.onnx", 2, "once"),
        ("-o out.model --float32", 2, "only for ONNX"),
        ("--format onnx -o m.mercer", 2, "also an input"),
        ("-o out.model", 1, "preparation"),
    ],
)
def test_a_refusal_writes_nothing(flags, status, cause, run, customers):
    run("train train.csv -t churned --drop id -o m.mercer")
    before = sorted(Path().iterdir())
    assert cause in run(f"export m.mercer {flags}", status).err
    assert sorted(Path().iterdir()) == before
