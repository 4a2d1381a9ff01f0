"""Checks of parameters. Each returns the value in the form that the code uses."""

from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .tables import columns_of, is_dask, is_frame, numpy_ready


def option(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {_listed(options)}; got {value!r}.")
    return str(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def number(
    name: str, value: Any, low: float = 0, high: float = np.inf, *, words: Collection[str] = ()
) -> Any:
    """A finite float in ``[low, high]``, or one of ``words``."""
    return _bounded(name, value, low, high, words, Real, float, "a number")


def integer(
    name: str, value: Any, low: float = 1, high: float = np.inf, *, words: Collection[str] = ()
) -> Any:
    """An int in ``[low, high]``, or one of ``words``."""
    return _bounded(name, value, low, high, words, Integral, int, "an integer")


def _bounded(
    name: str, value: Any, low: float, high: float, words: Any, kind: Any, cast: Any, noun: str
) -> Any:
    if isinstance(value, str) and value in words:
        return str(value)
    is_number = type(value) is cast or (isinstance(value, kind) and not isinstance(value, bool))
    if is_number and low <= value <= high and value < np.inf:
        return cast(value)
    allowed = f"{noun} of at least {low}" if high == np.inf else f"{noun} from {low} to {high}"
    if words:
        allowed = f"{_listed(words)} or {allowed}"
    raise ValueError(f"{name} must be {allowed}; got {value!r}.")


def _listed(words: Collection[str]) -> str:
    return ", ".join(map(repr, words))


def floats(name: str, value: Any) -> Array:
    """A new array of finite floats."""
    try:
        values = np.array(numpy_ready(value), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers; got {value!r}.") from error
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must not contain NaN or infinity.")
    return values


def checked_priors(priors: Any) -> Any:
    """A plain copy of ``priors``, checked as far as it can be without the classes."""
    if priors is None or isinstance(priors, str):
        return priors if priors is None else option("priors", priors, ["uniform"])
    priors = _by_label(priors)
    values = floats("priors", list(priors.values()) if isinstance(priors, Mapping) else priors)
    if values.ndim != 1 or (values < 0).any() or abs(values.sum() - 1) > 1e-5:
        raise ValueError(f"priors must be non-negative and sum to 1; got {priors!r}.")
    return dict(zip(priors, values.tolist())) if isinstance(priors, Mapping) else values


def _by_label(priors: Any) -> Any:
    """A dict if the priors carry labels, in any of the forms that ``value_counts`` gives."""
    if is_dask(priors):
        priors = priors.compute()
    if getattr(priors, "coords", None):  # xarray
        priors = priors.to_series()
    if is_frame(priors) and priors.shape[1] == 2 and len(priors) > 1:
        labels, shares = (column.to_list() for column in columns_of(priors))
    elif hasattr(priors, "iloc"):
        column = priors.squeeze() if is_frame(priors) and priors.size > 1 else priors
        labels, shares = column.index.to_list(), column.to_numpy().tolist()
    else:
        return priors
    labels = [key[0] if isinstance(key, tuple) and len(key) == 1 else key for key in labels]
    if len(set(labels)) < len(labels):
        raise ValueError(f"priors must name each class once; got {labels}.")
    return dict(zip(labels, shares))


def class_priors(priors: Any, classes: Array, weights: Array) -> Array:
    """One prior for each class, from checked ``priors`` or else from the classes' weights."""
    if priors is None:
        values = weights
    elif isinstance(priors, str):
        values = np.ones(len(classes))
    elif isinstance(priors, dict):
        if set(priors) != set(classes.tolist()):
            raise ValueError(
                f"priors must name each of the classes {classes.tolist()}; got {list(priors)}. "
                "Priors with labels go by label; a list goes by position."
            )
        values = np.array([priors[label] for label in classes.tolist()])
    elif len(values := priors) != len(classes):
        raise ValueError(f"priors has {len(priors)} entries, but there are {len(classes)} classes.")
    return values / values.sum()
