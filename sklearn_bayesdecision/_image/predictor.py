"""Work through images in tiles, from pixels to maps of labels or posteriors.

The tiles depend on an image's shape alone. So threads, Dask chunks and the kind of storage do not
change a single bit of the result.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from .._decision.costs import least_cost
from .._decision.posterior import best_class, decision_values, posterior
from .._runtime.arrays import Array, log
from .._runtime.chunks import run_chunks
from .context import Context
from .filters import crop
from .images import Image, Window
from .masks import is_labelled
from .tiles import Source, TileReader, around, cuts, grown, shape_of, tile_side, within, without

T = TypeVar("T")
R = TypeVar("R")

# By the number of dimensions. It bounds the memory on a machine with many cores.
_MOST_TILES_AT_ONCE = {2: 8, 3: 4}


class PixelModel(Protocol):
    """M classifiers of pixels. Each method takes a piece (bands, ...) of a tile, with margins."""

    def pieces(self, shape: tuple[int, ...]) -> list[Window]:
        """Cut a tile into pieces whose features stay in the cache."""

    def scores(self, pixels: Array) -> Array:
        """A new array (M, K, n) of log posteriors, up to a term."""

    def typicality(self, pixels: Array) -> Array:
        """Shape (n,): the tail probability of the distance to the nearest class."""


def by_pieces(
    compute: Callable[[Array], Array], model: PixelModel, pixels: Array, reader: TileReader
) -> Array:
    """Assemble planes (..., *tile) from the results (..., n) of ``compute`` on each piece."""
    shape, out = shape_of(without(reader.margins, pixels.shape[1:])), None
    for piece in model.pieces(shape):
        padded = (slice(s.start, s.stop + sum(sides)) for s, sides in zip(piece, reader.margins))
        values = compute(pixels[:, *padded])
        if out is None:
            out = np.empty((*values.shape[:-1], *shape), values.dtype)
        crop(out, piece)[...] = values.reshape(*values.shape[:-1], *shape_of(piece))
    assert out is not None
    return out


class ScoredTile(NamedTuple):
    scores: Array  # (K, ...) log posteriors, up to a term
    missing: Array | None  # (...) the pixels without data
    atypical: Array | None  # (...) the pixels that no class explains


@dataclass(frozen=True)
class TiledPredictor:
    """What one prediction ``method`` of a segmenter does to an image."""

    method: str
    reader: TileReader
    model: PixelModel
    context: Context | None
    bytes_per_pixel: float  # of a tile's working memory
    priors: Array  # the posteriors where there is no data
    labels: Array  # the classes, and then the mark for "unlabeled" if there is one
    costs: Array | None
    min_typicality: float | None

    @property
    def _context_halo(self) -> list[int]:
        return [0] * len(self.reader.margins) if self.context is None else self.context.halo

    @property
    def halo(self) -> list[int]:
        """For each axis, how far away the pixels lie that bear on a pixel's result."""
        return np.add(self._context_halo, self.reader.halo).tolist()

    @property
    def empty_result(self) -> Array:
        """The result for an image of no pixels, which has the right dtype and depth."""
        nowhere, n_classes = (0,) * len(self.reader.margins), len(self.priors)
        if self.method == "predict":
            return np.empty(nowhere, self.labels.dtype)
        is_flat = self.method == "decision_function" and n_classes == 2
        return np.empty(nowhere if is_flat else (*nowhere, n_classes))

    def cuts(self, shape: Sequence[int]) -> list[list[slice]]:
        """For each axis of an image, without its bands, the slices of the tiles."""
        return cuts(shape, tile_side(self.bytes_per_pixel, max(self._context_halo), len(shape)))

    def run(self, work: Callable[[T], R], tasks: Sequence[T], collect: Callable[[R], Any]) -> None:
        """Do ``work`` on one tile for each task, on threads; ``collect`` gets results in order."""
        room = threading.Semaphore(_MOST_TILES_AT_ONCE[len(self.reader.margins)])

        def in_turn(task: T) -> R:
            with room:
                return work(task)

        run_chunks(in_turn, tasks, collect)

    def __call__(self, source: Source, window: Window) -> Array:
        """The method's result at one tile."""
        return self._result(self.score(source, window))

    def at_labels(self, source: Source, mask: Image, unlabeled: Any) -> list[tuple[Array, Array]]:
        """Runs of the truth and the result at pixels with a label and data, in reading order."""

        def pick(window: Window) -> tuple[Array, Array, Array] | None:
            if not (kept := is_labelled(truth := mask[window], unlabeled)).any():
                return None
            tile = self.score(source, window)
            kept = kept if tile.missing is None else kept & ~tile.missing
            points = [index + part.start for index, part in zip(np.nonzero(kept), window)]
            places = np.ravel_multi_index(points, mask.shape)
            return places, np.asarray(truth)[kept], self._result(tile)[kept]

        runs, (first_axis, *others) = [], self.cuts(mask.shape)
        tiles, row = list(product(first_axis, *others)), []

        def collect(picked: tuple[Array, Array, Array] | None) -> None:
            row.append(picked)
            if len(row) == len(tiles) // len(first_axis):  # a whole row of tiles is in
                if found := [part for part in row if part]:
                    places, truth, result = map(np.concatenate, zip(*found))
                    order = places.argsort(kind="stable")
                    runs.append((truth[order], result[order]))
                row.clear()

        self.run(pick, tiles, collect)
        return runs

    def _result(self, tile: ScoredTile) -> Array:
        return self.decide(tile) if self.method == "predict" else self.respond(tile, self.method)

    def score(self, source: Source, window: Window) -> ScoredTile:
        model, context, reader = self.model, self.context, self.reader
        scored = grown(window, around(self._context_halo), source.image.shape)
        (pixels, valid), own = reader.read(source, scored), within(window, scored)
        valid = None if valid is None else reader.centres(valid)
        if valid is not None and not valid[own].any():
            return ScoredTile(np.zeros((len(self.priors), *shape_of(own))), ~valid[own], None)
        if context is None:
            scores = by_pieces(lambda piece: model.scores(piece)[0], model, pixels, reader)
        else:
            planes = by_pieces(lambda p: context.weigh(model.scores(p)), model, pixels, reader)
            scores = context.pool(planes, pixels, valid, own)
        atypical = None
        if self.min_typicality:
            padded = (slice(s.start, s.stop + sum(m)) for s, m in zip(own, reader.margins))
            typicality = by_pieces(model.typicality, model, pixels[:, *padded], reader)
            atypical = typicality < self.min_typicality
        return ScoredTile(scores, None if valid is None else ~valid[own], atypical)

    def respond(self, tile: ScoredTile, method: str) -> Array:
        """Posteriors (..., K), or the decision function."""
        scores = tile.scores.astype(np.float64)
        if tile.missing is not None:
            scores[:, tile.missing] = log(self.priors)[:, None]
        flat = scores.reshape(len(scores), -1)
        values = posterior(flat) if method == "predict_proba" else decision_values(flat)
        return values.T.reshape(*scores.shape[1:], *values.shape[:-1])

    def decide(self, tile: ScoredTile) -> Array:
        if self.costs is None:
            codes = best_class(tile.scores)
        else:
            codes = least_cost(posterior(tile.scores.astype(np.float64)), self.costs)
        for unknown in (tile.missing, tile.atypical):
            if unknown is not None and unknown.any():
                if len(self.labels) == len(self.priors):
                    raise ValueError(
                        "The image has pixels that are NaN or nodata. Set unlabeled to the value "
                        "that predict should give them."
                    )
                codes = np.where(unknown, len(self.priors), codes.astype(np.intp))
        return self.labels.take(codes)
