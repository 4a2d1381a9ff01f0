"""Centres and scales of columns, which no gross outlier or sentinel such as -9999 can move."""

from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Array, ratio

_TAIL = 0.05
_FENCE = 2.0


class Spread(NamedTuple):
    """Of each of d columns: shape (d,). A constant column has ``low == high`` and a scale of 1."""

    low: Array  # the range of the values, without gross outliers
    high: Array
    centre: Array  # the mean and deviation of the values clipped to that range
    scale: Array


def distinct_quantiles(ordered: Array) -> Array:
    """The least, low, middle, high and greatest (5, d) of columns (d, n) sorted with NaN last.

    They are taken among the *distinct* values, where a sentinel is one value however often it
    occurs, and so are the zeros of a sparse column. Low and high hold nine tenths between them.
    """
    is_new = ~np.isnan(ordered)
    is_new[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    distinct, counts = np.append(ordered[is_new], 0), is_new.sum(axis=1)
    last = np.maximum(counts - 1, 0)
    tail = np.minimum(np.ceil(_TAIL * last).astype(int), last // 2)
    ranks = np.array([0 * last, tail, last // 2, last - tail, last])
    return np.where(counts > 0, distinct[counts.cumsum() - counts + ranks], 0)


def robust_spread(ordered: Array, quantiles: Array) -> Spread:
    """The spread of columns (d, n), given their ``distinct_quantiles``."""
    present, (least, low, _, high, most) = ~np.isnan(ordered), quantiles
    width = np.where(high > low, high - low, 4 * np.minimum(low - least, most - high))
    low, high = np.maximum(low - _FENCE * width, least), np.minimum(high + _FENCE * width, most)

    # In units of the range, where no square overflows.
    span, n_present = np.where(high > low, high - low, 1), present.sum(axis=1)
    unit = (np.fmin(np.fmax(ordered, low[:, None]), high[:, None]) - low[:, None]) / span[:, None]
    mean = ratio(unit.sum(axis=1), n_present)
    unit -= mean[:, None]
    deviation = np.sqrt(ratio(np.einsum("ij,ij,ij->i", unit, unit, present), n_present))
    return Spread(low, high, low + mean * span, np.where(high > low, deviation * span, 1))
