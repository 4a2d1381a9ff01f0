"""The Parzen member: a Student-t kernel on each row.

It differs from ``KernelDensityBayes`` where a pool needs it to. Its kernel has heavy tails, so it
reaches farther where rows are sparse, and needs no exponential. Its odds are bounded.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .._runtime.chunks import CHUNK_VALUES, row_slices
from .._runtime.lazy import lazy
from .features import Features
from .member import JUDGED_ROWS, Labelled, Projection

# Rows are rounded to whole numbers within about this radius. Their distances are then exact in
# float32, so a row's scores do not depend on which rows share its product.
_RADIUS = 1500
_TRIAL_ROWS = 256
_CORES = (0.01, 0.1)  # as shares of the rows' mean squared distance from their centre
_MOST_SQUARINGS = 5
_CLEARLY_BETTER = 0.8
_FLOOR = 0.05  # the prior's weight, where that of the nearest point is 1


@record("parzen member")
@dataclass(frozen=True, eq=False)
class ParzenMember:
    """The kernel ``(core + distance**2) ** -(2**squarings)`` on m points in c features."""

    projection: Projection
    points: Array  # (c, m) whole numbers, sorted by class
    weights: Array  # (m,)
    sizes: Array  # (K,) in points
    shares: Array  # (K,)
    core: int
    squarings: int
    floor: float

    @lazy
    def _factors(self) -> Array:
        """Of a row, its squared length and 1 in the kernels' bases: shape (c + 2, m)."""
        points = self.points.astype(np.float32)
        constants = np.square(points).sum(axis=0) + self.core
        return np.vstack([-2 * points, np.ones_like(constants), constants])

    @lazy
    def _is_weighted(self) -> bool:
        return bool((self.weights != self.weights[self._starts].repeat(self.sizes)).any())

    @lazy
    def _starts(self) -> Array:
        return self.sizes.cumsum() - self.sizes

    def closeness(self, values: Array, own: Array | None = None) -> Array:
        """The kernels (n, m) before any squaring, over the nearest point's. Not ``own``."""
        terms = np.vstack([values, np.square(values).sum(axis=0), np.ones_like(values[0])])
        out = terms.T @ self._factors
        if own is not None:
            out[np.arange(len(own)), own] = np.inf
        return np.divide(out.min(axis=1, keepdims=True), out, out=out)

    def log_ratios(self, kernels: Array) -> Array:
        """The log of each class's posterior over its prior: shape (K, n)."""
        if self._is_weighted:
            sums = np.add.reduceat(kernels * self.weights, self._starts, axis=1)
        else:
            sums = np.add.reduceat(kernels, self._starts, axis=1) * self.weights[self._starts]
        sums = sums.astype(np.float64)
        return np.log((sums / self.shares + self.floor).T / (sums.sum(axis=1) + self.floor))

    def scores(self, features: Features, own: Array | None = None) -> Array:
        values, pieces = np.rint(self.projection(features.tempered)).astype(np.float32), []
        for rows in row_slices(values.shape[1], max(4 * CHUNK_VALUES // len(self.weights), 32)):
            kernels = self.closeness(values[:, rows], None if own is None else own[rows])
            for done in range(self.squarings):
                _square(kernels, done)
            pieces.append(self.log_ratios(kernels))
        return np.hstack(pieces)


def _square(kernels: Array, done: int) -> None:
    if done >= 2:  # arithmetic is slow on numbers near underflow
        kernels += np.float32(1e-12)
    np.square(kernels, out=kernels)


@dataclass(frozen=True)
class TrainedParzen:
    """Its points are a sample however long the table is, which bounds a prediction's cost."""

    member: ParzenMember
    left_out: Array

    def summarise(self, rows: Labelled, thinning: float) -> list[Array]:
        return []

    def updated(self, totals: list[Array]) -> ParzenMember:
        return self.member


def train_parzen(
    rows: Labelled, even: Projection, relevant: Projection, most_points: int
) -> TrainedParzen:
    """The ``even`` features differ more from the other members', so the pool gains more by them.

    The ``relevant`` ones are taken only if clearly better, as they are where many are noise.
    """
    kept, trial = rows.head(max(most_points, JUDGED_ROWS, len(rows.shares))), rows.head(_TRIAL_ROWS)
    order = kept.codes.argsort(kind="stable")
    loss, member = _tuned(kept, trial, order, even)
    if relevant is not even:
        other_loss, other = _tuned(kept, trial, order, relevant)
        member = other if other_loss < _CLEARLY_BETTER * loss else member
    judged = rows.features.rows(slice(JUDGED_ROWS))
    return TrainedParzen(member, member.scores(judged, order.argsort()))


def _tuned(
    kept: Labelled, trial: Labelled, order: Array, projection: Projection
) -> tuple[float, ParzenMember]:
    """The least leave-one-out log loss of the ``trial`` rows, and the kernel that has it."""
    radius = np.sqrt(np.square(projection(kept.features.tempered)).sum(axis=0).max()) + 1e-6
    projection = replace(projection, matrix=projection.matrix * (_RADIUS / float(radius)))
    values, positions = np.rint(projection(kept.features.tempered)), order.argsort()
    points, weights = values[:, order].astype(np.int16), kept.weights[order].astype(np.float32)
    sizes, spread = np.bincount(kept.codes), float(values.var(axis=1).sum())
    candidates = [
        ParzenMember(
            projection, points, weights, sizes, kept.shares, int(core * spread) + 1, 0, _FLOOR
        )
        for core in _CORES
    ]
    losses = np.full(
        (len(_CORES), _MOST_SQUARINGS), -np.log(kept.shares)[trial.codes] @ trial.weights
    )
    for candidate, loss in zip(candidates, losses):
        for piece in row_slices(len(trial.codes), max(CHUNK_VALUES // len(order), 32)):
            kernels = candidate.closeness(values[:, piece], positions[piece])
            own = trial.codes[piece], np.arange(len(kernels))
            for done in range(_MOST_SQUARINGS):
                _square(kernels, done)
                loss[done] -= candidate.log_ratios(kernels)[own] @ trial.weights[piece]
    best, squarings = divmod(int(losses.argmin()), _MOST_SQUARINGS)
    return losses.min(), replace(candidates[best], squarings=squarings + 1)
