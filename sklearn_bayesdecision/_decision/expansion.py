"""Shortcuts for scores that are sums of a term for each column: linear, or with squares too."""

from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from .._data.sparse import without_duplicates
from .._runtime.arrays import Array, centred, is_moderate, reduce_columns, thin_product
from .._runtime.chunks import row_slices
from .._runtime.lazy import lazy
from .posterior import best_class, by_class
from .shortcuts import Shortcut, largest_finite, rounding_bound, suits_float32

# Fewer multiplications than this, or fewer inputs and scores, do not repay the checks.
_LEAST_WORK, _LEAST_VALUES = 2**19, 2**17
# The rounding bound grows with a sum's length, so longer ones are taken in parts.
_LONGEST_SUM = 384
_UNDERFLOW = 1e-20  # sums smaller than this may have lost inputs that float32 cannot hold


def _in_parts(coef: Array, Z: Array) -> Array:
    """``thin_product``, as the sum of those of runs of columns."""
    parts = (thin_product(coef[:, at], Z[:, at]) for at in row_slices(Z.shape[1], _LONGEST_SUM))
    return reduce(iadd, parts)


def _bound_in_parts(n_features: int) -> float:
    return rounding_bound(min(n_features, _LONGEST_SUM) + n_features // _LONGEST_SUM + 1)


class Expansion(Shortcut):
    """The scores ``constant + terms[0] @ z + terms[1] @ z**2``, for z the row less ``origin``."""

    most_stretch = 8

    def __init__(self, constant: Array, terms: list[Array], origin: Array | None) -> None:
        self.constant, self.terms, self.origin = constant[:, None], terms, origin  # terms: (K, d)

    def of_sparse(self, matrix: Any) -> Callable[[Any], Array] | None:
        (n_rows, n_features), n_classes, values = matrix.shape, len(self.constant), matrix.data
        # In the time of a dense multiplication: a sparse one takes 11, finding a stored value 90,
        # and making a value dense 45.
        is_faster = (11 * n_classes + 90) * len(values) < (n_classes + 45) * n_rows * n_features
        if self.origin is not None or not is_faster:
            return None
        if not -1e30 < float(values.min(initial=0)) <= float(values.max(initial=0)) < 1e30:
            return None  # missing or far values need the careful way
        return self._sparse_scores

    @lazy
    def _by_feature(self) -> list[Array]:
        return [np.ascontiguousarray(term.T) for term in self.terms]

    def _sparse_scores(self, rows: Any) -> Array:
        if len(self.terms) == 2 or rows.dtype != np.float64:
            rows = without_duplicates(rows).astype(np.float64, copy=False)
        scores = rows @ self._by_feature[0]
        if len(self.terms) == 2:
            scores += rows.power(2) @ self._by_feature[1]
        scores = by_class(scores)
        scores += self.constant
        return scores


class LinearShortcut(Expansion):
    """Of scores with no squares. A single one is the margin between two classes."""

    @lazy
    def _in_float32(self) -> tuple[Array, Array, Array, Array | None] | None:
        """The coefficients, their sizes, the constant, and an origin that float32 holds exactly."""
        (coef,), constant, origin = self.terms, self.constant, self.origin
        if not suits_float32(abs(coef).max(axis=0)):
            return None
        if origin is not None:
            origin = origin.astype(np.float32)
            constant = constant + (coef @ (origin - self.origin))[:, None]
        coef = np.asfortranarray(coef, np.float32)
        return coef, abs(coef), constant.astype(np.float32), origin

    def pays_in_float32(self, X: Array) -> bool:
        n_scores, n_features = self.terms[0].shape
        if X.dtype == np.float32:
            is_cheap = n_scores * n_features >= 12
        else:  # the rows must be rounded first
            is_cheap = n_scores >= min(10 + n_features // 2, 28)
        is_large = len(X) * (n_features + n_scores) > _LEAST_VALUES * (1 if n_scores >= 10 else 2)
        return is_cheap and is_large and bool(self._in_float32)

    def rough_scores(self, X: Array) -> tuple[Array, Array]:
        assert self._in_float32 is not None
        coef, sizes, constant, origin = self._in_float32
        Z = X if origin is None else X - origin
        Z = Z.astype(np.float32, copy=False)
        # A row with NaN gets no winner, so it need not spoil the bound for the others.
        peaks = np.fmax(reduce_columns(np.fmax, Z), -reduce_columns(np.fmin, Z))
        scores = _in_parts(coef, Z)
        scores += constant
        size = sizes.dot(peaks).max() + largest_finite(constant) + _UNDERFLOW
        return scores, np.array(_bound_in_parts(X.shape[1]) * size, np.float32)

    def exact_winners(self, X: Array, exact_scores: Callable[[Array], Array]) -> Array:
        scores = thin_product(self.terms[0], centred(X, self.origin))
        if not is_moderate(scores):
            return best_class(exact_scores(X))
        scores += self.constant
        return best_class(scores)


class DiagonalShortcut(Expansion):
    """Of scores with squares. One far value can make those large, so each row has its own bound."""

    @lazy
    def _in_float32(self) -> tuple[Array, Array] | None:
        """The terms. Under the second are two rows of weights on z**2, which bound their sizes."""
        sizes = np.array([abs(term).max(axis=0) for term in self.terms])
        if not suits_float32(sizes[0]) or not suits_float32(np.sqrt(sizes[1])):
            return None
        # By Cauchy and Schwarz, in units in which every column's largest coefficient is 1.
        length = np.square(self.terms[0] / np.where(sizes[0], sizes[0], 1)).sum(axis=1).max()
        sizes[0] = length * sizes[0] ** 2
        linear, squares = self.terms[0], np.vstack([self.terms[1], sizes])
        return np.asfortranarray(linear, np.float32), np.asfortranarray(squares, np.float32)

    def pays_in_float32(self, X: Array) -> bool:
        n_classes = len(self.constant)
        is_cheap = n_classes >= 8 or (X.dtype == np.float32 and X.shape[1] >= 8)
        is_large = X.size * (n_classes + 4) + 6 * n_classes * len(X) > _LEAST_WORK
        return is_cheap and is_large and bool(self._in_float32)

    def rough_scores(self, X: Array) -> tuple[Array, Array]:
        assert self._in_float32 is not None
        linear, squares = self._in_float32
        Z = (X if self.origin is None else X - self.origin).astype(np.float32, copy=False)
        scores, of_squares = _in_parts(linear, Z), _in_parts(squares, np.square(Z))
        scores += of_squares[:-2]
        scores += self.constant.astype(np.float32)
        size = np.sqrt(of_squares[-2]) + of_squares[-1] + largest_finite(self.constant)
        return scores, _bound_in_parts(X.shape[1]) * size
