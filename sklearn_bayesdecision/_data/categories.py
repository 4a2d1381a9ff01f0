"""Categorical columns: which they are, their categories, and their codes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._histogram.counts import Categories, category_codes, category_union
from .._runtime.arrays import Array, refuse_infinity
from .factorize import factorize
from .tables import (
    as_numbers,
    column_numbers,
    columns_of,
    is_frame,
    is_missing,
    stack_columns,
)


def categorical_mask(features: Any, X: Any) -> Array:
    """Which columns of ``X`` the parameter ``categorical_features`` selects."""
    n_features = X.shape[1]
    if features is None:
        return np.array(
            [_holds_categories(c) for c in columns_of(X)] if is_frame(X) else [False] * n_features
        )
    if isinstance(features, str) and features == "all":
        return np.ones(n_features, dtype=bool)
    chosen = np.asarray(features)
    if chosen.dtype == bool and chosen.shape == (n_features,):
        return chosen
    if chosen.ndim == 1 and chosen.dtype.kind in "OU":
        names = list(X.columns) if is_frame(X) else []
        if unknown := [name for name in chosen.tolist() if name not in names]:
            raise ValueError(f"categorical_features names {unknown}, which are no columns of X.")
        return np.array([name in chosen.tolist() for name in names])
    are_indices = chosen.ndim == 1 and (chosen.dtype.kind in "iu" or not chosen.size)
    if are_indices and ((-n_features <= chosen) & (chosen < n_features)).all():
        return np.isin(np.arange(n_features), chosen.astype(int) % n_features)
    raise ValueError(
        "categorical_features must be 'all', column names, or indices or a boolean mask for the "
        f"{n_features} columns of X; got {features!r}."
    )


def _holds_categories(column: Any) -> bool:
    name = str(column.dtype).lower()
    if name == "object":  # numbers are stored like this too, once a None is among them
        return any(isinstance(value, str | bytes | bool | np.bool_) for value in column)
    return name.startswith(("str", "large_string", "categor", "dictionary", "enum", "bool"))


def find_categories(X: Any, mask: Array) -> Categories:
    if not mask.any():
        return [None] * len(mask)
    found = [factorize(c)[0] if chosen else None for c, chosen in zip(columns_of(X), mask)]
    return [None if values is None else _sorted_categories(values) for values in found]


def _sorted_categories(values: Array) -> Array:
    values = _plain(values)
    values = values[np.array([not is_missing(value) for value in values], dtype=bool)]
    return category_union(values, values[:0])


def _plain(values: Array) -> Array:
    """Python objects, which compare alike whatever array they came from."""
    if values.dtype.kind == "f":
        refuse_infinity(values)
    values = values.astype("M8[us]") if values.dtype.kind == "M" else values
    plain = (value.item() if isinstance(value, np.generic) else value for value in values)
    return np.fromiter(plain, object, len(values))


@dataclass(frozen=True)
class CategoryEncoder:
    """Turns a checked table into numbers. An unseen category becomes NaN: no evidence."""

    categories: Categories

    def __call__(self, X: Any) -> Array:
        if all(known is None for known in self.categories):
            return as_numbers(X)
        return stack_columns(X, self._encode)

    def _encode(self, j: int, column: Any) -> Array:
        known = self.categories[j]
        if known is None:
            return column_numbers(j, column)
        values, codes = factorize(column)
        return category_codes(_plain(values), known)[codes]
