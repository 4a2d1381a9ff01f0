"""Rows keep their labels and weights, however Dask orders them."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from numpy.testing import assert_allclose

import sklearn_bayesdecision as bd

from ..reference import blobs

FEATURES = list("abcd")
X, y = blobs(600)
FRAME = pd.DataFrame(X, columns=FEATURES).assign(y=y, w=1.0 + np.arange(600) % 4, id=range(600))
FRAME["group"] = FRAME["id"] % 7


def lazy(frame=FRAME, n_parts=4):
    return dd.from_pandas(frame, npartitions=n_parts, sort=False)


def merged():
    return lazy(FRAME.drop(columns=["y", "w"])).merge(lazy(FRAME[["id", "y", "w"]][::-1]), on="id")


REORDERED = {
    "merge": merged,
    "shuffle": lambda: lazy().shuffle("group", npartitions=9),
    "sort_values": lambda: lazy().sort_values("group"),
    "set_index": lambda: lazy().set_index("group"),
    "sample": lambda: lazy().shuffle("id").sample(frac=1.0),
    "unseeded": lambda: lazy().map_partitions(lambda part: part.sample(frac=1)),
}


def assert_fits_like_memory(X, y, weights):
    model = bd.GaussianBayes().fit(X, y, sample_weight=weights)
    expected = bd.GaussianBayes().fit(FRAME[FEATURES], FRAME["y"], sample_weight=FRAME["w"])
    assert_allclose(model.means_, expected.means_, atol=1e-12)
    assert model.score(X, y, weights) == pytest.approx(
        expected.score(FRAME[FEATURES], FRAME["y"], FRAME["w"])
    )


@pytest.mark.parametrize("how", REORDERED)
def test_columns_of_one_frame(how):
    table = REORDERED[how]()
    assert_fits_like_memory(table[FEATURES], table["y"], table["w"])


def test_columns_that_are_cut_differently():
    table = merged()
    assert_fits_like_memory(table[FEATURES].repartition(npartitions=3), table["y"], table["w"])


@pytest.mark.usefixtures("cluster")
@pytest.mark.parametrize("how", ["merge", "shuffle"])
def test_shuffles_on_a_cluster(how):
    table = REORDERED[how]()
    assert_fits_like_memory(table[FEATURES], table["y"], table["w"])
    with pytest.raises(ValueError, match="persist"):
        bd.GaussianBayes().fit(table[FEATURES], y)


def test_an_array_that_is_permuted_without_a_seed():
    table = da.from_array(FRAME.to_numpy(), chunks=(150, -1))
    table = table.map_blocks(lambda block: np.random.default_rng().permutation(block))
    assert_fits_like_memory(table[:, :4], table[:, 4], table[:, 5])


def test_labels_from_another_computation_of_a_shuffle_are_refused():
    table = merged()
    for rows, labels in [
        (table[FEATURES], table["y"].compute()),
        (table[FEATURES].to_dask_array(), table["y"].to_dask_array()),
        (lazy()[FEATURES], table["y"]),
    ]:
        with pytest.raises(ValueError, match=r"same shuffle.*persist"):
            bd.GaussianBayes().fit(rows, labels)


def test_an_order_that_repeats_takes_labels_in_memory():
    for table in (merged().persist(), lazy(FRAME[::-1]).set_index("id")):
        assert_fits_like_memory(table[FEATURES], *dask.compute(table["y"], table["w"]))


def test_only_the_columns_in_use_are_read_from_parquet(tmp_path):
    lazy(FRAME.assign(unused=0.0)).to_parquet(tmp_path)
    table, read = dd.read_parquet(tmp_path), set()

    def note_columns(key, result, *_):
        read.update(getattr(result, "columns", ()))

    with Callback(posttask=note_columns):
        assert_fits_like_memory(table[FEATURES], table["y"], table["w"])
    assert read >= set(FEATURES)
    assert "unused" not in read
