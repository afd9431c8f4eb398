"""A fitted model holds nothing of the columns that its kernel ignores, nor of rows of weight 0."""

import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from samples import label
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV

import mercer
from mercer import SVC, SVR, KernelClassifier, KernelRegressor, KernelRidge, KernelSearchCV, NuSVC, NuSVR, OneClassSVM
from mercer.kernels import BlackBox, CubicSpline, FeatureMap, Gaussian, Linear, Spectrum

N = 60
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(N, 4))
Y = (X[:, 0] + X[:, 2] > 0).astype(int)
FRAME = pd.DataFrame(X, [f"Surname{k}" for k in range(N)], list("abcd")).assign(patient=lambda frame: frame.index)
WEIGHTS = (np.arange(N) % 5 > 0) * 1.0

MODELS = {
    "SVC": lambda k: SVC(kernel=k, probability=True),
    "NuSVC": lambda k: NuSVC(kernel=k),
    "SVR": lambda k: SVR(kernel=k),
    "NuSVR": lambda k: NuSVR(kernel=k),
    "one class": lambda k: OneClassSVM(kernel=k),
    "logistic": lambda k: KernelClassifier("logistic", k),
    "squared": lambda k: KernelRegressor(kernel=k),
    "ridge": lambda k: KernelRidge(kernel=k),
    "centres": lambda k: KernelClassifier(kernel=k, n_centers=20),
    "pivoted": lambda k: KernelRidge(kernel=k, n_centers=20, centers="pivoted"),
    "search": lambda k: KernelSearchCV(SVC(kernel=k), {"C": [1, 10]}, cv=2),
    "leave one out": lambda k: KernelSearchCV(
        KernelRidge(kernel=k), {"alpha": [1, 2]}, scoring="neg_mean_squared_error", criterion="loo"
    ),
    "calibrated": lambda k: CalibratedClassifierCV(SVC(kernel=k), cv=2),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def held(model):
    """The bytes of a model's pickle and of its file."""
    mercer.save(model, stream := io.BytesIO())
    with zipfile.ZipFile(stream) as archive:
        return pickle.dumps(model) + b"".join(map(archive.read, archive.namelist()))


def holds_any(content, numbers):
    return any(number.tobytes() in content or repr(number.item()).encode() in content for number in numbers.ravel())


@each_model
@pytest.mark.parametrize("form", ["dense", "sparse", "frame"])
def test_ignored_columns_are_not_held(make, form):
    given = {"dense": X.copy(), "sparse": sparse.csr_array(X), "frame": FRAME.copy()}[form]
    model = make(Gaussian().on(["c", "a"] if form == "frame" else [-2, 0])).fit(given, Y)
    content = held(model)
    assert holds_any(content, X[:, 0]) and not holds_any(content, X[:, [1, 3]]) and b"Surname" not in content
    assert holds_any(pickle.dumps(given), X[:, 1])
    if getattr(model, "n_centers", None) is None:  # the draw of centres depends on the form of X
        expected = make(Gaussian()).fit(X[:, [2, 0]], Y).predict(X[:, [2, 0]])
        np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(given), expected, atol=1e-2)


@pytest.mark.parametrize(
    "kernel",
    [
        Gaussian().on("a") + 2 * Linear().on("c"),
        (Gaussian().on(0) * Gaussian().on([2])).normalized() ** 2,
        (Gaussian().on("a") + Linear().on(0)).on(["c", "patient", "a", "b"]),
        CubicSpline().on("a") + CubicSpline().on("c"),
    ],
    ids=label,
)
def test_a_composite_keeps_what_any_part_reads(kernel):
    frame = FRAME if not kernel.numeric else FRAME[list("abcd")]
    model = KernelRegressor(kernel=kernel).fit(frame, Y)
    np.testing.assert_array_equal(np.asarray(model.function_.centers, float)[:, :4], X * [1, 0, 1, 0])
    assert b"Surname" not in held(model)


def test_centres_keep_their_shape_and_are_numbered_by_row():
    model = SVC(kernel=Gaussian().on(["a", "b", "c", "d"])).fit(FRAME, Y)
    expected = FRAME.reset_index(drop=True).iloc[model.support_].assign(patient=0.0)
    pd.testing.assert_frame_equal(model.support_vectors_, expected)


