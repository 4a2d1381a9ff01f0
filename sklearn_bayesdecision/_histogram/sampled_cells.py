"""Lay out the cells of a sketch from a sample of the rows."""

import numpy as np
from scipy.special import expit

from .._runtime.arrays import Array
from .bins import pick, search
from .counts import LARGEST
from .sample import RowSample
from .sketch import BY_LOG_ODDS, BY_VALUE, DEEPEST, FENCE, TAIL, just_above, padded

# A value that fills this share of a sample hides the values next to it, as 0 does in sparse data.
_DOMINANT = 0.9
_NEXT_TO = 1e-4  # of the way to the nearest value in the sample


def sampled_cells(
    sample: RowSample, numeric: Array, extremes: Array, n_cells: int
) -> tuple[Array, Array]:
    """The bounds ``[low, high)`` (G, d, F) of cells that span the ``extremes`` (2, G, d)."""
    values = _sorted_values(sample, numeric, extremes)
    size = search(values, np.full((*values.shape[:2], 1), LARGEST))  # NaN sorts last
    starts = _cell_starts(values, size, n_cells)
    stops = np.concatenate([starts[..., 1:], size], axis=2)
    used = starts < stops
    low, high = pick(values, np.where(used, starts, 0)), pick(values, np.where(used, stops - 1, 0))
    if np.bincount(sample.codes).max() >= sample.cap:  # some rows are not in the sample
        _close_in_on_dominant(low, high, used, stops - starts > _DOMINANT * size)
    number = used.sum(axis=2)
    return padded(low[used], number), padded(just_above(high[used]), number)


def _sorted_values(sample: RowSample, numeric: Array, extremes: Array) -> Array:
    """Each layout's values (G, d, m) with its extremes, sorted, and then NaN."""
    codes, n_layouts = sample.codes, extremes.shape[1]
    sizes = np.bincount(codes)
    rows = sample.rows if len(numeric) == sample.rows.shape[1] else sample.rows[:, numeric]
    if n_layouts > 1:
        values = np.full((n_layouts, len(numeric), sizes.max() + 2), np.nan)
        values[codes, :, 2 + np.arange(len(codes)) - (sizes.cumsum() - sizes)[codes]] = rows
    else:
        # Repeats give each class about the same say.
        repeats = sizes.max() // sizes[codes]
        values = np.empty((1, len(numeric), repeats.sum() + 2))
        values[0, :, 2:] = (rows.repeat(repeats, axis=0) if repeats.max() > 1 else rows).T
    values[..., 0], values[..., 1] = extremes
    values.clip(-LARGEST, LARGEST, out=values)
    values.sort()
    return values


def _cell_starts(values: Array, size: Array, n_cells: int) -> Array:
    """Where each cell starts (G, d, F) among the ``size`` sorted values; some cells are empty."""
    changes = values[..., 1:] > values[..., :-1]
    number = np.count_nonzero(changes, axis=2)
    few = number < n_cells
    starts = size.repeat(min(n_cells, int(number.max()) + 1), axis=2)
    if not few.all():
        starts[..., 1:] = np.where(few[..., None], size, _spaced_starts(values, size, n_cells - 1))
    if few.any():  # a cell for each value
        is_start = few[..., None] & (np.arange(1, starts.shape[2]) <= number[..., None])
        starts[..., 1:][is_start] = changes[few].nonzero()[1] + 1
    starts[..., 0] = 0
    return starts


def _spaced_starts(values: Array, size: Array, n_cuts: int) -> Array:
    """Sorted places (G, d, n_cuts) where the value changes: some spaced by rank, some by value."""
    last = np.maximum(size - 1, 0)
    n_in_tails = int(n_cuts * BY_LOG_ODDS)
    n_by_value = int((n_cuts - n_in_tails) * BY_VALUE)
    n_by_rank = n_cuts - n_in_tails - n_by_value - 1
    in_tails = expit(np.linspace(-DEEPEST, DEEPEST, n_in_tails))
    ranks = np.sort(np.concatenate([in_tails, np.arange(n_by_rank) / n_by_rank]))
    # Cut after each of these values, and before one that is picked twice: it needs its own cell.
    picked = pick(values, (last * ranks).astype(np.intp))
    is_repeat = np.diff(picked, axis=2, prepend=np.nan) == 0
    by_rank = np.where(is_repeat, np.nextafter(picked, -np.inf), picked)
    levels = (last * [TAIL, 0.25, 0.75, 1 - TAIL]).astype(np.intp)
    start, first, third, stop = np.split(pick(values, levels), 4, axis=2)
    reach = np.where(third > first, FENCE * (third - first), np.inf)
    start = np.maximum(start, pick(values, np.minimum(search(values, first - reach), last)))
    stop = np.minimum(stop, pick(values, np.maximum(search(values, third + reach) - 1, 0)))
    by_value = start + (stop - start) * ((np.arange(n_by_value) + 0.4871) / n_by_value)
    before_greatest = np.nextafter(pick(values, last), -np.inf)
    return np.sort(search(values, np.concatenate([by_rank, by_value, before_greatest], axis=2)))


def _close_in_on_dominant(low: Array, high: Array, used: Array, is_dominant: Array) -> None:
    """Stretch the neighbours of each dominant cell (G, d, F) up to it, in place."""
    places = np.flatnonzero(used)
    same_feature = np.diff(places // used.shape[2]) == 0
    left, right = places[:-1][same_feature], places[1:][same_feature]
    margin = _NEXT_TO * (low.flat[right] - high.flat[left])
    after, before = is_dominant.flat[left], is_dominant.flat[right]
    low.flat[right[after]] = just_above(high.flat[left] + margin)[after]
    high.flat[left[before]] = np.nextafter(low.flat[right] - margin, -np.inf)[before]
