import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from registered import CappedPinball, Cauchy, Exponential, registered
from sklearn import svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import mercer
from mercer.losses.base import loss_names

CHURN = "train train.csv --target churned --drop id,spend"
SPEND = "train train.csv --target spend --drop id --drop churned"


@pytest.mark.parametrize(
    ("flags", "oracle"),
    [
        ("-C 8 --gamma 0.5", svm.SVC(C=8, gamma=0.5)),
        ("--kernel Polynomial --degree 2 --coef0 1 -g 1", svm.SVC(kernel="poly", degree=2, coef0=1, gamma=1)),
        ("--nu 0.3", svm.NuSVC(nu=0.3)),
        ("--class-weight +1=5,-1=0.5", svm.SVC(class_weight={1: 5, -1: 0.5})),
        ("--scale", make_pipeline(MinMaxScaler((-1, 1)), svm.SVC())),
    ],
)
def test_libsvm_files_give_scikit_learns_result(run, rings, flags, oracle):
    X, y, X_test, y_test = rings
    facts = run(f"train train.svm --test test.svm --tol 1e-6 --json {flags}").json
    machine = oracle[-1] if hasattr(oracle, "steps") else oracle
    machine.set_params(tol=1e-6)
    assert facts["test"]["accuracy"] == oracle.fit(X, y).score(X_test, y_test)
    assert facts["support_vectors"] == len(machine.support_)
    assert facts["certificate"]["status"] == "optimal"


def test_the_report_goes_to_stdout_and_progress_to_stderr(run, rings):
    result = run("train train.svm --test test.svm")
    labels = [line[:16].strip() for line in result.out.splitlines()]
    assert {"Task", "Support vectors", "Certificate", "Time", "Test"} <= set(labels)
    assert "classification, as the target has two values" in result.out
    assert "Fitting 200 rows" in result.err
    assert run("train train.svm -q").err == ""


def test_a_table_is_prepared_and_the_report_says_how(run, customers):
    result = run(f"{CHURN} --test test.csv")
    assert "standardised, with the median for missing cells: 'age', 'income'" in result.out
    assert "one-hot encoded, 3 categories: 'plan'" in result.out
    assert "warning" not in result.err
    assert run(f"{CHURN} --test test.csv --json").json["test"]["accuracy"] > 0.9
    assert "(--keep uses them): 'id'" in run("train train.csv --target churned").out


def test_cross_validation_refits_the_preparation_in_each_fold(run, customers):
    train, _ = customers
    facts = run("train train.csv -t spend --drop id,churned,income,plan --cv 4 --tol 1e-8 --json").json
    oracle = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), svm.SVR(tol=1e-8)), transformer=StandardScaler()
    )
    folds = KFold(4, shuffle=True, random_state=0)
    predicted = cross_val_predict(oracle, train[["age"]], train["spend"], cv=folds)
    assert facts["task"] == "regression"
    assert facts["cv"]["r2"] == pytest.approx(r2_score(train["spend"], predicted), abs=1e-6)


def test_groups_stop_a_model_from_being_tested_on_what_it_memorised(run):
    random = np.random.default_rng(0)
    people = pd.DataFrame(random.normal(size=(40, 8)), columns=list("abcdefgh")).assign(label=[0, 1] * 20)
    people.loc[people.index.repeat(5)].to_csv("visits.csv", index_label="person")
    assert run("train visits.csv --drop person --no-group --cv 5 -C 100 --json").json["cv"]["accuracy"] > 0.95
    facts = run("train visits.csv --group person --cv 5 -C 100 --json").json
    assert facts["cv"]["accuracy"] < 0.75
    assert "person" not in facts["columns"]


