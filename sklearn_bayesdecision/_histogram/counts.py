"""Bin counts for each class and feature."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeAlias

import numpy as np

from .._data.rows import Rows, Table
from .._persistence.saved_form import record
from .._runtime.arrays import Array, spread_out
from .._runtime.chunks import CHUNK_VALUES, row_slices, run_chunks
from .._runtime.memory import require_memory
from .bins import BinFinder, Bins

Categories: TypeAlias = list[Array | None]  # None for a numeric feature

_COLUMNS_PER_TILE = 64
# The counts, the log densities and the temporaries between them.
_COPIES_OF_COUNTS = 6


@record("histograms")
@dataclass(frozen=True)
class Histograms:
    """Mergeable counts. A categorical feature has a bin for each of its sorted categories."""

    count: Array  # (K,) rows with a non-zero weight
    weight: Array  # (K,)
    counts: Array  # (K, d, L)
    bins: Bins  # of the numeric features alone
    categories: Categories
    per_class: bool

    @property
    def kind(self) -> str:
        return "per_class" if self.per_class else "shared"

    @property
    def categorical(self) -> Array:
        return np.array([known is not None for known in self.categories])

    def regroup(self, positions: Array, n_classes: int) -> Self:
        return self._map_classes(partial(spread_out, positions=positions, size=n_classes))

    def select(self, classes: Array) -> Self:
        return self._map_classes(lambda values: values[classes])

    def _map_classes(self, change: Callable[[Array], Array]) -> Self:
        bins = self.bins.map(change) if self.per_class else self.bins
        count, weight, counts = map(change, (self.count, self.weight, self.counts))
        return replace(self, count=count, weight=weight, counts=counts, bins=bins)

    def merge(self, other: Self) -> Self:
        binned = self.bins.number.any(axis=0) | other.bins.number.any(axis=0)
        if (binned & (self.categorical | other.categorical)).any():
            raise ValueError("Histograms cannot be merged: their categorical features differ.")
        categories = merge_categories(self.categories, other.categories)
        if (conflicts := self.bins.conflicts(other.bins)).any():
            raise ValueError(
                f"Histograms cannot be merged: their bins differ for feature {conflicts.argmax()}. "
                "Give both the same bin_range and a whole number as bins."
            )
        bins = self.bins.completed_by(other.bins)
        counts = _no_counts(len(self.count), with_categories(bins, categories))
        for part in (self, other):
            numeric = [j for j, known in enumerate(categories) if known is None]
            counts[:, numeric, : part.counts.shape[2]] += part.counts[:, numeric]
            for j, (own, known) in enumerate(zip(part.categories, categories)):
                if own is not None and known is not None:
                    places = category_codes(own, known).astype(int)
                    counts[:, j, places] += part.counts[:, j, : len(own)]
        totals = self.count + other.count, self.weight + other.weight
        return type(self)(*totals, counts, bins, categories, self.per_class)


def merge_categories(first: Categories, second: Categories) -> Categories:
    return [
        b if a is None else a if b is None else category_union(a, b) for a, b in zip(first, second)
    ]


def category_union(first: Array, second: Array) -> Array:
    """Sorted, with numbers before text. Equal values, such as 1 and 1.0, are one category."""
    values = sorted({*first.tolist(), *second.tolist()}, key=_category_order)
    return np.fromiter(values, dtype=object, count=len(values))


def _category_order(value: object) -> tuple[str, object]:
    return "" if isinstance(value, int | float | np.number) else type(value).__name__, value


def category_codes(values: Array, known: Array) -> Array:
    """Each value's position in ``known`` as a float, or NaN."""
    positions = dict(zip(known.tolist(), range(len(known))))
    return np.array([positions.get(value, np.nan) for value in values.tolist()], dtype=np.float64)


def with_categories(bins: Bins, categories: Categories) -> Bins:
    """The same bins, but for a unit bin around the code of each category."""
    sizes = np.array([0 if known is None else len(known) for known in categories])
    units = Bins(np.full(1, -0.5), np.ones(1), np.broadcast_to(sizes, bins.number.shape))
    return units.completed_by(bins)


def _no_counts(n_classes: int, bins: Bins, spare: int = 0) -> Array:
    shape = n_classes, bins.number.shape[1], max(int(bins.number.max()), 1) + spare
    require_memory_for_bins(*shape)
    return np.zeros(shape)


def require_memory_for_bins(n_classes: int, n_features: int, n_bins: int) -> None:
    require_memory(
        8 * _COPIES_OF_COUNTS * n_classes * n_features * n_bins,
        f"{n_bins:,} bins for {n_features:,} features and {n_classes:,} classes",
        "Use fewer bins or bins='auto', and drop columns that have a category for each row.",
    )


def count_rows(rows: Rows, bins: Bins) -> tuple[Array, Array, Array]:
    """Each class's count of rows, its weight, and its weight in each bin."""
    totals, counts = rows.reduce(
        partial(_count, bins=bins), lambda a, b: (a[0] + b[0], a[1] + b[1])
    )
    return totals[0], totals[1], np.ascontiguousarray(counts[:, :, :-1])


def _count(table: Table, bins: Bins) -> tuple[Array, Array]:
    counts = _no_counts(table.n_classes, bins, spare=1)  # the last slot takes the holes
    n_classes, n_features, n_slots = counts.shape
    finder = BinFinder(bins)

    def count_tile(tile: tuple[slice, slice]) -> tuple[slice, Array]:
        rows, columns = tile
        X, codes = table.X[tile], table.codes[rows]
        n_columns = X.shape[1]
        slots = finder.slots(X, (codes if len(bins.number) > 1 else 0, columns), n_slots - 1)
        slots += np.arange(n_columns) * n_slots
        slots += codes[:, None] * np.float64(n_columns * n_slots)
        weights = None
        if table.weights is not None:
            weights = np.empty_like(slots)
            weights[:] = table.weights[rows, None]
            weights = weights.ravel("K")
        tally = np.bincount(
            slots.ravel("K").astype(np.intp), weights, n_classes * n_columns * n_slots
        )
        return columns, tally.reshape(n_classes, n_columns, n_slots)

    def add(result: tuple[slice, Array]) -> None:
        counts[:, result[0]] += result[1]

    tile_rows = max(CHUNK_VALUES // min(n_features, _COLUMNS_PER_TILE), 2 * n_classes * n_slots)
    tiles = [
        (rows, columns)
        for rows in row_slices(len(table.X), tile_rows)
        for columns in row_slices(n_features, _COLUMNS_PER_TILE)
    ]
    run_chunks(count_tile, tiles, add)
    return table.class_totals(), counts
