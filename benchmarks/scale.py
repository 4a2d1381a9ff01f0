"""Working memory, and jobs larger than the memory cap that they run under (Linux)."""

import resource
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from math import isqrt
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import numpy as np

from sklearn_bayesdecision import BlockSegmenter, GaussianBayes, LeastSquaresLinearClassifier

from .data import mosaic, table, textures, tiled
from .harness import traced

CAP = 10**9
CHUNK = 50_000, 64, 10  # 25.6 MB
TILE = 1000


def _segmenter() -> tuple[BlockSegmenter, np.ndarray]:
    image, truth = mosaic(textures()[:2], (500, 500), 8, seed=0)
    return BlockSegmenter().fit(image, truth), image


def working_memory(quick: bool) -> list[list[str]]:
    def beyond_output(call: Callable[[], object]) -> str:
        result, megabytes = traced(call)
        return f"{megabytes - getattr(result, 'nbytes', 0) / 1e6:.0f}"

    rows = [["Call", "Input", "MB beyond input and output"]]
    segmenter, image = _segmenter()
    for side in (1000,) if quick else (4000, 12_650):
        rows.append(
            [
                "BlockSegmenter.predict",
                f"{side**2 / 1e6:.0f} megapixels",
                beyond_output(partial(segmenter.predict, tiled(image, (side, side)))),
            ]
        )
    X, y = table(*CHUNK)
    for dtype in (np.float64, np.float32):
        repeats = 1 if quick else 320 // np.dtype(dtype).itemsize
        big, labels = np.tile(X.astype(dtype), (repeats, 1)), np.tile(y, repeats)
        for model in (
            *map(GaussianBayes, ("full", "tied", "diag")),
            LeastSquaresLinearClassifier(),
        ):
            peaks = (
                beyond_output(partial(model.fit, big, labels)),
                beyond_output(partial(model.predict, big)),
            )
            rows.append(
                [
                    f"{model!r}: fit / predict",
                    f"{big.nbytes / 1e9:.1f} GB of {big.dtype}",
                    " / ".join(peaks),
                ]
            )
    return rows


def _stream(n_chunks: int) -> tuple[float, float]:
    (X, y), model, start = table(*CHUNK), GaussianBayes(), perf_counter()
    for i in range(n_chunks):
        model.partial_fit(X + i % 2, y)
    assert np.allclose(model.means_, GaussianBayes().fit(X, y).means_ + 0.5)
    return n_chunks * X.nbytes, perf_counter() - start


def _dask_fit(n_chunks: int) -> tuple[float, float]:
    import dask.array as da

    X, y = table(*CHUNK)
    chunks = ((len(X),) * n_chunks, (X.shape[1],))
    rows = da.map_blocks(
        lambda block_id: X + block_id[0] % 2, chunks=chunks, dtype=float, meta=X[:0]
    )
    labels, start = (
        da.map_blocks(lambda: y, chunks=chunks[:1], dtype=y.dtype, meta=y[:0]),
        perf_counter(),
    )
    assert np.allclose(
        GaussianBayes().fit(rows, labels).means_, GaussianBayes().fit(X, y).means_ + 0.5
    )
    return rows.nbytes, perf_counter() - start


def _zarr_to_zarr(n_chunks: int) -> tuple[float, float]:
    import dask.array as da
    import zarr

    segmenter, image = _segmenter()
    tile = tiled(image, (TILE, TILE)).astype(np.uint16) * 257
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "image.zarr"), Path(folder, "labels.zarr")
        chunks = ((TILE,) * isqrt(2 * n_chunks),) * 2
        da.map_blocks(lambda: tile, chunks=chunks, dtype=tile.dtype, meta=tile[:0]).to_zarr(source)
        start = perf_counter()
        labels = segmenter.predict(da.from_zarr(source))
        store = zarr.create(labels.shape, chunks=labels.chunksize, dtype=labels.dtype, store=target)
        for top in range(0, len(labels), 3 * TILE):
            band = slice(top, top + 3 * TILE), slice(None)
            labels[band].store(store, regions=band, lock=False)
        seconds = perf_counter() - start
        assert np.array_equal(
            da.from_zarr(target)[:900, :900].compute(), segmenter.predict(tile)[:900, :900]
        )
        return da.from_zarr(source).nbytes, seconds


def _capped(job: Callable[[int], tuple[float, float]], n_chunks: int) -> list[str]:
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    n_bytes, seconds = job(n_chunks)
    peak = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line
    )
    return [f"{n_bytes / 1e9:.2f}", f"{seconds:.1f}", f"{int(peak.split()[1]) / 1e3:.0f}"]


def beyond_memory(quick: bool) -> list[list[str]]:
    """Each job runs in a new process whose data segment is capped at 1 GB."""
    jobs = {"partial_fit": _stream, "Dask fit": _dask_fit}
    if find_spec("zarr"):
        jobs["Zarr image to Zarr labels"] = _zarr_to_zarr
    rows = [["Job", "Data (GB)", "Seconds", "Peak resident MB"]]
    for name, job in jobs.items():
        for n_chunks in (2,) if quick else (32, 320):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                rows.append([name, *process.submit(_capped, job, n_chunks).result()])
    return rows
