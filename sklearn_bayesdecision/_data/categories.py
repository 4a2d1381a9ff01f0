"""Categorical columns: which they are, their categories, and their codes."""

import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np

from .._runtime.arrays import Array, refuse_infinity
from .factorize import factorize
from .sparse import SparseRows, without_duplicates
from .tables import (
    as_numbers,
    column_numbers,
    columns_of,
    is_frame,
    is_missing,
    is_pandas,
    stack_columns,
)

Categories: TypeAlias = list[Array | None]  # each feature's sorted categories; None if numeric

_CATEGORY_TYPES = ("str", "large_string", "categor", "dictionary", "enum", "bool")
_FEWEST_UNSEEN = 3  # to warn of


def categorical_mask(features: Any, X: Any) -> Array:
    """The columns of ``X`` that ``categorical_features`` selects, or whose type is categorical."""
    mask = (
        np.zeros(X.shape[1], dtype=bool)
        if features is None
        else selected_columns(features, X).copy()
    )
    if is_frame(X):
        dtypes = list(X.dtypes)
        names = {dtype: str(dtype).lower() for dtype in set(dtypes)}
        for j, dtype in enumerate(dtypes):
            if names[dtype] == "object":  # numbers are stored like this too, beside a None
                column = X.iloc[:, j] if is_pandas(X) else X[:, j]
                mask[j] |= any(isinstance(v, str | bytes | bool | np.bool_) for v in column)
            elif names[dtype].startswith(_CATEGORY_TYPES):
                mask[j] = True
    return mask


def selected_columns(features: Any, X: Any) -> Array:
    n_features = X.shape[1]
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


def find_categories(X: Any, mask: Array) -> Categories:
    """The sorted categories of the columns of a checked table that ``mask`` (d,) selects."""
    if not mask.any():
        return [None] * len(mask)
    if isinstance(X, SparseRows):
        matrix = without_duplicates(X.matrix.tocsc())
        stored = np.split(matrix.data, matrix.indptr[1:-1])
        columns = [np.append(values, 0) if len(values) < len(X) else values for values in stored]
    else:
        columns = columns_of(X)
    found = [factorize(column)[0] if chosen else None for column, chosen in zip(columns, mask)]
    return [None if values is None else _sorted(_present(_plain(values))) for values in found]


def _present(values: Array) -> list[Any]:
    return [value for value in values.tolist() if not is_missing(value)]


def _sorted(values: list[Any]) -> Array:
    """Numbers come before text. Equal values, such as 1 and 1.0, are one category."""

    def order(value: object) -> tuple[str, object]:
        return "" if isinstance(value, int | float | np.number) else type(value).__name__, value

    distinct = sorted(set(values), key=order)
    return np.fromiter(distinct, dtype=object, count=len(distinct))


def _plain(values: Array) -> Array:
    """Python objects, which compare alike whatever array they came from."""
    if values.dtype.kind == "f":
        refuse_infinity(values)
    values = values.astype("M8[us]") if values.dtype.kind == "M" else values
    plain = (value.item() if isinstance(value, np.generic) else value for value in values)
    return np.fromiter(plain, object, len(values))


def merge_categories(first: Categories, second: Categories) -> Categories:
    return [
        b if a is None else a if b is None else category_union(a, b) for a, b in zip(first, second)
    ]


def category_union(first: Array, second: Array) -> Array:
    """The categories in ``first``, and those in ``second`` that match none of them."""
    new = second[np.isnan(category_codes(second, first))]
    return _sorted([*first.tolist(), *new.tolist()]) if len(new) else first


def category_codes(values: Array, known: Array) -> Array:
    """Each value's position in ``known`` as a float, or NaN.

    A value that is not there matches the same value read another way: as text, or as float32.
    """
    positions = dict(zip(known.tolist(), range(len(known))))
    codes = np.array([positions.get(value, np.nan) for value in values.tolist()], dtype=np.float64)
    unmatched = [i for i in np.flatnonzero(np.isnan(codes)) if not is_missing(values[i])]
    kinds = {type(values[i]) for i in unmatched}
    if not kinds or kinds.union(map(type, positions)) in ({str}, {int}):
        return codes
    readings: dict[object, list[Any]] = {}
    for category in positions:
        readings.setdefault(plain_key(category), []).append(category)
    for i in unmatched:
        matches = [c for c in readings.get(plain_key(values[i]), []) if _is_reading(c, values[i])]
        if len(matches) > 1:  # the number 1 is "1" rather than "01"
            matches = [category for category in matches if str(category) == str(values[i])]
        if len(matches) == 1:
            codes[i] = positions[matches[0]]
    return codes


def plain_key(value: Any) -> Any:
    """What is left of a category in any reading: a number to float32's precision, or text."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    with suppress(ValueError), np.errstate(over="ignore"):
        return float(np.float32({"true": 1, "false": 0}.get(text.lower(), text)))
    return text.removesuffix(" 00:00:00")


def _is_reading(first: Any, second: Any) -> bool:
    """Whether two unequal values with one plain key are the same category."""
    if type(first) is type(second) and not isinstance(first, float):
        return False
    if any(isinstance(value, float) and value == plain_key(value) for value in (first, second)):
        return True
    with suppress(TypeError, ValueError):
        return float(first) == float(second)
    return True


@dataclass(frozen=True)
class CategoryEncoder:
    """Turns a checked table into numbers. An unseen category becomes NaN: no evidence."""

    categories: Categories
    watched: Collection[int] = ()  # the columns to warn of, if most of their values are unseen

    def __call__(self, X: Any) -> Array:
        if all(known is None for known in self.categories):
            return as_numbers(X)
        if isinstance(X, SparseRows):
            return cast(Array, _EncodedRows(X.matrix, self.categories))
        return stack_columns(X, self._encode)

    def _encode(self, j: int, column: Any) -> Array:
        known = self.categories[j]
        if known is None:
            return column_numbers(j, column)
        values, places = factorize(column)
        values = _plain(values)
        codes = category_codes(values, known)
        if j in self.watched and np.isnan(codes).any():
            sizes = np.bincount(places, minlength=len(values))
            unseen = np.isnan(codes) & [not is_missing(value) for value in values.tolist()]
            n_unseen, n_seen = sizes[unseen].sum(), sizes[~np.isnan(codes)].sum()
            if n_unseen > n_seen and n_unseen >= _FEWEST_UNSEEN:
                warnings.warn(
                    f"Column {getattr(column, 'name', j)!r} of X holds mostly categories that were "
                    f"unseen in training, such as {values[unseen][0]!r}, and these give no "
                    f"evidence. The known ones start with {known[:3].tolist()}.",
                    stacklevel=2,
                )
        return codes.take(places)


class _EncodedRows(SparseRows):
    """Sparse rows whose categories become codes as each chunk is made dense."""

    def __init__(self, matrix: Any, categories: Categories) -> None:
        super().__init__(matrix)
        self.categories = categories

    def __getitem__(self, index: Any) -> Array:
        columns = np.arange(self.shape[1])[index[1] if isinstance(index, tuple) else slice(None)]
        return CategoryEncoder([self.categories[j] for j in columns])(super().__getitem__(index))

    def subset(self, rows: Array | slice) -> SparseRows:
        return _EncodedRows(self.matrix[rows], self.categories)
