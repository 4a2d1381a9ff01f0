"""Errors of the default smoothing: on mosaics, on thin stripes, and on the course images."""

import os
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

from sklearn_bayesdecision import BlockSegmenter, GaussianMixtureBayes, ZigZagDCT

from .data import mosaic, textures, tiled

UNLABELED = 255


def _scribbled(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A mosaic of the photographs' left halves, and strokes two pixels wide across it."""
    image, truth = mosaic([photo[:, :256] for photo in textures()], (512, 256), 6, seed)
    return image, np.where(np.arange(512)[:, None] % 40 < 2, truth, UNLABELED)


def mosaics(quick: bool) -> list[list[str]]:
    errors = []
    for seed in range(1 if quick else 8):
        train, scribbles = _scribbled(seed)
        image, truth = mosaic([photo[:, 256:] for photo in textures()], (512, 256), 9, 100 + seed)
        ours = BlockSegmenter(unlabeled=UNLABELED).fit(train, scribbles)
        known = scribbles != UNLABELED
        forest = RandomForestClassifier(10 if quick else 100, n_jobs=-1, random_state=0)
        forest.fit(multiscale_basic_features(train)[known], scribbles[known])
        features = multiscale_basic_features(image).reshape(image.size, -1)
        scores = [forest.score(features, truth.ravel()), ours.score(image, truth)]
        errors.append(1 - np.array([*scores, ours.set_params(smoothing=0).score(image, truth)]))
    names = [
        "multiscale_basic_features + random forest",
        "BlockSegmenter()",
        "BlockSegmenter(smoothing=0)",
    ]
    means = np.mean(errors, axis=0)
    return [
        ["Method", "Mean error", "Ratio"],
        *([name, f"{e:.4f}", f"{e / means[0]:.2f}"] for name, e in zip(names, means)),
    ]


def thin_objects(quick: bool) -> list[list[str]]:
    """The share of a stripe's pixels that are found, with each texture in turn on each other."""
    photos, widths = textures(), [4, 8, 12, 16, 24, 32]
    segmenter = BlockSegmenter().fit(
        [p[:, :256] for p in photos], [np.full((512, 256), k) for k in range(3)]
    )
    rows = [["Stripe width", *map(str, widths)]]
    for smoothing in (0, 2, "auto"):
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
