"""Add up, for each row, the table entries that its values select."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._data.sparse import selection
from .._decision.posterior import by_class
from .._runtime.arrays import Array, working_order
from .._runtime.chunks import row_slices
from .bins import BinFinder
from .counts import TILE_VALUES, Finder, read_tile

# numpy takes rows of 4, 8, 16 or 32 bytes three times as fast as any others. So a table is cut
# into strips that wide, unless it would have so many that a sparse product is faster.
_STRIP_BYTES = 32
_MOST_STRIPS, _MOST_STRIPS_IF_NARROW, _NARROW = 3, 5, 32
_FEW_ENTRIES = 2**15  # are taken faster than a sparse matrix is made


class Block(NamedTuple):
    """The table has a row for each slot, and a column for each class that shares the slots."""

    columns: Array
    finder: Finder
    table: Array

    @property
    def is_per_class(self) -> bool:
        return self.finder.shape[0] > 1

    def terms_by_class(self, X: Array) -> Iterator[Array]:
        """The log densities (c, k, n) under the own bins of k classes at once."""
        finder, tile = self.finder, read_tile(X, slice(None), self.columns)
        values = tile.astype(np.float64, "C", copy=False)[:, None]
        assert isinstance(finder, BinFinder)
        for classes in row_slices(finder.shape[0], TILE_VALUES // values.size):
            slots = finder.slots(values, np.s_[:, classes, None])
            start, stop = finder.start[:, classes, None], finder.stop[:, classes, None]
            outside = finder.offsets[:, classes, None] + (finder.missing + 1)
            slots = np.where((values < start) | (values > stop), outside, slots)
            yield self.table.ravel().take(slots, mode="clip")


class Lookup:
    """From rows (n, d) to sums (K, n). With ``as_contrasts``, less those of the first class."""

    def __init__(
        self, blocks: list[Block], as_contrasts: bool = False, dtype: type = float
    ) -> None:
        self.n_zeros = int(as_contrasts)
        self.own = [block for block in blocks if block.is_per_class]
        self.shared = []
        for columns, finder, table in (block for block in blocks if not block.is_per_class):
            table = table[:, 1:] - table[:, :1] if as_contrasts else table
            self.shared.append(Block(columns, finder, table.astype(dtype, copy=False)))
        is_narrow = all(len(block.columns) <= _NARROW for block in self.shared)
        most = _MOST_STRIPS_IF_NARROW if is_narrow else _MOST_STRIPS
        self.strips = [_strips(block.table, most) for block in self.shared]

    def __call__(self, X: Array) -> Array:
        total = self._of_shared(X) if self.shared else 0.0
        for block in self.own:
            total += np.concatenate([terms.sum(axis=0) for terms in block.terms_by_class(X)])
        return np.asarray(total)

    def _of_shared(self, X: Array) -> Array:
        width = self.shared[0].table.shape[1]
        is_small = X.shape[0] * X.shape[1] * width < _FEW_ENTRIES
        totals: list[Array] = []
        for block, strips in zip(self.shared, self.strips):
            if strips or is_small:
                slots = block.finder.slots(read_tile(X, slice(None), block.columns))
                sums = [_sum_at(strip, slots) for strip in ([block.table] if is_small else strips)]
            else:
                sums = [_by_sparse_product(X, block)]
            totals = [np.add(a, b, out=a) for a, b in zip(totals, sums)] or sums
        if not self.n_zeros and totals[0].shape[1] == width:
            return by_class(totals[0])
        scores, start = np.empty((self.n_zeros + width, len(X)), totals[0].dtype), self.n_zeros
        scores[:start] = 0.0
        for own in totals:
            scores[start : start + own.shape[1]] = own.T[: len(scores) - start]
            start += own.shape[1]
        return scores


def _strips(table: Array, most: int) -> list[Array]:
    """Runs of columns, the last padded to a power of two; none if there would be over ``most``."""
    step, strips = _STRIP_BYTES // table.itemsize, []
    if table.shape[1] <= step * most:
        for start in range(0, table.shape[1], step):
            own = table[:, start : start + step]
            strips.append(np.zeros((len(own), 1 << (own.shape[1] - 1).bit_length()), own.dtype))
            strips[-1][:, : own.shape[1]] = own
    return strips


def _sum_at(table: Array, slots: Array) -> Array:
    """From slots (c, n) to sums (n, K)."""
    terms = table.take(slots, axis=0, mode="clip")
    if table.dtype == np.float64:  # BLAS might add in another order for each class, and break ties
        return terms.sum(axis=0)
    sums = np.ones(len(terms), table.dtype).dot(terms.reshape(len(terms), -1))
    return sums.reshape(terms.shape[1:])


def _by_sparse_product(X: Array, block: Block) -> Array:
    columns, finder, table = block
    values = read_tile(X, slice(None), columns)
    slots = finder.slots(values, order="K" if working_order(values.T) == "C" else "C")
    return selection(slots.T, len(table), table.dtype) @ table
