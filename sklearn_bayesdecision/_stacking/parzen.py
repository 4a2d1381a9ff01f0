"""The Parzen member: an exponential kernel on each row, over features scaled by their relevance.

It differs from ``KernelDensityBayes`` where a pool needs it to. Its kernel has heavier tails, its
odds are bounded, and it gives no density, so it needs only float32.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .._runtime.chunks import CHUNK_VALUES, map_chunks, row_slices
from .._runtime.lazy import lazy
from .features import Features
from .member import JUDGED_ROWS, Labelled, Projection

_MOST_POINTS = 8192
_TRIAL_ROWS = 400
_BANDWIDTHS = (0.015, 0.03, 0.06, 0.12, 0.25)  # as shares of the rows' distance from their mean
_FLOOR = 0.05  # the prior's weight, where that of the nearest point is 1


@record("parzen member")
@dataclass(frozen=True, eq=False)
class ParzenMember:
    """m points in c projected features."""

    projection: Projection
    points: Array  # (c, m), sorted by class
    weights: Array  # (m,)
    sizes: Array  # (K,) in points
    shares: Array  # (K,)
    bandwidth: float
    floor: float

    @lazy
    def _factors(self) -> dict[str, Array]:
        """Of a row, its squared length and 1 in its squared distances, in either precision."""
        points = self.points.astype(np.float64)
        factors = np.vstack(
            [-2 * points, np.ones(len(self.weights)), np.square(points).sum(axis=0)]
        )
        return {"d": factors, "f": factors.astype(np.float32)}

    def excess_distances(self, values: Array, own: Array | None = None) -> Array:
        """How much farther (n, m) each point is than the nearest. ``own`` points are left out."""
        terms = np.vstack([values, np.square(values).sum(axis=0), np.ones_like(values[0])])
        out = (terms.T @ self._factors[values.dtype.char]).astype(np.float32, copy=False)
        np.sqrt(np.maximum(out, np.float32(1e-6), out=out), out=out)
        if own is not None:
            out[np.arange(len(own)), own] = np.inf
        out -= out.min(axis=1, keepdims=True)
        return out

    def ratios(self, excess: Array) -> Array:
        """Each class's posterior over its prior (K, n). Overwrites ``excess``."""
        excess *= np.float32(-1 / self.bandwidth)
        np.exp(np.maximum(excess, np.float32(-40), out=excess), out=excess)
        excess *= self.weights
        sums = np.add.reduceat(excess, self.sizes.cumsum() - self.sizes, axis=1).astype(np.float64)
        return ((sums / self.shares + self.floor) / (sums.sum(axis=1)[:, None] + self.floor)).T

    def scores(self, features: Features, own: Array | None = None) -> Array:
        values = self.projection(features.tempered)

        def of_rows(rows: slice) -> Array:
            return self.ratios(
                self.excess_distances(values[:, rows], own if own is None else own[rows])
            )

        pieces = row_slices(values.shape[1], max(CHUNK_VALUES // len(self.weights), 32))
        return np.log(np.concatenate([of_rows(rows) for rows in pieces], axis=1))


@dataclass(frozen=True)
class TrainedParzen:
    """Its points are a sample however long the table is, which bounds a prediction's cost."""

    member: ParzenMember
    left_out: Array

    def summarise(self, rows: Labelled, thinning: float) -> list[Array]:
        return []

    def updated(self, totals: list[Array]) -> ParzenMember:
        return self.member


def train_parzen(rows: Labelled, projection: Projection) -> TrainedParzen:
    kept = rows.head(max(_MOST_POINTS, len(rows.shares)))
    values, order = projection(kept.features.tempered), kept.codes.argsort(kind="stable")
    positions, sizes = order.argsort(), np.bincount(kept.codes)
    weights = kept.weights[order].astype(np.float32)
    member = ParzenMember(projection, values[:, order], weights, sizes, rows.shares, 1.0, _FLOOR)

    trial = rows.head(_TRIAL_ROWS)
    index = np.arange(len(trial.codes))
    excess = member.excess_distances(values[:, index], positions[index])
    radius = float(np.sqrt(values.var(axis=1).sum())) + 1e-6
    member = max(
        (replace(member, bandwidth=share * radius) for share in _BANDWIDTHS),
        key=lambda own: trial.weights @ np.log(own.ratios(excess.copy())[trial.codes, index]),
    )
    left_out = map_chunks(
        lambda piece: member.scores(rows.features.rows(piece), positions[piece]),
        row_slices(min(len(rows.codes), JUDGED_ROWS), 512),
    )
    return TrainedParzen(member, np.concatenate(left_out, axis=1))
