"""Format 1 of costs and ROC curves. A CostScorer and a ROCTransformer need no change."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np


def _minimum_risk(saved: dict[str, Any]) -> None:
    """Format 1 kept the costs and the rejection as they were at fit; now the parameters rule."""
    attributes, fitted = saved["attributes"], saved["fitted"]
    if "costs_" not in attributes:
        return
    costs = attributes.pop("costs_")
    if not np.array_equal(_as_matrix(attributes["costs"], attributes["classes_"].tolist()), costs):
        attributes["costs"] = costs
    attributes["reject_cost"], decisions = fitted.pop("reject_cost"), fitted.pop("decisions")
    if attributes["reject_cost"] is not None:
        attributes["reject_label"] = decisions.tolist()[-1]

    priors, ratios = attributes["priors_"], fitted.pop("prior_ratios")
    trained = priors.copy()
    if ratios is not None:
        known = ratios > 0  # a class whose prior was set to 0 left no trace of its old one
        trained[known] /= ratios[known]
        trained[~known] = max(1 - trained.sum(), 0) / max((~known).sum(), 1)
    attributes["training_priors_"] = trained


def _as_matrix(costs: Any, classes: list[Any]) -> Any:
    """The matrix that an array, a mapping or None stands for. For anything else, None."""
    if costs is not None and not isinstance(costs, Mapping):
        return costs if isinstance(costs, list | tuple | np.ndarray) else None
    matrix = 1 - np.eye(len(classes))
    with suppress(TypeError, ValueError):
        for (true, decided), cost in (costs or {}).items():
            matrix[classes.index(true), classes.index(decided)] = cost
        return matrix
    return None


def _roc_curve(saved: dict[str, Any]) -> None:
    saved["attributes"]["interval_method"] = "delong"


MIGRATIONS: dict[str, Callable[[dict[str, Any]], None]] = {
    "MinimumRiskClassifier": _minimum_risk,
    "ROCCurve": _roc_curve,
}
