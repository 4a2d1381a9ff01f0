"""Least squares on sparse rows that stay sparse."""

from copy import copy
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from .._data.sparse import SparseRows
from .._decision.affine import Affine
from .._gaussian.accumulator import membership
from .._gaussian.covariance.span import products
from .._runtime.arrays import Array, ratio, spread_out
from .._runtime.chunks import CHUNK_VALUES, map_chunks, row_slices, run_chunks
from .._runtime.memory import require_memory
from .least_squares import (
    WELL_CONDITIONED,
    has_mixed_units,
    is_hidden_by_means,
    least_squares,
    mean_targets,
    scored_classes,
    varies,
    weights_on_rows,
)
from .sparse_statistics import DENSE_SHARE, SparseStatistics

# Without a penalty the rows' products may be singular, and are factored twice.
_COPIES_OF_GRAM, _COPIES_UNPENALISED = 3, 8
_COMMON = 0.5  # a column with values in more of the weight may have a mean beyond its spread
_RESIDUAL = 1e-12  # at which conjugate gradients stop, over the first one
_FEWEST_STEPS = 24  # in which they may get there
_LEEWAY = 100  # by which they may lag behind the pace that would get there in time


def sparse_least_squares(statistics: SparseStatistics, alpha: float, fit_intercept: bool) -> Affine:
    """What ``least_squares`` gives for their moments, to which ill-conditioned rows fall back."""
    is_used = np.bincount(statistics.columns, minlength=statistics.n_features) > 0
    narrow = _solve(statistics.with_columns(is_used), alpha, fit_intercept)
    coef, centre = (spread_out(v.T, is_used, len(is_used)).T for v in (narrow.coef, narrow.centre))
    return Affine(coef, narrow.bias, centre)


def _solve(statistics: SparseStatistics, alpha: float, fit_intercept: bool) -> Affine:
    weight, codes = statistics.weight, statistics.codes
    rows = _CentredRows(statistics.matrix, statistics.weights, fit_intercept)
    scored = np.arange(len(weight))[scored_classes(len(weight))]
    bias = mean_targets(weight)[scored] * fit_intercept
    targets = rows.roots[:, None] * (np.where(codes[:, None] == scored, 1.0, -1.0) - bias)
    active = varies(rows.squares, rows.centre, weight)
    if active.any() and not has_mixed_units(rows.squares[active], alpha):
        factors = active / (1.0 if alpha else np.sqrt(np.where(active, rows.squares, 1.0)))
        if (factors != 1).any():
            rows.scale(factors)
        coef = _by_conjugate_gradients(rows, targets, alpha)
        if coef is None and len(codes) < statistics.n_features:
            coef = _by_products(rows, targets, alpha, statistics)
        if coef is not None:
            return Affine(coef.T * factors, bias, rows.centre)
    return least_squares(statistics.moments(), alpha, fit_intercept)


