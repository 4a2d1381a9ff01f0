"""The scale of an image's values: rescaling, normalising, and noticing another scale."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, prod
from typing import Any, NamedTuple, Self

import numpy as np

from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .images import Image, Window
from .nodata import has_data

# Floats beyond this size are not on the scale [0, 1].
_UNIT_SCALE = 2.0
_SAMPLE_PIXELS, _SAMPLE_VALUES = 2**16, 2**20
# A top percent this many times as bright as the rest of an image is taken for saturated specks.
_SPECK = 10.0
_NORMALIZE_HINT = 'If brightness or gain varies between images, fit with normalize="image".'


class Levels(NamedTuple):
    """Pixels are read as ``(value - offset) / divisor``; each is a number or has shape (bands,)."""

    offset: Any = 0.0
    divisor: Any = 1.0


def divisor(dtype: np.dtype, rescale: bool) -> float:
    """What pixels are divided by, as in MATLAB's ``im2double``."""
    is_scaled = rescale and dtype.kind == "u" and dtype.itemsize <= 2
    return float(np.iinfo(dtype).max) if is_scaled else 1.0


def sample_grid(shape: Sequence[int], n_images: int = 1) -> Window:
    """A regular sample of an image (..., bands), as one of ``n_images`` that share a budget."""
    *sides, n_bands = shape
    budget = max(min(_SAMPLE_PIXELS, _SAMPLE_VALUES // n_bands) // n_images, 256)
    step = 1
    while prod(ceil(side / step) for side in sides) > budget:
        step = ceil(1.1 * step)
    return tuple(slice(min(step, side) // 2, side, step) for side in sides)


def pixels_with_data(raw: Array, nodata: float | None) -> Array:
    """Pixels (..., bands) as rows (n, bands), less those without data."""
    valid, values = has_data(raw, nodata), np.asarray(raw)
    return values.reshape(-1, raw.shape[-1]) if valid is None else values[valid]


def _quantiles(pixels: Array, shares: Any) -> Array:
    """Shape (len(shares), bands), from rows (n, bands)."""
    ordered = np.sort(pixels.T.astype(np.float64, order="C"), axis=1)
    peak_of(ordered[:, [0, -1]])
    return ordered[:, np.round(np.multiply(shares, len(pixels) - 1)).astype(int)].T


def robust_levels(pixels: Array) -> Levels:
    """Take each band's 1st and 99.8th percentiles to 0 and 1. Bright objects are often rare."""
    if not len(pixels):
        return Levels()
    least, low, bulk, high, most = _quantiles(pixels, [0, 0.01, 0.99, 0.998, 1])
    high = np.where((high - bulk > _SPECK * (bulk - low)) & (bulk > low), bulk, high)
    span = np.where(high > low, high - low, most - least)
    return Levels(low, np.where(span > 0, span, 1.0))


def peak_of(pixels: Array) -> float:
    """The largest magnitude, NaN aside. Infinity is an error."""
    peak = max(float(np.fmax.reduce(pixels, axis=None)), -float(np.fmin.reduce(pixels, axis=None)))
    if peak == np.inf:
        raise ValueError("An image contains infinity. Use NaN for a pixel that has no value.")
    return peak


def scale_of(dtype: np.dtype, rescale: bool, peak: float) -> str:
    """A name for the scale of pixels whose largest magnitude, before rescaling, is ``peak``."""
    if divisor(dtype, rescale) == 1:
        return "raw" if peak > _UNIT_SCALE else "small"  # which may pass for rescaled
    if dtype.itemsize == 1:
        return "uint8"
    return "uint8 as uint16" if 0 < peak < 256 else "uint16"


def refuse_mixed_scales(scales: set[str]) -> None:
    partly_rescaled = "raw" in scales and scales - {"raw", "small"}
    if partly_rescaled or (scales >= {"uint8", "uint8 as uint16"} and "uint16" not in scales):
        raise ValueError(
            "The images are on different scales: uint8 pixels are divided by 255 and uint16 ones "
            "by 65535, while those of other dtypes are taken as they are. Use one dtype for "
            "fitting and predicting, or set rescale=False."
        )


@record("training range")
@dataclass(frozen=True, eq=False)
class TrainingRange:
    """The values of the training images, to compare later images with.

    A crop of one class, or a blank frame, differs from the training images too, and must pass.
    """

    scales: list[str]  # see scale_of
    percentiles: Array | None  # (101, bands), after rescaling

    @classmethod
    def of(cls, images: list[Image], nodata: float | None, rescale: bool) -> Self:
        samples = [
            pixels_with_data(im[sample_grid(im.shape, len(images))], nodata) for im in images
        ]
        samples = [pixels for pixels in samples if len(pixels)]
        scales = {scale_of(pixels.dtype, rescale, peak_of(pixels)) for pixels in samples}
        refuse_mixed_scales(scales)
        if not samples:
            return cls([], None)
        rescaled = [pixels / divisor(pixels.dtype, rescale) for pixels in samples]
        peaks = [peak_of(pixels) for pixels in rescaled]
        if max(peaks) > 50 and any(_looks_rescaled(pixels) for pixels in rescaled):
            raise _other_scale("Some training images lie in [0, 1]", f"others reach {max(peaks):g}")
        return cls(sorted(scales), _quantiles(np.concatenate(rescaled), np.linspace(0, 1, 101)))

    def check(self, pixels: Array, rescale: bool) -> None:
        """Refuse a sample (n, bands) on another scale; warn of one that is shifted or far out."""
        if not len(pixels):
            return
        refuse_mixed_scales({*self.scales, scale_of(pixels.dtype, rescale, peak_of(pixels))})
        if (trained := self.percentiles) is None or trained.shape[1] != pixels.shape[1]:
            return
        pixels = pixels[:: len(pixels) // 4096 | 1] / divisor(pixels.dtype, rescale)
        own = _quantiles(pixels, np.linspace(0, 1, 101))
        ranges = (
            f"An image's values lie mostly from {own[1].min():.4g} to {own[99].max():.4g}",
            f"those at fit lay from {trained[1].min():.4g} to {trained[99].max():.4g}",
        )
        peak = abs(trained).max()
        is_larger = np.median(abs(own[90]) - 20 * abs(trained).max(axis=0)) > 0
        is_smaller = peak > 20 and np.mean((trained > 0) & (trained < 1)) < 0.05
        if is_larger or (is_smaller and _looks_rescaled(pixels)):
            raise _other_scale(*ranges)
        if np.mean(_is_far(own, trained)) > 0.3:
            warnings.warn(
                f"{ranges[0]}, while {ranges[1]}. That is far outside the training range, so its "
                f"labels may be wrong however sure they seem. {_NORMALIZE_HINT}",
                stacklevel=2,
            )


def _looks_rescaled(pixels: Array) -> bool:
    return bool(pixels.min() >= 0 and 0.1 < pixels.max() <= 1 and (pixels % 1).any())


def _other_scale(own: str, trained: str) -> ValueError:
    return ValueError(
        f"{own}, while {trained}: the images are on different scales. Convert them to one. "
        f"{_NORMALIZE_HINT}"
    )


def _is_far(own: Array, trained: Array) -> Array:
    """For each band, whether the percentiles (101, bands) of an image are unlike those at fit."""
    span, own_span = trained[99] - trained[1], own[99] - own[1]
    slack = 0.1 * span
    outside = np.mean((own < trained[0] - slack) | (own > trained[100] + slack), axis=0)
    low, middle, high = (own - trained)[[1, 50, 99]] * np.sign(own[50] - trained[50])
    is_shifted = (np.minimum(low, middle) > 0.15 * span) & (high > slack) & (own_span > span / 2)
    # A gain moves the dark end little, but scales all the levels alike.
    gains = np.log(
        np.maximum(own[[10, 50, 99]], 1e-300) / np.maximum(trained[[10, 50, 99]], 1e-300)
    )
    is_scaled = (trained[10] > 0) & (own[10] > 0) & (np.ptp(gains, axis=0) < 0.3)
    is_scaled &= (abs(gains).min(axis=0) > np.log(1.6)) & (own_span > 0)
    return (span > 0) & ((outside > 0.25) | is_shifted | is_scaled)
