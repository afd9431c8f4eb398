"""Every built-in kernel on numbers, and the estimators that read a raw table, in onnxruntime."""

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from model_zoo import FIXTURES, ZOO
from onnx_runs import as_fed, assert_agrees, run_onnx
from scipy import sparse
from sklearn.gaussian_process.kernels import RBF, ExpSineSquared, WhiteKernel
from sklearn.pipeline import make_pipeline

import mercer
from mercer import kernels as K
from mercer import terms
from mercer.io import ModelFileError, PreparedModel, register_onnx_converters, to_onnx
from mercer.registry import KERNELS

RNG = np.random.default_rng(0)
X = abs(RNG.normal(size=(60, 3))) * (RNG.random((60, 3)) < 0.8)
X[0] = 0.0
Y = np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]
ROWS = np.r_[X[:20], 2 * abs(RNG.normal(size=(20, 3)))]  # centres themselves, and points beyond their range

KERNELS_ON_NUMBERS = [
    *(K.Linear(), K.Polynomial(), K.Polynomial(0), K.Sigmoid(0.01), K.Cosine(), K.Tanimoto(), K.Constant(2.0)),
    *(K.Gaussian(), K.Laplacian(), K.ChiSquared(), KERNELS.make("additive_chi2")),
    *(K.PoweredExponential(0.7, exponent, norm) for exponent, norm in ((0.2, 2), (1.5, 2), (2, 2), (0.5, 1), (1, 1))),
    *(K.Matern(0.8, nu) for nu in (0.3, 0.5, 1.5, 2.5, 4.2, np.inf)),
    *(K.Matern([1.0, 2.0, 0.5], nu) for nu in (0.5, 0.9)),
    *(K.ThinPlate(), K.ThinPlate().on([0, 2]), K.ThinPlate(3).on([1]), K.PeriodicSpline(0.7).on(-1)),
    K.CubicSpline().on([0]) + 2 * K.CubicSpline().on([2]) + K.Gaussian(),
    K.Weighted(K.CubicSpline().on([1]), [1.0, 3.0, 2.0]),
    K.Weighted(K.Laplacian(), [0.5, 2.0], [0, 1, 0]),
    K.Metric(K.PoweredExponential(1.0, 0.2), rank=2),
    K.Metric(K.Gaussian(), [[1.0, 0.5]], columns=[2, 0]),
    K.Warped(K.Weighted(K.PoweredExponential(0.3, 0.3)), 5, columns=[2, 0]),
    K.Warped(K.Linear()),
    (K.Linear() + 1) * K.Laplacian().on([0]) ** 2 + K.Constant(2.0) * K.Constant(3.0),
    (K.Polynomial(2, coef0=0) + K.Cosine() * K.Tanimoto()).normalized(),
    (2 * K.Gaussian() + K.Matern(nu=0.7) + K.ChiSquared() + 1).normalized().normalized(),
]


def test_the_list_has_every_kernel_on_numbers():
    parts = [part for kernel in KERNELS_ON_NUMBERS for part in (kernel, *kernel.get_params().values())]
    built_in = {cls for cls in KERNELS.types.values() if cls.__module__.startswith("mercer.")}
    assert {cls.__name__ for cls in built_in - set(map(type, parts))} == {"Precomputed", "Spectrum"}


@pytest.mark.filterwarnings("ignore:The kernel is not non-negative definite")
@pytest.mark.parametrize("kernel", KERNELS_ON_NUMBERS, ids=lambda kernel: repr(kernel)[:50])
def test_every_kernel_agrees_with_predict(kernel, monkeypatch):
    monkeypatch.setattr("mercer.io.onnx.functions._BLOCK_CENTERS", 25)
    model = mercer.KernelRegressor("epsilon_insensitive", kernel, lam=1e-3).fit(X, Y)
    exported = to_onnx(model)
    assert_agrees(exported, model, ROWS)
    assert run_onnx(exported, ROWS[:0])["prediction"].shape == (0,)


@pytest.mark.parametrize("kernel", ["laplacian", K.Matern(nu=0.5), K.Gaussian() + K.Linear().on([1])], ids=str)
def test_sparse_centres_and_several_classes(kernel):
    model = mercer.SVC(kernel=kernel, probability=True).fit(sparse.csr_array(X), np.arange(60) % 3)
    assert_agrees(to_onnx(model), model, ROWS)


def test_a_kernel_that_picks_columns_by_name_has_an_input_for_each():
    frame = pd.DataFrame(X, columns=list("abc")).assign(name="unread")
    model = mercer.SVR(kernel=K.Laplacian().on(["c", "a"])).fit(frame, Y)
    exported = to_onnx(model)
    assert [given.name for given in exported.graph.input] == ["a", "c"]
    assert_agrees(exported, model, frame)


