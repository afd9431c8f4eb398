"""Each patient's label is a coin flip, so a score far above chance can come only from folds that part a patient."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import log_loss

import mercer


def patients(count=60, visits=4, jitter=0.1, seed=0):
    random = np.random.default_rng(seed)
    who = random.permutation(np.repeat(np.arange(count), visits))
    X = random.normal(size=(count, 12))[who] + jitter * random.normal(size=(len(who), 12))
    return pd.DataFrame(X).add_prefix("x").assign(y=who % 2), who


@pytest.mark.parametrize(
    ("name", "spelling", "flags"),
    [
        ("patient_id", "P{:04}", ""),
        ("PatientID", "{}", ""),
        ("Subject", "{}", ""),
        ("animal", "a{}b", ""),
        ("scan", "scan-{}", ""),
        ("device_uuid", "x{}y", "--drop device_uuid"),
        ("patient_id", "{}", "--keep patient_id"),
    ],
)
def test_the_rows_of_a_repeated_identifier_share_a_fold(run, name, spelling, flags):
    frame, who = patients()
    frame.assign(**{name: list(map(spelling.format, who))}).to_csv("t.csv", index=False)
    facts = run(f"train t.csv --json {flags}").json
    assert facts["cv"]["accuracy"] < 0.68 and facts["folds"]["grouped_by"] == [name]
    assert run(f"train t.csv --json --no-group {flags}").json["cv"]["accuracy"] > 0.9


def test_the_report_says_what_shares_a_fold(run):
    frame, who = patients(jitter=0)
    frame.to_csv("t.csv", index=False)
    assert "identical rows (180 repeats) share a fold, which makes 60 groups; --no-group" in run("train t.csv").out
    frame.assign(who=who).to_csv("t.csv", index=False)
    assert "rows with the same 'who' share a fold, which makes 60 groups\n" in run("train t.csv --group who").out


def test_identical_rows_share_a_fold_whatever_their_ids_gaps_or_format(run):
    frame, who = patients(jitter=0)
    dump_svmlight_file(frame.drop(columns="y").clip(0), frame["y"], "t.svm", zero_based=False)
    frame = frame.assign(id=range(240), colour=np.array(["red", "blue", None])[who % 3], x0=frame["x0"].mask(who < 9))
    frame.to_csv("t.csv", index=False)
    for file in ("t.csv", "t.svm"):
        facts = run(f"train {file} --json").json
        assert facts["cv"]["accuracy"] < 0.68 and facts["folds"]["groups"] == 60


def test_rows_that_chance_repeats_and_plain_categories_are_not_groups(run):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "subject": random.choice(["art", "law", "music", "maths", "latin", "greek"], 300),
            "shop_id": random.integers(0, 4, 300),
        }
    )
    frame.assign(y=(frame["subject"] == "art") ^ (frame["shop_id"] > 1)).to_csv("t.csv", index=False)
    facts = run("train t.csv --json").json
    assert facts["folds"]["groups"] is None and facts["cv"]["accuracy"] == 1


def test_two_identifiers_do_not_chain_all_the_rows_and_a_missing_one_joins_nothing(run):
    frame, who = patients()
    frame.assign(user_id=np.where(who < 5, None, who), item_id=np.arange(240) % 23).to_csv("t.csv", index=False)
    folds = run("train t.csv --json").json["folds"]
    assert (folds["grouped_by"], folds["groups"]) == (["user_id"], 55 + 20)


def test_groups_reach_the_calibration_and_the_search(run):
    frame, who = patients()
    frame.assign(patient_id=who).to_csv("t.csv", index=False)
    facts = run("train t.csv --probability -o m --json").json
    new, _ = patients(500, 1, seed=1)
    assert log_loss(new["y"], mercer.load("m").predict_proba(new)) < 0.72 and facts["cv"]["log_loss"] < 0.8
    assert run("train t.csv --tune -g 0.1 --cv 3 --json").json["cv"]["accuracy"] < 0.68


def test_too_few_groups_and_a_class_in_one_group_are_named(run):
    frame, who = patients()
    frame.assign(site=who % 3, ward=np.where(who % 2, 0, who + 1), part=np.where(who, who, None)).to_csv(
        "t.csv", index=False
    )
    assert "5 folds need as many groups, but there are only 3" in run("train t.csv --group site", status=1).err
    assert "1 would be held out whole, as it lies in one group" in run("train t.csv --group ward", status=1).err
    assert "column 'part': the --group column is empty in 4 rows" in run("train t.csv --group part", status=1).err
    frame.assign(patient_id=who % 4).to_csv("t.csv", index=False)
    assert "same 'patient_id'; --no-group parts them" in run("train t.csv --cv 5", status=1).err
    assert run("train t.csv --json").json["folds"]["count"] == 4
