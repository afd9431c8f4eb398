"""`--linear` and `--multi-class`, from training to export."""

import numpy as np
import pytest
from libsvm_tools import write_rows
from onnx_runs import assert_agrees
from samples import classes, numbers

import mercer
from mercer import SVC, KernelClassifier, LinearSVC, LinearSVR

X, Y = classes(60, 3)
DATA = {"classes.svm": (X, Y), "numbers.svm": numbers(60)}


@pytest.fixture(autouse=True)
def _files(tmp_path):
    for name, data in DATA.items():
        write_rows(tmp_path / name, *data)


@pytest.mark.parametrize(
    ("file", "flags", "twin"),
    [
        ("classes.svm", "--linear", LinearSVC()),
        ("classes.svm", "--linear --loss hinge --lam 0.5 --multi-class ovr", LinearSVC(loss="hinge", C=1 / 60)),
        ("numbers.svm", "--linear -C 2", LinearSVR(C=2)),
        (
            "numbers.svm",
            "--linear --loss squared-epsilon-insensitive --epsilon 0.2",
            LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.2),
        ),
        ("classes.svm", "--multi-class ovr", SVC(multi_class="ovr")),
        ("classes.svm", "--multi-class ovr --loss logistic", KernelClassifier("logistic", multi_class="ovr")),
    ],
)
def test_the_flags_give_the_estimator(run, file, flags, twin):
    assert run(f"train {file} {flags} --no-cv -o model --json").json["estimator"] == type(twin).__name__
    rows, y = DATA[file]
    np.testing.assert_allclose(
        mercer.load("model").estimator_.evaluate(rows), twin.fit(rows, y).evaluate(rows), atol=1e-8
    )


@pytest.mark.parametrize("file", DATA)
def test_every_command_takes_a_tuned_linear_model(run, file, tmp_path):
    report = run(f"train {file} --linear --tune --cv 2 -o model.mercer --json").json
    (rows, y), model, metric = DATA[file], mercer.load("model.mercer"), report["cv"]["metric"]
    assert report["tuned"] == {"C": model.estimator_.C} and report["tuning"]["metric"] == metric
    assert run(f"evaluate model.mercer {file} --json").json[metric] == pytest.approx(model.score(rows, y))
    np.testing.assert_allclose(
        np.array(run(f"predict model.mercer {file}").out.split()[1:], float), model.predict(rows)
    )
    assert "no rows are kept" in run("info model.mercer").out
    run("export model.mercer -o model.onnx")
    assert_agrees(str(tmp_path / "model.onnx"), model, rows)
    run("export model.mercer -o model.model")
    np.testing.assert_allclose(mercer.load("model.model").predict(rows), model.predict(rows))
    run(f"plot model.mercer {file} -o picture.svg")
    assert ('id="boundary"' if y is Y else 'id="function"') in (tmp_path / "picture.svg").read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("classes.svm --linear --kernel rbf", "With --linear, --kernel"),
        ("classes.svm --linear --gamma 1", "--gamma has no meaning"),
        ("classes.svm --linear --probability", "--probability has no meaning with --linear"),
        ("classes.svm --linear --loss logistic", "'squared_hinge', 'hinge'"),
        ("classes.svm --linear --multi-class ovo", "With --linear, --multi-class"),
        ("classes.svm --linear -C inf", "--kernel linear"),
        ("classes.svm --multi-class all", "'ovo', 'ovr'"),
        ("classes.svm --multi-class ovr --nu 0.3", "--multi-class has no meaning with --nu"),
        ("numbers.svm --multi-class ovr", "--multi-class has no meaning with regression"),
    ],
)
def test_flags_that_do_not_go_together(run, line, cause):
    assert cause in " ".join(run(f"train {line}", 2).err.split())
