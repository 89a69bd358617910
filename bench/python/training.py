"""Each step of the `optim` category, described once for all peers, in the manner of `networks`.

A step is a list of losses, each with the prefix of the weights that Adam then updates by it. `torch_training.Layers`
and `jax_training.Layers` have the operations, in training mode.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import networks
import numpy as np
from networks import Layers, Value
from variants import Array, ByName, Variant

Loss = Callable[[Layers], Value]
Step = list[tuple[str, Loss]]

INPUTS = ("x", "y", "noise")
OPTIMIZERS = ("sgd", "adam", "adamw", "rmsprop")
MOMENTUM = 0.9

# As in src/training.rs.
JUDGED_STEPS = 3
JUDGED_ELEMENTS = 16


def mlp(nn: Layers) -> Value:
    x = nn.relu(nn.linear(nn.relu(nn.linear(nn.input("x"), "fc1")), "fc2"))
    return nn.cross_entropy(nn.linear(x, "fc3"), nn.input("y"))


def cnn(nn: Layers) -> Value:
    x = nn.input("x")
    for scope in ("conv1", "conv2"):
        x = nn.halve(nn.relu(nn.conv(x, scope, stride=1, padding=1)))
    x = nn.relu(nn.linear(x.reshape(len(x), -1), "fc1"))
    return nn.cross_entropy(nn.linear(x, "fc2"), nn.input("y"))


def small_transformer(nn: Layers) -> Value:
    logits = networks.small_transformer(nn, nn.input("x"))
    return nn.cross_entropy(logits.reshape(-1, logits.shape[-1]), nn.input("y").reshape(-1))


def vae(nn: Layers) -> Value:
    hidden = nn.relu(nn.linear(nn.input("x"), "fc1"))
    mean, log_variance = nn.linear(hidden, "fc21"), nn.linear(hidden, "fc22")
    code = mean + nn.input("noise") * nn.exp(log_variance * 0.5)
    decoded = nn.sigmoid(nn.linear(nn.relu(nn.linear(code, "fc3")), "fc4"))
    divergence = (mean * mean + nn.exp(log_variance) - log_variance - 1).sum() * 0.5
    return nn.binary_cross_entropy(decoded, nn.input("x")) + divergence


def judged(nn: Layers, images: Value, truth: float) -> Value:
    belief = networks.dcgan_discriminator(nn.within("d."), images)
    return nn.binary_cross_entropy(belief, nn.full_like(belief, truth)) / len(belief)


def fake(nn: Layers) -> Value:
    return networks.dcgan_generator(nn.within("g."), nn.input("noise"))


def discriminator(nn: Layers) -> Value:
    return judged(nn, nn.input("x"), 1) + judged(nn, nn.constant(lambda: fake(nn)), 0)


STEPS: dict[str, Step] = {
    "train_mlp": [("", mlp)],
    "train_cnn": [("", cnn)],
    "train_small_transformer": [("", small_transformer)],
    "train_vae": [("", vae)],
    "train_gan": [("d.", discriminator), ("g.", lambda nn: judged(nn, fake(nn), 1))],
}


def is_trained(name: str) -> bool:
    return name not in INPUTS and ".running_" not in name


def variant(
    first: dict[str, Array],
    step: Callable[[], object],
    weights: Callable[[], Mapping[str, Any]],
    wait: Callable[[], object],
) -> Variant:
    """Its result is how far the first steps move the first elements of each weight."""

    def moves() -> Array:
        for _ in range(JUDGED_STEPS - 1):
            step()
        now = weights()
        return np.concatenate(
            [(np.asarray(now[name]) - x).ravel()[:JUDGED_ELEMENTS] for name, x in first.items() if name not in INPUTS]
        )

    return Variant(step, moves, wait)


def kernels(steps: Callable[..., list[Variant]], updates: Callable[..., list[Variant]]) -> dict[str, ByName]:
    """A peer's kernels, from its way to take a `Step`, and to apply an optimizer of a given name."""
    whole = {name: ByName(partial(steps, step)) for name, step in STEPS.items()}
    return whole | {f"train_{name}": ByName(partial(updates, name)) for name in OPTIMIZERS}
