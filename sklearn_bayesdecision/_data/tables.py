"""From tables as users hold them to 2-D arrays of real numbers, with NaN for what is missing.

Classifiers skip the scan for infinity: their kernels notice it in their results, at no cost.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, validate_data

from .._runtime.arrays import Array
from .sparse import SparseRows

NUMERIC = "fiub"


def is_dask(data: Any) -> bool:
    return type(data).__module__.startswith("dask")


def refuse_dask(data: Any, who: str) -> None:
    if is_dask(data):
        raise ValueError(
            f"{who} cannot work on a Dask collection, and will not load one whole unasked. "
            "Call .compute() on it, or on a sample of it. Columns of one DataFrame must be "
            "computed together, or their rows may be paired wrongly."
        )


def is_pandas(X: Any) -> bool:
    return hasattr(X, "iloc") and X.ndim == 2


def is_frame(X: Any) -> bool:
    return is_pandas(X) or hasattr(X, "get_columns")  # pandas or polars


def columns_of(X: Any) -> list[Any]:
    if is_pandas(X):
        return [column for _, column in X.items()]
    return list(map(numpy_ready, X.get_columns())) if is_frame(X) else list(X.T)


def numpy_ready(column: Any) -> Any:
    """The column itself, unless it holds polars' 128-bit integers, which numpy cannot."""
    is_series = hasattr(column, "null_count") and hasattr(column, "dtype")
    if not is_series or not str(column.dtype).endswith("Int128"):
        return column
    narrow = column.cast(int, strict=False)
    fits = narrow.null_count() == column.null_count()
    return narrow if fits else np.array(column.to_list(), dtype=object)


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def checked_table(estimator: Any, X: Any, *, reset: bool) -> Any:
    """``X`` as a DataFrame or 2-D array, after recording or comparing its width and names."""
    # scikit-learn's check costs more than a small prediction, so it sees only the other cases.
    is_sparse = type(X) in (csr_array, csr_matrix) and getattr(estimator, "_takes_sparse", False)
    is_array = type(X) is np.ndarray or is_sparse
    is_array = is_array and X.ndim == 2 and min(X.shape) and X.dtype.kind in NUMERIC
    names = None if is_array else _column_names(X)
    state = vars(estimator)
    if reset and (is_array or _are_plain(names)):
        state.pop("feature_names_in_", None)
        state["n_features_in_"] = X.shape[1]
        if names:
            state["feature_names_in_"] = np.array(names, dtype=object)
        return SparseRows(X) if is_sparse else X
    if not reset and (is_array or names) and state.get("n_features_in_") == X.shape[1]:
        known = state["feature_names_in_"].tolist() if "feature_names_in_" in state else None
        if (is_array or set(map(type, names or ())) == {str}) and known == names:
            return SparseRows(X) if is_sparse else X
    refuse_dask(X, type(estimator).__name__)
    table = as_table(X, issparse(X) and get_tags(estimator).input_tags.sparse)
    validate_data(
        estimator, X if hasattr(X, "columns") else table, reset=reset, skip_check_array=True
    )
    return table


def _column_names(X: Any) -> list[Any] | None:
    """Those of a DataFrame in memory that has rows."""
    if is_dask(X) or not is_frame(X) or not len(X):
        return None
    return X.columns.tolist() if is_pandas(X) else X.columns


def _are_plain(names: list[Any] | None) -> bool:
    """Whether they are all text, and all different."""
    return names is not None and set(map(type, names)) == {str} and len(set(names)) == len(names)


def read_table(estimator: Any, X: Any, *, reset: bool) -> Array:
    return as_numbers(checked_table(estimator, X, reset=reset))


def as_table(X: Any, sparse: bool = False) -> Any:
    if is_frame(X) and min(X.shape):
        return X
    if sparse and issparse(X):
        return SparseRows(check_array(X, True, dtype=None, ensure_all_finite=False, input_name="X"))
    if isinstance(X, list | tuple):
        array = np.asarray(X)
        X = np.asarray(X, dtype=object) if array.dtype.kind in "US" else array
    if isinstance(X, np.ndarray) and X.dtype.kind == "T":  # StringDType
        X = X.astype(object)
    return check_array(unmasked(X), dtype=None, ensure_all_finite=False, input_name="X")


def unmasked(values: Any) -> Any:
    """A masked array's masked entries are missing."""
    if np.ma.is_masked(values):
        return values.astype(np.float64 if values.dtype.kind in NUMERIC else object).filled(np.nan)
    return values


def as_numbers(X: Any) -> Array:
    """A checked table as an array of floats, integers or booleans; a view where that can be."""
    if isinstance(X, SparseRows):
        return cast(Array, X)
    if isinstance(X, np.ndarray):
        return X if X.dtype.kind in NUMERIC else real_values(X, "X")
    if not is_pandas(X):
        dtypes = set(X.dtypes)
        if all(dtype.is_float() or dtype.is_integer() for dtype in dtypes):
            # Mixed integers may have a 128-bit common type, which numpy lacks.
            is_plain = len(dtypes) == 1 and not str(*dtypes).endswith("128")
            return (X if is_plain else X.cast(float)).to_numpy()
    else:
        dtypes = set(X.dtypes.to_numpy())
        if all(isinstance(dtype, np.dtype) and dtype.kind in NUMERIC for dtype in dtypes):
            return X.to_numpy(np.result_type(*dtypes))
        if all(dtype.kind in NUMERIC for dtype in dtypes):
            return X.to_numpy(np.float64, na_value=np.nan)
    return stack_columns(X, column_numbers)


def stack_columns(X: Any, convert: Callable[[int, Any], Array]) -> Array:
    out = np.empty(X.shape, order="F")
    for j, column in enumerate(columns_of(X)):
        out[:, j] = convert(j, column)
    return out


def column_numbers(j: int, column: Any) -> Array:
    try:
        return real_values(np.asarray(column), f"Column {getattr(column, 'name', j)!r} of X")
    except TypeError as error:
        if isinstance(column, np.ndarray):
            raise
        raise ValueError(f"Column {column.name!r} of X does not hold numbers: {error}") from error


def real_values(values: Array, name: str) -> Array:
    """``values`` if numeric; objects become floats, with NaN for None and ``pandas.NA``."""
    if values.dtype.kind in NUMERIC:
        return values
    hint = "Encode text and dates as numbers, or use StackedBayes or HistogramNaiveBayes."
    if values.dtype != object:
        raise ValueError(f"{name} must hold real numbers, not {values.dtype}. {hint}")
    try:
        try:
            return values.astype(np.float64)
        except TypeError:
            return np.where(np.vectorize(is_missing)(values), np.nan, values).astype(np.float64)
    except ValueError as error:
        raise ValueError(f"{name} must hold real numbers ({error}). {hint}") from error


def read_finite_table(estimator: Any, X: Any, *, reset: bool) -> Array:
    X = read_table(estimator, X, reset=reset)
    refuse_non_finite(X, type(estimator).__name__)
    return X


def refuse_non_finite(X: Array, who: str) -> None:
    if not (np.isfinite(X.min()) and np.isfinite(X.max())):
        raise ValueError(f"Input X contains NaN or infinity, which {who} cannot use.")


def rows_of(X: Any, rows: Array) -> Any:
    """Rows of a checked table, in the same kind of container."""
    return X.iloc[rows] if is_pandas(X) else X[rows]


def check_input_features(estimator: Any, input_features: Any) -> Array:
    """The names of a fitted estimator's columns, checked against ``input_features``."""
    return OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)
