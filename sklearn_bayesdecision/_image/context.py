"""The learned context stage: weigh each member's evidence, smoothed at several sigmas.

A member is a classifier of single pixels or blocks. Its evidence for a class is its log
likelihood ratio to the best class, clipped so that no one pixel can outvote its neighbours.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .._runtime.lazy import lazy
from .blocks import covering_means
from .filters import crop, gaussian_kernel, smooth
from .images import Window
from .tiles import shape_of

# By the number of dimensions.
_SIGMAS = {2: (0, 2, 5, 12), 3: (0, 1, 2)}
_N_FINE = 2
_TRUNCATE = 2.5


class Context(Protocol):
    """Turns the members' scores into those of a pixel among its neighbours, in two steps."""

    @property
    def halo(self) -> list[int]:
        """For each axis, how far away the pixels lie whose scores bear on a pixel."""

    def weigh(self, scores: Array) -> Array:
        """From scores (M, K, n), which may be overwritten, to whatever planes (..., n) to pool."""

    def pool(self, planes: Array, pixels: Array, valid: Array | None, window: Window) -> Array:
        """From a tile's weighed planes, to log posteriors (K, ...) at ``window``, up to a term.

        ``pixels`` are the tile's, with their margins; ``valid`` has the shape of a plane.
        """


def evidence(scores: Array, log_priors: Array, clip: float) -> Array:
    """From log posteriors (M, K, n), with priors (M, K), to float32 evidence (M, K - 1, n).

    Only differences between classes matter, so it is given relative to the first class.
    """
    scores -= log_priors[:, :, None].astype(scores.dtype)
    if scores.shape[1] == 2:
        return (scores[:, 1:] - scores[:, :1]).clip(-clip, clip).astype(np.float32, copy=False)
    scores -= scores.max(axis=1, keepdims=True)
    scores.clip(-clip, 0, out=scores)
    return (scores[:, 1:] - scores[:, :1]).astype(np.float32, copy=False)


def local_means(planes: Array, kernels: list[Array], valid: Array | None, window: Window) -> Array:
    """Smooth planes (..., *tile) over the pixels with data, and return those at ``window``."""
    if all(len(kernel) == 1 for kernel in kernels):
        return crop(planes, window)
    if valid is None:
        return smooth(planes, kernels, window)
    weights = smooth(valid.astype(planes.dtype), kernels, window)
    return smooth(planes * valid, kernels, window) / np.maximum(weights, 1e-30)


@record("context scales")
@dataclass(frozen=True, eq=False)
class ContextScales:
    """How evidence is smoothed at each of S sigmas."""

    kernels: list[list[Array]]  # for each sigma and axis
    n_fine: int  # past these, the evidence of blocks goes through covering_means first
    patch_size: tuple[int, int] | None

    @classmethod
    def of(cls, spacing: Sequence[float], patch_size: tuple[int, int] | None = None) -> Self:
        sigmas = _SIGMAS[len(spacing)]
        kernels = [[gaussian_kernel(s / step, _TRUNCATE) for step in spacing] for s in sigmas]
        if patch_size in (None, (1, 1)):
            return cls(kernels, len(kernels), None)
        return cls(kernels, _N_FINE, patch_size)

    @lazy
    def halo(self) -> list[int]:
        covering = max(self.patch_size or [0]) // 2
        return [len(kernel) // 2 + covering for kernel in self.kernels[-1]]

    def coarse_input(self, planes: Array, pixels: Array, valid: Array | None) -> Array:
        """What the sigmas past ``n_fine`` smooth, for a tile's planes (..., *tile)."""
        if self.patch_size is None:
            return planes
        whole = tuple(slice(0, length) for length in planes.shape[-2:])
        return covering_means(planes, pixels, valid, self.patch_size, whole).astype(np.float32)


@record("learned context")
@dataclass(frozen=True, eq=False)
class LearnedContext:
    scales: ContextScales
    weights: Array  # (S, M)
    bias: Array  # (K,)
    member_log_priors: Array  # (M, K) the priors that are in the members' scores
    clip: float

    @property
    def halo(self) -> list[int]:
        return self.scales.halo

    def weigh(self, scores: Array) -> Array:
        """Shape (S, K - 1, n). Smoothing is linear, so the members can be summed before it."""
        planes = evidence(scores, self.member_log_priors, self.clip)
        weighed = self.weights.astype(np.float32) @ planes.reshape(len(planes), -1)
        return weighed.reshape(-1, *planes.shape[1:])

    def pool(self, planes: Array, pixels: Array, valid: Array | None, window: Window) -> Array:
        scores = np.zeros((len(self.bias), *shape_of(window)), np.float32)
        fine, coarse = np.split(planes, [self.scales.n_fine])
        coarse = self.scales.coarse_input(coarse, pixels, valid)
        for own, kernels in zip([*fine, *coarse], self.scales.kernels):
            scores[1:] += local_means(own, kernels, valid, window)
        scores += self.bias.astype(np.float32).reshape(-1, *[1] * len(window))
        return scores
