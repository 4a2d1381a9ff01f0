"""Where the bins of a histogram lie, and which bin a value falls in.

Arrays have a leading axis of G layouts: one that all classes share, or one for each class.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from .._persistence.saved_form import record
from .._runtime.arrays import EPS, Array, refuse_infinity
from .._runtime.chunks import row_slices
from .._runtime.lazy import lazy

# An index into arrays (c, G) of features and layouts, whose result broadcasts with the values.
Where: TypeAlias = tuple[Array | slice | int | None, ...]

BLOCK_FEATURES = 64
# Unequal bins are found through a grid this much finer, unless it would have too many cells.
_GRID_PER_BIN = 8
_MAX_GRID_CELLS = 2**20
_FEW_COMPARISONS = 2**14  # are made faster all at once than by bisection


@record("bins")
@dataclass(frozen=True, eq=False)
class Bins:
    """Bins for d features. The first and the last of each also take all values beyond them."""

    lower: Array  # (G, d)
    width: Array  # (G, d), the mean if they are unequal
    number: Array  # (G, d), 0 for a feature that has shown no value
    unequal_edges: Array | None = None  # (G, d, L + 1)

    @classmethod
    def from_edges(cls, edges: Array, number: Array) -> Self:
        """From edges (G, d, L + 1), of which each feature uses ``number + 1``."""
        lower, upper = edges[..., 0], pick(edges, number[..., None])[..., 0]
        shown = number > 0
        width = (upper - lower) / np.maximum(number, 1)
        return cls(np.where(shown, lower, 0.0), np.where(shown, width, 0.0), number, edges)

    def map(self, change: Callable[[Array], Array]) -> Self:
        """These bins, with their layouts or features rearranged."""
        edges = None if self.unequal_edges is None else change(self.unequal_edges)
        return type(self)(change(self.lower), change(self.width), change(self.number), edges)

    def equals(self, other: "Bins") -> bool:
        """Whether both are the same bins of equal width."""
        pairs = (self.lower, other.lower), (self.width, other.width), (self.number, other.number)
        are_even = self.unequal_edges is None and other.unequal_edges is None
        return are_even and (self is other or all(np.array_equal(*pair) for pair in pairs))

    @lazy
    def longest(self) -> int:
        """L, the most bins of any feature."""
        return int(self.number.max(initial=1))

    def in_use(self) -> Array:
        """Which of the L bins each feature has: shape (G, d, L)."""
        return np.arange(self.longest) < self.number[..., None]

    def edges(self) -> Array:
        """Shape (G, d, L + 1), with NaN after each feature's last edge."""
        steps = np.arange(self.longest + 1)
        if self.unequal_edges is None:
            edges = self.width[..., None] * steps.astype(np.float64)
            edges += self.lower[..., None]
        else:
            edges = self.unequal_edges[..., : len(steps)].copy()
        edges[steps > self.number[..., None]] = np.nan
        return edges

    def slack(self) -> Array:
        """A value this little below an edge is on it, so that units do not matter: (G, d)."""
        if self.unequal_edges is not None:  # these lie between the values
            return np.zeros(self.width.shape)
        upper = self.lower + self.width * self.number
        rounding = 4 * EPS * np.maximum(abs(self.lower), abs(upper))
        return np.minimum(np.maximum(1e-9 * self.width, rounding), 1e-3 * self.width)

    def cuts(self) -> Array:
        """The least value of each next bin, (G, d, L). It is infinite from the last bin on."""
        is_inner = np.arange(1, self.longest + 1) < self.number[..., None]
        return np.where(is_inner, self.edges()[..., 1:] - self.slack()[..., None], np.inf)

    @lazy
    def finders(self) -> list["BinFinder"]:
        """One for each block of features."""
        return self.finders_of(BLOCK_FEATURES)

    def finders_of(self, n_features: int) -> list["BinFinder"]:
        blocks = row_slices(self.number.shape[1], n_features) if self.number.size else []
        return [BinFinder(self, features) for features in blocks]

    @lazy
    def whole_finder(self) -> "BinFinder":
        """One for all the features."""
        return BinFinder(self, slice(None))


