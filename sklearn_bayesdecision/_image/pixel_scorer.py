"""Any metric as a scorer of segmenters."""

from collections.abc import Callable
from typing import Any

from .._base import through_front
from .._data.labels import class_index
from .._data.parameters import option
from .._persistence.saved_form import Picklable


def pixel_scorer(
    metric: Callable[..., float],
    *,
    response_method: str = "predict",
    greater_is_better: bool = True,
    **kwargs: Any,
) -> "PixelScorer":
    """Make a scorer for :class:`BlockSegmenter` from a metric on labels.

    The metric sees the pixels of all the images together, less those without a label or data.

    Parameters
    ----------
    metric : callable
        ``metric(y_true, y_pred, **kwargs)``, such as ``jaccard_score``.
    response_method : {"predict", "predict_proba", "decision_function"}, default="predict"
        With two classes, the metric gets the score of ``pos_label``, or else of ``classes_[1]``.
    greater_is_better : bool, default=True
        If not, the scorer gives minus the metric.
    **kwargs
        Passed to the metric.

    Returns
    -------
    callable
        ``scorer(segmenter, images, masks)``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.metrics import jaccard_score
    >>> from sklearn_bayesdecision import BlockSegmenter, pixel_scorer
    >>> mask = np.eye(20, dtype=int)
    >>> image = np.random.default_rng(0).normal(20 * mask)
    >>> segmenter = BlockSegmenter(patch_size=1).fit(image, mask)
    >>> pixel_scorer(jaccard_score, average="macro")(segmenter, image, mask)
    1.0
    """
    option("response_method", response_method, ["predict", "predict_proba", "decision_function"])
    return PixelScorer(metric, response_method, 1 if greater_is_better else -1, kwargs)


class PixelScorer(Picklable):
    """The scorer that :func:`pixel_scorer` makes."""

    def __init__(
        self, metric: Callable[..., float], method: str, sign: int, kwargs: dict[str, Any]
    ) -> None:
        self.metric, self.method, self.sign, self.kwargs = metric, method, sign, kwargs

    def __call__(self, segmenter: Any, images: Any, masks: Any) -> float:
        segmenter, images = through_front(segmenter, images)
        truth, result = segmenter._scored_pixels(images, masks, self.method)
        if self.method != "predict" and len(classes := segmenter.classes_) == 2:
            k = class_index(self.kwargs.get("pos_label", classes[1]), classes, "pos_label")
            result = result[:, k] if result.ndim == 2 else result * (2 * k - 1)
        return self.sign * float(self.metric(truth, result, **self.kwargs))
