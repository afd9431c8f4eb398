"""The copied scripts run, fit the page's model, and draw it."""

import ast
import io
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

from mercer.explorer import Dataset, curve, lessons, plane
from mercer.explorer.choices import curve_losses
from mercer.explorer.scripts import curve_script, plane_script
from mercer.explorer.setting import CurveSetting, PlaneSetting

CLASSES = ["'); raise SystemExit('", "$x^$ {y}", "_under\nline"]
AXES = ['price in $ or \\$ """ $^$', "mass\nimport this"]


@pytest.fixture(scope="module")
def installed():
    """The modules of the packages that `pip install ".[explore]"` names."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    extras, needs = project["optional-dependencies"], list(project["dependencies"])
    for need in extras["explore"]:
        needs += extras[need[7:-1]] if need.startswith("mercer[") else [need]
    names = {re.match(r"[\w-]+", need)[0] for need in needs}
    return {"mercer", *(module for module, owners in packages_distributions().items() if names & set(owners))}


@pytest.fixture
def run(monkeypatch, installed):
    def run(setting):
        """The script's variables, once its picture has been drawn."""
        python, variables = (plane_script if setting.kind == "plane" else curve_script)(setting)["python"], {}
        nodes = [node for node in ast.walk(ast.parse(python)) if isinstance(node, ast.Import | ast.ImportFrom)]
        modules = {getattr(node, "module", node.names[0].name).partition(".")[0] for node in nodes}
        assert modules <= installed | sys.stdlib_module_names
        exec(python, variables)
        assert (*variables["ax"].get_xlim(), *variables["ax"].get_ylim()) == pytest.approx(setting.window)
        return variables

    pyplot.switch_backend("Agg")
    monkeypatch.setattr(pyplot, "show", lambda: pyplot.savefig(io.BytesIO(), dpi=20))
    yield run
    pyplot.close("all")


def check(setting, script):
    """Assert that the script's model, or its conflict, is the page's."""
    if setting.kind == "curve":
        drawn = curve.picture(setting)["model"]
        np.testing.assert_allclose(script["y"] - script["model"].predict(script["X"]), drawn["residual"], atol=1e-9)
        for edge, name in zip(drawn["band"], ("low", "high"), strict=False):
            np.testing.assert_allclose(script[name], np.interp(script["grid"][:, 0], drawn["grid"], edge), atol=5e-3)
    elif "conflict" in (answer := plane.picture(setting)):
        assert script["rings"].get_offsets().tolist() == [list(setting.points[row][:2]) for row in answer["conflict"]]
    else:
        model, X = script["model"], script["X"]
        model, X = (model[-1], model[:-1].transform(X)) if "machine" in script else (model, X)
        np.testing.assert_allclose(model.margins(X, script["y"]), answer["model"]["margin"], atol=1e-6)


@pytest.mark.parametrize("scene", lessons(), ids=lambda scene: scene.name)
def test_every_lesson(run, scene):
    check(scene.setting, run(scene.setting))


@pytest.mark.parametrize("changes", [{"C": None, "gamma": 30.0}, {"loss": "logistic"}], ids=str)
def test_other_classifiers(run, lesson, changes):
    check(setting := lesson("gamma", **changes), run(setting))


@pytest.mark.parametrize("loss", curve_losses())
def test_each_loss_of_a_regression_with_its_chart(run, lesson, loss):
    check(setting := lesson("regression", kernel="gaussian", loss=loss), script := run(setting))
    path, (training, estimate, _) = curve.held_out(setting)["path"], script["chart"].lines
    for line, name in ((training, "training"), (estimate, "estimate")):  # at whole powers of ten, the two λ agree
        np.testing.assert_allclose(line.get_ydata()[::5], path[name][::5], rtol=1e-2)


@pytest.mark.parametrize(
    "setting",
    [
        CurveSetting(points=[(0, 0), (1, 1)], kernel="spline"),
        CurveSetting(points=[(0, 1)], bumps=True),
        CurveSetting(points=[(0, 0.1), (1, 0)], bumps=True, loss="epsilon_insensitive"),
        PlaneSetting(points=[(0, 0, 0), (0, 1, 1)]),
        PlaneSetting(points=[(0, 0, 0), (0, 0, 1)]),
        PlaneSetting(points=[(0, 0, 0), (0, 0, 1)], C=None),
    ],
    ids=["no band", "one point", "no bumps", "one x", "one place", "one place, hard"],
)
def test_the_fewest_points(run, setting):
    check(setting, run(setting))


def test_the_inseparable_state_shows_its_conflict(run, lesson, capsys):
    setting = lesson("soft-margin", C=None)
    assert plane_script(setting)["purpose"] == "shows the conflict"
    check(setting, run(setting))
    assert "conflict" in capsys.readouterr().out


@pytest.mark.parametrize("changes", [{}, {"kernel": "linear", "C": None}], ids=["a fit", "a conflict"])
def test_a_users_names_and_units_are_kept_as_they_are(run, changes):
    random, y = np.random.default_rng(0), np.arange(60) % 3
    columns = (random.normal(y, 1, (2, 60)) * [[1000], [0.001]] + [[5e4], [0]]).round(6)
    setting = Dataset("rows.csv", AXES, columns.__getitem__, CLASSES, y).scene().setting.model_copy(update=changes)
    check(setting, script := run(setting))
    assert script["X"].to_dict("list") == dict(zip(AXES, columns.tolist(), strict=True))
    assert script["y"].tolist() == [CLASSES[number] for number in y]
    drawn = " ".join(text.get_text() for text in pyplot.gcf().findobj(Text))
    assert all(words in drawn for words in ("SystemExit", "{y}", "_under", "price in", "import this"))


@pytest.mark.parametrize(
    ("names", "labels"), [(["−1", "+1"], [-1, 1]), (["2", "10"], [2, 10]), (["007", "8"], None), (["1", "+1"], None)]
)
def test_only_plain_whole_numbers_stay_numbers(names, labels):
    python = plane_script(PlaneSetting(points=[(0, 0, 0), (1, 1, 1)], classes=names))["python"]
    assert f"classes = np.array({labels or names})" in python
