"""The types that skops, and so MLflow, must be told to trust before they load a Mercer model."""

from typing import Any

import numpy as np
from scipy import interpolate
from sklearn import feature_selection, metrics
from sklearn.utils import Bunch

from mercer.fitting.updates import RowValues
from mercer.io.models import ordinary, values
from mercer.io.models.catalogue import ENTRIES
from mercer.registry import KERNELS, LOSSES
from mercer.sklearn_private import HELPER_CLASSES


def trusted_types() -> list[str]:
    """Return the names of what Mercer's models are made of, for skops's `trusted` and MLflow's `skops_trusted_types`.

    They are the classes that a model file may hold, with any kernels and losses that this program has registered; the
    arrays, scorers and splitters among their attributes; and scikit-learn's metrics.

    Returns
    -------
    list of str
        The full names, each with its module, sorted.

    Examples
    --------
    >>> import skops.io
    >>> from mercer import SVC
    >>> from mercer.io import trusted_types
    >>> stored = skops.io.dumps(SVC().fit([[0], [3]], ["low", "high"]))
    >>> skops.io.loads(stored, trusted=trusted_types()).predict([[1]]).tolist()
    ['low']
    """
    classes = [*(entry.cls for entry in ENTRIES), *KERNELS.types.values(), *LOSSES.types.values(), *HELPER_CLASSES]
    classes += [np.dtype, *values.SPARSE.values(), interpolate.BSpline, Bunch, RowValues]
    functions: list[Any] = [getattr(metrics, name) for name in values.METRICS]
    functions += [getattr(feature_selection, name) for name in ordinary.SCORES]
    return sorted({f"{each.__module__}.{each.__name__}" for each in (*classes, *functions)})
