import numpy as np
import pytest
from artists import artists, places, rows
from sklearn.datasets import load_iris, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mercer import SVC, KernelClassifier, plot

X, y = make_moons(90, noise=0.3, random_state=0)
IRIS, SPECIES = load_iris(return_X_y=True)


@pytest.mark.parametrize(
    ("model", "X", "y"),
    [
        (KernelClassifier("logistic", lam=1e-3), X, y),
        (make_pipeline(StandardScaler(), SVC(probability=True)), 100 * X, np.array(["no", "yes"])[y]),
        (KernelClassifier("logistic", lam=1e-3), IRIS[:, 2:], SPECIES),
    ],
)
def test_each_line_lies_where_its_class_has_that_probability(model, X, y):
    ax = plot.probabilities(model.fit(X, y), X, y, levels=[0.8, 0.3])
    for k, label in enumerate(model.classes_):
        (lines,) = artists(ax, f"probability-{k}")
        assert list(lines.levels) == [0.3, 0.8]
        for level, path in zip(lines.levels, lines.get_paths(), strict=True):
            np.testing.assert_allclose(model.predict_proba(path.vertices)[:, k], level, atol=2e-3)
        assert places(ax, f"class-{k}") == rows(X[y == label])


def test_one_feature_gives_a_curve_for_each_class():
    model = SVC(probability=True).fit(IRIS[:, [2]], SPECIES)
    ax = plot.probabilities(model, IRIS[:, [2]], SPECIES)
    for k in range(3):
        grid, chances = artists(ax, f"probability-{k}")[0].get_data()
        np.testing.assert_allclose(chances, model.predict_proba(grid[:, None])[:, k])


def test_a_constant_probability_has_no_lines():
    square, sides = 0.1 + np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]]), [0, 0, 1, 1]
    ax = plot.probabilities(KernelClassifier("logistic", "linear").fit(square, sides), square, sides)
    assert not artists(ax, "probability-0") and not artists(ax, "probability-1")


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"SVC\(probability=True\)"):
        plot.probabilities(SVC().fit(X, y), X, y)
    with pytest.raises(ValueError, match="between 0 and 1"):
        plot.probabilities(KernelClassifier("logistic").fit(X, y), X, y, levels=[50])
