"""Moments of rows with missing values, by expectation-maximisation."""

from dataclasses import replace
from functools import partial
from math import prod
from operator import add
from typing import cast

import numpy as np

from .._data.distinct import DistinctRows
from .._data.rows import Rows, Table
from .._runtime.arrays import EPS, Array, ratio
from .._runtime.chunks import (
    CHUNK_VALUES,
    map_chunks,
    map_rows,
    run_chunks,
    with_blas_limit,
)
from .accumulator import MomentAccumulator, Part
from .covariance import estimate_covariances
from .covariance.cholesky import CholeskyCovariance
from .covariance.estimate import EM_RIDGE, ROWS_PER_FEATURE, Shrinkage
from .expectation import GroupedTable, expected_moments, pieces_of
from .filling import filled_in
from .moments import DiagonalMoments, Moments, merge_moments
from .row_moments import RowMoments
from .summarise import refuse_unsquarable, summarise

MAX_STEPS = 1000
# A column that is filled in without EM keeps at least this share of its observed variance.
_LEAST_VARIANCE_KEPT = 0.8
_TOLERANCE = 1e-6  # of a step in the parameters, in standard deviations
_MOST_ENTRIES_FOR_EM = 2**22  # in the scatters of classes with fewer rows than features
# On more values than this, EM stops once it is within this share of a standard error of its limit.
_COSTLY_VALUES, _SHARE_OF_ERROR = 2**18, 0.02


def moments_with_missing(
    rows: Rows,
    kind: type[Moments],
    distinct: DistinctRows,
    earlier: Moments | None = None,
    as_matrices: bool = False,
) -> tuple[Moments, bool]:
    """The expected moments of ``rows`` merged with ``earlier`` ones, and whether EM converged."""
    complete = summarise(rows, kind, earlier, as_matrices)
    is_complete = complete.count.sum() == rows.n_rows
    if isinstance(complete, RowMoments) and not is_complete:
        n_entries = prod(kind.scatter_shape(rows.n_classes, rows.n_features))
        if rows.n_rows > rows.n_features and n_entries <= _MOST_ENTRIES_FOR_EM:
            complete = summarise(rows, kind, earlier, as_matrices=True)
        else:
            complete, is_complete = _filled_rows(rows, kind, earlier), True
    known = complete if earlier is None else earlier.merge(complete)
    refuse_unsquarable(known)
    if is_complete:
        return known, True
    incomplete = rows.map(_incomplete_rows)
    return with_blas_limit(lambda: _iterate(incomplete, known.folded(), distinct))


def _filled_rows(rows: Rows, kind: type[Moments], earlier: Moments | None) -> RowMoments:
    """The moments of the rows with their missing values filled in, where EM would not fit."""
    seen = own = cast(DiagonalMoments, summarise(rows, DiagonalMoments))
    if earlier is not None:
        seen = cast(DiagonalMoments, _as_observed(earlier).merge(own))
    refuse_unsquarable(seen)
    filled = cast(RowMoments, summarise(rows.map(partial(filled_in, observed=seen)), kind, earlier))
    variances = ratio(filled.per_scatter(own.squares), filled.per_scatter(own.observed))
    least = _LEAST_VARIANCE_KEPT * variances * filled.per_scatter(filled.weight)[:, None]
    gains = np.sqrt(np.where(filled.squares > 0, ratio(least, filled.squares), 1.0).clip(1.0))
    filled.scatter[...] *= gains[filled.scatter_of_rows] if len(gains) > 1 else gains
    return replace(filled, observed=own.observed)


