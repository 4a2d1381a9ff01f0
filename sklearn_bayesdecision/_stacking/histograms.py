"""Adaptive histograms: class counts in cells that follow interacting thresholds.

Each partition is grown on half of the sample. All rows are then counted in its cells, under a
Dirichlet prior centred on the parent cell. So the counts merge, and a row of the other half can be
left out exactly.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh

from .._persistence.saved_form import record
from .._runtime.arrays import Array, ratio
from .._runtime.chunks import map_chunks, map_rows
from .features import Features
from .growth import Cells, feature_limits, grow
from .member import JUDGED_ROWS, MOST_COMPONENTS, Labelled, class_covariances

_PARTITIONS = 24
_MOST_CUTS = 20
_MOST_ROWS = 5000  # that grow one partition
_BATCH_ROWS = 10_000  # in all partitions that grow together
_MOST_COUNTS = 2**22
_FLOOR = 0.03  # the least likelihood ratio of a class


@record("adaptive histograms")
@dataclass(frozen=True, eq=False)
class Histograms:
    """T partitions of the features and of a few discriminant directions, with N cells in all."""

    directions: Array  # (c, D)
    roots: Array  # (T, 1)
    feature: Array  # (N,), as in ``Cells``
    threshold: Array
    child: Array
    depth: int
    posteriors: Array  # (N, K)
    shares: Array  # (K,)
    floor: float

    def leaves(self, table: Array) -> Array:
        """The cell (T, n) of each row of ``table`` (n, D + c)."""
        values, offsets = table.ravel(), np.arange(len(table)) * table.shape[1]
        cells = self.roots.repeat(len(table), axis=1)
        for _ in range(self.depth):
            above = values.take(self.feature.take(cells) + offsets) > self.threshold.take(cells)
            cells = self.child.take(cells) + above
        return cells

    def scores(self, features: Features) -> Array:
        cells = self.leaves(_table(features, self.directions))
        return self.log_ratios(self.posteriors.take(cells, axis=0).mean(axis=0, dtype=np.float64))

    def log_ratios(self, posteriors: Array) -> Array:
        return np.log(posteriors / self.shares + self.floor).T

    def counts(self, cells: Array, codes: Array, weights: Array) -> Array:
        """The weight (N, K) of each class in each leaf."""
        keys = cells * len(self.shares) + codes
        weights = np.broadcast_to(weights, keys.shape).ravel()
        return np.bincount(keys.ravel(), weights, self.posteriors.size).reshape(
            -1, len(self.shares)
        )

    def with_counts(self, counts: Array) -> "Histograms":
        """The present posteriors serve as a prior that is worth one row."""
        counts = counts + self.posteriors
        return replace(self, posteriors=(counts / counts.sum(axis=1, keepdims=True)).astype("f4"))


@dataclass(frozen=True)
class TrainedHistograms:
    member: Histograms
    left_out: Array
    gains: Array  # (D,) the fall in Gini impurity that cuts on each feature bring to unseen rows

    def summarise(self, rows: Labelled, thinning: float) -> list[Array]:
        cells = self.member.leaves(_table(rows.features, self.member.directions))
        return [self.member.counts(cells, rows.codes, rows.weights)]

    def updated(self, totals: list[Array]) -> Histograms:
        return self.member.with_counts(totals[0])


def _table(features: Features, directions: Array) -> Array:
    oblique = directions.astype(features.linear.dtype) @ features.linear
    return np.concatenate([features.linear, oblique], dtype=np.float32).T.copy()


def train_histograms(rows: Labelled, sources: Array, rng: np.random.Generator) -> TrainedHistograms:
    """``sources`` (D,) are the features' columns, which get equal chances to be cut."""
    n_rows, n_classes = len(rows.codes), len(rows.shares)
    directions = _discriminant_directions(rows)
    table = _table(rows.features, directions)
    weights = None if (rows.weights == 1).all() else rows.weights.astype(np.float32)
    explained = _clear_differences(rows)
    choices = _choices(sources, explained, len(directions))
    n_cuts = int(np.clip(1.5 * table.shape[1], 6, _MOST_CUTS))
    size = max(min(n_rows // 2, _MOST_ROWS, _MOST_COUNTS // (_PARTITIONS * n_classes)), 1)
    halves = [rng.permutation(n_rows)[: 2 * size] for _ in range(_PARTITIONS // 2)]
    subsets = np.concatenate(halves).reshape(_PARTITIONS, size)
    batches = np.array_split(subsets, min(-(-subsets.size // _BATCH_ROWS), _PARTITIONS))
    data = table, feature_limits(table), rows.codes, weights, rows.shares
    grown = map_chunks(
        lambda job: grow(*data, job[0], choices, n_cuts, job[1]),
        list(zip(batches, rng.spawn(len(batches)))),
    )
    empty = _joined(grown, directions, rows.shares)

    cells = map_rows(empty.leaves, table, 1024, rows_first=False)
    counts = empty.counts(cells, rows.codes, rows.weights)
    unseen = np.ones(cells.shape, dtype=bool)
    unseen[np.arange(_PARTITIONS)[:, None], subsets] = False
    gains = _gains(empty, grown, empty.counts(cells, rows.codes, rows.weights * unseen))
    gains = np.bincount(empty.feature, gains, table.shape[1])[: len(sources)] / unseen.sum()
    gains = np.maximum(gains, explained * (1 - rows.shares @ rows.shares) / 2)

    judged = slice(JUDGED_ROWS)
    smoothed, own = counts + empty.posteriors, rows.weights[judged]
    votes = unseen[:, judged] / (smoothed.sum(axis=1)[cells[:, judged]] - own)
    left_out = sum(smoothed[leaf] * vote[:, None] for leaf, vote in zip(cells[:, judged], votes))
    left_out = (left_out - (rows.indicators[:, judged] * own * votes.sum(axis=0)).T).clip(0)
    left_out /= unseen[:, judged].sum(axis=0)[:, None]
    return TrainedHistograms(empty.with_counts(counts), empty.log_ratios(left_out), gains)


def _joined(grown: list[Cells], directions: Array, shares: Array) -> Histograms:
    """All partitions in one, with no rows counted yet."""
    starts = np.cumsum([0] + [len(own.child) for own in grown])
    roots = np.concatenate(
        [start + np.arange(g.level_starts[1]) for g, start in zip(grown, starts)]
    )
    child = np.concatenate([own.child + start for own, start in zip(grown, starts)])
    feature, threshold, prior = (
        np.concatenate([getattr(own, name) for own in grown])
        for name in ("feature", "threshold", "prior")
    )
    depth = max(len(own.level_starts) for own in grown) - 2
    cuts = feature, threshold, child
    return Histograms(directions, roots[:, None], *cuts, depth, prior, shares, _FLOOR)


def _gains(histograms: Histograms, grown: list[Cells], counts: Array) -> Array:
    """Each cut's fall in impurity (N,), less what chance gives. Overwrites the leaves' counts."""
    levels = np.concatenate(
        [np.arange(len(own.level_starts) - 1).repeat(np.diff(own.level_starts)) for own in grown]
    )
    is_cut, child = np.isfinite(histograms.threshold), histograms.child
    for level in reversed(range(histograms.depth)):
        cells = np.flatnonzero(is_cut & (levels == level))
        counts[cells] = counts[child[cells]] + counts[child[cells] + 1]
    totals = counts.sum(axis=1)
    purity = ratio(np.einsum("ck,ck->c", counts, counts), totals)
    lower, upper = child, child + is_cut
    chance = (totals - purity) / np.maximum(totals - 1, 1)
    divides = is_cut & (totals[lower] > 0) & (totals[upper] > 0)
    return (purity[lower] + purity[upper] - purity - chance) * divides


def _discriminant_directions(rows: Labelled) -> Array:
    """Fisher's directions (c, D), if there are rows enough that none can bend them its own way."""
    values = rows.features.linear
    width, n_rows = values.shape
    if not 1 < width <= min(MOST_COMPONENTS, n_rows / 12):
        return np.zeros((0, width))
    within, between = class_covariances(values, rows)
    axes = eigh(between, within + (0.01 + width / n_rows) * np.eye(width))[1].T[::-1]
    axes = axes[: min(len(rows.shares) - 1, 4, width - 1)]
    return axes * np.sign(axes.sum(axis=1, keepdims=True))


def _clear_differences(rows: Labelled) -> Array:
    """In a wide table, where cuts seldom try any one feature: what its class means explain (D,).

    It is 0 unless chance would give as much to none of the D features. The sum is at most 1.
    """
    values = rows.features.tempered
    if len(values) <= MOST_COMPONENTS:
        return np.zeros(len(values))
    members = rows.indicators * rows.weights.astype(np.float32)
    means = values @ members.T / members.sum(axis=1)
    between = np.square(means - means @ rows.shares[:, None]) @ rows.shares
    explained = ratio(between, values.var(axis=1))
    chance = len(members) - 1 + 2 * np.sqrt((len(members) - 2) * np.log(len(values)))
    explained *= len(rows.codes) * explained > chance + 2 * np.log(len(values)) + 4
    return explained / max(explained.sum(), 1)


def _choices(sources: Array, explained: Array, n_directions: int) -> Array:
    """Features to draw from. Half are those that clearly explain something, if any do."""
    chances = 1 / np.sqrt(np.bincount(sources)[sources])
    chances += ratio(explained, explained.sum()) * chances.sum()
    chances = np.append(chances, np.ones(n_directions))
    return np.arange(len(chances)).repeat(np.ceil(8 * chances).astype(int))
