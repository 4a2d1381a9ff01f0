import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_bayesdecision as bd

from ..reference import blobs


def test_each_class_is_drawn_where_it_is_projected():
    X, y = blobs(k=4)
    labels = np.array(["$a$", "_b", "c", "d"])[y]
    model = make_pipeline(StandardScaler(), bd.GaussianBayes()).fit(X, labels)
    display = bd.ProjectionDisplay.from_estimator(model, X, labels, components=(2, 0))
    assert_allclose(display.artists_[1].get_offsets(), model.transform(X)[y == 1][:, [2, 0]])
    assert [text.get_text() for text in display.ax_.get_legend().get_texts()][:2] == [
        r"\$a\$",
        "_b",
    ]
    assert display.ax_.get_xlabel().startswith("Discriminant 3")


def test_two_classes_get_histograms():
    X, y = blobs(k=2)
    display = bd.ProjectionDisplay.from_estimator(bd.GaussianBayes().fit(X, y), X)
    for artist in display.artists_:
        assert artist.get_data().values @ np.diff(artist.get_data().edges) == pytest.approx(1)


def test_what_cannot_be_drawn_is_named():
    X, y = blobs()
    with pytest.raises(ValueError, match="no discriminant axes"):
        bd.ProjectionDisplay.from_estimator(bd.HistogramNaiveBayes().fit(X, y), X)
    with pytest.raises(ValueError, match="components"):
        bd.ProjectionDisplay.from_estimator(bd.GaussianBayes().fit(X, y), X, components=(0, 2))
