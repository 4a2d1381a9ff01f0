"""Costs in the forms that users give them, and the decision of least expected cost."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._data.labels import class_index
from .._data.parameters import floats, number
from .._data.tables import NUMERIC, is_frame, is_pandas, refuse_dask
from .._runtime.arrays import EPS, Array
from .._runtime.chunks import CHUNK_VALUES, map_chunks, map_rows, row_slices
from .._runtime.memory import require_memory
from .posterior import best_class

# An array, a table with labelled rows and columns, {(true, decided): cost}, or None for 0-1 loss.
Costs: TypeAlias = ArrayLike | Mapping[Any, ArrayLike] | None


def cost_matrix(costs: Any, classes: Array, rows: tuple[int, ...] = ()) -> Array:
    """``costs[true, decided]``, of shape (K, K) or, if they differ by row, ``(*rows, K, K)``."""
    square = (len(classes), len(classes))
    if costs is None:
        return 1 - np.eye(len(classes))
    if is_frame(costs):
        return _from_table(costs, classes.tolist())
    if isinstance(costs, Mapping) or hasattr(costs, "iloc"):
        return _from_pairs(dict(costs.items()), classes, rows)
    refuse_dask(costs, "A decision with costs")
    # Costs for each row can be large: they are converted and checked a chunk at a time.
    is_large = isinstance(costs, np.ndarray) and costs.ndim > 2 and costs.dtype.kind in NUMERIC
    matrix = costs if is_large else floats("costs", costs)
    if matrix.shape not in (square, rows + square):
        by_row = f", or {rows + square}" if rows else ""
        hint = " Costs for each row go to predict." if matrix.ndim == 3 and not rows else ""
        raise ValueError(
            f"costs must have shape {square}, a row for each true class and a column for each "
            f"decision{by_row}; got {matrix.shape}.{hint}"
        )
    return matrix


def _from_pairs(costs: dict[Any, Any], classes: Array, rows: tuple[int, ...]) -> Array:
    cells = {}
    for pair, cost in costs.items():
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise ValueError(f"The keys of costs must be (true, decided) pairs; got {pair!r}.")
        if (values := floats("costs", cost)).shape not in ((), rows):
            by_row = f", or one for each row, shape {rows}" if rows else ""
            raise ValueError(f"costs[{pair!r}] must be a number{by_row}; got shape {values.shape}.")
        cells[tuple(class_index(label, classes, "The costs label") for label in pair)] = values
    matrix = 1 - np.eye(len(classes))
    if any(values.ndim for values in cells.values()):
        require_memory(math.prod(rows) * matrix.nbytes, "The costs", "Pass fewer rows at a time.")
        matrix = np.tile(matrix, (*rows, 1, 1))
    for (true, decided), values in cells.items():
        matrix[..., true, decided] = values
    return matrix


def _from_table(table: Any, classes: list[Any]) -> Array:
    """A DataFrame, by its labels. polars has none for its rows."""
    values = floats("costs", table.to_numpy())
    index = list(table.index if is_pandas(table) else range(len(values)))
    rows, columns = _positions(index, classes), _positions(list(table.columns), classes)
    in_order = list(range(len(classes)))
    if index == in_order and columns != in_order and set(classes) != set(in_order):
        raise ValueError(
            f"The columns of costs are not in the order {classes}, and its rows have no labels. "
            "Label them, or give a {(true, decided): cost} mapping."
        )
    return values[np.ix_(rows, columns)]


def _positions(labels: list[Any], classes: list[Any]) -> list[int]:
    """Where each class is along one axis of a table."""
    # pandas would read a list of False and True as a mask, and a CSV file's header is text.
    for wanted in (classes, list(map(str, classes))):
        if len(set(labels)) == len(labels) and set(wanted) <= set(labels):
            return [labels.index(label) for label in wanted]
    numbers = list(range(len(classes)))
    if labels in (numbers, [f"column_{j}" for j in numbers]):  # the default labels
        return numbers
    raise ValueError(
        f"The rows and columns of costs must name each of the classes {classes} once; got "
        f"{labels}. To go by position, pass costs.to_numpy()."
    )


def expected_costs(proba: Array, costs: Array) -> Array:
    """Each decision's risk (K, ...), from posteriors (K, ...) and costs (K, K) or (n, K, K)."""
    if costs.ndim == 2:
        return np.tensordot(costs.T, proba, axes=1)
    return np.einsum("in,ijn->jn", proba, floats("costs", costs).transpose(1, 2, 0), order="C")


