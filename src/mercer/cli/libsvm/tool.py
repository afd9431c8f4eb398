"""The conventions of LIBSVM's tools, on which scripts rely.

Flags have one letter and their values may be negative, every error exits with 1, and scores are printed in fixed words.
"""

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mercer.cli.console import UsageError, plain_messages
from mercer.compute.arrays import Array, Floats
from mercer.errors import quoted
from mercer.io.libsvm_models.model import LibsvmModel


@dataclass(frozen=True)
class Flag:
    """A flag, and the values that follow it."""

    name: str
    wanted: str = ""
    accepts: Callable[[float], bool] | None = None  # None for a file's name
    kind: type = float
    count: int = 1
    labelled: bool = False  # written with a number attached, as in -w-1, and given any number of times

    def value(self, word: str, words: Sequence[str]) -> Any:
        if len(words) < self.count:
            raise UsageError(f"{word} must be followed by {self.wanted}.")
        if self.accepts is None:
            return words[0] if words else True
        numbers = [n for n in map(_number, words) if n is not None]
        if len(numbers) < len(words) or not all(
            self.accepts(n) and (self.kind is float or n.is_integer()) for n in numbers
        ):
            raise UsageError(f"{word} must be followed by {self.wanted}, not {quoted(' '.join(words))}.")
        return self.kind(numbers[0]) if self.count == 1 else tuple(numbers)


def switch(name: str) -> Flag:
    return Flag(name, "0 or 1", lambda value: value in (0, 1), bool)


QUIET = Flag("quiet", count=0)


@dataclass(frozen=True)
class Tool:
    """A command that parses its arguments as LIBSVM does, and calls `work` with the file names and the flags."""

    usage: str
    flags: Mapping[str, Flag]
    files: range
    work: Callable[..., None]

    def __call__(self, arguments: Sequence[str] | None = None) -> None:
        words = list(sys.argv[1:] if arguments is None else arguments)
        if not words or "--help" in words or words == ["-h"]:
            print(self.usage, end="")
            raise SystemExit(0 if words else 1)
        with plain_messages():
            try:
                files, options = self._parse(words)
                self.work(*files, **options)
                sys.stdout.flush()
            except UsageError as error:
                raise ValueError(error) from None
            except BrokenPipeError:  # the reader, such as `head`, has had enough
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                raise SystemExit(1) from None

    def _parse(self, words: list[str]) -> tuple[list[str], dict[str, Any]]:
        files: list[str] = []
        options: dict[str, Any] = {}
        while words:
            word = words.pop(0)
            if word == "-" or not word.startswith("-"):
                files.append(word)
                continue
            flag = self.flags.get(word[:2])
            if flag is None or (len(word) > 2 and not flag.labelled):
                raise UsageError(f"there is no flag {quoted(word)}. --help lists them.")
            value, words = flag.value(word, words[: flag.count]), words[flag.count :]
            if flag.labelled:
                if (label := _number(word[2:])) is None or not label.is_integer():
                    raise UsageError(
                        f"{quoted(word)} needs a class's label attached, as in {word[:2]}1 or {word[:2]}-1."
                    )
                value = (*options.get(flag.name, ()), (int(label), value))
            options[flag.name] = value
        if len(files) not in self.files:
            raise UsageError(f"{len(files)} file names were given. {self.usage.splitlines()[0]}")
        return files, options


def _number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


def error_model(model: LibsvmModel, space: str = "") -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={space}{model.probA_[0]:g}"
    )


def validation_lines(predicted: Array, y: Floats, regression: bool) -> list[str]:
    if not regression:
        return [f"Cross Validation Accuracy = {100 * np.mean(predicted == y):g}%"]
    return [f"Cross Validation {line}" for line in _regression_lines(predicted, y)]


def prediction_lines(predicted: Array, y: Floats, regression: bool) -> list[str]:
    if regression:
        return [f"{line} (regression)" for line in _regression_lines(predicted, y)]
    right = np.count_nonzero(predicted == y)
    return [f"Accuracy = {right / len(y) * 100:g}% ({right}/{len(y)}) (classification)"]


def _regression_lines(predicted: Floats, y: Floats) -> list[str]:
    with np.errstate(all="ignore"):
        error = np.mean((predicted - y) ** 2)
        correlation = np.corrcoef(predicted, y)[0, 1] if np.ptp(y) and np.ptp(predicted) else math.nan
    return [f"Mean squared error = {error:g}", f"Squared correlation coefficient = {correlation**2:g}"]
