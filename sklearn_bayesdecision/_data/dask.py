"""Dask collections: workers summarise their chunks, and a tree merges the summaries.

This module is imported only once a Dask object has arrived.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np

from .._runtime.arrays import Array
from .labels import class_union, read_labels
from .rows import Table
from .tables import as_table, is_dask

R = TypeVar("R")

_FAN_IN = 4


def tree_reduce(parts: list[Any], summarise: Callable[[Any], R], merge: Callable[[R, R], R]) -> R:
    shared = in_graph(summarise)
    level = [dask.delayed(_call)(shared, part) for part in parts]
    while len(level) > 1:
        groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
        level = [dask.delayed(reduce)(merge, group) for group in groups]
    return level[0].compute()


def in_graph(value: Any) -> Any:
    """One task that holds ``value``, which so travels to each worker once."""
    return dask.delayed(Opaque(value), traverse=False)


class Opaque:
    """Keeps Dask from taking a value apart, or for a task."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call(function: Opaque, *arguments: Any) -> Any:
    return function.value(*arguments)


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
    return X._meta_nonempty.iloc[:1]


def _whole_rows(X: Any) -> Any:
    if not isinstance(X, da.Array) or X.ndim == 1 or X.numblocks[1] == 1:
        return X
    if np.isnan(X.shape).any():
        X = X[:].compute_chunk_sizes()
    # Joining the columns must not make a chunk too large for its worker.
    joined_bytes = X.chunksize[0] * X.shape[1] * X.itemsize
    limit = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
    return X.rechunk({0: "auto", 1: -1} if joined_bytes > limit else {1: -1})


def row_parts(X: Any) -> list[Any]:
    return list(np.ravel(_whole_rows(X).to_delayed()))


def _lengths(data: Any) -> tuple[int, ...]:
    if isinstance(data, da.Array) and not np.isnan(data.shape[0]):
        return data.chunks[0]
    return dask.compute(*map(dask.delayed(len), row_parts(data)))


def _aligned_parts(values: Any, X: Any, name: str) -> list[Any]:
    """``values`` in parts with the same rows as those of ``X``."""
    n_parts = X.numblocks[0] if isinstance(X, da.Array) else X.npartitions
    if values is None or np.isscalar(values):
        return [values] * n_parts
    if is_dask(values) and not isinstance(values, da.Array):
        if not isinstance(X, da.Array) and _partitioned_alike(values, X):
            return row_parts(values)
        values = values.to_dask_array(lengths=True)
    values = values if is_dask(values) else da.from_array(np.asarray(values), chunks=-1, name=False)
    if np.isnan(values.shape[0]):
        values = values[:].compute_chunk_sizes()
    lengths = _lengths(X)
    if len(values) != sum(lengths):
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {sum(lengths)} and {len(values)}."
        )
    return row_parts(values.rechunk({0: lengths}))


def _partitioned_alike(first: Any, second: Any) -> bool:
    return first.npartitions == second.npartitions and _lengths(first) == _lengths(second)


class DaskSample:
    """``X``, ``y`` and the weights in matching parts. A pass over the labels finds the classes."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        X = _whole_rows(X)
        self.schema = schema(X)
        targets = list(
            zip(_aligned_parts(y, X, "y"), _aligned_parts(sample_weight, X, "sample_weight"))
        )
        self.classes, self.sizes = tree_reduce(
            targets, _census, lambda a, b: (class_union(a[0], b[0]), a[1] + b[1])
        )
        self.parts = [
            (rows, *target) for rows, target, size in zip(row_parts(X), targets, self.sizes) if size
        ]
        if not self.parts:
            raise ValueError("X has no rows, or sample_weight is zero for all of them.")

    def reduce_tables(self, summarise: Callable[[Any], R], merge: Callable[[R, R], R]) -> R:
        return tree_reduce(
            [part[0] for part in self.parts], lambda X: summarise(as_table(X)), merge
        )

    def rows(self, classes: Array, convert: Callable[[Any], Array]) -> DaskRows:
        def table(part: Any) -> Table:
            X, y, sample_weight = part
            labels = read_labels(y, sample_weight, len(X)).among(classes)
            return Table(convert(as_table(X)), labels.codes, labels.weights, len(classes))

        return DaskRows(self.parts, sum(self.sizes), self.schema.shape[1], len(classes)).map(table)


def _census(target: Any) -> tuple[Array, list[int]]:
    classes, codes, weights = read_labels(*target)
    return classes, [len(codes) if weights is None else int(np.count_nonzero(weights))]


def map_lazily(compute: Callable[[Any], Array], X: Any, example: Array) -> Any:
    """A lazy array of ``compute`` on each chunk of rows; ``example`` is its result for none."""
    X = _whole_rows(X)
    shared = in_graph(lambda rows: compute(rows) if len(rows) else example)
    parts = row_parts(X)
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    return da.concatenate(
        [
            da.from_delayed(
                dask.delayed(_call)(shared, part), (n, *example.shape[1:]), meta=example
            )
            for part, n in zip(parts, lengths)
        ]
    )
