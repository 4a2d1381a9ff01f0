"""Lazy results for Dask images. This module is imported only once such an image has arrived."""

from collections.abc import Callable

import dask.array as da

from .._data.dask import Opaque, in_graph
from .._runtime.arrays import Array


def map_with_halo(
    compute: Callable[[Array], Array], image: da.Array, halo: int, example: Array
) -> da.Array:
    """A lazy array of ``compute`` on overlapping chunks of an (H, W, bands) image."""
    depth = {axis: min(halo, image.shape[axis]) for axis in (0, 1)}
    grown = da.overlap.overlap(image.rechunk({2: -1}), depth, boundary="none")
    tail = example.shape[2:]
    result = grown.map_blocks(
        _call_on_chunk,
        in_graph(compute),
        chunks=(*grown.chunks[:2], *tail),
        drop_axis=() if tail else 2,
        meta=example,
    )
    return da.overlap.trim_internal(result, depth, boundary="none")


def _call_on_chunk(chunk: Array, function: Opaque) -> Array:
    return function.value(chunk)
