"""Image models that ONNX Runtime's quantiser has turned into bytes, with scales that it fixes from sample inputs."""

import logging
from functools import partial

from . import beside, feeds_of, record_quantised


def quantise(name, form, activations, folder):
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    logging.disable(logging.WARNING)
    original = beside(folder, name)
    feeds = iter(feeds_of(original)[:1])
    options = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType[activations]}
    path = folder / "model.onnx"
    quantization.quant_pre_process(original / "model.onnx", path, skip_symbolic_shape=True)
    quantization.quantize_static(path, path, Samples(), per_channel=True, **options)
    record_quantised(folder, original)


# Each form has the type of activation that the quantiser recommends for it on x86.
MODELS = {
    f"{name}_{suffix}": partial(quantise, name, form, activations)
    for name in ("resnet50", "mobilenetv2_100")
    for suffix, form, activations in [("qdq", "QDQ", "QInt8"), ("qoperator", "QOperator", "QUInt8")]
}
