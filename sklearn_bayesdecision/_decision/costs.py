"""Costs, and the decision of least expected cost."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from .._base import steps_of
from .._data.factorize import factorize
from .._data.labels import class_index, read_labels
from .._data.parameters import floats, number
from .._data.tables import refuse_dask
from .._persistence.saved_form import Picklable
from .._runtime.arrays import EPS, Array
from .._runtime.chunks import CHUNK_VALUES, map_rows
from .posterior import best_class


def cost_matrix(costs: Any, classes: Array) -> Array:
    """``costs[true, decided]`` as a (K, K) array, from an array, a mapping or None (0-1 loss)."""
    matrix = 1 - np.eye(len(classes))
    if isinstance(costs, Mapping):
        for pair, cost in costs.items():
            if not isinstance(pair, tuple) or len(pair) != 2:
                raise ValueError(f"The keys of costs must be (true, decided) pairs; got {pair!r}.")
            cell = tuple(class_index(label, classes, "The costs label") for label in pair)
            matrix[cell] = floats("costs", cost)
    elif costs is not None:
        if (given := floats("costs", costs)).shape != matrix.shape:
            raise ValueError(
                f"costs must have shape {matrix.shape}, a row for each true class and a column for "
                f"each decision; got {given.shape}."
            )
        labels = set(classes.tolist())
        is_labelled = hasattr(costs, "loc") and set(costs.index) == set(costs.columns) == labels
        matrix = costs.loc[classes, classes].to_numpy(np.float64) if is_labelled else given
    return matrix


def least_cost(proba: Array, costs: Array, reject_cost: float | None = None) -> Array:
    """The best decision for posteriors (K, ...): a class index, or -1 to reject."""
    risks = np.tensordot(costs.T, proba, axes=1)
    least = risks.min(axis=0)
    # Equal risks must tie, however they were summed.
    rounding = 2 * len(costs) * EPS * abs(least)
    decisions = best_class((risks <= least + rounding).view(np.uint8)).astype(np.intp)
    if reject_cost is not None:
        decisions[least - rounding > reject_cost] = -1
    return decisions


def bayes_decision(
    proba: ArrayLike, *, costs: Any = None, reject_cost: float | None = None
) -> Array:
    """Choose the class of least expected cost.

    Parameters
    ----------
    proba : array-like of shape (..., n_classes)
        Posterior probabilities.
    costs : array-like of shape (n_classes, n_classes) or mapping, optional
        ``costs[i, j]`` is the cost of deciding ``j`` when the truth is ``i``. By default every
        error costs 1.
    reject_cost : float, optional
        The cost of making no decision, which is chosen where every class costs more.

    Returns
    -------
    ndarray of shape (...,)
        Class indices, or -1 for a rejection. A tie goes to the first class.

    Examples
    --------
    >>> from sklearn_bayesdecision import bayes_decision
    >>> proba = [[0.95, 0.05], [0.7, 0.3]]
    >>> bayes_decision(proba, costs=[[0, 1], [5, 0]]).tolist()
    [0, 1]
    >>> bayes_decision(proba, reject_cost=0.2).tolist()
    [0, -1]
    """
    refuse_dask(proba, "bayes_decision")
    proba = np.asarray(proba)
    if proba.ndim == 0 or proba.shape[-1] < 2:
        raise ValueError(
            f"proba must have 2 or more classes on its last axis; got shape {proba.shape}."
        )
    n_classes = proba.shape[-1]
    matrix = cost_matrix(costs, np.arange(n_classes))
    reject_cost = None if reject_cost is None else number("reject_cost", reject_cost)

    def decide(rows: Array) -> Array:
        columns = rows.T.astype(np.float64, order="C")
        if rows.size and not (columns.min() >= 0 and abs(columns.sum(axis=0) - 1).max() < 0.02):
            raise ValueError(
                "proba must be probabilities: no NaN, none negative, each row summing to 1."
            )
        return least_cost(columns, matrix, reject_cost)

    decisions = map_rows(decide, proba.reshape(-1, n_classes), CHUNK_VALUES // n_classes + 1)
    return decisions.reshape(proba.shape[:-1])


def cost_scorer(costs: Any) -> "CostScorer":
    """Make a scorer of minus the mean cost, for ``GridSearchCV`` and its kin.

    Parameters
    ----------
    costs : array-like of shape (n_classes, n_classes) or mapping
        ``costs[i, j]`` is the cost of deciding ``j`` when the truth is ``i``, in ``classes_``
        order. In a ``{(true, decided): cost}`` mapping, pairs left out cost 0 when right and 1 when
        wrong. A rejection by a :class:`MinimumRiskClassifier` costs its ``reject_cost``.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, sample_weight=None)``.

    Examples
    --------
    >>> from sklearn_bayesdecision import GaussianBayes, cost_scorer
    >>> model = GaussianBayes().fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    >>> cost_scorer({("b", "a"): 10})(model, [[1], [1]], ["a", "b"])
    -5.0
    """
    return CostScorer(costs)


class CostScorer(Picklable):
    """The scorer that :func:`cost_scorer` makes."""

    def __init__(self, costs: Any) -> None:
        self.costs = costs

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        final = steps_of(estimator)[-1]
        if hasattr(final, "_scored_pixels"):
            raise ValueError("cost_scorer scores rows. For a segmenter, use pixel_scorer(metric).")
        decisions, decided = factorize(estimator.predict(X))
        truth = read_labels(y, sample_weight, len(decided))
        # A training fold may have missed a rare class that its test rows have.
        labels = sorted({*estimator.classes_.tolist(), *truth.classes.tolist()})
        matrix = cost_matrix(self.costs, np.array(labels))
        if getattr(final, "reject_cost", None) is not None:
            matrix = np.column_stack([matrix, np.full(len(labels), final.reject_cost)])
        positions = {label: i for i, label in enumerate(labels)}
        rows = np.array([positions[label] for label in truth.classes.tolist()])
        columns = np.array([positions.get(label, len(labels)) for label in decisions.tolist()])
        return -float(
            np.average(matrix[rows[truth.codes], columns[decided]], weights=truth.weights)
        )

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for ``sample_weight`` wherever it is routed."""
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def __repr__(self) -> str:
        return f"cost_scorer({self.costs!r})"
