"""How the release that wrote format 1 made Gaussians and least squares from moments.

Never change a rule or a number here: they are what those pickles mean.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, lstsq

from .._runtime.arrays import EPS, Array, ratio, spread_out


class Moments(NamedTuple):
    record: str  # "full", "tied" or "diag"
    count: Array  # type: ignore[assignment]
    weight: Array
    observed: Array
    origin: Array
    shift: Array
    scatter: Array

    def select(self, classes: Array) -> "Moments":
        scatter = self.scatter if self.record == "tied" else self.scatter[classes]
        return Moments(self.record, *(values[classes] for values in self[1:6]), scatter)  # type: ignore[call-arg]

    def per_scatter(self, values: Array) -> Array:
        return values.sum(axis=0, keepdims=True) if self.record == "tied" else values

    @property
    def support(self) -> Array:
        own = self.observed if self.record == "diag" else self.weight[:, None]
        return np.broadcast_to(own, self.origin.shape)

    @property
    def rows(self) -> Array:
        return np.maximum(self.weight, self.count)

    @property
    def observed_rows(self) -> Array:
        return ratio(self.observed, self.weight[:, None]) * self.rows[:, None]

    @property
    def trust(self) -> Array:
        return np.minimum(ratio(self.observed_rows, np.minimum(6, self.rows / 2)[:, None]), 1.0)

    @property
    def means(self) -> Array:
        if self.record != "diag":
            return self.origin + self.shift
        centre, offsets = self.centre()
        return np.where(self.trust < 1, centre + self.trust * offsets, self.origin + self.shift)

    def centre(self) -> tuple[Array, Array]:
        support = self.support
        anchor = support.argmax(axis=0), np.arange(support.shape[1])
        offsets = (self.origin - self.origin[anchor]) + (self.shift - self.shift[anchor])
        mean = ratio((support * offsets).sum(axis=0), support.sum(axis=0))
        centre = self.origin[anchor] + (self.shift[anchor] + mean)
        return centre, np.where(support > 0, offsets - mean, 0.0)

    def between_variances(self) -> Array:
        return ratio((self.support * self.centre()[1] ** 2).sum(axis=0), self.support.sum(axis=0))

    def covariances(self, ddof: int) -> tuple[Array, Array]:
        """Each scatter's, and the pooled one."""
        if self.record != "diag":
            weight, rows, n_means = map(self.per_scatter, (self.weight, self.rows, self.weight > 0))
            own = self.scatter / _divisor(weight, rows, n_means * ddof)[:, None, None]
            return own, self.scatter.sum(0) / _divisor(
                weight.sum(), rows.sum(), n_means.sum() * ddof
            )
        seen, rows = self.observed, self.observed_rows
        own = self.scatter / _divisor(seen, rows, ddof)
        pooled = self.scatter.sum(0) / _divisor(seen.sum(0), rows.sum(0), (seen > 0).sum(0) * ddof)
        doubt = (1 - self.trust) * (pooled + self.between_variances() - own)
        return own + doubt, pooled + ratio((seen * doubt).sum(axis=0), seen.sum(axis=0))


