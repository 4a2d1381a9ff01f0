"""Least squares on +1/-1 targets, from class moments."""

from dataclasses import replace
from math import isfinite

import numpy as np
from scipy.linalg import lstsq

from .affine import Affine
from .arrays import EPS, Array, has_holes, spread_out, take_rows
from .frame import inverse_factors, rounding_tolerance, square_root
from .moments import Moments

# Normal equations square the condition number, so they are used only above this eigenvalue.
_WELL_CONDITIONED = 1e-8
NO_HOLES = (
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
            if has_holes(rows).any():
                raise ValueError(NO_HOLES)
            # Terms of both signs overflowed; their sum, taken smaller, still has a sign.
            margins[:, bad] = np.ldexp(self.affine.coef @ np.ldexp(rows, -600).T, 600)
        return self.without_absent(margins)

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
    penalty = within if active.all() else within[np.ix_(active, active)]
    np.einsum("ii->i", penalty)[...] += alpha
    coef = _solve(penalty, rows, targets, spread[active]) if active.any() else targets[:0]
    return Affine(spread_out(coef, active, len(active)).T, bias, centre)


def _solve(penalty: Array, rows: Array, targets: Array, spread: Array) -> Array:
    """Minimise ``|rows @ w - targets|^2 + w' penalty w``; ties go to the least scaled norm."""
    normal = penalty + rows.T @ rows
    scale = np.sqrt(normal.diagonal())
    rows = rows / scale
    normal /= np.outer(scale, scale)
    (inverse,), (singular,) = inverse_factors(normal[None], _WELL_CONDITIONED)
    if not singular:
        return inverse.T @ (inverse @ (rows.T @ targets)) / scale[:, None]

    tolerance = 100 * rounding_tolerance(len(scale))
    own_scale = np.sqrt(np.where(penalty.diagonal() > 0, penalty.diagonal(), 1.0))
    root = square_root(penalty / np.outer(own_scale, own_scale), tolerance)[0]
    rows = np.vstack([rows, root.T * (own_scale / scale)])
    cutoff = max(np.sqrt(tolerance * (spread / scale**2).max()), 100 * EPS)
    targets = spread_out(targets, np.arange(len(targets)), len(rows))
    return lstsq(rows, targets, cond=cutoff, lapack_driver="gelsy")[0] / scale[:, None]
