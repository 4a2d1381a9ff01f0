"""The model of the histogram classifier: tables of log densities, to look up and add."""

from dataclasses import dataclass

import numpy as np

from .._data.categories import Categories
from .._decision.posterior import LOWEST
from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .._runtime.chunks import CHUNK_VALUES
from .._runtime.lazy import lazy
from .bins import BLOCK_FEATURES, BinFinder, Bins
from .counts import TILE_VALUES, category_finders, read_tile
from .lookup import Block, Lookup
from .shortcut import LookupShortcut
from .sparse import SparseLookup, is_plain_sparse


@record("histogram densities")
@dataclass(frozen=True, eq=False)
class HistogramDensities:
    """Independent features. Rows hold a categorical feature's codes, and NaN if it is missing."""

    bins: Bins | None  # of the numeric features
    log_densities: Array  # (K, d_numeric, L + 1): last is the one outside a class's own bins
    log_probabilities: Categories  # (K, L) for each categorical feature, None for the others

    @lazy
    def _block_features(self) -> int:
        """With few classes the tables are small, and wider blocks make for fewer calls."""
        return BLOCK_FEATURES * (4 if len(self.log_densities) <= 24 else 1)

    @lazy
    def chunk_rows(self) -> int:
        n_features, n_classes = len(self.log_probabilities), len(self.log_densities)
        longest = TILE_VALUES // min(
            n_features, max(self._block_features, min(n_features // 4, 256))
        )
        return max(min(longest, CHUNK_VALUES // n_classes), 64)

    def _table(self, finder: BinFinder) -> Array:
        own = self.log_densities[:, finder.features]
        table = np.zeros((len(own), *finder.shape[1:]))
        table[..., :-2], table[..., -1] = own[..., :-1], own[..., -1]
        return np.ascontiguousarray(table.reshape(len(own) // finder.shape[0], -1).T)

    @lazy
    def _blocks(self) -> list[Block]:
        blocks: list[Block] = []
        numeric = np.flatnonzero([table is None for table in self.log_probabilities])
        for finder in self.bins.finders_of(self._block_features) if self.bins else []:
            blocks.append(Block(numeric[finder.features], finder, self._table(finder)))
        sizes = [None if table is None else table[0] for table in self.log_probabilities]
        for by_code in category_finders(sizes):
            table = np.zeros((by_code.shape[1], len(self.log_densities)))
            for j, start, size in zip(by_code.features, by_code.offsets, by_code.sizes):
                table[start : start + size] = np.transpose(self.log_probabilities[j])
            blocks.append(Block(by_code.features, by_code, table))
        return blocks

    @lazy
    def _may_vanish(self) -> bool:
        tables = self.log_densities, *self.log_probabilities
        return any(table is not None and np.isneginf(table).any() for table in tables)

    @lazy
    def _is_finite_and_shared(self) -> bool:
        return not self._may_vanish and (self.bins is None or len(self.bins.number) == 1)

    @lazy
    def _likelihoods(self) -> Lookup:
        return Lookup(self._blocks)

    @lazy
    def _contrasts(self) -> Lookup | None:
        """The other classes less the first, where one column fewer halves the tables."""
        saves_much = len(self.log_densities) in (2, 3, 5) and self._is_finite_and_shared
        return Lookup(self._blocks, as_contrasts=True) if saves_much else None

    def shortcut(self, log_priors: Array) -> LookupShortcut | None:
        is_finite = self._is_finite_and_shared and np.isfinite(log_priors).all()
        return LookupShortcut(lambda: self._blocks, log_priors) if is_finite else None

    @lazy
    def _sparse_lookup(self) -> SparseLookup | None:
        if self.bins is None or len(self.bins.number) > 1 or np.isneginf(self.log_densities).any():
            return None
        return SparseLookup(self.bins.whole_finder, self._table(self.bins.whole_finder))

    def log_likelihood(self, X: Array) -> Array:
        if is_plain_sparse(X) and self._sparse_lookup:
            return self._sparse_lookup(X)
        return self._likelihoods(X)

    def scores(self, X: Array) -> Array:
        if is_plain_sparse(X) and self._sparse_lookup:
            return self._sparse_lookup(X)
        if self._contrasts:
            return self._contrasts(X)
        scores = self.log_likelihood(X)
        if self._may_vanish:  # a row that no class can have produced gets the priors
            scores = np.maximum(scores, LOWEST)
            scores -= scores.max(axis=0)
        return scores

    def evidence(self, X: Array) -> Array:
        """Each feature's log density (d, K, n), less its mean over the classes."""
        evidence = np.empty((X.shape[1], len(self.log_densities), len(X)))
        for block in self._blocks:
            if block.is_per_class:
                evidence[block.columns] = np.concatenate([*block.terms_by_class(X)], 1)
            else:
                slots = block.finder.slots(read_tile(X, slice(None), block.columns))
                evidence[block.columns] = block.table.take(slots, axis=0).swapaxes(1, 2)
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
