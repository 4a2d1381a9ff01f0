"""One fit of a stack: sample the table, judge the members, pool them, and refit on everything."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.rows import Rows, Table
from .._kernel.sample import Observations, draw_observations
from .._runtime.arrays import Array, ratio
from .._runtime.chunks import map_rows
from .._runtime.memory import require_memory
from .columns import ColumnReader
from .features import Encoder
from .member import JUDGED_ROWS, Labelled, Member
from .members import DEFAULT_NAMES, DefaultMembers, GivenMembers, Members, WholeTable
from .model import PooledMembers
from .pool import Judged, fit_pool

SAMPLE_ROWS = 20_000

_RULED_OUT = -100.0
_SAMPLE_VALUES = 2**23
_SPLIT_ROWS = 8192  # that the members are fitted on in one of the user's splits


@dataclass(frozen=True)
class Training:
    """The settings of one fit."""

    reader: ColumnReader
    estimators: list[Any] | None
    n_folds: int
    seed: int
    report: Callable[[str], None]

    @property
    def n_members(self) -> int:
        return len(self.estimators or DEFAULT_NAMES)

    def run(
        self, rows: Rows, splits: tuple[int, Iterable[tuple[Table, Table]]] | None
    ) -> tuple[PooledMembers, Array, Array]:
        """The model, every member's weight (M,), and each class's weight (K,) in the table."""
        sample = self._draw(rows, SAMPLE_ROWS)
        self.report(f"fitting {self.n_members} members on {len(sample.codes):,} rows")
        encoder, fitted = self._fit_members(sample, rows)
        weights, biases = np.zeros(self.n_members), np.zeros(rows.n_classes)
        relevance, members = np.zeros(rows.n_features), []
        if fitted is not None:
            judged = None if splits is None else self._held_out(*splits, sample)
            judged = judged or _left_out(fitted, sample)
            self.report(f"choosing their weights on {len(judged.codes):,} held-out rows")
            weights, biases = fit_pool(judged)
            chosen = np.flatnonzero(weights)
            members = [fitted.members[i] for i in chosen]
            np.maximum.at(relevance, encoder.sources, fitted.relevance + 1e-9)
            relevance /= relevance.sum()
            if members and not sample.complete:
                self.report(f"fitting {len(members)} members on all {rows.n_rows:,} rows")
                members = fitted.refitted(chosen, WholeTable.of(rows, encoder, sample))
        shares = sample.class_weights / sample.class_weights.sum()
        never_absent = np.isnan(sample.X).sum(axis=0) == 0
        # Cross-fitted class shares have shown the members levels that they do not know.
        never_absent[[own.column for own in encoder.numbers.shares if own.has_rare_levels]] = False
        pool = members, weights[weights > 0], biases
        model = PooledMembers(encoder, *pool, shares, relevance, never_absent)
        return model, weights, sample.class_weights

    def _draw(self, rows: Rows, size: int) -> Observations:
        size = min(size, max(_SAMPLE_VALUES // max(rows.n_features, 4 * rows.n_classes), 1000))
        n_rows = max(min(size, rows.n_rows), rows.n_classes)
        require_memory(
            n_rows * (64 * rows.n_features + 400 * rows.n_classes),
            f"A stack of {rows.n_features:,} columns and {rows.n_classes:,} classes",
            "Use fewer columns, or check that y holds classes.",
        )
        return draw_observations(rows, size, self.seed)

    def _fit_members(self, sample: Observations, rows: Rows) -> tuple[Encoder, Members | None]:
        """There are no members if no column varies."""
        encoder, features = Encoder.fit(self.reader, sample, rows)
        labelled = Labelled(features, sample.codes, sample.weights, sample.shares)
        if not encoder.sources.size:
            return encoder, None
        if self.estimators is None:
            return encoder, DefaultMembers.fit(labelled, encoder, self.seed)
        return encoder, GivenMembers.fit(self.estimators, labelled, self.n_folds)

    def _held_out(
        self, n_splits: int, splits: Iterable[tuple[Table, Table]], sample: Observations
    ) -> Judged | None:
        """Fit the encoder and the members anew on each split, and score its test rows.

        None if the splits never test two classes that they also train on.
        """
        n_classes = len(sample.unit)
        parts = []
        for number, (train, test) in enumerate(splits, 1):
            self.report(f"split {number} of {n_splits}")
            seen = train.class_totals()[0] > 0
            if seen.sum() < 2 or not test.n_rows:
                continue
            codes = (seen.cumsum() - 1).clip(0)[train.codes]
            train = Table(train.X, codes, train.weights, int(seen.sum()))
            encoder, fitted = self._fit_members(self._draw(train, _SPLIT_ROWS), train)
            if fitted is None:
                continue
            tested = self._draw(test, max(2 * JUDGED_ROWS // n_splits, 256))
            own = _scores(encoder, fitted.members, tested.X)
            scores = np.zeros((len(own), n_classes, own.shape[2]))
            scores[:, seen] = own
            # A row has its part of the test rows' weight, counted in the sample's observations.
            mass = tested.class_weights[tested.codes] / tested.sizes[tested.codes] * tested.weights
            mass *= (sample.sizes / sample.class_weights)[tested.codes]
            possible = seen[:, None].repeat(len(mass), axis=1)
            parts.append((scores, tested.codes, mass * seen[tested.codes], possible))
        if not parts:
            return None
        scores, codes, weights, possible = (np.concatenate(own, axis=-1) for own in zip(*parts))
        totals = np.bincount(codes, weights, n_classes)
        if np.count_nonzero(totals) < 2:
            return None
        # Which classes the splits happen to test must not move the biases.
        weights *= ratio(sample.shares * totals.sum(), totals)[codes]
        possible &= (totals > 0)[:, None]
        # Repeated splits test a row many times, which adds no evidence.
        weights *= min(len(codes), len(sample.codes)) / max(weights.sum(), len(codes), 1)
        return Judged(scores, codes, weights, sample.shares, np.where(possible, 0, _RULED_OUT))


def _scores(encoder: Encoder, members: list[Member], X: Array) -> Array:
    """Shape (M, K, n)."""

    def of_chunk(rows: Array) -> Array:
        features = encoder(rows, np.float64)
        return np.concatenate([member.scores(features) for member in members])

    return map_rows(of_chunk, X, 512, rows_first=False).reshape(len(members), -1, len(X))


def _left_out(fitted: Members, sample: Observations) -> Judged:
    """A class's only row, once left out, says nothing about any member."""
    head = sample.head(JUDGED_ROWS)
    weights = head.weights * (sample.sizes[head.codes] > 1)
    return Judged(fitted.left_out(), head.codes, weights, sample.shares)
