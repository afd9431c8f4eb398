"""Writing a model in LIBSVM's format. Every number has the digits that read back as the same float64."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Matrix
from mercer.io.libsvm_models.conversion import as_libsvm
from mercer.io.libsvm_models.model import LibsvmModel
from mercer.io.libsvm_models.reading import CONSTANTS, KERNEL_TYPES, LISTS
from mercer.io.writing import PathLike, whole_file


def save_libsvm(model: Any, path: PathLike) -> None:
    """Write a model that LIBSVM's `svm-predict` reads. The file appears whole or not at all.

    A model that the format cannot hold exactly, such as one with preprocessing, raises a `ModelFileError`.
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
    yield f"svm_type {model.svm_type}\nkernel_type {KERNEL_TYPES[model.kernel]}\n"
    for name in CONSTANTS.get(model.kernel, ()):
        yield f"{name} {getattr(model, name)}\n"
    yield f"nr_class {model.sv_coef_.shape[1] + 1}\ntotal_sv {len(model.sv_coef_)}\n"
    always = ("rho", "probA", "probB") if model.empty_probabilities else ("rho",)
    for name in LISTS:
        if len(values := getattr(model, f"{name}_")) or name in always:
            yield " ".join([name, *map(repr, values.tolist())]) + "\n"
    yield "SV\n"
    heads, vectors = (" ".join(map(repr, row.tolist())) for row in model.sv_coef_), model.support_vectors_
    if sparse.issparse(vectors):
        yield from data_lines(heads, vectors, model.index_base, "%r")
    else:
        yield from (f"{head} 0:{row + 1} \n" for head, row in zip(heads, vectors.tolist(), strict=True))
