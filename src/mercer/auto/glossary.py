"""The parameters and fitted attributes that the automatic estimators share, as their docstrings describe them."""

from mercer.docstrings import glossary
from mercer.estimators.glossary import SHARED
from mercer.tables.glossary import TABLES

_PARAMETERS = """
max_time : float or None
    Seconds after which the fit warns, and keeps the best model so far. None means no limit. Set it on a large table.
    Reading the table and one fit to 400 rows are always finished.
random_state : int, RandomState or None
    It seeds the folds and the samples. Without `max_time`, one seed always gives one model. Change it to see how much
    of a result is luck.
cache_size : float or None
    The most memory for kernel values and their factors, in MB. None is a quarter of the machine's. Lower it to share
    the machine.
"""

_FITTED = """
feature_importances_ : ndarray of shape (columns,)
    How much the answers change when each input column takes its value from another row. They sum to 1. Columns that
    are alike share their importance unpredictably.
members_ : list of records
    The machines that are blended. Each has a `name` and a `machine`, which is a `KernelRidge` on the prepared features,
    with its learned `kernel_`.
blend_ : record
    How the members' values become answers. Its `shares`, of shape (members,), are their parts in the blend.
layout_ : record
    How the columns become features. Its `owners`, of shape (features,), give the column that each comes from.
status_ : {"complete", "max_time"}
    Whether the fit finished, or ran out of time.
n_distinct_ : int
    The number of rows that are left once copies are merged.
n_tested_ : int
    The number of held-out rows that `estimates_` rest on.
"""

AUTOMATIC = SHARED | TABLES | glossary(_PARAMETERS + _FITTED)
