"""Cut images into blocks."""

from math import prod
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from .._base import atomic
from .._data.parameters import flag, option
from .._data.tables import read_table, unmasked
from .._runtime.arrays import Array
from .._runtime.chunks import CHUNK_VALUES, row_slices, run_chunks
from .._runtime.memory import require_memory
from .blocks import block_view, margins
from .images import pair, read_batch, read_images, valid_sizes
from .levels import divisor, peak_of, refuse_mixed_scales, scale_of
from .stateless import StatelessTransformer

_PADDINGS = (
    "constant",
    "edge",
    "linear_ramp",
    "maximum",
    "mean",
    "median",
    "minimum",
    "reflect",
    "symmetric",
    "wrap",
)


class PatchExtractor(StatelessTransformer):
    """Cut images into blocks, one row each. It learns nothing, and works without ``fit``.

    Parameters
    ----------
    patch_size : int or (int, int), default=(8, 8)
    stride : int or (int, int), default=1
    padding : str, optional
        A ``numpy.pad`` mode, such as ``"reflect"``, that gives every pixel a centred block.
    order : {"C", "F"}, default="C"
        Whether a block is flattened by rows or by columns. Bands follow one another.
    channel_axis : int, optional
        The axis of each image that holds its bands. Without it, a 3-D array is a stack.
    rescale : bool, default=True
        Whether ``uint8`` and ``uint16`` images are scaled to [0, 1].
    image_shape : tuple of int, optional
        If given, ``X`` is a table of images of this shape, flattened by rows and taken as they
        are. Each output row is then one image's blocks, end to end. One entry may be -1.

    See Also
    --------
    BlockSegmenter : Classifies every block of an image without making this table.
    ZigZagDCT : Transforms the blocks.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_bayesdecision import PatchExtractor
    >>> image = np.arange(6.0).reshape(2, 3)
    >>> PatchExtractor((2, 2)).transform(image)
    array([[0., 1., 3., 4.],
           [1., 2., 4., 5.]])
    >>> PatchExtractor((2, 2)).labels(image > 4)
    array([False,  True])
    """

    _saved: ClassVar = {"fitted_scales": "_fitted_scales"}

    def __init__(
        self,
        patch_size: Any = (8, 8),
        *,
        stride: Any = 1,
        padding: str | None = None,
        order: str = "C",
        channel_axis: int | None = None,
        rescale: bool = True,
        image_shape: tuple[int, ...] | None = None,
    ) -> None:
        self.patch_size = patch_size
        self.stride = stride
        self.padding = padding
        self.order = order
        self.channel_axis = channel_axis
        self.rescale = rescale
        self.image_shape = image_shape

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = self.image_shape is None
        return tags

    def _geometry(self) -> tuple[tuple[int, int], tuple[int, int]]:
        option("order", self.order, ["C", "F"])
        flag("rescale", self.rescale)
        if self.padding is not None:
            option("padding", self.padding, _PADDINGS)
        return pair("patch_size", self.patch_size), pair("stride", self.stride)

    def _stacks(self, X: Any, reset: bool) -> list[Array]:
        """The images of ``X``, as arrays of shape (n, H, W, bands)."""
        size = self._geometry()[0]
        least = None if self.padding else size
        if self.image_shape is None:
            return [image[:, :][None] for image in read_images(X, self.channel_axis, least).items]
        table = read_table(self, X, reset=reset)
        stack = table.reshape(len(table), *self._image_shape(table.shape[1]))
        read_images(stack[0], self.channel_axis, least)
        if self.channel_axis is None:
            return [stack[..., None]]
        return [np.moveaxis(stack, self.channel_axis % 3 + 1, -1)]

    def _image_shape(self, width: int) -> tuple[int, ...]:
        shape: Any = self.image_shape
        ndim = 2 if self.channel_axis is None else 3
        if not valid_sizes(shape, ndim, True):
            raise ValueError(
                f"image_shape must be 2 positive integers, or 3 with a channel_axis; got {shape!r}."
            )
        full = tuple(width // -prod(shape) if size == -1 else size for size in shape)
        if prod(full) != width:
            raise ValueError(f"X has {width} feature(s), which do not fill image_shape={shape}.")
        return full

    def _scales(self, stacks: list[Array]) -> set[str]:
        rescale = self.rescale and self.image_shape is None
        return {scale_of(stack.dtype, rescale, peak_of(unmasked(stack))) for stack in stacks}

    @atomic
    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the images, and note their bands and scale so that later ones can be compared.

        Parameters
        ----------
        X : image, stack or list of images; or a table, with ``image_shape``
        y : ignored

        Returns
        -------
        self
        """
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        stacks = self._stacks(X, reset=True)
        self._fitted_scales, self.n_bands_ = self._scales(stacks), stacks[0].shape[3]
        refuse_mixed_scales(self._fitted_scales)
        return self

    def transform(self, X: Any) -> Array:
        """Cut the images into blocks, in reading order, image after image.

        Parameters
        ----------
        X : image, stack or list of images; or a table, with ``image_shape``

        Returns
        -------
        ndarray of shape (n_blocks, n_bands * patch_height * patch_width)
            With ``image_shape``, of shape (n_images, all of an image's blocks).
        """
        stacks, (size, stride) = self._stacks(X, reset=False), self._geometry()
        if (n_bands := stacks[0].shape[3]) != getattr(self, "n_bands_", n_bands):
            raise ValueError(
                f"The images have {n_bands} bands, but those at fit had {self.n_bands_}."
            )
        counts = [len(stack) * prod(self._grid(stack.shape[1:3])) for stack in stacks]
        require_memory(
            8 * sum(counts) * n_bands * prod(size),
            f"A matrix of {sum(counts):,} patches",
            "Use a larger stride, or BlockSegmenter, which works in tiles.",
        )
        refuse_mixed_scales(self._scales(stacks) | getattr(self, "_fitted_scales", set()))
        out = np.empty((sum(counts), n_bands * prod(size)))
        for stack, rows in zip(stacks, np.split(out, np.cumsum(counts)[:-1])):
            by = divisor(stack.dtype, self.rescale and self.image_shape is None)
            pixels = unmasked(stack) if by == 1 else unmasked(stack) / by
            if self.padding:
                pixels = np.pad(
                    pixels.astype(np.float64), [(0, 0), *margins(size), (0, 0)], self.padding
                )  # type: ignore[call-overload]
            _copy(block_view(pixels, size, self.order)[:, :: stride[0], :: stride[1]], rows)
        return out if self.image_shape is None else out.reshape(len(stacks[0]), -1)

    def labels(self, masks: Any, anchor: str = "center") -> Array:
        """Give the label of each block that :meth:`transform` cuts from images of these shapes.

        Parameters
        ----------
        masks : 2-D array, stack or list of them
        anchor : {"center", "top_left"}, default="center"
            The pixel that labels a block. The centre is at offset ``size // 2``.

        Returns
        -------
        ndarray of shape (n_blocks,)
        """
        size, stride = self._geometry()
        centred = option("anchor", anchor, ["center", "top_left"]) == "center"
        labels = []
        for mask in read_batch(masks, 2, "masks").items:
            positions = []
            for n_blocks, step, (before, _) in zip(self._grid(mask.shape), stride, margins(size)):
                corners = np.arange(n_blocks) * step - (before if self.padding else 0)
                positions.append((corners + (before if centred else 0)).clip(0))
            labels.append(mask[:, :][np.ix_(*positions)].ravel())
        return np.concatenate(labels)

    def grid_shape(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """Count the rows and columns of blocks in an image.

        Parameters
        ----------
        shape : tuple of int
            The image's (height, width), or its whole shape with bands.

        Returns
        -------
        (int, int)
        """
        if len(shape) == 3 and self.channel_axis is not None:
            shape = tuple(np.delete(shape, self.channel_axis).tolist())
        if len(shape) != 2:
            raise ValueError(
                f"shape must be (height, width), or have bands at channel_axis; got {shape}."
            )
        return self._grid(shape)

    def _grid(self, shape: tuple[int, ...]) -> tuple[int, int]:
        size, stride = self._geometry()
        rows, columns = (
            (length - (1 if self.padding else extent)) // step + 1
            for length, extent, step in zip(shape, size, stride)
        )
        if min(rows, columns) < 1:
            raise ValueError(f"An image of {shape} pixels is smaller than the patch, {size}.")
        return rows, columns

    def _output_names(self, width: int | None) -> list[str]:
        n_values = prod(self._geometry()[0])
        if self.image_shape is not None:
            shape = self._image_shape(
                self._known(width) if -1 in self.image_shape else prod(self.image_shape)
            )
            n_values *= prod(self.grid_shape(shape)) * (
                1 if self.channel_axis is None else shape[self.channel_axis]
            )
        elif self.channel_axis is not None:
            n_values *= self._known(getattr(self, "n_bands_", None))
        return [f"pixel{i}" for i in range(n_values)]


def _copy(blocks: Array, out: Array) -> None:
    """Copy blocks (images, rows, columns, ...) into a table, on threads."""
    out = out.reshape(blocks.shape)
    if len(blocks) == 1:
        blocks, out = blocks[0], out[0]
    pieces = row_slices(len(out), 4 * CHUNK_VALUES // out[0].size)
    run_chunks(lambda piece: np.copyto(out[piece], blocks[piece]), pieces)
