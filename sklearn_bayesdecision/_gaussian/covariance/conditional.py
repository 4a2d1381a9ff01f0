"""Integrate missing features out of correlated Gaussians.

With precision matrix P and missing set M, the missing values have covariance ``inv(P[M, M])``,
and the marginal density is the joint one at their conditional mean, rescaled. So a row costs a
factorisation the size of what it lacks, not of its features.

Rows are handled in groups that each lack m values, in p patterns: one for all, or one for each.
The rows are the last axis of the small matrices, so that numpy's loops over them are long.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..._data.factorize import code_type
from ..._runtime.arrays import Array
from ..._runtime.chunks import CHUNK_VALUES, row_slices
from ..._runtime.lazy import lazy
from ..linalg import diagonals
from ..standardizer import Standardizer

# Up to this size, eliminating in all the rows' matrices at once beats one LAPACK call for each.
_LARGEST_BY_ELIMINATION = 12
# Finding equal patterns pays from this many missing values, and this many rows with one pattern.
_COSTLY_PATTERN, _ROWS_WORTH_A_GROUP = 5, 32
# A missing value is determined by the others if this much of its axis is off the rows' span.
_OFF_SPAN_SHARE = 1e-10


class MissingGroup(NamedTuple):
    rows: Array  # (n,)
    columns: Array  # (m, p)

    def cells(self, n_columns: int) -> Array:
        """Where the missing values are in these rows, flattened: shape (m, n)."""
        return self.columns + np.arange(len(self.rows)) * n_columns


def missing_groups(missing: Array, row_size: Callable[[int], int]) -> Iterator[MissingGroup]:
    """Group all rows by the mask ``missing`` (n, a). Lacking m takes ``row_size(m)`` floats."""
    owners, columns = np.divmod(np.flatnonzero(missing), max(missing.shape[1], 1))
    n_missing = np.bincount(owners, minlength=len(missing))
    order = n_missing.astype(code_type(missing.shape[1])).argsort(kind="stable")
    starts = n_missing.cumsum() - n_missing
    bounds = np.flatnonzero(np.diff(n_missing[order], prepend=-1, append=-1))
    for start, stop in pairwise(bounds.tolist()):
        rows = order[start:stop]
        size = int(n_missing[rows[0]])
        own = columns[starts[rows] + np.arange(size)[:, None]]
        longest = 4 * CHUNK_VALUES // max(row_size(size), 1)
        if size >= _COSTLY_PATTERN and _may_have_common_pattern(own):
            keys = np.ascontiguousarray(own.T).view(f"V{own.itemsize * size}").ravel()
            _, pattern, counts = np.unique(keys, return_inverse=True, return_counts=True)
            for common in np.flatnonzero(counts >= _ROWS_WORTH_A_GROUP):
                alike = np.flatnonzero(pattern == common)
                for part in row_slices(len(alike), 4 * CHUNK_VALUES // row_size(0)):
                    yield MissingGroup(rows[alike[part]], own[:, alike[:1]])
            rare = counts[pattern] < _ROWS_WORTH_A_GROUP
            rows, own = rows[rare], own[:, rare]
        for part in row_slices(len(rows), longest) if len(rows) else ():
            yield MissingGroup(rows[part], own[:, part])


def _may_have_common_pattern(columns: Array) -> bool:
    """A quick test on hashes of the patterns (m, n), which spares most tables a slow sort."""
    hashes = np.sort((columns * 1021 ** np.arange(len(columns))[:, None]).sum(axis=0))
    return bool((hashes[_ROWS_WORTH_A_GROUP - 1 :] == hashes[: 1 - _ROWS_WORTH_A_GROUP]).any())


class Conditional(ABC):
    """The distribution of the missing values given the others, under G covariances."""

    log_volume: Array  # (G, p) what integrating them out adds to the log density
    n_free: Array | int  # (p,) dimensions integrated out

    @abstractmethod
    def solve(self, slopes: Array) -> Array:
        """The conditional covariances times vectors (K, m, n). Either G or K may be 1."""

    def pin(self, deviations: Array, cells: Array) -> None:
        """In rows (K, n, a), set the missing ``cells`` (m, n) that the other columns determine."""
        return


def log_units(standardizer: Standardizer, columns: Array) -> Array:
    """What each of ``columns`` takes from the log density, at unit variance."""
    return np.log(np.sqrt(2 * np.pi) * standardizer.active_scale)[columns]


class DenseConditional(Conditional):
    """Holds the conditional covariances (G, m, m, p), from the precisions' ``blocks``."""

    def __init__(self, blocks: Array, columns: Array, standardizer: Standardizer) -> None:
        self._standardizer, self._columns = standardizer, columns
        self._free: Any = 1.0  # each missing value's share of a dimension
        if standardizer.basis is None:
            self.covariances, self._log_det = _invert(blocks)
            self.n_free = len(columns)
        else:
            axes, identity = standardizer.basis[columns.T], np.eye(len(columns))
            off_span = identity - axes @ axes.swapaxes(1, 2)
            shares, axes = np.linalg.eigh(off_span)
            gains = np.where(shares > _OFF_SPAN_SHARE, 1 / shares, 0.0)
            pinning = (axes * gains[:, None]) @ axes.swapaxes(1, 2)
            self._pinning = np.moveaxis(pinning, 0, -1)[None]
            loose = identity - pinning @ off_span
            own = loose @ np.moveaxis(blocks, -1, 1) @ loose + (identity - loose)
            self.covariances = np.moveaxis(loose @ np.linalg.inv(own) @ loose, 1, -1)
            self._log_det, self._free = lambda: np.linalg.slogdet(own)[1], diagonals(loose).T
            self.n_free = self._free.sum(axis=0).round()

    @lazy
    def log_volume(self) -> Array:  # type: ignore[override]
        units = log_units(self._standardizer, self._columns) * self._free
        return units.sum(axis=0) - 0.5 * self._log_det()

    def solve(self, slopes: Array) -> Array:
        return _times(self.covariances, slopes)

    def pin(self, deviations: Array, cells: Array) -> None:
        if self._standardizer.basis is not None:
            misfit = at_cells(self._standardizer.off_span(deviations), cells)
            flattened(deviations)[:, cells] -= _times(self._pinning, misfit)


