"""MiniLM as it is published, plain and dynamically quantised. Needs transformers."""

import shutil

from . import beside, record, record_quantised

MINILM = "Xenova/all-MiniLM-L6-v2"
BATCHES = [
    ["The kettle was already boiling when she came downstairs."],
    ["A compiler turns source code into machine code.", "Hello!", "Rain is expected along the coast by Thursday."],
    ["Yes.", "The committee postponed its vote until the auditors had finished their report. " * 12],
    ["How do I renew a passport?", "Où est la gare ?", "42", "Bees dance to tell each other where flowers are."],
]
# The lengths of the feeds that follow those batches, for the benchmarks.
LENGTHS = [128, 12]


def download(folder, name):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(MINILM, f"onnx/{name}.onnx"), folder / "model.onnx")


def plain(folder):
    from transformers import AutoTokenizer

    tokenizer, options = AutoTokenizer.from_pretrained(MINILM), {"return_token_type_ids": True, "return_tensors": "np"}
    text = " ".join(sentence for batch in BATCHES for sentence in batch)
    feeds = [tokenizer(batch, padding=True, **options) for batch in BATCHES]
    feeds += [tokenizer([text], truncation=True, max_length=length, **options) for length in LENGTHS]
    download(folder, "model")
    record(folder, feeds)


def quantised(folder):
    download(folder, "model_quantized")
    record_quantised(folder, beside(folder, "minilm"))


MODELS = {"minilm": plain, "minilm_quantized": quantised}
