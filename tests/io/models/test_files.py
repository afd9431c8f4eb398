import copy
import io
import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from model_files import content, edited, members, npy, reloaded, zipped
from model_zoo import FIXTURES, TABLE, THREE, TWO, ZOO, X, fitted, outputs
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import mercer
from mercer import SVC, kernels
from mercer.io import ModelFileError
from mercer.io.models import versions
from mercer.io.models.catalogue import ENTRIES, entry_of

pytestmark = pytest.mark.filterwarnings("ignore:The kernel is not non-negative definite")


# They are made again: two of scikit-learn's, and an update's values on its rows, which a file must not vouch for.
CACHES = ("_stop_words_id", "_checked_cv_orig", "_row_values")


def assert_same(a, b, where="model"):
    """Compare every attribute, whether or not the format knows of it."""
    if sparse.issparse(a):
        assert type(a) is type(b) and a.shape == b.shape and (a != b).nnz == 0, where
    elif isinstance(a, np.ndarray | pd.Index | pd.DataFrame):
        assert type(a) is type(b) and np.asarray(a).dtype == np.asarray(b).dtype, where
        assert_same(*((v.to_numpy() if hasattr(v, "to_numpy") else v).tolist() for v in (a, b)), where)
    elif isinstance(a, dict):
        assert set(a) == set(b), where
        for key in a:
            assert_same(a[key], b[key], f"{where}.{key}")
    elif isinstance(a, list | tuple):
        assert type(a) is type(b) and len(a) == len(b), where
        for number, pair in enumerate(zip(a, b, strict=True)):
            assert_same(*pair, f"{where}[{number}]")
    elif hasattr(a, "__dict__") and not isinstance(a, type):
        assert type(a) is type(b), where
        first, second = (
            {k: v for k, v in x.__getstate__().items() if k not in CACHES} if vars(x) else {} for x in (a, b)
        )
        assert_same(first, second, where)
    else:
        assert a == b or (a != a and b != b), where


@pytest.mark.parametrize("name", ZOO)
def test_a_model_comes_back_whole(name, tmp_path):
    model, (_, rows, y) = fitted(name), ZOO[name]
    expected = outputs(model, rows)  # first, so that anything cached by predicting is there when saving
    mercer.save(model, tmp_path / "model")
    loaded = mercer.load(tmp_path / "model")
    assert outputs(loaded, rows) == expected
    assert_same(model, loaded)
    assert content(loaded) == content(reloaded(loaded))
    if name.endswith("_updated"):  # it can go on as the original does
        assert outputs(loaded.partial_fit(rows[:4], y[:4]), rows) == outputs(model.partial_fit(rows[:4], y[:4]), rows)
    elif name != "libsvm":
        again = clone(loaded).fit(rows, y)
        assert outputs(again.sparsify() if name.endswith("sparsified") else again, rows) == expected


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("v*/*.mercer")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_file_from_an_earlier_release_predicts_as_it_did(path):
    got, expected = outputs(mercer.load(path), ZOO[path.stem][1]), json.loads(path.with_suffix(".json").read_text())
    assert got.keys() >= expected.keys()
    for method, values in expected.items():
        if np.asarray(values).dtype.kind == "f":  # another machine's BLAS may round differently
            np.testing.assert_allclose(got[method], values, rtol=1e-9, atol=1e-9)
        else:
            assert got[method] == values


def test_the_current_version_has_a_fixture_of_each_model():
    assert {path.stem for path in FIXTURES.glob(f"v{versions.current_version()}/*.mercer")} == set(ZOO)


@pytest.mark.parametrize("name", ZOO)
def test_pickle_works_too(name):
    model, rows = fitted(name), ZOO[name][1]
    assert outputs(pickle.loads(pickle.dumps(model)), rows) == outputs(model, rows)


def test_every_public_estimator_and_kernel_is_in_the_catalogue_and_the_zoo():
    public = [
        getattr(module, name) for module in (mercer, mercer.io, kernels, mercer.losses) for name in module.__all__
    ]
    classes = {cls for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)}
    holding_code = {"Kernel", "RadialKernel", "BlackBox", "FeatureMap", "Loss", "Softmax"}  # or never a model's part
    assert {cls.__name__ for cls in classes if not entry_of(cls)} <= holding_code
    written = "".join(members(fitted(name))["model.json"].decode() for name in ZOO)
    assert not [e.name for e in ENTRIES if issubclass(e.cls, BaseEstimator) and f'"type":"{e.name}"' not in written]


@pytest.mark.parametrize(
    "labels", [[True, False], [1.0, 2.0], np.array(["a", "é"], object), np.array([2**63 - 1, -5]), ["", "\0x"]]
)
def test_labels_keep_their_type(labels):
    model = SVC().fit(X, np.asarray(labels)[np.arange(30) % 2])
    assert_same(model.predict(X), reloaded(model).predict(X))


