import io
import json
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
from libsvm_tools import libsvm, needs_libsvm, problem, write_problem
from model_zoo import LABELS, NUMBERS, TABLE, THREE, TWO, ZOO, X, columns, fitted, scalers
from onnx_runs import assert_agrees, run_onnx
from registered import Bell, Cauchy, registered
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, KernelPCA, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

import mercer
from mercer import SVC, SVR, KernelClassifier, KernelRegressor, KernelRidge, NuSVC, NuSVR, OneClassSVM, kernels, losses
from mercer.io import ModelFileError, PreparedModel, TableEncoder, register_onnx_converters, to_onnx
from mercer.io.onnx import functions

pytestmark = [
    pytest.mark.filterwarnings("ignore:The kernel is not non-negative definite"),
    pytest.mark.filterwarnings("ignore:Found unknown categories"),
    pytest.mark.filterwarnings("ignore::mercer.io.DataWarning"),
]

ESTIMATORS = (SVC, NuSVC, OneClassSVM, SVR, NuSVR)
NEW = pd.DataFrame(
    {
        "size": [np.nan, 40.5, 61.0, 50.0],
        "count": [0, 3, 7, 1],
        "colour": ["blå", "mauve", np.nan, "rare"],
        "note": ["TRÈS good, good!", "", "late_x new cheap late", "a 😀 bad"],
    }
)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize(("s", "classes"), [(0, 2), (0, 3), (1, 2), (1, 3), (2, 2), (3, 2), (4, 2)])
def test_every_machine_and_kernel(s, classes, kernel, monkeypatch):
    monkeypatch.setattr(functions, "_BLOCK_CENTERS", 16)
    rows, y, new, _ = problem(s, classes)
    model = ESTIMATORS[s](kernel=kernel, gamma=0.1, coef0=0.3, **({"probability": True} if s < 2 else {})).fit(rows, y)
    exported = to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    assert_agrees(exported, model, np.r_[new, rows])


@pytest.mark.parametrize("kernel", ["bell", 3 * Bell(0.2), 2 * (0.1 * kernels.Polynomial(2))], ids=str)
def test_a_kernel_is_exported_by_its_formula_and_scale(kernel):
    with registered():
        model = SVC(kernel=kernel).fit(X, THREE)
    assert_agrees(to_onnx(model), model, np.r_[X, 2 * X])


@pytest.mark.parametrize("settings", [{"probability": True}, {"break_ties": True}, {"decision_function_shape": "ovo"}])
def test_many_classes_with_tied_votes(settings):
    random = np.random.default_rng(0)
    rows, y = random.normal(size=(400, 2)), np.arange(400) % 7
    model = SVC(gamma=2, **settings).fit(rows, y)
    assert_agrees(to_onnx(model), model, rows)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (KernelClassifier("logistic", null_space="linear"), TWO),
        (KernelClassifier("logistic", decision_function_shape="ovo"), THREE),
        (KernelClassifier("logistic", multi_class="ovo", null_space=None), THREE),
        (KernelClassifier("squared", multi_class="joint", null_space=2), THREE),
        (KernelClassifier("squared_hinge", "linear", null_space=None), THREE),
        (KernelRegressor("poisson", "poly"), TABLE["count"]),
        (KernelRegressor(losses.Pinball(0.9), null_space=3), NUMBERS),
        (KernelRidge(), X[:, :2]),
        (KernelClassifier(n_centers=9), THREE),
        (KernelRegressor(centers=X[:4] + 1, null_space="linear"), NUMBERS),
        (KernelRidge([1, 2], kernel="rbf", fit_intercept=True), X[:, :2]),
    ],
)
def test_other_losses_and_null_spaces(model, y):
    assert_agrees(to_onnx(model.fit(X, y)), model, np.r_[X, 2 * X])


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        [1.0, 2.0],
        np.uint8([200, 3]),
        np.int64([-(2**63), 2**63 - 1]),
        np.uint64([1, 2**63 + 1]),
        np.uint64([2**64 - 1, 2**64 - 2]),
        np.array(["a", "é"], object),
        np.array(["a\0", "a"], object),
        ["", "007"],
        ["nan", '=<b>"\n😀'],
    ],
)
def test_labels_keep_their_values(labels):
    model = SVC().fit(X, np.asarray(labels)[(X[:, 0] > 0).astype(int)])
    exported = to_onnx(model)
    assert_agrees(exported, model, X)
    assert json.loads(exported.metadata_props[0].value) == sorted(labels)


