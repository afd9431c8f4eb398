import numpy as np
import pytest

from mercer.io.data.targets import as_labels, infer_task, positive_class, respelled


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (np.array(["a", "b"], object), "classification"),
        (np.array([0.5, 1.5] * 3), "classification"),
        (np.arange(100.0) % 5, "classification"),
        (np.arange(2600) % 26 + 1, "classification"),
        (np.random.default_rng(0).poisson(8, 5000), "regression"),
        (np.arange(2000) % 50 + 18, "regression"),
        (np.array([120, 340, 90, 500]), "regression"),
        (np.array([0.5, 1, 2] * 9), "regression"),
    ],
)
def test_task(y, task):
    assert infer_task(y)[0] == task


def test_labels():
    assert as_labels(np.array([1.0, -1.0]), {}).dtype.kind == "i"
    assert as_labels(np.array([0.5, 1.0]), {}).tolist() == ["0.5", "1.0"]
    assert respelled(np.array(["Yes.", "no", "maybe"]), ["no", "yes"]).tolist() == ["yes", "no", "maybe"]
    assert respelled(np.array(["+1", "-1.0"]), [-1, 1]).tolist() == [1, -1]
    for labels, want in [([0, 1], 1), ([False, True], True), (["No", "Yes"], "Yes"), (["bad", "ok"], "bad")]:
        assert positive_class(labels, np.array([1, 9])) == want
