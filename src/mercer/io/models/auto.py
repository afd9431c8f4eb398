"""The automatic models and their parts in a model file, and what must hold of them when they are read."""

import math
from typing import Any

import numpy as np

from mercer.auto import AnomalyDetector, AutoClassifier, AutoRegressor
from mercer.auto.blends import MeanBlend, SoftmaxBlend
from mercer.auto.layout import DATE_PARTS, Layout
from mercer.auto.machines import Member
from mercer.auto.noise import Noise
from mercer.auto.reports import Estimate
from mercer.auto.scaling import Scaling
from mercer.auto.summary import KERNEL_NAMES, METRIC_NAMES
from mercer.estimators import KernelRidge, OneClassSVM
from mercer.io.models.entry import Entry, are_indices, are_labels, is_array, is_count, is_number, is_vector, require
from mercer.kernels import Laplacian
from mercer.parameters import FRACTION, POSITIVE, RUNNING, check_parameters
from mercer.tables.encoder import TableEncoder


def _layout(layout: Layout) -> None:
    encoder = layout.encoder
    require(is_vector(layout.fill) and are_indices(layout.sources), "a layout's columns are misshapen")
    numbers = len(layout.fill)
    if encoder is None:
        require(len(layout.sources) == numbers, "a matrix's columns are not all numbers")
    else:
        require(isinstance(encoder, TableEncoder) and hasattr(encoder, "kinds_"), "a layout has no fitted encoder")
        sizes = len(encoder.numeric_columns_), len(encoder.feature_columns())
        require(sizes == (numbers, len(layout.sources)), "a layout's columns are not its encoder's")
    require(is_array(layout.calendar, (len(layout.calendar), 2), "i"), "the parts of dates are misshapen")
    others = len(layout.sources) - numbers
    sizes_of = [(layout.blanks, numbers), (layout.coded, numbers), (layout.near, others), (layout.far, others)]
    sizes_of += [(layout.calendar[:, 0], numbers), (layout.calendar[:, 1], DATE_PARTS)]
    require(all(are_indices(*each) for each in sizes_of), "a layout has a position that is out of range")
    require(type(layout.codes) is list and len(layout.codes) == len(layout.coded), "a column has no codes")
    for codes in layout.codes:
        require(is_vector(codes) and len(codes) and (codes[:-1] < codes[1:]).all(), "a column's codes are out of order")


def _member(member: Member) -> None:
    require(type(member.name) is str and member.name in KERNEL_NAMES, "a member is of no known kind")
    require(is_count(member.rows) and (member.shift is None or _is_finite(member.shift)), "a member lacks a number")


def _noise(noise: Noise) -> None:
    scores, levels = noise.scores, noise.levels
    require(is_vector(scores) and len(scores) and is_array(levels, scores.shape), "the errors lack a level each")
    require((np.diff(scores) >= 0).all() and (np.diff(np.r_[0, levels, 1]) >= 0).all(), "the errors are out of order")


def _estimate(estimate: Estimate) -> None:
    numbers = estimate.score, estimate.baseline, *estimate.interval
    require(len(numbers) == 4 and all(map(is_number, numbers)), "an estimate lacks one of its numbers")


def _machines(machines: Any, width: int, outputs: int) -> None:
    for machine in machines:
        require(isinstance(machine, KernelRidge) and hasattr(machine, "function_"), "a member has no fitted machine")
        shape = machine.n_features_in_, *machine.function_.stored_coef.shape[1:]
        require(shape == (width, outputs), "a machine does not match the features or the outputs")


def _model(model: AutoClassifier | AutoRegressor, outputs: int) -> None:
    layout, members, width = model.layout_, model.members_, model.n_features_in_
    check_parameters(model, {"n_jobs": RUNNING["n_jobs"]})
    require(isinstance(layout, Layout) and are_indices(layout.sources, width), "the model has no layout of its columns")
    require(hasattr(model, "feature_names_in_") or layout.encoder is None, "a table's columns have no names")
    require(layout.encoder is not None or len(layout.fill) == width, "the layout is not as wide as the training rows")
    require(type(members) is list and {type(member) for member in members} == {Member}, "the model has no members")
    _machines([member.machine for member in members], len(layout.owners), outputs)
    require(is_array(model.feature_importances_, (width,)), "the columns do not have one importance each")
    are_known = all(name in METRIC_NAMES and isinstance(each, Estimate) for name, each in model.estimates_.items())
    require(are_known, "an estimate is of no known kind")
    require(all(map(is_count, (model.n_rows_, model.n_distinct_, model.n_tested_))), "a number of rows is not a count")
    require(model.status_ in ("complete", "max_time"), "the model's status is unknown")


