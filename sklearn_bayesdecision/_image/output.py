"""Where a segmenter's results go: a new array or the caller's ``out``, with a progress bar."""

import sys
from datetime import timedelta
from math import prod
from time import monotonic
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.memory import require_memory
from .images import Batch, StoredView

_BAR_WIDTH = 30
_SECONDS_BETWEEN_DRAWS = 0.1


def result_shapes(batch: Batch, empty: Array) -> list[tuple[int, ...]]:
    return [(*image.shape[:-1], *empty.shape[image.ndim - 1 :]) for image in batch.items]


def allocate(batch: Batch, empty: Array) -> Any:
    """An array for each image's result, which is like ``empty``, in the batch's container."""
    shapes = result_shapes(batch, empty)
    require_memory(
        sum(map(prod, shapes)) * empty.itemsize,
        f"A result of shape {shapes[0]}" + f" for each of {len(shapes)}" * (len(shapes) > 1),
        "Pass out=, a memory map or a Zarr array, or pass the image as a Dask array.",
    )
    if batch.form == "stack":
        return np.empty((len(shapes), *shapes[0]), empty.dtype)
    return batch.like([np.empty(shape, empty.dtype) for shape in shapes])


def targets(out: Any, batch: Batch, empty: Array, labels: Array | None) -> list[StoredView]:
    """Each image's part of ``out``, checked to take its ``labels``, or else its floats."""
    arrays = list(out) if isinstance(out, list | tuple) else [out]
    if not all(hasattr(a, "shape") and hasattr(a, "dtype") for a in arrays):
        raise ValueError("out must be an array, such as a memory map, or a list of them.")
    views = [StoredView(array) for array in arrays]
    if batch.form != "single" and not isinstance(out, list | tuple) and out.shape:
        views = [StoredView(out, (i,)) for i in range(out.shape[0])]
    if (given := [view.shape for view in views]) != (needed := result_shapes(batch, empty)):
        raise ValueError(
            f"out must have a place for each image's result: {len(needed)} of shape {needed[0]}; "
            f"got {len(given)} of shape {given[0] if given else None}."
        )
    for array, view, image in zip(arrays * len(views), views, batch.items):
        if not (view.dtype.kind == "f" if labels is None else _holds(view.dtype, labels)):
            what = "floats" if labels is None else f"the labels {labels.tolist()[:20]}"
            raise ValueError(f"out has dtype {view.dtype}, which cannot hold {what}.")
        if isinstance(array, np.ndarray):
            if not array.flags.writeable:
                raise ValueError("out is read-only.")
            if isinstance(image, np.ndarray) and np.may_share_memory(array, image):
                raise ValueError("out must not be the image: later tiles still read its pixels.")
    return views


def _holds(dtype: np.dtype, labels: Array) -> bool:
    try:
        with np.errstate(all="ignore"):
            stored = labels.astype(dtype).tolist()
    except (TypeError, ValueError, OverflowError):
        return False
    return all(a == b or (a != a and b != b) for a, b in zip(stored, labels.tolist()))


class Progress:
    """A bar with the time left, on the error stream, once the work has taken ``delay`` seconds."""

    def __init__(self, total: int, delay: float) -> None:
        self.total, self.done, self.start = total, 0, monotonic()
        self.next_draw, self.is_shown = self.start + delay, False

    def advance(self) -> None:
        self.done += 1
        now, is_last = monotonic(), self.done == self.total
        if now >= self.next_draw or (is_last and self.is_shown):
            self.next_draw, self.is_shown = now + _SECONDS_BETWEEN_DRAWS, True
            left = timedelta(seconds=round((now - self.start) * (self.total / self.done - 1)))
            bar = ("#" * (_BAR_WIDTH * self.done // self.total)).ljust(_BAR_WIDTH)
            line = f"\rSegmenting [{bar}] {self.done}/{self.total} tiles, {left} left"
            print(line, end="\n" * is_last, file=sys.stderr, flush=True)
