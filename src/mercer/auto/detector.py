"""`AnomalyDetector`: a one-class machine whose scaling, kernel and threshold are chosen without labels."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.base import OutlierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from mercer import parameters
from mercer.auto.glossary import AUTOMATIC
from mercer.auto.layout import MOST_COLUMNS
from mercer.auto.scaling import Scaling
from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import BLOCK_VALUES, Budget, Deadline
from mercer.docstrings import documented
from mercer.errors import DataError, listed, warn
from mercer.estimators import OneClassSVM
from mercer.kernels import Expansion, Laplacian
from mercer.problems import Certificate
from mercer.tables.dates import DATE_KINDS
from mercer.tables.encoder import TableEncoder
from mercer.tables.estimator import TableEstimator
from mercer.tables.kinds import refuse_overflow

LEAST_SUM = 1e-200  # of the kernel's terms; rows that are further out than this tie
CANCELLED = 1e-12  # of a row's own term: what is left below this, once that term is taken away, is rounding error

# These two were set on 18 tables. A sharper kernel does better on clean rows, and worse with anomalies among them.
_NU, _SHARPNESS = 0.5, 12.0  # γ is the second over the median distance between rows
_COPY = 1e6  # times γ: a kernel so narrow sees only copies
_MOST_FITTED, _MOST_SCORED, _MOST_MEASURED = 20_000, 100_000, 1000  # rows: for the machine, the threshold, and γ
_SCORED_AT_ONCE = 2000  # rows, which divide those of the machine; so many set the threshold even if time has run out


@documented(AUTOMATIC)
class AnomalyDetector(OutlierMixin, TableEstimator):
    """A detector that scores rows by how far they lie from the training rows, and flags the furthest.

    It has nothing to tune. It is a one-class support vector machine with ν = 0.5 and the kernel exp(-γ‖x - z‖₁), where
    γ is 12 over the median distance between rows. It works on standardised numbers, on the residuals of any tight
    linear relations between them, and on categories that weigh more the rarer they are. No row vouches for itself, so
    the training rows can be screened too. Dates and free text are left out.

    Parameters
    ----------
    false_alarms : float, default=0.01
        The share of normal rows that may be flagged. Raise it to miss fewer anomalies. It can be changed after the fit,
        with `set_params`. A share of 1 in n needs at least n training rows, and several times that to be accurate.
    random_state : int, RandomState or None, default=0
        It seeds the samples of a table of over 1,000 rows. Change it to see how much a result owes to them.
    max_time : float or None, default=None
        Seconds after which the fit stops, warns, and keeps a usable model, whose threshold may rest on as few as 2,000
        rows. None means no limit.
    kinds, missing, keep, day_first, cache_size, n_jobs, verbose

    Attributes
    ----------
    offset_ : float
        A row is flagged if its `score_samples` is below this. It follows `false_alarms`.
    held_out_scores_ : ndarray of shape (n,)
        The scores of up to 100,000 training rows, each as if it were new, from the lowest up.
    machine_ : OneClassSVM
        It is fitted on the distinct ones among up to 20,000 rows, as `scaling_` gives them.
    scaling_ : callable
        It takes `coded` rows to the machine's features.
    kernel_sum_ : mercer.kernels.Expansion
        The machine's function without its offset.
    own_terms_ : mercer.kernels.Expansion
        At a training row, the part of that sum which is one copy's own. It is taken away before the row is scored.
    typical_ : float
        The median logarithm of the held-out kernel sums, at which the score is 0.
    certificate_ : mercer.problems.Certificate
        Whether the machine reached its optimum.
    n_rows_ : int
        The number of training rows.
    encoder_, n_features_in_, feature_names_in_

    See Also
    --------
    OneClassSVM : The machine itself, for which you choose the kernel and the scaling.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from mercer import AnomalyDetector
    >>> random = np.random.default_rng(0)
    >>> load = random.uniform(10, 90, 500)
    >>> detector = AnomalyDetector().fit(pd.DataFrame({"load": load, "heat": random.normal(load / 2, 1)}))
    >>> new = pd.DataFrame({"load": [40, 40, 140], "heat": [20, 30, 70]})
    >>> detector.predict(new)  # usual, too hot for its load, and overloaded
    array([ 1, -1, -1])
    """

    task = "anomaly"
    parameter_rules = TableEstimator.parameter_rules | {
        "false_alarms": parameters.FRACTION,
        "random_state": parameters.SEED,
    }

    machine_: OneClassSVM
    scaling_: Scaling
    kernel_sum_: Expansion
    own_terms_: Expansion
    typical_: float
    held_out_scores_: Floats
    n_rows_: int

    def __init__(
        self,
        false_alarms: float = 0.01,
        *,
        random_state: Any = 0,
        kinds: Mapping[str, str] | None = None,
        missing: Sequence[str] = (),
        keep: Sequence[str] = (),
        day_first: bool | None = None,
        cache_size: float | None = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.false_alarms, self.random_state = false_alarms, random_state
        self.kinds, self.missing, self.keep, self.day_first = kinds, missing, keep, day_first
        self.cache_size, self.n_jobs, self.max_time, self.verbose = cache_size, n_jobs, max_time, verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what is normal from rows of which all or most are. If this fails, the estimator is left as it was.

        Many alike anomalies among the rows become normal, so leave out those that you know.

        Parameters
        ----------
        X
        y : None, default=None
            It is ignored.

        Returns
        -------
        Self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a parameter is not valid; or if X has under 2 rows, over 2,000 columns, or no numbers or categories.

        Warns
        -----
        DataWarning
            If dates or free text are left out, or the rows are too few for `false_alarms`.
        ConvergenceWarning
            If `max_time` runs out. The model is then usable.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import AnomalyDetector
        >>> X = np.random.default_rng(0).normal(size=(300, 2))
        >>> X[17] = 8
        >>> print(AnomalyDetector().fit(X).score_samples(X).argmin())  # a training row cannot hide itself
        17
        """
        parameters.check_parameters(self, self.parameter_rules)
        deadline = Budget.of(max_time=self.max_time).deadline
        X, state = self._read_table(X)
        if len(X) < 2:
            raise ValueError("X has 1 sample, and an anomaly detector needs 2 or more: hundreds, for a good threshold.")
        encoder = self._fitted_encoder(X) if isinstance(X, pd.DataFrame) else None
        rows = _coded(X, encoder)[check_random_state(self.random_state).permutation(len(X))[:_MOST_SCORED]]
        levels = [len(encoder.categories_.get(name, ())) for name in _columns(encoder)] if encoder else [0] * X.shape[1]
        scaling = Scaling.learned(rows, np.array(levels, np.intp))
        state |= {"encoder_": encoder, "scaling_": scaling, "n_rows_": len(X)}
        self._adopt(state | self._fitted_machine(rows, scaling, deadline))
        self.warn_if_too_few_rows()
        return self

    def warn_if_too_few_rows(self) -> None:
        """Warn if `false_alarms` is lower than the held-out scores can set."""
        if self._rank() < 0:
            rows, share = len(self.held_out_scores_), self.false_alarms
            warn(f"{rows:,} rows are too few to set false alarms as low as {share:g}. Expect 1 in {rows + 1:,}.")

    def score_samples(self, X: Any) -> Floats:
        """Return how normal each row is: 0 for a typical one, and negative for one further from the training rows.

        It is (log Σ c_i K(x_i, x) - `typical_`)/γ, where the sum lacks a training row's own term. So its unit is one
        standard deviation of one column, and it keeps falling with the distance.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,)
            The scores, which do not depend on `false_alarms`.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import AnomalyDetector
        >>> detector = AnomalyDetector().fit(np.random.default_rng(0).normal(size=(300, 1)))
        >>> np.diff(detector.score_samples([[10], [13]])).round()  # three standard deviations further out
        array([-3.])
        """
        return 0.0 - self.function_of(self.coded(X))

    def decision_function(self, X: Any) -> Floats:
        """Return `score_samples` less `offset_`.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,)
            The values, which are negative for the rows that are flagged.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import AnomalyDetector
        >>> detector = AnomalyDetector().fit(np.random.default_rng(0).normal(size=(300, 2)))
        >>> detector.decision_function([[0, 0], [5, 5]]) < 0
        array([False,  True])
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Indices:
        """Flag the rows whose `score_samples` is below `offset_`.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,)
            It is -1 for each row that is flagged, and 1 for the others.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import AnomalyDetector
        >>> X, new = np.random.default_rng(0).normal(size=(2, 1000, 2))
        >>> detector = AnomalyDetector().fit(X).set_params(false_alarms=0.2)  # this needs no new fit
        >>> print(np.mean(detector.predict(new) == -1).round(1))
        0.2
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @property
    def certificate_(self) -> Certificate:
        """Whether the machine reached its optimum."""
        return self.machine_.certificate_

    @property
    def offset_(self) -> float:
        # Rounding must not flag the row that sets the threshold, nor its copies.
        """The `score_samples` below which a row is flagged."""
        return float(self.held_out_scores_[max(0, self._rank())]) - 1e-9

    def commonest_categories(self) -> dict[str, str]:
        """Return the commonest category of each column of categories, among the training rows.

        Returns
        -------
        dict
            A category for each such column's name. It is empty if the detector was fitted on a matrix of numbers.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer import AnomalyDetector
        >>> readings = pd.DataFrame({"mode": ["manual"] * 20 + ["auto"] * 180})
        >>> AnomalyDetector().fit(readings).commonest_categories()
        {'mode': 'auto'}
        """
        columns = {} if self.encoder_ is None else self.encoder_.categories_
        return {name: columns[name][slots.argmin()] for name, slots in zip(columns, self.scaling_.slots, strict=True)}

    def coded(self, X: Any) -> Floats:
        check_is_fitted(self)
        return _coded(self._table(X), self.encoder_)

    def coded_columns(self) -> list[Any]:
        return list(range(self.n_features_in_)) if self.encoder_ is None else _columns(self.encoder_)

    def function_of(self, coded: Floats) -> Floats:
        """Return the anomaly score of `coded` rows.

        Parameters
        ----------
        coded : ndarray of shape (n, coded columns)
            What `coded` returned.

        Returns
        -------
        ndarray of shape (n,)
            The negative of `score_samples`, so that a stranger row is higher.
        """
        with Budget.current().with_jobs(self.n_jobs).active():
            logs = _log_sums(coded, self.scaling_, self.kernel_sum_, self.own_terms_)
        return (self.typical_ - logs) / self.machine_.kernel_.gamma

    def _rank(self) -> int:
        """The place of the held-out score that a new, normal row falls under with a chance of `false_alarms`."""
        parameters.check_parameters(self, {"false_alarms": parameters.FRACTION})
        return math.floor(self.false_alarms * (len(self.held_out_scores_) + 1)) - 1

    def _fitted_encoder(self, X: pd.DataFrame) -> TableEncoder:
        encoder = self._new_encoder()
        kinds = self.kinds or encoder.inferred_kinds(X, with_constants=True)  # a change in one of those is an anomaly
        return encoder.set_params(kinds=usable_kinds(kinds)).fit(X)

    def _fitted_machine(self, rows: Floats, scaling: Scaling, deadline: Deadline) -> dict[str, Any]:
        """The attributes of a fit to the first of these shuffled rows. The others only help to set the threshold."""
        features = scaling(rows[:_MOST_FITTED])
        distances = pdist(features[:_MOST_MEASURED], "cityblock")
        gamma = _SHARPNESS / float(np.median(distances[distances > 0])) if distances.any() else 1.0
        points, copies = np.unique(features, axis=0, return_counts=True)
        running = {name: getattr(self, name) for name in ("cache_size", "n_jobs", "max_time", "verbose")}
        machine = OneClassSVM(nu=_NU, kernel=Laplacian(gamma), **running).fit(points, sample_weight=copies)
        machine.verbose, counts, whole = False, copies[machine.support_], machine.function_.penalised()
        # Were a training row new, it would be gone from the sum, and one of its copies would be taken for itself.
        own, held = (
            Expansion(Laplacian(_COPY * gamma), whole.centers, whole.coef * np.minimum(counts, taken) / counts)
            for taken in (1, 2)
        )
        logs = np.zeros(0)
        with Budget.current().with_jobs(self.n_jobs).active():
            for start in range(0, len(rows), _SCORED_AT_ONCE):
                if start and deadline.has_passed():
                    cut = f"The fit ran out of time (max_time={self.max_time} s), so {start:,} rows set the threshold."
                    warnings.warn(cut, ConvergenceWarning, stacklevel=3)
                    break
                run, itself = rows[start : start + _SCORED_AT_ONCE], held if start < len(features) else own
                logs = np.r_[logs, _log_sums(run, scaling, whole, itself)]
        typical = float(np.median(logs))
        state = {"machine_": machine, "kernel_sum_": whole, "own_terms_": own, "typical_": typical}
        return state | {"held_out_scores_": (np.sort(logs) - typical) / gamma}

    def _check_width(self, columns: int) -> None:
        if columns > MOST_COLUMNS:
            raise ValueError(
                f"X has {columns:,} columns, and AnomalyDetector takes at most {MOST_COLUMNS:,}. Use OneClassSVM, "
                "which takes any number."
            )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "machine_")


