"""A sketch: histograms with cells finer than any bins that will be made of them.

Bins that depend on the data can be chosen only once all of it is in. So streams and merges
carry a sketch, which takes a cell's weight to lie evenly between the cell's least and greatest
value. A feature with few values has a cell for each, and then nothing is approximate.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logit

from .._persistence.saved_form import record
from .._runtime.arrays import EPS, Array, ratio
from .._runtime.lazy import lazy
from .bins import Bins, pick, search
from .counts import Histograms

_TINY = float(np.finfo(np.float64).tiny)
_MOST_CELLS, _FEWEST_CELLS = 128, 16
_CELL_BUDGET = 2**22  # for all classes and features
# Cells and bins are spaced by value for this share, and by rank for the rest.
BY_VALUE = 0.6
# The share of the weight at each end that spacing by value leaves out. No round number, so
# that it is not tied with a count of rows.
TAIL = 0.0203
# It also leaves out values this many interquartile ranges beyond the quartiles.
FENCE = 10.01
# This share of a sketch's cells is spaced by the log odds of the rank, as far out as this.
BY_LOG_ODDS, DEEPEST = 0.25, 8.0


def cells_for(n_classes: int, n_features: int) -> int:
    """The most cells that a feature gets."""
    affordable = _CELL_BUDGET // (max(n_classes, 8) * max(n_features, 1))
    return min(max(affordable, _FEWEST_CELLS), _MOST_CELLS)


def just_above(values: Array) -> Array:
    return np.nextafter(values, np.inf)


@dataclass(frozen=True, eq=False)
class Cells:
    """Sorted intervals ``[low, high)`` that do not overlap, with a mass each: arrays (G, d, F).

    The interval of one value ends just above it. Those that only pad are infinite, and empty.
    """

    low: Array
    high: Array
    mass: Array

    @lazy
    def cumulative(self) -> Array:
        return self.mass.cumsum(axis=2)

    def quantiles(self, *levels: float) -> Array:
        """Shape (len(levels), G, d)."""
        cumulative = self.cumulative
        targets = cumulative[..., -1:] * levels
        places = np.minimum(search(cumulative, targets), cumulative.shape[2] - 1)
        low, high, mass = (pick(values, places) for values in (self.low, self.high, self.mass))
        to_go = ratio(pick(cumulative, places) - targets, mass)
        found = low + (np.nextafter(high, low) - low) * (1 - to_go)
        return np.where(mass > 0, found, 0.0).transpose(2, 0, 1)

    def extremes(self, floor: Array | float = -np.inf, ceiling: Array | float = np.inf) -> Array:
        """The least and the greatest value (2, G, d) within these bounds (G, d); NaN if none."""
        floor, ceiling = np.asarray(floor), np.asarray(ceiling)
        inside = (self.mass > 0) & (self.high > floor[..., None]) & (self.low <= ceiling[..., None])
        first = inside.argmax(axis=2)[..., None]
        last = inside.shape[2] - 1 - inside[..., ::-1].argmax(axis=2)[..., None]
        least = np.maximum(pick(self.low, first)[..., 0], floor)
        greatest = np.minimum(np.nextafter(pick(self.high, last)[..., 0], -np.inf), ceiling)
        return np.where(inside.any(axis=2), [least, greatest], np.nan)

    def ranks(self) -> Array:
        """The share of the mass that lies below the middle of each cell."""
        return (self.cumulative - self.mass / 2) / np.maximum(self.cumulative[..., -1:], _TINY)

    def positions(self) -> Array:
        """Each cell's place from 0 to 1 on a scale that blends its rank with its value.

        Rank alone would blur gaps and tails; value alone would crowd a skewed feature.
        """
        start, first, third, stop = self.quantiles(TAIL, 0.2503, 0.7497, 1 - TAIL)
        reach = np.where(third > first, FENCE * (third - first), np.inf)
        if ((start < first - reach) | (stop > third + reach)).any():
            start, stop = np.clip([start, stop], *self.extremes(first - reach, third + reach))
        if (is_spike := start >= stop).any():
            start, stop = np.where(is_spike, self.extremes(), [start, stop])
        value = self.low + self.high
        value -= 2 * start[..., None]
        value /= (2 / BY_VALUE) * (stop - start)[..., None]
        np.fmin(np.fmax(value, 0.0, out=value), BY_VALUE, out=value)
        value += (1 - BY_VALUE) * self.ranks()
        return value

    def grouped(self, n_groups: int, for_sketch: bool) -> tuple[Array, Array]:
        """The bounds of at most ``n_groups`` runs of cells, evenly spaced in position.

        A sketch also resolves the tails, and keeps all cells of a feature that has few.
        """
        used, positions = self.mass > 0, self.positions()
        if for_sketch:
            log_odds = logit(self.ranks().clip(0, 1)).clip(-DEEPEST, DEEPEST)
            positions += BY_LOG_ODDS * (0.5 + log_odds / (2 * DEEPEST) - positions)
        # The offset keeps rounding from deciding for a position right between two groups.
        group = np.minimum(n_groups * positions + 1e-6, n_groups - 1).astype(np.int32)
        if for_sketch:
            few = used.sum(axis=2) <= n_groups
            group[few] = np.arange(used.shape[2])
        # From here on, the cells in use of all features lie in one flat list.
        places = np.flatnonzero(used)
        feature, group = places // used.shape[2], group.ravel()[places]
        starts = np.ones(len(places) + 1, dtype=bool)
        starts[1:-1] = (feature[1:] != feature[:-1]) | (group[1:] != group[:-1])
        first, last = places[starts[:-1]], places[starts[1:]]
        number = np.bincount(feature[starts[:-1]], None, used[..., 0].size).reshape(used.shape[:2])
        return padded(self.low.ravel()[first], number), padded(self.high.ravel()[last], number)


def padded(values: Array, number: Array) -> Array:
    """From one list of ``number`` (G, d) values for each feature to (G, d, F), padded with inf."""
    is_value = np.arange(number.max(initial=1)) < number[..., None]
    result = np.full(is_value.shape, np.inf)
    result[is_value] = values
    return result


def bins_around(low: Array, high: Array) -> Bins:
    """A bin for each interval (G, d, F), with the edges halfway across the gaps."""
    number = (low < np.inf).sum(axis=2)
    edges = np.full((*number.shape, low.shape[2] + 1), np.nan)
    # Not quite halfway, where a later value may well lie and rounding would pick its bin.
    edges[..., 1:-1] = high[..., :-1] + (low[..., 1:] - high[..., :-1]) * (0.5 - 1e-6)
    last = np.maximum(number - 1, 0)[..., None]
    bottom, top = low[..., :1], pick(high, last)
    first_cut, last_cut = edges[..., 1:2], pick(edges, last)
    # An end bin reaches as far out from its values as in, but does not stretch to outliers.
    reach = np.where(last > 1, last_cut - first_cut, np.inf)
    below = np.maximum(bottom - (first_cut - high[..., :1]), first_cut - reach)
    above = np.minimum(top + (pick(low, last) - last_cut), last_cut + reach)
    alone = np.maximum(0.5, 1e-9 * abs(bottom))
    edges[..., :1] = np.where(last > 0, below, bottom - alone)
    np.put_along_axis(edges, last + 1, np.where(last > 0, above, top + alone), axis=2)
    return Bins.from_edges(edges, number)


def _weight_below(low: Array, high: Array, counts: Array, values: Array) -> Array:
    """The part (K, d, Q) of ``counts`` (K, d, F) that lies below each of ``values`` (G, d, Q)."""
    places = np.minimum(search(high, values), high.shape[2] - 1)
    low, high = pick(low, places), pick(high, places)
    share = np.fmax(np.fmin((values - low) / (high - low), 1.0), 0.0)
    before = np.zeros(counts.shape)
    np.cumsum(counts[..., :-1], axis=2, out=before[..., 1:])
    return pick(before, places) + share * pick(counts, places)


@record("sketch")
@dataclass(frozen=True, eq=False)
class Sketch:
    """Fine histograms, with the interval ``[low, high)`` that each cell's values lie in."""

    bins: Bins
    counts: Array  # (K, d, F)
    low: Array  # (G, d, F)
    high: Array  # (G, d, F)
    n_rows: float  # that had a say in where the cells lie

    @classmethod
    def of(cls, histograms: Histograms, n_rows: float, extremes: Array | None = None) -> Self:
        """With values all across each bin, as far as the ``extremes`` (2, G, d) if known."""
        bins = histograms.bins
        edges = bins.edges()
        edges[..., 1:] -= bins.slack()[..., None]
        low, high = edges[..., :-1].copy(), edges[..., 1:].copy()
        if extremes is not None:
            for bound, (least, greatest) in (low, extremes), (high, just_above(extremes)):
                np.maximum(bound, least[..., None], out=bound)
                np.minimum(bound, greatest[..., None], out=bound)
            # The last edge is a little short of the greatest value.
            np.put_along_axis(high, bins.number[..., None] - 1, greatest[..., None], axis=2)
        unused = ~bins.in_use()
        low[unused] = high[unused] = np.inf
        return cls(bins, histograms.counts, low, high, n_rows)

    def cells(self, class_weights: Array | None = None) -> Cells:
        """The cells with the weight that they hold; if shared, each class's times its factor."""
        if len(self.low) > 1:
            return Cells(self.low, self.high, self.counts)
        if class_weights is None:
            return Cells(self.low, self.high, self.counts.sum(axis=0)[None])
        return Cells(self.low, self.high, np.einsum("k,kjf->jf", class_weights, self.counts)[None])

    def n_values(self) -> Array:
        """Each feature's number of values (G, d), or inf if some cell holds several."""
        used = self.cells().mass > 0
        is_exact = (self.high - self.low <= EPS * abs(self.low) + _TINY).all(axis=2, where=used)
        return np.where(is_exact, used.sum(axis=2), np.inf)

    def rebinned(self, bins: Bins) -> Histograms:
        below = _weight_below(self.low, self.high, self.counts, bins.cuts())
        return Histograms(bins, np.maximum(np.diff(below, axis=2, prepend=0.0), 0.0))

    def merge(self, other: Self, weights: Array) -> Self:
        """One sketch of both, whose classes have these ``weights`` (K,) in all."""
        parts = [sketch.cells(balancing(weights)) for sketch in (self, other)]
        knots = np.sort(np.concatenate([b for c in parts for b in (c.low, c.high)], axis=2))
        below = np.add(*(_weight_below(c.low, c.high, c.mass, knots) for c in parts))
        pieces = Cells(knots[..., :-1], knots[..., 1:], np.maximum(np.diff(below, axis=2), 0.0))
        low, high = pieces.grouped(cells_for(*self.counts.shape[:2]), for_sketch=True)
        bins = bins_around(low, high)
        counts = self.rebinned(bins).counts + other.rebinned(bins).counts
        return type(self)(bins, counts, low, high, self.n_rows + other.n_rows)

    def with_features(self, features: Array, other: Self) -> Self:
        """With the cells of ``other`` for these features, whose numbers rise."""
        if len(features) == self.counts.shape[1]:
            return replace(other, n_rows=self.n_rows)

        def replaced(mine: Array, theirs: Array, fill: float) -> Array:
            result = np.full((*mine.shape[:2], max(mine.shape[2], theirs.shape[2])), fill)
            result[..., : mine.shape[2]] = mine
            result[:, features] = fill
            result[:, features, : theirs.shape[2]] = theirs
            return result

        low, high = replaced(self.low, other.low, np.inf), replaced(self.high, other.high, np.inf)
        bins = bins_around(low, high)
        counts, used = replaced(self.counts, other.counts, 0.0), np.s_[..., : bins.longest]
        return type(self)(bins, counts[used], low[used], high[used], self.n_rows)

    def with_more(self, counts: Array, extremes: Array) -> Self:
        """With more rows counted in the same cells. The end cells stretch to their extremes."""
        low, high, last = self.low.copy(), self.high.copy(), self.bins.number[..., None] - 1
        low[..., 0] = np.fmin(low[..., 0], extremes[0])
        top = np.fmax(np.take_along_axis(high, last, axis=2), just_above(extremes[1, ..., None]))
        np.put_along_axis(high, last, top, axis=2)
        return replace(self, counts=self.counts + counts, low=low, high=high)


def balancing(weights: Array) -> Array:
    """Factors (K,) that give each class the same say, so that rare ones are resolved too."""
    return ratio(np.sign(weights), weights)
