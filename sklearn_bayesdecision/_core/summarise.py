"""One pass over rows that gathers their moments."""

from functools import partial
from itertools import pairwise
from math import prod

import numpy as np

from .arrays import Array, ratio, refuse_infinity, take_rows
from .chunks import CHUNK_VALUES, fold_chunks, row_slices, run_chunks
from .memory import require_memory
from .moments import DiagonalMoments, Moments
from .table import Rows, Table

# Rows are sorted by class a block at a time, so that the gathers find them in the cache.
_BLOCK_VALUES = 2**20
_ROWS_PER_CLASS = 256
# Shorter products spend their time writing the d x d result.
_PRODUCT_ROWS = 1024
# The scatter, the covariances, their factors and the temporaries between them.
_COPIES_OF_SCATTER = 6


def summarise(rows: Rows, kind: type[Moments]) -> Moments:
    """The moments of the rows. Those with a full or tied scatter leave out rows with holes."""
    require_memory_for_moments(kind, rows.n_classes, rows.n_features)
    return rows.reduce(partial(_summarise_table, kind=kind), kind.merge)


def require_memory_for_moments(kind: type[Moments], n_gaussians: int, n_features: int) -> None:
    require_memory(
        8 * _COPIES_OF_SCATTER * prod(kind.scatter_shape(n_gaussians, n_features)),
        f"A {kind.kind} covariance of {n_features:,} features, for {n_gaussians:,} Gaussians,",
        "Use a Gaussian model with covariance_type='diag', or fewer features.",
    )


def _summarise_table(table: Table, kind: type[Moments]) -> Moments:
    return fold_chunks(partial(_summarise_block, table, kind), blocks(table, kind), kind.merge)


def blocks(table: Table, kind: type[Moments]) -> list[slice]:
    scatter_size = prod(kind.scatter_shape(table.n_classes, table.n_features))
    block_rows = max(
        _BLOCK_VALUES // (table.n_features + 4),
        _ROWS_PER_CLASS * table.n_classes,
        scatter_size // 4,  # so that merging blocks costs little beside summarising them
    )
    return row_slices(len(table.X), block_rows)


