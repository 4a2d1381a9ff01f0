"""Two members whose scores are sums of kernels on a few hundred rows (Nystrom's approximation).

The Gaussian process classifier adds a smooth function of all features to one of each feature. The
kernel Fisher discriminant is a tied Gaussian in a Gaussian kernel's feature space, fitted as the
regression of the class indicators.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from .._decision.posterior import posterior
from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .._runtime.chunks import row_slices
from .._runtime.lazy import lazy
from .features import Features
from .member import (
    MOST_COMPONENTS,
    Labelled,
    Projection,
    class_covariances,
    inverse_cholesky,
    squared_distances,
    triangular_product,
)
from .numbers import ramps
from .regression import least_squares, logistic

_JITTER = 1e-3
_CONSTANT = 3.0  # large, so that the prior leaves the intercept nearly free
_MOST_RAMPS = 128
_LINEAR_DEVIATION = 0.1  # of the prior, where the Matern kernel's is 1
_RAMP_DEVIATION = 0.1
_PROCESS_PRECISIONS = (0.5, 0.1, 0.02, 0.003)
_FISHER_PRECISIONS = (1.0, 0.1, 0.01)
_FISHER_SHRINKAGE = 0.2


@record("additive basis")
@dataclass(frozen=True, eq=False)
class AdditiveBasis:
    """Linear terms, and ramps between the quantiles of the most relevant features."""

    linear: Projection
    features: Array  # (R,)
    starts: Array  # (R, 1), as are the next two
    ends: Array
    heights: Array

    def __call__(self, values: Array) -> list[Array]:
        rising = ramps(values[self.features], self.starts, self.ends)
        rising *= self.heights
        return [self.linear(values), rising]


@record("kernel basis")
@dataclass(frozen=True, eq=False)
class KernelBasis:
    """Gaussian kernels of linear features, or Matern kernels and additive terms of tempered."""

    projection: Projection
    points: Array  # (m, c) float32
    additive: AdditiveBasis | None
    constant: float = _CONSTANT

    @lazy
    def _lengths(self) -> Array:
        return np.einsum("mc,mc->m", self.points, self.points, dtype=np.float64)

    @lazy
    def _float64_points(self) -> Array:
        return self.points.astype(np.float64)

    def kernels(self, projected: Array) -> Array:
        points = self.points if projected.dtype == np.float32 else self._float64_points
        squares = squared_distances(points, self._lengths, projected)
        if self.additive is None:
            return np.exp(np.negative(squares.clip(max=40, out=squares), out=squares), out=squares)
        distances = np.sqrt(squares, out=squares)
        out = np.exp(-distances)
        distances += 1
        return np.multiply(out, distances, out=out)

    def __call__(self, features: Features) -> Array:
        """The design (M, n): the kernels, the additive terms and a constant."""
        values = features.linear if self.additive is None else features.tempered
        additive = [] if self.additive is None else self.additive(values)
        constant = np.full_like(values[:1], self.constant)
        return np.concatenate([self.kernels(self.projection(values)), *additive, constant])


@record("kernel member")
@dataclass(frozen=True, eq=False)
class KernelMember:
    basis: KernelBasis
    coef: Array  # (K, M)
    sharpness: float  # from the fitted function to log odds

    def scores(self, features: Features) -> Array:
        pieces = row_slices(features.linear.shape[1], 256)
        fitted = [self.coef @ self.basis(features.rows(rows)) for rows in pieces]
        return self.sharpness * np.hstack(fitted)


@dataclass(frozen=True)
class TrainedKernels:
    """The whole table moves the coefficients by one Newton step from the sample's."""

    member: KernelMember
    left_out: Array
    prior_precision: Array  # (M, M)

    def summarise(self, rows: Labelled, thinning: float) -> list[Array]:
        basis, coef = self.member.basis, self.member.coef.astype(np.float32)
        pulls, sampled = np.zeros(coef.shape), []
        indicators, due = rows.indicators, 0.5
        for piece in row_slices(len(rows.codes), 512):
            design, weights = basis(rows.features.rows(piece)), rows.weights[piece]
            if basis.additive is None:
                residuals = indicators[:, piece] - rows.shares[:, None] - coef @ design
                in_gram = weights
            else:
                proba = posterior(coef @ design + np.log(rows.shares)[:, None])
                # Both bound the curvature in any direction, so that the step is not too long.
                bound = np.minimum(1 - np.square(proba).sum(axis=0), proba.max(axis=0))
                residuals, in_gram = indicators[:, piece] - proba, weights * bound.clip(1e-12)
            pulls += (residuals * weights).astype(np.float32) @ design.T
            # The curvature only scales the step, so rows are sampled for it by their part in it.
            chances = np.minimum(in_gram / (thinning * in_gram.mean()), 1) if thinning > 1 else 1
            ticks = due + np.append(0, np.broadcast_to(chances, len(weights)).cumsum())
            chosen, due = np.flatnonzero(np.diff(np.floor(ticks))), ticks[-1] % 1
            sampled.append(design[:, chosen] * np.sqrt(in_gram / chances)[chosen])
        scaled = np.hstack(sampled)
        return [pulls, scaled @ scaled.T]

    def updated(self, totals: list[Array]) -> KernelMember:
        pulls, gram = totals
        whitener, coef = inverse_cholesky(gram + self.prior_precision), self.member.coef
        step = (pulls - coef @ self.prior_precision) @ whitener.T @ whitener
        return replace(self.member, coef=coef + step)


