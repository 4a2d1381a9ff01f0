"""Parzen densities: a Gaussian kernel on each kept row, and the choice of its width."""

from dataclasses import dataclass, replace

import numpy as np

from .._decision.posterior import log_sum_exp
from .._persistence.saved_form import record
from .._runtime.arrays import Array, log, refuse_infinity
from .._runtime.chunks import CHUNK_VALUES, map_chunks, row_slices
from .._runtime.lazy import lazy
from .evidence import revealed_evidence
from .sample import Observations
from .scaling import distinct_quantiles, robust_spread

_FARTHEST = 1e100  # in deviations: squares of it are still finite
_LEAST_EXPONENT = -80.0  # exp is slow where it underflows
_SENTINEL_RANGES = 10  # how far out a repeated value must lie, in widths of the others' range
_JUDGED_ROWS = 1500
_BANDWIDTHS = 2.0 ** (np.arange(-20, 21) / 4)
# Added to a left-out row's posterior, so that a few wrong labels do not widen the kernel.
_LABEL_NOISE = 1e-3


@record("parzen densities")
@dataclass(frozen=True, eq=False)
class ParzenDensities:
    """A mixture for each class, with one component on each of m points."""

    points: Array  # (m, d) standardised, sorted by class; NaN where missing
    log_weights: Array  # (m,) whose exponentials sum to 1 in each class
    sizes: Array  # (K,)
    centre: Array  # (d,)
    scale: Array  # (d,)
    varies: Array  # (d,) bool: constant columns are left out
    sentinels: Array  # (2, d) a low and a high value, such as -9999, that mean missing; or NaN
    bandwidth: float

    @lazy
    def chunk_rows(self) -> int:
        return max(min(2 * CHUNK_VALUES // len(self.points), CHUNK_VALUES // len(self.scale)), 16)

    @lazy
    def _coefficients(self) -> tuple[Array, Array, Array]:
        """The factors (d, m) of x**2, x and 1 in each log kernel.

        Where a point lacks a value, its kernel is as wide as the whole column.
        """
        missing = np.isnan(self.points.T)
        means, precisions = np.where(missing, 0, self.points.T), 1 / (self.bandwidth**2 + missing)
        constants = (np.log(precisions / (2 * np.pi)) - means**2 * precisions) / 2
        return -precisions / 2, means * precisions, constants

    @lazy
    def _complete_coefficients(self) -> Array | None:
        """The factors (d + 2, m) of x, its squared length and 1, if no point lacks a value."""
        if np.isnan(self.points).any():
            return None
        _, linear, constants = self._coefficients
        length = np.full(len(self.points), -0.5 / self.bandwidth**2)
        return np.vstack([linear, length, constants[self.varies].sum(axis=0) + self.log_weights])

    def log_kernels(self, Z: Array) -> Array:
        """The weighted log kernels (n, m) of standardised rows, with NaN integrated out."""
        missing = np.isnan(Z)
        present, Z = ~missing & self.varies, np.where(missing, 0, Z)
        if self._complete_coefficients is not None and not missing.any():
            terms = np.column_stack([Z, np.square(Z).sum(axis=1), np.ones(len(Z))])
            return terms @ self._complete_coefficients
        squares, linear, constants = self._coefficients
        return np.square(Z) @ squares + Z @ linear + present @ constants + self.log_weights

    def class_sums(self, log_kernels: Array) -> Array:
        """The log (K, n) of each class's sum of kernels. Overwrites ``log_kernels``."""
        starts = self.sizes.cumsum() - self.sizes
        peaks = np.maximum.reduceat(log_kernels, starts, axis=1)
        log_kernels -= peaks.repeat(self.sizes, axis=1)
        np.exp(np.fmax(log_kernels, _LEAST_EXPONENT, out=log_kernels), out=log_kernels)
        return (np.log(np.add.reduceat(log_kernels, starts, axis=1)) + peaks).T

    def scores(self, X: Array) -> Array:
        refuse_infinity(X)
        Z = _standardised(_blanked(X, self.sentinels), self.centre, self.scale, self.varies)
        return self.class_sums(self.log_kernels(Z))

    def log_likelihood(self, X: Array) -> Array:
        return self.scores(X) - ~np.isnan(_blanked(X, self.sentinels)) @ np.log(self.scale)

    def evidence(self, X: Array) -> Array:
        hidden, order = np.full(X.shape[1], np.nan), np.flatnonzero(self.varies)
        return revealed_evidence(self.scores, X, hidden, np.isnan(X), order, self.chunk_rows)


def _blanked(X: Array, sentinels: Array) -> Array:
    return np.where((sentinels[0] == X) | (sentinels[1] == X), np.nan, X)


def _standardised(X: Array, centre: Array, scale: Array, varies: Array) -> Array:
    return np.where(varies, ((X - centre) / scale).clip(-_FARTHEST, _FARTHEST), 0)


def fit_parzen(sample: Observations, bandwidth: float | None) -> ParzenDensities:
    """The densities of ``sample``. With no bandwidth, that of the least leave-one-out log loss."""
    X, ordered = sample.X, np.sort(sample.X.T)
    quantiles = distinct_quantiles(ordered)
    low, high, centre, scale = robust_spread(ordered, quantiles)
    ends = quantiles[[0, -1]]
    is_far = abs(ends - centre) > _SENTINEL_RANGES * (high - low)
    sentinels = np.where(is_far & ((X[:, None] == ends).sum(axis=0) > 1), ends, np.nan)
    if not np.isnan(sentinels).all():
        X = _blanked(X, sentinels)
        ordered = np.sort(X.T)
        low, high, centre, scale = robust_spread(ordered, distinct_quantiles(ordered))
    order = sample.codes.argsort(kind="stable")
    points = _standardised(X[order], centre, scale, high > low)
    log_weights = log(sample.weights / sample.sizes[sample.codes])[order]
    densities = ParzenDensities(
        points, log_weights, sample.sizes, centre, scale, high > low, sentinels, 1.0
    )
    if bandwidth is None:
        bandwidth = _best_bandwidth(densities, sample, order.argsort())
    return replace(densities, bandwidth=bandwidth)


def _best_bandwidth(densities: ParzenDensities, sample: Observations, positions: Array) -> float:
    """Search the grid coarsely, then around the best. ``positions`` are the rows' own points."""
    judged = sample.head(_JUDGED_ROWS)
    sizes, n_classes = sample.sizes, len(sample.sizes)
    weights = judged.weights * (sizes[judged.codes] > 1)
    if not weights.any():
        return 1.0

    def loss(bandwidth: float) -> float:
        model = replace(densities, bandwidth=bandwidth)

        def of_rows(rows: slice) -> float:
            own, codes = positions[: len(weights)][rows], judged.codes[rows]
            index = np.arange(len(own))
            kernels = model.log_kernels(model.points[own])
            kernels[index, own] = -np.inf
            kernels -= kernels.max(axis=1, keepdims=True)
            joint = model.class_sums(kernels.astype(np.float32)) + np.log(sizes)[:, None]
            right = np.exp(joint[codes, index] - log_sum_exp(joint))
            return -weights[rows] @ np.log(np.nan_to_num(right) + _LABEL_NOISE / n_classes)

        return sum(map_chunks(of_rows, row_slices(len(weights), model.chunk_rows)))

    losses: dict[int, float] = {}
    candidates = list(range(2, len(_BANDWIDTHS), 4))
    for step in (2, 1, 0):
        losses |= {i: loss(float(_BANDWIDTHS[i])) for i in candidates}
        best = min(sorted(losses, reverse=True), key=losses.__getitem__)  # a tie goes to the wider
        candidates = [i for i in (best - step, best + step) if 0 <= i < len(_BANDWIDTHS)]
    return float(_BANDWIDTHS[best])
