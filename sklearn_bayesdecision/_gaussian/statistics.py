"""What a Gaussian classifier keeps of its rows: their moments, and how many are distinct."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._data.distinct import DistinctRows
from .._data.rows import Rows
from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .covariance import estimate_covariances
from .covariance.estimate import Estimate
from .missing import MAX_STEPS, moments_with_missing
from .moments import KINDS, DiagonalMoments, Moments
from .summarise import refuse_unsquarable, summarise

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
        cls,
        rows: Rows,
        kind: str,
        earlier: Self | None = None,
        as_matrices: bool = False,
        counts_exactly: bool = True,
    ) -> Self:
        """Those of ``rows``, merged with ``earlier`` ones. Missing values are filled in by EM.

        Unless ``counts_exactly``, distinct rows are counted only as far as "auto" shrinkage needs.
        """
        counted, before = (earlier.distinct, earlier.moments) if earlier else (None, None)
        if kind == "diag" and not counts_exactly:
            moments = summarise(rows, DiagonalMoments, before)
            moments = cast(DiagonalMoments, before.merge(moments) if before else moments)
            refuse_unsquarable(moments)
            if counted is not None and counted.plenty.all():
                return cls(moments, counted)
            # A variance above 0 stays so, and is shrunk only with fewer than three rows.
            is_regular = moments.is_complete and (moments.squares > 0).all()
            return cls(moments, count_distinct(rows, kind, counted, 4 if is_regular else None))
        distinct = count_distinct(rows, kind, counted)
        moments, converged = moments_with_missing(rows, KINDS[kind], distinct, before, as_matrices)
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
        distinct = _capped_jointly(self.distinct.merge(other.distinct), self.kind)
        return type(self)(self.moments.merge(other.moments), distinct)

    def regroup(self, positions: Array, n_classes: int) -> Self:
        moments = self.moments.regroup(positions, n_classes)
        return type(self)(moments, self.distinct.regroup(positions, n_classes))

    def reduced_to(self, kind: str) -> Self:
        """The statistics that ``kind`` would have gathered from the same complete rows."""
        if kind == self.kind:
            return self
        distinct = self.distinct.capped_at(_cap(kind, self.moments.origin.shape[1]))
        return type(self)(self.moments.reduced_to(KINDS[kind]), _capped_jointly(distinct, kind))

    def estimate(self, **options: Any) -> Estimate:
        """The covariances of the classes that have rows, before shrinkage."""
        moments, evidence = self.moments, self.distinct.counts(self.count)
        if not moments.weight.all():
            present = np.flatnonzero(moments.weight)
            moments, evidence = moments.select(present), evidence[present]
        return estimate_covariances(moments, evidence, **options)


def count_distinct(
    rows: Rows, kind: str, earlier: DistinctRows | None = None, cap: int | None = None
) -> DistinctRows:
    if earlier is not None and earlier.plenty.all():
        return earlier
    count = partial(
        DistinctRows.of,
        cap=cap or _cap(kind, rows.n_features),
        earlier=earlier,
        jointly=kind == "tied",
    )
    found = rows.reduce(count, DistinctRows.merge)
    return _capped_jointly(found if earlier is None else earlier.merge(found), kind)


def _capped_jointly(distinct: DistinctRows, kind: str) -> DistinctRows:
    """All the classes' rows stand behind a tied covariance."""
    return distinct.capped_jointly() if kind == "tied" else distinct
