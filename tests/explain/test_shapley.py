"""Shapley values, against the sum over all subsets of the model's own answers on raw rows."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline, make_union

import mercer
from mercer import explain, terms
from mercer import kernels as K
from mercer.compute.shapley import product_values
from mercer.compute.vectors import lane_count
from mercer.io import PreparedModel

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 5))
Y = np.sin(X[:, 0] * X[:, 1]) + X[:, 2] * X[:, 3] * X[:, 0] + 0.1 * RNG.normal(size=150)
CLASSES = np.array(["ash", "elm", "oak", "yew"])[np.digitize(Y, [-0.5, 0, 0.5])]
TABLE = pd.DataFrame(
    {
        "mass": np.where(RNG.random(150) < 0.2, np.nan, 100 + 10 * X[:, 0]),
        "colour": RNG.choice(["red", "green", "blue", None], 150),
        "depth": X[:, 1],
        "note": [" ".join(RNG.choice(["ripe", "soft", "sour", "firm", "sweet"], 4)) for _ in range(150)],
        "age": np.exp(X[:, 2]),
    }
)


def by_subsets(function, rows, background):
    """The definition, with the columns' axis second."""
    is_frame, d = hasattr(rows, "iloc"), rows.shape[1]

    def worth(members):
        own, others = np.divmod(np.arange(len(rows) * len(background)), len(background))
        if is_frame:
            mixed = background.iloc[others].reset_index(drop=True)
            for k in members:
                mixed[rows.columns[k]] = rows.iloc[own, k].reset_index(drop=True)
        else:
            mixed = np.where(np.isin(np.arange(d), members), rows[own], background[others])
        values = np.asarray(function(mixed))
        return values.reshape(len(rows), len(background), *values.shape[1:]).mean(axis=1)

    worths = {S: worth(S) for size in range(d + 1) for S in itertools.combinations(range(d), size)}
    gains = [
        sum(
            (worths[tuple(sorted((*S, j)))] - v) / (d * math.comb(d - 1, len(S)))
            for S, v in worths.items()
            if j not in S
        )
        for j in range(d)
    ]
    return np.stack(gains, axis=1)


def assert_exact(model, function, table):
    rows, background = table[:3], table[10:17]
    parts = explain.shapley(model, rows, background)
    assert parts.is_exact and not parts.std_errors.any()
    np.testing.assert_allclose(parts.values, by_subsets(function, rows, background), rtol=0, atol=1e-10)
    np.testing.assert_allclose(parts.predictions, function(rows), rtol=0, atol=1e-10)
    np.testing.assert_allclose(parts.base_values[0], function(background).mean(axis=0), rtol=0, atol=1e-10)
    return parts


def assert_sampled(model, function, table, **options):
    rows, background = table[:3], table[10:14]
    parts = explain.shapley(model, rows, background, **options)
    assert not parts.is_exact and parts.std_errors.any()
    assert (abs(parts.values - by_subsets(function, rows, background)) <= 5 * parts.std_errors + 1e-9).all()
    np.testing.assert_allclose(parts.predictions, function(rows), rtol=0, atol=1e-9)
    return parts


WEIGHTS = [1.0, 0.3, 0.0, 2.0, 0.7]
EXACT_KERNELS = [
    K.Linear(),
    K.Gaussian(0.3),
    K.Gaussian(30.0),
    K.Laplacian(0.4),
    K.PoweredExponential(0.2, 1, norm=1),
    K.Matern([1.0, 2.0, 3.0, 1.5, 9.0], np.inf),
    K.Weighted(K.Gaussian(0.3), WEIGHTS),
    K.Weighted(K.Linear(), WEIGHTS),
    3 * K.Warped(K.Weighted(K.Laplacian(0.2), [1.0, 0.5], [0, 0, 1, 1, 0])),
    K.Gaussian(0.2) + 0.5 * K.Laplacian(0.1) + K.Linear() + 2,
    K.Gaussian(0.5).on([0, 1]) + K.Linear().on([1, 4]) + K.Matern().on([3]),
    (2 * K.Gaussian(0.5).on([0, 1])) * K.Laplacian().on([1, 2]) * K.Linear().on([3]),
    (1 + K.Matern().on([0])) * (1 + K.Matern().on([1])),
    K.Laplacian(0.1) ** 2,
    K.CubicSpline().on([0]) + K.CubicSpline().on([2]) + K.PeriodicSpline(3).on([1]),
]


@pytest.mark.parametrize("kernel", EXACT_KERNELS, ids=lambda kernel: repr(kernel)[:40])
def test_these_kernels_are_exact(kernel):
    model = mercer.KernelRegressor(kernel=kernel, lam=1e-3).fit(X, Y)
    assert_exact(model, model.predict, X)


