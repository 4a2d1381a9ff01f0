"""Choose the bins of a model from a sketch of the data."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._runtime.arrays import EPS, Array
from .bins import Bins, pick, search
from .sketch import Cells, Sketch, balancing, bins_around

_BINS_PER_CUBE_ROOT = 4
_MOST_EQUAL_BINS = 512
# The bulk reaches this many interquartile ranges past the quartiles, or further if the bins
# are so many that this still leaves _BINS_PER_IQR of them across the middle half.
_LEAST_REACH = 5
_BINS_PER_IQR = 8
COMMON = 0.3  # the share of the weight in one cell that may be a single value
_FEWEST_ROWS = 5  # for a class to count as more than outliers
# A class that is constant in a feature gets one bin: this share of the feature's range.
_SPIKE_SHARE = 1 / 16


@dataclass(frozen=True, eq=False)
class BinRequest:
    """What the user asked for, for the d numeric features."""

    n_bins: int | None
    ranges: Array | None  # (2, 1, d)
    per_class: bool
    counts_distinct_rows: bool

    @classmethod
    def of(cls, settings: dict[str, Any], numeric: Array) -> Self:
        ranges = settings["bin_range"]
        if ranges is not None:
            ranges = (ranges[numeric] if ranges.ndim == 2 else np.tile(ranges, (len(numeric), 1))).T
            if (ranges[0] >= ranges[1]).any():
                raise ValueError("bin_range must have each low below its high.")
        return cls(
            None if settings["bins"] == "auto" else settings["bins"],
            None if ranges is None else ranges[:, None],
            settings["kind"] == "per_class",
            settings["counts_distinct_rows"],
        )

    @property
    def is_fixed(self) -> bool:
        return self.n_bins is not None and self.ranges is not None

    @property
    def is_unequal(self) -> bool:
        return self.n_bins is None and self.ranges is None and not self.per_class

    def over_ranges(self, number: Array) -> Bins:
        """``number`` (G, d) equal bins over the given ranges."""
        assert self.ranges is not None
        low, high = self.ranges
        return Bins(low + np.zeros(number.shape), (high - low) / number, number)


def rarest_size(evidence: Array) -> float:
    """The rows of the rarest class; but a class of very few must not blur all the others."""
    sizes = evidence[evidence > 0]
    return max(sizes.min(), np.sqrt(sizes.mean()))


def n_unequal_bins(evidence: Array) -> int:
    """The most automatic bins, for classes with these numbers (K,) of distinct rows."""
    n_classes = int(np.count_nonzero(evidence))
    by_size = _BINS_PER_CUBE_ROOT * np.cbrt(n_classes * rarest_size(evidence))
    return max(int(by_size + 1e-6), 2 * n_classes)


def may_have_outliers(counts: Array) -> Array:
    """Which features (d,) may have extremes beyond the bulk, by counts (d, F) in equal cells."""
    cumulative = counts.cumsum(axis=1)
    first, third = search(cumulative, cumulative[:, -1:] * [0.25 + 1e-9, 0.75 - 1e-9]).T
    farthest = np.maximum(first + 1, counts.shape[1] - third)
    return _LEAST_REACH * (third - first - 1) < farthest


def lay_out(request: BinRequest, sketch: Sketch, weights: Array, evidence: Array) -> Bins:
    """The bins for classes with these ``weights`` and numbers of distinct rows, both (K,)."""
    if request.is_unequal:
        n_bins = n_unequal_bins(evidence)
        return bins_around(*sketch.cells(balancing(weights)).grouped(n_bins, for_sketch=False))
    cells = sketch.cells()
    if request.is_fixed:
        return request.over_ranges(np.full(cells.low.shape[:2], request.n_bins))
    if request.n_bins is not None:
        bounds = (
            cells.extremes() if request.per_class else bulk_of(sketch, evidence, request.n_bins)
        )
        return equal_bins(bounds, request.n_bins)
    bounds = (
        bulk_of(sketch, evidence, _MOST_EQUAL_BINS) if request.ranges is None else request.ranges
    )
    (low, high), (*_, spread) = bounds, _quartiles_and_spread(cells)
    # Freedman and Diaconis's width, but no finer than the steps between the values.
    n_rows = evidence[:, None] if request.per_class else len(weights) * rarest_size(evidence)
    step = _least_step(sketch)
    width = 2 * spread / np.cbrt(n_rows)
    is_stepped = (step > width) & ((high - low) < step * _MOST_EQUAL_BINS)
    wanted = np.ceil((high - low) / np.where(is_stepped, step, width) - 1e-6)
    number = np.fmin(np.fmax(wanted, 2), _MOST_EQUAL_BINS).astype(np.int64)
    if request.ranges is not None:
        return request.over_ranges(number)
    bounds = np.where(is_stepped, [low - step / 2, low + step * (wanted + 0.5)], bounds)
    return equal_bins(bounds, np.where(is_stepped, wanted + 1, number).astype(np.int64))


def bulk_of(sketch: Sketch, evidence: Array, n_bins: int) -> Array:
    """The extremes (2, G, d) of the values that are no outliers."""
    cells = sketch.cells()
    first, third, spread = _quartiles_and_spread(cells)
    reach = (max(_LEAST_REACH, n_bins / (2 * _BINS_PER_IQR)) + 1e-6) * spread
    floor, ceiling = first - reach, third + reach
    if len(sketch.low) == 1 and len(evidence) > 2:
        _take_in_far_classes(sketch, evidence, floor, ceiling)
    return cells.extremes(floor, ceiling)


def equal_bins(bounds: Array, n_bins: int | Array) -> Bins:
    """Bins of one width between ``bounds`` (2, G, d), which are NaN where there is no value."""
    low, high = bounds
    size = np.fmax(abs(low), abs(high))
    varies = high - low > np.maximum(2 * EPS * size, 1e-300)
    overall = np.fmax.reduce(high) - np.fmin.reduce(low)
    share = 1 / n_bins if isinstance(n_bins, int) else _SPIKE_SHARE
    largest = np.fmax.reduce(size, initial=0.0)
    has_range = overall > np.maximum(2 * EPS * largest, 1e-300)
    spike = np.where(has_range, overall * share, np.maximum(1.0, 1e-12 * largest))
    shown = ~np.isnan(low)
    return Bins(
        np.where(varies, low, np.where(shown, low - spike / 2, 0.0)),
        np.where(varies, (high - low) / n_bins, spike * shown),
        np.where(varies, n_bins, shown).astype(np.int64),
    )


def _quartiles_and_spread(cells: Cells) -> tuple[Array, Array, Array]:
    """The spread is their distance. A common value, such as 0, draws them together, so then it is
    at least the other values' median distance from that one."""
    first, third = cells.quantiles(0.25 - 1e-9, 0.75 + 1e-9)
    spread = third - first
    if (peaked := cells.mass.max(axis=2) > COMMON * cells.cumulative[..., -1]).any():
        low, high, mass = cells.low[peaked], cells.high[peaked], cells.mass[peaked]
        at_peak = np.arange(len(mass)), mass.argmax(axis=1)
        peak, mass[at_peak] = low[at_peak][:, None], 0.0
        distances = np.maximum(peak - low, np.nextafter(high, low) - peak)[None]
        order = distances.argsort()
        distances = pick(distances, order)
        others = Cells(distances, distances, pick(mass[None], order))
        spread[peaked] = np.maximum(spread[peaked], others.quantiles(0.5 + 1e-9)[0, 0])
    return first, third, spread


