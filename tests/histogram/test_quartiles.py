import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_bayesdecision._data.rows import Table
from sklearn_bayesdecision._histogram.quartiles import Columns, five_numbers

from ..reference import with_holes


class InTwoParts:
    def __init__(self, table):
        self.table, self.n_classes = table, table.n_classes

    def reduce(self, summarise, merge):
        return merge(*(summarise(self.table.take(slice(start, None, 2))) for start in (0, 1)))


@settings(max_examples=40)
@given(st.integers(0, 999), st.integers(2, 60), st.booleans(), st.booleans(), st.booleans())
def test_sorting_and_counting_digits_both_give_numpys_quartiles(
    seed, n, weighted, per_class, parted
):
    rng = np.random.default_rng(seed)
    X = with_holes(rng.normal(size=(n, 4)).round(1) * [1, 5, 1e-200, 1e200], 0.2, seed)
    X[:2], codes = 1.0, (np.arange(n) % 2).astype(np.uint8)
    repeats = np.r_[1, 1, rng.integers(0, 4, n - 2)] if weighted else np.ones(n, int)
    table = Table(X, codes, 1.0 * repeats if weighted else None, 2)
    summary = five_numbers(
        InTwoParts(table) if parted else table, Columns(np.array([0, 2, 3]), per_class)
    )
    for g, rows in enumerate([codes == 0, codes == 1] if per_class else [codes < 2]):
        values = X[rows].repeat(repeats[rows], axis=0)[:, [0, 2, 3]]
        expected = np.nanpercentile(values, [0, 25, 50, 75, 100], axis=0)
        size = abs(expected).max(axis=0) + 1e-300
        assert_allclose(np.array(summary[1:])[:, g] / size, expected / size, atol=1e-12)
        assert_allclose(summary.rows[g], (~np.isnan(values)).sum(axis=0))
