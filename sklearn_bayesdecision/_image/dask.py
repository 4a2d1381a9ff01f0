"""Lazy results for Dask images. This module is imported only once such an image has arrived."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise, product

import dask
import dask.array as da
import numpy as np

from .._data.dask import Opaque, in_graph
from .._runtime.arrays import Array
from .images import Window
from .levels import Levels, sample_grid
from .predictor import TiledPredictor
from .tiles import Source, shape_of, within


def predict_lazily(
    predictor: TiledPredictor,
    image: da.Array,
    levels_of: Callable[[Array], Levels],
    needs_whole_image: bool,
) -> da.Array:
    """The result for an image (..., bands), in chunks that each hold whole tiles.

    ``levels_of`` gets a sample of the whole image if it needs that, and otherwise of each chunk.
    """
    if np.isnan(image.shape).any():
        raise ValueError("The Dask image's shape is unknown. Call .compute_chunk_sizes() on it.")
    tiles = [
        _grouped(*along_axis)
        for along_axis in zip(predictor.cuts(image.shape[:-1]), image.chunksize, predictor.halo)
    ]
    chunks = [tuple(group[-1].stop - group[0].start for group in axis) for axis in tiles]
    depths = [halo if len(axis) > 1 else 0 for axis, halo in zip(tiles, predictor.halo)]
    grown = da.overlap.overlap(
        image.rechunk((*chunks, -1)), dict(enumerate(depths)), "none", allow_rechunk=False
    )
    levels = None
    if needs_whole_image:
        sample = image[sample_grid(image.shape)].rechunk(-1).to_delayed(optimize_graph=False).item()
        levels = dask.delayed(lambda raw: Opaque(levels_of(raw)))(sample)
    empty = predictor.empty_result
    tail = empty.shape[len(chunks) :]
    return grown.map_blocks(
        _call_on_chunk,
        in_graph(_ChunkPredictor(predictor, tiles, depths, levels_of)),
        levels,
        chunks=(*chunks, *tail),
        drop_axis=() if tail else len(chunks),
        meta=empty,
    )


def _grouped(tiles: list[slice], chunk: float, halo: int) -> list[list[slice]]:
    """Runs of tiles along an axis, about as long as the image's chunks, and at least the halo."""
    shortest = min(tile.stop - tile.start for tile in tiles)
    size = max(round(chunk / shortest), -(-halo // shortest), 1)
    starts = range(0, max(len(tiles) - size, 0) + 1, size)
    return [tiles[start : None if start == starts[-1] else start + size] for start in starts]


@dataclass(frozen=True)
class _ChunkPredictor:
    predictor: TiledPredictor
    tiles: list[list[list[slice]]]  # by axis, then chunk
    depths: list[int]
    levels_of: Callable[[Array], Levels]

    def __call__(self, chunk: Array, levels: Levels | None, block_id: tuple[int, ...]) -> Array:
        tiles = [axis[i] for axis, i in zip(self.tiles, block_id)]
        own = tuple(slice(axis[0].start, axis[-1].stop) for axis in tiles)
        held = tuple(slice(max(part.start - d, 0), None) for part, d in zip(own, self.depths))
        source = Source(chunk, levels or self.levels_of(chunk[sample_grid(chunk.shape)]))
        empty = self.predictor.empty_result
        out = np.empty((*shape_of(own), *empty.shape[len(own) :]), empty.dtype)

        def write(window: Window) -> None:
            out[within(window, own)] = self.predictor(source, within(window, held))

        self.predictor.run(write, list(product(*tiles)), lambda _: None)
        return out


def _call_on_chunk(
    chunk: Array, function: Opaque, levels: Opaque | None, block_id: tuple[int, ...] = ()
) -> Array:
    return function.value(chunk, levels and levels.value, block_id)


def chunks_of(result: da.Array) -> list[tuple[Window, da.Array]]:
    """Each chunk of a lazy array, after its window."""
    axes = ([slice(*ends) for ends in pairwise(accumulate(c, initial=0))] for c in result.chunks)
    return list(zip(product(*axes), result.blocks.ravel()))