class _CentredRows:
    """``sqrt(weights) * (rows - centre)``, with the common columns dense and the rest sparse.

    A rare column's mean is within its spread, so taking it out of a product costs no digits.
    """

    def __init__(self, matrix: Any, weights: Array, is_centred: bool) -> None:
        n_features, columns, total = matrix.shape[1], matrix.indices, weights.sum()
        self.roots, of_values = np.sqrt(weights), weights.repeat(np.diff(matrix.indptr))
        is_common = np.bincount(columns, of_values, n_features) > _COMMON * total
        self.common_columns = np.flatnonzero(is_common)
        self.common = matrix[:, self.common_columns].toarray()
        rare = np.where(is_common[columns], 0.0, matrix.data * np.sqrt(of_values))
        self.rare = csr_array((rare, columns.copy(), matrix.indptr.copy()), matrix.shape)
        self.rare.eliminate_zeros()
        self._by_column = self.rare.T  # a view, which is slow to make
        self.rare_mean = self._by_column @ self.roots * (is_centred / total)
        self.centre = self.rare_mean.copy()
        if is_centred:
            origin = self.common[weights.argmax()].copy()  # which keeps constant columns exact
            self.common -= origin
            self.common -= (shift := weights @ self.common / total)
            self.centre[is_common] = origin + shift
        self.common *= self.roots[:, None]
        about_zero = np.bincount(self.rare.indices, np.square(self.rare.data), n_features)
        self.squares = about_zero - total * self.rare_mean**2
        self.squares[is_common] = np.einsum("nc,nc->c", self.common, self.common)

    def scale(self, factors: Array) -> None:
        """Multiply each column by its factor."""
        self.rare.data *= factors[self.rare.indices]
        self._by_column = self.rare.T
        self.rare_mean *= factors
        self.common *= factors[self.common_columns]

    def subset(self, rows: slice) -> Self:
        part = copy(self)
        part.roots, part.common = self.roots[rows], self.common[rows]
        part.rare = SparseRows(self.rare).sparse_rows(rows)
        part._by_column = part.rare.T
        return part

    def combined(self, weights: Array) -> Array:
        """From weights (n, K) on the rows to their sums (d, K)."""
        sums = self._by_column @ weights
        sums -= self.rare_mean[:, None] * self.roots.dot(weights)
        sums[self.common_columns] = self.common.T.dot(weights)
        return sums

    def times(self, coef: Array) -> Array:
        """From (d, K) to (n, K)."""
        scores = self.rare @ coef
        scores -= self.roots[:, None] * self.rare_mean.dot(coef)
        scores += self.common.dot(coef[self.common_columns])
        return scores

    def gram(self) -> Array:
        """The rows' products: shape (n, n)."""
        matrix, mean = self.rare, self.rare_mean
        of_mean = np.column_stack([matrix @ mean - self.roots * (mean @ mean / 2), self.roots])
        is_dense = np.bincount(matrix.indices, minlength=len(mean)) > DENSE_SHARE * len(self.roots)
        dense = np.hstack([self.common, matrix[:, np.flatnonzero(is_dense)].toarray()])
        rare = SparseRows(matrix[:, np.flatnonzero(~is_dense)] if is_dense.any() else matrix)
        gram = products(dense) if dense.size else np.zeros((len(rare),) * 2)

        def add_strip(at: slice) -> None:
            onward = slice(at.start, None)
            strip = (rare.sparse_rows(onward) @ rare.sparse_rows(at).T).toarray()
            strip -= of_mean[onward] @ of_mean[at, ::-1].T
            gram[onward, at] += strip
            gram[at, at.stop :] += strip[at.stop - at.start :].T

        run_chunks(add_strip, row_slices(len(rare), min(max(len(rare) // 4 + 1, 64), 512)))
        return gram


def _by_products(
    rows: _CentredRows, targets: Array, alpha: float, statistics: SparseStatistics
) -> Array | None:
    """The coefficients (d, K) as a combination of the rows; None if those are ill-conditioned."""
    weight, codes = statistics.weight, statistics.codes
    require_memory(
        8 * (_COPIES_OF_GRAM if alpha else _COPIES_UNPENALISED) * len(codes) ** 2,
        f"Least squares on {len(codes):,} sparse rows",
        "Use a larger alpha, or a Gaussian model with covariance_type='diag'.",
    )
    gram, shares = rows.gram(), ratio(rows.roots, np.sqrt(weight)[codes])
    with_means = membership(codes, shares, len(weight), gram) @ gram
    between = shares @ with_means[codes, np.arange(len(codes))]
    if is_hidden_by_means(gram.trace() - between, between):
        return None
    on_rows = weights_on_rows(gram, targets, alpha)
    return None if on_rows is None else rows.combined(on_rows)


def _by_conjugate_gradients(rows: _CentredRows, targets: Array, alpha: float) -> Array | None:
    """The coefficients (d, K), or None once a factorisation looks faster."""
    (n_rows, n_features), n_targets = rows.rare.shape, targets.shape[1]
    n_stored, n_common, least = rows.rare.nnz, rows.common.size, min(n_rows, n_features)
    # The times of a factorisation and of a step, in sparse multiplications.
    factoring = least**2 * (least / 90 + 8) + 2 * n_stored**2 / max(n_rows, n_features)
    step = max(n_targets, 2) * (n_stored + n_common / 4 + 2 * (n_rows + n_features))
    most_steps = factoring / step
    if most_steps < _FEWEST_STEPS or alpha < WELL_CONDITIONED * rows.squares.max():
        return None
    solution = np.zeros((n_features, n_targets))
    lagging: list[slice] = []
    # The targets are shared among the threads or, if there is only one, the rows are.
    n_parts = n_stored // (CHUNK_VALUES + 4 * n_features) if n_targets == 1 else 1
    n_parts = max(min(n_parts, 2), n_parts // 4, 1)  # past two, longer parts cost less
    parts = [rows.subset(at) for at in row_slices(n_rows, -(-n_rows // n_parts))]

    def times_normal_matrix(coef: Array) -> Array:
        return sum(map_chunks(lambda part: part.combined(part.times(coef)), parts), alpha * coef)

    def solve(at: slice) -> None:
        residual = rows.combined(targets[:, at])
        size = abs(residual).max(axis=0)  # unscaled, the squares could underflow
        residual = ratio(residual, size)
        own, direction = np.zeros(residual.shape), residual.copy()
        squares = _dots(residual, residual)
        goal, allowed = _RESIDUAL**2 * squares, _LEEWAY**2 * squares
        while not lagging and not (squares <= goal).all():
            image = times_normal_matrix(direction)
            length = ratio(squares, _dots(direction, image))
            own += length * direction
            residual -= length * image
            earlier, squares = squares, _dots(residual, residual)
            direction = residual + ratio(squares, earlier) * direction
            allowed *= _RESIDUAL ** (2 / most_steps)
            if not (squares <= np.maximum(allowed, goal)).all():
                lagging.append(at)
        solution[:, at] = own * size

    # scipy multiplies a few vectors faster one by one, and many faster together.
    run_chunks(solve, row_slices(n_targets, 1 if n_targets < 12 else 16))
    return None if lagging else solution


def _dots(first: Array, second: Array) -> Array:
    return np.einsum("nk,nk->k", first, second)
