"""Running sums of rows about a fixed origin for each class, which end as moments."""

from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from .._data.sparse import selection, without_duplicates
from .._runtime.arrays import Array, centred, ratio, refuse_infinity, weighted_sums
from .moments import DiagonalMoments, FullMoments, Moments

# A dense one-hot product beats a sparse one on few multiplications, or on rows stored by column,
# which the sparse one would copy, in few classes.
_DENSE_WORK, _DENSE_CLASSES = 2**18, 8
_FEW_SUMS = 2**12


@dataclass(frozen=True)
class Part:
    """The sums of one piece of rows, for the range of C classes that it has."""

    classes: slice
    count: Array  # (C,)
    weight: Array  # (C,)
    observed: Array  # (C, d), or (C, 1) if nothing is missing
    sums: Array  # (C, d)
    products: Array  # shaped as the scatter of C classes


class MomentAccumulator:
    """``part`` may run on any thread; ``add`` takes its results in turn."""

    def __init__(self, kind: type[Moments], origin: Array) -> None:
        self.kind, self.origin = kind, origin  # (K, d)
        self._is_at_zero = not origin.any()
        self.count, self.weight = np.zeros((2, len(origin)))
        self.observed, self.sums = np.zeros((len(origin), 1)), np.zeros(origin.shape)
        self.scatter = np.zeros(kind.scatter_shape(*origin.shape))

    def part(self, X: Array, codes: Array, weights: Array | None) -> Part:
        """A full or tied scatter leaves out the rows with missing values."""
        if self._is_at_zero:
            deviations = centred(X, None)
        elif codes[0] == codes[-1] and (codes == codes[0]).all():
            deviations = np.subtract(X, self.origin[codes[0]], dtype=np.float64)
        else:
            deviations = self.origin.take(codes, axis=0)
            np.subtract(X, deviations, out=deviations)
        return self.part_of_deviations(deviations, codes, weights, X)

    def part_of_deviations(
        self, deviations: Array, codes: Array, weights: Array | None, X: Array | None = None
    ) -> Part:
        """The same from the rows ``X`` less their origins. Without ``X``, none is missing."""
        classes, codes = self._class_range(codes)
        n_classes = classes.stop - classes.start
        members = membership(codes, weights, n_classes, deviations)
        if not isinstance(members, np.ndarray):
            deviations = np.ascontiguousarray(deviations)
        elif not deviations.flags.forc:  # or products would hold the GIL
            deviations = deviations.copy("K")
        sums, observed = weighted_sums(members, deviations), None
        if X is not None and not isfinite(sums.sum()):
            missing = ~np.isfinite(deviations)
            incomplete = missing.any(axis=1)
            refuse_infinity(X if weights is None else X[incomplete & (weights > 0)])
            if self.kind is DiagonalMoments:
                deviations = np.where(missing, 0.0, deviations)
                observed = members @ (~missing).astype(np.float64)
            else:
                rows = np.flatnonzero(~incomplete)
                deviations, codes = deviations[rows], codes[rows]
                weights = None if weights is None else weights[rows]
                members = membership(codes, weights, n_classes, deviations)
            sums = weighted_sums(members, deviations)
        count, weight = _totals(codes, weights, n_classes)
        products = self.kind.products(deviations, codes, weights, members)
        observed = weight[:, None] if observed is None else observed
        return Part(classes, count, weight, observed, sums, products)

    def part_of_sparse(self, X: Any, codes: Array, weights: Array | None) -> Part:
        """The same for finite rows in CSR form, whose origin is zero."""
        classes, codes = self._class_range(codes)
        X = without_duplicates(X).astype(np.float64, copy=False)
        shape, sizes = (classes.stop - classes.start, X.shape[1]), np.diff(X.indptr)
        cells = (codes.astype(np.intp) * shape[1]).repeat(sizes) + X.indices
        values = X.data if weights is None else X.data * weights.repeat(sizes)
        sums = np.bincount(cells, values, shape[0] * shape[1]).reshape(shape)
        if self.kind is DiagonalMoments:
            products = np.bincount(cells, values * X.data, sums.size).reshape(shape)
        else:  # the rows of each class have columns of their own, unless the scatter is shared
            n_scatters = self.kind.scatter_shape(*shape)[0]
            spread = values, cells if n_scatters > 1 else X.indices, X.indptr
            weighted = csc_array(spread, shape=(n_scatters * shape[1], X.shape[0]))
            products = (weighted.tocsr() @ X).toarray().reshape(n_scatters, shape[1], shape[1])
        count, weight = _totals(codes, weights, shape[0])
        return Part(classes, count, weight, weight[:, None], sums, products)

    def add(self, part: Part) -> None:
        if part.observed.shape[1] > self.observed.shape[1]:
            self.observed = self.observed.repeat(part.observed.shape[1], axis=1)
        self.count[part.classes] += part.count
        self.weight[part.classes] += part.weight
        self.observed[part.classes] += part.observed
        self.sums[part.classes] += part.sums
        self.scatter[self.kind.owner(part.classes)] += part.products

    def moments(self) -> Moments:
        is_whole = self.observed.all()
        shift = self.sums / self.observed if is_whole else ratio(self.sums, self.observed)
        self.scatter -= self.kind.outer(shift * np.sqrt(self.observed))
        origin = self.origin if is_whole else self.origin * (self.observed > 0)
        observed = self.observed.repeat(origin.shape[1] // self.observed.shape[1], axis=1)
        return self.kind(self.count, self.weight, observed, origin, shift, self.scatter)

    def _class_range(self, codes: Array) -> tuple[slice, Array]:
        """A run of classes that holds all of ``codes``, and the codes within it."""
        if self.kind is not FullMoments and self.origin.size < _FEW_SUMS:
            return slice(0, len(self.origin)), codes
        first, last = int(codes.min()), int(codes.max())
        return slice(first, last + 1), codes - first if first else codes


def _totals(codes: Array, weights: Array | None, n_classes: int) -> tuple[Array, Array]:
    """Each class's count of rows with a non-zero weight, and its weight."""
    if weights is not None:
        return np.bincount(codes, weights > 0, n_classes), np.bincount(codes, weights, n_classes)
    if len(codes) > 2048 * n_classes and n_classes <= 8:  # faster than bincount
        count = np.array([np.count_nonzero(codes == k) for k in range(n_classes)], np.float64)
    else:
        count = np.bincount(codes, None, n_classes).astype(np.float64)
    return count, count


def shared_part(X: Array, members: Array) -> Part:
    """Diagonal sums about zero of complete rows that the classes share as ``members`` (K, n)."""
    weight = members.sum(axis=1)
    return Part(slice(None), weight, weight, weight[:, None], members @ X, members @ np.square(X))


def membership(codes: Array, weights: Array | None, n_classes: int, rows: Array) -> Any:
    """The (K, n) matrix that holds each row's weight at its class, to sum ``rows`` (n, d)."""
    is_by_column = not rows.flags.c_contiguous and n_classes <= _DENSE_CLASSES
    if is_by_column or (n_classes + 8) * len(rows) * (rows.shape[1] + 8) < _DENSE_WORK:
        members = codes == np.arange(n_classes, dtype=codes.dtype)[:, None]
        return members.astype(np.float64) if weights is None else members * weights
    matrix = selection(codes[:, None], n_classes, transposed=True)
    if weights is not None:
        matrix.data = weights
    return matrix
