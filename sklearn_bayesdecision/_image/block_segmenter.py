"""The segmenter that classifies the block of raw pixels around each pixel."""

from dataclasses import dataclass
from math import ceil, hypot, prod
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._base import atomic, steps_of
from .._data.labels import require_two_classes
from .._data.parameters import flag, integer, number, option
from .._gaussian.classifier import GaussianBayes
from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .._runtime.chunks import with_blas_limit
from .._runtime.memory import require_memory
from .block_context import learn_block_context
from .block_scores import BlockModel, refuse_mismatched_dct
from .blocks import block_rows, block_view, margins
from .context import Context, LearnedContext
from .images import Batch, pair
from .levels import divisor
from .masks import read_masks
from .predictor import TiledPredictor
from .row_scores import OneAtATime, RowScorer, own_priors
from .sampling import PixelSampler, rows_at
from .segmenter import Segmenter, has_threshold
from .smoothing import FixedPooling, PoolingConstants
from .tiles import Source, TileReader

# When blocks are subsampled, this share of the places is split evenly, to keep rare classes.
_RESERVED_SHARE = 0.1


@record("trained blocks")
@dataclass(frozen=True, eq=False)
class _Trained:
    members: list[Any]  # the fitted estimator, and any other that the context weighs
    layout: tuple[tuple[int, int], str]  # patch_size and order
    normalize: str | None
    frequencies: Array  # (K,) the training blocks of each class
    context: LearnedContext | None


