"""Exports from PyTorch, mostly with random weights. They need torch, and timm or transformers."""

from . import record

IMAGE_MODELS = [
    "resnet18",
    "resnet50",
    "mobilenetv3_small_100",
    "efficientnet_b0",
    "convnext_atto",
    "vit_tiny_patch16_224",
]
# These have their published weights, since a quantiser needs real ones.
TRAINED_MODELS = ["resnet50_trained", "mobilenetv2_100_trained"]
TEXT_MODELS = ["gpt2", "distilbert", "roberta", "llama", "t5"]


def architecture(name):
    """A module, the function that calls it, the open axes of each input, and some arguments."""
    import torch
    from torch import nn

    if name in IMAGE_MODELS + TRAINED_MODELS:
        import timm

        images = [(torch.randn(batch, 3, 224, 224),) for batch in (1, 2)]
        model = timm.create_model(name.removesuffix("_trained"), pretrained=name in TRAINED_MODELS)
        return model, lambda model, x: model(x), {"x": {0: "batch"}}, images
    if name in TEXT_MODELS:
        import transformers

        small = {"vocab_size": 500, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
        more = {"llama": {"num_key_value_heads": 2, "intermediate_size": 96}}.get(name, {})
        config = transformers.AutoConfig.for_model(name, **small, **more, use_cache=False)
        model = transformers.T5EncoderModel(config) if name == "t5" else transformers.AutoModel.from_config(config)
        sizes = [(2, 9), (3, 20), (1, 150)]
        texts = [
            (torch.randint(3, 500, (b, n)), (torch.arange(n) < n - 2 * torch.arange(b)[:, None]).long())
            for b, n in sizes
        ]
        axes = {name: {0: "batch", 1: "length"} for name in ("ids", "mask")}
        return model, lambda model, ids, mask: model(input_ids=ids, attention_mask=mask)[0], axes, texts
    if name in ("lstm", "gru"):
        model = (nn.LSTM if name == "lstm" else nn.GRU)(12, 20, 2, batch_first=True, bidirectional=True)
        series = [(torch.randn(batch, length, 12),) for batch, length in [(1, 7), (3, 30)]]
        return model, lambda model, x: model(x)[0], {"x": {0: "batch", 1: "length"}}, series
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, 2, 1, padding_mode="reflect"), nn.GroupNorm(4, 16), nn.SiLU()),
        *(
            nn.Upsample(scale_factor=2, mode="bilinear"),
            nn.ConvTranspose2d(16, 8, 3, 2, 1, 1),
            nn.InstanceNorm2d(8),
        ),
        *(nn.PReLU(8), nn.MaxPool2d(3, 2, ceil_mode=True), nn.PixelShuffle(2), nn.Upsample(scale_factor=1.5)),
    )
    images = [(torch.randn(batch, 3, *sides),) for batch, sides in [(1, (20, 24)), (2, (33, 17))]]
    return model, lambda model, x: model(x), {"x": {0: "batch", 2: "height", 3: "width"}}, images


def export(folder):
    import torch

    torch.manual_seed(0)
    model, call, axes, arguments = architecture(folder.name)

    class Whole(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *inputs):
            return call(self.model, *inputs)

    options = {"input_names": list(axes), "output_names": ["y"], "dynamic_axes": axes, "opset_version": 17}
    torch.onnx.export(Whole().eval(), arguments[0], folder / "model.onnx", dynamo=False, **options)
    record(folder, [{key: x.numpy() for key, x in zip(axes, inputs, strict=True)} for inputs in arguments])


MODELS = dict.fromkeys([*IMAGE_MODELS, *TRAINED_MODELS, *TEXT_MODELS, "lstm", "gru", "decoder"], export)
