"""`mercer-svm-predict`."""

from pathlib import Path

import numpy as np

from mercer.cli.console import UsageError
from mercer.cli.libsvm.fitting import predictions
from mercer.cli.libsvm.tool import QUIET, Tool, error_model, prediction_lines, switch
from mercer.cli.output import check_output
from mercer.compute.arrays import Array, Floats, Matrix
from mercer.io import LibsvmModel, load_libsvm
from mercer.io.data.libsvm import LibsvmRows, kernel_to_predict, libsvm_chunks
from mercer.io.writing import whole_file

_USAGE = """\
Usage: mercer-svm-predict [options] test_file model_file output_file
Write a LIBSVM model's prediction for each row, and print its score.

  -b 0|1  write probabilities too, and predict the likeliest class (default 0)
  -q      print nothing
"""
_BLOCK_NUMBERS = 1 << 20  # of the output that are made at once; with probabilities, a row has one for each class


def predict(data_file: str, model_file: str, output_file: str, probability: bool = False, quiet: bool = False) -> None:
    check_output(Path(output_file), data_file, model_file, kind="a list of predictions")
    model = load_libsvm(model_file, index_base=0)  # every index is then its own column, in the data too
    if probability and not model.has_probabilities:
        raise UsageError(f"{model_file} has no probabilities. Train it with -b 1, or predict without.")
    predicted, truth = [], []
    with whole_file(output_file) as output:
        if probability and not model.is_regressor:
            header = " ".join(map(str, ["labels", *model.label_])) if model.is_classifier else "label normal outlier"
            output.write(f"{header}\n".encode())
        for rows in libsvm_chunks(data_file):
            X, step = _features(rows, model), _BLOCK_NUMBERS // (1 + probability * len(model.label_))
            for start in range(0, len(rows), step):
                values, chances = predictions(model, X[start : start + step], probability)
                output.write(_text(values, chances).encode())
                predicted.append(values)
            truth.append(rows.labels)
    if not quiet:
        if probability and model.is_regressor:
            print(error_model(model))
        elif not probability and model.has_probabilities:
            print("Model supports probability estimates, but disabled in prediction.")
        print(*prediction_lines(np.concatenate(predicted), np.concatenate(truth), model.is_regressor), sep="\n")


def _features(rows: LibsvmRows, model: LibsvmModel) -> Matrix:
    return kernel_to_predict(rows, model.n_features_in_) if model.kernel == "precomputed" else rows.matrix(0)


def _text(values: Array, chances: Floats | None) -> str:
    table = values[:, None] if chances is None else np.c_[values, chances]
    return ("%.17g" + " %g" * (table.shape[1] - 1) + "\n") * len(table) % tuple(table.ravel().tolist())


main = Tool(_USAGE, {"-b": switch("probability"), "-q": QUIET}, range(3, 4), predict)