def train_process(
    rows: Labelled, scales: Array, linear: Projection, n_numbers: int, most_points: int
) -> TrainedKernels:
    """``scales`` (D,) are the features' relevance, and the first ``n_numbers`` are not flags."""
    values = rows.features.tempered
    spread = np.sqrt(np.square(scales) @ values[:, :2048].var(axis=1)) + 1e-6
    projection = Projection.scaling(scales / spread)
    points = projection(values[:, : min(64 + 24 * len(values), most_points)]).T
    linear = replace(linear, matrix=linear.matrix * _LINEAR_DEVIATION * min(1, 10 / spread))
    additive = _additive_basis(values[:n_numbers, :2048], scales, linear)
    basis = KernelBasis(projection, points, additive)
    return _train(rows, basis, _PROCESS_PRECISIONS)


def train_fisher(rows: Labelled, most_points: int) -> TrainedKernels:
    """It weighs no feature by its relevance, which suits many features that each tell a little."""
    some = rows.head(max(2048, len(rows.shares)))
    values = some.features.linear
    width, n_rows = values.shape
    projection = Projection.scaling(np.ones(width))
    if width <= MOST_COMPONENTS:
        within, between = class_covariances(values, some)
        # With few rows, whitening within classes would pull each towards its own class's mean.
        covariance = within + between * min(1, (8 * width / n_rows) ** 2)
        covariance += (_FISHER_SHRINKAGE * covariance.trace() / width + 1e-6) * np.eye(width)
        projection = Projection(inverse_cholesky(covariance), False)
    spread = np.sqrt(2 * projection(values).var(axis=1).sum()) + 1e-6
    projection = replace(projection, matrix=projection.matrix / spread)
    points = projection(rows.features.linear[:, : min(64 + 32 * width, most_points)]).T
    return _train(rows, KernelBasis(projection, points, None), _FISHER_PRECISIONS)


def _additive_basis(values: Array, scales: Array, linear: Projection) -> AdditiveBasis:
    n_ramps = 7 if values.shape[1] < 1000 else 10
    features = np.argsort(-scales[: len(values)], kind="stable")[:_MOST_RAMPS]
    positions = np.linspace(0, values.shape[1] - 1, n_ramps + 1).astype(int)
    knots = np.sort(values[features])[:, positions]
    widths = np.diff(knots)
    rising = widths > 1e-3
    rising &= rising.sum(axis=1, keepdims=True) > 1  # a single ramp is the linear term again
    rising &= rising.cumsum().reshape(rising.shape) <= _MOST_RAMPS
    features, widths = features[rising.nonzero()[0]], widths[rising]
    # As in Brownian motion, a ramp's variance grows with its width.
    heights = _RAMP_DEVIATION * scales[features].clip(max=3) * np.sqrt(widths.clip(max=1)) / widths
    columns = knots[:, :-1][rising], knots[:, 1:][rising], heights.astype(np.float32)
    return AdditiveBasis(linear, features, *(own[:, None] for own in columns))


def _train(rows: Labelled, basis: KernelBasis, precisions: tuple[float, ...]) -> TrainedKernels:
    n_points, pieces = len(basis.points), row_slices(len(rows.codes), 512)
    prior = basis.kernels(basis.points.T) + _JITTER * np.eye(n_points)
    whitener = inverse_cholesky(prior).astype(np.float32)
    first = basis(rows.features.rows(pieces[0]))
    means = np.append(first[:-1].mean(axis=1), np.float32(0))
    design = np.empty((len(first), len(rows.codes)), dtype=np.float32)
    for piece in pieces:
        part = basis(rows.features.rows(piece)) if piece.start else first
        np.subtract(part, means[:, None], out=design[:, piece])
        design[:n_points, piece] = triangular_product(whitener, design[:n_points, piece])

    solve = least_squares if basis.additive is None else logistic
    coef, precision, left_out = solve(design, rows, precisions)
    sharpness = 1.0
    if basis.additive is None:  # the closer the regression, the farther apart the classes lie
        sharpness = 4 / np.sqrt(0.02 + rows.unexplained(left_out + rows.shares[:, None]))
    coef = coef.astype(np.float64)
    coef[:, :n_points] = coef[:, :n_points] @ whitener
    coef[:, -1] -= coef @ means / basis.constant
    prior = block_diag(prior, np.eye(len(design) - n_points - 1), 1e-3)
    member = KernelMember(basis, coef, sharpness)
    return TrainedKernels(member, sharpness * left_out, precision * prior)
