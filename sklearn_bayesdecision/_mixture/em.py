"""EM for one class's mixture, on the same moments as a single Gaussian."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._data.rows import Table
from .._gaussian.accumulator import MomentAccumulator, Part, shared_part
from .._gaussian.dense import DenseGaussians
from .._gaussian.densities import Gaussians
from .._gaussian.estimation import Estimate, estimate
from .._gaussian.missing import expected_part
from .._gaussian.moments import DiagonalMoments, Moments
from .._gaussian.summarise import summarise
from .._runtime.arrays import Array, gather, spread_out
from .._runtime.chunks import CHUNK_VALUES, map_chunks, row_slices, run_chunks
from .._runtime.lazy import lazy
from .kmeans import cluster, thinned

# No component may collapse below this share of the pooled variance.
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
    amounts: Array  # their shrinkage
    log_likelihood: float  # per row
    n_steps: int
    converged: bool


@dataclass(frozen=True)
class ClassEM:
    """EM on the rows of class ``k``, less its mean. Weights are scaled to count rows."""

    X: Array
    weights: Array
    classes: Estimate
    k: int
    kind: type[Moments]
    n_components: int

    def run(
        self,
        rng: np.random.Generator,
        max_steps: int,
        tol: float,
        report: Callable[[int, float], None],
    ) -> ClassFit:
        components, previous = self._start(rng), -np.inf
        least = np.full(
            self.n_components, max(self.classes.amounts("auto")[self.k], _LEAST_SHRINKAGE)
        )
        for step in range(1, max_steps + 1):
            alive, current, amounts = self._estimate(components, least)
            if step > _FREE_STEPS:
                least[alive] = amounts
            components, log_likelihood = self._step(alive, current, amounts)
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
        current = estimate(counted, like=self.classes)
        wanted = current.scarcity(current.rows) * current.oas
        return alive, current, np.maximum(wanted, least[alive][: len(wanted)])

    def _start(self, rng: np.random.Generator) -> Moments:
        frame, n_features = self.classes.frame, self.X.shape[1]

        def filled(X: Array) -> Array:
            return np.where(np.isnan(X), 0.0, X) if self._has_missing else X

        def for_each_piece(work: Callable[[Array, Array], Array]) -> list[Array]:
            pieces = row_slices(len(self.X), CHUNK_VALUES // n_features)
            return map_chunks(
                lambda rows: work(filled(self.X[rows]) / frame.scale, self.weights[rows]), pieces
            )

        # Rows are ordered along a random direction, which flips with any column whose sign does.
        skew = sum(for_each_piece(lambda Z, weights: weights @ (Z * Z * Z))) / self.weights.sum()
        direction = spread_out(rng.standard_normal(frame.active.sum()), frame.active, n_features)
        direction[skew < -1e-6] *= -1
        positions = for_each_piece(lambda Z, _: Z @ direction)
        size = max(_START_ROWS, 4 * self.n_components * frame.rank)
        picks, weights = thinned(np.concatenate(positions).argsort(), self.weights, size)
        sample = filled(self.X[picks])
        labels = cluster(sample / frame.scale, weights, self.n_components, rng)
        start = summarise(Table(sample, labels, weights, self.n_components), self.kind)
        if self._has_missing:  # a hole filled with the mean still has the class's variance
            holes = np.eye(self.n_components)[:, labels] * weights @ np.isnan(self.X[picks])
            start.squares[...] += start.per_scatter(holes) * self.classes.variances[self.k]
        return start

    def _step(self, alive: Array, current: Estimate, amounts: Array) -> tuple[Moments, float]:
        gaussians = current.gaussians(amounts)
        log_shares = np.log(current.moments.weight / current.moments.weight.sum())[:, None]

        # Squares about zero serve all diagonal components in a single product.
        at_once = self.kind is DiagonalMoments and not self._has_missing
        tally, log_likelihoods = MomentAccumulator(self.kind, gaussians.means * (not at_once)), []

        def expect(piece: slice) -> tuple[list[Part], float]:
            X, weights = self.X[piece], self.weights[piece]
            shares = gaussians.log_likelihood(X)
            shares += log_shares
            top = shares.max(axis=0)
            shares -= top
            np.exp(shares, out=shares)
            total = shares.sum(axis=0)
            log_likelihood = weights @ (top + np.log(total))
            counted = shares > _NEGLIGIBLE
            shares *= weights / total
            if at_once:
                return [shared_part(X, shares)], log_likelihood
            return list(self._component_parts(tally, gaussians, X, shares, counted)), log_likelihood

        def add(result: tuple[list[Part], float]) -> None:
            for part in result[0]:
                tally.add(part)
            log_likelihoods.append(result[1])

        length = max(2 * CHUNK_VALUES // (self.X.shape[1] + 4 * len(alive)), 4096)
        run_chunks(expect, row_slices(len(self.X), length), add)
        mean_log_likelihood = sum(log_likelihoods) / self.weights.sum()
        return tally.moments().regroup(alive, self.n_components), mean_log_likelihood

    def _component_parts(
        self,
        tally: MomentAccumulator,
        gaussians: Gaussians,
        X: Array,
        shares: Array,
        counted: Array,
    ) -> Iterator[Part]:
        for c in np.flatnonzero(counted.any(axis=1)).tolist():
            rows = np.flatnonzero(counted[c])
            own = Table(
                gather(X, rows), np.full(len(rows), c, np.uint16), shares[c, rows], len(shares)
            )
            if self._has_missing and isinstance(gaussians, DenseGaussians):
                yield expected_part(tally, own, gaussians, c)
            else:
                yield tally.part(own.X, own.codes, own.weights)

    @lazy
    def _has_missing(self) -> bool:
        return bool(np.isnan(self.X.min()))
