"""LIBSVM's own programs, which are the oracle for its formats, and small files to give them."""

import shutil
import subprocess

import numpy as np
import pytest

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-predict"), reason="needs LIBSVM's tools (libsvm-tools)")


def libsvm(line):
    """What a command such as `train -c 2 data` prints."""
    return subprocess.run(f"svm-{line}".split(), check=True, capture_output=True, text=True).stdout


def write_rows(path, X, y, serials=None):
    """With serial numbers, X is a kernel matrix, whose zeros are written too."""
    lines = []
    for i, (row, label) in enumerate(zip(X.tolist(), y.tolist(), strict=True)):
        pairs = [f"{j}:{value!r}" for j, value in enumerate(row, 1) if value or serials is not None]
        lines.append(" ".join([str(label), *([] if serials is None else [f"0:{serials[i]}"]), *pairs]) + "\n")
    path.write_text("".join(lines))


def problem(svm_type, classes=3, n=90):
    """Training rows and targets, then test rows and targets. Labels first appear out of order."""
    random = np.random.default_rng(svm_type)
    X = random.normal(size=(2 * n, 4)).round(3) * (random.random((2 * n, 4)) < 0.8)
    X[:, 3] += 3 * (svm_type == 2)  # about the origin, a linear one-class model is 0 and has no one solution
    noisy = X[:, :3] + 0.4 * random.normal(size=(2 * n, 3))
    y = np.array([5, -2, 3])[noisy[:, :classes].argmax(axis=1)] if svm_type < 2 else (noisy @ [1, -1, 0.5]).round(3)
    y[:classes] = [3, 5, -2][-classes:] if svm_type < 2 else y[:classes]
    return X[:n], (np.ones(n, int) if svm_type == 2 else y[:n]), X[n:], (np.ones(n, int) if svm_type == 2 else y[n:])


def write_problem(folder, svm_type, kernel_type, classes=3):
    """The files `train` and `test`; returns the arrays that they hold."""
    X, y, Z, truth = problem(svm_type, classes)
    if kernel_type == 4:
        X, Z = X @ X.T, Z @ X.T
    for name, rows, targets in (("train", X, y), ("test", Z, truth)):
        write_rows(folder / name, rows, targets, range(1, len(y) + 1) if kernel_type == 4 else None)
    return X, y, Z, truth
