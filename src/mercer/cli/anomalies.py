"""An anomaly model at the command line: its flags and scores, and how well they agree with any labels.

Here a score is higher the more unusual a row is, which is the negative of scikit-learn's `score_samples`.
"""

import copy
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from mercer.cli.breakdowns import Table
from mercer.cli.console import Reporter, UsageError
from mercer.cli.inputs import RowBatch, detector_of, final_estimator, whole
from mercer.cli.measures import figure
from mercer.cli.tables import Columns
from mercer.cli.thresholds import precision_and_recall
from mercer.compute.arrays import Array, Collection, Floats, Mask
from mercer.data.collections import count
from mercer.errors import counted, listed, quoted, warn
from mercer.io.data.targets import as_labels, find_label
from mercer.tables.cells import spelling_key
from mercer.validation.areas import auc, average_precision

_SHARES = (0.0001, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1)  # of false alarms, in the table of cut-offs
_NORMAL = (0.0, "false", "no", "normal", "ok", "benign", "inlier")  # as `spelling_key` gives them
_ABNORMAL = ("true", "yes", "anomaly", "abnormal", "outlier")
_AGREEMENTS = {
    "recall": ("Recall", "of the anomalies are flagged"),
    "precision": ("Precision", "of the flagged rows are anomalies"),
    "false_alarm_share": ("False alarms", "of the normal rows are flagged"),
}


def check_false_alarms(share: float | None) -> None:
    if share is not None and not 0 < share < 1:
        raise UsageError(f"--false-alarms is a share between 0 and 1, such as 0.01 for 1%, not {share:g}.")


def set_false_alarms(model: BaseEstimator, share: float | None, threshold: str | None) -> bool:
    """Give a loaded anomaly model the share that was asked for, if any. Returns whether it is such a model."""
    check_false_alarms(share)
    if (detector := detector_of(model)) is None:
        if share is not None:
            raise UsageError("--false-alarms needs a model from `mercer train --task anomaly`.")
        return False
    if threshold is not None:
        raise UsageError("An anomaly model's threshold is set by --false-alarms, such as 0.01, and not by --threshold.")
    if share is not None:
        detector.set_params(false_alarms=share).warn_if_too_few_rows()
    return True


def flagged(model: BaseEstimator, X: Collection) -> Columns:
    scores = 0.0 - model.score_samples(X)
    return {"prediction": np.where(scores > -final_estimator(model).offset_, "anomaly", "normal"), "score": scores}


def are_anomalies(report: Reporter, y: Array, positive: str | None, file: str) -> Mask:
    """Whether each label marks an anomaly: by `positive`, or by its spelling, or else as it is not the commonest."""
    codes, distinct = pd.factorize(y)
    labels = as_labels(distinct, {}).tolist()
    keys = [spelling_key(str(label)) for label in labels]
    if positive is not None:
        if (found := find_label(positive, labels)) is None and len(labels) > 1:
            raise UsageError(f"--positive is {quoted(positive)}, but the labels of {file} are {listed(labels)}.")
        marks = [found is not None and label == found for label in labels]
    elif any(key in _NORMAL for key in keys):
        marks = [key not in _NORMAL for key in keys]
    elif any(key in _ABNORMAL for key in keys):
        marks = [key in _ABNORMAL for key in keys]
    else:
        marks = (np.arange(len(labels)) != np.bincount(codes).argmax()).tolist()
    is_anomaly, named = np.array(marks)[codes], [label for label, mark in zip(labels, marks, strict=True) if mark]
    rows = counted(int(is_anomaly.sum()), "row")
    text = f"{rows}, labelled {listed(named)}" if named else f"none: all are {listed(labels)}"
    report.line("Anomalies", text + " (--positive names another label)" * (positive is None), anomaly_labels=named)
    return is_anomaly


def report_held_out(report: Reporter, model: BaseEstimator, anomalies: Collection) -> Table:
    """Report how the model does on known anomalies, beside the training rows' held-out scores. Returns its cut-offs."""
    normal = -final_estimator(model).held_out_scores_
    if not count(anomalies):
        return _cutoffs(report, model, normal, None, None)
    scores = np.r_[normal, -model.score_samples(anomalies)]
    # The model has scored only a sample of a large table's normal rows, each of which stands for several.
    is_anomaly = np.arange(len(scores)) >= len(normal)
    weights = np.where(is_anomaly, 1.0, model.n_rows_ / len(normal))
    report.line("Held out", "the anomalies, which had no part in the fit, beside each normal row as if it were new")
    _report_agreement(report, model, scores, is_anomaly, weights)
    return _cutoffs(report, model, scores, is_anomaly, weights)


