"""Small array helpers that hide dtype and memory order from the rest of the core."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

EPS = float(np.finfo(np.float64).eps)

# numpy pays a toll for each innermost loop, so rows shorter than this are stored by column.
_SHORT_ROW = 24
# OpenBLAS multiplies products this small in place, where it would first repack larger ones.
_SLAB_VALUES = 2**15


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
    if isinstance(left, np.ndarray) and left.flags.forc and right.flags.forc:
        return np.dot(left, right)  # which releases the GIL, but copies strided arrays
    return left @ right


def thin_product(coef: Array, X: Array) -> Array:
    """``coef @ X.T`` for a Fortran-ordered ``coef`` with few rows."""
    if 1 < len(coef) <= min(7, X.shape[1] // 24) and len(X) >= 16:
        # With so few, repacking the rows would cost more than reading them once for each.
        return np.array([product(X, row) for row in np.ascontiguousarray(coef)])
    slab = max(_SLAB_VALUES // X.shape[1], 64)
    if len(X) <= 2 * slab:
        return product(coef, X.T)
    whole, out = len(X) // slab * slab, np.empty((len(coef), len(X)), coef.dtype)
    slabs = X[:whole].reshape(-1, slab, X.shape[1]).swapaxes(1, 2)
    np.matmul(coef, slabs, out=out[:, :whole].reshape(len(coef), -1, slab).swapaxes(0, 1))
    np.matmul(coef, X[whole:].T, out=out[:, whole:])
    return out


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
