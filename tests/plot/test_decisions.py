import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from artists import artists, legend, places, rows, vertices
from matplotlib import rc_context
from matplotlib.figure import Figure
from registered import Exponential, WideHinge
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_digits, load_iris, make_circles, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mercer
from mercer import (
    SVC,
    SVR,
    KernelClassifier,
    KernelRegressor,
    KernelRidge,
    NuSVC,
    NuSVR,
    OneClassSVM,
    kernels,
    losses,
    plot,
)
from mercer.io import PreparedModel

X, y = make_moons(120, noise=0.25, random_state=0)
RINGS = ("support-on", "support-past")
GRID_ERROR = 0.01  # of f, from interpolating between the grid's points


@pytest.mark.parametrize(
    "model",
    [SVC(C=5, gamma=1.5), SVC(kernel="linear"), NuSVC(nu=0.3), svm.SVC(C=5, gamma=1.5)],
    ids=["gaussian", "linear", "nu", "scikit-learn"],
)
def test_contours_lie_where_f_is_0_and_plus_or_minus_1(model):
    ax = plot.decision(model.fit(X, y), X, y)
    assert abs(model.decision_function(vertices(ax, "boundary"))).max() < GRID_ERROR
    on_margins = model.decision_function(vertices(ax, "margin"))
    assert abs(abs(on_margins) - 1).max() < GRID_ERROR
    assert set(np.sign(on_margins)) == {-1, 1}
    assert places(ax, *RINGS) == rows(model.support_vectors_)


def test_rings_tell_free_support_vectors_from_bounded_ones():
    model = SVC(C=5, gamma=1.5).fit(X, y)
    ax, bounded = plot.decision(model, X, y), abs(model.dual_coef_[0]) == 5
    assert 0 < bounded.sum() < len(bounded)
    assert places(ax, "support-on") == rows(model.support_vectors_[~bounded])
    assert places(ax, "support-past") == rows(model.support_vectors_[bounded])
    assert places(ax, "misclassified") == rows(X[model.predict(X) != y]) != set()
    assert places(ax, "class-1") == rows(X[y == 1])


def test_only_true_support_vectors_are_ringed_among_other_rows():
    model = SVC().fit(X[:80], y[:80])
    assert places(plot.decision(model, X[80:], y[80:]), *RINGS) == set()
    assert places(plot.decision(model, X[::-1], y[::-1]), *RINGS) == rows(model.support_vectors_)


def test_several_classes():
    iris = load_iris()
    points, names = iris.data[:, :2], iris.target_names[iris.target]
    model = SVC(C=5).fit(points, names)
    ax = plot.decision(model, points, names)
    assert legend(ax)[:3] == list(iris.target_names)
    assert places(ax, *RINGS) == rows(model.support_vectors_)
    for gid, level in (("boundary", 0), ("margin", 1)):
        at = vertices(ax, gid)
        best = np.max([model.margins(at, [name] * len(at)) for name in model.classes_], axis=0)
        assert abs(best - level).max() < 2 * GRID_ERROR


def test_one_dimension_shows_f_with_its_margins():
    model = SVC(C=5).fit(X[:, 1:], y)
    ax = plot.decision(model, X[:, 1:], y)
    x, f = artists(ax, "function")[0].get_data()
    np.testing.assert_allclose(f, model.decision_function(x[:, None]), atol=1e-9)
    assert [line.get_ydata()[0] for line in artists(ax, "margin")] == [-1, 1]
    assert places(ax, *RINGS) == rows(np.c_[X[:, 1], 2 * y - 1][model.support_])


