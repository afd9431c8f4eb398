import gzip
import io
import itertools

import numpy as np
import pytest
from libsvm_tools import libsvm, needs_libsvm, problem, write_problem, write_rows
from model_zoo import RAW, RAW_TWO
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mercer
from mercer import SVC, SVR, NuSVC, NuSVR, OneClassSVM, kernels
from mercer.io import ModelFileError, PreparedModel, load_libsvm, save_libsvm

pytestmark = pytest.mark.filterwarnings("ignore:The kernel is not non-negative definite")

ESTIMATORS = (SVC, NuSVC, OneClassSVM, SVR, NuSVR)
KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
EVERY_KIND = [*itertools.product(range(5), range(5), [3]), *itertools.product(range(2), range(5), [2])]

# f = 2·K(x, (1, 0)) - K(x, (0, 2)) - 0.25, positive for the label 7.
BY_HAND = b"""svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 2
total_sv 2
rho 0.25
label 7 9
probA -2
probB 0.5
nr_sv 1 1
SV
2 1:1
-1 2:2
"""


@pytest.fixture(autouse=True)
def in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def from_bytes(content):
    return mercer.load(io.BytesIO(content))


def estimator(s, t, **more):
    return ESTIMATORS[s](kernel=KERNELS[t], gamma=0.1, coef0=0.3, degree=2, **more)


@needs_libsvm
@pytest.mark.parametrize(("s", "t", "classes"), EVERY_KIND)
def test_svm_predict_agrees_with_our_model(s, t, classes, tmp_path):
    X, y, Z, _ = write_problem(tmp_path, s, t, classes)
    model = estimator(s, t, **({"probability": True} if s < 2 else {})).fit(X, y)
    save_libsvm(model, "model")
    for name, rows in (("test", Z), ("train", X)):  # a one-class model's free vectors lie on its boundary
        libsvm(f"predict {name} model out")
        np.testing.assert_allclose(np.loadtxt("out"), model.predict(rows), rtol=0, atol=1e-11)
    if s < 2:
        libsvm("predict -b 1 test model out")
        labels = np.array((tmp_path / "out").read_text().split("\n")[0].split()[1:], int)
        theirs = np.loadtxt("out", skiprows=1)[:, 1:][:, labels.argsort()]
        # It prints 6 digits, and stops coupling several classes at an error of 0.005/classes in a gradient.
        np.testing.assert_allclose(theirs, model.predict_proba(Z), atol=1e-6 if classes == 2 else 5e-3)


@needs_libsvm
@pytest.mark.parametrize(("s", "t", "classes"), EVERY_KIND)
def test_we_agree_with_svm_predict_on_its_model(s, t, classes, tmp_path):
    Z = write_problem(tmp_path, s, t, classes)[2]
    libsvm(f"train -s {s} -t {t} -g 0.1 -r 0.3 -d 2 -b {int(s < 2)} train model")
    libsvm("predict test model out")
    model = mercer.load("model")
    for rows in (Z, sparse.csr_array(Z)):
        np.testing.assert_allclose(model.predict(rows), np.loadtxt("out"), rtol=0, atol=1e-11)
    if s < 2:
        libsvm("predict -b 1 test model out")
        theirs = np.loadtxt("out", skiprows=1)[:, 1:][:, model.label_.argsort()]
        np.testing.assert_allclose(model.predict_proba(Z), theirs, atol=1e-6 if classes == 2 else 5e-3)


@needs_libsvm
@pytest.mark.parametrize(
    ("model", "s", "classes"),
    [
        (mercer.KernelClassifier(lam=0.01), 0, 3),
        (mercer.KernelClassifier("squared", null_space=None), 0, 3),
        (mercer.KernelClassifier("logistic"), 0, 2),
        (mercer.KernelClassifier("logistic", multi_class="ovo"), 0, 3),
        (mercer.KernelRegressor("huber", "poly"), 3, 2),
        (mercer.KernelRidge(), 3, 2),
        (mercer.KernelClassifier("logistic", n_centers=9), 0, 2),
        (mercer.KernelRegressor(n_centers=9), 3, 2),
    ],
)
def test_svm_predict_runs_models_of_other_losses(model, s, classes, tmp_path):
    X, y, Z, _ = write_problem(tmp_path, s, 2, classes)
    save_libsvm(model.fit(X, y), "model")
    libsvm("predict test model out")
    np.testing.assert_allclose(np.loadtxt("out"), model.predict(Z), rtol=0, atol=1e-11)
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(mercer.load("model").predict_proba(Z), model.predict_proba(Z), rtol=0, atol=1e-11)


