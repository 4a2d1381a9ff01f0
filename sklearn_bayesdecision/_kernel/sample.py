"""A bounded sample of a table, which depends on neither the rows' order nor their chunks.

Equal rows are merged, so that a row cannot vouch for its own copy when it is left out. They count
as separate observations only where the columns have so few values that chance explains them.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from .._data.distinct import row_hashes
from .._data.rows import Rows, Table
from .._runtime.arrays import Array, ratio, refuse_infinity, take_rows
from .._runtime.lazy import lazy

# Real columns are dependent, so rows coincide this many times more often than independence says.
_COINCIDENCE = 20
_FEW_ROWS = 16
_SORT_COLUMNS = 6
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Observations:
    """Rows in a random order in which rare classes come early, so any head is a good sample."""

    X: Array  # (n, d) float64
    codes: Array  # (n,)
    weights: Array  # (n,), with a mean of 1 in each class
    unit: Array  # (K,) the caller's weight that 1 stands for
    class_weights: Array  # (K,) the caller's weight of each class in the whole table
    complete: bool  # whether the table has no other rows

    @lazy
    def sizes(self) -> Array:
        """Each class's number of rows: shape (K,)."""
        return np.bincount(self.codes, minlength=len(self.unit))

    @lazy
    def shares(self) -> Array:
        return self.sizes / len(self.codes)

    def head(self, n_rows: int) -> Self:
        """The first rows, weighted so that each class keeps its total."""
        if n_rows >= len(self.codes):
            return self
        codes, weights = self.codes[:n_rows], self.weights[:n_rows]
        totals = np.bincount(codes, weights, len(self.unit))
        weights = weights * ratio(self.sizes, totals)[codes] * (n_rows / len(self.codes))
        return replace(self, X=self.X[:n_rows], codes=codes, weights=weights, complete=False)


class _Distinct(NamedTuple):
    keys: Array
    codes: Array
    X: Array
    weights: Array
    repeats: Array  # a whole-number weight is that many repeats
    complete: bool


def draw_observations(rows: Rows, size: int, seed: int) -> Observations:
    """About ``size`` of the rows at most. Rare classes get more than their share."""
    counts, class_weights = class_totals(rows)
    quotas = _quotas(counts, size)
    found = rows.reduce(partial(_distinct, quotas, seed), partial(_merge, quotas))
    refuse_infinity(found.X)
    # An order by value, unlike the hashes', stays the same when a column's unit changes.
    order = np.lexsort((found.keys, *found.X.T[:_SORT_COLUMNS], found.codes))
    X, codes, weights = found.X[order], found.codes[order], found.weights[order]
    copies = _observed_copies(X, found.repeats[order])
    weights /= copies

    rng = np.random.default_rng(seed)
    sizes = np.bincount(codes, copies, len(quotas)).astype(np.int64)
    # A class is thinned only if repeats have made the sample too large.
    kept = _quotas(sizes, max(size, len(codes)))
    starts = sizes.cumsum() - sizes
    picks = [start + rng.choice(n, k, replace=False) for start, n, k in zip(starts, sizes, kept)]
    turns = np.concatenate([np.arange(k) / np.sqrt(k) for k in kept if k])
    chosen = copies.cumsum().searchsorted(np.concatenate(picks), side="right")
    chosen = chosen[turns.argsort(kind="stable")]
    codes, weights = codes[chosen], weights[chosen]
    unit = ratio(np.bincount(codes, weights, len(quotas)), kept)
    complete = found.complete and bool((kept == sizes).all())
    return Observations(X[chosen], codes, weights / unit[codes], unit, class_weights, complete)


def class_totals(rows: Rows) -> Array:
    """Each class's number of rows and its weight: shape (2, K)."""
    return rows.reduce(Table.class_totals, lambda first, second: first + second)


def _quotas(counts: Array, size: int) -> Array:
    """Rows (K,) to keep of each class: in proportion to the root of its count, or all it has."""
    if counts.sum() <= size:
        return counts.astype(np.int64)
    roots = np.sqrt(counts)
    levels = np.sort(roots)
    totals = np.minimum(counts, levels[:, None] * roots).sum(axis=1)
    level = np.interp(size, np.append(0, totals), np.append(0, levels))
    return np.minimum(counts, np.maximum(np.floor(level * roots), 1)).astype(np.int64)


def _distinct(quotas: Array, seed: int, table: Table) -> _Distinct:
    rows = np.arange(len(table.X)) if table.weights is None else np.flatnonzero(table.weights)
    keys = (row_hashes(table.X, rows) + np.uint64(seed)) * _ODD
    keys = (keys ^ keys >> np.uint64(29)) * _ODD
    weights = np.ones(len(rows)) if table.weights is None else table.weights[rows]
    repeats = np.where(weights == np.floor(weights), np.minimum(weights, 2.0**32), 1)
    codes = table.codes[rows].astype(np.intp)
    found = _lowest_keys(quotas, _Distinct(keys, codes, rows, weights, repeats, True))
    return found._replace(X=take_rows(table.X, found.X))


def _merge(quotas: Array, first: _Distinct, second: _Distinct) -> _Distinct:
    keys, codes, X, weights, repeats = map(np.concatenate, zip(first[:-1], second[:-1]))
    complete = first.complete and second.complete
    return _lowest_keys(quotas, _Distinct(keys, codes, X, weights, repeats, complete))


def _lowest_keys(quotas: Array, rows: _Distinct) -> _Distinct:
    """Merge equal rows, and keep each class's quota of those with the lowest keys."""
    order = rows.keys.argsort()
    order = order[rows.codes[order].astype(np.min_scalar_type(len(quotas))).argsort(kind="stable")]
    keys, codes = rows.keys[order], rows.codes[order]
    starts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]) | (codes[1:] != codes[:-1])))
    codes = codes[starts]
    kept = np.arange(len(codes)) - codes.searchsorted(np.arange(len(quotas)))[codes] < quotas[codes]
    weights, repeats = (np.add.reduceat(v[order], starts) for v in (rows.weights, rows.repeats))
    firsts = order[starts[kept]]
    complete = rows.complete and bool(kept.all())
    return _Distinct(
        rows.keys[firsts], codes[kept], rows.X[firsts], weights[kept], repeats[kept], complete
    )


def _observed_copies(X: Array, repeats: Array) -> Array:
    """How many of each distinct row's repeats (n,) could be chance, and so count as observations.

    That grows with how crowded the row's place is: the number of distinct rows that would fall on
    its very values if the columns were independent.
    """
    repeats = repeats.astype(np.int64)
    if len(X) > _FEW_ROWS:  # so many counts share no factor by chance
        repeats //= np.gcd.reduce(repeats)
    crowding = np.where(repeats > 1, float(_COINCIDENCE * len(X)), 0)
    for column in X.T:
        if crowding.max() < 1:
            break
        values, counts = np.unique(column, return_inverse=True, return_counts=True)[1:]
        crowding *= counts[values] / len(X)
    return np.minimum(repeats, 1 + np.floor(crowding) ** 2).astype(np.int64)