class Estimate:
    """Standardised covariances, (G, a, a) or (G, a), before shrinkage."""

    active: Array
    scale: Array
    basis: Array | None = None
    spanning: Array | None = None
    floor: Array

    def __init__(
        self, moments: Moments, pooling: float = 0.0, ddof: int = 0, like: "Estimate | None" = None
    ) -> None:
        self.moments, self.pooling, self.is_dense = moments, pooling, moments.record != "diag"
        own, pooled = moments.covariances(ddof)
        if like is None:
            within = self._diagonals(pooled[None])[0]
            total = within + moments.between_variances()
            rounding = (EPS * abs(moments.means).max(axis=0)) ** 2
            self.active, separating = total > rounding, within <= rounding
            variances = np.where(separating, 1e-6 * total, within)
            self.scale = np.sqrt(np.where(self.active, variances, 1.0))
            floor = separating[self.active].astype(np.float64)
            self.floor = np.diag(floor) if self.is_dense else floor
        else:
            self.active, self.scale, self.floor = like.active, like.scale, like.floor
            self.basis, self.spanning = like.basis, like.spanning
        self.standard = self._standardise(own * (1 - pooling) + pooling * pooled) + self.floor
        imputed = (moments.observed < moments.support)[:, self.active].any()
        self.tolerance = 1e-8 if imputed else _rounding(len(self.floor))
        if like is None and self.is_dense and self.singular().any():
            self._find_span(self._standardise(pooled) + self.floor)

    @property
    def rank(self) -> int:
        return len(self.floor) if self.basis is None else self.basis.shape[1]

    def _diagonals(self, covariances: Array) -> Array:
        return np.einsum("kii->ki", covariances) if self.is_dense else covariances

    def _standardise(self, covariances: Array) -> Array:
        scale, chosen = self.scale[self.active], covariances[..., self.active]
        if self.is_dense:
            return chosen[..., self.active, :] / np.outer(scale, scale)
        return chosen / scale**2

    def singular(self) -> Array:
        matrices, basis = self.standard, self.basis
        rounding = (EPS * self.moments.means / self.scale)[: len(matrices), self.active]
        flat = (self._diagonals(matrices) <= rounding**2).any(axis=1)
        if not self.is_dense or not self.rank:
            return np.asarray(flat)
        matrices = matrices if basis is None else basis.T @ matrices @ basis
        return flat | np.array([_inverse_factor(own, self.tolerance) is None for own in matrices])

    def _find_span(self, within: Array) -> None:
        moments, tolerance = self.moments, 100 * self.tolerance
        spanned = _square_root(within, tolerance)[0]
        if spanned.shape[1] == len(within):
            return
        shares = np.sqrt(moments.weight / moments.weight.sum())[:, None]
        offsets = (shares * moments.centre()[1] / self.scale)[:, self.active]
        between = offsets.T @ offsets
        root, spanning = _square_root(within + between / max(between.max(), 1.0), tolerance)
        if root.shape[1] < len(within):
            self.basis, self.spanning = np.linalg.qr(root)[0], spanning
        if spanned.shape[1] < self.rank <= moments.rows.sum() - len(shares):
            inside = np.linalg.qr(spanned)[0]
            outside = np.eye(len(within)) - self._off_span() - inside @ inside.T
            floor = 1e-6 * np.vdot(outside, between) / outside.trace() * outside
            self.floor, self.standard = self.floor + floor, self.standard + floor

    def _off_span(self) -> Array | float:
        return 0.0 if self.basis is None else np.eye(len(self.basis)) - self.basis @ self.basis.T

    def amounts(self, shrinkage: str | float) -> Array:
        moments, standard = self.moments, self.standard
        if not isinstance(shrinkage, str):
            return np.full(len(standard), shrinkage, dtype=np.float64)
        rows = moments.observed_rows[:, self.active].mean(axis=1) if self.rank else moments.rows
        rows = (1 - self.pooling) * moments.per_scatter(rows) + self.pooling * rows.sum()
        trace = self._diagonals(standard).sum(axis=1)
        squares = np.square(standard).sum(axis=tuple(range(1, standard.ndim)))
        misfit = (rows + 1) * (squares - trace**2 / max(self.rank, 1))
        oas = np.where(misfit > 0, ratio(squares + trace**2, misfit), 1.0).clip(1e-8, 1.0)
        if shrinkage == "oas":
            return oas
        size = self.rank if self.is_dense else 1
        barely = size + len(moments.weight) // len(standard)
        scarcity = np.clip((3 * size - rows) / max(3 * size - barely, EPS), 0.0, 1.0)
        return np.where(self.singular(), 1.0, scarcity) * oas

    def shrunk(self, amounts: Array) -> Array:
        shrunk = np.ascontiguousarray((self.standard.T * (1 - amounts)).T)
        self._diagonals(shrunk)[...] += amounts[:, None]
        if self.basis is not None:
            shrunk -= (amounts - amounts.min())[:, None, None] * self._off_span()
        return shrunk


