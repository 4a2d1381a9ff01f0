"""The classifiers of single pixels whose evidence a ``BayesSegmenter`` pools.

Each sees the features that suit it, so that the context stage can drop one that does not carry
over to other regions without losing the rest:

- a network and a logistic regression see brightness, edges and ridges at every scale;
- another logistic regression sees texture, which changes with focus and noise;
- a Gaussian for each class sees the denoised bands. It needs the fewest labels, and is not misled
  by edges when strokes never cross one.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .._gaussian.classifier import GaussianBayes
from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .features import Features
from .filter_bank import FeatureGroups
from .held_out import thinned
from .images import Window
from .logistic import LinearScores, fit_logistic
from .network import Network, fit_networks
from .row_scores import OneAtATime, RowScorer, finite_log, fit_without, own_priors
from .sampling import LabelledPixels

# Where the labels say little, each member's weight is shared between the sigmas like this.
_SIGMA_SHARES = np.array([0.6, 0.4, 0.0, 0.0])
_WEIGHTS = {"network": 0.15, "structure": 0.1, "texture": 0.15, "gaussian": 0.4, "given": 0.7}
_MOST_LINEAR_SCORES = 40_000
# A class's covariance counts this many rows of the covariance of all the classes.
_POOLED_ROWS = 5


@record("member")
@dataclass(frozen=True, eq=False)
class Member:
    group: str  # the field of FeatureGroups that it sees, or "all"
    model: Any  # LinearScores, a Network or a fitted classifier
    log_priors: Array  # (K,) those in its scores


class Trained(NamedTuple):
    """A member, and its like that were each trained without one fold."""

    final: Member
    folds: list[Member]
    default_weights: Array  # for each sigma of the context


def columns(groups: FeatureGroups, group: str) -> slice:
    return slice(None) if group == "all" else getattr(groups, group)


def train_default_members(
    rows: Array,
    unlabelled: Array,
    groups: FeatureGroups,
    pixels: LabelledPixels,
    subsets: list[Array],
    rng: np.random.Generator,
) -> list[Trained]:
    """From features (n, d). Those of ``unlabelled`` pixels nearby give the usual spreads."""
    codes, no_priors = pixels.codes, np.zeros(len(pixels.classes))
    usual = np.vstack([unlabelled, rows[:: len(rows) // len(unlabelled) + 4]]).astype(np.float64)
    centre, spread = usual.mean(axis=0), np.maximum(usual.std(axis=0), rows.std(axis=0) / 3)
    # A feature that is constant but for rounding must not be blown up.
    spread = np.where(spread > 1e-6 * abs(centre), np.maximum(spread, 1e-30), np.inf)

    def averaged(name: str, group: str, models: list[Any]) -> Trained:
        final, *folds = (
            Member(group, m, no_priors) for m in [type(models[0]).mean_of(models), *models]
        )
        return Trained(final, folds, _WEIGHTS[name] * _SIGMA_SHARES)

    own = groups.structure
    networks = fit_networks(rows[:, own], codes, subsets, centre[own], spread[own], rng)
    members = [averaged("network", "structure", networks)]
    kept = thinned(codes, max(_MOST_LINEAR_SCORES // len(no_priors), 5000), rng)
    fewer = [np.flatnonzero(np.isin(kept, subset, kind="table")) for subset in subsets]
    for group in ("structure", "texture"):
        if len(centre[own := columns(groups, group)]):
            models = fit_logistic(rows[kept, own], codes[kept], fewer, centre[own], spread[own])
            members.append(averaged(group, group, models))
    gaussian = train_classifier(
        class_gaussians(pixels), rows[:, groups.denoised], pixels, subsets, "denoised"
    )
    return [*members, gaussian._replace(default_weights=_WEIGHTS["gaussian"] * _SIGMA_SHARES)]


def class_gaussians(pixels: LabelledPixels) -> GaussianBayes:
    rows_per_class = len(pixels.codes) / len(pixels.classes)
    return GaussianBayes(pooling=_POOLED_ROWS / (_POOLED_ROWS + rows_per_class))


def train_classifier(
    estimator: Any, rows: Array, pixels: LabelledPixels, subsets: list[Array], group: str = "all"
) -> Trained:
    def member(model: Any, codes: Array) -> Member:
        return Member(group, model, finite_log(own_priors(model, np.bincount(codes))))

    fitted = clone(estimator).fit(rows, pixels.labels)
    folds = [member(fit_without(fitted, rows, pixels.labels, s), pixels.codes[s]) for s in subsets]
    return Trained(member(fitted, pixels.codes), folds, _WEIGHTS["given"] * _SIGMA_SHARES)


class MemberModel:
    """A ``PixelModel`` of members on features. ``typical`` is the Gaussian model for typicality."""

    def __init__(self, features: Features, members: list[Member], typical: Member) -> None:
        self._features, lock = features, OneAtATime()
        self._members = [
            (
                columns(features.groups, member.group),
                member.model
                if isinstance(member.model, LinearScores | Network)
                else RowScorer(member.model, lock),
            )
            for member in members
        ]
        self._typical = columns(features.groups, typical.group), RowScorer(typical.model, lock)
        self._n_classes = len(members[0].log_priors)

    def pieces(self, shape: tuple[int, ...]) -> list[Window]:
        return self._features.pieces(shape, len(self._members) * self._n_classes)

    def scores(self, pixels: Array) -> Array:
        features = self._features(pixels)
        scores = np.empty((len(self._members), self._n_classes, features.shape[1]), np.float32)
        for out, (own, model) in zip(scores, self._members):
            if isinstance(model, RowScorer):
                values = model(features[own].T)
                out[...] = values - values.max(axis=0)  # or all might overflow float32
            else:
                out[...] = model(features[own])
        return scores

    def typicality(self, pixels: Array) -> Array:
        own, model = self._typical
        return model.typicality(self._features(pixels)[own].T)
