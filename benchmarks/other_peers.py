"""Libraries other than scikit-learn, each raced if it is installed."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

from .evaluation import our_area, scores
from .harness import Race, close
from .tables import LARGE, on_shapes

ADAPTERS = {
    "spectral": "spectral_python",
    "mlpack": "mlpack_nbc",
    "pomegranate": "pomegranate_bayes",
    "sklearnex": "intelex",
}


def races(quick: bool) -> Iterator[Race]:
    for package, name in ADAPTERS.items():
        if find_spec(package):
            # Some of them divide by n - 1, which moves a posterior a little.
            yield from on_shapes(
                LARGE, quick, import_module(f".peers.{name}", __package__), tolerance=0.02
            )
    if find_spec("scors"):
        from .peers.scors_auc import area

        y, score, _ = scores(50_000 if quick else 5_000_000)
        yield Race(
            "ROC and AUC",
            f"{len(y):,} scores",
            partial(our_area, y, score),
            {"scors": partial(area, y, score)},
            close(1e-9),
        )
