"""Moments of fewer rows than a scatter matrix has: the centred rows stand for their scatter."""

from dataclasses import dataclass, replace
from itertools import pairwise
from math import isfinite
from typing import Any, Self

import numpy as np

from .._data.rows import Table
from .._persistence.saved_form import record
from .._runtime.arrays import Array, gather, ratio, refuse_infinity, spread_out
from .._runtime.chunks import CHUNK_VALUES, map_chunks, row_slices
from .._runtime.lazy import lazy
from .accumulator import membership
from .moments import KINDS, Moments, require_memory_for_moments

# Smaller scatter matrices are faster whole, however few the rows.
_FEWEST_FEATURES, _FEWEST_ENTRIES = 32, 2**16


def keeps_rows(kind: type[Moments], n_rows: float, n_classes: int, n_features: int) -> bool:
    """Whether the centred rows are the smaller form of these moments."""
    shape = kind.scatter_shape(n_classes, n_features)
    if len(shape) < 3 or n_features < _FEWEST_FEATURES:
        return False
    return n_rows < shape[0] * n_features and shape[0] * n_features**2 > _FEWEST_ENTRIES


@record("centred rows")
@dataclass(frozen=True, eq=False)
class RowMoments(Moments):
    """``scatter`` holds M rows (M, d), sorted by class, whose outer products sum to the scatter."""

    owners: Array  # (M,) the class of each row
    is_tied: bool

    @property
    def kind(self) -> str:  # type: ignore[override]
        return "tied" if self.is_tied else "full"

    @property
    def scatter_of_rows(self) -> Array:
        """The index (M,) of the scatter to which each row adds."""
        return np.zeros_like(self.owners) if self.is_tied else self.owners

    def per_scatter(self, values: Array) -> Array:
        return values.sum(axis=0, keepdims=True) if self.is_tied else values

    @lazy
    def squares(self) -> Array:  # type: ignore[override]
        rows = self.scatter
        if self.is_tied:
            return np.einsum("md,md->d", rows, rows)[None]
        squares, bounds = np.empty(self.origin.shape), self._bounds
        for out, (start, stop) in zip(squares, pairwise(bounds.tolist())):
            np.einsum("md,md->d", rows[start:stop], rows[start:stop], out=out)
        return squares

    @property
    def _bounds(self) -> Array:
        return self.owners.searchsorted(np.arange(len(self.weight) + 1))

    def folded(self) -> Moments:
        kind, rows = KINDS[self.kind], self.scatter
        require_memory_for_moments(kind, *self.origin.shape)
        bounds = [0, len(rows)] if self.is_tied else self._bounds
        scatter = np.empty(kind.scatter_shape(*self.origin.shape))
        for out, (start, stop) in zip(scatter, pairwise(bounds)):
            np.dot(rows[start:stop].T, rows[start:stop], out=out)
        return kind(self.count, self.weight, self.observed, self.origin, self.shift, scatter)

    def _merged_with_any(self, other: Moments) -> Moments:
        n_rows = self.count.sum() + other.count.sum()
        if isinstance(other, RowMoments) and keeps_rows(
            KINDS[self.kind], n_rows, *self.origin.shape
        ):
            return self._with_unobserved_from(other)._merged(other._with_unobserved_from(self))
        return self.folded().merge(other)

    def _with_scatter_of(self, other: Self, gaps: Array) -> dict[str, Array]:
        moved = np.flatnonzero(gaps.any(axis=1))
        owners = np.concatenate([self.owners, other.owners, moved])
        places = owners.argsort(kind="stable").argsort()
        rows, start = np.empty((len(owners), gaps.shape[1])), 0
        for part in (self.scatter, other.scatter, gaps[moved]):
            rows[places[start : start + len(part)]] = part
            start += len(part)
        return {"scatter": rows, "owners": np.sort(owners)}

    def with_imputed_columns(
        self, at_means: Array, means: Array, uncorrelated: Array, variances: Array
    ) -> Self:
        """Only the means are replaced: rows cannot hold a variance with no correlation."""
        origin, shift = np.where(at_means, means, self.origin), self.shift * ~at_means
        return replace(self, origin=origin, shift=shift)

    def reweighted(self, factors: Array) -> Self:
        rows = self.scatter * np.sqrt(factors)[self.owners, None]
        return replace(self, weight=self.weight * factors, scatter=rows)

    def regroup(self, positions: Array, n_classes: int) -> Self:
        moved = self._per_class(lambda values: spread_out(values, positions, n_classes))
        return replace(self, **moved, owners=positions[self.owners])

    def select(self, classes: Array) -> Self:
        """``classes`` rise, and leave out only classes without rows."""
        kept = np.arange(len(self.weight))[classes]
        chosen = self._per_class(lambda values: values[classes])
        return replace(self, **chosen, owners=kept.searchsorted(self.owners))


def sum_by_owner(rows: Array, owners: Array, n_owners: int) -> Any:
    """From rows (M, c) to their sums (n_owners, c)."""
    return membership(owners, None, n_owners, rows) @ rows


def centred_rows(table: Table, is_tied: bool) -> RowMoments:
    """The moments of ``table``. If a value is missing, they count no row and are of no use."""
    order, bounds = table.by_class()
    rows, owners = np.empty((len(order), table.n_features)), table.codes[order].astype(np.intp)
    count, weight = table.class_totals()
    origin, shift = np.zeros((2, table.n_classes, table.n_features))

    def centre(piece: slice) -> bool:
        own, codes = rows[piece], owners[piece]
        classes, local = slice(codes[0], codes[-1] + 1), codes - codes[0]
        weights = None if table.weights is None else table.weights[order[piece]]
        present = np.unique(codes)
        origin[present] = gather(table.X, order[bounds[present]])
        for part in row_slices(len(own), CHUNK_VALUES // 2 // table.n_features):
            origins = origin[codes[part]] if local[-1] else origin[classes]
            np.subtract(gather(table.X, order[piece][part]), origins, out=own[part])
        members = membership(local, weights, int(local[-1]) + 1, own)
        shift[classes] = ratio(members @ own, weight[classes, None])
        if not isfinite(shift[classes].sum()):
            refuse_infinity(given := gather(table.X, order[piece]))
            if np.isnan(given).any():
                return False
        own -= shift[codes] if local[-1] else shift[classes]
        if weights is not None:
            own *= np.sqrt(weights)[:, None]
        return True

    # Pieces are whole classes: a large one alone, or a run of small ones.
    step = CHUNK_VALUES // 2 // table.n_features + 1
    marks = bounds.searchsorted(np.arange(0, len(order), step), "right")
    cuts = np.unique(np.concatenate([bounds[marks - 1], bounds[marks], bounds[-1:]])).tolist()
    is_complete = all(map_chunks(centre, [slice(*ends) for ends in pairwise(cuts)]))
    if (alone := count[owners] == 1).any():  # such a row is all zeros
        rows, owners = rows[~alone], owners[~alone]
    observed = np.repeat(weight[:, None], table.n_features, axis=1)
    return RowMoments(count * is_complete, weight, observed, origin, shift, rows, owners, is_tied)
