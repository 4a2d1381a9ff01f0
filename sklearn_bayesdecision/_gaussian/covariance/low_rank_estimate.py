"""From centred rows to low-rank covariances."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self, cast

import numpy as np
from scipy.linalg import qr

from ..._runtime.arrays import Array
from ..linalg import diagonals, inverse_factors, rank_of
from ..row_moments import RowMoments
from .base import Covariance
from .estimate import VARIANCE_FLOOR, Estimate, Shrinkage
from .low_rank import LowRankCovariance, batches, core_factors
from .span import Span, products


class LowRankEstimate(Estimate):
    moments: RowMoments
    span: Span
    floor: Array | float  # (r,) the variance given to directions that only separate the classes
    # One covariance of too few rows needs no basis, but only the rows' products (M, M).
    gram: Array | None = None
    _rank: int

    def _prepare(self, like: Self | None) -> None:
        own_divisors, pooled_divisor = self.moments.divisors(self.ddof)
        self.owners = self.moments.scatter_of_rows
        if like is None:
            self._find_span(pooled_divisor)
        else:
            self.span, self.floor, self.gram, self._rank = (
                like.span,
                like.floor,
                like.gram,
                like.rank,
            )
        if self.span.basis is not None and np.any(self.floor):
            self.variances += self.floor @ np.square(self.span.basis)
        # The coordinates' scatter is the pooled covariance.
        self.gains = self.own_share * pooled_divisor / own_divisors
        self.diagonal = np.zeros(self.span.coordinates.shape[1]) + self.floor
        if len(self.gains) == 1:
            self.gains += self.pooled_share
        elif self.pooled_share:
            self.span = self.span.principal
            self.diagonal += self.pooled_share * self.span.pooled_variances

    def _find_span(self, divisor: Array) -> None:
        units, offsets = self.standardizer, self._weighted_offsets()
        factors = ~self.separating / units.active_scale / np.sqrt(divisor)
        # Far classes are scaled down, or their rounding would count as further directions.
        farthest = max(np.einsum("ka,ka->a", offsets, offsets).max(initial=0), 1.0)
        between = offsets * (~self.separating / np.sqrt(farthest))
        n_rows, n_separating = len(self.owners), int(self.separating.sum())
        stacked = np.empty((n_rows + len(between), units.n_active))
        np.multiply(units.select(self.moments.scatter), factors, out=stacked[:n_rows])
        stacked[n_rows:] = between
        gram = products(stacked) if len(stacked) < units.n_active else None
        if gram is not None and self.moments.is_tied and n_rows:
            self._rank = rank_of(gram, self._span_tolerance) + n_separating
            if not self._has_rows_to_show_separation():
                self.span, self.gram = Span(None, stacked[:n_rows]), gram[:n_rows, :n_rows]
                self.floor = self.separating.astype(np.float64)
                return
        self.span = Span.of(stacked, n_rows, self.separating, self._span_tolerance, gram)
        self._rank, self.floor = self.span.coordinates.shape[1] + n_separating, 0.0
        if self._has_rows_to_show_separation() and self.span.is_flat_somewhere(
            self._span_tolerance
        ):
            self.span = self.span.principal
            flat = self.span.pooled_variances <= self._span_tolerance
            spread = np.square(offsets @ cast(Array, self.span.basis)[flat].T).sum()
            self.floor = flat * VARIANCE_FLOOR * spread / max(flat.sum(), 1)

    @property
    def rank(self) -> int:
        return self._rank

    def _class_rows(self) -> Iterator[tuple[Array, Array]]:
        return batches(self.span.coordinates, self.owners, self.gains)

    def _sums_of_squares(self) -> Array:
        if self.gram is not None:
            return (
                self.gains**2 * np.einsum("ij,ij->", self.gram, self.gram) + self.separating.sum()
            )
        sums = np.full(len(self.gains), self.diagonal @ self.diagonal + self.separating.sum())
        for owners, rows in self._class_rows():
            crossed = np.einsum("bmr,bmr->br", rows, rows) @ self.diagonal
            rows = rows if rows.shape[1] < rows.shape[2] else rows.swapaxes(1, 2)
            products = rows @ rows.swapaxes(1, 2)
            sums[owners] += np.einsum("bij,bij->b", products, products) + 2 * crossed
        return sums

    def _lacks_rank(self) -> Array:
        singular = np.ones(len(self.gains), dtype=bool)
        if not self._has_rows_to_show_separation():
            return singular
        n_flat = np.count_nonzero(self.diagonal == 0)
        for owners, rows in self._class_rows():
            if not n_flat:
                singular[owners] = False
            elif rows.shape[1] >= n_flat:
                matrices = rows.swapaxes(1, 2) @ rows
                diagonals(matrices)[...] += self.diagonal
                singular[owners] = inverse_factors(matrices, self._tolerance)[1]
        return singular

    def _shrunk(self, shrinkage: Shrinkage) -> Covariance:
        kept, units, basis = 1 - shrinkage.amount, self.standardizer, self.span.basis
        diagonal, gains = (
            kept[:, None] * self.diagonal + shrinkage.ridge[:, None],
            kept * self.gains,
        )
        rows = basis, diagonal, self.span.coordinates, self.owners, gains
        if self.gram is not None:
            (core,) = core_factors(self.gram[None] * (gains / shrinkage.ridge), np.zeros(1))
            return LowRankCovariance(
                units, *rows, 0 * kept, np.zeros_like(self.separating), 1 + kept, core
            )
        off_span = shrinkage.off_span * (self.rank < units.n_active)
        if self.rank < units.n_active and not off_span.all():
            own_axes = np.flatnonzero(self.separating)[:, None] == np.arange(units.n_active)
            axes = np.vstack([cast(Array, basis), own_axes])
            spanning = qr(axes, mode="r", pivoting=True)[1][: self.rank]
            units = replace(units, basis=axes.T, spanning=spanning)
        result = LowRankCovariance(units, *rows, off_span, self.separating, kept + shrinkage.ridge)
        _ = result.log_det  # so that too little shrinkage fails now
        return result
