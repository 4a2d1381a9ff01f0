"""From moments to usable covariances: pooling, shrinkage and singular data."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np

from .._runtime.arrays import EPS, Array, ratio, spread_out
from .._runtime.lazy import lazy
from .dense import dense_gaussians
from .densities import Gaussians
from .diagonal import DiagonalGaussians
from .moments import DiagonalMoments, Moments
from .standardizer import (
    VARIANCE_FLOOR,
    Standardizer,
    inverse_factors,
    rounding_tolerance,
    square_root,
)

ROWS_PER_FEATURE = 3
# EM leaves a variance of about its ridge in a direction that truly has none.
EM_RIDGE = 1e-8


class SingularCovarianceError(ValueError):
    def __init__(self, index: int) -> None:
        super().__init__(index)
        self.index = index


def estimate(
    moments: Moments, pooling: float = 0.0, ddof: int = 0, like: "Estimate | None" = None
) -> "Estimate":
    """The covariances of classes that all have rows, in their own frame or that of ``like``."""
    kind = DiagonalEstimate if isinstance(moments, DiagonalMoments) else DenseEstimate
    return kind(moments, pooling, ddof, like)


class Estimate(ABC):
    """Standardised covariances before shrinkage, whose target is then the identity."""

    standard: Array  # (G, a, a) or (G, a) for a active columns; G is 1 if tied, else K
    frame: Standardizer
    floor: Array  # what was added for directions that vary between classes only

    def __init__(
        self, moments: Moments, pooling: float, ddof: int, like: "Estimate | None"
    ) -> None:
        self.moments, self.means = moments, moments.means
        own, pooled = moments.covariances(ddof)
        if pooling:
            own *= 1 - pooling
            own += pooling * pooled
        self._pooling = pooling
        if like is not None:
            self.frame, self.floor = like.frame, like.floor
            self.standard = self._standardise(own) + like.floor
            return
        within = self._variances(pooled[None])[0]
        total = within + moments.between_variances()
        rounding = (EPS * np.abs(self.means).max(axis=0)) ** 2
        active, separating = total > rounding, within <= rounding
        variances = np.where(separating, VARIANCE_FLOOR * total, within)
        self.frame = Standardizer(active, np.sqrt(np.where(active, variances, 1.0)))
        self.floor = self._diagonal(separating[active].astype(np.float64))
        self.standard = self._standardise(own)
        self.standard += self.floor
        self._find_span(pooled)

    @lazy
    def rows(self) -> Array:
        """How many rows stand behind each covariance, less their share of holes."""
        moments, active = self.moments, self.frame.active
        rows = moments.observed_rows[:, active].mean(axis=1) if active.any() else moments.rows
        return (1 - self._pooling) * moments.per_scatter(rows) + self._pooling * rows.sum()

    @property
    def variances(self) -> Array:
        """Before shrinkage, in the data's units: shape (G, d)."""
        return self._in_units(self._variances(self.standard))

    def _in_units(self, variances: Array) -> Array:
        active = self.frame.active
        return spread_out(variances.T, active, len(active)).T * self.frame.scale**2

    def amounts(self, shrinkage: str | float) -> Array:
        """How far each covariance moves to its target."""
        if shrinkage == "oas":
            return self.oas
        if shrinkage == "auto":
            share = np.where(self.singular, 1.0, self.scarcity(self.rows))
            return share * self.oas if share.any() else share
        return np.full(len(self.standard), shrinkage, dtype=np.float64)

    def scarcity(self, rows: Array) -> Array:
        """0 with three rows per feature, rising to 1 where the rows just suffice for full rank."""
        size = self._features_per_covariance
        enough = ROWS_PER_FEATURE * size
        barely = size + len(self.means) // len(self.standard)
        return np.clip((enough - rows) / max(enough - barely, EPS), 0.0, 1.0)

    @lazy
    def oas(self) -> Array:
        """The oracle approximating shrinkage of Chen, Wiesel, Eldar and Hero (2010)."""
        trace = self._variances(self.standard).sum(axis=1)
        squares = np.square(self.standard).sum(axis=tuple(range(1, self.standard.ndim)))
        misfit = (self.rows + 1) * (squares - trace**2 / max(self.frame.rank, 1))
        amounts = np.where(misfit > 0, np.minimum(ratio(squares + trace**2, misfit), 1.0), 1.0)
        return np.maximum(amounts, EM_RIDGE)  # with vast weights it would drown in rounding

    @lazy
    def singular(self) -> Array:
        return self._flat()

    def shrunk(self, amounts: Array) -> Array:
        if not amounts.any():
            return self.standard
        shrunk = (self.standard.T * (1 - amounts)).T
        self._variances(shrunk)[...] += amounts[:, None]
        return shrunk

    def refuse_singular(self, amounts: Array) -> None:
        if not amounts.all() and (unusable := self.singular & (amounts == 0)).any():
            raise SingularCovarianceError(int(unusable.argmax()))

    def draw(self, amounts: Array, counts: Array, rng: Any) -> Iterator[Array]:
        """For each class in turn, ``counts[k]`` random deviations from its mean."""
        shrunk, active = self.shrunk(amounts), self.frame.active
        for count, covariance in zip(counts, cycle(shrunk)):
            deviations = np.zeros((count, len(active)))
            deviations[:, active] = self._colour(
                rng.standard_normal((count, len(covariance))), covariance
            )
            yield deviations * self.frame.scale

    def _flat(self) -> Array:
        """Whether a covariance has a column that varies by no more than its mean's rounding."""
        rounding = (EPS * self.means / self.frame.scale)[: len(self.standard), self.frame.active]
        return np.asarray((self._variances(self.standard) <= rounding**2).any(axis=1))

    @abstractmethod
    def gaussians(self, amounts: Array) -> Gaussians:
        """The densities after shrinking by ``amounts``."""

    @abstractmethod
    def covariances(self, amounts: Array) -> Array:
        """Their covariances in the data's units."""

    @property
    @abstractmethod
    def _features_per_covariance(self) -> int: ...

    @abstractmethod
    def _variances(self, covariances: Array) -> Array:
        """A view of the diagonals."""

    @abstractmethod
    def _colour(self, noise: Array, covariance: Array) -> Array: ...

    @abstractmethod
    def _diagonal(self, variances: Array) -> Array: ...

    @abstractmethod
    def _standardise(self, covariances: Array) -> Array: ...

    @abstractmethod
    def _find_span(self, pooled: Array) -> None:
        """Drop the combinations of columns that never vary; floor those that only separate."""


