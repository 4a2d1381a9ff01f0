"""Reduce an image's bands to a few whitened components, the least noisy first.

This is the minimum noise fraction transform, with the noise judged from the differences between
neighbouring pixels. Unlike principal components, it does not depend on the bands' units.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._persistence.saved_form import record
from .._runtime.arrays import Array

_MOST_COMPONENTS = 12
# Directions with less of the variance than this are copies of other bands, up to rounding.
_LEAST_VARIANCE = 1e-9
# How far beyond the labelled pixels' range a value may lie, in units of that range.
_SLACK = 1.5
# In standard deviations. It keeps the products of a wild pixel's features finite in float32.
_LIMIT = 1e4


@record("band projection")
@dataclass(frozen=True, eq=False)
class BandProjection:
    bounds: Array  # (2, bands) to which values are clipped first
    centre: Array  # (bands,)
    matrix: Array  # (components, bands)
    limit: float

    @classmethod
    def of(cls, pixels: Array, neighbours: Array, by_class: list[Array]) -> Self:
        """From sampled pixels (n, bands), the pixel beside each, and some of each class."""
        # Hot pixels and undeclared borders would set the scale, and drown all around them.
        ranges = np.array([np.quantile(own, [0.02, 0.98], axis=0) for own in by_class])
        low, high = ranges.min(axis=(0, 1)), ranges.max(axis=(0, 1))
        slack = np.where(high > low, _SLACK * (high - low), np.inf)
        bounds = np.array([low - slack, high + slack])
        steps = neighbours.clip(*bounds) - pixels.clip(*bounds)
        pixels = np.vstack([pixels, *(own[:8] for own in by_class)]).clip(*bounds)
        centre = pixels.mean(axis=0)
        spread = np.where(np.ptp(pixels, axis=0) > 0, abs(pixels - centre).mean(axis=0), np.inf)
        standard = (pixels - centre) / spread
        variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
        kept = variances > _LEAST_VARIANCE * variances[-1]
        if not kept.any():  # the sample is blank, though the image may have sparse objects
            return cls(bounds, centre, np.eye(len(centre))[:_MOST_COMPONENTS], _LIMIT)
        whitener = (axes[:, kept] / np.sqrt(variances[kept])).T / spread
        noise = steps @ whitener.T
        matrix = np.linalg.eigh(noise.T @ noise)[1].T[:_MOST_COMPONENTS] @ whitener
        # An eigenvector's sign is arbitrary: make each component rise with its main band.
        loadings = matrix * np.where(np.isfinite(spread), spread, 0.0)
        signs = np.sign(np.take_along_axis(loadings, abs(loadings).argmax(axis=1)[:, None], 1))
        return cls(bounds, centre, matrix * signs, _LIMIT)

    def __call__(self, planes: Array) -> Array:
        """From (bands, ...), which is overwritten, to (components, ...)."""
        flat = planes.reshape(len(planes), -1)
        flat.clip(*self.bounds[:, :, None], out=flat)
        flat -= self.centre[:, None]
        flat = np.multiply(flat, self.matrix, out=flat) if len(flat) == 1 else self.matrix @ flat
        return flat.clip(-self.limit, self.limit, out=flat).reshape(-1, *planes.shape[1:])
