"""What the two segmenters share: from images to maps, and from maps to scores."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, ClassVar

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator, steps_of
from .._data.labels import with_extra_label
from .._data.parameters import number, option
from .._data.tables import is_dask
from .._decision.costs import cost_matrix
from .._decision.minimum_risk import MinimumRiskClassifier
from .._runtime.arrays import Array
from .images import Batch, Image, StoredView, Window, read_images, refuse_colour_as_stack
from .levels import Levels, TrainingRange, divisor, pixels_with_data, robust_levels, sample_grid
from .masks import check_known_labels, read_masks
from .nodata import check_nodata, describe_empty_bands
from .output import Progress, allocate, targets
from .predictor import TiledPredictor
from .report import AccuracyReport
from .tiles import Source

METHODS = "predict", "predict_proba", "decision_function"
# With out=, the bar shows unasked once a prediction has taken this many seconds.
_PATIENCE = 3.0


def has_threshold(estimator: Any) -> bool:
    """Whether a classifier's labels are not those of its highest posteriors."""
    return isinstance(
        steps_of(estimator)[-1], FixedThresholdClassifier | TunedThresholdClassifierCV
    )


class Segmenter(MetaEstimatorMixin, Estimator, metaclass=ABCMeta):
    """An estimator that labels every pixel. A subclass trains it, and makes its predictor."""

    _saved: ClassVar = {"range": "_range"}
    _range: TrainingRange | None = None

    estimator: Any
    estimator_: Any
    channel_axis: int | None
    normalize: str | None
    costs: Any
    unlabeled: Any
    nodata: float | None
    min_typicality: float | None
    random_state: Any
    verbose: bool

    @property
    @abstractmethod
    def classes_(self) -> Array: ...

    @abstractmethod
    def _read(self, images: Any, lazy: bool = False) -> Batch:
        """The images as views (..., bands)."""

    @abstractmethod
    def _predictor(self, method: str, n_bands: int) -> TiledPredictor:
        """It may be asked for both labels and posteriors if ``method`` is "predict_proba"."""

    @property
    def _rescales(self) -> bool:
        return False

    def _has_posteriors(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _read_images(
        self, images: Any, patch_size: tuple[int, int] | None, ndim: int, lazy: bool
    ) -> Batch:
        batch = read_images(images, self.channel_axis, patch_size, ndim=ndim, lazy=lazy)
        refuse_colour_as_stack(batch, self.channel_axis)
        for dtype in {image.dtype for image in batch.items}:
            check_nodata(self.nodata, dtype)
        return batch

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def _normalizes(self) -> bool:
        return self.normalize is not None and bool(option("normalize", self.normalize, ["image"]))

    def _training_sources(self, batch: Batch) -> list[Source]:
        """Note the range of the training images, and find their levels."""
        if self._normalizes():
            self._range = None
            return list(map(self._source, batch.items))
        self._range = TrainingRange.of(batch.items, self.nodata, self._rescales)
        return [Source(im, Levels(0.0, divisor(im.dtype, self._rescales))) for im in batch.items]

    def _levels_of(self) -> Callable[[Array], Levels]:
        """A function from a sample of an image to its levels, which later changes do not affect."""
        return partial(_levels, self._normalizes(), self._range, self._rescales, self.nodata)

    def _source(self, image: Image) -> Source:
        sample = image[sample_grid(image.shape)]
        if empty := describe_empty_bands(sample, self.nodata):
            warnings.warn(empty, stacklevel=2)
        return Source(image, self._levels_of()(sample))

    def _decision_terms(self, estimator: Any) -> tuple[Array, Array | None, float | None]:
        """The labels that ``predict`` can give, its costs, and the least typicality."""
        labels, costs, least = self.classes_, None, None
        if self.unlabeled is not None:
            labels = with_extra_label(labels, self.unlabeled, "unlabeled")
        if isinstance(final := steps_of(estimator)[-1], MinimumRiskClassifier):
            if final.reject_cost is not None:
                raise ValueError(
                    "A segmenter cannot pool rejections. Use min_typicality, or predict_proba."
                )
            costs = final.costs_
        if self.costs is not None:
            if not self._has_posteriors():
                raise ValueError("costs need an estimator with predict_proba.")
            costs = cost_matrix(self.costs, self.classes_)
        if self.min_typicality is not None:
            least = number("min_typicality", self.min_typicality, 0, 1)
        if least and self.unlabeled is None:
            raise ValueError("min_typicality needs unlabeled, the value to give atypical pixels.")
        return labels, costs, least

    def _start(self, method: str, images: Any, lazy: bool = False) -> tuple[Batch, TiledPredictor]:
        check_is_fitted(self)
        batch = self._read(images, lazy)
        return batch, self._predictor(method, batch.items[0].shape[-1])

    def _segment(self, method: str, images: Any, out: Any) -> Any:
        batch, predictor = self._start(method, images, lazy=True)
        empty, labels = predictor.empty_result, predictor.labels if method == "predict" else None
        if out is None and any(map(is_dask, batch.items)):
            return batch.like([self._segment_one(predictor, image) for image in batch.items])
        result = allocate(batch, empty) if out is None else out
        delay = 0.0 if self.verbose else np.inf if out is None else _PATIENCE
        self._write(predictor, batch.items, targets(result, batch, empty, labels), delay)
        return result

    def _segment_one(self, predictor: TiledPredictor, image: Any) -> Any:
        if is_dask(image):
            return self._lazy_result(predictor, image).rechunk(dict(enumerate(image.chunks[:-1])))
        result = allocate(Batch([image], "single"), predictor.empty_result)
        self._write(predictor, [image], [StoredView(result)], np.inf)
        return result

    def _lazy_result(self, predictor: TiledPredictor, image: Any) -> Any:
        from .dask import predict_lazily

        return predict_lazily(predictor, image, self._levels_of(), self._normalizes())

    def _write(
        self, predictor: TiledPredictor, images: list[Any], outs: list[StoredView], delay: float
    ) -> None:
        """Write each image's result. Zarr arrays are not safe to write from two threads at once."""
        tiles, chunks = [], []
        for image, out in zip(images, outs):
            if is_dask(image):
                from .dask import chunks_of

                chunks += [(out, *part) for part in chunks_of(self._lazy_result(predictor, image))]
            else:
                source = self._source(image)
                tiles += [(out, w, source) for w in product(*predictor.cuts(image.shape[:-1]))]
        progress = Progress(len(tiles) + len(chunks), delay)

        def store(done: tuple[StoredView, Window, Array]) -> None:
            out, window, values = done
            out[window] = values
            progress.advance()

        predictor.run(lambda task: (*task[:2], predictor(task[2], task[1])), tiles, store)
        for out, window, chunk in chunks:
            store((out, window, chunk.compute()))

    def predict(self, images: Any, *, out: Any = None) -> Any:
        """Label every pixel.

        Parameters
        ----------
        images : image, stack or list of images
        out : writable array or list of them, optional
            Takes the result a tile at a time, so it may be a memory map or a Zarr array larger
            than memory. A long run shows a progress bar.

        Returns
        -------
        ndarray of the image's shape without its bands, for each image
            ``out`` if it is given, and otherwise lazy for a Dask image.
        """
        return self._segment("predict", images, out)

    @available_if(lambda self: self._has_posteriors())
    def predict_proba(self, images: Any, *, out: Any = None) -> Any:
        """Compute every pixel's posteriors. A pixel without data gets the priors.

        Parameters
        ----------
        images : image, stack or list of images
        out : writable array of floats or list of them, optional
            As for :meth:`predict`.

        Returns
        -------
        ndarray of shape (..., n_classes), for each image
        """
        return self._segment("predict_proba", images, out)

    def decision_function(self, images: Any, *, out: Any = None) -> Any:
        """Compute every pixel's log odds: of ``classes_[1]``, or of each class against the rest.

        Parameters
        ----------
        images : image, stack or list of images
        out : writable array of floats or list of them, optional
            As for :meth:`predict`.

        Returns
        -------
        ndarray of shape (...) for two classes, or else (..., n_classes), for each image
        """
        return self._segment("decision_function", images, out)

    def labelled_pixels(
        self, images: Any, masks: Any, method: str = "predict"
    ) -> tuple[Array, Array]:
        """Pair the truth with a method's result, at the pixels that have a label and data.

        Parameters
        ----------
        images : image, stack or list of images
        masks : array of the image's shape without its bands, or a stack or list of them
        method : {"predict", "predict_proba", "decision_function"}, default="predict"

        Returns
        -------
        truth : ndarray of shape (n_pixels,)
        result : ndarray of shape (n_pixels,) or (n_pixels, n_classes)
            Both are in reading order, image after image.
        """
        if not hasattr(self, option("method", method, METHODS)):
            raise ValueError(f"The estimator has no {method}.")
        batch, predictor = self._start(method, images)
        if self.unlabeled is None:  # any mark will do for pixels that are dropped
            predictor = replace(predictor, labels=np.append(predictor.labels, predictor.labels[:1]))
        pairs = []
        for image, mask in zip(batch.items, read_masks(masks, batch)):
            pairs += predictor.at_labels(self._source(image), mask, self.unlabeled)
        if not any(len(truth) for truth, _ in pairs):
            raise ValueError("The masks have no labelled pixel with data under it.")
        truth, result = map(np.concatenate, zip(*pairs))
        check_known_labels(truth, self.classes_)
        return truth, result

    def score(self, images: Any, masks: Any) -> float:
        """Compute the accuracy over the pixels that have a label and data.

        Parameters
        ----------
        images : image, stack or list of images
        masks : array of the image's shape without its bands, or a stack or list of them

        Returns
        -------
        float
        """
        truth, predicted = self.labelled_pixels(images, masks)
        return float(np.mean(truth == predicted))

    def accuracy_report(self, images: Any, masks: Any) -> AccuracyReport:
        """Compute the confusion matrix and each class's figures, over the pixels that are scored.

        Parameters
        ----------
        images : image, stack or list of images
        masks : array of the image's shape without its bands, or a stack or list of them

        Returns
        -------
        AccuracyReport
        """
        pairs = self.labelled_pixels(images, masks)
        return AccuracyReport.from_predictions(*pairs, self.classes_, self.unlabeled)


def _levels(
    normalize: bool, trained: TrainingRange | None, rescale: bool, nodata: Any, sample: Array
) -> Levels:
    pixels = pixels_with_data(sample, nodata)
    if normalize:
        return robust_levels(pixels)
    if trained is not None:
        trained.check(pixels, rescale)
    return Levels(0.0, divisor(sample.dtype, rescale))