def test_a_loop_passes_through_skl2onnx():
    register_onnx_converters()
    model = mercer.SVR(kernel="laplacian").fit(X, Y)
    (found,) = run_onnx(skl2onnx.to_onnx(model, X[:1]), ROWS).values()
    np.testing.assert_allclose(found.ravel(), model.predict(ROWS), atol=1e-9)


def test_a_process_exports_its_mean_and_components_are_a_step():
    for y in (9 + Y, Y[:, None], np.c_[Y, 5 * X[:, 0]]):
        model = mercer.GaussianProcessRegressor(2 * RBF([1.0] * 3) + WhiteKernel(), optimizer=None, normalize_y=True)
        assert_agrees(to_onnx(model.fit(X, y)), model, ROWS)
    with pytest.raises(ModelFileError, match="the kernel"):
        to_onnx(mercer.GaussianProcessRegressor(ExpSineSquared() + WhiteKernel(), optimizer=None).fit(X[:, :1], Y))
    model = make_pipeline(mercer.KernelPCA(3, kernel="laplacian"), mercer.SVR()).fit(X, Y)
    assert_agrees(to_onnx(model), model, ROWS)


def records(n, seed, first="2019-12-25"):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.15, np.nan, rng.normal(size=n)),
            "depth": rng.uniform(1, 3, n),
            "postcode": rng.integers(1000, 1050, n),
            "flag": rng.choice(["yes", "no", None], n),
            "shop": rng.choice([*(f"shop {k}" for k in range(20)), None], n),
            "day": pd.Timestamp(first) + pd.to_timedelta(rng.integers(0, 24 * 1200, n), unit="h"),
            "note": [" ".join(rng.choice(["late", "cheap", "good", "bad", "new", "old"], 4)) for _ in range(n)],
        }
    )


TABLE = records(200, 0)
NEW = pd.concat([TABLE[:20], records(200, 1), records(200, 2, "1899-01-01")], ignore_index=True)
NEW.loc[25, "shop"], NEW.loc[26, "depth"] = "a new one", 40.0
AMOUNTS = np.exp(TABLE["size"].fillna(1) + TABLE["day"].dt.day_of_week / 6 + TABLE["note"].str.contains("good"))
TERMS = ["size", ("size", "shop"), ("flag", "shop"), terms.Periodic("day", 7), terms.Surface("depth", "postcode")]


@pytest.mark.filterwarnings("ignore::mercer.io.DataWarning")
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (mercer.AutoRegressor(), AMOUNTS),
        (mercer.AutoClassifier(), np.digitize(AMOUNTS, [2, 6])),
        (mercer.AnomalyDetector(0.1), None),
        (mercer.AdditiveRegressor(TERMS, n_centers=6), np.log(AMOUNTS)),
        (mercer.AdditiveRegressor(["shop", terms.Linear("size")], "poisson", exposure="depth"), AMOUNTS.round()),
        (
            PreparedModel(mercer.AdditiveClassifier(["size", "flag"]), threshold=0.3),
            np.where(AMOUNTS > 3, "big", "small"),
        ),
    ],
    ids=["auto regressor", "auto classifier", "detector", "additive", "counts", "prepared"],
)
def test_a_model_of_a_raw_table_agrees_with_predict(model, y):
    model.fit(TABLE, y)
    assert_agrees(to_onnx(model), model, NEW, as_fed(NEW), atol=1e-8)


@pytest.mark.filterwarnings("ignore::mercer.io.DataWarning")
@pytest.mark.parametrize(
    "model",
    [mercer.AnomalyDetector(0.1), mercer.AdditiveRegressor([0, terms.Factor(3), (1, 3), 4], offset=2, n_centers=5)],
    ids=["detector", "additive"],
)
def test_a_model_of_a_matrix_with_gaps_agrees_with_predict(model):
    rows = np.c_[X, np.arange(60) % 4 * 2.5, np.full(60, 7.0)]
    rows[::7, 0] = np.nan
    model.fit(rows, Y)
    rows[1, 3], rows[2, 4], rows[3, 1] = 99.0, 8.0, np.nan
    assert_agrees(to_onnx(model), model, rows, atol=1e-8)


@pytest.mark.parametrize("name", ["prepared_auto", "additive_classifier", "kernel_mixture", "kernel_learnable"])
def test_a_saved_model_exports_in_float32_too(name):
    model, rows = mercer.load(FIXTURES / "v2" / f"{name}.mercer"), ZOO[name][1].astype(np.float32)
    assert_agrees(to_onnx(model, rows), model, rows.astype(np.float64), atol=1e-6)
