"""Integrate unobserved features out of correlated Gaussians.

With precision matrix P and missing set M, the missing values have covariance ``inv(P[M, M])``,
and the marginal density is the joint one at their conditional mean, rescaled. So a row costs a
factorisation the size of its holes, not of its features.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._runtime.arrays import Array
from .._runtime.chunks import CHUNK_VALUES, row_slices
from .standardizer import Standardizer

_ROWS_WORTH_A_GROUP = 32
_NULL_SHARE = 1e-10


@dataclass(frozen=True)
class Conditional:
    """Rows with m holes each, in p patterns (one, or one a row), under G Gaussians."""

    rows: Array  # (n,)
    columns: Array  # (p, m)
    filled: Array  # (G, n, d) standardised deviations, holes at their conditional mean
    covariance: Array  # (G, p, m, m) of the holes, standardised
    log_volume: Array  # (G, p) what integrating adds to the log density
    n_free: Array  # (p,) dimensions integrated out


def conditionals(
    X: Array, means: Array, precisions: Array, frame: Standardizer
) -> Iterator[Conditional]:
    """Every row of ``X`` under the Gaussians with these means and standardised precisions."""
    holes = np.isnan(X)
    null = frame.null_projector()
    for rows, columns in _groups(holes & frame.active, len(means)):
        filled = (X[rows] - means[:, None]) / frame.scale
        filled[:, holes[rows] | ~frame.active] = 0.0
        block = columns[:, :, None], columns[:, None, :]
        own = precisions[:, *block]
        free = np.ones(columns.shape)
        if null is not None:
            # Where the other columns determine a hole, it is solved for and not integrated.
            shares, axes = np.linalg.eigh(null[block])
            fixed = shares > _NULL_SHARE
            solve = (axes * np.where(fixed, 1 / shares, 0.0)[:, None]) @ axes.swapaxes(1, 2)
            _fill(filled, columns, null, solve)
            pinned = solve @ null[block]
            loose = np.eye(columns.shape[1]) - pinned
            own = loose @ own @ loose + pinned
            free = np.einsum("pii->pi", loose)
        covariance = np.linalg.inv(own)
        if null is not None:
            covariance = loose @ covariance @ loose
        _fill(filled, columns, precisions, covariance)
        log_units = (free * np.log(np.sqrt(2 * np.pi) * frame.scale[columns])).sum(axis=1)
        log_volume = log_units - 0.5 * np.linalg.slogdet(own)[1]
        yield Conditional(rows, columns, filled, covariance, log_volume, free.sum(axis=1).round())


def _fill(deviations: Array, columns: Array, form: Array, inverse: Array) -> None:
    """Move the holes to where the quadratic ``form`` is least; ``inverse`` inverts their block."""
    n_gaussians, n_rows, _ = deviations.shape
    at = slice(None), np.arange(n_rows)[:, None], columns
    slope = (deviations @ form)[at]
    by_pattern = slope.reshape(n_gaussians, len(columns), n_rows // len(columns), -1)
    deviations[at] -= (by_pattern @ inverse).reshape(slope.shape)


def _groups(holes: Array, n_gaussians: int) -> Iterator[tuple[Array, Array]]:
    """Rows that share a common pattern, then the other rows by their number of holes."""
    n_features = holes.shape[1]
    keys = np.ascontiguousarray(np.packbits(holes, axis=1))
    _, pattern, sizes = np.unique(
        keys.view(f"V{keys.shape[1]}").ravel(), return_inverse=True, return_counts=True
    )
    n_missing = holes.sum(axis=1)
    common = (sizes[pattern] >= _ROWS_WORTH_A_GROUP) | (n_missing == 0)
    group = np.where(common, n_features + 1 + pattern, n_missing)
    order = np.argsort(group, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        shared, size = common[rows[0]], n_missing[rows[0]]
        per_row = n_gaussians * (n_features + (0 if shared else size**2))
        for part in row_slices(len(rows), 4 * CHUNK_VALUES // per_row):
            listed = rows[:1] if shared else rows[part]
            yield rows[part], np.nonzero(holes[listed])[1].reshape(len(listed), size)
