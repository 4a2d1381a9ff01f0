"""The covariance as a whole matrix, used through the inverse of its Cholesky factor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._persistence.saved_form import record
from ..._runtime.arrays import EPS, Array
from ..._runtime.chunks import CHUNK_VALUES
from ..._runtime.lazy import lazy
from ..linalg import diagonals, inverse_factors, square_root
from ..whitening import affine_maps, quadratic_kernel, with_ones
from .base import Covariance, DistanceKernel
from .estimate import ROWS_PER_FEATURE, VARIANCE_FLOOR, Estimate, Shrinkage, SingularCovarianceError

# A standardised variance below this, over all classes, is the rounding of the recorded digits.
_NEARLY_IDLE = 1e-4


@record("dense covariance")
@dataclass(frozen=True, eq=False)
class CholeskyCovariance(Covariance):
    matrices: Array  # (G, a, a), of full rank within the standardizer's span

    @lazy
    def factors(self) -> Array:
        """The inverse Cholesky factors, within the span: shape (G, r, r)."""
        inverses, failed = inverse_factors(self.standardizer.project(self.matrices), EPS)
        if failed.any():
            raise SingularCovarianceError(int(failed.argmax()))
        return inverses

    @lazy
    def _standard_whiteners(self) -> Array:
        basis = self.standardizer.basis
        return self.factors if basis is None else self.factors @ basis.T

    @lazy
    def precisions(self) -> Array:
        """Shape (G, a, a)."""
        return self._standard_whiteners.swapaxes(1, 2) @ self._standard_whiteners

    @property
    def whiteners(self) -> Array:
        return self.standardizer.acting_on_rows(self._standard_whiteners)

    @property
    def variances(self) -> Array:
        return diagonals(self.matrices)

    @lazy
    def precision_diagonals(self) -> Array:
        return np.einsum("kra,kra->ka", self._standard_whiteners, self._standard_whiteners)

    @lazy
    def log_det(self) -> Array:
        return -2 * np.log(diagonals(self.factors)).sum(axis=1)

    def solve(self, deviations: Array) -> Array:
        if "precisions" in vars(self) or deviations.size >= self.matrices.size:
            return deviations @ self.precisions
        return self.whiten(deviations) @ self._standard_whiteners

    def whiten(self, deviations: Array) -> Array:
        return deviations @ self._standard_whiteners.swapaxes(1, 2)

    def whitener_for(self, points: Array) -> Array:
        return self._standard_whiteners[0]

    def squared_lengths(self, deviations: Array) -> Array:
        white = self.whiten(deviations)
        return np.einsum("knr,knr->kn", white, white)

    def distance_kernel(self, means: Array, centre: Array) -> DistanceKernel:
        maps = affine_maps(self.whiteners, means - centre)
        kernel = quadratic_kernel(maps, self.standardizer.scale)
        chunk_rows = max(2 * CHUNK_VALUES // kernel.scratch, 256)
        return DistanceKernel(lambda X: kernel(with_ones(X, centre)), chunk_rows)

    def precision_blocks(self, columns: Array) -> Array:
        cells = columns[:, None] * self.matrices.shape[1] + columns
        return self.precisions.reshape(len(self), -1).take(cells, axis=1)

    def as_shared(self) -> Self | None:
        if (self.log_det != self.log_det[0]).any() or (self.matrices[1:] != self.matrices[0]).any():
            return None
        return self.take(0)

    def take(self, index: int) -> Self:
        if len(self) == 1:
            return self
        return replace(self, matrices=self.matrices[index, None]).factored_as(
            self.factors[index, None]
        )

    def factored_as(self, factors: Array) -> Self:
        """Spare this new covariance its factorisation, which is known."""
        vars(self)["factors"] = factors
        return self

    def average(self, weights: Array) -> Self:
        if len(self) == 1:
            return self
        return replace(self, matrices=np.tensordot(weights, self.matrices, axes=1)[None])

    def draw(self, index: int, n: int, rng: Any) -> Array:
        root = square_root(self.matrices[index], -1.0)[0]  # LAPACK's own tolerance
        return rng.standard_normal((n, len(root)))[:, : root.shape[1]] @ root.T

    def _matrices(self) -> Array:
        return self.matrices


class CholeskyEstimate(Estimate):
    matrices: Array  # (G, a, a)
    floor: Array | None  # (a, a) added for combinations of columns that only separate the classes

    def _prepare(self, like: Self | None) -> None:
        own_divisors, pooled_divisor = self.moments.divisors(self.ddof)
        matrices = self.moments.scatter * (self.own_share / own_divisors)[:, None, None]
        if self.pooled_share:
            matrices += self.moments.scatter.sum(axis=0) * (self.pooled_share / pooled_divisor)
        self.matrices = np.ascontiguousarray(self.standardizer.standardise(matrices))
        diagonals(self.matrices)[...] = self.variances
        self.variances, self.floor = diagonals(self.matrices), None
        self._like = like
        if like is not None:
            self._add_floor(like.floor)
        elif self.singular.any():
            self._find_span(self.moments.scatter.sum(axis=0) / pooled_divisor)

    def _add_floor(self, floor: Array | None) -> None:
        self.floor = floor
        if floor is not None:
            self.matrices += floor

    def _find_span(self, pooled: Array) -> None:
        within = self.standardizer.standardise(pooled) + np.diag(self.separating)
        spanned = square_root(within, self._span_tolerance)[0]
        if spanned.shape[1] == len(within):
            return
        offsets = self._weighted_offsets()
        between = offsets.T @ offsets
        total = within + between / max(between.max(), 1.0)
        root, spanning = square_root(total, self._span_tolerance)
        basis = np.eye(len(within))
        if root.shape[1] < len(within):
            basis = np.linalg.qr(root)[0]
            self.standardizer = replace(self.standardizer, basis=basis, spanning=spanning)
        if spanned.shape[1] < self.rank and self._has_rows_to_show_separation():
            inside = np.linalg.qr(spanned)[0]
            outside = basis @ basis.T - inside @ inside.T
            self._add_floor(VARIANCE_FLOOR * np.vdot(outside, between) / outside.trace() * outside)
        del self.singular, self._factors

    def _to_level(self, shrinkage: Shrinkage) -> Array | None:
        is_needed = shrinkage.shares_near_span and np.ptp(shrinkage.ridge)
        return (self._like or self)._nearly_idle if is_needed else None

    @lazy
    def _nearly_idle(self) -> Array | None:
        """The projector (a, a) on directions in which the rows hardly vary, if there are any.

        A price and its tax, each rounded to cents, make one. Were it widened in some classes alone,
        it would count heavily against those on every row.
        """
        units, offsets = self.standardizer, self._weighted_offsets()
        if self.evidence.sum() < ROWS_PER_FEATURE * units.n_active:
            return None  # then some are narrow by chance
        weights = self.moments.per_scatter(self.moments.weight)
        within = np.tensordot(weights / weights.sum(), self.matrices, axes=1)
        root = square_root(within + offsets.T @ offsets, _NEARLY_IDLE)[0]
        if root.shape[1] >= self.rank:
            return None
        varied, identity = np.linalg.qr(root)[0], np.eye(units.n_active)
        return identity - units.off_span(identity) - varied @ varied.T

    @lazy
    def _factors(self) -> tuple[Array, Array]:
        return inverse_factors(self.standardizer.project(self.matrices), self._tolerance)

    def _lacks_rank(self) -> Array:
        return self._factors[1]

    def _sums_of_squares(self) -> Array:
        return np.einsum("kij,kij->k", self.matrices, self.matrices)

    def _shrunk(self, shrinkage: Shrinkage) -> Covariance:
        units = self.standardizer
        if not shrinkage.amount.any():
            return CholeskyCovariance(units, self.matrices).factored_as(self._factors[0])
        matrices = self.matrices * (1 - shrinkage.amount)[:, None, None]
        diagonals(matrices)[...] += shrinkage.ridge[:, None] + shrinkage.widening
        if (nearly_idle := self._to_level(shrinkage)) is not None:
            matrices += (shrinkage.ridge.max() - shrinkage.ridge)[:, None, None] * nearly_idle
        if units.basis is not None and (excess := shrinkage.ridge - shrinkage.off_span).any():
            matrices -= excess[:, None, None] * units.off_span(np.eye(units.n_active))
        result = CholeskyCovariance(
            units.unprojected() if shrinkage.amount.all() else units, matrices
        )
        _ = result.factors  # so that too little shrinkage fails now
        return result

    def path(self, steps: Sequence[Shrinkage]) -> tuple[Callable[[Array], Array], int] | None:
        """Shrinking keeps the eigenvectors, so rows are rotated once for all the amounts."""
        units = self.standardizer
        if len(self.matrices) == 1 or len(steps) < 2 or not units.rank:
            return None  # one covariance is cheaper as linear scores
        if units.basis is not None and any(np.ptp(step.off_span) for step in steps):
            return None  # it scores within the span alone
        if any(self._to_level(step) is not None for step in steps):
            return None
        variances, axes = self._eigen
        kept = np.array([1 - step.amount for step in steps]).T[:, :, None]
        shrunk = kept * variances[:, None] + np.array([step.ridge for step in steps]).T[:, :, None]
        gains, log_norms = -0.5 / shrunk, -0.5 * np.log(shrunk).sum(axis=2, keepdims=True)
        centre = np.median(self.means, axis=0)
        axes = axes if units.basis is None else units.basis @ axes
        maps = affine_maps(units.acting_on_rows(axes.swapaxes(1, 2)), self.means - centre)

        def score(X: Array) -> Array:
            rotated = maps.reshape(-1, maps.shape[2]) @ with_ones(X, centre)
            scores = gains @ np.square(rotated, out=rotated).reshape(*maps.shape[:2], -1)
            scores += log_norms
            return scores

        return score, max(CHUNK_VALUES // maps[..., 0].size, 64)

    @lazy
    def _eigen(self) -> tuple[Array, Array]:
        return np.linalg.eigh(self.standardizer.project(self.matrices))
