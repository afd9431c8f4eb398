"""`mercer-svm-train`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from mercer.cli.console import UsageError
from mercer.cli.libsvm import report
from mercer.cli.libsvm.fitting import Examples, Settings, fit, held_out
from mercer.cli.libsvm.tool import QUIET, Flag, Tool, switch
from mercer.cli.output import check_output
from mercer.io import save_libsvm
from mercer.io.data.errors import warn
from mercer.io.data.libsvm import read_libsvm

_USAGE = """\
Usage: mercer-svm-train [options] training_file [model_file]
Fit a support vector machine, and write it as a LIBSVM model (by default, training_file.model in this folder).

  -s type     0 C-SVC (default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
  -t kernel   0 linear, 1 polynomial, 2 RBF (default), 3 sigmoid, 4 precomputed (rows start with 0:serial)
  -d degree   of the polynomial (gamma x.z + coef0)^degree (default 3)
  -g gamma    of every kernel but the linear (default 1 / the largest index)
  -r coef0    of the polynomial and sigmoid kernels (default 0)
  -c cost     C, for C-SVC and both SVRs (default 1)
  -n nu       for nu-SVC, one-class and nu-SVR (default 0.5)
  -p epsilon  the half-width of epsilon-SVR's tube (default 0.1)
  -m size     memory for kernel values, in MB (default 100)
  -e tol      the largest violation of the optimality conditions (default 0.001)
  -h 0|1      shrinking (default 1)
  -b 0|1      fit probabilities too (default 0)
  -wLABEL w   multiply that class's C by w, as in -w-1 5; for C-SVC
  -v n        print the score of n-fold cross-validation, and write no model
  -q          print nothing but that score
"""


def _choice(name: str) -> Flag:
    return Flag(name, "0, 1, 2, 3 or 4", lambda value: 0 <= value <= 4, int)


def _any(name: str) -> Flag:
    """Like LIBSVM, this checks a constant's range only if the model uses it."""
    return Flag(name, "a number", lambda value: not math.isnan(value))


def _positive(name: str) -> Flag:
    return Flag(name, "a number above 0", lambda value: 0 < value < math.inf)


_FLAGS = {
    "-s": _choice("s"),
    "-t": _choice("t"),
    "-d": Flag("degree", "a whole number", lambda value: 0 <= value < 2**31, int),
    "-g": Flag("gamma", "a number, 0 or more", lambda value: 0 <= value < math.inf),
    "-r": Flag("coef0", "a number", math.isfinite),
    "-c": _any("C"),
    "-n": _any("nu"),
    "-p": _any("epsilon"),
    "-m": _positive("cache_size"),
    "-e": _positive("tol"),
    "-h": switch("shrinking"),
    "-b": switch("probability"),
    "-w": Flag("weights", "a weight, 0 or more", lambda value: 0 <= value < math.inf, labelled=True),
    "-v": Flag("folds", "a number of folds, 2 or more", lambda value: value >= 2, int),
    "-q": QUIET,
}


def train(data_file: str, model_file: str | None = None, folds: int = 0, quiet: bool = False, **flags: Any) -> None:
    settings, target = Settings(**flags), Path(model_file or f"{Path(data_file).name}.model")
    if not folds:
        if data_file == "-" and model_file is None:
            raise UsageError("standard input has no name to give the model. Add a model_file.")
        check_output(target, data_file)
    rows = read_libsvm(data_file)
    examples = Examples.of(rows, settings)
    settings = replace(settings, gamma=settings.gamma or 1 / max(1, rows.largest_index))
    if settings.weights and settings.svm_type != "c_svc":
        warn("-w is ignored: as in LIBSVM, it is only for C-SVC.")
        settings = replace(settings, weights=())
    for label in {label for label, _ in settings.weights} - set(rows.labels):
        warn(f"-w{label} is ignored: {rows.file} has no such class.")
    if folds:
        if folds > len(rows):
            warn(f"there are more folds than rows, so each of the {len(rows)} rows is held out alone.")
        predicted = held_out(examples, settings, folds)
        print(*report.validation_lines(predicted, examples.y, settings.svm_type.endswith("svr")), sep="\n")
        return
    model, estimator = fit(examples, settings)
    save_libsvm(model, target)
    if not quiet:
        print(*report.training_lines(model, estimator, examples, settings), sep="\n")


main = Tool(_USAGE, _FLAGS, range(1, 3), train)
