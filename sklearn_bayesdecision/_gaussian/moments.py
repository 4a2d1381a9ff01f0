"""Per-class weight, mean and centred scatter: small, exact and mergeable."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, ClassVar, Self

import numpy as np

from .._persistence.saved_form import record
from .._runtime.arrays import Array, gather, product, ratio, spread_out, weighted_sums
from .._runtime.chunks import with_blas_limit
from .._runtime.lazy import lazy
from .._runtime.memory import require_memory
from .linalg import diagonals

# With fewer values of a feature, a class's own mean and variance are not wholly trusted.
_FEWEST_VALUES = 6
# The scatter, the covariances, their factors and the temporaries between them.
_COPIES_OF_SCATTER = 6


@dataclass(frozen=True, eq=False)
class Moments:
    """Statistics of K classes over d features. The subclass says which scatter is kept.

    A mean is ``origin + shift``, with the origin taken from the class's own values. That keeps
    constant columns exact, and large offsets out of every sum and merge.
    """

    count: Array  # (K,) rows with a non-zero weight
    weight: Array  # (K,)
    observed: Array  # (K, d) weight of the rows that have each feature
    origin: Array  # (K, d)
    shift: Array  # (K, d)
    scatter: Array

    kind: ClassVar[str]

    @staticmethod
    def scatter_shape(n_classes: int, n_features: int) -> tuple[int, ...]:
        raise NotImplementedError

    @staticmethod
    def products(rows: Array, codes: Array, weights: Array | None, members: Any) -> Array:
        """The scatter about zero of ``rows`` (n, d). ``members`` sums by class."""
        raise NotImplementedError

    @staticmethod
    def outer(rows: Array) -> Array:
        """The same where each class has one row."""
        raise NotImplementedError

    @staticmethod
    def owner(classes: slice) -> slice:
        """The index of the scatter to which these classes add."""
        return classes

    def per_scatter(self, values: Array) -> Array:
        """Per-class amounts, added up over the classes that share a scatter."""
        return values

    @property
    def support(self) -> Array:
        """The weight behind each mean, shape (K, d) or (K, 1)."""
        return self.weight[:, None]

    @property
    def rows(self) -> Array:
        """How many rows each class stands for, whether weights are counts or normalised."""
        return np.maximum(self.weight, self.count)

    @property
    def means(self) -> Array:
        return self.origin + self.shift

    @property
    def squares(self) -> Array:
        """A view of each scatter's diagonal."""
        return diagonals(self.scatter)

    def divisors(self, ddof: int) -> tuple[Array, Array]:
        """What divides each scatter (G,), and their sum, to give a covariance."""
        weight = self.per_scatter(self.weight)
        if not ddof and weight.all():
            return weight, weight.sum()
        rows = self.per_scatter(self.rows)
        n_means = self.per_scatter((self.weight > 0).astype(np.float64))
        own = divisor(weight, rows, n_means * ddof)
        return own, divisor(weight.sum(), rows.sum(), n_means.sum() * ddof)

    def variances(self, ddof: int) -> tuple[Array, Array]:
        """The variances that each scatter gives (G, d), and the pooled ones (d,)."""
        own, pooled = self.divisors(ddof)
        return self.squares / own[:, None], self.squares.sum(axis=0) / pooled

    def centre(self) -> tuple[Array, Array]:
        """The mean of all rows (d,), and each class's offset from it (exactly 0 where constant)."""
        support = self.support
        anchor: Any = support.argmax(axis=0)
        anchor = anchor[0] if len(anchor) == 1 else (anchor, np.arange(len(anchor)))
        offsets = (self.origin - self.origin[anchor]) + (self.shift - self.shift[anchor])
        mean = ratio((support * offsets).sum(axis=0), support.sum(axis=0))
        centre = self.origin[anchor] + (self.shift[anchor] + mean)
        return centre, np.where(support > 0, offsets - mean, 0.0)

    def between_variances(self) -> Array:
        return ratio((self.support * self.centre()[1] ** 2).sum(axis=0), self.support.sum(axis=0))

    def folded(self) -> "Moments":
        """The same moments, with scatters that are not held as rows."""
        return self

    def merge(self, other: "Moments") -> "Moments":
        # Once woken, BLAS's own threads would spin for a while, and slow the next batch.
        return with_blas_limit(lambda: self._merged_with_any(other))

    def _merged_with_any(self, other: "Moments") -> "Moments":
        other = other.folded()
        if self.observed.all() and other.observed.all():
            return self._merged(other)
        return self._with_unobserved_from(other)._merged(other._with_unobserved_from(self))

    def _with_unobserved_from(self, other: "Moments") -> Self:
        """Where these rows never showed a feature, the other's mean and variance stand in."""
        unobserved = (self.observed == 0) & (self.support > 0) & (other.observed > 0)
        if not unobserved.any():
            return self
        variances = ratio(other.squares, other.per_scatter(other.weight)[:, None])
        unseen = (self.per_scatter(self.observed) == 0) & (other.per_scatter(other.observed) > 0)
        return self.with_imputed_columns(unobserved, other.means, unseen, variances)

    def with_imputed_columns(
        self, at_means: Array, means: Array, uncorrelated: Array, variances: Array
    ) -> Self:
        """With some means (K, d) replaced, and some columns (G, d) left with only a variance."""
        scatter = self.scatter * ~(uncorrelated[:, :, None] | uncorrelated[:, None, :])
        origin, shift = np.where(at_means, means, self.origin), self.shift * ~at_means
        result = replace(self, origin=origin, shift=shift, scatter=scatter)
        result.squares[...] += uncorrelated * variances * self.per_scatter(self.weight)[:, None]
        return result

    def _merged(self, other: "Moments") -> Self:
        mine, theirs = self.support, other.support
        share = ratio(theirs, mine + theirs)
        origin = np.where(mine > 0, self.origin, other.origin)
        gap = np.where(theirs > 0, (other.origin - origin) + (other.shift - self.shift), 0.0)
        return replace(
            self,
            count=self.count + other.count,
            weight=self.weight + other.weight,
            observed=self.observed + other.observed,
            origin=origin,
            shift=self.shift + share * gap,
            **self._with_scatter_of(other, gap * np.sqrt(mine * share)),
        )

    def _with_scatter_of(self, other: Any, gaps: Array) -> dict[str, Any]:
        """The fields that hold both scatters, and that of ``gaps`` (K, d) between the means."""
        scatter = self.outer(gaps)
        scatter += self.scatter
        scatter += other.scatter
        return {"scatter": scatter}

    def regroup(self, positions: Array, n_classes: int) -> Self:
        """The same statistics at ``positions`` in a longer list of classes."""
        return self._map_classes(lambda values: spread_out(values, positions, n_classes))

    def select(self, classes: Array) -> Self:
        return self._map_classes(lambda values: values[classes])

    def reweighted(self, factors: Array) -> Self:
        """As if each row's weight had been multiplied by its class's of ``factors`` (K,)."""
        return replace(self, weight=self.weight * factors, scatter=(self.scatter.T * factors).T)

    def reduced_to(self, kind: type["Moments"]) -> "Moments":
        """From full moments to those that ``kind`` would have gathered from complete rows."""
        scatter = self.squares.copy() if kind is DiagonalMoments else self.scatter
        scatter = scatter.sum(axis=0, keepdims=True) if kind is TiedMoments else scatter
        return kind(**self._per_class(lambda values: values), scatter=scatter)

    def _per_class(self, change: Callable[[Array], Array]) -> dict[str, Any]:
        names = "count", "weight", "observed", "origin", "shift"
        return {name: change(getattr(self, name)) for name in names}

    def _map_classes(self, change: Callable[[Array], Array]) -> Self:
        return replace(self, **self._per_class(change), scatter=change(self.scatter))


