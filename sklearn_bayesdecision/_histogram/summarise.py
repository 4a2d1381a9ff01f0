"""From rows to the statistics of the histogram classifier, in as few passes as the bins allow."""

from dataclasses import replace
from operator import add

import numpy as np

from .._data.categories import Categories
from .._data.rows import Rows, Table
from .._runtime.arrays import Array, ratio
from .bins import Bins, pick
from .counts import Histograms, count_categories, count_in_bins, extremes, require_memory_for_bins
from .layout import BinRequest, equal_bins, lay_out
from .sample import RowSample, sample_rows
from .sampled_cells import sampled_cells
from .sketch import Sketch, bins_around, cells_for
from .statistics import HistogramStatistics

# A batch is counted in the cells of the earlier rows if both are large, the stream has not
# outgrown the rows that laid the cells out, and no quantile has moved by much.
_LARGE_BATCH = 2048
_MOST_GROWTH = 8
_MOST_DRIFT = 0.05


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
        sample = sample_rows(rows, categories)
        batch = replace(batch, hashes=sample.hashes)
    if len(numeric) and request.is_fixed:
        shape = rows.n_classes if request.per_class else 1, len(numeric)
        bins = request.over_ranges(np.full(shape, request.n_bins))
        if earlier and earlier.exact and bins.equals(earlier.exact.bins):
            bins = earlier.exact.bins  # whose finders are ready
        batch = replace(batch, exact=count_in_bins(rows, numeric, bins))
    elif len(numeric):
        bounds = extremes(rows, numeric, request.per_class)
        if earlier is None:
            return _first_batch(rows, batch, request, bounds, sample)
        if sketch := _in_earlier_cells(rows, batch, bounds, earlier):
            return replace(earlier.merge_all_but_numeric(batch), sketch=sketch)
        batch = replace(batch, sketch=_sampled_sketch(rows, batch, bounds, sample))
    return batch if earlier is None else earlier.merge(batch)


def _first_batch(
    rows: Rows,
    batch: HistogramStatistics,
    request: BinRequest,
    bounds: Array,
    sample: RowSample | None,
) -> HistogramStatistics:
    """With a sketch and, if the bins are equal, their exact counts."""
    exact = None
    if request.n_bins is not None:
        # Unless there are outliers, the bins span the extremes, and their parts make a sketch.
        bins = equal_bins(bounds, request.n_bins)
        parts = max(cells_for(rows.n_classes, len(batch.numeric)) // request.n_bins, 1)
        fine = count_in_bins(
            rows, batch.numeric, Bins(bins.lower, bins.width / parts, bins.number * parts)
        )
        counts = np.add.reduceat(fine.counts, np.arange(0, fine.counts.shape[2], parts), axis=2)
        exact, sketch = Histograms(bins, counts), Sketch.of(fine, rows.n_rows, bounds)
        if request.per_class or lay_out(request, sketch, batch.weight, batch.count).equals(bins):
            return replace(batch, exact=exact, sketch=sketch)
    sketch = _sampled_sketch(rows, batch, bounds, sample)
    batch = replace(batch, sketch=sketch)
    if request.is_unequal:
        return batch
    bins = lay_out(request, sketch, batch.weight, batch.evidence())
    if exact is None or not bins.equals(exact.bins):
        exact = count_in_bins(rows, batch.numeric, bins)
    return replace(batch, exact=exact)


def _sampled_sketch(
    rows: Rows, batch: HistogramStatistics, bounds: Array, sample: RowSample | None
) -> Sketch:
    sample = sample or sample_rows(rows, batch.categories)
    n_cells = cells_for(rows.n_classes, len(batch.numeric))
    low, high = sampled_cells(sample, batch.numeric, bounds, n_cells)
    fine = count_in_bins(rows, batch.numeric, bins_around(low, high))
    return Sketch(fine.bins, fine.counts, low, high, rows.n_rows)


def _in_earlier_cells(
    rows: Rows, batch: HistogramStatistics, bounds: Array, earlier: HistogramStatistics
) -> Sketch | None:
    """The earlier sketch with these rows added, if they are like the earlier ones."""
    sketch = earlier.sketch
    if (
        sketch is None
        or min(rows.n_rows, sketch.n_rows) < _LARGE_BATCH
        or rows.n_rows + earlier.count.sum() > _MOST_GROWTH * sketch.n_rows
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
