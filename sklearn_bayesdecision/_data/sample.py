"""A labelled sample, whether in memory or in Dask, behind one interface."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np
from sklearn.utils import get_tags

from .._runtime.arrays import Array
from .labels import read_labels, require_two_classes
from .parameters import class_priors
from .rows import Rows, Table
from .tables import checked_table, is_dask, read_table

R = TypeVar("R")


class Sample(Protocol):
    classes: Array
    schema: Any  # a table with the columns and dtypes of X

    def reduce_tables(self, summarise: Callable[[Any], R], merge: Callable[[R, R], R]) -> R:
        """Summarise the parts of ``X`` as the user holds them."""

    def rows(self, classes: Array, convert: Callable[[Any], Array]) -> Rows:
        """The rows as numbers, with labels coded by a superset of the sample's classes."""


class MemorySample:
    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        self.schema = X
        self.labels = read_labels(y, sample_weight, len(X))
        self.classes = self.labels.classes

    def reduce_tables(self, summarise: Callable[[Any], R], merge: Callable[[R, R], R]) -> R:
        return summarise(self.schema)

    def rows(self, classes: Array, convert: Callable[[Any], Array]) -> Table:
        labels = self.labels.among(classes)
        return Table(convert(self.schema), labels.codes, labels.weights, len(classes))


def read_sample(estimator: Any, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> Sample:
    if not is_dask(X):
        return MemorySample(checked_table(estimator, X, reset=reset), y, sample_weight)
    from .dask import DaskSample, schema

    checked_table(estimator, schema(X), reset=reset)
    return DaskSample(X, y, sample_weight, get_tags(estimator).input_tags.sparse)


def read_training_table(
    estimator: Any, X: Any, y: Any, sample_weight: Any, priors: Any = None
) -> tuple[Array, Table]:
    """The start of a fit on numbers in memory: the classes, which ``priors`` fit, and the rows."""
    rows = read_table(estimator, X, reset=True)
    classes, codes, weights = read_labels(y, sample_weight, len(rows))
    require_two_classes(classes, type(estimator).__name__)
    class_priors(priors, classes, np.ones(len(classes)))
    return classes, Table(rows, codes, weights, len(classes))
