"""The 2-D discrete cosine transform of blocks, in zig-zag order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import isfinite, prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import dctn, idctn
from sklearn.utils import Tags

from .._base import atomic
from .._data.parameters import integer, option
from .._data.tables import as_numbers, as_table, read_table
from .._runtime.arrays import Array, refuse_infinity
from .._runtime.chunks import CHUNK_VALUES, row_slices, run_chunks
from .images import pair
from .stateless import StatelessTransformer

# Up to this many values in a block, a matrix product beats the FFT.
_LARGEST_MATRIX = 256


@dataclass(frozen=True)
class BlockDCT:
    """The transform of single blocks, each a row."""

    shape: tuple[int, int]
    order: str
    n_kept: int

    @property
    def size(self) -> int:
        return prod(self.shape)

    def forward(self, blocks: Array) -> Array:
        squares = blocks.reshape(-1, *self.shape, order=self.order)  # type: ignore[call-overload]
        return dctn(squares, axes=(1, 2), norm="ortho")[:, *self._zigzag()]

    def inverse(self, coefficients: Array) -> Array:
        squares = np.zeros((len(coefficients), *self.shape))
        squares[:, *self._zigzag()] = coefficients
        return idctn(squares, axes=(1, 2), norm="ortho").reshape(len(squares), -1, order=self.order)

    def _zigzag(self) -> tuple[Array, Array]:
        rows, columns = np.indices(self.shape).reshape(2, -1)
        diagonal = rows + columns
        path = np.lexsort((np.where(diagonal % 2, rows, columns), diagonal))[: self.n_kept]
        return rows[path], columns[path]


@lru_cache(maxsize=8)
def dct_matrix(dct: BlockDCT) -> Array:
    """Shape (size, n_kept), so that ``blocks @ matrix`` is the transform."""
    return np.ascontiguousarray(dct.forward(np.eye(dct.size)))


class ZigZagDCT(StatelessTransformer):
    """The orthonormal 2-D DCT-II of each block in a row, in JPEG's zig-zag order.

    This is MATLAB's ``dct2``. It learns nothing, and works without ``fit``. A NaN spreads to all
    the coefficients of its block.

    Parameters
    ----------
    patch_size : int or (int, int), default=(8, 8)
        A row holds any whole number of such blocks. One entry may be -1, for one block a row.
    n_coefficients : int, optional
        How many to keep of each block, from the lowest frequency. By default, all.
    order : {"C", "F"}, default="C"
        Whether the blocks were flattened by rows or by columns.

    See Also
    --------
    PatchExtractor : Cuts images into the blocks.
    DominantCoefficient : Reduces a block's coefficients to one index.

    References
    ----------
    .. [1] G. K. Wallace, "The JPEG still picture compression standard", Communications of the
       ACM 34(4), 1991.

    Examples
    --------
    >>> from sklearn_bayesdecision import ZigZagDCT
    >>> dct = ZigZagDCT((2, 2))
    >>> dct.transform([[4, 2, 1, 1]]).round(6)
    array([[4., 1., 2., 1.]])
    >>> dct.inverse_transform([[4, 1, 2, 1]]).round(6)
    array([[4., 2., 1., 1.]])
    """

    def __init__(
        self, patch_size: Any = (8, 8), *, n_coefficients: int | None = None, order: str = "C"
    ) -> None:
        self.patch_size = patch_size
        self.n_coefficients = n_coefficients
        self.order = order

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _for_width(self, width: int | None) -> BlockDCT:
        shape = pair("patch_size", self.patch_size, wildcard=True)
        rows, columns = (self._known(width) // -prod(shape) if n == -1 else n for n in shape)
        size = rows * columns
        if width is not None and (not size or width % size or (-1 in shape and width != size)):
            raise ValueError(
                f"X has {width} feature(s), which is no multiple of a block of patch_size={shape}."
            )
        kept = (
            size
            if self.n_coefficients is None
            else integer("n_coefficients", self.n_coefficients, 1, size)
        )
        return BlockDCT((rows, columns), option("order", self.order, ["C", "F"]), kept)

    @atomic
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Check ``X`` and note its width.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_blocks * block_size)
        y : ignored

        Returns
        -------
        self
        """
        self._for_width(read_table(self, X, reset=True).shape[1])
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Transform each block.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_blocks * block_size)

        Returns
        -------
        ndarray of shape (n_samples, n_blocks * n_coefficients)
        """
        rows = read_table(self, X, reset=False)
        dct = self._for_width(rows.shape[1])
        method = dct_matrix(dct) if dct.size <= _LARGEST_MATRIX else dct.forward
        return _map_blocks(method, rows, dct.size, dct.n_kept)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Rebuild the blocks; coefficients that were dropped count as 0.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_blocks * n_coefficients)

        Returns
        -------
        ndarray of shape (n_samples, n_blocks * block_size)
        """
        rows = as_numbers(as_table(X))
        keeps_all = self.n_coefficients is None
        dct = self._for_width(rows.shape[1] if keeps_all else getattr(self, "n_features_in_", None))
        if rows.shape[1] % dct.n_kept:
            raise ValueError(
                f"X has {rows.shape[1]} features, no multiple of n_coefficients={dct.n_kept}."
            )
        method = dct_matrix(dct).T if dct.size <= _LARGEST_MATRIX else dct.inverse
        return _map_blocks(method, rows, dct.n_kept, dct.size)

    def _output_names(self, width: int | None) -> list[str]:
        dct = self._for_width(width)
        return [f"dct{i}" for i in range((width or dct.size) // dct.size * dct.n_kept)]


def _map_blocks(method: Array | Callable[[Array], Array], X: Array, n_in: int, n_out: int) -> Array:
    out = np.empty((len(X), X.shape[1] // n_in * n_out))

    def transform(rows: slice) -> None:
        blocks = X[rows].astype(np.float64, copy=False).reshape(-1, n_in)
        result = out[rows].reshape(-1, n_out)
        if callable(method):
            result[:] = method(blocks)
        else:
            np.matmul(blocks, method, out=result)
        if not isfinite(result[:, 0].sum()):
            refuse_infinity(blocks)

    run_chunks(transform, row_slices(len(X), 2 * CHUNK_VALUES // X.shape[1]))
    return out
