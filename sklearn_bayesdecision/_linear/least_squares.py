"""Least squares on +1/-1 targets, from class moments."""

from dataclasses import replace
from math import isfinite
from typing import Any

import numpy as np
from scipy.linalg import lstsq

from .._decision.affine import Affine
from .._decision.discriminant import ClosedForm
from .._decision.posterior import as_scores
from .._gaussian.moments import Moments
from .._gaussian.standardizer import inverse_factors, rounding_tolerance, square_root
from .._runtime.arrays import EPS, Array, has_missing, spread_out, take_rows

# Normal equations square the condition number, so they are used only above this eigenvalue.
_WELL_CONDITIONED = 1e-8
NO_MISSING = (
    "Input X contains NaN, which least squares cannot use. Impute the missing values, or use "
    "GaussianBayes(covariance_type='tied'), which integrates them out."
)


class LinearRule:
    """One affine score for two classes, or one for each of more."""

    def __init__(self, affine: Affine, present: Array) -> None:
        self.absent = np.flatnonzero(~present)
        self.affine, self.chunk_rows = affine, affine.chunk_rows

    def scores(self, X: Array) -> Array:
        margins = self.affine(X)
        if not isfinite(margins.sum()):
            bad = ~np.isfinite(margins).all(axis=0)
            rows = take_rows(X, np.flatnonzero(bad))
            if has_missing(rows).any():
                raise ValueError(NO_MISSING)
            # Terms of both signs overflowed; their sum, taken smaller, still has a sign.
            margins[:, bad] = np.ldexp(self.affine.coef @ np.ldexp(rows, -600).T, 600)
        return self.without_absent(margins)

    def closed_form(self) -> ClosedForm:
        return ClosedForm(self.affine, lambda margins: as_scores(self.without_absent(margins)))

    def without_absent(self, margins: Array) -> Array:
        if len(self.absent):
            margins[self.absent] = -np.inf
        return margins


def reweighted(moments: Moments, class_weights: Array) -> Moments:
    """Per-class moments as if each row's weight had been multiplied by its class's."""
    scatter = moments.scatter * class_weights[:, None, None]
    return replace(moments, weight=moments.weight * class_weights, scatter=scatter)


def least_squares(moments: Moments, alpha: float, fit_intercept: bool) -> Affine:
    """One score for two classes, or one for each class against the rest."""
    weight = moments.weight
    targets = (2 * np.eye(len(weight)) - 1)[:, 1 if len(weight) == 2 else 0 :]
    centre, offsets = moments.centre()
    within = moments.scatter.sum(axis=0)
    spread = within.diagonal() + weight @ offsets**2
    active = spread > weight.sum() * (EPS * centre) ** 2
    bias = weight @ targets / weight.sum()
    if not fit_intercept:
        active |= centre != 0
        centre, offsets, bias = np.zeros_like(centre), moments.means, np.zeros_like(bias)

    # The loss is that of one row for each class, plus w' (within + alpha) w.
    roots = np.sqrt(weight)[:, None]
    rows, targets = roots * offsets[:, active], roots * (targets - bias)
    within = within if active.all() else within[np.ix_(active, active)]
    coef: Any = targets[:0]
    if active.any():
        # With fewer rows than features, the normal equations are the larger system.
        is_tall = moments.count.sum() > len(within)
        coef = _by_cholesky(within, rows, targets, alpha) if is_tall else None
        if coef is None:
            coef = _by_square_root(within, rows, targets, alpha, spread[active])
    return Affine(spread_out(coef, active, len(active)).T, bias, centre)


def _by_cholesky(within: Array, rows: Array, targets: Array, alpha: float) -> Array | None:
    normal = within + rows.T @ rows
    np.einsum("ii->i", normal)[...] += alpha
    scale = np.sqrt(normal.diagonal())
    normal /= np.outer(scale, scale)
    (inverse,), (singular,) = inverse_factors(normal[None], _WELL_CONDITIONED)
    return (
        None if singular else inverse.T @ (inverse @ ((rows / scale).T @ targets)) / scale[:, None]
    )


def _by_square_root(
    within: Array, rows: Array, targets: Array, alpha: float, spread: Array
) -> Array:
    """Solve on as many rows as the data's rank. Ties go to the least standardised norm."""
    tolerance = 100 * rounding_tolerance(len(within))
    own_scale = np.sqrt(np.where(within.diagonal() > 0, within.diagonal(), 1.0))
    root = square_root(within / np.outer(own_scale, own_scale), tolerance)[0]
    rows = np.vstack([rows, root.T * own_scale])
    targets = spread_out(targets, np.arange(len(targets)), len(rows))
    if alpha:
        left, stretches, right = np.linalg.svd(rows, full_matrices=False)
        gains = np.where(stretches > 10 * EPS * stretches[0], stretches / (stretches**2 + alpha), 0)
        return right.T @ (gains[:, None] * (left.T @ targets))
    scale = np.linalg.norm(rows, axis=0)
    cutoff = max(np.sqrt(tolerance * (spread / scale**2).max()), 100 * EPS)
    return lstsq(rows / scale, targets, cond=cutoff, lapack_driver="gelsy")[0] / scale[:, None]
