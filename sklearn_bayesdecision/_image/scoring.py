"""A classifier's scores for every block of a tile: fused where it is one of ours."""

from collections.abc import Callable
from itertools import product
from math import prod
from typing import Any

import numpy as np

from .._base import steps_of, through_front
from .._decision.posterior import as_scores
from .._decision.scores import class_margins, log_posteriors
from .._gaussian.classifier import GaussianBayes
from .._gaussian.search import GaussianBayesCV
from .._linear.classifier import LeastSquaresLinearClassifier
from .._mixture.classifier import GaussianMixtureBayes
from .._runtime.arrays import Array, log
from .._runtime.chunks import CHUNK_VALUES, row_slices
from .blocks import block_rows, block_view
from .dct import ZigZagDCT, dct_matrix
from .fused import FusedScorer, fused_scorer

GAUSSIAN_MODELS = GaussianBayes, GaussianBayesCV, GaussianMixtureBayes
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


class BlockScorer:
    """Maps pixels (bands, H, W) to class-major values for each whole block."""

    def __init__(
        self, estimator: Any, patch_size: tuple[int, int], order: str, n_bands: int
    ) -> None:
        self.estimator, self.patch_size, self.order = estimator, patch_size, order
        self.classes, self.steps = np.asarray(estimator.classes_), steps_of(estimator)
        self.width = n_bands * prod(patch_size)
        refuse_mismatched_dct(estimator, patch_size, order, self.width)
        if (expected := getattr(self.steps[0], "n_features_in_", self.width)) != self.width:
            raise ValueError(
                f"The estimator takes {expected} features, but a block of patch_size={patch_size} "
                f"with {n_bands} band(s) has {self.width}. Check patch_size and channel_axis."
            )
        self._is_ours = type(self.steps[-1]) in (*GAUSSIAN_MODELS, LeastSquaresLinearClassifier)
        self._fused = self._fuse()

    def _fuse(self) -> FusedScorer | None:
        *front, final = self.steps
        if not self._is_ours or [type(step) for step in front] not in ([], [ZigZagDCT]):
            return None
        if self.patch_size == (1, 1) or self.width > _LARGEST_FUSED:  # pixels are rows already
            return None
        matrix: Array = np.eye(prod(self.patch_size))
        if front:
            matrix = dct_matrix(front[0]._for_width(self.width))
        matrix = np.kron(np.eye(self.width // len(matrix)), matrix)
        if matrix.shape[1] != final.n_features_in_:
            return None  # the estimator will say what is wrong
        return fused_scorer(final.discriminant(), matrix, self.patch_size, self.order)

    def scores(self, pixels: Array, method: str | None) -> Array:
        """Shape (K, h, w): log posteriors up to a term, or else scores that repeat ``method``."""
        if (fused := self._fused) is not None:
            centred = pixels - fused.levels
            if max(centred.max(), -centred.min()) < fused.max_peak:
                return self._by_pieces(
                    fused, centred, len(self.classes), 4 * CHUNK_VALUES // fused.scratch
                )
        return self._by_rows(lambda rows: self._ask(rows, method), pixels, len(self.classes))

    def typicality(self, pixels: Array) -> Array:
        """Shape (h, w): the chi-square tail of the distance to the nearest Gaussian."""
        rule = self.steps[-1].discriminant()

        def tail(rows: Array) -> Array:
            return rule.greatest_typicality(np.asarray(through_front(self.estimator, rows)[1]))

        return self._by_rows(tail, pixels, 1)[0]

    def _ask(self, rows: Array, method: str | None) -> Array:
        estimator = self.estimator
        if self._is_ours and len(self.steps) == 1:
            return as_scores(self.steps[0].discriminant().scores(rows))
        has_proba, has_margins = (
            hasattr(estimator, name) for name in ("predict_proba", "decision_function")
        )
        if method == "predict" or not (has_proba or has_margins):
            return log((self.classes[:, None] == estimator.predict(rows)).astype(np.float64))
        if has_margins and (method == "decision_function" or not has_proba):
            return as_scores(class_margins(estimator, rows).astype(np.float64))
        return log_posteriors(estimator, rows).astype(np.float64, copy=False)

    def _by_rows(self, compute: Callable[[Array], Array], pixels: Array, depth: int) -> Array:
        def on_patch_matrix(piece: Array) -> Array:
            return compute(
                block_rows(block_view(np.moveaxis(piece, 0, 2), self.patch_size, self.order))
            )

        return self._by_pieces(
            on_patch_matrix, pixels, depth, 4 * CHUNK_VALUES // (self.width + 8 * depth)
        )

    def _by_pieces(
        self, compute: Callable[[Array], Array], pixels: Array, depth: int, n_blocks: int
    ) -> Array:
        extra = [size - 1 for size in self.patch_size]
        out = np.empty((depth, pixels.shape[1] - extra[0], pixels.shape[2] - extra[1]))
        strips = row_slices(out.shape[2], _STRIP_WIDTH)
        for columns, rows in product(strips, row_slices(out.shape[1], n_blocks // strips[0].stop)):
            piece = pixels[
                :, rows.start : rows.stop + extra[0], columns.start : columns.stop + extra[1]
            ]
            out[:, rows, columns] = compute(piece).reshape(depth, rows.stop - rows.start, -1)
        return out
