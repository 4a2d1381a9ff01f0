"""From rows to the statistics of the histogram classifier, in as few passes as the bins allow."""

from dataclasses import replace
from operator import add

import numpy as np

from .._data.categories import Categories
from .._data.rows import Rows, Table
from .._runtime.arrays import Array, ratio
from .bins import Bins, pick
from .counts import Histograms, count_categories, count_in_bins, extremes, require_memory_for_bins
from .layout import (
    COMMON,
    BinRequest,
    bulk_of,
    equal_bins,
    lay_out,
    may_have_outliers,
    n_unequal_bins,
)
from .sample import RowSample, sample_rows
from .sampled_cells import sampled_cells
from .sketch import Sketch, balancing, bins_around, cells_for
from .statistics import FEW_VALUES, HistogramStatistics, fills_combinations

# A batch is counted in the cells of the earlier rows if both are large, the stream has not
# outgrown a sample that laid the cells out, and no quantile has moved by much.
_LARGE_BATCH = 2048
_MOST_GROWTH = 8
_MOST_DRIFT = 0.05
# Equal cells resolve a feature if none has more than this many times its even share.
_MOST_CROWDING = 9.01
_CELLS_PER_BIN = 3
_CELLS_TO_SEE_OUTLIERS = 32


def summarise(
    rows: Rows, categories: Categories, request: BinRequest, earlier: HistogramStatistics | None
) -> HistogramStatistics:
    """The statistics of ``rows``, merged with the ``earlier`` ones if there are any."""
    count, weight = rows.reduce(Table.class_totals, add)
    category_counts = count_categories(rows, categories)
    batch = HistogramStatistics(count, weight, request.per_class, categories, category_counts)
    numeric = batch.numeric
    require_memory_for_bins(rows.n_classes, len(numeric), request.n_bins or 1)
    sample = None
    if request.counts_distinct_rows:
        # Most later batches are counted in the earlier cells, and need no rows of their own.
        known = earlier.hashes if earlier and rows.n_rows >= _LARGE_BATCH else None
        sample = sample_rows(rows, categories, known)
        batch, sample = replace(batch, hashes=sample.hashes), None if known else sample
    if len(numeric) and request.is_fixed:
        shape = rows.n_classes if request.per_class else 1, len(numeric)
        bins = request.over_ranges(np.full(shape, request.n_bins))
        if earlier and earlier.exact and bins.equals(earlier.exact.bins):
            bins = earlier.exact.bins  # whose finders are ready
        batch = replace(batch, exact=count_in_bins(rows, numeric, bins))
    elif len(numeric):
        bounds = extremes(rows, numeric, request.per_class)
        # Equal cells blur a common value. In one class alone, that would pass for evidence.
        if earlier is None and np.count_nonzero(count) > 1:
            return _first_batch(rows, batch, request, bounds, sample)
        if earlier and (sketch := _in_earlier_cells(rows, batch, bounds, earlier)):
            return replace(earlier.merge_all_but_numeric(batch), sketch=sketch)
        batch = replace(batch, sketch=_sampled_sketch(rows, batch, numeric, bounds, sample))
    return batch if earlier is None else earlier.merge(batch)


def _first_batch(
    rows: Rows,
    batch: HistogramStatistics,
    request: BinRequest,
    bounds: Array,
    sample: RowSample | None,
) -> HistogramStatistics:
    """With a sketch of values within ``bounds`` (2, G, d), and exact counts if bins are equal."""
    if request.n_bins is not None:
        return _in_equal_bins(rows, batch, request, bounds)
    if request.per_class:
        sketch = _sampled_sketch(rows, batch, batch.numeric, bounds, sample)
    else:
        sketch = _shared_sketch(rows, batch, bounds, sample)
    batch = replace(batch, sketch=sketch)
    if request.is_unequal:
        return batch
    bins = lay_out(request, sketch, batch.weight, batch.evidence)
    return replace(batch, exact=count_in_bins(rows, batch.numeric, bins))