@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (mercer.SVC(), Y > 0, "decision_function"),
        (mercer.NuSVC(kernel="laplacian"), Y > 0, "decision_function"),
        (mercer.SVC(decision_function_shape="ovo"), CLASSES, "decision_function"),
        (mercer.SVC(kernel="linear"), CLASSES, "evaluate"),
        (mercer.SVC(multi_class="ovr"), X[:, :2] > 0, "decision_function"),
        (mercer.KernelClassifier("logistic"), CLASSES, "decision_function"),
        (mercer.LinearSVC(), CLASSES, "decision_function"),
        (mercer.LinearSVR(), Y, "predict"),
        (mercer.SVR(epsilon=100), Y, "predict"),
        (mercer.OneClassSVM(), None, "decision_function"),
        (mercer.KernelRidge(kernel="rbf", n_centers=20), np.c_[Y, -2 * Y], "predict"),
        (mercer.KernelRegressor("poisson", null_space="linear"), np.round(np.exp(Y.clip(-2, 2))), "evaluate"),
        (
            mercer.GaussianProcessRegressor(2 * RBF([1.0] * 5) + WhiteKernel(), optimizer=None, normalize_y=True),
            9 + Y,
            "predict",
        ),
        (mercer.KernelPCA(2, kernel="rbf"), None, "transform"),
        (mercer.KernelSearchCV(mercer.SVR(), {"C": [1, 3]}), Y, "predict"),
        (FixedThresholdClassifier(mercer.SVC(), threshold=0.3), Y > 0, "decision_function"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_estimator_explains_its_own_function(model, y, method):
    model.fit(X, y)
    assert_exact(model, getattr(model, method), X)


def test_outputs_are_named_by_classes_or_pairs():
    pairs = explain.shapley(model := mercer.SVC().fit(X, CLASSES), X[:2], X)
    assert pairs.outputs == list(itertools.combinations(model.classes_, 2)) and pairs.values.shape == (2, 5, 6)
    np.testing.assert_allclose(pairs.of_output(("elm", "oak")).predictions, model.evaluate(X[:2])[:, 3])
    classes = explain.shapley(mercer.SVC(multi_class="ovr").fit(X, CLASSES), X[:2], X)
    assert classes.outputs == ["ash", "elm", "oak", "yew"] and classes.to_frame("oak").shape == (2, 5)
    assert repr(classes) == "<Exact Shapley values of 2 rows × 5 columns × 4 outputs>"
    with pytest.raises(ValueError, match="Set output to one of 'ash'"):
        classes.to_frame()


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "chi2", "linear", "poly"])
def test_sparse_rows_give_the_values_of_dense_ones(kernel):
    rows = np.maximum(X, 0)
    model = mercer.SVR(kernel=kernel).fit(sparse.csr_matrix(rows), Y)
    wanted = explain.shapley(model, rows[:3], rows[5:20])
    found = explain.shapley(model, sparse.coo_matrix(rows[:3]), sparse.csc_array(rows[5:20]))
    assert found.is_exact == wanted.is_exact == (kernel != "poly")
    np.testing.assert_allclose(found.values, wanted.values, atol=1e-10)


@pytest.mark.parametrize("width", [4, 6])
def test_a_libsvm_model_takes_rows_of_any_width(tmp_path, width):
    mercer.io.save_libsvm(mercer.SVC().fit(X, np.sign(Y)), tmp_path / "m")
    model, rows = mercer.load(tmp_path / "m"), np.c_[X, Y][:, :width]
    parts = explain.shapley(model, sparse.csr_array(rows[:2]), sparse.csr_array(rows[2:6]))
    wanted = by_subsets(lambda rows: model.decision_function(sparse.csr_array(rows)), rows[:2], rows[2:6])
    np.testing.assert_allclose(parts.values, wanted, atol=1e-10)


@pytest.mark.parametrize(
    "kernel", ["rbf", "laplacian", "linear", K.Gaussian().on(["mass", "colour"]) + K.Spectrum().on("note")]
)
def test_a_prepared_table_is_explained_by_its_own_columns(kernel):
    model = PreparedModel(mercer.SVR(kernel=kernel)).fit(TABLE, 50 + 10 * Y)
    parts = assert_exact(model, model.predict, TABLE)
    assert parts.columns == list(TABLE)
    shuffled = TABLE.assign(id=range(150))[["age", "id", "note", "mass", "depth", "colour"]]
    again = explain.shapley(model, shuffled[:3], shuffled.iloc[10:17, ::-1]).to_frame()
    pd.testing.assert_frame_equal(again[list(TABLE)], parts.to_frame(), rtol=0, atol=1e-10)
    assert not again["id"].any()


