import json
import shlex
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from mercer.cli import main


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a `mercer` command line in a temporary folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(line))
        result = Run(stopped.value.code or 0, *capsys.readouterr())
        assert result.status == status, result.err
        assert "Traceback" not in result.err
        assert "fault in Mercer" not in result.err
        return result

    return run


@pytest.fixture
def customers(tmp_path):
    """train.csv and test.csv. `spend` follows age and plan, and `churned` follows `spend`."""
    random, n = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "id": [f"{k:05}" for k in range(n)],
            "age": random.integers(18, 80, n).astype(float),
            "income": random.normal(5e4, 1e4, n).round(2),
            "plan": random.choice(["basic", "plus", "pro"], n),
        }
    )
    frame["spend"] = (100 * frame["age"] + 2000 * (frame["plan"] == "pro") + random.normal(0, 400, n)).round(2)
    frame["churned"] = np.where(frame["spend"] > 6800, "yes", "no")
    frame.loc[::17, "income"] = np.nan
    frame[:300].to_csv(tmp_path / "train.csv", index=False)
    frame[300:].to_csv(tmp_path / "test.csv", index=False)
    return frame[:300], frame[300:]


@pytest.fixture
def rings(tmp_path):
    """train.svm and test.svm: a disc inside a ring."""
    X = np.random.default_rng(1).normal(size=(300, 3)).round(4)
    y = np.where((X[:, :2] ** 2).sum(axis=1) > 1.4, 1, -1)
    dump_svmlight_file(X[:200], y[:200], str(tmp_path / "train.svm"), zero_based=False)
    dump_svmlight_file(X[200:], y[200:], str(tmp_path / "test.svm"), zero_based=False)
    return X[:200], y[:200], X[200:], y[200:]
