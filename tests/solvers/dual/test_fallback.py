"""Problems beyond float64 end as "stalled", but with a model that is of use."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from mercer import SVC, SVR, NuSVC, NuSVR


def stalled(model, X, y):
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model.fit(X, y)
    assert model.certificate_.status == "stalled"
    assert model.certificate_.primal >= model.certificate_.dual
    return model


def noisy_line(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    return X, X[:, 0] + 0.3 * rng.normal(size=n)


@pytest.mark.parametrize("n", [150, 900])
@pytest.mark.parametrize("kind", [SVC, SVR, NuSVR])
def test_a_polynomial_of_raw_columns(kind, n):
    X, y = noisy_line(n)
    X, y = X + np.array([2000, 0]), y > 0 if kind is SVC else y
    assert stalled(kind(kernel="poly", gamma=1.0, C=1e3), X, y).score(X, y) > 0.85


@pytest.mark.parametrize("n", [150, 900])
def test_a_nu_too_small_for_the_overlap(n):
    X, y = noisy_line(n)
    assert stalled(NuSVC(kernel="linear", nu=0.02), X, y > 0).score(X, y > 0) > 0.85


@pytest.mark.parametrize("majority", [0, 1])
def test_with_no_margin_at_any_nu_the_heavier_class_is_predicted(majority):
    X, y = np.tile([[-1.0], [1]], (12, 1)), np.where(np.arange(24) < 6, 1 - majority, majority)
    assert (stalled(NuSVC(nu=0.2), X, y).predict(X) == majority).all()
