"""A tie-break for nearest-neighbour votes."""

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.arrays import Array, ratio


def mean_distance_tiebreak(distances: ArrayLike) -> Array:
    """Weigh neighbours so that the majority wins, and a tie goes to the class nearer on average.

    Each weight is 1, less a term in its distance. The terms are too small to outweigh a vote, even
    all together, so they decide only between classes with equal votes.

    Parameters
    ----------
    distances : array-like of shape (n_queries, n_neighbors)

    Returns
    -------
    ndarray of shape (n_queries, n_neighbors)

    See Also
    --------
    sklearn.neighbors.KNeighborsClassifier : Takes this function as its ``weights``.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sklearn_bayesdecision import mean_distance_tiebreak
    >>> model = KNeighborsClassifier(4, weights=mean_distance_tiebreak)
    >>> model.fit([[0.1], [9], [2], [3]], ["a", "a", "b", "b"]).predict([[0]]).tolist()
    ['b']
    """
    values = np.asarray(distances, dtype=np.float64)
    return 1 - 1e-3 * ratio(values, values.sum(axis=-1, keepdims=True))
