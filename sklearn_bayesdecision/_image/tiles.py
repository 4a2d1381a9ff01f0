"""Read an image a window at a time, with every pixel's block whole."""

from dataclasses import dataclass
from itertools import product
from math import ceil, hypot, isqrt
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.ndimage import distance_transform_edt

from .._runtime.arrays import Array
from .._runtime.chunks import row_slices
from .blocks import margins
from .images import divisor, has_data, peak_of, scale_of

Window: TypeAlias = tuple[slice, slice]


def windows(shape: tuple[int, ...], side: int) -> list[Window]:
    """Cover an image with windows of about ``side`` squared pixels at most."""
    width = max(side, side**2 // shape[0])
    columns = row_slices(shape[1], width)
    return list(product(row_slices(shape[0], max(side, side**2 // shape[1])), columns))


def tile_side(n_planes: int, halo: int) -> int:
    """The side of a tile that, with its halo, keeps ``n_planes`` floats a pixel in about 16 MB."""
    return max(isqrt(2**21 // n_planes) - 2 * halo, 2 * halo, 16)


def grown(window: Window, by: Any, shape: tuple[int, ...]) -> Window:
    """The window with ``by = [(up, down), (left, right)]`` more, as far as the image goes."""
    rows, columns = (
        slice(max(part.start - before, 0), min(part.stop + after, size))
        for part, (before, after), size in zip(window, by, shape)
    )
    return rows, columns


def within(inner: Window, outer: Window) -> Window:
    rows, columns = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer))
    return rows, columns


class Tile(NamedTuple):
    pixels: Array  # (bands, H, W) floats: the window and the margins of its blocks
    valid: Array | None  # (H, W) pixels that have data; None if all do
    scale: str


@dataclass(frozen=True)
class TileReader:
    patch_size: tuple[int, int]
    rescale: bool
    nodata: float | None

    @property
    def reach(self) -> int:
        """How far from a window the pixels lie that ``read`` may use."""
        return max(self.patch_size) // 2 + self._mirror_reach

    @property
    def _mirror_reach(self) -> int:
        return 2 * ceil(hypot(*(size // 2 for size in self.patch_size)))

    def read(self, image: Array, window: Window) -> Tile:
        """Blocks that cross the image's edge, or a hole, are completed by mirroring."""
        wanted = margins(self.patch_size)
        inside = grown(window, wanted, image.shape)
        raw = image[inside]
        valid = has_data(raw, self.nodata)
        if valid is not None:
            around = grown(inside, [(self._mirror_reach,) * 2] * 2, image.shape)
            raw = self._mended(image[around])[within(inside, around)]
        pixels = np.moveaxis(np.asarray(raw), 2, 0).astype(np.float64, order="C")
        scale = scale_of(image.dtype, self.rescale, peak_of(pixels))
        pixels /= divisor(image.dtype, self.rescale)
        lacking = [
            (before - (part.start - got.start), after - (got.stop - part.stop))
            for part, got, (before, after) in zip(window, inside, wanted)
        ]
        if np.any(lacking):
            pixels = np.pad(pixels, [(0, 0), *lacking], "symmetric")
            valid = None if valid is None else np.pad(valid, lacking)
        return Tile(pixels, valid, scale)

    def _mended(self, raw: Array) -> Array:
        """Holes get their mirror image in the nearest pixel with data, which keeps the texture."""
        valid, values = has_data(raw, self.nodata), np.array(raw)
        assert valid is not None
        if not valid.any() or self.patch_size == (1, 1):
            values[~valid] = (
                values[np.unravel_index(valid.argmax(), valid.shape)] if valid.any() else 0
            )
            return values
        holes = np.nonzero(~valid)
        nearest = distance_transform_edt(~valid, return_distances=False, return_indices=True)[
            :, *holes
        ]
        mirrored = (2 * nearest - holes).clip(0, np.array(valid.shape)[:, None] - 1)
        values[holes] = values[*np.where(valid[*mirrored], mirrored, nearest)]
        return values

    def centres(self, plane: Array) -> Array:
        """The part of a tile's plane that is the window itself."""
        (up, down), (left, right) = margins(self.patch_size)
        return plane[up : plane.shape[0] - down, left : plane.shape[1] - right]
