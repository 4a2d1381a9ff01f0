"""``np.unique(values, return_inverse=True)`` for few distinct values, without the sort."""

from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.chunks import CHUNK_VALUES, row_slices

_SAMPLE = 2048
_SMALL_RANGE = 2**16
_POLARS_TEXT = "String", "Categorical", "Enum"


def code_type(n_values: int) -> np.dtype[Any]:
    """The smallest type for codes: short ones sort by radix, in linear time."""
    return np.dtype(np.uint8 if n_values < 2**8 else np.uint16 if n_values < 2**16 else np.intp)


def factorize(column: Any) -> tuple[Array, Array]:
    """The distinct values of a 1-D array or Series, in no set order, and each entry's index."""
    if hasattr(column, "iloc") and column.dtype.name == "category":  # pandas has coded it already
        used, codes = factorize(column.array.codes)
        values = np.asarray(column.array.categories)[used[used >= 0]]
        if len(values) < len(used):  # -1 is the code of a missing value
            values = np.insert(values.astype(object), used.argmin(), np.nan)
        return values, codes
    if hasattr(column, "iloc") and not (
        isinstance(column.dtype, np.dtype) and column.dtype != object
    ):
        codes, values = column.factorize(use_na_sentinel=False)
        return np.asarray(values), codes.astype(code_type(len(values)))
    if hasattr(column, "replace_strict") and str(column.dtype).startswith(_POLARS_TEXT):
        distinct = column.unique(maintain_order=True)
        codes = column.replace_strict(distinct, np.arange(len(distinct))).to_numpy()
        return np.asarray(distinct.to_list(), dtype=object), codes.astype(code_type(len(distinct)))
    values = np.asarray(column)
    if values.dtype.kind in "OT":
        return _by_hash(values.tolist())
    if not len(values):
        return values, np.zeros(0, dtype=np.uint8)
    return factorize_short_range(values) or _by_search(values)


def _by_hash(values: list[Any]) -> tuple[Array, Array]:
    index = {value: i for i, value in enumerate(dict.fromkeys(values))}
    codes = np.fromiter(map(index.__getitem__, values), code_type(len(index)), len(values))
    return np.fromiter(index, object, len(index)), codes


def factorize_short_range(values: Array) -> tuple[Array, Array] | None:
    """``factorize`` with the values sorted; None unless they are whole numbers in a short range."""
    if values.dtype.kind not in "fiub" or not len(values):
        return None
    low, high = values.min().item(), values.max().item()
    if not high - low < _SMALL_RANGE - 1:
        return None
    span = int(high - low) + 1
    if values.dtype.kind == "f":
        if max(-low, high) >= 2**31 or not ((whole := values.astype(np.int32)) == values).all():
            return None
    else:
        whole = values
    # Unsigned arithmetic wraps around, so the low bits alone give the right differences.
    short = code_type(span)
    offsets = whole.astype(short)
    if low:
        offsets -= short.type(int(low) % 2 ** (8 * short.itemsize))
    # The extremes are in use, and a sample most often shows that all between them are.
    if span <= 2 or np.count_nonzero(np.bincount(_sample(offsets))) == span:
        return np.array(range(int(low), int(low) + span), dtype=values.dtype), offsets
    used = np.zeros(span, dtype=bool)
    for rows in row_slices(len(offsets), CHUNK_VALUES):
        used |= np.bincount(offsets[rows], minlength=span) > 0
    distinct = np.array([int(low) + i for i in used.nonzero()[0].tolist()], dtype=values.dtype)
    return distinct, offsets if len(distinct) == span else recode(offsets, used.cumsum() - used)


def _by_search(values: Array) -> tuple[Array, Array]:
    """Look every entry up among the values of a sample, then sort only those not found."""
    known = np.unique(_sample(values))
    codes = np.empty(len(values), code_type(len(known)))
    found = np.empty(len(values), dtype=bool)
    for rows in row_slices(len(values), CHUNK_VALUES // 8):
        codes[rows] = known[:-1].searchsorted(values[rows])
        found[rows] = known.take(codes[rows]) == values[rows]
    if found.all():
        return known, codes
    others, other_codes = np.unique(values[~found], return_inverse=True)
    codes = codes.astype(code_type(len(known) + len(others)))
    codes[~found] = len(known) + other_codes
    return np.concatenate([known, others]), codes


def _sample(values: Array) -> Array:
    return values[:: len(values) // _SAMPLE | 1]


def recode(codes: Array, new_codes: Array) -> Array:
    """``new_codes[codes]`` in the smallest type."""
    if (new_codes == np.arange(len(new_codes))).all():
        return codes.astype(code_type(len(new_codes)), copy=False)
    return new_codes.astype(code_type(int(new_codes.max()) + 1))[codes]
