"""The model of the histogram classifier: tables of log densities, to look up and add."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from .._data.categories import Categories
from .._decision.posterior import LOWEST
from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .._runtime.chunks import CHUNK_VALUES, row_slices
from .._runtime.lazy import lazy
from .bins import BLOCK_FEATURES, BinFinder, Bins
from .counts import TILE_VALUES, Finder, category_finders, read_tile

# With more values to look up than this, a sparse product beats taking the rows and adding them.
_MANY_CLASSES = 8
_MANY_VALUES = 2**15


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

    @lazy
    def _blocks(self) -> list[tuple[Array, Finder, Array]]:
        """For each block of features: its columns, its finder, and a table with a row per slot.

        The table has a column for each class, or only one if each class has its own slots.
        """
        blocks: list[tuple[Array, Finder, Array]] = []
        numeric = np.flatnonzero([table is None for table in self.log_probabilities])
        for finder in self.bins.finders if self.bins else []:
            own = self.log_densities[:, finder.features]
            table = np.zeros((len(own), *finder.shape[1:]))
            table[..., :-2], table[..., -1] = own[..., :-1], own[..., -1]
            table = table.reshape(len(own) // finder.shape[0], -1)
            blocks.append((numeric[finder.features], finder, np.ascontiguousarray(table.T)))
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

    def log_likelihood(self, X: Array) -> Array:
        total = np.zeros((len(self.log_densities), len(X)))
        for columns, finder, table in self._blocks:
            values = read_tile(X, slice(None), columns)
            if isinstance(finder, BinFinder) and finder.shape[0] > 1:
                for classes, terms in _terms_by_class(finder, table, values):
                    total[classes] += terms.sum(axis=0)
            else:
                total += _sum_of_rows(table, finder.slots(values)).T
        return total

    def scores(self, X: Array) -> Array:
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
                for classes, terms in _terms_by_class(finder, table, values):
                    evidence[columns, classes] = terms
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


def _sum_of_rows(table: Array, slots: Array) -> Array:
    """The sum (n, K) of the rows of ``table`` that each column of ``slots`` (c, n) names."""
    if table.shape[1] < _MANY_CLASSES or slots.size * table.shape[1] < _MANY_VALUES:
        return table.take(slots, axis=0, mode="clip").sum(axis=0)
    starts = np.arange(0, slots.size + 1, len(slots), dtype=np.int32)
    entries = np.ones(slots.size), slots.T.astype(np.int32, order="C").ravel(), starts
    return csr_array(entries, shape=(slots.shape[1], len(table))) @ table


def _terms_by_class(
    finder: BinFinder, table: Array, values: Array
) -> Iterator[tuple[slice, Array]]:
    """The log densities (c, k, n) of ``values`` (c, n) under the own bins of k classes at once."""
    values = values[:, None]
    for classes in row_slices(finder.shape[0], TILE_VALUES // values.size):
        slots = finder.slots(values, (classes, None))
        start, stop = finder.start[:, classes, None], finder.stop[:, classes, None]
        outside = finder.offsets[:, classes, None] + (finder.missing + 1)
        slots = np.where((values < start) | (values > stop), outside, slots)
        yield classes, table.ravel().take(slots, mode="clip")
