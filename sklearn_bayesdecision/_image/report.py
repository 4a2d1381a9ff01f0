"""The accuracy of a map: its confusion matrix, and each class's figures."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._data.labels import class_union, read_labels, with_extra_label
from .._runtime.arrays import Array
from .masks import is_labelled


class AccuracyReport(NamedTuple):
    """What a segmenter's ``accuracy_report`` gives. ``print`` shows it as a table.

    Attributes
    ----------
    labels : ndarray of shape (n_labels,)
        The classes, and any other label in the masks or the predictions.
    confusion : ndarray of shape (n_labels, n_labels)
        ``confusion[i, j]`` counts the pixels of ``labels[i]`` that were given ``labels[j]``.

    See Also
    --------
    pixel_scorer : Any other metric over the same pixels.

    References
    ----------
    .. [1] R. G. Congalton, "A review of assessing the accuracy of classifications of remotely
       sensed data", Remote Sensing of Environment 37(1), 1991.

    Examples
    --------
    >>> from sklearn_bayesdecision import AccuracyReport
    >>> report = AccuracyReport.from_predictions(["sea", "sea", "wood"], ["sea", "wood", "wood"])
    >>> report.confusion.tolist(), report.recall.tolist()
    ([[1, 1], [0, 1]], [0.5, 1.0])
    """

    labels: Array
    confusion: Array

    @classmethod
    def from_predictions(
        cls, truth: Array, predicted: Array, classes: Array | None = None, unlabeled: Any = None
    ) -> Self:
        """Count the pairs of labels.

        Parameters
        ----------
        truth, predicted : array-like of shape (n_pixels,)
        classes : array-like of shape (n_classes,), optional
            Labels to list even if no pixel has them.
        unlabeled : label, optional
            The prediction for pixels that no class explains. It is listed last.

        Returns
        -------
        AccuracyReport
        """
        true, predicted = read_labels(truth), np.asarray(predicted)
        if predicted.shape != true.codes.shape:
            raise ValueError(
                f"Expected {len(true.codes)} predictions; got shape {predicted.shape}."
            )
        is_decided = is_labelled(predicted, unlabeled)
        given = read_labels(predicted[is_decided])
        labels = class_union(true.classes, given.classes)
        labels = labels if classes is None else class_union(labels, np.unique(classes))
        rows, columns = (
            true.among(labels).codes.astype(np.intp),
            np.full(len(predicted), len(labels)),
        )
        columns[is_decided] = given.among(labels).codes
        if not is_decided.all():
            labels = with_extra_label(labels, unlabeled, "unlabeled")
        counts = np.bincount(rows * len(labels) + columns, minlength=len(labels) ** 2)
        return cls(labels, counts.reshape(len(labels), -1))

    @property
    def support(self) -> Array:
        """The number of pixels that truly have each label."""
        return self.confusion.sum(axis=1)

    @property
    def recall(self) -> Array:
        """The share of each label's pixels that were found: the producer's accuracy."""
        return self._right_over(self.support)

    @property
    def precision(self) -> Array:
        """The share of the pixels given each label that truly have it: the user's accuracy."""
        return self._right_over(self.confusion.sum(axis=0))

    @property
    def f1(self) -> Array:
        """Each label's F1 score, which is Dice's coefficient."""
        return self._right_over((self.support + self.confusion.sum(axis=0)) / 2)

    @property
    def iou(self) -> Array:
        """Each label's intersection over union, which is Jaccard's index."""
        return self._right_over(self.support + self.confusion.sum(0) - self.confusion.diagonal())

    @property
    def accuracy(self) -> float:
        """The share of all the pixels that are right."""
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def kappa(self) -> float:
        """Cohen's kappa: the accuracy beyond chance, over the most that there could be."""
        shares = self.confusion / self.confusion.sum()
        chance = float(shares.sum(axis=0) @ shares.sum(axis=1))
        return (self.accuracy - chance) / (1 - chance) if chance < 1 else np.nan

    def _right_over(self, counts: Array) -> Array:
        """NaN where there is no pixel to judge by."""
        return self.confusion.diagonal() / np.where(counts > 0, counts, np.nan)

    def __str__(self) -> str:
        names = [str(label) for label in self.labels.tolist()]
        width = max(5, *map(len, names))
        lines = [f"{'class':<{width}}  precision     recall         f1        iou      pixels"]
        for name, n, *figures in zip(
            names, self.support, self.precision, self.recall, self.f1, self.iou
        ):
            lines.append(f"{name:<{width}}{''.join(f'{x:11.3f}' for x in figures)}{n:12,}")
        return "\n".join([*lines, f"accuracy {self.accuracy:.4f}, kappa {self.kappa:.4f}"])