@needs_libsvm
def test_tied_votes_go_as_in_libsvm(tmp_path):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(600, 2)), random.permutation(8)[np.arange(600) % 8]
    write_rows(tmp_path / "data", X, y)
    libsvm("train -g 2 data model")
    libsvm("predict data model out")
    model = mercer.load("model")
    assert (model.predict(X) == np.loadtxt("out")).all()
    assert (model.predict(X) != model.classes_[model.decision_function(X).argmax(axis=1)]).any()  # there were ties


@pytest.mark.parametrize(("s", "t", "classes"), EVERY_KIND)
def test_a_round_trip_loses_no_digits(s, t, classes):
    X, y, Z, _ = problem(s, classes)
    X, Z = (X @ X.T, Z @ X.T) if t == 4 else (X / 3, Z)
    model = estimator(s, t, **({"probability": True} if s < 2 else {})).fit(X, y)
    save_libsvm(model, "model")
    loaded = mercer.load("model")
    assert np.sort(loaded.function_.coef, axis=0).tolist() == np.sort(model.function_.coef, axis=0).tolist()
    for method in ("predict", "decision_function", "predict_proba"):
        assert hasattr(loaded, method) == hasattr(model, method)
        if hasattr(model, method):
            rounding = 1e-11 + (s == 2) * 2e-10 * abs(model.intercept_[0])
            expected = getattr(model, method)(Z)
            if method == "predict_proba":  # LIBSVM's floor, which for several classes is in both models
                expected = expected.clip(1e-7, 1 - 1e-7) if classes == 2 else expected
            np.testing.assert_allclose(getattr(loaded, method)(Z), expected, rtol=0, atol=rounding)


@needs_libsvm
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("kernel", "offset"), [("linear", 1), ("poly", 1), ("rbf", 0), ("rbf", 1e6)])
def test_repeated_rows_keep_their_side_of_a_one_class_boundary(kernel, dtype, offset, tmp_path):
    X = (np.random.default_rng(0).normal(size=(60, 3)).repeat(3, axis=0) / 3 + offset).astype(dtype)
    model = OneClassSVM(kernel=kernel, gamma=1 / 3, nu=0.21).fit(X)
    save_libsvm(model, "model")
    write_rows(tmp_path / "data", X, np.ones(len(X), int))
    libsvm("predict data model out")
    assert np.loadtxt("out").tolist() == mercer.load("model").predict(X).tolist() == model.predict(X).tolist()


@needs_libsvm
@pytest.mark.parametrize(
    ("flags", "sizes"),
    [
        ("-s 2 -n 1", [9]),
        ("-w0 0 -b 1", [9, 9]),
        ("-w1 0 -b 1", [9, 9]),
        ("-w1 0 -b 1", [9, 9, 9]),
        ("-w0 0 -w2 0 -t 0", [9, 9, 9, 9]),
        ("-s 1 -n 1 -b 1", [9, 9]),
        ("-s 1 -n 0.5", [8, 4, 12]),
    ],
)
def test_a_rho_that_is_not_finite_predicts_as_in_libsvm(flags, sizes, tmp_path):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 3)) + y[:, None]
    write_rows(tmp_path / "train", X[:, :2], y)
    write_rows(tmp_path / "test", X, y)
    libsvm(f"train {flags} train model")
    libsvm("predict test model out")
    model, expected = mercer.load("model"), np.loadtxt("out")
    assert not np.isfinite(model.rho_).all() and not np.isnan(model.decision_function(X)).any()
    mercer.save(model, "saved")
    assert model.predict(X).tolist() == mercer.load("saved").predict(X).tolist() == expected.tolist()
    save_libsvm(model, "copy")
    libsvm("predict test copy out")
    assert np.loadtxt("out").tolist() == expected.tolist()
    if "-b 1" in flags:
        libsvm("predict -b 1 test model out")
        theirs = np.loadtxt("out", skiprows=1)[:, 1:]
        np.testing.assert_allclose(model.predict_proba(X), theirs, atol=1e-6 if len(sizes) == 2 else 5e-3)


@pytest.mark.parametrize("rho", [b"0.25", b"inf", b"-inf"])
def test_probabilities_of_two_classes_stop_at_libsvms_floor(rho):
    model = from_bytes(BY_HAND.replace(b"probA -2", b"probA -2000").replace(b"0.25", rho))
    rows = np.array([[1.0, 0], [0, 2]])
    labels = {b"0.25": [7, 9], b"inf": [9, 9], b"-inf": [7, 7]}[rho]
    expected = np.where(np.equal.outer(labels, [7, 9]), 1 - 1e-7, 1e-7)
    np.testing.assert_allclose(model.predict_proba(rows), expected, rtol=1e-9)
    session = pytest.importorskip("onnxruntime").InferenceSession(mercer.io.to_onnx(model).SerializeToString())
    exported = session.run(["label", "probabilities"], {"X": rows})
    assert exported[0].tolist() == labels
    np.testing.assert_allclose(exported[1], expected, rtol=1e-9)


