"""The log-linear pool: a non-negative weight for each member and a bias for each class."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from .._decision.posterior import log_posterior
from .._runtime.arrays import Array
from .member import inverse_cholesky

_WEIGHT_PRECISION = 10.0  # of the Gaussian prior around equal weights that sum to 1
_BIAS_PRECISION = 3.0
_BIAS_RANGE = 50.0  # the solver keeps everything non-negative, so biases are shifted by this
_SLIGHT_SHARE = 0.04


class Judged(NamedTuple):
    """The members' scores of rows that they were not fitted on."""

    scores: Array  # (M, K, n)
    codes: Array  # (n,)
    weights: Array  # (n,)
    shares: Array  # (K,) of the classes among such rows
    handicaps: Array | float = 0.0  # (K, n) very low for a class that a row's split lacks

    def log_posteriors(self, weights: Array, biases: Array) -> Array:
        offsets = (biases + np.log(self.shares))[:, None] + self.handicaps
        return log_posterior(np.einsum("m,mkn->kn", weights, self.scores) + offsets)

    def loss(self, log_posteriors: Array) -> float:
        return -float(log_posteriors[self.codes, np.arange(len(self.codes))] @ self.weights)


def fit_pool(judged: Judged) -> tuple[Array, Array]:
    """The most probable weights (M,) and biases (K,). A member with a slight share gets none."""
    # Uneven weights carry less evidence than their sum (Kish's effective sample size).
    worth = judged.weights.sum() / max(judged.weights @ judged.weights, judged.weights.sum(), 1e-9)
    centred = judged.scores - judged.scores.mean(axis=1, keepdims=True)
    judged = judged._replace(scores=centred, weights=worth * judged.weights)
    n_members, n_classes = judged.scores.shape[:2]
    equal = np.full(n_members, 1 / n_members)
    weights, biases = _newton(judged, equal, equal, np.zeros(n_classes))
    kept = weights >= _SLIGHT_SHARE * weights.sum()
    if kept.any() and weights[~kept].any():
        fewer = judged._replace(scores=judged.scores[kept])
        weights[kept], biases = _newton(fewer, equal[kept], weights[kept], biases)
        weights[~kept] = 0
    return weights, biases


def _newton(judged: Judged, centre: Array, weights: Array, biases: Array) -> tuple[Array, Array]:
    scores, m = judged.scores, len(weights)
    flat, targets = scores.reshape(m, -1), judged.codes == np.arange(len(biases))[:, None]
    precisions = np.repeat([_WEIGHT_PRECISION, _BIAS_PRECISION], [m, len(biases)])
    shift = np.repeat([0, _BIAS_RANGE], [m, len(biases)])
    centre, point = np.append(centre, 0 * biases), np.append(weights, biases)

    def objective(point: Array) -> tuple[float, Array]:
        logs = judged.log_posteriors(point[:m], point[m:])
        return judged.loss(logs) + precisions @ np.square(point - centre) / 2, logs

    value, logs = objective(point)
    for _ in range(30):
        proba = np.exp(logs)
        mass, errors = proba * judged.weights, (proba - targets) * judged.weights
        gradient = np.append(flat @ errors.ravel(), errors.sum(axis=1))
        gradient += precisions * (point - centre)
        # The Hessian is the covariance, under the posteriors, of the scores and the indicators.
        means = np.vstack([np.einsum("mkn,kn->mn", scores, proba), proba])
        weighted = scores * mass
        cross = weighted.sum(axis=2)
        products = [[weighted.reshape(m, -1) @ flat.T, cross], [cross.T, np.diag(mass.sum(axis=1))]]
        hessian = np.block(products) - means * judged.weights @ means.T + np.diag(precisions)
        whitener = inverse_cholesky(hessian)
        root = whitener @ hessian
        step = nnls(root, root @ (point + shift) - whitener @ gradient, maxiter=30 * len(root))[0]
        step -= point + shift
        for _ in range(12):
            trial, trial_logs = objective(point + step)
            if trial <= value:
                break
            step /= 2
        else:
            break
        point, gain, value, logs = point + step, value - trial, trial, trial_logs
        if gain < 0.02:
            break
    return point[:m].clip(0), point[m:]
