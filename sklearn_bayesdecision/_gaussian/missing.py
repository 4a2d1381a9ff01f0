"""Moments of rows with holes, by expectation-maximisation."""

from dataclasses import replace
from functools import partial
from operator import add
from typing import cast

import numpy as np

from .._data.rows import Rows, Table
from .._runtime.arrays import EPS, Array, ratio, spread_out
from .._runtime.chunks import CHUNK_VALUES, map_rows, row_slices, run_chunks, with_blas_limit
from .accumulator import MomentAccumulator, Part
from .conditionals import conditionals
from .dense import DenseGaussians
from .estimation import EM_RIDGE, ROWS_PER_FEATURE, estimate
from .moments import DiagonalMoments, Moments
from .summarise import refuse_unsquarable, summarise

MAX_STEPS = 1000
_TOLERANCE = 1e-6  # of a step in the parameters, in standard deviations


def moments_with_missing(
    rows: Rows, kind: type[Moments], earlier: Moments | None = None
) -> tuple[Moments, bool]:
    """The expected moments of ``rows`` merged with ``earlier`` ones, and whether EM converged."""
    complete = summarise(rows, kind, earlier)
    known = complete if earlier is None else earlier.merge(complete)
    refuse_unsquarable(known)
    if complete.count.sum() == rows.n_rows:
        return known, True
    holed = rows.map(_incomplete_rows)
    return with_blas_limit(lambda: _iterate(holed, known))


