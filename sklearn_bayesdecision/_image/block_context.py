"""Learn the context stage of a ``BlockSegmenter``."""

from typing import Any

import numpy as np

from .._base import steps_of
from .._decision.minimum_risk import MinimumRiskClassifier
from .._gaussian.classifier import GaussianBayes
from .._runtime.arrays import Array
from .._runtime.chunks import with_blas_limit
from .block_scores import BlockModel
from .context import ContextScales, LearnedContext
from .held_out import N_FOLDS, ContextTrainer, assign_folds, thinned
from .row_scores import finite_log, fit_without, own_priors, wanted_priors
from .sampling import LabelledPixels
from .tiles import Source, TileReader

# The weights of each sigma and member where the labels say little.
_PIXEL_WEIGHTS = np.array([[0.7, 0.1], [0.3, 0.1], [0.0, 0.0], [0.0, 0.0]])
_BLOCK_WEIGHTS = np.array([[0.2, 0.0], [0.4, 0.1], [0.8, 0.1], [0.0, 0.0]])
_CLIP = 10.0
_MOST_FOLD_BLOCKS = 30_000


def learn_block_context(
    fitted: Any,
    blocks: Array,
    pixels: LabelledPixels,
    sources: list[Source],
    reader: TileReader,
    layout: tuple[tuple[int, int], str],
    rng: np.random.Generator,
) -> tuple[list[Any], LearnedContext]:
    """The members, of which ``fitted`` is the first, and their context.

    Gaussians with a covariance for each class tell blocks apart by their finest detail, which
    changes with focus and noise from one image to the next. So a tied Gaussian joins them.
    """
    frequencies, folds = np.bincount(pixels.codes), assign_folds(pixels)
    members = [fitted]
    if _has_class_covariances(fitted):
        members.append(GaussianBayes("tied").fit(blocks, pixels.labels))
    kept = thinned(pixels.codes, _MOST_FOLD_BLOCKS, rng)
    fold_members, log_priors = [], []
    for fold in range(N_FOLDS):
        subset = kept[folds[kept] != fold]
        for member in members:
            fold_members.append(fit_without(member, blocks, pixels.labels, subset))
            log_priors.append(own_priors(fold_members[-1], np.bincount(pixels.codes[subset])))
    n_bands = sources[0].image.shape[-1]
    trainer = ContextTrainer(
        sources,
        reader,
        with_blas_limit(lambda: BlockModel(fold_members, *layout, n_bands)),
        finite_log(np.reshape(log_priors, (N_FOLDS, len(members), -1))),
        ContextScales.of([1.0, 1.0], layout[0]),
        _CLIP,
        sharpen=len(members) > 1 and layout[0] != (1, 1),
    )
    return members, trainer.fit(
        pixels,
        folds,
        wanted_priors(fitted, frequencies, pixels.totals),
        finite_log(np.array([own_priors(member, frequencies) for member in members])),
        (_PIXEL_WEIGHTS if layout[0] == (1, 1) else _BLOCK_WEIGHTS)[:, : len(members)],
        rng,
    )


def _has_class_covariances(estimator: Any) -> bool:
    final = steps_of(estimator)[-1]
    if isinstance(final, MinimumRiskClassifier):
        return _has_class_covariances(final.estimator_)
    return isinstance(final, GaussianBayes) and final.covariance_type != "tied"
