"""Exact five-number summaries of columns, interpolated as numpy's are, with weights as repeats."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._data.rows import Rows, Table
from .._runtime.arrays import Array, ratio, refuse_infinity
from .._runtime.chunks import CHUNK_VALUES, row_slices, run_chunks

_QUARTILES = np.array([0.25, 0.5, 0.75])
_CACHE_LINE = 8
_TASK_VALUES = 2**21
_SIGN = np.uint64(1 << 63)


class Summary(NamedTuple):
    """Arrays (G, c) for c columns in G groups of rows: all rows, or each class's."""

    rows: Array
    low: Array
    first: Array
    median: Array
    third: Array
    high: Array


@dataclass(frozen=True)
class Columns:
    """What to summarise. ``change(values, at)`` may turn values into others, or into NaN."""

    numbers: Array
    per_class: bool
    change: Callable[[Array, tuple[int, slice]], Array] = lambda values, at: values

    def visit(
        self, table: Table, work: Callable[[Array, Array | None, tuple[int, slice]], None]
    ) -> None:
        """Call ``work(values, weights, at)`` on new (columns, rows) arrays that cover the table."""
        groups: list[Array | None] = [None]
        if self.per_class:
            order, bounds = table.by_class()
            groups = [order[start:stop] for start, stop in pairwise(bounds)]
        elif table.weights is not None:
            groups = [np.flatnonzero(table.weights)]

        def visit_one(at: tuple[int, slice]) -> None:
            rows = groups[at[0]]
            values = self.change(_transposed(table.X, rows, self.numbers[at[1]]), at)
            work(values, None if table.weights is None else table.weights[rows], at)

        tasks = []
        for g, rows in enumerate(groups):
            if size := len(table.X if rows is None else rows):
                width = max(CHUNK_VALUES // size, min(_CACHE_LINE, _TASK_VALUES // size))
                tasks += [(g, part) for part in row_slices(len(self.numbers), width)]
        run_chunks(visit_one, tasks)


def _transposed(X: Array, rows: Array | None, columns: Array) -> Array:
    values = np.empty((len(columns), len(X if rows is None else rows)))
    if columns[-1] - columns[0] == len(columns) - 1:
        X, wanted = X[:, columns[0] : columns[-1] + 1], slice(None)
    else:
        X, wanted = X[:, columns[0] : columns[-1] + 1], columns - columns[0]
    for piece in row_slices(values.shape[1], CHUNK_VALUES // 8 // len(columns)):
        values[:, piece] = X[piece if rows is None else rows[piece]][:, wanted].T
    return values


def five_numbers(rows: Rows, columns: Columns) -> Summary:
    shape = rows.n_classes if columns.per_class else 1, len(columns.numbers)
    if isinstance(rows, Table):
        n_rows, values = _by_sorting(rows, columns, shape)
    else:
        n_rows, values = _by_digits(rows, columns, shape)
    values[n_rows == 0] = 0.0
    refuse_infinity(values)
    below, above = values[..., 1:4], values[..., 4:7]
    quartiles = below + (n_rows[..., None] - 1) * _QUARTILES % 1 * (above - below)
    first, median, third = np.moveaxis(quartiles, -1, 0)
    return Summary(n_rows, values[..., 0], first, median, third, values[..., 7])


def _ranks(n_rows: Array) -> Array:
    """Of the least value, those just below and just above each quartile, and the greatest."""
    last = np.maximum(n_rows[..., None] - 1, 0)
    below = np.floor(last * _QUARTILES)
    return np.concatenate([0 * last, below, np.minimum(below + 1, last), last], axis=-1)


def _weight_before(n_rows: Array, weight: Array) -> Array:
    """The cumulative weight that the value of each rank is the first to exceed."""
    # Aim at the middle of each row's weight, a little off so that halves are no tie.
    return (_ranks(n_rows) + 0.499) * ratio(weight, n_rows)[..., None]


def _by_sorting(table: Table, columns: Columns, shape: tuple[int, int]) -> tuple[Array, Array]:
    n_rows, found = np.zeros(shape), np.zeros((*shape, 8))

    def select(values: Array, weights: Array | None, at: tuple[int, slice]) -> None:
        if weights is None:
            values.sort()
        else:
            order = values.argsort()
            values = np.take_along_axis(values, order, axis=1)
        count = np.full(len(values), values.shape[1])
        holed = np.isnan(values[:, -1])
        count[holed] -= np.isnan(values[holed]).sum(axis=1)
        if weights is None:
            n_rows[at], positions = count, _ranks(count).astype(np.intp)
        else:
            cumulative = weights[order].cumsum(axis=1)
            weight = cumulative[np.arange(len(values)), count - 1] * (count > 0)
            n_rows[at] = np.maximum(weight, count)
            targets = _weight_before(n_rows[at], weight)
            positions = np.array([c.searchsorted(t, "right") for c, t in zip(cumulative, targets)])
            positions[:, 0], positions[:, -1] = 0, count - 1
        found[at] = np.take_along_axis(values, positions, axis=1)

    columns.visit(table, select)
    return n_rows, found


def _by_digits(rows: Rows, columns: Columns, shape: tuple[int, int]) -> tuple[Array, Array]:
    """For rows that are not in one place: eight passes, each fixing a byte of the answers."""
    keys = np.zeros((*shape, 8), dtype=np.uint64)
    for shift in range(56, -1, -8):
        tally, count = rows.reduce(
            partial(_tally_bytes, columns=columns, keys=keys, shift=shift),
            lambda a, b: (a[0] + b[0], a[1] + b[1]),
        )
        if shift == 56:
            weight = tally[..., 0, :].sum(axis=-1)
            n_rows = np.maximum(weight, count)
            before = _weight_before(n_rows, weight)
            before[..., 0], before[..., -1] = 0.0, np.inf
        cumulative = tally.cumsum(axis=-1)
        last_used = 255 - (tally[..., ::-1] > 0).argmax(axis=-1)
        byte = np.minimum((cumulative <= before[..., None]).sum(axis=-1), last_used)
        passed = np.take_along_axis(cumulative - tally, byte[..., None], axis=-1)[..., 0]
        before = np.maximum(before - passed, 0.0)
        keys = keys | (byte.astype(np.uint64) << np.uint64(shift))
    return n_rows, np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)


def _tally_bytes(table: Table, columns: Columns, keys: Array, shift: int) -> tuple[Array, Array]:
    """The weight of each next byte, among the values that start as each of ``keys`` does."""
    tally, count = np.zeros((*keys.shape, 256)), np.zeros(keys.shape[:2])

    def add(values: Array, weights: Array | None, at: tuple[int, slice]) -> None:
        seen = ~np.isnan(values)
        count[at] = seen.sum(axis=1)
        bits = values.view(np.uint64)
        heads = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> np.uint64(shift)  # ordered as floats
        for own, mask, starts, out in zip(heads, seen, keys[at] >> np.uint64(shift), tally[at]):
            for start in np.unique(starts):
                byte = own - start  # wraps around if below
                inside = (byte < 256) & mask
                amounts = None if weights is None else weights[inside]
                out[starts == start] = np.bincount(byte[inside].astype(np.intp), amounts, 256)

    columns.visit(table, add)
    return tally, count
