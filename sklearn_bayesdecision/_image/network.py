"""A network of one small hidden layer, for borders between classes that are not flat."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .._runtime.lazy import lazy

_N_HIDDEN = 32
_N_STEPS, _BATCH = 300, 256
_LEARNING_RATE, _WEIGHT_DECAY = 0.02, 1e-4
# Added to the standardised features, so that no class hangs on a small difference in one.
_NOISE = 0.3
# The share of labels that are taken to be wrong: a row that the network finds absurd pulls little.
_LABEL_NOISE = 0.02
_CHUNK = 1024


@record("network")
@dataclass(frozen=True, eq=False)
class Network:
    """The scores ``output @ maximum(hidden @ x, floors) + bias``."""

    hidden: Array  # (H, d)
    floors: Array  # (H, 1)
    output: Array  # (K, H)
    bias: Array  # (K, 1)

    @classmethod
    def mean_of(cls, networks: list[Self]) -> Self:
        """One wider network, whose scores are the mean of theirs."""
        return cls(
            np.vstack([network.hidden for network in networks]),
            np.vstack([network.floors for network in networks]),
            np.hstack([network.output for network in networks]) / len(networks),
            np.mean([network.bias for network in networks], axis=0),
        )

    @lazy
    def _wide_floors(self) -> Array:
        """numpy's ``maximum`` is four times as fast when it need not broadcast."""
        return np.repeat(self.floors, _CHUNK, axis=1)

    def __call__(self, features: Array) -> Array:
        """From features (d, n) to log likelihoods (K, n), up to a term."""
        scores = np.empty((len(self.bias), features.shape[1]), features.dtype)
        for start in range(0, features.shape[1], _CHUNK):
            units = self.hidden @ features[:, start : start + _CHUNK]
            np.maximum(units, self._wide_floors[:, : units.shape[1]], out=units)
            np.matmul(self.output, units, out=scores[:, start : start + _CHUNK])
        scores += self.bias
        return scores


def fit_networks(
    rows: Array,
    codes: Array,
    subsets: list[Array],
    centre: Array,
    spread: Array,
    rng: np.random.Generator,
) -> list[Network]:
    """One network for each subset of rows (n, d). They are trained side by side, by Adam."""
    n_networks, n_classes, d = len(subsets), codes.max() + 1, rows.shape[1]
    inputs = np.ones((len(rows), d + 1), np.float32)
    inputs[:, :d] = (rows - centre) / spread
    noise = rng.standard_normal((4096 + _BATCH, d + 1), np.float32) * np.float32(_NOISE)
    noise[:, d] = 0.0
    batches, log_priors = map(np.stack, zip(*(_batches(codes, own, rng) for own in subsets)))

    layers = _Layers(n_networks, d + 1, n_classes)
    layers.hidden[...] = rng.normal(scale=d**-0.5, size=layers.hidden.shape)
    layers.output[...] = rng.normal(scale=0.1, size=layers.output.shape)
    gradients = _Layers(n_networks, d + 1, n_classes)
    momentum, power = np.zeros_like(layers.flat), np.zeros_like(layers.flat)
    classes = np.arange(n_classes)[:, None]
    for step, start in enumerate(rng.integers(4096, size=_N_STEPS).tolist()):
        batch = batches[:, step]
        x = inputs.take(batch, axis=0) + noise[start : start + _BATCH]  # (networks, batch, d + 1)
        is_true = codes.take(batch)[:, None] == classes
        units = layers.hidden @ x.swapaxes(1, 2)
        is_on = units > 0
        units *= is_on
        proba = layers.output @ units + (layers.bias + log_priors)
        proba -= proba.max(axis=1, keepdims=True)
        np.exp(proba.clip(-40, 0, out=proba), out=proba)
        proba /= proba.sum(axis=1, keepdims=True)

        right = (proba * is_true).sum(axis=1, keepdims=True)
        wrong = _LABEL_NOISE / len(classes) * min(3 * step / _N_STEPS, 1)
        slopes = (proba - is_true) * (right / (right + wrong) / _BATCH)
        np.matmul(slopes, units.swapaxes(1, 2), out=gradients.output)
        slopes.sum(axis=2, keepdims=True, out=gradients.bias)
        unit_slopes = layers.output.swapaxes(1, 2) @ slopes
        unit_slopes *= is_on
        np.matmul(unit_slopes, x, out=gradients.hidden)

        gradient = gradients.flat + _WEIGHT_DECAY * layers.flat
        momentum += 0.1 * (gradient - momentum)
        power += 0.01 * (gradient * gradient - power)
        rate = _LEARNING_RATE * min((step + 1) / 10, 1) * (1 - step / _N_STEPS)
        layers.flat -= rate * (1 - 0.99 ** (step + 1)) ** 0.5 * momentum / (np.sqrt(power) + 1e-8)

    networks = []
    for hidden, output, bias in zip(layers.hidden, layers.output, layers.bias):
        weights = hidden[:, :d] / spread
        floors = (weights @ centre - hidden[:, d])[:, None]
        arrays = weights, floors, output, bias - output @ floors
        networks.append(Network(*(array.astype(rows.dtype) for array in arrays)))
    return networks


class _Layers:
    """The weights of several networks, as views of one flat array that Adam updates at once."""

    def __init__(self, n_networks: int, n_inputs: int, n_classes: int) -> None:
        sizes = n_networks * np.array([_N_HIDDEN * n_inputs, n_classes * _N_HIDDEN, n_classes])
        self.flat = np.zeros(sizes.sum(), np.float32)
        hidden, output, bias = np.split(self.flat, sizes.cumsum()[:-1])
        self.hidden = hidden.reshape(n_networks, _N_HIDDEN, n_inputs)
        self.output = output.reshape(n_networks, n_classes, _N_HIDDEN)
        self.bias = bias.reshape(n_networks, n_classes, 1)


def _batches(codes: Array, subset: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Row numbers (steps, batch) that favour rare classes, and the log priors (K, 1) in them."""
    ordered = subset[codes[subset].argsort(kind="stable")]
    counts = np.bincount(codes[subset])
    shares = np.sqrt(counts) / np.sqrt(counts).sum()
    drawn = rng.choice(len(counts), (_N_STEPS, _BATCH), p=shares)
    places = (counts.cumsum() - counts)[drawn] + (rng.random(drawn.shape) * counts[drawn]).astype(
        int
    )
    return ordered[places], np.log(shares, dtype=np.float32)[:, None]