def test_unusual_settings_come_back():
    model = SVC(C=np.inf, random_state=np.random.RandomState(3), gamma=np.float32(2)).fit(np.asfortranarray(X), TWO)
    loaded = reloaded(model)
    assert np.isinf(loaded.C) and loaded.random_state.rand() == model.random_state.rand()
    assert outputs(loaded, X) == outputs(model, X)
    frames = make_pipeline(StandardScaler(), "passthrough", SVC()).set_output(transform="pandas").fit(X, TWO)
    assert outputs(reloaded(frames), X) == outputs(frames, X)


@pytest.mark.parametrize("search", [GridSearchCV, mercer.KernelSearchCV])
@pytest.mark.parametrize("form", [np.asarray, list, pd.Index])
def test_a_search_over_a_list_of_folds_comes_back(search, form):
    folds = [(form(train), form(test)) for train, test in KFold(2).split(X)]
    model = search(SVC(), {"C": [0.1, 9]}, cv=folds).fit(X, TWO)
    loaded = reloaded(model)
    assert outputs(loaded, X) == outputs(model, X)
    assert_same(clone(loaded).fit(X, TWO).cv_results_["mean_test_score"], model.cv_results_["mean_test_score"])


def test_folds_that_were_used_up_are_refused_with_the_cure():
    with pytest.raises(ModelFileError, match=r"model\.cv is an iterator.*a list"):
        content(GridSearchCV(SVC(), {"C": [1]}, cv=KFold(2).split(X)).fit(X, TWO))


def test_metadata_requests_come_back_at_every_level():
    params = {"heft": 1.0 + 9 * (TWO == "no"), "site": np.arange(30) % 3}
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        svc = SVC().set_fit_request(sample_weight="heft").set_score_request(sample_weight=False)
        splitter = GroupKFold(2).set_split_request(groups="site")
        model = GridSearchCV(make_pipeline(scaler, svc), {"svc__C": [0.1]}, scoring="accuracy", cv=splitter)
        model.fit(X, TWO, **params)
        wanted = cross_val_score(model, X, TWO, cv=2, params=params, scoring="roc_auc")
        file = content(model)
    loaded = mercer.load(io.BytesIO(file))  # routing need not be on for this
    with config_context(enable_metadata_routing=True):
        assert str(loaded.get_metadata_routing()) == str(model.get_metadata_routing())
        assert list(cross_val_score(loaded, X, TWO, cv=2, params=params, scoring="roc_auc")) == list(wanted)


def test_an_imputer_saved_without_its_fill_type_still_fills():
    def without(document):
        del document["model"]["parameters"]["steps"][0]["items"][1]["extra"]

    rows = np.where(abs(X) > 1.5, np.nan, X)
    model = make_pipeline(SimpleImputer(), SVC()).fit(rows, TWO)
    assert outputs(mercer.load(edited(model, without)), rows) == outputs(model, rows)


def test_a_prepared_outlier_detector_comes_back():
    model = mercer.io.PreparedModel(mercer.OneClassSVM(nu=0.2)).fit(TABLE)
    assert outputs(reloaded(model), TABLE) == outputs(model, TABLE)


def test_standard_errors_come_back():
    model = fitted("kernel_regressor")
    errors = model.predict(X, return_std=True)[1]
    assert (reloaded(model).predict(X, return_std=True)[1] == errors).all() and reloaded(model).df_ == model.df_


def test_an_expansion_is_a_model_too():
    f = 2 * kernels.Gaussian(sigma=2).section(X[0])
    assert (reloaded(f)(X) == f(X)).all()
    f, g = (mercer.KernelRegressor(gamma=1, null_space=degree).fit(X, X[:, 0] ** 3).function_ for degree in (1, 2))
    assert (reloaded(f + g)(X) == (f + g)(X)).all()


def test_a_large_batch_is_identical_after_loading():
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    model = SVC().fit(X, THREE)
    assert (reloaded(model).decision_function(rows) == model.decision_function(rows)).all()


