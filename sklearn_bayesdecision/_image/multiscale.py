"""Features of every pixel's surroundings at several scales."""

from math import prod
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .._base import Estimator, atomic
from .._data.parameters import floats, integer
from .._runtime.arrays import Array
from .._runtime.chunks import run_chunks
from .._runtime.memory import require_memory
from .filter_bank import FilterBank
from .images import Batch, Window, read_images, refuse_colour_as_stack
from .levels import Levels
from .tiles import Source, TileReader, tile_side, windows

# By the number of dimensions: how far from the data a pixel without any is mirrored.
MIRROR_DEPTH = {2: 12, 3: 4}
_LARGEST_SIGMA = 256


def relative_spacing(spacing: Any, ndim: Any) -> list[float]:
    """The distance between pixels along each axis, over the least."""
    ndim = integer("ndim", ndim, 2, 3)
    steps = np.ones(ndim) if spacing is None else floats("spacing", spacing)
    if steps.shape != (ndim,) or steps.min() <= 0:
        raise ValueError(f"spacing must be {ndim} positive numbers, as ndim={ndim}; got {spacing}.")
    return (steps / steps.min()).tolist()


class MultiscaleFeatures(TransformerMixin, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Describe each pixel by the brightness, edges, ridges and texture around it.

    For each band the features are its ``value``; at each sigma its ``gaussian`` mean, the length
    of its ``gradient``, and its Hessian's ``laplacian`` (the sum of the eigenvalues),
    ``anisotropy`` (their spread) and, in a volume, ``skew`` and the ``curvature`` along each axis;
    and its ``texture``, the local mean size of each first and second difference between pixels.
    Derivatives are multiplied by sigma for each order, so that all the features are in the image's
    units. It learns nothing, and works without ``fit``.

    Parameters
    ----------
    sigmas : sequence of float, default=(1, 2, 4, 8)
        The standard deviations of the Gaussians, in pixels of the most finely spaced axis.
    channel_axis : int, optional
        The axis of each image that holds its bands.
    ndim : {2, 3}, default=2
        Whether the input is images or volumes. An array with one more axis is a stack.
    spacing : sequence of float, optional
        The distance between pixels along each axis, in any unit.

    See Also
    --------
    BayesSegmenter : Labels pixels from these features, a tile at a time.
    PatchExtractor : Describes a pixel by the raw block around it.

    References
    ----------
    .. [1] T. Lindeberg, "Feature detection with automatic scale selection", International
       Journal of Computer Vision 30(2), 1998.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_bayesdecision import MultiscaleFeatures
    >>> features = MultiscaleFeatures(sigmas=(1, 4))
    >>> features.transform(np.eye(30)).shape
    (30, 30, 14)
    >>> features.get_feature_names_out()[:4].tolist()
    ['value', 'gaussian_1', 'gaussian_4', 'gradient_1']
    """

    def __init__(
        self,
        sigmas: Any = (1, 2, 4, 8),
        *,
        channel_axis: int | None = None,
        ndim: int = 2,
        spacing: Any = None,
    ) -> None:
        self.sigmas = sigmas
        self.channel_axis = channel_axis
        self.ndim = ndim
        self.spacing = spacing

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _bank(self, n_bands: int) -> FilterBank:
        spacing = relative_spacing(self.spacing, self.ndim)
        return FilterBank.of(checked_sigmas(self.sigmas), spacing, n_bands, n_bands)

    @property
    def halo(self) -> int:
        """How many pixels away the values lie that bear on a pixel's features."""
        return max(before for before, _ in self._bank(1).margins)

    def _read(self, images: Any) -> tuple[Batch, FilterBank]:
        batch = read_images(images, self.channel_axis, ndim=integer("ndim", self.ndim, 2, 3))
        refuse_colour_as_stack(batch, self.channel_axis)
        return batch, self._bank(batch.items[0].shape[-1])

    @atomic
    def fit(self, images: Any, y: Any = None) -> Self:
        """Check the images, and note their number of bands.

        Parameters
        ----------
        images : image, stack or list of images
        y : ignored

        Returns
        -------
        self
        """
        self.n_bands_ = self._read(images)[1].n_bands
        return self

    def transform(self, images: Any) -> Any:
        """Compute the features. A pixel that is NaN or masked gets NaN, and spoils no other.

        Parameters
        ----------
        images : image, stack or list of images

        Returns
        -------
        ndarray of shape (height, width, n_features), for each image
            With a depth first, for a volume. It is float64 for an image whose dtype needs that,
            and otherwise float32.
        """
        batch, bank = self._read(images)
        if bank.n_bands != getattr(self, "n_bands_", bank.n_bands):
            raise ValueError(
                f"The images have {bank.n_bands} bands, but those at fit had {self.n_bands_}."
            )
        dtype = np.result_type(np.float32, *{image.dtype for image in batch.items})
        n_values = sum(prod(image.shape[:-1]) for image in batch.items) * len(bank.names)
        require_memory(
            n_values * dtype.itemsize * (1 + (batch.form == "stack")),
            f"An array of {n_values:,} feature values",
            "Use BayesSegmenter, which works in tiles.",
        )
        reader = TileReader(bank.margins, None, MIRROR_DEPTH[self.ndim])
        results = [np.empty((*im.shape[:-1], len(bank.names)), dtype) for im in batch.items]

        def compute(task: tuple[int, Window]) -> None:
            i, window = task
            pixels, valid = reader.read(Source(batch.items[i], Levels()), window)
            results[i][window] = np.moveaxis(bank(pixels), 0, -1)
            if valid is not None:
                results[i][window][~reader.centres(valid)] = np.nan

        side = tile_side(12 * len(bank.names), 0, self.ndim)
        shapes = [image.shape[:-1] for image in batch.items]
        run_chunks(
            compute, [(i, w) for i, shape in enumerate(shapes) for w in windows(shape, side)]
        )
        return batch.like(results)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the features. With several bands, each name starts with ``band0_`` or the like.

        Parameters
        ----------
        input_features : sequence, optional
            One entry for each band. Needed with a ``channel_axis``, before ``fit``.

        Returns
        -------
        ndarray of str, of shape (n_features,)
        """
        n_bands = getattr(self, "n_bands_", 1 if self.channel_axis is None else None)
        n_bands = n_bands if input_features is None else len(input_features)
        if n_bands is None:
            raise NotFittedError("MultiscaleFeatures needs a fit to know the number of bands.")
        return np.array(self._bank(n_bands).names, dtype=object)


def checked_sigmas(sigmas: Any) -> list[float]:
    """The distinct sigmas, from the finest."""
    values = np.atleast_1d(floats("sigmas", sigmas))
    if values.ndim > 1 or not len(values) or values.min() <= 0 or values.max() > _LARGEST_SIGMA:
        raise ValueError(
            f"sigmas must be one or more numbers above 0 and up to {_LARGEST_SIGMA}; got {sigmas}."
        )
    return np.unique(values).tolist()
