import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_outlier_detector, is_regressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR
from sklearn.utils import get_tags

import mercer
from mercer.io import DataError, DataWarning, PreparedModel
from mercer.io.data.targets import stray_rows


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"income": random.normal(5e4, 1e4, 200), "town": random.choice(["a", "b", "c"], 200)})
    return X, X["income"].to_numpy() / 1e4 + (X["town"] == "a").to_numpy() + random.normal(0, 0.1, 200)


def test_a_regression_is_indifferent_to_units(table):
    X, y = table
    model = PreparedModel(SVR(tol=1e-9))
    assert is_regressor(model)
    assert cross_val_score(model, X, 1e6 * y).mean() > 0.9
    small = model.fit(X, y).predict(X)
    X["income"] *= 100
    np.testing.assert_allclose(model.fit(X, 1e6 * y + 5).predict(X), 1e6 * small + 5, rtol=1e-5)


@pytest.mark.parametrize("words", [0, 500])
def test_the_default_width_makes_the_mean_exponent_two(table, words):
    X, y = table
    X["note"] = [f"about w{k // 2 * words} and v{k % 100 * words}" for k in range(200)]
    model = PreparedModel(SVR()).fit(X, y)
    features = model.features(X)
    assert sparse.issparse(features) == bool(words)
    features = features.toarray() if words else features
    assert model.estimator_.gamma * cdist(features, features, "sqeuclidean").mean() == pytest.approx(2)
    assert PreparedModel(SVR(gamma=3)).fit(X, y).estimator_.gamma == 3


@pytest.mark.parametrize("positive", ["fraud", "ok"])
def test_thresholds_cut_the_positive_score(table, positive):
    X, y = table
    y = np.where(y > 6, "fraud", "ok")
    model = PreparedModel(SVC(), threshold=0.8, positive=positive).fit(X, y)
    assert is_classifier(model)
    assert not hasattr(model, "predict_proba")
    sign = 1 if positive == "ok" else -1
    np.testing.assert_array_equal(model.predict(X) == positive, sign * model.decision_function(X) >= 0.8)
    model = pickle.loads(pickle.dumps(model.set_params(estimator=LogisticRegression()).fit(X, y)))
    probability = model.predict_proba(X)[:, int(positive == "ok")]
    np.testing.assert_array_equal(model.predict(X) == positive, probability >= 0.8)
    with pytest.raises(ValueError, match="need two classes"):
        model.fit(X, np.arange(200) % 3)


@pytest.mark.parametrize("as_matrix", [False, True])
def test_rows_of_weight_zero_leave_no_trace(table, as_matrix):
    X, y = table
    weights = np.where(np.arange(200) % 5, 2.0, 0.0)
    X.loc[weights == 0, ["income", "town"]], y[weights == 0] = [7e7, "withdrawn"], 1e6
    X = X[["income"]].to_numpy() if as_matrix else X
    model, kept = PreparedModel(mercer.SVR(tol=1e-9), scale=True), weights > 0
    want = clone(model).fit(X[kept], y[kept], weights[kept])
    np.testing.assert_allclose(model.fit(X, y, weights).predict(X[kept]), want.predict(X[kept]), atol=1e-6)
    assert model.estimator_.support_.tolist() == np.flatnonzero(kept)[want.estimator_.support_].tolist()
    assert b"withdrawn" not in pickle.dumps(model)


def test_one_mistyped_target_does_not_ruin_the_other_rows(table):
    X, y = table
    typed = np.where(np.arange(200) == 40, 1000 * y, y)
    for estimator in (mercer.SVR(), mercer.KernelRegressor(loss="huber")):
        with pytest.warns(DataWarning, match="Row 41: the target .* lies far beyond"):
            errors = PreparedModel(estimator).fit(X, typed).predict(X) - y
        assert np.delete(abs(errors), 40).mean() < 0.2
    with pytest.raises(DataError, match=r"Row 41.*keep_outliers=True"):
        PreparedModel(mercer.KernelRidge()).fit(X, typed, np.arange(200) % 3)
    assert PreparedModel(mercer.KernelRidge(), keep_outliers=True).fit(X, typed).target_scale_ < 2


@pytest.mark.parametrize("seed", range(20))
def test_a_heavy_tail_is_no_mistake(seed):
    random = np.random.default_rng(seed)
    for y in (
        random.lognormal(0, 2, 300),
        random.lognormal(0, 2, 300) * (random.random(300) < 0.3),
        random.poisson(0.1, 300),
    ):
        assert not stray_rows(y).size


def test_scikit_learns_output_setting_changes_nothing(table):
    X, y = table
    want = PreparedModel(SVR()).fit(X, y).predict(X)
    with config_context(transform_output="pandas"):
        np.testing.assert_array_equal(PreparedModel(SVR()).fit(X, y).predict(X), want)