STEPS = [
    [preprocessing.StandardScaler(), preprocessing.MinMaxScaler(), "passthrough"],
    [preprocessing.QuantileTransformer(n_quantiles=20), preprocessing.FunctionTransformer(np.sqrt)],
    [preprocessing.PowerTransformer(), SelectKBest(f_regression, k=3)],
    [preprocessing.KBinsDiscretizer(3)],
    [preprocessing.SplineTransformer(3, 2)],
    [make_union(preprocessing.RobustScaler(), preprocessing.Binarizer())],
    [make_column_transformer((preprocessing.PolynomialFeatures(2), [3]), ("drop", [1]), remainder="passthrough")],
]


@pytest.mark.parametrize("steps", STEPS, ids=lambda steps: type(steps[0]).__name__)
def test_steps_that_treat_each_column_alone_keep_it_exact(steps):
    model = make_pipeline(*steps, mercer.SVR()).fit(X, Y)
    assert_exact(model, model.predict, X)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_column_transformer_on_a_frame_keeps_it_exact(output):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    parts = [(numbers, ["age", "mass"]), (preprocessing.OneHotEncoder(sparse_output=False), ["colour"])]
    parts += [(TfidfVectorizer(), "note")] * (output == "default")
    model = make_pipeline(make_column_transformer(*parts), mercer.SVC())
    with config_context(transform_output=output):
        assert_exact(model.fit(TABLE, Y > 0), model.decision_function, TABLE[list(TABLE)[::-1]])


def test_additive_models_are_exact_with_interactions_surfaces_and_offsets():
    listed = ["mass", ("mass", "colour"), terms.Surface("depth", "age")]
    model = mercer.AdditiveRegressor(listed, n_centers=5).fit(TABLE, Y + (TABLE["colour"] == "red") * X[:, 0])
    assert_exact(model, model.predict, TABLE)
    counts = mercer.AdditiveRegressor([0, (1, 2)], "poisson", offset=4, n_centers=5).fit(
        X, np.round(np.exp(Y.clip(-2, 2)))
    )
    assert_exact(counts, counts.evaluate, X)
    prepared = PreparedModel(mercer.AdditiveClassifier(["age", "colour"], n_centers=5)).fit(TABLE, Y > 0)
    assert_exact(prepared, prepared.decision_function, TABLE)


@pytest.mark.parametrize(
    "model",
    [
        mercer.SVR(kernel="poly"),
        mercer.SVR(kernel=K.Matern()),
        mercer.SVR(kernel=K.Metric(K.Gaussian(0.2), rank=2)),
        mercer.SVR(kernel=(K.Gaussian().on([0]) + K.Gaussian().on([1])) * K.Gaussian(0.1)),
        mercer.KernelRegressor(null_space=2),
        make_pipeline(PCA(3), mercer.SVR()),
        make_pipeline(preprocessing.Normalizer(), mercer.SVR()),
        make_pipeline(preprocessing.StandardScaler(), RandomForestRegressor(5, random_state=0)),
    ],
    ids=lambda model: repr(model)[:40],
)
def test_any_other_model_is_sampled_within_its_standard_errors(model):
    model.fit(X, Y)
    assert_sampled(model, model.predict, X)


def test_a_method_a_wrapper_or_a_function_is_sampled():
    model = PreparedModel(mercer.SVC(probability=True)).fit(TABLE, CLASSES)
    assert assert_sampled(model, model.predict_proba, TABLE, method="predict_proba").outputs == [
        "ash",
        "elm",
        "oak",
        "yew",
    ]
    calibrated = CalibratedClassifierCV(mercer.SVC()).fit(X, Y > 0)
    assert_sampled(calibrated, calibrated.predict_proba, X)
    assert_sampled(model.predict_proba, model.predict_proba, TABLE, n_orders=100)


def test_the_automatic_models_are_sampled_by_input_column():
    table = TABLE.assign(day=pd.date_range("2024-01-01", periods=150, freq="37h")).drop(columns="depth")
    model = mercer.AutoRegressor().fit(table, Y)
    assert_sampled(model, model.predict, table[list(table)[::-1]])
    detector = mercer.AnomalyDetector().fit(X)
    assert_sampled(detector, lambda rows: -detector.score_samples(rows), X + 0.1)