def test_rows_are_predicted_in_blocks_where_pairs_are_many(monkeypatch):
    X, y, Z, _ = problem(0)
    model = SVC(probability=True).fit(X, y)
    save_libsvm(model, "model")
    monkeypatch.setattr("mercer.io.libsvm_models.model._BLOCK_VALUES", 25)
    for method in ("predict", "decision_function", "predict_proba"):
        np.testing.assert_allclose(getattr(mercer.load("model"), method)(Z), getattr(model, method)(Z), atol=1e-11)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_model_by_hand_on_rows_wider_than_its_vectors(form):
    model, rows = from_bytes(BY_HAND), np.array([[1.0, 0, 0], [0, 2, 0], [1, 0, 1], [1, 0, 1e200]])
    f = 2 * np.exp(-np.array([0, 5, 1, np.inf]) / 2) - np.exp(-np.array([5, 0, 6, np.inf]) / 2) - 0.25
    np.testing.assert_allclose(model.decision_function(form(rows)), -f)
    np.testing.assert_allclose(model.predict_proba(form(rows))[:, 0], 1 / (1 + np.exp(-2 * f + 0.5)))
    assert model.predict(form(rows)).tolist() == [7, 9, 7, 9]


def test_narrow_rows_are_padded_only_if_they_are_sparse():
    model = from_bytes(BY_HAND)
    assert model.decision_function(sparse.csr_array([[1.0]])) == model.decision_function([[1.0, 0]])
    with pytest.raises(ValueError, match="X has 1 features"):
        model.predict([[1.0]])


def test_the_index_base_is_kept(tmp_path):
    X, y, Z, _ = problem(0)
    model = PreparedModel(SVC(), index_base=0).fit(X, y)
    save_libsvm(model, "model")
    assert " 0:" in (tmp_path / "model").read_text()
    assert (mercer.load("model").predict(Z) == model.predict(Z)).all()
    assert load_libsvm(io.BytesIO(BY_HAND), index_base=0).predict([[0, 1, 0], [0, 0, 2]]).tolist() == [7, 9]


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_model_with_no_support_vectors(kernel):
    save_libsvm(SVR(kernel=kernel, epsilon=10).fit(np.eye(3), [1, 2, 3]), "model")
    assert mercer.load("model").predict(np.eye(3)).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    "resave",
    [
        lambda content: content.replace(b"\n", b"\r\n"),
        lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b" \n\n"),
        lambda content: content.decode().encode("utf-16"),
        lambda content: content.replace(b":", b": "),
        lambda content: content.replace(b"nr_class", b"coef0 nan\ndegree -1\nnr_class"),
        gzip.compress,
    ],
)
def test_a_model_as_editors_save_it(resave):
    assert from_bytes(resave(BY_HAND)).decision_function([[1, 1]]) == from_bytes(BY_HAND).decision_function([[1, 1]])


def test_a_model_cut_anywhere_is_refused():
    for end in range(len(BY_HAND)):
        with pytest.raises(ModelFileError):
            from_bytes(BY_HAND[:end])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"rho 0.25", b"rho nan", "line 6: rho"),
        (b"gamma 0.5", b"gamma inf", "line 3: gamma"),
        (b"probA -2\nprobB 0.5", b"probA inf\nprobB 0.5", "line 8: probA"),
        (b"total_sv 2", b"total_sv 1", "total_sv is 1, but more follow"),
        (b"-1 2:2", b"\n\ninf 2:2", "line 15: SV"),
        (b"-1 2:2", b"\n \n -1.0 2:x", "line 15, column 7"),
        (b"rho 0.25", b"rho 1 2", "rho has 2 values"),
        (b"gamma 0.5\n", b"", "no line gamma"),
        (b"gamma 0.5", b"gamma -1", "gamma"),
        (b"nr_sv 1 1", b"nr_sv 2 1", "nr_sv"),
        (b"label 7 9", b"label 7 7", "repeated"),
        (b"nr_class 2", b"nr_class 2000000000", "nr_class"),
        (b"rbf", b"laplacian", "line 2: kernel_type"),
        (b"rbf", b"precomputed", "0:serial"),
        (b"-1 2:2", b"-1 2:x", "line 13, column 4"),
        (b"-1 2:2", b"2:2", "line 13: a support vector"),
    ],
)
def test_a_wrong_line_is_named(old, new, cause):
    with pytest.raises(ModelFileError, match=cause):
        from_bytes(BY_HAND.replace(old, new))


