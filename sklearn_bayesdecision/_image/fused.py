"""Score every block of an image with a Gaussian or linear model, without a patch matrix.

The image is unfolded along its rows only. The blocks that start in one row are then a view, a
matrix with a column for each, which goes straight into a product. A DCT in front is linear, and
is folded into the model's own matrices.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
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
# float32's error in a sum of products, over the sum of their sizes, with a wide allowance.
_SINGLE_ROUNDING = 4 * float(np.finfo(np.float32).eps)
# Scores in float32 are of no use if they may be further off than this.
_LARGEST_SINGLE_ERROR = 1.0
_BAND = 16


def fused_scorers(
    rule: Discriminant, front: Array, patch_size: tuple[int, int], order: str, labels_only: bool
) -> list["FusedScorer"]:
    """Scorers for ``rule``, whose features are ``block_row @ front``; the fastest comes first.

    With ``labels_only``, the scores may be rough, so long as the right class wins.
    """
    n_bands = len(front) // (patch_size[0] * patch_size[1])
    places = np.arange(len(front)).reshape(patch_size[0], n_bands, patch_size[1]).swapaxes(1, 2)
    lift = spread_out(front, block_view(places, patch_size, order).ravel(), len(front))
    if (form := rule.closed_form()) is None:
        # With nothing in front, the patch matrix is the features, and is made faster by copying.
        is_plain = np.array_equal(front, np.eye(len(front)))
        return [] if is_plain else [_Features(lift, patch_size, None, lambda x: rule.scores(x.T))]
    terms, finish = form
    if isinstance(terms, Affine):
        return [_Linear(lift, patch_size, terms, finish)]
    exact = (_Differences if len(terms.means) == 2 else _Whitened)(lift, patch_size, terms, finish)
    return [_Winner(lift, patch_size, terms, finish), exact] if labels_only else [exact]


class FusedScorer(ABC):
    """``lift`` (D, d) takes an unfolded block, ordered (row, band, column), to the features."""

    max_peak: float  # the largest centred pixel that it scores accurately
    scratch: int  # floats for each block
    _n_ones = 0  # rows of ones before each unfolded image row

    def __init__(
        self,
        lift: Array,
        patch_size: tuple[int, int],
        model: Affine | QuadraticForms | None,
        finish: Callable[[Array], Array],
    ) -> None:
        self._patch_size, self._finish = patch_size, finish
        # Each band is centred on one level; the rest of the centre goes into constants.
        centre = np.zeros(lift.shape[1]) if model is None else model.centre
        block = (lift @ centre).reshape(patch_size[0], -1, patch_size[1])
        self._levels = block.mean(axis=(0, 2))[:, None, None]
        self._prepare(lift, model, np.broadcast_to(self._levels[:, 0], block.shape).ravel() @ lift)

    @abstractmethod
    def _prepare(self, lift: Array, model: Any, origin: Array) -> None:
        """``origin`` holds the features of a block at the levels."""

    @abstractmethod
    def _terms(self, blocks: Array) -> Array:
        """From blocks (rows, D, columns) to the model's terms (G, rows, columns)."""

    def __call__(self, pixels: Array) -> Array | None:
        """From pixels (bands, H, W) to their whole blocks' scores (K, n); None if too large."""
        centred = pixels - self._levels
        peak = max(centred.max(), -centred.min())
        return self._scores(centred, peak) if peak < self.max_peak else None

    def _scores(self, centred: Array, peak: float) -> Array:
        terms = self._terms(self._unfolded(centred))
        return self._finish(terms.reshape(len(terms), -1))

    def _unfolded(self, centred: Array) -> Array:
        """A view (rows, D, columns) of every block, in the pixels' dtype."""
        (height, width), (n_bands, n_rows, n_columns) = self._patch_size, centred.shape
        shape = n_rows, self._n_ones + n_bands * width, n_columns - width + 1
        unfolded = np.empty(shape, centred.dtype)
        unfolded[:, : self._n_ones] = 1.0
        shifts = sliding_window_view(centred, unfolded.shape[2], axis=2).swapaxes(0, 1)
        unfolded[:, self._n_ones :].reshape(shifts.shape)[...] = shifts
        shape = n_rows - height + 1, height * unfolded.shape[1], unfolded.shape[2]
        return as_strided(unfolded, shape, unfolded.strides)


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

    def _terms(self, blocks: Array) -> Array:
        return _product(self._coef, blocks) + self._constant


