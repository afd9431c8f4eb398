import numpy as np
import pytest

from mercer.explorer import Dataset
from mercer.explorer.datasets import SAMPLE
from mercer.explorer.plane import picture
from mercer.explorer.setting import MOST_POINTS


def dataset(y, unlabelled=0, **columns):
    values = [np.asarray(column, float) for column in columns.values()]
    return Dataset("rows.csv", list(columns), values.__getitem__, list("abc")[: y.max() + 1], y, unlabelled)


def test_a_sample_keeps_rare_classes_and_counts_what_it_leaves_out():
    random, y = np.random.default_rng(0), np.repeat([0, 1, 2], [19_785, 15, 200])
    u, v = random.normal(size=(2, len(y)))
    u[:300] = np.nan
    scene = dataset(y, unlabelled=7, u=u, v=v).scene()
    shown = np.bincount(scene.setting.y)
    assert (shown.sum(), shown[1]) == (SAMPLE, 15) and shown[2] >= 50
    assert SAMPLE < MOST_POINTS
    assert scene.counts == list(zip(shown, [19_785, 15, 200], strict=True))
    assert scene.note.startswith(
        "1,000 of your 20,007 rows. Left out: 7 with no class, 300 with a missing cell in these columns, "
        "18,700 not drawn in the sample."
    )


@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1e-200, 0), (1e140, 0), (30, 1.7e9), (0, 0), (0, 1e20)])
def test_points_keep_their_units_and_the_model_sees_them_standardised(size, offset):
    random, y = np.random.default_rng(0), np.arange(60) % 2
    u, v = offset + size * random.normal(size=60), random.normal(size=60) + 3 * y
    scene = dataset(y, u=u, v=v).scene((0, 1))
    setting, (left, right, bottom, top) = scene.setting, scene.setting.window
    assert scene.note.startswith("All your 60 rows.")
    assert setting.points == list(zip(u, v, y, strict=True))
    np.testing.assert_allclose(setting.X.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(setting.X.std(axis=0), [size > 0, 1], atol=1e-3)
    assert left < u.min() <= u.max() < right and bottom < v.min() < v.max() < top
    assert (right - left) / setting.spread[0] / ((top - bottom) / setting.spread[1]) == pytest.approx(4 / 3, 1e-2)
    assert sum(picture(setting)["model"]["wrong"]) < 10


@pytest.mark.parametrize("decoy", ["counter", "shuffled", "code", "copy", "sparse", "noise"])
@pytest.mark.parametrize("place", [0, 2])
def test_the_first_columns_shown_tell_the_classes_apart_honestly(decoy, place):
    random, y = np.random.default_rng(0), np.repeat([0, 1, 2], 50)
    u, v = 3 * y + random.normal(size=150), 2 * (y == 1) + random.normal(size=150)
    decoys = {
        "counter": np.cumsum(random.integers(1, 9, 150)),
        "shuffled": 50 * y + np.tile(random.permutation(50), 3),
        "code": 10 * y,
        "copy": 2.54 * u + random.normal(0, 0.4, 150),
        "sparse": np.where(np.arange(150) % 10, np.nan, u + v),
        "noise": random.normal(size=150),
    }
    columns = [("u", u), ("v", v)]
    columns.insert(place, (decoy, decoys[decoy]))
    assert set(dataset(y, **dict(columns)).scene().setting.axes) in ({"u", "v"}, {"copy", "v"})


def test_columns_that_no_row_has_together():
    y, u = np.arange(8) % 2, np.array([0.5, 1, 2, 3, *[np.nan] * 4])
    scene = dataset(y, u=u, v=u[::-1]).scene()
    assert scene.note.startswith("0 of your 8 rows. Left out: 8 with a missing cell")
    assert "two classes" in picture(scene.setting)["message"]
