"""The features that a ``BayesSegmenter`` computes on each piece of a tile."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from .._data.parameters import integer
from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .._runtime.chunks import row_slices
from .._runtime.lazy import lazy
from .bands import BandProjection
from .filter_bank import FeatureGroups, FilterBank
from .images import Window
from .row_scores import OneAtATime
from .tiles import Margins, around, without

_PIECE_PIXELS, _PIECE_VALUES = 2**16, 2**22
# Each piece filters a few planes beyond its own, which thinner pieces would not repay.
_FEWEST_PLANES = 12


@record("bank features")
@dataclass(frozen=True, eq=False)
class BankFeatures:
    """Multiscale features of the projected bands. Textures differ by factors, so take logs."""

    projection: BandProjection
    bank: FilterBank
    texture_floors: Array | None  # (n_textures, 1) added before the log; None while being fitted

    @property
    def margins(self) -> Margins:
        return self.bank.margins

    @property
    def groups(self) -> FeatureGroups:
        return self.bank.groups

    def pieces(self, shape: tuple[int, ...], n_scores: int) -> list[Window]:
        """Cut a tile along its first axis, in which a separable filter repeats no work."""
        n_pixels = min(_PIECE_PIXELS, _PIECE_VALUES // (len(self.bank.names) + 2 * n_scores))
        parts = row_slices(shape[0], max(n_pixels // prod(shape[1:]), _FEWEST_PLANES))
        return [(part, *(slice(0, length) for length in shape[1:])) for part in parts]

    def __call__(self, pixels: Array) -> Array:
        """From projected pixels (components, ...) with margins to features (d, n)."""
        features = self.bank(pixels).reshape(len(self.bank.names), -1)
        return features if self.texture_floors is None else self.with_log_textures(features)

    def with_log_textures(self, features: Array) -> Array:
        assert self.texture_floors is not None
        textures = features[self.groups.texture]
        np.log(np.add(textures, self.texture_floors, out=textures), out=textures)
        return features


@record("custom features")
@dataclass(frozen=True, eq=False)
class CustomFeatures:
    """The user's own object, which gets each tile in the layout of the user's images."""

    transformer: Any
    channel_axis: int | None
    ndim: int

    projection = None
    groups = FeatureGroups(slice(None), slice(None), slice(None), slice(0))

    @lazy
    def margins(self) -> Margins:
        return around([integer("features.halo", self.transformer.halo, 0)] * self.ndim)

    @lazy
    def _lock(self) -> OneAtATime:
        return OneAtATime()

    def pieces(self, shape: tuple[int, ...], n_scores: int) -> list[Window]:
        return [tuple(slice(0, length) for length in shape)]

    def __call__(self, pixels: Array) -> Array:
        """From pixels (bands, ...) with margins to features (d, n)."""
        image = (
            pixels[0] if self.channel_axis is None else np.moveaxis(pixels, 0, self.channel_axis)
        )
        with self._lock:
            features = np.asarray(self.transformer.transform(image.copy()), dtype=np.float64)
        if features.shape[:-1] != pixels.shape[1:]:
            raise ValueError(
                f"features.transform must give an image's shape and one more axis; for "
                f"{pixels.shape[1:]} pixels it gave {features.shape}."
            )
        rows = features[without(self.margins, features.shape)].reshape(-1, features.shape[-1])
        if not np.isfinite(rows).all():
            raise ValueError("features.transform gave NaN or infinity for pixels that are finite.")
        return rows.T


Features = BankFeatures | CustomFeatures