def _classifier(model: AutoClassifier) -> None:
    require(are_labels(model.classes_), "there are not two or more classes, in order")
    k = len(model.classes_)
    blend: Any = model.blend_
    _model(model, k if k > 2 else 1)
    require(isinstance(blend, SoftmaxBlend), "a classifier's blend is not a softmax")
    require(is_array(blend.coef, (len(model.members_), 2)), "the members do not have two weights each")
    is_sound = is_array(blend.offsets, (k,)) and is_array(blend.priors, (k,)) and (blend.priors > 0).all()
    require(is_sound, "the classes do not have one offset and one share each")


def _regressor(model: AutoRegressor) -> None:
    _model(model, 1)
    blend: Any = model.blend_
    require(
        isinstance(blend, MeanBlend) and isinstance(model.noise_, Noise), "a regressor lacks its blend or its noise"
    )
    shape = (len(model.members_),)
    require(is_array(blend.shares, shape) and is_array(blend.factors, shape), "the members do not have one share each")
    require(all(map(_is_finite, (blend.mean, blend.low, blend.high))), "the target's range is not finite")
    are_positive = all(member.shift is None or blend.low + member.shift > 0 for member in model.members_)
    require(blend.low <= blend.high and are_positive, "the target's range is wrong")
    _machines(model.noise_.machines, model.layout_.n_near + 1, 1)


def _scaling(scaling: Scaling) -> None:
    require(are_indices(scaling.numbers) and are_indices(scaling.categories), "a scaling's columns are misshapen")
    vectors = scaling.middles, scaling.factors, scaling.mark_weights
    require(all(is_array(each, scaling.numbers.shape) for each in vectors), "the numbers do not have one scale each")
    are_related = are_indices(scaling.related, len(scaling.numbers)) and is_vector(scaling.residual_means)
    shape = len(scaling.related), len(scaling.residual_means)
    require(are_related and is_array(scaling.relations, shape), "the relations are misshapen")
    for _, slots, weights in zip(scaling.categories, scaling.slots, scaling.slot_weights, strict=True):
        require(is_vector(weights) and are_indices(slots, len(weights)), "a category has no mark")


def _detector(model: AnomalyDetector) -> None:
    scaling, machine, encoder, scores = model.scaling_, model.machine_, model.encoder_, model.held_out_scores_
    check_parameters(model, {"n_jobs": RUNNING["n_jobs"], "false_alarms": FRACTION})
    require(isinstance(scaling, Scaling) and isinstance(machine, OneClassSVM), "a detector lacks one of its parts")
    require(encoder is None or isinstance(encoder, TableEncoder), "a detector has no encoder")
    columns = sorted([*scaling.numbers, *scaling.categories])
    require(columns == list(range(len(model.coded_columns()))), "the columns do not have one scale each")
    levels = [] if encoder is None else [len(known) + 1 for known in encoder.categories_.values()]
    require(list(map(len, scaling.slots)) == levels, "the categories do not have one mark each")
    is_machine = type(machine.kernel_) is Laplacian and POSITIVE.accepts(machine.kernel_.gamma)
    require(is_machine and machine.n_features_in_ == scaling.width, "the machine does not match the features")
    for f in (model.kernel_sum_, model.own_terms_):
        are_same = np.array_equal(f.centers, machine.function_.centers) and is_array(f.coef, machine.support_.shape)
        require(are_same, "a kernel sum is not on the machine's centres")
    require(is_count(model.n_rows_, 2) and _is_finite(model.typical_), "a detector lacks a number")
    are_scores = is_vector(scores) and 2 <= len(scores) <= model.n_rows_ and (np.diff(scores) >= 0).all()
    require(are_scores, "the held-out scores are misshapen or out of order")


def _is_finite(value: Any) -> bool:
    return is_number(value) and math.isfinite(value)


_STATE = (
    *("layout_", "members_", "blend_", "feature_importances_", "estimates_", "status_"),
    *("n_features_in_", "n_rows_", "n_distinct_", "n_tested_"),
)
_DETECTOR = (
    *("encoder_", "scaling_", "machine_", "kernel_sum_", "own_terms_", "typical_", "held_out_scores_"),
    *("n_features_in_", "n_rows_"),
)

AUTOMATIC = (
    Entry("AutoClassifier", AutoClassifier, (*_STATE, "classes_"), ("feature_names_in_",), finish=_classifier),
    Entry("AutoRegressor", AutoRegressor, (*_STATE, "noise_"), ("feature_names_in_",), finish=_regressor),
    Entry("AnomalyDetector", AnomalyDetector, _DETECTOR, ("feature_names_in_",), finish=_detector),
    Entry("Scaling", Scaling, finish=_scaling),
    Entry("Layout", Layout, finish=_layout),
    Entry("Member", Member, finish=_member),
    Entry("MeanBlend", MeanBlend),
    Entry("SoftmaxBlend", SoftmaxBlend),
    Entry("Noise", Noise, finish=_noise),
    Entry("Estimate", Estimate, finish=_estimate),
)
