import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from sklearn_bayesdecision import BlockSegmenter, ROCDisplay


def test_names_show_as_plain_text():
    first = ROCDisplay.from_predictions([0, 1], [0, 1], name="_raw")
    ROCDisplay.from_predictions([0, 1], [1, 0], name=r"$\cost$", ax=first.ax_)
    first.figure_.canvas.draw()
    entries = {text.get_text() for text in first.ax_.get_legend().get_texts()}
    assert entries == {"_raw (AUC 1.000)", r"\$\cost\$ (AUC 0.000)"}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_segmenter_is_scored_on_labelled_pixels_with_data(n_classes):
    rows, columns = np.indices((24, 12 * n_classes))
    image = np.random.default_rng(0).normal(20.0 * (columns // 12))
    image[:3] = -9999
    strokes = np.where(rows % 4 == 0, 1 + columns // 12, 0)
    model = BlockSegmenter(patch_size=1, smoothing=0, unlabeled=0, nodata=-9999).fit(image, strokes)
    for estimator, label in [(model, 1), (make_pipeline(model), 2)]:
        display = ROCDisplay.from_estimator(estimator, image, strokes, pos_label=label)
        assert display.curve.auc == 1
        assert display.curve.sizes == (60 * (n_classes - 1), 60)
        assert display.operating_point[1:] == (0, 1)
