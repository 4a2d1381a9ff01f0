"""The members of a stack, default or given: fitted on the sample, and then on the whole table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from .._data.rows import Rows, Table
from .._decision.posterior import posterior
from .._kernel.sample import Observations
from .._runtime.arrays import Array, ratio
from .._runtime.chunks import CHUNK_VALUES, map_chunks, row_slices, run_chunks
from .features import Encoder, Features
from .given import fit_given
from .histograms import train_histograms
from .kernels import train_fisher, train_process
from .member import JUDGED_ROWS, MOST_COMPONENTS, Labelled, Member, Projection, Trained
from .parzen import train_parzen
from .student import train_student

DEFAULT_NAMES = ("histograms", "gaussian_process", "kernel_fisher", "parzen", "student_t")

# The points of the process, Fisher and Parzen members, by how much of the labels' variance the
# histograms explain. Noisy labels show no fine detail, and perfect histograms leave none to find.
_CLARITY = (0.25, 0.7, 0.99, 0.999)
_POINTS = ((128, 288, 288, 96), (96, 384, 384, 96), (2560, 10_000, 10_000, 2560))
_SCALE_POWERS = (0.3, 0.5)  # of a column's gain, among 20 columns and among 200
_CURVATURE_ROWS = 50_000  # of a long table, which the kernel members' Hessians are taken from
_THREADED_ROWS = 400  # with fewer, threads only wait for each other


class Members(Protocol):
    """Members that were fitted on a sample."""

    @property
    def members(self) -> list[Member]: ...

    @property
    def relevance(self) -> Array:
        """Of each feature: shape (D,)."""

    def left_out(self) -> Array:
        """Scores (M, K, n) of the sample's first ``JUDGED_ROWS``, each without its own label."""

    def refitted(self, chosen: Array, whole: "WholeTable") -> list[Member]:
        """The members of these numbers, fitted on all rows."""


@dataclass(frozen=True)
class WholeTable:
    """All rows, weighted to the sample's mix of classes, on which the pool's weights rest."""

    rows: Rows
    encoder: Encoder
    unit: Array  # (K,) as in ``Observations``
    factors: Array  # (K,) from that unit to a weight in the mix
    shares: Array  # (K,)

    @classmethod
    def of(cls, rows: Rows, encoder: Encoder, sample: Observations) -> "WholeTable":
        growth = sample.class_weights / (sample.unit * sample.sizes)
        factors = np.exp(sample.shares @ np.log(growth)) / growth
        return cls(rows, encoder, sample.unit, factors, sample.shares)

    @property
    def encode(self) -> Callable[[Table], Labelled]:
        """A function of a dense chunk, which can travel to a worker without the rows."""
        return partial(_encode, self.encoder, self.unit, self.factors, self.shares)


def _encode(encoder: Encoder, unit: Array, factors: Array, shares: Array, table: Table) -> Labelled:
    if table.weights is not None and not table.weights.all():
        table = table.take(np.flatnonzero(table.weights))
    codes = table.codes.astype(np.intp)
    weights = (1 if table.weights is None else table.weights) / unit[codes]
    features = encoder(table.X, np.float32, Table(table.X, codes, weights, len(unit)))
    return Labelled(features, codes, weights * factors[codes], shares)


