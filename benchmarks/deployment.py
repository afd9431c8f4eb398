"""Shapley values beside shap's, anomalies beside an isolation forest's, updates beside fresh fits, and one-row latency.

    python benchmarks/deployment.py --data FOLDER [SECTION ...]

The sections `anomalies` and `updates` read the files that benchmarks/datasets.py lists.
"""

import argparse
import copy
import timeit
import warnings
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import onnxruntime
import pandas as pd
import shap
from contest import timed
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from mercer import SVC, SVR, AnomalyDetector, AutoClassifier, KernelClassifier, KernelRidge, OneClassSVM, explain
from mercer.cli.app import warm_up
from mercer.io import PreparedModel, to_onnx

_SAMPLED_ROWS = 3  # shap takes rows one at a time, so its time for each is that of a few


def shapley(_, rows=100):
    print("| Support vectors | Mercer, ms a row | shap on Mercer's SVC | shap on scikit-learn's | shap's error |")
    print("|---" * 5 + "|")
    for n in (500, 3000, 20_000):
        X, y = make_classification(n, 20, n_informative=10, random_state=0)
        model, background, new = SVC().fit(X, y), X[:100], X[100 : 100 + rows]
        seconds, parts = timed(explain.shapley, model, new, background, repeats=3)
        alone, _ = timed(explain.shapley, model, new[:1], background, repeats=3)
        ratios, few = [], new[:_SAMPLED_ROWS]
        for rival in (model, svm.SVC().fit(X, y)):
            explainer = shap.KernelExplainer(rival.decision_function, background)
            theirs, values = timed(partial(explainer.shap_values, few, silent=True))
            ratios.append(f"{theirs / len(few) / (seconds / rows):,.0f}× ({theirs / len(few) / alone:,.0f}×)")
        error = np.linalg.norm(values - parts.values[: len(few)]) / np.linalg.norm(parts.values[: len(few)])
        ours = f"{1e3 * seconds / rows:.1f} ({1e3 * alone:.0f})"
        print(f"| {len(model.support_):,} | {ours} | {' | '.join(ratios)} | {error:.0%} |", flush=True)
    print(f"\nOn {rows} rows at once; in brackets, on one row alone.")


# The target, and which of its values are taken for anomalies.
_ANOMALIES = {
    "mammography": ("calcified", lambda y: y != y.mode()[0]),
    "magic": ("class", lambda y: y != y.mode()[0]),
    "phoneme": ("oral", lambda y: y != y.mode()[0]),
    "letter": ("lettr", lambda y: y.isin(list("AEI"))),
    "cpusmall": ("usr", lambda y: y < 50),
    "abalone": ("rings", lambda y: (y < 5) | (y > 18)),
}


def _labelled(folder):
    for name, (target, is_anomaly) in _ANOMALIES.items():
        table = pd.read_csv(datasets.find(folder, f"{name}.csv"))
        yield name, table.drop(columns=target), is_anomaly(table[target]).to_numpy()
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    yield "breast cancer", X, y.to_numpy() == 0


def anomalies(folder, repeats=5):
    """Seven in ten normal rows train. The other normal rows and all the anomalies test."""
    print("| Table | Mercer's AUC | IsolationForest's | Mercer's false alarms | Seconds to fit |\n" + "|---" * 5 + "|")
    for name, X, y in _labelled(folder):
        found, numbers = [], pd.get_dummies(X)
        for seed in range(repeats):
            trains = ~y & (np.random.default_rng(seed).random(len(y)) < 0.7)
            seconds, model = timed(AnomalyDetector().fit, X[trains])
            forest_seconds, forest = timed(IsolationForest(random_state=seed).fit, numbers[trains])
            scores = model.score_samples(X[~trains]), forest.score_samples(numbers[~trains])
            alarms = np.mean(model.predict(X[~trains & ~y]) < 0)
            found.append([*(roc_auc_score(~y[~trains], each) for each in scores), alarms, seconds, forest_seconds])
        print("| {} | {:.3f} | {:.3f} | {:.1%} | {:.2f}, {:.2f} |".format(name, *np.mean(found, axis=0)), flush=True)


_UPDATES = (
    ("magic", SVC(gamma=0.1)),
    ("magic", SVC()),
    ("housing", SVR(gamma=0.1)),
    ("housing", SVR()),
    *((name, SVC(**datasets.PARAMETERS[name])) for name in ("ijcnn1", "a9a", "covtype", "mnist", "letter")),
    ("magic", OneClassSVM(nu=0.05, gamma=0.1)),
    ("magic", KernelClassifier("logistic", gamma=0.1)),
    ("housing", KernelRidge(kernel="rbf")),
)


def updates(folder):
    print("| Data | Model | Fresh fit, s | Update, s | Share | Difference over tol |\n" + "|---" * 6 + "|")
    for name, model in _UPDATES:
        X, y, X_test, _ = datasets.load(name, folder)
        earlier = clone(model).partial_fit(X[: (old := int(len(y) / 1.01))], y[:old])
        fresh_seconds, fresh = timed(clone(model).fit, X, y, repeats=3)
        seconds, updated = timed(_updated, earlier, X[old:], y[old:], repeats=3)
        difference = abs(updated.evaluate(X_test) - fresh.evaluate(X_test)).max() / model.tol
        times = f"{fresh_seconds:.2f} | {seconds:.2f} | {seconds / fresh_seconds:.2f}"
        print(f"| {name} | `{model}` | {times} | {difference:.1f} |", flush=True)


def _updated(model, X, y):
    return copy.copy(model).partial_fit(X, y)


def _microseconds(call):
    return f"{1e6 * np.median(timeit.repeat(call, number=1, repeat=500)):,.0f}"


def latency(_):
    print("| Model | `predict`, µs | onnxruntime, µs |\n|---|---|---|")
    X, y = make_classification(3000, 20, n_informative=10, random_state=0)
    table = pd.DataFrame(X).add_prefix("x").assign(plan=np.resize(["basic", "plus", "pro"], len(X)))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    print(f"| scikit-learn's SVC | {_microseconds(partial(svm.SVC().fit(X, y).predict, X[:1]))} | |")
    for model, rows in (
        (SVC(), X),
        (PreparedModel(SVC()), table),
        (AutoClassifier(), table),
        (AnomalyDetector(), table),
    ):
        session = onnxruntime.InferenceSession(to_onnx(model.fit(rows, y)).SerializeToString(), options)
        names = [given.name for given in session.get_inputs()]
        feed = {name: table[[name]][:1].to_numpy() if rows is table else X[:1] for name in names}
        times = (_microseconds(call) for call in (partial(model.predict, rows[:1]), partial(session.run, None, feed)))
        print(f"| `{type(model).__name__}` | {' | '.join(times)} |", flush=True)


SECTIONS = {each.__name__: each for each in (shapley, anomalies, updates, latency)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--data", type=Path, default=Path(), metavar="FOLDER")
    arguments = parser.parse_args()
    sections = [SECTIONS[name] for name in arguments.sections]
    warnings.simplefilter("ignore")
    warm_up()
    for section in sections:
        section(arguments.data)
        print()
