"""Draw the labelled pixels to train on, and compute features at them, a tile at a time."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from .._data.labels import read_labels
from .._runtime.arrays import Array
from .._runtime.chunks import map_chunks
from .filters import box_sums
from .images import Image, Window
from .levels import sample_grid
from .masks import is_labelled, refuse_blended, refuse_fractions
from .nodata import describe_empty_bands, has_data
from .tiles import Margins, Source, TileReader, cuts, grown, tile_side, windows, within

# Pixels whose margins need mirroring train a class only if under this share of its own are whole.
_LEAST_WHOLE_SHARE = 0.1

# An image's number, and a window in it.
Place: TypeAlias = tuple[int, Window]
# A label, and whether the pixel's margins are "whole", "mirrored", or it has "no data".
_Group: TypeAlias = tuple[Any, str]


class LabelledPixels(NamedTuple):
    positions: Array  # (n, 1 + ndim): the image's number and the coordinates, in reading order
    labels: Array  # (n,)
    classes: Array  # (K,)
    codes: Array  # (n,)
    totals: Array  # (K,) the pixels of each class that these were drawn from

    def where(self, kept: Array) -> Self:
        """Only some of the pixels, among which every class must remain."""
        own = {name: getattr(self, name)[kept] for name in ("positions", "labels", "codes")}
        return self._replace(**own)


@dataclass(frozen=True)
class PixelSampler:
    images: list[Image]
    masks: list[Image]
    margins: Margins  # pixels are preferred that have data this far around them
    unlabeled: Any
    nodata: float | None

    def draw(
        self, most: int | None, reserved_share: float, rng: np.random.Generator, name: str
    ) -> LabelledPixels:
        """At most ``most`` pixels (the parameter ``name``), a share split evenly among classes."""
        side = tile_side(32 + 8 * self.images[0].shape[-1], 0, len(self.margins))
        places = [
            (i, window) for i, mask in enumerate(self.masks) for window in windows(mask.shape, side)
        ]
        censuses = map_chunks(self._census, places)
        totals = Counter[_Group]()
        for counts in censuses:
            totals.update(counts)
        self._check(totals, places, censuses)
        sizes = {
            (label, kind): size
            for (label, kind), size in totals.items()
            if kind == "whole" or (kind == "mirrored" and _is_scarce(totals[label, "whole"], size))
        }
        if most is not None and most < len(sizes):
            raise ValueError(f"{name}={most} is too few to give each class a pixel.")
        picks = _picks(sizes, most, reserved_share, rng)

        tasks, passed = [], Counter[_Group]()
        for place, counts in zip(places, censuses):
            own = {}
            for group in counts.keys() & picks.keys():
                start, stop = picks[group].searchsorted(
                    passed[group] + np.array([0, counts[group]])
                )
                own[group] = picks[group][start:stop] - passed[group]
            passed.update(counts)
            if any(map(len, own.values())):
                tasks.append((place, own))
        positions, labels = map(np.concatenate, zip(*map_chunks(self._locate, tasks)))
        order = np.lexsort(positions.T[::-1])
        classes, codes, _ = read_labels(labels[order])
        drawn_from = [
            sum(sizes.get((c, k), 0) for k in ("whole", "mirrored")) for c in classes.tolist()
        ]
        return LabelledPixels(
            positions[order], labels[order], classes, codes.astype(np.intp), np.array(drawn_from)
        )

    def _groups(self, i: int, window: Window) -> dict[_Group, Array]:
        """The window's labelled pixels, as flat positions."""
        mask = self.masks[i][window]
        if not (labelled := is_labelled(mask, self.unlabeled)).any():
            return {}
        labels = np.asarray(mask)[labelled]
        refuse_fractions(labels)
        classes, codes, _ = read_labels(labels)
        keys = 3 * codes.astype(np.min_scalar_type(3 * len(classes)))
        keys += self._completeness(i, window)[labelled]
        ordered = np.flatnonzero(labelled)[keys.argsort(kind="stable")]
        kinds, names = ("no data", "mirrored", "whole"), classes.tolist()
        return {
            (names[key // 3], kinds[key % 3]): part
            for key, part in enumerate(np.split(ordered, np.bincount(keys).cumsum()[:-1]))
            if len(part)
        }

    def _completeness(self, i: int, window: Window) -> Array:
        """For each pixel: 0 without data, 2 with data throughout its margins, or else 1."""
        inside = grown(window, self.margins, self.images[i].shape)
        valid, own = has_data(self.images[i][inside], self.nodata), within(window, inside)
        size = [before + 1 + after for before, after in self.margins]
        whole = np.zeros([part.stop - part.start for part in inside], np.uint8)
        if all(np.greater_equal(whole.shape, size)):
            centres = tuple(slice(a, n - b) for (a, b), n in zip(self.margins, whole.shape))
            whole[centres] = valid is None or box_sums(valid.astype(np.float32), size) == prod(size)
        return whole[own] + (1 if valid is None else valid[own])

    def _census(self, place: Place) -> dict[_Group, int]:
        return {group: len(part) for group, part in self._groups(*place).items()}

    def _check(
        self, totals: Counter[_Group], places: list[Place], censuses: list[dict[_Group, int]]
    ) -> None:
        usable = {label for label, kind in totals if kind != "no data"}
        lost = sorted({label for label, _ in totals} - usable)
        if any(kind == "no data" for _, kind in totals):
            for image in self.images:
                if empty := describe_empty_bands(image[sample_grid(image.shape)], self.nodata):
                    raise ValueError(empty)
        if not usable:
            raise ValueError("The masks have no labelled pixel with data under it.")
        if len(usable) > 3:
            i, window = places[max(range(len(places)), key=lambda j: len(censuses[j]))]
            refuse_blended(self.masks[i][window], self.unlabeled)
        if lost:
            message = f"The classes {lost} are labelled only on pixels that have no data."
            if len(usable) == 1:
                raise ValueError(f"{message} That leaves one class, and two are needed.")
            warnings.warn(f"{message} They are left out, and never predicted.", stacklevel=5)

    def _locate(self, task: tuple[Place, dict[_Group, Array]]) -> tuple[Array, Array]:
        (i, window), picks = task
        groups, mask = self._groups(i, window), np.asarray(self.masks[i][window])
        flat = np.concatenate([groups[group][chosen] for group, chosen in picks.items()])
        local = np.unravel_index(flat, mask.shape)
        coordinates = [index + part.start for index, part in zip(local, window)]
        return np.column_stack([np.full(len(flat), i), *coordinates]), mask[local]


def _is_scarce(n_whole: int, n_mirrored: int) -> bool:
    return n_whole < _LEAST_WHOLE_SHARE * (n_whole + n_mirrored)


def _picks(
    sizes: dict[_Group, int], most: int | None, reserved_share: float, rng: np.random.Generator
) -> dict[_Group, Array]:
    """For each group, the sorted numbers of its pixels to train on."""
    counts = quotas = np.array(list(sizes.values()))
    if most is not None and counts.sum() > most:
        reserved = np.minimum(counts, max(int(reserved_share * most / len(sizes)), 1))
        share = (most - reserved.sum()) / (counts - reserved).sum()
        rest = np.diff(np.round(((counts - reserved) * share).cumsum()), prepend=0).astype(int)
        quotas = reserved + rest
    return {
        group: np.arange(size) if quota >= size else np.sort(rng.choice(size, quota, replace=False))
        for group, size, quota in zip(sizes, counts, quotas)
    }


class Cluster(NamedTuple):
    """Some positions that lie in one tile."""

    image: int
    window: Window  # the smallest that holds them
    indices: Array  # (m,) their numbers among all the positions
    points: Array  # (ndim, m) their coordinates in the window


def clusters(positions: Array, shapes: Sequence[Sequence[int]], side: int) -> list[Cluster]:
    """Group positions (n, 1 + ndim) by the tiles of ``side`` of images with these shapes."""
    found = []
    for in_image in split_by(positions[:, 0]):
        image, points = int(positions[in_image[0], 0]), positions[in_image, 1:].T
        starts = [[part.start for part in axis] for axis in cuts(shapes[image], side)]
        tiles = [np.searchsorted(own, axis, "right") - 1 for own, axis in zip(starts, points)]
        for members in split_by(np.ravel_multi_index(tiles, list(map(len, starts)))):
            own = points[:, members]
            low, high = own.min(axis=1), own.max(axis=1) + 1
            window = tuple(map(slice, low.tolist(), high.tolist()))
            found.append(Cluster(image, window, in_image[members], own - low[:, None]))
    return found


def split_by(keys: Array) -> list[Array]:
    """The indices of each distinct key."""
    order = keys.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def rows_at(
    sources: list[Source],
    positions: Array,
    reader: TileReader,
    extract: Callable[[Array, Array], Array],
) -> Array:
    """The rows (n, d) that ``extract(pixels, points)`` makes of each tile, for these positions."""
    shapes = [source.image.shape[:-1] for source in sources]
    side = tile_side(16 + 8 * sources[0].image.shape[-1], 0, len(shapes[0]))
    found = clusters(positions, shapes, side)
    parts = map_chunks(
        lambda c: extract(reader.read(sources[c.image], c.window).pixels, c.points), found
    )
    rows = np.empty((len(positions), parts[0].shape[1]), parts[0].dtype)
    for cluster, part in zip(found, parts):
        rows[cluster.indices] = part
    return rows
