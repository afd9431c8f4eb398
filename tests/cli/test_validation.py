import numpy as np
import pytest
from sklearn.metrics import f1_score, precision_score, recall_score

from mercer.cli.validation import ThresholdRule
from mercer.io import DataError


@pytest.mark.parametrize("seed", range(3))
def test_threshold_rules_against_brute_force(seed):
    random = np.random.default_rng(seed)
    truth = random.random(80) < 0.3
    scores = (2 * truth + random.normal(size=80)).round(1)

    def measures(cut):
        return [measure(truth, scores >= cut) for measure in (f1_score, precision_score, recall_score)]

    def chosen(rule):
        return measures(ThresholdRule.parse(rule).choose(truth, scores))

    f1, precision, recall = np.array([measures(cut) for cut in np.unique(scores)]).T
    assert chosen("F1")[0] == pytest.approx(f1.max())
    assert chosen("recall=0.9")[1] == precision[recall >= 0.9].max()
    assert chosen("recall = 0.9")[2] >= 0.9
    assert chosen("precision=0.8")[2] == recall[precision >= 0.8].max()
    assert ThresholdRule.parse("-0.25").choose(truth, scores) == -0.25
    with pytest.raises(DataError, match="No threshold reaches"):
        ThresholdRule.parse("precision=0.9").choose(truth, np.zeros(80))


@pytest.mark.parametrize("text", ["", "nan", "recall=90", "recall", "f1=3", "best"])
def test_a_bad_threshold_rule(text):
    with pytest.raises(ValueError, match="is not a number, f1"):
        ThresholdRule.parse(text)
