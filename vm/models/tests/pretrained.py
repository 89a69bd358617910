"""Holds the two examples to PyTorch, on real weights: `pretrained.py FOLDER_OF_THE_BUILT_EXAMPLES PHOTO`.

It needs torch, transformers, timm and safetensors, and fetches the models from Hugging Face.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import timm
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = "Alan Turing was a mathematician who"
STEPS = 64
TOLERANCE = 1e-3


def run(example, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "saved.safetensors"
        subprocess.run([example, *arguments, "--save", path], check=True)
        return {name: array.clone() for name, array in load_file(path).items()}


def compare(name, ours, theirs):
    error = (ours - theirs).abs().max().item()
    print(f"{name}: the logits differ by at most {error:.1e}")
    assert ours.shape == theirs.shape and error <= TOLERANCE


def check_text(examples):
    name = "distilbert/distilgpt2"
    ours = run(examples / "generate", PROMPT, "--model", name, "--tokens", str(STEPS))
    theirs = AutoModelForCausalLM.from_pretrained(name).generate(
        **AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt"),
        max_new_tokens=STEPS,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    assert len(theirs.logits) == STEPS and ours["tokens"].tolist() == theirs.sequences[0].tolist()
    assert ours["kernels"].tolist() == [1]
    print(f"{name}: {STEPS} greedy tokens are equal, from one kernel")
    compare(name, ours["logits"], torch.cat(theirs.logits))


def check_photo(examples, photo):
    name = "timm/resnet18.a1_in1k"
    ours = run(examples / "classify", photo, "--model", name)
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    mean, deviation = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    compare(name, ours["logits"], model(((ours["pixels"] / 255 - mean) / deviation).permute(2, 0, 1)[None])[0])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with torch.no_grad():
        check_text(Path(sys.argv[1]).resolve())
        check_photo(Path(sys.argv[1]).resolve(), sys.argv[2])