def test_matrices_are_scaled_only_on_request():
    X, y = sparse.csr_array([[0, 10.0], [4, 30], [2, 0]]), [0, 1, 0]
    assert PreparedModel(SVC()).fit(X, y).features(X) is X
    model = PreparedModel(SVC(), scale=True).fit(X, y)
    np.testing.assert_allclose(model.features(X[:, :1]), [[-1, -1], [1, -1], [0, -1]])
    wide = sparse.csr_array(np.diag([2.0, -4, 8, 1, 1]))
    assert model.fit(wide, [0, 1, 0, 1, 0]).features(wide).diagonal().tolist() == [1, -1, 1, 1, 1]


@pytest.mark.parametrize("ignored", [(), (None,), (np.arange(200) * 7.0,)])
def test_an_outlier_detector_needs_no_target_and_gives_its_own_labels(table, ignored):
    X = table[0][["income"]]
    model = PreparedModel(mercer.OneClassSVM(nu=0.2, gamma=0.5)).fit(X, *ignored)
    rows = ((X - X.mean()) / X.std(ddof=0)).to_numpy()
    plain = mercer.OneClassSVM(nu=0.2, gamma=0.5).fit(rows)
    assert is_outlier_detector(model)
    np.testing.assert_allclose(model.score_samples(X), plain.score_samples(rows), atol=1e-2)
    assert model.predict(pd.DataFrame({"income": [4.2e4, 1e6]})).tolist() == plain.predict([[-0.8], [95]]).tolist()
    assert clone(model).fit_predict(X).tolist() == np.where(model.decision_function(X) >= 0, 1, -1).tolist()


@pytest.mark.parametrize("estimator", [SVC(), SVR()])
def test_a_missing_target_is_refused_and_the_last_fit_stays(table, estimator):
    X, y = table
    model = PreparedModel(estimator).fit(X, y > 5)
    before = model.predict(X)
    with pytest.raises(ValueError, match="requires y"):
        model.fit(X)
    with pytest.raises(ValueError, match="inconsistent"):
        model.fit(X.assign(income=X["income"] * 9), y[:50] > 5)
    np.testing.assert_array_equal(model.predict(X), before)


def test_a_precomputed_kernel_is_cut_into_folds_and_never_scaled(table):
    x = table[0][["income"]].to_numpy() / 1e4
    K, y, plain = np.exp(-cdist(x, x)), table[1] > 5.5, SVC(kernel="precomputed")
    got = cross_val_score(PreparedModel(plain, scale=True), K, y, cv=2, scoring="roc_auc", error_score="raise")
    assert list(got) == list(cross_val_score(plain, K, y, cv=2, scoring="roc_auc"))
    from_frame = PreparedModel(plain).fit(pd.DataFrame(K), y).decision_function(pd.DataFrame(K))
    np.testing.assert_array_equal(from_frame, plain.fit(K, y).decision_function(K))


@pytest.mark.parametrize(
    "estimator", [SVC(kernel="precomputed"), mercer.KernelRidge(), mercer.OneClassSVM(), GaussianProcessRegressor()]
)
def test_the_tags_are_those_of_a_pipeline(estimator):
    def passed_on(model):
        tags = get_tags(model)
        inputs = tags.input_tags.pairwise, tags.input_tags.sparse
        return *inputs, tags.estimator_type, tags.target_tags.multi_output, tags.classifier_tags, tags.regressor_tags

    assert passed_on(PreparedModel(estimator)) == passed_on(make_pipeline(estimator))


def test_standard_errors_are_in_the_targets_units(table):
    X, y = table[0], 1e3 * table[1] + 7
    model = PreparedModel(mercer.KernelRegressor(gamma=0.5, tol=1e-8)).fit(X, y)
    rows = model.features(X)
    wanted = mercer.KernelRegressor(gamma=0.5, tol=1e-8).fit(rows, y).predict(rows, return_std=True)
    np.testing.assert_allclose(model.predict(X, return_std=True), wanted, rtol=1e-6)
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(model.set_predict_request(return_std=True)).predict(X, return_std=True)
    np.testing.assert_allclose(routed, wanted, rtol=1e-6)

    model = PreparedModel(GaussianProcessRegressor(alpha=0.1, optimizer=None)).fit(X, y)
    plain = GaussianProcessRegressor(alpha=0.1, optimizer=None, normalize_y=True).fit(rows, y)
    np.testing.assert_allclose(model.predict(X, return_cov=True)[1], plain.predict(rows, return_cov=True)[1], atol=1e-6)


def test_looking_at_a_model_never_raises_and_computes_no_standard_errors(table, monkeypatch):
    X, y = table
    estimators = [mercer.KernelRegressor(), mercer.OneClassSVM(), mercer.SVC()]
    models = [PreparedModel(estimator) for estimator in (*estimators, None, "svc", mercer.SVC)]
    models += [PreparedModel(estimator).fit(X, y > 5) for estimator in estimators]
    monkeypatch.setattr("mercer.fitting.posterior.Posterior.__init__", lambda *_: pytest.fail("Long work began."))
    for model in models:
        assert all(hasattr(model, name) for name in dir(model))
        assert "PreparedModel" in repr(model) and "PreparedModel" in model._repr_mimebundle_()["text/html"]
