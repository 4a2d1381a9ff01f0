"""Logistic regression: Gaussian classes of one covariance, fitted to the border between them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from .._persistence.saved_form import record
from .._runtime.arrays import Array

_RIDGE = 1.0
_MOST_STEPS = 40


def log_loss(scores: Array, targets: Array) -> tuple[float, Array]:
    """The loss of scores (K, n), and its gradient. A column of targets sums to its row's weight."""
    scores -= scores.max(axis=0)
    slopes = np.exp(np.maximum(scores, -40.0))  # denormal numbers would slow what follows
    sums, weights = slopes.sum(axis=0), targets.sum(axis=0)
    losses = weights * np.log(sums) - np.einsum("kn,kn->n", scores, targets)
    slopes *= weights / sums
    slopes -= targets
    return float(losses.sum(dtype=np.float64)), slopes


@record("linear scores")
@dataclass(frozen=True, eq=False)
class LinearScores:
    coef: Array  # (K, d)
    bias: Array  # (K, 1)

    @classmethod
    def mean_of(cls, models: list[Self]) -> Self:
        coef, bias = zip(*((model.coef, model.bias) for model in models))
        return cls(np.mean(coef, axis=0), np.mean(bias, axis=0))

    def __call__(self, features: Array) -> Array:
        """From features (d, n) to log likelihoods (K, n), up to a term."""
        scores = self.coef @ features
        scores += self.bias
        return scores


def fit_logistic(
    rows: Array, codes: Array, subsets: list[Array], centre: Array, spread: Array
) -> list[LinearScores]:
    """One model for each subset of rows (n, d), with a ridge in units of ``spread``."""
    standard = (rows - centre) / spread
    mean, ridge = standard.mean(axis=0), _RIDGE / len(rows)
    standard -= mean
    # In whitened coordinates, L-BFGS needs tens of steps and not thousands.
    variances, axes = np.linalg.eigh(standard.T.astype(np.float64) @ standard / len(rows))
    variances = variances.clip(0) + 20 * ridge
    whitener, penalty = axes / np.sqrt(variances), np.append(ridge / variances, 0.0)
    white = np.vstack([whitener.T @ standard.T, np.ones(len(rows))]).astype(np.float32)
    models, weights = [], np.zeros((codes.max() + 1, len(white)))
    for subset in subsets:
        weights = _minimise(white[:, subset], codes[subset], penalty, weights)
        coef = weights[:, :-1] @ whitener.T
        bias = weights[:, -1] - coef @ (mean + centre / spread)
        models.append(
            LinearScores((coef / spread).astype(rows.dtype), bias[:, None].astype(rows.dtype))
        )
    return models


def _minimise(columns: Array, codes: Array, penalty: Array, start: Array) -> Array:
    """Weights (K, d) for columns (d, n). The classes' frequencies are kept out of them."""
    targets = (np.arange(len(start))[:, None] == codes) / np.float32(len(codes))
    targets = targets.astype(np.float32)
    log_priors = np.log(targets.sum(axis=1, keepdims=True))

    def objective(x: Array) -> tuple[float, Array]:
        weights = x.reshape(start.shape)
        loss, slopes = log_loss(weights.astype(np.float32) @ columns + log_priors, targets)
        gradient = slopes @ columns.T + penalty * weights
        return loss + (penalty * weights**2).sum() / 2, gradient.ravel()

    options = {"maxiter": _MOST_STEPS, "ftol": 1e-6}
    found = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape)
