"""Checks of parameters. Each returns the value in the form that the code uses."""

from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._runtime.arrays import Array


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
    is_number = isinstance(value, kind) and not isinstance(value, bool)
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
        values = np.array(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers; got {value!r}.") from error
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must not contain NaN or infinity.")
    return values


def checked_priors(priors: Any) -> Any:
    """A plain copy of ``priors``, checked as far as it can be without the classes."""
    if priors is None or isinstance(priors, str):
        return priors if priors is None else option("priors", priors, ["uniform"])
    # A pandas Series, such as value_counts() gives, is a mapping unless merely numbered.
    if hasattr(priors, "iloc") and type(priors.index).__name__ != "RangeIndex":
        priors = priors.to_dict()
    values = floats("priors", list(priors.values()) if isinstance(priors, Mapping) else priors)
    if values.ndim != 1 or (values < 0).any() or abs(values.sum() - 1) > 1e-5:
        raise ValueError(f"priors must be non-negative and sum to 1; got {priors!r}.")
    return dict(zip(priors, values.tolist())) if isinstance(priors, Mapping) else values


def class_priors(priors: Any, classes: Array, weights: Array) -> Array:
    """One prior for each class, from checked ``priors`` or else from the classes' weights."""
    if priors is None:
        values = weights
    elif isinstance(priors, str):
        values = np.ones(len(classes))
    elif isinstance(priors, dict):
        if set(priors) != set(classes.tolist()):
            raise ValueError(
                f"priors must name each of the classes {classes.tolist()}; got {list(priors)}."
            )
        values = np.array([priors[label] for label in classes.tolist()])
    elif len(values := priors) != len(classes):
        raise ValueError(f"priors has {len(priors)} entries, but there are {len(classes)} classes.")
    return values / values.sum()
