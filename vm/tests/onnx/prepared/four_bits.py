"""Models whose weights ONNX Runtime's quantiser has cut to 4 bits. It needs onnx-ir."""

import logging
from functools import partial

import onnx

from . import beside, record_quantised


def quantise(name, folder, *, qdq=False, **options):
    from onnxruntime.quantization import QuantFormat
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.disable(logging.INFO)
    original = beside(folder, name)
    model = onnx.load(original / "model.onnx")
    if qdq:
        # Blocks came with this version, and the quantiser only changes the number.
        model = onnx.version_converter.convert_version(model, 21)
    quantiser = MatMulNBitsQuantizer(model, quant_format=QuantFormat.QDQ if qdq else QuantFormat.QOperator, **options)
    quantiser.process()
    quantiser.model.save_model_to_file(str(folder / "model.onnx"))
    record_quantised(folder, original, compiles=3)


MODELS = {
    "minilm_q4": partial(quantise, "minilm"),
    "minilm_q4_int8": partial(quantise, "minilm", accuracy_level=4),
    "minilm_q4_qdq": partial(quantise, "minilm", qdq=True),
    "smollm2_q4": partial(quantise, "smollm2"),
    "smollm2_q4_int8": partial(quantise, "smollm2", accuracy_level=4),
}
