"""Least squares on +1/-1 targets, from class moments."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, lstsq

from .._decision.affine import Affine
from .._decision.discriminant import ClosedForm
from .._decision.posterior import as_scores
from .._decision.shortcuts import Shortcut
from .._gaussian.covariance.span import column_blocks, products
from .._gaussian.linalg import (
    RowSpace,
    diagonals,
    rounding_tolerance,
    solve_if_regular,
    square_root,
)
from .._gaussian.moments import Moments
from .._gaussian.row_moments import RowMoments
from .._persistence.saved_form import record
from .._runtime.arrays import EPS, Array, has_missing, is_moderate, spread_out, take_rows
from .._runtime.chunks import run_chunks, with_blas_limit
from .._runtime.lazy import lazy

# Normal equations square the condition number, so they are used only above this eigenvalue.
WELL_CONDITIONED = 1e-8
NO_MISSING = (
    "Input X contains NaN, which least squares cannot use. Impute the missing values, or use "
    "GaussianBayes(covariance_type='tied'), which integrates them out."
)


@record("linear rule")
@dataclass(frozen=True, eq=False)
class LinearRule:
    """One affine score for two classes, or one for each of more."""

    affine: Affine
    absent: Array  # the indices of classes that a stream has declared, but not yet seen

    @property
    def chunk_rows(self) -> int:
        return self.affine.chunk_rows

    def scores(self, X: Array) -> Array:
        margins = self.affine(X)
        if not is_moderate(margins):
            bad = ~np.isfinite(margins).all(axis=0)
            rows = take_rows(X, np.flatnonzero(bad))
            if has_missing(rows).any():
                raise ValueError(NO_MISSING)
            # Terms of both signs overflowed; their sum, taken smaller, still has a sign.
            margins[:, bad] = np.ldexp(self.affine.coef @ np.ldexp(rows, -600).T, 600)
        return self.without_absent(margins)

    @lazy
    def shortcut(self) -> Shortcut | None:
        return None if len(self.absent) else with_blas_limit(self.affine.shortcut)

    def closed_form(self) -> ClosedForm:
        return ClosedForm(self.affine, lambda margins: as_scores(self.without_absent(margins)))

    def without_absent(self, margins: Array) -> Array:
        if len(self.absent):
            margins[self.absent] = -np.inf
        return margins


def least_squares(moments: Moments, alpha: float, fit_intercept: bool) -> Affine:
    """One score for two classes, or one for each class against the rest.

    The loss is that of one row for each class, at its mean and with its weight, plus
    ``w' (within + alpha) w``. Each solver gives the coefficients (d, K) for the K sets of targets
    that are 1 on one of those rows and 0 on the others; any targets are a sum of them.
    """
    weight, (centre, offsets) = moments.weight, moments.centre()
    spread = moments.squares.sum(axis=0) + weight @ offsets**2
    active, bias = varies(spread, centre, weight), mean_targets(weight)
    if not fit_intercept:
        active |= centre != 0
        centre, offsets, bias = np.zeros_like(centre), moments.means, np.zeros_like(bias)

    used = slice(None) if active.all() else active
    rows, unit = np.sqrt(weight)[:, None] * offsets[:, used], np.zeros((0, len(weight)))
    if isinstance(moments, RowMoments) and len(moments.scatter) + len(rows) < active.sum():
        squares = spread if fit_intercept else moments.squares.sum(axis=0) + weight @ offsets**2
        unit = _in_row_space(moments.scatter[:, used], rows, alpha, spread[used], squares[used])
    elif active.any():
        unit = _in_column_space(_within(moments, used), rows, alpha, spread[used])
    unit *= np.sqrt(weight)
    coef = (2 * unit - unit.sum(axis=1, keepdims=True) * (1 + bias)).T
    scored = scored_classes(len(weight))
    coef = coef[scored] if active.all() else spread_out(coef[scored].T, active, len(active)).T
    return Affine(coef, bias[scored], centre)


def varies(spread: Array, centre: Array, weight: Array) -> Array:
    """Which columns (d,) have squares about their ``centre`` that are more than its rounding."""
    return spread > weight.sum() * (EPS * centre) ** 2


def mean_targets(weight: Array) -> Array:
    """Of each class (K,) against the rest."""
    return 2 * weight / weight.sum() - 1


def scored_classes(n_classes: int) -> slice:
    """Two classes need the second's score alone."""
    return slice(1 if n_classes == 2 else 0, None)


