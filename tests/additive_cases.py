"""Simulated additive data. Run as a script, it has R's mgcv and gss fit them, and keeps their numbers as fixtures.

apt-get install r-cran-mgcv r-cran-gss && python tests/additive_cases.py
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

FIXTURES = Path(__file__).parent / "additive" / "fixtures"
LOSSES = {"squared": (600, 1.0), "logistic": (1500, 0.45), "poisson": (600, 0.25), "gamma": (600, 0.3)}  # rows, signal
REPEATS = 12
TERMS = ["a", "b", "c", "d", "site", ("a", "b")]


def components(table):
    """Gu and Wahba's three curves, a gentle fourth, a factor and an interaction."""
    a, b, c, d = (table[name].to_numpy() for name in "abcd")
    return {
        "a": 2 * np.sin(np.pi * a),
        "b": np.exp(2 * b),
        "c": 0.2 * c**11 * (10 * (1 - c)) ** 6 + 10 * (10 * c) ** 3 * (1 - c) ** 10,
        "d": np.cos(2 * np.pi * d),
        "site": table["site"].map({"east": 0.0, "north": 1.5, "south": -1.0, "west": 0.5}).to_numpy(float),
        ("a", "b"): 5 * np.cos(np.pi * a) * (b - 0.5),
    }


def simulated(loss, seed):
    """A table, its y, and the true f without the offset. `RandomState`'s streams never change."""
    random, (n, signal) = np.random.RandomState(seed), LOSSES[loss]
    table = pd.DataFrame(random.uniform(size=(n, 4)), columns=list("abcd"))
    table["site"] = random.choice(["east", "north", "south", "west"], n)
    f = signal * (sum(components(table).values()) - 8)
    if loss == "poisson":
        table["years"] = random.uniform(1, 6, n)
        return table, random.poisson(table["years"] * np.exp(f)), f
    if loss == "logistic":
        return table, (f + random.logistic(size=n) > 0).astype(int), f
    return table, random.gamma(3, np.exp(f) / 3) if loss == "gamma" else f + 2 * random.normal(size=n), f


def curve():
    """One wiggly curve, with precisions as weights."""
    random = np.random.RandomState(0)
    x, weights = np.round(60 * random.uniform(size=150), 1), random.choice([0.5, 1.0, 3.0], 150)
    y = 100 * np.sin(x / 4) * np.exp(-(((x - 25) / 14) ** 2)) + 20 * random.normal(size=150) / np.sqrt(weights)
    return pd.DataFrame({"x": x, "y": y, "weight": weights})


def from_r():
    return json.loads((FIXTURES / "from_r.json").read_text("utf-8"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        curve().to_csv(f"{folder}/curve.csv", index=False)
        for loss in LOSSES:
            cases = (simulated(loss, seed) for seed in range(REPEATS))
            tables = [table.assign(y=y, f=f, seed=seed) for seed, (table, y, f) in enumerate(cases)]
            pd.concat(tables).to_csv(f"{folder}/{loss}.csv", index=False)
        subprocess.run(["Rscript", FIXTURES / "from_r.R", folder, FIXTURES / "from_r.json"], check=True)
