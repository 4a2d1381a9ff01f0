"""Fit the context stage's weights to held-out evidence, by the logistic loss."""

from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr

from .._runtime.arrays import Array, log
from .logistic import log_loss

# Labelled pixels count as independent if they lie in different cells of this side.
_CELL_SIDE = 16
_RIDGE, _BIAS_RIDGE, _BLIND_BIAS_RIDGE = 3.0, 0.3, 30.0
# The bounds on a weight at the widest sigma; the upper one holds if no stroke reaches a border.
_LEAST_WEIGHT, _MOST_BLIND_WEIGHT = -0.3, 0.1
# That of two classes, one with a twentieth of the pixels.
_USUAL_ENTROPY = 0.2
# Strokes reach borders if this share of their pixels lies in small cells with another class.
_ENOUGH_BORDERS, _BORDER_CELL = 0.005, 8
# Labelled pixels that weigh as much as one that is independent, in judging how sure to be.
_PIXELS_PER_TRIAL = 16


def fit_weights(
    versions: Array, codes: Array, positions: Array, priors: Array, default: Array
) -> tuple[Array, Array]:
    """Weights (S, M) near ``default``, and a bias (K,) to add to the log priors.

    The evidence has shape (versions, S, M, K - 1, n). All versions count towards the members'
    shares, but only the first, from the images as they are, towards how sure the result is.
    """
    versions = versions.reshape(len(versions), default.size, *versions.shape[3:])
    n_cells = len(np.unique(_cells(positions, _CELL_SIDE) * len(priors) + codes))
    # A bias moves borders and wide smoothing blurs them, which strokes far from them cannot show.
    n_near = _count_near_borders(codes, positions)
    is_blind = n_near < _ENOUGH_BORDERS * len(codes)
    n_cells += n_near // _BORDER_CELL
    ridges = np.array([_RIDGE, _BLIND_BIAS_RIDGE if is_blind else _BIAS_RIDGE]) / n_cells
    # The widest mean may be subtracted, which measures local contrast.
    bounds = np.tile([0.0, np.inf], (*default.shape, 1))
    bounds[-1] = _LEAST_WEIGHT, _MOST_BLIND_WEIGHT if is_blind else np.inf
    # A few pixels without an error do not make a class certain. This is Laplace's rule of
    # succession, made to fade faster: many pixels hold enough real errors to calibrate by.
    n_trials = len(codes) / _PIXELS_PER_TRIAL
    fit = partial(_minimise, priors, ridges, 1 / (2 + n_trials + (n_trials / 12) ** 3))
    terms, all_codes = np.concatenate(list(versions), axis=2), np.tile(codes, len(versions))
    weights, bias = fit(terms, all_codes, default.ravel(), bounds.reshape(-1, 2))
    if len(versions) > 1:
        pooled = np.tensordot(weights.astype(np.float32), versions[0], 1)[None]
        scale, bias = fit(pooled, codes, np.ones(1), [(0, np.inf)])
        weights = weights * scale
    return weights.reshape(default.shape), bias


def _cells(positions: Array, side: int) -> Array:
    """A number for the cell of each position (n, 1 + ndim)."""
    cells = np.vstack([positions[:, 0], positions[:, 1:].T // side])
    return np.ravel_multi_index(tuple(cells), cells.max(axis=1) + 1)


def _count_near_borders(codes: Array, positions: Array) -> int:
    numbers = _cells(positions, _BORDER_CELL)
    _, firsts, cells = np.unique(numbers, return_index=True, return_inverse=True)
    is_mixed = np.bincount(cells, codes != codes[firsts][cells]) > 0
    return int(is_mixed[cells].sum())


def _minimise(
    priors: Array,
    ridges: Array,
    doubt: float,
    terms: Array,
    codes: Array,
    default: Array,
    bounds: Any,
) -> tuple[Array, Array]:
    """Weights (J,) for terms (J, K - 1, n), and a bias (K,), each with its ridge."""
    n_terms, n_classes, n = len(terms), len(priors), len(codes)
    counts = np.bincount(codes, minlength=n_classes)
    shares = np.where(counts > 0, priors, 0.0) / priors[counts > 0].sum()
    targets = (1 - doubt) * (np.arange(n_classes)[:, None] == codes) + doubt * shares[:, None]
    # Where all classes but one are rare the loss is tiny, and the ridge would outweigh it.
    emphasis = max(_USUAL_ENTROPY / max(entr(shares).sum(), 1e-9), 1.0)
    targets = (targets * (emphasis * shares[codes] / counts[codes])).astype(np.float32)
    offsets, flat = np.maximum(log(shares), -50.0), terms.reshape(n_terms, -1)
    start = np.r_[default, np.zeros(n_classes)]
    ridge = np.repeat(ridges, [n_terms, n_classes])

    def objective(x: Array) -> tuple[float, Array]:
        scores = np.zeros((n_classes, n), np.float32)
        scores[1:] = (x[:n_terms].astype(np.float32) @ flat).reshape(-1, n)
        scores += (x[n_terms:] + offsets).astype(np.float32)[:, None]
        loss, slopes = log_loss(scores, targets)
        gradient = np.concatenate([flat @ slopes[1:].ravel(), slopes.sum(axis=1)])
        return loss + ridge @ (x - start) ** 2, gradient + 2 * ridge * (x - start)

    bounds = [*bounds, *[(-np.inf, np.inf)] * n_classes]
    options = {"maxiter": 60, "ftol": 1e-6}
    x = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return x[:n_terms], x[n_terms:]
