"""The work of one cross-validation: each fold's moments, and its candidates' scores."""

from collections.abc import Callable
from functools import reduce
from inspect import signature
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from .._data.parameters import class_priors
from .._data.rows import Table
from .._data.tables import is_frame, rows_of
from .._decision.posterior import best_class
from .._runtime.arrays import Array, log
from .._runtime.chunks import map_rows
from .base import gather_moments
from .classifier import GaussianBayes
from .estimation import DenseEstimate, Estimate, SingularCovarianceError, estimate
from .moments import KINDS, FullMoments, Moments
from .shrinkage_path import path_scorer
from .summarise import refuse_unsquarable, summarise


class FoldMoments:
    """Training moments for each split: merged from the test folds' where those tile the rows."""

    def __init__(self, table: Table, splits: list[tuple[Array, Array]], kinds: set[str]) -> None:
        self.table, self.splits = table, splits
        self.richest = KINDS[next(iter(kinds))] if len(kinds) == 1 else FullMoments
        self.parts: list[Moments] = []
        part_size = np.prod(self.richest.scatter_shape(table.n_classes, table.n_features))
        if _tile(splits, len(table.X)) and len(splits) * part_size < max(table.X.size, 2**24):
            self.parts = [summarise(table.take(test), self.richest) for _, test in splits]
        if sum(part.count.sum() for part in self.parts) < table.n_rows:  # holes, or no tiling
            self.parts = []
        merge = self.richest.merge
        self.before = list(accumulate(self.parts, merge))
        self.after = list(accumulate(self.parts[::-1], merge))[::-1]
        if self.parts:
            refuse_unsquarable(self.before[-1])

    def of_all(self, kind: str) -> Moments:
        return _reduced(self.before[-1], kind) if self.parts else gather_moments(self.table, kind)

    def of_fold(self, i: int) -> Callable[[str], Moments]:
        if self.parts:
            merged = reduce(self.richest.merge, self.before[:i][-1:] + self.after[i + 1 :][:1])
            return lambda kind: _reduced(merged, kind)
        train = self.table.take(self.splits[i][0])
        return lambda kind: gather_moments(train, kind)


def _tile(splits: list[tuple[Array, Array]], n_rows: int) -> bool:
    """Whether each row is tested once, and trains in every other split."""

    def cover(parts: Any) -> bool:
        rows = np.concatenate(parts)
        return len(rows) == n_rows and bool(np.bincount(rows, minlength=n_rows).all())

    return len(splits) > 1 and cover([test for _, test in splits]) and all(map(cover, splits))


def _reduced(moments: Moments, kind: str) -> Moments:
    return moments.reduced_to(KINDS[kind]) if isinstance(moments, FullMoments) else moments


class Fold:
    """Scores candidates on the rows ``test``. With no scorer, the score is the accuracy."""

    def __init__(
        self,
        search: Any,
        X: Any,
        table: Table,
        classes: Array,
        test: Array,
        moments_of: Callable[[str], Moments],
        scorer: Any,
    ) -> None:
        self.search, self.classes = search, classes
        self.moments_of, self.scorer = moments_of, scorer
        self.test = table.take(test)
        # A scorer sees the rows as the user holds them.
        self.given = rows_of(X, test) if scorer is not None and is_frame(X) else self.test.X

    def scores(self, candidates: list[dict[str, Any]]) -> list[float]:
        scores: list[float] = []
        for kind, of_kind in groupby(candidates, lambda settings: settings["kind"]):
            moments = self.moments_of(kind)
            for position, (_, group) in enumerate(groupby(of_kind, lambda s: s["pooling"])):
                path = list(group)
                repeats = kind == "tied" and position > 0  # one covariance is its own pool
                scores += scores[-len(path) :] if repeats else self._path_scores(moments, path)
        return scores

    def _path_scores(self, moments: Moments, path: list[dict[str, Any]]) -> list[float]:
        """The scores of candidates that differ only in shrinkage."""
        scores, shared = [np.nan] * len(path), path[0]
        present = np.flatnonzero(moments.weight)
        if len(present) < 2 or (
            len(present) < len(self.classes) and _names_classes(shared["priors"])
        ):
            return scores
        moments = moments.select(present)
        priors = class_priors(shared["priors"], self.classes[present], moments.weight)
        fitted = estimate(moments, shared["pooling"], shared["ddof"])
        amounts = np.array([fitted.amounts(settings["shrinkage"]) for settings in path])
        usable = np.flatnonzero(~(fitted.singular & (amounts == 0)).any(axis=1))
        for i, likelihoods in zip(usable, self._likelihoods(fitted, amounts[usable])):
            if likelihoods is None:
                continue
            if self.scorer is None:
                right = present[best_class(likelihoods + log(priors)[:, None])] == self.test.codes
                scores[i] = self._mean(right)
            else:
                model = _ScoredModel._assembled(
                    self.search, self.classes[present], moments, path[i]
                )
                model.remember(self.given, likelihoods)
                scores[i] = self._call_scorer(model)
        return scores

    def _likelihoods(self, fitted: Estimate, amounts: Array) -> Any:
        """For each row of ``amounts``, the test rows' scores (K, n), or None if singular."""
        X = self.test.X
        if (
            isinstance(fitted, DenseEstimate)
            and len(fitted.standard) > 1
            and len(amounts) > 1
            and fitted.frame.rank
        ):
            score, chunk_rows = path_scorer(fitted, amounts)
            path = map_rows(score, X, chunk_rows, rows_first=False)
            if np.isfinite(path.sum()):
                yield from path.swapaxes(0, 1)
                return
        for own in amounts:
            try:
                gaussians = fitted.gaussians(own)
            except SingularCovarianceError:
                yield None
            else:
                yield map_rows(gaussians.scores, X, gaussians.chunk_rows, rows_first=False)

    def _mean(self, right: Array) -> float:
        weights = self.test.weights
        return (
            np.count_nonzero(right) / len(right)
            if weights is None
            else (right * weights).sum() / weights.sum()
        )

    def _call_scorer(self, model: GaussianBayes) -> float:
        # A scorer made by scikit-learn takes the weights if its metric does.
        metric = getattr(self.scorer, "_score_func", self.scorer)
        weighted = self.test.weights is not None and "sample_weight" in signature(metric).parameters
        extra = {"sample_weight": self.test.weights} if weighted else {}
        return self.scorer(model, self.given, self.classes[self.test.codes], **extra)


def _names_classes(priors: Any) -> bool:
    return isinstance(priors, dict | np.ndarray)


class _ScoredModel(GaussianBayes):
    """A fold's model that knows its scores on the test rows, and is factored only for others."""

    def remember(self, X: Any, likelihoods: Array) -> None:
        self._known = X, likelihoods

    def _map_scores(self, X: Any, decide: Callable[[Array], Array]) -> Array:
        if X is not self._known[0]:
            return super()._map_scores(X, decide)
        return decide(self._known[1] + log(self.priors_)[:, None]).T
