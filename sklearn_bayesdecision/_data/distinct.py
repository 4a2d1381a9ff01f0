"""Count distinct rows, which is how much evidence there is: a weight or a repeat adds none.

The count matters only while it is small. So a group keeps its rows' hashes until it has ``cap``
of them, and is then marked as having plenty. That is cheap, and it streams and merges.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._persistence.saved_form import record
from .._runtime.arrays import Array, gather, spread_out
from .._runtime.chunks import CHUNK_VALUES, row_slices
from .hashing import hash_rows, hash_sparse_rows
from .rows import Table
from .sparse import SparseRows

_FEW_VALUES = 2**14  # are hashed faster dense than sparse
# A key is a group's number in its high bits, and then a row's hash.
_HASH_BITS = np.uint64(44)
_HASH_MASK = np.uint64(2**44 - 1)


@record("distinct rows")
@dataclass(frozen=True)
class DistinctRows:
    """The distinct rows of non-zero weight in each of G groups."""

    keys: Array  # sorted, of the groups that do not have plenty
    plenty: Array  # (G,) bool
    cap: int

    @classmethod
    def of(cls, table: Table, cap: int, earlier: Self | None = None, jointly: bool = False) -> Self:
        """Those of each class of ``table``. Classes that had plenty ``earlier`` are not read.

        With ``jointly``, the cap is on the rows of all classes together.
        """
        plenty = np.zeros(table.n_classes, dtype=bool) if earlier is None else earlier.plenty
        found = cls(np.zeros(0, dtype=np.uint64), plenty, cap)
        # Most tables reach the cap within a few evenly spaced rows, and are read no further.
        enough = cap + 16 if jointly else (cap + cap // 4 + min(cap, 16)) * table.n_classes
        step, passes = len(table.X) // enough, []
        if step > 2:  # an odd step does not fall in with alternating classes
            # Where rows repeat, or a class is rare, a denser sample may still do.
            passes = [slice(None, None, (own - 1) | 1) for own in (step, step // 8) if own > 2]
        elif len(table.X) > 1.5 * enough:
            passes = [slice(enough)]
        if _first_column_shows_plenty(table, passes[0] if passes else slice(None), cap, jointly):
            return cls(found.keys, np.ones_like(plenty), cap)
        for piece in passes + row_slices(len(table.X), max(CHUNK_VALUES, enough)):
            if found.plenty.all():
                break
            wanted = ~found.plenty.take(table.codes[piece])
            if table.weights is not None:
                wanted &= table.weights[piece] > 0
            rows = np.arange(*piece.indices(len(table.X)))[wanted]
            keys = table.codes[rows].astype(np.uint64) << _HASH_BITS | row_hashes(table.X, rows)
            found = cls._capped(np.concatenate([found.keys, keys]), found.plenty, cap)
            found = found.capped_jointly() if jointly else found
        return found

    @classmethod
    def uncounted(cls, n_groups: int) -> Self:
        """For rows that are not at hand: all are taken as distinct."""
        return cls(np.zeros(0, dtype=np.uint64), np.ones(n_groups, dtype=bool), 0)

    @classmethod
    def _capped(cls, keys: Array, plenty: Array, cap: int) -> Self:
        keys.sort()
        keys = np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])
        groups = _groups(keys)
        plenty = plenty | (np.bincount(groups, minlength=len(plenty)) >= cap)
        return cls(keys[~plenty[groups]] if plenty.any() else keys, plenty, cap)

    def counts(self, n_rows: Array) -> Array:
        """Each group's number of distinct rows, or its ``n_rows`` (G,) if it has plenty."""
        return np.where(self.plenty, n_rows, np.bincount(_groups(self.keys), None, len(n_rows)))

    def merge(self, other: Self) -> Self:
        if self.plenty.all():
            return self
        keys = np.concatenate([self.keys, other.keys])
        return self._capped(keys, self.plenty | other.plenty, max(self.cap, other.cap))

    def capped_jointly(self) -> Self:
        """The same, but with plenty in every group once all together reach the cap."""
        if len(self.keys) < self.cap and not self.plenty.any():
            return self
        return type(self)(self.keys[:0], np.ones_like(self.plenty), self.cap)

    def capped_at(self, cap: int) -> Self:
        return self if cap >= self.cap else self._capped(self.keys.copy(), self.plenty, cap)

    def regroup(self, positions: Array, n_groups: int) -> Self:
        """The same groups at ``positions``, which rise, in a longer list."""
        keys = positions.astype(np.uint64)[_groups(self.keys)] << _HASH_BITS
        plenty = spread_out(self.plenty, positions, n_groups)
        return type(self)(keys | self.keys & _HASH_MASK, plenty, self.cap)


def _first_column_shows_plenty(table: Table, rows: slice, cap: int, jointly: bool) -> bool:
    """Rows that differ in one column are distinct, which spares measured data the hashing."""
    needed = cap if jointly else cap * table.n_classes
    if not isinstance(table.X, np.ndarray) or len(table.X) < needed:
        return False
    values = table.X[rows, 0]
    order = values.argsort()
    # As the hashes do, compare in float64: large integers may round to one value.
    values = values[order].astype(np.float64, copy=False)
    firsts = order[1:][values[1:] > values[:-1]]
    if table.weights is not None:
        firsts = firsts[table.weights[rows][firsts] > 0]
    if jointly:
        return len(firsts) >= cap
    return bool(np.bincount(table.codes[rows][firsts], None, table.n_classes).min() >= cap)


def _groups(keys: Array) -> Array:
    return (keys >> _HASH_BITS).astype(np.intp)


def row_hashes(X: Array, rows: Array) -> Array:
    """A hash of each of these rows that is the same for any dtype and order: shape (n,)."""
    hashes = np.empty(len(rows), dtype=np.uint64)
    if isinstance(X, SparseRows) and len(rows) * X.shape[1] > _FEW_VALUES:
        for piece in row_slices(len(rows), CHUNK_VALUES * len(X) // (X.matrix.nnz + len(X))):
            hashes[piece] = hash_sparse_rows(X.sparse_rows(rows[piece]))
    else:
        for piece in row_slices(len(rows), CHUNK_VALUES // X.shape[1]):
            hashes[piece] = hash_rows(gather(X, rows[piece]))
    return hashes >> (np.uint64(64) - _HASH_BITS)
