"""The steps of `training` in eager PyTorch, with its fused optimizers and with those that take lists of tensors."""

import copy
from collections.abc import Callable, Iterable
from functools import partial

import torch
import training
from torch import Tensor, nn, optim
from torch.nn import functional
from variants import Array, Variant, nothing

OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "sgd": partial(optim.SGD, momentum=training.MOMENTUM),
    "adam": optim.Adam,
    "adamw": optim.AdamW,
    "rmsprop": optim.RMSprop,
}


class Layers:
    relu = staticmethod(torch.relu_)
    leaky_relu = staticmethod(functional.leaky_relu_)
    sigmoid, tanh, exp = staticmethod(torch.sigmoid), staticmethod(torch.tanh), staticmethod(torch.exp)
    add, reshape, full_like = staticmethod(torch.add), staticmethod(torch.reshape), staticmethod(torch.full_like)
    halve = staticmethod(partial(functional.max_pool2d, kernel_size=2))
    cross_entropy = staticmethod(functional.cross_entropy)
    binary_cross_entropy = staticmethod(partial(functional.binary_cross_entropy, reduction="sum"))

    def __init__(self, arrays: dict[str, Array], layout: torch.memory_format) -> None:
        def tensor(name: str) -> Tensor:
            x = torch.tensor(arrays[name])
            x = x.to(memory_format=layout) if x.ndim == 4 else x
            return nn.Parameter(x) if training.is_trained(name) else x

        self.arrays = {name: tensor(name) for name in arrays}
        self.blocks: dict[str, nn.Module] = {}
        self.prefix = ""

    def within(self, prefix: str) -> "Layers":
        inner = copy.copy(self)
        inner.prefix = prefix
        return inner

    def own(self, scope: str, names: Iterable[str] = ("weight", "bias")) -> list[Tensor | None]:
        return [self.arrays.get(f"{self.prefix}{scope}.{name}") for name in names]

    def input(self, name: str) -> Tensor:
        return self.arrays[name]

    def constant(self, compute: Callable[[], Tensor]) -> Tensor:
        with torch.no_grad():
            return compute()

    def linear(self, x: Tensor, scope: str) -> Tensor:
        return functional.linear(x, *self.own(scope))

    def embedding(self, x: Tensor, scope: str) -> Tensor:
        return functional.embedding(x, self.own(scope)[0])

    def rows(self, scope: str, first: int, count: int) -> Tensor:
        return self.arrays[f"{scope}.weight"][first : first + count]

    def normalised(self, x: Tensor, scope: str | None) -> Tensor:
        names = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *self.own(scope, names), training=True) if scope else x

    def conv(self, x: Tensor, scope: str, norm: str | None = None, stride: int = 1, padding: int = 0) -> Tensor:
        return self.normalised(functional.conv2d(x, *self.own(scope), stride, padding), norm)

    def conv_transpose(self, x: Tensor, scope: str, norm: str | None = None, *, stride: int, padding: int) -> Tensor:
        return self.normalised(functional.conv_transpose2d(x, *self.own(scope), stride, padding), norm)

    def transformer_block(self, x: Tensor, scope: str, heads: int) -> Tensor:
        if scope not in self.blocks:
            hidden = len(self.arrays[f"{scope}.linear1.bias"])
            block = nn.TransformerEncoderLayer(x.shape[2], heads, hidden, 0.0, "gelu", batch_first=True)
            block.load_state_dict({name: self.arrays[f"{scope}.{name}"] for name in block.state_dict()}, assign=True)
            self.blocks[scope] = block
        return self.blocks[scope](x)


def judged(arrays: dict[str, Array], layers: Layers, step: Callable[[], object]) -> Variant:
    return training.variant(arrays, step, lambda: {name: x.detach() for name, x in layers.arrays.items()}, nothing)


def steps(losses: training.Step, arrays: dict[str, Array], _: Array) -> list[Variant]:
    """Images also run with their channels last."""

    def variant(layout: torch.memory_format, fused: bool) -> Variant:
        layers = Layers(arrays, layout)
        trained = {name: x for name, x in layers.arrays.items() if x.requires_grad}
        groups = [[x for name, x in trained.items() if name.startswith(prefix)] for prefix, _ in losses]
        optimizers = [optim.Adam(group, fused=fused, foreach=not fused) for group in groups]

        @torch.enable_grad()
        def step() -> None:
            for (_, loss), group, optimizer in zip(losses, groups, optimizers, strict=True):
                optimizer.zero_grad()
                loss(layers).backward(inputs=group)
                optimizer.step()

        return judged(arrays, layers, step)

    layouts = [torch.contiguous_format, torch.channels_last][: 2 if arrays["x"].ndim == 4 else 1]
    return [variant(layout, fused) for layout in layouts for fused in (True, False)]


def updates(name: str, arrays: dict[str, Array], _: Array) -> list[Variant]:
    def variant(option: str) -> Variant:
        layers = Layers(arrays, torch.contiguous_format)
        layers.arrays["fed"].grad = layers.input("x")
        return judged(arrays, layers, OPTIMIZERS[name]([layers.arrays["fed"]], **{option: True}).step)

    return [variant(option) for option in (["foreach"] if name == "rmsprop" else ["fused", "foreach"])]
