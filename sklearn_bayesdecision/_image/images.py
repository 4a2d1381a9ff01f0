"""Images as users pass them: one array, a stack or a list, with or without bands."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from .._data.tables import NUMERIC, is_dask
from .._runtime.arrays import Array

COLOUR_HINT = " If an image has colour or bands, say where with channel_axis."

Window: TypeAlias = tuple[slice, ...]


@dataclass(frozen=True)
class StoredView:
    """One image of a Zarr or HDF5 array, which is read or written only a window at a time."""

    array: Any
    index: tuple[int, ...] = ()  # its place in a stack
    channel_axis: int | None = None  # shown last; one past the last axis adds a single band

    @property
    def shape(self) -> tuple[int, ...]:
        shape = list(self.array.shape[len(self.index) :])
        if self.channel_axis is not None:
            shape.append(shape.pop(self.channel_axis) if self.channel_axis < len(shape) else 1)
        return tuple(shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.array.dtype)

    def __getitem__(self, window: Window) -> Array:
        axis = self.channel_axis
        if axis is None or axis == len(self.array.shape) - len(self.index):
            values = np.asarray(self.array[*self.index, *window])
            return values if axis is None else values[..., None]
        values = self.array[*self.index, *window[:axis], slice(None), *window[axis:]]
        return np.moveaxis(np.asarray(values), axis, -1)

    def __setitem__(self, window: Window, values: Array) -> None:
        self.array[*self.index, *window] = values


Image: TypeAlias = Array | StoredView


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


def read_batch(data: Any, ndim: int, name: str, hint: str = "") -> Batch:
    """Split ``data`` into arrays of ``ndim`` dimensions, loading none that is on disk or lazy."""
    is_ragged = isinstance(data, np.ndarray) and data.dtype.kind == "O" and data.ndim == 1
    if (is_ragged or isinstance(data, list | tuple)) and len(data) and np.ndim(data[0]) >= ndim:
        batch = Batch([as_sliceable(item) for item in data], "list")
    elif (array := as_sliceable(data)).ndim == ndim + 1 and array.shape[0]:
        batch = Batch(unstacked(array), "stack")
    else:
        batch = Batch([array], "single")
    for item in batch.items:
        if item.ndim != ndim:
            raise ValueError(
                f"The {name} must have {ndim} dimensions each; got shape {item.shape}.{hint}"
            )
    return batch


def as_sliceable(item: Any) -> Any:
    """A numpy array, unless making one would load a Dask, Zarr or HDF5 array or drop a mask."""
    if is_dask(item) or isinstance(item, StoredView) or np.ma.is_masked(item):
        return item
    is_stored = hasattr(item, "chunks") and hasattr(item, "attrs") and not hasattr(item, "dims")
    return StoredView(item) if is_stored else np.asarray(item)


def unstacked(stack: Any) -> list[Any]:
    if isinstance(stack, StoredView):
        return [StoredView(stack.array, (i,)) for i in range(stack.shape[0])]
    return list(stack)


def read_images(
    images: Any,
    channel_axis: Any,
    patch_size: tuple[int, int] | None = None,
    *,
    ndim: int = 2,
    lazy: bool = False,
) -> Batch:
    """Views with ``ndim`` axes and then the bands, each at least as large as ``patch_size``."""
    if channel_axis is None:
        batch = read_batch(images, ndim, "images", COLOUR_HINT)
    elif isinstance(channel_axis, Integral) and -ndim - 1 <= int(channel_axis) <= ndim:
        batch = read_batch(images, ndim + 1, "images", " With channel_axis, one holds the bands.")
    else:
        raise ValueError(
            f"channel_axis must be None or an axis of one image, {-ndim - 1} to {ndim}; "
            f"got {channel_axis!r}."
        )
    views = []
    for image in batch.items:
        if not lazy and is_dask(image):
            raise ValueError(
                "Only a segmenter's predictions take a Dask image. Pass a Zarr array or a memory "
                "map, which are read a tile at a time, or call .compute() on it."
            )
        if image.dtype.kind not in NUMERIC:
            raise ValueError(f"Images must hold real numbers, not {image.dtype}.")
        view = _bands_last(image, channel_axis, ndim)
        if not all(view.shape):
            raise ValueError(f"An image of shape {image.shape} is empty.")
        if patch_size and np.less(view.shape[:2], patch_size).any():
            hint = COLOUR_HINT if batch.form == "stack" and channel_axis is None else ""
            raise ValueError(
                f"An image of shape {view.shape[:2]} is smaller than the patch, {patch_size}.{hint}"
            )
        views.append(view)
    if len(bands := {view.shape[-1] for view in views}) > 1:
        raise ValueError(f"The images have different numbers of bands: {sorted(bands)}.")
    return Batch(views, batch.form)


def _bands_last(image: Any, channel_axis: int | None, ndim: int) -> Any:
    if isinstance(image, StoredView):
        axis = ndim if channel_axis is None else channel_axis % (ndim + 1)
        return StoredView(image.array, image.index, axis)
    return image[..., None] if channel_axis is None else np.moveaxis(image, channel_axis, -1)


def refuse_colour_as_stack(batch: Batch, channel_axis: int | None) -> None:
    """Nobody segments a stack of images that are up to four pixels wide."""
    if batch.form == "stack" and channel_axis is None:
        shape = (len(batch.items), *batch.items[0].shape[:-1])
        if shape[-1] <= 4 < min(shape[:-1]):
            raise ValueError(
                f"An array of shape {shape} would be read as a stack of {shape[0]} narrow images. "
                "If it is one image in colour, set channel_axis=-1, and give it a mask of one "
                "label for each pixel."
            )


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
