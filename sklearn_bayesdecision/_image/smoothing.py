"""The fixed pooling of blocks' evidence between neighbouring pixels, which needs no labels.

1. Each block's evidence is its log posterior without the priors, clipped so that no one block can
   outvote its neighbours.
2. A Gaussian window adds the evidence up, and the priors join once. Counted with every block, they
   would erase a small class that a weak classifier sees only faintly.
3. Each pixel averages the posteriors of the blocks that cover it, weighted by their inverse
   squared roughness: see ``covering_means``.
"""

from dataclasses import dataclass
from math import ceil, prod

import numpy as np

from .._decision.posterior import log_sum_exp, posterior
from .._persistence.saved_form import record
from .._runtime.arrays import Array, log
from .blocks import covering_means
from .context import local_means
from .filters import crop
from .images import Window
from .row_scores import finite_log
from .tiles import around, grown, shape_of, within

# Above this, a probability times a block's weight is not zero.
_LEAST_LOG = -200.0


@record("pooling constants")
@dataclass(frozen=True)
class PoolingConstants:
    """They are saved with a segmenter, whose ``smoothing`` may be changed after loading."""

    clip: float = 5.0
    sigma_per_patch: float = 0.75
    truncate: float = 2.5  # standard deviations

    def default_sigma(self, patch_size: tuple[int, int]) -> float:
        return 0.0 if patch_size == (1, 1) else self.sigma_per_patch * max(patch_size)


@dataclass(frozen=True)
class FixedPooling:
    """A ``Context`` for the scores of one member."""

    sigma: float
    patch_size: tuple[int, int]
    priors: Array
    constants: PoolingConstants

    @property
    def halo(self) -> list[int]:
        return [ceil(self.constants.truncate * self.sigma) + max(self.patch_size) // 2] * 2

    def weigh(self, scores: Array) -> Array:
        """Shape (K - 1, n): clipped log posteriors under equal priors, less the first class's."""
        scores = scores[0] - finite_log(self.priors)[:, None]
        scores -= scores.max(axis=0)
        scores -= log_sum_exp(np.maximum(scores, -50.0))
        np.maximum(scores, -self.constants.clip, out=scores)
        return scores[1:] - scores[0]

    def pool(self, planes: Array, pixels: Array, valid: Array | None, window: Window) -> Array:
        size, shape = self.patch_size, planes.shape[1:]
        covering = grown(window, around([max(size) // 2] * 2), shape)
        radius = min(ceil(self.constants.truncate * self.sigma), max(shape))
        bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / self.sigma) ** 2)
        n_blocks = 1 + 2 * np.pi * self.sigma**2 / prod(size)  # that fit in the Gaussian window
        scores = np.zeros((len(self.priors), *shape_of(covering)))
        scores[1:] = n_blocks * local_means(planes, [bell, bell], valid, covering)
        scores += log(self.priors)[:, None, None]
        if size == (1, 1):
            return scores
        scores -= scores.max(axis=0)
        proba = posterior(np.maximum(scores, _LEAST_LOG, out=scores))
        means = covering_means(proba, pixels, valid, size, covering)
        return log(crop(means, within(window, covering)))