@record("full")
class FullMoments(Moments):
    """A scatter matrix for each class: shape (K, d, d)."""

    kind = "full"

    @staticmethod
    def scatter_shape(n_classes: int, n_features: int) -> tuple[int, ...]:
        return n_classes, n_features, n_features

    @staticmethod
    def products(rows: Array, codes: Array, weights: Array | None, members: Any) -> Array:
        rows = _weighted(rows, weights)
        if (codes[1:] < codes[:-1]).any():
            order = codes.argsort(kind="stable")
            rows, codes = gather(rows, order), codes.take(order)
        result = np.empty((members.shape[0], rows.shape[1], rows.shape[1]))
        starts = codes.searchsorted(np.arange(len(result), dtype=codes.dtype)).tolist()
        for out, start, stop in zip(result, starts, [*starts[1:], len(rows)]):
            out[...] = product(rows[start:stop].T, rows[start:stop])
        return result

    @staticmethod
    def outer(rows: Array) -> Array:
        return np.einsum("ki,kj->kij", rows, rows)


@record("tied")
class TiedMoments(Moments):
    """One scatter matrix, summed over the classes: shape (1, d, d)."""

    kind = "tied"

    @staticmethod
    def scatter_shape(n_classes: int, n_features: int) -> tuple[int, ...]:
        return 1, n_features, n_features

    @staticmethod
    def products(rows: Array, codes: Array, weights: Array | None, members: Any) -> Array:
        return TiedMoments.outer(_weighted(rows, weights))

    @staticmethod
    def outer(rows: Array) -> Array:
        return product(rows.T, rows)[None]

    @staticmethod
    def owner(classes: slice) -> slice:
        return slice(None)

    def per_scatter(self, values: Array) -> Array:
        return values.sum(axis=0, keepdims=True)

    def _map_classes(self, change: Callable[[Array], Array]) -> Self:
        return replace(self, **self._per_class(change))


