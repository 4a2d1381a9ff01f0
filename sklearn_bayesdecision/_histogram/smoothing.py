"""From counts to log densities: by adding a constant, or by borrowing from what is near.

Adding the same count to every bin flattens a rare class more than a common one. The automatic
smoothing works on the ratio of a class's density to that of all rows instead, which it draws
towards the ratio in the neighbouring bins, and that towards 1.
"""

from functools import partial

import numpy as np

from .._runtime.arrays import Array, log, ratio
from .._runtime.chunks import CHUNK_VALUES, map_chunks, row_slices
from .bins import Bins
from .counts import Histograms
from .densities import HistogramDensities
from .layout import rarest_size
from .sketch import Cells
from .statistics import HistogramStatistics

# A bin's own count outweighs its neighbours' once a class can expect this many rows in it: the
# fewest if the neighbours predict the counts badly, the most if they miss only by chance.
_BORROWED_ROWS = 0.5, 32
_CHANCE_MISFIT = 1.5  # for each bin, in Pearson's statistic
# The kernel's width in class deviations, times rows ** -0.2 as in Silverman's rule.
_BANDWIDTH = 1.3
# Rows of no class in particular that are added to each neighbourhood, and to each category.
_NEUTRAL_ROWS = 2
_NEUTRAL_ROWS_IN_CATEGORY = 1, 100


def estimate_densities(
    statistics: HistogramStatistics,
    histograms: Histograms | None,
    present: Array,
    alpha: float | str,
) -> HistogramDensities:
    """The densities of the classes that are ``present`` (K,)."""
    evidence = statistics.evidence[present]
    rows_per_weight = (evidence / statistics.weight[present])[:, None]
    added = None if isinstance(alpha, str) else alpha
    smooth = (
        _borrowing_log_probabilities
        if added is None
        else partial(_additive_log_probabilities, alpha=added)
    )
    log_probabilities = [
        None if counts is None else smooth(counts[present] * rows_per_weight)
        for counts in statistics.category_counts
    ]
    if histograms is None:
        return HistogramDensities(None, np.zeros((len(evidence), 0, 1)), log_probabilities)
    bins, counts = histograms.bins, histograms.counts[present] * rows_per_weight[..., None]
    if statistics.per_class:
        bins = bins.map(lambda values: values[present])
    if added is None and not statistics.per_class:
        log_densities = _borrowing_log_densities(counts, bins, evidence)
    else:  # a class's own bins are already as few as its rows call for
        log_densities = _additive_log_densities(counts, bins, 1.0 if added is None else added)
    return HistogramDensities(bins, log_densities, log_probabilities)


def _additive_log_densities(counts: Array, bins: Bins, alpha: float) -> Array:
    """From counts (K, d, L) to (K, d, L + 1): last is the density outside a class's own bins."""
    totals = counts.sum(axis=2)
    # With no counts and no smoothing, a class's bins are still all alike.
    added = np.where(totals > 0, alpha, 1.0)
    log_totals = log(np.where(bins.number > 0, totals + added * bins.number, 1.0))
    table = np.zeros((*totals.shape, bins.longest + 1))
    widths = bins.width[..., None] if bins.unequal_edges is None else np.diff(bins.edges())
    log_probabilities = log(counts + added[..., None]) - log_totals[..., None]
    table[..., :-1] = _per_width(log_probabilities, np.where(bins.in_use(), widths, np.nan))
    if len(bins.number) > 1:
        shown = bins.number > 0
        empty_bin = log(added) - log_totals - log(bins.width)
        table[..., -1] = empty_bin.min(axis=0, where=shown, initial=np.inf)
        # A class that never showed a feature is spread evenly over the others' range.
        upper = (bins.lower + bins.width * bins.number).max(axis=0, where=shown, initial=-np.inf)
        extent = upper - bins.lower.min(axis=0, where=shown, initial=np.inf)
        evenly = -np.log(np.where(shown.any(axis=0), extent, 1.0))
        table = np.where(shown[..., None], table, evenly[:, None])
    if not alpha:  # a bin that all classes have, and leave empty, favours none
        alike = ((bins.lower == bins.lower[0]) & (bins.width == bins.width[0])).all(axis=0)
        table[:, np.isneginf(table).all(axis=0) & alike[:, None]] = 0.0
    return table


def _per_width(log_probabilities: Array, widths: Array) -> Array:
    """Log densities, and 0 in the bins that a feature does not have, whose widths are NaN."""
    log_probabilities -= log(widths)
    np.copyto(log_probabilities, 0.0, where=np.isnan(widths))
    return log_probabilities


