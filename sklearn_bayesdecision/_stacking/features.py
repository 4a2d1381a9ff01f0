"""From the reader's columns to the features that every member sees: finite and free of units."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtrc

from .._data.rows import Rows, Table
from .._kernel.sample import Observations
from .._persistence.saved_form import record
from .._runtime.arrays import Array, ratio
from .._runtime.chunks import CHUNK_VALUES, row_slices
from .._runtime.lazy import lazy
from .columns import UNKNOWN, ColumnReader
from .levels import fold_sums, level_counts, level_index, prior_strength, share_axes
from .numbers import NumberScaler

_FEW_LEVELS = 6  # a column with more also gets its levels' class shares
_MOST_FLAGS = 24  # of one column
_RARE_LEVEL_ROWS = 20
_RAREST_FLAG = 0.004
_FLAG_HEIGHT = 1.4  # two levels are then as far apart as the two values of a boolean
_FALSE_ALARM = 0.005  # the chance that any absence is wrongly taken for evidence
_DAY = 86_400.0
_PERIODS = np.array([_DAY, 7 * _DAY, 365.2425 * _DAY])


class Features(NamedTuple):
    """Two versions (D, n) of the same features: the numbers first, and then the flags."""

    linear: Array  # standardised
    tempered: Array  # halfway from that to normal scores, which tames skewed columns

    def rows(self, rows: Array | slice) -> "Features":
        return Features(self.linear[:, rows], self.tempered[:, rows])


@record("level shares")
@dataclass(frozen=True, eq=False)
class LevelShares:
    """Q numbers for each level of one column."""

    column: int
    terms: Array  # (K, 1 + Q)
    sums: Array  # (levels + 2, 1 + Q) of the weight, and of the centred contrasts
    strength: float

    @property
    def has_rare_levels(self) -> bool:
        return bool(np.median(self.sums[:-2, 0]) < _RARE_LEVEL_ROWS)

    def __call__(self, X: Array, training: Table | None) -> Array:
        index = level_index(X[:, self.column], len(self.sums) - 2)
        sums = self.sums[index]
        counted = sums[:, 0] > 0
        if training is not None:
            sums -= fold_sums(self.terms, index, training)
        return np.where(counted, sums[:, 1:].T / (sums[:, 0].clip(0) + self.strength), UNKNOWN)


@record("numbers of columns")
@dataclass(frozen=True, eq=False)
class Numbers:
    """Numeric columns, dates' places in the day, week and year, and the levels' class shares."""

    plain: Array  # columns
    dates: Array  # columns, each repeated for its periods
    periods: Array  # in seconds
    shares: list[LevelShares]

    @property
    def sources(self) -> Array:
        of_shares = [own.column for own in self.shares for _ in own.terms.T[1:]]
        return np.concatenate([self.plain, self.dates, of_shares]).astype(np.intp)

    def __call__(self, X: Array, training: Table | None) -> Array:
        parts = [X.T[self.plain]]
        if self.dates.size:
            # 1970 began on a Thursday. From Monday, the weekend is one end of the week.
            seconds = X.T[self.dates] + 3 * _DAY * (self.periods[:, None] == 7 * _DAY)
            np.remainder(seconds, self.periods[:, None], out=seconds, where=np.isfinite(seconds))
            parts.append(seconds)
        return np.concatenate(parts + [own(X, training) for own in self.shares], dtype=np.float64)


@record("feature encoder")
@dataclass(frozen=True, eq=False)
class Encoder:
    """Maps the reader's rows (n, p) to ``Features``."""

    numbers: Numbers
    scaler: NumberScaler
    flag_columns: Array  # (F,)
    flag_values: Array  # (F, 1) a category's code, or NaN for a missing value
    flag_means: Array  # (F, 1)
    flag_height: float

    @lazy
    def sources(self) -> Array:
        """The column (D,) that each feature comes from."""
        return np.concatenate([self.numbers.sources[self.scaler.varying], self.flag_columns])

    @lazy
    def absence_counts(self) -> Array:
        """The columns in which a missing value is evidence."""
        return self.flag_columns[np.isnan(self.flag_values[:, 0])]

    def __call__(self, X: Array, dtype: type, training: Table | None = None) -> Features:
        """``training`` labels the rows if they were fitted on, so their own labels stay out."""
        linear = self.scaler.standardised(self.numbers(X, training), dtype)
        return self._with_flags(X, linear)

    def _with_flags(self, X: Array, linear: Array) -> Features:
        tempered = np.empty_like(linear)
        for rows in row_slices(len(X), CHUNK_VALUES // (4 * len(linear) + 1) + 16):
            tempered[:, rows] = (linear[:, rows] + self.scaler.normal_scores(linear[:, rows])) / 2
        if not self.flag_columns.size:
            return Features(linear, tempered)
        values = X.T[self.flag_columns]
        raised = (values == self.flag_values) | (np.isnan(values) & np.isnan(self.flag_values))
        flags = (raised - self.flag_means) * self.flag_height
        silent = np.isinf(values) | (np.isnan(values) & self._absence_is_silent)
        flags[silent] = 0
        return Features(
            *(np.concatenate([own, flags], dtype=linear.dtype) for own in (linear, tempered))
        )

    @lazy
    def _absence_is_silent(self) -> Array:
        return ~np.isin(self.flag_columns, self.absence_counts)[:, None]

    @classmethod
    def fit(cls, reader: ColumnReader, sample: Observations, rows: Rows) -> tuple[Self, Features]:
        """The encoder, and the sample's features. Levels are counted in all the ``rows``."""
        X, kinds = sample.X, np.array(reader.kinds)
        n_levels = np.array([len(levels) for levels in reader.levels])
        training = Table(X, sample.codes, sample.weights, len(sample.unit))
        telling = _telling_absences(sample)
        dates = np.flatnonzero(np.isin(kinds, ["date", "text date"]))
        spans = np.fmax.reduce(X[:, dates]) - np.fmin.reduce(X[:, dates])
        # A period that has not come round again could not be told from a trend.
        date, period = np.nonzero(spans[:, None] > 1.5 * _PERIODS)
        numbers = Numbers(
            np.flatnonzero((kinds != "category") | (n_levels == 2)),
            dates[date],
            _PERIODS[period],
            _fit_shares(n_levels, telling, training, sample, rows),
        )
        values = numbers(X, training)
        scaler = NumberScaler.fit(values)

        flags = [(j, np.nan, np.isnan(X[:, j]).mean()) for j in np.flatnonzero(telling)]
        for j in np.flatnonzero(n_levels > 2):
            counts = np.bincount(level_index(X[:, j], n_levels[j]), minlength=n_levels[j])
            common = np.argsort(-counts[: n_levels[j]], kind="stable")[:_MOST_FLAGS]
            fewest = 1 if n_levels[j] <= _FEW_LEVELS else max(2, _RAREST_FLAG * len(X))
            flags += [(j, v, counts[v] / len(X)) for v in common if fewest <= counts[v] < len(X)]
        columns, flag_values, means = np.array(flags).reshape(-1, 3).T[..., None]
        encoder = cls(numbers, scaler, columns[:, 0].astype(int), flag_values, means, _FLAG_HEIGHT)
        return encoder, encoder._with_flags(X, scaler.standardised(values, np.float32))


def _telling_absences(sample: Observations) -> Array:
    """The columns (p,) whose rate of missing values differs between classes, by Pearson's test."""
    missing = np.isnan(sample.X)
    telling = missing.sum(axis=0) > 0
    if telling.any():
        members = (sample.codes == np.arange(len(sample.unit))[:, None]) * sample.weights
        counts = members @ missing[:, telling]
        rates = counts.sum(axis=0) / len(missing)
        expected = sample.sizes[:, None] * rates
        # Half a row more keeps one gap in a tiny class from passing for a pattern.
        statistic = ((counts - expected) ** 2 / (expected * (1 - rates) + 0.5)).sum(axis=0)
        statistic /= np.square(sample.weights).mean()
        telling[telling] = chdtrc(len(counts) - 1, statistic) < _FALSE_ALARM / len(rates)
    return telling


def _fit_shares(
    n_levels: Array, telling: Array, training: Table, sample: Observations, rows: Rows
) -> list[LevelShares]:
    # Where each level has one row, as with ids, there is nothing to count.
    columns = [j for j in np.flatnonzero(n_levels > _FEW_LEVELS) if _repeats(training.X[:, j])]
    sizes, n_classes = n_levels[columns] + 2, training.n_classes

    def count(table: Table) -> list[Array]:
        return [
            level_counts(
                level_index(table.X[:, j], size - 2), table.codes, table.weights, (size, n_classes)
            )
            for j, size in zip(columns, sizes)
        ]

    if sample.complete or not columns:
        tables = count(training)
    else:
        totals = rows.reduce(count, lambda first, second: list(map(np.add, first, second)))
        tables = [ratio(own, sample.unit) for own in totals]
    shares = []
    for j, counts in zip(columns, tables):
        strength = prior_strength(counts, level_index(training.X[:, j], n_levels[j]), training)
        if strength is not None:
            axes = share_axes(counts)
            terms = np.column_stack(
                [np.ones(n_classes), axes - counts.sum(0) @ axes / counts.sum()]
            )
            counts[-2] *= telling[j]
            shares.append(LevelShares(int(j), terms, counts @ terms, strength))
    return shares


def _repeats(column: Array) -> bool:
    present = column[np.isfinite(column)]
    return len(np.unique(present)) < len(present)
