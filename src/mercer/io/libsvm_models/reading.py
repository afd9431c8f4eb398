"""Reading a LIBSVM model file. Unlike LIBSVM, this notices when one is cut short."""

import dataclasses
import itertools
import re
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Array, Floats
from mercer.io.data.errors import DataError, place, quoted
from mercer.io.data.libsvm import MAX_INDEX, LibsvmRows, joined, parse_chunks
from mercer.io.data.source import Lines, Origin, Source, open_source, text_lines
from mercer.io.libsvm_models.model import KERNELS, SVM_TYPES, LibsvmModel, check_model
from mercer.io.models.errors import ModelFileError

KERNEL_TYPES = dict(zip(KERNELS, ("linear", "polynomial", "rbf", "sigmoid", "precomputed"), strict=True))
CONSTANTS = {"poly": ("degree", "gamma", "coef0"), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0")}
LISTS = ("rho", "label", "probA", "probB", "prob_density_marks", "nr_sv")  # in the file's order

_SINGLES = ("degree", "gamma", "coef0", "nr_class", "total_sv")
_WHOLE = ("degree", "nr_class", "total_sv", "label", "nr_sv")
_NAMES = {"svm_type": SVM_TYPES, "kernel_type": tuple(KERNEL_TYPES.values())}
_LINES_PER_BLOCK = 512


def load_libsvm(path: Origin, index_base: int | None = None) -> LibsvmModel:
    """Read a model in LIBSVM's format, as `mercer.load` does.

    Parameters
    ----------
    index_base : {0, 1}, optional
        The index of X's first column. By default it is 1, unless a support vector has the index 0.
    """
    with open_source(path) as source:
        if not is_libsvm_model(source):
            raise ModelFileError(f"{source.name} is not a LIBSVM model file, which starts with svm_type.")
        return read_model(source, index_base)


def is_libsvm_model(source: Source) -> bool:
    return re.match(rb"\W*svm_type\s", source.head[:256].replace(b"\0", b"")) is not None


def read_model(source: Source, index_base: int | None = None) -> LibsvmModel:
    try:
        content = b"".join(source.blocks)
        if not content[-256:].rstrip(b"\0 \t").endswith((b"\n", b"\r")):
            raise DataError(f"{source.name} is cut short: its last line has no line break. Copy it again.")
        blocks = text_lines(dataclasses.replace(source, blocks=iter([content])))
        lines = enumerate((line for block in blocks for line in block.content.split(b"\n")[:-1]), 1)
        return _model(_header(lines, source.name), lines, source.name, index_base)
    except DataError as error:
        raise ModelFileError(str(error)) from None
    except ValueError as error:
        raise ModelFileError(f"{source.name} is damaged: {str(error).rstrip('.')}. Copy or train it again.") from None


def _header(lines: Iterator[tuple[int, bytes]], file: str) -> dict[str, Array]:
    header: dict[str, Array] = {}
    for number, line in lines:
        key, *words = line.decode().split() or [""]
        if key == "SV" and not words:
            return header
        if key in header or key not in ("", *_NAMES, *_SINGLES, *LISTS):
            raise DataError(f"{place(file, number)}: {quoted(key)} does not belong here in a LIBSVM model.")
        if key in _NAMES and " ".join(words) not in _NAMES[key]:
            raise DataError(f"{place(file, number)}: {key} must be one of {', '.join(_NAMES[key])}.")
        if key:
            header[key] = np.array(words) if key in _NAMES else _numbers(words, key, place(file, number))
    raise DataError(f"{file} is cut short: it has no line SV. Copy it again.")


def _numbers(words: list[str], key: str, where: str) -> Array:
    try:
        values = np.array(words, float)
    except ValueError:
        values = np.array([np.nan])
    if not np.isfinite(values).all() or any("_" in word for word in words):
        raise DataError(f"{where}: {key} has a value that is not a finite number. Train the model again.")
    if key in _SINGLES and len(values) != 1:
        raise DataError(f"{where}: {key} must have one value, and has {len(values)}.")
    if key in _WHOLE and ((values != values.round()) | (abs(values) > 2**31)).any():
        raise DataError(f"{where}: {key} takes only whole numbers of 32 bits.")
    return values.astype(np.int64) if key in _WHOLE else values


def _model(header: dict[str, Array], lines: Iterator[tuple[int, bytes]], file: str, base: int | None) -> LibsvmModel:
    def single(key: str) -> Array:
        if key not in header:
            raise ValueError(f"it has no line {key}")
        return header[key][0]

    kernel = KERNELS[_NAMES["kernel_type"].index(single("kernel_type"))]
    model = LibsvmModel(str(single("svm_type")), kernel)
    model.set_params(**{key: single(key).item() for key in CONSTANTS.get(kernel, ())})
    for key in LISTS:
        setattr(model, f"{key}_", header.get(key, np.zeros(0, np.int64 if key in _WHOLE else float)))
    k, total = int(single("nr_class")), int(single("total_sv"))
    if k < 1 or k != (len(model.label_) if model.is_classifier else 2):
        raise ValueError(f"nr_class is {k}, which does not fit its svm_type and labels")
    model.sv_coef_, rows = _vectors(lines, k - 1, file)
    if len(model.sv_coef_) != total:
        raise DataError(
            f"{file} is damaged or cut short: total_sv is {total}, but {len(model.sv_coef_)} follow. Copy it again."
        )
    if kernel == "precomputed":
        model.support_vectors_ = np.zeros(0, np.intp) if rows is None else _serials(rows) - 1
    else:
        model.index_base = base if base is not None else 1 if rows is None else rows.index_base
        width = 1 if rows is None else max(1, rows.largest_index + 1 - model.index_base)
        model.support_vectors_ = sparse.csr_array((0, 1)) if rows is None else rows.matrix(model.index_base, width)
    check_model(model)
    return model


def _vectors(lines: Iterator[tuple[int, bytes]], width: int, file: str) -> tuple[Floats, LibsvmRows | None]:
    """Each line's coefficients, and its features. With a label in place of the coefficients, it is a line of data."""
    coef, blocks = [], []
    while batch := list(itertools.islice(lines, _LINES_PER_BLOCK)):
        texts = []
        for number, line in batch:
            if words := line.split(None, width):
                if len(words) < width or b":" in b"".join(words[:width]):
                    raise DataError(f"{place(file, number)}: a support vector must start with {width} coefficients.")
                coef.append(_numbers([word.decode() for word in words[:width]], "SV", place(file, number)))
                line = b"0 " + b"".join(words[width:]).rjust(len(line) - 2)  # which keeps the columns in messages
            texts.append(line + b"\n")
        blocks.append(Lines(batch[0][0], b"".join(texts)))
    return np.reshape(coef, (len(coef), width)), joined(list(parse_chunks(blocks, file))) if coef else None


def _serials(rows: LibsvmRows) -> Array:
    values = rows.values
    if (rows.counts != 1).any() or rows.indices.any() or ((values != values.round()) | (abs(values) > MAX_INDEX)).any():
        raise ValueError("with a precomputed kernel, each support vector must be 0:serial")
    return values.astype(np.intp)