def _incomplete_rows(table: Table) -> Table:
    incomplete = map_rows(_any_nan, table.X, CHUNK_VALUES // table.n_features + 1)
    if table.weights is not None:
        incomplete &= table.weights > 0
    rows = np.flatnonzero(incomplete)
    return table.subset(rows[table.codes[rows].argsort(kind="stable")])


def _any_nan(X: Array) -> Array:
    return np.isnan(X @ np.zeros(X.shape[1], X.dtype))  # infinity has been refused


def _iterate(incomplete: Rows, known: Moments, distinct: DistinctRows) -> tuple[Moments, bool]:
    kind = type(known)
    seen = _as_observed(known).merge(summarise(incomplete, DiagonalMoments))
    assert isinstance(seen, DiagonalMoments)
    refuse_unsquarable(seen)
    means, weights, evidence = seen.means, seen.weight[:, None], distinct.counts(seen.count)
    rows_per_weight = ratio(evidence, seen.weight)
    variances = ratio(known.per_scatter(seen.variances(0)[0] * weights), known.per_scatter(weights))
    # A column that is flat, or has too few values to regress on the others, stays uncorrelated.
    flat = variances <= (EPS * means[: len(variances)]) ** 2
    enough = np.minimum(
        ROWS_PER_FEATURE * (~flat).any(axis=0).sum(), known.per_scatter(evidence) / 2
    )
    uncorrelated = flat | (
        known.per_scatter(seen.observed * rows_per_weight[:, None]) < enough[:, None]
    )

    def with_known(expected: Moments) -> Moments:
        merged = replace(known.merge(expected), observed=seen.observed)
        return merged.with_imputed_columns(
            uncorrelated | (seen.trust < 1), means, uncorrelated, variances
        )

    # The start: each missing value at its class's mean, and with its variance.
    filled = incomplete.reduce(partial(_filled_moments, kind=kind, means=means), merge_moments)
    filled.squares[...] += variances * known.per_scatter(
        filled.observed + known.observed - seen.observed
    )
    moments, present = with_known(filled), np.flatnonzero(seen.weight)
    first = estimate_covariances(moments.select(present), evidence[present])
    # With few complete rows the likelihood is unbounded, and EM creeps towards a singular
    # covariance. Values are then filled from a shrunk one, and to no more digits than it has.
    complete = known.weight
    if uncorrelated.any():
        wanted = np.broadcast_to(~uncorrelated, means.shape)
        complete = complete + incomplete.reduce(partial(_complete_weights, wanted), add)
    scarcity = first.scarcity(known.per_scatter((complete * rows_per_weight)[present]))
    error = 1 / np.sqrt(max(first.rows.min(), 1))
    tolerance = _TOLERANCE + scarcity.max() * 0.01 * error
    is_costly = (seen.count - known.count).sum() * incomplete.n_features > _COSTLY_VALUES

    grouped = incomplete.map(partial(GroupedTable.of, units=first.standardizer, kind=kind))
    previous, last_step = None, 0.0
    for _ in range(MAX_STEPS):
        current = estimate_covariances(moments.select(present), evidence[present], like=first)
        amounts = np.maximum(scarcity * current.oas, EM_RIDGE)
        covariance = cast(
            CholeskyCovariance,
            current.covariance(Shrinkage(amounts, current.size, shares_near_span=False)),
        )
        if previous is not None:
            step = _step_size(current.means, covariance, *previous)
            # Steps shrink by a steady ratio, which tells how far there is still to go.
            is_near = step**2 < _SHARE_OF_ERROR * error * (last_step - step)
            if step < tolerance or (is_costly and is_near):
                return moments, True
            last_step = step
        previous = current.means, covariance
        expect = partial(expected_moments, kind, current.means, covariance, present)
        moments = with_known(grouped.reduce(expect, merge_moments))
    return moments, False


def _as_observed(known: Moments) -> DiagonalMoments:
    """Each feature's own moments, over the values that were observed."""
    squares = known.observed * ratio(known.squares, known.per_scatter(known.weight)[:, None])
    origin, shift = (values * (known.observed > 0) for values in (known.origin, known.shift))
    return DiagonalMoments(known.count, known.weight, known.observed, origin, shift, squares)


def _filled_moments(table: Table, kind: type[Moments], means: Array) -> Moments:
    accumulator = MomentAccumulator(kind, means)

    def part(rows: slice) -> Part:
        piece = table.take(rows)
        deviations = piece.X - means.take(piece.codes, axis=0)
        np.copyto(deviations, 0.0, where=np.isnan(deviations))
        return accumulator.part_of_deviations(deviations, piece.codes, piece.weights)

    run_chunks(part, pieces_of(table), accumulator.add)
    return accumulator.moments()


def _complete_weights(wanted: Array, table: Table) -> Array:
    """The weight (K,) of the rows that have all the features ``wanted`` (K, d) of their class."""

    def weigh(rows: slice) -> Array:
        piece = table.take(rows)
        complete = ~(np.isnan(piece.X) & wanted[piece.codes]).any(axis=1)
        weights = complete if piece.weights is None else complete * piece.weights
        return np.bincount(piece.codes, weights, table.n_classes)

    return sum(map_chunks(weigh, pieces_of(table)), np.zeros(table.n_classes))


def _step_size(
    means: Array, covariance: CholeskyCovariance, old_means: Array, old: CholeskyCovariance
) -> float:
    moved = np.where(abs(means - old_means) > 4 * EPS * abs(old_means), means - old_means, 0.0)
    white_means = covariance.whiten(covariance.standardizer.deviations(moved, 0 * moved)[:, None])
    change = covariance.whiten(covariance.whiten(old.matrices - covariance.matrices).swapaxes(1, 2))
    return max(abs(white_means).max(initial=0), abs(change).max(initial=0))
