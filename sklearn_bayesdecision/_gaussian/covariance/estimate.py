"""From moments to usable covariances: units, pooling, shrinkage and singular data.

The rules are here, once. Each form adds only the arithmetic on its own kind of scatter.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from ..._runtime.arrays import EPS, Array, ratio
from ..._runtime.lazy import lazy
from ..linalg import rounding_tolerance
from ..moments import Moments
from ..standardizer import Standardizer
from .base import Covariance

ROWS_PER_FEATURE = 3
# The share of its total variance that a direction keeps if it varies between classes only.
VARIANCE_FLOOR = 1e-6
# EM leaves a variance of about its ridge in a direction that truly has none.
EM_RIDGE = 1e-8


class SingularCovarianceError(ValueError):
    """The covariance number ``index`` has no inverse."""

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self.index = index


class Shrinkage(NamedTuple):
    """Each standardised covariance R becomes ``(1 - amount) * R + amount * size * identity``."""

    amount: Array  # (G,)
    size: Array  # (G,)
    # Whether directions in which no row varies get one variance in all classes: no evidence.
    shares_off_span: bool = True
    # Likewise for directions in which rows vary only by the rounding of their digits.
    shares_near_span: bool = True
    widening: Array | float = 0.0  # (a,) added to the variances; not for the low-rank form

    @property
    def ridge(self) -> Array:
        return self.amount * self.size

    @property
    def off_span(self) -> Array:
        """The variances (G,) in directions in which no row varies."""
        ridge = self.ridge
        return np.full(len(ridge), ridge.min()) if self.shares_off_span else ridge


class Estimate(ABC):
    """The G standardised covariances of K classes that all have rows, before shrinkage.

    ``evidence`` (K,) counts each class's distinct rows. ``like`` lends its units and span.
    ``inflation`` multiplies the classes' own covariances (G,) and the pooled one.
    """

    standardizer: Standardizer
    separating: Array  # (a,) columns that vary between classes only
    variances: Array  # (G, a)

    def __init__(
        self,
        moments: Moments,
        evidence: Array,
        pooling: float = 0.0,
        ddof: int = 0,
        like: Self | None = None,
        inflation: tuple[Array | float, float] = (1.0, 1.0),
    ) -> None:
        self.moments, self.means, self.evidence = moments, moments.means, evidence
        self.pooling, self.ddof = pooling, ddof
        own, pooled = moments.variances(ddof)
        self.own_share = np.full(len(own), 1.0 - pooling) * inflation[0]
        self.pooled_share = pooling * inflation[1]
        if like is None:
            self._choose_units(pooled)
        else:
            self.standardizer, self.separating = like.standardizer, like.separating
        own *= self.own_share[:, None]
        if pooling:
            own += self.pooled_share * pooled
        self.variances = self.standardizer.select(own) / self.standardizer.active_scale**2
        self.variances[:, self.separating] += 1.0
        self._prepare(like)

    def _choose_units(self, within: Array) -> None:
        """Divide by the pooled deviation, or by that of ``VARIANCE_FLOOR`` if it is 0."""
        rounding = (EPS * np.abs(self.means).max(axis=0)) ** 2
        separating = within <= rounding
        if separating.any():
            total = within + self.moments.between_variances()
            active = total > rounding
            within = np.where(separating, np.where(active, VARIANCE_FLOOR * total, 1.0), within)
        else:
            active = ~separating
        self.standardizer = Standardizer(active, np.sqrt(within))
        self.separating = separating[active]

    @lazy
    def rows(self) -> Array:
        """The distinct rows (G,) behind each covariance, less their share of missing values."""
        moments, rows = self.moments, self.evidence
        if self.has_missing:
            rows = rows * self.standardizer.select(moments.observed).mean(axis=1) / moments.weight
        return self.blended(rows)

    def blended(self, counts: Array) -> Array:
        """From a count for each class (K,) to one for each covariance (G,), under the pooling."""
        return (1 - self.pooling) * self.moments.per_scatter(counts) + self.pooling * counts.sum()

    def shrinkage(self, setting: str | float) -> Shrinkage:
        """Resolve the parameter ``shrinkage``."""
        if setting == "oas":
            return Shrinkage(self.oas, self.size)
        if setting == "auto":
            share = np.where(self.singular, 1.0, self.scarcity(self.rows))
            return Shrinkage(share * self.oas if share.any() else share, self.size)
        # With fewer rows than features, the directions off their span are not known to be
        # redundant. A given amount then leaves each class its own ridge there.
        is_tall = self.evidence.sum() > self.standardizer.n_active
        return Shrinkage(
            np.full(len(self.variances), setting, np.float64), self.size, is_tall, False
        )

    @lazy
    def size(self) -> Array:
        """Friedman's target: the mean standardised variance (G,), or 1 where nothing varies."""
        size = self.variances.sum(axis=1) / max(self.standardizer.n_active, 1)
        return np.where(size > EM_RIDGE**2, size, 1.0)

    def scarcity(self, rows: Array) -> Array:
        """0 with three rows per feature, rising to 1 where the rows just suffice for full rank."""
        enough = ROWS_PER_FEATURE * self.features_per_covariance
        for_full_rank = self.features_per_covariance + len(self.means) // len(self.variances)
        return np.minimum(np.maximum(enough - rows, 0.0) / max(enough - for_full_rank, EPS), 1.0)

    @lazy
    def oas(self) -> Array:
        """The oracle approximating shrinkage (G,) of Chen, Wiesel, Eldar and Hero (2010)."""
        trace, squares = self.variances.sum(axis=1), self._sums_of_squares()
        misfit = (self.rows + 1) * (squares - trace**2 / max(self.rank, 1))
        amounts = np.where(misfit > 0, np.minimum(ratio(squares + trace**2, misfit), 1.0), 1.0)
        return np.maximum(amounts, EM_RIDGE)  # any less would drown in rounding

    @lazy
    def singular(self) -> Array:
        """Which covariances (G,) have no inverse, even within the rows' span."""
        units = self.standardizer
        rounding = units.select(self.means[: len(self.variances)]) * (EPS / units.active_scale)
        return self._lacks_rank() | (self.variances <= rounding**2).any(axis=1)

    def is_usable(self, shrinkage: Shrinkage) -> bool:
        """Whether every singular covariance is shrunk."""
        return bool(shrinkage.amount.all() or shrinkage.amount[self.singular].all())

    def covariance(self, shrinkage: Shrinkage) -> Covariance:
        """The covariances after shrinkage. Raises if one is left singular."""
        if not self.is_usable(shrinkage):
            raise SingularCovarianceError(int((self.singular & (shrinkage.amount == 0)).argmax()))
        return self._shrunk(shrinkage)

    def path(self, steps: Sequence[Shrinkage]) -> tuple[Callable[[Array], Array], int] | None:
        """A shortcut from complete rows to their scores (K, S, n) under S shrinkages, and its
        chunk length, if the form has one."""
        return None

    @property
    def rank(self) -> int:
        """The number of directions in which the rows vary."""
        return self.standardizer.rank

    @property
    def features_per_covariance(self) -> int:
        return self.rank

    @lazy
    def has_missing(self) -> bool:
        observed = self.standardizer.select(self.moments.observed)
        return bool((observed < self.moments.weight[:, None]).any())

    @property
    def _tolerance(self) -> float:
        return EM_RIDGE if self.has_missing else rounding_tolerance(self.standardizer.n_active)

    @property
    def _span_tolerance(self) -> float:
        """Wider than the test for singularity, so that a direction which is mere rounding cannot
        be singular in one class and just pass in the next."""
        return 100 * self._tolerance

    def _weighted_offsets(self) -> Array:
        """Rows (K, a) whose scatter is the standardised covariance between the classes."""
        weight, units = self.moments.weight, self.standardizer
        offsets = units.select(self.moments.centre()[1]) / units.active_scale
        return np.sqrt(weight / weight.sum())[:, None] * offsets

    def _has_rows_to_show_separation(self) -> bool:
        """With fewer rows, a direction separates the classes by chance; shrinkage is the cure."""
        return bool(self.rank <= self.evidence.sum() - len(self.means))

    @abstractmethod
    def _prepare(self, like: Self | None) -> None:
        """Standardise the scatters, drop directions that never vary, floor those that separate."""

    @abstractmethod
    def _sums_of_squares(self) -> Array:
        """Of the entries of each covariance: shape (G,)."""

    @abstractmethod
    def _lacks_rank(self) -> Array: ...

    @abstractmethod
    def _shrunk(self, shrinkage: Shrinkage) -> Covariance: ...
