"""Each training row's likelihoods under the model of all the other rows, with no refit.

Without a row of weight w in a class of weight W, its deviation z from the class's mean grows by
W / (W - w), and a covariance C loses ``downdate * z z'``. With q the squared length of z under C,
Sherman and Morrison's formula gives the rest: the determinant keeps the share
``1 - downdate * q``, and any other squared length gains ``downdate * (x' inv(C) z)^2`` over that.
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
from .statistics import GaussianStatistics
from .tails import StudentTails, estimate_tails


def left_out_likelihoods(
    table: Table, estimate: Estimate, shrinkage: Shrinkage, tails: str | float
) -> Array:
    """Log likelihoods (K, n), up to a term for each row, of the rows behind ``estimate``."""
    whole = GaussianDensities.of(estimate, shrinkage, tails)
    is_wide = table.n_rows < estimate.standardizer.n_active
    order, bounds = table.by_class()
    if is_wide and estimate.has_missing and not whole.covariance.independent:
        # The other rows' missing values were filled in from this one, which no formula undoes.
        return _by_refits(table, estimate, shrinkage, tails)
    rule = _LeaveOneOut(estimate, whole, shrinkage, tails, is_wide and bool(shrinkage.amount.any()))
    result = np.empty((table.n_classes, len(table.X)))

    def write(task: tuple[int, Array]) -> None:
        result[:, task[1]] = rule.likelihoods(task[0], table.take(task[1]))

    longest = max(2 * CHUNK_VALUES // (table.n_features * rule.n_copies + 8 * table.n_classes), 4)
    tasks = [
        (k, order[start:stop][rows])
        for k, (start, stop) in enumerate(pairwise(bounds))
        for rows in row_slices(stop - start, longest)
    ]
    map_chunks(write, tasks)
    if table.weights is not None and len(unused := np.flatnonzero(table.weights == 0)):
        for rows in row_slices(len(unused), longest):
            result[:, unused[rows]] = whole.scores(table.take(unused[rows]).X)
    return result


def _by_refits(table: Table, whole: Estimate, shrinkage: Shrinkage, tails: str | float) -> Array:
    result = np.full((table.n_classes, len(table.X)), LOWEST)
    for i in range(len(table.X)):
        others = table.subset(np.delete(np.arange(len(table.X)), i))
        statistics = GaussianStatistics.gather(others, whole.moments.kind)
        estimate = statistics.estimate(pooling=whole.pooling, ddof=whole.ddof)
        present = np.flatnonzero(statistics.weight)
        amount = shrinkage.amount[present if len(shrinkage.amount) > 1 else [0]]
        held = shrinkage._replace(amount=amount, size=estimate.size)
        result[present, i] = GaussianDensities.of(estimate, held, tails).scores(table.X[i : i + 1])[
            :, 0
        ]
    return result


class _LeaveOneOut:
    """With ``moves_target``, the row also leaves the pooled variances that shrinkage aims at. That
    changes little in each column, but over thousands it would give the row's class away."""

    def __init__(
        self,
        estimate: Estimate,
        whole: GaussianDensities,
        shrinkage: Shrinkage,
        tails: str | float,
        moves_target: bool,
    ) -> None:
        self.estimate, self.moments, self.means = estimate, estimate.moments, estimate.means
        self.whole, self.moves_target, n_classes = whole, moves_target, len(self.means)
        self.unshrunk = np.broadcast_to(1 - shrinkage.amount, n_classes)
        self.ridge = np.broadcast_to(shrinkage.off_span, n_classes)
        self.is_tied, self.by_column = len(whole.covariance) == 1, whole.covariance.independent
        self.pooling = 1.0 if self.is_tied else estimate.pooling
        self.meets_others = bool(self.pooling or moves_target)
        self.n_copies = n_classes if moves_target or (self.pooling and self.by_column) else 1
        self.own_tails, self.other_tails = (
            estimate_tails(tails, estimate, shrinkage.amount, (own, 1)) for own in (1, 0)
        )

        # Divisors fall by one typical row. Rows of other weights rescale the result.
        weight, count = self.moments.weight, self.moments.count
        self.own_divisors = self._divisor(weight, count, weight / count)
        self.pooled_divisor = self._pooled_divisor(weight.sum() / count.sum())
        own_inflation = self._divisor(weight, count, 0.0) / self.own_divisors
        self.pooled_inflation = float(self._pooled_divisor(0.0) / self.pooled_divisor)

        def inflated(own: Array | float) -> Covariance:
            options = {"pooling": estimate.pooling, "ddof": estimate.ddof, "like": estimate}
            return estimate_covariances(
                self.moments, estimate.evidence, inflation=(own, self.pooled_inflation), **options
            ).covariance(shrinkage)

        self.own = inflated(self.pooled_inflation if self.is_tied else own_inflation)
        if self.meets_others:
            others = self.own if self.is_tied else inflated(1.0)
            self.to_means, self.to_origin = (
                gaussians_at(self.means, others),
                self._at_origin(others),
            )

    def _at_origin(self, covariance: Covariance) -> Gaussians:
        return gaussians_at(np.zeros_like(self.means[: len(covariance)]), covariance)

    def _divisor(self, weight: Array, count: Array, lost: Array | float, n_means: int = 1) -> Array:
        """What divides a scatter once a row of weight ``lost`` has left it."""
        weight, count = weight - lost, count - (lost > 0)
        return divisor(weight, np.maximum(weight, count), self.estimate.ddof * n_means)

    def _pooled_divisor(self, lost: Array | float) -> Array:
        moments = self.moments
        return self._divisor(moments.weight.sum(), moments.count.sum(), lost, len(self.means))

    def likelihoods(self, k: int, rows: Table) -> Array:
        """Shape (K, n), for rows of class ``k``."""
        weight, count = self.moments.weight[k], self.moments.count[k]
        weights = np.ones(1) if rows.weights is None else rows.weights
        deviations = rows.X - self.means[k]
        lost = weights * ratio(weight, weight - weights) * (count > 1)
        target_loss = self._target_loss(deviations, lost) if self.moves_target else None
        if self.meets_others:
            own = self.to_origin.measure_blocks(deviations)
            downdate = self.unshrunk[:, None] * lost * self.pooling / self.pooled_divisor
            rescale = self.pooled_divisor / self._pooled_divisor(weights) if self.is_tied else 1.0
            others = self._other_classes(k, rows.X, own, downdate, target_loss)
            result = _log_likelihood(others, rescale, self.other_tails)
        else:
            result = self.whole.log_likelihood(rows.X)
        if count == 1:
            result[k] = LOWEST
            return np.fmax(result, LOWEST)

        alone = self.to_origin if self.is_tied else self._at_origin(self.own.take(k))
        own = own if self.is_tied else alone.measure_blocks(deviations)
        # A mean, or an independent column's variance, rests on the rows that have the column.
        seen: Array | float = 1.0
        if self.estimate.has_missing:
            seen = self.moments.observed[k] / weight
        if self.by_column and np.ndim(seen):
            seen = alone.standardizer.select(np.asarray(seen))[:, None, None]
        own_seen = seen if self.by_column else 1.0
        growth = ratio(weight * own_seen, weight * own_seen - weights)
        own_divisor = self.own_divisors[k] * own_seen
        share = (
            ratio(np.asarray(1 - self.pooling), own_divisor) + self.pooling / self.pooled_divisor
        )
        det_share = np.maximum(1 - self.unshrunk[k] * weights * growth * share * own.distances, EPS)
        lengths = growth**2 * own.distances
        if np.ndim(seen) == 1:
            growths = ratio(weight * seen, weight * seen - weights[:, None])
            lengths = alone.measure_blocks(deviations * growths).distances
        own = Measure(lengths / det_share, own.log_norms - 0.5 * np.log(det_share), own.dimensions)
        if target_loss is not None:
            gradients = _gradients(alone.covariance, deviations[None]) * _by_row(growth / det_share)
            own = _with_less_target(own, gradients, alone.covariance, self.ridge[k] * target_loss)
        if not self.is_tied:
            rescale = ratio(
                own_divisor, self._divisor(weight * own_seen, count * own_seen, weights)
            )
            rescale = np.where(weight * own_seen > weights, rescale, 1.0)
        tails = self.own_tails and self.own_tails.select(slice(k, k + 1))
        result[k] = _log_likelihood(own, rescale, tails)[0]
        return np.fmax(result, LOWEST)

    def _target_loss(self, deviations: Array, lost: Array) -> Array:
        """The share (n, a) of each pooled variance that goes with the row."""
        squares = np.square(self.own.standardizer.deviations(deviations, 0 * self.means[0]))
        loss = squares * (lost / self.pooled_divisor)[:, None] + (1 - self.pooled_inflation)
        # Without the only row that varies in a column, a refit would not use the column.
        return np.where(loss < 1 - 1e-6, loss, 0.0)

    def _other_classes(
        self, k: int, X: Array, own: Measure, downdate: Array, target_loss: Array | None
    ) -> Measure:
        """``own`` measures ``X - means[k]`` under each class's covariance."""
        lengths, missing = own.distances, np.isnan(X)
        if self.is_tied:  # the other distances differ from it by linear terms
            scores = self.to_means.scores(X)
            measure = own._replace(distances=lengths + 2 * (scores[k] - scores))
        else:
            measure = self.to_means.measure_blocks(X)
        mean = np.where(missing, np.nan, self.means[k]) if missing.any() else self.means[k, None]
        gaps = self.to_means.measure_blocks(mean).distances
        crossed = (measure.distances + lengths - gaps) / 2  # by the law of cosines
        det_share = np.maximum(1 - downdate * lengths, EPS)
        pull = downdate * crossed / det_share
        log_norms = measure.log_norms - 0.5 * np.log(det_share)
        measure = Measure(measure.distances + pull * crossed, log_norms, measure.dimensions)
        if target_loss is None:
            return measure
        covariance = self.to_means.covariance
        gradients = _gradients(covariance, X - self.means[:, None])
        gradients += _by_row(pull) * _gradients(covariance, (X - self.means[k])[None])
        ridge = self.ridge[:, None, None]
        return _with_less_target(measure, gradients, covariance, ridge * target_loss)