def _incomplete_rows(table: Table) -> Table:
    holed = map_rows(_any_nan, table.X, CHUNK_VALUES // table.n_features)
    if table.weights is not None:
        holed &= table.weights > 0
    return table.take(np.flatnonzero(holed))


def _any_nan(X: Array) -> Array:
    return np.asarray(np.isnan(X).any(axis=1))


def _iterate(holed: Rows, known: Moments) -> tuple[Moments, bool]:
    kind, seen = type(known), _observed_moments(holed, known)
    means, weights = seen.means, seen.weight[:, None]
    variances = ratio(
        known.per_scatter(seen.covariances(0)[0] * weights), known.per_scatter(weights)
    )
    # A column that is flat, or has too few values to regress on the others, stays uncorrelated.
    flat = variances <= (EPS * means[: len(variances)]) ** 2
    enough = np.minimum(
        ROWS_PER_FEATURE * (~flat).any(axis=0).sum(), known.per_scatter(seen.rows) / 2
    )
    apart = flat | (known.per_scatter(seen.observed_rows) < enough[:, None])

    def with_known(expected: Moments) -> Moments:
        merged = replace(known.merge(expected), observed=seen.observed)
        return merged.pinned(apart | (seen.trust < 1), means, apart, variances)

    # The start: each hole at its class's mean, and with its variance.
    filled = summarise(holed.map(partial(_filled_with, means)), kind)
    filled.squares[...] += variances * known.per_scatter(
        filled.observed + known.observed - seen.observed
    )
    moments, present = with_known(filled), np.flatnonzero(seen.weight)
    first = estimate(moments.select(present))
    # With few complete rows the likelihood is unbounded, and EM creeps towards a singular
    # covariance. Holes are then filled from a shrunk one, and to no more digits than it has.
    totals = holed.reduce(partial(_complete_totals, np.broadcast_to(~apart, means.shape)), add)
    complete = (totals + np.array([known.count, known.weight])).max(axis=0)
    scarcity = first.scarcity(known.per_scatter(complete[present]))
    tolerance = _TOLERANCE + scarcity.max() * 0.01 / np.sqrt(max(first.rows.min(), 1))
    previous = None
    for _ in range(MAX_STEPS):
        current = estimate(moments.select(present), like=first)
        amounts = np.maximum(scarcity * current.oas, EM_RIDGE)
        gaussians = current.gaussians(amounts)
        assert isinstance(gaussians, DenseGaussians)
        if previous is not None and _step_size(gaussians, *previous) < tolerance:
            return moments, True
        previous = gaussians.means, current.covariances(amounts)
        expect = partial(_expected_moments, kind=kind, gaussians=gaussians, present=present)
        moments = with_known(holed.reduce(expect, kind.merge))
    return moments, False


def _observed_moments(holed: Rows, known: Moments) -> DiagonalMoments:
    """Each feature's own moments, over the values that were observed."""
    squares = known.observed * ratio(known.squares, known.per_scatter(known.weight)[:, None])
    origin, shift = (values * (known.observed > 0) for values in (known.origin, known.shift))
    own = DiagonalMoments(known.count, known.weight, known.observed, origin, shift, squares)
    seen = own.merge(cast(DiagonalMoments, summarise(holed, DiagonalMoments)))
    refuse_unsquarable(seen)
    return seen


def _filled_with(means: Array, table: Table) -> Table:
    return replace(table, X=np.where(np.isnan(table.X), means[table.codes], table.X))


def _complete_totals(wanted: Array, table: Table) -> Array:
    """The class totals of the rows that have all the features ``wanted`` (K, d) of their class."""
    complete = ~(np.isnan(table.X) & wanted[table.codes]).any(axis=1)
    return replace(table, X=table.X[:, :0]).take(np.flatnonzero(complete)).class_totals()


def _step_size(gaussians: DenseGaussians, old_means: Array, old_covariances: Array) -> float:
    whiteners = gaussians.whiteners
    moved = gaussians.means - old_means
    means = whiteners @ np.where(abs(moved) > 4 * EPS * abs(old_means), moved, 0.0)[:, :, None]
    covariances = whiteners @ old_covariances @ whiteners.swapaxes(1, 2) - np.eye(means.shape[1])
    return max(abs(means).max(initial=0), abs(covariances).max(initial=0))


def _expected_moments(
    table: Table, kind: type[Moments], gaussians: DenseGaussians, present: Array
) -> Moments:
    """The E step: ``gaussians`` are the densities of the classes listed in ``present``."""
    tally = MomentAccumulator(kind, spread_out(gaussians.means, present, table.n_classes))
    order, bounds = table.by_class()

    def expect(task: tuple[int, Array]) -> Part:
        return expected_part(tally, table.take(task[1]), gaussians, task[0])

    groups = [order[bounds[code] : bounds[code + 1]] for code in present]
    tasks = [
        (k, group[rows])
        for k, group in enumerate(groups)
        for rows in row_slices(len(group), 2 * CHUNK_VALUES // table.n_features)
        if len(group)
    ]
    run_chunks(expect, tasks, tally.add)
    return tally.moments()


def expected_part(tally: MomentAccumulator, rows: Table, gaussians: DenseGaussians, k: int) -> Part:
    """The expected sums of rows of one class, whose density is the ``k``-th of ``gaussians``."""
    d, mean, scale = rows.n_features, gaussians.means[k], gaussians.frame.scale
    precision = gaussians.precisions[k % len(gaussians.precisions)]
    weights = np.ones(len(rows.X)) if rows.weights is None else rows.weights
    guesses, unseen = np.empty(rows.X.shape), np.zeros(d * d)
    for found in conditionals(rows.X, mean[None], precision[None], gaussians.frame):
        guesses[found.rows] = found.filled[0]
        by_pattern = weights[found.rows].reshape(len(found.columns), -1).sum(axis=1)
        cells = found.columns[:, :, None] * d + found.columns[:, None, :]
        amounts = found.covariance[0] * by_pattern[:, None, None]
        unseen += np.bincount(cells.ravel(), amounts.ravel(), d * d)
    filled = np.where(np.isnan(rows.X), mean + guesses * scale, rows.X)
    part = tally.part(filled, rows.codes, rows.weights)
    return replace(part, products=part.products + unseen.reshape(d, d) * np.outer(scale, scale))
