import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from mercer import SVC
from mercer.kernels import FeatureMap, Polynomial

ROOT = np.sqrt(2)


@pytest.mark.parametrize("n", [1, 2, 3, 10])  # sizes at which one form's output could pass for the other's
@pytest.mark.parametrize(
    "phi",
    [
        lambda X: np.c_[X[:, 0] ** 2, X[:, 1] ** 2, ROOT * X[:, 0] * X[:, 1]],
        lambda x: [x[0] ** 2, x[1] ** 2, ROOT * x[0] * x[1]],
        lambda x: np.outer(x, x),
        lambda x: np.outer(x, x).ravel(),
        Polynomial(2, 1, 0).feature_map,
    ],
)
def test_takes_a_map_of_collections_or_of_points(phi, n):
    X = np.random.default_rng(0).normal(size=(n, 2))
    np.testing.assert_allclose(FeatureMap(phi)(X), (X @ X.T) ** 2)
    np.testing.assert_allclose(FeatureMap(phi)(X.tolist()), (X @ X.T) ** 2)


def test_sparse_features_of_text():
    texts = ["good film", "bad film", "good good plot", "bad plot"]
    model = SVC(kernel=FeatureMap(CountVectorizer().fit(texts).transform)).fit(texts, [1, 0, 1, 0])
    assert model.predict(["so good", "so bad"]).tolist() == [1, 0]


def test_a_fit_maps_each_point_once():
    X, seen = np.random.default_rng(0).normal(size=(500, 2)), []
    SVC(kernel=FeatureMap(lambda x: seen.append(x) or x**2, pointwise=True)).fit(X, X[:, 0] ** 2 > 1)
    assert len(seen) == len(X)


def test_a_map_that_depends_on_the_batch_is_refused():
    X = np.arange(1.0, 7).reshape(3, 2)
    for phi in (lambda X: X - X.mean(axis=0), lambda x: x / np.linalg.norm(x)):
        with pytest.raises(ValueError, match="pointwise=True"):
            FeatureMap(phi)(X)
    np.testing.assert_allclose(FeatureMap(phi, pointwise=True).diag(X), 1)


def test_features_must_be_finite():
    with pytest.raises(ValueError, match="NaN"):
        FeatureMap(lambda X: X * np.nan)(np.eye(2))
