"""The histogram classifier with its default bins, against scikit-learn's two-step equivalent."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from sklearn_bayesdecision import HistogramNaiveBayes

from .data import table
from .harness import Race
from .peers.scikit_learn import binned
from .tables import describe, shrunk

SHAPES = [(150, 4, 3), (100, 2000, 2), (5000, 66, 2), (1_000_000, 8, 2), (100_000, 16, 500)]


def default_bins(quick: bool) -> Iterator[Race]:
    """The bins differ from the peer's, so the check is that ours are as accurate on new rows."""
    for shape in (shrunk(shape, quick) for shape in SHAPES[: 1 if quick else None]):
        n_rows, n_features, n_classes = shape
        X, y = table(n_rows + 2000, n_features, n_classes)
        train, test = (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])

        def as_accurate(ours: Any, theirs: Any, test: Any = test) -> bool:
            return ours.score(*test) > theirs.score(*test) - 0.02

        def fit(make: Any, train: Any = train) -> Any:
            return make().fit(*train)

        peer, data = "KBins + CategoricalNB", describe(shape)
        ours, theirs = partial(fit, HistogramNaiveBayes), partial(fit, binned)
        yield Race("default histogram fit", data, ours, {peer: theirs}, as_accurate)
        ours, theirs = (partial(call().predict_proba, train[0]) for call in (ours, theirs))
        yield Race("default histogram predict_proba", data, ours, {peer: theirs}, _same_shape)


def _same_shape(ours: Any, theirs: Any) -> bool:
    return np.shape(ours) == np.shape(theirs)
