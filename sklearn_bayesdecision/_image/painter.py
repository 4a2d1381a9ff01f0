"""Work through one image in tiles, from pixels to a map of labels or posteriors."""

import sys
from dataclasses import dataclass

import numpy as np

from .._decision.costs import least_cost
from .._decision.posterior import best_class, decision_values, posterior
from .._runtime.arrays import Array, log
from .._runtime.chunks import run_chunks
from .._runtime.memory import require_memory
from .images import refuse_mixed_scales
from .scoring import BlockScorer
from .smoothing import Smoother
from .tiles import TileReader, Window, grown, tile_side, windows, within

_BAR_WIDTH = 30


@dataclass(frozen=True)
class Painter:
    """What one prediction method of a segmenter does to an image (H, W, bands)."""

    method: str
    reader: TileReader
    scorer: BlockScorer
    smoother: Smoother
    scales: set[str]
    labels: Array  # the classes, and then the mark for "unlabeled" if there is one
    costs: Array | None
    min_typicality: float | None
    verbose: bool

    @property
    def priors(self) -> Array:
        """The posteriors where there is no data."""
        return self.smoother.priors

    @property
    def reach(self) -> int:
        """How far away the pixels lie that bear on a pixel's result."""
        return self.smoother.reach + self.reader.reach

    @property
    def nothing(self) -> Array:
        """The result for an image of no pixels, which has the right dtype and depth."""
        n_classes = len(self.priors)
        if self.method == "predict":
            return np.empty((0, 0), self.labels.dtype)
        return np.empty(
            (0, 0) if self.method == "decision_function" and n_classes == 2 else (0, 0, n_classes)
        )

    def __call__(self, image: Array) -> Array:
        shape, dtype = (*image.shape[:2], *self.nothing.shape[2:]), self.nothing.dtype
        require_memory(
            np.prod(shape, dtype=float) * dtype.itemsize,
            f"A result of shape {shape}",
            "Pass the image as a Dask array, and store the lazy result chunk by chunk.",
        )
        out = np.empty(shape, dtype)
        n_planes = 3 * (len(self.priors) + image.shape[2]) + 3
        tiles = windows(shape, tile_side(n_planes, self.smoother.reach))
        done = iter(range(1, len(tiles) + 1))

        def paint(window: Window) -> None:
            values = self._paint(image, window)
            out[window] = np.moveaxis(values, 0, 2) if values.ndim == 3 else values

        run_chunks(
            paint,
            tiles,
            (lambda _: _show_progress(next(done), len(tiles))) if self.verbose else None,
        )
        return out

    def _paint(self, image: Array, window: Window) -> Array:
        scored = grown(window, [(self.smoother.reach,) * 2] * 2, image.shape)
        tile, own = self.reader.read(image, scored), within(window, scored)
        refuse_mixed_scales(self.scales | {tile.scale})
        valid = None if tile.valid is None else self.reader.centres(tile.valid)
        decides_here = self.smoother.sigma or (self.costs is not None and self.method == "predict")
        scores = self.scorer.scores(tile.pixels, None if decides_here else self.method)
        if self.smoother.sigma:
            scores = self.smoother(scores, tile.pixels, valid)[:, *own]
        unknown = None if valid is None else ~valid[own]
        if self.method != "predict":
            if unknown is not None:
                scores[:, unknown] = log(self.priors)[:, None]
            return posterior(scores) if self.method == "predict_proba" else decision_values(scores)

        codes = (
            best_class(scores) if self.costs is None else least_cost(posterior(scores), self.costs)
        )
        if self.min_typicality:
            atypical = self.scorer.typicality(tile.pixels)[own] < self.min_typicality
            unknown = atypical if unknown is None else unknown | atypical
        if unknown is not None and unknown.any():
            if len(self.labels) == len(self.priors):
                raise ValueError(
                    "The image has pixels that are NaN or nodata. Set unlabeled to the value that "
                    "predict should give them."
                )
            codes = np.where(unknown, len(self.priors), codes.astype(np.intp))
        return self.labels.take(codes)


def _show_progress(done: int, total: int) -> None:
    bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH)
    end = "\n" if done == total else ""
    print(f"\rSegmenting [{bar}] {done}/{total} tiles", end=end, file=sys.stderr, flush=True)
