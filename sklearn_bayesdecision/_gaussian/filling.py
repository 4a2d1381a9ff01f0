"""Fill in the missing values of a table that is too wide, or has too many classes, for EM.

A missing value is regressed on the rest along the table's shorter side: on its row's other columns
or, with fewer rows than columns, on its column's other rows. Either way the regression has more
cases than coefficients, and no matrix of features by features is larger than the table.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from .._data.rows import Table
from .._runtime.arrays import Array
from .correlated import conditioned
from .covariance.cholesky import CholeskyCovariance, CholeskyEstimate
from .moments import DiagonalMoments, TiedMoments
from .summarise import summarise

_ROUNDS = 3
# The variance, in pooled units, of a class's mean when it is left free in the regression.
_FREE_MEAN = 100.0


def filled_in(table: Table, observed: DiagonalMoments) -> Table:
    """The rows that count, with no missing value. ``observed`` has each column's own moments."""
    table = table.take(table.by_class()[0])
    means, scale = observed.means[table.codes], np.sqrt(observed.variances(0)[1])
    missing = np.isnan(table.X)
    if not missing.any():
        return table
    deviations = (table.X - means) / np.where(scale > 0, scale, np.inf)
    deviations[missing] = 0.0
    is_wide = len(deviations) < deviations.shape[1]
    cases, gaps = (deviations.T, missing.T) if is_wide else (deviations, missing)
    for _ in range(_ROUNDS if deviations.any() else 0):
        _regress(cases, gaps, table.codes if is_wide else None)
        moved = summarise(replace(table, X=deviations), DiagonalMoments).means[table.codes]
        deviations -= moved
        means += moved * scale
    return replace(table, X=np.where(missing, means + deviations * scale, table.X))


def _regress(cases: Array, missing: Array, codes: Array | None) -> None:
    """Set the ``missing`` cells of ``cases`` (n, c) to their means under one shrunk Gaussian.

    ``codes`` (c,) are the classes of the variables, if those are the table's rows.
    """
    moments = summarise(
        Table(cases, np.zeros(len(cases), np.uint8), None, 1), TiedMoments, None, True
    )
    estimate = CholeskyEstimate(moments, moments.count)
    covariance = cast(CholeskyCovariance, estimate.covariance(estimate.shrinkage("oas")))
    units = covariance.standardizer
    if codes is not None:  # deviations sum to 0 in each class, which would hold the missing at 0
        alike = units.standardise(_FREE_MEAN * (codes[:, None] == codes))
        covariance = replace(covariance, matrices=covariance.matrices + alike)
    incomplete = np.flatnonzero(missing.any(axis=1))
    given = np.where(missing[incomplete], np.nan, cases[incomplete])
    for part in conditioned(covariance, estimate.means, given):
        rows = incomplete[part.group.rows]
        guesses = estimate.means + units.expand(part.filled()[0]) * units.scale
        cases[rows] = np.where(missing[rows], guesses, cases[rows])
