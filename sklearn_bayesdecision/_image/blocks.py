"""Blocks of pixels. In a row, a block is flattened in ``order``, band after band."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._runtime.arrays import Array
from .filters import box_sums, correlate
from .images import Window

# Within these bounds, a block's weight is finite and not zero.
_ROUGHNESS = 1e-100, 1e100


def block_view(pixels: Array, patch_size: tuple[int, int], order: str) -> Array:
    """Of pixels (..., H, W, bands): a view (..., rows, columns, bands, a, b) of every block."""
    view = sliding_window_view(pixels, patch_size, axis=(-3, -2))  # type: ignore[call-overload]
    return view if order == "C" else view.swapaxes(-1, -2)


def margins(patch_size: tuple[int, int]) -> list[tuple[int, int]]:
    """The pixels before and after a block's centre, along each axis."""
    return [(size // 2, size - 1 - size // 2) for size in patch_size]


def block_rows(blocks: Array) -> Array:
    """Some of a ``block_view`` as a table."""
    return blocks.reshape(-1, int(np.prod(blocks.shape[-3:])))


def covering_means(
    planes: Array, pixels: Array, valid: Array | None, patch_size: tuple[int, int], window: Window
) -> Array:
    """For each pixel, a weighted mean of the values (..., h, w) of the blocks that cover it.

    A block across a border is rougher than the smoother side, and tends to go to the rougher
    class. Weights of inverse squared roughness give the smoother side its pixels back. ``planes``
    are at ``window`` of a tile with these ``pixels`` (bands, H, W), with margins, and ``valid``.
    """
    padded = (slice(part.start, part.stop + size - 1) for part, size in zip(window, patch_size))
    weights = _inverse_squared_roughness(pixels[:, *padded], patch_size)
    if valid is not None:
        weights *= valid[window]
    box, starts = (
        [np.ones(size) for size in patch_size],
        [-after for _, after in margins(patch_size)],
    )
    sums, totals = (correlate(a, box, starts, weights.shape) for a in (planes * weights, weights))
    sums /= np.maximum(totals, np.finfo(np.float64).tiny)
    return sums


def _inverse_squared_roughness(pixels: Array, patch_size: tuple[int, int]) -> Array:
    """Roughness is the sum of squared steps; its geometric mean is free of the bands' units."""
    (height, width), log_sum = patch_size, np.zeros(())
    for band in pixels:
        roughness = sum(
            box_sums(np.square(np.diff(band, axis=axis)), size)
            for axis, size in enumerate([(height - 1, width), (height, width - 1)])
            if min(size)
        )
        log_sum = log_sum + np.log(np.fmin(roughness, _ROUGHNESS[1]) + _ROUGHNESS[0])
    return np.exp(log_sum * (-2 / len(pixels)))