def _in_equal_bins(
    rows: Rows, batch: HistogramStatistics, request: BinRequest, bounds: Array
) -> HistogramStatistics:
    """With exact counts in a given number of bins, and a sketch."""
    n_bins, numeric = request.n_bins or 1, batch.numeric
    n_cells = min(cells_for(rows.n_classes, len(numeric)), rows.n_rows // rows.n_classes)
    parts = max(n_cells // n_bins, 1 if request.per_class else -(-_CELLS_TO_SEE_OUTLIERS // n_bins))
    # The parts of the bins make the sketch. Unless there are outliers, they span the extremes.
    bins = equal_bins(bounds, n_bins)
    fine = count_in_bins(rows, numeric, Bins(bins.lower, bins.width / parts, bins.number * parts))
    sketch = Sketch.of(fine, rows.n_rows, bounds)
    counts = np.einsum("kjbp->kjb", fine.counts.reshape(*fine.counts.shape[:2], bins.longest, -1))
    pooled, varies = fine.counts.sum(axis=0), bins.number[0] > 1
    is_doubtful = may_have_outliers(pooled) & varies
    is_crowded = (pooled.max(axis=1) > COMMON * pooled.sum(axis=1)) & varies
    if request.per_class or not (is_doubtful | is_crowded).any():
        return replace(batch, exact=Histograms(bins, counts), sketch=sketch)
    sample, bulk = sample_rows(rows, batch.categories), bounds.copy()
    if (at := is_doubtful & ~is_crowded).any():  # a sample may show that these need no other pass
        bulk[..., at] = _bulk(batch, sample, numeric[at], bounds[..., at], n_bins)
    # To find the bulk, now or after a merge, the sketch must resolve outliers and common values.
    if len(others := np.flatnonzero(is_crowded | _differs(bulk, bounds))):
        sampled = _sampled_sketch(rows, batch, numeric[others], bounds[..., others], sample)
        sketch = sketch.with_features(others, sampled)
        if (at := is_doubtful & is_crowded).any():
            bulk[..., at] = bulk_of(sampled, batch.frequencies(), n_bins)[..., at[others]]
    if len(moved := np.flatnonzero(_differs(bulk, bounds))):
        bins = equal_bins(bulk, n_bins)
        again = count_in_bins(rows, numeric[moved], bins.map(lambda v: v[:, moved])).counts
        counts = counts[..., : bins.longest].copy()
        counts[:, moved] = 0.0
        counts[:, moved, : again.shape[2]] = again
    return replace(batch, exact=Histograms(bins, counts), sketch=sketch)


def _differs(bulk: Array, bounds: Array) -> Array:
    """Which features (d,) have a bulk short of their ``bounds`` (2, 1, d), which may be NaN."""
    return ((bulk != bounds) & ~np.isnan(bounds)).any(axis=(0, 1))


def _bulk(
    batch: HistogramStatistics, sample: RowSample, columns: Array, bounds: Array, n_bins: int
) -> Array:
    """The ``bounds`` (2, 1, c) of these columns without their outliers, as a sample shows them."""
    n_classes = len(batch.count)
    low, high = sampled_cells(sample, columns, bounds, cells_for(n_classes, len(batch.numeric)))
    sizes = np.bincount(sample.codes, minlength=n_classes)
    weights = ratio(batch.weight / batch.weight.sum(), sizes)[sample.codes]
    table = Table(sample.rows, sample.codes, weights, n_classes)
    fine = count_in_bins(table, columns, bins_around(low, high))
    # The cells of the extremes must not be empty, though the sample may lack those rows.
    sketch = Sketch(fine.bins, fine.counts + 1e-15 * (low < np.inf), low, high, len(weights))
    return bulk_of(sketch, batch.frequencies(), n_bins)


def _shared_sketch(
    rows: Rows, batch: HistogramStatistics, bounds: Array, sample: RowSample | None
) -> Sketch:
    """In equal cells, which are the fastest, for the features whose values these resolve."""
    numeric = batch.numeric
    n_cells = _CELLS_PER_BIN * n_unequal_bins(batch.evidence)
    n_cells = min(n_cells, cells_for(rows.n_classes, len(numeric)))
    fine = count_in_bins(rows, numeric, equal_bins(bounds, n_cells))
    sketch = Sketch.of(fine, rows.n_rows, bounds)
    mass = sketch.cells(balancing(batch.weight)).mass[0]
    crowded = mass.max(axis=1) > mass.sum(axis=1) * (_MOST_CROWDING / n_cells)
    # A feature with few values must have them exactly, to tell whether rows repeat by chance.
    n_filled = np.count_nonzero(mass, axis=1)
    few_values = n_filled <= min(FEW_VALUES, n_cells // 3)
    others = np.flatnonzero(crowded | few_values | fills_combinations(n_filled, batch.evidence))
    if not len(others):
        return sketch
    sampled = _sampled_sketch(rows, batch, numeric[others], bounds[..., others], sample)
    return sketch.with_features(others, sampled)


def _sampled_sketch(
    rows: Rows, batch: HistogramStatistics, columns: Array, bounds: Array, sample: RowSample | None
) -> Sketch:
    """In cells that follow a sample of these columns, however skewed they are."""
    sample = sample or sample_rows(rows, batch.categories)
    n_cells = cells_for(rows.n_classes, len(batch.numeric))
    low, high = sampled_cells(sample, columns, bounds, n_cells)
    fine = count_in_bins(rows, columns, bins_around(low, high))
    return Sketch(fine.bins, fine.counts, low, high, rows.n_rows)


def _in_earlier_cells(
    rows: Rows, batch: HistogramStatistics, bounds: Array, earlier: HistogramStatistics
) -> Sketch | None:
    """The earlier sketch with these rows added, if they are like the earlier ones."""
    sketch = earlier.sketch
    if (
        sketch is None
        or min(rows.n_rows, sketch.n_rows) < _LARGE_BATCH
        or (
            sketch.bins.unequal_edges is not None
            and earlier.count.sum() > _MOST_GROWTH * sketch.n_rows
        )
        or (batch.count > _MOST_GROWTH * np.maximum(earlier.count, 1)).any()
        or not np.array_equal(batch.numeric, earlier.numeric)
        or not sketch.bins.number.all()
    ):
        return None
    counts = count_in_bins(rows, batch.numeric, sketch.bins).counts
    grown = sketch.with_more(counts, bounds)
    before, added = (part.cells().mass for part in (sketch, replace(sketch, counts=counts)))
    before, added = (ratio(mass, mass.sum(axis=2, keepdims=True)) for mass in (before, added))
    drift = abs((added - before).cumsum(axis=2)).max()
    # An end cell that is full must not stretch: it would blur the new values with its own.
    last = sketch.bins.number[..., None] - 1
    blurred = np.maximum(
        (grown.low[..., 0] < sketch.low[..., 0]) * added[..., 0],
        (pick(grown.high, last) > pick(sketch.high, last))[..., 0] * pick(added, last)[..., 0],
    )
    return grown if max(drift, blurred.max()) <= _MOST_DRIFT else None
