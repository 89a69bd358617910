"""The operations of `networks` in eager PyTorch. Batch norms are folded into the convolutions before them."""

from collections.abc import Callable
from functools import partial

import torch
from networks import Network
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights
from variants import EPSILON, Array, Variant

Parameters = tuple[Tensor, Tensor | None]


class Layers:
    """A description owns each first operand, so activations and sums work in place."""

    relu = staticmethod(torch.relu_)
    sigmoid = staticmethod(torch.sigmoid_)
    tanh = staticmethod(torch.tanh_)
    exp = staticmethod(torch.exp_)
    silu = staticmethod(partial(functional.silu, inplace=True))
    leaky_relu = staticmethod(functional.leaky_relu_)
    add = staticmethod(Tensor.add_)
    mul = scale = staticmethod(Tensor.mul_)
    reshape = staticmethod(torch.reshape)
    max_pool = staticmethod(functional.max_pool2d)
    avg_pool = staticmethod(functional.avg_pool2d)

    def __init__(self, arrays: dict[str, Array], channels_last: bool) -> None:
        self.arrays = {name: torch.from_numpy(array) for name, array in arrays.items()}
        self.channels_last = channels_last
        self.prepared: dict[str, Parameters] = {}
        self.modules: dict[str, nn.Module] = {}

    def input(self, name: str) -> Tensor:
        return self.arrays[name]

    def laid_out(self, x: Tensor) -> Tensor:
        return x.contiguous(memory_format=torch.channels_last) if self.channels_last else x

    def parameters(self, scope: str, norm: str | None = None, transposed: bool = False) -> Parameters:
        if scope not in self.prepared:
            weight, bias = self.arrays[f"{scope}.weight"], self.arrays.get(f"{scope}.bias")
            if norm:
                mean, variance, gain, shift = self.statistics(norm)
                weight, bias = fuse_conv_bn_weights(weight, bias, mean, variance, EPSILON, gain, shift, transposed)
            self.prepared[scope] = self.laid_out(weight) if weight.ndim == 4 else weight, bias
        return self.prepared[scope]

    def statistics(self, scope: str) -> list[Tensor]:
        return [self.arrays[f"{scope}.{name}"] for name in ("running_mean", "running_var", "weight", "bias")]

    def module(self, scope: str, make: Callable[[dict[str, Tensor]], nn.Module]) -> nn.Module:
        """PyTorch's own layer, which has fused paths that no function reaches."""
        if scope not in self.modules:
            own = {name[len(scope) + 1 :]: x for name, x in self.arrays.items() if name.startswith(f"{scope}.")}
            self.modules[scope] = make(own).eval()
            self.modules[scope].load_state_dict(own)
        return self.modules[scope]

    def linear(self, x: Tensor, scope: str, transposed: bool = False) -> Tensor:
        weight, bias = self.parameters(scope)
        return functional.linear(x, weight.T if transposed else weight, bias)

    def embedding(self, x: Tensor, scope: str) -> Tensor:
        return functional.embedding(x, self.parameters(scope)[0])

    def rows(self, scope: str, first: int, count: int) -> Tensor:
        return self.parameters(scope)[0][first : first + count]

    def conv(
        self,
        x: Tensor,
        scope: str,
        norm: str | None = None,
        stride: int = 1,
        padding: int | None = None,
        depthwise: bool = False,
    ) -> Tensor:
        weight, bias = self.parameters(scope, norm)
        function = functional.conv2d if x.ndim == 4 else functional.conv1d
        padding = weight.shape[2] // 2 if padding is None else padding
        return function(x, weight, bias, stride, padding, 1, x.shape[1] if depthwise else 1)

    def conv_transpose(self, x: Tensor, scope: str, norm: str | None = None, *, stride: int, padding: int) -> Tensor:
        return functional.conv_transpose2d(x, *self.parameters(scope, norm, True), stride, padding)

    def global_pool(self, x: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(x, 1)

    def flatten(self, x: Tensor) -> Tensor:
        return x.flatten(1)

    def last(self, x: Tensor) -> Tensor:
        return x[:, -1]

    def thirds(self, x: Tensor) -> tuple[Tensor, ...]:
        return x.chunk(3, -1)

    def gelu(self, x: Tensor, approximate: str) -> Tensor:
        return torch.ops.aten.gelu_(x, approximate=approximate)

    def batch_norm(self, x: Tensor, scope: str) -> Tensor:
        return functional.batch_norm(x, *self.statistics(scope), eps=EPSILON)

    def layer_norm(self, x: Tensor, scope: str, eps: float = EPSILON) -> Tensor:
        return torch.layer_norm(x, x.shape[-1:], *self.parameters(scope), eps)

    def rms_norm(self, x: Tensor, scope: str) -> Tensor:
        return functional.rms_norm(x, x.shape[-1:], self.parameters(scope)[0], EPSILON)

    def attention(self, q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    def heads(
        self, q: Tensor, k: Tensor, v: Tensor, heads: int, causal: bool = False, cache: tuple[str, str] | None = None
    ) -> Tensor:
        q, k, v = (x.view(*x.shape[:2], heads, -1).transpose(1, 2) for x in (q, k, v))
        if cache:
            keys, values = self.arrays[cache[0]], self.arrays[cache[1]]
            keys[:, :, -1:], values[:, :, -1:] = k, v
            k, v = keys, values
        return self.attention(q, k, v, causal).transpose(1, 2).flatten(2)

    def multihead_attention(self, x: Tensor, scope: str, heads: int) -> Tensor:
        layer = self.module(scope, lambda _: nn.MultiheadAttention(x.shape[2], heads, batch_first=True))
        return layer(x, x, x, need_weights=False)[0]

    def transformer_block(self, x: Tensor, scope: str, heads: int) -> Tensor:
        def make(own: dict[str, Tensor]) -> nn.Module:
            hidden = len(own["linear1.bias"])
            return nn.TransformerEncoderLayer(x.shape[2], heads, hidden, activation="gelu", batch_first=True)

        return self.module(scope, make)(x)

    def recurrent(self, x: Tensor, scope: str, kind: str) -> Tensor:
        def make(own: dict[str, Tensor]) -> nn.Module:
            return getattr(nn, kind)(x.shape[2], own["weight_hh_l0"].shape[1], len(own) // 4, batch_first=True)

        return self.module(scope, make)(x)[0]


def variants(network: Network, arrays: dict[str, Array], _: Array) -> list[Variant]:
    """Images also run with their channels last, in which layout they are handed over."""

    def variant(channels_last: bool) -> Variant:
        layers = Layers(arrays, channels_last)
        call = partial(network, layers, layers.laid_out(layers.input("x")))
        return Variant(call, call)

    is_image = arrays["x"].ndim == 4 and "k" not in arrays
    return [variant(False), variant(True)] if is_image else [variant(False)]
