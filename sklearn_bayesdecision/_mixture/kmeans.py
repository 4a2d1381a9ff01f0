"""A k-means start for EM that depends on neither the rows' order nor their repetition."""

import numpy as np

from .._runtime.arrays import Array

_CANDIDATES = 4
_TRIALS, _TRIAL_STEPS = 3, 2
_LLOYD_STEPS = 20


def thinned(order: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """Rows at ``size`` even steps of cumulative weight along ``order``, with their new weights."""
    cumulative = weights[order].cumsum()
    if cumulative[-1] <= size:
        return order, weights[order]
    step = cumulative[-1] / size
    picks, repeats = np.unique(
        cumulative.searchsorted((np.arange(size) + 0.5) * step), return_counts=True
    )
    return order[picks], repeats * step


def cluster(points: Array, weights: Array, n_clusters: int, rng: np.random.Generator) -> Array:
    """A cluster index for each point: the best of a few k-means++ starts, run to the end."""
    space = _Space(points, weights)
    trials = [space.lloyd(space.seeds(n_clusters, rng), _TRIAL_STEPS) for _ in range(_TRIALS)]
    inertias = np.array([space.distances(centres).min(axis=0) @ weights for centres in trials])
    best = trials[_first_least(inertias, space.rounding * weights.sum())]
    return space.nearest(space.lloyd(best, _LLOYD_STEPS))


class _Space:
    def __init__(self, points: Array, weights: Array) -> None:
        self.points, self.weights = points, weights
        self.lengths = np.einsum("ij,ij->i", points, points)
        self.rounding = 1e-9 * self.lengths.max()  # so that ties are broken alike in any units

    def distances(self, centres: Array) -> Array:
        return self.lengths - 2 * centres @ self.points.T + np.square(centres).sum(axis=1)[:, None]

    def nearest(self, centres: Array) -> Array:
        return _first_least(self.distances(centres), self.rounding)

    def seeds(self, n_clusters: int, rng: np.random.Generator) -> Array:
        """Greedy k-means++. It stops early if every point is a seed."""

        def draw(mass: Array, size: int) -> Array:
            cumulative = mass.cumsum()
            return self.points[cumulative.searchsorted(rng.random(size) * cumulative[-1])]

        seeds = draw(self.weights, 1)
        gaps = self.distances(seeds)[0]
        while len(seeds) < n_clusters and gaps.max() > self.rounding:
            candidates = draw(self.weights * (gaps > self.rounding) * gaps, _CANDIDATES)
            outcomes = np.minimum(gaps, self.distances(candidates))
            best = _first_least(outcomes @ self.weights, self.rounding * self.weights.sum())
            seeds, gaps = np.vstack([seeds, candidates[best]]), outcomes[best]
        return seeds

    def lloyd(self, centres: Array, most_steps: int) -> Array:
        previous = None
        for _ in range(most_steps):
            labels = self.nearest(centres)
            if np.average(labels != previous, weights=self.weights) <= 1e-3:
                break
            members = (labels == np.flatnonzero(np.bincount(labels))[:, None]) * self.weights
            centres, previous = members @ self.points / members.sum(axis=1, keepdims=True), labels
        return centres


def _first_least(values: Array, tolerance: float) -> Array:
    return (values <= values.min(axis=0) + tolerance).argmax(axis=0)
