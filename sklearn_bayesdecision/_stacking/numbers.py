"""Numeric columns on a common scale: standardised, as normal scores, and with gaps filled."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from .._kernel.scaling import distinct_quantiles, robust_spread
from .._persistence.saved_form import record
from .._runtime.arrays import Array, ratio
from .._runtime.lazy import lazy

_QUANTILES = np.array([0, 0.03, 0.12, 0.3, 0.5, 0.7, 0.88, 0.97, 1])
_MOST_IMPUTED_COLUMNS = 256
_MOST_BENT_COLUMNS = 1000  # among more, no one column's shape is worth the time
_IMPUTATION_STEPS = 6
_COVARIANCE_ROWS = 4096
_SKEW = 6.0  # the long tail over the short one, from which a column is compressed


@record("tail compressor")
@dataclass(frozen=True, eq=False)
class TailCompressor:
    """Takes the s columns with one very long tail to a logarithmic scale, by arcsinh."""

    columns: Array  # (s,)
    origin: Array  # (s, 1)
    unit: Array  # (s, 1)

    @classmethod
    def fit(cls, quantiles: Array) -> Self:
        """The origin is that of the shifted lognormal through the low, middle and high values."""
        _, low, middle, high, _ = quantiles
        short, long = np.sort([middle - low, high - middle], axis=0)
        columns = np.flatnonzero((long > _SKEW * short) & (short > 0))
        gap = short[columns] / (long[columns] / short[columns] - 1)
        rises = (high - middle > middle - low)[columns]
        origin = np.where(rises, low[columns] - gap, high[columns] + gap)
        return cls(columns, origin[:, None], gap[:, None].clip(1e-300))

    def __call__(self, values: Array) -> Array:
        """Overwrites ``values`` (d, n)."""
        if self.columns.size:
            values[self.columns] = np.arcsinh((values[self.columns] - self.origin) / self.unit)
        return values


@record("number scaler")
@dataclass(frozen=True, eq=False)
class NumberScaler:
    """Maps values (d, n) to the p columns that vary, with gross outliers drawn in."""

    compressor: TailCompressor
    varying: Array  # (p,)
    low: Array  # (p, 1), as are the next three
    high: Array
    centre: Array
    scale: Array
    extremes: Array  # (2, p, 1) the least and greatest training values, outliers included
    knots: Array  # (B + 1, p, 1) standardised quantiles
    slopes: Array  # (B, p) of the normal score between them
    intercepts: Array  # (p, 1)
    precision: Array | None  # (p, p) of the standardised columns
    imputation_steps: int

    @classmethod
    def fit(cls, values: Array) -> Self:
        """From columns (d, n) whose rows are in random order."""
        ordered = np.sort(np.where(np.isinf(values), np.nan, values))
        quantiles = distinct_quantiles(ordered)
        compressor = TailCompressor.fit(quantiles)
        quantiles = compressor(quantiles.T).T
        spread = robust_spread(compressor(ordered), quantiles)
        varying = np.flatnonzero(spread.high > spread.low)
        low, high, centre, scale = (own[varying, None] for own in spread)
        ordered = ordered[varying].clip(low, high)
        # Standardised, a rare flag would lie many deviations out, and rule every distance.
        two_valued = ~((ordered > low) & (ordered < high)).any(axis=1, keepdims=True)
        scale = np.where(two_valued, (high - low) / 2, scale)
        ordered = (ordered - centre) / scale
        knots, slopes, intercepts = _normal_score_lines(ordered)
        precision = None
        if 1 < len(varying) <= _MOST_IMPUTED_COLUMNS:
            some = compressor(values[:, :_COVARIANCE_ROWS].copy())[varying]
            some = np.where(np.isfinite(some), (some.clip(low, high) - centre) / scale, 0)
            covariance = some @ some.T / some.shape[1]
            ridge = 0.02 + len(some) / some.shape[1]
            precision = np.linalg.inv(covariance + ridge * np.eye(len(some)))
        lines = quantiles[[0, -1]][:, varying, None], knots, slopes, intercepts
        return cls(
            compressor, varying, low, high, centre, scale, *lines, precision, _IMPUTATION_STEPS
        )

    @lazy
    def _with_outliers(self) -> Array:
        return np.flatnonzero((self.extremes[0] < self.low) | (self.extremes[1] > self.high))

    def standardised(self, values: Array, dtype: type) -> Array:
        """Shape (p, n). An unknown value is 0, and a missing one what the others lead to expect."""
        values = self.compressor(values.copy())[self.varying]
        out = np.minimum(np.maximum(values, self.low), self.high)
        out -= self.centre
        out /= self.scale
        if (far := self._with_outliers).size:  # squeezed hard, but in order: they may be classes
            outer = values[far].clip(*self.extremes[:, far])
            excess = outer - outer.clip(self.low[far], self.high[far])
            beyond = np.nonzero(abs(excess) > 0)
            deviations = (abs(excess[beyond]) / self.scale[far[beyond[0]], 0]).clip(max=1e300)
            squeezed = 3 * np.log1p(np.log1p(deviations / 3))
            out[far[beyond[0]], beyond[1]] += np.sign(excess[beyond]) * squeezed
        out = out.astype(dtype, copy=False)
        if not (finite := np.isfinite(values)).all():
            out[~finite] = 0
            missing = np.isnan(values)
            if self.precision is not None and (rows := np.flatnonzero(missing.any(axis=0))).size:
                filled = _conditional_means(
                    out[:, rows], missing[:, rows], self.precision, self.imputation_steps
                )
                out[:, rows] = filled.clip(self.knots[0], self.knots[-1])
        return out

    def normal_scores(self, standardised: Array) -> Array:
        """Shape (p, n): a rising map of each column that makes it about standard normal."""
        knots, slopes = (own.astype(standardised.dtype) for own in (self.knots, self.slopes))
        out = np.einsum("bp,bpn->pn", slopes, ramps(standardised, knots[:-1], knots[1:]))
        out += self.intercepts
        return out


def ramps(values: Array, starts: Array, ends: Array) -> Array:
    """How far each value has gone from its start towards its end."""
    out = np.maximum(values, starts)
    np.minimum(out, ends, out=out)
    out -= starts
    return out


def _normal_score_lines(ordered: Array) -> tuple[Array, Array, Array]:
    """The knots, slopes and intercepts for columns (p, n), each sorted with its NaN last."""
    counts = (~np.isnan(ordered)).sum(axis=1)
    quantiles = _QUANTILES if len(ordered) <= _MOST_BENT_COLUMNS else _QUANTILES[[0, -1]]
    positions = np.rint(quantiles[:, None] * (counts - 1)).astype(int)
    knots = ordered[np.arange(len(ordered)), positions][..., None]
    ranks = [(ordered < knot).sum(axis=1) + (ordered <= knot).sum(axis=1) for knot in knots]
    scores = ndtri((np.array(ranks) / (2 * counts)).clip(0.002, 0.998))
    widths = np.diff(knots[..., 0], axis=0)
    slopes = np.where(widths > 1e-30, ratio(np.diff(scores, axis=0), widths), 0)
    some = ordered[:, :: ordered.shape[1] // 256 + 1]
    mapped = sum(s[:, None] * ramps(some, a, b) for s, a, b in zip(slopes, knots, knots[1:]))
    # The same spread as the standardised column, which is less than 1 for a rare flag.
    gain = np.sqrt(ratio(np.nanmean(np.square(some), axis=1), np.nanvar(mapped, axis=1))).clip(0, 2)
    return knots, slopes * gain, (-np.nanmean(mapped, axis=1) * gain)[:, None]


def _conditional_means(values: Array, missing: Array, precision: Array, n_steps: int) -> Array:
    """Fill the zeros of ``values`` (p, n) that are ``missing`` with their Gaussian expectation.

    Conjugate gradients solve every row's system at once, whatever its pattern of gaps.
    """
    values = values.astype(np.float64)
    residual = -(precision @ values) * missing
    diagonal, direction = precision.diagonal()[:, None], np.zeros_like(values)
    previous = np.ones(values.shape[1])
    for _ in range(n_steps):
        scaled = residual / diagonal
        size = (residual * scaled).sum(axis=0)
        direction = scaled + direction * (size / (previous + 1e-30))
        image = (precision @ direction) * missing
        step = size / ((direction * image).sum(axis=0) + 1e-30)
        values += step * direction
        residual -= step * image
        previous = size
    return values
