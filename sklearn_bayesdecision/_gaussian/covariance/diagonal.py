"""The covariance of independent features."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._persistence.saved_form import record
from ..._runtime.arrays import Array
from ..._runtime.lazy import lazy
from .base import Covariance
from .estimate import Estimate, Shrinkage


@record("diagonal covariance")
@dataclass(frozen=True, eq=False)
class DiagonalCovariance(Covariance):
    diagonals: Array  # (G, a)

    independent = True

    @property
    def variances(self) -> Array:
        return self.diagonals

    @lazy
    def precision_diagonals(self) -> Array:
        return 1 / self.diagonals

    @lazy
    def log_det(self) -> Array:
        return np.log(self.diagonals).sum(axis=1)

    def solve(self, deviations: Array) -> Array:
        return deviations * self.precision_diagonals[:, None]

    def take(self, index: int) -> Self:
        return replace(self, diagonals=self.diagonals[index, None])

    def average(self, weights: Array) -> Self:
        return replace(self, diagonals=weights[None] @ self.diagonals)

    def draw(self, index: int, n: int, rng: Any) -> Array:
        return rng.standard_normal((n, self.diagonals.shape[1])) * np.sqrt(self.diagonals[index])

    def to_dense(self) -> Array:
        return self.standardizer.expand(self.diagonals) * self.standardizer.scale**2


class DiagonalEstimate(Estimate):
    @property
    def features_per_covariance(self) -> int:
        return 1

    def _prepare(self, like: Self | None) -> None:
        """The variances are all there is."""

    def _sums_of_squares(self) -> Array:
        return np.einsum("ka,ka->k", self.variances, self.variances)

    def _lacks_rank(self) -> Array:
        return np.zeros(len(self.variances), dtype=bool)

    def _shrunk(self, shrinkage: Shrinkage) -> Covariance:
        variances = self.variances
        if shrinkage.amount.any():
            variances = (1 - shrinkage.amount[:, None]) * variances + shrinkage.ridge[:, None]
            variances += shrinkage.widening
        return DiagonalCovariance(self.standardizer, variances)
