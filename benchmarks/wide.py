"""More features than rows, sparse text, thousands of classes, and leave-one-out."""

import os
import warnings
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV, RidgeClassifier
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_bayesdecision import GaussianBayes, GaussianBayesCV, LeastSquaresLinearClassifier

from .data import documents, table
from .harness import Race, close, traced
from .peers.scikit_learn import LDA, MODELS
from .tables import OURS, describe, fit_and_predict

WIDE = [(150, 2000, 3), (100, 20_000, 3)]
MANY_CLASSES = 10_000, 512, 2000
TEXTS = [(500, 10_000, 4), (5000, 30_000, 2), (10_000, 50_000, 20), (100_000, 50_000, 2)]


def races(quick: bool) -> Iterator[Race]:
    """LDA does not shrink, so its answers differ. Its other solvers are far slower here."""
    peers = {**MODELS, "tied": {"LDA(svd)": LDA}}
    for shape in [(30, 300, 3)] if quick else WIDE:
        X, y = table(*shape)
        for model in ("tied", "least squares", "diag"):
            tolerance = None if model == "tied" else 1e-7
            yield from fit_and_predict(
                model, peers[model], describe(shape), X, y, tolerance=tolerance
            )
    shape = (500, 32, 100) if quick else MANY_CLASSES
    yield from fit_and_predict("tied", peers["tied"], describe(shape), *table(*shape))
    X, y = table(*(shape := (5000, 50, 3)))
    for kind in ("full", "tied", "diag"):
        model = GaussianBayes(kind)
        once = {"our fit and predict_proba": lambda model=model: model.fit(X, y).predict_proba(X)}
        yield Race(
            f"{kind} leave_one_out", describe(shape), partial(model.leave_one_out, X, y), once, None
        )


def sparse_text(quick: bool) -> Iterator[Race]:
    """The peer's conjugate gradients stop at four digits by default, and ours at twelve."""
    for shape in [(100, 3000, 2)] if quick else TEXTS:
        X, y = documents(*shape)
        for digits, agree in (4, None), (12, close(1e-8)):
            peer = RidgeClassifier(tol=10.0**-digits)
            yield Race(
                f"least squares fit, peer to {digits} digits",
                describe(shape),
                lambda X=X, y=y: LeastSquaresLinearClassifier(1.0).fit(X, y).coef_,
                {"RidgeClassifier(sparse_cg)": lambda X=X, y=y, peer=peer: peer.fit(X, y).coef_},
                agree,
            )


def memory(quick: bool) -> list[list[str]]:
    models = ["full", "tied", "diag", "least squares"]
    rows = [["Peak of a fit and a prediction, over the input", *models]]
    for shape in [(30, 300, 3)] if quick else [*WIDE, MANY_CLASSES]:
        X, y = table(*shape)
        calls = [lambda m=m, X=X, y=y: OURS[m]().fit(X, y).predict(X) for m in models]
        rows.append(
            [describe(shape), *(f"{traced(call)[1] * 1e6 / X.nbytes:.1f}" for call in calls)]
        )
    return rows


def _real_tables() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    if folder := os.environ.get("BAYESDECISION_DATA"):
        faces = np.loadtxt(Path(folder) / "faces" / "face_train_data_960.txt")
        yield "faces", faces[:, :-1], faces[:, -1]
    if (islp := find_spec("ISLP")) and islp.origin:
        data = Path(islp.origin).parent / "data"

        def read(*names: str) -> np.ndarray:
            return np.vstack([pd.read_csv(data / f"{name}.csv") for name in names])

        yield "Khan", read("Khan_xtrain", "Khan_xtest"), read("Khan_ytrain", "Khan_ytest").ravel()
        labels = pd.Series(read("NCI60labs").ravel())
        common = (labels.map(labels.value_counts()) >= 5).to_numpy()
        yield "NCI60", np.load(data / "NCI60data.npy")[common], labels.to_numpy(str)[common]


def real_errors(quick: bool) -> list[list[str]]:
    """Two repeats of five folds. Ratios add 0.005 to each error."""
    models = {
        "LDA": LDA(),
        "Tuned logistic regression": make_pipeline(
            StandardScaler(), LogisticRegressionCV(cv=3, max_iter=300)
        ),
        "GaussianBayesCV": GaussianBayesCV(),
    }
    rows, errors = [["Table", *models]], []
    folds = RepeatedStratifiedKFold(n_repeats=2, random_state=2027)
    for name, X, y in () if quick else _real_tables():
        with warnings.catch_warnings(action="ignore"):
            errors.append([1 - cross_val_score(m, X, y, cv=folds).mean() for m in models.values()])
        rows.append([f"{name}, {len(X)} x {X.shape[1]:,}", *(f"{e:.3f}" for e in errors[-1])])
    if errors:
        padded = np.array(errors).T + 0.005
        rows.append(
            ["Ours over it", *(f"{geometric_mean(padded[-1] / own):.2f}" for own in padded)]
        )
    return rows