def _chunks(table: Table) -> list[slice]:
    pieces = row_slices(
        len(table.codes), int(np.clip(8 * CHUNK_VALUES // table.n_features, 64, 4096))
    )
    return [rows for rows in pieces if table.weights is None or table.weights[rows].any()]


@dataclass(frozen=True)
class DefaultMembers:
    trained: list[Trained]
    relevance: Array

    @classmethod
    def fit(cls, rows: Labelled, encoder: Encoder, seed: int) -> "DefaultMembers":
        rng, features = np.random.default_rng(seed), rows.features
        histograms = train_histograms(rows, encoder.sources, rng)
        relevance = _relevance(histograms.gains, encoder.sources, rows)
        log_width = np.log(len(np.unique(encoder.sources)))
        scales = (relevance + 0.05) ** np.interp(log_width, np.log([20, 200]), _SCALE_POWERS)
        relevant = Projection.compressing(features.tempered, scales, rng)
        is_wide = len(scales) > MOST_COMPONENTS
        even = relevant if is_wide else Projection.scaling(np.ones(len(scales)))
        noise = rows.unexplained(posterior(histograms.left_out + np.log(rows.shares)[:, None]))
        clarity = max(1 - noise, _CLARITY[1] * is_wide)  # wide tables blind histograms first
        process, fisher, parzen = (int(np.interp(clarity, _CLARITY, own)) for own in _POINTS)
        jobs: list[Callable[[], Trained]] = [
            partial(train_process, rows, scales, relevant, len(encoder.scaler.varying), process),
            partial(train_fisher, rows, fisher),
            partial(train_parzen, rows, even, relevant, parzen),
            partial(train_student, rows, even),
        ]
        if len(rows.codes) < _THREADED_ROWS:
            return cls([histograms, *(job() for job in jobs)], relevance)
        return cls([histograms, *map_chunks(lambda job: job(), jobs)], relevance)

    @property
    def members(self) -> list[Member]:
        return [own.member for own in self.trained]

    def left_out(self) -> Array:
        return np.array([own.left_out for own in self.trained], dtype=np.float64)

    def refitted(self, chosen: Array, whole: WholeTable) -> list[Member]:
        trained = [self.trained[i] for i in chosen]
        summarise = partial(_summarise, trained, whole.encode, whole.rows.n_rows / _CURVATURE_ROWS)
        totals = whole.rows.reduce(summarise, _added)
        return [own.updated(total) for own, total in zip(trained, totals)]


def _summarise(
    trained: list[Trained], encode: Callable[[Table], Labelled], thinning: float, table: Table
) -> list[list[Array]]:
    totals: list[list[Array]] = []

    def of_chunk(rows: slice) -> list[list[Array]]:
        labelled = encode(table.take(rows))
        return [own.summarise(labelled, thinning) for own in trained]

    def collect(part: list[list[Array]]) -> None:
        totals[:] = _added(totals, part)

    run_chunks(of_chunk, _chunks(table), collect)
    return totals


def _added(first: list[list[Array]], second: list[list[Array]]) -> list[list[Array]]:
    if not (first and second):
        return first or second
    return [list(map(np.add, mine, theirs)) for mine, theirs in zip(first, second)]


def _relevance(gains: Array, sources: Array, rows: Labelled) -> Array:
    """The gain of each feature's column (D,), over the mean of those.

    The gain that chance could give is taken off. Otherwise it would carry each row's label
    into its own left-out scores.
    """
    of_columns = np.bincount(sources, gains)
    n_columns = len(np.unique(sources))
    chance = (1 - rows.shares @ rows.shares) / len(rows.codes)
    of_columns = (of_columns - chance * np.log(n_columns)).clip(0) + chance / np.sqrt(n_columns)
    return ratio(of_columns[sources], of_columns[sources].mean())


@dataclass(frozen=True)
class GivenMembers:
    estimators: list[Any]
    rows: Labelled
    n_folds: int
    members: list[Member]

    @classmethod
    def fit(cls, estimators: list[Any], rows: Labelled, n_folds: int) -> "GivenMembers":
        return cls(estimators, rows, n_folds, [fit_given(own, rows) for own in estimators])

    @property
    def relevance(self) -> Array:
        values = self.rows.features.linear
        return np.square(values @ self.rows.indicators.T).sum(axis=1)

    def left_out(self) -> Array:
        codes = self.rows.codes
        folds = codes.argsort(kind="stable").argsort() % self.n_folds
        folds[np.bincount(codes)[codes] == 1] = -1  # every fold needs a class's only row
        scores = np.zeros((len(self.estimators), len(self.rows.shares), len(codes)))
        for fold in np.unique(folds[folds >= 0]):
            train, test = (self._subset(chosen) for chosen in (folds != fold, folds == fold))
            for out, estimator in zip(scores, self.estimators):
                out[:, folds == fold] = fit_given(estimator, train).scores(test.features)
        return scores[..., :JUDGED_ROWS]

    def _subset(self, chosen: Array) -> Labelled:
        features, codes, weights, shares = self.rows
        return Labelled(features.rows(chosen), codes[chosen], weights[chosen], shares)

    def refitted(self, chosen: Array, whole: WholeTable) -> list[Member]:
        table = whole.rows
        if not isinstance(table, Table):  # any classifier's fit needs its rows in memory
            return [self.members[i] for i in chosen]
        parts = map_chunks(lambda rows: whole.encode(table.take(rows)), _chunks(table))
        linear = np.hstack([part.features.linear for part in parts])
        codes, weights = map(np.concatenate, zip(*((part.codes, part.weights) for part in parts)))
        rows = Labelled(Features(linear, linear), codes, weights, whole.shares)
        return [fit_given(self.estimators[i], rows) for i in chosen]
