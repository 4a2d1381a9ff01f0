"""Small array helpers that hide dtype and memory order from the rest of the core."""

from math import isfinite
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

EPS = float(np.finfo(np.float64).eps)

# numpy pays a toll for each innermost loop, so rows shorter than this are stored by column.
_SHORT_ROW, _LONG_ROW = 24, 2048
# OpenBLAS multiplies products this small in place, where it would first repack larger ones.
_SLAB_VALUES = 2**15
_LARGEST_HOLDING_GIL = 500  # numpy's matmul releases it only for larger results


def working_order(X: Array) -> Any:
    """The memory order, "C" or "F", in which arithmetic on the rows of ``X`` is fastest."""
    return "F" if X.shape[1] < _SHORT_ROW or abs(X.strides[0]) < abs(X.strides[1]) else "C"


def gather(X: Array, rows: Array) -> Array:
    """``X[rows]``, for row numbers."""
    if not isinstance(X, np.ndarray):  # sparse rows
        return X[rows]
    # ``take`` is the fastest gather, but would first copy all of a non-contiguous array.
    if X.flags.c_contiguous and X.flags.aligned:
        return X.take(rows, axis=0)
    if X.flags.f_contiguous and X.flags.aligned:
        return X.T.take(rows, axis=1).T
    return X[rows]


def take_rows(X: Array, rows: Array) -> Array:
    """``X[rows]`` as a new float64 array."""
    return gather(X, rows).astype(np.float64, copy=False)


def centred(X: Array, centre: Array | None) -> Array:
    """``X - centre`` in float64. With no centre this may be ``X`` itself."""
    if centre is None:
        # BLAS needs one axis to be contiguous.
        return X.astype(np.float64, copy=X.itemsize not in X.strides or min(X.strides) <= 0)
    return np.subtract(X, centre, dtype=np.float64, order=working_order(X))


def product(left: Any, right: Array) -> Array:
    """``left @ right``. With a small result, ``matmul`` would keep the other threads waiting."""
    is_small = left.shape[0] * (right.size // max(len(right), 1)) <= _LARGEST_HOLDING_GIL
    if is_small and isinstance(left, np.ndarray) and left.flags.forc and right.flags.forc:
        return np.dot(left, right)  # which releases the GIL, but copies strided arrays
    return left @ right


def weighted_sums(weights: Any, rows: Array) -> Array:
    """``weights @ rows`` for a few sets of weights (K, n), dense or sparse, on rows (n, d)."""
    if isinstance(weights, np.ndarray) and len(weights) <= 3 and rows.size > _SLAB_VALUES:
        return np.concatenate([product(own[None], rows) for own in weights])
    return product(weights, rows)


def thin_product(coef: Array, X: Array) -> Array:
    """``coef @ X.T`` for a Fortran-ordered ``coef`` with few rows."""
    (n_rows, n_features), n_results = X.shape, len(coef)
    if X.size < _SLAB_VALUES:
        return product(coef, X.T)
    slab = _SLAB_VALUES // n_features
    # With so few, repacking the rows would cost more than reading them from cache once for each.
    one_by_one = 1 < n_results <= min(3, n_features // 12)
    if one_by_one and (slab < 32 or n_results * n_rows <= _LARGEST_HOLDING_GIL):
        return np.array([product(X, row) for row in np.ascontiguousarray(coef)])
    if n_results == 6 or (n_results % 4 == 3 and n_results < 48 and not one_by_one):
        # BLAS works on four at once, and takes longer over an odd remainder than over a full set.
        padded = np.zeros((n_results + -n_results % 4, n_features), coef.dtype, "F")
        padded[:n_results] = coef
        return thin_product(padded, X)[:n_results]
    if not one_by_one and (n_results == 1 or slab < 64 or n_rows <= 2 * slab or n_results > 32):
        return product(coef, X.T)
    whole, out = n_rows // slab * slab, np.empty((n_results, n_rows), coef.dtype)
    slabs = X[:whole].reshape(-1, slab, n_features).swapaxes(1, 2)
    results = out[:, :whole].reshape(n_results, -1, slab).swapaxes(0, 1)
    if one_by_one:
        np.matmul(np.ascontiguousarray(coef)[:, None], slabs[:, None], out=results[:, :, None])
    else:
        np.matmul(coef, slabs, out=results)
    np.matmul(coef, X[whole:].T, out=out[:, whole:])
    return out


def reduce_columns(keep: np.ufunc, X: Array) -> Array:
    """``keep.reduce(X)`` for a minimum or a maximum, with short rows first laid end to end."""
    side_by_side = min(_LONG_ROW // X.shape[1], len(X) // 16)
    if X.flags.c_contiguous and side_by_side > 2:
        whole = len(X) // side_by_side * side_by_side
        ends = keep.reduce(X[:whole].reshape(-1, side_by_side * X.shape[1]))
        keep(ends, X[-side_by_side:].ravel(), out=ends)
        X = ends.reshape(side_by_side, -1)
    return keep.reduce(np.asfortranarray(X) if X.shape[1] < _SHORT_ROW else X)


def is_moderate(values: Array) -> bool:
    """Whether floats are finite, and their squares too. BLAS tells in half the time of a sum."""
    flat = values.ravel("K")
    return isfinite(flat.dot(flat))


def ratio(numerator: Array, denominator: Array) -> Array:
    """The quotient, or the numerator (zero in every use) where the denominator is zero."""
    return numerator / np.where(denominator > 0, denominator, 1.0)


def log(values: Array) -> Array:
    """The logarithm, with no warning for the -inf that zero gives."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def spread_out(values: Array, positions: Array, size: int, fill: float = 0) -> Array:
    """An array of ``size`` rows that holds ``values`` at ``positions`` and ``fill`` elsewhere."""
    result = np.full((size, *values.shape[1:]), fill, dtype=values.dtype)
    result[positions] = values
    return result


def refuse_infinity(X: Array) -> None:
    if np.isinf(X).any():
        raise ValueError("Input X contains infinity. Use NaN for a value that was not observed.")


def has_missing(X: Array) -> Array:
    """Which rows hold a NaN. Infinity is an error."""
    refuse_infinity(X)
    return np.asarray(np.isnan(X).any(axis=1))