@pytest.mark.parametrize("labels", [np.array([1, 2], "datetime64[ns]"), np.array(["a", "\udce9"], object)])
def test_labels_that_no_tensor_holds_are_refused(labels):
    with pytest.raises(ModelFileError, match=r"labels such as|UTF-8"):
        to_onnx(SVC().fit(X, labels[(X[:, 0] > 0).astype(int)]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_same_rows_are_outliers_when_a_row_repeats(dtype):
    rows = np.r_[np.random.default_rng(2).exponential(size=(70, 4)), np.zeros((30, 4))].astype(dtype)
    table = pd.DataFrame(rows.astype(float), columns=list("abcd"))
    for model, given in ((OneClassSVM(nu=0.05), rows), (PreparedModel(OneClassSVM(nu=0.05)), table)):
        assert_agrees(to_onnx(model.fit(given), dtype=dtype), model, given, atol=1e-6)


def test_a_column_that_spans_many_widths_loses_no_digits():
    rows = X + np.outer(np.arange(30) % 3, [1e7, 0, 0])
    model = SVR(gamma=1).fit(rows, NUMBERS)
    K = np.exp(-np.square(rows[:, None] - model.support_vectors_).sum(axis=2))
    wanted = K @ model.dual_coef_[0] + model.intercept_
    np.testing.assert_allclose(run_onnx(to_onnx(model), rows)["prediction"], wanted, atol=1e-9)


def test_a_timestamp_loses_no_digits():
    t = 1.7e9 + np.arange(24.0)[:, None]
    model = SVC(gamma=0.25).fit(t, t.ravel() // 4 % 2)
    assert_agrees(to_onnx(model), model, t + 0.25)


def test_float32_goes_in_and_comes_out():
    model, rows = fitted("svc"), X.astype(np.float32)
    for exported in (to_onnx(model, rows), to_onnx(model, dtype=np.float32)):
        assert run_onnx(exported, rows)["scores"].dtype == np.float32
        assert_agrees(exported, model, rows, atol=1e-6)


@pytest.mark.parametrize("name", ["svc_three_sparse", "nu_svc", "libsvm", "pipeline_scalers", "prepared_matrix"])
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_sparse_named_and_prepared_matrices(name):
    assert_agrees(to_onnx(fitted(name)), fitted(name), X)


def test_no_support_vectors_and_no_rows():
    model = SVR(epsilon=100).fit(X, NUMBERS)
    assert_agrees(to_onnx(model), model, X)
    assert run_onnx(to_onnx(fitted("nu_svc")), X[:0])["probabilities"].shape == (0, 3)


@needs_libsvm
@pytest.mark.parametrize(("s", "classes"), [(0, 2), (0, 3), (2, 2), (3, 2)])
def test_a_model_of_libsvms_on_wider_rows(s, classes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    new = write_problem(tmp_path, s, 2, classes)[2]
    libsvm(f"train -s {s} -b {int(s == 0)} train model")
    model, wide = mercer.load("model"), np.c_[new, new[:, 0]]
    assert_agrees(to_onnx(model, wide), model, wide)


@pytest.mark.parametrize(
    "steps",
    [
        scalers(),
        [
            preprocessing.MinMaxScaler((2, 3), clip=True),
            StandardScaler(with_mean=False),
            preprocessing.Normalizer("l1"),
        ],
        [preprocessing.RobustScaler(with_centering=False), "passthrough", preprocessing.Normalizer("max")],
        [SimpleImputer(missing_values=X[0, 0], add_indicator=True)],
        [make_column_transformer((StandardScaler(), [2, 0]), ("passthrough", [1]), (StandardScaler(), []))],
        [make_union(StandardScaler(), preprocessing.MaxAbsScaler())],
    ],
)
def test_the_usual_steps_on_numbers(steps):
    model = make_pipeline(*steps, SVR()).fit(X, NUMBERS)
    assert_agrees(to_onnx(model), model, np.r_[X, 3 * X])


@pytest.mark.parametrize("step", [PCA(2), KernelPCA(2, kernel="rbf"), preprocessing.QuantileTransformer(n_quantiles=9)])
def test_other_steps_come_from_skl2onnx(step):
    model = GridSearchCV(make_pipeline(StandardScaler(), step, SVC()), {"svc__C": [1, 2]}, cv=2).fit(X, TWO)
    assert_agrees(to_onnx(model), model, X, atol=1e-6)


@pytest.mark.parametrize("rows", [X, X.round(), 1000 + X / 1000], ids=["near", "tied", "far"])
@pytest.mark.parametrize(
    "step",
    [
        preprocessing.KBinsDiscretizer(3, encode="ordinal"),
        preprocessing.KBinsDiscretizer(2, strategy="uniform", dtype=np.float32),
        preprocessing.Binarizer(),
        preprocessing.PolynomialFeatures((2, 3), interaction_only=True),
        preprocessing.TargetEncoder(cv=2),
        SelectKBest(k=2),
        TruncatedSVD(),
        PCA(whiten=True),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:Bins whose width")
def test_a_step_is_right_wherever_it_was_fitted(step, rows):
    model = make_pipeline(clone(step), SVC(gamma=0.3)).fit(rows, THREE)
    assert_agrees(to_onnx(model), model, np.r_[rows, (rows + rows[::-1]) / 2], atol=1e-6)


@pytest.mark.parametrize("method", ["box-cox", "yeo-johnson"])
def test_standardised_powers_are_right_unless_they_are_rounding_error(method):
    model = make_pipeline(preprocessing.PowerTransformer(method), SVR()).fit(np.exp(X), NUMBERS)
    assert_agrees(to_onnx(model), model, np.exp(2 * X))
    plain = clone(model).set_params(powertransformer__standardize=False).fit(np.exp(X) / 1e6, NUMBERS)
    assert_agrees(to_onnx(plain), plain, np.exp(X) / 1e6, atol=1e-8)
    with pytest.raises(ModelFileError, match="rounding error"):
        to_onnx(model.fit(1e6 + X / 1e5, NUMBERS))


class Folded(TransformerMixin, BaseEstimator):
    """It remembers nothing of its rows, and its converter is right only below 100."""

    def fit(self, X, y=None):
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        return np.where(X > 100, -X, X)

    @staticmethod
    def shapes(operator):
        operator.outputs[0].type = operator.inputs[0].type

    @staticmethod
    def convert(scope, operator, container):
        container.add_node("Identity", operator.inputs[0].full_name, operator.outputs[0].full_name, name="same")


def test_a_borrowed_step_is_tried_where_it_was_fitted():
    with pytest.raises(ModelFileError, match="other values"):
        to_onnx(make_pipeline(KNeighborsTransformer(), SVR()).fit(X.round(), NUMBERS))  # it breaks ties otherwise
    skl2onnx.update_registered_converter(Folded, "Folded", Folded.shapes, Folded.convert)
    model, far = make_pipeline(Folded(), SVR()), 1000 + X
    for rows, cause in ((None, "training rows as X"), (0 * X, "training rows as X"), (far, "other values")):
        with pytest.raises(ModelFileError, match=cause):
            to_onnx(model.fit(far, NUMBERS), rows)
    table = TABLE.assign(size=1000 + TABLE["size"])  # the step sees it standardised
    prepared = PreparedModel(model).fit(table, NUMBERS)
    assert_agrees(to_onnx(prepared, table), prepared, table)


@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(handle_unknown="ignore"),
        OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=3, drop="first"),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=9, encoded_missing_value=7, min_frequency=3),
        make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")),
    ],
)
def test_new_and_missing_categories(encoder):
    table = TABLE.assign(colour=TABLE["colour"].mask(TABLE.index < 4), count=TABLE["count"].mask(TABLE.index > 25))
    model = make_pipeline(make_column_transformer((encoder, ["colour"]), (encoder, ["count"])), SVC()).fit(table, TWO)
    exported = to_onnx(model)
    assert [given.name for given in exported.graph.input] == ["count", "colour"]
    assert_agrees(exported, model, pd.concat([table, NEW]))


def test_a_category_that_the_pipeline_refuses_stops_the_runtime():
    model = make_pipeline(columns().set_params(words__stop_words=None), SVC()).fit(TABLE, TWO)
    assert_agrees(to_onnx(model), model, TABLE)
    with pytest.raises(Exception, match="out of data bounds"):
        run_onnx(to_onnx(model), NEW)


@pytest.mark.parametrize(
    "vectorizer",
    [
        TfidfVectorizer(),
        TfidfVectorizer(ngram_range=(1, 3), sublinear_tf=True, norm="l1"),
        TfidfVectorizer(ngram_range=(2, 2), use_idf=False, norm=None, lowercase=False),
        CountVectorizer(binary=True, stop_words=["new"], vocabulary=["late", "good", "new"]),
    ],
)
def test_text(vectorizer):
    model = make_pipeline(vectorizer, SVC()).fit(TABLE["note"], THREE)
    assert_agrees(to_onnx(model), model, [*TABLE["note"], *NEW["note"]])


@pytest.mark.parametrize(
    ("estimator", "y", "settings"),
    [
        (SVC(), TWO, {"threshold": 0.4, "positive": "no"}),
        (SVC(probability=True), TWO, {"threshold": 0.7}),
        (SVC(probability=True), THREE, {}),
        (SVR(), 1000 * NUMBERS, {}),
    ],
)
def test_a_prepared_model_takes_raw_rows(estimator, y, settings):
    days = np.arange(30) * 11 + 19_000
    table = TABLE.rename(columns={"count": "hours-per week"}).assign(when=days.astype("datetime64[D]").astype(str))
    model = PreparedModel(estimator, missing=["-999", "void"], **settings).fit(table, y)
    new = pd.concat([table, NEW.rename(columns={"count": "hours-per week"})], ignore_index=True)
    new.loc[:4, "colour"], new.loc[5, "size"], new.loc[6, "note"] = ["RED", " green", "Blå", "?", ""], -999, "void"
    assert set(model.preparation_.kinds_.values()) == {"number", "category", "text", "date"}
    assert_agrees(to_onnx(model), model, new, fed=new.assign(when=np.r_[days, [np.nan] * 4]))


def test_a_column_may_have_an_outputs_name():
    table = TABLE[["size", "colour"]].set_axis(["label", "X"], axis="columns")
    model = make_pipeline(TableEncoder(), SVC()).fit(table, TWO)
    assert run_onnx(to_onnx(model), table)["label_"].tolist() == model.predict(table).tolist()


def test_a_column_may_have_any_name_that_onnx_can_spell():
    def fitted_on(names):
        table = pd.DataFrame(X, columns=pd.Index(names, dtype=object))
        return PreparedModel(SVC()).fit(table, TWO), table

    made_up = [node.output[0] for node in to_onnx(fitted_on(["a", "b", "c"])[0]).graph.node]
    for names in (made_up[:3], [" ", "é/😀:0", '<b>"\n'], ["scores_", "_mercer/Cast_1", "mercer/"]):
        model, table = fitted_on(names)
        exported = to_onnx(model)
        assert [given.name for given in exported.graph.input] == names
        assert_agrees(exported, model, table)
    for name in ("", "a\0b"):
        with pytest.raises(ModelFileError, match="a column named"):
            to_onnx(fitted_on([name, "b", "c"])[0])


@pytest.mark.parametrize(
    ("steps", "cells", "named"),
    [
        ([], np.array([2**24, 2**24 + 1, 0]), "equal as float32"),
        ([], np.array([1, 2, 3], "datetime64[D]"), "categories such as"),
        ([], np.array(["", "a", np.nan], object), "missing string"),
        ([SimpleImputer(strategy="most_frequent")], np.array(["nan", "a", np.nan], object), "missing string"),
    ],
)
def test_categories_that_a_graph_would_confuse_are_refused(steps, cells, named):
    model = make_pipeline(*steps, OneHotEncoder(), SVC()).fit(np.tile(cells, 10)[:, None], TWO)
    with pytest.raises(ModelFileError, match=named):
        to_onnx(model, dtype=np.float32)


@pytest.mark.parametrize(
    ("model", "rows", "named"),
    [
        (SVC(kernel=kernels.Gaussian() + kernels.BlackBox(np.dot)), X, "BlackBox"),
        (SVC(kernel=2 * Cauchy()), X, "Cauchy"),
        (KernelClassifier(null_space=np.cos), X, "null space"),
        (SVC(kernel="precomputed"), X @ X.T, "Precomputed"),
        (make_pipeline(FunctionTransformer(np.tanh), SVC()), X, "step FunctionTransformer"),
        (make_pipeline(preprocessing.SplineTransformer(), SVC()), X, "step SplineTransformer"),
        (make_pipeline(TfidfVectorizer(analyzer="char"), SVC()), TABLE["note"], "analyzer='char'"),
        (make_pipeline(columns(), SVC()), TABLE, "stop_words and n-grams"),
        (make_pipeline(StandardScaler()), X, "a StandardScaler"),
        (SVC(), sparse.csr_array((X[:, 0], ([*range(30)], [2 * 10**7] * 30))), "GB"),
        (SVC(), sparse.csr_array((X[:, 0], ([*range(30)], [2 * 10**9] * 30))), "GB"),
    ],
)
def test_what_cannot_be_exported_whole_is_refused_by_name(model, rows, named):
    with pytest.raises(ModelFileError, match=named):
        to_onnx(model.fit(rows, TWO))


def test_mistakes_in_the_call():
    with pytest.raises(ValueError, match="not fitted"):
        to_onnx(SVC())
    with pytest.raises(ValueError, match="X has 2 features"):
        to_onnx(fitted("svc"), X[:, :2])
    with pytest.raises(ValueError, match="dtype"):
        to_onnx(fitted("svc"), dtype=int)


def test_the_extra_is_named_and_not_needed_until_then():
    script = "import sys; sys.modules['onnx'] = None; import mercer.cli.app; mercer.io.to_onnx(mercer.SVC())"
    assert (
        'pip install ".[onnx]"' in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("opset", [13, None])
def test_skl2onnx_converts_our_estimators(dtype, opset):
    register_onnx_converters()
    rows = X.astype(dtype)

    def converted(estimator, y, **options):
        model = make_pipeline(StandardScaler(), estimator).fit(X, y)
        exported = skl2onnx.to_onnx(model, rows, target_opset=opset, options=options or None)
        return model, list(run_onnx(onnx.load(io.BytesIO(exported.SerializeToString())), rows).values())

    model, (label, chances) = converted(SVC(probability=True), THREE, zipmap=False)
    assert label.tolist() == model.predict(X).tolist() and np.allclose(chances, model.predict_proba(X), atol=1e-5)
    if dtype is np.float32:  # the only type that ONNX's maps hold
        model, (label, maps) = converted(SVC(probability=True), TWO)
        assert np.allclose([row["yes"] for row in maps], model.predict_proba(X)[:, 1], atol=1e-5)
    model, (label, scores) = converted(NuSVC(), TWO)
    assert label.tolist() == model.predict(X).tolist() and np.allclose(
        scores[:, 1], model.decision_function(X), atol=1e-5
    )
    model, (values,) = converted(SVR(), NUMBERS)
    assert np.allclose(values[:, 0], model.predict(X), atol=1e-5)
    model, (label, scores) = converted(OneClassSVM(), None)
    assert label.shape == (30, 1) and np.allclose(scores[:, 0], model.decision_function(X), atol=1e-5)


def through_skl2onnx(model, **options):
    register_onnx_converters()
    rows = X.astype(np.float32)
    return list(run_onnx(skl2onnx.to_onnx(model, rows, options={id(model): options}), rows).values())


@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize(
    "classifier",
    [
        SVC(),
        NuSVC(nu=0.3, probability=True, decision_function_shape="ovo"),
        KernelClassifier("logistic"),
        make_pipeline(StandardScaler(), SVC(probability=True)),
        GridSearchCV(KernelClassifier("logistic"), {"lam": [0.1]}, cv=2),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_calibration_gets_decision_values_from_every_classifier(classifier, y):
    model = CalibratedClassifierCV(classifier, cv=2).fit(X, y)
    label, chances = through_skl2onnx(model, zipmap=False)
    np.testing.assert_allclose(chances, model.predict_proba(X), atol=1e-5)
    assert label.tolist() == model.predict(X).tolist()


def test_skl2onnx_options_and_labels():
    model = SVC(probability=True, decision_function_shape="ovo").fit(X, np.arange(30) % 4)
    np.testing.assert_allclose(through_skl2onnx(model, raw_scores=True)[1], model.decision_function(X), atol=1e-5)
    assert through_skl2onnx(SVC().fit(X, THREE), output_class_labels=True)[2].tolist() == [-2, 3, 7]
    with pytest.raises(ModelFileError, match="int64"):
        through_skl2onnx(SVC().fit(X, np.uint64([1, 2**63])[np.arange(30) % 2]))


def test_a_table_encoder_may_be_inside_a_nested_pipeline():
    table = TABLE[["count", "colour"]]
    model = make_pipeline(make_pipeline(TableEncoder(), "passthrough"), SVC()).fit(table, TWO)
    assert_agrees(to_onnx(model), model, table)


@pytest.mark.parametrize("settings", [{"kernel": 3 * kernels.Linear()}, {"kernel": "poly", "null_space": 3}], ids=str)
def test_a_scaled_kernel_that_is_linear_or_zero(settings):
    rows = np.random.default_rng(0).normal(size=(40, 2))
    model = KernelRegressor(**settings).fit(rows, np.sin(rows[:, 0]))
    assert_agrees(to_onnx(model), model, rows)


@pytest.mark.parametrize(
    "name", [name for name in ZOO if name.startswith("linear_") or name.endswith(("_ovr", "_multilabel", "_weights"))]
)
def test_models_of_weights_or_with_a_function_for_each_class_or_label(name):
    model = fitted(name)
    assert_agrees(to_onnx(model), model, ZOO[name][1])


@pytest.mark.parametrize("y", [THREE, LABELS[:, :2]], ids=["classes", "two labels"])
@pytest.mark.parametrize("settings", [{}, {"probability": True}, {"decision_function_shape": "ovo"}], ids=str)
def test_one_against_the_rest_near_and_far(settings, y):
    model = SVC(kernel="poly", degree=2, multi_class="ovr", **settings).fit(X, y)
    assert_agrees(to_onnx(model), model, np.r_[X, 100 * X])


def test_skl2onnx_takes_a_linear_classifier_but_not_a_multi_label_one():
    label, scores = through_skl2onnx(model := fitted("linear_svc_three"))
    assert label.tolist() == model.predict(X).tolist() and np.allclose(scores, model.decision_function(X), atol=1e-5)
    with pytest.raises(ModelFileError, match=r"multi-label.*mercer\.io\.to_onnx"):
        through_skl2onnx(fitted("linear_svc_multilabel"))
