"""Classifiers' scores for every block of a tile: fused where a model has a closed form."""

from itertools import product
from math import prod
from typing import Any

import numpy as np

from .._base import steps_of
from .._runtime.arrays import Array
from .._runtime.chunks import CHUNK_VALUES, row_slices
from .blocks import block_rows, block_view
from .dct import ZigZagDCT, dct_matrix
from .fused import FusedScorer, fused_scorers
from .images import Window
from .row_scores import OneAtATime, RowScorer

_STRIP_WIDTH = 512
# Past this many values in a block, a fused scorer's own d x d matrices outweigh what it saves.
_LARGEST_FUSED = 4096


def refuse_mismatched_dct(
    estimator: Any, patch_size: tuple[int, int], order: str, width: int
) -> None:
    first = steps_of(estimator)[0]
    if isinstance(first, ZigZagDCT):
        sizes = np.broadcast_to(first.patch_size, 2).tolist()
        agrees = all(n in (own, -1) for n, own in zip(sizes, patch_size))
        if not agrees or first._for_width(width).shape != patch_size or first.order != order:
            raise ValueError(
                f"The ZigZagDCT has patch_size={first.patch_size} and order={first.order!r}, but "
                f"the segmenter cuts blocks with patch_size={patch_size} and order={order!r}."
            )


class BlockModel:
    """A ``PixelModel`` whose members are fitted classifiers of block rows.

    With a ``method``, the scores need only give the answer of that method; see ``RowScorer``.
    """

    def __init__(
        self,
        estimators: list[Any],
        patch_size: tuple[int, int],
        order: str,
        n_bands: int,
        method: str | None = None,
    ) -> None:
        self.patch_size, self.order, self.width = patch_size, order, n_bands * prod(patch_size)
        refuse_mismatched_dct(estimators[0], patch_size, order, self.width)
        expected = getattr(steps_of(estimators[0])[0], "n_features_in_", self.width)
        if expected != self.width:
            raise ValueError(
                f"The estimator takes {expected} features, but a block of patch_size={patch_size} "
                f"with {n_bands} band(s) has {self.width}. Check patch_size and channel_axis."
            )
        lock = OneAtATime()
        self._scorers = [RowScorer(estimator, lock, method) for estimator in estimators]
        self._fused = [self._fuse(scorer) for scorer in self._scorers]

    def _fuse(self, scorer: RowScorer) -> list[FusedScorer]:
        if scorer.discriminant is None or list(map(type, scorer.front)) not in ([], [ZigZagDCT]):
            return []
        if self.patch_size == (1, 1) or self.width > _LARGEST_FUSED:  # pixels are rows already
            return []
        matrix: Array = np.eye(prod(self.patch_size))
        if scorer.front:
            matrix = dct_matrix(scorer.front[0]._for_width(self.width))
        matrix = np.kron(np.eye(self.width // len(matrix)), matrix)
        if matrix.shape[1] != scorer.final.n_features_in_:
            return []  # the estimator will say what is wrong
        return fused_scorers(
            scorer.discriminant, matrix, self.patch_size, self.order, scorer.method == "predict"
        )

    def pieces(self, shape: tuple[int, ...]) -> list[Window]:
        unfused = self.width + 8 * len(self._scorers[0].classes)
        scratch = max(fused[0].scratch if fused else unfused for fused in self._fused)
        strips = row_slices(shape[1], _STRIP_WIDTH)
        n_rows = 4 * CHUNK_VALUES // scratch // strips[0].stop
        return list(product(row_slices(shape[0], n_rows), strips))

    def scores(self, pixels: Array) -> Array:
        scores, rows = [], None
        for scorer, ways in zip(self._scorers, self._fused):
            own = next((found for way in ways if (found := way(pixels)) is not None), None)
            if own is None:
                rows = self._rows(pixels) if rows is None else rows
                own = scorer(rows)
            scores.append(own)
        return scores[0][None] if len(scores) == 1 else np.stack(scores)

    def typicality(self, pixels: Array) -> Array:
        return self._scorers[0].typicality(self._rows(pixels))

    def _rows(self, pixels: Array) -> Array:
        return block_rows(block_view(np.moveaxis(pixels, 0, 2), self.patch_size, self.order))
