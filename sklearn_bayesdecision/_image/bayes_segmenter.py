"""The segmenter for real images and volumes: multiscale features, and learned context."""

from copy import deepcopy
from typing import Any, ClassVar, Self

from sklearn.utils.validation import check_is_fitted

from .._base import atomic
from .._data.labels import require_two_classes
from .._data.parameters import integer
from .._runtime.arrays import Array
from .._runtime.chunks import with_blas_limit
from .features import CustomFeatures, Features
from .images import Batch
from .masks import read_masks
from .members import MemberModel
from .multiscale import MultiscaleFeatures, checked_sigmas, relative_spacing
from .pixel_training import PixelClassifier, bank_features, train
from .predictor import TiledPredictor
from .sampling import LabelledPixels, PixelSampler
from .segmenter import Segmenter, has_threshold
from .tiles import Source, around

# When pixels are subsampled, this share of the places is split evenly, to keep rare classes.
_RESERVED_SHARE = 0.3


class BayesSegmenter(Segmenter):
    """Label every pixel of an image or a volume, from a few strokes or from full masks.

    Several small classifiers judge each pixel by its multiscale features. A context stage then
    weighs their evidence, smoothed over several distances. It is fitted on regions that they did
    not train on, so it keeps thin objects where those matter, and calibrates the posteriors.

    Images are one array, a stack, or a list of arrays of any sizes; results come back in the same
    form. Work goes tile by tile, so images may be memory maps, Zarr arrays or, to predict, Dask
    arrays. ``costs``, ``unlabeled``, ``nodata`` and ``min_typicality`` can change without a refit.

    Parameters
    ----------
    estimator : classifier, optional
        Any classifier or pipeline over the features, in place of the default ones: a Gaussian for
        each class, two logistic regressions and a small network.
    features : MultiscaleFeatures or the like, optional
        A :class:`MultiscaleFeatures` gives its ``sigmas``; the bands are first reduced to at most
        12 components. Any other object needs a ``halo`` in pixels, and a ``transform`` that takes
        a float image and gives its shape with one more axis.
    channel_axis : int, optional
        The axis of each image that holds its bands.
    ndim : {2, 3}, default=2
        Whether the input is images or volumes. An array with one more axis is a stack.
    spacing : sequence of float, optional
        The distance between pixels along each axis, in any unit.
    normalize : {None, "image"}, default=None
        ``"image"`` takes the 1st and 99.8th percentiles of each band of each image to 0 and 1
        first, for sets whose brightness and gain vary. Without it, an image far outside the
        training range gets a warning.
    costs : array-like of shape (n_classes, n_classes) or mapping, optional
        ``costs[true, decided]``, applied by ``predict``.
    unlabeled : label, optional
        The mask value that is no class. It is also the prediction for pixels that have no data,
        or that no class explains.
    nodata : float, optional
        Marks a pixel without data, as NaN does: in any band or, in 8-bit images, in all bands.
    min_typicality : float in [0, 1], optional
        Pixels less typical than this of every class are ``unlabeled``. A Gaussian ``estimator``
        judges that; otherwise a Gaussian of each class's bands does.
    max_pixels : int or None, default=30_000
        The most pixels to train on. They are drawn at random, with a reserve for rare classes.
    random_state : int or RandomState, default=0
    verbose : bool, default=False
        Whether predictions show a progress bar with the time left.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    priors_ : ndarray of shape (n_classes,)
        Each class's share of the labelled pixels, unless ``estimator`` sets its own priors.
    n_bands_ : int
    estimator_ : classifier or None
        The fitted copy of ``estimator``, if there is one.

    See Also
    --------
    BlockSegmenter : Classifies raw blocks of one size.
    MultiscaleFeatures : The features.
    SegmentationDisplay : Draws the result.
    pixel_scorer : Any metric as a scorer of segmenters.

    References
    ----------
    .. [1] S. Berg et al., "ilastik: interactive machine learning for (bio)image analysis", Nature
       Methods 16, 2019.
    .. [2] A. A. Green et al., "A transformation for ordering multispectral data in terms of image
       quality with implications for noise removal", IEEE Transactions on Geoscience and Remote
       Sensing 26(1), 1988.
    .. [3] D. H. Wolpert, "Stacked generalization", Neural Networks 5(2), 1992.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_bayesdecision import BayesSegmenter
    >>> truth = np.where(np.hypot(*np.ogrid[-40:40, -60:60]) < 25, 2, 1)
    >>> image = np.random.default_rng(0).normal(2 * truth)
    >>> strokes = np.zeros_like(truth)
    >>> strokes[39:41, 5:30], strokes[39:41, 45:75] = 1, 2
    >>> segmenter = BayesSegmenter(unlabeled=0).fit(image, strokes)
    >>> segmenter.predict(image).shape, segmenter.score(image, truth) > 0.97
    ((80, 120), True)
    """

    _saved: ClassVar = {"model": "_model", "settings": "_settings"}

    def __init__(
        self,
        estimator: Any = None,
        *,
        features: Any = None,
        channel_axis: int | None = None,
        ndim: int = 2,
        spacing: Any = None,
        normalize: str | None = None,
        costs: Any = None,
        unlabeled: Any = None,
        nodata: float | None = None,
        min_typicality: float | None = None,
        max_pixels: int | None = 30_000,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.features = features
        self.channel_axis = channel_axis
        self.ndim = ndim
        self.spacing = spacing
        self.normalize = normalize
        self.costs = costs
        self.unlabeled = unlabeled
        self.nodata = nodata
        self.min_typicality = min_typicality
        self.max_pixels = max_pixels
        self.random_state = random_state
        self.verbose = verbose

    @property
    def classes_(self) -> Array:
        """The labels: shape (n_classes,)."""
        check_is_fitted(self)
        return self._model.classes

    @atomic
    def fit(self, images: Any, masks: Any) -> Self:
        """Train on the labelled pixels.

        Parameters
        ----------
        images : image, stack or list of images
        masks : array of the image's shape without its bands, or a stack or list of them

        Returns
        -------
        self
        """
        settings = self._checked_settings()
        most = None if self.max_pixels is None else integer("max_pixels", self.max_pixels, 2)
        if self.estimator is not None and not hasattr(self.estimator, "fit"):
            raise ValueError(f"estimator must be a classifier or None; got {self.estimator!r}.")
        if has_threshold(self.estimator):
            raise ValueError("The context stage would ignore the estimator's threshold. Use costs.")
        batch, rng = self._read(images), self._generator()
        sampler = PixelSampler(
            batch.items,
            read_masks(masks, batch),
            around([0] * self.ndim),
            self.unlabeled,
            self.nodata,
        )
        pixels = sampler.draw(most, _RESERVED_SHARE, rng, "max_pixels")
        require_two_classes(pixels.classes, type(self).__name__)
        sources, spacing = self._training_sources(batch), settings["spacing"]

        def fitted() -> PixelClassifier:
            features = self._features(sources, pixels, spacing)
            return train(self.estimator, features, sources, pixels, spacing, self.nodata, rng)

        self._model, self._settings = with_blas_limit(fitted), settings
        self.priors_, self.n_bands_ = self._model.priors, batch.items[0].shape[-1]
        self.estimator_ = None if self.estimator is None else self._model.members[0].model
        self._decision_terms(self.estimator_)
        return self

    def _checked_settings(self) -> dict[str, Any]:
        """The parameters that cannot change without a refit."""
        spacing = self.spacing
        if spacing is None and type(self.features) is MultiscaleFeatures:
            spacing = self.features.spacing
        return {"spacing": relative_spacing(spacing, self.ndim), "normalize": self._normalizes()}

    def _features(
        self, sources: list[Source], pixels: LabelledPixels, spacing: list[float]
    ) -> Features:
        features = MultiscaleFeatures() if self.features is None else self.features
        if type(features) is MultiscaleFeatures:
            if features.ndim not in (2, self.ndim):
                raise ValueError(f"features has ndim={features.ndim}; give the segmenter the same.")
            sigmas = checked_sigmas(features.sigmas)
            return bank_features(sigmas, spacing, sources, pixels, self.nodata)
        if not (hasattr(features, "transform") and hasattr(features, "halo")):
            raise ValueError(f"features must have a transform method and a halo; got {features!r}.")
        return CustomFeatures(deepcopy(features), self.channel_axis, self.ndim)

    def _read(self, images: Any, lazy: bool = False) -> Batch:
        return self._read_images(images, None, integer("ndim", self.ndim, 2, 3), lazy)

    def _predictor(self, method: str, n_bands: int) -> TiledPredictor:
        if self._checked_settings() != self._settings:
            raise ValueError("ndim, spacing or normalize has changed since fit; fit again.")
        if n_bands != self.n_bands_:
            raise ValueError(
                f"The images have {n_bands} band(s), but those at fit had {self.n_bands_}. "
                "Check channel_axis."
            )
        model = self._model
        members = MemberModel(model.features, model.members, model.typical)
        n_bytes = 18 * len(model.classes) + 8 * min(n_bands, 12) + 2 * n_bands
        if isinstance(model.features, CustomFeatures):
            n_bytes += 200 + 24 * n_bands  # as all of a tile's features are held at once
        return TiledPredictor(
            method,
            model.reader(self.nodata),
            members,
            model.context,
            n_bytes,
            model.priors,
            *self._decision_terms(self.estimator_),
        )