@pytest.mark.parametrize("model", [SVR(C=5, epsilon=0.2), NuSVR(C=5, nu=0.3)], ids=["epsilon", "nu"])
def test_a_regression_shows_its_tube(model):
    x, target = X[:, :1], np.sin(3 * X[:, 0]) + 0.3 * X[:, 1]
    ax = plot.decision(model.fit(x, target), x, target)
    free = model.support_[abs(model.dual_coef_[0]) < 5]
    epsilon = abs(target - model.predict(x))[free].mean()
    edge = vertices(ax, "tube")
    np.testing.assert_allclose(abs(edge[:, 1] - model.predict(edge[:, :1])), epsilon, atol=1e-6)
    assert places(ax, "support-on") == rows(np.c_[x, target][free])
    assert places(ax, *RINGS) == rows(np.c_[x, target][model.support_])


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "logistic"])
@pytest.mark.parametrize("labels", [y, y + (X[:, 0] > 1.2)], ids=["two", "three"])
def test_other_losses_are_ringed_only_if_they_are_sparse(loss, labels):
    model = KernelClassifier(loss, lam=1e-3, null_space="linear").fit(X, labels)
    ax = plot.decision(model, X, labels)
    assert places(ax, *RINGS) == (set() if loss == "logistic" else rows(X[model.support_]))
    at = vertices(ax, "margin")
    # Several classes' margins have corners, where interpolation is good only to a cell of the grid.
    steps = (np.mgrid[-2:3, -2:3].reshape(2, -1).T / 2) * np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1) / 199
    around = np.array([model.margins(at + step, model.predict(at)) for step in steps])
    assert (around.min(axis=0) < 1).all() and (around.max(axis=0) > 1).all()


@pytest.mark.parametrize(
    "model",
    [
        KernelRidge(kernel="rbf"),
        KernelRegressor("poisson"),
        KernelRegressor(losses.EpsilonInsensitive(0.3), kernels.CubicSpline()),
    ],
    ids=["ridge", "poisson", "spline"],
)
def test_other_regressions_show_their_predictions(model):
    ax = plot.decision(model.fit(X[:, :1], y), X[:, :1], y)
    x, f = artists(ax, "function")[0].get_data()
    np.testing.assert_allclose(f, model.predict(x[:, None]), atol=1e-9)
    assert ("f ± 0.3" in legend(ax)) == isinstance(model.loss_, losses.EpsilonInsensitive)


def test_a_regression_surface():
    model = SVR().fit(X, X.prod(axis=1))
    ax = plot.decision(model, X, X.prod(axis=1))
    np.testing.assert_array_equal(artists(ax, "data")[0].get_array(), X.prod(axis=1))
    assert places(ax, *RINGS) == rows(model.support_vectors_)


def test_one_class():
    model = OneClassSVM(nu=0.2, gamma=2).fit(X)
    ax = plot.decision(model, X)
    assert abs(model.decision_function(vertices(ax, "boundary"))).max() < GRID_ERROR
    assert places(ax, "outlier") == rows(X[model.predict(X) < 0]) != set()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame], ids=["dense", "sparse", "frame"])
@pytest.mark.parametrize("at", [None, [0.0, 0.5, 0.0]], ids=["median", "given"])
def test_a_slice_holds_the_other_features_still(form, at):
    wide = np.c_[X[:, 0], X.sum(axis=1), X[:, 1]][:119]
    model = SVC(C=5).fit(form(wide), y[:119])
    ax = plot.decision(model, form(wide), y[:119], features=[2, 0], at=at)
    up, across = vertices(ax, "boundary").T[::-1]
    held = np.full(len(up), np.median(wide[:, 1]) if at is None else at[1])
    assert abs(model.decision_function(form(np.c_[up, held, across]))).max() < GRID_ERROR
    assert "slice" in ax.get_title("right")


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), SVC()),
        GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 10]}, cv=2),
        PreparedModel(SVC()),
    ],
    ids=["pipeline", "search", "prepared"],
)
def test_wrapped_models_are_drawn_in_the_users_units(model):
    frame = pd.DataFrame(X * [1000, 0.01], columns=["income", "rate"])
    ax = plot.decision(model.fit(frame, y), frame, y)
    margin = pd.DataFrame(vertices(ax, "margin"), columns=frame.columns)
    assert abs(abs(model.decision_function(margin)) - 1).max() < GRID_ERROR
    assert places(ax, *RINGS) >= rows(frame[(2 * y - 1) * model.decision_function(frame) < 1 - 1e-6])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("income", "rate")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("model", [SVC(), SVR()], ids=["classes", "numbers"])
