import numpy as np
import pytest
from sklearn import metrics

from mercer.validation.areas import auc, average_precision


@pytest.mark.parametrize("seed", range(6))
def test_the_areas_are_scikit_learns_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    truth = random.random(60) < 0.3
    scores, weights = (truth + random.normal(size=60)).round(seed % 3), 0.1 + random.random(60) if seed % 2 else None
    for ours, theirs in ((auc, metrics.roc_auc_score), (average_precision, metrics.average_precision_score)):
        assert ours(truth, scores, weights) == pytest.approx(theirs(truth, scores, sample_weight=weights), rel=1e-14)
