"""A Student-t density for each class, with its own covariance."""

from dataclasses import dataclass

import numpy as np

from .._decision.posterior import log_posterior
from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .features import Features
from .member import JUDGED_ROWS, Labelled, Projection, inverse_cholesky

_DEGREES = 30.0
_POOLED_ROWS = 0.1  # for each feature: the pooled covariance's worth in a class's
_RIDGE = 1e-3
_SOFTNESS = 2.0


@record("student classes")
@dataclass(frozen=True, eq=False)
class StudentClasses:
    """K densities over c projected features."""

    projection: Projection
    whiteners: Array  # (K, c, c)
    offsets: Array  # (K, c, 1) the whitened means
    log_dets: Array  # (K, 1) of the covariances
    degrees: float
    softness: float

    def distances(self, values: Array) -> Array:
        """Squared Mahalanobis distances (K, n) of values (c, n)."""
        whiteners, out = self.whiteners.astype(values.dtype, copy=False), []
        for first in range(0, len(whiteners), step := 2**17 // values.size + 1):
            white = whiteners[first : first + step] @ values
            white -= self.offsets[first : first + step].astype(values.dtype)
            out.append(np.einsum("kcn,kcn->kn", white, white))
        return np.concatenate(out, dtype=np.float64)

    def scores_at(self, distances: Array, log_dets: Array) -> Array:
        """Log posteriors under equal priors, clipped softly: no real class is this Gaussian."""
        power = self.degrees + self.whiteners.shape[1]
        scores = log_posterior(-(log_dets + power * np.log1p(distances / self.degrees)) / 2)
        return -self.softness * np.log1p(-scores / self.softness)

    def scores(self, features: Features) -> Array:
        return self.scores_at(self.distances(self.projection(features.linear)), self.log_dets)


@dataclass(frozen=True)
class TrainedStudent:
    member: StudentClasses
    left_out: Array

    def summarise(self, rows: Labelled, thinning: float) -> list[Array]:
        return [_raw_moments(self.member.projection(rows.features.linear), rows)]

    def updated(self, totals: list[Array]) -> StudentClasses:
        return _estimate(self.member.projection, totals[0])


def _raw_moments(values: Array, rows: Labelled) -> Array:
    """Each class's weighted products (K, c + 1, c + 1) of the standardised values and 1."""
    terms = np.vstack([values, np.ones(values.shape[1])]) * np.sqrt(rows.weights)
    of_classes = (terms.compress(rows.codes == k, axis=1) for k in range(len(rows.shares)))
    return np.array([own @ own.T for own in of_classes])


def _estimate(projection: Projection, moments: Array) -> StudentClasses:
    sizes, width = moments[:, -1:, -1:], moments.shape[1] - 1
    means = moments[:, :-1, -1:] / sizes
    scatters = moments[:, :-1, :-1] - sizes * means * means.swapaxes(1, 2)
    pooled = _POOLED_ROWS * width
    covariances = (scatters + pooled * scatters.sum(axis=0) / sizes.sum()) / (sizes + pooled)
    whiteners = np.array([inverse_cholesky(own + _RIDGE * np.eye(width)) for own in covariances])
    log_dets = -2 * np.log(whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
    return StudentClasses(projection, whiteners, whiteners @ means, log_dets, _DEGREES, _SOFTNESS)


def train_student(rows: Labelled, projection: Projection) -> TrainedStudent:
    values = projection(rows.features.linear)
    member = _estimate(projection, _raw_moments(values, rows))

    # Leaving a row out moves its class's mean, and takes a rank-one term off its scatter.
    codes, weights = rows.codes[:JUDGED_ROWS], rows.weights[:JUDGED_ROWS]
    distances, own = member.distances(values[:, :JUDGED_ROWS]), (codes, np.arange(len(codes)))
    size, pooled = rows.shares[codes] * len(rows.codes), _POOLED_ROWS * len(values)
    rest = np.maximum(size - weights, 1e-3)
    removed = weights * (size / rest + pooled / len(rows.codes)) / (size + pooled)
    shrink = np.maximum(1 - removed * distances[own], 1e-6)
    growth = (size + pooled) / (rest + pooled)
    distances[own] *= (size / rest) ** 2 / (shrink * growth)
    log_dets = member.log_dets.repeat(len(codes), axis=1)
    log_dets[own] += np.log(shrink) + len(values) * np.log(growth)
    return TrainedStudent(member, member.scores_at(distances, log_dets))
