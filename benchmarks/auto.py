"""The automatic models beside CatBoost, each at its defaults, on raw tables.

    python benchmarks/auto.py FOLDER [NAME ...] [--rows 3000] [--noise 50]

FOLDER holds the files that benchmarks/datasets.py lists. The other tables are made up, to be like business data.
An error is the root mean square of the residuals, or of the differences between probabilities and outcomes.
"""

import argparse
import time
import warnings
from pathlib import Path
from statistics import geometric_mean

import catboost
import numpy as np
import pandas as pd
from datasets import find
from scipy.special import expit

from mercer import AutoClassifier, AutoRegressor
from mercer.cli.app import warm_up

TEST_ROWS = 5000

# The file, the target, and whether that holds classes.
PUBLIC = {
    "adult": ("adult.train", "income", True),
    "covtype": ("covtype", "Cover_Type", True),
    "letter": ("letter", "lettr", True),
    "magic": ("magic", "class", True),
    "phoneme": ("phoneme", "oral", True),
    "abalone": ("abalone", "rings", False),
    "casp": ("casp", "RMSD", False),
    "cpusmall": ("cpusmall", "usr", False),
    "housing": ("california_housing", "median_house_value", False),
}

# Each target as a function of the table t, the effect of each row's shop, normal noise, and uniform noise.
MADE_UP = {
    "thresholds": lambda t, shop, e, u: (
        2 * (t.age > 60) + 1.5 * (t.amount > 200) + 2 * (t.months < 12) * (t.calls > 1) + e
    ),
    "skewed amounts": lambda t, shop, e, u: t.income**0.6 * t.amount**0.3 * np.exp(0.3 * (t.age < 30) + 0.4 * e),
    "many levels": lambda t, shop, e, u: shop + np.log(t.amount) * np.where(t.plan == "plus", 0.8, 0.5) + 0.7 * e,
    "few columns": lambda t, shop, e, u: 10 * np.sin(t.usage * t.months / 40) + abs(t.age - 45) / 5 + e,
    "rules": lambda t, shop, e, u: u < expit(3 * (t.calls > 2) * (t.months < 24) + 2.5 * (t.score < 580) - 2),
    "rare class": lambda t, shop, e, u: u < expit(2.5 * (t.amount > 400) + 1.2 * shop + 0.5 * t.calls - 5.5),
}


def made_up(name, n, random):
    """Ten columns of customers, with gaps in one, and fifteen that mean nothing."""
    popularity = 1 / np.arange(1, 301)
    shops = random.choice(300, n, p=popularity / popularity.sum())
    table = pd.DataFrame(
        {
            "amount": random.lognormal(4, 1.3, n).round(2),
            "income": random.lognormal(10.5, 0.7, n).round(),
            "age": random.integers(18, 80, n),
            "months": random.integers(120, size=n),
            "calls": random.poisson(1.5, n),
            "score": np.where(random.random(n) < 0.15, np.nan, random.normal(650, 80, n).round()),
            "usage": random.beta(1.2, 3, n),
            "shop": [f"shop {number}" for number in shops],
            "region": random.choice(list("ABCDEFGHIJKL"), n),
            "plan": random.choice(["basic", "plus", "pro"], n, p=[0.6, 0.3, 0.1]),
        }
    )
    y = np.asarray(MADE_UP[name](table, random.normal(size=300)[shops], random.normal(size=n), random.random(n)))
    return with_noise(table, 15, random), y, y.dtype == bool


def public(name, n, random, folder):
    file, target, has_classes = PUBLIC[name]
    table = pd.read_csv(find(folder, f"{file}.csv")).drop_duplicates()
    table = table.sample(min(n, len(table)), random_state=random, ignore_index=True)
    return table.drop(columns=target), table[target].to_numpy(), has_classes


def with_noise(table, columns, random):
    first = table.shape[1]
    return table.join(pd.DataFrame({f"noise {first + k}": random.normal(size=len(table)) for k in range(columns)}))


def scored(model, X, y, rows):
    """The error on the rows after the first so many, and the seconds to fit those."""
    start = time.perf_counter()
    model.fit(X[:rows], y[:rows])
    seconds = time.perf_counter() - start
    if hasattr(model, "predict_proba"):
        squares = ((model.predict_proba(X[rows:]) - (y[rows:, None] == np.unique(y[:rows]))) ** 2).sum(axis=1)
    else:
        squares = (model.predict(X[rows:]) - y[rows:]) ** 2
    return np.sqrt(squares.mean()), seconds


def compare(X, y, has_classes, rows, noise, random):
    """The ratios of errors, of times, and of errors with noise and without; and the row's further cells."""
    rows, ours = min(rows, len(y) * 3 // 4), AutoClassifier() if has_classes else AutoRegressor()
    words = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    kind = catboost.CatBoostClassifier if has_classes else catboost.CatBoostRegressor
    error, seconds = scored(ours, X, y, rows)
    theirs = scored(kind(cat_features=words, silent=True, allow_writing_files=False), X, y, rows)
    covered = ""
    if not has_classes:
        low, high = ours.predict_interval(X[rows:], 0.9)
        covered = f"{np.mean((low <= y[rows:]) & (y[rows:] <= high)):.1%}"
    ratios, cells = [error / theirs[0], seconds / theirs[1]], [f"{rows:,}", f"{seconds:.1f}", covered]
    if noise:
        ratios.append(scored(ours, with_noise(X, noise, random), y, rows)[0] / error)
        cells.append(f"{ours.feature_importances_[-noise:].sum():.1%}")
    return ratios, cells


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*PUBLIC, *MADE_UP])
    parser.add_argument("--rows", type=int, default=3000, help="to train on, if the table has a third more")
    parser.add_argument("--noise", type=int, default=0, help="fit again, with so many more columns of noise")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    warm_up()
    titles = ["Error ratio", "Time ratio", *["With noise"] * bool(options.noise), "Rows", "Seconds", "In 90% intervals"]
    print("| Table |", " | ".join(titles + ["Noise's importance"] * bool(options.noise)), "|")
    for group, tables in (("public", PUBLIC), ("made up", MADE_UP)):
        found = []
        for name in (name for name in options.names if name in tables):
            n, random = options.rows + TEST_ROWS, np.random.default_rng(1)
            table = made_up(name, n, random) if name in MADE_UP else public(name, n, random, options.folder)
            ratios, cells = compare(*table, options.rows, options.noise, random)
            found.append(ratios)
            print(f"| {name} |", " | ".join([f"{ratio:.3f}" for ratio in ratios] + cells), "|", flush=True)
        if found:
            print(
                f"| {group}: geometric mean |",
                " | ".join(f"{geometric_mean(each):.3f}" for each in zip(*found, strict=True)),
                "|",
            )


if __name__ == "__main__":
    main()
