"""The layout of a block in a row: flattened in ``order``, band after band."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._runtime.arrays import Array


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
