"""Images as users pass them: one array, a stack or a list, with or without bands."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from .._data.tables import NUMERIC, is_dask, refuse_dask
from .._runtime.arrays import Array

# Floats beyond this size are not on the scale [0, 1].
_UNIT_SCALE = 2.0
_COLOUR_HINT = " If an image has colour or bands, say where with channel_axis."


@dataclass(frozen=True)
class Batch:
    """Arrays, and the container that they came in."""

    items: list[Any]
    form: str  # "single", "stack" or "list"

    def like(self, results: list[Any]) -> Any:
        """One result for each item, in the same kind of container."""
        if self.form == "single":
            return results[0]
        return np.stack(results) if self.form == "stack" else results


def read_batch(data: Any, ndim: int, name: str) -> Batch:
    """Split ``data`` into arrays of ``ndim`` dimensions, without loading maps or Dask arrays."""
    is_ragged = isinstance(data, np.ndarray) and data.dtype.kind == "O" and data.ndim == 1
    if (is_ragged or isinstance(data, list | tuple)) and len(data) and np.ndim(data[0]) >= ndim:
        batch = Batch([_array(item) for item in data], "list")
    else:
        array = _array(data)
        is_stack = array.ndim == ndim + 1 and len(array)
        batch = Batch(list(array), "stack") if is_stack else Batch([array], "single")
    for item in batch.items:
        if item.ndim != ndim:
            hint = _COLOUR_HINT if name == "images" and ndim == 2 else ""
            hint = " With channel_axis, an image has 3." if ndim == 3 else hint
            raise ValueError(
                f"The {name} must have {ndim} dimensions each; got shape {item.shape}.{hint}"
            )
    return batch


def _array(item: Any) -> Any:
    return item if is_dask(item) or np.ma.is_masked(item) else np.asarray(item)


def read_images(
    images: Any, channel_axis: Any, patch_size: tuple[int, int] | None, lazy: bool = False
) -> Batch:
    """Views of shape (H, W, bands), each at least as large as ``patch_size``."""
    if channel_axis is not None and not (
        isinstance(channel_axis, Integral) and -3 <= int(channel_axis) < 3
    ):
        raise ValueError(
            f"channel_axis must be None or an axis of one image, -3 to 2; got {channel_axis!r}."
        )
    batch = read_batch(images, 2 if channel_axis is None else 3, "images")
    views = []
    for image in batch.items:
        if not lazy:
            refuse_dask(image, "This method")
        if image.dtype.kind not in NUMERIC:
            raise ValueError(f"Images must hold real numbers, not {image.dtype}.")
        view = image[:, :, None] if channel_axis is None else np.moveaxis(image, channel_axis, -1)
        if not view.size or (patch_size and (np.less(view.shape[:2], patch_size)).any()):
            hint = _COLOUR_HINT if batch.form == "stack" and channel_axis is None else ""
            raise ValueError(
                f"An image of shape {view.shape[:2]} is smaller than the patch, {patch_size}.{hint}"
            )
        views.append(view)
    if len(bands := {view.shape[2] for view in views}) > 1:
        raise ValueError(f"The images have different numbers of bands: {sorted(bands)}.")
    return Batch(views, batch.form)


def read_masks(masks: Any, images: Batch) -> list[Array]:
    """One 2-D array of labels for each image."""
    items = read_batch(masks, 2, "masks").items
    shapes = [[item.shape[:2] for item in group] for group in (items, images.items)]
    if shapes[0] != shapes[1]:
        described = [
            f"{len(group)} of shape {' or '.join(map(str, dict.fromkeys(group)))}"
            for group in shapes
        ]
        hint = _COLOUR_HINT if images.form == "stack" else ""
        raise ValueError(
            "Each image needs a mask of its own shape. "
            f"Masks: {described[0]}; images: {described[1]}.{hint}"
        )
    for item in items:
        refuse_dask(item, "This method")
    return items


def pair(name: str, value: Any, wildcard: bool = False) -> tuple[int, int]:
    """A size as (rows, columns). With ``wildcard``, one of them may be -1."""
    sizes: Any = (value, value) if isinstance(value, Integral) else value
    if not valid_sizes(sizes, 2, wildcard):
        raise ValueError(f"{name} must be a positive integer or a pair of them; got {value!r}.")
    return int(sizes[0]), int(sizes[1])


def valid_sizes(sizes: Any, length: int, wildcard: bool) -> bool:
    if np.shape(sizes) != (length,):
        return False
    if not all(isinstance(size, Integral) and not isinstance(size, bool) for size in sizes):
        return False
    return all(size >= 1 or size == -1 for size in sizes) and list(sizes).count(-1) <= wildcard


def divisor(dtype: Any, rescale: bool) -> float:
    """What pixels are divided by, as in MATLAB's ``im2double``."""
    is_scaled = rescale and dtype.kind == "u" and dtype.itemsize <= 2
    return float(np.iinfo(dtype).max) if is_scaled else 1.0


def scale_of(dtype: Any, rescale: bool, peak: float) -> str:
    """A name for the scale of pixels whose largest magnitude, before rescaling, is ``peak``."""
    if divisor(dtype, rescale) == 1:
        return "raw" if peak > _UNIT_SCALE else "small"  # which may pass for rescaled
    if dtype.itemsize == 1:
        return "uint8"
    return "uint8 as uint16" if 0 < peak < 256 else "uint16"


def refuse_mixed_scales(scales: set[str]) -> None:
    partly_rescaled = "raw" in scales and scales - {"raw", "small"}
    if partly_rescaled or (scales >= {"uint8", "uint8 as uint16"} and "uint16" not in scales):
        raise ValueError(
            "The images are on different scales: uint8 pixels are divided by 255 and uint16 ones "
            "by 65535, while those of other dtypes are taken as they are. Use one dtype for "
            "fitting and predicting, or set rescale=False."
        )


def peak_of(pixels: Array) -> float:
    """The largest magnitude, NaN aside. Infinity is an error."""
    peak = max(float(np.fmax.reduce(pixels, axis=None)), -float(np.fmin.reduce(pixels, axis=None)))
    if peak == np.inf:
        raise ValueError("An image contains infinity. Use NaN for a pixel that has no value.")
    return peak


def has_data(raw: Array, nodata: float | None) -> Array | None:
    """Of pixels (H, W, bands), those with data; None if all have."""
    values, holes = np.asarray(raw), np.zeros(raw.shape[:2], dtype=bool)
    if np.ma.is_masked(raw):
        holes |= np.ma.getmaskarray(raw).any(axis=2)
    if values.dtype.kind == "f" and np.isnan(values.max()):
        holes |= np.isnan(values).any(axis=2)
    if nodata is not None:
        marker = values.dtype.type(nodata) if values.dtype.kind == "f" else nodata
        # In 8 bits every value is an ordinary colour in some band, so all bands must agree.
        holes |= (np.all if values.dtype.itemsize == 1 else np.any)(values == marker, axis=2)
    return ~holes if holes.any() else None