class BinFinder:
    """Finds the slots of c features' values in a flat array of shape (G, c, L + 2).

    After the L bins come a slot for missing values, and one for those outside a class's range.
    Equal bins are found by arithmetic. For unequal ones, that finds a cell of a fine grid, and
    a short search among the cuts in that cell does the rest.
    """

    def __init__(self, bins: Bins, features: slice) -> None:
        grid = min(_GRID_PER_BIN * bins.longest, _MAX_GRID_CELLS // bins.number.size) + 1
        self.features, self.missing = features, bins.longest
        bins = bins.map(lambda values: values[:, features])
        self.shape = (*bins.number.shape, self.missing + 2)
        self.n_slots = [self.shape[2]] * self.shape[1]
        # These are (c, G), to broadcast along rows.
        self.offsets = self.shape[2] * np.arange(bins.number.size).reshape(bins.number.shape).T
        self.cuts: Array | None = None
        self.last: Array | None = None  # each feature's last cell, if they differ
        if bins.unequal_edges is None:
            slack = bins.slack()
            self.start = (bins.lower - slack).T
            self.stop = (bins.lower + bins.width * bins.number + slack).T
            self.per_unit = ((bins.number > 1) / np.where(bins.number > 1, bins.width, 1.0)).T
            self.last = np.maximum(bins.number.T - 1, 0).astype(np.int32)
            if ((bins.number <= 1) | (bins.number == self.missing)).all():
                self.last = None
            self.missing_cell = self.missing
        else:
            with np.errstate(all="ignore"):  # infinite cuts pad the features with few bins
                self._lay_grid(bins, grid)

    def _lay_grid(self, bins: Bins, grid: int) -> None:
        cuts = np.full(self.shape, np.inf)
        cuts[..., : bins.longest] = bins.cuts()
        start = np.where(bins.number > 1, cuts[..., 0], 0.0)
        extent = pick(cuts, np.maximum(bins.number - 2, 0)[..., None])[..., 0] - start
        per_unit = np.where((extent > 1e-300) & (extent < np.inf), grid / extent, 1.0)
        cells = ((cuts - start[..., None]) * per_unit[..., None]).clip(0, grid - 1).astype(np.intp)
        cell_offsets = (grid + 1) * np.arange(start.size).reshape(start.shape)
        cells += cell_offsets[..., None]
        in_cell = np.bincount(cells[cuts < np.inf], minlength=start.size * (grid + 1))
        in_cell = in_cell.reshape(*start.shape, grid + 1)
        self.window = int(in_cell.max()) + 1
        first = np.minimum(in_cell.cumsum(axis=2) - in_cell, self.missing - self.window)
        first[..., -1] = self.missing
        self.first_slots = (first + self.offsets.T[..., None]).ravel()
        self.cuts, self.start, self.per_unit = cuts.ravel(), start.T, per_unit.T
        self.offsets, self.missing_cell = cell_offsets.T, grid

    def slots(self, values: Array, where: Where = np.s_[:, :1], order: Any = "C") -> Array:
        """The slots of ``values``; by default, of a tile (c, n) in shared bins."""
        if self.cuts is not None:  # the search reads them again
            values = values.astype(np.float64, order, copy=False)
        cells = np.subtract(values, self.start[where], dtype=np.float64, order=order)
        cells *= self.per_unit[where]
        flat, missing = cells.ravel("K"), None
        if not flat.dot(flat) < 2.0**60:  # some are too large for an integer, or are NaN
            refuse_infinity(values)
            missing = np.isnan(cells)
            np.fmin(np.fmax(cells, 0.0, out=cells), self.missing_cell, out=cells)
        slots = cells.astype(np.int32)
        slots.clip(np.int32(0), np.int32(self.missing_cell - 1), out=slots)
        if self.last is not None:
            np.minimum(slots, self.last[where], out=slots)
        if missing is not None:
            np.maximum(slots, missing * np.int32(self.missing_cell), out=slots)
        slots = slots.astype(np.intp)
        slots += self.offsets[where]
        if self.cuts is None:
            return slots
        return _bisect(self.cuts, _take(self.first_slots, slots), self.window, values)


def _take(values: Array, places: Array) -> Array:
    """``values[places]``, in the memory order of ``places``."""
    if places.flags.c_contiguous:
        return values.take(places, mode="clip")
    return values.take(places.T, mode="clip").T


def _bisect(cuts: Array, first: Array, window: int, values: Array) -> Array:
    """Move each index in ``first`` past the sorted ``cuts`` that its value has reached.

    The answer is known to be among the next ``window`` places. Overwrites ``first``.
    """
    while window > 1:
        half = window // 2
        reached = values >= _take(cuts[half - 1 :], first)
        first += reached if half == 1 else reached * np.min_scalar_type(half).type(half)
        window -= half
    return first


def search(cuts: Array, values: Array) -> Array:
    """How many of the sorted ``cuts`` (..., F) are at most each of ``values`` (..., Q)."""
    size = cuts.shape[-1]
    if size * values.size <= _FEW_COMPARISONS:
        return (cuts[..., None, :] <= values[..., None]).sum(axis=-1)
    offsets = np.arange(0, cuts.size, size).reshape(*cuts.shape[:-1], 1)
    first = offsets.repeat(values.shape[-1], axis=-1)
    return _bisect(cuts.ravel(), first, size + 1, values) - offsets


def pick(values: Array, places: Array) -> Array:
    """``values`` (K, d, F) at ``places`` (G, d, Q) on the last axis; a fast take_along_axis."""
    n_layouts, n_features, _ = places.shape
    size = values.shape[2]
    offsets = np.arange(0, n_layouts * n_features * size, size).reshape(n_layouts, n_features, 1)
    if len(values) == n_layouts:
        return values.take(places + offsets)
    return values.reshape(len(values), -1).take(places[0] + offsets[0], axis=1)