def _summarise_block(table: Table, kind: type[Moments], block: slice) -> Moments:
    order, bounds = table.by_class(block)
    weights = None if table.weights is None else table.weights[order]
    moments = group_moments(kind, table.X, order, bounds, weights)
    if np.isfinite(moments.scatter.sum()):
        return moments
    pieces = row_slices(len(order), CHUNK_VALUES // table.n_features)
    holed = np.concatenate([has_holes(take_rows(table.X, order[piece])) for piece in pieces])
    if kind is DiagonalMoments:
        moments = observed_moments(table.X, order, bounds, weights)
    else:
        complete = np.flatnonzero(~holed)
        weights = None if weights is None else weights[complete]
        moments = group_moments(
            kind, table.X, order[complete], complete.searchsorted(bounds), weights
        )
    return moments


def has_holes(X: Array) -> Array:
    refuse_infinity(X)
    return np.isnan(X).any(axis=1)


def group_moments(
    kind: type[Moments], X: Array, order: Array, bounds: Array, weights: Array | None
) -> Moments:
    """Moments of the groups ``X[order[bounds[k]:bounds[k + 1]]]``; weights follow ``order``."""
    n_groups, n_features = len(bounds) - 1, X.shape[1]
    origin = _origins(X, order, bounds, weights)
    sums = np.zeros((n_groups, n_features))
    scatter = np.zeros(kind.scatter_shape(n_groups, n_features))

    def summarise_piece(piece: slice) -> tuple[slice, list[Array], Array]:
        first, last = bounds.searchsorted([piece.start, piece.stop - 1], "right").tolist()
        cuts = [0, *(bounds[first:last] - piece.start).tolist(), piece.stop - piece.start]
        groups = slice(first - 1, last)
        rows = take_rows(X, order[piece])
        runs = [rows[start:stop] for start, stop in pairwise(cuts)]
        for run, own_origin in zip(runs, origin[groups]):
            run -= own_origin
        if weights is None:
            roots = np.ones(len(rows))
        else:
            roots = np.sqrt(weights[piece])
            rows *= roots[:, None]
        run_sums = [np.dot(roots[start : start + len(run)], run) for start, run in zip(cuts, runs)]
        return groups, run_sums, kind.products(rows, runs)

    def add(result: tuple[slice, list[Array], Array]) -> None:
        groups, run_sums, products = result
        sums[groups] += run_sums
        scatter[kind.owner(groups)] += products

    piece_rows = max(CHUNK_VALUES // n_features, _PRODUCT_ROWS if scatter.ndim == 3 else 1)
    if len(order):
        run_chunks(summarise_piece, row_slices(len(order), piece_rows), add)
    count = np.diff(bounds).astype(np.float64)
    weight = count if weights is None else _group_sums(weights, bounds)
    shift = ratio(sums, weight[:, None])
    scatter -= kind.outer(shift * np.sqrt(weight)[:, None])
    return kind(count, weight, np.repeat(weight[:, None], n_features, 1), origin, shift, scatter)


def _group_sums(values: Array, bounds: Array) -> Array:
    return np.array([values[start:stop].sum() for start, stop in pairwise(bounds.tolist())])


def _origins(X: Array, order: Array, bounds: Array, weights: Array | None) -> Array:
    """Values of each group's own that lie near its mean, so that little cancels in the scatter."""
    origin = np.zeros((len(bounds) - 1, X.shape[1]))
    filled = bounds[:-1] < bounds[1:]
    starts, stops = bounds[:-1][filled], bounds[1:][filled]
    if weights is None:
        a, b, c = X[order[np.array([starts, (starts + stops) // 2, stops - 1])]]
        origin[filled] = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))  # median
    else:
        heaviest = [start + weights[start:stop].argmax() for start, stop in zip(starts, stops)]
        origin[filled] = X[order[heaviest]]
    return origin


def observed_moments(X: Array, order: Array, bounds: Array, weights: Array | None) -> Moments:
    """Like ``group_moments`` for a diagonal scatter, over the values that are not NaN."""
    weights = np.ones(len(order)) if weights is None else weights
    observed, origin, shift, scatter = np.zeros((4, len(bounds) - 1, X.shape[1]))
    for k in np.flatnonzero(np.diff(bounds)):
        group = slice(bounds[k], bounds[k + 1])
        rows = take_rows(X, order[group])
        holes = np.isnan(rows)
        observed[k] = weights[group] @ ~holes
        origin[k] = np.where(observed[k], np.fmax.reduce(rows, axis=0), 0.0)
        rows -= origin[k]
        rows[holes] = 0.0
        shift[k] = ratio(weights[group] @ rows, observed[k])
        rows -= shift[k]
        rows[holes] = 0.0
        scatter[k] = weights[group] @ np.square(rows, out=rows)
    count = np.diff(bounds).astype(np.float64)
    return DiagonalMoments(count, _group_sums(weights, bounds), observed, origin, shift, scatter)


def refuse_unsquarable(moments: Moments) -> None:
    """Raise if a column's squares leave the range of float64, where no variance can be held."""
    size = np.maximum(np.abs(moments.origin), np.abs(moments.shift)).max(axis=0)
    varies = moments.shift.any(axis=0) | (moments.origin != moments.origin[0]).any(axis=0)
    bad = ~(moments.squares.max(axis=0) < 1e306) | (varies & ((size < 1e-152) | (size > 1e153)))
    if bad.any():
        raise ValueError(
            f"Column {bad.argmax()} of X has values too large or too small to square in float64 "
            "(beyond about 1e150, or all below 1e-150). Rescale it, or remove the outliers."
        )
