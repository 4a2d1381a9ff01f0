"""The one interface of every form of covariance."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..._runtime.arrays import EPS, Array
from ..._runtime.memory import require_memory
from ..standardizer import Standardizer
from .conditional import Conditional, DenseConditional


class DistanceKernel(NamedTuple):
    """From raw rows (n, d) to squared distances (K, n), not finite for a row that is not."""

    compute: Callable[[Array], Array]
    chunk_rows: int


@dataclass(frozen=True, eq=False)
class Covariance(ABC):
    """G covariances of the a standardised columns: one for each of K Gaussians, or one for all.

    The fields are what a pickle holds; factors are derived from them when first needed.
    """

    standardizer: Standardizer

    independent: ClassVar[bool] = False  # whether the columns are uncorrelated

    def __len__(self) -> int:
        return len(self.variances)

    @property
    @abstractmethod
    def variances(self) -> Array:
        """The diagonals: shape (G, a)."""

    @property
    @abstractmethod
    def precision_diagonals(self) -> Array:
        """The diagonals of the inverses: shape (G, a)."""

    @property
    @abstractmethod
    def log_det(self) -> Array:
        """Over the standardizer's span: shape (G,)."""

    @abstractmethod
    def solve(self, deviations: Array) -> Array:
        """The inverses times rows (K, n, a). Either G or K may be 1."""

    def squared_lengths(self, deviations: Array) -> Array:
        """The squared Mahalanobis lengths (K, n) of rows (K, n, a)."""
        return np.einsum("...a,...a->...", deviations, self.solve(deviations))

    def central_point(self, means: Array) -> Array:
        """In each column, the median of ``means`` (K, d), with the narrowest weighing most."""
        variances = self.variances
        if len(self) == 1 or variances.max(initial=0) < 1e4 * variances.min(initial=np.inf):
            return lower_median(means)
        order, columns = means.argsort(axis=0), np.arange(means.shape[1])
        weights = self.standardizer.expand(variances**-0.5)[order, columns].cumsum(axis=0)
        return means[order[(weights >= weights[-1] / 2).argmax(axis=0), columns], columns]

    def distance_kernel(self, means: Array, centre: Array) -> DistanceKernel:
        """The fastest way from complete rows to their distances from ``means`` (K, d)."""
        raise NotImplementedError

    def precision_blocks(self, columns: Array) -> Array:
        """The inverses at the rows and columns of p sets of m ``columns`` (m, p): (G, m, m, p)."""
        raise NotImplementedError

    def marginal(self, columns: Array) -> Conditional:
        """What it takes to integrate out p sets of m missing ``columns`` (m, p)."""
        return DenseConditional(self.precision_blocks(columns), columns, self.standardizer)

    def marginal_size(self, n_missing: int) -> int:
        """How many floats ``marginal`` takes for each covariance and set of columns."""
        return n_missing**2

    @property
    def whiteners(self) -> Array | None:
        """Maps (G, r, d) of raw deviations to standard normal ones, if the form keeps them."""
        return None

    def whitener_for(self, points: Array) -> Array:
        """For one covariance: a map (q, a) to white coordinates that span ``points`` (K, a)."""
        axes = np.linalg.svd(points, full_matrices=False)[2]
        solved = self.solve(axes[None])[0]
        precisions, directions = np.linalg.eigh(solved @ axes.T)
        kept = precisions > len(axes) * EPS * precisions.max(initial=0)
        return (directions[:, kept] / np.sqrt(precisions[kept])).T @ solved

    def as_shared(self) -> Self | None:
        """One covariance that equals all of these, if there is one."""
        return self if len(self) == 1 else None

    @abstractmethod
    def take(self, index: int) -> Self:
        """One of the covariances alone."""

    @abstractmethod
    def average(self, weights: Array) -> Self:
        """One covariance: the mean of these under ``weights`` (G,), which sum to 1."""

    @abstractmethod
    def draw(self, index: int, n: int, rng: Any) -> Array:
        """Normal rows (n, a) with mean 0 and one of the covariances."""

    def to_dense(self) -> Array:
        """In the data's units: shape (G, d, d), or (G, d) if the columns are independent."""
        shape = len(self), len(self.standardizer.active)
        require_memory(
            24 * shape[0] * shape[1] ** 2,
            f"{shape[0]:,} covariances of {shape[1]:,} features, as matrices,",
            "The model predicts without them.",
        )
        return self.standardizer.in_units(self._matrices())

    def _matrices(self) -> Array:
        """Shape (G, a, a)."""
        raise NotImplementedError


def lower_median(means: Array) -> Array:
    """Of each column of ``means`` (K, d), or of a few of its rows if it has many."""
    if len(means) == 2:
        return means.min(axis=0)
    if len(means) == 3:  # sorting so short an axis is slow
        a, b, c = means
        return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    some = means[:: len(means) // 16 + 1]
    return np.sort(some, axis=0)[(len(some) - 1) // 2]
