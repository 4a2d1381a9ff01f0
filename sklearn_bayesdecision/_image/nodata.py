"""Find the pixels that have no data: NaN, masked, or marked with a ``nodata`` value."""

from functools import reduce
from numbers import Real
from typing import Any

import numpy as np

from .._runtime.arrays import Array

# float32's largest number is a common marker, which files print to six digits or more.
_FLOAT32_END = 3.4028e38, 3.4029e38


def check_nodata(nodata: Any, dtype: np.dtype) -> None:
    """Refuse a marker that no pixel of this dtype could have."""
    if nodata is None:
        return
    if not isinstance(nodata, Real):
        raise ValueError(f"nodata must be a number or None; got {nodata!r}.")
    value = float(nodata)
    if dtype.kind == "f":
        largest = _FLOAT32_END[1] if dtype.itemsize == 4 else float(np.finfo(dtype).max)
        fits = abs(value) <= largest or np.isinf(value)
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        fits = value.is_integer() and low <= int(nodata) <= high  # type: ignore[call-overload]
    if not fits and not np.isnan(value):
        raise ValueError(
            f"nodata={nodata!r} cannot occur in an image of dtype {dtype}. If the image was "
            "converted, set nodata to the value that now marks such pixels, or to None."
        )


def missing_values(raw: Array, nodata: float | None) -> Array | None:
    """Which values of pixels (..., bands) are missing; None if none is."""
    values, marks = np.asarray(raw), []
    if np.ma.is_masked(raw):
        marks.append(np.ma.getmaskarray(raw))
    if values.dtype.kind == "f" and np.isnan(values.max()):
        marks.append(np.isnan(values))
    if nodata is not None and (marked := _is_marker(values, nodata)).any():
        # In 8 bits every value is an ordinary colour in some band, so all bands must agree.
        marks.append(marked & marked.all(axis=-1, keepdims=True) if raw.itemsize == 1 else marked)
    return reduce(np.logical_or, marks) if marks else None


def has_data(raw: Array, nodata: float | None) -> Array | None:
    """Which pixels (..., bands) have a value in every band; None if all have."""
    missing = missing_values(raw, nodata)
    return None if missing is None or not missing.any() else np.asarray(~missing.any(axis=-1))


def _is_marker(values: Array, nodata: float) -> Array:
    if values.dtype.kind != "f":
        return values == nodata
    marker = float(nodata)
    with np.errstate(over="ignore"):
        if _FLOAT32_END[0] <= abs(marker) <= _FLOAT32_END[1]:
            return values >= _FLOAT32_END[0] if marker > 0 else values <= -_FLOAT32_END[0]
        # The pixels or the marker may have been through float32, which rounds all but short values.
        is_exact = marker.is_integer() and not 2**24 < abs(marker) < _FLOAT32_END[0]
        if values.itemsize > 4 and not is_exact:
            return values.astype(np.float32) == np.float32(marker)
        return values == values.dtype.type(marker)


def describe_empty_bands(raw: Array, nodata: float | None) -> str | None:
    """A sentence on the bands of pixels (..., bands) that have no data while others have some."""
    if (missing := missing_values(raw, nodata)) is None:
        return None
    empty = missing.reshape(-1, raw.shape[-1]).all(axis=0)
    if empty.all() or not empty.any():
        return None
    bands = ", ".join(f"band {band}" for band in np.flatnonzero(empty)[:10])
    return (
        f"An image has no data in {bands} (counting from 0), and a pixel needs data in every "
        "band. Drop such bands, or fill them in."
    )
