"""What svm-train is given: its settings, and the labelled rows of a LIBSVM file."""

from dataclasses import dataclass, replace

import numpy as np

from mercer.compute.arrays import Floats, Indices, Matrix
from mercer.io.data.errors import DataError, place
from mercer.io.data.libsvm import LibsvmRows
from mercer.io.libsvm_models.conversion import LARGEST_LABEL
from mercer.io.libsvm_models.model import KERNEL_NAMES, MAX_CLASSES, SVM_TYPES
from mercer.io.libsvm_models.precomputed import require_filled, serials_and_kernel


@dataclass(frozen=True)
class LibsvmOptions:
    """The flags of svm-train, with its defaults."""

    s: int = 0
    t: int = 2
    degree: int = 3
    gamma: float = 0.0
    coef0: float = 0.0
    C: float = 1.0
    nu: float = 0.5
    epsilon: float = 0.1
    cache_size: float = 100.0
    tol: float = 1e-3
    shrinking: bool = True
    probability: bool = False
    weights: tuple[tuple[int, float], ...] = ()

    @property
    def svm_type(self) -> str:
        return SVM_TYPES[self.s]

    @property
    def kernel(self) -> str:
        return KERNEL_NAMES[self.t]

    @property
    def has_classes(self) -> bool:
        return self.svm_type.endswith("svc")

    @property
    def is_regression(self) -> bool:
        return self.svm_type.endswith("svr")

    def weight(self, label: float) -> float:
        return float(np.prod([weight for given, weight in self.weights if given == label]))


@dataclass(frozen=True)
class LibsvmExamples:
    """Labelled rows. Under a precomputed kernel, row i's own column of X is `columns[i]`."""

    X: Matrix
    y: Floats
    index_base: int = 1
    columns: Indices | None = None

    @classmethod
    def of(cls, rows: LibsvmRows, settings: LibsvmOptions) -> "LibsvmExamples":
        y = rows.labels
        if settings.has_classes and (bad := np.flatnonzero((y != y.round()) | (abs(y) > LARGEST_LABEL))).size:
            raise DataError(
                f"{place(rows.file, rows.lines[bad[0]])}: the class {y[bad[0]]} is not a 32-bit integer. "
                "Number the classes, or for regression give -s 3."
            )
        if settings.has_classes and (classes := len(np.unique(y))) > MAX_CLASSES:
            raise DataError(
                f"{rows.file} has {classes:,} classes, which is above the limit of {MAX_CLASSES:,}. "
                "Merge some, or for regression give -s 3."
            )
        if settings.kernel != "precomputed":
            return cls(rows.matrix(None, max(1, rows.largest_index + 1 - rows.index_base)), y, rows.index_base)
        serials, K = serials_and_kernel(rows)
        if (bad := np.flatnonzero((serials != serials.round()) | (serials < 1) | (serials > K.shape[1]))).size:
            raise DataError(
                f"{place(rows.file, rows.lines[bad[0]])}: with -t 4, a row must start with 0:serial, "
                f"a whole number from 1 to {K.shape[1]}."
            )
        require_filled(rows, len(rows))  # a fit takes a column for each row, even where serial numbers repeat
        return cls(K, y, columns=serials.astype(np.intp) - 1)

    @property
    def largest_nu(self) -> float:
        """The largest ν that is feasible for every pair of classes."""
        sizes = np.unique(self.y, return_counts=True)[1]
        return float(2 * sizes.min() / (sizes.min() + sizes.max()))

    def take(self, rows: Indices) -> "LibsvmExamples":
        return replace(
            self, X=self.X[rows], y=self.y[rows], columns=None if self.columns is None else self.columns[rows]
        )