def test_free_text(run):
    random = np.random.default_rng(0)
    words = {"good": ["superb", "lovely", "great"], "bad": ["awful", "dull", "poor"]}
    filler = [f"word{k}" for k in range(30)]
    rows = [(" ".join([*random.choice(filler, 4), *random.choice(words[m], 2)]), m) for m in ["good", "bad"] * 50]
    pd.DataFrame(rows, columns=["review", "label"]).to_csv("reviews.csv", index=False)
    facts = run("train reviews.csv --cv 3 --json").json
    assert facts["columns"] == {"review": "text"}
    assert facts["cv"]["accuracy"] > 0.95


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_a_threshold_is_chosen_on_held_out_scores(run, customers, positive):
    facts = run(f"{CHURN} --threshold recall=0.99 --positive {positive} --test test.csv --json").json
    assert facts["cv"]["positive"] == positive
    assert facts["cv"]["recall"] > 0.95  # each fold's threshold reached 0.99 on other rows
    assert facts["threshold"] < 0
    assert facts["test"]["recall"] > 0.9


@pytest.mark.parametrize(
    ("flags", "tuned", "metric"),
    [
        ("", ["C", "gamma"], "accuracy"),
        ("-C 3 --metric f1 --positive no", ["gamma"], "f1"),
        ("--kernel linear --class-weight balanced", ["C"], "balanced_accuracy"),
        ("--kernel laplacian --nu 0.2 --threshold f1", ["gamma"], "auc"),
        ("-g 0.1 --probability --metric log_loss", ["C"], "log_loss"),
    ],
)
def test_tuning_chooses_what_was_left_open(run, customers, flags, tuned, metric):
    facts = run(f"{CHURN} --tune --cv 3 --json -o m {flags}").json
    assert (sorted(facts["tuned"]), facts["tuning"]["metric"]) == (tuned, metric)
    assert facts["tuned"].items() <= mercer.load("m").estimator_.get_params().items()
    assert facts["cv"]["accuracy"] > 0.9


def test_tuning_finds_a_width_that_the_default_misses(run):
    x = np.linspace(0, 1, 200)
    pd.DataFrame({"x": x, "wave": 1e4 * np.sin(40 * x), "band": (x * 30).astype(int) % 3}).to_csv("w.csv", index=False)
    assert run("train w.csv -t wave --drop band --cv 3 --json").json["cv"]["r2"] < 0.2
    assert run("train w.csv -t wave --drop band --cv 3 --tune --plot search.svg --json").json["cv"]["r2"] > 0.95
    assert "<svg" in Path("search.svg").read_text()
    assert run("train w.csv -t band --drop wave --cv 3 --tune --metric auc --json").json["cv"]["auc"] > 0.9


@pytest.mark.parametrize("loss", loss_names("classification"))
def test_every_loss_for_classes_in_either_form_of_the_penalty(run, rings, loss):
    X, y, X_test, _ = rings
    oracle = mercer.KernelClassifier(loss, lam=0.001).fit(X, y).decision_function(X_test)
    for penalty in ("--lam 0.001", "-C 2.5"):
        run(f"train train.svm --loss {loss} {penalty} -o m")
        np.testing.assert_allclose(mercer.load("m").decision_function(X_test), oracle, atol=1e-6)


@pytest.mark.parametrize("loss", loss_names("regression"))
def test_every_loss_for_numbers_predicts_in_the_targets_units(run, customers, loss):
    penalty = "--lam 10" if loss == "poisson" else "--lam 0.001"  # only this one sees the target unscaled
    run(f"{SPEND} --loss {loss} {penalty} -o m")
    assert run("evaluate m test.csv --json").json["r2"] > 0.85


def test_a_registered_kernel_and_loss_are_listed_fitted_and_saved(run, rings):
    X, y, X_test, _ = rings
    assert "Cauchy-2" not in run("train --help").out
    with registered():
        shown = run("train --help").out
        assert "Cauchy-2" in shown and "exponential" in shown and "precomputed" not in shown
        run("train train.svm --kernel cauchy_2 --gamma 0.5 --loss exponential --lam 0.01 -o m")
        oracle = mercer.KernelClassifier(Exponential(), kernel=Cauchy(0.5), lam=0.01).fit(X, y)
        np.testing.assert_allclose(
            mercer.load("m").decision_function(X_test), oracle.decision_function(X_test), atol=1e-6
        )
        assert "--degree has no meaning" in run("train train.svm --kernel bell --degree 2", status=2).err
        assert sorted(run("train train.svm --kernel tent --tune --cv 2 --json").json["tuned"]) == ["C", "gamma"]


