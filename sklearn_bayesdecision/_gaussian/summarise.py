"""One pass over rows that gathers their moments."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import isfinite
from typing import Any, cast

import numpy as np

from .._data.rows import Rows, Table
from .._data.sparse import SparseRows
from .._runtime.arrays import Array, gather
from .._runtime.chunks import CHUNK_VALUES, row_slices, run_chunks, stretched, with_blas_limit
from .._runtime.memory import require_memory
from .accumulator import MomentAccumulator, Part
from .moments import (
    DiagonalMoments,
    FullMoments,
    Moments,
    TiedMoments,
    merge_moments,
    require_memory_for_moments,
)
from .row_moments import RowMoments, centred_rows, keeps_rows

# Shorter products spend their time writing the d x d result.
_PRODUCT_ROWS = 1024
_SAMPLE_ROWS, _PROBED_ROWS = 512, 32
# An origin more than 16 deviations from the mean costs enough digits to be worth a second pass.
_MOST_CANCELLATION = 16**2
# The centred rows, their basis and the temporaries between them.
_COPIES_OF_ROWS = 4


def summarise(
    rows: Rows, kind: type[Moments], earlier: Moments | None = None, as_matrices: bool = False
) -> Moments:
    """The moments of the rows. Those with a full or tied scatter leave out incomplete rows.

    They come in the form that suits a merge with ``earlier`` ones, which also save the search
    for origins. With ``as_matrices``, the scatters are never held as rows.
    """
    n_rows = rows.n_rows + (0 if earlier is None else int(earlier.count.sum()))
    may_keep = not as_matrices and (earlier is None or isinstance(earlier, RowMoments))
    if may_keep and keeps_rows(kind, n_rows, rows.n_classes, rows.n_features):
        require_memory(
            8 * _COPIES_OF_ROWS * n_rows * rows.n_features,
            f"A {kind.kind} covariance of {rows.n_features:,} features, from {n_rows:,} rows,",
            "Use a Gaussian model with covariance_type='diag', or fewer features.",
        )
        return rows.reduce(partial(centred_rows, is_tied=kind is TiedMoments), merge_moments)
    require_memory_for_moments(kind, rows.n_classes, rows.n_features)
    summarise_table = partial(_summarise_table, kind=kind, earlier=earlier)
    return rows.reduce(
        lambda table: with_blas_limit(partial(summarise_table, table)), merge_moments
    )


def _summarise_table(table: Table, kind: type[Moments], earlier: Moments | None) -> Moments:
    """Sum about the cheapest origin that turns out to cost no digits."""
    if _is_near_zero(table, kind, earlier):
        moments = _summed_about(np.zeros((table.n_classes, table.n_features)), table, kind)
        if _is_accurate(moments):
            return moments
    is_known = earlier is not None and earlier.observed.all()
    origin = earlier.origin + earlier.shift if earlier and is_known else _origins(table)
    moments = _summed_about(origin, table, kind)
    return moments if _is_accurate(moments) else _summed_about(origin + moments.shift, table, kind)


def _summed_about(origin: Array, table: Table, kind: type[Moments]) -> Moments:
    accumulator = MomentAccumulator(kind, origin)

    def dense_part(rows: slice | Array) -> Part:
        piece = table.take(rows)
        return accumulator.part(piece.X, piece.codes, piece.weights)

    def sparse_part(rows: slice) -> Part:
        piece = table.subset(rows)
        return accumulator.part_of_sparse(
            cast(SparseRows, piece.X).matrix, piece.codes, piece.weights
        )

    if _is_very_sparse(table.X, kind) and not origin.any():
        # A piece's terms should outnumber the sums that it gives.
        per_row = cast(SparseRows, table.X).matrix.nnz / len(table.X) + 1
        products_per_entry = 1 if kind is DiagonalMoments else max(per_row / 8, 1)
        n_entries = max(CHUNK_VALUES, accumulator.scatter.size / products_per_entry, origin.size)
        length = int(n_entries / per_row)
        run_chunks(sparse_part, row_slices(len(table.X), length), accumulator.add)
    else:
        run_chunks(dense_part, _pieces(table, kind), accumulator.add)
    return accumulator.moments()


def _is_very_sparse(X: Any, kind: type[Moments]) -> bool:
    """Whether sparse sums beat dense chunks, and need no care for missing or huge values."""
    if not isinstance(X, SparseRows):
        return False
    share, values = X.matrix.nnz / X.size, X.matrix.data
    is_moderate = -1e100 < float(values.min(initial=0)) <= float(values.max(initial=0)) < 1e100
    return is_moderate and share < (0.15 if kind is DiagonalMoments else 0.065)


def _is_accurate(moments: Moments) -> bool:
    cancelled = moments.per_scatter(moments.shift**2 * moments.observed)
    return bool((cancelled <= _MOST_CANCELLATION * moments.squares).all()) and isfinite(
        cancelled.sum()
    )


def _is_near_zero(table: Table, kind: type[Moments], earlier: Moments | None) -> bool:
    """A guess at whether sums about zero, which spare a pass over the rows, will be accurate."""
    # In a class of few rows, some column is bound to vary little.
    if len(table.X) < 16 * kind.scatter_shape(table.n_classes, 1)[0]:
        return isinstance(table.X, SparseRows)
    if earlier is not None and earlier.observed.all():
        sizes = earlier.per_scatter((earlier.origin + earlier.shift) ** 2 * earlier.observed)
        return bool((sizes <= _MOST_CANCELLATION / 4 * earlier.squares).all())
    sample = table.X[:: len(table.X) // _PROBED_ROWS | 1].astype(np.float64, copy=False)
    sums, squares = sample.sum(axis=0), np.square(sample).sum(axis=0)
    return not (sums * sums > (1 - 4 / _MOST_CANCELLATION) * len(sample) * squares).any()


def _pieces(table: Table, kind: type[Moments]) -> Sequence[slice | Array]:
    """Runs of rows; or rows sorted by class, if a run would have too few of each to be worth it."""
    d = table.n_features
    length = max(
        2 * CHUNK_VALUES // (d + 2), _PRODUCT_ROWS if len(kind.scatter_shape(1, 1)) == 3 else 1
    )
    length = max(length, stretched(length, len(table.X), 2))
    # A piece gives sums for each class, which should be much smaller than it is.
    length = max(length, min(16 * table.n_classes, 8 * CHUNK_VALUES // d))
    rows_per_class = max(128, d) if kind is FullMoments else 4
    if min(length, len(table.X)) >= table.n_classes * rows_per_class:
        return row_slices(len(table.X), length)
    order, bounds = table.by_class()
    if kind is FullMoments and d * d > CHUNK_VALUES // 2:  # one class at a time bounds the result
        groups = [group for group in np.split(order, bounds[1:-1]) if len(group)]
        return [group[rows] for group in groups for rows in row_slices(len(group), 2 * length)]
    return [order[rows] for rows in row_slices(len(order), length) if len(order)]


def _origins(table: Table) -> Array:
    """Values of each class's own that lie near its mean: the medians of three of its rows."""
    labels = replace(table, X=np.empty((len(table.X), 0)))
    for step in (len(table.X) // _SAMPLE_ROWS | 1, 1):
        order, bounds = labels.take(slice(None, None, step)).by_class()
        if (filled := bounds[:-1] < bounds[1:]).all() or step == 1:
            break
    starts, stops = bounds[:-1][filled], bounds[1:][filled]
    rows = step * order[np.concatenate([starts, (starts + stops) // 2, stops - 1])]
    a, b, c = gather(table.X, rows).reshape(3, len(starts), table.n_features)
    origin = np.zeros((table.n_classes, table.n_features))
    origin[filled] = np.fmax(np.fmin(a, b), np.fmin(np.fmax(a, b), c))
    origin[~np.isfinite(origin)] = 0.0
    return origin


def is_settled(moments: Moments) -> bool:
    """Whether complete rows of moderate size can join these moments with no error or imputing."""
    if isinstance(moments, RowMoments) or not moments.observed.all():
        return False
    squares = moments.squares.max(axis=0)
    return bool(
        1e-290 < squares.min() <= squares.max() < 1e200 and abs(moments.means).max() < 1e100
    )


def refuse_unsquarable(moments: Moments) -> None:
    """Raise if a column's squares leave the range of float64, where no variance can be held."""
    squares = moments.squares
    if (
        squares.min() > 1e-290
        and squares.max() < 1e290
        and abs(moments.shift + moments.origin).max() < 1e150
    ):
        return
    size = np.maximum(np.abs(moments.origin), np.abs(moments.shift)).max(axis=0)
    extreme = ((size < 1e-152) & (size > 0)) | (size > 1e153)
    bad = ~(moments.squares.max(axis=0) < 1e306)
    if extreme.any():
        bad |= extreme & (moments.shift.any(axis=0) | moments.centre()[1].any(axis=0))
    if bad.any():
        raise ValueError(
            f"Column {bad.argmax()} of X has values too large or too small to square in float64 "
            "(beyond about 1e150, or all below 1e-150). Rescale it, or remove the outliers."
        )
