"""The E step for missing values: the sums that incomplete rows would be expected to give."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from .._data.rows import Table
from .._runtime.arrays import Array, spread_out
from .._runtime.chunks import CHUNK_VALUES, map_chunks, row_slices, run_chunks
from .accumulator import MomentAccumulator, Part
from .covariance.cholesky import CholeskyCovariance
from .covariance.conditional import DenseConditional, MissingGroup, missing_groups
from .moments import FullMoments, Moments
from .standardizer import Standardizer


class Holes(NamedTuple):
    """Where n rows lack values. The rows are sorted by which of C covariances is theirs."""

    owners: Array  # (n,) from 0 to C - 1
    bounds: list[int]  # (C + 1,) of each covariance's rows
    groups: list[MissingGroup]  # one with a single pattern has a single owner too

    @classmethod
    def of(cls, X: Array, units: Standardizer, codes: Array | None = None) -> "Holes":
        """Without the sorted ``codes`` of their classes, the rows share one covariance."""
        owners = np.zeros(len(X), np.intp) if codes is None else (codes - codes[0]).astype(np.intp)
        bounds, groups = owners.searchsorted(np.arange(owners[-1] + 2)).tolist(), []
        for group in missing_groups(np.isnan(units.select(X)), lambda size: size**2 + 1):
            if group.columns.shape[1] == len(group.rows):
                groups.append(group)
            else:
                parts = np.split(group.rows, np.flatnonzero(np.diff(owners[group.rows])) + 1)
                groups += [MissingGroup(rows, group.columns) for rows in parts]
        return cls(owners, bounds, groups)


def pieces_of(table: Table) -> list[slice]:
    return (
        row_slices(len(table.X), max(2 * CHUNK_VALUES // table.n_features, 256))
        if len(table.X)
        else []
    )


@dataclass(frozen=True)
class GroupedTable(Table):
    """Rows sorted by class, with the grouping by missing values that every step of EM uses."""

    pieces: list[tuple[slice, Holes]]

    @classmethod
    def of(cls, table: Table, units: Standardizer, kind: type[Moments]) -> "GroupedTable":
        def piece(rows: slice) -> tuple[slice, Holes]:
            codes = table.codes[rows] if kind is FullMoments else None
            return rows, Holes.of(table.X[rows], units, codes)

        pieces = map_chunks(piece, pieces_of(table))
        return cls(table.X, table.codes, table.weights, table.n_classes, pieces)


def expected_moments(
    kind: type[Moments], means: Array, covariance: CholeskyCovariance, present: Array, table: Table
) -> Moments:
    """Of a ``GroupedTable``. ``means`` and ``covariance`` are those of the ``present`` classes."""
    precisions = covariance.precisions
    if len(present) < table.n_classes:
        means = spread_out(means, present, table.n_classes)
        if kind is FullMoments:
            precisions = spread_out(precisions, present, table.n_classes)
    accumulator = MomentAccumulator(kind, means)

    def expect(piece: tuple[slice, Holes]) -> Part:
        rows = table.take(piece[0])
        own = precisions[kind.owner(slice(rows.codes[0], None))]
        return expected_part(accumulator, rows, covariance.standardizer, own, piece[1])

    run_chunks(expect, cast(GroupedTable, table).pieces, accumulator.add)
    return accumulator.moments()


def expected_part(
    accumulator: MomentAccumulator,
    rows: Table,
    units: Standardizer,
    precisions: Array,
    holes: Holes,
) -> Part:
    """The expected sums of rows whose means are the sums' origins.

    ``precisions`` (..., a, a) start with those of the C covariances that ``holes`` counts.
    """
    codes, size = rows.codes, units.n_active
    origins = accumulator.origin.take(codes[0] if codes[0] == codes[-1] else codes, axis=0)
    deviations = np.subtract(units.select(rows.X), units.select(origins), order="C")
    flat, gradients = deviations.reshape(-1), np.empty_like(deviations)
    cells = [group.columns + group.rows * size for group in holes.groups]
    for own in cells:
        flat[own] = 0.0
    precisions = precisions[: len(holes.bounds) - 1]
    for matrix, (start, stop) in zip(
        precisions / units.active_scale[:, None], pairwise(holes.bounds)
    ):
        np.matmul(deviations[start:stop], matrix, out=gradients[start:stop])
    unseen = np.zeros(precisions.size)
    for (members, columns), own in zip(holes.groups, cells):
        n_patterns = columns.shape[1]
        pairs = (columns + holes.owners[members[:n_patterns]] * size)[:, None] * size + columns
        conditional = DenseConditional(precisions.take(pairs)[None], columns, units)
        flat[own] = conditional.solve(gradients.take(own)[None])[0] * -units.active_scale[columns]
        spread = conditional.covariances[0]
        if rows.weights is not None or n_patterns < len(members):
            weights = np.ones(len(members)) if rows.weights is None else rows.weights[members]
            spread = spread * weights.reshape(n_patterns, -1).sum(axis=1)
        np.add.at(unseen, pairs.ravel(), spread.ravel())
    part = accumulator.part_of_deviations(units.expand(deviations), codes, rows.weights)
    return replace(part, products=part.products + units.in_units(unseen.reshape(precisions.shape)))
