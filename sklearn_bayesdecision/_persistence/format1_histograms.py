"""Format 1 of the histogram classifier: counts in equal bins, smoothed by adding ``alpha``."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._runtime.arrays import Array


def _histogram_classifier(saved: dict[str, Any]) -> None:
    fitted, attributes = saved["fitted"], saved["attributes"]
    if "statistics" not in fitted:
        return
    old, settings = fitted["statistics"], fitted["settings"]
    ranges = attributes["bin_range"]
    settings["bin_range"] = None if ranges is None else np.array(ranges, dtype=np.float64)
    settings["counts_distinct_rows"] = False
    sizes = [None if known is None else len(known) for known in old["categories"]]
    numeric = np.array([size is None for size in sizes])

    def numeric_bins(layouts: Array | slice) -> dict[str, Any]:
        names = "lower", "width", "number"
        return {"record": "bins", **{n: old["bins"][n][layouts][:, numeric] for n in names}}

    def by_category(table: Array) -> list[Array | None]:
        return [None if size is None else table[:, j, :size] for j, size in enumerate(sizes)]

    fitted["histograms"] = None
    if numeric.any():
        bins = numeric_bins(slice(None))
        counts = old["counts"][:, numeric, : bins["number"].max(initial=1)]
        fitted["histograms"] = {"record": "histograms", "bins": bins, "counts": counts}
    fitted["statistics"] = {
        "record": "histogram statistics",
        **{name: old[name] for name in ("count", "weight", "per_class", "categories")},
        "category_counts": by_category(old["counts"]),
        "exact": fitted["histograms"],
    }
    present = old["weight"] > 0
    priors = _priors(settings["priors"], attributes["classes_"], old["weight"])
    if present.sum() < 2 or priors is None or not priors[present].any():
        return  # a stream that cannot predict yet
    layouts = present if old["per_class"] else slice(None)
    bins = numeric_bins(layouts)
    with np.errstate(all="ignore"):
        table = _log_densities(old, present, layouts, settings["alpha"])
    density = {
        "record": "histogram densities",
        "bins": bins if numeric.any() else None,
        "log_densities": table[:, numeric][..., [*range(bins["number"].max(initial=1)), -1]],
        "log_probabilities": by_category(table),
    }
    rule = {"density": density, "priors": priors, "present": present}
    fitted["model"] = {"record": "bayes rule", **rule}


def _priors(priors: Any, classes: Array, weights: Array) -> Array | None:
    """None if they name other classes than have come so far."""
    if priors is None or isinstance(priors, str):
        priors = weights if priors is None else np.ones(len(classes))
    elif isinstance(priors, dict):
        is_complete = set(priors) == set(classes.tolist())
        priors = np.array([priors[label] for label in classes.tolist() if is_complete])
    return priors / priors.sum() if len(priors) == len(classes) else None


def _log_densities(
    old: dict[str, Any], present: Array, layouts: Array | slice, alpha: float
) -> Array:
    """Shape (K, d, L + 1). The last slot is for values outside a class's range."""
    sizes = np.array([0 if known is None else len(known) for known in old["categories"]])
    categorical = np.array([known is not None for known in old["categories"]])
    lower, width, number = (
        np.where(sizes > 0, unit, old["bins"][name][layouts])
        for name, unit in (("lower", -0.5), ("width", 1.0), ("number", sizes))
    )
    weight = old["weight"][present]
    rows = np.maximum(weight, old["count"][present])
    counts = old["counts"][present] * (rows / weight)[:, None, None]
    in_range = np.arange(counts.shape[2]) < number[..., None]
    used = np.where(categorical[:, None], counts.any(axis=0), in_range)
    totals = counts.sum(axis=2)
    added = np.where(totals > 0, alpha, 1.0)
    log_mass = np.log(totals + added * used.sum(axis=2)) + np.log(width)
    laid_out = np.isfinite(log_mass)
    log_mass[~laid_out] = 0.0
    table = np.zeros((*totals.shape, counts.shape[2] + 1))
    table[..., :-1] = np.where(used, np.log(counts + added[..., None]) - log_mass[..., None], 0.0)
    if old["per_class"]:
        table[..., -1] = (np.log(added) - log_mass).min(axis=0, where=laid_out, initial=np.inf)
        upper = (lower + width * number).max(axis=0, where=laid_out, initial=-np.inf)
        extent = upper - lower.min(axis=0, where=laid_out, initial=np.inf)
        evenly = -np.log(np.where(laid_out.any(axis=0), extent, 1.0))
        table = np.where(laid_out[..., None], table, evenly[:, None])
    if not alpha:
        alike = ((lower == lower[0]) & (width == width[0])).all(axis=0)
        table[:, np.isneginf(table).all(axis=0) & alike[:, None]] = 0.0
    return table


MIGRATIONS: dict[str, Callable[[dict[str, Any]], None]] = {
    "HistogramNaiveBayes": _histogram_classifier
}
