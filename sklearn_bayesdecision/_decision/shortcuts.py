"""Faster ways to a model's answers that change none of them.

``predict`` needs only the winner. So rows can be scored in float32, and just those whose margin is
within the rounding bound are scored again in float64. Sparse rows can skip their zeros.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .posterior import best_class

# Beyond these sizes, squares leave the range of float32.
_FLOAT32_RANGE = 1e-12, 1e12


def rounding_bound(n_terms: int) -> float:
    """Of a float32 sum of products, over the sum of their sizes; its inputs were rounded too."""
    return (n_terms + 8) * 2.0**-24


def suits_float32(sizes: Array) -> bool:
    sizes = sizes[sizes != 0]
    return bool(len(sizes) and _FLOAT32_RANGE[0] < sizes.min() and sizes.max() < _FLOAT32_RANGE[1])


def largest_finite(values: Array) -> float:
    """In size. A class with no prior has a constant of -inf, which no rounding changes."""
    return float(abs(values).max(where=np.isfinite(values), initial=0.0))


class Shortcut(ABC):
    """Of a model's scores (K, n), priors included."""

    most_stretch = 3  # how many times longer than the model's own its chunks may be

    @abstractmethod
    def pays_in_float32(self, X: Array) -> bool: ...

    @abstractmethod
    def rough_scores(self, X: Array) -> tuple[Array, Array]:
        """The scores in float32, and a bound on the error of each row's: (n,), or one for all."""

    def of_sparse(self, matrix: Any) -> Callable[[Any], Array] | None:
        """A function from slices of this CSR matrix to their scores, if that beats dense rows."""
        return None

    def winners(self, X: Array, exact_scores: Callable[[Array], Array]) -> Array:
        """``best_class(exact_scores(X))``."""
        if not self.pays_in_float32(X):
            return self.exact_winners(X, exact_scores)
        best, is_sure = _sure_winners(*self.rough_scores(X))
        if len(unsure := np.flatnonzero(~is_sure)):
            best[unsure] = self.exact_winners(X[unsure], exact_scores)
        return best

    def exact_winners(self, X: Array, exact_scores: Callable[[Array], Array]) -> Array:
        return best_class(exact_scores(X))


def _sure_winners(scores: Array, error: Array) -> tuple[Array, Array]:
    """Each row's winner, and whether it leads by more than twice the error. NaN never does.

    It may overwrite ``scores``.
    """
    if len(scores) <= 2:
        margin = scores[-1] - (scores[0] if len(scores) == 2 else 0)
        return best_class(scores), abs(margin) > 2 * error
    if scores.strides[0] == scores.itemsize:  # each row's scores lie together
        by_row, starts = np.ascontiguousarray(scores.T), np.arange(0, scores.size, len(scores))
        best = by_row.argmax(axis=1)
        top = by_row.take(starts + best)
        by_row.put(starts + best, -np.inf)
        return best, top - by_row.take(starts + by_row.argmax(axis=1)) > 2 * error
    contends = (scores >= scores.max(axis=0) - 2 * error).view(np.uint8)
    index = np.min_scalar_type(len(scores))
    best = (contends * np.arange(len(scores), dtype=index)[:, None]).max(axis=0)
    return best, contends.sum(axis=0, dtype=index) == 1
