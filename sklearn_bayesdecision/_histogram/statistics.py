"""The mergeable statistics of the histogram classifier."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from .._data.categories import Categories, CategoryEncoder, category_codes, merge_categories
from .._persistence.saved_form import record
from .._runtime.arrays import Array, spread_out
from .._runtime.chunks import with_blas_limit
from .._runtime.lazy import lazy
from .counts import Histograms
from .layout import BinRequest, lay_out
from .sample import LeastHashes
from .sketch import Sketch

# Rows repeat by chance if this share of them is in several classes, or if the features have few
# values and the table is filled with this share of their combinations.
_SHARED = 0.1
FEW_VALUES = 32
_FILLED = 0.25
_FEWEST_IDS = 20


def fills_combinations(n_values: Array, n_rows: Array) -> bool:
    """Whether the features (d,) have so few values that the classes' rows (K,) must repeat."""
    log_combinations = np.log(np.maximum(n_values, 1.0)).sum() - 1e-9
    return bool(n_values.max() <= FEW_VALUES and log_combinations <= np.log(n_rows.sum() / _FILLED))


@record("histogram statistics")
@dataclass(frozen=True, eq=False)
class HistogramStatistics:
    """Counts of the categorical features, and exact histograms or a sketch of the numeric ones."""

    count: Array  # (K,) rows with a non-zero weight
    weight: Array  # (K,)
    per_class: bool
    categories: Categories
    category_counts: list[Array | None]  # (K, L) for each categorical feature
    exact: Histograms | None = None  # while all rows were counted in the model's own bins
    sketch: Sketch | None = None  # unless the user fixed the bins
    hashes: LeastHashes | None = None  # if the bins are automatic

    @property
    def kind(self) -> str:
        return "per_class" if self.per_class else "shared"

    @lazy
    def numeric(self) -> Array:
        """The numbers of the numeric features."""
        return np.flatnonzero([known is None for known in self.categories])

    @lazy
    def encoder(self) -> CategoryEncoder:
        """It warns of unseen categories, except in a column of ids, where they are expected."""
        most = max(_FEWEST_IDS, self.count.sum() / 2)
        sizes = [np.inf if known is None else len(known) for known in self.categories]
        return CategoryEncoder(self.categories, {j for j, size in enumerate(sizes) if size < most})

    def has_numbers(self) -> Array:
        """Which of all the features are numeric and have shown a value."""
        part = self.exact or self.sketch
        shown = part is not None and part.counts.any(axis=(0, 2))
        return spread_out(
            np.zeros(len(self.numeric), bool) | shown, self.numeric, len(self.categories)
        )

    def frequencies(self) -> Array:
        """Each class's rows (K,), where a weight of 2 is the row twice."""
        return np.maximum(self.weight, self.count)

    @lazy
    def evidence(self) -> Array:
        """How many independent rows each class has: shape (K,).

        Those are its distinct rows, unless so few rows are possible that they repeat by chance.
        """
        frequencies = self.frequencies()
        if self.hashes is None:
            return frequencies
        distinct = self.hashes.n_distinct(len(self.count))
        if (distinct == frequencies).all() or self.hashes.share_in_several_classes() >= _SHARED:
            return frequencies
        n_values: list[float] = [len(known) for known in self.categories if known is not None]
        if len(self.numeric):
            n_values += self.sketch.n_values().max(axis=0).tolist() if self.sketch else [np.inf]
        return frequencies if fills_combinations(np.array(n_values), distinct) else distinct

    def histograms(self, request: BinRequest) -> Histograms | None:
        """The numeric features' histograms in the bins of a model; None if there are none."""
        if self.exact is not None or self.sketch is None:
            return self.exact
        return self.sketch.rebinned(lay_out(request, self.sketch, self.weight, self.evidence))

    def regroup(self, positions: Array, n_classes: int) -> Self:
        """The same classes at ``positions`` in a longer list."""
        spread = partial(spread_out, positions=positions, size=n_classes)
        return replace(
            self._rearranged(spread, self.per_class),
            count=spread(self.count),
            weight=spread(self.weight),
            category_counts=[None if c is None else spread(c) for c in self.category_counts],
            hashes=self.hashes and self.hashes.regroup(positions),
        )

    def _rearranged(self, change: Callable[[Array], Array], layouts_too: bool) -> Self:
        """With ``change`` applied to the numeric counts and, if asked, to where they lie."""
        exact, sketch = self.exact, self.sketch
        move = change if layouts_too else lambda values: values
        if exact is not None:
            exact = Histograms(exact.bins.map(move), change(exact.counts))
        if sketch is not None:
            bounds = move(sketch.low), move(sketch.high)
            sketch = Sketch(sketch.bins.map(move), change(sketch.counts), *bounds, sketch.n_rows)
        return replace(self, exact=exact, sketch=sketch)

    def _with_numeric(self, numeric: Array) -> Self:
        """Without the numeric features, so far empty, that have turned out to be categorical."""
        if len(numeric) == len(self.numeric):
            return self
        kept = np.isin(self.numeric, numeric)
        if np.delete(self.has_numbers(), numeric).any():
            raise ValueError("Histograms cannot be merged: their categorical features differ.")
        return self._rearranged(lambda values: values[:, kept], layouts_too=True)

    def _as_sketch(self) -> Sketch:
        assert self.sketch or self.exact
        return self.sketch or Sketch.of(self.exact, self.count.sum())  # type: ignore[arg-type]

    def merge(self, other: Self) -> Self:
        return with_blas_limit(lambda: self._merge(other))

    def _merge(self, other: Self) -> Self:
        totals = self.merge_all_but_numeric(other)
        first, second = (part._with_numeric(totals.numeric) for part in (self, other))
        if not len(totals.numeric):
            return totals
        exact = None
        if first.exact and second.exact and first.exact.bins.equals(second.exact.bins):
            exact = Histograms(first.exact.bins, first.exact.counts + second.exact.counts)
            if first.sketch is None or second.sketch is None:
                return replace(totals, exact=exact)
        sketch = first._as_sketch().merge(second._as_sketch(), totals.weight)
        return replace(totals, sketch=replace(sketch, n_rows=float(totals.count.sum())))

    def merge_all_but_numeric(self, other: Self) -> Self:
        categories = merge_categories(self.categories, other.categories)
        category_counts: list[Array | None] = [None] * len(categories)
        for j, known in enumerate(categories):
            if known is not None:
                category_counts[j] = counts = np.zeros((len(self.count), len(known)))
                for part in (self, other):
                    own, own_counts = part.categories[j], part.category_counts[j]
                    if own is not None and own_counts is not None:
                        places = category_codes(own, known).astype(np.intp)
                        np.add.at(counts.T, places, own_counts.T)
        totals = self.count + other.count, self.weight + other.weight
        hashes = self.hashes and other.hashes and self.hashes.merge(other.hashes)
        return type(self)(*totals, self.per_class, categories, category_counts, hashes=hashes)