def test_a_registered_loss_takes_the_flags_that_suit_it(run, customers):
    with registered():
        run(f"{SPEND} --loss capped --quantile 0.8 -o m")
        assert mercer.load("m").estimator_.loss_ == CappedPinball(0.8)
        assert "convex loss" in run(f"{SPEND} --loss capped --centers 9", status=2).err
        assert "--epsilon has no meaning" in run(f"{SPEND} --loss capped --epsilon 1", status=2).err
        assert "The task is regression" in run(f"{SPEND} --loss exponential", status=2).err


def test_the_chi_squared_kernel_gets_a_tables_counts_unscaled(run, customers):
    facts = run("train train.csv -t churned --drop id,spend,income --kernel chi2 --tune --cv 2 --json").json
    assert facts["columns"]["age"] == "unscaled" and sorted(facts["tuned"]) == ["C", "gamma"]


def test_a_quantile_is_tuned_by_its_loss_and_judged_by_its_coverage(run, customers):
    facts = run(f"{SPEND} --quantile 0.9 --tune -g 0.05 --cv 3 -o m --json").json
    assert facts["tuning"]["metric"] == "loss" and facts["cv"]["share_below"] == pytest.approx(0.9, abs=0.05)
    assert "at most the predicted 0.9 quantile" in run("evaluate m test.csv").out


@pytest.mark.parametrize("flags", ["--loss logistic", "--lam 0.001 --probability"])
def test_probabilities_with_a_loss_or_lam(run, customers, flags):
    assert run(f"{CHURN} {flags} --cv 3 --metric log_loss --json").json["cv"]["log_loss"] < 0.3


@pytest.mark.parametrize(
    ("line", "metric"), [(CHURN, "accuracy"), (f"{SPEND} --loss squared --tune -g 0.1 --cv 2", "r2")]
)
def test_centres_limit_the_models_size(run, customers, line, metric):
    facts = run(f"{line} --centers 25 --test test.csv -o m --json").json
    assert facts["support_vectors"] == facts["certificate"]["centers"] == 25 and facts["test"][metric] > 0.85
    assert "Centres          25" in run("info m").out


def test_task_and_kinds_can_be_declared(run):
    Path("wine.csv").write_text("zip,acid,rating\n" + "".join(f"{k % 4},{k},{k // 10}\n" for k in range(30)))
    assert run("train wine.csv -t rating --json").json["task"] == "classification"
    facts = run("train wine.csv -t rating --task regression --categorical ZIP --json").json
    assert (facts["estimator"], facts["columns"]) == ("SVR", {"zip": "category", "acid": "number"})


def test_a_column_that_gives_no_feature_is_reported(run):
    Path("t.csv").write_text("code,x,label\n" + "".join(f"c{k},{k % 7},{k % 2}\n" for k in range(60)))
    assert "not used, having no repeated words or categories: 'code'" in run("train t.csv --keep code").out


def test_doubtful_targets_are_reported(run):
    Path("fruit.csv").write_text("mass,label\n1,pear\n2,Pear\n3,plum\n4,\n5,plum\n")
    result = run("train fruit.csv")
    assert "left out 1 row with no 'label'" in result.err
    assert "'pear', 'Pear' are taken as one" in result.err


