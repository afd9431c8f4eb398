"""Public data sets for the benchmarks, read from a folder that the user names.

Each file may be plain, or compressed as .xz, .bz2 or .gz.

| Name | Files | Source |
|---|---|---|
| a9a, ijcnn1, svmguide1 | NAME.train.svm, NAME.test.svm | the LIBSVM data collection |
| reuters | reuters_moneyfx.train.svm, reuters_moneyfx.test.svm | Reuters-21578, money-fx, with LASVM's features |
| covtype | covtype.csv, with the target `Cover_Type` | UCI Machine Learning Repository |
| letter | letter.csv, with the target `lettr` | UCI Machine Learning Repository |
| mnist | mnist.train.csv, mnist.test.csv, with the target `label` | LeCun, Cortes and Burges |
| adult | adult.train.csv, with the target `income` | UCI Machine Learning Repository |
| housing | california_housing.csv, with the target `median_house_value` | Pace and Barry |
| magic, abalone, casp | NAME.csv, with the targets `class`, `rings` and `RMSD` | UCI Machine Learning Repository |
| phoneme | phoneme.csv, with the target `oral` | the ELENA project |
| mammography | mammography.csv, with the target `calcified` | Woods and others |
| cpusmall | cpusmall.csv, with the target `usr` | Delve's comp-activ |
| news20 | news20.train.svm, news20.test.svm | 20 Newsgroups, as counts of words |
"""

from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from mercer.io.data.source import open_source


class Data(NamedTuple):
    """Float64 features, scaled as is usual for the set. They are C-ordered arrays, or CSR for text."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray


def load(name, folder, rows=None):
    """A data set, with `rows` training rows in place of its usual number."""
    reader, usual = _SETS[name]
    return reader(Path(folder), rows or usual)


def find(folder, name):
    for path in (folder / (name + suffix) for suffix in ("", ".xz", ".bz2", ".gz")):
        if path.is_file():
            return path
    raise SystemExit(f"{folder} has no {name}, plain or compressed. benchmarks/datasets.py lists the files.")


def _libsvm(stem, features, dense=True):
    def part(folder, split):
        with open_source(find(folder, f"{stem}.{split}.svm")) as source:
            X, y = load_svmlight_file(BytesIO(b"".join(source.blocks)), n_features=features)
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)  # the peers take no others
        return X.toarray() if dense else X, y

    def reader(folder, rows):
        X, y = part(folder, "train")
        return Data(X[:rows], y[:rows], *part(folder, "test"))

    return reader


def _svmguide1(folder, rows):
    """Scaled to [-1, 1], as in LIBSVM's guide."""
    X, y, X_test, y_test = _libsvm("svmguide1", 4)(folder, rows)
    scaler = MinMaxScaler((-1, 1)).fit(X)
    return Data(scaler.transform(X), y, scaler.transform(X_test), y_test)


def _shuffled(table):
    """The files are in the order of collection, so their first rows are not a fair sample."""
    return table.sample(frac=1, random_state=0)


def _split(features, y, rows, test_rows, scaler):
    """The first rows train, and those after them test. The scaler sees only the former."""
    X, y = features.iloc[: rows + test_rows].to_numpy(np.float64), np.asarray(y)[: rows + test_rows]
    X = np.ascontiguousarray(scaler.fit(X[:rows]).transform(X))
    return Data(X[:rows], y[:rows], X[rows:], y[rows:])


def covtype(folder, rows, test_rows=20_000):
    """Class 2 against the rest, as in LIBSVM's covtype.binary."""
    table = _shuffled(pd.read_csv(find(folder, "covtype.csv"), dtype=np.int16))
    signs = 2 * (table["Cover_Type"] == 2) - 1
    return _split(table.drop(columns="Cover_Type"), signs, rows, test_rows, MinMaxScaler())


def _letter(folder, rows):
    table = pd.read_csv(find(folder, "letter.csv"))
    labels = np.unique(table["lettr"], return_inverse=True)[1]
    return _split(table.drop(columns="lettr"), labels, rows, 5_000, MinMaxScaler((-1, 1)))


def _mnist(folder, rows):
    def part(split, rows):
        table = pd.read_csv(find(folder, f"mnist.{split}.csv"), dtype=np.uint8, nrows=rows)
        return np.ascontiguousarray(table.drop(columns="label")) / 255.0, table["label"].to_numpy(np.int64)

    return Data(*part("train", rows), *part("test", None))


def _housing(folder, rows):
    """The numeric columns of the complete rows; prices are in units of $100,000."""
    table = _shuffled(pd.read_csv(find(folder, "california_housing.csv")).dropna()).select_dtypes("number")
    prices = table["median_house_value"] / 100_000
    return _split(table.drop(columns="median_house_value"), prices, rows, 4_000, StandardScaler())


def _table(stem, target):
    """Standardised, with one-hot categories. The rows that do not train, up to 4,000, test."""

    def reader(folder, rows):
        table = _shuffled(pd.read_csv(find(folder, f"{stem}.csv")))
        y = table.pop(target)
        return _split(pd.get_dummies(table), y, rows, 4000, StandardScaler())

    return reader


def _news20(folder, rows):
    X, y, X_test, y_test = _libsvm("news20", 56_436, dense=False)(folder, rows)
    weighting = TfidfTransformer().fit(X)
    return Data(weighting.transform(X), y, weighting.transform(X_test), y_test)


# Each set's reader, and its usual number of training rows. None means all that its training file has.
_SETS = {
    "a9a": (_libsvm("a9a", 123), None),
    "ijcnn1": (_libsvm("ijcnn1", 22), None),
    "covtype": (covtype, 50_000),
    "letter": (_letter, 15_000),
    "mnist": (_mnist, 20_000),
    "housing": (_housing, 16_000),
    "reuters": (_libsvm("reuters_moneyfx", 8315, dense=False), None),
}
NAMES = tuple(_SETS)
_SETS |= {
    "svmguide1": (_svmguide1, None),
    "magic": (_table("magic", "class"), 16_000),
    "phoneme": (_table("phoneme", "oral"), 4400),
    "cpusmall": (_table("cpusmall", "usr"), 6600),
    "abalone": (_table("abalone", "rings"), 3400),
    "casp": (_table("casp", "RMSD"), 42_000),
    "news20": (_news20, None),
}
REGRESSIONS = ("housing", "cpusmall", "abalone", "casp")

# The usual constants of a Gaussian SVM on each set, or those that a search chooses.
PARAMETERS = {
    "a9a": {"C": 32, "gamma": 2**-7},
    "ijcnn1": {"C": 32, "gamma": 2},
    "covtype": {"C": 32, "gamma": 32},
    "letter": {"C": 16, "gamma": 4},
    "mnist": {"C": 10, "gamma": 0.02},
    "housing": {"C": 10, "gamma": 0.5, "epsilon": 0.1},
    "svmguide1": {"C": 2, "gamma": 2},
    "reuters": {"C": 8, "gamma": 0.5},
    "magic": {"C": 64, "gamma": 2**-4},
    "phoneme": {"C": 16, "gamma": 4},
    "cpusmall": {"C": 1024, "gamma": 2**-6, "epsilon": 1},
    "abalone": {"C": 128, "gamma": 2**-5, "epsilon": 1},
}
