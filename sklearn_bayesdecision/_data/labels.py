"""Class labels and sample weights."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import column_or_1d

from .._runtime.arrays import Array
from .factorize import code_type, factorize, factorize_short_range, recode
from .tables import (
    NUMERIC,
    columns_of,
    is_frame,
    is_missing,
    numpy_ready,
    real_values,
    refuse_dask,
    unmasked,
)


class Labels(NamedTuple):
    classes: Array  # sorted; only those with some weight
    codes: Array
    weights: Array | None

    def among(self, classes: Array) -> "Labels":
        """The same labels, coded by a sorted superset of their classes."""
        if len(classes) == len(self.classes):
            return Labels(classes, self.codes, self.weights)
        positions = classes.searchsorted(self.classes) if len(self.classes) else np.zeros(1, int)
        codes = recode(self.codes, positions).astype(code_type(len(classes)), copy=False)
        return Labels(classes, codes, self.weights)


def read_labels(y: Any, sample_weight: Any = None, n_rows: int | None = None) -> Labels:
    is_plain = type(y) is np.ndarray and y.ndim == 1 and n_rows in (None, len(y))
    if is_plain and sample_weight is None and (found := factorize_short_range(y)):
        return Labels(found[0], found[1].astype(code_type(len(found[0])), copy=False), None)
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    refuse_dask(y, "This call")
    if isinstance(getattr(y, "dtype", None), np.dtype):
        is_number_series = hasattr(y, "iloc") and y.dtype.kind in NUMERIC
        y = y.to_numpy() if is_number_series else y
    elif is_frame(y) and y.shape[1] == 1:
        y = np.asarray(columns_of(y)[0])[:, None]
    else:
        y = numpy_ready(y)
    is_list = isinstance(y, list | tuple)
    if is_list:  # among text, numpy would turn NaN into the label "nan", and 1 into "1"
        array = np.asarray(y)
        y = np.asarray(y, dtype=object) if array.dtype.kind == "U" else array
    if getattr(y, "ndim", None) != 1 or np.ma.is_masked(y):
        y = np.asarray(unmasked(y))
        if y.ndim != 1:
            y = column_or_1d(y.astype(object) if y.dtype.kind == "T" else y, warn=True)
    if n_rows is not None and len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}.")
    weights = read_weights(sample_weight, len(y))
    values, codes = factorize(y)
    counted = np.ones(len(values), dtype=bool)
    if weights is not None and not weights.all():
        counted = np.bincount(codes, weights, len(values)) > 0
    classes = _as_classes(values[counted])
    if classes.dtype.kind in NUMERIC and counted.all() and (classes[1:] > classes[:-1]).all():
        return Labels(classes, codes.astype(code_type(len(classes)), copy=False), weights)
    order = classes.argsort()
    positions = np.zeros(len(values), dtype=np.intp)
    positions[np.flatnonzero(counted)[order]] = np.arange(len(order))
    classes = (
        np.array(classes[order].tolist()) if is_list and classes.dtype == object else classes[order]
    )
    return Labels(classes, recode(codes, positions), weights)


def _as_classes(values: Array) -> Array:
    """Distinct labels, checked to be text or whole numbers."""
    if values.dtype.kind in "OfMm" and any(map(is_missing, values.tolist())):
        raise ValueError("Input y contains NaN or another missing label. Drop those rows.")
    if values.dtype == object:
        if all(isinstance(value, Real | np.bool_) for value in values):
            values = np.array(values.tolist())
        elif len(kinds := {str if isinstance(v, str) else type(v) for v in values}) > 1:
            names = sorted(kind.__name__ for kind in kinds)
            raise ValueError(f"Unknown label type: y mixes {' and '.join(names)}. Use one type.")
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported as labels.")
    if values.dtype.kind == "f":
        if np.isinf(values).any():
            raise ValueError("Input y contains infinity.")
        if (values != np.floor(values)).any():
            raise ValueError(
                "Unknown label type: continuous. Classes must be text or whole numbers."
            )
    return values


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    refuse_dask(sample_weight, "This call")
    weights = real_values(np.asarray(unmasked(numpy_ready(sample_weight))), "sample_weight").astype(
        np.float64, copy=False
    )
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},); got {weights.shape}.")
    if n_rows and not (weights.min() >= 0 and weights.max() < np.inf):
        raise ValueError("sample_weight must not be negative, NaN or infinite.")
    return weights


def class_union(first: Array, second: Array) -> Array:
    if not len(first) or not len(second):
        return first if len(first) else second
    if (first.dtype.kind in NUMERIC) != (second.dtype.kind in NUMERIC):
        raise ValueError(
            f"The labels mix text and numbers: {first.tolist()} and {second.tolist()}."
        )
    return first if first.tolist() == second.tolist() else np.union1d(first, second)


def require_two_classes(classes: Array, who: str) -> None:
    if not len(classes):
        raise ValueError("sample_weight is zero for every row; some weight must be non-zero.")
    if len(classes) == 1:
        raise ValueError(
            f"{who} needs two or more classes, but y has one class: {classes.tolist()}."
        )


def labels_at(classes: Array, codes: Array) -> Array:
    """``classes[codes]``."""
    is_long = len(codes) > 2048 and classes.dtype.kind in "iu"
    if is_long and (classes == np.arange(len(classes))).all():
        return codes.astype(classes.dtype)
    return classes.take(codes)


def class_index(label: Any, classes: Array, name: str) -> int:
    if not np.isscalar(label) or label not in classes.tolist():
        raise ValueError(f"{name} {label!r} is unknown: the classes are {classes.tolist()}.")
    return classes.tolist().index(label)


def with_extra_label(classes: Array, label: Any, name: str) -> Array:
    """``classes`` and then ``label``, in a dtype that changes neither."""
    if label in classes.tolist():
        raise ValueError(f"{name}={label!r} is also one of the classes; choose another value.")
    kinds = classes.dtype.kind + np.asarray(label).dtype.kind
    if set(kinds) <= set("fiu"):
        return np.append(
            classes, np.array(label, dtype=np.min_scalar_type(label) if kinds[1] != "f" else None)
        )
    if kinds in ("UU", "bi", "bb"):
        return np.append(classes, label)
    return np.array([*classes.tolist(), label], dtype=object)
