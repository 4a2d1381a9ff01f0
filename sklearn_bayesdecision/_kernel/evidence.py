"""Split any model's scores among the columns, by revealing the columns one at a time.

A column's part is the change of the scores when it is revealed, averaged over one order and its
reverse. That is its Shapley value wherever no more than two columns interact.
"""

from collections.abc import Callable

import numpy as np

from .._runtime.arrays import Array
from .._runtime.chunks import row_slices

_SINGLE_STEPS = 96
_SHARED_STEPS = 32


def revealed_evidence(
    scores: Callable[[Array], Array],
    X: Array,
    hidden: Array,
    silent: Array,
    order: Array,
    chunk_rows: int,
) -> Array:
    """Each column's part (d, K, n) of ``scores(X) - scores(hidden)``.

    ``hidden`` (d,) is the row that tells nothing, and ``silent`` (n, d) marks the values that add
    0. ``order`` lists the columns that count, the most relevant first. Far down a long list,
    columns are revealed in groups, and share their group's part equally.
    """
    n_rows, n_columns = X.shape
    steps = np.arange(len(order))
    if len(order) > _SINGLE_STEPS + _SHARED_STEPS:
        rest = steps[_SINGLE_STEPS:] - _SINGLE_STEPS
        steps[_SINGLE_STEPS:] = _SINGLE_STEPS + rest * _SHARED_STEPS // len(rest)
    n_steps = steps.max(initial=0) + 1
    step_of = np.full(n_columns, n_steps - 1)
    step_of[order] = steps
    before = step_of < np.arange(n_steps + 1)[:, None]
    revealed = np.concatenate([before, ~before[1:-1]])  # (2 * n_steps, d)

    pieces = []
    for piece in row_slices(n_rows * len(revealed), chunk_rows):
        rows, stages = np.divmod(np.arange(piece.start, piece.stop), len(revealed))
        pieces.append(scores(np.where(revealed[stages] | silent[rows], X[rows], hidden)))
    path = np.concatenate(pieces, axis=1).reshape(-1, n_rows, len(revealed))
    path -= path.mean(axis=0)
    forward = path[..., : n_steps + 1]
    backward = np.concatenate([forward[..., -1:], path[..., n_steps + 1 :], forward[..., :1]], 2)
    parts = (np.diff(forward) - np.diff(backward)) / 2  # (K, n, n_steps)

    speaks = ~silent[:, order]
    sharers = speaks @ (steps[:, None] == np.arange(n_steps)).astype(np.float64)
    evidence = np.zeros((n_columns, len(path), n_rows))
    evidence[order] = (parts[..., steps] * (speaks / sharers[:, steps].clip(1))).transpose(2, 0, 1)
    return evidence
