import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import sklearn_bayesdecision as bd

from ..reference import GAUSSIAN, HISTOGRAMS, blobs, response, with_holes

MODELS = [*GAUSSIAN, *HISTOGRAMS, bd.LeastSquaresLinearClassifier()]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def awkward_table():
    X, y = blobs(400)
    order = y.argsort()
    X, y = X[order], np.array(list("cab"))[y[order]]
    X[5, 0], X[::5, 1], X[:, 2] = 1e4, X[::5, 1] + 9, X[:, 2] * (X[:, 2] > 1.5)
    return X, y, np.arange(400) % 3


@each_model
def test_a_cluster_fits_and_predicts_like_memory(cluster, model):
    X, y, weights = awkward_table()
    lazy = da.from_array(X, chunks=((1, 0, 150, 249), (3, 1)))
    fitted = clone(model).fit(lazy, da.from_array(y, chunks=77), sample_weight=weights)
    expected = clone(model).fit(X, y, sample_weight=weights)
    assert isinstance(response(fitted, lazy), da.Array)
    assert_allclose(response(fitted, lazy).compute(), response(expected, X), atol=1e-9)
    assert_array_equal(fitted.predict(lazy).compute(), expected.predict(X))


def _chunk_that_kills_its_worker_once(block, flag, block_id=None):
    if block_id[0] == 5 and not os.path.exists(flag):
        open(flag, "w").close()
        os._exit(1)
    return block


def test_a_lost_worker_changes_nothing(cluster, tmp_path):
    X, y = blobs(800)
    lazy = da.from_array(X, chunks=(100, 4)).map_blocks(
        _chunk_that_kills_its_worker_once, str(tmp_path / "died"), meta=X[:0]
    )
    fitted = bd.GaussianBayes().fit(lazy, y)
    assert (tmp_path / "died").exists()
    assert_allclose(fitted.covariances_, bd.GaussianBayes().fit(X, y).covariances_, atol=1e-12)


def test_a_dataframe_with_text_and_an_empty_partition(cluster):
    X, y = blobs()
    frame = pd.DataFrame({"x": X[:, 0], "c": np.where(X[:, 1] > 1, "high", "low"), "y": y})
    lazy = dd.from_pandas(frame.reset_index(), npartitions=4)
    lazy, frame = lazy[lazy["index"] >= 90], frame[90:]
    fitted = bd.HistogramNaiveBayes().fit(lazy[["x", "c"]], lazy["y"])
    expected = bd.HistogramNaiveBayes().fit(frame[["x", "c"]], frame["y"])
    assert_array_equal(fitted.feature_names_in_, ["x", "c"])
    assert_allclose(
        fitted.predict_proba(lazy[["x", "c"]]).compute(), expected.predict_proba(frame[["x", "c"]])
    )


@pytest.mark.parametrize("model", MODELS[:-1], ids=repr)
def test_holes_and_unknown_chunk_sizes(model):
    X, y = blobs()
    X[:100] = with_holes(X[:100], 0.1)
    lazy = dd.from_pandas(pd.DataFrame(np.c_[X, y]), npartitions=3).to_dask_array()
    fitted = clone(model).fit(lazy[:, :4], lazy[:, 4])
    assert_allclose(
        fitted.predict_proba(lazy[:, :4]).compute(),
        clone(model).fit(X, y).predict_proba(X),
        atol=1e-8,
    )


def test_a_lazy_prediction_reads_nothing_and_outlives_a_refit():
    X, y = blobs()
    model, reads = bd.GaussianBayes().fit(X, y), []
    lazy = model.predict(
        da.from_array(X, chunks=100).map_blocks(lambda b: reads.append(1) or b, meta=X[:0])
    )
    expected = model.predict(X)
    model.fit(X[:, :2], 2 - y)
    assert not reads
    assert_array_equal(lazy.compute(), expected)


@pytest.mark.parametrize("chunks", [(40, 33, 1), (7, 200, 2)])
def test_an_image_is_segmented_chunk_by_chunk(cluster, chunks):
    truth = np.add.outer(np.arange(110), np.arange(90)) // 70
    image = np.random.default_rng(0).normal(scale=1 + truth[..., None], size=(110, 90, 2))
    image[30:50, 25:40] = np.nan
    segmenter = bd.BlockSegmenter(patch_size=4, channel_axis=-1, unlabeled=-1).fit(image, truth)
    lazy = da.from_array(image, chunks=chunks)
    assert_array_equal(segmenter.predict(lazy).compute(), segmenter.predict(image))
    assert_allclose(
        segmenter.predict_proba(lazy).compute(), segmenter.predict_proba(image), atol=1e-10
    )


@pytest.mark.parametrize(
    "estimator",
    [
        bd.GaussianMixtureBayes(),
        bd.GaussianBayesCV(),
        bd.MinimumRiskClassifier(bd.GaussianBayes()),
        bd.ROCTransformer(),
        bd.ZigZagDCT((2, 2)),
        bd.PatchExtractor(2),
        bd.BlockSegmenter(patch_size=2),
        bd.GradientDescentRegressor(),
    ],
    ids=repr,
)
def test_the_others_refuse_and_do_not_load(estimator):
    X, y = blobs()
    with pytest.raises(ValueError, match="Dask"):
        clone(estimator).fit(da.from_array(X).map_blocks(lambda b: 1 / 0, meta=X[:0]), y)


def test_masks_and_unknown_categories():
    X, y = blobs()
    masked = np.ma.masked_greater(X, 2)
    lazy = da.ma.masked_greater(da.from_array(X, chunks=100), 2)
    assert_allclose(
        bd.GaussianBayes("diag").fit(lazy, y).means_, bd.GaussianBayes("diag").fit(masked, y).means_
    )
    frame = dd.from_pandas(pd.DataFrame({"c": y}), npartitions=2).astype("category")
    assert_array_equal(bd.GaussianBayes().fit(frame, y).predict(frame).compute(), y)
