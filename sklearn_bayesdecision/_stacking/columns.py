"""From a table as the user holds it to numbers: category codes, seconds for dates, NaN if missing.

Infinity, which no input may hold, is ``UNKNOWN``: a value that tells nothing, as an unseen category
does. A missing value is different, since its absence may be evidence.
"""

import datetime
import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Number
from typing import Any, Self, cast

import numpy as np

from .._data.categories import (
    categorical_mask,
    category_codes,
    find_categories,
    merge_categories,
    selected_columns,
)
from .._data.factorize import factorize
from .._data.sample import Sample
from .._data.sparse import SparseRows
from .._data.tables import NUMERIC, as_numbers, columns_of, is_frame, is_missing, real_values
from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .._runtime.lazy import lazy
from .text import kind_of_levels, parsed_date, parsed_number

UNKNOWN = np.inf

_MOST_SPARSE_COLUMNS = 2048
_FEW_LEVELS = 50
_ID_SHARE = 0.98  # of the rows, in distinct values
_FEW_ROWS = 32  # for which a plain loop beats factorising
_EPOCH = datetime.datetime(1970, 1, 1)


@record("column reader")
@dataclass(frozen=True, eq=False)
class ColumnReader:
    """Reads the ``used`` columns of a checked table."""

    used: Array  # (p,) positions in the table
    kinds: list[str]  # "number", "category", "date", "duration", "text number" or "text date"
    levels: list[list[Any]]  # of each category column; empty for the others

    @lazy
    def _codes(self) -> list[dict[Any, int]]:
        return [{level: code for code, level in enumerate(levels)} for levels in self.levels]

    @lazy
    def _all_numbers(self) -> bool:
        return set(self.kinds) <= {"number"}

    def __call__(self, X: Any) -> Array:
        """An array (n, p), which is ``X`` itself if that holds nothing but numbers."""
        if isinstance(X, SparseRows):
            _refuse_infinity(X.matrix.data, "X")
            if not self._all_numbers:
                raise ValueError(
                    "This model was fitted on categories or dates, so X cannot be sparse."
                )
            whole = len(self.used) == X.shape[1]
            return cast(Array, X if whole else SparseRows(X.matrix[:, self.used]))
        if self._all_numbers:
            numbers = as_numbers(X)
            _refuse_infinity(numbers, "X")
            return numbers if len(self.used) == X.shape[1] else numbers[:, self.used]
        columns, out = columns_of(X), np.empty((len(X), len(self.used)), order="F")
        for i, j in enumerate(self.used):
            out[:, i] = self._read(i, columns[j], f"Column {getattr(columns[j], 'name', j)!r} of X")
        return out

    def _read(self, i: int, column: Any, name: str) -> Array | float:
        if self.kinds[i] == "category":
            return self._category_codes(i, column, name) if self.levels[i] else np.nan
        if self.kinds[i] == "text number":
            values, index = _distinct(column)
            return np.array(list(map(parsed_number, values)))[index]
        if self.kinds[i] != "number":
            return _seconds(column, name, self.kinds[i] == "text date")
        try:
            numbers = real_values(np.asarray(column), name)
        except TypeError as error:
            raise TypeError(f"{name} does not hold numbers: {error}") from error
        except ValueError as error:
            raise ValueError(
                f"{name} must hold real numbers ({error.__cause__ or column.dtype}). At fit, a "
                "column may also hold text or dates, one value in each cell."
            ) from error
        _refuse_infinity(numbers, name)
        return numbers

    def _category_codes(self, i: int, column: Any, name: str) -> Array:
        (values, index), known = _distinct(column), self._codes[i]
        codes = np.array(
            [known.get(v, np.nan if is_missing(v) else UNKNOWN) for v in values], float
        )
        if (unseen := np.flatnonzero(codes == UNKNOWN)).size:  # perhaps 1 was read as "1"
            others = np.fromiter((values[j] for j in unseen), object)
            matches = category_codes(others, np.fromiter(self.levels[i], object))
            codes[unseen] = np.where(np.isnan(matches), UNKNOWN, matches)
            n_unseen = np.count_nonzero(codes[index] == UNKNOWN)
            # Among many levels, new ones are to be expected.
            if len(known) <= _FEW_LEVELS and n_unseen > max(len(column) / 2, 2):
                warnings.warn(
                    f"{name} has mostly categories that were not seen at fit, such as "
                    f"{values[(codes == UNKNOWN).argmax()]!r}. They give no evidence.",
                    stacklevel=2,
                )
        return codes[index]

    def keeping(self, useful: Array) -> Self:
        """A reader to which the columns that are not ``useful``, such as ids, are all missing."""
        if self._all_numbers:
            return self
        kept = np.isin(range(len(self.used)), useful)
        return replace(
            self,
            kinds=[kind if keep else "category" for keep, kind in zip(kept, self.kinds)],
            levels=[levels if keep else [] for keep, levels in zip(kept, self.levels)],
        )


