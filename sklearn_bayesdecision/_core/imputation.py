"""Moments of rows with holes, by expectation-maximisation."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from .arrays import Array, take_rows
from .chunks import CHUNK_VALUES, fold_chunks, map_rows, row_slices, run_chunks, serially
from .covariance import EM_RIDGE, estimate
from .gaussians import DenseGaussians
from .holes import conditionals
from .moments import DiagonalMoments, FullMoments, Moments
from .summarise import blocks, refuse_unsquarable, summarise
from .table import Rows, Table

MAX_STEPS = 1000
_TOLERANCE = 1e-5  # of a step in the parameters, in standard deviations


def moments_with_holes(
    rows: Rows, kind: type[Moments], earlier: Moments | None = None
) -> tuple[Moments, bool]:
    """The expected moments of ``rows`` merged with ``earlier`` ones, and whether EM converged."""
    complete = summarise(rows, kind)
    known = complete if earlier is None else earlier.merge(complete)
    refuse_unsquarable(known)
    if complete.count.sum() == rows.n_rows:
        return known, True
    holed = rows.map(_rows_with_holes)
    return serially(lambda: _iterate(holed, known))


def _rows_with_holes(table: Table) -> Table:
    holed = map_rows(lambda X: np.isnan(X).any(axis=1), table.X, CHUNK_VALUES // table.n_features)
    return table.take(holed if table.weights is None else holed & (table.weights > 0))


def _iterate(holed: Rows, known: Moments) -> tuple[Moments, bool]:
    kind = type(known)
    moments = _mean_filled(holed, known)
    present, observed = np.flatnonzero(moments.weight), moments.observed
    varies = moments.squares > 0
    first = estimate(moments.select(present))
    previous = None
    for _ in range(MAX_STEPS):
        current = estimate(moments.select(present), like=first)
        amounts = np.maximum(current.scarcity * current.oas, EM_RIDGE)
        gaussians = current.gaussians(amounts)
        assert isinstance(gaussians, DenseGaussians)
        if previous is not None and _step_size(gaussians, *previous) < _TOLERANCE:
            return moments, True
        previous = gaussians.means, current.covariances(amounts)
        expect = partial(expected_moments, kind=kind, gaussians=gaussians, present=present)
        moments = replace(known.merge(holed.reduce(expect, kind.merge)), observed=observed)
        # The ridge must not make a flat column look as if it varied.
        moments.scatter[...] *= varies[:, :, None] & varies[:, None, :]
    return moments, False


def _mean_filled(holed: Rows, known: Moments) -> Moments:
    """The start: every hole at its class's mean over the observed values."""
    seen = summarise(holed, DiagonalMoments)
    refuse_unsquarable(seen)
    seen = seen.merge(DiagonalMoments(**{**vars(known), "scatter": np.zeros_like(known.origin)}))
    means = seen.means

    def fill(table: Table) -> Table:
        return replace(table, X=np.where(np.isnan(table.X), means[table.codes], table.X))

    moments = replace(known.merge(summarise(holed.map(fill), type(known))), observed=seen.observed)
    if isinstance(moments, FullMoments):  # what a class never showed varies as in all rows
        total = moments.squares.sum(axis=0) / moments.weight.sum() + moments.between_variances()
        moments.squares[...] += (seen.observed == 0) * np.outer(moments.weight, total)
    return moments


def _step_size(gaussians: DenseGaussians, old_means: Array, old_covariances: Array) -> float:
    whiteners = gaussians.whiteners
    means = whiteners @ (gaussians.means - old_means)[:, :, None]
    covariances = whiteners @ old_covariances @ whiteners.swapaxes(1, 2) - np.eye(means.shape[1])
    return max(abs(means).max(initial=0), abs(covariances).max(initial=0))


def expected_moments(
    table: Table, kind: type[Moments], gaussians: DenseGaussians, present: Array
) -> Moments:
    """The E step: ``gaussians`` are the densities of the classes listed in ``present``."""
    means, scale, d = gaussians.means, gaussians.frame.scale, table.n_features
    precisions = np.broadcast_to(gaussians.precisions, (len(means), d, d))

    def expect_block(block: slice) -> Moments:
        part = table.take(block)
        order, bounds = part.by_class()
        filled = np.zeros(part.X.shape)
        unseen = np.zeros(kind.scatter_shape(table.n_classes, d))

        def fill(task: tuple[int, Array]) -> tuple[int, Array]:
            k, rows = task
            X, spread = take_rows(part.X, rows), np.zeros(d * d)
            weights = np.ones(len(rows)) if part.weights is None else part.weights[rows]
            for found in conditionals(X, means[k, None], precisions[k, None], gaussians.frame):
                values = X[found.rows]
                guesses = means[k] + found.filled[0] * scale
                filled[rows[found.rows]] = np.where(np.isnan(values), guesses, values)
                by_pattern = weights[found.rows].reshape(len(found.columns), -1).sum(axis=1)
                cells = found.columns[:, :, None] * d + found.columns[:, None, :]
                amounts = found.covariance[0] * by_pattern[:, None, None]
                spread += np.bincount(cells.ravel(), amounts.ravel(), d * d)
            return int(present[k]), spread.reshape(d, d)

        def add(result: tuple[int, Array]) -> None:
            unseen[kind.owner(result[0])] += result[1]

        class_rows = [order[start:stop] for start, stop in pairwise(bounds)]
        tasks = [
            (k, class_rows[code][piece])
            for k, code in enumerate(present)
            if len(class_rows[code])
            for piece in row_slices(len(class_rows[code]), 2 * CHUNK_VALUES // d)
        ]
        run_chunks(fill, tasks, add)
        moments = summarise(replace(part, X=filled), kind)
        return replace(moments, scatter=moments.scatter + unseen * np.outer(scale, scale))

    return fold_chunks(expect_block, blocks(table, kind), kind.merge)
