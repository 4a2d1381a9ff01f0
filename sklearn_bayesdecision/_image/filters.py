"""Separable filters as products with a banded matrix, which BLAS does fastest."""

from functools import lru_cache

import numpy as np

from .._runtime.arrays import Array

_BAND = 32


def correlate(
    planes: Array, kernels: list[tuple[float, ...]], before: list[int], shape: tuple[int, ...]
) -> Array:
    """Filter the last two axes, to ``shape``, with zeros beyond the edges.

    Along each axis, output ``i`` is the kernel times the inputs from ``i - before`` on.
    """
    down = np.empty((*planes.shape[:-2], shape[0], planes.shape[-1]))
    for rows, band, inputs in _bands(kernels[0], before[0], planes.shape[-2], shape[0]):
        np.matmul(band, planes[..., inputs, :], out=down[..., rows, :])
    result = np.empty((*planes.shape[:-2], *shape))
    for columns, band, inputs in _bands(kernels[1], before[1], planes.shape[-1], shape[1]):
        np.matmul(down[..., inputs], np.ascontiguousarray(band.T), out=result[..., columns])
    return result


@lru_cache(maxsize=64)
def _bands(
    kernel: tuple[float, ...], before: int, n_in: int, n_out: int
) -> list[tuple[slice, Array, slice]]:
    toeplitz = np.zeros((_BAND, _BAND + len(kernel) - 1))
    for i, row in enumerate(toeplitz):
        row[i : i + len(kernel)] = kernel
    bands = []
    for start in range(0, n_out, _BAND):
        stop, first = min(start + _BAND, n_out), start - before
        inputs = slice(max(first, 0), min(first + stop - start + len(kernel) - 1, n_in))
        bands.append(
            (
                slice(start, stop),
                toeplitz[: stop - start, inputs.start - first : inputs.stop - first],
                inputs,
            )
        )
    return bands


def box_sums(planes: Array, size: tuple[int, int]) -> Array:
    """The sum over each whole block of ``size``."""
    shape = tuple(length - extent + 1 for length, extent in zip(planes.shape[-2:], size))
    return correlate(planes, [(1.0,) * extent for extent in size], [0, 0], shape)
