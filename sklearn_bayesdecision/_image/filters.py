"""Separable filters as products with a banded matrix, which BLAS does faster than scipy.ndimage."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from math import ceil, prod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._runtime.arrays import Array

# The outputs of one product. More would multiply more zeros; fewer would starve BLAS.
_BAND = 16


def gaussian_kernel(sigma: float, truncate: float) -> Array:
    """A bell that sums to 1, lowered to end at 0: a step at its ends would ruin derivatives."""
    if sigma < 0.25:  # the neighbours would get under a thousandth
        return np.ones(1)
    beyond = ceil(truncate * sigma) + 1
    bell = np.exp(-0.5 * (np.arange(-beyond, beyond + 1) / sigma) ** 2)
    bell = bell[1:-1] - bell[0]
    return bell / bell.sum()


def crop(planes: Array, window: Sequence[slice]) -> Array:
    """A view of the last axes at ``window``."""
    return planes[(slice(None),) * (planes.ndim - len(window)) + tuple(window)]


def smooth(planes: Array, kernels: Sequence[Array], window: Sequence[slice]) -> Array:
    """The local weighted means of the last axes at ``window``, one centred kernel for each axis."""
    starts = [part.start - len(kernel) // 2 for part, kernel in zip(window, kernels)]
    return correlate(planes, kernels, starts, [part.stop - part.start for part in window], True)


def box_sums(planes: Array, size: Sequence[int]) -> Array:
    """The sum over each whole block of ``size``."""
    shape = [length - extent + 1 for length, extent in zip(planes.shape[-len(size) :], size)]
    return correlate(planes, [np.ones(extent) for extent in size], [0] * len(size), shape)


def correlate(
    planes: Array,
    kernels: Sequence[Array],
    starts: Sequence[int],
    shape: Sequence[int],
    normalise: bool = False,
) -> Array:
    """Filter the last ``len(kernels)`` axes into a new array in which they have ``shape``.

    Along each axis, output ``i`` is the kernel times the inputs from ``i + start`` on, with zeros
    beyond the edges. With ``normalise``, the part of the kernel that lies inside sums to 1.
    """
    needed = [
        slice(max(start, 0), start + length + len(kernel) - 1)
        for kernel, start, length in zip(kernels, starts, shape)
    ]
    planes = crop(planes, needed)
    for axis, kernel, start, length in zip(range(-len(shape), 0), kernels, starts, shape):
        runs = _runs(
            kernel.tobytes(), min(start, 0), planes.shape[axis], length, normalise, planes.dtype
        )
        planes = _along(planes, planes.ndim + axis, runs, length)
    return planes


class _Run(NamedTuple):
    """Successive bands of outputs that share one matrix."""

    first_output: int
    first_input: int
    n_bands: int
    matrix: Array  # (outputs, inputs) of one band
    transposed: Array


def _along(planes: Array, axis: int, runs: list[_Run], length: int) -> Array:
    before, after = planes.shape[:axis], planes.shape[axis + 1 :]
    source = planes.reshape(prod(before), planes.shape[axis], prod(after))
    out = np.empty((len(source), length, source.shape[2]), planes.dtype)
    outer, step, inner = source.strides
    for first_output, first_input, n_bands, matrix, transposed in runs:
        n_out, n_in = matrix.shape
        inputs = as_strided(
            source[:, first_input:],
            (len(source), n_bands, n_in, source.shape[2]),
            (outer, _BAND * step, step, inner),
        )
        outputs = out[:, first_output : first_output + n_bands * n_out]
        outputs = outputs.reshape(len(source), n_bands, n_out, -1)
        if after:
            np.matmul(matrix, inputs, out=outputs)
        else:
            np.matmul(inputs[..., 0].swapaxes(0, 1), transposed, out=outputs[..., 0].swapaxes(0, 1))
    return out.reshape(*before, length, *after)


@lru_cache(maxsize=256)
def _runs(
    kernel_bytes: bytes, start: int, n_in: int, n_out: int, normalise: bool, dtype: np.dtype
) -> list[_Run]:
    kernel = np.frombuffer(kernel_bytes)
    toeplitz = np.zeros((_BAND, _BAND + len(kernel) - 1))
    for i, row in enumerate(toeplitz):
        row[i : i + len(kernel)] = kernel

    def part_inside(first_output: int) -> tuple[int, int, int]:
        n_rows, first = min(_BAND, n_out - first_output), first_output + start
        return n_rows, max(-first, 0), min(n_rows + len(kernel) - 1, n_in - first)

    runs = []
    for (n_rows, left, right), group in groupby(range(0, n_out, _BAND), part_inside):
        firsts, matrix = list(group), toeplitz[:n_rows, left:right]
        matrix = (matrix / matrix.sum(axis=1, keepdims=True) if normalise else matrix).astype(dtype)
        runs.append(_Run(firsts[0], firsts[0] + start + left, len(firsts), matrix, matrix.T.copy()))
    return runs