def find_columns(sample: Sample, categorical_features: Any) -> ColumnReader:
    """The reader of a training table. Text is categorical, whatever else is declared to be."""
    X = sample.schema
    n_columns = X.shape[1]
    declared = categorical_mask(categorical_features, X)
    if isinstance(X, SparseRows):
        filled = np.bincount(X.matrix.indices, minlength=n_columns)
        used = np.sort(np.argsort(-filled, kind="stable")[:_MOST_SPARSE_COLUMNS])
        if declared.any():
            raise ValueError("A sparse X cannot hold categorical_features. Pass a dense table.")
        return ColumnReader(used, ["number"] * len(used), [[] for _ in used])
    dtypes = set(X.dtypes) if is_frame(X) else {X.dtype}
    if all(getattr(dtype, "kind", "O") in NUMERIC for dtype in dtypes):
        kinds = ["number"] * n_columns
    else:
        kinds = list(map(_kind_of, columns_of(X)))
    kinds = ["category" if is_declared else kind for is_declared, kind in zip(declared, kinds)]
    found: list[Array | None] = [None] * n_columns
    if (mask := np.array(kinds) == "category").any():
        found = sample.reduce_tables(partial(find_categories, mask=mask), merge_categories)
    levels: list[list[Any]] = [[] if own is None else own.tolist() for own in found]
    n_rows = getattr(sample, "n_rows", len(X))
    dtype_names = [str(own).lower() for own in X.dtypes] if is_frame(X) else [""] * n_columns
    is_chosen = categorical_features is not None and selected_columns(categorical_features, X)
    for j in np.flatnonzero(mask & ~np.asarray(is_chosen)):
        if not dtype_names[j].startswith(("categor", "enum")):
            kinds[j] = kind_of_levels(levels[j])
        # An id is dropped before equal rows are merged, or it would keep copies apart.
        if kinds[j] != "category" or len(levels[j]) > max(_ID_SHARE * n_rows, _FEW_LEVELS):
            levels[j] = []
    return ColumnReader(np.arange(n_columns), kinds, levels)


def _kind_of(column: Any) -> str:
    dtype = str(column.dtype).lower()
    if dtype.startswith(("date", "timestamp", "period")):
        return "date"
    if dtype.startswith(("time", "duration")):
        return "duration"
    if dtype != "object":
        is_text = dtype.startswith("interval") or getattr(column.dtype, "kind", "") in (
            "U",
            "S",
            "T",
        )
        return "category" if is_text else "number"
    values = np.asarray(column).tolist()
    examples = dict(zip(map(type, values), values)).values()  # one of each type
    kinds = {_kind_of_value(value) for value in examples if not is_missing(value)}
    return next((kind for kind in ("category", "date", "duration") if kind in kinds), "number")


def _kind_of_value(value: Any) -> str:
    if isinstance(value, datetime.date):
        return "date"
    if isinstance(value, datetime.timedelta | datetime.time):
        return "duration"
    is_number = isinstance(value, Number) and not isinstance(value, bool)
    return "category" if isinstance(value, Hashable) and not is_number else "number"


def _distinct(column: Any) -> tuple[list[Any], Array | slice]:
    """Python values, which compare alike from any container, and each row's index among them."""
    values, index = (
        (np.asarray(column), slice(None)) if len(column) < _FEW_ROWS else factorize(column)
    )
    if values.dtype.kind in "Mm":
        values = values.astype(f"{values.dtype.kind}8[us]")
    return [v.item() if isinstance(v, np.generic) else v for v in values.tolist()], index


def _seconds(column: Any, name: str, has_strays: bool) -> Array:
    """Durations in seconds, and dates in seconds since 1970 in UTC."""
    if str(column.dtype).startswith("period"):
        column = column.dt.to_timestamp()
    elif getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_convert(None)
    values = np.asarray(column)
    if values.dtype.kind == "M":
        values = values.astype("M8[us]") - np.datetime64(_EPOCH)
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    distinct, index = _distinct(column)
    return np.array([_seconds_of(value, name, has_strays) for value in distinct], dtype=np.float64)[
        index
    ]


def _seconds_of(value: Any, name: str, has_strays: bool) -> float:
    parsed = parsed_date(value)
    if is_missing(value) or (parsed is None and has_strays):
        return np.nan
    value = value if parsed is None else parsed
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value)
    elif type(value) is datetime.date:
        value = datetime.datetime.combine(value, datetime.time())
    if isinstance(value, datetime.datetime):
        value = value - (_EPOCH if value.tzinfo is None else _EPOCH.replace(tzinfo=datetime.UTC))
    if not isinstance(value, datetime.timedelta):
        raise ValueError(f"{name} held dates or durations at fit, but now holds {value!r}.")
    return value.total_seconds()


def _refuse_infinity(values: Array, name: str) -> None:
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise ValueError(f"{name} contains infinity. Use NaN for a value that was not observed.")
