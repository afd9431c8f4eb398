import numpy as np
import pytest

from mercer import AdditiveRegressor, AnomalyDetector, AutoRegressor


@pytest.mark.parametrize("estimator", [AdditiveRegressor, AnomalyDetector, AutoRegressor])
def test_a_code_for_a_missing_cell_counts_in_a_matrix_too(estimator):
    gaps = np.random.default_rng(0).normal(size=(60, 2))
    y = np.sin(gaps[:, 0]) + gaps[:, 1]
    gaps[::7, 0] = np.nan
    coded = np.nan_to_num(gaps, nan=-999)
    method = "score_samples" if estimator is AnomalyDetector else "predict"
    found = getattr(estimator(missing=["-999"]).fit(coded, y), method)(coded)
    np.testing.assert_allclose(found, getattr(estimator().fit(gaps, y), method)(gaps))
    assert coded.min() == -999