def _gradients(covariance: Covariance, deviations: Array) -> Array:
    """From raw deviations (K, n, d) to the precisions times the standardised ones (K, n, a)."""
    origin = np.zeros(deviations.shape[2])
    return covariance.solve(np.nan_to_num(covariance.standardizer.deviations(deviations, origin)))


def _by_row(values: Array) -> Array:
    """From blocks first (J, K, n) to blocks last, where columns are."""
    return np.moveaxis(values, 0, 2)


def _with_less_target(
    blocks: Measure, gradients: Array, covariance: Covariance, loss: Array
) -> Measure:
    """The measure once the variances have lost ``loss`` (K, n, a), each as if it alone had."""
    det_shares = np.maximum(1 - loss * covariance.precision_diagonals[:, None], EPS)
    changes = np.moveaxis(np.array([gradients**2 * loss / det_shares, np.log(det_shares)]), 3, 1)
    if not covariance.independent:
        changes = changes.sum(axis=1, keepdims=True)
    distances = np.maximum(blocks.distances + changes[0], 0.0)
    return Measure(distances, blocks.log_norms - 0.5 * changes[1], blocks.dimensions)


def _log_likelihood(blocks: Measure, rescale: Array | float, tails: StudentTails | None) -> Array:
    """Shape (K, n), once the covariances are multiplied by ``rescale``."""
    if np.ndim(rescale) == 3 or (tails is not None and tails.by_column):
        blocks, rescale = _rescaled(blocks, rescale), 1.0
    if tails is None or not tails.by_column:
        blocks = Measure(*(values.sum(axis=0, keepdims=True) for values in blocks))
    blocks = _rescaled(blocks, rescale)
    return (blocks.log_likelihood if tails is None else tails.log_likelihood(blocks)).sum(axis=0)


def _rescaled(measure: Measure, factor: Array | float) -> Measure:
    log_norms = measure.log_norms - 0.5 * measure.dimensions * np.log(factor)
    return Measure(measure.distances / factor, log_norms, measure.dimensions)
