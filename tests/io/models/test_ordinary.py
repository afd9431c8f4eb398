"""scikit-learn's steps and wrappers that a file holds by one rule."""

import importlib

import pytest
from model_files import edited, reloaded
from model_zoo import LABELS, NUMBERS, TABLE, THREE, X, fitted, outputs
from scipy import special, stats
from sklearn import feature_selection, linear_model, preprocessing
from sklearn.model_selection import RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC as TheirSVC

import mercer
from mercer import SVC, SVR, LinearSVC
from mercer.io import ModelFileError
from mercer.io.models.ordinary import MODULES

CLASSIFIERS, REGRESSORS = [("a", SVC()), ("b", LinearSVC())], [("a", SVR()), ("b", SVR(C=3))]
ARGUMENTS = {
    "TransformedTargetRegressor": {"regressor": SVR(), "transformer": preprocessing.PowerTransformer()},
    **{name: {"estimator": SVC()} for name in ("BaggingClassifier", "OneVsOneClassifier", "OneVsRestClassifier")},
    **{name: {"estimator": SVC()} for name in ("ClassifierChain", "MultiOutputClassifier")},
    **{name: {"estimator": SVR()} for name in ("BaggingRegressor", "MultiOutputRegressor", "RegressorChain")},
    **{name: {"estimator": LinearSVC()} for name in ("RFE", "RFECV", "SelectFromModel", "SequentialFeatureSelector")},
    **{f"{name}Classifier": {"estimators": CLASSIFIERS} for name in ("Stacking", "Voting")},
    **{f"{name}Regressor": {"estimators": REGRESSORS} for name in ("Stacking", "Voting")},
    **{f"{name}RandomProjection": {"n_components": 2} for name in ("Gaussian", "Sparse")},
    "FeatureUnion": {"transformer_list": [("a", preprocessing.Binarizer()), ("b", "passthrough")]},
    "HashingVectorizer": {"n_features": 16},
    "SelectKBest": {"score_func": feature_selection.mutual_info_classif, "k": 2},
}
ROWS = {"DictVectorizer": TABLE[["colour", "count"]].to_dict("records"), "HashingVectorizer": list(TABLE["note"])}
PARTS = {"KernelCenterer", "LabelBinarizer", "LabelEncoder", "_ConstantPredictor"}  # of the others


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(MODULES.keys() - PARTS))
def test_every_listed_class_comes_back(name):
    step, rows = getattr(importlib.import_module(MODULES[name]), name)(**ARGUMENTS.get(name, {})), ROWS.get(name, X)
    y = LABELS[:, :3] if name.startswith("MultiOutput") or name.endswith("Chain") else THREE
    model = step if hasattr(step, "predict") else make_pipeline(step, SVR())
    model.fit(rows, y)
    again = reloaded(model)
    assert outputs(again, rows) == outputs(model, rows) and repr(again) == repr(model)
    assert outputs(reloaded(again), rows) == outputs(model, rows)


@pytest.mark.filterwarnings("ignore")
def test_a_label_that_no_row_has_and_a_randomized_search_come_back():
    labels = fitted("one_against_rest").fit(X, LABELS)
    search = RandomizedSearchCV(SVR(), {"C": stats.loguniform(1, 9)}, n_iter=2, cv=2).fit(X, NUMBERS)
    for model in (labels, search):
        assert outputs(reloaded(model), X) == outputs(model, X)


def test_frames_in_and_out_and_entrywise_functions_come_back():
    steps = preprocessing.FunctionTransformer(special.expit), preprocessing.PolynomialFeatures(), SVC()
    model = make_pipeline(*steps).set_output(transform="pandas").fit(frame := TABLE[["count"]], THREE)
    assert list(reloaded(model)[:-1].transform(frame)) == ["1", "count", "count^2"]
    assert outputs(reloaded(model), frame) == outputs(model, frame)


class PCA(linear_model.Ridge):
    """It has a listed name, and a listed base class."""


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (TheirSVC(), "of the class SVC"),
        (PCA(), "of the class PCA"),
    ],
)
def test_a_namesake_is_refused_by_name(model, named, tmp_path):
    with pytest.raises(ModelFileError, match=named):
        mercer.save(model.fit(X, THREE), tmp_path / "model")


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model["parameters"].update(func={"type": "function", "name": "load"}),
        lambda model: model["extra"].update(predict=1),
        lambda model: model.update(type="sklearn.KMeans"),
        lambda model: model.update(type="sklearn.utils.os"),
        lambda model: model.pop("outline"),
    ],
)
def test_a_file_cannot_name_another_function_or_class_or_replace_a_method(change):
    with pytest.raises(ModelFileError, match="damaged"):
        mercer.load(edited(fitted("transformed_target"), lambda document: change(document["model"])))
