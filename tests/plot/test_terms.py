import numpy as np
import pandas as pd
import pytest
from additive_cases import TERMS, simulated
from artists import artists
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from mercer import SVR, AdditiveClassifier, AdditiveRegressor, GaussianProcessRegressor, plot
from mercer.io import PreparedModel
from mercer.terms import Periodic, Surface

TABLE, Y, _ = simulated("squared", 0)


def test_each_term_is_drawn_with_its_band_and_its_rug():
    model = AdditiveRegressor(TERMS).fit(TABLE, Y)
    axes = plot.components(model, TABLE, level=0.9, figure=Figure())
    assert [ax.get_xlabel() for ax in axes] == ["a", "b", "c", "d", "site", "a"]
    x, drawn = artists(axes[2], "component")[0].get_data()
    values, errors = model.component("c", pd.DataFrame({"c": x}), return_std=True)
    assert_allclose(drawn, values)
    assert_allclose(x[[0, -1]], TABLE["c"].agg(["min", "max"]))
    assert artists(axes[2], "band")[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        (values + 1.644854 * errors).max()
    )
    assert len(artists(axes[2], "rug")[0].get_segments()) == len(TABLE)
    levels = [label.get_text() for label in axes[4].get_xticklabels()]
    assert_allclose(
        artists(axes[4], "component")[0].get_ydata(), model.component("site", pd.DataFrame({"site": levels}))
    )
    corners = pd.DataFrame({"a": TABLE["a"].min(), "b": TABLE["b"].agg(["min", "max"])})
    assert artists(axes[5], "component")[0].zmax >= model.component(("a", "b"), corners).max() > 1


def test_every_kind_of_term_can_be_drawn():
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(400 * TABLE["d"], unit="D")
    table = TABLE.assign(day=day, sign=np.where(TABLE["c"] > 0.5, "$x$", "_y"), c=TABLE["c"].mask(Y > 5))
    terms = [(Surface("a", "b"), "sign"), ("day", "sign"), ("site", "sign"), Periodic("c", 0.5)]
    model = PreparedModel(AdditiveClassifier(terms, n_centers=5)).fit(table, Y > 0)
    axes = plot.components(model, table, figure=(figure := Figure()))
    figure.draw_without_rendering()
    assert [len(artists(ax, "component")) for ax in axes] == [1, 1, 1, 1, 1, 1, 2, 1]
    assert [text.get_text() for text in axes[6].get_legend().get_texts()] == [r"\$x\$", "_y"]


@pytest.mark.parametrize("model", [AdditiveRegressor(), GaussianProcessRegressor(alpha=1.0)], ids=repr)
def test_the_fitted_curve_is_drawn_like_any_other(model):
    X, y = TABLE[["c"]][:80], Y[:80]
    assert plot.decision(model.fit(X, y), X, y, ax=Figure().add_subplot()).has_data()


def test_mistakes_are_named():
    model = AdditiveRegressor(["a", "b"], n_centers=5).fit(TABLE, Y)
    with pytest.raises(ValueError, match="2 terms to draw, and 1 axes"):
        plot.components(model, TABLE, ax=Figure().add_subplot())
    with pytest.raises(ValueError, match="no term 'c'"):
        plot.components(model, TABLE, "c")
    with pytest.raises(TypeError, match="takes an additive model"):
        plot.components(SVR().fit(TABLE[["a"]], Y), TABLE[["a"]])
