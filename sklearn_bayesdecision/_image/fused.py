"""Score every block of an image with a Gaussian or linear model, without a patch matrix.

The image is unfolded along its rows only. The blocks that start in one row are then a view, a
matrix with a column for each, which goes straight into a product. A DCT in front is linear, and
is folded into the model's own matrices.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from .._decision.affine import Affine
from .._decision.discriminant import Discriminant, QuadraticForms
from .._gaussian.whitening import Whitening, affine_maps
from .._runtime.arrays import EPS, Array, spread_out
from .blocks import block_view

# Pixels so large that rounding could move a score by more go the unfused way.
_ACCURACY = 1e-9
_BAND = 24


def fused_scorer(
    rule: Discriminant, front: Array, patch_size: tuple[int, int], order: str
) -> "FusedScorer | None":
    """A scorer for ``rule``, whose features are ``block_row @ front``."""
    n_bands = len(front) // (patch_size[0] * patch_size[1])
    places = np.arange(len(front)).reshape(patch_size[0], n_bands, patch_size[1]).swapaxes(1, 2)
    lift = spread_out(front, block_view(places, patch_size, order).ravel(), len(front))
    if (form := rule.closed_form()) is None:
        return None
    terms, finish = form
    if isinstance(terms, Affine):
        return _Linear(lift, patch_size, terms, finish)
    return (_TwoGaussians if len(terms.means) == 2 else _Whitened)(lift, patch_size, terms, finish)


class FusedScorer(ABC):
    """``lift`` (D, d) takes an unfolded block, ordered (row, band, column), to the features."""

    max_peak: float
    scratch: int  # floats for each block
    _n_ones = 0  # rows of ones before each unfolded image row

    def __init__(self, lift: Array, patch_size: tuple[int, int], model: Any, finish: Any) -> None:
        self._patch_size, self._finish = patch_size, finish
        # Each band is centred on one level; the rest of the centre goes into constants.
        block = (lift @ model.centre).reshape(patch_size[0], -1, patch_size[1])
        self.levels = block.mean(axis=(0, 2))[:, None, None]
        self.scratch = 2 * len(lift)
        self._prepare(lift, model, np.broadcast_to(self.levels[:, 0], block.shape).ravel() @ lift)

    @abstractmethod
    def _prepare(self, lift: Array, model: Any, origin: Array) -> None:
        """``origin`` holds the features of a block at the levels."""

    @abstractmethod
    def _score(self, blocks: Array) -> Array:
        """From blocks (rows, D, columns) to scores (G, rows, columns)."""

    def __call__(self, pixels: Array) -> Array | None:
        """From pixels (bands, H, W) to their whole blocks' scores (K, n); None if too large."""
        centred = pixels - self.levels
        if not max(centred.max(), -centred.min()) < self.max_peak:
            return None
        (height, width), (n_bands, n_rows, n_columns) = self._patch_size, centred.shape
        unfolded = np.empty((n_rows, self._n_ones + n_bands * width, n_columns - width + 1))
        unfolded[:, : self._n_ones] = 1.0
        shifts = sliding_window_view(centred, unfolded.shape[2], axis=2).swapaxes(0, 1)
        unfolded[:, self._n_ones :].reshape(shifts.shape)[...] = shifts
        shape = n_rows - height + 1, height * unfolded.shape[1], unfolded.shape[2]
        scores = self._score(as_strided(unfolded, shape, unfolded.strides))
        return self._finish(scores.reshape(len(scores), -1))


def _largest_input(gain: Any) -> float:
    return _ACCURACY / EPS / max(float(gain), 1e-90)


def _product(matrix: Array, blocks: Array) -> Array:
    """``matrix @ blocks`` with the matrix's rows first: shape (G, rows, columns)."""
    out = np.empty((len(matrix), len(blocks), blocks.shape[2]))
    np.matmul(matrix, blocks, out=out.swapaxes(0, 1))
    return out


class _Linear(FusedScorer):
    def _prepare(self, lift: Array, model: Affine, origin: Array) -> None:
        self._coef = model.coef @ lift.T
        self._constant = (model.bias + model.coef @ (origin - model.centre))[:, None, None]
        self.max_peak = _largest_input(np.linalg.norm(self._coef))
        self.scratch = len(lift) // 4 + 2 * len(self._coef)

    def _score(self, blocks: Array) -> Array:
        return _product(self._coef, blocks) + self._constant


class _Whitened(FusedScorer):
    _n_ones = 1

    def _prepare(self, lift: Array, model: QuadraticForms, origin: Array) -> None:
        maps = affine_maps(model.whiteners, model.means - origin)
        folded = np.zeros(
            (*maps.shape[:2], self._patch_size[0], 1 + len(lift) // self._patch_size[0])
        )
        folded[:, :, 0, 0] = maps[:, :, 0]
        folded[..., 1:] = (maps[:, :, 1:] @ lift.T).reshape(folded[..., 1:].shape)
        folded = folded.reshape(*maps.shape[:2], -1)
        # Rotating a map changes no length, and gives it back the zeros of a triangle.
        triangles = np.asarray(np.linalg.qr(folded[..., ::-1], mode="r"))
        self._whitening = Whitening(triangles[:, ::-1, ::-1])
        self._log_norms = model.log_norms[:, None, None]
        self.max_peak = _largest_input(np.linalg.norm(maps[..., 1:], axis=(1, 2)).max())
        self.scratch = self._whitening.scratch

    def _score(self, blocks: Array) -> Array:
        return self._log_norms - 0.5 * self._whitening(blocks).swapaxes(0, 1)


class _TwoGaussians(FusedScorer):
    """The log odds are one quadratic form, of which one triangle is enough."""

    def _prepare(self, lift: Array, model: QuadraticForms, origin: Array) -> None:
        maps = affine_maps(model.whiteners, model.means - origin)
        maps = np.concatenate([maps[:, :, :1], maps[:, :, 1:] @ lift.T], axis=2)
        forms = maps.swapaxes(1, 2) @ maps
        form = (forms[0] - forms[1]) / 2
        self._constant = form[0, 0] + model.log_norms[1] - model.log_norms[0]
        self._linear = 2 * form[0, 1:]
        triangle = (np.tril(form) + np.tril(form, -1))[1:, 1:]
        height = max(_BAND, len(lift) // 8)
        bands = [slice(start, start + height) for start in range(0, len(lift), height)]
        self._bands = [(rows, triangle[rows, : rows.stop].copy()) for rows in bands]
        cancels = _largest_input(forms[:, 0, 0].max()) < 1
        self.max_peak = 0.0 if cancels else _largest_input(np.linalg.norm(forms[:, 1:, 1:])) ** 0.5
        self.scratch = len(lift) // 2

    def _score(self, blocks: Array) -> Array:
        scores = np.zeros((2, len(blocks), blocks.shape[2]))
        np.add(self._linear @ blocks, self._constant, out=scores[1])
        for rows, band in self._bands:
            scores[1] += np.einsum("hrw,hrw->hw", band @ blocks[:, : rows.stop], blocks[:, rows])
        return scores