@record("diag")
class DiagonalMoments(Moments):
    """Sums of squares alone, each over the rows that have the feature: shape (K, d)."""

    kind = "diag"

    @staticmethod
    def scatter_shape(n_classes: int, n_features: int) -> tuple[int, ...]:
        return n_classes, n_features

    @staticmethod
    def products(rows: Array, codes: Array, weights: Array | None, members: Any) -> Array:
        if weights is not None and not weights.all():
            rows = rows * (weights > 0)[:, None]  # or an overflow there would give NaN
        return weighted_sums(members, np.square(rows))

    @staticmethod
    def outer(rows: Array) -> Array:
        return rows * rows

    @property
    def support(self) -> Array:
        return self.observed

    @property
    def squares(self) -> Array:
        return self.scatter

    @lazy
    def is_complete(self) -> bool:
        return bool((self.observed.min(axis=1) >= self.weight).all() and self.weight.all())

    @property
    def observed_rows(self) -> Array:
        """The rows that have each feature: shape (K, d)."""
        return ratio(self.observed, self.weight[:, None]) * self.rows[:, None]

    @lazy
    def trust(self) -> Array:
        """Below 1 where a class has too few values of a feature to go by: shape (K, d)."""
        needed = np.minimum(_FEWEST_VALUES, self.rows / 2)[:, None]
        return np.minimum(ratio(self.observed_rows, needed), 1.0)

    @property
    def means(self) -> Array:
        """What is not trusted is taken from all rows together, which gives no evidence."""
        means = self.origin + self.shift
        if self.is_complete or self.trust.min() == 1:
            return means
        centre, offsets = self.centre()
        return np.where(self.trust < 1, centre + self.trust * offsets, means)

    def variances(self, ddof: int) -> tuple[Array, Array]:
        if self.is_complete:
            return super().variances(ddof)
        rows, n_means = self.observed_rows, (self.observed > 0).sum(axis=0)
        own = self.scatter / divisor(self.observed, rows, ddof)
        pooled = self.scatter.sum(axis=0) / divisor(
            self.observed.sum(axis=0), rows.sum(axis=0), n_means * ddof
        )
        if self.trust.min() < 1:
            doubt = (1 - self.trust) * (pooled + self.between_variances() - own)
            own += doubt
            pooled += ratio((self.observed * doubt).sum(axis=0), self.observed.sum(axis=0))
        return own, pooled


KINDS: dict[str, type[Moments]] = {
    "full": FullMoments,
    "tied": TiedMoments,
    "diag": DiagonalMoments,
}


def _weighted(rows: Array, weights: Array | None) -> Array:
    return rows if weights is None else rows * np.sqrt(weights)[:, None]


def divisor(weight: Array, rows: Array, lost_rows: Array | int) -> Array:
    """The weight left after ``lost_rows``; all of it where no more would remain."""
    if np.any(lost_rows):
        weight = np.where(rows > lost_rows, weight * ratio(rows - lost_rows, rows), weight)
    return np.where(weight > 0, weight, 1.0)


def merge_moments(first: Moments, second: Moments) -> Moments:
    return first.merge(second)


def require_memory_for_moments(kind: type[Moments], n_gaussians: int, n_features: int) -> None:
    require_memory(
        8 * _COPIES_OF_SCATTER * prod(kind.scatter_shape(n_gaussians, n_features)),
        f"A {kind.kind} covariance of {n_features:,} features, for {n_gaussians:,} Gaussians,",
        "Use a Gaussian model with covariance_type='diag', or fewer features.",
    )