def flattened(rows: Array) -> Array:
    """A view (K, n * a) of C-ordered rows (K, n, a)."""
    return rows.reshape(len(rows), -1)


def at_cells(rows: Array, cells: Array) -> Array:
    """The entries (K, m, n) of rows (K, n, a) at ``cells`` (m, n)."""
    return flattened(rows).take(cells, axis=1)


def _times(matrices: Array, vectors: Array) -> Array:
    if matrices.shape[-1] == 1:
        return matrices[..., 0] @ vectors
    return np.einsum("...ijp,...jp->...ip", matrices, vectors)


def _invert(blocks: Array) -> tuple[Array, Callable[[], Array]]:
    """The inverses of positive definite ``blocks`` (G, m, m, p), which it may overwrite, and a
    function for the logs of their determinants (G, p)."""
    size = blocks.shape[1]
    if size == 1:
        return 1 / blocks, lambda: np.log(blocks[:, 0, 0])
    if size > _LARGEST_BY_ELIMINATION or blocks.size < 24 * size**2:
        stacked = blocks.transpose(0, 3, 1, 2)
        return np.linalg.inv(stacked).transpose(0, 2, 3, 1), lambda: np.linalg.slogdet(stacked)[1]
    determinants = np.ones((len(blocks), blocks.shape[-1]))
    for j in range(size):  # Gauss-Jordan in place, which needs no pivoting on such matrices
        column = blocks[:, :, j].copy()
        determinants *= column[:, j]
        blocks[:, :, j] = 0.0
        blocks[:, j, j] = 1.0
        blocks[:, j] /= column[:, j, None]
        column[:, j] = 0.0
        blocks -= column[:, :, None] * blocks[:, None, j]
    return blocks, lambda: np.log(determinants)
