"""Labelled rows, as the statistics see them: in memory or spread over a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

import numpy as np

from .arrays import Array, gather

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
    """Rows in memory: ``X`` of any real dtype and order, class indices, and optional weights."""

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
        X = self.X[rows] if isinstance(rows, slice) else gather(self.X, rows)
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
