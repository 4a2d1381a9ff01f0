"""The covariance as a diagonal plus a few rows' scatter, with no d x d array.

All the training rows lie in a span of rank r. In its coordinates, a covariance is a diagonal plus
the scatter of its own class's rows; off the span, it is a diagonal alone. Woodbury's identity gives
the inverse in the same form.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from ..._persistence.saved_form import record
from ..._runtime.arrays import EPS, Array, ratio
from ..._runtime.chunks import CHUNK_VALUES, row_slices
from ..._runtime.lazy import lazy
from ..linalg import diagonals, inverse_factors
from ..row_moments import sum_by_owner
from ..standardizer import Standardizer
from .base import Covariance, DistanceKernel, lower_median
from .conditional import Conditional, log_units
from .estimate import SingularCovarianceError


class _Correction(NamedTuple):
    """B precisions are their diagonals plus ``sign * factors.T @ factors``."""

    owners: Array  # (B,)
    factors: Array  # (B, m, r)
    sign: int


class _Inverse(NamedTuple):
    diagonal: Array  # (G, r), less what the off-span precision already adds within the span
    corrections: list[_Correction]
    log_det: Array  # (G,) of the covariances within the span


@record("low-rank covariance")
@dataclass(frozen=True, eq=False)
class LowRankCovariance(Covariance):
    basis: Array | None  # (r, a) orthonormal; None for the columns themselves
    diagonal: Array  # (G, r)
    rows: Array  # (M, r) sorted by owner
    owners: Array  # (M,) the covariance to which each row adds its outer product
    gains: Array  # (G,) a factor on those products
    off_span: Array  # (G,) the variance of directions off the span, or 0 if they are dropped
    separating: Array  # (a,) bool: columns that vary between classes only, and are off the span
    separating_variance: Array  # (G,)
    # Optional, for one covariance with no basis: the inverse Cholesky factor (M, M) of Woodbury's
    # core. Linear scores then need no further product of the rows with each other.
    core: Array | None = None

    def __len__(self) -> int:
        return len(self.diagonal)

    def _coordinates(self, deviations: Array) -> Array:
        return deviations if self.basis is None else deviations @ self.basis.T

    def _in_columns(self, coordinates: Array) -> Array:
        return coordinates if self.basis is None else coordinates @ self.basis

    @lazy
    def _outer_variances(self) -> Array:
        """Shape (G, a): the covariance is this diagonal, with its part in the span replaced."""
        return np.where(self.separating, self.separating_variance[:, None], self.off_span[:, None])

    @lazy
    def _outer_precisions(self) -> Array:
        return _reciprocal(self._outer_variances)

    @lazy
    def _inverse(self) -> _Inverse:
        diagonal, rank = _reciprocal(self.diagonal), self.diagonal.shape[1]
        corrections, log_det = [], np.empty(len(self))
        for owners, rows in batches(self.rows, self.owners, self.gains):
            base = self.diagonal[owners]
            if rows.shape[1] * (1 if self.basis is None else 2) < rank and base.all():
                scaled = rows / base[:, None]
                inverses = core_factors(scaled @ rows.swapaxes(1, 2), owners)
                corrections.append(_Correction(owners, inverses @ scaled, -1))
                log_det[owners] = np.log(base).sum(axis=1)
            else:  # so many rows that the matrix itself is as cheap
                matrices = rows.swapaxes(1, 2) @ rows
                diagonals(matrices)[...] += base
                corrections.append(_Correction(owners, inverses := _factors(matrices, owners), 1))
                diagonal[owners] = log_det[owners] = 0.0
            log_det[owners] -= 2 * np.log(diagonals(inverses)).sum(axis=1)
        return _Inverse(diagonal - _reciprocal(self.off_span)[:, None], corrections, log_det)

    def _solve_in_span(self, coordinates: Array) -> Array:
        if self.core is not None:
            scaled = coordinates / self.diagonal
            pulled = scaled @ self.rows.T @ self.core.T @ self.core
            return scaled - pulled @ self.rows * (self.gains / self.diagonal)
        result = coordinates * self._inverse.diagonal[:, None]
        for owners, factors, sign in self._inverse.corrections:
            at = slice(None) if len(self) == 1 else owners
            own = coordinates if len(coordinates) == 1 else coordinates[at]
            result[at] += sign * (own @ factors.swapaxes(1, 2)) @ factors
        return result

    def solve(self, deviations: Array) -> Array:
        result = self._in_columns(self._solve_in_span(self._coordinates(deviations)))
        if self.basis is not None:
            result += deviations * self._outer_precisions[:, None]
        return result

    @lazy
    def log_det(self) -> Array:
        if self.core is not None:
            return np.log(self.diagonal).sum(axis=1) - 2 * np.log(self.core.diagonal()).sum()
        n_off_span = self.standardizer.rank - self.diagonal.shape[1] - self.separating.sum()
        off_span = n_off_span * np.log(self.off_span) if n_off_span else 0.0
        return (
            self._inverse.log_det
            + off_span
            + self.separating.sum() * np.log(self.separating_variance)
        )

    @lazy
    def variances(self) -> Array:
        variances = sum_by_owner(np.square(self._in_columns(self.rows)), self.owners, len(self))
        variances *= self.gains[:, None]
        return variances + self._spread(self.diagonal - self.off_span[:, None], False)

    @lazy
    def precision_diagonals(self) -> Array:
        precisions = self._spread(self._inverse.diagonal, True)
        for owners, factors, sign in self._inverse.corrections:
            factors = self._in_columns(factors)
            precisions[owners] += sign * np.einsum("bma,bma->ba", factors, factors)
        return precisions

    def _spread(self, diagonal: Array, inverse: bool) -> Array:
        """The diagonal (G, a) in columns of a ``diagonal`` (G, r) plus the outer one."""
        if self.basis is None:
            return diagonal.copy()
        outer = self._outer_precisions if inverse else self._outer_variances
        return outer + diagonal @ np.square(self.basis)

    def central_point(self, means: Array) -> Array:
        return lower_median(means)  # the variances are costly, and shrinkage leaves none narrow

    def distance_kernel(self, means: Array, centre: Array) -> DistanceKernel:
        units, inverse = self.standardizer, self._inverse
        offsets = units.deviations(means, centre)
        in_span = self._coordinates(offsets)
        whole = np.arange(len(means))
        corrections = [
            (
                at := whole if len(self) == 1 else owners,
                sign,
                factors,
                factors @ in_span[at, :, None],
            )
            for owners, factors, sign in inverse.corrections
        ]
        along_span = _DiagonalDistances(inverse.diagonal, in_span)
        outer = None if self.basis is None else _DiagonalDistances(self._outer_precisions, offsets)

        def compute(X: Array) -> Array:
            deviations = units.deviations(X, centre)
            coordinates = self._coordinates(deviations)
            distances = along_span(coordinates)
            if outer is not None:
                distances += outer(deviations)
            for at, sign, factors, own in corrections:
                white = factors.reshape(prod(factors.shape[:2]), factors.shape[2]) @ coordinates.T
                white = white.reshape(*factors.shape[:2], len(X)) - own
                distances[at] += sign * np.einsum("bmn,bmn->bn", white, white)
            distances += 0.0 * X[:, ~units.active].sum(axis=1)  # so that infinity there shows
            return distances

        return DistanceKernel(compute, max(CHUNK_VALUES // (len(centre) + len(means)), 128))

    def precision_blocks(self, columns: Array) -> Array:
        size, n_patterns = columns.shape
        if self.basis is None:
            blocks = np.zeros((len(self), n_patterns, size, size))
            for owners, factors, sign in self._inverse.corrections:
                chosen = np.moveaxis(factors[:, :, columns.T], 1, -1)
                blocks[owners] = sign * chosen @ chosen.swapaxes(2, 3)
            diagonals(blocks)[...] += self._inverse.diagonal[:, columns.T]
        else:
            axes = self.basis.T[columns.T]
            solved = self._solve_in_span(axes.reshape(1, columns.size, len(self.basis)))
            blocks = solved.reshape(len(self), *axes.shape) @ axes.swapaxes(1, 2)
            diagonals(blocks)[...] += self._outer_precisions[:, columns.T]
        return np.ascontiguousarray(np.moveaxis(blocks, 1, -1))

    @property
    def _core_size(self) -> int:
        """How many rows make the low-rank part of one precision."""
        return len(self.rows) // len(self) if self.basis is None else len(self.basis)

    def _has_smaller_core(self, n_missing: int) -> bool:
        is_woodbury = self.core is not None if self.basis is None else bool(self.off_span.all())
        return is_woodbury and n_missing > self._core_size

    def marginal(self, columns: Array) -> Conditional:
        if not self._has_smaller_core(len(columns)):
            return super().marginal(columns)
        identity = np.eye(self._core_size)[None]
        if self.basis is None:
            parts = self._inverse.diagonal, self._inverse.corrections[0].factors[0], -identity
        else:
            parts = self._outer_precisions, self.basis, self._solve_in_span(identity)
        return _LowRankConditional(*parts, columns, self.standardizer)

    def marginal_size(self, n_missing: int) -> int:
        return n_missing * (
            self._core_size + (0 if self._has_smaller_core(n_missing) else n_missing)
        )

    def take(self, index: int) -> Self:
        return self.average(np.arange(len(self)) == index)

    def average(self, weights: Array) -> Self:
        if len(self) == 1:
            return self
        used = np.flatnonzero(weights[self.owners])
        return replace(
            self,
            diagonal=weights[None] @ self.diagonal,
            rows=self.rows[used] * np.sqrt(weights * self.gains)[self.owners[used], None],
            owners=np.zeros(len(used), dtype=np.intp),
            gains=np.ones(1),
            off_span=weights[None] @ self.off_span,
            separating_variance=weights[None] @ self.separating_variance,
        )

    def draw(self, index: int, n: int, rng: Any) -> Array:
        rows = self.rows[self.owners == index] * np.sqrt(self.gains[index])
        in_span = rng.standard_normal((n, len(rows))) @ rows
        in_span += rng.standard_normal(in_span.shape) * np.sqrt(self.diagonal[index])
        outer = rng.standard_normal((n, len(self.separating))) * np.sqrt(
            self._outer_variances[index]
        )
        return outer + self._in_columns(in_span - self._coordinates(outer))

    def _matrices(self) -> Array:
        basis = np.eye(len(self.separating)) if self.basis is None else self.basis
        matrices = basis.T * (self.diagonal - self.off_span[:, None])[:, None] @ basis
        for owners, rows in batches(self._in_columns(self.rows), self.owners, self.gains):
            matrices[owners] += rows.swapaxes(1, 2) @ rows
        diagonals(matrices)[...] += self._outer_variances
        return matrices


class _DiagonalDistances:
    """From rows (n, c) to their distances (K, n) from ``means`` under diagonal ``precisions``."""

    def __init__(self, precisions: Array, means: Array) -> None:
        self.precisions, self.slopes = precisions, -2 * precisions * means
        self.heights = -0.5 * np.einsum("kc,kc->k", self.slopes, means)[:, None]

    def __call__(self, rows: Array) -> Array:
        return self.slopes @ rows.T + self.precisions @ np.square(rows).T + self.heights


class _LowRankConditional(Conditional):
    """Woodbury's identity again, for precisions ``diag(outer) + factor.T @ inner @ factor`` with
    more missing values than the factor (r, a) has rows."""

    def __init__(
        self, outer: Array, factor: Array, inner: Array, columns: Array, units: Standardizer
    ) -> None:
        axes, rank = factor.T[columns.T], len(factor)  # (p, m, r)
        self.variances = 1 / outer[:, columns.T, None]  # (G, p, m, 1)
        self.scaled = self.variances * axes
        self.inner = inner[:, None]
        self.core = np.eye(rank) + self.inner @ (axes.swapaxes(1, 2) @ self.scaled)
        log_det = np.linalg.slogdet(self.core)[1] - np.log(self.variances).sum(axis=(2, 3))
        self.log_volume = log_units(units, columns).sum(axis=0) - 0.5 * log_det
        self.n_free = len(columns)

    def solve(self, slopes: Array) -> Array:
        n_patterns = self.core.shape[1]
        slopes = slopes.reshape(*slopes.shape[:2], n_patterns, -1).swapaxes(1, 2)
        pulled = np.linalg.solve(self.core, self.inner @ (self.scaled.swapaxes(2, 3) @ slopes))
        result = (self.variances * slopes - self.scaled @ pulled).swapaxes(1, 2)
        return result.reshape(*result.shape[:2], -1)


def _factors(matrices: Array, owners: Array) -> Array:
    inverses, failed = inverse_factors(matrices, EPS)
    if failed.any():
        raise SingularCovarianceError(int(owners[failed.argmax()]))
    return inverses


def core_factors(products: Array, owners: Array) -> Array:
    """Of Woodbury's cores, from the rows' ``products`` (B, m, m) under the diagonal's inverse."""
    diagonals(products)[...] += 1.0
    return _factors(products, owners)


def _reciprocal(values: Array) -> Array:
    return ratio((values > 0).astype(np.float64), values)


def batches(rows: Array, owners: Array, gains: Array) -> Iterator[tuple[Array, Array]]:
    """Sorted rows (M, r) as stacks (B, m, r) of owners (B,) that have equally many, scaled so that
    their products carry the ``gains``."""
    sizes = np.bincount(owners, minlength=len(gains))
    starts = sizes.cumsum() - sizes
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        for part in row_slices(len(alike), CHUNK_VALUES // max(size * rows.shape[1], 1)):
            stack = rows[starts[alike[part], None] + np.arange(size)]
            stack *= np.sqrt(gains[alike[part], None, None])
            yield alike[part], stack
