"""Draw labelled blocks from images and masks, tile by tile."""

from collections import Counter
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from .._data.labels import read_labels
from .._data.tables import is_missing
from .._runtime.arrays import Array
from .._runtime.chunks import map_chunks
from .._runtime.memory import require_memory
from .blocks import block_rows, block_view, margins
from .filters import box_sums
from .tiles import Tile, TileReader, Window, tile_side, windows

# Blocks that needed mirroring train a class only if fewer than this share of its blocks are whole.
_LEAST_WHOLE_SHARE = 0.1
# When blocks are subsampled, this share of the places is split evenly, to keep rare classes.
_RESERVED_SHARE = 0.1


def is_labelled(mask: Array, unlabeled: Any) -> Array:
    labelled = ~np.ma.getmaskarray(mask)
    if unlabeled is not None:
        values = np.asarray(mask)
        labelled &= values == values if is_missing(unlabeled) else values != unlabeled
    return labelled


@dataclass(frozen=True)
class BlockSampler:
    images: list[Array]
    masks: list[Array]
    reader: TileReader
    order: str
    unlabeled: Any

    def draw(
        self, max_blocks: int | None, rng: np.random.Generator
    ) -> tuple[Array, Array, set[str]]:
        """Block rows in reading order, their labels, and the scales of the images."""
        n_bands = self.images[0].shape[2]
        side = tile_side(8 + 2 * n_bands, 0)
        places = [
            (i, window)
            for i, image in enumerate(self.images)
            for window in windows(image.shape, side)
        ]
        censuses = map_chunks(self._census, places)
        totals: Counter[tuple[Any, bool]] = sum((counts for counts, _ in censuses), Counter())
        if not totals:
            raise ValueError("The masks have no labelled pixel with data under it.")
        picks = _picks(totals, max_blocks, rng)
        n_blocks = sum(map(len, picks.values()))
        require_memory(
            16 * n_blocks * n_bands * prod(self.reader.patch_size),
            f"A matrix of {n_blocks:,} training patches",
            "Lower max_patches or patch_size.",
        )
        tasks, passed = [], Counter[tuple[Any, bool]]()
        for place, (counts, _) in zip(places, censuses):
            own = {}
            for group in counts.keys() & picks.keys():
                start, stop = picks[group].searchsorted(
                    [passed[group], passed[group] + counts[group]]
                )
                own[group] = picks[group][start:stop] - passed[group]
            passed.update(counts)
            if any(map(len, own.values())):
                tasks.append((place, own))
        blocks, labels, keys = (
            np.concatenate(part) for part in zip(*map_chunks(self._extract, tasks))
        )
        order = np.lexsort(keys.T)
        return blocks[order], labels[order], {scale for _, scale in censuses if scale}

    def _groups(self, i: int, window: Window) -> tuple[Tile | None, dict[tuple[Any, bool], Array]]:
        """The window's usable pixels, as flat positions, by (label, whether the block is whole)."""
        image, mask, size = self.images[i], self.masks[i][window], self.reader.patch_size
        usable = is_labelled(mask, self.unlabeled)
        if not usable.any():
            return None, {}
        tile = self.reader.read(image, window)
        if tile.valid is None:
            whole = np.logical_and.outer(
                *(
                    (np.arange(part.start, part.stop) >= before)
                    & (np.arange(part.start, part.stop) < length - after)
                    for part, (before, after), length in zip(window, margins(size), image.shape)
                )
            )
        else:
            usable &= self.reader.centres(tile.valid)
            whole = box_sums(tile.valid.astype(np.float64), size) == prod(size)
        positions = np.flatnonzero(usable)
        classes, codes, _ = read_labels(np.asarray(mask)[usable])
        keys = 2 * codes.astype(np.min_scalar_type(2 * len(classes))) + whole[usable]
        parts = np.split(positions[keys.argsort(kind="stable")], np.bincount(keys).cumsum()[:-1])
        labels = classes.tolist()
        return tile, {
            (labels[key // 2], key % 2 == 1): part for key, part in enumerate(parts) if len(part)
        }

    def _census(self, place: tuple[int, Window]) -> tuple[Counter[tuple[Any, bool]], str | None]:
        tile, groups = self._groups(*place)
        return Counter(
            {group: len(part) for group, part in groups.items()}
        ), tile.scale if tile else None

    def _extract(
        self, task: tuple[tuple[int, Window], dict[Any, Array]]
    ) -> tuple[Array, Array, Array]:
        (i, window), picks = task
        tile, groups = self._groups(i, window)
        assert tile is not None
        positions = np.concatenate([groups[group][chosen] for group, chosen in picks.items()])
        rows, columns = np.divmod(positions, window[1].stop - window[1].start)
        blocks = block_view(np.moveaxis(tile.pixels, 0, 2), self.reader.patch_size, self.order)
        keys = np.column_stack(
            [columns + window[1].start, rows + window[0].start, np.full(len(rows), i)]
        )
        return (
            block_rows(blocks[rows, columns]),
            np.asarray(self.masks[i][window])[rows, columns],
            keys,
        )


def _picks(
    totals: Counter[tuple[Any, bool]], most: int | None, rng: np.random.Generator
) -> dict[Any, Array]:
    """For each group in use, the sorted numbers of its blocks to train on."""
    groups = [
        (label, whole)
        for label, whole in totals
        if whole
        or totals[label, True] < _LEAST_WHOLE_SHARE * (totals[label, True] + totals[label, False])
    ]
    sizes = quotas = np.array([totals[group] for group in groups])
    if most is not None and sizes.sum() > most:
        if most < len(groups):
            raise ValueError(f"max_patches={most} is too few to give each class a block.")
        reserved = np.minimum(sizes, max(int(_RESERVED_SHARE * most / len(groups)), 1))
        share = (most - reserved.sum()) / (sizes - reserved).sum()
        quotas = (
            np.diff(np.round(((sizes - reserved) * share).cumsum()), prepend=0).astype(int)
            + reserved
        )
    return {
        group: np.arange(size) if quota >= size else np.sort(rng.choice(size, quota, replace=False))
        for group, size, quota in zip(groups, sizes, quotas)
    }
