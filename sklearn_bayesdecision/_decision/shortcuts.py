"""Faster ways to a model's answers that change none of them.

``predict`` needs only the winner. So rows can be scored in float32, and just those whose margin is
within the rounding bound are scored again in float64. Sparse rows can skip their zeros.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.sparse import without_duplicates
from .._runtime.arrays import Array, thin_product
from .._runtime.lazy import lazy
from .posterior import best_class

# Fewer multiplications than this do not repay the checks.
_LEAST_WORK = 2**19
# Beyond these sizes, squares leave the range of float32.
_FLOAT32_RANGE = 1e-12, 1e12


def rounding_bound(n_terms: int) -> float:
    """Of a float32 sum of products, over the sum of their sizes; its inputs were rounded too."""
    return (n_terms + 8) * 2.0**-24


def suits_float32(sizes: Array) -> bool:
    sizes = sizes[sizes != 0]
    return bool(len(sizes) and _FLOAT32_RANGE[0] < sizes.min() and sizes.max() < _FLOAT32_RANGE[1])


class Shortcut(ABC):
    """Of a model's scores (K, n), priors included."""

    @abstractmethod
    def pays_in_float32(self, X: Array) -> bool: ...

    @abstractmethod
    def rough_scores(self, X: Array) -> tuple[Array, Array]:
        """The scores in float32, and a bound (n,) on the error of each row's."""

    def of_sparse(self, matrix: Any) -> Callable[[Any], Array] | None:
        """A function from slices of this CSR matrix to their scores, if that beats dense rows."""
        return None

    def winners(self, X: Array, exact_scores: Callable[[Array], Array]) -> Array:
        """``best_class(exact_scores(X))``."""
        if not self.pays_in_float32(X):
            return best_class(exact_scores(X))
        best, is_sure = _sure_winners(*self.rough_scores(X))
        if len(unsure := np.flatnonzero(~is_sure)):
            best[unsure] = best_class(exact_scores(X[unsure]))
        return best


def _sure_winners(scores: Array, error: Array) -> tuple[Array, Array]:
    """Each row's winner, and whether it leads by more than twice the error. NaN never does."""
    if len(scores) <= 2:
        margin = scores[-1] - (scores[0] if len(scores) == 2 else 0)
        return best_class(scores), abs(margin) > 2 * error
    contends = (scores >= scores.max(axis=0) - 2 * error).view(np.uint8)
    index = np.min_scalar_type(len(scores))
    best = (contends * np.arange(len(scores), dtype=index)[:, None]).max(axis=0)
    return best, contends.sum(axis=0, dtype=index) == 1


class Expansion(Shortcut):
    """The scores ``constant + linear @ z + squares @ z**2``, where z is the row less ``origin``."""

    def __init__(
        self, constant: Array, linear: Array, squares: Array | None, origin: Array | None
    ) -> None:
        self.constant, self.origin = constant[:, None], origin
        self.terms = [linear] if squares is None else [linear, squares]  # each (K, d)

    @lazy
    def _in_float32(self) -> tuple[list[Array], Array, np.float32] | None:
        """The terms; weights (2, d) on z**2 that bound each one's size; the constant's size."""
        sizes = np.array([abs(term).max(axis=0) for term in self.terms])
        if not suits_float32(sizes[0]) or not suits_float32(np.sqrt(sizes[-1])):
            return None
        # By Cauchy and Schwarz, in units in which every column's largest coefficient is 1.
        length = np.square(self.terms[0] / np.where(sizes[0], sizes[0], 1)).sum(axis=1).max()
        sizes[0] = length * sizes[0] ** 2
        terms = [np.asfortranarray(term, np.float32) for term in self.terms]
        constant = abs(self.constant).max(where=np.isfinite(self.constant), initial=0.0)
        return terms, np.asfortranarray(sizes, np.float32), np.float32(constant)

    def pays_in_float32(self, X: Array) -> bool:
        n_products = len(self.constant) * len(self.terms)
        is_cheap = n_products >= 24 or (X.dtype == np.float32 and X.shape[1] >= 8)
        return is_cheap and X.size * (n_products + 8) > _LEAST_WORK and bool(self._in_float32)

    def rough_scores(self, X: Array) -> tuple[Array, Array]:
        assert self._in_float32 is not None
        terms, weights, constant = self._in_float32
        Z = (X if self.origin is None else X - self.origin).astype(np.float32, copy=False)
        squares = np.square(Z)
        scores, sizes = thin_product(terms[0], Z), thin_product(weights, squares)
        size = np.sqrt(sizes[0]) + constant
        if len(terms) == 2:
            scores += thin_product(terms[1], squares)
            size += sizes[1]
        scores += self.constant.astype(np.float32)
        return scores, rounding_bound(X.shape[1]) * size

    def of_sparse(self, matrix: Any) -> Callable[[Any], Array] | None:
        n_classes, values = len(self.constant), matrix.data
        # A sparse product takes about as long for each term as a dense one does for 12.
        is_faster = 12 * n_classes * matrix.nnz < (12 + n_classes) * np.prod(
            matrix.shape, dtype=float
        )
        if self.origin is not None or not is_faster:
            return None
        if (
            values.dtype.kind == "f"
            and not -1e30 < values.min(initial=0) <= values.max(initial=0) < 1e30
        ):
            return None  # missing or far values need the careful way
        return self._sparse_scores

    @lazy
    def _by_feature(self) -> list[Array]:
        return [np.ascontiguousarray(term.T) for term in self.terms]

    def _sparse_scores(self, rows: Any) -> Array:
        rows = without_duplicates(rows).astype(np.float64, copy=False)
        scores = rows @ self._by_feature[0]
        if len(self.terms) == 2:
            scores += rows.power(2) @ self._by_feature[1]
        return np.add(scores.T, self.constant, order="C")
