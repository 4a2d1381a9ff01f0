"""The segmenters' errors on mosaics, on thin objects, and on the course images."""

import os
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat
from sklearn.pipeline import make_pipeline

from sklearn_bayesdecision import BayesSegmenter, BlockSegmenter, GaussianMixtureBayes, ZigZagDCT

from .data import mosaic, textures, tiled
from .forest import UNLABELED, fitted_forest, smoothed, strokes


def _scribbled(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A mosaic of the photographs' left halves, and strokes two pixels wide across it."""
    image, truth = mosaic([photo[:, :256] for photo in textures()], (512, 256), 6, seed)
    return image, np.where(np.arange(512)[:, None] % 40 < 2, truth, UNLABELED)


def mosaics(quick: bool) -> list[list[str]]:
    errors, sigmas = [], (0, 4, 8, 16)
    for seed in range(1 if quick else 8):
        train, scribbles = _scribbled(seed)
        image, truth = mosaic([photo[:, 256:] for photo in textures()], (512, 256), 9, 100 + seed)
        proba = fitted_forest([train], [scribbles], n_trees=5 if quick else 50)(image)
        forest = [np.mean(smoothed(proba, sigma).argmax(axis=2) != truth) for sigma in sigmas]
        bayes, block = (
            kind(unlabeled=UNLABELED).fit(train, scribbles)
            for kind in (BayesSegmenter, BlockSegmenter)
        )
        scores = [bayes.score(image, truth), block.score(image, truth)]
        scores += [block.set_params(smoothing=s).score(image, truth) for s in (6, 0)]
        errors.append([*forest, *(1 - np.array(scores))])
    names = [
        "Forest",
        *(f"Forest, probabilities smoothed at sigma {sigma}" for sigma in sigmas[1:]),
        "BayesSegmenter()",
        *(f"BlockSegmenter({option})" for option in ("", "smoothing=6", "smoothing=0")),
    ]
    rows, reference = (
        [["Method", "Mean error", "Least", "Most", "Ratio"]],
        np.mean(errors, axis=0)[0],
    )
    for name, own in zip(names, np.transpose(errors)):
        figures = (f"{e:.4f}" for e in (own.mean(), own.min(), own.max()))
        rows.append([name, *figures, f"{own.mean() / reference:.2f}"])
    return rows


def _lines(seed: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    rng, (rows, columns) = np.random.default_rng(seed), np.indices((side, side))
    truth = np.zeros((side, side), np.uint8)
    for angle, (r, c) in zip(rng.uniform(0, np.pi, 4), rng.uniform(0.15, 0.85, (4, 2)) * side):
        truth |= abs((rows - r) * np.cos(angle) + (columns - c) * np.sin(angle)) < 1.5
    return rng.normal(2.0 * truth), truth


def faint_lines(quick: bool) -> list[list[str]]:
    """Lines 3 pixels wide at random angles, brighter than the background by twice the noise."""
    figures, side = [], 128 if quick else 384
    for seed in range(1 if quick else 5):
        (train, labels), (image, truth) = _lines(seed, side), _lines(100 + seed, side)
        mask = strokes(labels)
        maps = [fitted_forest([train], [mask])(image).argmax(axis=2)]
        maps += [
            kind(unlabeled=UNLABELED).fit(train, mask).predict(image)
            for kind in (BayesSegmenter, BlockSegmenter)
        ]
        figures.append([(found[truth == 1].mean(), truth[found == 1].mean()) for found in maps])
    rows = [["Method", "Found", "Least", "Most", "Precision"]]
    for name, own in zip(
        ["Forest", "BayesSegmenter()", "BlockSegmenter()"], np.swapaxes(figures, 0, 1)
    ):
        found, precision = own.T
        rows.append(
            [
                name,
                *(f"{x:.1%}" for x in (found.mean(), *np.sort(found)[[0, -1]], precision.mean())),
            ]
        )
    return rows


def thin_objects(quick: bool) -> list[list[str]]:
    """The share of a stripe's pixels that are found, with each texture in turn on each other."""
    photos, widths = textures(), [4, 8, 12, 16, 24, 32]
    segmenter = BlockSegmenter().fit(
        [p[:, :256] for p in photos], [np.full((512, 256), k) for k in range(3)]
    )
    rows = [["Stripe width", *map(str, widths)]]
    for smoothing in (0, 2, 6, "auto"):
        found = []
        for width in widths:
            stripes, shares = (
                np.tile((np.arange(256) + 96) % 128 < width, (128 if quick else 512, 1)),
                [],
            )
            for k, other in [(k, other) for k in range(3) for other in range(3) if other != k]:
                image = np.where(
                    stripes, *(tiled(photos[c][:, 256:], stripes.shape) for c in (k, other))
                )
                shares.append(
                    np.mean(segmenter.set_params(smoothing=smoothing).predict(image)[stripes] == k)
                )
            found.append(f"{np.mean(shares):.0%}")
        rows.append([f"smoothing={smoothing!r}", *found])
    return rows


def course_images(quick: bool) -> list[list[str]]:
    rows = [["Image", "Model", "Error, smoothing=0", "Error, default"]]
    if "BAYESDECISION_DATA" not in os.environ:
        return [*rows, ["(set BAYESDECISION_DATA)", "", "", ""]]
    folder = Path(os.environ["BAYESDECISION_DATA"])
    vectors = loadmat(folder / "cheetah/TrainingSamplesDCT_8_new.mat")
    cheetah = [vectors[f"TrainsampleDCT_{part}"] for part in ("BG", "FG")]
    cat = [
        np.loadtxt(folder / f"cat_grass/train_{part}.txt", delimiter=",").T
        for part in ("grass", "cat")
    ]
    for name, parts, files, n_components, kind, front, order in [
        (
            "cheetah",
            cheetah,
            ("cheetah/cheetah.bmp", "cheetah/cheetah_mask.bmp"),
            8,
            "diag",
            [ZigZagDCT()],
            "C",
        ),
        ("cat", cat, ("cat_grass/cat_grass.jpg", "cat_grass/truth.png"), 4, "full", [], "F"),
    ]:
        image, mask = (np.asarray(Image.open(folder / file)) for file in files)
        errors = []
        for seed in range(1 if quick else 5):
            model = GaussianMixtureBayes(n_components, covariance_type=kind, random_state=seed)
            model.fit(np.vstack(parts), np.repeat([0, 1], list(map(len, parts))))
            segmenters = [
                BlockSegmenter.from_fitted(make_pipeline(*front, model), order=order, smoothing=s)
                for s in (0, "auto")
            ]
            errors.append([1 - s.score(image, mask > mask.max() / 2) for s in segmenters])
        rows.append(
            [
                name,
                f"{n_components} {kind} components",
                *(f"{e:.4f}" for e in np.median(errors, axis=0)),
            ]
        )
    return rows
