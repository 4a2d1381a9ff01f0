import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sklearn_bayesdecision._data.rows import Table
from sklearn_bayesdecision._histogram.bins import Bins
from sklearn_bayesdecision._histogram.counts import count_in_bins
from sklearn_bayesdecision._histogram.sample import sample_rows

from ..reference import with_holes


@settings(max_examples=40)
@given(
    st.integers(0, 999),
    st.integers(1, 40),
    st.booleans(),
    st.sampled_from([1, 9]),
    st.sampled_from([50, 4000]),
)
def test_unequal_bins_are_those_of_a_binary_search(seed, longest, per_class, power, n_rows):
    rng = np.random.default_rng(seed)
    shape = 2 if per_class else 1, 3
    edges = np.sort(rng.normal(size=(*shape, longest + 1)) ** power)
    bins = Bins.from_edges(edges, rng.integers(1, longest + 1, shape))
    X = with_holes(np.r_[rng.normal(size=(n_rows, 3)) ** power, edges[0].T], 0.1, seed)
    codes = rng.integers(0, 2, len(X)).astype(np.uint8)
    with np.errstate(all="ignore"):
        counts = count_in_bins(Table(X, codes, None, 2), np.arange(3), bins).counts
    for k, j in np.ndindex(2, 3):
        values, g = X[(codes == k) & ~np.isnan(X[:, j]), j], k * per_class
        places = edges[g, j, 1 : bins.number[g, j]].searchsorted(values, "right")
        assert_array_equal(counts[k, j], np.bincount(places, minlength=bins.longest))


def test_distinct_rows_are_counted_exactly_when_few_and_roughly_when_many():
    X = np.c_[np.arange(300_000) % 50_000, np.zeros(300_000)]
    codes = (X[:, 0] < 700).astype(np.uint8)
    many, few = sample_rows(Table(X, codes, None, 2), [None, None]).hashes.n_distinct(2)
    assert few == 700
    assert abs(many / 49_300 - 1) < 0.1
