"""Grow many partitions at once, a level at a time.

Each cell tries random cuts on several features, and then more cuts on the best of those features.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Array

_DEEPEST = 18
_SMALLEST_CELL = 4
_MOST_CELLS = 800  # about, in one partition
_REFINEMENTS = (6, 6)  # cuts in each round on the best feature
_REFINED_CELL = 16  # the mean size down to which cuts are refined
_PARENT_ROWS = 4.0  # how many rows a parent's class shares count for in its child's
_SMALL_STEP = np.float32(0.005)


class Cells(NamedTuple):
    """The N cells of some partitions, level by level. The roots come first."""

    feature: Array  # (N,)
    threshold: Array  # (N,) infinite in a leaf
    child: Array  # (N,) the lower child, which the upper one follows; a leaf is its own
    prior: Array  # (N, K) the smoothed class shares of the parent
    level_starts: Array  # (depth + 2,)


class _Level:
    """The n rows of a level's L cells, sorted by cell and class. A class in a cell is a run."""

    def __init__(self, counts: Array, weights: Array | None) -> None:
        self.sizes, self.weights = counts.sum(axis=1), weights
        self.index, self.runs = np.arange(len(counts)), np.flatnonzero(counts)
        lengths = counts.ravel()[self.runs]
        self.run_starts = lengths.cumsum() - lengths
        self.first_runs = self.runs.searchsorted(self.index * counts.shape[1])
        mass = lengths if weights is None else np.add.reduceat(weights, self.run_starts)
        self.mass = mass.astype(np.float32)
        self.totals = np.add.reduceat(self.mass, self.first_runs)

    def random_rows(self, draws: Array) -> Array:
        """A row of each cell, for uniform ``draws`` (..., L)."""
        within = np.minimum((draws * self.sizes).astype(np.intp), self.sizes - 1)
        return self.sizes.cumsum() - self.sizes + within

    def best(self, values: Array, cuts: Array) -> Array:
        """Which of its ``cuts`` (C, L) of ``values`` (C, n) leaves a cell least Gini impurity."""
        above = values > cuts.repeat(self.sizes, axis=1)
        if self.weights is None:
            upper = np.add.reduceat(above, self.run_starts, 1, np.int16).astype(np.float32)
        else:
            upper = np.add.reduceat(above * self.weights, self.run_starts, axis=1)
        lower = self.mass - upper
        total, *squares = np.add.reduceat([upper, upper * upper, lower * lower], self.first_runs, 2)
        tiny = np.float32(1e-4) * self.totals
        return (squares[0] / (total + tiny) + squares[1] / (self.totals - total + tiny)).argmax(0)


def feature_limits(table: Array) -> Array:
    """Each feature's greatest value, and how far from a value a cut may lie: shape (2, D).

    A flag's cut may lie anywhere between its two values. An unknown flag, which is at their mean,
    then goes each way as often as the rows do.
    """
    bottoms, tops = table.min(axis=0), table.max(axis=0)
    is_flag = ((table == bottoms) | (table == tops)).all(axis=0)
    return np.array([tops, np.where(is_flag, tops - bottoms, _SMALL_STEP)])


def grow(
    table: Array,
    limits: Array,
    codes: Array,
    weights: Array | None,
    shares: Array,
    subsets: Array,
    choices: Array,
    n_cuts: int,
    rng: np.random.Generator,
) -> Cells:
    """A partition for each row of ``subsets`` (T, h), which are row numbers of ``table`` (n, D).

    Each cell first tries ``n_cuts`` cuts, on features drawn from ``choices``.
    """
    smallest = max(_SMALLEST_CELL, subsets.shape[1] // _MOST_CELLS)
    rows, cell = subsets.ravel(), np.arange(len(subsets)).repeat(subsets.shape[1])
    prior = np.tile(shares.astype(np.float32), (len(subsets), 1))
    levels: list[tuple[Array, ...]] = []
    starts, divided = [0], np.ones(len(subsets), dtype=bool)
    while True:
        n_cells, key = len(prior), cell * len(shares) + codes[rows]
        counts = np.bincount(key, minlength=prior.size).reshape(prior.shape)
        sizes = counts.sum(axis=1)
        live = (sizes >= smallest) & (counts.max(axis=1) < sizes) & divided
        feature, threshold = np.zeros(n_cells, np.intp), np.full(n_cells, np.inf, np.float32)
        child = starts[-1] + np.arange(n_cells)
        levels.append((feature, threshold, child, prior))
        starts.append(starts[-1] + n_cells)
        if len(levels) > _DEEPEST or not live.any():
            feature, threshold, child, prior = map(np.concatenate, zip(*levels))
            return Cells(feature, threshold, child, prior, np.array(starts))

        kept = live[cell]
        rows = rows[kept][key[kept].astype(np.min_scalar_type(prior.size)).argsort(kind="stable")]
        level = _Level(counts[live], None if weights is None else weights[rows])
        tried = choices[rng.integers(len(choices), size=(n_cuts, len(level.sizes)))]
        feature[live], threshold[live], above = _best_cuts(table, limits, rows, level, tried, rng)
        child[live] = starts[-1] + 2 * level.index
        cell = 2 * level.index.repeat(level.sizes) + above

        smoothed = _PARENT_ROWS * prior[live]
        smoothed.ravel()[level.runs] += level.mass
        smoothed /= (level.totals + _PARENT_ROWS)[:, None]
        # A cut with nothing on one side ends the cell, and must not count its rows twice.
        divided = np.bincount(cell, minlength=2 * len(smoothed)).reshape(-1, 2).min(axis=1) > 0
        prior = np.where(divided[:, None], smoothed, prior[live]).repeat(2, axis=0)
        divided = divided.repeat(2)


def _best_cuts(
    table: Array, limits: Array, rows: Array, level: _Level, tried: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Each cell's feature, from ``tried`` (C, L), and threshold; and which rows lie above it."""
    flat, offsets = table.ravel(), rows * table.shape[1]
    draws = rng.random((3, *tried.shape), dtype=np.float32)
    first, second = flat.take(offsets.take(level.random_rows(draws[:2])) + tried)
    # Two equal values still give a cut that can divide. No cut lies so near a value that rounding
    # could move a row across it.
    top, step = limits[:, tried]
    reach = np.where(first != second, second - first, np.where(first < top, step, -step))
    cuts = first + reach * (0.02 + 0.96 * draws[2])
    positions = tried.repeat(level.sizes, axis=1)
    positions += offsets
    best = level.best(flat.take(positions, mode="wrap"), cuts)
    feature, cut = tried[best, level.index], cuts[best, level.index]

    values = flat.take(offsets + feature.repeat(level.sizes))
    if len(rows) >= _REFINED_CELL * len(cut):
        for done, n_cuts in enumerate(_REFINEMENTS):
            draws = rng.random((2, n_cuts, len(cut)), dtype=np.float32)
            draws[1, 0] = 0  # the cut so far stays in the running
            cuts = cut + (values[level.random_rows(draws[0])] - cut) * draws[1] * (0.9 / 5**done)
            cut = cuts[level.best(values, cuts), level.index]
    return feature, cut, values > cut.repeat(level.sizes)