def _take_in_far_classes(sketch: Sketch, evidence: Array, floor: Array, ceiling: Array) -> None:
    """Widen the bounds (1, d) in place where two classes beyond them would share an end bin."""
    least, greatest = sketch.cells().extremes()
    features = np.flatnonzero((least < floor) | (greatest > ceiling))
    if not len(features):
        return
    counts = sketch.counts[:, features]
    low, high = (np.broadcast_to(b[:, features], counts.shape) for b in (sketch.low, sketch.high))
    first, median, third = Cells(low, high, counts).quantiles(0.25, 0.5, 0.75)
    sizeable = (evidence[:, None] >= _FEWEST_ROWS) & counts.any(axis=2)
    margin = _LEAST_REACH * (third - first)
    for sign, bound, own in ((1, floor, first - margin), (-1, ceiling, third + margin)):
        beyond = sizeable & (sign * median < sign * bound[:, features])
        widest = sign * (sign * own).min(axis=0, where=beyond, initial=np.inf)
        bound[:, features] = np.where(beyond.sum(axis=0) > 1, widest, bound[:, features])


def _least_step(sketch: Sketch) -> Array:
    """The least distance (d,) between two values of a feature that has few, or else 0."""
    steps = np.fmin.reduce(np.diff(sketch.low, axis=2), axis=(0, 2), initial=np.inf)
    return np.where(np.isfinite(sketch.n_values()).all(axis=0) & (steps < np.inf), steps, 0.0)