class _Features(FusedScorer):
    """The terms are the features themselves, for a model that has no closed form."""

    def _prepare(self, lift: Array, model: None, origin: Array) -> None:
        self._lift = np.ascontiguousarray(lift.T)
        self.max_peak, self.scratch = 1e150, 2 * len(lift)

    def _terms(self, blocks: Array) -> Array:
        return _product(self._lift, blocks)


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

    def _terms(self, blocks: Array) -> Array:
        return self._log_norms - 0.5 * self._whitening(blocks).swapaxes(0, 1)


class _Differences(FusedScorer):
    """Each term less the first is one quadratic form, of which one triangle is enough."""

    def _prepare(self, lift: Array, model: QuadraticForms, origin: Array) -> None:
        maps = affine_maps(model.whiteners, model.means - origin)
        maps = np.concatenate([maps[:, :, :1], maps[:, :, 1:] @ lift.T], axis=2)
        forms = maps.swapaxes(1, 2) @ maps
        differences = (forms[:1] - forms[1:]) / 2
        self._constant = differences[:, 0, 0] + model.log_norms[1:] - model.log_norms[0]
        linear = 2 * differences[:, 0, 1:]
        triangles = (np.tril(differences) + np.tril(differences, -1))[:, 1:, 1:]
        self._sizes = abs(linear).sum(axis=1).max(), abs(triangles).sum(axis=(1, 2)).max()
        # Thin bands skip more zeros; thick ones keep the products efficient.
        height = max(_BAND // len(differences) // 8 * 8, 8, len(lift) // 8)
        self._bands = []
        for start in range(0, len(lift), height):
            rows = slice(start, min(start + height, len(lift)))
            matrix = triangles[:, rows, : rows.stop].reshape(-1, rows.stop)
            # The last band takes every input, so the linear terms ride along with it.
            self._bands.append(
                (rows, np.vstack([matrix, linear]) if rows.stop == len(lift) else matrix)
            )
        cancels = _largest_input(forms[:, 0, 0].max()) < 1
        self.max_peak = 0.0 if cancels else _largest_input(np.linalg.norm(forms[:, 1:, 1:])) ** 0.5
        self.scratch = height * len(differences) + len(lift) // 8

    def _terms(self, blocks: Array) -> Array:
        (n_rows, _, n_columns), n_forms = blocks.shape, len(self._constant)
        total = np.zeros((n_rows, n_forms, n_columns), blocks.dtype)
        for rows, matrix in self._bands:
            products = matrix.astype(blocks.dtype, copy=False) @ blocks[:, : rows.stop]
            own = products[:, : n_forms * (rows.stop - rows.start)]
            own = own.reshape(n_rows, n_forms, -1, n_columns)
            total += np.einsum("hgrw,hrw->hgw", own, blocks[:, rows])
        total += products[:, -n_forms:]
        terms = np.zeros((1 + len(self._constant), n_rows, n_columns))
        np.add(total.swapaxes(0, 1), self._constant[:, None, None], out=terms[1:])
        return terms


class _Winner(_Differences):
    """Scores in float32, and again in float64 for the blocks where rounding could decide."""

    def _prepare(self, lift: Array, model: QuadraticForms, origin: Array) -> None:
        super()._prepare(lift, model, origin)
        largest = np.sqrt(_LARGEST_SINGLE_ERROR / _SINGLE_ROUNDING / max(self._sizes[1], 1e-90))
        self.scratch //= 2
        in_range = 1e-12 < largest < 1e15  # that of float32, for pixels and their squares
        self.max_peak = min(self.max_peak, largest) if in_range else 0.0

    def _scores(self, centred: Array, peak: float) -> Array:
        error = _SINGLE_ROUNDING * peak * (self._sizes[0] + self._sizes[1] * peak)
        scores = super()._scores(centred.astype(np.float32), peak)
        n_near = (scores >= scores.max(axis=0) - error).sum(axis=0, dtype=np.int32)
        if len(close := np.flatnonzero(n_near > 1)):
            windows = block_view(np.moveaxis(centred, 0, 2), self._patch_size, "C")
            blocks = windows[np.divmod(close, windows.shape[1])].transpose(2, 1, 3, 0)
            scores[:, close] = self._finish(self._terms(blocks.reshape(1, -1, len(close)))[:, 0])
        return scores
