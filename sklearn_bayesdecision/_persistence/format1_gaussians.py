"""Format 1 of the Gaussian, mixture and least-squares classifiers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .format1_estimation import Estimate, Moments, least_squares

Saved = dict[str, Any]


def _priors(saved: Saved, weight: Any) -> Any:
    priors = saved["fitted"]["settings"]["priors"]
    if isinstance(priors, dict):
        priors = _as_dict(priors)
        priors = np.array([priors[label] for label in saved["attributes"]["classes_"].tolist()])
    priors = (
        weight if priors is None else np.ones(len(weight)) if isinstance(priors, str) else priors
    )
    return priors / priors.sum()


def _as_dict(mapping: Saved) -> Saved:
    return dict(zip(mapping["keys"], mapping["values"])) if "record" in mapping else mapping


def _statistics(moments: Saved) -> Saved:
    """The rows are gone, so all are taken as distinct."""
    plenty = np.ones(len(moments["weight"]), dtype=bool)
    distinct = {
        "record": "distinct rows",
        "keys": np.zeros(0, np.uint64),
        "plenty": plenty,
        "cap": 0,
    }
    return {"record": "gaussian statistics", "moments": moments, "distinct": distinct}


def _densities(estimate: Estimate, amounts: Any) -> Saved:
    projected = not amounts.all()
    standardizer = {
        "record": "standardizer",
        "active": estimate.active,
        "scale": estimate.scale,
        "basis": estimate.basis if projected else None,
        "spanning": estimate.spanning if projected else None,
    }
    shrunk = estimate.shrunk(amounts)
    covariance = (
        {"record": "dense covariance", "matrices": shrunk}
        if shrunk.ndim == 3
        else {"record": "diagonal covariance", "diagonals": shrunk}
    )
    return {
        "record": "gaussian densities",
        "means": estimate.moments.means,
        "covariance": covariance | {"standardizer": standardizer},
        "tails": None,
    }


def _gaussian(saved: Saved) -> None:
    fitted, new_parameters = saved["fitted"], {"n_components": None, "tails": "gaussian"}
    saved["attributes"] |= new_parameters
    if "statistics" not in fitted:
        return
    settings, moments = fitted["settings"], Moments(**fitted["statistics"])
    settings |= new_parameters
    fitted["statistics"], present = _statistics(fitted["statistics"]), moments.weight > 0
    try:
        priors = _priors(saved, moments.weight)
    except KeyError:  # a stream with a class that its priors do not name
        return
    if len(priors) != len(present) or present.sum() < 2 or not priors[present].any():
        return
    estimate = Estimate(moments.select(present), settings["pooling"], settings["ddof"])
    amounts = estimate.amounts(settings["shrinkage"])
    if amounts[estimate.singular()].all():
        weights = moments.per_scatter(moments.weight[present])
        fitted["model"] = {
            "record": "gaussian rule",
            "density": _densities(estimate, amounts),
            "priors": priors,
            "present": present,
            "shrinkage": amounts,
            "pool_weights": weights / weights.sum(),
            "rank": estimate.rank,
        }


def _mixture(saved: Saved) -> None:
    if (old := saved["fitted"].get("statistics")) is None:
        return
    classes, components = Moments(**old["classes"]), Moments(**old["components"])
    weights, alive = components.weight.reshape(len(classes.weight), -1), components.weight > 0
    estimate = Estimate(components.select(alive), like=Estimate(classes))
    saved["fitted"]["statistics"] = _statistics(old["classes"])
    saved["fitted"]["model"] = {
        "record": "mixture rule",
        "density": {
            "record": "mixture densities",
            "weights": weights / weights.sum(axis=1, keepdims=True),
            "components": _densities(estimate, old["amounts"][alive]),
        },
        "priors": _priors(saved, classes.weight),
        "present": np.ones(len(weights), dtype=bool),
    }


def _least_squares(saved: Saved) -> None:
    fitted = saved["fitted"]
    if "statistics" not in fitted or np.count_nonzero(fitted["statistics"]["weight"]) < 2:
        return
    settings, moments = fitted["settings"], Moments(**fitted["statistics"])
    weight, factors = moments.weight, settings["class_weight"]
    if isinstance(factors, dict):
        labels = saved["attributes"]["classes_"].tolist()
        factors = np.array([_as_dict(factors).get(label, 1.0) for label in labels])
    elif factors is not None:
        factors = weight.sum() / np.count_nonzero(weight) / np.where(weight > 0, weight, 1.0)
    if factors is not None:
        scatter = moments.scatter * factors[:, None, None]
        moments = moments._replace(weight=weight * factors, scatter=scatter)
    coef, bias, centre = least_squares(moments, settings["alpha"], settings["fit_intercept"])
    affine = {"record": "affine", "coef": coef, "bias": bias, "centre": centre}
    fitted["model"] = {
        "record": "linear rule",
        "affine": affine,
        "absent": np.flatnonzero(weight == 0),
    }


MIGRATIONS: dict[str, Callable[[Saved], None]] = {
    "GaussianBayes": _gaussian,
    "GaussianBayesCV": _gaussian,
    "GaussianMixtureBayes": _mixture,
    "LeastSquaresLinearClassifier": _least_squares,
}
