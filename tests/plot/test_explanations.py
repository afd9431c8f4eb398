import io

import numpy as np
import pandas as pd
import pytest
from artists import artists
from numpy.testing import assert_allclose

from mercer import SVC, SVR, explain, plot
from mercer.io import PreparedModel

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(80, 4)), columns=["a", "b", "c", r"$\cost$"])
TABLE["plan"] = RANDOM.choice(["basic", "$pro$"], 80)
Y = 3 * TABLE["b"] + TABLE["a"] + 2 * (TABLE["plan"] == "basic")
MODEL = PreparedModel(SVR()).fit(TABLE, Y)
PARTS = explain.shapley(MODEL, TABLE[:30], TABLE[30:])


def labels(ax):
    ax.figure.savefig(io.BytesIO(), format="svg")  # a name that was read as mathematics would fail here
    return [label.get_text() for label in ax.get_yticklabels()]


def test_one_row_is_drawn_as_steps_from_the_base_to_the_prediction():
    ax = plot.shapley(PARTS, 3, n_columns=2)
    starts, widths = np.array([(bar.get_x(), bar.get_width()) for bar in artists(ax, "steps")]).T
    order = np.argsort(-abs(PARTS.values[3]))
    assert_allclose(widths, [*PARTS.values[3, order[:2]], PARTS.values[3, order[2:]].sum()])
    assert_allclose([starts[0] + widths[0], starts[-1]], [*MODEL.predict(TABLE[3:4]), MODEL.predict(TABLE[30:]).mean()])
    assert_allclose(starts[:-1], (starts + widths)[1:])
    assert labels(ax)[0].startswith(f"{TABLE.columns[order[0]]} = ") and labels(ax)[-1] == "3 other columns"
    assert len(labels(plot.shapley(PARTS, -1))) == 5


def test_many_rows_are_drawn_as_dots_by_column():
    ax = plot.shapley(PARTS)
    dots = np.concatenate([each.get_offsets() for each in artists(ax, "column-0")])
    assert labels(ax)[0] == "b" and abs(dots[:, 1]).max() < 0.5
    assert_allclose(dots[:, 0], PARTS.to_frame()["b"])


def test_importances_and_training_rows_are_bars_from_the_largest_down():
    table, rows = explain.importance(MODEL, TABLE, Y), explain.influential_rows(MODEL, TABLE[:1], 4)
    ax = plot.importance(table, n_columns=3)
    assert_allclose([bar.get_width() for bar in ax.patches], table["importance"].nlargest(3))
    assert labels(ax)[0] == "b"
    ax = plot.influential_rows(rows)
    assert_allclose([bar.get_width() for bar in artists(ax, "contributions")], rows["contribution"])
    assert labels(ax) == [f"training row {row}" for row in rows.index]


def test_one_of_several_outputs_must_be_named():
    X = TABLE.iloc[:, :3].to_numpy()
    parts = explain.shapley(SVC(multi_class="ovr").fit(X, np.arange(80) % 3), X[:1], X)
    with pytest.raises(ValueError, match="Set output to one of 0, 1"):
        plot.shapley(parts)
    assert artists(plot.shapley(parts, output=2), "answer")[0].get_xdata()[0] == pytest.approx(parts.predictions[0, 2])


def test_wrong_arguments_get_a_clear_error():
    with pytest.raises(ValueError, match="among the 30 rows"):
        plot.shapley(PARTS, 30)
    for draw in (plot.shapley, plot.importance, plot.influential_rows):
        with pytest.raises(TypeError, match=f"explain.{draw.__name__} returns"):
            draw(MODEL)
