"""The operations of `networks` as the nodes of an ONNX graph, spelt as exporters spell them."""

from dataclasses import dataclass, field
from functools import partialmethod
from itertools import count, takewhile
from typing import Any, cast

import numpy as np
import onnx
from onnx import helper
from variants import EPSILON, Array

# Where each of ONNX's gates is among PyTorch's.
GATES = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}


@dataclass
class Layers:
    """Values are names in the graph."""

    arrays: dict[str, Array]
    fuse: bool
    """Whether attention is ONNX Runtime's own operator, which its offline optimiser for transformers would put in."""
    attends: bool = False
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    fed: dict[str, Array] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)

    def node(self, op: str, *inputs: str | Array, **attributes: object) -> str:
        """An array among `inputs` becomes a constant."""
        name = f"value{len(self.nodes)}"
        names = [x if isinstance(x, str) else f"{name}_{place}" for place, x in enumerate(inputs)]
        self.constants |= {own: x for own, x in zip(names, inputs, strict=True) if not isinstance(x, str)}
        self.nodes.append(helper.make_node(op, names, [name], **cast(dict[str, Any], attributes)))
        return name

    relu = partialmethod(node, "Relu")
    sigmoid = partialmethod(node, "Sigmoid")
    tanh = partialmethod(node, "Tanh")
    exp = partialmethod(node, "Exp")
    add = partialmethod(node, "Add")
    mul = partialmethod(node, "Mul")
    flatten = partialmethod(node, "Flatten")
    global_pool = partialmethod(node, "GlobalAveragePool")

    def input(self, name: str) -> str:
        self.fed[name] = self.arrays[name]
        return name

    def parameters(self, scope: str, names: str = "weight bias") -> list[Array]:
        return [self.arrays[key] for name in names.split() if (key := f"{scope}.{name}") in self.arrays]

    def silu(self, x: str) -> str:
        return self.mul(x, self.sigmoid(x))

    def leaky_relu(self, x: str, slope: float) -> str:
        return self.node("LeakyRelu", x, alpha=slope)

    def gelu(self, x: str, approximate: str) -> str:
        return self.node("Gelu", x, approximate=approximate)

    def scale(self, x: str, factor: float) -> str:
        return self.mul(x, np.array(factor, np.float32))

    def reshape(self, x: str, shape: list[int]) -> str:
        return self.node("Reshape", x, np.array(shape, np.int64))

    def transpose(self, x: str, *axes: int) -> str:
        return self.node("Transpose", x, perm=axes)

    def last(self, x: str) -> str:
        return self.node("Gather", x, np.array(-1, np.int64), axis=1)

    def thirds(self, x: str) -> list[str]:
        name = self.node("Split", x, axis=-1, num_outputs=3)
        self.nodes[-1].output.extend([f"{name}_second", f"{name}_third"])
        return list(self.nodes[-1].output)

    def affine(self, x: str, weight: Array, *bias: Array) -> str:
        product = self.node("MatMul", x, weight)
        return self.add(product, *bias) if bias else product

    def linear(self, x: str, scope: str, transposed: bool = False) -> str:
        weight, *bias = self.parameters(scope)
        return self.affine(x, weight if transposed else weight.T, *bias)

    def embedding(self, x: str, scope: str) -> str:
        return self.node("Gather", self.arrays[f"{scope}.weight"], x)

    def rows(self, scope: str, first: int, count: int) -> Array:
        return self.arrays[f"{scope}.weight"][first : first + count]

    def conv(
        self,
        x: str,
        scope: str,
        norm: str | None = None,
        stride: int = 1,
        padding: int | None = None,
        depthwise: bool = False,
    ) -> str:
        weight, *bias = self.parameters(scope)
        axes, padding = weight.ndim - 2, weight.shape[2] // 2 if padding is None else padding
        group = len(weight) if depthwise else 1
        y = self.node("Conv", x, weight, *bias, strides=[stride] * axes, pads=[padding] * 2 * axes, group=group)
        return self.batch_norm(y, norm) if norm else y

    def conv_transpose(self, x: str, scope: str, norm: str | None = None, *, stride: int, padding: int) -> str:
        y = self.node("ConvTranspose", x, *self.parameters(scope), strides=[stride] * 2, pads=[padding] * 4)
        return self.batch_norm(y, norm) if norm else y

    def max_pool(self, x: str, size: int, stride: int, padding: int) -> str:
        return self.node("MaxPool", x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[padding] * 4)

    def avg_pool(self, x: str, size: int) -> str:
        return self.node("AveragePool", x, kernel_shape=[size] * 2, strides=[size] * 2)

    def batch_norm(self, x: str, scope: str) -> str:
        parameters = self.parameters(scope, "weight bias running_mean running_var")
        return self.node("BatchNormalization", x, *parameters, epsilon=EPSILON)

    def layer_norm(self, x: str, scope: str, eps: float = EPSILON) -> str:
        return self.node("LayerNormalization", x, *self.parameters(scope), epsilon=eps)

    def rms_norm(self, x: str, scope: str) -> str:
        return self.node("SimplifiedLayerNormalization", x, *self.parameters(scope), epsilon=EPSILON)

    def attention(self, q: str, k: str, v: str, causal: bool) -> str:
        """Of inputs of [batch, heads, length, depth]."""
        _, heads, _, depth = self.arrays[q].shape
        self.attends = True
        if not self.fuse:
            return self.spelt_out(q, k, v, depth, self.arrays[q].shape[2] if causal else 0)
        q, k, v = (self.join_heads(x) for x in (q, k, v))
        return self.split_heads(self.fused(q, k, v, heads, causal), heads)

    def spelt_out(self, q: str, k: str, v: str, depth: int, causal_length: int) -> str:
        scores = self.scale(self.node("MatMul", q, self.transpose(k, 0, 1, 3, 2)), depth**-0.5)
        if causal_length:
            scores = self.add(scores, np.triu(np.full((causal_length, causal_length), -np.inf, np.float32), 1))
        return self.node("MatMul", self.node("Softmax", scores), v)

    def fused(self, q: str, k: str, v: str, heads: int, causal: bool) -> str:
        return self.node("MultiHeadAttention", q, k, v, domain="com.microsoft", num_heads=heads, unidirectional=causal)

    def split_heads(self, x: str, heads: int) -> str:
        return self.transpose(self.reshape(x, [0, 0, heads, -1]), 0, 2, 1, 3)

    def join_heads(self, x: str) -> str:
        return self.reshape(self.transpose(x, 0, 2, 1, 3), [0, 0, -1])

    def heads(
        self, q: str, k: str, v: str, heads: int, causal: bool = False, cache: tuple[str, str] | None = None
    ) -> str:
        """Of projections of [batch, length, width]."""
        self.attends = True
        if cache or not self.fuse:
            k, v = self.split_heads(k, heads), self.split_heads(v, heads)
        if cache:
            self.fed |= {name: self.arrays[name][:, :, :-1].copy() for name in cache}
            k, v = self.node("Concat", cache[0], k, axis=2), self.node("Concat", cache[1], v, axis=2)
        if self.fuse:
            return self.fused(q, k, v, heads, causal)
        length = self.arrays["x"].shape[1] if causal else 0
        return self.join_heads(self.spelt_out(self.split_heads(q, heads), k, v, self.width() // heads, length))

    def width(self) -> int:
        """The features of a transformer: those of its layer norms, or else of its input."""
        norms = (len(x) for name, x in self.arrays.items() if name.endswith(("norm1.bias", "Norm.bias", "ln_f.bias")))
        return next(norms, self.arrays["x"].shape[-1])

    def multihead_attention(self, x: str, scope: str, heads: int) -> str:
        weights, biases = (np.split(whole, 3) for whole in self.parameters(scope, "in_proj_weight in_proj_bias"))
        q, k, v = (self.affine(x, weight.T, bias) for weight, bias in zip(weights, biases, strict=True))
        return self.linear(self.heads(q, k, v, heads), f"{scope}.out_proj")

    def transformer_block(self, x: str, scope: str, heads: int) -> str:
        x = self.layer_norm(self.add(self.multihead_attention(x, f"{scope}.self_attn", heads), x), f"{scope}.norm1")
        y = self.linear(self.gelu(self.linear(x, f"{scope}.linear1"), "none"), f"{scope}.linear2")
        return self.layer_norm(self.add(y, x), f"{scope}.norm2")

    def recurrent(self, x: str, scope: str, kind: str) -> str:
        x, gates = self.transpose(x, 1, 0, 2), GATES[kind]
        for layer in takewhile(lambda layer: f"{scope}.bias_ih_l{layer}" in self.arrays, count()):
            own = self.parameters(scope, f"weight_ih_l{layer} weight_hh_l{layer} bias_ih_l{layer} bias_hh_l{layer}")
            w, r, *biases = (a.reshape(len(gates), -1)[gates].reshape(1, *a.shape) for a in own)
            options = {"linear_before_reset": 1} if kind == "GRU" else {}
            y = self.node(kind, x, w, r, np.concatenate(biases, 1), hidden_size=r.shape[2], **options)
            x = self.node("Squeeze", y, np.array([1], np.int64))
        return self.transpose(x, 1, 0, 2)