class BlockSegmenter(Segmenter):
    """Label every pixel of an image by classifying the block around it.

    Images are one array, a stack, or a list of arrays of any sizes; results come back in the same
    form. Work goes tile by tile, so images may be memory maps, Zarr arrays or, to predict, Dask
    arrays.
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
        How neighbours pool their evidence. With ``"auto"``, ``fit`` learns how far, and calibrates
        the posteriors. A number is the standard deviation, in pixels, of a fixed pooling; at 0,
        each pixel gets exactly the estimator's answer for the block centred on it. Where nothing
        was learned, as after ``from_fitted``, ``"auto"`` is 3/4 of the patch, or 0 for a 1x1 patch.
    normalize : {None, "image"}, default=None
        Whether to bring each band of each image to the same robust range first.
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
        Whether predictions show a progress bar with the time left.

    Attributes
    ----------
    estimator_ : classifier
    classes_ : ndarray of shape (n_classes,)

    See Also
    --------
    BayesSegmenter : Sees several scales, and volumes; the better choice for most real images.
    pixel_scorer : Any metric as a scorer of segmenters.
    SegmentationDisplay : Draws the result.

    References
    ----------
    .. [1] R. O. Duda, P. E. Hart and D. G. Stork, Pattern Classification, 2nd edition, chapter 2.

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

    _saved: ClassVar = {"trained": "_trained", "pooling": "_pooling"}
    _pooling = PoolingConstants()

    def __init__(
        self,
        estimator: Any = None,
        *,
        patch_size: Any = (8, 8),
        order: str = "C",
        channel_axis: int | None = None,
        rescale: bool = True,
        smoothing: str | float = "auto",
        normalize: str | None = None,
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
        self.normalize = normalize
        self.costs = costs
        self.unlabeled = unlabeled
        self.nodata = nodata
        self.min_typicality = min_typicality
        self.max_patches = max_patches
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_is_fitted__(self) -> bool:
        return "_trained" in vars(self) or isinstance(self.estimator, FrozenEstimator)

    @property
    def estimator_(self) -> Any:
        """The fitted classifier of blocks."""
        check_is_fitted(self)
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        return self.estimator if is_frozen else self._trained.members[0]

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
        segmenter._check_fitted()
        segmenter._pooling = PoolingConstants()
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
        self._check_against(estimator)
        most = None if self.max_patches is None else integer("max_patches", self.max_patches, 2)
        batch = self._read(images)
        sampler = self._sampler(batch, masks)
        if not isinstance(estimator, FrozenEstimator):
            rng = self._generator()
            pixels = sampler.draw(most, _RESERVED_SHARE, rng, "max_patches")
            require_two_classes(pixels.classes, type(self).__name__)
            sources = self._training_sources(batch)
            blocks = self._blocks(sources, pixels.positions)
            members, context = [clone(estimator).fit(blocks, pixels.labels)], None
            if self.smoothing == "auto" and not has_threshold(estimator):
                members, context = learn_block_context(
                    members[0],
                    blocks,
                    pixels,
                    sources,
                    self._reader(),
                    self._layout(),
                    rng,
                )
            frequencies = np.bincount(pixels.codes)
            self._trained = _Trained(members, self._layout(), self.normalize, frequencies, context)
        self._pooling = PoolingConstants()
        self._check_fitted()
        return self

    def _blocks(self, sources: list[Source], positions: Array) -> Array:
        """The rows (n, width) of the blocks that are centred on these positions."""
        size, order = self._layout()
        require_memory(
            16 * len(positions) * sources[0].image.shape[-1] * prod(size),
            f"A matrix of {len(positions):,} training patches",
            "Lower max_patches or patch_size.",
        )

        def extract(pixels: Array, points: Array) -> Array:
            return block_rows(block_view(np.moveaxis(pixels, 0, 2), size, order)[*points])

        return rows_at(sources, positions, self._reader(), extract)

    def _labelled_blocks(self, images: Any, masks: Any, most: int) -> tuple[Array, Array]:
        """A sample of blocks as the estimator sees them, and their labels."""
        batch = self._read(images)
        pixels = self._sampler(batch, masks).draw(most, _RESERVED_SHARE, self._generator(), "most")
        return self._blocks(list(map(self._source, batch.items)), pixels.positions), pixels.labels

    def _pixel_unit(self) -> float:
        """What the training pixels were divided by, if that was the same for all."""
        dtypes = {scale.split()[-1] for scale in self._range.scales} if self._range else set()
        return divisor(np.dtype(dtypes.pop()), True) if dtypes in ({"uint8"}, {"uint16"}) else 1.0

    def _sampler(self, batch: Batch, masks: Any) -> PixelSampler:
        masks, margins = read_masks(masks, batch), self._reader().margins
        return PixelSampler(batch.items, masks, margins, self.unlabeled, self.nodata)

    def _has_posteriors(self) -> bool:
        return self.estimator is None or hasattr(self.estimator, "predict_proba")

    @property
    def _rescales(self) -> bool:
        return flag("rescale", self.rescale)

    def _layout(self) -> tuple[tuple[int, int], str]:
        return pair("patch_size", self.patch_size), option("order", self.order, ["C", "F"])

    def _sigma(self) -> float:
        """That of the fixed pooling."""
        sigma = number("smoothing", self.smoothing, words=["auto"])
        return self._pooling.default_sigma(self._layout()[0]) if sigma == "auto" else sigma

    def _reader(self) -> TileReader:
        size = self._layout()[0]
        return TileReader(margins(size), self.nodata, ceil(hypot(size[0] // 2, size[1] // 2)))

    def _read(self, images: Any, lazy: bool = False) -> Batch:
        return self._read_images(images, self._layout()[0], 2, lazy)

    def _check_against(self, estimator: Any) -> None:
        """Check the parameters that do not depend on the classes."""
        size, order = self._layout()
        refuse_mismatched_dct(estimator, size, order, prod(size))
        if self._sigma() and has_threshold(estimator):
            raise ValueError(
                "Smoothing would ignore the estimator's threshold. Use costs, or smoothing=0."
            )

    def _check_fitted(self) -> tuple[Array, Array | None, float | None]:
        """Check the other parameters, and give the decision's terms."""
        if self.min_typicality and not RowScorer(self.estimator_, OneAtATime()).has_typicality:
            name = type(steps_of(self.estimator_)[-1]).__name__
            raise ValueError(f"min_typicality needs a Gaussian model, not {name}.")
        return self._decision_terms(self.estimator_)

    def _predictor(self, method: str, n_bands: int) -> TiledPredictor:
        estimator, (size, order) = self.estimator_, self._layout()
        trained = None if estimator is self.estimator else self._trained
        if trained and (trained.layout, trained.normalize) != ((size, order), self.normalize):
            raise ValueError("patch_size, order or normalize has changed since fit; fit again.")
        self._check_against(estimator)
        labels, costs, min_typicality = self._check_fitted()
        members, priors = (
            [estimator],
            own_priors(estimator, trained.frequencies if trained else None),
        )
        context: Context | None = None
        if trained and trained.context and self.smoothing == "auto":
            members, context = trained.members, trained.context
        elif sigma := self._sigma():
            context = FixedPooling(sigma, size, priors, self._pooling)
        repeats = None if context or (method == "predict" and costs is not None) else method
        model = with_blas_limit(lambda: BlockModel(members, size, order, n_bands, repeats))
        n_bytes = 8 * (3 * (len(priors) + n_bands) + 3)
        return TiledPredictor(
            method, self._reader(), model, context, n_bytes, priors, labels, costs, min_typicality
        )
