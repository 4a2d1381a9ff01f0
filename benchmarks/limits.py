"""The main kernels against what the machine can do, measured in the same run."""

import numpy as np

from sklearn_bayesdecision import GaussianBayes, LeastSquaresLinearClassifier

from .data import table
from .harness import seconds
from .tables import LARGE, describe, shrunk


def report(quick: bool) -> list[list[str]]:
    """The limit is the slower of one pass over X and the least arithmetic at dgemm's rate."""
    square = np.random.default_rng(0).random((300 if quick else 2000,) * 2)
    rows = [["Kernel", "Data", "Bound by", "Limit (ms)", "Ours (ms)", "Share of limit"]]
    for shape in (shrunk(shape, quick) for shape in LARGE):
        (n, d, k), (X, y) = shape, table(*shape)
        full, diagonal = GaussianBayes().fit(X, y), GaussianBayes("diag").fit(X, y)
        linear, ones = LeastSquaresLinearClassifier().fit(X, y), np.ones(d)
        kernels = {
            "quadratic forms (full predict)": (
                lambda m=full, X=X: m.predict(X),
                n * k * d * (d + 1),
            ),
            "scatter (tied fit)": (
                lambda X=X, y=y: GaussianBayes("tied").fit(X, y),
                n * d * (d + 1),
            ),
            "diag predict": (lambda m=diagonal, X=X: m.predict(X), 4 * n * k * d),
            "linear predict": (
                lambda m=linear, X=X: m.predict(X),
                2 * n * d * (1 if k == 2 else k),
            ),
        }
        calls = {name: call for name, (call, _) in kernels.items()}
        calls |= {"dgemm": lambda: square @ square, "pass": lambda X=X, v=ones: X @ v}
        times = {
            name: min(seconds(call, 0, not quick) for _ in range(3)) for name, call in calls.items()
        }
        for name, (_, flops) in kernels.items():
            bounds = {
                "dgemm": flops * times["dgemm"] / (2 * len(square) ** 3),
                "memory": times["pass"],
            }
            bound = max(bounds, key=bounds.__getitem__)
            figures = (
                f"{1e3 * bounds[bound]:.1f}",
                f"{1e3 * times[name]:.1f}",
                f"{bounds[bound] / times[name]:.0%}",
            )
            rows.append([name, describe(shape), bound, *figures])
    return rows
