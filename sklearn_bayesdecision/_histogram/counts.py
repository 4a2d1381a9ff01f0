"""Passes over the rows: the extremes of each feature, and each class's weight in each slot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any, Protocol

import numpy as np

from .._data.rows import Rows, Table
from .._persistence.saved_form import record
from .._runtime.arrays import Array, reduce_columns, refuse_infinity
from .._runtime.chunks import row_slices, run_chunks
from .._runtime.memory import require_memory
from .bins import BLOCK_FEATURES, Bins, Where
from .sparse import is_plain_sparse, sparse_counts, sparse_extremes

# A tile and its temporaries stay in cache. A thread takes many tiles at a time.
TILE_VALUES = 2**16
_TASK_VALUES = 2**20
# The counts, the log densities and the temporaries between them.
_COPIES_OF_COUNTS = 6
# Bins lie within these bounds, so that the distance between two edges is finite.
LARGEST = 1e305


class Finder(Protocol):
    """Gives each value of a block of features a slot in a flat array of this ``shape``."""

    @property
    def features(self) -> slice | Array: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def n_slots(self) -> list[int]:
        """Of each feature, in one layout."""

    def slots(self, values: Array, where: Where = ..., order: Any = ...) -> Array: ...


class CategoryFinder:
    """Gives each of c features a slot for each category, and then one for a missing value."""

    def __init__(self, features: Array, sizes: Array) -> None:
        self.features, self.sizes = features, sizes
        self.offsets = np.cumsum(sizes + 1) - (sizes + 1)
        self.shape, self.n_slots = (1, int((sizes + 1).sum())), (sizes + 1).tolist()

    def slots(self, values: Array, where: Where = (), order: Any = "C") -> Array:
        codes = np.fmin(values, self.sizes[:, None], dtype=np.float64, order=order)
        return codes.astype(np.intp) + self.offsets[:, None]


def category_finders(categories: Sequence[Array | None]) -> list[CategoryFinder]:
    sizes = np.array([-1 if known is None else len(known) for known in categories])
    features = np.flatnonzero(sizes >= 0)
    blocks = row_slices(len(features), BLOCK_FEATURES) if len(features) else []
    return [CategoryFinder(features[block], sizes[features[block]]) for block in blocks]


@record("histograms")
@dataclass(frozen=True, eq=False)
class Histograms:
    """The weight of each class in each bin of d numeric features."""

    bins: Bins
    counts: Array  # (K, d, L)


def require_memory_for_bins(n_classes: int, n_features: int, n_bins: int) -> None:
    require_memory(
        8 * _COPIES_OF_COUNTS * n_classes * n_features * n_bins,
        f"{n_bins:,} bins for {n_features:,} features and {n_classes:,} classes",
        "Use fewer bins or bins='auto', and drop columns that have a category for each row.",
    )


def count_in_bins(rows: Rows, numeric: Array, bins: Bins) -> Histograms:
    """The histograms of the columns ``numeric``."""
    require_memory_for_bins(rows.n_classes, len(numeric), bins.longest)
    count = partial(_count_numbers, bins=bins, numeric=numeric)
    return Histograms(bins, rows.reduce(count, add))


def _count_numbers(table: Table, bins: Bins, numeric: Array) -> Array:
    if is_plain_sparse(table.X):
        blocks = [sparse_counts(table, bins.whole_finder, numeric)]
    else:
        is_small = len(table.X) * len(numeric) <= 4 * TILE_VALUES  # blocks would only cost calls
        blocks = _count_table(table, [bins.whole_finder] if is_small else bins.finders, numeric)
    return np.concatenate([block[..., :-2] for block in blocks], axis=1)


def count_categories(rows: Rows, categories: Sequence[Array | None]) -> list[Array | None]:
    """For each categorical feature, the weight of each class in each category: shape (K, L)."""
    counts: list[Array | None] = [None] * len(categories)
    if finders := category_finders(categories):
        require_memory_for_bins(rows.n_classes, 1, sum(finder.shape[1] for finder in finders))
        count = partial(_count_table, finders=finders, columns=np.arange(len(counts)))
        for finder, block in zip(finders, rows.reduce(count, lambda a, b: list(map(add, a, b)))):
            for j, start, size in zip(finder.features, finder.offsets, finder.sizes):
                counts[j] = block[:, start : start + size]
    return counts


def _count_table(table: Table, finders: Sequence[Finder], columns: Array) -> list[Array]:
    totals = [np.zeros((table.n_classes, *finder.shape[1:])) for finder in finders]

    def count(task: tuple[int, slice]) -> tuple[int, Array]:
        block, rows = task
        finder, counts = finders[block], np.zeros(totals[block].size)
        for values, codes, weights in _tiles(table, rows, columns[finder.features]):
            if finder.shape[0] > 1:
                slots = finder.slots(values, np.s_[:, codes])
            else:
                slots = finder.slots(values)
                slots += codes.astype(np.intp) * (counts.size // table.n_classes)
            amounts = None if weights is None else np.tile(weights, len(slots))
            if counts.size > slots.size:  # bincount would spend its time on empty slots
                np.add.at(counts, slots.ravel(), 1.0 if amounts is None else amounts)
            else:
                counts += np.bincount(slots.ravel(), amounts, counts.size)
        return block, counts

    def collect(result: tuple[int, Array]) -> None:
        totals[result[0]].ravel()[:] += result[1]

    tasks = [
        (block, rows)
        for block, finder in enumerate(finders)
        for rows in row_slices(
            len(table.X), max(_TASK_VALUES, 4 * totals[block].size) // len(columns[finder.features])
        )
    ]
    run_chunks(count, tasks, collect)
    return totals


def extremes(rows: Rows, numeric: Array, per_class: bool) -> Array:
    """The least and the greatest value (2, G, d) of the columns ``numeric``; NaN if none."""

    def scan(table: Table) -> Array:
        if is_plain_sparse(table.X):
            return sparse_extremes(table, numeric, per_class)
        return (_extremes_by_class if per_class else _extremes)(table, numeric)

    found = rows.reduce(scan, _widest)
    refuse_infinity(found)
    return found.clip(-LARGEST, LARGEST)


def _widest(first: Array, second: Array) -> Array:
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])


def _extremes(table: Table, numeric: Array) -> Array:
    n_features = table.n_features
    found = np.full((2, n_features), np.nan)

    def scan(rows: slice) -> Array:
        values = table.X[rows]
        if table.weights is not None and not table.weights[rows].all():
            values = values[table.weights[rows] > 0]
        if not len(values):
            return np.full_like(found, np.nan)
        return np.array([reduce_columns(keep, values) for keep in (np.fmin, np.fmax)], np.float64)

    def collect(own: Array) -> None:
        found[:] = _widest(found, own)

    run_chunks(scan, row_slices(len(table.X), max(4 * TILE_VALUES // n_features, 64)), collect)
    return found[:, None, numeric]


def _extremes_by_class(table: Table, numeric: Array) -> Array:
    found = np.full((2, len(numeric), table.n_classes), np.nan)

    def scan(features: slice) -> None:
        for values, codes, _ in _tiles(table, slice(0, len(table.X)), numeric[features]):
            places = table.n_classes * np.arange(len(values))[:, None] + codes
            flat = values.astype(np.float64, "C", copy=False).ravel()
            for keep, kept in zip((np.fmin, np.fmax), found):
                keep.at(kept[features].ravel(), places.ravel(), flat)

    run_chunks(scan, row_slices(len(numeric), BLOCK_FEATURES))
    return found.swapaxes(1, 2)


def _tiles(
    table: Table, rows: slice, columns: Array
) -> Iterator[tuple[Array, Array, Array | None]]:
    """The values (c, n), classes and weights of the rows that have a weight, a tile at a time."""
    for piece in row_slices(rows.stop - rows.start, TILE_VALUES // len(columns)):
        piece = slice(rows.start + piece.start, rows.start + piece.stop)
        values, codes = read_tile(table.X, piece, columns), table.codes[piece]
        weights = None if table.weights is None else table.weights[piece]
        if weights is None or weights.all():
            yield values, codes, weights
        elif (kept := weights > 0).any():
            yield values.compress(kept, axis=1), codes[kept], weights[kept]


def read_tile(X: Array, rows: slice, columns: Array) -> Array:
    """These rows of the sorted ``columns``, as an array (c, n) that must not be changed."""
    first, last = int(columns[0]), int(columns[-1])
    is_run = last - first == len(columns) - 1
    return X[rows, slice(first, last + 1) if is_run else columns].T
