"""Where the bins of a histogram lie, and which bin a value falls in."""

from dataclasses import dataclass, replace
from math import isfinite
from typing import Any, Self

import numpy as np

from .._data.rows import Rows
from .._persistence.saved_form import record
from .._runtime.arrays import EPS, Array, ratio, refuse_infinity, working_order
from .quartiles import Columns, Summary, five_numbers

MAX_AUTO_BINS = 512
# The bulk reaches this many interquartile ranges past the quartiles, or further if the bins
# are so many that this still leaves _BINS_PER_IQR of them across the middle half.
_LEAST_REACH = 5
_BINS_PER_IQR = 8
_FEWEST_ROWS = 5  # for a class to count as more than outliers
# A class that is constant in a feature gets one bin: this share of the feature's range.
_SPIKE_SHARE = 1 / 16


@record("bins")
@dataclass(frozen=True)
class Bins:
    """Equal-width bins: arrays (1, d) if shared, else (K, d). A ``number`` of 0 is none yet."""

    lower: Array
    width: Array
    number: Array

    @classmethod
    def empty(cls, n_groups: int, n_features: int) -> Self:
        shape = n_groups, n_features
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(shape, dtype=np.int64))

    def map(self, change: Any) -> Self:
        return type(self)(change(self.lower), change(self.width), change(self.number))

    def completed_by(self, other: "Bins") -> Self:
        mine = self.number > 0
        return type(self)(
            np.where(mine, self.lower, other.lower),
            np.where(mine, self.width, other.width),
            np.where(mine, self.number, other.number),
        )

    def conflicts(self, other: "Bins") -> Array:
        """For each feature, whether both have bins for it and they differ."""
        same = (self.lower == other.lower) & (self.width == other.width)
        same &= self.number == other.number
        return (~same & (self.number > 0) & (other.number > 0)).any(axis=0)


class BinFinder:
    """Finds bins. A value within rounding of an edge is on it, whatever the units."""

    def __init__(self, bins: Bins) -> None:
        width = np.where(bins.number > 0, bins.width, 1.0)
        upper = bins.lower + width * bins.number
        rounding = 4 * EPS * np.maximum(abs(bins.lower), abs(upper))
        slack = np.minimum(np.maximum(1e-9 * width, rounding), 1e-3 * width)
        self.start, self.stop = bins.lower - slack, upper + slack
        self.per_unit = 1 / width
        self.last = np.maximum(bins.number - 1.0, 0.0)

    def slots(self, X: Array, at: Any, missing_slot: int) -> Array:
        """Floats whose integer part is each value's bin under the layouts ``at``."""
        X = X.astype(np.float64, order=working_order(X), copy=False)
        slots = X - self.start[at]
        slots *= self.per_unit[at]
        np.minimum(slots, self.last[at], out=slots)
        np.maximum(slots, 0.0, out=slots)
        if not isfinite(X.sum()):
            refuse_infinity(X)
            slots[np.isnan(slots)] = missing_slot
        return slots


def lay_out(rows: Rows, columns: Columns, n_bins: int | None, bin_range: Array | None) -> Bins:
    """Bins for ``columns``: ``n_bins`` of them, or as many as Freedman and Diaconis advise."""
    shape = rows.n_classes if columns.per_class else 1, len(columns.numbers)
    if bin_range is None or n_bins is None:
        summary = five_numbers(rows, columns)
        spread = _spread(rows, columns, summary)
    if bin_range is not None:
        low, high = (np.broadcast_to(edge, shape) for edge in bin_range[columns.numbers].T)
    elif columns.per_class and n_bins is not None:
        low, high = summary.low, summary.high
    else:
        reach = max(_LEAST_REACH, (n_bins or MAX_AUTO_BINS) / (2 * _BINS_PER_IQR))
        low, high = _bulk(rows, columns, summary, (reach + 1e-6) * spread)

    extent = high - low
    varies = extent > 2 * EPS * np.maximum(abs(low), abs(high))
    if n_bins is None:
        wanted = ratio(extent * np.cbrt(summary.rows), 2 * spread)
        number = np.where(spread > 0, np.ceil(wanted - 1e-6), MAX_AUTO_BINS).clip(2, MAX_AUTO_BINS)
    else:
        number = np.full(shape, n_bins)
    number = np.where(varies, number, 1).astype(np.int64)
    if bin_range is not None:
        return Bins(low.copy(), extent / number, number)

    seen = summary.rows > 0
    overall = high.max(0, where=seen, initial=-np.inf) - low.min(0, where=seen, initial=np.inf)
    size = np.maximum(abs(low), abs(high)).max(axis=0)
    spike = np.where(
        overall > 2 * EPS * size, overall * (1 / n_bins if n_bins else _SPIKE_SHARE), 1.0
    )
    width = np.where(varies, extent / number, spike)
    return Bins(np.where(varies, low, low - width / 2) * seen, width * seen, number * seen)


def _spread(rows: Rows, columns: Columns, summary: Summary) -> Array:
    """The interquartile range or, where one value fills it, the others' median distance."""
    spread = summary.third - summary.first
    peaked = (spread == 0) & (summary.high > summary.low)
    which = peaked.any(axis=0)
    if which.any():
        peak = summary.median[:, which, None]

        def distances(values: Array, at: Any) -> Array:
            return np.where(values == peak[at], np.nan, abs(values - peak[at]))

        others = five_numbers(
            rows, replace(columns, numbers=columns.numbers[which], change=distances)
        )
        spread[peaked] = others.median[peaked[:, which]]
    return spread


def _bulk(rows: Rows, columns: Columns, summary: Summary, reach: Array) -> tuple[Array, Array]:
    """The extremes of the values within ``reach`` of the quartiles."""
    low, high = summary.low.copy(), summary.high.copy()
    floor, ceiling = summary.first - reach, summary.third + reach
    which = ((low < floor) | (high > ceiling)).any(axis=0)
    if which.any():
        floor, ceiling = floor[:, which], ceiling[:, which]
        if not columns.per_class and rows.n_classes > 2:
            # One class beyond the bulk is told apart by the end bin, but two would share it.
            own = five_numbers(rows, Columns(columns.numbers[which], per_class=True))
            sizeable, margin = own.rows >= _FEWEST_ROWS, _LEAST_REACH * (own.third - own.first)
            floor = _widened(floor, own.median, own.first - margin, sizeable)
            ceiling = -_widened(-ceiling, -own.median, -own.third - margin, sizeable)
        floor, ceiling = floor[..., None], ceiling[..., None]

        def inside(values: Array, at: Any) -> Array:
            return np.where((values >= floor[at]) & (values <= ceiling[at]), values, np.nan)

        bulk = five_numbers(rows, replace(columns, numbers=columns.numbers[which], change=inside))
        low[:, which], high[:, which] = bulk.low, bulk.high
    return low, high


def _widened(floor: Array, medians: Array, own_floors: Array, counted: Array) -> Array:
    below = counted & (medians < floor)
    return np.where(
        below.sum(axis=0) > 1, own_floors.min(axis=0, where=below, initial=np.inf), floor
    )
