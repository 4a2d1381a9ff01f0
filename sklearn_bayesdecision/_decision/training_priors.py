"""The priors that a fitted classifier's posteriors reflect.

Posteriors average to their priors: if ``M[i, j]`` is the mean posterior of class ``j`` over the
rows of class ``i``, then ``priors @ M == priors``, however the classifier came by them.

The solution is noisy where few rows are in doubt. So the usual answers, such as the class
frequencies, are tested first, and one of them stands unless the rows refute it. Training rows
flatter a weighted model that overfits, so any other answer is checked out of fold if it can be.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.special import ndtri
from sklearn import discriminant_analysis, naive_bayes
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

from .._base import Estimator, steps_of
from .._data.labels import read_labels
from .._data.tables import rows_of
from .._runtime.arrays import Array

_MAX_ROWS = 20_000  # that are scored, in equal numbers from each class
_N_FOLDS = 3
_FALSE_ALARMS = 0.01  # the chance of refuting the right priors


def training_priors(
    estimator: Any, X: Any, y: Any, sample_weight: Any, refit_params: Mapping[str, Any] | None
) -> Array:
    """Shape (K,). Copies of the estimator are fitted only if ``refit_params`` are given.

    If a class has no rows, nothing can be measured and the priors are the frequencies.
    """
    final, classes = steps_of(estimator)[-1], np.asarray(estimator.classes_).tolist()
    labels = read_labels(y, sample_weight)
    position = {label: k for k, label in enumerate(classes)}
    codes = np.array([position.get(label, -1) for label in labels.classes.tolist()])
    if not (codes >= 0).any():
        raise ValueError(f"y has none of the estimator's classes, {classes}.")
    if (stated := _stated_priors(final)) is not None:
        return stated / stated.sum()

    codes = codes[labels.codes]
    weights = np.ones(len(codes)) if labels.weights is None else labels.weights
    rows = np.flatnonzero((codes >= 0) & (weights > 0))
    frequencies = np.bincount(codes[rows], weights[rows], len(classes))
    if not frequencies.all():
        return frequencies / frequencies.sum()
    usual = [frequencies, np.bincount(codes[rows]), np.ones(len(classes))]
    if isinstance(by_class := getattr(final, "class_weight", None), dict):
        usual.append(frequencies * [by_class.get(label, 1) for label in classes])

    guesses = [guess / guess.sum() for guess in usual]
    scored = _bounded_sample(rows, codes[rows], max(_MAX_ROWS // len(classes), _N_FOLDS))
    proba = estimator.predict_proba(X if len(scored) == len(codes) else _take(X, scored))
    seen = _Posteriors(proba, codes[scored], weights[scored])
    guess = seen.likeliest(guesses)
    measured = seen.corrected(guess)
    priors = guess if seen.look_memorised(measured) else measured
    if refit_params is not None and measured is not guesses[0] and usual[1].min() >= _N_FOLDS:
        with suppress(ValueError, IndexError):  # the estimator may not accept a part of the rows
            proba = _out_of_fold(estimator, X, y, refit_params, scored, codes)
            priors = _Posteriors(proba, codes[scored], weights[scored]).corrected(priors)
    return priors


def _out_of_fold(
    estimator: Any, X: Any, y: Any, params: Mapping[str, Any], scored: Array, codes: Array
) -> Array:
    """Posteriors (m, K) of the ``scored`` rows, from copies that were fitted without them."""
    proba = np.empty((len(scored), len(estimator.classes_)))
    by_row = [name for name, value in params.items() if _length(value) == len(codes)]
    for _, test in StratifiedKFold(_N_FOLDS, shuffle=True, random_state=0).split(
        scored, codes[scored]
    ):
        train = np.delete(np.arange(len(codes)), scored[test])
        own = {**params, **{name: _take(params[name], train) for name in by_row}}
        model = clone(estimator).fit(_take(X, train), _take(y, train), **own)
        proba[test] = model.predict_proba(_take(X, scored[test]))
    return proba


def _length(value: Any) -> int | None:
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    return shape[0] if shape else None


def _stated_priors(model: Any) -> Array | None:
    """The priors of a model that is known to multiply its likelihoods by them.

    An attribute alone proves nothing: ComplementNB has priors that it does not use.
    """
    analyses = (
        discriminant_analysis.LinearDiscriminantAnalysis,
        discriminant_analysis.QuadraticDiscriminantAnalysis,
    )
    if isinstance(model, (Estimator, *analyses)) and hasattr(model, "priors_"):
        return np.asarray(model.priors_, dtype=np.float64)
    if isinstance(model, naive_bayes.GaussianNB):
        return np.asarray(model.class_prior_, dtype=np.float64)
    if isinstance(
        model, naive_bayes.BernoulliNB | naive_bayes.CategoricalNB | naive_bayes.MultinomialNB
    ):
        return np.exp(model.class_log_prior_)
    return None


def _bounded_sample(rows: Array, codes: Array, per_class: int) -> Array:
    """At most ``per_class`` of each class's ``rows``, in order."""
    rng = np.random.default_rng(0)
    groups = np.split(rows[codes.argsort(kind="stable")], np.bincount(codes).cumsum()[:-1])
    return np.sort(np.concatenate([rng.permutation(own)[:per_class] for own in groups]))