@pytest.mark.parametrize("form", [np.array, lambda rows: np.array(rows, object), list], ids=["text", "objects", "list"])
def test_tables_of_words(form):
    rows = form([["abab" if y else "cdcd", f"Surname{k}"] for k, y in enumerate(Y)])
    model = SVC(kernel=Spectrum(2).on(0)).fit(rows, Y)
    assert b"Surname" not in held(model).replace(b"\0", b"") and model.score(rows, Y) == 1


def test_a_polynomial_null_space_keeps_its_columns():
    model = KernelRegressor(kernel=Gaussian().on([0]), null_space="linear").fit(X, Y)
    np.testing.assert_array_equal(model.function_.centers, X)


def test_a_users_null_space_gives_standard_errors_without_its_columns():
    model = KernelRegressor(kernel=Gaussian(1.0).on([0]), null_space=trend).fit(X, Y)
    whole = KernelRegressor(kernel=Gaussian(1.0).on([0]) + 0 * Linear(), null_space=trend).fit(X, Y)
    content = pickle.dumps(model)
    assert not holds_any(content, X[:, 1:])
    np.testing.assert_allclose(pickle.loads(content).predict(X, return_std=True), whole.predict(X, return_std=True))
    with pytest.raises(mercer.io.ModelFileError, match="is the function trend"):
        held(model)


def test_a_users_null_space_predicts_lazily():
    dask = pytest.importorskip("dask.array")
    model = KernelRegressor(kernel=Gaussian().on([0]), null_space=trend).fit(X, Y)
    np.testing.assert_allclose(model.predict(dask.from_array(X, 30)).compute(), model.predict(X))


def trend(points):
    return np.c_[np.ones(len(points)), np.log(abs(points[:, 2]))]


def test_a_users_kernel_still_sees_every_category():
    frame = FRAME.assign(site=pd.Categorical(np.where(Y, "north", "south"), ["east", "north", "south"]))
    model = SVC(kernel=FeatureMap(pd.get_dummies, pointwise=False).on(["site"])).fit(frame, Y)
    assert model.score(frame, Y) == 1 and not holds_any(pickle.dumps(model), X)


@each_model
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_rows_of_no_weight_are_not_held(make, form):
    content = held(make(Gaussian()).fit(form(X), Y, sample_weight=WEIGHTS))
    assert holds_any(content, X) and not holds_any(content, X[WEIGHTS == 0])


@pytest.mark.parametrize("kernel", ["linear", "rbf", BlackBox(np.dot)], ids=label)
def test_ridge_keeps_a_row_for_each_row_and_answers_as_without_them(kernel):
    used, far = WEIGHTS > 0, X + 1e6 * (kernel == "rbf")
    model = KernelRidge(kernel=kernel).fit(far, Y, WEIGHTS)
    assert model.X_fit_.shape == X.shape and model.dual_coef_.shape == (N,)
    expected = clone(model).fit(far[used], Y[used]).predict(far, return_std=True)
    np.testing.assert_allclose(model.predict(far, return_std=True), expected, atol=1e-6)


@pytest.mark.parametrize("model", [SVC, KernelRidge])
@pytest.mark.parametrize("as_frame", [False, True])
def test_a_list_of_categories_does_not_name_rows_of_no_weight(model, as_frame):
    words = pd.Series(np.where(WEIGHTS > 0, np.where(Y, "abab", "cdcd"), "withdrawn"), name="word", dtype="category")
    fitted = model(kernel=Spectrum(2)).fit(words.to_frame() if as_frame else words, Y, WEIGHTS)
    assert b"withdrawn" not in held(fitted)


def test_exports_hold_no_rows_of_no_weight(tmp_path):
    model = KernelRidge(kernel="poly", gamma=1).fit(X, Y, WEIGHTS)
    mercer.io.save_libsvm(model, tmp_path / "model")
    pytest.importorskip("onnx")
    for content in ((tmp_path / "model").read_bytes(), mercer.io.to_onnx(model).SerializeToString()):
        assert holds_any(content, X) and not holds_any(content, X[WEIGHTS == 0])
