"""One row's evidence, traced back through wrappers and pipelines to the user's own columns."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_is_fitted

from .._base import steps_of
from .._data.labels import class_index
from .._data.parameters import integer
from .._data.tables import is_frame, is_missing, is_pandas, refuse_dask
from .._runtime.arrays import Array, log, ratio
from .minimum_risk import MinimumRiskClassifier


class Explanation(NamedTuple):
    classes: Array  # (K,)
    decision: Any  # a class, or the label of a rejection
    proba: Array  # (K,)
    evidence: Array  # (K, d)
    baseline: Array  # (K,)
    names: list[str]  # (d,)
    values: list[Any]  # (d,), None where missing

    def rivals(self, label: Any, versus: Any) -> tuple[int, int]:
        """The indices of two classes: those named, else the decided and the likeliest other."""
        ranking = np.argsort(-(self.evidence.sum(axis=1) + self.baseline), kind="stable").tolist()
        if self.decision in (classes := self.classes.tolist()):
            ranking.insert(0, classes.index(self.decision))
        other = None if versus is None else class_index(versus, self.classes, "versus")
        k = next(k for k in ranking if k != other)
        k = k if label is None else class_index(label, self.classes, "label")
        other = next(j for j in ranking if j != k) if other is None else other
        if k == other or not np.isfinite(self.baseline[[k, other]]).all():
            raise ValueError(
                f"label and versus must be two classes with priors above 0; got {classes[k]!r} "
                f"and {classes[other]!r}."
            )
        return k, other


def explain_row(estimator: Any, X: Any, row: int) -> Explanation:
    check_is_fitted(estimator)
    steps, prior_shift = steps_of(estimator), np.zeros(len(estimator.classes_))
    while isinstance(wrapper := steps[-1], MinimumRiskClassifier):
        prior_shift += log(ratio(wrapper.priors_, wrapper.training_priors_))
        steps[-1:] = steps_of(wrapper.estimator_)
    *front, final = steps
    if not hasattr(final, "explain"):
        raise ValueError(
            f"{type(final).__name__} has no explain method. The Bayes classifiers of this package "
            "have one."
        )
    takes_texts = hasattr(steps[0], "build_analyzer")  # as scikit-learn's vectorizers do
    given = _one_row(list(X) if takes_texts else _as_rows(X), row)
    proba, decision = estimator.predict_proba(given)[0], estimator.predict(given).tolist()[0]

    values = [] if takes_texts else _values(given)
    own_names = getattr(steps[0], "feature_names_in_", [f"x{j}" for j in range(len(values))])
    names = sources = list(map(str, own_names))
    table = given
    for step in front:
        table = step.transform(table)
        names, sources = _traced(step, table, names, sources)
    # A feature that is no one column's, such as a principal component, shows its own value.
    value_of = dict(zip(names, _values(table))) | dict(zip(map(str, own_names), values))
    position = {source: j for j, source in enumerate(dict.fromkeys(sources))}
    evidence = np.zeros((len(position), len(proba)))
    np.add.at(evidence, [position[source] for source in sources], final.explain(table)[0].T)
    return Explanation(
        np.asarray(estimator.classes_),
        decision,
        proba,
        evidence.T,
        final.explain_baseline_ + prior_shift,
        list(position),
        [value_of.get(source) for source in position],
    )


def _as_rows(X: Any) -> Any:
    """A table that can be sliced by row. Anything with one dimension is one row."""
    refuse_dask(X, "An explanation")
    if hasattr(X, "iloc") and X.ndim == 1:
        return X.to_frame().T.infer_objects()
    if issparse(X):
        return X.reshape(-1, X.shape[-1]).tocsr()
    if not is_frame(X) and len(X) and np.ndim(X[0]) == 0:
        return X[None] if isinstance(X, np.ndarray) else [X]
    return X


def _one_row(X: Any, row: int) -> Any:
    n_rows = X.shape[0] if issparse(X) else len(X)
    row = integer("row", row, -n_rows, n_rows - 1) % n_rows
    return (X.iloc if is_pandas(X) else X)[row : row + 1]


def _values(table: Any) -> list[Any]:
    if is_pandas(table):
        values = next(table.itertuples(index=False, name=None))
    elif is_frame(table):
        values = table.row(0)
    else:
        values = (table.toarray() if issparse(table) else table)[0]
    return [None if value is np.ma.masked or is_missing(value) else value for value in values]


def _traced(
    step: Any, output: Any, names: list[str], sources: list[str]
) -> tuple[list[str], list[str]]:
    """The names of a step's output columns, and the source of each, from those of its input.

    scikit-learn records lineage only in names: "job" becomes "job_clerk", or "encoder__job_clerk".
    """
    if is_frame(output):
        new_names = list(map(str, output.columns))
    elif hasattr(step, "get_feature_names_out"):
        new_names = list(step.get_feature_names_out(getattr(step, "feature_names_in_", names)))
    else:
        new_names = [f"{type(step).__name__.lower()}{j}" for j in range(output.shape[1])]
    source_of = dict(zip(names, sources))

    def source(name: str) -> str:
        parts = name.split("__")
        for start in range(len(parts)):
            stem = "__".join(parts[start:]).removeprefix("missingindicator_")
            while stem and stem not in source_of:
                stem = stem.rpartition("_")[0]
            if stem:
                return source_of[stem]
        return name

    return new_names, list(map(source, new_names))