def test_the_default_axes_are_the_features_that_matter(form, model):
    wide = np.random.default_rng(0).normal(size=(300, 6))
    radius = np.hypot(wide[:, 2], wide[:, 4])  # with which neither is correlated
    target = radius > 1.2 if isinstance(model, SVC) else radius
    ax = plot.decision(model.fit(form(wide), target), form(wide), target)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("feature 2", "feature 4")


def test_with_more_classes_than_colours_the_regions_are_named():
    points = np.array([(k % 3, k // 3) for k in range(9)], float)
    model = SVC(C=100, gamma=1).fit(points, list("abcdefghi"))
    names = artists(plot.decision(model, points, model.classes_), "name")
    assert [name.get_text() for name in names] == list(model.predict([name.get_position() for name in names]))
    assert len(names) == 9


def test_a_kernel_with_a_domain():
    counts = X - X.min(axis=0)
    model = SVC(kernel=kernels.ChiSquared()).fit(counts, y)
    assert places(plot.decision(model, counts, y), *RINGS) == rows(model.support_vectors_)


@pytest.mark.parametrize("draw", [plot.decision, plot.margins])
def test_it_draws_on_the_given_axes_and_labels_stay_text(draw):
    names = [r"$\nonsense{$", "_hidden", "_child", r"\$5 or $6", "--><b>\x1b[0m", ""]
    labels, ax = np.array(names)[np.arange(len(X)) % len(names)], Figure().add_subplot()
    frame = pd.DataFrame(X, columns=["$ per $", "_y"])
    assert draw(SVC().fit(frame, labels), frame, labels, ax=ax) is ax
    with rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(picture := io.BytesIO(), format="svg")
    shown = set(ElementTree.fromstring(picture.getvalue()).itertext())
    assert {*names[:4], r"--><b>\x1b[0m", "''"} <= shown
    assert draw is plot.margins or set(frame) <= shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": None}, "needs y"),
        ({"y": y[1:]}, "120 rows, but y has 119"),
        ({"y": y + 5}, "not fitted on"),
        ({"features": [0, 7]}, "no feature 7"),
        ({"features": [0, 0]}, "different features"),
        ({"at": [1.0]}, "each of X's 2 features"),
        ({"X": ["acgt"] * 120}, "plot.margins"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        plot.decision(SVC().fit(X, y), **{"X": X, "y": y} | arguments)


def test_models_that_cannot_be_drawn():
    with pytest.raises(NotFittedError):
        plot.decision(SVC(), X, y)
    with pytest.raises(ValueError, match="precomputed"):
        plot.decision(SVC(kernel="precomputed").fit(X @ X.T, y), X, y)


def test_the_picture_fills_limits_that_were_set():
    ax = Figure().add_subplot(xlim=(-5, 6))
    plot.decision(SVC(kernel="linear").fit(X, y), X, y, ax=ax)
    assert ax.get_xlim() == (-5, 6)
    assert vertices(ax, "boundary")[:, 0].max() > X[:, 0].max() + 1


def test_support_vectors_are_ringed_when_the_kernel_ignores_a_column():
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = X[:, 0] + X[:, 1] > 0
    model = SVC(kernel=kernels.Gaussian().on([0, 1])).fit(X, y)
    assert places(plot.decision(model, X, y, features=[0, 1]), *RINGS) == rows(X[model.support_, :2])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_table_is_drawn_on_columns_that_the_model_uses(library):
    random = np.random.default_rng(0)
    columns = {"id": np.arange(40), "a": random.normal(size=40), "b": random.normal(size=40), "town": ["p", "q"] * 20}
    X, y = pytest.importorskip(library).DataFrame(columns), np.arange(40) // 20
    with pytest.warns(mercer.io.DataWarning, match="IDs"):
        model = mercer.io.PreparedModel(mercer.SVC()).fit(X, y)
    ax = mercer.plot.decision(model, X, y)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def bars(ax, gid):
    top, edges, bottom = artists(ax, gid)[0].get_data()
    return top - bottom, edges


def test_bars_count_each_classs_margins():
    X, y = make_moons(120, noise=0.25, random_state=0)
    model = SVC(C=5).fit(X, y)
    ax, margins = plot.margins(model, X, y), model.margins(X, y).round(9)
    for k in (0, 1):
        heights, edges = bars(ax, f"class-{k}")
        np.testing.assert_array_equal(heights, np.histogram(margins[y == k], edges)[0])
    assert f"{1 - model.score(X, y):.1%} below 0" in legend(ax)


def test_many_classes_are_counted_together():
    X, y = (part[:200] for part in load_digits(return_X_y=True))
    assert bars(plot.margins(SVC().fit(X, y), X, y), "class-0")[0].sum() == 200


def test_points_of_any_sort():
    words, y = ["tataat", "ggcgcc", "ttataa", "gcgcgg"], [1, 0, 1, 0]
    ax = plot.margins(SVC(kernel=kernels.Spectrum(2), C=np.inf).fit(words, y), words, y)
    assert "0.0% below 1" in legend(ax)


def test_a_regression_has_no_margins():
    with pytest.raises(ValueError, match="Only a classifier"):
        plot.margins(SVR().fit([[0], [1]], [0, 1]), [[0], [1]], [0, 1])


def test_a_loss_of_your_own_gets_rings_if_it_has_a_flat_part():
    X, y = make_moons(60, noise=0.2, random_state=0)
    for loss, has_rings in ((WideHinge(), True), (Exponential(), False)):
        ax = plot.decision(KernelClassifier(loss).fit(X, y), X, y)
        assert bool(artists(ax, "support-past")) == has_rings


def test_a_model_of_weights_has_its_boundary_and_no_rings():
    model = mercer.LinearSVC().fit(X, y)
    ax = plot.decision(model, X, y)
    assert abs(model.decision_function(vertices(ax, "boundary"))).max() < GRID_ERROR and not places(ax, *RINGS)


def test_against_the_rest_a_dotted_ring_is_inside_the_margin_of_some_class():
    model = SVC(C=5, multi_class="ovr").fit(X, y + (X[:, 0] > 1))
    ax = plot.decision(model, X, y + (X[:, 0] > 1))
    is_bounded = np.isclose(abs(model.dual_coef_), 5).any(axis=0)
    assert places(ax, "support-past") == rows(model.support_vectors_[is_bounded])
    assert places(ax, "support-on") == rows(model.support_vectors_[~is_bounded])


def test_a_multi_label_model_has_margins_but_no_one_boundary():
    labels = np.c_[y, X[:, 0] > 1]
    model = PreparedModel(mercer.LinearSVC(), scale=True).fit(X, labels)
    assert f"{1 - model.score(X, labels):.1%} below 0" in legend(plot.margins(model, X, labels))
    with pytest.raises(ValueError, match="boundary for each label"):
        plot.decision(model, X, labels)


@pytest.mark.parametrize("C", [1e-3, 0.1, 10])
@pytest.mark.parametrize("seed", range(3))
def test_a_constant_function_has_no_lines_and_a_note(C, seed):
    rings, sides = make_circles((80, 40), noise=0.1, factor=0.4, random_state=seed)
    ax = plot.decision(SVC(kernel="linear", C=C).fit(rings, sides), rings, sides)
    assert not artists(ax, "margin") and not artists(ax, "boundary")
    assert "f is constant, at -1" in ax.get_title("left")


def test_a_small_slope_that_is_real_keeps_its_boundary():
    line, sides = np.c_[np.linspace(-1, 1, 20), np.cos(np.arange(20))], np.arange(20) >= 10
    ax = plot.decision(SVC(kernel="linear", C=1e-5).fit(line, sides), line, sides)
    assert artists(ax, "boundary") and not ax.get_title("left")


def test_a_constant_pair_among_several_classes_draws_no_margin_through_its_rows():
    rings, sides = make_circles((80, 40), noise=0.1, factor=0.4, random_state=0)
    points = np.r_[rings, np.random.default_rng(0).normal([5, 0], 0.3, (20, 2))]
    labels = np.r_[sides, [2] * 20]
    ax = plot.decision(SVC(kernel="linear").fit(points, labels), points, labels)
    assert vertices(ax, "margin")[:, 0].min() > 0.9
