"""Pool the blocks' evidence between neighbouring pixels.

1. Each block's evidence is its log posterior without the priors, clipped so that no one block can
   outvote its neighbours.
2. A Gaussian window adds the evidence up, and the priors join once. Counted with every block, they
   would erase a small class that a weak classifier sees only faintly.
3. Each pixel averages those of the blocks that cover it, weighted by their inverse squared
   roughness. A block across a border is rougher than the smoother side and tends to go to the
   rougher class; this step gives the smoother side its pixels back.
"""

from dataclasses import dataclass
from math import ceil, prod

import numpy as np

from .._runtime.arrays import Array, log
from .blocks import margins
from .filters import box_sums, correlate

_CLIP = 5.0
_SIGMA_PER_PATCH = 0.75
_TRUNCATE = 2.5  # standard deviations
# Within these bounds, a weight times a probability is finite and not zero.
_ROUGHNESS = 1e-100, 1e100
_LEAST_LOG = -200.0


def default_sigma(patch_size: tuple[int, int]) -> float:
    return 0.0 if patch_size == (1, 1) else _SIGMA_PER_PATCH * max(patch_size)


@dataclass(frozen=True)
class Smoother:
    sigma: float
    patch_size: tuple[int, int]
    priors: Array

    @property
    def reach(self) -> int:
        """How far away the blocks lie that bear on a pixel."""
        return ceil(_TRUNCATE * self.sigma) + max(self.patch_size) // 2 if self.sigma else 0

    def __call__(self, scores: Array, pixels: Array, valid: Array | None) -> Array:
        """Pooled scores (K, H, W), from those of the blocks that ``pixels`` holds whole."""
        shape = scores.shape[1:]
        log_priors = log(self.priors)[:, None, None]
        scores -= np.where(self.priors[:, None, None] > 0, log_priors, 0.0)
        planes = _clipped_contrasts(scores)
        n_blocks = 1 + 2 * np.pi * self.sigma**2 / prod(self.patch_size)  # that fit in the window
        planes[0] = 1 / n_blocks  # filtered alike, it makes up for the edges and the holes
        if valid is not None:
            planes *= valid
        radius = min(ceil(_TRUNCATE * self.sigma), max(shape))
        bell = tuple(np.exp(-0.5 * (np.arange(-radius, radius + 1) / self.sigma) ** 2).tolist())
        planes = correlate(planes, [bell, bell], [radius, radius], shape)
        planes[1:] /= np.maximum(planes[0], np.finfo(np.float64).tiny)
        planes[0] = 0.0
        planes += log_priors
        if self.patch_size == (1, 1):
            return planes
        planes -= planes.max(axis=0)
        np.exp(np.maximum(planes, _LEAST_LOG, out=planes), out=planes)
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
