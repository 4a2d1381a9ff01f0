"""Score rows under many amounts of shrinkage from one eigendecomposition of each covariance."""

from collections.abc import Callable

import numpy as np

from .._runtime.arrays import Array
from .._runtime.chunks import CHUNK_VALUES
from .estimation import DenseEstimate
from .whitening import affine_maps, with_ones


def path_scorer(estimate: DenseEstimate, amounts: Array) -> tuple[Callable[[Array], Array], int]:
    """A function from rows to scores (K, S, n) under ``amounts`` (S, K), and its chunk length.

    Shrinking keeps the eigenvectors, so rows are rotated once. Rows with holes come out NaN.
    """
    frame, means = estimate.frame, estimate.means
    variances, axes = np.linalg.eigh(frame.project(estimate.standard))
    shrunk = (1 - amounts.T)[:, :, None] * variances[:, None] + amounts.T[:, :, None]
    factors, log_norms = -0.5 / shrunk, -0.5 * np.log(shrunk).sum(axis=2, keepdims=True)
    centre = np.median(means, axis=0)
    maps = affine_maps(frame.acting_on_rows(axes.swapaxes(1, 2)), means - centre)

    def score(rows: Array) -> Array:
        rotated = (maps.reshape(-1, maps.shape[2]) @ with_ones(rows, centre)).reshape(
            *maps.shape[:2], -1
        )
        scores = factors @ np.square(rotated, out=rotated)
        scores += log_norms
        return scores

    return score, max(CHUNK_VALUES // maps[..., 0].size, 256)
