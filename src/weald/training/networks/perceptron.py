"""Train a multilayer perceptron by AdamW, with dropout and a learnt scale for each input."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from weald.models.model import Model
from weald.models.network import Network
from weald.runtime.arrays import F32, I64, F32x2
from weald.training.networks.dataset import NetworkData

N_CHECKPOINTS = 12

_SCALES_RATE = 4.0  # Over the others'. The scales must fall fast for inputs that are only noise.
_WARMUP, _MASKS = 30, 1024


class Settings(NamedTuple):
    hidden: tuple[int, ...] = (128, 128)
    n_ramps: int = 12  # For each number, in the basis of the inputs.
    rate: float = 0.012
    decay: float = 0.3
    dropout: float = 0.15


class _Parameters:
    """Views of one flat vector: the `layers`, whose first rows are biases, and the `scales`."""

    def __init__(self, sizes: list[int]) -> None:
        shapes = [(1 + a, b) for a, b in itertools.pairwise(sizes)]
        ends = np.cumsum([a * b for a, b in shapes])
        self.flat: F32 = np.zeros(ends[-1] + sizes[0], np.float32)
        *layers, self.scales = np.split(self.flat, ends)
        self.layers = [x.reshape(shape) for x, shape in zip(layers, shapes, strict=True)]


def fit_path(
    data: NetworkData, settings: Settings, n_steps: int, batch_size: int, rng: np.random.Generator
) -> Iterator[Model[Network] | None]:
    """Take one step at a time, and yield None or, at a checkpoint, the running mean's model."""
    inputs, (hidden, _, top_rate, decay, dropout) = data.inputs.astype(np.float32), settings
    sizes = [inputs.shape[1], *hidden, data.targets.shape[1]]
    now, mean, gradient, rates, decays = (_Parameters(sizes) for _ in range(5))
    _initialise(now, data, rng)
    rates.flat[:], rates.scales[:], decays.scales[:] = 1.0, _SCALES_RATE, decay / 2
    for layer in decays.layers:
        layer[1:] = decay
    is_kept = rng.random((_MASKS + batch_size, max(hidden))) > dropout
    masks, (first, second) = is_kept / np.float32(1 - dropout), np.zeros((2, len(now.flat)), "f")
    checkpoints = set(np.geomspace(n_steps / 30, n_steps, N_CHECKPOINTS).round().tolist())
    for step, rows in zip(
        range(1, n_steps + 1), _batches(len(inputs), batch_size, rng), strict=False
    ):
        starts = rng.integers(_MASKS, size=len(hidden))
        kept = [masks[i : i + len(rows), :n] for i, n in zip(starts, hidden, strict=True)]
        _backpropagate(now, gradient, data, inputs[rows], rows, kept)
        first += 0.1 * (gradient.flat - first)
        second += 0.02 * (gradient.flat**2 - second)
        direction = rates.flat * first / (np.sqrt(second / (1 - 0.98**step)) + 1e-8)
        rate = top_rate * min(step / _WARMUP, 1.0, 2.5 * (1 - step / n_steps) + 0.02)
        now.flat -= rate * (direction + decays.flat * now.flat)
        mean.flat += min(1.0, 10 / step) * (now.flat - mean.flat)
        if step % 64 == 0:  # Subnormal numbers are slow, and an unused input decays toward them.
            for values in now.flat, first, second:
                values[np.abs(values) < 1e-18] = 0.0
        scaled = step in checkpoints and mean.layers[0] * np.r_[1.0, mean.scales][:, None]
        yield None if scaled is False else data.model([scaled, *mean.layers[1:]])


def _initialise(parameters: _Parameters, data: NetworkData, rng: np.random.Generator) -> None:
    """Start from the best constant, with random hidden layers."""
    for k, layer in enumerate(parameters.layers[:-1]):
        layer[1:] = rng.normal(0, (1.3 if k else 0.7) / np.sqrt(len(layer)), layer[1:].shape)
    parameters.scales[:] = 1.0
    parameters.layers[-1][0] = data.soft.constant()


def _batches(n_rows: int, batch_size: int, rng: np.random.Generator) -> Iterator[I64]:
    while True:
        yield from np.array_split(rng.permutation(n_rows), -(-n_rows // batch_size))


def _backpropagate(
    now: _Parameters,
    gradient: _Parameters,
    data: NetworkData,
    inputs: F32x2,
    rows: I64,
    masks: list[F32x2],
) -> None:
    """Write the gradient of the batch's mean loss. The hidden units are `squareplus`."""
    units, slopes = [inputs * now.scales], []
    for layer, mask in zip(now.layers, masks, strict=False):
        sums = units[-1] @ layer[1:] + layer[0]
        root = np.sqrt(sums * sums + 0.5)
        rectified = (sums + root) * mask * 0.5
        units.append(rectified - 0.35)
        slopes.append(rectified / root)
    errors = data.residuals(units[-1] @ now.layers[-1][1:] + now.layers[-1][0], rows) / len(rows)
    for layer, written in zip(now.layers[::-1], gradient.layers[::-1], strict=True):
        np.matmul(units.pop().T, errors, out=written[1:])
        written[0] = errors.sum(axis=0)
        errors = errors @ layer[1:].T * (slopes.pop() if slopes else inputs)
    gradient.scales[:] = errors.sum(axis=0)