def test_standard_input(run, rings, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("train.svm").read_bytes())))
    assert run("train - --json").json["rows"] == 200


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train train.csv", "Give --target"),
        ("train train.svm --target y", "--target is for tables"),
        ("train train.svm --kernel cubic", "--kernel must be one of"),
        ("train train.svm --kernel precomputed", "--kernel must be one of"),
        ("train train.svm --kernel linear --gamma 2", "--gamma has no meaning with the linear kernel"),
        ("train train.svm --gamma -1", "--gamma must be a positive number"),
        ("train train.svm -C nan", "-C must be a positive number"),
        ("train train.svm -C 1 --lam 1", "Give only one"),
        ("train train.svm --nu 0.5 -C 2", "-C has no meaning with --nu"),
        ("train train.svm --epsilon 1", "--epsilon has no meaning with classification"),
        ("train train.svm --loss huber", "The task is classification"),
        ("train train.svm --metric r2", "--metric must be one of"),
        ("train train.svm --threshold recall=90", "--threshold 'recall=90' is not"),
        ("train train.svm --class-weight 7=2", "The labels are -1, 1"),
        ("train train.svm --positive 7", "the classes are -1, 1"),
        ("train train.svm --decimal x", "--decimal must be"),
        ("train train.svm -o train.svm", "is also an input"),
        ("train train.svm -o nowhere/model", "there is no folder"),
        ("train train.svm --plot a.png", "needs --tune"),
        ("train train.svm --tune -C 1 -g 1", "leave neither open"),
        ("train train.svm --tune --plot a.txt", "what sort of picture"),
        ("train train.svm -o model.onnx", "mercer export"),
        ("train train.svm --loss squared --probability", "needs --loss logistic"),
        ("train train.svm --loss logistic -C inf", "finite -C"),
        ("train train.svm --loss logistic --nu 0.2", "--nu has no meaning"),
        (f"{SPEND} --loss huber --epsilon 1", "--epsilon has no meaning with the huber loss"),
        ("train train.svm --loss ramp --centers 9", "convex loss"),
        ("train train.svm --cv 1", "--cv"),
        ("train - --test -", "Only one"),
        (f"{CHURN} --group plan --time plan", "each name another column"),
        ("train train.svm --weight w", "--weight is for tables"),
        ("train train.svm --no-cv --cv 3", "Give only one"),
        ("train train.svm --out-of-fold a.csv -o a.csv", "a file of its own"),
        ("train train.svm --out-of-fold train.csv", "would be lost"),
        ("train train.svm --threshold -0.5", "give --threshold score=-0.5"),
        ("train train.svm --threshold 0.3 --loss squared", "needs --loss logistic"),
        ("train train.svm --threshold score=1 --probability", "give --threshold a probability"),
        (f"{SPEND} --probability", "no meaning with regression"),
        (f"{SPEND} --threshold f1", "need two classes"),
    ],
)
def test_bad_usage_exits_with_2(run, customers, rings, line, message):
    result = run(line, status=2)
    assert message in result.err
    assert result.out == ""


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (None, "", "data.txt: No such file"),
        ("1 1:1\n-1 1:x\n", "", "data.txt, line 2, column 4"),
        ("1 1:1\n1 1:2\n", "", "the target is 1.0 in every row"),
        ("1\n-1\n", "", "labels but no features"),
        ("1 1:1\n-1 1:2\n", "--test absent.svm", "absent.svm: No such file"),
        ("1 1:1\n-1 1:2\n", "--cv 3", "3 folds need as many rows"),
        ("1 1:1\n1 1:3\n-1 1:2\n", "--cv 2", "-1 would be held out whole"),
        ("a,b\n1,x\n2,y\n", "-t c", "no column named 'c'"),
        ("a,b\n1,x\n2,y\n", "-t b --task regression", "line 2, column 'b': 'x' is not a number"),
        ("a,b\n2024-01-31,x\n\n2024-02-30,y\n", "-t b", "line 4, column 'a': '2024-02-30' is not a date"),
        ("a,b\n1,x\n1e300,y\n", "-t b", "The column 'a' holds 1e+300"),
        ("a,b\n1,0.5\n2,1\n3,1e300\n", "-t b", "The target holds 1e+300"),
        ("a,b\n1,x\n1,y\n", "-t b", "nothing to learn from"),
        ("a,b\n" + "".join(f"{k % 3},x{k}\n" for k in range(30)), "-t b", "too many classes"),
        ("1 1:1\n-1 1:2\n1 1:3\n", "--kernel linear -C inf", "these conflict: 1, 2, 3"),
    ],
)
def test_bad_data_exits_with_1(run, content, flags, message):
    if content is not None:
        Path("data.txt").write_text(content)
    assert message in run(f"train data.txt {flags}", status=1).err


def test_the_demo_as_a_program():
    done = subprocess.run(
        [sys.executable, "-m", "mercer", "demo"], capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert done.returncode == 0, done.stderr
    (line,) = [line for line in done.stdout.decode().splitlines() if line.startswith("Test")]
    assert float(line.split()[2].rstrip("%")) > 98
