"""scikit-learn's `CalibratedClassifierCV` and its parts in a model file, and what must hold of each after loading."""

import math
from typing import Any

from sklearn import calibration
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.utils.validation import check_is_fitted

from mercer.io.models.entry import Entry
from mercer.io.models.errors import require
from mercer.io.models.shapes import are_labels, is_array, is_number, is_vector
from mercer.io.models.steps import FEATURES

_CALIBRATORS = {
    "sigmoid": calibration._SigmoidCalibration,
    "isotonic": IsotonicRegression,
    "temperature": calibration._TemperatureScaling,
}


def _finish_ensemble(model: Any) -> None:
    members = model.calibrated_classifiers_
    require(are_labels(model.classes_), "there are not two or more classes, in order")
    require({type(member) for member in members} == {calibration._CalibratedClassifier}, "nothing is calibrated")
    require({member.classes.shape for member in members} == {model.classes_.shape}, "the members' classes differ")


def _finish_member(member: Any) -> None:
    """A fold may lack a class, which then has no calibrator."""
    own = member.estimator.classes_
    require(are_labels(member.classes) and len(own) <= len(member.classes), "the classes are not the estimator's")
    wanted = 1 if member.method == "temperature" or len(own) == 2 else len(own)
    kinds = [type(calibrator) for calibrator in member.calibrators]
    require(kinds == [_CALIBRATORS[member.method]] * wanted, "the classes do not have one calibrator each")
    for calibrator in member.calibrators:
        check_is_fitted(calibrator)


def _finish_curve(curve: Any) -> None:
    require(all(is_number(value) and math.isfinite(value) for value in vars(curve).values()), "a curve is not finite")


def _finish_isotonic(curve: Any) -> None:
    x, y = curve.X_thresholds_, curve.y_thresholds_
    require(is_vector(x) and is_array(y, x.shape), "an isotonic curve's knots do not have one value each")
    require((x[:-1] < x[1:]).all(), "an isotonic curve's knots are out of order")
    require((curve.X_min_, curve.X_max_) == (x[0], x[-1]), "an isotonic curve does not end at its knots")
    curve._build_f(x, y)


_KNOTS = ("X_thresholds_", "y_thresholds_", "X_min_", "X_max_", "increasing_")

CALIBRATION = (
    Entry(
        "CalibratedClassifierCV",
        calibration.CalibratedClassifierCV,
        ("calibrated_classifiers_", "classes_"),
        FEATURES,
        finish=_finish_ensemble,
        foreign=True,
    ),
    Entry("CalibratedClassifier", calibration._CalibratedClassifier, finish=_finish_member, foreign=True),
    Entry("SigmoidCalibration", _CALIBRATORS["sigmoid"], ("a_", "b_"), finish=_finish_curve, foreign=True),
    Entry("TemperatureScaling", _CALIBRATORS["temperature"], ("beta_",), finish=_finish_curve, foreign=True),
    Entry("IsotonicRegression", IsotonicRegression, _KNOTS, FEATURES, ("f_",), _finish_isotonic, foreign=True),
    Entry("FrozenEstimator", FrozenEstimator, foreign=True),
)
