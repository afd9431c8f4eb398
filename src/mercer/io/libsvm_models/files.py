"""Reading and writing LIBSVM's model files.

Unlike LIBSVM, the reader notices when a file is cut short. The writer gives every number the digits that read back as
the same float64.
"""

import dataclasses
import itertools
import math
import re
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from mercer.compute.arrays import Array, Floats, Matrix
from mercer.errors import DataError, ModelFileError, place, quoted
from mercer.io.data.libsvm import MAX_INDEX, LibsvmRows, filled_lines, joined, parse_chunks
from mercer.io.data.source import ByteSource, Lines, Origin, open_source, text_lines
from mercer.io.libsvm_models.conversion import as_libsvm
from mercer.io.libsvm_models.model import (
    DENSITY_MARKS,
    KERNEL_NAMES,
    MAX_CLASSES,
    MAX_VECTORS,
    SVM_TYPES,
    LibsvmModel,
    check_model,
    is_usable,
)
from mercer.io.writing import PathLike, whole_file

_KERNEL_TYPES = dict(zip(KERNEL_NAMES, ("linear", "polynomial", "rbf", "sigmoid", "precomputed"), strict=True))
CONSTANTS = {"poly": ("degree", "gamma", "coef0"), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0")}
_LISTS = ("rho", "label", "probA", "probB", "prob_density_marks", "nr_sv")  # in the file's order

_SINGLES = ("degree", "gamma", "coef0", "nr_class", "total_sv")
_WHOLE = ("degree", "nr_class", "total_sv", "label", "nr_sv")
_NAMES = {"svm_type": SVM_TYPES, "kernel_type": tuple(_KERNEL_TYPES.values())}
_LIMITS = {"nr_class": MAX_CLASSES, "total_sv": MAX_VECTORS}
_BATCH_BYTES = 1 << 18  # of support vectors that are parsed at once, as much as a block of data
_WORD = re.compile(rb"\S++")
_LONGEST_WORD = 2000  # bytes; a float64 that is written out in full has under 1,100


@dataclasses.dataclass(frozen=True)
class _Field:
    """The values on one line of the header."""

    values: Array
    where: str


def load_libsvm(path: Origin, index_base: int | None = None) -> LibsvmModel:
    """Read a model in LIBSVM's format. `mercer.load` does so too, but cannot be told the first index.

    Parameters
    ----------
    path : str, path-like or file object
        The file, which may be compressed.
    index_base : {0, 1} or None, default=None
        The index of X's first column. None is 1, unless a support vector has the index 0. Give 0 if the training file
        counted from 0, since no support vector need show that.

    Returns
    -------
    LibsvmModel
        The model, which predicts as `svm-predict` does.

    Raises
    ------
    ModelFileError
        If the file is not such a model, is damaged or cut short, or has over 3,000 classes or 10 million support
        vectors.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> from pathlib import Path
    >>> from mercer.io import load_libsvm
    >>> lines = ["svm_type epsilon_svr", "kernel_type linear", "nr_class 2", "total_sv 1", "rho -1", "SV", "2 1:1 2:3"]
    >>> _ = Path("line.model").write_text("\\n".join(lines) + "\\n")
    >>> load_libsvm("line.model").predict([[1, 0], [0, 1]])  # f = 2 (x₀ + 3 x₁) + 1
    array([3., 7.])
    """
    with open_source(path) as source:
        if not is_libsvm_model(source):
            raise ModelFileError(f"{source.name} is not a LIBSVM model file, which starts with svm_type.")
        return read_model(source, index_base)


def is_libsvm_model(source: ByteSource) -> bool:
    return re.match(rb"\W*svm_type\s", source.head[:256].replace(b"\0", b"")) is not None


def read_model(source: ByteSource, index_base: int | None = None) -> LibsvmModel:
    try:
        blocks = text_lines(dataclasses.replace(source, blocks=_ending_in_line_break(source)))
        lines = itertools.chain.from_iterable(map(filled_lines, blocks))
        return _model(_header(lines, source.name), lines, source.name, index_base)
    except DataError as error:
        raise ModelFileError(str(error)) from None
    except ValueError as error:
        raise ModelFileError(f"{source.name} is damaged: {str(error).rstrip('.')}. Copy or train it again.") from None


def _ending_in_line_break(source: ByteSource) -> Iterator[bytes]:
    ending = b""
    for block in source.blocks:
        ending = block.rstrip(b"\0 \t")[-1:] or ending
        yield block
    if ending not in (b"\n", b"\r"):
        raise DataError(f"{source.name} is cut short: its last line has no line break. Copy it again.")


def _header(lines: Iterator[tuple[int, bytes]], file: str) -> dict[str, _Field]:
    header: dict[str, _Field] = {}
    for number, line in lines:
        where, words = place(file, number), _words(line)
        key = next(words, "")
        if key == "SV" and not any(words):
            return header
        if key in header or key not in (*_NAMES, *_SINGLES, *_LISTS):
            raise DataError(f"{where}: {quoted(key)} does not belong here in a LIBSVM model.")
        if key in _NAMES:
            values = np.array(list(itertools.islice(words, 2)))
            if " ".join(values) not in _NAMES[key]:
                raise DataError(f"{where}: {key} must be one of {', '.join(_NAMES[key])}.")
        else:
            classes = int(header["nr_class"].values[0]) if "nr_class" in header else MAX_CLASSES
            values = _header_numbers(words, key, max(DENSITY_MARKS, classes * (classes - 1) // 2), where)
        header[key] = _Field(values, where)
    raise DataError(f"{file} is cut short: it has no line SV. Copy it again.")


def _words(line: bytes) -> Iterator[str]:
    """The words one at a time, so that a line of far too many is never split whole."""
    for word in _WORD.finditer(line):
        if word.end() - word.start() > _LONGEST_WORD:
            raise ValueError(f"its header has a word of more than {_LONGEST_WORD:,} characters")
        yield from word[0].decode().split()


def _header_numbers(words: Iterator[str], key: str, most: int, where: str) -> Array:
    values = np.fromiter((_number(word, key, where) for word in itertools.islice(words, most + 1)), float)
    if key in _SINGLES and len(values) != 1:
        raise DataError(f"{where}: {key} must have one value.")
    if len(values) > most:
        raise DataError(f"{where}: {key} has more values than the model has classes for. Copy or train it again.")
    if key in _LIMITS and not 0 <= values[0] <= _LIMITS[key]:
        raise DataError(
            f"{where}: {key} is {values[0]:,.0f}, and must be from 0 to the limit of {_LIMITS[key]:,}. "
            "Copy the file again, or train a smaller model."
        )
    if key in _WHOLE and ((values != values.round()) | (abs(values) > 2**31)).any():
        raise DataError(f"{where}: {key} takes only whole numbers of 32 bits.")
    return values.astype(np.int64) if key in _WHOLE else values


def _number(word: str, key: str, where: str) -> float:
    """A number as C prints it, and so with no underscore. Microsoft's library prints a NaN as -nan(ind)."""
    try:
        return float(word.replace("_", "?").replace("nan(ind)", "nan"))
    except ValueError:
        raise _not_finite(key, where) from None


def _not_finite(key: str, where: str) -> DataError:
    return DataError(f"{where}: {key} has a value that is not a finite number. Train the model again.")


def _model(header: dict[str, _Field], lines: Iterator[tuple[int, bytes]], file: str, base: int | None) -> LibsvmModel:
    def single(key: str) -> Any:
        if key not in header:
            raise ValueError(f"it has no line {key}")
        return header[key].values[0].item()

    kernel = KERNEL_NAMES[_NAMES["kernel_type"].index(single("kernel_type"))]
    constants = CONSTANTS.get(kernel, ())
    model = LibsvmModel(single("svm_type"), kernel, **{key: single(key) for key in constants})
    for key in (*constants, *_LISTS):
        if key in header and not is_usable(header[key].values, key, model.svm_type):
            raise _not_finite(key, header[key].where)
    for key in _LISTS:
        empty = np.zeros(0, np.int64 if key in _WHOLE else float)
        setattr(model, f"{key}_", header[key].values if key in header else empty)
    k, total = single("nr_class"), single("total_sv")
    if k < 1 or k != (len(model.label_) if model.is_classifier else 2):
        raise ValueError(f"nr_class is {k}, which does not fit its svm_type and labels")
    model.empty_probabilities = k == 1 and "probA" in header and "probB" in header
    model.sv_coef_, rows = _vectors(itertools.islice(lines, total + 1), k - 1, file)
    if (found := len(model.sv_coef_)) != total:
        raise DataError(
            f"{file} is damaged or cut short: total_sv is {total}, but {'more' if found > total else found} follow. "
            "Copy it again."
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
    """Each line's coefficients, and its features."""
    if (first := next(lines, None)) is None:
        return np.zeros((0, width)), None
    coef = array("d")
    rows = joined(list(parse_chunks(_as_data(itertools.chain([first], lines), width, coef, file), file)))
    return np.frombuffer(coef).reshape(len(rows), width), rows


def _as_data(lines: Iterator[tuple[int, bytes]], width: int, coef: "array[float]", file: str) -> Iterator[Lines]:
    """Yield the support vectors as lines of data with the label 0, and append their coefficients to `coef`."""
    texts: list[bytes] = []
    first = last = size = 0
    for number, line in lines:
        size += number - last + len(line)
        if texts and size > _BATCH_BYTES:
            yield Lines(first, b"".join(texts))
            texts.clear()
        if not texts:
            first, last, size = number, number - 1, len(line)
        words = line.split(None, width)
        features = words.pop() if len(words) > width else b""
        if len(words) < width or b":" in b"".join(words):
            raise DataError(f"{place(file, number)}: a support vector must start with {width} coefficients.")
        coef.extend(_coefficients(words, place(file, number)))
        # The blank lines and the padding keep the lines and columns in messages.
        texts += [b"\n" * (number - last - 1), b"0 ".ljust(len(line) - len(features)), features, b"\n"]
        last = number
    yield Lines(first, b"".join(texts))


def _coefficients(words: list[bytes], where: str) -> list[float]:
    try:
        values = [float(word.replace(b"_", b"?")) for word in words]
    except ValueError:
        values = [math.nan]
    if not all(map(math.isfinite, values)):
        raise _not_finite("SV", where)
    return values


def _serials(rows: LibsvmRows) -> Array:
    values = rows.values
    if (rows.counts != 1).any() or rows.indices.any() or ((values != values.round()) | (abs(values) > MAX_INDEX)).any():
        raise ValueError("with a precomputed kernel, each support vector must be 0:serial")
    return values.astype(np.intp)


def save_libsvm(model: BaseEstimator, path: PathLike) -> None:
    """Write a model that LIBSVM's `svm-predict` reads. The file appears whole or not at all.

    Parameters
    ----------
    model : estimator
        A fitted kernel machine with a linear, polynomial, Gaussian, sigmoid or precomputed kernel, or a `LibsvmModel`.
        It may be a search's best, or be in a pipeline or a `PreparedModel` that does nothing else.
    path : str or path-like
        The file to write. One that exists is replaced.

    Raises
    ------
    ModelFileError
        If the format cannot hold the model exactly. It has no preprocessing, threshold or other kernel, no labels but
        32-bit integers, no null space beyond the constant, and no regression of several outputs.
    NotFittedError
        If the model is not fitted.
    TypeError
        If `model` is not a model.

    See Also
    --------
    mercer.save : It writes Mercer's own format, which holds all of those.

    Examples
    --------
    >>> from pathlib import Path
    >>> from mercer import SVC
    >>> from mercer.io import save_libsvm
    >>> save_libsvm(SVC(gamma=0.5).fit([[0], [3]], [-1, 1]), "small.model")
    >>> Path("small.model").read_text().splitlines()[:5]
    ['svm_type c_svc', 'kernel_type rbf', 'gamma 0.5', 'nr_class 2', 'total_sv 2']
    """
    contents = as_libsvm(model)
    with whole_file(path) as stream:
        stream.writelines(line.encode() for line in _lines(contents))


def data_lines(heads: Iterable[str], X: Matrix, index_base: int, style: str) -> Iterator[str]:
    """`head index:value ...` for each row of a CSR matrix, with the values in a %-style. Zeros are left out."""
    for head, start, stop in zip(heads, X.indptr[:-1].tolist(), X.indptr[1:].tolist(), strict=True):
        kept = start + X.data[start:stop].nonzero()[0]
        pairs = [0] * (2 * len(kept))
        pairs[::2], pairs[1::2] = (X.indices[kept] + np.int64(index_base)).tolist(), X.data[kept].tolist()
        yield f"{head} {f'%d:{style} ' * len(kept) % tuple(pairs)}\n"


def _lines(model: LibsvmModel) -> Iterator[str]:
    yield f"svm_type {model.svm_type}\nkernel_type {_KERNEL_TYPES[model.kernel]}\n"
    for name in CONSTANTS.get(model.kernel, ()):
        yield f"{name} {getattr(model, name)}\n"
    yield f"nr_class {model.sv_coef_.shape[1] + 1}\ntotal_sv {len(model.sv_coef_)}\n"
    always = ("rho", "probA", "probB") if model.empty_probabilities else ("rho",)
    for name in _LISTS:
        if len(values := getattr(model, f"{name}_")) or name in always:
            yield " ".join([name, *map(repr, values.tolist())]) + "\n"
    yield "SV\n"
    heads, vectors = (" ".join(map(repr, row.tolist())) for row in model.sv_coef_), model.support_vectors_
    if sparse.issparse(vectors):
        yield from data_lines(heads, vectors, model.index_base, "%r")
    else:
        yield from (f"{head} 0:{row + 1} \n" for head, row in zip(heads, vectors.tolist(), strict=True))
