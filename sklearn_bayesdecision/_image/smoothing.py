"""Pool the blocks' evidence between neighbouring pixels.

1. Log posteriors are clipped, so that no one block can outvote its neighbours.
2. A Gaussian filter averages them, and a softmax makes them probabilities again.
3. Each pixel averages those of the blocks that cover it, weighted by their inverse squared
   roughness. A block across a border is rougher than the smoother side and tends to go to the
   rougher class; this step gives the smoother side its pixels back.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from .._core.arrays import Array
from .blocks import margins
from .filters import box_sums, correlate

_CLIP = 5.0
# An average over many blocks deserves more confidence than the clip leaves one of them.
_GAIN = 1.5
_SIGMA_PER_PATCH = 0.75
_TRUNCATE = 2.5  # standard deviations
_ROUGHNESS = 1e-140, 1e140  # within which the weights are finite and not zero


def default_sigma(patch_size: tuple[int, int]) -> float:
    return 0.0 if patch_size == (1, 1) else _SIGMA_PER_PATCH * max(patch_size)


@dataclass(frozen=True)
class Smoother:
    sigma: float
    patch_size: tuple[int, int]

    @property
    def reach(self) -> int:
        """How far away the blocks lie that bear on a pixel."""
        return ceil(_TRUNCATE * self.sigma) + max(self.patch_size) // 2 if self.sigma else 0

    def __call__(self, scores: Array, pixels: Array, valid: Array | None) -> Array:
        """Pooled scores (K, H, W), from those of the blocks that ``pixels`` holds whole."""
        shape = scores.shape[1:]
        planes = _clipped_contrasts(scores)
        planes[0] = 1 / _GAIN  # filtered alike, it makes up for the edges and the holes
        if valid is not None:
            planes *= valid
        radius = min(ceil(_TRUNCATE * self.sigma), max(shape))
        bell = tuple(np.exp(-0.5 * (np.arange(-radius, radius + 1) / self.sigma) ** 2).tolist())
        planes = correlate(planes, [bell, bell], [radius, radius], shape)
        planes[1:] /= np.maximum(planes[0], np.finfo(np.float64).tiny)
        planes[0] = 0.0
        if self.patch_size == (1, 1):
            return planes
        np.exp(planes, out=planes)
        weights = self._block_weights(pixels) / planes.sum(axis=0)
        planes *= weights if valid is None else weights * valid
        covering = [(1.0,) * size for size in self.patch_size]
        planes = correlate(
            planes, covering, [after for _, after in margins(self.patch_size)], shape
        )
        return np.log(planes, out=planes)

    def _block_weights(self, pixels: Array) -> Array:
        """Roughness is the sum of squared steps; its geometric mean is free of the bands' units."""
        (height, width), log_sum = self.patch_size, np.zeros(())
        for band in pixels:
            roughness = sum(
                box_sums(np.square(np.diff(band, axis=axis)), size)
                for axis, size in enumerate([(height - 1, width), (height, width - 1)])
                if min(size)
            )
            log_sum = log_sum + np.log(np.fmin(roughness, _ROUGHNESS[1]) + _ROUGHNESS[0])
        return np.exp(log_sum * (-2 / len(pixels)))


def _clipped_contrasts(scores: Array) -> Array:
    """Clipped log posteriors, less those of the first class."""
    scores -= scores.max(axis=0)
    scores -= np.log(np.exp(np.maximum(scores, -50.0)).sum(axis=0))
    np.maximum(scores, -_CLIP, out=scores)
    scores[1:] -= scores[0]
    return scores
