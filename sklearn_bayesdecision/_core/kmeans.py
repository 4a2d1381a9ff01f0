"""A k-means start for EM that depends on neither the rows' order nor their repetition."""

import numpy as np

from .arrays import Array, ratio

_CANDIDATES = 4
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
    """A cluster index for each point, by greedy k-means++ and Lloyd's iteration."""
    lengths = np.einsum("ij,ij->i", points, points)

    def distances(centres: Array) -> Array:
        return lengths - 2 * centres @ points.T + np.einsum("ij,ij->i", centres, centres)[:, None]

    def draw(mass: Array, size: int) -> Array:
        cumulative = mass.cumsum()
        return points[cumulative.searchsorted(rng.random(size) * cumulative[-1])]

    # Ties between distances are broken alike in any units.
    rounding = 1e-9 * lengths.max()
    seeds = [draw(weights, 1)[0]]
    nearest = distances(np.array(seeds))[0]
    while len(seeds) < n_clusters and nearest.max() > rounding:
        candidates = draw(weights * (nearest > rounding) * nearest, _CANDIDATES)
        outcomes = np.minimum(nearest, distances(candidates))
        best = _first_least(outcomes @ weights, rounding * weights.sum())
        seeds.append(candidates[best])
        nearest = outcomes[best]

    labels = _first_least(distances(np.array(seeds)), rounding)
    for _ in range(_LLOYD_STEPS):
        members = (labels == np.unique(labels)[:, None]) * weights
        centres = ratio(members @ points, members.sum(axis=1, keepdims=True))
        labels, previous = _first_least(distances(centres), rounding), labels
        if weights @ (labels != previous) <= 1e-3 * weights.sum():
            break
    return labels


def _first_least(values: Array, tolerance: float) -> Array:
    return (values <= values.min(axis=0) + tolerance).argmax(axis=0)
