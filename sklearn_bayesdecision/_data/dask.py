"""Dask collections: workers summarise their chunks, and a tree merges the summaries.

Rows meet their labels inside one task graph, as a shuffle orders rows anew at each computation.
This module is imported only once a Dask object has arrived.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from operator import add
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.utils import key_split, parse_bytes
from sklearn.metrics import accuracy_score

from .._runtime.arrays import Array
from .labels import class_union, read_labels, read_weights
from .rows import Table
from .tables import as_table, is_dask

R = TypeVar("R")

_FAN_IN = 4
# The tasks of these shuffles hand rows on in the order in which they happen to arrive.
_UNORDERED_SHUFFLES = ("diskshuffle", "p2pshuffle", "hashjoinp2p")
# Copies of these steps give the same rows each time.
_REPEATABLE_STEPS = {"read_parquet", "getitem", "fillna", "astype"}


def tree_reduce(parts: list[Any], summarise: Callable[[Any], R], merge: Callable[[R, R], R]) -> R:
    """Summarise each delayed part and merge. A part that turns out to be None is left out."""
    shared = in_graph(summarise)
    level = [dask.delayed(_call)(shared, part) for part in parts]
    while len(level) > 1:
        groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
        level = [dask.delayed(_merged)(merge, group) for group in groups]
    return level[0].compute()


def _merged(merge: Callable[[R, R], R], summaries: list[R | None]) -> R | None:
    present = [summary for summary in summaries if summary is not None]
    return reduce(merge, present) if present else None


def in_graph(value: Any) -> Any:
    """One task that holds ``value``, which so travels to each worker once."""
    return dask.delayed(Opaque(value), traverse=False)


class Opaque:
    """Keeps Dask from taking a value apart, or for a task."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call(function: Opaque, part: Any) -> Any:
    return None if part is None else function.value(part)


@dataclass(frozen=True)
class DaskRows:
    """Labelled rows whose parts are delayed tables."""

    parts: list[Any]
    n_rows: int
    n_features: int
    n_classes: int

    def reduce(self, summarise: Callable[[Table], R], merge: Callable[[R, R], R]) -> R:
        return tree_reduce(self.parts, summarise, merge)

    def map(self, change: Callable[[Table], Table]) -> "DaskRows":
        shared = in_graph(change)
        return replace(self, parts=[dask.delayed(_call)(shared, part) for part in self.parts])


