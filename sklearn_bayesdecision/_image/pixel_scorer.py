"""Any metric as a scorer of segmenters."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from .._base import through_front
from .._data.labels import class_index
from .._data.parameters import option
from .._persistence.saved_form import Picklable


def pixel_scorer(
    metric: Callable[..., Any],
    *,
    response_method: str = "predict",
    greater_is_better: bool = True,
    **kwargs: Any,
) -> "PixelScorer":
    """Make a scorer for a segmenter from a metric on labels.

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
        ``scorer(segmenter, images, masks)``. It gives whatever the metric does: a number, or such
        as a confusion matrix.

    See Also
    --------
    BayesSegmenter.labelled_pixels : The pixels that the metric sees.
    BayesSegmenter.accuracy_report : The confusion matrix and each class's figures at once.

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
        self, metric: Callable[..., Any], method: str, sign: int, kwargs: dict[str, Any]
    ) -> None:
        self.metric, self.method, self.sign, self.kwargs = metric, method, sign, kwargs

    def __call__(self, segmenter: Any, images: Any, masks: Any) -> Any:
        segmenter, images = through_front(segmenter, images)
        truth, result = segmenter.labelled_pixels(images, masks, self.method)
        if self.method != "predict" and len(classes := segmenter.classes_) == 2:
            k = class_index(self.kwargs.get("pos_label", classes[1]), classes, "pos_label")
            result = result[:, k] if result.ndim == 2 else result * (2 * k - 1)
        value = self.metric(truth, result, **self.kwargs)
        if isinstance(value, Real):
            return self.sign * float(value)
        return value if self.sign > 0 else -np.asarray(value)