def test_loading_and_predicting_a_few_rows_compiles_nothing(tmp_path):
    rows = {name: ZOO[name][1] for name in ZOO}
    for name in ZOO:
        mercer.save(fitted(name), tmp_path / name)
    (tmp_path / "rows").write_bytes(pickle.dumps(rows))
    script = (
        "import pickle, mercer\n"
        "for name, rows in pickle.load(open('rows', 'rb')).items(): mercer.load(name).predict(rows)"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert not list(tmp_path.rglob("*.nbc"))


def my_kernel(A, B):
    return A @ B.T


class MySVC(SVC):
    pass


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (SVC(kernel=my_kernel), r"model\.kernel is the function my_kernel"),
        (make_pipeline(KMeans(3), SVC()), r"model\.steps\[0\]\[1\] is the step KMeans"),
        (make_pipeline(FunctionTransformer(np.sort), SVC()), r"func is the function sort"),
        (SVC(kernel=kernels.Linear() + kernels.BlackBox(np.dot)), r"kernel\.k2 is of the class BlackBox"),
        (mercer.KernelClassifier(null_space=np.cos), r"null_space is the function cos"),
        (MySVC(), "MySVC"),
    ],
)
def test_code_is_refused_by_name_and_the_old_file_stays(model, named, tmp_path):
    (tmp_path / "model").write_bytes(b"old")
    with pytest.raises(ModelFileError, match=f"{named}.*pickle"):
        mercer.save(model.fit(X, TWO), tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_state_that_the_format_does_not_hold_is_refused():
    model = fitted("svc")
    model.novelty_ = 1
    with pytest.raises(ModelFileError, match="novelty_"):
        content(model)


def test_mistakes_in_the_call(tmp_path):
    with pytest.raises(NotFittedError):
        content(SVC())
    with pytest.raises(TypeError, match="model first"):
        mercer.save("model.mercer", fitted("svc"))
    with pytest.raises(FileNotFoundError, match="wanted"):
        mercer.save(fitted("svc"), tmp_path / "absent" / "wanted")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (pickle.dumps({}), "pickle"),
        (b"a,b\n1,2\n", "not a model file"),
        (zipped({"sheet.xml": ""}).getvalue(), "not a Mercer model"),
    ],
)
def test_other_files_are_named(data, cause):
    with pytest.raises(ModelFileError, match=cause):
        mercer.load(io.BytesIO(data))


def test_a_cut_or_flipped_file_is_refused_or_unharmed():
    model = fitted("svc")
    sound, random = content(model), np.random.default_rng(0)
    for end in range(0, len(sound), 7):
        with pytest.raises(ModelFileError):
            mercer.load(io.BytesIO(sound[:end]))
    for at in random.integers(len(sound), size=500):
        flipped = bytearray(sound)
        flipped[at] ^= 1 << random.integers(8)
        try:
            loaded = mercer.load(io.BytesIO(flipped))
        except ModelFileError:
            continue
        assert content(loaded) == sound  # the bit was in a date or the like


def test_a_newer_file_asks_for_an_upgrade():
    with pytest.raises(ModelFileError, match=r"version 99.*Upgrade"):
        mercer.load(edited(fitted("svc"), lambda document: document.update(version=99)))

    def from_the_future(document):
        document["written_by"]["mercer"] = "99.0"
        document["model"]["type"] = "QuantumSVC"

    with pytest.raises(ModelFileError, match=r"QuantumSVC.*99\.0: upgrade"):
        mercer.load(edited(fitted("svc"), from_the_future))


def test_an_older_file_goes_through_each_later_migration(monkeypatch):
    old, version = content(fitted("svc")), versions.current_version()
    steps = [lambda tree, _, C=C: tree | {"parameters": {"C": tree["parameters"]["C"] * C}} for C in (5, 7)]
    monkeypatch.setattr(versions, "MIGRATIONS", (*versions.MIGRATIONS, *steps))
    assert versions.current_version() == version + 2 and mercer.load(io.BytesIO(old)).C == 3 * 5 * 7


def test_only_listed_types_and_state_are_built():
    model = fitted("svc")
    for edit in (
        lambda document: document["model"].update(type="collections.OrderedDict"),
        lambda document: document["model"]["state"].update(predict=1),
        lambda document: document["model"].update(extra={"novelty_": 1}),
        lambda document: document["model"]["state"].pop("classes"),
        lambda document: document["model"].pop("state"),
    ):
        with pytest.raises(ModelFileError, match="damaged"):
            mercer.load(edited(model, edit))
    pickled = npy(np.array([{}], object), allow_pickle=True)
    with pytest.raises(ModelFileError, match="Python objects"):
        mercer.load(zipped(members(model) | {"arrays/0.npy": pickled}))


@pytest.mark.parametrize("name", ["svc_three_sparse", "svc_precomputed"])
def test_an_index_out_of_range_is_refused(name):
    files = members(fitted(name))
    function = json.loads(files["model.json"])["model"]["state"]["function"]["parameters"]
    centers, coef = function["centers"], function["coef"]
    for node in (centers.get("indices", centers), centers.get("indptr", centers), coef["indices"], coef["indptr"]):
        for wrong in (-1, 10**6):
            array = np.load(io.BytesIO(files[node["file"]]))
            array[1] = wrong
            with pytest.raises(ModelFileError, match="damaged"):
                mercer.load(zipped(files | {node["file"]: npy(array)}))


def test_indices_inside_scikit_learn_steps_are_checked():
    model = fitted("pipeline_columns")
    for step, spoil in [
        ("words", lambda step: step.vocabulary_.update(good=10**6)),
        ("groups", lambda step: step._default_to_infrequent_mappings[0].fill(10**6)),
        ("groups", lambda step: step._n_features_outs.__setitem__(0, 1)),
    ]:
        spoilt = copy.deepcopy(model)
        spoil(spoilt[0].named_transformers_[step])
        with pytest.raises(ModelFileError, match="damaged"):
            reloaded(spoilt)
    assert outputs(reloaded(model), TABLE) == outputs(model, TABLE)