def schema(X: Any) -> Any:
    """A one-row stand-in for ``X``, with its columns and dtypes."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2-D table, got a Dask collection with {X.ndim} dimension(s).")
    if isinstance(X, da.Array):
        return np.zeros((1, _whole_rows(X).shape[1]), dtype=X.dtype)
    from dask.dataframe.dispatch import make_meta, meta_nonempty

    return meta_nonempty(make_meta(X)).iloc[:1]


def _whole_rows(X: Any) -> Any:
    if not isinstance(X, da.Array) or X.ndim == 1 or X.numblocks[1] == 1:
        return X
    if np.isnan(X.shape).any():
        X = X[:].compute_chunk_sizes()
    # Joining the columns must not make a chunk too large for its worker.
    joined_bytes = X.chunksize[0] * X.shape[1] * X.itemsize
    limit = parse_bytes(dask.config.get("array.chunk-size"))
    return X.rechunk({0: "auto", 1: -1} if joined_bytes > limit else {1: -1})


def _n_rows(part: Any) -> int:
    return part.shape[0] if hasattr(part, "shape") else len(part)


class _Parts:
    """A table or a column, lazy or in memory, as a list of runs of rows."""

    def __init__(self, data: Any) -> None:
        self.lengths: tuple[int, ...] | None = None
        self.shuffles: set[str] = set()
        self.is_lazy, self.is_sorted = is_dask(data), getattr(data, "known_divisions", False)
        if not self.is_lazy:
            self.parts, self.lengths = [data], (_n_rows(data),)
            return
        data = _whole_rows(data)
        # Optimised apart, X and y would each get a copy of the steps that they share.
        self.parts = list(np.ravel(data.to_delayed(optimize_graph=False)))
        names = {str(key[0] if isinstance(key, tuple) else key) for key in self.parts[0].dask}
        self.shuffles = {name for name in names if name.startswith(_UNORDERED_SHUFFLES)}
        if not isinstance(data, da.Array) and set(map(key_split, names)) <= _REPEATABLE_STEPS:
            self.parts = data.to_delayed()  # which reads only the columns that are used
        if isinstance(data, da.Array) and not np.isnan(data.shape[0]):
            self.lengths = data.chunks[0]

    def has_repeatable_order(self) -> bool:
        if not self.shuffles:
            return True
        return self.is_sorted and all(dask.compute(*map(dask.delayed(_index_rises), self.parts)))

    def cut_to(self, lengths: tuple[int, ...]) -> list[Any]:
        """The same rows in runs of these lengths."""
        if self.is_lazy and lengths == self.lengths:
            return self.parts
        wanted = pairwise(np.cumsum([0, *lengths]).tolist())
        if not self.is_lazy:
            whole = getattr(self.parts[0], "iloc", self.parts[0])
            return [dask.delayed(whole[start:stop], traverse=False) for start, stop in wanted]
        starts, runs = np.cumsum([0, *(self.lengths or ())]), []
        for start, stop in wanted:
            first = min(starts.searchsorted(start, "right"), len(self.parts)) - 1
            last = max(starts.searchsorted(stop), first + 1)
            span = start - starts[first], stop - starts[first]
            runs.append(dask.delayed(_joined)(self.parts[first:last], *span))
        return runs


def _index_rises(part: Any) -> bool:
    return part.index.is_unique and part.index.is_monotonic_increasing


def _joined(columns: list[Any], start: int, stop: int) -> Array:
    return np.concatenate([np.asarray(column) for column in columns])[start:stop]


def _aligned_parts(X: Any, y: Any, sample_weight: Any) -> list[tuple[Any, Any, Any]]:
    """Delayed runs of ``X``, each with the labels and weights of the same rows."""
    if y is None:
        read_labels(y)  # which raises scikit-learn's message
    table, given = _Parts(X), {"y": y, "sample_weight": sample_weight}
    columns = {n: _Parts(v) for n, v in given.items() if v is not None and not np.isscalar(v)}
    # Counted in one computation, so that all of them see the same shuffle.
    unknown = [data for data in (table, *columns.values()) if data.lengths is None]
    counted = dask.compute(*([dask.delayed(_n_rows)(p) for p in data.parts] for data in unknown))
    for data, found in zip(unknown, counted):
        data.lengths = tuple(found)
    lengths = table.lengths or ()
    runs = {name: [value] * len(lengths) for name, value in given.items()}
    for name, column in columns.items():
        if (n_rows := sum(column.lengths or ())) != sum(lengths):
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: {sum(lengths)} and {n_rows}."
            )
        if column.shuffles != table.shuffles and not (
            column.has_repeatable_order() and table.has_repeatable_order()
        ):
            raise ValueError(
                f"The rows of X cannot be paired with {name}: they do not come from the same "
                "shuffle (as in merge, sort_values or set_index), and a shuffle orders rows anew "
                "each time that it is computed. Pass both as columns of one Dask DataFrame, or "
                "call persist() on it before you convert or compute either."
            )
        runs[name] = column.cut_to(lengths)
    return list(zip(table.cut_to(lengths), runs["y"], runs["sample_weight"]))


class DaskSample:
    """``X``, ``y`` and the weights in matching parts. A pass over the labels finds the classes."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, sparse: bool) -> None:
        X = _whole_rows(X)
        self.schema, self.as_table = schema(X), partial(as_table, sparse=sparse)
        parts = _aligned_parts(X, y, sample_weight)
        self.classes, self.n_rows = tree_reduce(
            [part[1:] for part in parts],
            _census,
            lambda a, b: (class_union(a[0], b[0]), a[1] + b[1]),
        )
        self.parts = [dask.delayed(_unless_empty)(*part) for part in parts]

    def reduce_tables(self, summarise: Callable[[Any], R], merge: Callable[[R, R], R]) -> R:
        read = self.as_table
        return tree_reduce(self.parts, lambda part: summarise(read(part[0])), merge)

    def rows(self, classes: Array, convert: Callable[[Any], Array]) -> DaskRows:
        read = self.as_table

        def table(part: Any) -> Table:
            X, y, sample_weight = part
            labels = read_labels(y, sample_weight, _n_rows(X))
            if len(class_union(classes, labels.classes)) > len(classes):
                raise ValueError("y changes each time that it is computed. Call persist() first.")
            labels = labels.among(classes)
            return Table(convert(read(X)), labels.codes, labels.weights, len(classes))

        return DaskRows(self.parts, self.n_rows, self.schema.shape[1], len(classes)).map(table)


def _census(target: Any) -> tuple[Array, int]:
    classes, codes, weights = read_labels(*target)
    return classes, len(codes) if weights is None else int(np.count_nonzero(weights))


def _unless_empty(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any] | None:
    weights = read_weights(sample_weight, _n_rows(X))
    return (X, y, weights) if _n_rows(X) and (weights is None or weights.any()) else None


def lazy_accuracy(predict: Callable[[Any], Array], X: Any, y: Any, sample_weight: Any) -> float:
    """The weighted share of rows that ``predict`` gets right, where any input may be lazy."""

    def right_and_total(part: Any) -> Array:
        rows, labels, weights = part
        right = accuracy_score(labels, predict(rows), normalize=False, sample_weight=weights)
        return np.array([right, len(labels) if weights is None else weights.sum()])

    parts = [dask.delayed(_unless_empty)(*part) for part in _aligned_parts(X, y, sample_weight)]
    if (totals := tree_reduce(parts, right_and_total, add)) is None:
        raise ValueError("X has no rows, or sample_weight is zero for all of them.")
    return float(totals[0] / totals[1])


def map_lazily(compute: Callable[[Any], Array], X: Any, example: Array) -> Any:
    """A lazy array of ``compute`` on each chunk of rows; ``example`` is its result for none."""
    shared = in_graph(lambda rows: compute(rows) if _n_rows(rows) else example)
    table = _Parts(X)
    return da.concatenate(
        [
            da.from_delayed(
                dask.delayed(_call)(shared, part), (n, *example.shape[1:]), meta=example
            )
            for part, n in zip(table.parts, table.lengths or [np.nan] * len(table.parts))
        ]
    )
