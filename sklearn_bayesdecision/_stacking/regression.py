"""The most probable coefficients of class scores under a Gaussian prior, and their left-out scores.

Each fit tries ever weaker priors, and stops when the leave-one-out loss rises. The design (M, n) is
float32 and whitened, so that the prior's precision is a multiple of the identity.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._decision.posterior import log_posterior, posterior
from .._runtime.arrays import Array
from .member import JUDGED_ROWS, Labelled, inverse_cholesky, triangular_product

_TRIAL_ROWS = 1024
_MOST_STEPS = 8
_TOLERANCE = 0.002  # twice the fall in the summed loss that a further step promises
_LARGEST_MOVE = 8.0  # of a score in one step


class Solution(NamedTuple):
    coef: Array  # (K, M)
    precision: float  # of the prior
    left_out: Array  # (K, n)


def curvatures(proba: Array) -> Array:
    """One curvature (n,) of the log loss for all classes: exact for two, typical for more."""
    rivals = min(len(proba) - 1, max(len(proba) ** 0.5, 2))  # that share a row's uncertainty
    return (1 - np.square(proba).sum(axis=0)) / rivals


def _gram(design: Array, weights: Array) -> Array:
    scaled = design * np.sqrt(weights.clip(0)).astype(np.float32)
    return scaled @ scaled.T


def _whitener(gram: Array, precision: float) -> Array:
    return inverse_cholesky(gram + np.float32(precision) * np.eye(len(gram), dtype=np.float32))


def _left_out(
    design: Array, whitener: Array, scores: Array, pulls: Array, weights: Array, rows: slice
) -> Array:
    """The scores (K, n) of ``rows`` after one Newton step that takes each one's own term away.

    That is exact for squared loss (Rad and Maleki, 2020). A row ``pulls`` (K, n) on its scores
    with minus its loss's gradient, and has ``weights`` (n,) in the Gram matrix.
    """
    white = triangular_product(whitener, design[:, rows])
    variances = np.einsum("mn,mn->n", white, white)
    return scores[:, rows] - pulls[:, rows] * variances / (1 - weights[rows] * variances).clip(1e-3)


def least_squares(design: Array, rows: Labelled, precisions: Iterable[float]) -> Solution:
    """Regress the class indicators, less the classes' shares."""
    weights = rows.weights.astype(np.float32)
    targets = rows.indicators - rows.shares[:, None].astype(np.float32)
    gram, moments = _gram(design, weights), (targets * weights) @ design.T
    trial, best = rows.head(_TRIAL_ROWS).weights, None
    for precision in precisions:
        whitener = _whitener(gram, precision)
        coef = moments @ whitener.T @ whitener
        scores = coef @ design[:, :JUDGED_ROWS]
        state = (
            whitener,
            scores,
            (targets[:, :JUDGED_ROWS] - scores) * weights[:JUDGED_ROWS],
            weights,
        )
        left_out = _left_out(design, *state, slice(len(trial)))
        loss = np.square(left_out - targets[:, : len(trial)]).sum(axis=0) @ trial
        if best is not None and loss > best[0]:
            break
        best = loss, Solution(coef, precision, left_out), state
    assert best is not None
    return _with_all_judged(design, *best[1:])


def logistic(design: Array, rows: Labelled, precisions: Iterable[float]) -> Solution:
    """Laplace's approximation for the softmax of the scores plus the classes' log shares."""
    weights, targets = rows.weights.astype(np.float32), rows.indicators
    offsets = np.log(rows.shares)[:, None].astype(np.float32)
    coef = np.zeros((len(targets), len(design)), dtype=np.float32)
    trial, best = rows.head(_TRIAL_ROWS), None
    n_trial = len(trial.codes)
    gram = _gram(design[:, :n_trial], trial.weights * curvatures(rows.shares[:, None]))
    gram *= len(weights) / n_trial
    for precision in precisions:
        coef, scores = _descend(design, targets, weights, offsets, coef, gram, precision)
        proba = posterior(scores + offsets)
        gram = _gram(design, in_gram := weights * curvatures(proba))
        state = _whitener(gram, precision), scores, (targets - proba) * weights, in_gram
        left_out = _left_out(design, *state, slice(n_trial))
        loss = -(log_posterior(left_out + offsets) * trial.indicators).sum(axis=0) @ trial.weights
        if best is not None and loss > best[0]:
            break
        best = loss, Solution(coef, precision, left_out), state
    assert best is not None
    return _with_all_judged(design, *best[1:])


def _with_all_judged(design: Array, solution: Solution, state: tuple[Array, ...]) -> Solution:
    whitener, scores, pulls, weights = state
    rest = slice(solution.left_out.shape[1], min(design.shape[1], JUDGED_ROWS))
    others = _left_out(design, whitener, scores, pulls, weights, rest)
    return solution._replace(left_out=np.hstack([solution.left_out, others], dtype=np.float64))


def _descend(
    design: Array,
    targets: Array,
    weights: Array,
    offsets: Array,
    coef: Array,
    gram: Array,
    precision: float,
) -> tuple[Array, Array]:
    """Conjugate gradients from ``coef``, preconditioned by ``gram``: the result, and scores."""
    whitener, scores = _whitener(gram, precision), coef @ design
    direction, previous, previous_size = np.zeros_like(coef), np.zeros_like(coef), np.inf
    for _ in range(_MOST_STEPS):
        proba = posterior(scores + offsets)
        descent = ((targets - proba) * weights) @ design.T - precision * coef
        natural = descent @ whitener.T @ whitener
        size = float(np.vdot(descent, natural))
        if size < _TOLERANCE:
            break
        momentum = max(size - float(np.vdot(previous, natural)), 0) / previous_size  # Polak-Ribiere
        direction = natural + momentum * direction
        move = direction @ design
        moved = proba * move
        spread = (moved * move).sum(axis=0) - np.square(moved.sum(axis=0))
        curvature = spread.clip(0) @ weights + precision * np.vdot(direction, direction)
        step = float(np.vdot(descent, direction) / curvature)
        step /= max(abs(step) * float(abs(move).max()) / _LARGEST_MOVE, 1)
        coef, scores = coef + step * direction, scores + step * move
        previous, previous_size = descent, size
    return coef, scores