def least_cost(proba: Array, costs: Array, reject_cost: float | None = None) -> Array:
    """The best decision for posteriors (K, ...): a class index, or -1 to reject."""
    risks = expected_costs(proba, costs)
    least = risks.min(axis=0)
    # Equal risks must tie, however they were summed.
    rounding = 2 * len(proba) * EPS * abs(least)
    decisions = best_class((risks <= least + rounding).view(np.uint8)).astype(np.intp)
    if reject_cost is not None:
        decisions[least - rounding > reject_cost] = -1
    return decisions


def map_with_costs(compute: Callable[[Array, Array], Array], proba: Array, costs: Array) -> Array:
    """``map_rows`` for a function of some rows of ``proba`` (n, K) and of their costs."""
    n_classes = proba.shape[1]
    if costs.ndim == 2:
        return map_rows(lambda rows: compute(rows, costs), proba, CHUNK_VALUES // n_classes + 1)
    slices = row_slices(len(proba), CHUNK_VALUES // n_classes**2)
    return np.concatenate(map_chunks(lambda rows: compute(proba[rows], costs[rows]).T, slices))


def bayes_decision(
    proba: ArrayLike, *, costs: Costs = None, reject_cost: float | None = None
) -> Array:
    """Choose the class of least expected cost.

    Parameters
    ----------
    proba : array-like of shape (..., n_classes)
        Posterior probabilities.
    costs : array-like of shape (n_classes, n_classes) or (..., n_classes, n_classes), optional
        ``costs[i, j]`` is the cost of deciding ``j`` when the truth is ``i``: one matrix, or one
        for each row. A ``{(i, j): cost}`` mapping may hold numbers, or an array with one for each
        row. By default every error costs 1.
    reject_cost : float, optional
        The cost of making no decision, which is chosen where every class costs more.

    Returns
    -------
    ndarray of shape (...,)
        Class indices, or -1 for a rejection. A tie goes to the first class.

    See Also
    --------
    MinimumRiskClassifier : The same decision around a classifier.

    References
    ----------
    Elkan, "The foundations of cost-sensitive learning", IJCAI 2001.

    Examples
    --------
    >>> from sklearn_bayesdecision import bayes_decision
    >>> proba = [[0.95, 0.05], [0.7, 0.3]]
    >>> bayes_decision(proba, costs=[[0, 1], [5, 0]]).tolist()
    [0, 1]
    >>> bayes_decision(proba, reject_cost=0.2).tolist()
    [0, -1]
    >>> bayes_decision(proba, costs={(1, 0): [100, 2]}).tolist()
    [1, 0]
    """
    refuse_dask(proba, "bayes_decision")
    proba = np.asarray(proba)
    if proba.ndim == 0 or proba.shape[-1] < 2:
        raise ValueError(
            f"proba must have 2 or more classes on its last axis; got shape {proba.shape}."
        )
    n_classes = proba.shape[-1]
    matrix = cost_matrix(costs, np.arange(n_classes), proba.shape[:-1])
    matrix = matrix.reshape(-1, n_classes, n_classes) if matrix.ndim > 2 else matrix
    reject_cost = None if reject_cost is None else number("reject_cost", reject_cost)

    def decide(rows: Array, costs: Array) -> Array:
        columns = rows.T.astype(np.float64, order="C")
        if rows.size and not (columns.min() >= 0 and abs(columns.sum(axis=0) - 1).max() < 0.02):
            raise ValueError(
                "proba must be probabilities: no NaN, none negative, each row summing to 1."
            )
        return least_cost(columns, costs, reject_cost)

    return map_with_costs(decide, proba.reshape(-1, n_classes), matrix).reshape(proba.shape[:-1])
