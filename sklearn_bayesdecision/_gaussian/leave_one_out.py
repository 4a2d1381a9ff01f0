"""Each training row's likelihoods under the model of all the other rows, with no refit.

Without row x of class c, that class's mean moves away from x, and its scatter loses a multiple of
the outer product of ``x - mean``. The Sherman-Morrison formula then gives the distances and
determinants from those under the whole scatter. The shrinkage and its target stay as they are.
"""

from itertools import pairwise

import numpy as np

from .._data.rows import Table
from .._decision.posterior import LOWEST
from .._runtime.arrays import EPS, Array, ratio
from .._runtime.chunks import CHUNK_VALUES, map_chunks, row_slices
from .covariance import estimate_covariances
from .covariance.base import Covariance
from .covariance.estimate import Estimate, Shrinkage
from .densities import Gaussians, Measure
from .model import GaussianDensities, gaussians_at
from .moments import divisor
from .tails import StudentTails, estimate_tails


def left_out_likelihoods(
    table: Table, estimate: Estimate, shrinkage: Shrinkage, tails: str | float
) -> Array:
    """Log likelihoods (K, n), up to a term for each row, of the rows behind ``estimate``."""
    rule = _LeaveOneOut(estimate, shrinkage, tails)
    result = np.empty((table.n_classes, len(table.X)))
    order, bounds = table.by_class()

    def write(task: tuple[int, Array]) -> None:
        result[:, task[1]] = rule.likelihoods(task[0], table.take(task[1]))

    longest = max(2 * CHUNK_VALUES // (table.n_features * rule.n_blocks + 8 * table.n_classes), 16)
    tasks = [
        (k, order[start:stop][rows])
        for k, (start, stop) in enumerate(pairwise(bounds))
        for rows in row_slices(stop - start, longest)
    ]
    map_chunks(write, tasks)
    if table.weights is not None and len(unused := np.flatnonzero(table.weights == 0)):
        for rows in row_slices(len(unused), longest):
            result[:, unused[rows]] = rule.whole.scores(table.take(unused[rows]).X)
    return result


class _LeaveOneOut:
    def __init__(self, estimate: Estimate, shrinkage: Shrinkage, tails: str | float) -> None:
        self.estimate, self.moments, self.means = estimate, estimate.moments, estimate.means
        self.whole = GaussianDensities.of(estimate, shrinkage, tails)
        self.kept = np.broadcast_to(1 - shrinkage.amount, len(self.means))
        self.is_tied = len(estimate.variances) == 1
        self.pooling = 1.0 if self.is_tied else estimate.pooling
        self.n_blocks = len(self.means) if self.pooling and self.whole.covariance.independent else 1
        self.own_tails, self.other_tails = (
            estimate_tails(tails, estimate, shrinkage.amount, (own, 1)) for own in (1, 0)
        )

        # Divisors fall by one typical row. Rows of other weights rescale the result.
        weight, count, every = self.moments.weight, self.moments.count, slice(None)
        self.own_divisors = self._own_divisor(every, weight / count)
        self.pooled_divisor = self._pooled_divisor(weight.sum() / count.sum())
        own_inflation = self._own_divisor(every, 0.0) / self.own_divisors
        pooled_inflation = float(self._pooled_divisor(0.0) / self.pooled_divisor)

        def inflated(own: Array | float) -> Covariance:
            options = {"pooling": estimate.pooling, "ddof": estimate.ddof, "like": estimate}
            return estimate_covariances(
                self.moments, estimate.evidence, inflation=(own, pooled_inflation), **options
            ).covariance(shrinkage)

        self.own = inflated(pooled_inflation if self.is_tied else own_inflation)
        if self.pooling:
            others = self.own if self.is_tied else inflated(1.0)
            self.to_means = gaussians_at(self.means, others)
            self.to_origin = self._at_origin(others)

    def _at_origin(self, covariance: Covariance) -> Gaussians:
        return gaussians_at(np.zeros_like(self.means[: len(covariance)]), covariance)

    def _own_divisor(self, k: int | slice, lost: Array | float) -> Array:
        weight, count = self.moments.weight[k] - lost, self.moments.count[k] - (lost > 0)
        return divisor(weight, np.maximum(weight, count), self.estimate.ddof)

    def _pooled_divisor(self, lost: Array | float) -> Array:
        weight, count = self.moments.weight.sum() - lost, self.moments.count.sum() - (lost > 0)
        return divisor(weight, np.maximum(weight, count), self.estimate.ddof * len(self.means))

    def likelihoods(self, k: int, rows: Table) -> Array:
        """Shape (K, n), for rows of class ``k``."""
        weights = np.ones(1) if rows.weights is None else rows.weights
        deviations = rows.X - self.means[k]
        # The deviation from the mean of the other rows is this many times as long.
        stretch = ratio(self.moments.weight[k], self.moments.weight[k] - weights)
        lost = weights * stretch * (self.moments.count[k] > 1)
        pooled_rescale = self.pooled_divisor / self._pooled_divisor(weights)
        if self.pooling:
            spans = self.to_origin.measure_blocks(deviations)
            loss = self.kept[:, None] * lost * self.pooling / self.pooled_divisor
            rescale = pooled_rescale if self.is_tied else 1.0
            result = self._other_classes(k, rows.X, spans.distances, loss, rescale)
        else:
            result = self.whole.log_likelihood(rows.X)
        if self.is_tied:
            rescale = pooled_rescale
        else:
            spans = self._at_origin(self.own.take(k)).measure_blocks(deviations)
            rescale = self.own_divisors[k] / self._own_divisor(k, weights)
        share = (1 - self.pooling) / self.own_divisors[k] + self.pooling / self.pooled_divisor
        left = np.maximum(1 - self.kept[k] * lost * share * spans.distances, EPS)
        own = spans._replace(distances=stretch**2 * spans.distances / left)
        tails = self.own_tails and self.own_tails.select(slice(k, k + 1))
        result[k] = _log_likelihood(own, left, rescale, tails)[0]
        if self.moments.count[k] == 1:
            result[k] = LOWEST
        return np.fmax(result, LOWEST)

    def _other_classes(
        self, k: int, X: Array, spans: Array, loss: Array, rescale: Array | float
    ) -> Array:
        """``spans`` are the squared lengths of ``X - means[k]`` under each class's covariance."""
        measure, missing = self.to_means.measure_blocks(X), np.isnan(X)
        own_mean = (
            np.where(missing, np.nan, self.means[k]) if missing.any() else self.means[k, None]
        )
        gaps = self.to_means.measure_blocks(own_mean).distances
        crossed = (measure.distances + spans - gaps) / 2  # by the law of cosines
        left = np.maximum(1 - loss * spans, EPS)
        measure = measure._replace(distances=measure.distances + loss * crossed**2 / left)
        return _log_likelihood(measure, left, rescale, self.other_tails)


def _log_likelihood(
    blocks: Measure, left: Array, rescale: Array | float, tails: StudentTails | None
) -> Array:
    """Shape (K, n), where the determinants keep the shares ``left`` and then the covariances are
    multiplied by ``rescale``."""
    arrays = blocks.distances, blocks.log_norms - 0.5 * np.log(left), blocks.dimensions
    if tails is None or not tails.by_column:
        arrays = tuple(values.sum(axis=0, keepdims=True) for values in arrays)
    distances, log_norms, size = arrays
    measure = Measure(distances / rescale, log_norms - 0.5 * size * np.log(rescale), size)
    return (measure.log_likelihood if tails is None else tails.log_likelihood(measure)).sum(axis=0)