def usable_kinds(kinds: Mapping[str, str]) -> dict[str, str]:
    """The kinds of numbers, durations and categories. A new date is later than all the old, and every text is new."""
    if ignored := [name for name, kind in kinds.items() if kind in (*DATE_KINDS, "text", "string")]:
        warn(f"Left out, as dates or free text, in which every row is new: {listed(ignored)}.")
    if len(ignored) == len(kinds):
        raise DataError("There is nothing to learn from: an anomaly detector needs numbers or categories.")
    return {name: kind for name, kind in kinds.items() if name not in ignored}


def _columns(encoder: TableEncoder) -> list[str]:
    return [*encoder.numeric_columns_, *encoder.categories_]


def _coded(X: Any, encoder: TableEncoder | None) -> Floats:
    """Numbers in their own units, and categories by their numbers; NaN where missing or new."""
    if encoder is None:
        refuse_overflow(X, "X")
        return np.asarray(X)
    found = encoder.coded(X)
    return np.column_stack([found[name] for name in _columns(encoder)])


def _log_sums(rows: Floats, scaling: Scaling, whole: Expansion, own: Expansion) -> Floats:
    """The logarithm of the kernel sum at each coded row, without the row's own term."""
    logs, step = np.empty(len(rows)), 1 + BLOCK_VALUES // whole.centers.shape[1]
    for run in (slice(start, start + step) for start in range(0, len(rows), step)):
        features = scaling(rows[run])
        itself = own.evaluate(features)
        logs[run] = np.log(np.maximum(whole.evaluate(features) - itself, CANCELLED * itself + LEAST_SUM))
    return logs
