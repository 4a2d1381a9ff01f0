"""The position of a row's largest coefficients."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._base import atomic
from .._data.parameters import integer
from .._data.tables import read_finite_table, read_table, refuse_non_finite
from .._runtime.arrays import EPS, Array
from .._runtime.chunks import CHUNK_VALUES, map_rows
from .stateless import StatelessTransformer


class DominantCoefficient(StatelessTransformer):
    """The 0-based index of each row's ``rank``-th largest magnitude.

    Of magnitudes that are equal, to the rounding of the row's largest, the last counts as larger.
    It learns nothing, and works without ``fit``.

    Parameters
    ----------
    rank : int, default=2
        The default passes over a DCT block's mean, which is nearly always its largest entry.

    See Also
    --------
    ZigZagDCT : Makes the coefficients.
    HistogramNaiveBayes : Classifies by the index.

    Examples
    --------
    >>> from sklearn_bayesdecision import DominantCoefficient
    >>> DominantCoefficient().transform([[9, 1, -5, 2], [9, 3, 0, 3]]).tolist()
    [[2], [3]]
    """

    def __init__(self, rank: int = 2) -> None:
        self.rank = rank

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []  # indices are integers
        return tags

    def _checked_rank(self, X: Array) -> int:
        if (rank := integer("rank", self.rank)) > X.shape[1]:
            raise ValueError(f"rank={rank} is too large: X has {X.shape[1]} feature(s).")
        return rank

    @atomic
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Check ``X`` and note its width.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        self._checked_rank(read_finite_table(self, X, reset=True))
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Find the index in each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of int, of shape (n_samples, 1)
        """
        table = read_table(self, X, reset=False)
        rank = self._checked_rank(table)

        def find(rows: Array) -> Array:
            backwards = np.abs(rows[:, ::-1], dtype=np.float64, order="C")
            every = np.arange(len(rows))
            top = backwards[every, backwards.argmax(axis=1)]
            refuse_non_finite(top, type(self).__name__)
            rounding = 16 * EPS * top
            for _ in range(rank):
                index = (backwards >= (top - rounding)[:, None]).argmax(axis=1)
                backwards[every, index] = -np.inf
                top = backwards[every, backwards.argmax(axis=1)]
            return rows.shape[1] - 1 - index[None]

        return map_rows(find, table, CHUNK_VALUES // table.shape[1] + 1)

    def _output_names(self, width: int | None) -> list[str]:
        return ["dominant_index"]
