"""What every loss must do."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from oracles import CONVEX
from sklearn.base import clone

from mercer import losses

EVERY = [*CONVEX, losses.Ramp(1.5), losses.Tukey(1.5)]
each_loss = pytest.mark.parametrize("loss", EVERY, ids=repr)


def sample(loss):
    rng = np.random.default_rng(0)
    least = 0.1 if isinstance(loss, losses.Gamma) else 0.0
    return rng.choice([-1.0, 1.0] if loss.task == "classification" else [least, 0.5, 2.0], 200), 2 * rng.normal(
        size=200
    )


def test_the_list_is_complete():
    built_in = {getattr(losses, name) for name in losses.__all__ if name != "register"} - {
        losses.Loss,
        losses.DualTerms,
        losses.Softmax,
    }
    assert built_in == {type(loss) for loss in EVERY}


@pytest.mark.parametrize("loss", CONVEX, ids=repr)
def test_values_match_the_formulas(loss):
    y, f = sample(loss)
    np.testing.assert_allclose(loss.value(y, f), CONVEX[loss](y, cp.Constant(f)).value, atol=1e-12)


def test_the_non_convex_values_match_their_formulas():
    y, f = sample(losses.Ramp())
    np.testing.assert_allclose(losses.Ramp(1.5).value(y, f), np.clip(1 - y * f, 0, 1.5))
    np.testing.assert_allclose(losses.Tukey(2).value(y, f), 4 / 6 * (1 - np.maximum(1 - (y - f) ** 2 / 4, 0) ** 3))


@each_loss
def test_derivatives_match_differences(loss):
    (y, f), step = sample(loss), 1e-6
    for function, slope in ((loss.value, loss.derivative), (loss.derivative, loss.curvature)):
        difference = (function(y, f + step) - function(y, f - step)) / (2 * step)
        np.testing.assert_allclose(slope(y, f), difference, rtol=1e-6, atol=1e-7)


@each_loss
def test_convexity_is_declared_truly(loss):
    y, f = sample(loss)
    above_tangent = loss.value(y, -f) - loss.value(y, f) + 2 * f * loss.derivative(y, f)
    assert loss.convex == (above_tangent > -1e-12).all()


@each_loss
def test_extreme_values_give_no_nan(loss):
    y, f = sample(loss)
    for method in (loss.value, loss.derivative, loss.curvature):
        assert np.isfinite(method(y, 100 * f)).all()


@each_loss
def test_copies_are_equal(loss):
    assert loss == clone(loss) == pickle.loads(pickle.dumps(loss))
    assert sum(other == loss for other in EVERY) == 1


def test_softmax_at_two_classes_is_the_logistic_loss():
    y, f = sample(losses.Logistic())
    arguments = np.c_[y < 0, y > 0].astype(float), np.c_[-f, f] * 10
    np.testing.assert_allclose(losses.Softmax().value(*arguments), losses.Logistic().value(y, 20 * f), atol=1e-14)
    np.testing.assert_allclose(losses.Softmax().derivative(*arguments)[:, 1], losses.Logistic().derivative(y, 20 * f))
