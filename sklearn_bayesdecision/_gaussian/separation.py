"""How far apart fitted Gaussians lie: Fisher's directions and Bhattacharyya distances."""

from itertools import combinations
from typing import Any

import numpy as np

from .._runtime.arrays import Array, centred, has_missing
from .conditionals import conditionals
from .dense import DenseGaussians, dense_gaussians
from .estimation import DenseEstimate, Estimate
from .standardizer import inverse_factors


def bhattacharyya(estimate: Estimate, amounts: Array) -> Array:
    """The distance between each pair of classes: shape (K, K)."""
    frame, n_classes = estimate.frame, len(estimate.means)
    means = ((estimate.means - estimate.means[0]) / frame.scale)[:, frame.active]
    covariances = estimate.shrunk(amounts)
    if isinstance(estimate, DenseEstimate):
        covariances = frame.project(covariances)
        means = means if frame.basis is None else means @ frame.basis
    covariances = np.broadcast_to(covariances, (n_classes, *covariances.shape[1:]))
    log_dets = [_measure(covariance, means[0])[1] for covariance in covariances]
    distances = np.zeros((n_classes, n_classes))
    for i, j in combinations(range(n_classes), 2):
        gap, log_det = _measure((covariances[i] + covariances[j]) / 2, means[i] - means[j])
        distances[i, j] = distances[j, i] = (
            gap / 8 + (log_det - (log_dets[i] + log_dets[j]) / 2) / 2
        )
    return distances


def _measure(covariance: Array, gap: Array) -> tuple[Any, Any]:
    """The squared Mahalanobis length of ``gap``, and the log determinant."""
    if covariance.ndim == 1:
        return gap @ (gap / covariance), np.log(covariance).sum()
    return gap @ np.linalg.solve(covariance, gap), np.linalg.slogdet(covariance)[1]


class FisherProjection:
    """Rows whitened by the pooled covariance, on the axes along which the means spread most."""

    def __init__(self, estimate: Estimate, amounts: Array, priors: Array) -> None:
        weights = estimate.moments.per_scatter(estimate.moments.weight)
        pooled = np.tensordot(weights / weights.sum(), estimate.shrunk(amounts), axes=1)
        frame = estimate.frame
        self.centre = estimate.means[0] + priors @ (estimate.means - estimate.means[0])
        offsets = np.sqrt(priors)[:, None] * (estimate.means - self.centre)
        self._pooled: DenseGaussians | None = None
        if isinstance(estimate, DenseEstimate):
            frame = estimate.frame_for(amounts)
            inverse = inverse_factors(frame.project(pooled[None]), 0.0)[0]
            self._pooled = dense_gaussians(self.centre[None], inverse, frame)
            whitener = self._pooled.whiteners[0]
            self.axes = _principal_axes(offsets @ whitener.T, estimate.frame.rank) @ whitener
        else:
            per_unit = frame.acting_on_rows(pooled[None] ** -0.5)[0]
            self.axes = _principal_axes(offsets * per_unit, frame.rank) * per_unit
        # The sign: on each axis, the last class that is off centre lies on the positive side.
        for axis, positions in zip(self.axes, self.axes @ offsets.T):
            off_centre = positions[abs(positions) >= 1e-6 * abs(positions).max()]
            axis *= -1 if off_centre[-1] < 0 else 1

    def __call__(self, X: Array) -> Array:
        """Shape (n_axes, n). A hole counts as its expected value under the pooled Gaussian."""
        deviations = centred(X, self.centre)
        if not np.isfinite(deviations.sum()):
            holed = np.flatnonzero(has_missing(X))
            deviations[np.isnan(deviations)] = 0.0
            if (pooled := self._pooled) is not None and len(holed):
                for part in conditionals(X[holed], pooled.means, pooled.precisions, pooled.frame):
                    deviations[holed[part.rows]] = part.filled[0] * pooled.frame.scale
        return self.axes @ deviations.T


def _principal_axes(points: Array, most: int) -> Array:
    return np.linalg.svd(points, full_matrices=False)[2][: min(len(points) - 1, most)]
