import sys

import numpy as np
import pytest
from sklearn.base import clone

import sklearn_bayesdecision as bd

from ..reference import GAUSSIAN, run_python, working_megabytes


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
@pytest.mark.parametrize(
    ("request_", "way_out"),
    [
        ("bd.GaussianBayes().fit(wide, labels)", "'diag'"),
        ("bd.GaussianBayes('tied').fit(wide, labels)", "'diag'"),
        ("bd.GaussianMixtureBayes().fit(np.eye(4, 200_000), [0, 0, 1, 1])", "'diag'"),
        ("bd.GaussianBayesCV().fit(wide, labels)", "'diag'"),
        (
            "bd.LeastSquaresLinearClassifier().fit(np.broadcast_to(0.0, wide.shape), labels)",
            "fewer features",
        ),
        (
            "bd.LeastSquaresLinearClassifier().fit(sparse.block_diag([twice] * 2), [*labels] * 2)",
            "larger alpha",
        ),
        (
            "bd.GaussianBayes().fit(np.eye(4, 50_000), [0, 0, 1, 1]).covariances_",
            "predicts without",
        ),
        (
            "bd.GaussianBayes('diag').fit(tall[:9000], range(9000)).predict_proba(tall)",
            "fewer rows",
        ),
        ("bd.HistogramNaiveBayes(10**9).fit(np.eye(4), [0, 0, 1, 1])", "fewer bins"),
        (
            "bd.PatchExtractor().fit_transform(np.broadcast_to(0.0, (32_000, 32_000)))",
            "BlockSegmenter",
        ),
    ],
)
def test_what_cannot_fit_under_a_cap_is_refused_with_the_size_and_the_way_out(request_, way_out):
    output = run_python(f"""
        import resource, numpy as np, sklearn_bayesdecision as bd
        from scipy import sparse
        wide, labels = sparse.eye(4000, 30_000, format="csr"), np.arange(4000) % 2
        twice = sparse.hstack([wide, wide])
        tall = np.arange(100_000.0)[:, None]
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30,) * 2)
        try:
            {request_}
        except MemoryError as error:
            print(isinstance(error, ValueError), error)
    """)
    assert output.startswith("True")
    assert " GB" in output
    assert way_out in output


@pytest.mark.parametrize("model", [*GAUSSIAN, bd.LeastSquaresLinearClassifier()], ids=repr)
def test_a_table_is_never_copied(model):
    X, y = (
        np.random.default_rng(0).random((1_000_000, 25), dtype=np.float32),
        np.arange(1_000_000) % 3,
    )
    assert working_megabytes(lambda: clone(model).fit(X, y)) < 25
    fitted = clone(model).fit(X, y)
    assert working_megabytes(lambda: fitted.predict(X)) < 25


def test_an_image_is_segmented_in_constant_memory():
    image = np.random.default_rng(0).integers(0, 255, (2000, 2000), dtype=np.uint8)
    segmenter = bd.BlockSegmenter().fit(image[:99, :99], image[:99, :99] > 128)
    assert working_megabytes(lambda: segmenter.predict(image)) < 40