def test_standard_errors_are_the_size_of_the_errors():
    model = mercer.SVR(kernel="poly", degree=4, coef0=1).fit(X, Y)
    wanted = by_subsets(model.predict, X[:4], X[20:40])
    found = [explain.shapley(model, X[:4], X[20:40], n_orders=80, random_state=seed) for seed in range(60)]
    errors, claimed = np.array([each.values - wanted for each in found]), np.array([each.std_errors for each in found])
    assert np.mean(errors**2) / np.mean(claimed**2) == pytest.approx(1, abs=0.25)


def test_a_rows_values_depend_on_neither_other_rows_nor_threads():
    for model in (mercer.SVR().fit(X, Y), mercer.SVR(kernel="poly").fit(X, Y)):
        alone, among = explain.shapley(model, X[[7]], X[:30], n_jobs=1), explain.shapley(model, X, X[:30], n_jobs=2)
        np.testing.assert_allclose(alone.values[0], among.values[7], atol=1e-12)


def test_small_blocks_give_the_same_values(monkeypatch):
    model = mercer.SVC().fit(X, CLASSES)
    wanted = explain.shapley(model, X[:5], X[:9]).values
    monkeypatch.setattr("mercer.explain.exact.BLOCK_VALUES", 40 * lane_count(np.float64))
    np.testing.assert_allclose(explain.shapley(model, X[:5], X[:9]).values, wanted, atol=1e-12)


@pytest.mark.parametrize("factors", [90, 400])
def test_many_factors_need_fewer_nodes_than_half_their_number(factors):
    """The worst case is a high power of t, whose integral is known."""
    u, v = np.ones((2, 1, factors, lane_count(np.float64)))
    v[..., 0], v[..., 1], v[..., 2:] = 0.0, -1.0, RNG.uniform(0.9, 1.0, v[..., 2:].shape)
    found = product_values(u, v)[0]
    np.testing.assert_allclose(found[:, 0], 1 / factors, rtol=0, atol=1e-14)
    np.testing.assert_allclose(found.sum(axis=0), 1 - v[0].prod(axis=0), rtol=0, atol=1e-11)


def test_a_row_that_is_the_background_has_no_values():
    for model in (mercer.SVR().fit(X, Y), mercer.SVR(kernel="poly").fit(X, Y)):
        assert not explain.shapley(model, X[:1], X[:1]).values.any()


def test_the_values_convert_to_those_of_shap():
    shap = pytest.importorskip("shap")
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = mercer.SVR().fit(frame, Y)
    found = explain.shapley(model, frame[:3], frame[10:20]).to_shap()
    wanted = shap.explainers.Exact(model.predict, shap.maskers.Independent(frame[10:20]))(frame[:3])
    assert isinstance(found, shap.Explanation) and found.feature_names == wanted.feature_names
    for name in ("values", "base_values", "data"):
        np.testing.assert_allclose(getattr(found, name), getattr(wanted, name), atol=1e-10)
    several = explain.shapley(mercer.LinearSVC().fit(frame, CLASSES), frame[:3], frame).to_shap()
    assert several[0, :, "oak"].values.shape == (5,)


@pytest.mark.parametrize(
    ("rows", "background", "message"),
    [
        (TABLE, TABLE[:0], "background is empty"),
        (TABLE, [], "background is empty"),
        (TABLE[:0], TABLE, "X is empty"),
        (TABLE, None, "background must be a table"),
        (TABLE, TABLE.drop(columns="age"), "only X has 'age'"),
        (*[TABLE.rename(columns={"depth": "dpeth"})] * 2, "no column named 'depth'. Did you mean 'dpeth'"),
        (TABLE, X[:, :4], "X has 5 columns, but background has 4"),
        (X[0], TABLE, r"For one row, pass X\[\[i\]\]"),
    ],
)
def test_wrong_rows_get_a_clear_error(rows, background, message):
    with pytest.raises(ValueError, match=message):
        explain.shapley(PreparedModel(mercer.SVR()).fit(TABLE, Y), rows, background)


def test_a_wrong_model_gets_a_clear_error():
    model = mercer.SVC().fit(X, CLASSES)
    with pytest.raises(ValueError, match="X has 4 features, but SVC is expecting 5"):
        explain.shapley(model, X[:, :4], X[:, :4])
    with pytest.raises(NotFittedError):
        explain.shapley(mercer.SVC(), X, X)
    with pytest.raises(ValueError, match="precomputed"):
        explain.shapley(mercer.SVR(kernel="precomputed").fit(X @ X.T, Y), X @ X.T, X @ X.T)
    for method in ("predict_proba", "predict"):
        with pytest.raises(ValueError, match=f"SVC has no {method}"):
            explain.shapley(model, X, X, method=method)
    with pytest.raises(ValueError, match="Only a number for each row"):
        explain.shapley(model.predict, X, X)
