"""Each class's distinct rows with the least hashes: a sample that no order or repeat can change.

The hashes also tell how many distinct rows there are: exactly while all of them are kept, and
then by how closely they lie (the "k minimum values" estimate). Samples merge without loss.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self
from zlib import crc32

import numpy as np

from .._data.categories import Categories, plain_key
from .._data.hashing import hash_rows, hash_sparse_rows
from .._data.rows import Rows, Table
from .._persistence.saved_form import record
from .._runtime.arrays import Array, gather
from .._runtime.chunks import map_chunks, row_slices
from .counts import TILE_VALUES
from .sparse import is_plain_sparse

# A key is a class's number in its high bits, and then a row's hash.
_HASH_BITS, _UNUSED_BITS = np.uint64(44), np.uint64(20)
_N_HASHES = 2**44
_HASH_MASK = np.uint64(_N_HASHES - 1)
_SAMPLE_ROWS = 2**13  # of all classes together
_SAMPLE_VALUES = 2**22
_FEWEST_ROWS = 64
_FEWEST_HASHES = 256  # of each class
_TASK_ROWS = 2**18
_TASK_VALUES = 2**22


@record("least hashes")
@dataclass(frozen=True, eq=False)
class LeastHashes:
    """The sorted keys of at most ``cap`` distinct rows of each class."""

    keys: Array
    cap: int

    def merge(self, other: Self) -> Self:
        keys, cap = np.concatenate([self.keys, other.keys]), min(self.cap, other.cap)
        keys.sort(kind="stable")  # which merges sorted runs
        keys = keys[_starts_of_runs(keys)]
        return type(self)(keys[_are_first_in_class(keys, cap)], cap)

    def bounds(self, n_classes: int) -> Array:
        """The hash (K,) below which a new row of each class would be among the least."""
        ends = _class_starts(self.keys, n_classes)
        greatest = (self.keys[ends[1:] - 1] & _HASH_MASK) + 1.0
        return np.where(np.diff(ends) < self.cap, _N_HASHES, greatest)

    def regroup(self, positions: Array) -> Self:
        """The same classes at ``positions``, which rise, in a longer list."""
        classes = positions.astype(np.uint64)[_classes(self.keys)]
        return type(self)(classes << _HASH_BITS | (self.keys & _HASH_MASK), self.cap)

    def share_in_several_classes(self) -> float:
        """The share of the distinct rows that an earlier class has too."""
        hashes = np.sort(self.keys & _HASH_MASK)
        return np.count_nonzero(hashes[1:] == hashes[:-1]) / len(hashes)

    def n_distinct(self, n_classes: int) -> Array:
        """The number of distinct rows of each class: shape (K,)."""
        sizes = np.diff(_class_starts(self.keys, n_classes)).astype(np.float64)
        if sizes.max() < self.cap:
            return sizes
        estimate = np.maximum((self.cap - 1.0) * _N_HASHES / self.bounds(n_classes), self.cap)
        return np.where(sizes < self.cap, sizes, estimate)


@dataclass(frozen=True, eq=False)
class RowSample:
    """The least hashes, and the rows that have the very least of them, sorted by class."""

    hashes: LeastHashes
    rows: Array  # (m, d)
    keys: Array  # (m,)
    cap: int  # the most rows of one class

    @property
    def codes(self) -> Array:
        return _classes(self.keys)

    def merge(self, other: Self) -> Self:
        keys = np.concatenate([self.keys, other.keys])
        kept = _least(keys, self.cap)
        rows = np.concatenate([self.rows, other.rows])[kept]
        return type(self)(self.hashes.merge(other.hashes), rows, keys[kept], self.cap)


def sample_rows(
    rows: Rows, categories: Categories, earlier: LeastHashes | None = None
) -> RowSample:
    """A sample of ``rows``; or only the hashes that can still join the ``earlier`` ones."""
    n_rows = min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // rows.n_features, _FEWEST_ROWS))
    sample = partial(
        _sample_table,
        hasher=_Hasher(categories),
        bounds=earlier.bounds(rows.n_classes) if earlier else np.full(rows.n_classes, _N_HASHES),
        n_hashes=max(_SAMPLE_ROWS // rows.n_classes, _FEWEST_HASHES),
        n_rows=0 if earlier else max(n_rows // rows.n_classes, 2),
    )
    return rows.reduce(sample, RowSample.merge)


def _sample_table(
    table: Table, hasher: "_Hasher", bounds: Array, n_hashes: int, n_rows: int
) -> RowSample:
    def least_of(rows: slice) -> tuple[Array, Array]:
        codes, hashes = table.codes[rows], hasher(table.X, rows)
        # Only small hashes can be among the least, unless most rows are repeats.
        likely = 1.25 * n_hashes * _N_HASHES / np.bincount(codes, None, table.n_classes).clip(1)
        for limits in (np.minimum(likely, bounds), bounds):
            wanted = hashes < limits.astype(np.uint64).take(codes)
            if table.weights is not None:
                wanted &= table.weights[rows] > 0
            places = np.flatnonzero(wanted)
            keys = codes[places].astype(np.uint64) << _HASH_BITS | hashes[places]
            kept = _least(keys, n_hashes)
            found = np.diff(_class_starts(keys[kept], table.n_classes))
            if ((found == n_hashes) | (limits == bounds)).all():
                break
        return keys[kept], rows.start + places[kept]

    tasks = row_slices(len(table.X), min(_TASK_ROWS, max(_TASK_VALUES // table.n_features, 1024)))
    keys, rows = map(np.concatenate, zip(*map_chunks(least_of, tasks)))
    if len(tasks) > 1:
        kept = _least(keys, n_hashes)
        keys, rows = keys[kept], rows[kept]
    chosen = _are_first_in_class(keys, n_rows)
    values = gather(table.X, rows[chosen]).astype(np.float64, copy=False)
    return RowSample(LeastHashes(keys, n_hashes), values, keys[chosen], n_rows)


def _classes(keys: Array) -> Array:
    return (keys >> _HASH_BITS).astype(np.intp)


def _class_starts(keys: Array, n_classes: int) -> Array:
    """Where each class starts among the sorted ``keys``, and where the last ends: (K + 1,)."""
    return keys.searchsorted(np.arange(n_classes + 1, dtype=np.uint64) << _HASH_BITS)


def _starts_of_runs(keys: Array) -> Array:
    starts = np.ones(len(keys), dtype=bool)
    starts[1:] = keys[1:] != keys[:-1]
    return starts


def _are_first_in_class(keys: Array, cap: int) -> Array:
    """Which of the sorted ``keys`` have fewer than ``cap`` of their class before them."""
    classes, first = keys >> _HASH_BITS, np.ones(len(keys), dtype=bool)
    first[cap:] = classes[cap:] != classes[: max(len(keys) - cap, 0)]
    return first


def _least(keys: Array, cap: int) -> Array:
    """The places of each class's ``cap`` least distinct keys, in the order of the keys."""
    order = keys.argsort()
    order = order[_starts_of_runs(keys[order])]
    return order[_are_first_in_class(keys[order], cap)]


class _Hasher:
    """Hashes rows alike, whichever codes their categories have in this batch."""

    def __init__(self, categories: Categories) -> None:
        self.identities = {
            j: np.array([*(crc32(ascii(plain_key(v)).encode()) for v in known), np.nan])
            for j, known in enumerate(categories)
            if known is not None
        }

    def __call__(self, X: Any, rows: slice) -> Array:
        if is_plain_sparse(X):
            return hash_sparse_rows(X.sparse_rows(rows)) >> _UNUSED_BITS
        hashes = np.empty(rows.stop - rows.start, dtype=np.uint64)
        for piece in row_slices(len(hashes), max(TILE_VALUES // X.shape[1], 16)):
            tile = X[rows.start + piece.start : rows.start + piece.stop]
            tile = tile.astype(np.float64) if self.identities else tile
            for j, identities in self.identities.items():
                tile[:, j] = identities[np.fmin(tile[:, j], len(identities) - 1).astype(np.intp)]
            hashes[piece] = hash_rows(tile) >> _UNUSED_BITS
        return hashes