def test_any_bytes_give_a_model_or_a_clear_error():
    random, pieces = np.random.default_rng(0), [b"", b"\n", b" ", b":", b"-", b"0", b"9", b"e9", b"\xff", b"\0", b"#"]
    loaded = 0
    for _ in range(1500):
        content = bytearray(BY_HAND)
        for at in random.integers(len(content), size=random.integers(1, 4)):
            content[at : at + random.integers(3)] = pieces[random.integers(len(pieces))]
        try:
            model = from_bytes(bytes(content))
        except ModelFileError:
            continue
        loaded += 1
        assert model.predict(sparse.csr_array([[1.0, 1]]))[0] in model.label_
    assert loaded > 20


@pytest.mark.parametrize(
    ("model", "labels", "cause"),
    [
        (SVC(), ["a", "b"], "labels 'a', 'b'"),
        (SVC(), [0, 2**40], "32-bit"),
        (mercer.KernelClassifier("logistic"), [0, 1, 2], "multi_class='ovo'"),
        (mercer.KernelClassifier(null_space="linear"), [0, 1], "null space"),
        (mercer.KernelRegressor("poisson"), [0, 1], "Poisson"),
        (mercer.KernelClassifier(n_centers=9), [0, 1, 2], "centres"),
        (SVC(multi_class="ovr"), [0, 1, 2], "unless it is linear.*multi_class='ovo'"),
        (SVC(kernel="linear", multi_class="ovr", probability=True), [0, 1, 2], "no probabilities"),
        (mercer.LinearSVC(), [[0, 1], [1, 1], [1, 0]], "multi-label"),
        (mercer.LinearSVR(), [[0, 1], [1, 1], [1, 0]], "several outputs"),
        (mercer.LinearSVC(), ["a", "b", "c"], "labels 'a', 'b'"),
        (SVC(break_ties=True), [0, 1, 2], "break_ties"),
        (SVC(kernel=kernels.Laplacian()), [0, 1], "Laplacian"),
        (make_pipeline(StandardScaler(), SVC()), [0, 1], "StandardScaler"),
        (PreparedModel(SVC(), scale=True), [0, 1], "preparation"),
        (PreparedModel(SVC(), threshold=0.3), [0, 1], "threshold"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(model, labels, cause, tmp_path):
    with pytest.raises(ModelFileError, match=cause):
        save_libsvm(model.fit(problem(0)[0], np.resize(labels, (90, *np.shape(labels)[1:]))), "model")
    assert not list(tmp_path.iterdir())


def svm_predictions(model, X, folder):
    """What LIBSVM's own program predicts from the exported model, which Mercer must read back as the same."""
    save_libsvm(model, "model")
    write_rows(folder / "test", X, np.zeros(len(X)))
    libsvm("predict test model out")
    predicted = np.loadtxt("out")
    np.testing.assert_allclose(mercer.load("model").predict(X), predicted, atol=1e-9)
    return predicted


@needs_libsvm
@pytest.mark.parametrize(
    ("model", "k"),
    [
        (mercer.LinearSVC(), 2),
        (mercer.LinearSVC(), 5),
        (mercer.LinearSVC(fit_intercept=False), 5),
        (mercer.LinearSVR(fit_intercept=False), 5),
        (mercer.LinearSVR(), 5),
        (SVC(kernel="linear", multi_class="ovr"), 5),
        (mercer.KernelClassifier("squared", "linear", multi_class="joint"), 5),
    ],
    ids=repr,
)
def test_linear_functions_are_written_as_their_weights(model, k, tmp_path):
    X, _, Z, _ = problem(0)
    model.fit(X, 3 * np.c_[X, -X][:, :k].argmax(axis=1) - 4)
    Z[0] = 0  # with no intercept, all the classes tie here
    np.testing.assert_allclose(svm_predictions(model, Z, tmp_path), model.predict(Z), atol=1e-12)


@needs_libsvm
@pytest.mark.parametrize(("kind", "k"), [(SVC, 2), (SVC, 3), (SVR, 3)])
def test_weights_that_the_support_vectors_do_not_give_are_written_themselves(kind, k, tmp_path):
    X = np.r_[RAW, RAW + 0.1]
    model = kind(kernel="linear").fit(X, np.r_[RAW_TWO, RAW_TWO + (k - 2) * (RAW[:, 1] > 0)])
    assert model.function_.given_weights is not None
    np.testing.assert_allclose(svm_predictions(model, X, tmp_path), model.predict(X), atol=1e-12)
    np.testing.assert_allclose(mercer.load("model").function_(X), model.function_(X), atol=1e-12)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_notebook_displays_a_model_with_no_probabilities(estimator, tmp_path):
    save_libsvm(estimator().fit([[0], [1], [2], [3]], [0, 0, 1, 1]), tmp_path / "model")
    model = load_libsvm(tmp_path / "model")
    assert "predict" in dir(model) and "LibsvmModel" in model._repr_html_()