def _within(moments: Moments, columns: Array | slice) -> Array:
    if isinstance(moments, RowMoments):
        return products(moments.scatter[:, columns].T)
    return moments.scatter.sum(axis=0)[columns][:, columns]


def _in_column_space(within: Array, rows: Array, alpha: float, spread: Array) -> Array:
    normal = blas.dsyrk(1.0, rows.T, 1.0, within.T).T  # in a copy's lower triangle
    diagonals(normal)[...] += alpha
    if (solution := solve_if_regular(normal, rows.T, WELL_CONDITIONED)) is not None:
        return solution
    own_scale = np.sqrt(np.where(within.diagonal() > 0, within.diagonal(), 1.0))
    root = square_root(within / np.outer(own_scale, own_scale), _tolerance(len(within)))[0]
    return _by_orthogonal_factors(root.T * own_scale, rows, alpha, spread)


def _in_row_space(
    centred: Array, rows: Array, alpha: float, spread: Array, squares: Array
) -> Array:
    """The solution is a combination of the rows, so only their products are factored.

    ``squares`` (d,) are each column's, summed over both sets of rows.
    """
    if has_mixed_units(spread, alpha):
        return _by_orthogonal_factors(centred, rows, alpha, spread)
    gram = products(rows, centred, scale=None if alpha else np.sqrt(squares))
    lengths, weights = gram.diagonal(), None
    within = lengths[len(rows) :].max(initial=0)
    if not (within and is_hidden_by_means(within, lengths.max())):
        weights = weights_on_rows(gram, np.eye(len(gram), len(rows)), alpha)
    if weights is None:
        return _by_orthogonal_factors(centred, rows, alpha, spread)
    total, on_means, on_centred = np.empty(rows.shape), weights[: len(rows)], weights[len(rows) :]

    def combine(at: slice) -> None:
        np.matmul(on_centred.T, centred[:, at], out=total[:, at])
        total[:, at] += on_means.T @ rows[:, at]

    run_chunks(combine, column_blocks(centred))
    return (total if alpha else total / squares).T


def has_mixed_units(spread: Array, alpha: float) -> bool:
    """Whether, under a penalty, the rows' products would lose the columns of small spread (d,)."""
    largest = spread.max() * WELL_CONDITIONED
    return bool(alpha and largest > alpha and largest > np.median(spread))


def is_hidden_by_means(within: float, between: float) -> bool:
    """Whether the rows' products would lose the squares within classes beside those between."""
    return within < 1e4 * WELL_CONDITIONED * between


def weights_on_rows(gram: Array, targets: Array, alpha: float) -> Array | None:
    """The combinations (M, K) of M rows that fit ``targets`` (M, K), from the rows' products,
    which it may overwrite. None if those are too ill-conditioned."""
    if alpha > WELL_CONDITIONED * gram.diagonal().max():
        diagonals(gram)[...] += alpha
        factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
        return cho_solve(factor, targets, check_finite=False)
    space = RowSpace.of(gram, rounding_tolerance(len(gram)) * gram.diagonal().max())
    normal = space.coordinates.T @ space.coordinates
    diagonals(normal)[...] += alpha
    solution = solve_if_regular(normal, space.coordinates.T @ targets, WELL_CONDITIONED)
    if solution is None or space.conditioning < WELL_CONDITIONED:
        return None
    return space.to_basis.T @ solution


def _by_orthogonal_factors(root: Array, rows: Array, alpha: float, spread: Array) -> Array:
    """The slow, safe way, where ``root.T @ root`` is the scatter within the classes. Ties go to
    the least standardised norm."""
    axes = None
    if len(rows) > rows.shape[1]:  # more classes than features
        axes, rows = np.linalg.qr(rows)
    stacked = np.vstack([rows, root])
    if alpha:
        left, stretches, right = np.linalg.svd(stacked, full_matrices=False)
        rounding = 10 * EPS * np.sqrt(max(stacked.shape)) * stretches[0]
        gains = np.where(stretches > rounding, stretches / (stretches**2 + alpha), 0)
        unit = right.T @ (gains[:, None] * left[: len(rows)].T)
    else:
        scale = np.linalg.norm(stacked, axis=0)
        cutoff = max(np.sqrt(_tolerance(len(scale)) * (spread / scale**2).max()), 100 * EPS)
        targets = np.eye(len(stacked), len(rows))
        unit = lstsq(stacked / scale, targets, cutoff, lapack_driver="gelsy")[0] / scale[:, None]
    return unit if axes is None else unit @ axes.T


def _tolerance(n_features: int) -> float:
    return 100 * rounding_tolerance(n_features)
