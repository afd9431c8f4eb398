import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

from mercer import SVC, SVR
from mercer.kernels import BlackBox, Gaussian, Linear, Spectrum


def table(n):
    rng = np.random.default_rng(n)
    words = ["".join(rng.choice(list("abc"), 8)) for _ in range(n)]
    frame = pd.DataFrame({"note": None, "x": rng.normal(size=n), "word": words, "count": rng.integers(5, size=n)})
    return frame.set_axis(rng.permutation(n)), np.array(frame["word"].str.count("ab") + frame["x"] > 0.8)


def by_parts(A, B):
    numbers = ["count", "x"]
    return Gaussian(0.2)(A[numbers], B[numbers]) + Spectrum(2)(list(A["word"]), list(B["word"]))


@pytest.mark.parametrize("n", [50, 450])
@pytest.mark.parametrize(
    "kernel",
    [
        Gaussian(0.2).on(["count", "x"]) + Spectrum(2).on("word"),
        Gaussian(0.2).on([3, 1]) + Spectrum(2).on([2]),
        (Gaussian(0.2).on(pd.Index(["count", "x"])) + Spectrum(2).on(0)).on(["word", "x", "count"]),
    ],
    ids=repr,
)
def test_a_frame_of_strings_and_numbers(kernel, n):
    (X, y), (Z, _) = table(n), table(20)
    model = pickle.loads(pickle.dumps(SVC(kernel=kernel, tol=1e-9).fit(X, y)))
    expected = SVC(kernel="precomputed", tol=1e-9).fit(by_parts(X, X), y).decision_function(by_parts(Z, X))
    np.testing.assert_allclose(model.decision_function(Z), expected, atol=1e-6)
    np.testing.assert_allclose(model.function_(Z), expected, atol=1e-6)
    np.testing.assert_allclose(model.function_(Z.to_numpy()), expected, atol=1e-6)
    np.testing.assert_allclose(model.function_(Z.to_numpy().tolist()), expected, atol=1e-6)
    section = model.kernel_.section(Z.iloc[3])
    assert section.inner(model.function_) + model.intercept_[0] == pytest.approx(expected[3], abs=1e-6)


def test_names_are_found_in_any_order_and_beside_unused_text():
    X, _ = table(40)
    f = SVR(kernel=Gaussian("scale").on(["x"]) + Linear().on("count")).fit(X, X["x"] ** 2).function_
    np.testing.assert_array_equal(f(X[["count", "x"]]), f(X))
    g = f.kernel.section(X[["count", "x"]].iloc[0])
    np.testing.assert_allclose((f + g)(X), f(X) + g(X))


def test_columns_can_be_searched():
    X, y = table(90)
    search = GridSearchCV(SVC(kernel=Linear().on(["count"])), {"kernel__columns": [["count"], ["x"]]}).fit(X, y)
    assert search.best_params_ == {"kernel__columns": ["x"]}


def test_a_black_box_sees_cells_or_rows():
    X, _ = table(6)
    expected = np.equal.outer(*[X["word"].str[0].to_numpy(object)] * 2)
    np.testing.assert_array_equal(BlackBox(lambda a, b: a[0] == b[0]).on("word")(X), expected)
    np.testing.assert_array_equal(BlackBox(lambda a, b: a["word"][0] == b["word"][0])(X), expected)


@pytest.mark.parametrize(
    ("columns", "X", "message"),
    [
        (["age"], table(4)[0], "named 'age', and has 0: 'note', 'x'"),
        (["x"], table(4)[0][["x", "x"]], "has 2"),
        (["x"], np.eye(4), "no names"),
        ([4], np.eye(4), "column 4, but X has only 4"),
        ([0, "x"], np.eye(4), "positions, or a list of names"),
        ([True, False, True, True], np.eye(4), "positions"),
        ([], np.eye(4), "positions"),
        ([0], [1.0, 2.0], "must be a table"),
        (["word"], table(4)[0], "could not convert string"),
    ],
)
def test_bad_columns(columns, X, message):
    with pytest.raises(ValueError, match=message):
        Linear().on(columns)(X)
