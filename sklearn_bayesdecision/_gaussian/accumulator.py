"""Running sums of rows about a fixed origin for each class, which end as moments."""

from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from .._runtime.arrays import Array, ratio, refuse_infinity
from .moments import DiagonalMoments, Moments

# Up to this many classes, summing by a dense one-hot product beats a sparse one.
_DENSE_CLASSES = 8


@dataclass(frozen=True)
class Part:
    """The sums of one piece of rows, for the range of classes that it has."""

    classes: slice
    count: Array
    weight: Array
    observed: Array
    sums: Array
    products: Array


class MomentAccumulator:
    """``part`` may run on any thread; ``add`` takes its results in turn."""

    def __init__(self, kind: type[Moments], origin: Array) -> None:
        self.kind, self.origin = kind, origin
        self.count, self.weight = np.zeros((2, len(origin)))
        self.observed, self.sums = np.zeros((2, *origin.shape))
        self.scatter = np.zeros(kind.scatter_shape(*origin.shape))

    def part(self, X: Array, codes: Array, weights: Array | None) -> Part:
        """A full or tied scatter leaves out the rows with missing values."""
        first, last = int(codes.min()), int(codes.max())
        if first == last:
            deviations = np.subtract(X, self.origin[first], dtype=np.float64)
        else:
            deviations = self.origin.take(codes, axis=0)
            np.subtract(X, deviations, out=deviations)
        return self.part_of_deviations(deviations, codes, weights, X)

    def part_of_deviations(
        self, deviations: Array, codes: Array, weights: Array | None, X: Array | None = None
    ) -> Part:
        """The same from the rows ``X`` less their origins, which it overwrites."""
        first, last = int(codes.min()), int(codes.max())
        classes, codes = slice(first, last + 1), codes - first if first else codes
        members = membership(codes, weights, last + 1 - first)
        sums, observed = members @ deviations, None
        if X is not None and not isfinite(sums.sum()):
            weights = np.ones(len(X)) if weights is None else weights
            missing = ~np.isfinite(deviations)
            incomplete = missing.any(axis=1) & (weights > 0)
            refuse_infinity(X[incomplete])
            np.copyto(deviations, 0.0, where=missing)
            if self.kind is DiagonalMoments:
                observed = members @ (~missing).astype(np.float64)
            else:
                weights = weights * ~incomplete
                members = membership(codes, weights, last + 1 - first)
            sums = members @ deviations
        weight = members @ np.ones(len(codes))
        count = weight if weights is None else np.bincount(codes, weights > 0)
        products = self.kind.products(deviations, codes, weights, members)
        return Part(
            classes,
            count,
            weight,
            weight[:, None] if observed is None else observed,
            sums,
            products,
        )

    def add(self, part: Part) -> None:
        self.count[part.classes] += part.count
        self.weight[part.classes] += part.weight
        self.observed[part.classes] += part.observed
        self.sums[part.classes] += part.sums
        self.scatter[self.kind.owner(part.classes)] += part.products

    def moments(self) -> Moments:
        shift = ratio(self.sums, self.observed)
        self.scatter -= self.kind.outer(shift * np.sqrt(self.observed))
        origin = np.where(self.observed > 0, self.origin, 0.0)
        return self.kind(self.count, self.weight, self.observed, origin, shift, self.scatter)


def shared_part(X: Array, members: Array) -> Part:
    """Diagonal sums about zero of complete rows that the classes share as ``members`` (K, n)."""
    weight = members.sum(axis=1)
    return Part(slice(None), weight, weight, weight[:, None], members @ X, members @ np.square(X))


def membership(codes: Array, weights: Array | None, n_classes: int) -> Any:
    """The (K, n) matrix that holds each row's weight at its class."""
    if n_classes <= _DENSE_CLASSES:
        members = codes == np.arange(n_classes, dtype=codes.dtype)[:, None]
        return members.astype(np.float64) if weights is None else members * weights
    entries = np.ones(len(codes)) if weights is None else weights
    columns = codes.astype(np.int32), np.arange(len(codes) + 1, dtype=np.int32)
    return csc_array((entries, *columns), shape=(n_classes, len(codes)))
