"""Labelled rows, as the statistics see them: in memory or spread over a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from .._runtime.arrays import Array, gather
from .sparse import SparseRows

R = TypeVar("R")


class Rows(Protocol):
    """Rows that can be summarised part by part."""

    @property
    def n_rows(self) -> int:
        """The number of rows with a non-zero weight."""

    @property
    def n_features(self) -> int: ...

    @property
    def n_classes(self) -> int: ...

    def reduce(self, summarise: Callable[["Table"], R], merge: Callable[[R, R], R]) -> R:
        """Summarise each part and merge the summaries."""

    def map(self, change: Callable[["Table"], "Table"]) -> Self:
        """These rows, with each part changed."""


@dataclass(frozen=True)
class Table:
    """Rows in memory: ``X`` of any real dtype and order, class indices, and optional weights.

    ``X`` may be ``SparseRows``, so read it in chunks: by ``take``, by indexing or by ``map_rows``.
    """

    X: Array
    codes: Array
    weights: Array | None
    n_classes: int

    @property
    def n_rows(self) -> int:
        return len(self.X) if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def n_features(self) -> int:
        return self.X.shape[1]

    def reduce(self, summarise: Callable[["Table"], R], merge: Callable[[R, R], R]) -> R:
        return summarise(self)

    def map(self, change: Callable[["Table"], "Table"]) -> "Table":
        return change(self)

    def take(self, rows: Array | slice) -> "Table":
        """A chunk of the rows, always dense."""
        X = self.X[rows] if isinstance(rows, slice) else gather(self.X, rows)
        return self._with(X, rows)

    def subset(self, rows: Array | slice) -> "Table":
        """Any number of the rows, which stay sparse if they are."""
        if isinstance(self.X, SparseRows):
            return self._with(self.X.subset(rows), rows)
        return self.take(rows)

    def _with(self, X: Any, rows: Array | slice) -> "Table":
        weights = None if self.weights is None else self.weights[rows]
        return Table(X, self.codes[rows], weights, self.n_classes)

    def by_class(self) -> tuple[Array, Array]:
        """The numbers of the rows that count, sorted by class, and each class's bounds in them."""
        order = np.argsort(self.codes, kind="stable")
        if self.weights is not None and not self.weights.all():
            order = order[self.weights[order] > 0]
        classes = np.arange(self.n_classes + 1, dtype=self.codes.dtype)
        return order, self.codes.take(order).searchsorted(classes)

    def class_totals(self) -> Array:
        """Each class's count of rows with a non-zero weight, and its weight: shape (2, K)."""
        weight = np.bincount(self.codes, self.weights, self.n_classes)
        if self.weights is None:
            return np.array([weight, weight], dtype=np.float64)
        return np.array([np.bincount(self.codes, self.weights > 0, self.n_classes), weight])
