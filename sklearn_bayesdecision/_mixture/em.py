"""EM for one class's mixture, on the same moments as a single Gaussian."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._data.rows import Table
from .._decision.posterior import normalise
from .._gaussian.accumulator import MomentAccumulator, Part, shared_part
from .._gaussian.covariance import estimate_covariances
from .._gaussian.covariance.cholesky import CholeskyCovariance
from .._gaussian.covariance.estimate import Estimate, Shrinkage
from .._gaussian.densities import Gaussians
from .._gaussian.expectation import Holes, expected_part
from .._gaussian.model import GaussianDensities, gaussians_at
from .._gaussian.moments import DiagonalMoments, Moments
from .._gaussian.summarise import summarise
from .._runtime.arrays import Array, gather, spread_out
from .._runtime.chunks import CHUNK_VALUES, map_chunks, row_slices, run_chunks
from .._runtime.lazy import lazy
from .densities import MixtureDensities
from .kmeans import cluster, thinned

# No component may collapse below this share of its class's variance.
_LEAST_SHRINKAGE = 1e-6
# A row is left out of a component's moments below this responsibility.
_NEGLIGIBLE = 1e-10
_FEWEST_ROWS = 1e-6
# Later, shrinkage may only grow, or a small component could shrink and swell for ever.
_FREE_STEPS = 30
_START_ROWS = 2048


@dataclass(frozen=True)
class ClassFit:
    components: Moments  # some may have no weight
    shrinkage: Array
    log_likelihood: float  # per row
    n_steps: int
    converged: bool


def mixture_densities(fits: list[ClassFit], classes: Estimate, widening: Array) -> MixtureDensities:
    """The components of all classes, side by side."""
    fields = {
        name: np.concatenate([getattr(fit.components, name) for fit in fits])
        for name in ("count", "weight", "observed", "origin", "shift")
    }
    # A tied scatter is shared out, which gives each component the same covariance.
    shares = [
        own.weight / own.per_scatter(own.weight).clip(_FEWEST_ROWS)
        for own in (fit.components for fit in fits)
    ]
    scatter = np.concatenate([(fit.components.scatter.T * s).T for fit, s in zip(fits, shares)])
    alive, weights = np.flatnonzero(fields["weight"]), fields["weight"].reshape(len(fits), -1)
    components = type(classes.moments)(**fields, scatter=scatter).select(alive)
    estimate = estimate_covariances(components, components.weight, like=classes)
    amount = np.concatenate([fit.shrinkage for fit in fits])[alive]
    shrinkage = Shrinkage(amount, classes.size[alive // weights.shape[1]], widening=widening)
    weights = weights / weights.sum(axis=1, keepdims=True)
    return MixtureDensities(weights, GaussianDensities.of(estimate, shrinkage))


@dataclass(frozen=True)
class ClassEM:
    """EM on the rows of class ``k``, less its mean. Weights sum to its distinct rows."""

    X: Array
    weights: Array
    classes: Estimate
    k: int
    kind: type[Moments]
    n_components: int
    widening: Array  # (a,) added to the standardised variances; see ``ties``

    def run(
        self,
        rng: np.random.Generator,
        max_steps: int,
        tol: float,
        report: Callable[[int, float], None],
    ) -> ClassFit:
        components, previous = self._start(rng), -np.inf
        automatic = self.classes.shrinkage("auto").amount[self.k]
        least = np.full(self.n_components, max(automatic, _LEAST_SHRINKAGE))
        for step in range(1, max_steps + 1):
            alive, current, shrinkage = self._estimate(components, least)
            if step > _FREE_STEPS:
                least[alive] = shrinkage
            components, log_likelihood = self._step(alive, current, shrinkage)
            report(step, log_likelihood)
            if converged := bool(abs(log_likelihood - previous) < tol):
                break
            previous = log_likelihood
        alive, current, least[alive] = self._estimate(components, least)
        origin = np.tile(self.classes.means[self.k], (len(alive), 1))
        moments = replace(current.moments, origin=origin, shift=current.moments.means)
        return ClassFit(moments.regroup(alive, len(least)), least, log_likelihood, step, converged)

    def _estimate(self, components: Moments, least: Array) -> tuple[Array, Estimate, Array]:
        alive = np.flatnonzero(components.weight > _FEWEST_ROWS)
        # A component's rows are its weight, however many rows contribute a sliver of it.
        counted = replace(components, count=components.weight).select(alive)
        current = estimate_covariances(counted, counted.weight, like=self.classes)
        wanted = current.scarcity(current.rows) * current.oas
        return alive, current, np.maximum(wanted, least[alive][: len(wanted)])

    def _start(self, rng: np.random.Generator) -> Moments:
        units, n_features = self.classes.standardizer, self.X.shape[1]

        def filled(X: Array) -> Array:
            return np.where(np.isnan(X), 0.0, X) if self._has_missing else X

        def for_each_piece(work: Callable[[Array, Array], Array]) -> list[Array]:
            pieces = row_slices(len(self.X), CHUNK_VALUES // n_features)
            return map_chunks(
                lambda rows: work(filled(self.X[rows]) / units.scale, self.weights[rows]), pieces
            )

        # Rows are ordered along a random direction, which flips with any column whose sign does.
        skew = sum(for_each_piece(lambda Z, weights: weights @ (Z * Z * Z))) / self.weights.sum()
        direction = spread_out(rng.standard_normal(units.active.sum()), units.active, n_features)
        direction[skew < -1e-6] *= -1
        positions = for_each_piece(lambda Z, _: Z @ direction)
        size = max(_START_ROWS, 4 * self.n_components * self.classes.rank)
        picks, weights = thinned(np.concatenate(positions).argsort(), self.weights, size)
        sample = filled(self.X[picks])
        labels = cluster(sample / units.scale, weights, self.n_components, rng)
        start = summarise(
            Table(sample, labels, weights, self.n_components), self.kind, as_matrices=True
        )
        if self._has_missing:  # a value filled with the mean still has the class's variance
            missing = np.eye(self.n_components)[:, labels] * weights @ np.isnan(self.X[picks])
            variances = units.expand(self.classes.variances[self.k]) * units.scale**2
            start.squares[...] += start.per_scatter(missing) * variances
        return start

    def _step(self, alive: Array, current: Estimate, shrinkage: Array) -> tuple[Moments, float]:
        size = np.full(len(shrinkage), self.classes.size[self.k])
        covariance = current.covariance(Shrinkage(shrinkage, size, widening=self.widening))
        gaussians = gaussians_at(current.means, covariance)
        log_weights = np.log(current.moments.weight / current.moments.weight.sum())[:, None]

        # Squares about zero serve all diagonal components in a single product.
        at_once = self.kind is DiagonalMoments and not self._has_missing
        accumulator, log_likelihoods = (
            MomentAccumulator(self.kind, gaussians.means * (not at_once)),
            [],
        )

        def expect(piece: slice) -> tuple[list[Part], float]:
            X, weights = self.X[piece], self.weights[piece]
            resp = gaussians.log_likelihood(X)
            resp += log_weights
            log_likelihood = float(weights @ normalise(resp))
            counted = resp > _NEGLIGIBLE
            resp *= weights
            if at_once:
                return [shared_part(X, resp)], log_likelihood
            return list(
                self._component_parts(accumulator, gaussians, X, resp, counted)
            ), log_likelihood

        def add(result: tuple[list[Part], float]) -> None:
            for part in result[0]:
                accumulator.add(part)
            log_likelihoods.append(result[1])

        length = max(2 * CHUNK_VALUES // (self.X.shape[1] + 4 * len(alive)), 4096)
        run_chunks(expect, row_slices(len(self.X), length), add)
        mean_log_likelihood = sum(log_likelihoods) / self.weights.sum()
        return accumulator.moments().regroup(alive, self.n_components), mean_log_likelihood

    def _component_parts(
        self,
        accumulator: MomentAccumulator,
        gaussians: Gaussians,
        X: Array,
        resp: Array,
        counted: Array,
    ) -> Iterator[Part]:
        for c in np.flatnonzero(counted.any(axis=1)).tolist():
            rows = np.flatnonzero(counted[c])
            own = Table(gather(X, rows), np.full(len(rows), c, np.uint16), resp[c, rows], len(resp))
            covariance = gaussians.covariance
            if self._has_missing and isinstance(covariance, CholeskyCovariance):
                units, precisions = covariance.standardizer, covariance.take(c).precisions
                yield expected_part(accumulator, own, units, precisions, Holes.of(own.X, units))
            else:
                yield accumulator.part(own.X, own.codes, own.weights)

    @lazy
    def _has_missing(self) -> bool:
        return bool(np.isnan(self.X.min()))
