"""Mean cost as a scikit-learn scorer."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.metrics import make_scorer
from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest

from .._base import steps_of
from .._data.factorize import factorize
from .._data.labels import read_labels
from .._data.tables import is_pandas
from .._persistence.saved_form import Picklable
from .costs import Costs, cost_matrix


def cost_scorer(costs: Costs) -> "CostScorer":
    """Make a scorer of minus the mean cost, for ``GridSearchCV`` and its kin.

    Parameters
    ----------
    costs : array-like of shape (n_classes, n_classes), DataFrame or mapping
        ``costs[i, j]`` is the cost of deciding ``j`` when the truth is ``i``, in ``classes_``
        order, or by label in a DataFrame. In a ``{(true, decided): cost}`` mapping, pairs left out
        cost 0 when right and 1 when wrong. A rejection by a :class:`MinimumRiskClassifier` costs
        its ``reject_cost``.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, sample_weight=None)``.

    See Also
    --------
    MinimumRiskClassifier : Decide so as to minimise this cost.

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

    weight_request: bool | str | None = True

    def __init__(self, costs: Costs) -> None:
        self.costs = costs

    def __call__(self, estimator: Any, X: Any, y: ArrayLike, sample_weight: Any = None) -> float:
        final = steps_of(estimator)[-1]
        if hasattr(final, "labelled_pixels"):
            raise ValueError("cost_scorer scores rows. For a segmenter, use pixel_scorer(metric).")
        classes, costs = np.asarray(estimator.classes_).tolist(), self.costs
        if not hasattr(estimator, "fit") and classes == list(range(len(classes))):
            # RidgeClassifierCV's leave-one-out passes a stand-in, whose classes are numbers.
            if len(classes) == 1:
                warnings.warn(
                    "With two classes, RidgeClassifierCV shows no scorer the labels unless cv is "
                    "given, and so keeps the first alpha. Pass cv=5.",
                    stacklevel=2,
                )
                return 0.0
            if len(named := _named_classes(costs)) == len(classes):
                costs = cost_matrix(costs, np.array(sorted(named)))
        reject_cost = getattr(final, "reject_cost", None)
        return -_mean_cost(costs, classes, reject_cost, y, estimator.predict(X), sample_weight)

    def mean_cost(self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: Any = None) -> float:
        """Compute the mean cost of decisions that are already made, none of them a rejection.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        return _mean_cost(self.costs, None, None, y_true, y_pred, sample_weight)

    def __getattr__(self, name: str) -> Any:
        # Threshold tuning and searches look inside a scorer for what make_scorer puts there. One
        # that it made would not do for calls: it sees neither the classes nor the reject cost.
        if name.startswith("__") or not name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        ordinary = make_scorer(self.mean_cost, greater_is_better=False)
        with config_context(enable_metadata_routing=True):
            return getattr(ordinary.set_score_request(sample_weight=self.weight_request), name)

    def set_score_request(self, *, sample_weight: bool | str | None = UNCHANGED) -> Self:
        """Say whether metadata routing gives the scorer weights. By default it does.

        Parameters
        ----------
        sample_weight : bool, str or None
            True, False, the name under which the weights are passed, or None to refuse them.

        Returns
        -------
        self
        """
        if sample_weight != UNCHANGED:
            self.weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Give the request for ``sample_weight``.

        Returns
        -------
        MetadataRequest
        """
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        return request

    def __repr__(self) -> str:
        return f"cost_scorer({self.costs!r})"


def _named_classes(costs: Any) -> set[Any]:
    if isinstance(costs, Mapping):
        return {label for pair in costs if isinstance(pair, tuple) for label in pair}
    return set(costs.index) & set(costs.columns) if is_pandas(costs) else set()


def _mean_cost(
    costs: Costs,
    classes: Iterable[Any] | None,
    reject_cost: float | None,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    sample_weight: Any = None,
) -> float:
    """A decision that is none of ``classes`` is a rejection. If None, every decision is a class."""
    decisions, decided = factorize(y_pred)
    truth = read_labels(y_true, sample_weight, len(decided))
    # A training fold may have missed a rare class that its test rows have.
    labels = sorted(
        {*(decisions.tolist() if classes is None else classes), *truth.classes.tolist()}
    )
    matrix = cost_matrix(costs, np.array(labels))
    positions = {label: i for i, label in enumerate(labels)}
    if reject_cost is not None:
        matrix = np.column_stack([matrix, np.full(len(labels), reject_cost)])
    elif unknown := [label for label in decisions.tolist() if label not in positions]:
        raise ValueError(f"The decisions {unknown} are none of the classes, and have no cost.")
    rows = np.array([positions[label] for label in truth.classes.tolist()])
    columns = np.array([positions.get(label, len(labels)) for label in decisions.tolist()])
    return float(np.average(matrix[rows[truth.codes], columns[decided]], weights=truth.weights))
