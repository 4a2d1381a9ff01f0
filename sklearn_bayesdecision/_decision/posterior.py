"""From class-major scores (K, ...) to posteriors and labels, once for all models."""

import numpy as np

from .._runtime.arrays import Array, log

# The least score that is reported. Sums of a few of them are still finite.
LOWEST = -float(np.finfo(np.float64).max) / 4
# Reducing over the classes is slow along a contiguous axis that is shorter than this.
LONG_AXIS = 48


def by_class(scores: Array) -> Array:
    """From scores (n, K) to (K, n), in the memory order that suits the steps here."""
    return scores.T if scores.shape[1] >= LONG_AXIS else np.ascontiguousarray(scores.T)


def _softmax(scores: Array) -> tuple[Array, Array]:
    """Overwrite ``scores`` with their softmax. Gives their maxima, and the sums below those."""
    top = np.maximum.reduce(scores)
    scores -= top
    np.exp(scores, out=scores)
    total = np.add.reduce(scores)
    scores /= total
    return top, total


def posterior(scores: Array) -> Array:
    """The softmax over classes. Overwrites ``scores``."""
    if len(scores) != 2 or scores.size < 512:
        _softmax(scores)
        return scores
    with np.errstate(over="ignore", invalid="ignore"):  # two classes need one exponential
        odds = np.exp(scores[1] - scores[0])
        np.reciprocal(1 + odds, out=scores[0])
        np.fmin(odds * scores[0], 1.0, out=scores[1])  # infinite odds give NaN, and then 1
    return scores


def normalise(scores: Array) -> Array:
    """Overwrite log joint densities (K, n) with posteriors, and give the log marginals (n,)."""
    top, total = _softmax(scores)
    return top + np.log(total)


def log_posterior(scores: Array) -> Array:
    """The log softmax, exact for the winner too, however sure it is. Overwrites ``scores``."""
    scores -= scores.max(axis=0)
    winners = scores == 0
    rest = (np.exp(scores) - winners).sum(axis=0) + (winners.sum(axis=0) - 1)
    scores -= np.log1p(rest)
    return scores


def log_odds(scores: Array) -> Array:
    """Each class's log odds against the rest, exact however sure it is. Overwrites ``scores``."""
    scores -= scores.max(axis=0)
    is_best, odds = scores == 0, np.exp(scores)
    odds -= is_best
    rivals = odds.sum(axis=0) + (is_best.sum(axis=0) - 1)  # of a winner
    rest = np.subtract(~is_best, odds, out=odds)
    rest += rivals
    rest = log(rest)
    if (underflows := rivals < 1e-300).any():  # those are summed in logs
        own, best = scores[:, underflows], is_best[:, underflows]
        rest[:, underflows] = np.where(best, log_sum_exp(np.where(best, -np.inf, own)), 0.0)
    scores -= rest
    return scores


def decision_values(scores: Array) -> Array:
    """The log odds of the second of two classes, or of each of more against the rest."""
    return scores[1] - scores[0] if len(scores) == 2 else log_odds(scores)


def log_sum_exp(scores: Array, axis: int = 0) -> Array:
    top = np.maximum(scores.max(axis=axis, keepdims=True), np.finfo(np.float64).min)
    return log(np.exp(scores - top).sum(axis=axis)) + top.squeeze(axis)


def as_scores(margins: Array) -> Array:
    """Scores for every class, where two classes may have had one margin between them."""
    return np.concatenate([np.zeros_like(margins), margins]) if len(margins) == 1 else margins


def best_class(scores: Array) -> Array:
    """``scores.argmax(axis=0)``, without the transposed copy that numpy would make."""
    if len(scores) <= 2:  # one row is a margin between two classes
        return (scores[-1] > (scores[0] if len(scores) == 2 else 0)).view(np.uint8)
    if scores.size < 2048 or scores.strides[0] == scores.itemsize:
        return scores.argmax(axis=0)
    countdown = np.arange(len(scores), 0, -1, dtype=np.min_scalar_type(len(scores)))
    is_best = (scores == scores.max(axis=0)).view(np.uint8)
    return len(scores) - (is_best * countdown.reshape(-1, *[1] * (scores.ndim - 1))).max(axis=0)
