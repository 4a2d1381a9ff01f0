"""The discriminant of histograms: a table of log densities."""

import numpy as np
from scipy.sparse import csr_array

from .._decision.posterior import LOWEST
from .._runtime.arrays import Array, log, working_order
from .._runtime.chunks import CHUNK_VALUES
from .bins import BinFinder, Bins
from .counts import Histograms, with_categories


class HistogramDensities:
    """Looks each feature's log density up, and adds them."""

    def __init__(self, histograms: Histograms, alpha: float) -> None:
        bins = with_categories(histograms.bins, histograms.categories)
        self._finder, self._per_class = BinFinder(bins), histograms.per_class
        self._may_vanish = alpha == 0
        table = _log_densities(histograms, bins, alpha)
        n_classes, n_features, self._n_slots = table.shape
        self._offsets = np.arange(n_features) * float(self._n_slots)
        self._table = table.reshape(n_classes, -1)
        if not self._per_class:
            self._table = np.ascontiguousarray(self._table.T)
        self.chunk_rows = max(CHUNK_VALUES // max(n_features, n_classes), 16)

    def log_likelihood(self, X: Array) -> Array:
        if self._per_class:
            X = X.astype(np.float64, order=working_order(X), copy=False)
            return np.array([self._class_log_likelihood(X, k) for k in range(len(self._table))])
        slots = self._finder.slots(X, 0, self._n_slots - 1)
        slots += self._offsets
        starts = np.arange(0, slots.size + 1, X.shape[1], dtype=np.int32)
        entries = np.ones(slots.size), slots.astype(np.int32, order="C").ravel(), starts
        one_hot = csr_array(entries, shape=(len(X), len(self._table)))
        return np.ascontiguousarray((one_hot @ self._table).T)

    def _class_log_likelihood(self, X: Array, k: int) -> Array:
        slots = self._finder.slots(X, k, self._n_slots - 1)
        slots[(self._finder.start[k] > X) | (self._finder.stop[k] < X)] = self._n_slots - 2
        slots += self._offsets
        return self._table[k][slots.astype(np.intp)].sum(axis=1)

    def scores(self, X: Array) -> Array:
        scores = self.log_likelihood(X)
        if self._may_vanish:  # a row that no class can have produced gets the priors
            scores = np.maximum(scores, LOWEST)
            scores -= scores.max(axis=0)
        return scores


def _log_densities(histograms: Histograms, bins: Bins, alpha: float) -> Array:
    """Shape (K, d, L + 2). The last slots are for values outside a class's range, and for holes."""
    rows = np.maximum(histograms.weight, histograms.count)
    counts = histograms.counts * (rows / histograms.weight)[:, None, None]
    # A category that only rows without weight have shown is as good as unseen.
    used = np.where(
        histograms.categorical[:, None],
        counts.any(axis=0),
        np.arange(counts.shape[2]) < bins.number[..., None],
    )
    totals = counts.sum(axis=2)
    # With no counts and no smoothing, a class's bins are still all alike.
    smoothing = np.where(totals > 0, alpha, 1.0)
    log_mass = log(totals + smoothing * used.sum(axis=2)) + log(bins.width)
    laid_out = np.isfinite(log_mass)
    log_mass[~laid_out] = 0.0
    table = np.zeros((*totals.shape, counts.shape[2] + 2))
    table[..., :-2] = np.where(used, log(counts + smoothing[..., None]) - log_mass[..., None], 0.0)
    if histograms.per_class:
        table[..., -2] = (log(smoothing) - log_mass).min(axis=0, where=laid_out, initial=np.inf)
        # A class that never showed a feature is spread evenly over the others' range.
        upper = (bins.lower + bins.width * bins.number).max(axis=0, where=laid_out, initial=-np.inf)
        extent = upper - bins.lower.min(axis=0, where=laid_out, initial=np.inf)
        evenly = -np.log(np.where(laid_out.any(axis=0), extent, 1.0))
        table[..., :-1] = np.where(laid_out[..., None], table[..., :-1], evenly[:, None])
    if not alpha:  # a bin that all classes have, and leave empty, favours none
        alike = (bins.lower == bins.lower[0]) & (bins.width == bins.width[0])
        table[:, np.isneginf(table).all(axis=0) & alike.all(axis=0)[:, None]] = 0.0
    return table
