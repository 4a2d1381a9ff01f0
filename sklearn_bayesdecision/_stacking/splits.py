"""The training and test rows of the user's splits, in memory or in Dask."""

from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold

from .._data.factorize import factorize
from .._data.parameters import integer
from .._data.rows import Rows, Table
from .._kernel.sample import class_totals
from .._runtime.arrays import Array

# Each part of a Dask table: the class of every row, which rows are kept, and those rows.
_Parts = list[tuple[Array, Array, Table]]


def checked_cv(cv: Any) -> Any:
    """A number of folds, a splitter, or a list of splits."""
    if isinstance(cv, Integral):
        return integer("cv", cv, 2)
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(
            f"cv must be a number of folds, a splitter or a list of splits; got {cv!r}."
        )
    return cv if hasattr(cv, "split") else list(cv)


def split_tables(
    cv: Any, X: Any, rows: Rows, groups: Any, most_rows: int
) -> tuple[int, Iterator[tuple[Table, Table]]]:
    """The number of splits, and each one's two tables. Of Dask's rows, about ``most_rows`` come."""
    if isinstance(rows, Table):
        codes, table, positions = rows.codes, rows, np.arange(len(rows.codes))
    else:
        codes, table, positions = _thinned(rows, most_rows)
        X = np.empty((len(codes), 0))
    if groups is not None:
        groups = np.asarray(groups)
        if groups.shape != codes.shape:
            raise ValueError(f"groups must have shape {codes.shape}; got {groups.shape}.")
    if isinstance(cv, int):
        labels, groups = factorize(groups)
        if len(labels) < 2:
            raise ValueError("groups must hold at least two groups, so that one can be held out.")
        cv = GroupKFold(min(cv, len(labels)))
    splits = cv if isinstance(cv, list) else list(cv.split(X, codes, groups))
    if not splits:
        raise ValueError(
            "cv gave no splits. A generator of splits serves only one fit: use a list."
        )

    def subset(indices: Any) -> Table:
        chosen = positions[np.asarray(indices)] if len(indices) else positions[:0]
        return table.subset(chosen[chosen >= 0])

    return len(splits), ((subset(train), subset(test)) for train, test in splits)


def _thinned(rows: Rows, most_rows: int) -> tuple[Array, Table, Array]:
    """Every row's class, an even sample of each class, and every row's position in it or -1."""
    counts = class_totals(rows)[0]
    steps = np.ceil(counts * rows.n_classes / most_rows).astype(int).clip(1)
    parts: _Parts = rows.reduce(partial(_thin, steps), list.__add__)
    codes, kept, tables = zip(*parts)
    is_kept = np.concatenate(kept)
    X, kept_codes, weights = map(np.concatenate, zip(*((t.X, t.codes, t.weights) for t in tables)))
    table = Table(X, kept_codes, weights, rows.n_classes)
    return np.concatenate(codes), table, np.where(is_kept, is_kept.cumsum() - 1, -1)


def _thin(steps: Array, table: Table) -> _Parts:
    own = steps[table.codes]
    is_kept = np.random.default_rng(len(own)).random(len(own)) * own < 1
    kept = table.take(np.flatnonzero(is_kept))
    weights = own[is_kept] * (1.0 if kept.weights is None else kept.weights)
    return [(table.codes, is_kept, Table(kept.X, kept.codes, weights, table.n_classes))]
