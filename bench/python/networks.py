"""Each layer and model of the `nn` and `models` categories, described once for all peers.

A description takes a peer's operations and the input `x`. The operations find weights, and further inputs, by name.
`torch_layers.Layers` runs each at once, and `onnx_layers.Layers` adds it to a graph; their methods are the same.
Sequences are batch first.
"""

from collections.abc import Callable
from functools import partial
from itertools import count, takewhile
from typing import Any

Layers = Any
Value = Any
Network = Callable[[Layers, Value], Value]

# The attention layers of BERT and GPT-2 have this many, and all others HEADS.
LARGE_HEADS = 12
HEADS = 4


def numbered(nn: Layers, scope: str, weight: str) -> list[str]:
    """The scopes `scope.0`, `scope.1` and so on, for as long as they hold `weight`."""
    return list(takewhile(lambda name: f"{name}.{weight}" in nn.arrays, (f"{scope}.{k}" for k in count())))


def resnet(nn: Layers, x: Value) -> Value:
    x = nn.max_pool(nn.relu(nn.conv(x, "conv1", "bn1", stride=2)), 3, 2, 1)
    for stage in range(1, 5):
        for block in numbered(nn, f"layer{stage}", "conv1.weight"):
            stride = 2 if stage > 1 and block.endswith(".0") else 1
            y, last = x, 3 if f"{block}.conv3.weight" in nn.arrays else 2
            for k in range(1, last + 1):
                y = nn.conv(y, f"{block}.conv{k}", f"{block}.bn{k}", stride=stride if k == last - 1 else 1)
                y = nn.relu(y) if k < last else y
            if f"{block}.downsample.0.weight" in nn.arrays:
                x = nn.conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride=stride)
            x = nn.relu(nn.add(y, x))
    return nn.linear(nn.flatten(nn.global_pool(x)), "fc")


def vgg16(nn: Layers, x: Value) -> Value:
    for stage in [(0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)]:
        for position in stage:
            x = nn.relu(nn.conv(x, f"features.{position}"))
        x = nn.max_pool(x, 2, 2, 0)
    x = nn.relu(nn.linear(nn.flatten(x), "classifier.0"))
    return nn.linear(nn.relu(nn.linear(x, "classifier.3")), "classifier.6")


def efficientnet_b0(nn: Layers, x: Value) -> Value:
    x = nn.silu(nn.conv(x, "conv_stem", "bn1", stride=2))
    for stage, stride in enumerate([1, 2, 2, 2, 1, 2, 1]):
        for place, block in enumerate(numbered(nn, f"blocks.{stage}", "conv_dw.weight")):
            y = nn.silu(nn.conv(x, f"{block}.conv_pw", f"{block}.bn1")) if stage else x
            norm, last, last_norm = ("bn2", "conv_pwl", "bn3") if stage else ("bn1", "conv_pw", "bn2")
            y = nn.silu(
                nn.conv(y, f"{block}.conv_dw", f"{block}.{norm}", stride=1 if place else stride, depthwise=True)
            )
            gate = nn.conv(nn.silu(nn.conv(nn.global_pool(y), f"{block}.se.conv_reduce")), f"{block}.se.conv_expand")
            y = nn.conv(nn.mul(y, nn.sigmoid(gate)), f"{block}.{last}", f"{block}.{last_norm}")
            x = nn.add(y, x) if place else y
    return nn.linear(nn.flatten(nn.global_pool(nn.silu(nn.conv(x, "conv_head", "bn2")))), "classifier")


def dcgan_generator(nn: Layers, x: Value) -> Value:
    for k in range(4):
        x = nn.conv_transpose(x, f"main.{3 * k}", f"main.{3 * k + 1}", stride=2 if k else 1, padding=1 if k else 0)
        x = nn.relu(x)
    return nn.tanh(nn.conv_transpose(x, "main.12", stride=2, padding=1))


def dcgan_discriminator(nn: Layers, x: Value) -> Value:
    for k in (0, 2, 5, 8):
        x = nn.leaky_relu(nn.conv(x, f"main.{k}", f"main.{k + 1}" if k else None, stride=2, padding=1), 0.2)
    return nn.reshape(nn.sigmoid(nn.conv(x, "main.11", padding=0)), [-1])


def vae(nn: Layers, x: Value) -> Value:
    hidden = nn.relu(nn.linear(x, "fc1"))
    spread = nn.exp(nn.scale(nn.linear(hidden, "fc22"), 0.5))
    code = nn.add(nn.mul(spread, nn.input("noise")), nn.linear(hidden, "fc21"))
    return nn.sigmoid(nn.linear(nn.relu(nn.linear(code, "fc3")), "fc4"))


def classifier(kind: str, nn: Layers, x: Value) -> Value:
    return nn.linear(nn.last(nn.recurrent(nn.embedding(x, "embedding"), "rnn", kind)), "head")


