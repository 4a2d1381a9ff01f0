"""The estimator that pairs an image's blocks with a mask's labels."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator, atomic, fitted_priors, steps_of
from .._data.labels import read_labels, require_two_classes, with_extra_label
from .._data.parameters import flag, integer, number, option
from .._data.tables import is_dask
from .._decision.costs import cost_matrix
from .._decision.minimum_risk import MinimumRiskClassifier
from .._gaussian.classifier import GaussianBayes
from .._runtime.arrays import Array
from .._runtime.chunks import with_blas_limit
from .images import Batch, has_data, pair, read_images, read_masks, refuse_mixed_scales
from .painter import Painter
from .scoring import GAUSSIAN_MODELS, BlockScorer, refuse_mismatched_dct
from .smoothing import Smoother, default_sigma
from .tiles import TileReader
from .training import BlockSampler, is_labelled


def _has_posteriors(segmenter: Any) -> bool:
    return segmenter.estimator is None or hasattr(segmenter.estimator, "predict_proba")


class BlockSegmenter(MetaEstimatorMixin, Estimator):
    """Label every pixel of an image by classifying the block around it.

    Images are one array, a stack, or a list of arrays of any sizes; results come back in the same
    form. Work goes tile by tile, so images may be memory maps or, to predict, Dask arrays.
    ``smoothing``, ``costs``, ``unlabeled``, ``nodata`` and ``min_typicality`` may be changed with
    no refit.

    Parameters
    ----------
    estimator : classifier, optional
        Any classifier or pipeline over block rows; by default ``GaussianBayes()``. This package's
        Gaussian, mixture and linear models, alone or behind :class:`ZigZagDCT`, are fastest.
    patch_size : int or (int, int), default=(8, 8)
    order : {"C", "F"}, default="C"
        Whether a block is flattened by rows or by columns. Bands follow one another.
    channel_axis : int, optional
        The axis of each image that holds its bands. Without it, a 3-D array is a stack.
    rescale : bool, default=True
        Whether ``uint8`` and ``uint16`` images are scaled to [0, 1].
    smoothing : "auto" or float, default="auto"
        The reach of the pooling between neighbours: a standard deviation, in pixels. ``"auto"``
        is 3/4 of the patch, and 0 for a 1x1 patch. At 0, each pixel gets exactly the estimator's
        answer for the block centred on it.
    costs : array-like of shape (n_classes, n_classes) or mapping, optional
        ``costs[true, decided]``, applied by ``predict`` after smoothing.
    unlabeled : label, optional
        The mask value that is no class. It is also the prediction for pixels that have no data,
        or that no class explains.
    nodata : float, optional
        Marks a pixel without data, as NaN does: in any band or, in 8-bit images, in all bands.
    min_typicality : float in [0, 1], optional
        With a Gaussian model, blocks less typical than this of every class are ``unlabeled``.
    max_patches : int or None, default=100_000
        The most blocks to train on. They are drawn at random, with a reserve for rare classes.
    random_state : int or RandomState, default=0
    verbose : bool, default=False
        Whether predictions show a progress bar.

    Attributes
    ----------
    estimator_ : classifier
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_bayesdecision import BlockSegmenter
    >>> truth = np.tile(np.arange(120) >= 60, (90, 1))
    >>> image = np.random.default_rng(0).normal(scale=1 + 2 * truth)
    >>> scribbles = np.full(truth.shape, -1)
    >>> scribbles[10:80, 20:30], scribbles[10:80, 90:100] = 0, 1
    >>> segmenter = BlockSegmenter(unlabeled=-1).fit(image, scribbles)
    >>> segmenter.predict(image).shape, segmenter.score(image, truth) > 0.98
    ((90, 120), True)
    """

    _saved: ClassVar = {"trained": "_trained", "trained_on": "_trained_on"}

    def __init__(
        self,
        estimator: Any = None,
        *,
        patch_size: Any = (8, 8),
        order: str = "C",
        channel_axis: int | None = None,
        rescale: bool = True,
        smoothing: str | float = "auto",
        costs: Any = None,
        unlabeled: Any = None,
        nodata: float | None = None,
        min_typicality: float | None = None,
        max_patches: int | None = 100_000,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.patch_size = patch_size
        self.order = order
        self.channel_axis = channel_axis
        self.rescale = rescale
        self.smoothing = smoothing
        self.costs = costs
        self.unlabeled = unlabeled
        self.nodata = nodata
        self.min_typicality = min_typicality
        self.max_patches = max_patches
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_trained" in vars(self) or isinstance(self.estimator, FrozenEstimator)

    @property
    def estimator_(self) -> Any:
        """The fitted classifier of blocks."""
        check_is_fitted(self)
        return self.estimator if isinstance(self.estimator, FrozenEstimator) else self._trained

    @property
    def classes_(self) -> Array:
        """The labels: shape (n_classes,)."""
        return np.asarray(self.estimator_.classes_)

    @classmethod
    def from_fitted(cls, estimator: Any, **params: Any) -> Self:
        """Wrap a classifier that was trained on ready-made block vectors.

        Parameters
        ----------
        estimator : fitted classifier or pipeline
            It is frozen: ``clone`` keeps its fit, and ``fit`` does not change it.
        **params
            Other parameters of the segmenter.

        Returns
        -------
        BlockSegmenter
        """
        check_is_fitted(estimator)
        is_frozen = isinstance(estimator, FrozenEstimator)
        segmenter = cls(estimator if is_frozen else FrozenEstimator(estimator), **params)
        segmenter._check_against(estimator)
        segmenter._decision_terms()
        return segmenter

    @atomic
    def fit(self, images: Any, masks: Any) -> Self:
        """Train the estimator on the blocks around the labelled pixels.

        Parameters
        ----------
        images : image, stack or list of images
        masks : array of shape (height, width), or a stack or list of them

        Returns
        -------
        self
        """
        estimator = GaussianBayes() if self.estimator is None else self.estimator
        reader = self._check_against(estimator)
        most = None if self.max_patches is None else integer("max_patches", self.max_patches, 2)
        batch = self._read(images)
        sampler = BlockSampler(
            batch.items, read_masks(masks, batch), reader, self.order, self.unlabeled
        )
        if not isinstance(estimator, FrozenEstimator):
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
            blocks, labels, scales = sampler.draw(most, rng)
            refuse_mixed_scales(scales)
            classes, codes, _ = read_labels(labels)
            require_two_classes(classes, type(self).__name__)
            self._trained = clone(estimator).fit(blocks, labels)
            self._trained_on: dict[str, Any] = {
                "layout": self._layout(),
                "scales": sorted(scales),
                "frequencies": np.bincount(codes),
            }
        self._decision_terms()
        return self

    def _layout(self) -> tuple[tuple[int, int], str]:
        return pair("patch_size", self.patch_size), option("order", self.order, ["C", "F"])

    def _sigma(self) -> float:
        sigma = number("smoothing", self.smoothing, words=["auto"])
        return default_sigma(self._layout()[0]) if sigma == "auto" else sigma

    def _check_against(self, estimator: Any) -> TileReader:
        """Check the parameters that do not depend on the classes."""
        size, order = self._layout()
        refuse_mismatched_dct(estimator, size, order, size[0] * size[1])
        final = steps_of(estimator)[-1]
        if self._sigma() and isinstance(
            final, FixedThresholdClassifier | TunedThresholdClassifierCV
        ):
            raise ValueError(
                "Smoothing would ignore the estimator's threshold. Use costs, or smoothing=0."
            )
        if self.nodata is not None and not isinstance(self.nodata, Real):
            raise ValueError(f"nodata must be a number or None; got {self.nodata!r}.")
        if self.min_typicality is not None and number("min_typicality", self.min_typicality, 0, 1):
            if not isinstance(final, GAUSSIAN_MODELS):
                raise ValueError(
                    f"min_typicality needs a Gaussian model, not {type(final).__name__}."
                )
            if self.unlabeled is None:
                raise ValueError(
                    "min_typicality needs unlabeled, the value to give atypical pixels."
                )
        return TileReader(size, flag("rescale", self.rescale), self.nodata)

    def _decision_terms(self) -> tuple[Array, Array | None]:
        """The labels that ``predict`` can give, and the costs that it minimises."""
        labels, costs = self.classes_, None
        if self.unlabeled is not None:
            labels = with_extra_label(labels, self.unlabeled, "unlabeled")
        if isinstance(final := steps_of(self.estimator_)[-1], MinimumRiskClassifier):
            if final.reject_cost is not None:
                raise ValueError(
                    "A segmenter cannot pool rejections. Use min_typicality, or predict_proba."
                )
            costs = final.costs_
        if self.costs is not None:
            if not _has_posteriors(self):
                raise ValueError("costs need an estimator with predict_proba.")
            costs = cost_matrix(self.costs, self.classes_)
        return labels, costs

    def _read(self, images: Any, lazy: bool = False) -> Batch:
        return read_images(images, self.channel_axis, self._layout()[0], lazy)

    def _painter(self, method: str, n_bands: int) -> Painter:
        estimator, (size, order) = self.estimator_, self._layout()
        trained_on = {} if estimator is self.estimator else self._trained_on
        if trained_on.get("layout", (size, order)) != (size, order):
            raise ValueError("patch_size or order has changed since fit; fit again.")
        priors = fitted_priors(estimator, trained_on.get("frequencies"))
        if priors is None or not _has_posteriors(self):
            priors = np.full(len(self.classes_), 1 / len(self.classes_))
        return Painter(
            method,
            self._check_against(estimator),
            with_blas_limit(lambda: BlockScorer(estimator, size, order, n_bands)),
            Smoother(self._sigma(), size, priors),
            set(trained_on.get("scales", ())),
            *self._decision_terms(),
            self.min_typicality,
            bool(self.verbose),
        )

    def _paint(self, method: str, images: Any) -> Any:
        check_is_fitted(self)
        batch = self._read(images, lazy=True)
        painter = self._painter(method, batch.items[0].shape[2])
        return batch.like(
            [_lazily(painter, image) if is_dask(image) else painter(image) for image in batch.items]
        )

    def predict(self, images: Any) -> Any:
        """Label every pixel.

        Parameters
        ----------
        images : image, stack or list of images

        Returns
        -------
        ndarray of shape (height, width), for each image
        """
        return self._paint("predict", images)

    @available_if(_has_posteriors)
    def predict_proba(self, images: Any) -> Any:
        """Compute every pixel's posteriors. A pixel without data gets the priors.

        Parameters
        ----------
        images : image, stack or list of images

        Returns
        -------
        ndarray of shape (height, width, n_classes), for each image
        """
        return self._paint("predict_proba", images)

    def decision_function(self, images: Any) -> Any:
        """Compute every pixel's log odds of ``classes_[1]``, or its log posteriors of more classes.

        Parameters
        ----------
        images : image, stack or list of images

        Returns
        -------
        ndarray of shape (height, width) or (height, width, n_classes), for each image
        """
        return self._paint("decision_function", images)

    def _scored_pixels(self, images: Any, masks: Any, method: str) -> tuple[Array, Array]:
        """The truth and the result of ``method``, at the pixels that have a label and data."""
        batch = self._read(images)
        truths = read_masks(masks, batch)
        painter = self._painter(method, batch.items[0].shape[2])
        if self.unlabeled is None:  # any mark will do for pixels that are dropped
            painter = replace(painter, labels=np.append(painter.labels, painter.labels[:1]))
        pairs = []
        for image, truth in zip(batch.items, truths):
            keep = is_labelled(truth, self.unlabeled)
            if (valid := has_data(image, self.nodata)) is not None:
                keep &= valid
            pairs.append((np.asarray(truth)[keep], painter(image)[keep]))
        truth, result = (np.concatenate(part) for part in zip(*pairs))
        if not len(truth):
            raise ValueError("The masks have no labelled pixel with data under it.")
        return truth, result

    def score(self, images: Any, masks: Any) -> float:
        """Compute the accuracy over the pixels that have a label and data.

        Parameters
        ----------
        images : image, stack or list of images
        masks : array of shape (height, width), or a stack or list of them

        Returns
        -------
        float
        """
        truth, predicted = self._scored_pixels(images, masks, "predict")
        return float(np.mean(truth == predicted))


def _lazily(painter: Painter, image: Any) -> Any:
    from .dask import map_with_halo

    return map_with_halo(replace(painter, verbose=False), image, painter.reach, painter.nothing)
