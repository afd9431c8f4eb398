"""The progress line's warning of a fit that will take hours."""

import numpy as np
import pytest

from mercer import SVC, KernelClassifier
from mercer.estimators import forecast
from mercer.solvers import Monitor


class Recorder(Monitor):
    advice = ""

    def advise(self, advice):
        self.advice = advice


def advice_for(model, rows, noise):
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (rows, 2))
    y = X[:, 0] + noise * random.normal(size=rows) > 0
    X[:, 0] += 2 * y * (not noise)
    training, monitor = model._prepare(X, y, None), Recorder()
    forecast.advise_if_long(model, model._gram(training), training, 1, monitor)
    return monitor.advice


def test_millions_of_support_vectors_are_foreseen_and_a_handful_is_not(monkeypatch):
    monkeypatch.setattr(forecast, "_LONG", 60.0)  # a hundred times from either fit, on any machine
    assert "hours; n_centers in KernelClassifier" in advice_for(SVC(), 2_000_000, noise=9)
    assert advice_for(SVC(), 300_000, noise=0) == ""


@pytest.mark.filterwarnings("ignore:Solver terminated early")
def test_the_advice_is_on_the_progress_line(monkeypatch, capsys):
    monkeypatch.setattr(forecast, "_LONG", 0.0)
    X = np.random.default_rng(0).normal(size=(9000, 2))
    KernelClassifier(verbose=True, max_iter=10).fit(X, X[:, 0] > 0)
    assert "hours; n_centers is far quicker" in capsys.readouterr().err