def least_squares(moments: Moments, alpha: float, fit_intercept: bool) -> tuple[Array, ...]:
    """The coefficients, the bias and the centre."""
    weight, (centre, offsets) = moments.weight, moments.centre()
    targets = (2 * np.eye(len(weight)) - 1)[:, 1 if len(weight) == 2 else 0 :]
    within = moments.scatter.sum(axis=0)
    spread = within.diagonal() + weight @ offsets**2
    active, bias = spread > weight.sum() * (EPS * centre) ** 2, weight @ targets / weight.sum()
    if not fit_intercept:
        active |= centre != 0
        centre, offsets, bias = np.zeros_like(centre), moments.means, np.zeros_like(bias)
    roots = np.sqrt(weight)[:, None]
    rows, targets, coef = roots * offsets[:, active], roots * (targets - bias), targets[:0]
    if active.any():
        is_tall = moments.count.sum() > active.sum()
        coef = _solve(within[np.ix_(active, active)], rows, targets, alpha, spread[active], is_tall)
    return spread_out(coef, active, len(active)).T, bias, centre


def _solve(
    within: Array, rows: Array, targets: Array, alpha: float, spread: Array, is_tall: bool
) -> Array:
    normal = within + rows.T @ rows + alpha * np.eye(len(within))
    scale = np.sqrt(normal.diagonal())
    if is_tall and (inverse := _inverse_factor(normal / np.outer(scale, scale), 1e-8)) is not None:
        return inverse.T @ (inverse @ ((rows / scale).T @ targets)) / scale[:, None]
    tolerance = 100 * _rounding(len(within))
    scale = np.sqrt(np.where(within.diagonal() > 0, within.diagonal(), 1.0))
    rows = np.vstack([rows, _square_root(within / np.outer(scale, scale), tolerance)[0].T * scale])
    targets = spread_out(targets, np.arange(len(targets)), len(rows))
    if alpha:
        left, stretches, right = np.linalg.svd(rows, full_matrices=False)
        kept = stretches > 10 * EPS * stretches[0]
        return right.T @ ((kept * stretches / (stretches**2 + alpha))[:, None] * (left.T @ targets))
    scale = np.linalg.norm(rows, axis=0)
    cutoff = max(np.sqrt(tolerance * (spread / scale**2).max()), 100 * EPS)
    return lstsq(rows / scale, targets, cond=cutoff, lapack_driver="gelsy")[0] / scale[:, None]


def _divisor(weight: Array, rows: Array, lost: Array | int) -> Array:
    left = np.where(rows > lost, weight * ratio(rows - lost, rows), weight)
    return np.where(left > 0, left, 1.0)


def _rounding(n_features: int) -> float:
    return 10 * (n_features + 10) * EPS


def _square_root(matrix: Array, tolerance: float) -> tuple[Array, Array]:
    factor, pivots, rank, _ = lapack.dpstrf(matrix, tol=tolerance, lower=True)
    return spread_out(np.tril(factor[:, :rank]), pivots - 1, len(matrix)), pivots[:rank] - 1


def _inverse_factor(matrix: Array, tolerance: float) -> Array | None:
    """The inverse of the Cholesky factor, or None for a singular matrix."""
    factor, failed = lapack.dpotrf(matrix.T, lower=False, clean=True)
    if failed:
        return None
    inverse = lapack.dtrtri(factor, lower=False)[0].T
    trace = np.einsum("ij,ij,j->", inverse, inverse, matrix.diagonal())
    return inverse if trace * tolerance < 1 else None
