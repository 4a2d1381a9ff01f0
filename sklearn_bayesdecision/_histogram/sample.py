"""Each class's distinct rows with the least hashes: a sample that no order or repeat can change.

The hashes also tell how many distinct rows there are: exactly while all of them are kept, and
then by how closely they lie (the "k minimum values" estimate). Samples merge without loss.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self
from zlib import crc32

import numpy as np

from .._data.categories import Categories, plain_key
from .._data.hashing import hash_rows
from .._data.rows import Rows, Table
from .._persistence.saved_form import record
from .._runtime.arrays import Array, gather
from .._runtime.chunks import map_chunks, row_slices
from .counts import TILE_VALUES

# A key is a class's number in its high bits, and then a row's hash.
_HASH_BITS = np.uint64(44)
_N_HASHES = 2**44
_HASH_MASK = np.uint64(_N_HASHES - 1)
_SAMPLE_ROWS = 2**13  # of all classes together
_SAMPLE_VALUES = 2**22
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
        return type(self)(keys[_least(keys, cap)], cap)

    def regroup(self, positions: Array) -> Self:
        """The same classes at ``positions``, which rise, in a longer list."""
        classes = positions.astype(np.uint64)[_classes(self.keys)]
        return type(self)(classes << _HASH_BITS | (self.keys & _HASH_MASK), self.cap)

    def share_in_several_classes(self) -> float:
        """The share of the distinct rows that an earlier class has too."""
        hashes = np.sort((self.keys & _HASH_MASK))
        return np.count_nonzero(hashes[1:] == hashes[:-1]) / len(hashes)

    def n_distinct(self, n_classes: int) -> Array:
        """The number of distinct rows of each class: shape (K,)."""
        sizes = np.diff(
            self.keys.searchsorted(np.arange(n_classes + 1, dtype=np.uint64) << _HASH_BITS)
        )
        greatest = (self.keys[sizes.cumsum() - 1] & _HASH_MASK) + 1.0
        estimate = np.maximum((self.cap - 1.0) * _N_HASHES / greatest, self.cap)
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


def sample_rows(rows: Rows, categories: Categories) -> RowSample:
    n_rows = min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // rows.n_features, _FEWEST_HASHES))
    sample = partial(
        _sample_table,
        hasher=_Hasher(categories),
        n_hashes=max(_SAMPLE_ROWS // rows.n_classes, _FEWEST_HASHES),
        n_rows=max(n_rows // rows.n_classes, 2),
    )
    return rows.reduce(sample, RowSample.merge)


def _sample_table(table: Table, hasher: "_Hasher", n_hashes: int, n_rows: int) -> RowSample:
    def least_of(rows: slice) -> tuple[Array, Array]:
        codes, hashes = table.codes[rows], hasher(table.X, rows)
        # Only small hashes can be among the least, unless most rows are repeats.
        sizes = np.bincount(codes, minlength=table.n_classes)
        for bound in (1.5 * n_hashes / np.maximum(sizes, 1), np.ones(len(sizes))):
            wanted = hashes < (np.minimum(bound, 1) * _N_HASHES).astype(np.uint64).take(codes)
            if table.weights is not None:
                wanted &= table.weights[rows] > 0
            places = np.flatnonzero(wanted)
            keys = codes[places].astype(np.uint64) << _HASH_BITS | hashes[places]
            kept = _least(keys, n_hashes)
            if (
                (np.bincount(codes[places[kept]], None, len(sizes)) == n_hashes) | (bound >= 1)
            ).all():
                break
        return keys[kept], rows.start + places[kept]

    tasks = row_slices(len(table.X), min(_TASK_ROWS, max(_TASK_VALUES // table.n_features, 1024)))
    keys, rows = map(np.concatenate, zip(*map_chunks(least_of, tasks)))
    if len(tasks) > 1:
        kept = _least(keys, n_hashes)
        keys, rows = keys[kept], rows[kept]
    chosen = _ranks_in_class(keys) < n_rows
    values = gather(table.X, rows[chosen]).astype(np.float64, copy=False)
    return RowSample(LeastHashes(keys, n_hashes), values, keys[chosen], n_rows)


def _classes(keys: Array) -> Array:
    return (keys >> _HASH_BITS).astype(np.intp)


def _ranks_in_class(keys: Array) -> Array:
    classes = _classes(keys)
    sizes = np.bincount(classes)
    return np.arange(len(keys)) - (sizes.cumsum() - sizes)[classes]


def _least(keys: Array, cap: int) -> Array:
    """The places of each class's ``cap`` least distinct keys, in the order of the keys."""
    order = keys.argsort()
    ordered = keys[order]
    is_new = np.ones(len(keys), dtype=bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    return order[is_new][_ranks_in_class(ordered[is_new]) < cap]


class _Hasher:
    """Hashes rows alike, whichever codes their categories have in this batch."""

    def __init__(self, categories: Categories) -> None:
        self.identities = {
            j: np.array([*(crc32(ascii(plain_key(v)).encode()) for v in known), np.nan])
            for j, known in enumerate(categories)
            if known is not None
        }

    def __call__(self, X: Array, rows: slice) -> Array:
        hashes = np.empty(rows.stop - rows.start, dtype=np.uint64)
        for piece in row_slices(len(hashes), max(TILE_VALUES // X.shape[1], 16)):
            tile = X[rows.start + piece.start : rows.start + piece.stop]
            tile = tile.astype(np.float64) if self.identities else tile
            for j, identities in self.identities.items():
                tile[:, j] = identities[np.fmin(tile[:, j], len(identities) - 1).astype(np.intp)]
            hashes[piece] = hash_rows(tile) >> (np.uint64(64) - _HASH_BITS)
        return hashes
