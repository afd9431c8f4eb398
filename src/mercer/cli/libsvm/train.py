"""`mercer-svm-train`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from mercer.cli.console import UsageError
from mercer.cli.libsvm.fitting import LibsvmExamples, LibsvmOptions, Run, check_settings, fit, held_out
from mercer.cli.libsvm.tool import QUIET, Flag, Tool, switch, validation_lines
from mercer.cli.output import check_output
from mercer.errors import warn
from mercer.io import save_libsvm
from mercer.io.data.libsvm import LibsvmRows, read_libsvm
from mercer.io.libsvm_models.files import CONSTANTS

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
    """A flag for any number. As in LIBSVM, a constant's range is checked later, and only if the model uses it."""
    return Flag(name, "a number", lambda value: True)


def _positive(name: str) -> Flag:
    return Flag(name, "a number above 0", lambda value: 0 < value < math.inf)


_FLAGS = {
    "-s": _choice("s"),
    "-t": _choice("t"),
    "-d": Flag("degree", "a whole number", lambda value: abs(value) < 2**31, int),
    "-g": _any("gamma"),
    "-r": _any("coef0"),
    "-c": _any("C"),
    "-n": _any("nu"),
    "-p": _any("epsilon"),
    "-m": _positive("cache_size"),
    "-e": _positive("tol"),
    "-h": switch("shrinking"),
    "-b": switch("probability"),
    "-w": Flag("weights", "a weight", lambda value: True, labelled=True),
    "-v": Flag("folds", "a number of folds, 2 or more", lambda value: value >= 2, int),
    "-q": QUIET,
}
_KERNEL_FLAGS = {
    "-d": Flag("degree", "a whole number, 0 or more", lambda value: value >= 0),
    "-g": Flag("gamma", "a number, 0 or more", lambda value: 0 <= value < math.inf),
    "-r": Flag("coef0", "a finite number", math.isfinite),
}


def train(data_file: str, model_file: str | None = None, folds: int = 0, quiet: bool = False, **flags: Any) -> None:
    settings, target = _with_used_constants(LibsvmOptions(**flags)), Path(model_file or f"{Path(data_file).name}.model")
    if not folds:
        if data_file == "-" and model_file is None:
            raise UsageError("standard input has no name to give the model. Add a model_file.")
        check_output(target, data_file, kind="a LIBSVM model")
    rows = read_libsvm(data_file)
    examples = LibsvmExamples.of(rows, settings)
    settings = replace(settings, gamma=settings.gamma or 1 / max(1, rows.largest_index))
    settings = replace(settings, weights=_used_weights(settings, rows))
    check_settings(examples, settings)
    if folds:
        if folds > len(rows):
            warn(f"there are more folds than rows, so each of the {len(rows)} rows is held out alone.")
        predicted = held_out(examples, settings, folds, Run(None if quiet else print))
        print(*validation_lines(predicted, examples.y, settings.is_regression), sep="\n")
        return
    lines: list[str] = []  # printed last, so that a reader who stops early, such as `head`, does not cost the model
    save_libsvm(fit(examples, settings, Run(None if quiet else lines.append)), target)
    for line in lines:
        print(line)


def _with_used_constants(settings: LibsvmOptions) -> LibsvmOptions:
    """Check the constants that the kernel uses, and give the others their defaults."""
    for word, flag in _KERNEL_FLAGS.items():
        if flag.name in CONSTANTS.get(settings.kernel, ()):
            flag.value(word, [str(getattr(settings, flag.name))])
        else:
            settings = replace(settings, **{flag.name: getattr(LibsvmOptions, flag.name)})
    return settings


def _used_weights(settings: LibsvmOptions, rows: LibsvmRows) -> tuple[tuple[int, float], ...]:
    """Check the weights that have an effect, and leave out the others."""
    if settings.weights and settings.svm_type != "c_svc":
        warn("-w is ignored: as in LIBSVM, it is only for C-SVC.")
        return ()
    absent = {label for label, _ in settings.weights if label not in rows.labels}
    for label in absent:
        warn(f"-w{label} is ignored: {rows.file} has no such class.")
    weights = tuple((label, weight) for label, weight in settings.weights if label not in absent)
    for label, weight in weights:
        if not 0 <= weight < math.inf:
            raise UsageError(f"-w{label} must be followed by a weight, 0 or more, not {weight:g}.")
    return weights


main = Tool(_USAGE, _FLAGS, range(1, 3), train)
