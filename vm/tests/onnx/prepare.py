"""Fills a folder with real models, their inputs and ONNX Runtime's outputs, for `published.rs`.

python prepare.py FOLDER             MiniLM and the light models; needs onnx, onnxruntime and transformers
python prepare.py FOLDER NAME...     exports from PyTorch, with random weights; also needs torch and timm
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

MINILM = "Xenova/all-MiniLM-L6-v2"
BATCHES = [
    ["The kettle was already boiling when she came downstairs."],
    ["A compiler turns source code into machine code.", "Hello!", "Rain is expected along the coast by Thursday."],
    ["Yes.", "The committee postponed its vote until the auditors had finished their report. " * 12],
    ["How do I renew a passport?", "Où est la gare ?", "42", "Bees dance to tell each other where flowers are."],
]
IMAGE_MODELS = [
    "resnet18",
    "resnet50",
    "mobilenetv3_small_100",
    "efficientnet_b0",
    "convnext_atto",
    "vit_tiny_patch16_224",
]
TEXT_MODELS = ["gpt2", "distilbert", "roberta", "llama", "t5"]


onnxruntime.set_default_logger_severity(3)


def record(folder, feeds, *, error=1e-4, cosine=0.9999, compiles=1):
    """Writes each feed, and what ONNX Runtime makes of it, as ONNX's own test cases are laid out."""
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    for number, feed in enumerate(feeds):
        feed = {given.name: feed[given.name] for given in session.get_inputs()}
        data = folder / f"test_data_set_{number}"
        data.mkdir(exist_ok=True)
        np.savez(data / "feed.npz", **feed)
        for role, arrays in [("input", feed.values()), ("output", session.run(None, feed))]:
            for position, array in enumerate(arrays):
                onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"{role}_{position}.pb")
    (folder / "limits.json").write_text(json.dumps({"error": error, "cosine": cosine, "compiles": compiles}))


def minilm(root):
    from huggingface_hub import hf_hub_download
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    feeds = [tokenizer(batch, padding=True, return_token_type_ids=True, return_tensors="np") for batch in BATCHES]
    for name, limits in [("model", {}), ("model_quantized", {"error": 1e9, "cosine": 0.99})]:
        folder = root / name.replace("model", "minilm")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(hf_hub_download(MINILM, f"onnx/{name}.onnx"), folder / "model.onnx")
        record(folder, feeds, **limits)


def light(root):
    """Their weights are all alike, so they serve the benchmarks and tell little about values."""
    for path in Path(onnx.__path__[0], "backend/test/data/light").glob("*.onnx"):
        folder = root / path.stem
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / "model.onnx")
        name = onnxruntime.InferenceSession(path).get_inputs()[0].name
        record(folder, [{name: np.random.default_rng(0).random((1, 3, 224, 224), np.float32)}])


def architecture(name):
    """A module, the function that calls it, the open axes of each input, and some arguments."""
    import torch
    from torch import nn

    if name in IMAGE_MODELS:
        import timm

        images = [(torch.randn(batch, 3, 224, 224),) for batch in (1, 2)]
        return timm.create_model(name), lambda model, x: model(x), {"x": {0: "batch"}}, images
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
    if name == "decoder":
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
    sys.exit(f"{name} is not one of {[*IMAGE_MODELS, *TEXT_MODELS, 'lstm', 'gru', 'decoder']}")


def export(root, name):
    import torch

    torch.manual_seed(0)
    model, call, axes, arguments = architecture(name)

    class Whole(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *inputs):
            return call(self.model, *inputs)

    folder = root / name
    folder.mkdir(parents=True, exist_ok=True)
    options = {"input_names": list(axes), "output_names": ["y"], "dynamic_axes": axes, "opset_version": 17}
    torch.onnx.export(Whole().eval(), arguments[0], folder / "model.onnx", dynamo=False, **options)
    record(folder, [{key: x.numpy() for key, x in zip(axes, inputs, strict=True)} for inputs in arguments])


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for wanted in sys.argv[2:]:
        export(Path(sys.argv[1]), wanted)
    if len(sys.argv) == 2:
        minilm(Path(sys.argv[1]))
        light(Path(sys.argv[1]))
