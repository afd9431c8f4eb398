"""`mercer-svm-predict`."""

from pathlib import Path

import numpy as np

from mercer.cli.console import UsageError
from mercer.cli.libsvm import report
from mercer.cli.libsvm.fitting import predictions
from mercer.cli.libsvm.tool import QUIET, Tool, switch
from mercer.cli.output import check_output
from mercer.compute.arrays import Array, Floats, Matrix
from mercer.io import DataError, LibsvmModel, load_libsvm
from mercer.io.data.libsvm import LibsvmRows, libsvm_chunks
from mercer.io.writing import whole_file

_USAGE = """\
Usage: mercer-svm-predict [options] test_file model_file output_file
Write a LIBSVM model's prediction for each row, and print its score.

  -b 0|1  write probabilities too, and predict the likeliest class (default 0)
  -q      print nothing
"""


def predict(data_file: str, model_file: str, output_file: str, probability: bool = False, quiet: bool = False) -> None:
    check_output(Path(output_file), data_file, model_file)
    model = load_libsvm(model_file, index_base=0)  # every index is then its own column, in the data too
    if probability and not model.has_probabilities:
        raise UsageError(f"{model_file} has no probabilities. Train it with -b 1, or predict without.")
    predicted, truth = [], []
    with whole_file(output_file) as output:
        if probability and not model.is_regressor:
            header = " ".join(map(str, ["labels", *model.label_])) if model.is_classifier else "label normal outlier"
            output.write(f"{header}\n".encode())
        for rows in libsvm_chunks(data_file):
            values, chances = predictions(model, _features(rows, model), probability)
            output.write(_text(values, chances).encode())
            predicted.append(values)
            truth.append(rows.labels)
    if not quiet:
        if probability and model.is_regressor:
            print(report.error_model(model))
        elif not probability and len(model.probA_) + len(model.prob_density_marks_):
            print("Model supports probability estimates, but disabled in prediction.")
        print(*report.prediction_lines(np.concatenate(predicted), np.concatenate(truth), model.is_regressor), sep="\n")


def _features(rows: LibsvmRows, model: LibsvmModel) -> Matrix:
    if model.kernel != "precomputed":
        return rows.matrix(0)
    if rows.largest_index < model.n_features_in_:
        raise DataError(
            f"{rows.file} has kernel values up to index {rows.largest_index}, but the model needs "
            f"{model.n_features_in_}. Give each row its value against every training row."
        )
    return rows.kernel_matrix()[1]


def _text(values: Array, chances: Floats | None) -> str:
    table = values[:, None] if chances is None else np.c_[values, chances]
    return ("%.17g" + " %g" * (table.shape[1] - 1) + "\n") * len(table) % tuple(table.ravel().tolist())


main = Tool(_USAGE, {"-b": switch("probability"), "-q": QUIET}, range(3, 4), predict)
