"""A plane of an image at the size of a screen, and its segmentation, in bounded memory."""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.parameters import integer
from .._runtime.arrays import Array
from .images import Image, Window
from .masks import is_labelled
from .nodata import has_data
from .segmenter import Segmenter, has_threshold
from .tiles import windows

_LONGEST_SIDE = 1600
_READ_SIDE = 512


@dataclass(frozen=True)
class Plane:
    """An image, or one slice of a volume, of which every ``step``-th row and column is drawn."""

    size: tuple[int, ...]  # (height, width)
    step: int
    axis: int | None  # across which a volume is sliced
    index: int

    @classmethod
    def of(cls, shape: tuple[int, ...], axis: Any, index: Any) -> Self:
        """For an image or volume of ``shape``, without bands. The default slice is the middle."""
        if len(shape) == 2:
            if index is not None:
                raise ValueError("slice_index is for volumes, but the image has 2 dimensions.")
            axis, index = None, 0
        else:
            axis = integer("slice_axis", axis, -3, 2) % 3
            n = shape[axis]
            index = n // 2 if index is None else integer("slice_index", index, -n, n - 1) % n
        size = tuple(length for a, length in enumerate(shape) if a != axis)
        return cls(size, -(-max(size) // _LONGEST_SIDE), axis, index)

    @property
    def drawn_shape(self) -> tuple[int, ...]:
        return tuple(-(-length // self.step) for length in self.size)

    def lift(self, window: Window) -> Window:
        """A window of the plane as one of the image or volume."""
        if self.axis is None:
            return window
        return (*window[: self.axis], slice(self.index, self.index + 1), *window[self.axis :])

    def flat(self, values: Array) -> Array:
        """The values at a lifted window, without the slice's axis."""
        return values if self.axis is None else values.squeeze(self.axis)

    def read(self, array: Image, window: Window) -> Array:
        return self.flat(array[self.lift(window)])

    def thinned(self, array: Image) -> Array:
        """The drawn pixels."""
        return self.read(array, (slice(None, None, self.step),) * 2)

    def drawn_part(self, window: Window) -> tuple[Window, Window]:
        """Where a window's drawn pixels lie in the window, and in the drawing."""
        step = self.step
        own = tuple(slice(-part.start % step, None, step) for part in window)
        return own, tuple(slice(-(-part.start // step), -(-part.stop // step)) for part in window)

    def thinned_strokes(self, mask: Image, unlabeled: Any, classes: Array) -> Array:
        """Class numbers, or -1. Any stroke within a drawn pixel shows, however thin it is."""
        codes = np.full(self.drawn_shape, -1)
        for window in windows(self.size, _READ_SIDE):
            own = self.read(mask, window)
            points = np.nonzero(is_labelled(own, unlabeled))
            found = class_numbers(np.asarray(own)[points], classes)
            cells = ((x + part.start)[found >= 0] // self.step for x, part in zip(points, window))
            codes[tuple(cells)] = found[found >= 0]
        return codes

    def count_errors(
        self, image: Image, prediction: Image, truth: Image, unlabeled: Any, nodata: float | None
    ) -> Array:
        """The numbers of wrong and of scored pixels in the whole plane."""
        counts = np.zeros(2, dtype=int)
        for window in windows(self.size, _READ_SIDE):
            raw, predicted, true = (
                self.read(array, window) for array in (image, prediction, truth)
            )
            counts += np.sum(errors(predicted, true, has_data(raw, nodata), unlabeled), axis=(1, 2))
        return counts


def class_numbers(labels: Array, classes: Array) -> Array:
    """The index of each label among ``classes``, or -1."""
    codes = np.full(labels.shape, -1, np.int32)
    for k, label in enumerate(classes):
        codes[np.ma.filled(labels == label, False)] = k
    return codes


def errors(predicted: Array, truth: Array, valid: Array | None, unlabeled: Any) -> list[Array]:
    """Which pixels are wrong, and which are scored."""
    scored = is_labelled(truth, unlabeled) & (True if valid is None else valid)
    return [scored & (np.asarray(truth) != predicted), scored]


class Preview(NamedTuple):
    """A segmentation at a plane's drawn pixels."""

    plane: Plane
    prediction: Array
    proba: Array | None
    error_counts: Array  # the wrong and the scored pixels of the whole plane


def preview(segmenter: Segmenter, image: Image, plane: Plane, truth: Image | None) -> Preview:
    """Segment a plane of a view (..., bands), for its labels and posteriors in one pass."""
    has_proba = hasattr(segmenter, "predict_proba")
    predictor = segmenter._predictor("predict_proba" if has_proba else "predict", image.shape[-1])
    decider = predictor
    if has_threshold(segmenter.estimator_):  # its labels do not follow from its posteriors
        decider = segmenter._predictor("predict", image.shape[-1])
    source, counts = segmenter._source(image), np.zeros(2, dtype=int)
    prediction = np.empty(plane.drawn_shape, predictor.labels.dtype)
    proba = np.empty((*plane.drawn_shape, len(predictor.priors))) if has_proba else None

    def segment(window: Window) -> Any:
        (own, drawn), lifted = plane.drawn_part(window), plane.lift(window)
        tile = predictor.score(source, lifted)
        labels = plane.flat(
            decider.decide(tile if decider is predictor else decider.score(source, lifted))
        )
        prediction[drawn] = labels[own]
        if proba is not None:
            proba[drawn] = plane.flat(predictor.respond(tile, "predict_proba"))[own]
        if truth is None:
            return 0
        valid = None if tile.missing is None else ~plane.flat(tile.missing)
        return np.sum(errors(labels, plane.read(truth, window), valid, segmenter.unlabeled), (1, 2))

    cuts = [own for a, own in enumerate(predictor.cuts(image.shape[:-1])) if a != plane.axis]
    predictor.run(segment, list(product(*cuts)), lambda own: np.add(counts, own, out=counts))
    return Preview(plane, prediction, proba, counts)
