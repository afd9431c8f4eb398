"""Check that reported scores are honest, and measure what that costs.

    python benchmarks/validation.py FOLDER [--sections noise signal null permutations tuning]

Only `tuning` reads FOLDER, which holds the files that benchmarks/datasets.py lists. A missed target is an error.
"""

import argparse
import contextlib
import io
import json
import sys
import tempfile
import warnings
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from contest import timed
from joblib import Parallel, delayed
from sklearn import svm
from sklearn.model_selection import permutation_test_score

import mercer
from mercer.cli import main as command

KINDS = ("independent rows", "repeated rows", "a repeated identifier", "both")
FRESH_ROWS = 5000


def train(frame, *flags, test=None):
    """The report of `mercer train` on a frame."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(f"{folder}/train.csv", index=False)
        if test is not None:
            test.to_csv(f"{folder}/test.csv", index=False)
            flags = (*flags, "--test", f"{folder}/test.csv")
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), contextlib.suppress(SystemExit):
            command(["train", f"{folder}/train.csv", "--target", "y", "--json", *flags])
    if not out.getvalue():
        raise RuntimeError(err.getvalue())
    return json.loads(out.getvalue())


def patients(random, count, columns, gap, kind):
    """Two classes of equal size, whose means are `gap` apart. The kind says how the rows of a patient repeat."""
    y = random.permutation(count) % 2
    X = random.normal(size=(count, columns))
    X[:, 0] += gap * y
    who = np.repeat(np.arange(count), 1 if kind == KINDS[0] else random.integers(1, 6, count))
    X = X[who] + (0.1 * random.normal(size=(len(who), columns)) if kind in KINDS[2:] else 0)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y[who])
    if kind in KINDS[2:]:
        frame["patient_id"] = [f"P{number:04}" for number in who]
    if kind == "both":
        frame = pd.concat([frame, frame.sample(frac=0.3, random_state=0)])
    return frame.sample(frac=1, random_state=0)


def tuned_table(seed, has_signal):
    """The score that `--tune` reports on a small table, its interval, and the model's score on fresh rows."""
    random, kind = np.random.default_rng([seed, has_signal]), KINDS[seed % len(KINDS)]
    count, columns = 2 * random.integers(20, 61), random.integers(3, 21)
    gap = random.uniform(1, 3) if has_signal else 0.0
    frame = patients(random, count, columns, gap, kind)
    fresh = patients(random, FRESH_ROWS, columns, gap, KINDS[0]) if has_signal else None
    report = train(frame, "--tune", "--jobs", "1", test=fresh)
    return report["cv"]["accuracy"], *report["cv"]["interval"], report["test"]["accuracy"] if has_signal else 0.5


def compare(has_signal, bias):
    found = np.array(Parallel(2)(delayed(tuned_table)(seed, has_signal) for seed in range(200)))
    score, low, high, truth = found.T
    errors, covers = score - truth, (low <= truth) & (truth <= high)
    print("| Tables | Reported | True | Difference, in points | The interval covers it | Its mean width |")
    for name, rows in (*((kind, slice(k, None, len(KINDS))) for k, kind in enumerate(KINDS)), ("all", slice(None))):
        own = errors[rows]
        difference = f"{100 * own.mean():+.1f} ± {100 * own.std(ddof=1) / len(own) ** 0.5:.1f}"
        cells = f"{score[rows].mean():.1%} | {truth[rows].mean():.1%} | {difference} | {covers[rows].mean():.1%}"
        print(f"| {name} | {cells} | {(high - low)[rows].mean():.0%} |")
    return abs(errors.mean()) <= bias and covers.mean() >= 0.92


def noise(_):
    return compare(False, 0.01)


def signal(_):
    return compare(True, 0.015)


def null_case(case, seed):
    """The arguments of `validate` for data in which y does not depend on X."""
    random = np.random.default_rng(seed)
    X, labels = random.normal(size=(60, 10)), random.permutation(60)
    if case == "two classes":
        return {"model": mercer.SVC(), "X": X[:40], "y": labels[labels < 40] % 2}
    if case == "unequal classes, by AUC":
        return {"model": mercer.SVC(), "X": X, "y": labels < 15, "scoring": "roc_auc"}
    if case == "regression":
        return {"model": mercer.SVR(), "X": X, "y": random.normal(size=60)}
    if case == "groups of unequal size":
        who = np.repeat(np.arange(30), np.ceil(random.lognormal(1, 1, 30)).astype(int))
        X = X[who] + 0.1 * random.normal(size=(len(who), 10))
        return {"model": mercer.SVC(), "X": X, "y": who % 2, "groups": who}
    x, y = (np.convolve(random.normal(size=207), np.ones(8), "valid") for _ in range(2))
    return {"model": mercer.KernelRidge(), "X": x[:, None], "y": y, "time": np.arange(200)}


def rejects(case, seed):
    with warnings.catch_warnings(action="ignore"):
        return mercer.validate(**null_case(case, seed), n_permutations=19, random_state=seed).p_value <= 0.05


def null(_):
    print("| Data | Rejected at the 5% level, of 1,000 |")
    rates = []
    for case in ("two classes", "unequal classes, by AUC", "regression", "groups of unequal size", "smooth series"):
        rates.append(np.mean(Parallel(2)(delayed(rejects)(case, seed) for seed in range(1000))))
        print(f"| {case} | {rates[-1]:.1%} |", flush=True)
    return all(0.03 <= rate <= 0.07 for rate in rates)


def permutations(_):
    X, y = np.random.default_rng(0).normal(size=(100, 20_000)), np.arange(100) % 2
    mercer.validate(mercer.SVC(), X, y, n_permutations=2)
    ours, _ = timed(lambda: mercer.validate(mercer.SVC(), X, y, n_permutations=1000), repeats=2)
    print(f"| validate | {ours:.1f} s |", flush=True)
    theirs = {}
    for jobs in (None, 2):
        theirs[jobs], _ = timed(lambda n=jobs: permutation_test_score(svm.SVC(), X, y, n_permutations=1000, n_jobs=n))
        print(
            f"| permutation_test_score, n_jobs={jobs} | {theirs[jobs]:.0f} s | {theirs[jobs] / ours:.0f}× |", flush=True
        )
    return theirs[None] >= 20 * ours


def tuning(folder):
    """`--no-cv` searches and fits, which is the least that any tuned score takes."""
    print("| Table | Tuning alone | With an honest score | Ratio |")
    tables, ratios = {}, []
    for name, rows in (("ijcnn1", 5000), ("covtype", 5000), ("housing", 5000), ("ijcnn1", 20_000)):
        data = datasets.load(name, folder, rows)
        tables[f"{name}, {rows:,} rows"] = pd.DataFrame(data.X).add_prefix("x").assign(y=data.y)
    tables["1,700 patients, about 5,000 rows"] = patients(np.random.default_rng(0), 1700, 10, 1.5, KINDS[2])
    train(next(iter(tables.values()))[:2500], "--tune")
    for name, frame in tables.items():
        alone, honest = (timed(train, frame, "--tune", *flags)[0] for flags in (["--no-cv"], []))
        ratios.append(honest / alone)
        print(f"| {name} | {alone:.1f} s | {honest:.1f} s | {ratios[-1]:.2f} |", flush=True)
    return max(ratios) <= 2


SECTIONS = {section.__name__: section for section in (noise, signal, null, permutations, tuning)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    arguments, missed = parser.parse_args(), []
    for name in arguments.sections:
        print(f"\n{name}", flush=True)
        if not SECTIONS[name](arguments.folder):
            missed.append(name)
    sys.exit(f"Targets missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
