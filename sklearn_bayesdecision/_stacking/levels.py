"""Categories with many levels, as each level's class shares, shrunk by how much levels differ."""

import numpy as np

from .._data.rows import Table
from .._runtime.arrays import Array, ratio

_FOLDS = 5
_MOST_CLASSES = 4
_STRENGTHS = np.array([0.5, 2.0, 6.0, 20.0, 60.0, 200.0])


def level_index(column: Array, n_levels: int) -> Array:
    """Codes (n,) as rows of a table of levels, which ends with missing and then unknown."""
    return np.where(np.isnan(column), n_levels, np.minimum(column, n_levels + 1)).astype(np.intp)


def level_counts(
    index: Array, codes: Array, weights: Array | None, shape: tuple[int, int]
) -> Array:
    """The weight of each level in each class: ``shape`` is (levels + 2, K)."""
    return np.bincount(index * shape[1] + codes, weights, shape[0] * shape[1]).reshape(shape)


def prior_strength(counts: Array, index: Array, rows: Table) -> float | None:
    """The Dirichlet prior, in rows, under which levels best predict ``rows`` left out in turn.

    None if the levels do no better than the classes' overall shares, as with ids.
    """
    weights = np.ones(len(index)) if rows.weights is None else rows.weights
    shares = (counts.sum(axis=0) / counts.sum())[rows.codes]
    own = (counts[index, rows.codes] - weights).clip(0)
    total = (counts.sum(axis=1)[index] - weights).clip(0)
    strengths = _STRENGTHS[:, None]
    gains = np.log((own / shares + strengths) / (total + strengths)) @ weights
    return float(_STRENGTHS[gains.argmax()]) if gains.max() > 1 else None


def share_axes(counts: Array) -> Array:
    """The few contrasts (K, Q) of class shares along which the levels differ most."""
    totals = counts.sum(axis=1, keepdims=True)
    excess = ratio(counts - totals * counts.sum(axis=0) / counts.sum(), np.sqrt(totals))
    axes = np.linalg.eigh(excess.T @ excess)[1][:, ::-1][
        :, : min(counts.shape[1] - 1, _MOST_CLASSES)
    ]
    return axes * np.sign(axes[abs(axes).round(6).argmax(axis=0), np.arange(axes.shape[1])])


def fold_sums(terms: Array, index: Array, rows: Table) -> Array:
    """What each row's fold adds (n, 1 + Q) to its level's sums, given each class's ``terms``."""
    cells = np.unique(index * _FOLDS + np.arange(len(index)) % _FOLDS, return_inverse=True)[1]
    added = terms[rows.codes].T * (1 if rows.weights is None else rows.weights)
    return np.array([np.bincount(cells, own)[cells] for own in added]).T