def small_transformer(nn: Layers, x: Value) -> Value:
    x = nn.add(nn.embedding(x, "words"), nn.rows("positions", 0, nn.arrays["x"].shape[1]))
    for block in numbered(nn, "layers", "norm1.weight"):
        x = nn.transformer_block(x, block, HEADS)
    return nn.linear(x, "head")


def bert(nn: Layers, x: Value) -> Value:
    segments = nn.embedding(nn.input("segments"), "embeddings.token_type_embeddings")
    places = nn.rows("embeddings.position_embeddings", 0, nn.arrays["x"].shape[1])
    x = nn.add(nn.add(nn.embedding(x, "embeddings.word_embeddings"), segments), places)
    x = nn.layer_norm(x, "embeddings.LayerNorm", 1e-12)
    for block in numbered(nn, "encoder.layer", "output.dense.weight"):
        q, k, v = (nn.linear(x, f"{block}.attention.self.{part}") for part in ("query", "key", "value"))
        y = nn.linear(nn.heads(q, k, v, LARGE_HEADS), f"{block}.attention.output.dense")
        x = nn.layer_norm(nn.add(y, x), f"{block}.attention.output.LayerNorm", 1e-12)
        y = nn.linear(nn.gelu(nn.linear(x, f"{block}.intermediate.dense"), "none"), f"{block}.output.dense")
        x = nn.layer_norm(nn.add(y, x), f"{block}.output.LayerNorm", 1e-12)
    return x


def gpt2(nn: Layers, x: Value) -> Value:
    """With a cache, `x` is one token, whose keys and values belong in the last position of the buffers."""
    past = nn.arrays["past_keys0"].shape[2] - 1 if "past_keys0" in nn.arrays else 0
    x = nn.add(nn.embedding(x, "wte"), nn.rows("wpe", past, nn.arrays["x"].shape[1]))
    for layer, block in enumerate(numbered(nn, "h", "ln_1.weight")):
        q, k, v = nn.thirds(nn.linear(nn.layer_norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn", transposed=True))
        cache = (f"past_keys{layer}", f"past_values{layer}") if past else None
        y = nn.heads(q, k, v, LARGE_HEADS, causal=not past, cache=cache)
        x = nn.add(nn.linear(y, f"{block}.attn.c_proj", transposed=True), x)
        y = nn.gelu(nn.linear(nn.layer_norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc", transposed=True), "tanh")
        x = nn.add(nn.linear(y, f"{block}.mlp.c_proj", transposed=True), x)
    x = nn.layer_norm(x, "ln_f")
    return nn.linear(x if past else nn.last(x), "wte")


NETWORKS: dict[str, Network] = {
    "linear": lambda nn, x: nn.linear(x, "layer"),
    "embedding": lambda nn, x: nn.embedding(x, "layer"),
    "conv1d": lambda nn, x: nn.conv(x, "layer"),
    "conv1x1": lambda nn, x: nn.conv(x, "layer"),
    "conv3x3": lambda nn, x: nn.conv(x, "layer"),
    "conv7x7_stride2": lambda nn, x: nn.conv(x, "layer", stride=2),
    "depthwise3x3": lambda nn, x: nn.conv(x, "layer", depthwise=True),
    "conv_transpose4x4": lambda nn, x: nn.conv_transpose(x, "layer", stride=2, padding=1),
    "max_pool3x3": lambda nn, x: nn.max_pool(x, 3, 2, 1),
    "avg_pool2x2": lambda nn, x: nn.avg_pool(x, 2),
    "global_pool": lambda nn, x: nn.global_pool(x),
    "batch_norm": lambda nn, x: nn.batch_norm(x, "layer"),
    "layernorm": lambda nn, x: nn.layer_norm(x, "layer"),
    "rms_norm": lambda nn, x: nn.rms_norm(x, "layer"),
    "attention": lambda nn, x: nn.attention(x, nn.input("k"), nn.input("v"), causal=False),
    "causal_attention": lambda nn, x: nn.attention(x, nn.input("k"), nn.input("v"), causal=True),
    "multihead_attention": lambda nn, x: nn.multihead_attention(x, "layer", HEADS),
    "transformer_block": lambda nn, x: nn.transformer_block(x, "layer", HEADS),
    "lstm": lambda nn, x: nn.recurrent(x, "layer", "LSTM"),
    "gru": lambda nn, x: nn.recurrent(x, "layer", "GRU"),
    "small_transformer": small_transformer,
    "lstm_classifier": partial(classifier, "LSTM"),
    "gru_classifier": partial(classifier, "GRU"),
    "bert_base": bert,
    "gpt2_prompt": gpt2,
    "gpt2_decode": gpt2,
    "distilgpt2_decode": gpt2,
    "resnet18": resnet,
    "resnet50": resnet,
    "resnet152": resnet,
    "vgg16": vgg16,
    "efficientnet_b0": efficientnet_b0,
    "dcgan_generator": dcgan_generator,
    "dcgan_discriminator": dcgan_discriminator,
    "vae": vae,
}
