"""What a Gaussian classifier keeps of its rows: their moments, and how many are distinct."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._data.distinct import DistinctRows
from .._data.rows import Rows
from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .covariance import estimate_covariances
from .covariance.estimate import Estimate
from .missing import MAX_STEPS, moments_with_missing
from .moments import KINDS, Moments

# Distinct rows are counted up to this many, and four more for each feature of a covariance.
_LEAST_CAP = 256


def _cap(kind: str, n_features: int) -> int:
    return _LEAST_CAP + 4 * (1 if kind == "diag" else n_features)


@record("gaussian statistics")
@dataclass(frozen=True, eq=False)
class GaussianStatistics:
    moments: Moments
    distinct: DistinctRows

    @classmethod
    def gather(
        cls, rows: Rows, kind: str, earlier: Self | None = None, as_matrices: bool = False
    ) -> Self:
        """Those of ``rows``, merged with ``earlier`` ones. Missing values are filled in by EM."""
        distinct = count_distinct(rows, kind, earlier.distinct if earlier else None)
        moments, converged = moments_with_missing(
            rows, KINDS[kind], distinct, earlier.moments if earlier else None, as_matrices
        )
        if not converged:
            warnings.warn(
                f"EM for the missing values did not converge in {MAX_STEPS} steps: some features "
                "are rarely observed together. Drop them, or use covariance_type='diag'.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return cls(moments, distinct)

    @property
    def kind(self) -> str:
        return self.moments.kind

    @property
    def count(self) -> Array:
        return self.moments.count

    @property
    def weight(self) -> Array:
        return self.moments.weight

    def merge(self, other: Self) -> Self:
        return type(self)(self.moments.merge(other.moments), self.distinct.merge(other.distinct))

    def regroup(self, positions: Array, n_classes: int) -> Self:
        moments = self.moments.regroup(positions, n_classes)
        return type(self)(moments, self.distinct.regroup(positions, n_classes))

    def reduced_to(self, kind: str) -> Self:
        """The statistics that ``kind`` would have gathered from the same complete rows."""
        if kind == self.kind:
            return self
        distinct = self.distinct.capped_at(_cap(kind, self.moments.origin.shape[1]))
        return type(self)(self.moments.reduced_to(KINDS[kind]), distinct)

    def estimate(self, **options: Any) -> Estimate:
        """The covariances of the classes that have rows, before shrinkage."""
        moments, evidence = self.moments, self.distinct.counts(self.count)
        if not moments.weight.all():
            present = np.flatnonzero(moments.weight)
            moments, evidence = moments.select(present), evidence[present]
        return estimate_covariances(moments, evidence, **options)


def count_distinct(rows: Rows, kind: str, earlier: DistinctRows | None = None) -> DistinctRows:
    if earlier is not None and earlier.plenty.all():
        return earlier
    cap = _cap(kind, rows.n_features)
    found = rows.reduce(lambda table: DistinctRows.of(table, cap, earlier), DistinctRows.merge)
    return found if earlier is None else earlier.merge(found)
