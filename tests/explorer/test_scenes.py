import re
from pathlib import Path

import numpy as np
import pytest

from mercer import explorer
from mercer.explorer.answers import leave_one_out, picture
from mercer.explorer.setting import MOST_POINTS
from mercer.plot import style

LESSONS = {scene.name: scene for scene in explorer.lessons()}


def changed(name, **changes):
    return LESSONS[name].setting.model_copy(update=changes)


def fit(name, **changes):
    return picture(changed(name, **changes))["model"]


def test_each_lesson_has_two_sentences():
    assert [len(re.findall(r"\.( |$)", scene.note)) for scene in LESSONS.values()] == [2] * 6


def test_what_the_lessons_say_is_true():
    assert fit("outlier")["width"] < fit("hard-margin")["width"] / 3
    assert fit("outlier", C=1)["wrong"] == [False] * 32 + [True]
    small, large = fit("soft-margin", C=0.1), fit("soft-margin", C=100)
    assert small["width"] > 2 * large["width"]
    assert np.count_nonzero(small["alpha"]) > 2 * np.count_nonzero(large["alpha"])
    assert [any(fit("degree", degree=degree)["wrong"]) for degree in (1, 2, 3, 4)] == [True, True, False, False]
    training = [sum(fit("gamma", gamma=gamma)["wrong"]) for gamma in (0.05, 2, 200)]
    held_out = [leave_one_out(changed("gamma", gamma=gamma), lambda: True)["errors"] for gamma in (0.05, 2, 200)]
    assert training[0] > training[1] > training[2] == 0
    assert held_out[0] > held_out[1] < held_out[2]


def test_a_large_file_is_sampled_standardised_and_keeps_its_rare_class():
    X = np.random.default_rng(0).normal(size=(50_000, 2)) * (1e200, 1e-3) + (0, 5)
    scene = explorer.scene_of(X, np.array(["common"] * 49_999 + ["rare"]), ["a", "b"], "big.csv")
    left, right, bottom, top = scene.setting.window
    assert np.bincount(scene.setting.y).tolist() == [MOST_POINTS - 1, 1]
    np.testing.assert_allclose(scene.setting.X.std(axis=0), 1, atol=1e-3)
    assert ((left, bottom) < scene.setting.X).all() and ((right, top) > scene.setting.X).all()
    assert (right - left) / (top - bottom) == pytest.approx(4 / 3, 1e-3)
    assert "1,000 of your 50,000" in scene.note


def test_the_page_has_the_plots_colours():
    sheet = (Path(explorer.__file__).parent / "static/style.css").read_text("utf-8")
    assert tuple(re.findall(r"--colour: (#\w+)", sheet)) == style.COLOURS
