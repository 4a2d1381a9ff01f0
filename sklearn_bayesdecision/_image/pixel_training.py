"""Train a ``BayesSegmenter``: project the bands, compute features, fit members, then context."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .bands import BandProjection
from .context import ContextScales, LearnedContext
from .features import BankFeatures, Features
from .filter_bank import FilterBank
from .held_out import N_FOLDS, ContextTrainer, assign_folds
from .levels import sample_grid
from .members import Member, MemberModel, class_gaussians, train_classifier, train_default_members
from .multiscale import MIRROR_DEPTH
from .nodata import has_data
from .row_scores import OneAtATime, RowScorer, wanted_priors
from .sampling import LabelledPixels, rows_at, split_by
from .strays import find_strays
from .tiles import Source, TileReader, around

# Components that get derivatives and texture. Past _MANY_BANDS, the spectrum says nearly all, and
# the shapes in the training regions only mislead.
_DETAILED, _MANY_BANDS = 3, 20
_CLIP = 7.0
_RANGE_PIXELS = 500  # of each class, to find the range of its values
_TEXTURE_FLOOR = 0.04  # of the mean
# By the number of dimensions: how far from some labelled pixels the unlabelled ones are drawn.
_NEARBY = {2: 192, 3: 24}
_N_NEIGHBOURHOODS, _N_NEARBY = 4, 500


@record("pixel classifier")
@dataclass(frozen=True, eq=False)
class PixelClassifier:
    """All that a fit of a ``BayesSegmenter`` learns."""

    classes: Array
    priors: Array
    features: Features
    members: list[Member]
    typical: Member
    context: LearnedContext
    mirror_depth: int

    def reader(self, nodata: float | None) -> TileReader:
        return TileReader(
            self.features.margins, nodata, self.mirror_depth, self.features.projection
        )


def bank_features(
    sigmas: list[float],
    spacing: list[float],
    sources: list[Source],
    pixels: LabelledPixels,
    nodata: float | None,
) -> BankFeatures:
    """Features that suit these images' bands."""
    values, neighbours = [], []
    for image, (offset, divisor) in sources:
        *others, last = sample_grid(image.shape, 2 * len(sources))
        first = min(last.start, max(last.stop - 2, 0))
        pair = [image[*others, slice(first + i, last.stop - 1 + i, last.step)] for i in (0, 1)]
        if pair[0].size:
            valid = [has_data(raw, nodata) for raw in pair]
            both = np.logical_and.reduce(
                [np.ones(pair[0].shape[:-1], bool) if v is None else v for v in valid]
            )
            left, right = (
                (np.asarray(raw)[both].astype(np.float64) - offset) / divisor for raw in pair
            )
            values.append(left)
            neighbours.append(right)
    members = [own[:: len(own) // _RANGE_PIXELS + 1] for own in split_by(pixels.codes)]
    reader = TileReader(around([0] * len(spacing)), nodata, 0)
    positions = pixels.positions[np.concatenate(members)]
    labelled = rows_at(sources, positions, reader, lambda tile, points: tile[:, *points].T)
    by_class = np.split(labelled, np.cumsum(list(map(len, members)))[:-1])
    left, right = (np.vstack([labelled[:1], *side]) for side in (values, neighbours))
    projection = BandProjection.of(left, right, by_class)
    n_components, n_bands = projection.matrix.shape
    n_detailed = min(n_components, _DETAILED) if n_bands <= _MANY_BANDS else 1
    return BankFeatures(projection, FilterBank.of(sigmas, spacing, n_components, n_detailed), None)


def train(
    estimator: Any,
    features: Features,
    sources: list[Source],
    pixels: LabelledPixels,
    spacing: list[float],
    nodata: float | None,
    rng: np.random.Generator,
) -> PixelClassifier:
    depth = MIRROR_DEPTH[len(spacing)]
    reader = TileReader(features.margins, nodata, depth, features.projection)
    positions = np.vstack([pixels.positions, _nearby(sources, pixels.positions, rng)])
    rows = rows_at(sources, positions, reader, lambda *tile: _features_at(features, *tile))
    if isinstance(features, BankFeatures):
        means = rows[:, features.groups.texture].mean(axis=0)
        features = replace(features, texture_floors=(_TEXTURE_FLOOR * means + 1e-4)[:, None])
        features.with_log_textures(rows.T)
    rows, unlabelled = np.split(rows, [len(pixels.codes)])
    kept = ~find_strays(rows[:, features.groups.denoised], pixels)
    rows, pixels = rows[kept], pixels.where(kept)

    folds = assign_folds(pixels)
    subsets = [np.flatnonzero(folds != fold) for fold in range(N_FOLDS)]
    if estimator is None:
        members = train_default_members(rows, unlabelled, features.groups, pixels, subsets, rng)
        priors = pixels.totals / pixels.totals.sum()
    else:
        members = [train_classifier(estimator, rows, pixels, subsets)]
        priors = wanted_priors(members[0].final.model, np.bincount(pixels.codes), pixels.totals)
    finals = [member.final for member in members]
    typical = finals[0]
    if estimator is None or not RowScorer(typical.model, OneAtATime()).has_typicality:
        values = rows[:, features.groups.values]
        typical = train_classifier(class_gaussians(pixels), values, pixels, [], "values").final

    fold_members = [member.folds[fold] for fold in range(N_FOLDS) for member in members]
    log_priors = np.reshape([m.log_priors for m in fold_members], (N_FOLDS, len(members), -1))
    model = MemberModel(features, fold_members, typical)
    context = ContextTrainer(
        sources, reader, model, log_priors, ContextScales.of(spacing), _CLIP
    ).fit(
        pixels,
        folds,
        priors,
        np.array([member.log_priors for member in finals]),
        np.column_stack([member.default_weights for member in members]),
        rng,
    )
    return PixelClassifier(pixels.classes, priors, features, finals, typical, context, depth)


def _nearby(sources: list[Source], positions: Array, rng: np.random.Generator) -> Array:
    """Random positions around a few labelled ones. Strokes alone may never cross an edge."""
    reach, found = _NEARBY[positions.shape[1] - 1], []
    for image, *centre in positions[rng.integers(len(positions), size=_N_NEIGHBOURHOODS)].tolist():
        shape = sources[image].image.shape[:-1]
        low, high = (
            np.maximum(np.subtract(centre, reach), 0),
            np.minimum(np.add(centre, reach), shape),
        )
        found.append(np.insert(rng.integers(low, high, (_N_NEARBY, len(shape))), 0, image, axis=1))
    return np.vstack(found)


def _features_at(features: Features, pixels: Array, points: Array) -> Array:
    """Rows (m, d) at the points (ndim, m) of a tile. Pieces that hold none are skipped."""
    extra = [sum(sides) for sides in features.margins]
    shape = tuple(np.subtract(pixels.shape[1:], extra).tolist())
    order, parts = [], []
    for slab, *_ in features.pieces(shape, 0):
        inside = np.flatnonzero((points[0] >= slab.start) & (points[0] < slab.stop))
        if len(inside):
            own = points[:, inside]
            start, stop = own[0].min(), own[0].max() + 1
            planes = features(pixels[:, start : stop + extra[0]]).reshape(
                -1, stop - start, *shape[1:]
            )
            parts.append(planes[:, own[0] - start, *own[1:]].T)
            order.append(inside)
    return np.vstack(parts)[np.concatenate(order).argsort()]
