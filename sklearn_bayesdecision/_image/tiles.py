"""Cut an image into windows, and read each with the margin of pixels that its features need."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.ndimage import distance_transform_edt

from .._runtime.arrays import Array
from .._runtime.chunks import CHUNK_VALUES, row_slices
from .bands import BandProjection
from .images import Image, Window
from .levels import Levels, peak_of
from .nodata import has_data

# For each axis, the pixels before and after.
Margins: TypeAlias = Sequence[tuple[int, int]]

# By the number of dimensions. A volume's tiles must be larger, as more of each is halo.
_TILE_BYTES = {2: 2**24, 3: 2**25}


def tile_side(bytes_per_pixel: float, halo: int, ndim: int) -> int:
    """The side of a tile that, with its halo, fits the budget of memory."""
    with_halo = int((_TILE_BYTES[ndim] / bytes_per_pixel) ** (1 / ndim))
    return max(with_halo - 2 * halo, 2 * halo, 16)


def cuts(shape: Sequence[int], side: int) -> list[list[slice]]:
    """For each axis, the slices of tiles of about ``side``; longer, where another axis is short."""
    budget, longest = float(side) ** len(shape), {}
    for n_left, axis in zip(range(len(shape), 0, -1), np.argsort(shape).tolist()):
        longest[axis] = min(shape[axis], round(budget ** (1 / n_left)), 4 * side)
        budget /= longest[axis]
    return [row_slices(length, longest[axis]) for axis, length in enumerate(shape)]


def windows(shape: Sequence[int], side: int) -> list[Window]:
    return list(product(*cuts(shape, side)))


def around(halo: Sequence[int]) -> Margins:
    return [(size, size) for size in halo]


def grown(window: Window, by: Margins, shape: Sequence[int]) -> Window:
    """The window with margins, as far as the image goes."""
    return tuple(
        slice(max(part.start - before, 0), min(part.stop + after, size))
        for part, (before, after), size in zip(window, by, shape)
    )


def within(inner: Window, outer: Window) -> Window:
    """``inner`` in the coordinates of ``outer``."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer))


def without(margins: Margins, shape: Sequence[int]) -> Window:
    """What is left of ``shape`` inside the margins."""
    return tuple(slice(before, size - after) for (before, after), size in zip(margins, shape))


def shape_of(window: Window) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in window)


class Source(NamedTuple):
    """An image (..., bands), and the levels that bring it to the model's scale."""

    image: Image
    levels: Levels


class Tile(NamedTuple):
    pixels: Array  # (bands, ...) floats: the window and its margins
    valid: Array | None  # (...) which of those pixels have data; None if all do


@dataclass(frozen=True)
class TileReader:
    """Margins that cross the image's edge, or pixels without data, are completed by mirroring."""

    margins: Margins
    nodata: float | None
    mirror_depth: int  # how far from the data a pixel without any is still mirrored
    projection: BandProjection | None = None

    @property
    def halo(self) -> list[int]:
        """For each axis, how far from a window the pixels lie that ``read`` may use."""
        return [max(sides) + 2 * self.mirror_depth for sides in self.margins]

    def read(self, source: Source, window: Window) -> Tile:
        shape = source.image.shape
        inside = grown(window, self.margins, shape)
        pixels, valid = self._load(source, inside)
        if valid is not None:
            wider = grown(inside, around([2 * self.mirror_depth] * len(window)), shape)
            tile = (pixels, valid) if wider == inside else self._load(source, wider)
            pixels = self._mirrored(*tile)[:, *within(inside, wider)]
        lacking = [
            (before - (part.start - got.start), after - (got.stop - part.stop))
            for part, got, (before, after) in zip(window, inside, self.margins)
        ]
        if np.any(lacking):
            pixels = np.pad(pixels, [(0, 0), *lacking], "symmetric")
            valid = None if valid is None else np.pad(valid, lacking)
        return Tile(pixels, valid)

    def _load(self, source: Source, window: Window) -> Tile:
        """Work in strips, as the projection may keep only a few of hundreds of bands."""
        raw, shape = source.image[window], shape_of(window)
        offset, divisor = (np.reshape(level, (-1, *[1] * len(shape))) for level in source.levels)
        if self.projection is None:
            pixels = np.empty((raw.shape[-1], *shape))
        else:
            pixels = np.empty((len(self.projection.matrix), *shape), np.float32)
        valid = None
        for rows in row_slices(len(raw), 2 * CHUNK_VALUES // prod(raw.shape[1:])):
            strip = np.moveaxis(np.asarray(raw[rows]), -1, 0).astype(np.float64, order="C")
            if (known := has_data(raw[rows], self.nodata)) is not None:
                valid = np.ones(shape, dtype=bool) if valid is None else valid
                valid[rows] = known
                strip[:, ~known] = 0.0
            if raw.dtype.kind == "f":
                peak_of(strip)
            if offset.any():
                strip -= offset
            if (divisor != 1).any():
                strip /= divisor
            pixels[:, rows] = strip if self.projection is None else self.projection(strip)
        return Tile(pixels, valid)

    def _mirrored(self, pixels: Array, valid: Array | None) -> Array:
        """Reflect in the nearest pixel with data, which keeps the texture. Deeper pixels get 0."""
        assert valid is not None
        pixels[:, ~valid] = 0.0
        if not self.mirror_depth or not valid.any():
            return pixels
        nearest = distance_transform_edt(~valid, return_distances=False, return_indices=True)
        for rows in row_slices(len(valid), CHUNK_VALUES // prod(valid.shape[1:])):
            gaps = np.array(np.nonzero(~valid[rows]), dtype=np.int32)
            gaps[0] += rows.start
            edges = nearest[:, *gaps]
            is_near = np.square(edges - gaps).sum(axis=0) <= self.mirror_depth**2
            gaps, edges = gaps[:, is_near], edges[:, is_near]
            images = (2 * edges - gaps).clip(0, np.array(valid.shape)[:, None] - 1)
            pixels[:, *gaps] = pixels[:, *np.where(valid[*images], images, edges)]
        return pixels

    def centres(self, plane: Array) -> Array:
        """The part of a tile's plane that is the window itself."""
        return plane[without(self.margins, plane.shape)]