class DiagonalEstimate(Estimate):
    _features_per_covariance = 1

    def gaussians(self, amounts: Array) -> Gaussians:
        return DiagonalGaussians(self.means, self.covariances(amounts), self.frame)

    def covariances(self, amounts: Array) -> Array:
        return self._in_units(self.shrunk(amounts))

    def _variances(self, covariances: Array) -> Array:
        return covariances

    def _colour(self, noise: Array, covariance: Array) -> Array:
        return noise * np.sqrt(covariance)

    def _diagonal(self, variances: Array) -> Array:
        return variances

    def _standardise(self, covariances: Array) -> Array:
        return (covariances / self.frame.scale**2)[:, self.frame.active]

    def _find_span(self, pooled: Array) -> None:
        """Independent columns have no combinations."""


class DenseEstimate(Estimate):
    def shrunk(self, amounts: Array) -> Array:
        shrunk = super().shrunk(amounts)
        if self.frame.basis is not None and np.ptp(amounts):
            # Directions in which no row varies get one variance in all classes: no evidence.
            null = np.eye(len(self.floor)) - self.frame.basis @ self.frame.basis.T
            shrunk -= (amounts - amounts.min())[:, None, None] * null
        return shrunk

    def frame_for(self, amounts: Array) -> Standardizer:
        """The frame in which the shrunk covariances have full rank."""
        return self.frame.unprojected() if amounts.all() else self.frame

    def gaussians(self, amounts: Array) -> Gaussians:
        frame = self.frame_for(amounts)
        if amounts.any():
            inverses, failed = inverse_factors(frame.project(self.shrunk(amounts)), EPS)
            if failed.any():
                raise SingularCovarianceError(int(failed.argmax()))
        else:
            inverses = self._factors[0]
        return dense_gaussians(self.means, inverses, frame)

    def covariances(self, amounts: Array) -> Array:
        active, scale = self.frame.active, self.frame.scale
        result = np.zeros((len(self.standard), len(active), len(active)))
        result[:, np.outer(active, active)] = self.shrunk(amounts).reshape(len(result), -1)
        return result * np.outer(scale, scale)

    @lazy
    def singular(self) -> Array:
        return self._factors[1] | self._flat()

    @lazy
    def _factors(self) -> tuple[Array, Array]:
        return inverse_factors(self.frame.project(self.standard), self._tolerance)

    @property
    def _tolerance(self) -> float:
        imputed = (self.moments.observed[:, self.frame.active] < self.moments.support).any()
        return EM_RIDGE if imputed else rounding_tolerance(self.standard.shape[1])

    @property
    def _features_per_covariance(self) -> int:
        return self.frame.rank

    def _variances(self, covariances: Array) -> Array:
        return np.einsum("kii->ki", covariances)

    def _colour(self, noise: Array, covariance: Array) -> Array:
        root = square_root(covariance, -1.0)[0]  # LAPACK's own tolerance
        return noise[:, : root.shape[1]] @ root.T

    def _diagonal(self, variances: Array) -> Array:
        return np.diag(variances)

    def _standardise(self, covariances: Array) -> Array:
        return self.frame.standardise(covariances)

    def _find_span(self, pooled: Array) -> None:
        if not self.singular.any():
            return
        # Wider than the test for singularity, so that a direction which is mere rounding
        # cannot be singular in one class and just pass in the next.
        tolerance = 100 * self._tolerance
        within = self._standardise(pooled) + self.floor
        spanned = square_root(within, tolerance)[0]
        if spanned.shape[1] == len(within):
            return
        shares = np.sqrt(self.moments.weight / self.moments.weight.sum())[:, None]
        offsets = (shares * self.moments.centre()[1] / self.frame.scale)[:, self.frame.active]
        between = offsets.T @ offsets
        self.frame = self.frame.spanned_by(within + between / max(between.max(), 1.0), tolerance)
        # With too few rows a direction separates the classes by chance, and shrinkage is the cure.
        if spanned.shape[1] < self.frame.rank <= self.moments.rows.sum() - len(self.means):
            inside = np.linalg.qr(spanned)[0]
            basis = np.eye(len(within)) if self.frame.basis is None else self.frame.basis
            outside = basis @ basis.T - inside @ inside.T
            floor = VARIANCE_FLOOR * np.vdot(outside, between) / outside.trace() * outside
            self.floor = self.floor + floor
            self.standard += floor
        del self.singular, self._factors