def _additive_log_probabilities(counts: Array, alpha: float) -> Array:
    """From the counts (K, L) of categories. One that no class has shown favours none."""
    shown = counts.any(axis=0)
    smoothed = counts + np.where(counts.any(axis=1, keepdims=True), alpha, 1.0)
    return np.where(shown, log(smoothed) - log(smoothed @ shown)[:, None], 0.0)


def _borrowing_log_densities(counts: Array, bins: Bins, evidence: Array) -> Array:
    """From counts (K, d, L) in shared bins to (K, d, L + 1), whose last slot is not used."""
    table = np.zeros((*counts.shape[:2], bins.longest + 1))
    edges, in_use = bins.edges(), bins.in_use()
    narrowing = _BANDWIDTH * rarest_size(evidence) ** -0.2

    def smooth(features: slice) -> None:
        shares, as_if_all, pooled = _class_profiles(counts[:, features])
        bounds = edges[:, features, :-1], edges[:, features, 1:]
        positions = Cells(*bounds, as_if_all.sum(axis=0)[None]).positions()[0]
        kernel = _kernel(positions, ratio(as_if_all, pooled.sum(axis=1)[:, None]), narrowing)
        near = (as_if_all.swapaxes(0, 1) @ kernel).swapaxes(0, 1) + _NEUTRAL_ROWS
        near /= (pooled[:, None] @ kernel)[:, 0] + _NEUTRAL_ROWS
        own, expected = counts[:, features], shares * pooled
        borrowed = _rows_to_borrow(own, expected * near)
        near *= borrowed
        near += own
        near /= expected + borrowed
        near *= np.where(pooled > 0, pooled, 0.5) * in_use[0, features]
        near /= near.sum(axis=2, keepdims=True)
        table[:, features, :-1] = _per_width(np.log(near), bounds[1] - bounds[0])

    block = CHUNK_VALUES // (bins.longest * max(bins.longest, len(counts)))
    map_chunks(smooth, row_slices(counts.shape[1], block))
    return table


def _rows_to_borrow(counts: Array, predicted: Array) -> Array:
    """How many rows (K, d, 1) the neighbours are worth: fewer if they mispredict ``counts``.

    This is the moment estimate of a gamma prior's strength, from the part of Pearson's statistic
    that is beyond chance. It spares a narrow class, or a sharp edge, from being blurred.
    """
    misfit = (np.square(counts - predicted) / (predicted + 1)).sum(axis=2, keepdims=True)
    excess = misfit - _CHANCE_MISFIT * np.count_nonzero(predicted, axis=2, keepdims=True)
    return np.clip(counts.sum(axis=2, keepdims=True) / np.maximum(excess, 1e-9), *_BORROWED_ROWS)


def _kernel(positions: Array, probabilities: Array, narrowing: float) -> Array:
    """Biweight weights (d, L, L) between bins, scaled to the classes' spread (K, d, L)."""
    means, squares = (np.einsum("kjb,jb->kj", probabilities, positions**p) for p in (1, 2))
    variance = np.maximum((squares - means**2).mean(axis=0), 1e-6)
    scaled = positions / (narrowing * np.sqrt(7 * variance))[:, None]  # its variance is 1 / 7
    kernel = scaled[:, :, None] - scaled[:, None]
    np.square(kernel, out=kernel)
    np.minimum(kernel, 1.0, out=kernel)
    kernel -= 1.0
    return np.square(kernel, out=kernel)


def _borrowing_log_probabilities(counts: Array) -> Array:
    """From the counts (K, L) of categories, drawn together the more, the more like chance."""
    shown, table = counts.any(axis=0), np.zeros(counts.shape)
    if shown.sum() > 1:
        shares, as_if_all, pooled = _class_profiles(counts[:, shown])
        # The moment estimate of a Dirichlet prior's strength, from Pearson's statistic.
        freedom = (len(pooled) - 1) * max(int(np.count_nonzero(shares)) - 1, 1)
        excess = (shares * (as_if_all - pooled) ** 2 / pooled).sum() / freedom - 1
        strength = (pooled.mean() - 1) / max(excess, 1e-9) - 1
        neutral = np.clip(strength, *_NEUTRAL_ROWS_IN_CATEGORY)
        smoothed = pooled * (as_if_all + neutral) / (pooled + neutral)
        table[:, shown] = np.log(smoothed / smoothed.sum(axis=1, keepdims=True))
    return table


def _class_profiles(counts: Array) -> tuple[Array, Array, Array]:
    """From counts (K, ..., L): each class's share, its counts if it had all rows, and the sums."""
    pooled = counts.sum(axis=0)
    shares = ratio(counts.sum(axis=-1, keepdims=True), pooled.sum(axis=-1, keepdims=True))
    as_if_all = ratio(counts, shares)
    return shares, as_if_all if shares.all() else np.where(shares > 0, as_if_all, pooled), pooled