def report_detection(
    report: Reporter, model: BaseEstimator, batches: Iterable[RowBatch], file: str, positive: str | None
) -> Table:
    """Report what the model flags in a file, and how that agrees with any labels. Returns its cut-offs."""
    scored = whole((replace(batch, X=-model.score_samples(batch.X)) for batch in batches), file)
    scores, y, weights = scored.X, scored.y, scored.weights
    detector, is_anomaly = final_estimator(model), None
    share = float(np.average(is_flagged := scores > -detector.offset_, weights=weights))
    report.line("Rows", f"{len(scores):,}", rows=len(scores))
    text = f"{is_flagged.sum():,}, which is {share:.2%}; of normal rows, expect {100 * detector.false_alarms:g}%"
    report.line("Flagged", text, flagged=is_flagged.sum(), flagged_share=share, false_alarms=detector.false_alarms)
    if y is None or not (has_label := ~pd.isna(y)).any():
        report.line("", "With --target, a column that marks the anomalies, this also gives the AUC and the recall.")
    else:
        if not has_label.all():
            warn(f"{file}: {counted((~has_label).sum(), 'row')} with no target are left out of what follows.")
        scores, weights = scores[has_label], None if weights is None else weights[has_label]
        is_anomaly = are_anomalies(report, y[has_label], positive, file)
        _report_agreement(report, model, scores, is_anomaly, weights)
    return _cutoffs(report, model, scores, is_anomaly, weights)


def _report_agreement(
    report: Reporter, model: BaseEstimator, scores: Floats, is_anomaly: Mask, weights: Floats | None
) -> None:
    found = _agreement(scores > -final_estimator(model).offset_, is_anomaly, weights)
    if is_anomaly.any() and not is_anomaly.all():
        areas = {
            "auc": auc(is_anomaly, scores, weights),
            "average_precision": average_precision(is_anomaly, scores, weights),
        }
        chance = figure("average_precision", float(np.average(is_anomaly, weights=weights)))
        report.line("AUC", f"{figure('auc', areas['auc'])}; chance is 0.5", **areas)
        report.line("Avg. precision", f"{figure('average_precision', areas['average_precision'])}; chance is {chance}")
    report.note(**found)
    for name, (label, meaning) in _AGREEMENTS.items():
        if not math.isnan(found[name]):
            report.line(label, f"{figure('recall', found[name])} {meaning}")


def _agreement(is_flagged: Mask, is_anomaly: Mask, weights: Floats | None) -> dict[str, float]:
    false_alarms = precision_and_recall(is_flagged, ~is_anomaly, weights)["recall"]
    return precision_and_recall(is_flagged, is_anomaly, weights) | {"false_alarm_share": false_alarms}


def _cutoffs(
    report: Reporter, model: BaseEstimator, scores: Floats, is_anomaly: Mask | None, weights: Floats | None
) -> Table:
    """What each of some round shares of false alarms would flag, as far as the training rows can set them."""
    detector, cuts = copy.copy(final_estimator(model)), list[dict[str, Any]]()
    for share in (share for share in _SHARES if share * (len(detector.held_out_scores_) + 1) >= 1):
        is_flagged = scores > (threshold := -detector.set_params(false_alarms=share).offset_)
        cuts.append({"false_alarms": share, "threshold": threshold, "flagged": int(is_flagged.sum())})
        cuts[-1] |= {} if is_anomaly is None else _agreement(is_flagged, is_anomaly, weights)
    report.note(cutoffs=cuts)
    names = [] if is_anomaly is None else ["precision", "recall"]
    rows = [
        [
            f"{cut['false_alarms']:g}",
            f"{cut['threshold']:.4g}",
            f"{cut['flagged']:,}",
            *(figure(name, cut[name]) for name in names),
        ]
        for cut in cuts
    ]
    return Table("Cut-offs", [["--false-alarms", "score above", "rows flagged", *names], *rows])
