"""How far apart fitted Gaussians lie: Fisher's directions and Bhattacharyya distances."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import pdist, squareform

from .._runtime.arrays import Array, centred, has_missing
from .._runtime.memory import require_memory
from .correlated import conditioned
from .covariance.base import Covariance


def bhattacharyya(means: Array, covariance: Covariance) -> Array:
    """The distance between each pair of K classes: shape (K, K)."""
    n_classes = len(means)
    require_memory(24 * n_classes**2, "A distance for each pair of classes", "Use fewer classes.")
    offsets = covariance.standardizer.deviations(means, means[0])
    if len(covariance) == 1:
        return squareform(pdist(offsets @ covariance.whitener_for(offsets).T, "sqeuclidean")) / 8
    distances = np.zeros((n_classes, n_classes))
    for i, j in combinations(range(n_classes), 2):
        midway = covariance.average(np.bincount([i, j], minlength=n_classes) / 2)
        gap = midway.squared_lengths((offsets[i] - offsets[j])[None, None]).item()
        spread = midway.log_det[0] - (covariance.log_det[i] + covariance.log_det[j]) / 2
        distances[i, j] = distances[j, i] = gap / 8 + spread / 2
    return distances


class FisherProjection:
    """Rows whitened by the ``pooled`` covariance, on the axes along which the means spread most."""

    def __init__(self, means: Array, pooled: Covariance, priors: Array, rank: int) -> None:
        self.pooled, units = pooled, pooled.standardizer
        self.centre = means[0] + priors @ (means - means[0])
        offsets = np.sqrt(priors)[:, None] * units.deviations(means, self.centre)
        whitener = pooled.whitener_for(offsets)
        positions, spreads, directions = np.linalg.svd(offsets @ whitener.T, full_matrices=False)
        n_axes = min(len(means) - 1, rank, len(spreads))
        self.axes = units.acting_on_rows(directions[:n_axes] @ whitener)  # (n_axes, d)
        self.variance_shares = spreads[:n_axes] ** 2 / (np.square(spreads).sum() or 1.0)
        # The sign: on each axis, the last class that is off centre lies on the positive side.
        for axis, own in zip(self.axes, positions.T):
            axis *= -1 if own[abs(own) >= 1e-6 * abs(own).max()][-1] < 0 else 1

    def __call__(self, X: Array, n_axes: int | None = None) -> Array:
        """Shape (n_axes, n). A missing value counts as its mean under the pooled Gaussian."""
        deviations, units = centred(X, self.centre), self.pooled.standardizer
        if not np.isfinite(deviations.sum()):
            incomplete = np.flatnonzero(has_missing(X))
            deviations[np.isnan(deviations)] = 0.0
            if not self.pooled.independent and len(incomplete):
                for part in conditioned(self.pooled, self.centre[None], X[incomplete]):
                    filled = units.expand(part.filled()[0]) * units.scale
                    deviations[incomplete[part.group.rows]] = filled
        return self.axes[:n_axes] @ deviations.T
