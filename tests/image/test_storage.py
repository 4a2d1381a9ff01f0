"""Tiles, threads, Dask, arrays on disk and ``out``: none may change a result."""

import threading
import time
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_limits

import sklearn_bayesdecision as bd
from sklearn_bayesdecision._image import predictor

from .scenes import blobs, strokes

IMAGE, TRUTH = blobs((150, 230), 3, bands=2)
IMAGE[40:70, 90:130] = np.nan


@pytest.fixture(scope="module", params=[bd.BayesSegmenter, bd.BlockSegmenter])
def segmenter(request):
    return request.param(channel_axis=-1, unlabeled=0, normalize="image").fit(IMAGE, strokes(TRUTH))


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(predictor, "tile_side", lambda *_: 60)


class OnDisk:
    """As much of a Zarr or HDF5 array as segmenters may use. It cannot be loaded whole."""

    chunks = attrs = None

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype

    def __getitem__(self, window):
        return self.values[window].copy()

    def __setitem__(self, window, values):
        self.values[window] = values


def test_tiles_leave_no_seams(segmenter, request):
    whole, pairs = segmenter.predict_proba(IMAGE), segmenter.labelled_pixels(IMAGE, TRUTH)
    request.getfixturevalue("small_tiles")
    assert_allclose(segmenter.predict_proba(IMAGE), whole, atol=1e-4)
    assert_array_equal(segmenter.labelled_pixels(IMAGE, TRUTH)[0], pairs[0])


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("chunks", [(37, 50, 1), (150, 120, 2)])
def test_dask_chunks_change_no_bit(segmenter, chunks):
    lazy = segmenter.predict_proba(da.from_array(IMAGE, chunks=chunks))
    assert lazy.chunksize[:2] == chunks[:2]
    assert_array_equal(lazy.compute(), segmenter.predict_proba(IMAGE))


def test_a_dask_image_is_not_read_until_asked(segmenter):
    image = da.from_array(IMAGE).map_blocks(lambda block: 1 / 0, meta=IMAGE[:0])
    assert segmenter.predict(image).shape == TRUTH.shape
    with pytest.raises(ValueError, match="Dask"):  # a mask computed apart might not match
        segmenter.score(image, da.from_array(TRUTH))


def test_a_volume_in_tiles_and_chunks(monkeypatch):
    volume, truth = blobs((20, 24, 90))
    model = bd.BayesSegmenter(features=bd.MultiscaleFeatures((1, 2)), ndim=3, spacing=(2, 1, 1))
    whole = model.fit(volume, truth).decision_function(volume)
    monkeypatch.setattr(predictor, "tile_side", lambda *_: 20)
    lazy = model.decision_function(da.from_array(volume, chunks=15))
    assert_allclose(lazy.compute(), whole, atol=1e-3)


@pytest.mark.usefixtures("small_tiles")
def test_results_go_to_out(segmenter, tmp_path):
    expected = segmenter.predict(IMAGE)
    for image in (IMAGE, da.from_array(IMAGE, chunks=120)):
        out = np.memmap(tmp_path / "map", np.uint8, "w+", shape=TRUTH.shape)
        assert segmenter.predict(image, out=out) is out
        assert_array_equal(out, expected)
    out = OnDisk(np.zeros((2, *TRUTH.shape), np.uint8))
    segmenter.predict(OnDisk(np.stack([IMAGE[::-1], IMAGE])), out=out)
    assert_array_equal(out.values[1], expected)


def test_arrays_on_disk_train_as_those_in_memory():
    image, models = np.moveaxis(IMAGE[:64, :64], 2, 0), []
    for wrap in (np.asarray, OnDisk):
        models.append(bd.BayesSegmenter(channel_axis=0).fit(wrap(image), wrap(TRUTH[:64, :64])))
    assert_array_equal(models[0].predict_proba(image), models[1].predict_proba(OnDisk(image)))


@pytest.mark.parametrize(
    ("method", "out", "cause"),
    [
        ("predict", np.empty((150, 231), int), "shape"),
        ("predict", np.empty((150, 230), bool), "cannot hold the labels"),
        ("predict", np.broadcast_to(0, (150, 230)), "read-only"),
        ("predict", IMAGE[..., 0], "must not be the image"),
        ("predict", "map.npy", "must be an array"),
        ("predict_proba", np.empty((150, 230, 3), int), "cannot hold floats"),
    ],
)
def test_an_out_that_will_not_do(segmenter, method, out, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(segmenter, method)(IMAGE, out=out)


@pytest.mark.usefixtures("small_tiles")
def test_the_bar_tells_the_time_left(capsys):
    model = bd.BlockSegmenter(smoothing=0, channel_axis=2, verbose=True).fit(IMAGE, TRUTH)
    model.predict_proba([IMAGE, IMAGE])
    assert capsys.readouterr().err.endswith("32/32 tiles, 0:00:00 left\n")


class NotThreadSafe(GaussianNB):
    in_use = threading.Lock()

    def predict_log_proba(self, X):
        assert self.in_use.acquire(blocking=False)
        time.sleep(0.002)
        self.in_use.release()
        return super().predict_log_proba(X)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("kind", [bd.BayesSegmenter, bd.BlockSegmenter])
def test_another_librarys_estimator_is_called_from_one_thread_at_a_time(kind):
    image = IMAGE[:, :120, 0]
    with threadpool_limits(4):
        model = kind(NotThreadSafe(), unlabeled=0).fit(image, strokes(TRUTH[:, :120]))
        threaded = model.predict_proba(da.from_array(image, chunks=60)).compute()
        assert_array_equal(model.predict_proba(image), threaded)


def test_memory_does_not_grow_with_the_image():
    image, truth = blobs()
    model, huge = bd.BayesSegmenter().fit(image, truth), np.broadcast_to(image[:1], (15_000, 96))
    out = np.empty(huge.shape, np.uint8)
    tracemalloc.start()
    with threadpool_limits(2):
        model.predict(huge, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
