"""Fit the context stage on labelled pixels that the members did not train on.

Neighbouring pixels are near copies, so each fold holds out whole stretches of each class.
"""

from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np
from scipy.ndimage import uniform_filter

from .._runtime.arrays import Array, log
from .._runtime.chunks import map_chunks
from .context import ContextScales, LearnedContext, evidence, local_means
from .context_weights import fit_weights
from .images import Window
from .predictor import PixelModel, by_pieces
from .sampling import Cluster, LabelledPixels, clusters, split_by
from .tiles import Source, TileReader, around, grown, shape_of, tile_side, within

N_FOLDS = 3
_STRETCHES_PER_FOLD = 2
# By the number of dimensions: how many pixels to score at most, and the side of the windows that
# are picked when there are more.
_MOST_SCORED = {2: 400_000, 3: 1_500_000}
_WINDOW_SIDE = {2: 128, 3: 32}
_MOST_FITTED_SCORES = 2**15
_FEWEST_KEPT = 50
# How much of its finest detail is added to an image to sharpen it.
_SHARPENING = 0.8


def assign_folds(pixels: LabelledPixels) -> Array:
    """Cut each class across its longest extent, image by image. A lone pixel gets fold -1."""
    folds = np.full(len(pixels.codes), -1)
    for members in split_by(pixels.codes):
        if len(members) > 1:
            positions = pixels.positions[members]
            longest = 1 + np.ptp(positions[:, 1:], axis=0).argmax()
            ordered = members[np.lexsort((positions[:, longest], positions[:, 0]))]
            n_stretches = min(N_FOLDS * _STRETCHES_PER_FOLD, len(members))
            folds[ordered] = np.arange(len(members)) * n_stretches // len(members) % N_FOLDS
    return folds


@dataclass(frozen=True)
class ContextTrainer:
    sources: list[Source]
    reader: TileReader
    model: PixelModel  # all the folds' members, fold after fold
    log_priors: Array  # (N_FOLDS, M, K) the priors that are in their scores
    scales: ContextScales
    clip: float  # the most evidence that one pixel can give
    # Whether members are also judged on sharper copies of the images. One that leans on the finest
    # detail then gets weight only where no other member will do.
    sharpen: bool = False

    def fit(
        self,
        pixels: LabelledPixels,
        folds: Array,
        priors: Array,
        member_log_priors: Array,
        default_weights: Array,
        rng: np.random.Generator,
    ) -> LearnedContext:
        """Fit weights (S, M) that stay near ``default_weights`` where the labels say little."""
        weights, bias = default_weights[: len(self.scales.kernels)], np.zeros(len(priors))
        held_out = np.flatnonzero((folds >= 0) & (priors[pixels.codes] > 0))
        if len(held_out):
            positions, codes = pixels.positions[held_out], pixels.codes[held_out]
            chosen = self._choose(positions, codes, rng)
            terms = np.concatenate(map_chunks(partial(self._terms, folds[held_out]), chosen), -1)
            scored = np.concatenate([cluster.indices for cluster in chosen])
            kept = thinned(codes[scored], max(_MOST_FITTED_SCORES // len(priors), 2000), rng)
            kept_codes, kept_positions = codes[scored[kept]], positions[scored[kept]]
            weights, bias = fit_weights(
                terms[..., kept], kept_codes, kept_positions, priors, weights
            )
        return LearnedContext(
            self.scales, weights, bias + log(priors), member_log_priors, self.clip
        )

    def _scored_window(self, cluster: Cluster) -> Window:
        return grown(
            cluster.window, around(self.scales.halo), self.sources[cluster.image].image.shape
        )

    def _choose(self, positions: Array, codes: Array, rng: np.random.Generator) -> list[Cluster]:
        """All the pixels if they lie close enough together, or else those of random windows."""
        shapes, ndim = [source.image.shape[:-1] for source in self.sources], len(self.scales.halo)
        budget = _MOST_SCORED[ndim] // (1 + self.sharpen)
        side = tile_side(2 * self.log_priors.size, max(self.scales.halo), ndim)
        for own_side in (side, min(side, _WINDOW_SIDE[ndim])):
            found = clusters(positions, shapes, own_side)
            costs = [prod(shape_of(self._scored_window(cluster))) for cluster in found]
            if sum(costs) <= budget:
                return found
        sizes = np.array([len(cluster.indices) for cluster in found])
        chosen, n_windows = [], np.zeros(codes.max() + 1, dtype=int)
        # In random order, with the fuller windows more likely to come early.
        for j in np.argsort(rng.exponential(size=len(found)) / sizes):
            holds = np.bincount(codes[found[j].indices], minlength=len(n_windows)) > 0
            if budget > 0 or holds[n_windows < N_FOLDS].any():
                chosen.append(found[j])
                budget -= costs[j]
                n_windows += holds
        return chosen

    def _terms(self, folds: Array, cluster: Cluster) -> Array:
        """Shape (versions, S, M, K - 1, m): the smoothed evidence at each pixel, from its fold."""
        scored = self._scored_window(cluster)
        pixels, valid = self.reader.read(self.sources[cluster.image], scored)
        valid = None if valid is None else self.reader.centres(valid)
        versions = [pixels]
        if self.sharpen:
            detail = pixels - uniform_filter(pixels, (1, *[3] * len(scored)))
            versions.append(pixels + _SHARPENING * detail)
        corner = [[part.start] for part in within(cluster.window, scored)]
        points, folds = cluster.points + corner, folds[cluster.indices]
        return np.stack([self._terms_at(points, folds, own, valid) for own in versions])

    def _terms_at(self, points: Array, folds: Array, pixels: Array, valid: Array | None) -> Array:
        n_members, n_classes = self.log_priors.shape[1:]
        log_priors, scales = self.log_priors.reshape(-1, n_classes), self.scales

        def weigh(piece: Array) -> Array:
            planes = evidence(self.model.scores(piece), log_priors, self.clip)
            return planes.reshape(N_FOLDS, n_members, n_classes - 1, -1)

        fine = by_pieces(weigh, self.model, pixels, self.reader)
        terms = np.empty((len(scales.kernels), n_members, n_classes - 1, len(folds)), np.float32)
        for members in split_by(folds):
            own, planes = points[:, members], fine[folds[members[0]]]
            low = own.min(axis=1)
            window = tuple(map(slice, low.tolist(), (own.max(axis=1) + 1).tolist()))
            for s, kernels in enumerate(scales.kernels):
                if s == scales.n_fine:
                    planes = scales.coarse_input(planes, pixels, valid)
                means = local_means(planes, kernels, valid, window)
                terms[s][..., members] = means[:, :, *(own - low[:, None])]
        return terms


def thinned(codes: Array, most: int, rng: np.random.Generator) -> Array:
    """The sorted indices of about ``most`` pixels at most; rare classes keep more of theirs."""
    if len(codes) <= most:
        return np.arange(len(codes))
    roots = np.sqrt(counts := np.bincount(codes))
    quotas = np.maximum(most * roots / roots.sum(), _FEWEST_KEPT)
    return np.flatnonzero(rng.random(len(codes)) * counts[codes] < quotas[codes])
