"""The model of the histogram classifier: tables of log densities, to look up and add."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from .._data.categories import Categories
from .._decision.posterior import LOWEST
from .._persistence.saved_form import record
from .._runtime.arrays import Array, working_order
from .._runtime.chunks import CHUNK_VALUES, row_slices
from .._runtime.lazy import lazy
from .bins import BLOCK_FEATURES, BinFinder, Bins
from .counts import TILE_VALUES, Finder, category_finders, read_tile
from .sparse import SparseLookup, is_plain_sparse

# The columns of a block of features, their finder, and a table with a row for each slot. It has
# a column for each class, or only one if each class has its own slots.
Block: TypeAlias = tuple[Array, Finder, Array]

# With more classes and values than these, a sparse product beats taking rows and adding them.
_FEW_CLASSES = 6
_MANY_VALUES = 2**15
_FAST_WIDTHS = 1, 2, 4  # numpy takes rows of these lengths the fastest
_LONG_AXIS = 64


@record("histogram densities")
@dataclass(frozen=True, eq=False)
class HistogramDensities:
    """Independent features. Rows hold a categorical feature's codes, and NaN if it is missing."""

    bins: Bins | None  # of the numeric features
    log_densities: Array  # (K, d_numeric, L + 1): last is the one outside a class's own bins
    log_probabilities: Categories  # (K, L) for each categorical feature, None for the others

    @lazy
    def chunk_rows(self) -> int:
        n_features = min(len(self.log_probabilities), BLOCK_FEATURES)
        return max(min(TILE_VALUES // n_features, CHUNK_VALUES // len(self.log_densities)), 64)

    def _table(self, finder: BinFinder) -> Array:
        own = self.log_densities[:, finder.features]
        table = np.zeros((len(own), *finder.shape[1:]))
        table[..., :-2], table[..., -1] = own[..., :-1], own[..., -1]
        return np.ascontiguousarray(table.reshape(len(own) // finder.shape[0], -1).T)

    @lazy
    def _blocks(self) -> list[Block]:
        blocks: list[Block] = []
        numeric = np.flatnonzero([table is None for table in self.log_probabilities])
        for finder in self.bins.finders if self.bins else []:
            blocks.append((numeric[finder.features], finder, self._table(finder)))
        sizes = [None if table is None else table[0] for table in self.log_probabilities]
        for by_code in category_finders(sizes):
            table = np.zeros((by_code.shape[1], len(self.log_densities)))
            for j, start, size in zip(by_code.features, by_code.offsets, by_code.sizes):
                table[start : start + size] = np.transpose(self.log_probabilities[j])
            blocks.append((by_code.features, by_code, table))
        return blocks

    @lazy
    def _may_vanish(self) -> bool:
        return any(np.isneginf(table).any() for _, _, table in self._blocks)

    @lazy
    def _contrasts(self) -> list[Block] | None:
        """Tables of the other classes less the first, where one column fewer saves much."""
        is_shared = all(finder.shape[0] == 1 for _, finder, _ in self._blocks)
        if len(self.log_densities) - 1 not in _FAST_WIDTHS or self._may_vanish or not is_shared:
            return None
        return [(columns, finder, t[:, 1:] - t[:, :1]) for columns, finder, t in self._blocks]

    @lazy
    def _sparse_lookup(self) -> SparseLookup | None:
        if self.bins is None or len(self.bins.number) > 1 or np.isneginf(self.log_densities).any():
            return None
        return SparseLookup(self.bins.whole_finder, self._table(self.bins.whole_finder))

    def log_likelihood(self, X: Array) -> Array:
        if is_plain_sparse(X) and self._sparse_lookup:
            return self._sparse_lookup(X)
        return _sum_of_blocks(self._blocks, X)

    def scores(self, X: Array) -> Array:
        if is_plain_sparse(X) and self._sparse_lookup:
            return self._sparse_lookup(X)
        if self._contrasts:
            return np.concatenate([np.zeros((1, len(X))), _sum_of_blocks(self._contrasts, X)])
        scores = self.log_likelihood(X)
        if self._may_vanish:  # a row that no class can have produced gets the priors
            scores = np.maximum(scores, LOWEST)
            scores -= scores.max(axis=0)
        return scores

    def evidence(self, X: Array) -> Array:
        """Each feature's log density (d, K, n), less its mean over the classes."""
        evidence = np.empty((X.shape[1], len(self.log_densities), len(X)))
        for columns, finder, table in self._blocks:
            values = read_tile(X, slice(None), columns)
            if isinstance(finder, BinFinder) and finder.shape[0] > 1:
                evidence[columns] = np.concatenate([*_terms_by_class(finder, table, values)], 1)
            else:
                evidence[columns] = table.take(finder.slots(values), axis=0).swapaxes(1, 2)
        if not self._may_vanish:
            return evidence - evidence.mean(axis=1, keepdims=True)
        # A value that rules a class out gets a finite part that still leaves it no probability.
        possible = evidence > -np.inf
        evidence = np.where(possible, evidence, 0.0)
        evidence -= evidence.sum(axis=1, keepdims=True) / possible.sum(axis=1, keepdims=True).clip(
            1
        )
        evidence[~possible] = LOWEST / (2 * X.shape[1])
        return evidence * possible.all(axis=0).any(axis=0)


def _sum_of_blocks(blocks: list[Block], X: Array) -> Array:
    """The sum (K, n) of the table entries for the rows ``X`` (n, d)."""
    total = reduce(iadd, (_sum_of_terms(X, *block) for block in blocks))
    # Later steps reduce over the classes, which is slow along a short contiguous axis.
    return total if len(total) >= _LONG_AXIS else np.ascontiguousarray(total)


def _sum_of_terms(X: Array, columns: Array, finder: Finder, table: Array) -> Array:
    """The sum (K, n) of the entries of ``table`` for the values in ``columns``."""
    if isinstance(finder, BinFinder) and finder.shape[0] > 1:
        terms = _terms_by_class(finder, table, read_tile(X, slice(None), columns))
        return np.concatenate([own.sum(axis=0) for own in terms])
    size = len(X) * len(columns)
    if table.shape[1] <= _FEW_CLASSES or size * table.shape[1] < _MANY_VALUES:
        slots = finder.slots(read_tile(X, slice(None), columns))
        return table.take(slots, axis=0, mode="clip").sum(axis=0).T
    slots = finder.slots(read_tile(X, slice(None), columns, any_order=working_order(X) == "C"))
    entries = np.ones(size), slots.T.ravel(), np.arange(0, size + 1, len(columns))
    return (csr_array(entries, shape=(len(X), len(table))) @ table).T


def _terms_by_class(finder: BinFinder, table: Array, values: Array) -> Iterator[Array]:
    """The log densities (c, k, n) of ``values`` (c, n) under the own bins of k classes at once."""
    values = values[:, None]
    for classes in row_slices(finder.shape[0], TILE_VALUES // values.size):
        slots = finder.slots(values, np.s_[:, classes, None])
        start, stop = finder.start[:, classes, None], finder.stop[:, classes, None]
        outside = finder.offsets[:, classes, None] + (finder.missing + 1)
        slots = np.where((values < start) | (values > stop), outside, slots)
        yield table.ravel().take(slots, mode="clip")
