"""Grow many partitions at once, a level at a time, by the best of a few random cuts in each cell."""

from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Array

_DEEPEST = 16
_SMALLEST_CELL = 4
_PARENT_ROWS = 4.0  # how many rows a parent's class shares count for in its child's


class Cells(NamedTuple):
    """The N cells of some partitions, level by level. The roots come first."""

    feature: Array  # (N,)
    threshold: Array  # (N,) infinite in a leaf
    child: Array  # (N,) the lower child, which the upper one follows; a leaf is its own
    prior: Array  # (N, K) the smoothed class shares of the parent
    level_starts: Array  # (depth + 2,)


def grow(
    table: Array,
    codes: Array,
    weights: Array,
    shares: Array,
    subsets: Array,
    choices: Array,
    n_cuts: int,
    rng: np.random.Generator,
) -> Cells:
    """A partition for each row of ``subsets`` (T, h), which are row numbers of ``table`` (n, D).

    Each cell tries ``n_cuts`` cuts, on features drawn from ``choices``.
    """
    n_classes, width = len(shares), table.shape[1]
    values, tops = table.ravel(), table.max(axis=0)
    below_tops = np.nextafter(tops, np.float32(-np.inf)) - np.float32(1e-3)
    uniform = bool((weights == 1).all())
    rows, cell = subsets.ravel(), np.arange(len(subsets)).repeat(subsets.shape[1])
    prior = np.tile(shares.astype(np.float32), (len(subsets), 1))
    levels, starts = [], [0]
    while True:
        n_cells, key = len(prior), cell * n_classes + codes[rows]
        counts = np.bincount(key, minlength=prior.size).reshape(prior.shape)
        sizes = counts.sum(axis=1)
        live = (sizes >= _SMALLEST_CELL) & (counts.max(axis=1) < sizes) & (len(levels) < _DEEPEST)
        feature, threshold = np.zeros(n_cells, np.intp), np.full(n_cells, np.inf, np.float32)
        child = starts[-1] + np.arange(n_cells)
        levels.append((feature, threshold, child, prior))
        starts.append(starts[-1] + n_cells)
        if not live.any():
            feature, threshold, child, prior = map(np.concatenate, zip(*levels))
            return Cells(feature, threshold, child, prior, np.array(starts))

        # Sorted by cell and then class, each class of a cell is a run of rows.
        kept = live[cell]
        rows = rows[kept][key[kept].astype(np.min_scalar_type(prior.size)).argsort(kind="stable")]
        counts, sizes, offsets = counts[live], sizes[live], rows * width
        index, shape = np.arange(len(sizes)), (n_cuts, len(sizes))
        tried = choices[rng.integers(len(choices), size=shape)]
        draws = rng.random((3, *shape), dtype=np.float32)
        picks = (sizes.cumsum() - sizes) + np.minimum(draws[:2] * sizes, sizes - 1).astype(np.intp)
        first, second = values.take(offsets.take(picks) + tried)
        cuts = _cuts_between(first, second, draws[2], tops[tried], below_tops[tried])
        positions = tried.repeat(sizes, axis=1)
        positions += offsets
        above = values.take(positions, mode="wrap") > cuts.repeat(sizes, axis=1)

        runs = np.flatnonzero(counts)
        run_starts = counts.ravel().cumsum()[runs] - counts.ravel()[runs]
        mass = np.add.reduceat(weights[rows], run_starts)
        upper = np.add.reduceat(
            above if uniform else above * weights[rows],
            run_starts,
            1,
            np.int16 if uniform else None,
        ).astype(np.float32)
        cell_starts = runs.searchsorted(index * n_classes)
        best = (_purity(upper, cell_starts) + _purity(mass - upper, cell_starts)).argmax(axis=0)

        feature[live], threshold[live] = tried[best, index], cuts[best, index]
        child[live] = starts[-1] + 2 * index
        cell = 2 * index.repeat(sizes) + above[best.repeat(sizes), np.arange(len(rows))]
        weighted = np.zeros(counts.shape, np.float32)
        weighted.ravel()[runs] = mass
        weighted += _PARENT_ROWS * prior[live]
        weighted /= weighted.sum(axis=1, keepdims=True)
        # A cut with nothing on one side must not count the cell's rows a second time.
        divides = np.bincount(cell, minlength=2 * len(index)).reshape(-1, 2).all(axis=1)
        prior = np.where(divides[:, None], weighted, prior[live]).repeat(2, axis=0)


def _cuts_between(first: Array, second: Array, shares: Array, tops: Array, below: Array) -> Array:
    """Thresholds between two values. Equal ones, as flags have, still give a cut that can divide.

    That lies clear of the value itself, so that rounding cannot move a row across it.
    """
    between = first + (second - first) * (np.float32(0.02) + np.float32(0.96) * shares)
    return np.where(
        first != second, between, np.where(first < tops, first + np.float32(1e-4), below)
    )


def _purity(mass: Array, cell_starts: Array) -> Array:
    """Each cell's weight times one minus its Gini impurity, from its runs' weights (C, runs)."""
    total = np.add.reduceat(mass, cell_starts, axis=1)
    return np.add.reduceat(np.square(mass), cell_starts, axis=1) / (abs(total) + np.float32(1e-4))