def _take(X: Any, rows: Array) -> Any:
    """Rows of any input that a classifier may have accepted, such as a list of texts."""
    if isinstance(X, list | tuple):
        return [X[i] for i in rows.tolist()]
    if hasattr(X, "take") and not isinstance(X, np.ndarray):  # pandas or Arrow
        return X.take(rows)
    return rows_of(X.tocsr() if issparse(X) else X, rows)


class _Posteriors:
    """What the posteriors (n, K) of labelled rows say about the priors behind them."""

    def __init__(self, proba: Array, codes: Array, weights: Array) -> None:
        proba, rows = np.array(proba, dtype=np.float64), np.arange(len(codes))
        shares = weights / np.bincount(codes, weights)[codes]
        class_means = csr_array((shares, (codes, rows)))
        self.error_rates = class_means @ (proba.argmax(axis=1) != codes)  # (K,)
        self.expected_error_rates = class_means @ (1 - proba.max(axis=1))
        # The posteriors less the labels. Their class means, M less the identity, are the rates at
        # which probability flows from each class to the others. Under the priors the flows balance.
        proba[rows, codes] = 0
        proba[rows, codes] = -proba.sum(axis=1)
        self.rates = class_means @ proba  # (K, K)
        proba -= self.rates[codes]
        self.variances = class_means.power(2) @ np.square(proba, out=proba)  # of each rate
        self.one_row = np.bincount(codes, shares**2)  # (K,) a typical row's share of its class

    def look_memorised(self, priors: Array) -> bool:
        """Whether there are far fewer errors than the posteriors themselves expect."""
        return bool(3 * priors @ self.error_rates < priors @ self.expected_error_rates)

    def likeliest(self, guesses: list[Array]) -> Array:
        """The first guess, unless another fits far better."""
        misfits = [self._misfit(guess) for guess in guesses]
        return guesses[int(np.argmin(misfits)) if 2 * min(misfits) < misfits[0] else 0]

    def corrected(self, guess: Array) -> Array:
        """The guess itself, unless the rows refute it."""
        # A class that no row confuses with another shows no variance: allow for one row's worth.
        misfit = self._misfit(guess, noise=guess * self.one_row)
        stands = misfit < ndtri(1 - _FALSE_ALARMS / 2 / len(guess))
        return guess if stands else self._stationary(guess)

    def _misfit(self, priors: Array, noise: Array | float = 0) -> float:
        """The greatest net flow into or out of a class, in standard errors."""
        errors = np.sqrt(priors**2 @ self.variances + noise**2)
        return float((abs(priors @ self.rates) / np.maximum(errors, 1e-12)).max())

    def _stationary(self, guess: Array) -> Array:
        """The priors that balance the flows. A class with under a row's flow follows the guess."""
        flows = self.rates * guess[:, None]
        np.fill_diagonal(flows, 0)
        one_row = guess * self.one_row
        lack = np.maximum(one_row - np.minimum(flows.sum(axis=0), flows.sum(axis=1)), 0)
        added = lack[:, None] * guess + 1e-9 * np.outer(guess, guess)
        flows += added + added.T  # equal in both directions, so the guess balances them
        flows -= np.diag(flows.sum(axis=1))
        # The unknowns are ratios to the guess. Their sum replaces one redundant balance.
        flows[:, 0] = guess
        priors = guess * np.linalg.lstsq(flows.T, np.eye(1, len(guess))[0], rcond=None)[0].clip(0)
        return priors / priors.sum()
