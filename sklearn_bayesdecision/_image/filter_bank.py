"""The filters behind ``MultiscaleFeatures``, for pieces of images and volumes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .._runtime.lazy import lazy
from .filters import gaussian_kernel, smooth
from .tiles import Margins, around, shape_of, without

_TRUNCATE = 3.0
# By the number of dimensions: the sigma of the window in which texture is measured.
_TEXTURE_SIGMA = {2: 2.0, 3: 1.5}


class FeatureGroups(NamedTuple):
    """Which features are of which kind."""

    values: slice  # each band as it is
    denoised: slice  # each band at the finest sigma
    structure: slice  # all but the texture
    texture: slice


@record("filter bank")
@dataclass(frozen=True, eq=False)
class FilterBank:
    sigmas: list[float]
    kernels: list[list[Array]]  # for each sigma and axis
    texture_kernels: list[Array]  # for each axis
    spacing: list[float]  # over the finest
    n_bands: int
    n_detailed: int  # the first bands, which get derivatives and texture

    @classmethod
    def of(
        cls, sigmas: Sequence[float], spacing: Sequence[float], n_bands: int, n_detailed: int
    ) -> Self:
        *kernels, texture_kernels = (
            [gaussian_kernel(sigma / step, _TRUNCATE) for step in spacing]
            for sigma in (*sigmas, _TEXTURE_SIGMA[len(spacing)])
        )
        return cls(list(sigmas), kernels, texture_kernels, list(spacing), n_bands, n_detailed)

    @lazy
    def margins(self) -> Margins:
        """The widest kernel's radius, and a pixel for the differences."""
        axes = zip(*self.kernels, self.texture_kernels)
        return around([max(map(len, kernels)) // 2 + 1 for kernels in axes])

    @lazy
    def names(self) -> list[str]:
        """The features, in the order in which they are computed."""
        axes, detailed = "zyx"[-len(self.spacing) :], range(self.n_detailed)
        shapes = ["gradient", "laplacian", "anisotropy"]
        if len(axes) == 3:
            shapes += ["skew", *(f"curvature_{axis}" for axis in axes)]
        differences = [*axes, *(a + a for a in axes), *map("".join, combinations(axes, 2))]
        smoothed = ["value", *(f"gaussian_{sigma:g}" for sigma in self.sigmas)]
        named = [
            *((band, name) for name in smoothed for band in range(self.n_bands)),
            *((b, f"{name}_{s:g}") for s in self.sigmas for b in detailed for name in shapes),
            *((band, f"texture_{name}") for band in detailed for name in differences),
        ]
        return [name if self.n_bands == 1 else f"band{band}_{name}" for band, name in named]

    @lazy
    def groups(self) -> FeatureGroups:
        n, split = self.n_bands, sum("texture" not in name for name in self.names)
        return FeatureGroups(slice(0, n), slice(n, 2 * n), slice(0, split), slice(split, None))

    def __call__(self, pixels: Array) -> Array:
        """From pixels (bands, ...) with ``margins`` to features (d, ...) without them."""
        own = without(self.margins, pixels.shape[1:])
        out = np.empty((len(self.names), *shape_of(own)), pixels.dtype)
        n_smoothed = (1 + len(self.sigmas)) * self.n_bands
        smoothed, details = (
            out[:n_smoothed].reshape(-1, len(pixels), *out.shape[1:]),
            out[n_smoothed:],
        )
        smoothed[0], targets = pixels[:, *own], iter(details)

        bordered = [slice(part.start - 1, part.stop + 1) for part in own]
        for sigma, kernels, target in zip(self.sigmas, self.kernels, smoothed[1:]):
            planes = smooth(pixels, kernels, bordered)
            target[...] = planes[:, *[slice(1, -1)] * len(own)]
            for plane in planes[: self.n_detailed]:
                for flat in _shapes(*_differences(plane, [sigma / s for s in self.spacing])):
                    next(targets)[...] = _inner(flat, plane)

        radii = [len(kernel) // 2 for kernel in self.texture_kernels]
        needed = tuple(slice(a.start - r, a.stop + r) for a, r in zip(bordered, radii))
        inner = [slice(r, r + length) for r, length in zip(radii, out.shape[1:])]
        for band in pixels[: self.n_detailed]:
            plane = np.ascontiguousarray(band[needed])
            for group in _differences(plane, [1.0] * len(own)):
                for flat in group:
                    sizes = _inner(np.abs(flat, out=flat), plane)
                    next(targets)[...] = smooth(sizes, self.texture_kernels, inner)
        return out


def _differences(
    plane: Array, scales: Sequence[float]
) -> tuple[list[Array], list[Array], list[Array]]:
    """A contiguous plane's central differences: first, second along each axis, and mixed.

    Each is multiplied by the ``scales`` of its axes. They are flat, which makes numpy's loops
    long; ``_inner`` gives them their shape back.
    """
    flat, steps = plane.ravel(), [stride // plane.itemsize for stride in plane.strides]
    first_inner = sum(steps)

    def at(offset: int) -> Array:
        return flat[first_inner + offset : len(flat) - first_inner + offset]

    def scaled(values: Array, factor: float) -> Array:
        return values if factor == 1 else np.multiply(values, factor, out=values)

    twice, axes = at(0) * 2, list(zip(steps, scales))
    first = [scaled(at(a) - at(-a), scale / 2) for a, scale in axes]
    second = [scaled(at(a) + at(-a) - twice, scale**2) for a, scale in axes]
    mixed = [
        scaled(at(a + b) + at(-a - b) - at(a - b) - at(b - a), scale_a * scale_b / 4)
        for (a, scale_a), (b, scale_b) in combinations(axes, 2)
    ]
    return first, second, mixed


def _inner(flat: Array, plane: Array) -> Array:
    """Flat differences as the plane less a border of one pixel."""
    return as_strided(flat, [length - 2 for length in plane.shape], plane.strides)


def _shapes(gradient: list[Array], diagonal: list[Array], mixed: list[Array]) -> Iterator[Array]:
    """The gradient's length, and the sum, spread and skew of the Hessian's eigenvalues.

    Those say as much as the eigenvalues, and need no trigonometry. A volume also gets the Hessian's
    diagonal, as microscopes and scanners blur one axis more than the others.
    """
    yield np.sqrt(_sum_of_squares(gradient))
    laplacian = sum(diagonal[1:], diagonal[0])
    yield laplacian
    if len(diagonal) == 2:
        yield np.sqrt(_sum_of_squares([(diagonal[0] - diagonal[1]) / 2, *mixed]))
        return
    mean = laplacian / 3
    (a, b, c), (ab, ac, bc) = (entry - mean for entry in diagonal), mixed
    spread = _sum_of_squares([a, b, c]) / 2 + _sum_of_squares(mixed)
    yield np.sqrt(spread)
    determinant = a * (b * c - bc * bc) + ab * (2 * ac * bc - c * ab) - b * ac * ac
    yield determinant / (spread + np.finfo(spread.dtype).tiny)
    yield from diagonal


def _sum_of_squares(terms: list[Array]) -> Array:
    total = terms[0] * terms[0]
    for term in terms[1:]:
        total += term * term
    return total
