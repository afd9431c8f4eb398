"""The measures, on cases small enough to work out on paper. None of them may warn."""

import numpy as np
import pytest

from mercer.cli.console import plain_data
from mercer.cli.measures import classification_measures, regression_measures
from mercer.cli.predictions import Predictions

pytestmark = pytest.mark.filterwarnings("error")


def regression(truth, predicted):
    return plain_data(regression_measures(Predictions(np.array(truth), np.array(predicted))))


def classification(truth, predicted, classes, positive=None):
    return plain_data(classification_measures(Predictions(np.array(truth), np.array(predicted)), classes, positive))


def test_regression():
    expected = {"rows": 2, "r2": -0.25, "rmse": 5**0.5, "mae": 2, "max_error": 3, "baseline_rmse": 2}
    assert regression([0, 4], [1.0, 1.0]) == pytest.approx(expected)


@pytest.mark.parametrize("rows", [1, 3])
def test_a_constant_target_has_no_r2(rows):
    assert regression([0.1] * rows, [1.0] * rows)["r2"] is None


def test_a_prediction_that_overflowed_has_an_infinite_error():
    measures = regression([0, 4], [1.0, np.inf])
    assert (measures["r2"], measures["rmse"], measures["max_error"]) == ("-inf", "inf", "inf")


def test_means_are_over_the_classes_that_occur():
    measures = classification(list("aabx"), list("acba"), list("abcd"))
    expected = {"accuracy": 0.5, "balanced_accuracy": 0.5, "precision": 0.375, "recall": 0.375, "f1": 0.375}
    assert {name: measures[name] for name in expected} == expected
    assert [entry["rows"] for entry in measures["classes"]] == [2, 1, 0, 0, 1]
    assert measures["confusion_matrix"][0] == [1, 0, 1, 0, 0]


def test_one_class_and_a_positive_class_that_never_occurs():
    assert classification([1], [1], [1])["confusion_matrix"] == [[1]]
    assert classification([0, 0], [0, 0], [0, 1], positive=1)["f1"] == 0


def test_as_many_classes_as_rows():
    assert classification(range(50), range(50), list(range(50)))["f1"] == 1
