"""SmolLM2 with a cache of keys and values. It needs torch and transformers, and the `gqa` forms onnxruntime-genai."""

import subprocess
import sys
import tempfile

import numpy as np
import onnx
import onnxruntime

from . import beside, outputs, record, record_quantised

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
STORY = (
    "The lighthouse keeper kept a notebook of every ship that passed the point. In winter there were few, and she "
    "filled the pages with the weather instead: the direction of the wind, the height of the swell, and the hour at "
    "which the fog came in. One evening in March a small boat with a torn sail drifted towards the rocks. She rang "
    "the bell, ran down the stairs, and rowed out to meet it. The only passenger was a boy of twelve, who had been "
    "sent to deliver a letter and had lost his way. She gave him soup and a blanket, and in the morning they read the "
    "letter together. It was addressed to her, and it had been written forty years before by a sailor whose name she "
    "had once entered on the first page of her first notebook."
)
# The lengths of the past and of the new tokens in each feed: two prompts, and then steps.
STEPS = [(0, 128), (0, 16), (128, 1), (129, 1), (130, 1), (131, 1), (16, 1)]
PAST = "past_key_values"


def feeds(folder):
    """Each past is what the model itself makes of the story so far."""
    from transformers import AutoTokenizer

    ids = AutoTokenizer.from_pretrained(SMOLLM2)([STORY], return_tensors="np")["input_ids"]
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    declared = {given.name: given.shape for given in session.get_inputs()}

    def feed(past, count):
        found = {"input_ids": ids[:, past : past + count], "attention_mask": np.ones((1, past + count), np.int64)}
        found["position_ids"] = np.arange(past, past + count)[None]
        before = outputs(session, feed(0, past)) if past else {}
        for name in (name for name in declared if name.startswith(PAST)):
            found[name] = before.get(name.replace(PAST, "present"), np.zeros((1, 3, 0, 64), np.float32))
        return {name: found[name] for name in declared}

    return [feed(past, count) for past, count in STEPS]


def plain(folder):
    """Standard operators only, with the names that Hugging Face's exporter uses."""
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)

        def forward(self, ids, mask, positions, *past):
            cache = DynamicCache(zip(past[::2], past[1::2], strict=True))
            logits = self.model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache)[0]
            return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    step = Step().eval()
    config = step.model.config
    parts = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    new, whole = {0: "batch", 1: "length"}, {0: "batch", 1: "total"}
    inputs = {"input_ids": new, "attention_mask": whole, "position_ids": new}
    inputs |= {f"{PAST}.{part}": {0: "batch", 2: "past"} for part in parts}
    results = {"logits": new} | {f"present.{part}": {0: "batch", 2: "total"} for part in parts}
    arguments = [
        torch.ones(2, 4, dtype=torch.long),
        torch.ones(2, 9, dtype=torch.long),
        torch.arange(5, 9).repeat(2, 1),
    ]
    arguments += [torch.zeros(2, config.num_key_value_heads, 5, config.head_dim) for _ in parts]
    names = {"input_names": list(inputs), "output_names": list(results), "dynamic_axes": inputs | results}
    torch.onnx.export(step, tuple(arguments), folder / "model.onnx", dynamo=False, opset_version=17, **names)
    record(folder, feeds(folder), error=2e-3, compiles=3)


def build(folder, precision):
    """`GroupQueryAttention` and the other fused operators, as ONNX Runtime's builder of language models writes them."""
    from huggingface_hub import snapshot_download

    source = snapshot_download(SMOLLM2, allow_patterns=["*.json", "model.safetensors"])
    with tempfile.TemporaryDirectory() as work:
        options = ["-i", source, "-o", work, "-c", work, "-p", precision, "-e", "cpu"]
        options += ["--extra_options", "hf_token=false"]
        subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *options], check=True)
        onnx.save(onnx.load(f"{work}/model.onnx"), folder / "model.onnx")


def grouped(folder):
    build(folder, "fp32")
    record(folder, feeds(folder), error=2e-3, compiles=3)


def grouped_q4(folder):
    build(folder, "int4")
    record_quantised(folder, beside(folder, "smollm2_gqa"), compiles=3)


MODELS = {"smollm2": plain, "smollm2_gqa": grouped, "smollm2_gqa_q4": grouped_q4}
