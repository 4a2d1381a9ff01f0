"""The scores of a search's candidates on one split."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from inspect import signature
from itertools import groupby
from typing import Any

import numpy as np

from .._data.parameters import class_priors
from .._data.rows import Table
from .._data.sparse import SparseRows
from .._data.tables import is_frame, rows_of
from .._decision.posterior import best_class
from .._runtime.arrays import Array, log, spread_out
from .._runtime.chunks import map_rows
from .classifier import GaussianBayes
from .covariance.estimate import Estimate, Shrinkage, SingularCovarianceError
from .leave_one_out import left_out_likelihoods
from .model import GaussianDensities, GaussianSettings
from .statistics import GaussianStatistics

# A scorer needs every class's score for each test row. At most this many are held at once.
_MOST_SCORES = 2**22


@dataclass(frozen=True)
class Scoring:
    """What the splits of one search share. With no ``scorer``, the score is the accuracy."""

    search: object
    X: Any  # as the user holds it
    table: Table
    classes: Array
    scorer: Callable[..., float] | None
    params: dict[str, Any] | None  # routed to the scorer; None to offer it the weights


@dataclass(frozen=True)
class FoldScorer:
    """Scores candidates on the rows ``test``; with None, on each row as it is left out."""

    scoring: Scoring
    test: Array | None
    statistics_of: Callable[[str], GaussianStatistics]

    def scores(self, candidates: list[GaussianSettings]) -> list[float]:
        table = self.scoring.table
        rows = table if self.test is None else table.subset(self.test)
        scores: list[float] = []
        for kind, of_kind in groupby(candidates, lambda settings: settings["kind"]):
            statistics, first = self.statistics_of(kind), None
            known: dict[tuple[str | float, ...], list[float]] = {}
            for pooling, group in groupby(of_kind, lambda settings: settings["pooling"]):
                path = list(group)
                # One covariance is its own pool.
                key = 0.0 if kind == "tied" else pooling, *(own["shrinkage"] for own in path)
                if key not in known and self._can_fit(statistics, path[0]["priors"]):
                    estimate = statistics.estimate(pooling=key[0], ddof=path[0]["ddof"], like=first)
                    first = first or estimate
                    known[key] = self._path_scores(rows, statistics, estimate, path)
                scores += known.get(key, [np.nan] * len(path))
        return scores

    def _can_fit(self, statistics: GaussianStatistics, priors: Any) -> bool:
        n_present = np.count_nonzero(statistics.weight)
        names_classes = isinstance(priors, dict | np.ndarray)
        return bool(n_present >= (len(statistics.weight) if names_classes else 2))

    def _path_scores(
        self,
        rows: Table,
        statistics: GaussianStatistics,
        estimate: Estimate,
        path: list[GaussianSettings],
    ) -> list[float]:
        """The scores of candidates that differ only in shrinkage."""
        scores, present = [np.nan] * len(path), np.flatnonzero(statistics.weight)
        classes = self.scoring.classes[present]
        log_priors = log(class_priors(path[0]["priors"], classes, estimate.moments.weight))
        steps = {i: estimate.shrinkage(settings["shrinkage"]) for i, settings in enumerate(path)}
        steps = {i: step for i, step in steps.items() if estimate.is_usable(step)}

        def finish(likelihoods: Array) -> Array:
            likelihoods += log_priors.reshape(-1, *[1] * (likelihoods.ndim - 1))
            return best_class(likelihoods) if self.scoring.scorer is None else likelihoods

        results = self._results(rows, estimate, list(steps.values()), path[0]["tails"], finish)
        for i, result in zip(steps, results):
            if result is not None and self.scoring.scorer is None:
                scores[i] = _accuracy(present[result] == rows.codes, rows.weights)
            elif result is not None:
                scores[i] = self._ask_scorer(rows, statistics, path[i], result)
        return scores

    def _results(
        self,
        rows: Table,
        estimate: Estimate,
        steps: Sequence[Shrinkage],
        tails: str | float,
        finish: Callable[[Array], Array],
    ) -> Iterator[Array | None]:
        """For each step, ``finish`` of the rows' log likelihoods (K, n), or None if singular."""
        size = 1 if self.scoring.scorer is None else len(estimate.means)
        at_once = max(_MOST_SCORES // (size * len(rows.X)), 1)
        for start in range(0, len(steps), at_once):
            some = steps[start : start + at_once]
            path = estimate.path(some) if self.test is not None and tails == "gaussian" else None
            if path is not None and (results := _scores_along(path, rows.X, finish)) is not None:
                yield from np.moveaxis(results, -2, 0)
            else:
                yield from (self._one_result(rows, estimate, step, tails, finish) for step in some)

    def _one_result(
        self,
        rows: Table,
        estimate: Estimate,
        step: Shrinkage,
        tails: str | float,
        finish: Callable[[Array], Array],
    ) -> Array | None:
        try:
            if self.test is None:
                return finish(left_out_likelihoods(rows, estimate, step, tails))
            density = GaussianDensities.of(estimate, step, tails)
        except SingularCovarianceError:
            return None
        return map_rows(
            lambda X: finish(density.scores(X)), rows.X, density.chunk_rows, rows_first=False
        )

    def _ask_scorer(
        self, rows: Table, statistics: GaussianStatistics, settings: GaussianSettings, scores: Array
    ) -> float:
        """``scores`` (K, n) are those of the classes that the training rows have."""
        scoring, n_rows = self.scoring, len(self.scoring.table.X)
        test = np.arange(n_rows) if self.test is None else self.test
        present = np.flatnonzero(statistics.weight)
        model = _ScoredModel._assembled(scoring.search, scoring.classes, statistics, settings)
        scores = spread_out(scores, present, rows.n_classes, -np.inf)
        params = {name: _of_rows(v, test, n_rows) for name, v in (scoring.params or {}).items()}
        if scoring.params is None and rows.weights is not None:
            params = {"sample_weight": rows.weights}
        try:
            return self._call(model, test, rows.X, rows.codes, scores, params)
        except ValueError:
            absent = np.setdiff1d(np.arange(rows.n_classes), rows.codes)
            if not len(absent):
                raise
        # Log loss must see every class among the labels, so each that is absent gets a row of
        # no weight.
        padded = np.concatenate([np.arange(len(test)), np.zeros_like(absent)])
        params = {name: _of_rows(value, padded, len(test)) for name, value in params.items()}
        is_real = np.arange(len(padded)) < len(test)
        params["sample_weight"] = params.get("sample_weight", 1.0) * is_real
        codes = np.concatenate([rows.codes, absent])
        return self._call(
            model, test[padded], rows.subset(padded).X, codes, scores[:, padded], params
        )

    def _call(
        self,
        model: "_ScoredModel",
        test: Array,
        X: Any,
        codes: Array,
        scores: Array,
        params: dict[str, Any],
    ) -> float:
        scorer, labels = self.scoring.scorer, self.scoring.classes[codes]
        assert scorer is not None
        if is_frame(self.scoring.X):  # a scorer sees the rows as the user holds them
            X = rows_of(self.scoring.X, test)
        X = X.matrix if isinstance(X, SparseRows) else X
        model.remember(X, scores)
        if self.scoring.params is not None or not params:
            return scorer(model, X, labels, **params)
        if "sample_weight" in signature(scorer).parameters:
            try:
                return scorer(model, X, labels, **params)
            except TypeError as error:  # a scorer takes weights even if its metric does not
                if "sample_weight" not in str(error):
                    raise
        return scorer(model, X, labels)


def _scores_along(
    path: tuple[Callable[[Array], Array], int], X: Array, finish: Callable[[Array], Array]
) -> Array | None:
    """``finish`` of the scores along a path, or None if a row is incomplete or overflows."""
    score, chunk_rows = path

    def checked(rows: Array) -> Array:
        if not np.isfinite((scores := score(rows)).sum()):
            raise FloatingPointError
        return finish(scores)

    try:
        return map_rows(checked, X, chunk_rows, rows_first=False)
    except FloatingPointError:
        return None


def _accuracy(is_right: Array, weights: Array | None) -> float:
    if weights is None:
        return np.count_nonzero(is_right) / len(is_right)
    return (is_right * weights).sum() / weights.sum()


def _of_rows(value: Any, rows: Array, n_rows: int) -> Any:
    """Metadata for some of the rows, if it has an entry for each."""
    return np.asarray(value)[rows] if np.shape(value)[:1] == (n_rows,) else value


class _ScoredModel(GaussianBayes):
    """A fold's model that knows its scores on the test rows, and is factored only for others."""

    def remember(self, X: Any, scores: Array) -> None:
        self._known = X, scores

    def _map_scores(
        self, X: Any, decide: Callable[[Array], Array], needs_winner_only: bool = False
    ) -> Array:
        if X is not self._known[0]:
            return super()._map_scores(X, decide, needs_winner_only)
        scores = self._known[1]
        with np.errstate(all="ignore"):
            return decide(best_class(scores) if needs_winner_only else scores.copy()).T
