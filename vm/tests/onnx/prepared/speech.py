"""Voices of Piper, a text-to-speech model whose result has a length that depends on data. Needs huggingface_hub."""

import shutil
from functools import partial

import numpy as np

from . import record

VOICES = {
    "piper": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "piper_john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "piper_cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
# The phonemes of each sentence. With the pauses between them, there are 11 to 163 tokens.
PHONEMES = range(4, 84, 4)
PAUSE, START, END = 0, 1, 2
LETTERS = (14, 39)


def sentence(phonemes):
    """Made-up phonemes, as Piper writes them. The scales of the noise are zero, so that runtimes can be compared."""
    tokens = np.full(2 * phonemes + 3, PAUSE)
    tokens[::2] = [START, *np.random.default_rng(phonemes).integers(*LETTERS, phonemes), END]
    return {"input": tokens[None], "input_lengths": np.array([tokens.size]), "scales": np.float32([0, 1, 0])}


def voice(file, folder):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", file), folder / "model.onnx")
    record(folder, map(sentence, PHONEMES), error=2e-3)


MODELS = {name: partial(voice, file) for name, file in VOICES.items()}
